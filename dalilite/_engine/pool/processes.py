"""Calling the user's Python in worker processes, where it does not compete for the GIL.

Each worker process has a pipe, and a courier thread in this process that alone uses our end of it.
Couriers take orders from one shared queue, so a worker has at most one order at a time. Only its
courier writes an order's reply, once; whoever asked reads it after the bell or the future says so.
Every order that begins gets a reply, which is an error if the worker has died.

Workers ignore Ctrl-C. They are killed when their pipeline is dropped, and end by themselves if this
process dies. A forked child inherits neither the couriers nor the right to stop the workers.
"""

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
from multiprocessing.process import BaseProcess
from typing import Any, Literal, NamedTuple

import cloudpickle
import numpy as np

from dalilite._engine.pool.locks import Doorbell
from dalilite._jit import ceil_div

StartMethod = Literal["fork", "spawn", "forkserver"]
Outcome = tuple[Any, Exception | None]
"""What a call returned, or else what it raised."""
Call = tuple[Any, int | None]
"""A function's argument, and the seed for the global generators or None."""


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
    """Calls for one worker to make.

    Attributes:
        reply: None until they are made. Then it is their outcomes, or why the worker gave none.
    """

    def __init__(self, calls: Sequence[Call]) -> None:
        self.calls = calls
        self.reply: list[Outcome] | Exception | None = None
        self._is_wanted = True
        self._bell = Doorbell()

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

    def __init__(self, calls: Sequence[Call]) -> None:
        super().__init__(calls)
        self.future = Future[list[Outcome]]()

    def begin(self) -> bool:
        return self.future.set_running_or_notify_cancel()

    def deliver(self, reply: list[Outcome] | Exception) -> None:
        if isinstance(reply, Exception):
            self.future.set_exception(reply)
        else:
            self.future.set_result(reply)


_Orders = queue.SimpleQueue[Order | None]


def _reseed(seed: int) -> None:
    """Seed the global generators, from which forked workers would all draw the same numbers."""
    random.seed(seed)
    np.random.seed(seed % 2**32)  # noqa: NPY002
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(seed % 2**63)


def _answer(function: Callable[[Any], Any], argument: Any, seed: int | None) -> bytes:
    # Each outcome is pickled at once, since the function may reuse its arrays for the next.
    try:
        if seed is not None:
            _reseed(seed)
        return pickle.dumps((function(argument), None), pickle.HIGHEST_PROTOCOL)
    except Exception as error:
        error.add_note(f"In a worker process:\n{traceback.format_exc()}")
        try:
            answer = pickle.dumps((None, error))
            pickle.loads(answer)  # Some exception classes can be pickled, but not unpickled.
        except Exception:
            summary = traceback.format_exception_only(error)[0].strip()
            return pickle.dumps((None, RuntimeError(summary)))
        return answer


def _serve(function: Any, pipe: connection.Connection) -> None:
    """A worker's life: answer each list of calls that comes through the pipe."""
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


def _carry_orders(process: BaseProcess, pipe: connection.Connection, orders: _Orders) -> None:
    """A courier's life, up to a None in the queue."""
    while order := orders.get():
        if order.begin():
            order.deliver(_exchange(process, pipe, order))
        del order  # An idle thread must not keep the samples alive.
    pipe.close()


def _exchange(
    process: BaseProcess, pipe: connection.Connection, order: Order
) -> list[Outcome] | Exception:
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


_STARTED = weakref.WeakSet[BaseProcess]()


def _disown_workers() -> None:
    """In a forked child, which would otherwise end its parent's workers when it exits."""
    multiprocessing.process._children.difference_update(_STARTED)  # type: ignore[attr-defined]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_workers)


def _stop(
    owner: int, processes: list[BaseProcess], couriers: list[threading.Thread], orders: _Orders
) -> None:
    if owner != os.getpid():
        return
    for process in processes:
        process.kill()
        orders.put(None)
    for process, courier in zip(processes, couriers, strict=True):
        if courier is not threading.current_thread():  # The garbage collector may run on any.
            courier.join(1)
        process.join(1)


class Processes:
    """Workers that each have a copy of one function. They end with their pipeline."""

    def __init__(self, function: Callable[[Any], Any], options: ProcessOptions) -> None:
        # DALI's default, and the only one that needs no guard around a script's main code.
        default = "fork" if sys.platform == "linux" else "spawn"
        context: Any = multiprocessing.get_context(options.start_method or default)
        sent = function if context.get_start_method() == "fork" else cloudpickle.dumps(function)
        self.count = options.processes
        self._orders = _Orders()
        processes = []
        couriers = []
        for _ in range(self.count):
            ours, theirs = context.Pipe()
            process = context.Process(target=_serve, args=(sent, theirs), daemon=True)
            process.start()
            theirs.close()
            _STARTED.add(process)
            processes.append(process)
            courier = threading.Thread(
                target=_carry_orders,
                args=(process, ours, self._orders),
                name="dalilite-courier",
                daemon=True,
            )
            couriers.append(courier)
        for courier in couriers:  # Only now, so that none of them runs during a fork.
            courier.start()
        assert options.cleanup is not None
        options.cleanup.callback(_stop, os.getpid(), processes, couriers, self._orders)

    def submit(self, calls: Sequence[Call]) -> Order:
        """Have one worker make some calls of the function."""
        order = Order(calls)
        self._orders.put(order)
        return order

    def spread(self, calls: Sequence[Call]) -> "list[Future[list[Outcome]]]":
        """Have all workers make some calls, in consecutive parts: about two for each worker."""
        size = max(ceil_div(len(calls), 2 * self.count), 1)
        orders = [_FutureOrder(calls[start : start + size]) for start in range(0, len(calls), size)]
        for order in orders:
            self._orders.put(order)
        return [order.future for order in orders]
