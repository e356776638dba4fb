"""What each thread owns while it runs kernels.

Only the thread itself writes its memory and its record, but for the `interrupted` flag, which any
thread may set. The memory is the scratch area, which each kernel has to itself, and a red zone.
"""

import threading

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.memory import address_of, aligned_bytes
from dalilite._jit.compiler import THREAD_STATE

RED_ZONE = 64
"""The unused bytes after the scratch area, where the checked mode looks for overruns."""

_LARGEST_KEPT = 32 << 20
_CAPACITY_WORD = (THREAD_STATE.names or ()).index("capacity")
_SUSPENDED_WORD = (THREAD_STATE.names or ()).index("suspended")
_SHARE_WORD = (THREAD_STATE.names or ()).index("share")
_threads = threading.local()


def _capacity_for(size: int, held: int) -> int:
    """The bytes that a thread should have for work that needs `size`, if it has `held`."""
    # One giant sample must not pin its memory for the rest of the run.
    if size <= held <= max(4 * size, _LARGEST_KEPT):
        return held
    return size + size // 4


class ThreadState:
    """A thread's scratch memory, shared by all stages, and its place in a pool if it has one.

    Attributes:
        index: The thread's number in its pool; None for any other thread.
        lane: The lane of the job that it is running.
        address: Where kernels find the thread's `THREAD_STATE` record.
    """

    def __init__(self) -> None:
        self.index: int | None = None
        self.lane = 0
        self._memory = aligned_bytes(0)
        self._state = np.zeros(1, THREAD_STATE)
        # Views of that one record, each the fastest way to reach some of its fields.
        self._record = self._state[0]
        self._flag = self._record["interrupted"]
        self._words = self._state.view(np.int64).data
        self.address = address_of(self._state)

    @staticmethod
    def current() -> "ThreadState":
        """The calling thread's state."""
        try:
            return _threads.state
        except AttributeError:
            _threads.state = ThreadState()
            return _threads.state

    @property
    def interrupted(self) -> bool:
        """Whether more urgent work asks this thread to stop after its current sample."""
        return bool(self._flag[0])

    @interrupted.setter
    def interrupted(self, value: bool) -> None:
        self._flag[0] = value

    @property
    def row(self) -> int:
        """The row that the thread is running, or ran last."""
        return int(self._record["row"])

    @row.setter
    def row(self, value: int) -> None:
        self._record["row"] = value

    @property
    def is_suspended(self) -> bool:
        """Whether a row program waits in the middle of `row`, for Python to serve it."""
        return bool(self._words[_SUSPENDED_WORD])

    @is_suspended.setter
    def is_suspended(self, value: bool) -> None:
        self._words[_SUSPENDED_WORD] = int(value)

    def prefer(self, share: int) -> None:
        """Start on this share of any work that is divided among threads."""
        self._words[_SHARE_WORD] = share

    def use_buffers(self, table: Array) -> None:
        """Give row programs a table with a row for each buffer."""
        self._record["buffer_count"] = 0
        self._buffers = table  # The record has only its address.
        self._record["buffers"] = address_of(table)
        self._record["buffer_count"] = len(table)

    def reserve(self, size: int) -> None:
        """Make the memory at least `size` bytes. Its content is undefined."""
        held = self._words[_CAPACITY_WORD]
        capacity = _capacity_for(size, held)
        if capacity != held:
            # In this order, the record never claims freed memory, wherever Ctrl-C strikes.
            self._record["capacity"] = 0
            self._memory = aligned_bytes(capacity)
            self._record["scratch"] = address_of(self._memory)
            self._record["capacity"] = capacity
