"""Sharing brief kernel work with a pool, for a caller who makes one eager call after another.

Waking a thread takes about as long as a small layer's convolution, and so does taking turns with
the GIL. The caller, or *host*, therefore runs rows itself. A thread that has helped spins in
compiled code for a moment, where it finds the host's next work without being woken. On two cores,
this makes the single-image layers of bench/layers.py 1.5 times as fast.

The host and its helpers meet at one shared record, the *board*:

* There is one host at a time. It writes `work` and `memory` only while `offer` is even.
* `offer` is odd while the work may be joined. The host returns only when `offer` is even again and
  `helpers_inside` is 0.
* A helper adds itself to `helpers_inside` before it reads `offer`, and both steps are fences. So
  either the host sees the helper and waits, or the helper sees that the offer is over. The work
  therefore outlives every helper that is in it.
* A helper runs rows as any thread does, through `drain_rows`, and changes nothing else in its
  thread's state.
"""

import contextlib
import threading

import numpy as np

from dalilite._engine.batches.memory import address_of
from dalilite._engine.pool.thread_state import ThreadState
from dalilite._engine.pool.work import DRAINED, NO_ROOM, KernelWork, Work, drain_rows
from dalilite._engine.pool.work_queue import WorkQueue
from dalilite._jit import JobRecord, Thread, inlined, pool_kernel
from dalilite._jit.compiler import native
from dalilite._jit.machine import call_kernel, fetch_add, load_shared, pointer

_SHORTEST_NANOSECONDS = 15_000
_LONGEST_NANOSECONDS = 20_000_000  # A host does not notice Ctrl-C while it runs rows.
_MOST_SPINS = 500_000
"""How often a helper looks for the next offer before it goes back to sleep: for about 0.2 ms."""

_SLEEPS, _NEEDS_MEMORY = 0, 1
"""Why `_help` returned."""

# The counters are arrays of one element, so that kernels can take their addresses.
_BOARD = [
    ("drain_rows", "i8"),
    ("work", "i8"),
    ("memory", "i8"),
    ("offer", "i8", 1),
    ("helpers_inside", "i8", 1),
]
_DRAIN_ROWS, _WORK, _MEMORY = range(3)
"""The first fields' places among the board's words, through which Python writes them fastest."""


@pool_kernel(*_BOARD)
def _host(board: JobRecord, thread: Thread, variant: None) -> int:
    offer = pointer(board.offer, np.int64)
    helpers_inside = pointer(board.helpers_inside, np.int64)
    fetch_add(offer, 1)
    outcome = call_kernel(board.drain_rows, board.work, thread)
    fetch_add(offer, 1)
    # Spin on plain loads. Adding 0 is the fence after which the helpers' results can be read.
    waits = fetch_add(helpers_inside, 0) > 0
    while waits:
        waits = load_shared(helpers_inside) > 0 or fetch_add(helpers_inside, 0) > 0
    return outcome


@inlined
def _join(board: JobRecord, thread: Thread) -> bool:
    """Run rows, if the work is still on offer. Returns False if the thread lacks memory."""
    helpers_inside = pointer(board.helpers_inside, np.int64)
    fits = True
    fetch_add(helpers_inside, 1)
    is_on_offer = fetch_add(pointer(board.offer, np.int64), 0) & 1
    if is_on_offer:
        fits = call_kernel(board.drain_rows, board.work, thread) != NO_ROOM
    fetch_add(helpers_inside, -1)
    return fits


@pool_kernel(*_BOARD)
def _help(board: JobRecord, thread: Thread, variant: None) -> int:
    """Join each new offer, until none has come for a while."""
    joined_offer = 0
    spins = 0
    while spins < _MOST_SPINS:
        offer = load_shared(pointer(board.offer, np.int64))
        spins += 1
        if (offer & 1) and offer != joined_offer:
            if not _join(board, thread):
                return _NEEDS_MEMORY
            joined_offer = offer
            spins = 0
    return _SLEEPS


class Relay:
    """Runs brief work on the calling thread, in place of one of a pool's, with the others' help."""

    def __init__(self, queue: WorkQueue) -> None:
        self._queue = queue
        self._hosting = threading.Lock()
        self._board = np.zeros(1, _host.fields)
        self._words = self._board.view(np.int64).data
        self._address = address_of(self._board)
        # An item for each helper that is queued or spinning. Unlike a count, it needs no lock.
        self._helpers: list[None] = []

    def run(self, work: Work) -> bool:
        """Do all of `work`, if it is brief and there is no other host. Returns whether it did."""
        if not isinstance(work, KernelWork) or len(work.order) < 2:
            return False
        is_brief = _SHORTEST_NANOSECONDS < work.nanoseconds < _LONGEST_NANOSECONDS
        if not is_brief or self._hosting.locked():
            return False
        with self._hosting:
            host = native(_host)
            thread = ThreadState.current()
            thread.reserve(work.memory)
            self._words[_DRAIN_ROWS] = drain_rows.address()
            self._words[_WORK] = work.address
            self._words[_MEMORY] = work.memory
            wanted = min(self._queue.num_threads, len(work.order)) - 1
            missing = wanted - len(self._helpers)
            if missing > 0:
                native(_help)  # Compile it here, since a pool's job must not raise.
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
        with contextlib.suppress(MemoryError):  # The host then does these rows.
            while native(_help)(self._address, thread.address, 0) == _NEEDS_MEMORY:
                thread.reserve(self._words[_MEMORY])
        self._helpers.pop()
