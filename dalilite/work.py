"""The work that a stage hands to the pool: one job for each row, the costliest first."""

import ctypes
import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Hashable
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from dalilite.batch import Array
from dalilite.jit import Entry, entry
from dalilite.jit.machine import call_entry, fetch_add, load_shared, pointer
from dalilite.memory import address_of
from dalilite.worker import Worker

T = TypeVar("T")

# Waking another thread takes tens of microseconds, and getting the GIL back can take thousands.
_WORTH_SHARING_NANOSECONDS = 150_000
_WORTH_RELEASING_GIL_NANOSECONDS = 20_000


def by_priority(cost: Array) -> Array:
    """The rows in the order they start: the highest cost first, and ties as they stand."""
    return np.argsort(-cost, kind="stable")


def in_sequence(count: int) -> Array:
    """Descending sequence numbers: the priorities that give first in, first out."""
    return np.arange(count, 0, -1)


def equal_chunks(sizes: Array, chunk: int = 1 << 16) -> tuple[Array, Array, Array]:
    """Cut rows of `sizes` elements into chunks, in order: each one's row, start and length."""
    counts = -(-sizes // chunk)
    rows = np.arange(len(sizes)).repeat(counts)
    starts = (np.arange(len(rows)) - (counts.cumsum() - counts)[rows]) * chunk
    return rows, starts, np.minimum(sizes[rows] - starts, chunk)


class Work(ABC):
    """Rows that any number of threads drain together: all that `cost` has, or only `rows`.

    Attributes:
        ahead: Whether this goes before the computation of older batches, as reading does.
        serial: Whether only one thread may work on it.
    """

    ahead = serial = False

    def __init__(self, cost: Array, rows: Array | None) -> None:
        self.order = by_priority(cost) if rows is None else rows[by_priority(cost[rows])]

    @property
    @abstractmethod
    def worth_sharing(self) -> bool:
        """Whether other threads would gain more than it costs to wake them."""

    @abstractmethod
    def drain(self, worker: Worker, *, interruptible: bool) -> bool:
        """Run rows until none is left (True) or the worker is interrupted (False)."""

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
        self.serial = serial
        self.results: dict[int, T] = {}
        self.errors: dict[int, BaseException] = {}
        self._function = function
        self._waiting: list[int] = self.order[::-1].tolist()

    @property
    def worth_sharing(self) -> bool:
        return True

    def drain(self, worker: Worker, *, interruptible: bool) -> bool:
        while not (interruptible and worker.interrupted):
            try:
                row = self._waiting.pop()
            except IndexError:
                return True
            try:
                self.results[row] = self._function(row)
            except Exception as error:
                self.errors[row] = error
        return False

    def cancel(self) -> None:
        self._waiting.clear()


class Call(NamedTuple):
    """A compiled kernel, its job for each row, and the most scratch bytes that a job needs."""

    entry: Entry
    jobs: Array
    form: Hashable = None
    scratch: int = 0


_TICKETS, _TICKET_COUNT, _ROW_COUNT, _CALL_COUNT, _HEADER = range(5)


@entry(words=("i8", _HEADER))
def _drain(table: Any, worker: Any, form: None) -> int:
    # A `Table` lays out its words: the header; the order, status and turn of each row; then the
    # function, first job and job size of each call.
    words = pointer(table.words, np.int64)
    count = words[_ROW_COUNT]
    order = words + _HEADER
    status, turn, calls = order + count, order + 2 * count, order + 3 * count
    while True:
        ticket = fetch_add(words + _TICKETS, 1)
        if ticket >= words[_TICKET_COUNT]:
            return 1
        row = order[ticket]
        turn[row] = ticket
        for index in range(words[_CALL_COUNT]):
            call = calls + 3 * index
            status[row] = call_entry(call[0], call[1] + row * call[2], worker)
            if status[row]:
                break
        if load_shared(pointer(worker.interrupted, np.int64)):
            return 0


@functools.cache
def _drainer(*, release_gil: bool) -> Callable[[int, int, int], int]:
    prototype = ctypes.CFUNCTYPE if release_gil else ctypes.PYFUNCTYPE
    return prototype(ctypes.c_int64, *[ctypes.c_int64] * 3)(_drain.address())


class Table(Work):
    """Compiled kernels, which a thread runs row after row without the GIL.

    A row goes through all calls back to back, and stops at the first that returns a status. Jobs
    hold bare addresses: the set-up function keeps that memory alive while it waits.

    Args:
        calls: What to run on each row.
        cost: Each row's priority.
        rows: Which of them to run, if not all.
        nanoseconds: A rough guess at the time for all rows; by default, as if `cost` counted
            elements to copy.
        handover: The most bytes that one call leaves in `worker.handover` for the next.

    Attributes:
        status: What each row returned.
        turn: How many rows started before each one.
    """

    def __init__(
        self,
        *calls: Call,
        cost: Array,
        rows: Array | None = None,
        nanoseconds: float | None = None,
        handover: int = 0,
        ahead: bool = False,
    ) -> None:
        super().__init__(cost, rows)
        self.calls, self.ahead = calls, ahead
        self._nanoseconds = 0.1 * cost.sum() if nanoseconds is None else nanoseconds
        self._memory = int(handover), int(max(call.scratch for call in calls))
        self._run = _drainer(release_gil=bool(self._nanoseconds > _WORTH_RELEASING_GIL_NANOSECONDS))

        count = len(cost)
        self._words = np.zeros(_HEADER + 3 * count + 3 * len(calls), np.int64)
        self._words[:_HEADER] = 0, len(self.order), count, len(calls)
        order, self.status, self.turn = self._words[_HEADER:][: 3 * count].reshape(3, count)
        order[: len(self.order)] = self.order
        self._words[_HEADER + 3 * count :] = [
            word
            for call in calls
            for word in (call.entry.address(call.form), address_of(call.jobs), call.jobs.strides[0])
        ]
        self._address = address_of(self._words)

    @property
    def worth_sharing(self) -> bool:
        return bool(self._nanoseconds > _WORTH_SHARING_NANOSECONDS)

    def drain(self, worker: Worker, *, interruptible: bool) -> bool:
        worker.reserve(*self._memory)
        while not self._run(self._address, worker.address, 0):
            if interruptible:
                return False
        return True

    def cancel(self) -> None:
        self._words[_TICKETS] = len(self.order)
