"""The priority thread pool."""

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
from types import TracebackType

from dalilite.cores import thread_count
from dalilite.locks import Doorbell
from dalilite.worker import Worker

Job = Callable[[int], object]
_CLOSING_PATIENCE_SECONDS = 1.0
_FORKING_PATIENCE_SECONDS = 10.0
_QUEUES = weakref.WeakSet["WorkQueue"]()


class WorkQueue:
    """Threads, and the jobs that wait for them: by lane, then priority, then arrival.

    Lanes keep a pipeline's batches apart, the lowest first. Jobs must not raise.

    One lock guards the heap and the counts. A thread with nothing to do adds itself to `_sleepers`
    and waits for a token. There are never more threads waiting than `_sleepers` and tokens
    together, wherever Ctrl-C interrupts a caller; a spare token only causes an idle look.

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
        self._busy: set[Worker] = set()
        self._closed = False
        self._paused_by: set[int] = set()
        self._process = os.getpid()
        self._threads = [
            threading.Thread(target=self._serve, args=[i], name=f"dalilite-{i}", daemon=True)
            for i in range(num_threads)
        ]
        for thread in self._threads:
            thread.start()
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
            for priority, job in () if self._closed else jobs:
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
                last = max(self._busy, key=lambda worker: worker.lane)
                last.interrupted |= last.lane > lane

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
        for worker in self._busy:
            worker.interrupted = True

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
            for thread in self._threads:
                thread.join(max(deadline - time.monotonic(), 0))

    def _serve(self, index: int) -> None:
        worker = Worker.current()
        worker.index = index
        while job := self._next(worker):
            job(index)
            del job  # An idle thread must not keep a batch alive.

    def _next(self, worker: Worker) -> Job | None:
        while True:
            with self._lock:
                self._busy.discard(worker)
                if self._closed:
                    return None
                if self._heap and not self._paused_by:
                    worker.lane, _, _, job = heapq.heappop(self._heap)
                    worker.interrupted = False
                    self._busy.add(worker)
                    return job
                self._sleepers += 1
            self._tokens.get()


def _pause_all() -> None:
    """Bring every pool to rest before a fork.

    A child inherits the locks that a job holds, such as that of a module which it is importing,
    but not the thread that would release them. A job that forks cannot wait for its like.
    """
    if Worker.current().index is None:
        deadline = time.monotonic() + _FORKING_PATIENCE_SECONDS
        for one in filter(operator.attrgetter("alive"), list(_QUEUES)):
            one.pause(deadline)


def _resume_all() -> None:
    for one in filter(operator.attrgetter("alive"), list(_QUEUES)):
        one.resume()


if hasattr(os, "register_at_fork"):
    # Hooks run in reverse, so this one comes before the compiler's, whose lock a job may need.
    os.register_at_fork(before=_pause_all, after_in_parent=_resume_all)


class _Run:
    """The jobs started since the last wait."""

    def __init__(self) -> None:
        self.errors: list[BaseException] = []
        self.abandoned = False
        self.bell = Doorbell()
        self._unfinished = 0
        self._lock = threading.Lock()

    def count(self, change: int) -> None:
        with self._lock:
            self._unfinished += change
        if self.is_over():
            self.bell.ring()

    def is_over(self) -> bool:
        return self.abandoned or not self._unfinished

    def guard(self, job: Job) -> Job:
        def guarded(index: int) -> None:
            try:
                if not self.abandoned:
                    job(index)
            except BaseException as error:
                self.errors.append(error)
            self.count(-1)

        return guarded


def with_others(first: BaseException, others: list[BaseException]) -> BaseException:
    """Attach further failures to `first`, as notes and as its attribute `others`."""
    vars(first)["others"] = others
    for other in others[:10]:
        first.add_note(f"Also failed: {type(other).__name__}: {other}")
    if len(others) > 10:
        first.add_note(f"... and {len(others) - 10} more")
    return first


class ThreadPool:
    """Runs jobs on a fixed set of threads, the highest priority first.

    Leaving a ``with`` block runs all remaining work, or drops it if the block raised.

    Args:
        num_threads: By default, as many as this process has cores.
    """

    def __init__(self, num_threads: int | None = None) -> None:
        self.num_threads = thread_count(num_threads)
        self.queue = WorkQueue(self.num_threads)
        self._held: list[tuple[float, Job]] = []
        self._run = _Run()
        self._lock = threading.Lock()
        weakref.finalize(self, self.queue.close)

    def add_work(self, job: Job, priority: float = 0) -> None:
        """Hold ``job(worker_index)`` until `run_all`. Equal priorities keep their order."""
        self._require_threads()
        if not callable(job):
            raise TypeError(f"expected a job to call with a worker's index, got {job!r}")
        # Python's own numbers, because a NumPy unsigned integer would wrap when negated.
        rank = operator.index(priority) if hasattr(priority, "__index__") else float(priority)
        if rank != rank:
            raise ValueError("expected a priority that can be ordered, got NaN")
        with self._lock:
            self._held.append((rank, job))

    def run_all(self, wait: bool = True) -> None:
        """Start the held work and, with `wait`, do as `wait_for_work` does."""
        self._require_threads()
        if wait:
            self.wait_for_work()
            return
        with self._lock:
            held, self._held, run = self._held, [], self._run
            run.count(len(held))
        self.queue.put([(priority, run.guard(job)) for priority, job in held])

    def wait_for_work(self) -> None:
        """Start any held work, and return when all work has ended.

        A failing job does not stop the rest. The first exception is raised here, with the others
        in its notes and in its attribute `others`. Ctrl-C drops the jobs that have not started.
        """
        if self.queue.is_current:
            raise RuntimeError("a job cannot wait for its own pool; use run_all(wait=False)")
        run = self._run
        try:
            while self._held or not run.is_over():
                self.run_all(wait=False)
                run.bell.wait_until(run.is_over)
        except BaseException:
            run.abandoned = True
            self._held = []
            raise
        finally:
            self._run = _Run()
        if run.errors:
            raise with_others(run.errors[0], run.errors[1:])

    def close(self) -> None:
        """End the threads. Work that has not started is dropped."""
        self.queue.close()
        self._run.abandoned = True
        self._run.bell.ring()

    def _require_threads(self) -> None:
        if not self.queue.alive:
            raise RuntimeError("this pool is closed, or was made before a fork; make a new one")

    def __enter__(self) -> ThreadPool:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        try:
            if error is None and self.queue.alive:
                self.wait_for_work()
        finally:
            self.close()
