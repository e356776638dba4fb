# Each target makes the environment that it needs, in .venv.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-peers test-install lint bench bench-kernels

demo: $(VENV)/.with-core
	$(BIN)/dalilite demo $(if $(DATA),"$$DATA")

test: $(VENV)/.with-test
	$(BIN)/pytest tests --ignore tests/peers --ignore tests/install

# Compares with real DALI and PyTorch, which take several gigabytes.
test-peers: $(VENV)/.with-test $(VENV)/.with-peers
	$(BIN)/pytest tests/peers

# Installs a wheel, and the last commit by its git URL, outside the checkout.
test-install: $(VENV)/.with-test
	$(BIN)/pytest tests/install

lint: $(VENV)/.with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/.with-peers
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m bench "$$DATA" $(CASES)

bench-kernels: $(VENV)/.with-peers
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m bench.kernels $(CASES)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.with-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".$(if $(filter core,$*),,[$*])"
	touch $@
