"""The work that a stage hands to the pool: one job for each row, the costliest first."""

import array
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, wait
from typing import Any, Generic, TypeVar

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.memory import ALIGNMENT, address_of
from dalilite._engine.pool import checks
from dalilite._engine.pool.kernel_call import KernelCall
from dalilite._engine.pool.thread_state import RED_ZONE, ThreadState
from dalilite._jit import pool_kernel
from dalilite._jit.batch_helpers import Ints, IntTable, batch_helper
from dalilite._jit.compiler import native
from dalilite._jit.machine import call_kernel, fetch_add, load_shared, pointer

T = TypeVar("T")
_INT = np.dtype(np.int64)

# Waking another thread takes tens of microseconds, and getting the GIL back can take thousands.
_WORTH_SHARING_NANOSECONDS = 400_000
_WORTH_RELEASING_GIL_NANOSECONDS = 20_000


def threads_worth_waking(nanoseconds: float, rows: int) -> int:
    """How many threads gain more from some work than it costs to wake them; perhaps none."""
    if nanoseconds <= _WORTH_SHARING_NANOSECONDS:
        return 0
    return min(int(nanoseconds // _WORTH_SHARING_NANOSECONDS) + 1, rows)


def is_worth_releasing_gil(nanoseconds: float) -> bool:
    """Whether compiled work takes long enough for other threads to have the GIL meanwhile."""
    return bool(nanoseconds > _WORTH_RELEASING_GIL_NANOSECONDS)


def by_priority(cost: Array) -> Array:
    """The rows in the order they start: the highest cost first, and ties as they stand."""
    return (-cost).argsort(kind="stable")


def in_sequence(count: int) -> Array:
    """Descending sequence numbers: the priorities that give first in, first out."""
    return np.arange(count, 0, -1)


@batch_helper
def _cut(sizes: Ints, chunk: int, table: IntTable) -> int:
    count = 0
    for row, size in enumerate(sizes):
        for start in range(0, size, chunk):
            if count < table.shape[1]:
                table[0, count], table[1, count], table[2, count] = (
                    row,
                    start,
                    min(size - start, chunk),
                )
            count += 1
    return count


def equal_chunks(sizes: Array, chunk: int = 1 << 16) -> tuple[Array, Array, Array]:
    """Cut rows of `sizes` elements into chunks, in order: each one's row, start and length."""
    table = np.empty((3, 2 * len(sizes)), np.int64)
    if (count := _cut(sizes, chunk, table)) > table.shape[1]:
        table = np.empty((3, count), np.int64)
        _cut(sizes, chunk, table)
    return table[0, :count], table[1, :count], table[2, :count]


class Work(ABC):
    """Rows that any number of threads drain together: all that `cost` has, or only `rows`.

    Attributes:
        ahead: Whether this goes before the computation of older batches, as reading does.
        threads: The most that would gain more than it costs to wake them; 0 if none would.
    """

    ahead, threads = False, 0

    def __init__(self, cost: Array, rows: Array | None) -> None:
        self.cost = cost
        self.order = by_priority(cost) if rows is None else rows[by_priority(cost[rows])]

    @abstractmethod
    def drain(self, thread: ThreadState, *, interruptible: bool) -> bool:
        """Run rows until none is left (True) or the worker is interrupted after one (False)."""

    def run_here(self) -> None:
        """Run all rows on the calling thread."""
        self.drain(ThreadState.current(), interruptible=False)

    @abstractmethod
    def cancel(self) -> None:
        """Start no more rows."""


SetUp = Generator[Work, None, T]
"""A set-up function: it yields work, and goes on when that work has ended."""


class PythonWork(Work, Generic[T]):
    """A Python function, called with each row's number.

    Attributes:
        results: What it returned, by row.
        errors: What it raised, by row.
    """

    def __init__(
        self,
        function: Callable[[int], T],
        cost: Array,
        rows: Array | None = None,
        *,
        serial: bool = False,
    ) -> None:
        super().__init__(cost, rows)
        self.threads = 1 if serial else len(self.order)
        self.results: dict[int, T] = {}
        self.errors: dict[int, BaseException] = {}
        self._function = function
        self._waiting: list[int] = self.order[::-1].tolist()

    def drain(self, thread: ThreadState, *, interruptible: bool) -> bool:
        while True:
            try:
                row = thread.row = self._waiting.pop()
            except IndexError:
                return True
            try:
                self.results[row] = self._function(row)
            except Exception as error:
                self.errors[row] = error
            if interruptible and thread.interrupted:
                return False

    def cancel(self) -> None:
        self._waiting.clear()


class FutureWork(Work):
    """Futures that others complete, such as the network or another process. No thread waits."""

    def __init__(self, futures: Sequence[Future[Any]]) -> None:
        super().__init__(in_sequence(len(futures)), None)
        self._futures = futures

    def then(self, callback: Callable[[], None]) -> None:
        """Call back once, on any thread, when all are done."""
        waiting, done = [callback], itertools.count(1)
        total = len(self._futures)

        def count(_: object) -> None:
            if next(done) == total:
                waiting.pop()()

        for future in self._futures:
            future.add_done_callback(count)

    def drain(self, thread: ThreadState, *, interruptible: bool) -> bool:
        wait(self._futures)
        return True

    def cancel(self) -> None:
        for future in self._futures:
            future.cancel()


INTERRUPTED, DRAINED, NO_ROOM = range(3)
"""Why `drain_table` returned."""


@pool_kernel(
    tickets=("i8", 1),
    count="i8",
    order="i8",
    status="i8",
    turn="i8",
    scratch_offset="i8",
    memory="i8",
    call_count="i8",
    calls=("i8", 1),
)
def drain_table(table: Any, thread: Any, variant: None) -> int:
    """Run rows until none is left or the worker is interrupted, if its memory is large enough."""
    if table.memory > thread.capacity:
        return NO_ROOM
    thread.scratch = thread.handover + table.scratch_offset
    # `calls` runs on past the record: the function, the first job and the job size of each.
    order, calls = pointer(table.order, np.int64), pointer(table.calls, np.int64)
    status, turn = pointer(table.status, np.int64), pointer(table.turn, np.int64)
    while True:
        ticket = fetch_add(pointer(table.tickets, np.int64), 1)
        if ticket >= table.count:
            return DRAINED
        row = thread.row = order[ticket]
        turn[row] = ticket
        for index in range(table.call_count):
            call = calls + 3 * index
            status[row] = call_kernel(call[0], call[1] + row * call[2], thread)
            if status[row]:
                break
        if load_shared(pointer(thread.interrupted, np.int64)):
            return INTERRUPTED


class KernelWork(Work):
    """Compiled kernels, which a thread runs row after row without the GIL.

    A row goes through all calls back to back, and stops at the first that returns a status.

    The work keeps its calls, and so their memory, until its last row has ended, and no longer: the
    next stage can then have an input's buffer back, while that is still in the CPU's cache.

    Args:
        calls: What to run on each row.
        cost: Each row's priority.
        nanoseconds: A rough guess at the time for all rows.
        rows: Which rows to run, if not all.
        handover: The most bytes that one call leaves in `thread.handover` for the next.

    Attributes:
        status: What each row returned.
        turn: How many rows started before each one.
        address: That of the job for `drain_table`.
        memory: The bytes that a thread needs for a row's handover and scratch areas.
        check: In the checked mode, what watches the calls.
    """

    check: checks.TableCheck | None = None

    def __init__(
        self,
        *calls: KernelCall,
        cost: Array,
        nanoseconds: float,
        rows: Array | None = None,
        handover: int = 0,
        ahead: bool = False,
    ) -> None:
        super().__init__(cost, rows)
        self._calls, self.ahead, self.nanoseconds = calls, ahead, nanoseconds
        self._draining: list[None] = []  # An item for each thread that may be running a row.
        self.status, self.turn = np.zeros(len(cost), _INT), np.zeros(len(cost), _INT)
        self.threads = threads_worth_waking(nanoseconds, len(self.order))
        self._run = native(drain_table, is_worth_releasing_gil(nanoseconds))
        arrays = address_of(self.order), address_of(self.status), address_of(self.turn)
        call_words: list[int] = []
        most_scratch = 0
        for kernel, jobs, variant, scratch, _ in calls:
            call_words += (
                kernel.address(variant),
                address_of(jobs),
                jobs.strides[0] * (len(jobs) > 1),
            )
            most_scratch = max(most_scratch, int(scratch))
        if checks.enabled:
            self.check = checks.TableCheck(calls, len(cost), self.order, handover)
            call_words = self.check.words()
        scratch_offset = int(handover + -handover % ALIGNMENT) + RED_ZONE
        self.memory = scratch_offset + most_scratch + RED_ZONE
        self._words = array.array(
            "q", [0, len(self.order), *arrays, scratch_offset, self.memory, len(calls), *call_words]
        )
        self.address = self._words.buffer_info()[0]

    def drain(self, thread: ThreadState, *, interruptible: bool) -> bool:
        while True:
            thread.reserve(self.memory)
            self._draining.append(None)
            outcome = self._run(self.address, thread.address, 0)
            self._draining.pop()
            if self.check:
                self.check.raise_faults()
            if outcome == DRAINED:
                # No ticket is left, so a thread that comes later cannot reach a job.
                if not self._draining:
                    self.release()
                return True
            if outcome == INTERRUPTED and interruptible:
                return False

    def release(self) -> None:
        """Let go of the calls' memory. No row may be running, or be left to start."""
        self._calls = ()

    def cancel(self) -> None:
        self._words[0] = len(self.order)
