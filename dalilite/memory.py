"""Aligned buffers, recycled once nobody refers to them."""

import threading
import weakref
from collections import deque
from typing import Any

import numpy as np
from numpy.typing import NDArray

ALIGNMENT = 64
_SMALLEST_RECYCLED = 1 << 16
_MOST_IDLE_REQUESTS = 256


def address_of(array: NDArray[Any]) -> int:
    """The address of an array's first element."""
    address: int = array.__array_interface__["data"][0]
    return address


def aligned_bytes(size: int) -> NDArray[np.uint8]:
    """New, uninitialized bytes that start on a cache line."""
    raw = np.empty(size + ALIGNMENT, np.uint8)
    start = -address_of(raw) % ALIGNMENT
    return raw[start:][:size]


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
