"""The work that a stage hands to the pool: one job for each row, the costliest first."""

import array
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Hashable, Sequence
from concurrent.futures import Future, wait
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from dalilite import checks
from dalilite.batch import Array
from dalilite.jit import Entry, entry
from dalilite.jit.compiler import native
from dalilite.jit.machine import call_entry, fetch_add, load_shared, pointer
from dalilite.jit.routines import Ints, IntTable, routine
from dalilite.memory import ALIGNMENT, address_of
from dalilite.worker import RED_ZONE, Worker

T = TypeVar("T")
_INT = np.dtype(np.int64)

# Waking another thread takes tens of microseconds, and getting the GIL back can take thousands.
_WORTH_SHARING_NANOSECONDS = 400_000
_WORTH_RELEASING_GIL_NANOSECONDS = 20_000


def by_priority(cost: Array) -> Array:
    """The rows in the order they start: the highest cost first, and ties as they stand."""
    return (-cost).argsort(kind="stable")


def in_sequence(count: int) -> Array:
    """Descending sequence numbers: the priorities that give first in, first out."""
    return np.arange(count, 0, -1)


@routine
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
    def drain(self, worker: Worker, *, interruptible: bool) -> bool:
        """Run rows until none is left (True) or the worker is interrupted after one (False)."""

    def run_here(self) -> None:
        """Run all rows on the calling thread."""
        self.drain(Worker.current(), interruptible=False)

    @abstractmethod
    def cancel(self) -> None:
        """Start no more rows."""


Steps = Generator[Work, None, T]
"""A set-up function: it yields work, and goes on when that work has ended."""


class Jobs(Work, Generic[T]):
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

    def drain(self, worker: Worker, *, interruptible: bool) -> bool:
        while True:
            try:
                row = worker.row = self._waiting.pop()
            except IndexError:
                return True
            try:
                self.results[row] = self._function(row)
            except Exception as error:
                self.errors[row] = error
            if interruptible and worker.interrupted:
                return False

    def cancel(self) -> None:
        self._waiting.clear()


class Awaited(Work):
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

    def drain(self, worker: Worker, *, interruptible: bool) -> bool:
        wait(self._futures)
        return True

    def cancel(self) -> None:
        for future in self._futures:
            future.cancel()


class Call(NamedTuple):
    """A compiled kernel, and what it runs on.

    Attributes:
        jobs: One for each row of the table, or one for all.
        scratch: The most bytes of scratch that any job needs.
        holds: The arrays and batches that the jobs point into. Jobs have bare addresses, and this
            is all that keeps their memory alive.
    """

    entry: Entry
    jobs: Array
    form: Hashable = None
    scratch: int = 0
    holds: tuple[object, ...] = ()

    def holding(self, *memory: object) -> "Call":
        """The same call, for jobs that were pointed into further arrays or batches."""
        return Call(self.entry, self.jobs, self.form, self.scratch, self.holds + memory)


INTERRUPTED, DRAINED, NO_ROOM = range(3)
"""Why `drain_table` returned."""


@entry(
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
def drain_table(table: Any, worker: Any, form: None) -> int:
    """Run rows until none is left or the worker is interrupted, if its memory is large enough."""
    if table.memory > worker.capacity:
        return NO_ROOM
    worker.scratch = worker.handover + table.scratch_offset
    # `calls` runs on past the record: the function, the first job and the job size of each.
    order, calls = pointer(table.order, np.int64), pointer(table.calls, np.int64)
    status, turn = pointer(table.status, np.int64), pointer(table.turn, np.int64)
    while True:
        ticket = fetch_add(pointer(table.tickets, np.int64), 1)
        if ticket >= table.count:
            return DRAINED
        row = worker.row = order[ticket]
        turn[row] = ticket
        for index in range(table.call_count):
            call = calls + 3 * index
            status[row] = call_entry(call[0], call[1] + row * call[2], worker)
            if status[row]:
                break
        if load_shared(pointer(worker.interrupted, np.int64)):
            return INTERRUPTED


class Table(Work):
    """Compiled kernels, which a thread runs row after row without the GIL.

    A row goes through all calls back to back, and stops at the first that returns a status.

    Args:
        calls: What to run on each row.
        cost: Each row's priority.
        nanoseconds: A rough guess at the time for all rows.
        rows: Which rows to run, if not all.
        handover: The most bytes that one call leaves in `worker.handover` for the next.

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
        *calls: Call,
        cost: Array,
        nanoseconds: float,
        rows: Array | None = None,
        handover: int = 0,
        ahead: bool = False,
    ) -> None:
        super().__init__(cost, rows)
        self.calls, self.ahead, self.nanoseconds = calls, ahead, nanoseconds
        self.status, self.turn = np.zeros(len(cost), _INT), np.zeros(len(cost), _INT)
        if nanoseconds > _WORTH_SHARING_NANOSECONDS:
            self.threads = min(int(nanoseconds // _WORTH_SHARING_NANOSECONDS) + 1, len(self.order))
        self._run = native(drain_table, bool(nanoseconds > _WORTH_RELEASING_GIL_NANOSECONDS))
        arrays = address_of(self.order), address_of(self.status), address_of(self.turn)
        call_words: list[int] = []
        most_scratch = 0
        for kernel, jobs, form, scratch, _ in calls:
            call_words += kernel.address(form), address_of(jobs), jobs.strides[0] * (len(jobs) > 1)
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

    def drain(self, worker: Worker, *, interruptible: bool) -> bool:
        while True:
            worker.reserve(self.memory)
            outcome = self._run(self.address, worker.address, 0)
            if self.check:
                self.check.raise_faults()
            if outcome == DRAINED:
                return True
            if outcome == INTERRUPTED and interruptible:
                return False

    def cancel(self) -> None:
        self._words[0] = len(self.order)
