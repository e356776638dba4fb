"""Shuffling for datasets that are cheap to read only in long runs.

A shard is a range of the dataset's blocks in a random order. Its blocks are dealt into a few
*lanes*, which are read side by side, each from its start to its end. Each sample of that stream is
then delayed by a random distance below the window. So a sample is needed for at most one window
after it was read, and new data is needed at an even pace, which prefetching can hide.

The order is computed a *stretch* of the stream at a time, so its memory does not grow with the
dataset.
"""

from typing import NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.sampling import seeds
from dalilite._engine.sampling.memo import remembers
from dalilite._engine.sampling.options import Sampling
from dalilite._engine.sampling.order import Layout, Order
from dalilite._jit import ceil_div

_USUAL_STRETCH = 1 << 18
_FEWEST_WINDOWS_IN_A_STRETCH = 4


class Window(NamedTuple):
    """How to go through samples that are read in blocks.

    Attributes:
        size: How many samples may be in memory.
        block_starts: Each block's first sample, and then the number of all samples.
        most_open_blocks: How many blocks may be partly read at a time.
    """

    size: int
    block_starts: Array
    most_open_blocks: int


class _Lanes(NamedTuple):
    """One shard's blocks end to end, which make up its *line* of samples.

    Attributes:
        block_firsts: Each block's first sample.
        block_places: Where each block starts on the line.
        starts: Where each lane starts on the line.
        lengths: Each lane's samples.
        depth: How many samples a stretch takes from each lane.
        stretch_offsets: Each stretch's first offset in the shard.
    """

    block_firsts: Array
    block_places: Array
    starts: Array
    lengths: Array
    depth: int
    stretch_offsets: Array


class Windowed(Order):
    """Shuffled blocks, and samples that are shuffled within a sliding window."""

    is_streamed = True

    def __init__(
        self, window: Window, selection: Array | None, options: Sampling, layout: Layout
    ) -> None:
        super().__init__(int(window.block_starts[-1]), selection, options, layout)
        self._window = window

    def _members(self, epoch: int, shard: int, offsets: Array) -> Array:
        starts = self._lanes(epoch, shard).stretch_offsets
        stretches = starts.searchsorted(offsets, "right") - 1
        members = np.empty(len(offsets), np.int64)
        for stretch in range(stretches.min(), stretches.max() + 1):
            rows = stretches == stretch
            members[rows] = self._stretch(epoch, shard, stretch)[offsets[rows] - starts[stretch]]
        return members

    def _blocks(self, epoch: int, shard: int) -> tuple[Array, Array]:
        """The first sample and the length of each of a shard's blocks. Two may be partial."""
        starts = self._window.block_starts
        blocks = seeds.permutation(self._members_key(epoch), len(starts) - 1)
        edges = np.append(0, np.diff(starts)[blocks].cumsum())
        own_edges = edges.clip(self.bounds[shard], self.bounds[shard + 1])
        firsts = starts[blocks] + (own_edges - edges)[:-1]
        lengths = np.diff(own_edges)
        own = np.flatnonzero(lengths)
        own = own[seeds.permutation(self._order_key(epoch), len(own))]
        return firsts[own], lengths[own]

    @remembers(2)
    def _lanes(self, epoch: int, shard: int) -> _Lanes:
        firsts, lengths = self._blocks(epoch, shard)
        size = self.shard_size(shard)
        places = lengths.cumsum() - lengths
        # A block belongs to the lane in whose even share of the line its middle lies.
        lanes = (places + lengths // 2) * self._window.most_open_blocks // size
        starts = places[np.unique(lanes, return_index=True)[1]]
        lane_lengths = np.diff(starts, append=size)
        stretch_size = max(_USUAL_STRETCH, _FEWEST_WINDOWS_IN_A_STRETCH * self._window.size)
        depth = ceil_div(stretch_size, len(starts))
        depths = np.arange(0, lane_lengths.max(), depth)
        stretch_offsets = np.minimum(depths[:, None], lane_lengths).sum(axis=1)
        return _Lanes(firsts, places, starts, lane_lengths, depth, stretch_offsets)

    @remembers(2)
    def _stretch(self, epoch: int, shard: int, stretch: int) -> Array:
        lanes = self._lanes(epoch, shard)
        first = stretch * lanes.depth
        depths = np.arange(first, min(first + lanes.depth, lanes.lengths.max()))[:, None]
        places = (lanes.starts + depths)[depths < lanes.lengths]  # The lanes take turns.
        blocks = lanes.block_places.searchsorted(places, "right") - 1
        stream = lanes.block_firsts[blocks] + (places - lanes.block_places[blocks])

        key = seeds.derive("window", int(self._order_key(epoch)), shard, stretch)
        if len(stream) <= self._window.size:
            return stream[seeds.permutation(key, len(stream))]
        arrivals = np.arange(len(stream), dtype=np.uint64)
        delays = seeds.draw(key, arrivals) % np.uint64(self._window.size)
        return stream[np.argsort(arrivals + delays, kind="stable")]
