"""A multiprocessing queue with less work for each message."""

import functools
import multiprocessing.queues
import pickle
import queue
import select
from multiprocessing.context import BaseContext
from multiprocessing.reduction import ForkingPickler
from typing import Any

_CAN_POLL = hasattr(select, "poll")  # Not on Windows.
_LENGTH_BYTES = 4  # What a connection puts before a message.
_LOCK_PATIENCE_SECONDS = 0.1


class DirectQueue(multiprocessing.queues.Queue):  # type: ignore[type-arg]  # Not generic in 3.11.
    """An unbounded queue, for one thread of each process to put and for one thread to get.

    Python's queue hands each message to a feeder thread, so that `put` never blocks. Waking that
    thread takes a third of the time of a tiny batch. Here the caller writes a message itself if the
    pipe is sure to take it. Once a process has needed its feeder, all its later messages go that
    way too, and so none overtakes another.
    """

    _reader: Any
    _writer: Any
    _sem: Any
    _wlock: Any
    _thread: Any

    def __init__(self, context: BaseContext) -> None:
        super().__init__(ctx=context)

    @functools.cached_property
    def _readable(self) -> Any:
        return _poller(self._reader, select.POLLIN)

    @functools.cached_property
    def _writable(self) -> Any:
        return _poller(self._writer, select.POLLOUT)

    def get(self, block: bool = True, timeout: float | None = None) -> Any:
        if not (_CAN_POLL and block and timeout):
            return super().get(block, timeout)
        # To wait with a timeout, Python's queue would set up a new selector.
        if not self._readable.poll(1000 * timeout):
            raise queue.Empty
        return super().get()

    def put(self, item: Any, block: bool = True, timeout: float | None = None) -> None:
        if not _CAN_POLL or self._thread:
            super().put(item)
            return
        message = ForkingPickler.dumps(item)
        if not self._write_at_once(message):
            super().put(_Pickled(message))

    def _write_at_once(self, message: Any) -> bool:
        # A pipe that is writable has room for PIPE_BUF bytes.
        if _LENGTH_BYTES + len(message) > select.PIPE_BUF:
            return False
        if not self._wlock.acquire(timeout=_LOCK_PATIENCE_SECONDS):
            return False
        try:
            if not self._writable.poll(0):
                return False
            self._sem.acquire()
            self._writer.send_bytes(message)
        finally:
            self._wlock.release()
        return True


def _poller(connection: Any, event: int) -> Any:
    poller = select.poll()
    poller.register(connection, event)
    return poller


class _Pickled:
    """Unpickles as the item that it is the pickle of. An item may not survive pickling twice."""

    def __init__(self, message: Any) -> None:
        self._message = bytes(message)

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (self._message,)
