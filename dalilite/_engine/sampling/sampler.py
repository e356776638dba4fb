"""Which sample comes when: epochs, shards and shuffling, the same for every reader."""

import bisect
import functools
from dataclasses import dataclass
from enum import Enum
from typing import Any, ClassVar

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.sampling import seeds
from dalilite._engine.sampling.dataset import Dataset
from dalilite._engine.sampling.provenance import Provenance


@dataclass(frozen=True)
class Sampling:
    """The options that all readers share.

    Args:
        random_shuffle: Whether to shuffle the whole dataset, anew each epoch.
        shuffle_after_epoch: The same, but in an order that no `seed` changes, so that all
            readers of equal length stay paired.
        shuffle_after_epoch_seed: With the epoch, decides that order, and which samples make up
            each shard. It must be the same on all ranks.
        shard_id: Which shard to read, from 0.
        num_shards: How many parts the dataset is split into.
        stick_to_shard: Whether to read the same samples every epoch, and not move on a shard.
        pad_last_batch: Whether to repeat each shard's last sample to fill its last batch.
        sample_weights: A weight for each sample. An epoch is then as many independent draws, from
            the whole dataset, as it has samples.
        class_balanced: Whether to draw like that, with every label equally likely.
        seed: Decides the order within a shard, or the draws. -1 derives it from the pipeline's.
    """

    LOCATING: ClassVar = ("shard_id", "num_shards")

    random_shuffle: bool = False
    shuffle_after_epoch: bool = False
    shuffle_after_epoch_seed: int | None = None
    shard_id: int = 0
    num_shards: int = 1
    stick_to_shard: bool = False
    pad_last_batch: bool = False
    sample_weights: Any = None
    class_balanced: bool = False
    seed: int = -1

    def __post_init__(self) -> None:
        if not 0 <= self.shard_id < self.num_shards:
            raise ValueError(
                f"expected 0 <= shard_id < num_shards, got shard_id={self.shard_id} and "
                f"num_shards={self.num_shards}"
            )
        if self.shuffle_after_epoch and self.stick_to_shard:
            raise ValueError("shuffle_after_epoch excludes stick_to_shard")
        if self.draws and self.stick_to_shard:
            raise ValueError("sample_weights and class_balanced exclude stick_to_shard")

    @property
    def draws(self) -> bool:
        """Whether samples are drawn by weight."""
        return self.class_balanced or self.sample_weights is not None

    @property
    def shuffles(self) -> bool:
        """Whether the order is random."""
        return self.random_shuffle or self.shuffle_after_epoch or self.draws


class LastBatch(Enum):
    """What batches do at the end of an epoch."""

    NONE = "none"
    """They go on into the next, as in `Pipeline.run`."""
    FILL = "fill"
    """The same, but the batch in which the last shard gets there ends a loop."""
    EXACT = "exact"
    """The last is short, unless the reader pads it."""
    PARTIAL = "partial"
    """The last is short, even if the reader would pad it."""
    DROP = "drop"
    """There are only as many full ones as the smallest shard has."""


class Sampler:
    """A reader's endless stream of samples: epoch after epoch of one shard.

    A place in the stream is one integer, and everything else is a pure function of it.

    Attributes:
        seeded_epoch: An epoch that began under a state of version 1, where the seed decided the
            order of `shuffle_after_epoch` too. It must end in that order.
    """

    seeded_epoch: int | None = None

    def __init__(self, dataset: Dataset, options: Sampling, batch_size: int, seed: int) -> None:
        self.dataset, self.options, self._batch_size = dataset, options, batch_size
        size, shards = len(dataset), options.num_shards
        if size < shards:
            raise ValueError(f"expected a sample for each of num_shards={shards}, got {size}")
        self._bounds = [shard * size // shards for shard in range(shards + 1)]
        self._rotates = not (options.stick_to_shard or options.shuffle_after_epoch)
        self.steps = -(-size // (shards * batch_size))
        """The number of batches in an epoch, which is the same on every shard."""
        self._seed = seed
        self._order = functools.lru_cache(2)(functools.partial(_order, size, options))
        self._shares = _cumulative_shares(dataset, options) if options.draws else None

    def _shard(self, epoch: int) -> int:
        return (self.options.shard_id + epoch * self._rotates) % self.options.num_shards

    def _order_seed(self, epoch: int) -> int:
        is_seeded = self.options.random_shuffle or epoch == self.seeded_epoch
        return self._seed if is_seeded else 0

    def start_of(self, epoch: int) -> int:
        """The place at which an epoch starts."""
        first, bounds = self.options.shard_id, self._bounds
        if self.options.pad_last_batch:
            return epoch * self.steps * self._batch_size
        if not self._rotates:
            return epoch * self.shard_size(0)
        laps, shard = divmod(first + epoch, self.options.num_shards)
        return laps * bounds[-1] + bounds[shard] - bounds[first]

    def shard_size(self, epoch: int) -> int:
        """The number of samples in an epoch, without padding."""
        shard = self._shard(epoch)
        return self._bounds[shard + 1] - self._bounds[shard]

    def progress(self, place: int) -> tuple[int, int]:
        """The epoch that `place` lies in, and how many of its samples lie before."""
        first, bounds = self.options.shard_id, self._bounds
        if self._rotates and not self.options.pad_last_batch:
            laps, position = divmod(place + bounds[first], bounds[-1])
            shard = bisect.bisect(bounds, position) - 1
            return laps * self.options.num_shards + shard - first, position - bounds[shard]
        return divmod(place, self.start_of(1))

    def steps_for(self, ending: LastBatch, start: int) -> int:
        """The number of batches of a loop that starts at a place."""
        if ending is LastBatch.DROP:
            return len(self.dataset) // (self.options.num_shards * self._batch_size)
        if ending is not LastBatch.FILL or self.options.pad_last_batch:
            return self.steps
        # Of all shards, the one that is furthest behind ends epoch e at ceil(e * size / shards).
        size, shards = len(self.dataset), self.options.num_shards
        size = size if self._rotates else size + -size % shards
        end = -(-(start * shards // size + 1) * size // shards)
        return -((start - end) // self._batch_size)

    def batch_at(self, place: int, ending: LastBatch) -> tuple[int, bool]:
        """The size of the batch at `place`, and whether it ends a loop."""
        full, pads = self._batch_size, self.options.pad_last_batch
        if ending is LastBatch.FILL and not pads:
            return full, self.steps_for(ending, place) == 1
        (epoch, done), steps = self.progress(place), self.steps_for(ending, place)
        size, shards = len(self.dataset), self.options.num_shards
        if not steps:
            raise ValueError(
                f"dropping the last batch leaves none: {size} samples in {shards} shards give no "
                f"batch of {full}"
            )
        if ending is LastBatch.DROP or (pads and ending is not LastBatch.PARTIAL):
            return full, done + full >= steps * full
        length = self.shard_size(epoch)
        if full == 1 and size % shards:
            if not pads:
                raise ValueError(
                    f"{size} samples cannot give {shards} shards equally many batches of 1; use a "
                    "larger batch_size, or pad_last_batch=True"
                )
            return int(done < length), done + 1 == steps  # As in DALI, the last may be empty.
        # A shard that would end a step before the others holds a sample back for that step.
        if length - done == full and length == (steps - 1) * full:
            return full - 1, False
        return min(length - done, full), length - done <= full

    def rows(self, start: int, count: int) -> Provenance:
        """Which samples lie at `count` places from `start` on."""
        (epochs, positions, indices), done = np.empty((3, count), np.int64), 0
        while done < count:
            epoch, offset = self.progress(start + done)
            part = slice(done, min(count, self.start_of(epoch + 1) - start))
            begin, end = self._bounds[self._shard(epoch) : self._shard(epoch) + 2]
            places = np.arange(offset, offset + part.stop - done)
            epochs[part], positions[part], done = epoch, begin + places, part.stop
            places = np.minimum(places, end - begin - 1)  # Padding repeats the last.
            if self._shares is not None:
                shared_seed = self.options.shuffle_after_epoch_seed or 0
                key = seeds.derive("draws", self._seed, shared_seed, epoch)
                units = (seeds.draw(key, (begin + places).astype(np.uint64)) >> 11) * 2.0**-53
                indices[part] = self._shares.searchsorted(units, side="right")
            elif self.options.shuffles:
                indices[part] = self._order(self._order_seed(epoch), epoch, begin, end)[places]
            else:
                indices[part] = begin + places
        return Provenance(epochs, positions, indices, self.dataset)


def _order(size: int, options: Sampling, seed: int, epoch: int, begin: int, end: int) -> Array:
    """A shuffled shard. Its members never depend on `seed`, which may differ between ranks."""
    shared_seed = options.shuffle_after_epoch_seed or 0
    order = seeds.permutation(seeds.derive("order", seed, shared_seed, epoch), end - begin)
    if options.num_shards == 1:
        return order
    split = seeds.derive("shards", shared_seed, 0 if options.stick_to_shard else epoch)
    return seeds.permutation(split, size)[begin:end][order]


def _cumulative_shares(dataset: Dataset, options: Sampling) -> Array:
    """For each sample, the chance of drawing it or an earlier one."""
    given = options.sample_weights
    weights = np.ones(len(dataset)) if given is None else np.asarray(given).astype(np.float64)
    if weights.shape != (len(dataset),):
        raise ValueError(f"expected {len(dataset)} sample_weights, got shape {weights.shape}")
    if not (weights.min() >= 0 and 0 < weights.sum() < np.inf):
        raise ValueError("expected sample_weights that are finite, not negative and not all 0")
    if options.class_balanced:
        if dataset.labels is None:
            raise ValueError("class_balanced needs labels before reading; give sample_weights")
        classes = np.unique(dataset.labels, return_inverse=True)[1]
        totals = np.bincount(classes, weights)
        weights /= np.where(totals > 0, totals, 1)[classes]
    shares = weights.cumsum()
    return shares / shares[-1]
