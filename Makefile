# Each target makes the environment that it needs, in .venv.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4
# Leaves out the folders that have targets of their own.
OWN_TARGETS := $(addprefix --ignore=tests/,peers remote install cluster paddle)

.PHONY: demo test test-all test-matrix test-generic test-oldest test-peers test-remote test-ray test-install
.PHONY: test-windows test-aarch64 test-newest
.PHONY: test-paddle test-long lint stubs docs bench bench-operators

demo: $(VENV)/.with-core
	$(BIN)/dalilite demo $(if $(DATA),"$$DATA")

test: $(VENV)/.with-test
	$(PYTEST) tests $(OWN_TARGETS)

# All tests, with the matrices that .ci/run leaves out for their length. It takes over an hour.
test-all: test test-peers test-install test-matrix test-generic test-oldest test-ray test-remote
test-all: test-paddle test-long test-windows test-aarch64 test-newest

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

# The next three take their Python from conda-forge, so `micromamba` must be on the PATH. Each runs
# the tests that tests/platforms/ lists for it, or those in TESTS. TESTS=tests is all of `make test`.
CONDA_CREATE := micromamba create --quiet --yes --channel conda-forge
FOREIGN_INSTALL := $(BIN)/python -m pip install --quiet --no-compile --only-binary :all: \
	--python-version 3.13 --editable ".[test]"
PLATFORM_TESTS = -m pytest $(OWN_TARGETS) $(or $(TESTS),@tests/platforms/$(@:test-%=%).txt)

# On Windows' Python. It needs Debian's `wine` and `wine64`. Wine 8 lacks parts of the C library,
# for which Microsoft's own is loaded, and of WMI, which Python can do without.
test-windows: export WINEPREFIX := $(abspath $(VENV)-windows/wine)
test-windows: export WINEDLLOVERRIDES := ucrtbase=n,b;wbemprox,winedbg.exe,mscoree,mshtml=
test-windows: export WINEDEBUG := -all
test-windows: $(VENV)-windows/.ready
	wine $(VENV)-windows/python.exe $(PLATFORM_TESTS)

# Wine 8 also lacks a DLL that Pydantic needs, and so gets a Typer from before Pydantic.
$(VENV)-windows/.ready: pyproject.toml | $(BIN)/python
	rm -rf $(@D)
	$(CONDA_CREATE) --prefix $(abspath $(@D)) --platform win-64 python=3.13
	$(FOREIGN_INSTALL) colorama "typer<0.21" --platform win_amd64 --target $(@D)/Lib/site-packages
	wine winecfg -v win10
	touch $@

# On an emulated Graviton 2. It needs Debian's `qemu-user-static`. LLVM would look for the CPU in
# the host's /proc/cpuinfo, so Numba is told.
test-aarch64: export QEMU_LD_PREFIX := $(abspath $(VENV)-aarch64/aarch64-conda-linux-gnu/sysroot)
test-aarch64: export QEMU_CPU := neoverse-n1
test-aarch64: export NUMBA_CPU_NAME := neoverse-n1
test-aarch64: export NUMBA_CPU_FEATURES := +neon,+fp-armv8,+crc,+lse
test-aarch64: $(VENV)-aarch64/.ready
	$(VENV)-aarch64/bin/emulated $(PLATFORM_TESTS) --timeout 0

# The script `emulated` becomes `sys.executable`, so that tests can start processes.
$(VENV)-aarch64/.ready: pyproject.toml | $(BIN)/python
	rm -rf $(@D)
	$(CONDA_CREATE) --prefix $(abspath $(@D)) --platform linux-aarch64 python=3.13 \
		libstdcxx sysroot_linux-aarch64=2.28
	$(FOREIGN_INSTALL) --target $(@D)/lib/python3.13/site-packages \
		$(foreach glibc,2_28 2_27 2_17,--platform manylinux_$(glibc)_aarch64)
	printf '#!/bin/sh\nexec qemu-aarch64-static -0 "$$0" "$${0%%/*}/python" "$$@"\n' >$(@D)/bin/emulated
	chmod +x $(@D)/bin/emulated
	touch $@

# On the newest Python.
test-newest: $(VENV)-newest/.ready
	$(VENV)-newest/bin/python $(PLATFORM_TESTS)

$(VENV)-newest/.ready: pyproject.toml
	$(CONDA_CREATE) --prefix $(abspath $(@D)) python=3.15 pip
	$(@D)/bin/python -m pip install --quiet --editable ".[test]"
	touch $@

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
