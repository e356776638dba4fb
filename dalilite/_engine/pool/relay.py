"""Sharing brief kernel work with a pool, for a caller who makes one eager call after another.

Waking a thread takes about as long as a small layer's convolution, and so does taking turns with
the GIL. The caller, or *host*, therefore runs rows itself. A thread that has helped spins in
compiled code for a moment, where it finds the host's next work without being woken. On two cores,
this makes the single-image layers of bench/layers.py 1.5 times as fast.

The host and its helpers meet at one shared record, the *board*:

* There is one host at a time. It writes `loop`, the address of a `CompiledWork`'s kernel, and
  `work`, the address of that kernel's job, only while `offer` is even.
* `offer` only counts up, so a helper can tell a new offer from the one that it has joined.
* `offer` is odd while the work may be joined. The host lets go of the work only when `offer` is
  even again and `helpers_inside` is 0.
* A helper adds itself to `helpers_inside` before it reads `offer`, and both steps are fences. So
  either the host sees the helper and waits, or the helper sees that the offer is over. The work
  therefore outlives every helper that is in it.
* The host calls helpers only after it has made its offer, and counts on any that still holds a job.
  So a helper that has stopped spinning looks for a new offer once more, when it has the GIL.
* A helper whose loop needs Python stays inside, and drains the work as any thread does.
"""

import functools
import threading

import numpy as np

from dalilite._engine.batches.memory import address_of
from dalilite._engine.pool.thread_state import ThreadState
from dalilite._engine.pool.work import NEEDS_PYTHON, CompiledWork, Work
from dalilite._engine.pool.work_queue import WorkQueue
from dalilite._jit import JobRecord, Thread, pool_kernel
from dalilite._jit.compiler import native
from dalilite._jit.machine import call_kernel, fetch_add, load_shared, pointer

_SHORTEST_NANOSECONDS = 15_000
_LONGEST_NANOSECONDS = 100_000_000  # A host does not notice Ctrl-C while it runs rows.
_MOST_SPINS = 500_000
"""How often a helper looks for the next offer before it goes back to sleep: for about 0.2 ms."""

_SLEEPS, _STAYS_INSIDE = 0, 1
"""Why `_help` returned."""

# The counters are arrays of one element, so that kernels can take their addresses.
_BOARD = [("loop", "i8"), ("work", "i8"), ("offer", "i8", 1), ("helpers_inside", "i8", 1)]
_LOOP, _WORK, _OFFER = range(3)
"""The first fields' places among the board's words, through which Python reaches them fastest."""


@pool_kernel(*_BOARD)
def _offer(board: JobRecord, thread: Thread, variant: None) -> int:
    fetch_add(pointer(board.offer, np.int64), 1)
    return 0


@pool_kernel(*_BOARD)
def _withdraw(board: JobRecord, thread: Thread, variant: None) -> int:
    """End the offer, if there is one, and wait for the helpers."""
    offer = pointer(board.offer, np.int64)
    helpers_inside = pointer(board.helpers_inside, np.int64)
    # Make `offer` even. Only the host writes it, so a second call changes nothing.
    fetch_add(offer, offer[0] & 1)
    # Spin on plain loads. Adding 0 is the fence after which the helpers' results can be read.
    waits = fetch_add(helpers_inside, 0) > 0
    while waits:
        waits = load_shared(helpers_inside) > 0 or fetch_add(helpers_inside, 0) > 0
    return 0


@pool_kernel(*_BOARD)
def _leave(board: JobRecord, thread: Thread, variant: None) -> int:
    fetch_add(pointer(board.helpers_inside, np.int64), -1)
    return 0


@pool_kernel(*_BOARD)
def _help(board: JobRecord, thread: Thread, variant: None) -> int:
    """Join each new offer, until none has come for a while."""
    helpers_inside = pointer(board.helpers_inside, np.int64)
    joined_offer = 0
    spins = 0
    while spins < _MOST_SPINS:
        offer = load_shared(pointer(board.offer, np.int64))
        spins += 1
        if (offer & 1) and offer != joined_offer:
            fetch_add(helpers_inside, 1)
            # Look again, now that the host is sure to see us. This may find a later offer, which is
            # as good: `loop` and `work` are read only after this fence.
            is_on_offer = fetch_add(pointer(board.offer, np.int64), 0) & 1
            if is_on_offer and call_kernel(board.loop, board.work, thread) == NEEDS_PYTHON:
                return _STAYS_INSIDE
            fetch_add(helpers_inside, -1)
            joined_offer = offer
            spins = 0
    return _SLEEPS


class Relay:
    """Runs brief work on the calling thread, in place of one of a pool's, with the others' help."""

    def __init__(self, queue: WorkQueue) -> None:
        self._queue = queue
        self._hosting = threading.Lock()
        self._board = np.zeros(1, _help.fields)
        self._words = self._board.view(np.int64).data
        self._address = address_of(self._board)
        self._work: CompiledWork | None = None
        self._errors: list[BaseException] = []
        # The host's share is 0. Each helper that is queued or spinning has taken one of the others.
        self._free_shares = list(range(queue.num_threads - 1, 0, -1))

    def run(self, work: Work) -> bool:
        """Do all of `work`, if it is brief and there is no other host. Returns whether it did."""
        if not isinstance(work, CompiledWork) or len(work.order) < 2:
            return False
        is_brief = _SHORTEST_NANOSECONDS < work.nanoseconds < _LONGEST_NANOSECONDS
        if not is_brief or self._hosting.locked():
            return False
        with self._hosting:
            thread = ThreadState.current()
            self._end_offer(thread)  # Ctrl-C may have left the last host's offer open.
            self._work, self._errors = work, []
            work.lend()
            work.divide_among(self._queue.num_threads)
            self._words[_LOOP] = work.loop.address()
            self._words[_WORK] = work.address
            try:
                # This call is too brief to release the GIL for.
                native(_offer, False)(self._address, thread.address, 0)
                self._call_helpers(min(self._queue.num_threads, len(work.order)) - 1)
                work.drain(thread, interruptible=False)
            finally:
                self._end_offer(thread)
            if self._errors:
                raise self._errors.pop()
        return True

    def _end_offer(self, thread: ThreadState) -> None:
        """Start no more rows, wait until no helper is inside, and let go of the work.

        After a whole `drain`, every row has been started, so cancelling drops none.
        """
        if (work := self._work) is not None:
            work.cancel()
            native(_withdraw)(self._address, thread.address, 0)
            self._work = None
            work.take_back()

    def _call_helpers(self, wanted: int) -> None:
        """Queue jobs on the pool, until `wanted` helpers are queued or spinning."""
        helpers = self._queue.num_threads - 1 - len(self._free_shares)
        if (missing := wanted - helpers) > 0:
            native(_help), native(_leave)  # Compile them here, since a pool's job must not raise.
            shares = [self._free_shares.pop() for _ in range(missing)]
            self._queue.put([(0, functools.partial(self._assist, share)) for share in shares])

    def _assist(self, share: int, _: int) -> None:
        """A helper's job."""
        ThreadState.current().prefer(share)
        may_have_missed_offer = True
        while may_have_missed_offer:
            earlier_offer = self._words[_OFFER]
            self._spin(ThreadState.current())
            offer = self._words[_OFFER]
            may_have_missed_offer = bool(offer & 1) and offer != earlier_offer
        self._free_shares.append(share)

    def _spin(self, thread: ThreadState) -> None:
        """Spin on the board, and serve the rows whose loop needs Python."""
        while native(_help)(self._address, thread.address, 0) == _STAYS_INSIDE:
            try:
                assert self._work is not None
                self._work.take_over(thread)
            except BaseException as error:
                self._errors.append(error)
            native(_leave)(self._address, thread.address, 0)
