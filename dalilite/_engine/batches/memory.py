"""Aligned buffers, recycled once nobody refers to them.

A `Recycler`'s lock guards its lists. A block is either lent, as the base of one lease, or idle. It
comes back through the lease's weak-reference callback, which may run on any thread and at any time,
and so only appends to a deque.
"""

import ctypes
import threading
import weakref
from collections import deque
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

ALIGNMENT = 64
_SMALLEST_RECYCLED = 1 << 16
_MOST_IDLE_REQUESTS = 256
_OBJECT_HEADER_BYTES = object.__basicsize__
_pointer_at = ctypes.c_ssize_t.from_address


def address_of(array: NDArray[Any]) -> int:
    """The address of an array's first element."""
    # NumPy's C ABI puts it right after the object's header. Asking NumPy takes ten times as long.
    assert isinstance(array, np.ndarray)
    return _pointer_at(id(array) + _OBJECT_HEADER_BYTES).value


def row_addresses(array: NDArray[Any]) -> NDArray[np.int64]:
    """The address of each item along an array's first axis."""
    start = address_of(array)
    stride = array.strides[0]
    if not stride:
        return np.full(len(array), start)
    return np.arange(start, start + stride * len(array), stride)


def aligned_bytes(size: int) -> NDArray[np.uint8]:
    """New, uninitialized bytes that start on a cache line."""
    raw = np.empty(size + ALIGNMENT, np.uint8)
    start = -address_of(raw) % ALIGNMENT
    return raw[start : start + size]


class _Idle(NamedTuple):
    """A block that came back, and the count of requests at that time."""

    since: int
    block: NDArray[np.uint8]


class Recycler:
    """Hands out buffers, reusing old ones, because touching fresh pages costs as much as a copy.

    A buffer comes back when its last view is dropped, so data that is still held is never
    overwritten. A block that goes unused for a while is freed.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._requests = 0
        self._idle: list[_Idle] = []  # The oldest first.
        # By the id of the weak reference to its lease: that reference, and the block.
        self._lent: dict[int, tuple[object, NDArray[np.uint8]]] = {}
        self._returned: deque[object] = deque()
        _RECYCLERS[id(self)] = self

    def take(self, size: int) -> NDArray[np.uint8]:
        """`size` uninitialized bytes that start on a cache line."""
        if size < _SMALLEST_RECYCLED:
            return aligned_bytes(size)
        with self._lock:
            block = self._find(size)
            # Behind a memoryview, NumPy makes `lease` itself the base of all further views.
            lease = np.frombuffer(block.data, np.uint8, size)
            reference = weakref.ref(lease, self._returned.append)
            self._lent[id(reference)] = reference, block
        return lease

    def free_idle_blocks(self) -> None:
        """Free the blocks that are not lent, unless a thread is taking one just now."""
        # After a fork, the lock's holder may be gone for good.
        if self._lock.acquire(blocking=False):
            try:
                self._collect_returned()
                self._idle.clear()
            finally:
                self._lock.release()

    def _collect_returned(self) -> None:
        while self._returned:
            # Ctrl-C can strike `take` before it has noted a lease. That block is simply freed.
            if noted := self._lent.pop(id(self._returned.popleft()), None):
                _, block = noted
                self._idle.append(_Idle(self._requests, block))

    def _find(self, size: int) -> NDArray[np.uint8]:
        self._requests += 1
        self._collect_returned()
        while self._idle and self._idle[0].since < self._requests - _MOST_IDLE_REQUESTS:
            del self._idle[0]
        # The block that came back last is the likeliest to be in the CPU's cache.
        for index in reversed(range(len(self._idle))):
            if size <= len(self._idle[index].block) <= 2 * size:
                return self._idle.pop(index).block
        # Ragged batches vary in size. Spare pages cost nothing until they are touched.
        return aligned_bytes(size + size // 3)


_RECYCLERS = weakref.WeakValueDictionary[int, Recycler]()


def free_idle_blocks() -> None:
    """As `Recycler.free_idle_blocks`, for all of them."""
    for reference in _RECYCLERS.valuerefs():  # A snapshot, since other threads may add to it.
        if (recycler := reference()) is not None:
            recycler.free_idle_blocks()
