"""One rank's share of an epoch: a whole shard, or a part of what earlier ranks left of it."""

import bisect
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.sampling.buckets import cut_evenly, evened
from dalilite._engine.sampling.order import Layout, Order
from dalilite._jit import ceil_div


class Span(NamedTuple):
    """The positions from `begin` up to `end`, which lie within one shard."""

    begin: int
    end: int


class Rest(NamedTuple):
    """What is left of an epoch that began under another number of ranks or another batch size.

    Attributes:
        layout: The one that it began under. Its order stays, and so do its samples' random numbers.
        spans: The positions that no rank has taken, in ascending order.
    """

    layout: Layout
    spans: Sequence[Span]

    @property
    def size(self) -> int:
        """The number of its samples."""
        return sum(end - begin for begin, end in self.spans)


class Share(NamedTuple):
    """What one rank reads in one epoch.

    Attributes:
        spans: Its positions in `order`. An empty share has one empty span, after a real sample.
        size: The number of its positions.
        smallest: The size of the smallest rank's share, as `largest` is that of the largest.
        batch_ends: With buckets, where each batch ends among its samples.
    """

    order: Order
    spans: Sequence[Span]
    size: int
    smallest: int
    largest: int
    batch_ends: Array | None


def shard_of(order: Order, position: int) -> int:
    """The shard that a position lies in."""
    return bisect.bisect(order.bounds, position) - 1


def sliced(spans: Sequence[Span], start: int, stop: int) -> list[Span]:
    """The positions from number `start` up to `stop`, if the spans' are numbered in turn."""
    parts = []
    before = 0
    for begin, end in spans:
        part = Span(begin + max(start - before, 0), min(begin + stop - before, end))
        if part.begin < part.end:
            parts.append(part)
        before += end - begin
    return parts


def whole_shard(order: Order, epoch: int, shard: int) -> Share:
    """A rank's share of an epoch that no earlier ranks have begun."""
    span = Span(*order.bounds[shard : shard + 2])
    smallest, extra = divmod(order.size, order.layout.num_shards)
    sizes = order.batch_sizes(epoch, shard)
    batch_ends = None if sizes is None else sizes.cumsum()
    return Share(
        order, [span], order.shard_size(shard), smallest, smallest + (extra > 0), batch_ends
    )


class Division:
    """A `Rest`, divided among the ranks of another layout.

    Attributes:
        sizes: The number of samples in each part.
        keeps_shards: Whether each part is what is left of the shard of the same number. A rank
            then needs to know no other rank's order.
    """

    def __init__(self, rest: Rest, order: Order, epoch: int, layout: Layout) -> None:
        self.rest = rest
        self._order = order
        parts = layout.num_shards
        self._batches = self._batch_sizes(epoch, layout)
        self.keeps_shards = False
        if self._batches is not None:
            self.sizes: list[int] = self._batches.sum(axis=1).tolist()
        else:
            left = [0] * order.layout.num_shards
            for begin, end in rest.spans:
                left[shard_of(order, begin)] += end - begin
            self.keeps_shards = len(left) == parts and max(left) - min(left) <= 1
            cuts = np.arange(parts + 1) * rest.size // parts
            self.sizes = left if self.keeps_shards else np.diff(cuts).tolist()
        self._cuts = [0, *itertools.accumulate(self.sizes)]

    def _batch_sizes(self, epoch: int, layout: Layout) -> Array | None:
        """With buckets, a row for each part. Batches are cut where need be, and never joined."""
        order = self._order
        found = []
        for begin, end in self.rest.spans:
            shard = shard_of(order, begin)
            if (sizes := order.batch_sizes(epoch, shard)) is None:
                return None
            ends = order.bounds[shard] + sizes.cumsum()
            found.append(np.diff([begin, *ends[(begin < ends) & (ends < end)], end]))
        sizes = np.concatenate(found)
        sizes = cut_evenly(sizes, ceil_div(sizes, layout.batch_size))
        return evened(sizes, layout.num_shards).reshape(layout.num_shards, -1)

    def share(self, part: int) -> Share:
        """The share of the rank that reads one part."""
        last = self.rest.spans[-1].end
        spans = sliced(self.rest.spans, *self._cuts[part : part + 2]) or [Span(last, last)]
        batch_ends = None if self._batches is None else self._batches[part].cumsum()
        sizes = self.sizes
        return Share(self._order, spans, sizes[part], min(sizes), max(sizes), batch_ends)
