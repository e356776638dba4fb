"""Drives one batch through its stages.

A task alternates between its set-up generator and the work that this yields:

* One thread at a time runs `advance`, and only that thread touches the generator.
* Shared work is drained by `_drainers` threads. Each counts itself off under the lock, and the last
  one goes on with `advance`. So no thread waits for a stage, and the generator resumes only after
  every row has ended.
* Any thread may `cancel`. Rows that are running end first.
* A task finishes exactly once. `_result` or `_error` is written before that, and read after it.

A task's jobs go into a *lane* of the queue, and lower lanes are served first. The lane is the
task's `age`, or `_AHEAD` plus that for its set-ups and for work that is `ahead`. The jobs all have
priority 0, since `Work.order` already says which row starts first.
"""

import contextlib
import functools
import threading
import time
from typing import Generic, Protocol, TypeVar

from dalilite._engine.pool.locks import POLL_SECONDS
from dalilite._engine.pool.relay import Relay
from dalilite._engine.pool.thread_state import ThreadState
from dalilite._engine.pool.work import FutureWork, SetUp, Work
from dalilite._engine.pool.work_queue import WorkQueue

T = TypeVar("T")
_AHEAD = -(1 << 62)
"""Added to a task's age, this gives a lane that goes before all computation."""


class Timer(Protocol):
    """Notes where a task's time goes. Each `start` is a `time.perf_counter` value."""

    def set_up(self, start: float) -> None:
        """Note the time since `start` as spent in Python."""

    def awaited(self, start: float) -> None:
        """Note the time since `start` as spent outside this process."""

    def worked(self, start: float) -> None:
        """Note the time since `start` as spent on work."""

    def drain(self, work: Work, thread: ThreadState, *, interruptible: bool) -> bool:
        """Call `Work.drain`, and note its time."""


class Task(Generic[T]):
    """Runs a `SetUp` on a pool. No thread waits for a stage: whichever ends it sets up the next.

    Args:
        set_up: What to run.
        queue: Where to share work; None runs all of it on the thread that calls `advance`.
        age: The task's serial number. Tasks with a lower one go first.
        relay: For a caller outside the pool, what shares brief work with it.
        timer: Where to note the times.
    """

    def __init__(
        self,
        set_up: SetUp[T],
        queue: WorkQueue | None,
        age: int = 0,
        relay: Relay | None = None,
        timer: Timer | None = None,
    ) -> None:
        self._generator = set_up
        self._queue = queue
        self._age = age
        self._relay = relay
        self._timer = timer
        self._setting_up = queue.setting_up if queue else contextlib.nullcontext()
        self._does_caller_wait = False
        self._work: Work | None = None
        self._drainers = 0
        self._lock = threading.Lock()
        self._cancelled = False
        self._finished = False
        self._running = threading.Lock()  # An event would do, at several times the cost.
        self._running.acquire()
        self._error: BaseException | None = None
        self._result: T
        self._follower: Task[T] | None = None

    def start(self, after: "Task[T] | None" = None) -> None:
        """Begin on the pool, at once or when another task has ended."""
        if after is not None:
            with after._lock:
                if not after._finished:
                    after._follower = self
                    return
        self._resume()

    def start_here(self) -> None:
        """Begin on the calling thread, which goes on up to work that is worth sharing."""
        self.advance()
        if self._error is not None and not isinstance(self._error, Exception):
            raise self._error

    def run(self) -> T:
        """Begin on the calling thread, wait for the end, and return the `result`."""
        self._does_caller_wait = True
        try:
            self.advance()
            return self.result()
        finally:
            self.cancel()

    def _resume(self) -> None:
        assert self._queue is not None
        # Setting up goes before older batches' computation, so that the pool has compiled work
        # in hand whenever the training loop takes the GIL.
        self._queue.put([(0, lambda _: self.advance())], _AHEAD + self._age)
        self._queue.make_way(_AHEAD + self._age)

    def advance(self) -> None:
        """Go on, on this thread, up to the end or to work that is worth sharing."""
        try:
            while not (self._cancelled or self._error):
                work = self._work = self._set_up()
                if self._cancelled or not len(work.order):
                    continue
                if self._relay and self._was_relayed(self._relay, work):
                    continue
                if self._queue is not None and isinstance(work, FutureWork):
                    self._relay = None
                    work.then(functools.partial(self._arrived, time.perf_counter()))
                    return
                # A caller who waits anyway is as good as one of the pool's threads.
                threads_at_hand = 1 if self._relay and self._does_caller_wait else 0
                if self._queue is not None and work.threads > threads_at_hand:
                    self._drainers = min(work.threads, self._queue.num_threads)
                    self._relay = None  # One of the pool's threads goes on from here.
                    work.divide_among(self._queue.num_threads)
                    self._share(work, self._drainers)
                    return
                self._drain(work, interruptible=False)
        except StopIteration as end:
            self._result = end.value
        except BaseException as error:
            self._error = error
        self._finish()

    def _set_up(self) -> Work:
        with self._setting_up:
            start = time.perf_counter()
            try:
                return next(self._generator)
            finally:
                if self._timer:
                    self._timer.set_up(start)

    def _was_relayed(self, relay: Relay, work: Work) -> bool:
        start = time.perf_counter()
        is_done = relay.run(work)
        if is_done and self._timer:
            self._timer.worked(start)
        return is_done

    def _arrived(self, start: float) -> None:
        """Go on, on the pool, once the futures of a `FutureWork` are done."""
        if self._timer:
            self._timer.awaited(start)
        self._resume()

    def _drain(self, work: Work, *, interruptible: bool) -> bool:
        if self._timer:
            return self._timer.drain(work, ThreadState.current(), interruptible=interruptible)
        return work.drain(ThreadState.current(), interruptible=interruptible)

    def _share(self, work: Work, threads: int) -> None:
        """Queue `threads` jobs that drain `work`. The last drainer to end goes on with the task."""

        def drain(index: int) -> None:
            try:
                ThreadState.current().prefer(index)
                if not self._drain(work, interruptible=True):
                    self._share(work, 1)  # Interrupted: queue this share again, in its lane.
                    return
            except BaseException as error:
                self._error = error
                work.cancel()
            with self._lock:
                self._drainers -= 1
                is_last = not self._drainers
            if is_last:
                self.advance()

        assert self._queue is not None
        lane = _AHEAD + self._age if work.ahead else self._age
        self._queue.put([(0, drain)] * threads, lane)

    def _finish(self) -> None:
        self._generator.close()
        self._work = None
        with self._lock:
            # Ctrl-C can end a task on the caller's thread just after its work went to the pool.
            if self._finished:
                return
            self._finished = True
        self._running.release()
        if self._follower is not None:
            self._follower.start()
            self._follower = None

    def cancel(self) -> None:
        """Stop after the samples that are running."""
        self._cancelled = True
        work = self._work
        if isinstance(work, FutureWork) and self._queue is not None:
            # Futures take locks that Ctrl-C could leave held, and it never hits the pool.
            self._queue.put([(0, lambda _: work.cancel())], 2 * _AHEAD)
        elif work is not None:
            work.cancel()

    def wait(self) -> None:
        """Block until the task has ended, well or not."""
        while not self._finished:
            self._running.acquire(timeout=POLL_SECONDS)

    def result(self) -> T:
        """Wait, then return what the set-up returned, or raise what it raised."""
        self.wait()
        if self._error is not None:
            raise self._error
        return self._result
