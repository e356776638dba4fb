import pytest
from hypothesis import HealthCheck, settings

from tests.guards import guarded_engine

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


@pytest.fixture
def guard_pages():
    with guarded_engine():
        yield
