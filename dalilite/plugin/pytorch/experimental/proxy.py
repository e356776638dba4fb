"""A pipeline as the transform of a PyTorch dataset.

The dataset calls `DALIServer.proxy`, in any process, and gets placeholders that carry its inputs.
In the training process, the server feeds each collated batch to the pipeline, whose threads compute
it. The server has no thread of its own.

The pipeline answers in the order in which it was fed, and `DALIServer._fed` lists those batches in
that order. Whoever feeds or runs the pipeline holds the server's lock. The results for a batch that
nobody waits for any more, as after a ``break``, are dropped with its ticket.
"""

import contextlib
import threading
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import torch

from dalilite.pipeline import Pipeline, driver_of
from dalilite.plugin.pytorch import data_loader
from dalilite.plugin.pytorch.experimental.placeholders import (
    BatchPlaceholder,
    Call,
    Proxy,
    SamplePlaceholder,
)
from dalilite.plugin.pytorch.handover import Handover

__all__ = ["DALIServer", "DataLoader"]


@dataclass(eq=False, slots=True)
class _Ticket:
    """A batch that was fed. Its outcome is its tensors, or its error, once it has been taken."""

    outcome: list[Any] | Exception | None = None


@dataclass(eq=False, slots=True)
class _Pending:
    """One output of a batch that was fed."""

    ticket: _Ticket
    output: int


def _replaced(item: Any, replace: Callable[[Any], Any], seen: set[int]) -> Any:
    """Replace placeholders at any depth. Lists, dicts and objects change in place."""
    if isinstance(item, BatchPlaceholder | SamplePlaceholder | _Pending):
        return replace(item)
    if isinstance(item, tuple):
        parts = [_replaced(part, replace, seen) for part in item]
        is_same = all(new is old for new, old in zip(parts, item, strict=True))
        return item if is_same else getattr(item, "_make", type(item))(parts)
    if id(item) in seen or isinstance(item, torch.Tensor | type):
        return item
    seen.add(id(item))
    members: Any = item if isinstance(item, list | dict) else getattr(item, "__dict__", {})
    for key in range(len(members)) if isinstance(members, list) else list(members):
        if (new := _replaced(members[key], replace, seen)) is not members[key]:
            members[key] = new
    return item


class DALIServer:
    """Runs a pipeline for the samples that were given to its `proxy`.

    Args:
        pipeline: Its inputs are named `external_source`s that have no source.
        deterministic: Has no effect: batches always run in the order in which the loop gets them.

    Attributes:
        proxy: The transform for a dataset. It can be pickled.
    """

    def __init__(self, pipeline: Pipeline, deterministic: bool = False) -> None:
        if not isinstance(pipeline, Pipeline):
            raise TypeError(f"expected a Pipeline, got {pipeline!r:.80}")
        self.pipeline = pipeline
        self._driver = driver_of(pipeline)
        names = [node.site.name for node in self._driver.plan.feeds if node.site.name]
        if not names:
            raise ValueError("expected a pipeline with a named external_source as its input")
        if self._driver.schedule.resources.skips:
            raise ValueError(
                'expected on_error="raise": leaving a sample out would unpair the pipeline\'s '
                "outputs from the rest of the batch, such as its labels"
            )
        self.proxy = Proxy(names, pipeline.num_outputs)
        self._handover = Handover(None, pipeline.device_id)
        self._fed: deque[_Ticket] = deque()
        self._lock = threading.Lock()

    def produce_data(self, obj: Any) -> Any:
        """A collated batch, of any nesting, with tensors in place of this server's placeholders."""
        return self._finished(self._started(obj))

    def _started(self, batch: Any) -> Any:
        tickets: dict[tuple[Call, ...], _Ticket] = {}

        def start(placeholder: Any) -> Any:
            if isinstance(placeholder, SamplePlaceholder):
                raise TypeError("expected the proxy's results to go through default_collate")
            calls = placeholder.calls
            if calls[0].proxy_id != self.proxy.id:
                return placeholder
            if calls not in tickets:
                tickets[calls] = self._feed(calls)
            return _Pending(tickets[calls], placeholder.output)

        return _replaced(batch, start, set())

    def _feed(self, calls: tuple[Call, ...]) -> _Ticket:
        if len(calls) > self.pipeline.batch_size:
            raise ValueError(
                f"expected at most the pipeline's batch_size={self.pipeline.batch_size} samples, "
                f"got {len(calls)}"
            )
        ticket = _Ticket()
        with self._lock, contextlib.ExitStack() as undo:
            for name in calls[0].inputs:
                feed, fed = self._driver.push(name, [call.inputs[name] for call in calls], None)
                undo.callback(feed.withdraw, fed)  # Or a bad input would unpair the others.
            self._fed.append(ticket)
            undo.pop_all()
        return ticket

    def _finished(self, batch: Any) -> Any:
        def finish(item: Any) -> Any:
            return self._results(item.ticket)[item.output] if isinstance(item, _Pending) else item

        return _replaced(batch, finish, set())

    def _results(self, ticket: _Ticket) -> list[Any]:
        with self._lock:
            self._handover.aim(self._driver.plan.outputs)
            while ticket.outcome is None:
                try:
                    outputs = self._driver.run({})
                except Exception as error:
                    self._fed.popleft().outcome = error
                else:
                    oldest = self._fed.popleft()
                    oldest.outcome = self._handover.receive(outputs)
        if isinstance(ticket.outcome, Exception):
            raise ticket.outcome
        return ticket.outcome

    def start_thread(self) -> None:
        """Nothing: the pipeline's threads run for as long as it lives."""

    stop_thread = start_thread

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        pass


class _Started(NamedTuple):
    """A batch whose placeholders are pending, or else why there is none."""

    batch: Any
    error: Exception | None = None


class _ProducingIterator(Iterator[Any]):
    """Keeps the pipeline fed some batches ahead. An error comes at its own batch's turn."""

    def __init__(self, server: DALIServer, batches: Any) -> None:
        self._server = server
        self._batches = batches
        self._ahead: deque[_Started] = deque()
        self._has_ended = False

    def __len__(self) -> int:
        return len(self._batches)

    def __next__(self) -> Any:
        while (
            not self._has_ended and len(self._ahead) <= self._server.pipeline.prefetch_queue_depth
        ):
            try:
                self._ahead.append(_Started(self._server._started(next(self._batches))))
            except StopIteration:
                self._has_ended = True
            except Exception as error:
                self._ahead.append(_Started(None, error))
        if not self._ahead:
            raise StopIteration
        batch, failure = self._ahead.popleft()
        if failure is not None:
            raise failure
        return self._server._finished(batch)


class DataLoader(data_loader.DataLoader[Any]):
    """Our `DataLoader`, which also has a server fill in each batch's placeholders."""

    def __init__(self, dali_server: DALIServer, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.dali_server = dali_server

    def __iter__(self) -> Iterator[Any]:
        return _ProducingIterator(self.dali_server, super().__iter__())
