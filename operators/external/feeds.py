"""Turning what a source gives into batches, without losing what was prefetched.

Feeds are pulled by one thread at a time. Each item is in exactly one place: still in the source, in
its feed's `_waiting`, in a batch in flight, or handed out. A dropped batch goes back to the front
of `_waiting`, so the order never changes. Only `PushedInput.push` may come from another thread, and
it only appends to a deque.
"""

import contextlib
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import own_copy, plain
from dalilite._engine.batches.batch import Batch, describe
from dalilite._engine.batches.enums import NO_TYPE, DALIDataType, to_dali_type
from dalilite._engine.batches.memory import Recycler
from dalilite._engine.outputs.tensors import TensorCPU, as_batch
from dalilite._engine.pool.locks import Doorbell
from dalilite._engine.pool.processes import ProcessOptions
from dalilite._engine.sampling.feeding import BatchInfo, Fed, Feed, Request, SampleInfo

from .sources import Source


@dataclass
class Expected:
    """What one output's batches must be like: as the user declared, or else as the first was."""

    layout: str | None
    dtype: DALIDataType | None
    ndim: int | None
    _first: tuple[np.dtype[Any], int, str] | None = None

    def check(self, batch: Batch) -> Batch:
        """Return `batch`, or raise if it is not as expected."""
        if not len(batch):
            raise ValueError("expected at least one sample, got an empty batch")
        kind = batch.dtype, batch.ndim, batch.layout
        if kind == self._first:
            return batch
        if self.dtype not in (None, NO_TYPE, to_dali_type(batch.dtype)):
            raise TypeError(f"expected data of dtype={self.dtype!r}, got {batch.dtype}")
        if self.ndim not in (None, batch.ndim):
            raise ValueError(f"expected samples with ndim={self.ndim}, got {batch.ndim} axes")
        if self._first:
            first, now = (
                "{} with {} axes and layout {!r}".format(*one) for one in (self._first, kind)
            )
            raise TypeError(f"expected every batch to be like the first, {first}, got {now}")
        self._first = kind
        return batch


class Intake(NamedTuple):
    """How a source's items become batches. With `is_tuple`, an item has a part for each output."""

    outputs: list[Expected]
    is_tuple: bool
    no_copy: bool

    def split(self, item: Any) -> Sequence[Any]:
        """An item's part for each output."""
        if not self.is_tuple:
            return [item]
        has_parts = isinstance(item, tuple | list) or getattr(item, "ndim", 0) > 0
        if not has_parts or len(item) != len(self.outputs):
            raise TypeError(
                f"expected {len(self.outputs)} outputs from the source, got {item!r:.80}"
            )
        return list(item)

    def batches(self, item: Any, memory: Recycler, layout: str | None = None) -> Fed:
        """A whole batch, copied at once, since the source may reuse its arrays for the next."""
        fed = []
        for data, expected in zip(self.split(item), self.outputs, strict=True):
            if layout and expected.layout and layout != expected.layout:
                raise ValueError(f"expected data of layout {expected.layout!r}, got {layout!r}")
            named = layout or expected.layout
            batch = as_batch(data, named) if self.no_copy else _copied(data, named, memory)
            fed.append(expected.check(batch))
        if self.is_tuple and len({len(batch) for batch in fed}) > 1:
            raise ValueError(f"expected equally long batches, got {[len(one) for one in fed]}")
        return tuple(fed)


def _copied(data: Any, layout: str | None, memory: Recycler) -> Batch:
    if isinstance(data, list | tuple) and data and not isinstance(data[0], TensorCPU | str):
        samples = [plain(sample) for sample in data]
        batch = Batch.allocate(memory, *describe(samples), layout or "")
        np.concatenate(samples, axis=None, out=batch.flat())
        return batch
    view = as_batch(data, layout)
    if view.is_text and view.packed:  # It was just encoded.
        return view
    batch = Batch.allocate_like(memory, view)
    batch.flat()[:] = view.flat()
    batch.is_text = view.is_text
    return batch


class _Pulled(Feed):
    """A source, and the items that were taken from it but not handed out."""

    def __init__(self, source: Source, intake: Intake) -> None:
        self._source = source
        self._intake = intake
        self._waiting: deque[Any] = deque()
        self._epoch = 0
        self._given = 0  # How many items the source has given since its start.

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_waiting": deque(), "_epoch": 0, "_given": 0}

    def start(self, options: ProcessOptions) -> None:
        self._source.start(options)

    def _enter(self, request: Request) -> None:
        """Follow the request into its epoch, from the first item if the source rewinds."""
        self._source.seed = request.seed
        if request.cursor.epoch != self._epoch:
            self._epoch = request.cursor.epoch
            if self._source.rewinds(request.looping):
                self.seek(self._epoch, 0)

    def _next(self, position: object) -> Any:
        item = self._source.next(position)
        self._given += 1
        return item

    def rewind(self, epoch: int) -> None:
        if self._source.rewinds(looping=True):
            self.seek(epoch, 0)

    def recover(self, epoch: int, taken: int) -> None:
        if self._source.can_seek() or (not taken and self._source.rewinds(looping=True)):
            self.seek(epoch, taken)

    def taken(self, epoch: int, looping: bool) -> int:
        if epoch != self._epoch and self._source.rewinds(looping):
            return 0
        return self._given - len(self._waiting)

    def require_resumable(self, taken: int) -> None:
        if taken and not self._source.can_seek():
            raise ValueError(
                "this source cannot go on from where it is; give a list, or a function of the "
                "position, or use fn.readers.dataset"
            )

    def seek(self, epoch: int, taken: int) -> None:
        self.require_resumable(taken)
        self._source.seek(taken)
        self._waiting.clear()
        self._epoch = epoch
        self._given = taken

    def _refuse_used_up(self, request: Request) -> None:
        cursor = request.cursor
        starts_later_loop = request.looping and cursor.epoch > 0 and cursor.iteration == 0
        if self._source.single_use and starts_later_loop:
            raise ValueError(
                "the source is an iterator that an earlier loop used up; give a list or a "
                "generator function"
            )

    def length(self) -> int | None:
        return self._source.length()


class BatchSource(_Pulled):
    """A source of whole batches."""

    def __init__(self, source: Source, intake: Intake, batch_info: bool) -> None:
        super().__init__(source, intake)
        self._batch_info = batch_info

    def pull(self, request: Request) -> Fed | None:
        self._enter(request)
        if self._waiting:
            return self._waiting.popleft()
        epoch = request.cursor.epoch
        iteration = request.cursor.iteration
        try:
            item = self._next(BatchInfo(iteration, epoch) if self._batch_info else iteration)
        except StopIteration:
            self._refuse_used_up(request)
            return None
        return self._intake.batches(item, request.memory)

    def restore(self, fed: Fed) -> None:
        self._waiting.appendleft(fed)


class SampleSource(_Pulled):
    """A source of single samples. Its last batch is short, where DALI would drop it."""

    per_sample = True

    def pull(self, request: Request) -> Fed | None:
        self._enter(request)
        _, epoch, iteration, first, _ = request.cursor
        keep = _borrowed if self._intake.no_copy else own_copy
        for index in range(len(self._waiting), request.size):
            try:
                item = self._next(SampleInfo(first + index, index, iteration, epoch))
            except StopIteration:
                break
            self._waiting.append([keep(part) for part in self._intake.split(item)])
        rows = [self._waiting.popleft() for _ in range(min(request.size, len(self._waiting)))]
        if not rows:
            self._refuse_used_up(request)
            return None
        return tuple(
            expected.check(Batch.borrow(samples, expected.layout or ""))
            for samples, expected in zip(zip(*rows, strict=True), self._intake.outputs, strict=True)
        )

    def restore(self, fed: Fed) -> None:
        last_to_first = reversed(range(len(fed[0])))
        self._waiting.extendleft([batch.sample(row) for batch in fed] for row in last_to_first)


def _borrowed(sample: Any) -> Any:
    return sample if isinstance(sample, str) else plain(sample)


class PushedInput(Feed):
    """Batches from `Pipeline.feed_input`, which any thread may call."""

    def __init__(self, intake: Intake, repeat_last: bool, blocking: bool) -> None:
        self._intake = intake
        self._repeat_last = repeat_last
        self._blocking = blocking
        self._waiting: deque[Fed] = deque()
        self._last: Fed | None = None
        self._arrived = Doorbell()

    def __reduce__(self) -> tuple[Any, ...]:
        return PushedInput, (self._intake, self._repeat_last, self._blocking)

    def push(self, data: Any, layout: str | None, memory: Recycler) -> Fed:
        fed = self._intake.batches(data, memory, layout)
        if self._repeat_last:
            # A view is not `packed`, so that each step's output is a copy of its own.
            fed = tuple(batch.take(slice(None)) for batch in fed)
        self._waiting.append(fed)
        self._arrived.ring()
        return fed

    def withdraw(self, fed: Fed) -> None:
        with contextlib.suppress(ValueError):
            self._waiting.remove(fed)

    def ready(self) -> bool:
        return bool(self._waiting)

    def pull(self, request: Request) -> Fed | None:
        if not self._waiting:
            if self._last is not None:
                return self._last
            if self._blocking:
                self._arrived.wait_until(self.ready)
            elif request.looping:
                return None
            else:
                raise RuntimeError("no batch is queued; call feed_input before each run")
        fed = self._waiting.popleft()
        if self._repeat_last:
            self._last = fed
        return fed

    def restore(self, fed: Fed) -> None:
        self._waiting.appendleft(fed)
