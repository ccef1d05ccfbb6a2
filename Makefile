# Each target sets up what it needs in .venv. Only Python 3.11 or later is assumed.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile --editable

# Compiling modules as they are first imported is much quicker than compiling them all on install.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test lint bench

run: .venv/has-package
	$(BIN)/mtevo run curriculum $(ARGS)

test: .venv/has-test
	$(BIN)/pytest --numprocesses=auto --maxprocesses=4 $(ARGS)

lint: .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/has-bench
	$(BIN)/python bench/throughput.py $(ARGS)

.venv/has-package: pyproject.toml
	$(PYTHON) -m venv .venv
	$(INSTALL) .
	@touch $@

.venv/has-test .venv/has-lint .venv/has-bench: .venv/has-%: .venv/has-package
	$(INSTALL) '.[$*]'
	@touch $@
