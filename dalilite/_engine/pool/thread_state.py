"""What each thread owns while it runs kernels.

Only a worker's own thread writes its memory and its record, but for the `interrupted` flag. The
memory is one block: the handover area, a red zone, the scratch area and another red zone. Python
decides only how large the block is. `work.drain_table` divides it anew whenever it starts on a
table, so nothing depends on which table the thread ran before, or on whose behalf.
"""

import threading

import numpy as np

from dalilite._engine.batches.memory import address_of, aligned_bytes
from dalilite._jit.compiler import THREAD_STATE

RED_ZONE = 64
"""The unused bytes after each area, where the checked mode looks for overruns."""

_LARGEST_KEPT = 32 << 20
_CAPACITY = (THREAD_STATE.names or ()).index("capacity")
_threads = threading.local()


def _capacity_for(size: int, held: int) -> int:
    """The bytes that a thread should have for a table that needs `size`, if it has `held`."""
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
        self._record = self._state[0]
        self._flag = self._record["interrupted"]
        self._words = self._state.view(np.int64).data
        self.address = address_of(self._state)

    @staticmethod
    def current() -> "ThreadState":
        """The calling thread's worker."""
        if not hasattr(_threads, "worker"):
            _threads.worker = ThreadState()
        return _threads.worker

    @property
    def interrupted(self) -> bool:
        """Whether more urgent work asks this thread to stop after its current sample."""
        return bool(self._flag[0])

    @interrupted.setter
    def interrupted(self, value: bool) -> None:
        self._flag[0] = value

    @property
    def row(self) -> int:
        """The number of its latest job within that job's work."""
        return int(self._record["row"])

    @row.setter
    def row(self, value: int) -> None:
        self._record["row"] = value

    def reserve(self, size: int) -> None:
        """Make the block at least `size` bytes. Its content is undefined."""
        held = self._words[_CAPACITY]
        capacity = _capacity_for(size, held)
        if capacity != held:
            # In this order, the record never claims freed memory, wherever Ctrl-C strikes.
            self._record["capacity"] = 0
            self._memory = aligned_bytes(capacity)
            self._record["handover"] = address_of(self._memory)
            self._record["capacity"] = capacity
