"""The dmspark command, which only translates arguments into calls."""

from dmspark.cli.app import main

__all__ = ["main"]
