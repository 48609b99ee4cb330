#!/bin/sh
# Installs a Java runtime for Spark through the system's package manager, unless there is one.
set -eu

if "${JAVA_HOME:+$JAVA_HOME/bin/}java" -version >/dev/null 2>&1; then
    exit 0
fi

has() { command -v "$1" >/dev/null 2>&1; }
as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }

echo "Spark needs Java 17 or later: installing a runtime." >&2
if has apt-get; then
    as_root apt-get update
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y default-jre-headless
elif has dnf; then
    as_root dnf install -y java-21-openjdk-headless
elif has pacman; then
    as_root pacman -S --noconfirm jre21-openjdk-headless
elif has brew; then
    brew install --cask temurin@21
else
    echo "No known package manager: install Java 17 or later, and run this again." >&2
    exit 1
fi
