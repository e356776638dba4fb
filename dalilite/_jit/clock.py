"""The time, for kernels."""

import numpy as np

from dalilite._jit.compiler import inlined
from dalilite._jit.files import c_function
from dalilite._jit.machine import address, local, pointer

_TIME_UTC = 1
_INT, _LONG = np.dtype(np.int32), np.dtype(np.int64)
_timespec_get = c_function("timespec_get", "_timespec64_get", _INT, _LONG, _INT)


@inlined
def nanoseconds_now() -> int:
    """The wall clock, which is the only one that every C library has."""
    timespec = local(np.int64, 2)
    _timespec_get(address(timespec), _TIME_UTC)
    # The nanoseconds are a C long, whose low half comes first on all supported machines.
    return timespec[0] * 1_000_000_000 + pointer(timespec + 1, np.int32)[0]
