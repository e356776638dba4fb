"""Sources that run in worker processes, some items ahead."""

import functools
from collections import deque
from typing import Any

from dalilite._engine.pool.processes import Order, Processes, ProcessOptions
from dalilite._engine.sampling import seeds
from dalilite._engine.sampling.feeding import BatchInfo, SampleInfo

from .sources import Function, Source


def _call(source: Source, request: tuple[str, Any]) -> Any:
    return getattr(source, request[0])(request[1])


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
    """A function of the position, on all workers; or an iterable, on one.

    Args:
        depth: How many batches to ask for ahead.
    """

    def __init__(self, source: Source, depth: int) -> None:
        self._source, self._depth, self.single_use = source, depth, source.single_use
        self._is_function = isinstance(source, Function)
        if self._is_function and not source.can_seek():
            raise TypeError(
                "with parallel=True, a function must take its position: otherwise each worker "
                "would give the same items"
            )
        self._asked: deque[tuple[Any, Order, int]] = deque()
        self._given = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return Parallel, (self._source, self._depth)

    def start(self, workers: ProcessOptions) -> None:
        if self._given and not self.can_seek():
            raise RuntimeError("a forked child cannot go on with a parallel iterable in mid-epoch")
        self._workers = workers if self._is_function else workers._replace(processes=1)
        self._processes = Processes(functools.partial(_call, self._source), self._workers)
        self._asked.clear()
        self.seek(self._given)

    def next(self, position: object) -> Any:
        if self._is_function and self._asked and self._asked[0][0] != position:
            self._forget()
        self._ask(position)
        _, order, index = self._asked[0]
        order.wait()
        self._asked.popleft()
        item, error = order.outcomes()[index]
        if error:
            raise error
        self._given += 1
        return item

    def _ask(self, position: Any) -> None:
        workers, by_sample = self._workers, isinstance(position, SampleInfo)
        size = -(-workers.batch_size // workers.processes) if by_sample else 1
        while len(self._asked) < size * workers.processes * (self._depth + 1):
            positions = [
                _following(self._asked[-1][0], workers.batch_size) if self._asked else position
            ]
            while len(positions) < size:
                positions.append(_following(positions[-1], workers.batch_size))
            keys = [
                int(seeds.derive(self.seed, str(one))) if self._is_function else None
                for one in positions
            ]
            order = self._processes.submit(
                [(("next", one), key) for one, key in zip(positions, keys, strict=True)]
            )
            self._asked.extend((one, order, index) for index, one in enumerate(positions))

    def _forget(self) -> None:
        while self._asked:
            self._asked.pop()[1].cancel()

    def seek(self, count: int) -> None:
        self._forget()
        self._given = count
        if not self._is_function:
            self._processes.submit([(("seek", count), None)])

    def rewinds(self, looping: bool) -> bool:
        return self._source.rewinds(looping)

    def can_seek(self) -> bool:
        return self._source.can_seek()

    def length(self) -> int | None:
        return self._source.length()
