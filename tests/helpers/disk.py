"""How much a block of code reads from files."""

import sys
from pathlib import Path

import pytest

_COUNTERS = Path("/proc/self/io")
counts_reading = pytest.mark.skipif(
    sys.platform != "linux", reason="only Linux counts what is read"
)


def bytes_read_by(action):
    """On all threads. It runs twice, since the first time reads modules and compiled code."""

    def total():
        return int(_COUNTERS.read_text().split()[1])

    action()
    before = total()
    action()
    return total() - before
