"""Waiting for another thread, in ways that neither Ctrl-C nor a fork can break.

`threading.Condition`, and with it `Event` and `Future`, takes its lock in Python code. A
KeyboardInterrupt at that moment leaves the lock held for ever. So the thread that takes batches
uses only locks and queues that are written in C.
"""

import contextlib
import os
import queue
import threading
from collections.abc import Callable
from typing import Any

POLL_SECONDS = 0.1
"""The longest single wait. On Windows, one long wait would not notice Ctrl-C."""


class Doorbell:
    """One thread changes some state and rings; another waits until that state suits it."""

    def __init__(self) -> None:
        self._rings = queue.SimpleQueue[None]()

    def ring(self) -> None:
        """Have a waiting thread look at its condition again."""
        if self._rings.empty():
            self._rings.put(None)

    def wait_until(self, condition: Callable[[], object]) -> None:
        """Return once `condition()` is true. It is polled too, so a missed ring only costs time."""
        while not condition():
            with contextlib.suppress(queue.Empty):
                self._rings.get(timeout=POLL_SECONDS)


class ProcessLock:
    """A reentrant lock that is new in a forked child, and in a pickled copy."""

    def __init__(self) -> None:
        self._by_process: dict[int, threading.RLock] = {}

    def get(self) -> "threading.RLock":
        """This process's lock, for a ``with`` statement."""
        process = os.getpid()
        if process not in self._by_process:
            self._by_process.setdefault(process, threading.RLock())  # The first thread's wins.
        return self._by_process[process]

    def __reduce__(self) -> tuple[Any, ...]:
        return ProcessLock, ()
