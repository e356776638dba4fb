"""Batches of samples whose numbers, such as durations, are similar.

The samples are sorted once, the largest first, and cut into batches. Neighbouring batches whose
numbers are all close form a *bucket*. An epoch shuffles the samples within each bucket, and then
the batches. So each epoch has equally many batches, on every rank.

Where only a window of the dataset fits in memory, that is done for each *pool*: some whole blocks,
or else a run of one large block.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import spread
from dalilite._engine.sampling import seeds
from dalilite._engine.sampling.memo import remembers
from dalilite._engine.sampling.options import Sampling
from dalilite._engine.sampling.order import Layout, Order
from dalilite._engine.sampling.windows import Window
from dalilite._jit import align_up, ceil_div
from dalilite._jit.batch_helpers import Flags, Ints, batch_helper

_NARROWNESS = 0.92
"""A bucket of several batches has no number below this share of its largest."""
_MOST_PADDING = 0.1
"""The share of an epoch that should be padding at most. Small datasets would exceed it."""
_PADDINGS_OF_A_BATCH = 1.0, 0.3, 0.2, 0.14, 0.095
"""Limits on one batch's share of padding. Each is tried until the epoch keeps `_MOST_PADDING`."""
_ATTEMPTS_IN_BUCKET = 4
_Doubles = Annotated[Array, np.float64, 1]


def cut_evenly(sizes: Array, counts: Array) -> Array:
    """The sizes of the parts, if each of some batches is cut into its count of equal parts."""
    batches, parts = spread(counts)
    wholes, shares = sizes[batches], counts[batches]
    return wholes * (parts + 1) // shares - wholes * parts // shares


def evened(sizes: Array, num_shards: int) -> Array:
    """Halve the largest batches, until there are equally many for each shard."""
    while missing := -len(sizes) % num_shards:
        largest = np.argsort(-sizes, kind="stable")[:missing]
        counts = np.ones(len(sizes), np.int64)
        counts[largest] = np.minimum(sizes[largest], 2)
        if counts.max() == 1:
            raise ValueError(
                f"{len(sizes)} samples, in batches of 1, cannot give num_shards={num_shards} "
                "equally many steps; use a larger batch_size or max_padded, or fewer ranks"
            )
        sizes = cut_evenly(sizes, counts)
    return sizes


@batch_helper
def _mark_ends(
    numbers: _Doubles,
    pool_ends: Ints,
    batch_size: int,
    max_padded: float,
    most_padding: float,
    ends_batch: Flags,
    ends_bucket: Flags,
) -> float:
    """Mark the last sample of each batch and bucket. `numbers` descend within each pool.

    Args:
        most_padding: The share of one batch that may be padding.

    Returns:
        The most that the share of padding over all batches can be.
    """
    used = 0.0
    padded = 0.0
    start = 0
    for pool_end in pool_ends:
        while start < pool_end:
            largest = numbers[start]
            size = 1
            total = largest
            while size < batch_size and start + size < pool_end:
                total += numbers[start + size]
                room = (size + 1) * largest
                if room > max_padded or room - total > most_padding * room:
                    break
                size += 1
            first = start
            while True:
                start = min(start + size, pool_end)
                ends_batch[start - 1] = True
                next_smallest = numbers[min(start + size, pool_end) - 1]
                if start == pool_end or next_smallest < _NARROWNESS * largest:
                    break
            ends_bucket[start - 1] = True
            for at in range(first, start):
                used += numbers[at]
                padded += largest
    return 1 - used / padded if padded else 0.0


class Pools(NamedTuple):
    """All samples in a line, pool after pool, each sorted by its numbers.

    Attributes:
        line: The samples.
        numbers: The number of each sample on the line.
        ends: Where each pool ends on the line.
        groups: Each pool's group. The pools of one large block form one, and keep their order.
    """

    line: Array
    numbers: Array
    ends: Array
    groups: Array

    @classmethod
    def of(cls, numbers: Array, window: Window | None, options: Sampling) -> "Pools":
        """Form and sort the pools, given each sample's number."""
        window = window or Window(len(numbers), np.array([0, len(numbers)]), 1)
        starts = window.block_starts
        blocks = np.arange(len(starts) - 1)
        if options.shuffles:
            blocks = seeds.permutation(seeds.derive("pools", options.shared_seed), len(blocks))
        lengths = np.diff(starts)[blocks]
        line = _ranges(starts[blocks], lengths)

        group_sizes: list[int] = []
        for length in lengths.tolist():
            if group_sizes and group_sizes[-1] + length <= window.size:
                group_sizes[-1] += length
            else:
                group_sizes.append(length)
        counts = ceil_div(np.array(group_sizes), window.size)
        ends = cut_evenly(np.array(group_sizes), counts).cumsum()
        for pool in np.split(line, ends[:-1]):
            pool[:] = pool[np.argsort(-numbers[pool], kind="stable")]
        return cls(line, numbers[line], ends, spread(counts)[0])


class Bucketed(Order):
    """Batches of similar samples. A *batch* here is a range of the pools' line."""

    def __init__(
        self, pools: Pools, selection: Array | None, options: Sampling, layout: Layout
    ) -> None:
        super().__init__(len(pools.line), selection, options, layout)
        self._pools = pools
        self._max_padded = options.max_padded or math.inf
        self.is_streamed = len(pools.ends) > 1
        ends_batch, ends_bucket = self._marked_ends()
        self._bucket_ends = np.flatnonzero(ends_bucket) + 1
        shards = layout.num_shards
        self._sizes = evened(np.diff(np.flatnonzero(ends_batch), prepend=-1), shards)
        self._starts = self._sizes.cumsum() - self._sizes
        # Dealt in turn, the ranks' batches of one step are alike, and take equally long. With
        # several pools, each rank gets a range instead, so that it reads only its own.
        batches = np.arange(len(self._sizes))
        self._batches = (
            batches.reshape(shards, -1) if self.is_streamed else batches.reshape(-1, shards).T
        )
        self.bounds = [0, *self._sizes[self._batches].sum(axis=1).cumsum().tolist()]

    def _marked_ends(self) -> Array:
        """Flags for the ends of batches and of buckets, of the fullest batches that pad little."""
        pools = self._pools
        limits = self.layout.batch_size, self._max_padded
        chosen = None
        for most_padding in _PADDINGS_OF_A_BATCH:
            ends = np.zeros((2, self.size), np.bool_)
            padding = _mark_ends(pools.numbers, pools.ends, *limits, most_padding, ends[0], ends[1])
            can_be_evened = align_up(int(ends[0].sum()), self.layout.num_shards) <= self.size
            if chosen is None or can_be_evened:
                chosen = ends
            if padding < _MOST_PADDING:
                break
        assert chosen is not None
        return chosen

    @remembers(3)
    def _turns(self, epoch: int, shard: int) -> Array:
        """A shard's batches, by their numbers within it, in the order of an epoch."""
        batches = self._batches[shard]
        if not self._options.shuffles:
            return np.arange(len(batches))
        key = int(self._order_key(epoch))
        pools = self._pools.ends.searchsorted(self._starts[batches], "right")
        groups = self._pools.groups[pools].astype(np.uint64)
        group_ranks = seeds.draw(seeds.derive("groups", key), groups)
        ranks = seeds.draw(seeds.derive("batches", key), np.arange(len(batches), dtype=np.uint64))
        return np.lexsort((ranks, pools, group_ranks))

    def batch_sizes(self, epoch: int, shard: int) -> Array:
        return self._sizes[self._batches[shard][self._turns(epoch, shard)]]

    def _members(self, epoch: int, shard: int, offsets: Array) -> Array:
        return self._shard_members(epoch, shard)[offsets]

    @remembers(2)
    def _shard_members(self, epoch: int, shard: int) -> Array:
        line = self._pools.line
        shuffles = self._options.shuffles
        if shuffles and self.layout.num_shards > 1:
            line = line.copy()
            seeds.shuffle_runs(self._members_key(epoch), line, self._bucket_ends)
        starts, sizes = self._starts[self._batches[shard]], self._sizes[self._batches[shard]]
        members = line[_ranges(starts, sizes)]
        if not shuffles:
            return members
        ends = sizes.cumsum()
        buckets = self._bucket_ends.searchsorted(starts, "right")
        is_buckets_last = np.diff(buckets, append=-1) != 0
        seeds.shuffle_runs(self._order_key(epoch), members, ends[is_buckets_last])
        turns = self._turns(epoch, shard)
        return members[_ranges((ends - sizes)[turns], sizes[turns])]

    def stand_in(self, epoch: int, shard: int, offset: int, attempt: int, bits: int) -> Array:
        """A sample of the same bucket; after some failures, any that keeps to `max_padded`."""
        turn = self.batch_sizes(epoch, shard).cumsum().searchsorted(offset, "right")
        batch = self._batches[shard][self._turns(epoch, shard)[turn]]
        if attempt <= _ATTEMPTS_IN_BUCKET:
            bucket = self._bucket_ends.searchsorted(self._starts[batch], "right")
            first = self._bucket_ends[bucket - 1] if bucket else 0
            candidates = self._pools.line[first : self._bucket_ends[bucket]]
        else:
            fits = self._pools.numbers * self._sizes[batch] <= self._max_padded
            candidates = self._pools.line[fits]
        return self._selected(candidates[[bits % len(candidates)]])


def _ranges(starts: Array, lengths: Array) -> Array:
    """Some ranges of integers, end to end."""
    values = (starts - (lengths.cumsum() - lengths)).repeat(lengths)
    values += np.arange(len(values))
    return values
