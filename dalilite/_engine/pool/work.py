"""The work that a stage hands to the pool: one job for each row, the costliest first.

Any number of threads may drain one `Work` at once. Each takes the next row of `order` by an atomic
step, so every row runs exactly once, and only that thread writes the row's results. `drain` returns
when no row is left to start, while other threads may still be running theirs. It is the `Task` that
waits for all of them before anything reads the results.
"""

import array
import functools
import itertools
from abc import abstractmethod
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, wait
from typing import Any, Generic, TypeVar

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import row_numbers
from dalilite._engine.batches.memory import address_of
from dalilite._engine.pool import checks
from dalilite._engine.pool.kernel_call import KernelCall
from dalilite._engine.pool.thread_state import RED_ZONE, ThreadState
from dalilite._engine.pool.tickets import (
    SHARES,
    TAKEN,
    TICKET_FIELDS,
    TICKETS,
    row_for,
    take_ticket,
)
from dalilite._jit import JobRecord, PoolKernel, Thread, pool_kernel
from dalilite._jit.batch_helpers import Ints, IntTable, batch_helper
from dalilite._jit.compiler import native
from dalilite._jit.machine import call_kernel, load_shared, pointer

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


def by_priority(cost: Array, rows: Array | None = None) -> Array:
    """Some rows, or all, in the order they start: the costliest first, and ties as they stand."""
    return (-cost).argsort(kind="stable") if rows is None else rows[by_priority(cost[rows])]


@functools.lru_cache(32)
def in_sequence(count: int) -> Array:
    """The priorities that give first in, first out. Callers share them, so none may write there."""
    return np.arange(count, 0, -1)


@batch_helper
def _cut(sizes: Ints, chunk: int, chunks: IntTable) -> int:
    """Fill in as many columns of `chunks` as there is room for. Returns how many are needed."""
    count = 0
    for row, size in enumerate(sizes):
        for start in range(0, size, chunk):
            if count < chunks.shape[1]:
                chunks[0, count] = row
                chunks[1, count] = start
                chunks[2, count] = min(size - start, chunk)
            count += 1
    return count


def equal_chunks(sizes: Array, chunk: int = 1 << 16) -> tuple[Array, Array, Array]:
    """Cut rows of `sizes` elements into chunks, in order: each chunk's row, start and length."""
    chunks = np.empty((3, 2 * len(sizes)), np.int64)
    count = _cut(sizes, chunk, chunks)
    if count > chunks.shape[1]:
        chunks = np.empty((3, count), np.int64)
        _cut(sizes, chunk, chunks)
    return chunks[0, :count], chunks[1, :count], chunks[2, :count]


class Work:
    """Rows that any number of threads drain together.

    It is abstract, but no `ABC`, whose `isinstance` checks would run Python code for each stage.

    Attributes:
        cost: Each row's priority.
        order: The rows to run, in the order in which they start.
        ahead: Whether this goes before the computation of older batches, as reading does.
        threads: How many threads are worth waking for it; perhaps none.
    """

    ahead = False
    threads = 0

    def __init__(self, cost: Array, order: Array) -> None:
        self.cost = cost
        self.order = order

    @abstractmethod
    def drain(self, thread: ThreadState, *, interruptible: bool) -> bool:
        """Run rows until none is left (True) or the thread is interrupted after one (False)."""

    def divide_among(self, threads: int) -> None:
        """Prepare for so many threads, before any of them starts."""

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

    Args:
        rows: Which rows to run, if not all.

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
        super().__init__(cost, by_priority(cost, rows))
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
        super().__init__(in_sequence(len(futures)), np.arange(len(futures)))
        self._futures = futures

    def then(self, callback: Callable[[], None]) -> None:
        """Call back once, on any thread, when all are done."""
        waiting = [callback]  # Popped, so that the futures do not keep its task alive.
        done = itertools.count(1)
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


INTERRUPTED, DRAINED, NEEDS_PYTHON = range(3)
"""Why the loop of a `CompiledWork` returned."""


class CompiledWork(Work):
    """Work whose rows a compiled loop takes by itself, without the GIL.

    A thread may enter that loop without `drain`, but must `take_over` if it says `NEEDS_PYTHON`.

    Attributes:
        loop: A kernel whose job all threads share.
        address: Where that job is.
        nanoseconds: A rough guess at the time for all rows.
        are_alike: Whether the rows cost the same, so that their order matters only to the caches.
    """

    loop: PoolKernel
    address: int
    nanoseconds: float
    are_alike = False

    def _use_job(self, *later_words: int) -> None:
        """Make the job of `loop`: its `TICKET_FIELDS`, and then the others, word by word."""
        # NumPy would take several times as long.
        words = 0, 0, 0, len(self.order), address_of(self.order), *later_words
        self._words = array.array("q", words)
        self.address = self._words.buffer_info()[0]

    def divide_among(self, threads: int) -> None:
        if self.are_alike:
            self._taken = array.array("q", bytes(8 * threads))
            self._words[TAKEN] = self._taken.buffer_info()[0]
            self._words[SHARES] = threads

    def cancel(self) -> None:
        self._words[TICKETS] = len(self.order)  # All tickets are now taken.

    def lend(self) -> None:
        """Keep the work's memory until `take_back`: helpers enter the loop without `drain`."""

    def take_over(self, thread: ThreadState) -> None:
        """Drain the work, from where the loop has just stopped on this thread."""
        self.drain(thread, interruptible=False)

    def take_back(self) -> None:
        """Undo `lend`. By now every row has ended, or will never start."""


@pool_kernel(
    *TICKET_FIELDS,
    status="i8",
    turn="i8",
    memory="i8",
    function="i8",
    first_job="i8",
    job_stride="i8",
)
def drain_rows(work: JobRecord, thread: Thread, variant: None) -> int:
    """Run rows until none is left or the thread is interrupted, if it has enough `memory`."""
    if work.memory > thread.capacity:
        return NEEDS_PYTHON
    status = pointer(work.status, np.int64)
    turn = pointer(work.turn, np.int64)
    while True:
        ticket = take_ticket(work)
        if ticket >= work.count:
            return DRAINED
        row = thread.row = row_for(ticket, work, thread)
        turn[row] = ticket
        status[row] = call_kernel(work.function, work.first_job + row * work.job_stride, thread)
        if load_shared(pointer(thread.interrupted, np.int64)):
            return INTERRUPTED


class KernelWork(CompiledWork):
    """One kernel, called on each row's job.

    The work keeps its call, and so its memory, until its last row has ended, and no longer: the
    next stage can then have an input's buffer back, while that is still in the CPU's cache.

    Args:
        cost: Each row's priority.
        rows: Which rows to run, if not all.
        are_alike: Whether all rows run and cost the same.

    Attributes:
        status: What each row returned.
        turn: How many rows started before each one.
    """

    loop = drain_rows

    def __init__(
        self,
        call: KernelCall,
        *,
        cost: Array,
        nanoseconds: float,
        rows: Array | None = None,
        ahead: bool = False,
        are_alike: bool = False,
    ) -> None:
        super().__init__(cost, row_numbers(len(cost)) if are_alike else by_priority(cost, rows))
        self.are_alike = are_alike
        self._call: KernelCall | None = call
        self.ahead = ahead
        self.nanoseconds = nanoseconds
        self._draining: list[None] = []  # An item for each thread that may be running a row.
        self.status = np.zeros(len(cost), _INT)
        self.turn = np.zeros(len(cost), _INT)
        self.threads = threads_worth_waking(nanoseconds, len(self.order))
        self._run = native(drain_rows, is_worth_releasing_gil(nanoseconds))
        self._memory = int(call.scratch) + RED_ZONE
        self._check = checks.WorkCheck(call, len(cost), self.order) if checks.enabled else None
        call_words = call.kernel.address(call.variant), address_of(call.jobs), call.job_stride
        self._use_job(
            address_of(self.status),
            address_of(self.turn),
            self._memory,
            *(self._check.words if self._check else call_words),
        )

    def drain(self, thread: ThreadState, *, interruptible: bool) -> bool:
        while True:
            thread.reserve(self._memory)
            self._draining.append(None)
            outcome = self._run(self.address, thread.address, 0)
            self._leave(is_drained=outcome == DRAINED)
            if outcome == DRAINED or (outcome == INTERRUPTED and interruptible):
                return outcome == DRAINED

    def lend(self) -> None:
        self._draining.append(None)

    def take_back(self) -> None:
        self._leave(is_drained=True)

    def _leave(self, *, is_drained: bool) -> None:
        """Count one thread out. The last one out of drained work lets go of the call's memory."""
        self._draining.pop()
        # If no ticket is left, a thread that comes later cannot reach a job.
        if is_drained and not self._draining:
            self._call = None
        if self._check:
            self._check.raise_faults()
