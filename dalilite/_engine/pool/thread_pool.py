"""The pool as users see it: for their own jobs, with their errors.

Any thread, a job's included, may add work and start it; the pool's lock guards the held jobs. Each
started job belongs to the `_Run` that was current then, and counts itself off there when it ends,
also if it raised or was abandoned. A wait ends that run, so no error outlasts the wait that raises
it. The waiting thread takes no lock that is written in Python, so Ctrl-C cannot wedge the pool.
"""

from __future__ import annotations

import operator
import threading
import weakref
from collections.abc import Callable
from types import TracebackType

from dalilite._engine.pool.cores import thread_count
from dalilite._engine.pool.locks import Doorbell
from dalilite._engine.pool.work_queue import Job, WorkQueue

_MOST_NOTES = 10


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
    first.others = others  # type: ignore[attr-defined]  # The manual promises it, on any type.
    for other in others[:_MOST_NOTES]:
        first.add_note(f"Also failed: {type(other).__name__}: {other}")
    if len(others) > _MOST_NOTES:
        first.add_note(f"... and {len(others) - _MOST_NOTES} more")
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

    def add_work(self, job: Callable[..., object], priority: float = 0) -> None:
        """Hold ``job(worker_index)`` until `run_all`. Equal priorities keep their order."""
        self._require_threads()
        if not callable(job):
            raise TypeError(f"expected a job to call with a worker's index, got {job!r}")
        # Python's own numbers, because a NumPy unsigned integer would wrap when negated.
        rank = operator.index(priority) if hasattr(priority, "__index__") else float(priority)
        if rank != rank:  # `math.isnan` would overflow on a huge integer.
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
            held, self._held = self._held, []
            run = self._run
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
