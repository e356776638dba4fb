"""Each epoch's order of a dataset, as a pure function from positions to samples.

A *position* counts within one epoch, over all shards. Each shard is a range of positions, and an
*offset* counts within that range. Ranks may have different seeds, so a seed may only reorder a
shard, and never decides its members.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.sampling import seeds
from dalilite._engine.sampling.memo import remembers
from dalilite._engine.sampling.options import Sampling

_FIRST_REACH = 64
"""In a streamed order, how far from a bad sample the first stand-in may lie."""


class Layout(NamedTuple):
    """What an order depends on, besides the dataset and the options that saved states compare.

    Attributes:
        seed: Decides the order within each shard.
        sources_seed: For a mix, decides the orders of its sources. It is the same on all ranks.
    """

    num_shards: int
    batch_size: int
    seed: int
    sources_seed: int = 0


class Order(ABC):
    """All epochs' orders under one layout.

    Args:
        size: The samples of an epoch. `_members` numbers them from 0.
        selection: Each one's index in the dataset, unless that is its own number.

    Attributes:
        bounds: Shard ``n`` has the positions from ``bounds[n]`` up to ``bounds[n + 1]``.
        is_streamed: Whether samples are cheap to read only near the latest position.
        width: How many `indices` a position has. Only a mix has several.
    """

    is_streamed = False
    width = 1

    def __init__(
        self, size: int, selection: Array | None, options: Sampling, layout: Layout
    ) -> None:
        shards = layout.num_shards
        if size < shards:
            raise ValueError(f"expected a sample for each of num_shards={shards}, got {size}")
        self.size = size
        self.layout = layout
        self.bounds = [shard * size // shards for shard in range(shards + 1)]
        self._selection = selection
        self._options = options

    def shard_size(self, shard: int) -> int:
        """The number of a shard's positions."""
        return self.bounds[shard + 1] - self.bounds[shard]

    @abstractmethod
    def _members(self, epoch: int, shard: int, offsets: Array) -> Array:
        """The samples at some offsets into a shard."""

    def _selected(self, members: Array) -> Array:
        return members if self._selection is None else self._selection[members]

    def indices(self, epoch: int, shard: int, offsets: Array) -> Array:
        """The dataset's indices at some offsets into a shard. A mix gives a row for each."""
        return self._selected(self._members(epoch, shard, offsets))

    def batch_sizes(self, epoch: int, shard: int) -> Array | None:
        """The sizes of a shard's batches, if the order decides them."""
        return None

    def stand_in(self, epoch: int, shard: int, offset: int, attempt: int, bits: int) -> Array:
        """As `indices`, of one other sample to take the place of a bad one.

        Args:
            attempt: How many samples have failed in this place, from 1.
            bits: 64 random bits.
        """
        size = self.shard_size(shard)
        reach = _FIRST_REACH << (attempt // 2) if self.is_streamed else size
        distance = 1 + (bits >> 1) % max(min(reach, size - 1), 1)
        other = offset + distance if bits & 1 else offset - distance
        return self.indices(epoch, shard, np.array([other % size]))

    def _order_key(self, epoch: int) -> np.uint64:
        """The random key for the order within a shard."""
        return seeds.derive("order", self.layout.seed, self._options.shared_seed, epoch)

    def _members_key(self, epoch: int) -> np.uint64:
        """The random key that decides which samples make up each shard."""
        options = self._options
        return seeds.derive("shards", options.shared_seed, 0 if options.stick_to_shard else epoch)


class InOrder(Order):
    """The dataset's own order."""

    def _members(self, epoch: int, shard: int, offsets: Array) -> Array:
        return self.bounds[shard] + offsets


class Shuffled(Order):
    """A permutation of the whole dataset."""

    def _members(self, epoch: int, shard: int, offsets: Array) -> Array:
        return self._shuffled(epoch, shard)[offsets]

    @remembers(2)
    def _shuffled(self, epoch: int, shard: int) -> Array:
        order = seeds.permutation(self._order_key(epoch), self.shard_size(shard))
        if self.layout.num_shards == 1:
            return order
        begin, end = self.bounds[shard : shard + 2]
        return seeds.permutation(self._members_key(epoch), self.size)[begin:end][order]


class Drawn(Order):
    """Independent draws, given the chance of drawing each sample or an earlier one."""

    def __init__(
        self, shares: Array, selection: Array | None, options: Sampling, layout: Layout
    ) -> None:
        super().__init__(len(shares), selection, options, layout)
        self._shares = shares

    def _members(self, epoch: int, shard: int, offsets: Array) -> Array:
        key = seeds.derive("draws", self.layout.seed, self._options.shared_seed, epoch)
        top_53_bits = seeds.draw(key, (self.bounds[shard] + offsets).astype(np.uint64)) >> 11
        return self._shares.searchsorted(top_53_bits * 2.0**-53, side="right")
