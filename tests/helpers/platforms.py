"""What differs between the systems that the tests run on."""

import os
import signal

import pytest

IS_WINDOWS = os.name == "nt"

KILL = signal.SIGTERM if IS_WINDOWS else signal.SIGKILL
"""With `os.kill`, it ends a process at once."""
KILLED = int(KILL if IS_WINDOWS else -KILL)
"""The exit code of that process."""

forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


def link(path, target):
    """Make a symbolic link, or skip the test. Wine makes none, and reports no error."""
    path.symlink_to(target, target_is_directory=target.is_dir())
    if not path.is_symlink():
        pytest.skip("needs symbolic links")
