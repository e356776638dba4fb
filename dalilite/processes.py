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
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from multiprocessing import connection
from typing import Any, Literal, NamedTuple

import cloudpickle
import numpy as np

StartMethod = Literal["fork", "spawn", "forkserver"]
Outcome = tuple[Any, Exception | None]
"""What a call returned, or else what it raised."""


class Workers(NamedTuple):
    """A pipeline's options for its processes, and how many samples it asks for at once.

    Attributes:
        cleanup: Closed when the pipeline is dropped.
    """

    processes: int = 1
    start_method: StartMethod | None = None
    batch_size: int = 1
    cleanup: ExitStack | None = None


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
    while request := requests.get():
        calls, future = request
        if not future.set_running_or_notify_cancel():
            continue
        try:
            pipe.send(calls)
            # The pipe's other end may live on in a process that the worker started.
            while not pipe.poll(0.2):
                if not process.is_alive():
                    raise EOFError
            future.set_result([pickle.loads(answer) for answer in pipe.recv()])
        except (EOFError, OSError):
            process.join(1)
            future.set_exception(
                RuntimeError(f"a worker process died, with exit code {process.exitcode}")
            )
        except Exception as error:
            future.set_exception(error)
        del request, future
    pipe.close()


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

    def __init__(self, function: Callable[[Any], Any], workers: Workers) -> None:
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
            theirs.close()
            arguments = processes[-1], ours, self._requests
            relays.append(
                threading.Thread(target=_relay, args=arguments, name="dalilite-relay", daemon=True)
            )
        for relay in relays:
            relay.start()
        assert workers.cleanup is not None
        workers.cleanup.callback(_stop, os.getpid(), processes, relays, self._requests)

    def submit(self, calls: Sequence[tuple[Any, int | None]]) -> "Future[list[Outcome]]":
        """Have one worker call the function on some arguments, each with a seed or None."""
        future: Future[list[Outcome]] = Future()
        self._requests.put((calls, future))
        return future

    def spread(self, calls: Sequence[tuple[Any, int | None]]) -> "list[Future[list[Outcome]]]":
        """The same in consecutive parts, for all workers."""
        size = max(-(-len(calls) // (2 * self.count)), 1)
        return [self.submit(calls[start : start + size]) for start in range(0, len(calls), size)]
