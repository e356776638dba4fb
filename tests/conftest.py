import os
import signal

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers
from llvmlite import binding

from dalilite._engine.pool import checks
from dalilite._jit import linker
from tests.helpers.guards import guarded_engine

# In this process, and in those that the tests start.
checks.enable()
os.environ["DALILITE_CHECKED"] = "1"

# Seeded, and with no deadline, because a first call may compile.
settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")
# Hypothesis also draws from the literals of whichever modules are loaded, which no seed fixes.
providers._get_local_constants = lambda: providers._local_constants

# A shell's background job ignores Ctrl-C, and so would the processes that tests send it to.
signal.signal(signal.SIGINT, signal.default_int_handler)

if os.name == "nt":
    import _winapi

    vars(_winapi).pop("CopyFile2", None)  # Wine 8 lacks it, and `shutil` can do without.


def pytest_addoption(parser):
    parser.addoption("--also-compile-for", metavar="TRIPLE", help="another CPU, for each kernel")
    parser.addoption("--full-matrix", action="store_true", help="try operators in all combinations")


@pytest.fixture(scope="session", autouse=True)
def _cross_compiling(request):
    """LLVM ends the process if it cannot translate a kernel. Cached kernels are not seen."""
    register = linker._register
    triple = request.config.getoption("--also-compile-for")

    def compile_and_register(name, code):
        module = code.llvm_module.clone()
        machine = binding.Target.from_triple(triple).create_target_machine()
        module.triple, module.data_layout = triple, str(machine.target_data)
        assert machine.emit_object(module)
        register(name, code)

    with pytest.MonkeyPatch.context() as patch:
        if triple:
            binding.initialize_all_targets()
            binding.initialize_all_asmprinters()
            patch.setattr(linker, "_register", compile_and_register)
        yield


@pytest.fixture
def guard_pages():
    with guarded_engine():
        yield
