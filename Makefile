# Each target sets up what it needs in .venv. Only Python 3.11 or later is assumed.
PYTHON ?= python3
VENV ?= .venv
DEVICE ?= gpu
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile
INSTALL := $(PIP) $(PINS) --editable
IS_RECENT := -c 'import sys; sys.exit(sys.version_info < (3, 11))'

# Compiling modules as they are first imported is much quicker than compiling them all on install.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-slow test-gpu-compiler lint bench gpu-check

run: $(VENV)/has-package
	$(BIN)/mtevo run curriculum $(ARGS)

PYTEST := $(BIN)/pytest --numprocesses=auto --maxprocesses=4

test: $(VENV)/has-test
	$(PYTEST) -m "not slow" $(ARGS)

test-slow: $(VENV)/has-test $(VENV)/has-recipes
	$(PYTEST) -m slow $(ARGS)

# XLA's GPU compiler, which needs no GPU. With it installed, commands look for one.
test-gpu-compiler: $(VENV)/has-test $(VENV)/has-evosax
	$(PIP) jax-cuda13-plugin==$$($(BIN)/python -c 'import jax; print(jax.__version__)')
	JAX_PLATFORMS=cpu $(PYTEST) tests/kernel/test_gpu_compiler.py $(ARGS)

gpu-check: $(VENV)/has-mujoco $(if $(filter gpu,$(DEVICE)),$(VENV)/has-cuda)
	$(BIN)/python bench/gpu_check.py --device $(DEVICE) $(ARGS)

lint: $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/has-bench
	$(BIN)/python bench/throughput.py $(ARGS)

# An environment that an older Python made would keep that Python, so it is made again.
$(VENV)/has-package: pyproject.toml
	@$(PYTHON) $(IS_RECENT) || { echo "Python 3.11 or later is needed. Name one, as in: make PYTHON=python3.12" >&2; exit 1; }
	@test ! -e $(BIN)/python || $(BIN)/python $(IS_RECENT) || $(PYTHON) -m venv --clear $(VENV)
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) .
	@touch $@

$(VENV)/has-%: $(VENV)/has-package
	$(INSTALL) '.[$*]'
	@touch $@
