# Each target makes the environment that it needs, in .venv.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4

.PHONY: demo test test-all test-matrix test-generic test-oldest test-peers test-remote test-ray test-install
.PHONY: test-paddle test-long lint stubs docs bench bench-operators

demo: $(VENV)/.with-core
	$(BIN)/dalilite demo $(if $(DATA),"$$DATA")

test: $(VENV)/.with-test
	$(PYTEST) tests --ignore tests/peers --ignore tests/remote --ignore tests/install \
		--ignore tests/cluster --ignore tests/paddle

# All tests, with the matrices that .ci/run leaves out for their length. It takes over an hour.
test-all: test test-peers test-install test-matrix test-generic test-oldest test-ray test-remote
test-all: test-paddle test-long

# The examples that train a network, and other single tests that take long.
test-long: $(VENV)/.with-test $(VENV)/.with-peers
	$(PYTEST) -m long tests/engine tests/peers

# Every operator with every type and choice of options, in guarded memory.
test-matrix: $(VENV)/.with-test
	$(PYTEST) tests/operators/test_every_operator.py --full-matrix --timeout 0

# The same tests, on kernels for a baseline CPU, each of which is also compiled for AArch64.
test-generic:
	NUMBA_CPU_NAME=generic PYTEST_ADDOPTS=--also-compile-for=aarch64-linux-gnu $(MAKE) test

# The same tests, on the oldest releases that pyproject.toml allows. It takes Python 3.11.
test-oldest:
	$(PYTHON) -m venv $(VENV)-oldest
	sed -n '/^dependencies/,/^]/s/ *"\([^>]*\)>=\([^,"]*\).*/\1==\2/p' pyproject.toml >$(VENV)-oldest/pins
	PIP_CONSTRAINT=$(VENV)-oldest/pins $(MAKE) test VENV=$(VENV)-oldest

# Compares with real DALI, PyTorch and other libraries, which take several gigabytes.
test-peers: $(VENV)/.with-test $(VENV)/.with-peers
	$(PYTEST) tests/peers

# Reads from an S3 server on loopback. SeaweedFS's `weed` must be on the PATH.
test-remote: $(VENV)/.with-test $(VENV)/.with-remote
	$(BIN)/pytest tests/remote

# Starts a Ray cluster of two nodes on loopback.
test-ray: $(VENV)/.with-test $(VENV)/.with-ray
	$(BIN)/pytest tests/cluster

# In an environment of its own, since Paddle pins an opt_einsum that is older than the peers'.
test-paddle:
	$(MAKE) VENV=$(VENV)-paddle $(VENV)-paddle/.with-test $(VENV)-paddle/.with-paddle
	$(VENV)-paddle/bin/pytest tests/paddle

# Installs a wheel, and the last commit by its git URL, outside the checkout.
test-install: $(VENV)/.with-test
	$(BIN)/pytest tests/install

lint: $(VENV)/.with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Writes the .pyi files anew. Run it after adding an operator or changing its options.
stubs: $(VENV)/.with-core
	$(BIN)/python -m dalilite._stubs

# Builds the manual into site/.
docs: $(VENV)/.with-docs
	$(BIN)/mkdocs build

# SPDL needs FFmpeg's libraries.
bench: $(VENV)/.with-peers $(VENV)/.with-bench $(VENV)/.with-openvino
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m bench "$$DATA" $(CASES)

bench-operators: $(VENV)/.with-peers
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m bench.operators $(CASES)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# Without its dependencies: it needs only NumPy, and the other one sends telemetry.
$(VENV)/.with-openvino: | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-deps openvino
	touch $@

$(VENV)/.with-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".$(if $(filter core,$*),,[$*])"
	touch $@
