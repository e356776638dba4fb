"""Sharing brief tables with a pool, for a caller who makes one call after another.

Waking a thread takes about as long as a small layer's convolution, and so does taking turns with
the GIL. The caller therefore works on the table itself, and a thread that has helped stays in
compiled code for a moment, where it finds the next table without being woken.

One caller at a time is the host. It writes the board only while `turn` is even, and returns only
when `turn` is even again and `working` is 0. A helper adds itself to `working` before it looks at
`turn`, so the table outlives every helper that is in it. A helper runs rows as any thread does,
through `drain_table`, and changes nothing else in its worker's record.
"""

import contextlib
import threading
from typing import Any

import numpy as np

from dalilite._engine.batches.memory import address_of
from dalilite._engine.pool.thread_state import ThreadState
from dalilite._engine.pool.work import DRAINED, NO_ROOM, KernelWork, Work, drain_table
from dalilite._engine.pool.work_queue import WorkQueue
from dalilite._jit import inlined, pool_kernel
from dalilite._jit.compiler import native
from dalilite._jit.machine import call_kernel, fetch_add, load_shared, pointer

_SHORTEST_NANOSECONDS = 15_000
_LONGEST_NANOSECONDS = 20_000_000  # A thread that works on a table does not notice Ctrl-C.
_PATIENCE = 500_000
"""How often a helper looks for the next table before it sleeps: for about 0.2 ms."""

_WORD = ("i8", 1)
_BOARD = [
    ("drain", "i8"),
    ("table", "i8"),
    ("memory", "i8"),
    ("turn", *_WORD),
    ("working", *_WORD),
]
"""`turn` is odd while `table` is on offer. `working` counts the helpers that may be using it."""


@pool_kernel(*_BOARD)
def _host(board: Any, thread: Any, variant: None) -> int:
    turn, working = pointer(board.turn, np.int64), pointer(board.working, np.int64)
    fetch_add(turn, 1)
    outcome = call_kernel(board.drain, board.table, thread)
    fetch_add(turn, 1)
    waits = fetch_add(working, 0) > 0
    while waits:
        waits = load_shared(working) > 0 or fetch_add(working, 0) > 0
    return outcome


@inlined
def _join(board: Any, thread: Any) -> bool:
    """Work on the table, if it is still on offer. Returns False if there is too little scratch."""
    working, fits = pointer(board.working, np.int64), True
    fetch_add(working, 1)
    if fetch_add(pointer(board.turn, np.int64), 0) & 1:
        fits = call_kernel(board.drain, board.table, thread) != NO_ROOM
    fetch_add(working, -1)
    return fits


@pool_kernel(*_BOARD)
def _help(board: Any, thread: Any, variant: None) -> int:
    # Returns 1 to ask for more scratch.
    seen, looks = 0, 0
    while looks < _PATIENCE:
        turn = load_shared(pointer(board.turn, np.int64))
        looks += 1
        if turn & 1 and turn != seen:
            if not _join(board, thread):
                return 1
            seen, looks = turn, 0
    return 0


class Relay:
    """Runs tables on the calling thread, in place of one of a pool's, with the others' help."""

    def __init__(self, queue: WorkQueue) -> None:
        self._queue, self._hosting, self._board = queue, threading.Lock(), np.zeros(1, _host.fields)
        self._words, self._address = self._board.view(np.int64).data, address_of(self._board)
        self._helpers: list[None] = []

    def run(self, work: Work) -> bool:
        """Do all of `work` if it is a brief table, and no other caller is here. Returns whether."""
        if not (isinstance(work, KernelWork) and len(work.order) > 1):
            return False
        if (
            not _SHORTEST_NANOSECONDS < work.nanoseconds < _LONGEST_NANOSECONDS
            or self._hosting.locked()
        ):
            return False
        with self._hosting:
            thread, host, words = ThreadState.current(), native(_host), self._words
            thread.reserve(work.memory)
            words[0], words[1], words[2] = drain_table.address(), work.address, work.memory
            if (
                missing := min(self._queue.num_threads, len(work.order)) - 1 - len(self._helpers)
            ) > 0:
                native(_help)
                self._helpers += [None] * missing
                self._queue.put([(0, self._assist)] * missing)
            outcome = host(self._address, thread.address, 0)
        if work.check:
            work.check.raise_faults()
        if outcome == DRAINED:
            work.release()
        return outcome == DRAINED

    def _assist(self, _: int) -> None:
        thread = ThreadState.current()
        with contextlib.suppress(MemoryError):  # The caller then does these rows.
            while native(_help)(self._address, thread.address, 0):
                thread.reserve(self._words[2])
        self._helpers.pop()
