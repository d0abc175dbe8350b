PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest --dist worksteal
# The tests spend much of their time waiting, so two cores have room for four workers.
WORKERS ?= 4

.PHONY: test test-slow test-all demo lint bench faults

test: .venv/installed
	$(PYTEST) -n $(WORKERS) -m 'not slow'

test-slow: .venv/installed
	$(PYTEST) -n auto -m slow

test-all: test test-slow

demo: .venv/installed
	$(BIN)/beckon demo

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed
	$(BIN)/python -m tests.bench

faults: .venv/installed
	$(BIN)/python -m tests.faults

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
