# Each target sets up what it needs in .venv. Only Python 3.11 or later is assumed.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile $(PINS) --editable

# Compiling modules as they are first imported is much quicker than compiling them all on install.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-slow lint bench

run: $(VENV)/has-package
	$(BIN)/mtevo run curriculum $(ARGS)

PYTEST := $(BIN)/pytest --numprocesses=auto --maxprocesses=4

test: $(VENV)/has-test
	$(PYTEST) -m "not slow" $(ARGS)

test-slow: $(VENV)/has-test
	$(PYTEST) -m slow $(ARGS)

lint: $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/has-bench
	$(BIN)/python bench/throughput.py $(ARGS)

$(VENV)/has-package: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) .
	@touch $@

$(VENV)/has-%: $(VENV)/has-package
	$(INSTALL) '.[$*]'
	@touch $@
