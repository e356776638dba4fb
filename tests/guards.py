"""Memory that ends at a protected page, so that a kernel which overruns it crashes at once."""

import contextlib
import ctypes
import mmap
import os
from unittest import mock

import numpy as np

from dalilite.memory import Recycler, address_of
from dalilite.worker import Worker


def guarded_bytes(size):
    if os.name != "posix":
        return np.empty(size, np.uint8)
    usable = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
    pages = np.frombuffer(mmap.mmap(-1, usable + mmap.PAGESIZE), np.uint8)
    guard = ctypes.c_void_p(address_of(pages) + usable)
    assert ctypes.CDLL(None).mprotect(guard, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    # Not zeros, which could pass for a result that was never written.
    pages[:usable] = 0xA5
    return pages[usable - size : usable]


def guarded(array):
    """A copy of `array` that ends at a protected page."""
    copy = guarded_bytes(array.nbytes).view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def _reserve(worker, handover, scratch):
    worker.areas, worker._reserved = (guarded_bytes(handover), guarded_bytes(scratch)), None
    worker._record["capacity"] = -1  # A helper then leaves brief tables to the caller.
    worker._record["handover"], worker._record["scratch"] = map(address_of, worker.areas)


@contextlib.contextmanager
def guarded_engine():
    """Give every output and scratch area exactly the size that was asked for, and a guard."""
    with (
        mock.patch.object(Recycler, "take", lambda _, size: guarded_bytes(size)),
        mock.patch.object(Worker, "reserve", _reserve),
    ):
        yield
