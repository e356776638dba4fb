"""The threads of the priority pool, and the queue that they serve.

* One lock guards the heap, the set of busy threads and the counts. No job runs under it.
* A thread with nothing to do adds itself to `_sleepers` and waits for a token. There are never more
  threads waiting than `_sleepers` and tokens together, wherever Ctrl-C interrupts a caller. A spare
  token only causes an idle look at the heap.
* A thread's `interrupted` flag is set under the lock, and cleared when the thread takes a job.
* Around a fork every queue is paused, and in the child every queue is dead.
"""

from __future__ import annotations

import heapq
import itertools
import operator
import os
import queue
import threading
import time
import weakref
from collections.abc import Callable, Iterable

from dalilite._engine.pool.thread_state import ThreadState

Job = Callable[[int], object]
_CLOSING_PATIENCE_SECONDS = 1.0
_FORKING_PATIENCE_SECONDS = 10.0
_QUEUES = weakref.WeakSet["WorkQueue"]()


class WorkQueue:
    """Threads, and the jobs that wait for them: by lane, then priority, then arrival.

    Lanes keep a pipeline's batches apart, the lowest first. Jobs must not raise.

    Attributes:
        setting_up: Held while a stage is set up. NumPy lets go of the GIL for a moment in many
            calls, and two threads that take turns at that pace spend more time waking than working.
    """

    def __init__(self, num_threads: int) -> None:
        self.num_threads = num_threads
        self.setting_up = threading.Lock()
        self._heap: list[tuple[int, float, int, Job]] = []
        self._arrivals = itertools.count()
        # Reentrant, because the garbage collector may close the queue from within any call.
        self._lock = threading.RLock()
        self._tokens = queue.SimpleQueue[None]()
        self._sleepers = 0
        self._busy: set[ThreadState] = set()
        self._closed = False
        self._paused_by: set[int] = set()
        self._process = os.getpid()
        self._threads = [
            threading.Thread(target=self._serve, args=[i], name=f"dalilite-{i}", daemon=True)
            for i in range(num_threads)
        ]
        for runner in self._threads:
            runner.start()
        _QUEUES.add(self)

    @property
    def alive(self) -> bool:
        """False once closed, and in a forked child, which inherits no threads."""
        return not self._closed and self._process == os.getpid()

    @property
    def is_current(self) -> bool:
        """Whether the caller is one of these threads."""
        return threading.current_thread() in self._threads

    def put(self, jobs: Iterable[tuple[float, Job]], lane: int = 0) -> None:
        """Queue jobs, each with its priority."""
        with self._lock:
            if self._closed:
                return
            for priority, job in jobs:
                self._wake_one()
                heapq.heappush(self._heap, (lane, -priority, next(self._arrivals), job))

    def _wake_one(self) -> None:
        if self._sleepers:
            self._tokens.put(None)
            self._sleepers -= 1

    def _wake_all(self) -> None:
        while self._sleepers:
            self._wake_one()

    def make_way(self, lane: int) -> None:
        """If no thread is free, ask one that works in a later lane to look at the queue again."""
        with self._lock:
            if len(self._busy) == self.num_threads:
                least_urgent = max(self._busy, key=lambda thread: thread.lane)
                if least_urgent.lane > lane:
                    least_urgent.interrupted = True

    def wait_until_idle(self) -> None:
        """Return when no job is running or queued."""
        while True:
            with self._lock:
                if not (self._busy or self._heap):
                    return
            time.sleep(0.001)

    def pause(self, deadline: float) -> None:
        """Start no more jobs, and wait up to a monotonic time for the running samples to end."""
        with self._lock:
            self._paused_by.add(threading.get_ident())
            self._interrupt_all()
        while self._busy and time.monotonic() < deadline:
            time.sleep(0.001)

    def resume(self) -> None:
        """Undo the calling thread's `pause`."""
        with self._lock:
            self._paused_by.discard(threading.get_ident())
            self._wake_all()

    def _interrupt_all(self) -> None:
        for thread in self._busy:
            thread.interrupted = True

    def close(self) -> None:
        """Drop what is queued, and give running jobs a moment to end."""
        if not self.alive:
            return
        with self._lock:
            self._closed = True
            self._heap.clear()
            self._interrupt_all()
            for _ in self._threads:
                self._tokens.put(None)
        if not self.is_current:
            deadline = time.monotonic() + _CLOSING_PATIENCE_SECONDS
            for runner in self._threads:
                runner.join(max(deadline - time.monotonic(), 0))

    def _serve(self, index: int) -> None:
        thread = ThreadState.current()
        thread.index = index
        while job := self._next(thread):
            job(index)
            del job  # An idle thread must not keep a batch alive.

    def _next(self, thread: ThreadState) -> Job | None:
        while True:
            with self._lock:
                self._busy.discard(thread)
                if self._closed:
                    return None
                if self._heap and not self._paused_by:
                    thread.lane, _, _, job = heapq.heappop(self._heap)
                    thread.interrupted = False
                    self._busy.add(thread)
                    return job
                self._sleepers += 1
            self._tokens.get()


def _pause_all() -> None:
    """Bring every pool to rest before a fork.

    A child inherits the locks that a job holds, such as that of a module which it is importing,
    but not the thread that would release them. A job that forks does not wait for the others,
    since they may be waiting for it.
    """
    if ThreadState.current().index is None:
        deadline = time.monotonic() + _FORKING_PATIENCE_SECONDS
        for one in filter(operator.attrgetter("alive"), list(_QUEUES)):
            one.pause(deadline)


def _resume_all() -> None:
    for one in filter(operator.attrgetter("alive"), list(_QUEUES)):
        one.resume()


if hasattr(os, "register_at_fork"):
    # Hooks run in reverse, so this one comes before the compiler's, whose lock a job may need.
    os.register_at_fork(before=_pause_all, after_in_parent=_resume_all)
