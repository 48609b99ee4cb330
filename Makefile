PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
# Suites or parts, and options: make bench BENCH="itemsets.large"
BENCH ?=

export PATH := $(BIN):$(PATH)

.PHONY: demo test api bench cluster java

demo: $(VENV)/.base
	$(BIN)/dmspark rules examples/shop.csv --by order --item product --min-support 3% --min-confidence 0.6

test: $(VENV)/.test java
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder

# Regenerates dmspark/__init__.pyi and docs/api.md.
api: $(VENV)/.test
	$(BIN)/python -m scripts.api

bench: $(VENV)/.bench cluster java
	$(BIN)/python -m benchmarks $(BENCH)

cluster: $(VENV)/.test java
	$(BIN)/python scripts/cluster.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.test $(VENV)/.bench: $(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@

java:
	@sh scripts/install-java.sh
