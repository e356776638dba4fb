"""Sources that run in worker processes, some items ahead.

Only the thread that pulls the feed touches a `Parallel`. `_asked` lists, in order, the items that
the workers were asked for and that were not given yet. A function's items depend only on their
positions, so a wrong guess is dropped. An iterable has one worker, which answers in order.
"""

import functools
from collections import deque
from typing import Any, NamedTuple

from dalilite._engine.pool.processes import Order, Processes, ProcessOptions
from dalilite._engine.sampling import seeds
from dalilite._engine.sampling.feeding import BatchInfo, SampleInfo
from dalilite._jit import ceil_div

from .sources import Function, Source


class _Asked(NamedTuple):
    """An item that a worker is making, as call number `call` of an order."""

    position: Any
    order: Order
    call: int


def _call(source: Source, request: tuple[str, Any]) -> Any:
    """In a worker: call a method of its copy of the source."""
    method, argument = request
    return getattr(source, method)(argument)


def _following(position: Any, batch_size: int) -> Any:
    """What is most likely asked for after `position`."""
    if isinstance(position, SampleInfo):
        batches, index = divmod(position.idx_in_batch + 1, batch_size)
        return SampleInfo(
            position.idx_in_epoch + 1, index, position.iteration + batches, position.epoch_idx
        )
    if isinstance(position, BatchInfo):
        return BatchInfo(position.iteration + 1, position.epoch_idx)
    return position + 1


class Parallel(Source):
    """A function of the position, on all workers; or an iterable, on one. With none, it runs here.

    Args:
        depth: How many batches to ask for ahead.
    """

    def __init__(self, source: Source, depth: int) -> None:
        self._source = source
        self._depth = depth
        self.single_use = source.single_use
        self._is_function = isinstance(source, Function)
        if self._is_function and not source.can_seek():
            raise TypeError(
                "with parallel=True, a function must take its position: otherwise each worker "
                "would give the same items"
            )
        self._asked: deque[_Asked] = deque()
        self._given = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return Parallel, (self._source, self._depth)

    def start(self, options: ProcessOptions) -> None:
        self._has_workers = options.processes > 0
        if not self._has_workers:
            return
        if self._given and not self.can_seek():
            raise RuntimeError("a forked child cannot go on with a parallel iterable in mid-epoch")
        self._options = options if self._is_function else options._replace(processes=1)
        self._processes = Processes(functools.partial(_call, self._source), self._options)
        self._asked.clear()
        self.seek(self._given)

    def next(self, position: object) -> Any:
        if not self._has_workers:
            return self._source.next(position)
        if self._is_function and self._asked and self._asked[0].position != position:
            self._forget()
        self._ask(position)
        _, order, call = self._asked[0]
        order.wait()
        self._asked.popleft()
        item, error = order.outcomes()[call]
        if error:
            raise error
        self._given += 1
        return item

    def _ask(self, position: Any) -> None:
        """Keep each worker `depth` orders ahead. An order is a batch, or a share of one."""
        batch_size = self._options.batch_size
        processes = self._options.processes
        order_size = ceil_div(batch_size, processes) if isinstance(position, SampleInfo) else 1
        while len(self._asked) < order_size * processes * (self._depth + 1):
            first = _following(self._asked[-1].position, batch_size) if self._asked else position
            positions = [first]
            while len(positions) < order_size:
                positions.append(_following(positions[-1], batch_size))
            order = self._processes.submit(
                [(("next", one), self._seed_at(one)) for one in positions]
            )
            self._asked.extend(_Asked(one, order, call) for call, one in enumerate(positions))

    def _seed_at(self, position: Any) -> int | None:
        return int(seeds.derive(self.seed, str(position))) if self._is_function else None

    def _forget(self) -> None:
        while self._asked:
            self._asked.pop().order.cancel()

    def seek(self, count: int) -> None:
        self._forget()
        self._given = count
        if not self._has_workers:
            self._source.seek(count)
        elif not self._is_function:
            self._processes.submit([(("seek", count), None)])

    def rewinds(self, looping: bool) -> bool:
        return self._source.rewinds(looping)

    def can_seek(self) -> bool:
        return self._source.can_seek()

    def length(self) -> int | None:
        return self._source.length()
