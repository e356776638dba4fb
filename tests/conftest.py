from hypothesis import HealthCheck, settings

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
