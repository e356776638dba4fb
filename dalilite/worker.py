"""What each thread owns while it runs kernels."""

import threading

import numpy as np

from dalilite.jit.compiler import WORKER
from dalilite.memory import address_of, aligned_bytes

_LARGEST_KEPT = 32 << 20
_threads = threading.local()


class Worker:
    """A thread's scratch memory, shared by all stages, and its place in a pool if it has one.

    Attributes:
        index: The thread's number in its pool; None for any other thread.
        lane: The lane of the job that it is running.
        address: Where kernels find the thread's `WORKER` record.
    """

    def __init__(self) -> None:
        self.index: int | None = None
        self.lane = 0
        self._memory = aligned_bytes(0)
        self._state = np.zeros(1, WORKER)
        self._record = self._state[0]
        self._flag = self._record["interrupted"]
        self._start = 0
        self._reserved: tuple[int, int] | None = None
        self.address = address_of(self._state)

    @staticmethod
    def current() -> "Worker":
        """The calling thread's worker."""
        if not hasattr(_threads, "worker"):
            _threads.worker = Worker()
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

    def reserve(self, handover: int, scratch: int) -> None:
        """Make both areas at least this many bytes. Their content is undefined."""
        if self._reserved == (handover, scratch):
            return
        size, self._reserved = handover + scratch, None
        # One giant sample must not pin its memory for the rest of the run.
        if not size <= len(self._memory) <= max(4 * size, _LARGEST_KEPT):
            self._memory = aligned_bytes(size + size // 4)
            self._start = address_of(self._memory)
        self._record["handover"], self._record["capacity"] = self._start, len(self._memory)
        self._record["scratch"], self._reserved = self._start + handover, (handover, scratch)
