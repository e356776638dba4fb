"""Memory next to a protected page, so that a kernel which leaves it crashes at once."""

import contextlib
import ctypes
import functools
import mmap
import os
from unittest import mock

import numpy as np

from dalilite._engine.batches.memory import Recycler, address_of
from dalilite._engine.pool import checks, thread_state
from dalilite._jit.machine import POISON


def guarded_bytes(size, *, poison=0xA5, side="end"):
    """Bytes of `poison`, which cannot pass for zeros, with a protected page on one `side`."""
    if os.name != "posix":
        return np.full(size, poison, np.uint8)
    usable = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
    pages = np.frombuffer(mmap.mmap(-1, usable + mmap.PAGESIZE), np.uint8)
    pages[:] = poison
    guard = ctypes.c_void_p(address_of(pages) + (usable if side == "end" else 0))
    assert ctypes.CDLL(None).mprotect(guard, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    start = usable - size if side == "end" else mmap.PAGESIZE
    return pages[start : start + size]


def guarded(array, **how):
    """A copy of `array` in `guarded_bytes`."""
    copy = guarded_bytes(array.nbytes, **how).view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


@contextlib.contextmanager
def guarded_engine(*, poison=0xA5, side="end"):
    """Give every output and every thread's block exactly the size asked for, and a guard.

    Only the allocation changes. `ThreadState.reserve` and the relay's helpers run as they always
    do.
    """
    allocate = functools.partial(guarded_bytes, poison=poison, side=side)
    was_enabled, earlier_poison = checks.enabled, POISON[0]
    checks.enable(poison)
    try:
        with (
            mock.patch.object(Recycler, "take", lambda _, size: allocate(size)),
            mock.patch.object(thread_state, "aligned_bytes", allocate),
            mock.patch.object(thread_state, "_capacity_for", lambda size, held: size),
        ):
            yield
    finally:
        checks.enabled, POISON[0] = was_enabled, earlier_poison
