"""The time, for kernels."""

import numpy as np

from dalilite._jit.c_library import C_INT, C_POINTER, c_function
from dalilite._jit.compiler import inlined
from dalilite._jit.machine import address, local, pointer

_TIME_UTC = 1
_timespec_get = c_function("timespec_get", "_timespec64_get", C_INT, C_POINTER, C_INT)


@inlined
def nanoseconds_now() -> int:
    """The wall clock, which is the only one that every C library has."""
    timespec = local(np.int64, 2)
    _timespec_get(address(timespec), _TIME_UTC)
    seconds = timespec[0]
    # The nanoseconds are a C long, whose low half comes first on all supported machines.
    nanoseconds = pointer(timespec + 1, np.int32)[0]
    return seconds * 1_000_000_000 + nanoseconds
