"""Calling the user's Python in worker processes, where it does not compete for the GIL."""

import multiprocessing
import os
import pickle
import queue
import random
import signal
import sys
import threading
import traceback
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from multiprocessing import connection
from typing import Any, Literal, NamedTuple

import cloudpickle
import numpy as np

from dalilite._engine.pool.locks import Doorbell

StartMethod = Literal["fork", "spawn", "forkserver"]
Outcome = tuple[Any, Exception | None]
"""What a call returned, or else what it raised."""


class ProcessOptions(NamedTuple):
    """A pipeline's options for its processes, and how many samples it asks for at once.

    Attributes:
        cleanup: Closed when the pipeline is dropped.
    """

    processes: int = 1
    start_method: StartMethod | None = None
    batch_size: int = 1
    cleanup: ExitStack | None = None


class Order:
    """Calls for one worker to make, each an argument and a seed or None.

    Attributes:
        reply: None until they are made. Then their outcomes, or why the worker gave none.
    """

    def __init__(self, calls: Sequence[tuple[Any, int | None]]) -> None:
        self.calls = calls
        self.reply: list[Outcome] | Exception | None = None
        self._is_wanted, self._bell = True, Doorbell()

    def begin(self) -> bool:
        """Returns whether the calls are still to be made."""
        return self._is_wanted

    def deliver(self, reply: list[Outcome] | Exception) -> None:
        """Hand over the reply."""
        self.reply = reply
        self._bell.ring()

    def cancel(self) -> None:
        """Drop the calls, unless they have begun."""
        self._is_wanted = False

    def wait(self) -> None:
        """Return once there is a reply."""
        self._bell.wait_until(lambda: self.reply is not None)

    def outcomes(self) -> list[Outcome]:
        """The reply that was waited for. Raises if the worker gave none."""
        if isinstance(self.reply, Exception):
            raise self.reply
        return self.reply or []


class _FutureOrder(Order):
    """An order that a stage awaits, with no thread waiting."""

    def __init__(self, calls: Sequence[tuple[Any, int | None]]) -> None:
        super().__init__(calls)
        self.future = Future[list[Outcome]]()

    def begin(self) -> bool:
        return self.future.set_running_or_notify_cancel()

    def deliver(self, reply: list[Outcome] | Exception) -> None:
        if isinstance(reply, Exception):
            self.future.set_exception(reply)
        else:
            self.future.set_result(reply)


def _reseed(key: int) -> None:
    """Forked workers would all draw the same numbers, and unseeded ones could not be repeated."""
    random.seed(key)
    np.random.seed(key % 2**32)  # noqa: NPY002
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(key % 2**63)


def _answer(function: Callable[[Any], Any], argument: Any, key: int | None) -> bytes:
    # Each outcome is pickled at once, since the function may reuse its arrays for the next.
    try:
        if key is not None:
            _reseed(key)
        return pickle.dumps((function(argument), None), pickle.HIGHEST_PROTOCOL)
    except Exception as error:
        error.add_note(f"In a worker process:\n{traceback.format_exc()}")
        try:
            pickle.loads(answer := pickle.dumps((None, error)))
        except Exception:
            return pickle.dumps(
                (None, RuntimeError(traceback.format_exception_only(error)[0].strip()))
            )
        return answer


def _serve(function: Any, pipe: connection.Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's business.
    parent = multiprocessing.parent_process()
    assert parent is not None

    def end_with_parent() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
    function = cloudpickle.loads(function) if isinstance(function, bytes) else function
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)  # After a fork, its thread pool would wait for ever.
    while True:
        pipe.send([_answer(function, *call) for call in pipe.recv()])


def _relay(process: Any, pipe: connection.Connection, requests: "queue.SimpleQueue[Any]") -> None:
    while order := requests.get():
        if order.begin():
            order.deliver(_exchange(process, pipe, order))
        del order
    pipe.close()


def _exchange(process: Any, pipe: connection.Connection, order: Order) -> list[Outcome] | Exception:
    try:
        pipe.send(order.calls)
        # The pipe's other end may live on in a process that the worker started.
        while not pipe.poll(0.2):
            if not process.is_alive():
                raise EOFError
        return [pickle.loads(answer) for answer in pipe.recv()]
    except (EOFError, OSError):
        process.join(1)
        return RuntimeError(f"a worker process died, with exit code {process.exitcode}")
    except Exception as error:
        return error


_STARTED = weakref.WeakSet[Any]()


def _disown_workers() -> None:
    """In a forked child, which would otherwise end its parent's workers when it exits."""
    vars(multiprocessing.process)["_children"].difference_update(_STARTED)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_workers)


def _stop(
    owner: int,
    processes: list[Any],
    relays: list[threading.Thread],
    requests: "queue.SimpleQueue[Any]",
) -> None:
    if owner != os.getpid():
        return
    for process in processes:
        process.kill()
        requests.put(None)
    for process, relay in zip(processes, relays, strict=True):
        if relay is not threading.current_thread():
            relay.join(1)
        process.join(1)


class Processes:
    """Workers that each have a copy of one function. They end with their pipeline."""

    def __init__(self, function: Callable[[Any], Any], workers: ProcessOptions) -> None:
        # DALI's default, and the only one that needs no guard around a script's main code.
        default = "fork" if sys.platform == "linux" else "spawn"
        context: Any = multiprocessing.get_context(workers.start_method or default)
        sent = function if context.get_start_method() == "fork" else cloudpickle.dumps(function)
        self.count, self._requests = workers.processes, queue.SimpleQueue[Any]()
        processes, relays = [], []
        for _ in range(self.count):
            ours, theirs = context.Pipe()
            processes.append(context.Process(target=_serve, args=(sent, theirs), daemon=True))
            processes[-1].start()
            _STARTED.add(processes[-1])
            theirs.close()
            arguments = processes[-1], ours, self._requests
            relays.append(
                threading.Thread(target=_relay, args=arguments, name="dalilite-relay", daemon=True)
            )
        for relay in relays:
            relay.start()
        assert workers.cleanup is not None
        workers.cleanup.callback(_stop, os.getpid(), processes, relays, self._requests)

    def submit(self, calls: Sequence[tuple[Any, int | None]]) -> Order:
        """Have one worker call the function on some arguments, each with a seed or None."""
        self._requests.put(order := Order(calls))
        return order

    def spread(self, calls: Sequence[tuple[Any, int | None]]) -> "list[Future[list[Outcome]]]":
        """The same in consecutive parts, for all workers."""
        size = max(-(-len(calls) // (2 * self.count)), 1)
        orders = [_FutureOrder(calls[start : start + size]) for start in range(0, len(calls), size)]
        for order in orders:
            self._requests.put(order)
        return [order.future for order in orders]
