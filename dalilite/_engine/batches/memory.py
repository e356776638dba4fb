"""Aligned buffers, recycled once nobody refers to them."""

import ctypes
import threading
import weakref
from collections import deque
from typing import Any

import numpy as np
from numpy.typing import NDArray

ALIGNMENT = 64
_SMALLEST_RECYCLED = 1 << 16
_MOST_IDLE_REQUESTS = 256
_ARRAY, _HEADER = np.ndarray, object.__basicsize__
_pointer_at = ctypes.c_ssize_t.from_address


def address_of(array: NDArray[Any]) -> int:
    """The address of an array's first element."""
    # NumPy's C ABI puts it right after the object's header. Asking NumPy takes ten times as long.
    assert isinstance(array, _ARRAY)
    return _pointer_at(id(array) + _HEADER).value


def row_addresses(table: NDArray[Any]) -> NDArray[np.int64]:
    """The address of each item along an array's first axis."""
    start, step = address_of(table), table.strides[0]
    return np.arange(start, start + step * len(table), step) if step else np.full(len(table), start)


def aligned_bytes(size: int) -> NDArray[np.uint8]:
    """New, uninitialized bytes that start on a cache line."""
    raw = np.empty(size + ALIGNMENT, np.uint8)
    start = -address_of(raw) % ALIGNMENT
    return raw[start : start + size]


class Recycler:
    """Hands out buffers, reusing old ones, because touching fresh pages costs as much as a copy.

    A buffer comes back when its last view is dropped, so data that is still held is never
    overwritten. A block that goes unused for a while is freed.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._requests = 0
        self._idle: list[tuple[int, NDArray[np.uint8]]] = []
        self._lent: dict[int, tuple[object, NDArray[np.uint8]]] = {}
        # Filled by weak-reference callbacks, which can run anywhere and so must not lock.
        self._returned: deque[object] = deque()

    def take(self, size: int) -> NDArray[np.uint8]:
        """`size` uninitialized bytes that start on a cache line."""
        if size < _SMALLEST_RECYCLED:
            return aligned_bytes(size)
        with self._lock:
            block = self._find(size)
            # Behind a memoryview, NumPy makes `lease` itself the base of all further views.
            lease = np.frombuffer(block.data, np.uint8, size)
            watcher = weakref.ref(lease, self._returned.append)
            self._lent[id(watcher)] = watcher, block
        return lease

    def _find(self, size: int) -> NDArray[np.uint8]:
        self._requests += 1
        while self._returned:
            self._idle.append((self._requests, self._lent.pop(id(self._returned.popleft()))[1]))
        while self._idle and self._idle[0][0] < self._requests - _MOST_IDLE_REQUESTS:
            del self._idle[0]
        # The block that came back last is the likeliest to be in the CPU's cache.
        for index in reversed(range(len(self._idle))):
            if size <= len(self._idle[index][1]) <= 2 * size:
                return self._idle.pop(index)[1]
        # Ragged batches vary in size. Spare pages cost nothing until they are touched.
        return aligned_bytes(size + size // 3)
