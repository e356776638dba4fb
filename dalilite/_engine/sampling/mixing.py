"""The order of a mix: which source each sample comes from, and which of its samples it is.

A source's *draws* are numbered over all epochs and ranks. They go through the source's own epochs,
here called *passes*, so nothing repeats before a pass is complete. Each epoch of the mix takes the
next draws of each source, in proportion to its weight.

An epoch's draws are dealt to the shards in turn, so that all ranks begin a pass at about the same
step. Within a pass, each shard's draws then stand for one range of it, so that reads stay long.
"""

import functools
import hashlib
import itertools
import math
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.sampling import seeds
from dalilite._engine.sampling.dataset import Dataset
from dalilite._engine.sampling.memo import remembers
from dalilite._engine.sampling.options import Sampling
from dalilite._engine.sampling.order import Layout, Order
from dalilite._engine.sampling.ordering import Ordering, Reader
from dalilite._jit import ceil_div

_STRETCH = 1024
"""How many positions are worked out at a time. They hold each source's exact share."""
_NO_ANNOTATION = -1


class Recipe(NamedTuple):
    """The options of `fn.readers.mix`."""

    weights: Sequence[float] | None
    samples: int | None
    seed: int


Sources = Sequence[Sequence[Reader]]
"""For each source its readers. The first defines the source's passes, and names its samples."""


def apportioned(total: int, weights: Sequence[int]) -> list[int]:
    """Split `total` in proportion to some weights. No part shrinks when the total grows."""
    parts = []
    remaining_weight = sum(weights)
    for weight in weights:
        parts.append((2 * total * weight + remaining_weight) // (2 * remaining_weight or 1))
        total -= parts[-1]
        remaining_weight -= weight
    return parts


class Mixture(Dataset):
    """The samples of all sources, one source after another.

    Attributes:
        starts: Each source's first index, and then the number of all samples.
    """

    has_own_names = False

    def __init__(self, sources: Sources) -> None:
        self._sources = [[reader.dataset for reader in source] for source in sources]
        self.leads = [source[0] for source in self._sources]
        self.starts = np.cumsum([0, *map(len, self.leads)])
        self.home = [[one.home for one in source] for source in self._sources]
        self.classes = self.leads[0].classes
        self.passed_over = sum((Counter(one.passed_over) for one in self.leads), Counter())

    def __len__(self) -> int:
        return int(self.starts[-1])

    def sources_of(self, indices: Array | int) -> Array:
        """The number of each sample's source."""
        return self.starts.searchsorted(indices, "right") - 1

    def _find(self, index: int) -> tuple[Dataset, int]:
        source = self.sources_of(index)
        return self.leads[source], index - int(self.starts[source])

    def name(self, index: int) -> str:
        lead, index = self._find(index)
        return lead.name(index)

    def source_info(self, index: int, reader_output: int) -> str:
        lead, index = self._find(index)
        return lead.source_info(index, 0)  # Each source may order its outputs in another way.

    def segment(self, index: int) -> str:
        lead, index = self._find(index)
        return lead.segment(index)

    def locate(self, index: int) -> str:
        lead, index = self._find(index)
        return lead.locate(index)

    def output_name(self, index: int) -> str:
        """Sources may have equal names, so each gets a folder."""
        lead, own_index = self._find(index)
        return f"{self.sources_of(index)}/{lead.output_name(own_index)}"

    def stamp(self, index: int) -> object:
        _, own_index = self._find(index)
        return [one.stamp(own_index % len(one)) for one in self._sources[self.sources_of(index)]]

    def annotated_sizes(self, indices: Array) -> Array | None:
        sources = self.sources_of(indices)
        sizes = None
        for source, lead in enumerate(self.leads):
            rows = sources == source
            if (own := lead.annotated_sizes(indices[rows] - self.starts[source])) is not None:
                sizes = np.full((len(indices), 2), _NO_ANNOTATION) if sizes is None else sizes
                sizes[rows] = own
        return sizes

    @functools.cached_property
    def fingerprint(self) -> str:
        parts = [[(len(one), one.fingerprint) for one in source] for source in self._sources]
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


class MixOrdering(Ordering):
    """The ordering of a mix.

    Attributes:
        options: The mix's own options, which follow from those of its readers.
        weights: The sources' weights, scaled to whole numbers.
    """

    def __init__(self, sources: Sources, recipe: Recipe) -> None:
        self.sources = sources
        self.dataset = Mixture(sources)
        sizes = [source[0].ordering.size for source in sources]
        self.size = recipe.samples or sum(sizes)
        fractions = list(map(Fraction, recipe.weights or sizes))
        denominator = math.lcm(*(one.denominator for one in fractions))
        self.weights = [int(one * denominator) for one in fractions]
        readers = list(itertools.chain.from_iterable(sources))
        self.gives_each_once = apportioned(self.size, self.weights) == sizes and all(
            source[0].ordering.gives_each_once for source in sources
        )
        self.options = _options_of_mix([reader.options for reader in readers], recipe.seed)
        self.digest = "".join(reader.ordering.digest for reader in readers)

    @remembers(3)
    def order(self, layout: Layout) -> Order:
        return _Mixed(self, layout)


def _options_of_mix(readers: Sequence[Sampling], seed: int) -> Sampling:
    if any(options.has_buckets for options in readers):
        raise ValueError(
            "a mix chooses sample by sample, so its readers cannot have bucket_by; give all the "
            "files to one reader instead"
        )
    if any(options.stick_to_shard for options in readers):
        raise ValueError(
            "a mix deals each epoch's samples to the ranks anew, so its readers cannot "
            "stick_to_shard"
        )
    shardings = {(one.shard_id, one.num_shards, one.pad_last_batch) for one in readers}
    if len(shardings) > 1:
        raise ValueError(
            "expected the same shard_id, num_shards and pad_last_batch on all readers of a mix, "
            f"got {sorted(shardings)}"
        )
    ((shard_id, num_shards, pads),) = shardings
    return Sampling(
        random_shuffle=seed != -1 or any(options.is_seeded for options in readers),
        shuffle_after_epoch=any(options.shuffle_after_epoch for options in readers),
        shard_id=shard_id,
        num_shards=num_shards,
        pad_last_batch=pads,
        seed=seed,
    )


class _Quota(NamedTuple):
    """One source's draws in one epoch.

    Attributes:
        own_first: The first draw that goes to a shard, which gets every `num_shards`th from there.
    """

    first: int
    end: int
    own_first: int


class _Mixed(Order):
    """Its `indices` have a column for the `Mixture`, and then those of each reader in turn."""

    def __init__(self, ordering: MixOrdering, layout: Layout) -> None:
        super().__init__(ordering.size, None, ordering.options, layout)
        self._weights = ordering.weights
        self._starts = ordering.dataset.starts
        self._orders = [
            [_order_of(reader, number, layout) for reader in source]
            for number, source in enumerate(ordering.sources)
        ]
        orders = list(itertools.chain.from_iterable(self._orders))
        self.is_streamed = any(order.is_streamed for order in orders)
        self.width = 1 + sum(order.width for order in orders)
        # In dealing, the first hands get one more, and so belong to the larger shards.
        self._hands = np.argsort(np.argsort(-np.diff(self.bounds), kind="stable"))

    def _members(self, epoch: int, shard: int, offsets: Array) -> Array:
        stretches, places = np.divmod(offsets, _STRETCH)
        table = np.empty((len(offsets), self.width), np.int64)
        for stretch in range(stretches.min(), stretches.max() + 1):
            rows = stretches == stretch
            table[rows] = self._stretch(epoch, shard, stretch)[places[rows]]
        return table

    def _quotas(self, epoch: int, shard: int) -> list[_Quota]:
        firsts = apportioned(epoch * self.size, self._weights)
        ends = apportioned((epoch + 1) * self.size, self._weights)
        quotas = []
        dealt = 0
        for first, end in zip(firsts, ends, strict=True):
            wait = (int(self._hands[shard]) - dealt) % self.layout.num_shards
            quotas.append(_Quota(first, end, first + wait))
            dealt += end - first
        return quotas

    @remembers(3)
    def _stretch(self, epoch: int, shard: int, stretch: int) -> Array:
        shards = self.layout.num_shards
        quotas = self._quotas(epoch, shard)
        counts = [ceil_div(quota.end - quota.own_first, shards) for quota in quotas]
        start = stretch * _STRETCH
        stop = min(start + _STRETCH, self.shard_size(shard))
        befores, afters = apportioned(start, counts), apportioned(stop, counts)
        key = int(self._order_key(epoch if self._options.shuffles else 0))
        turns = seeds.permutation(seeds.derive("mix", key, shard, stretch), stop - start)
        sources = np.arange(len(quotas)).repeat(np.subtract(afters, befores))[turns]

        table = np.zeros((stop - start, self.width), np.int64)
        column = 1
        for source, (quota, orders) in enumerate(zip(quotas, self._orders, strict=True)):
            rows = np.flatnonzero(sources == source)
            draws = quota.own_first + shards * np.arange(befores[source], afters[source])
            leads_column = column
            for order in orders:
                table[rows, column : column + order.width] = _drawn(order, draws, quota, shards)
                column += order.width
            table[rows, 0] = self._starts[source] + table[rows, leads_column]
        return table


def _order_of(reader: Reader, source: int, layout: Layout) -> Order:
    """A reader's passes. They are the same on all ranks, and each is one shard."""
    is_seeded = reader.options.is_seeded
    seed = int(seeds.derive(layout.sources_seed, source, reader.pairing)) if is_seeded else 0
    return reader.ordering.order(Layout(1, layout.batch_size, seed, sources_seed=seed))


def _drawn(order: Order, draws: Array, quota: _Quota, shards: int) -> Array:
    """A row of a reader's indices for each of some ascending draws of one shard."""
    passes = draws // order.size
    # The part of its pass that the epoch has, and the draw's place in the dealing of that part.
    firsts = np.maximum(passes * order.size, quota.first)
    lengths = np.minimum((passes + 1) * order.size, quota.end) - firsts
    rounds, hands = np.divmod(draws - firsts, shards)
    hand_starts = hands * (lengths // shards) + np.minimum(hands, lengths % shards)
    offsets = firsts - passes * order.size + hand_starts + rounds

    table = np.empty((len(draws), order.width), np.int64)
    numbers, starts = np.unique(passes, return_index=True)
    spans = itertools.pairwise([*starts.tolist(), len(draws)])
    for number, (start, end) in zip(numbers.tolist(), spans, strict=True):
        table[start:end] = order.indices(number, 0, offsets[start:end]).reshape(end - start, -1)
    return table
