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
from dalilite._jit import align_up, ceil_div


@dataclass(frozen=True)
class Sampling:
    """The options that all readers share.

    Args:
        random_shuffle: Whether to shuffle the whole dataset, anew each epoch.
        shuffle_after_epoch: Whether to shuffle in an order that no `seed` changes, so that all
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
    """Batches stay full, with samples of the next epoch, and never end, as in `Pipeline.run`."""
    FILL = "fill"
    """Batches stay full, with samples of the next epoch. The loop ends when the slowest shard
    finishes its epoch, so that all ranks take equally many steps."""
    EXACT = "exact"
    """The last batch is short, unless the reader pads it."""
    PARTIAL = "partial"
    """The last batch is short, even if the reader would pad it."""
    DROP = "drop"
    """There are only as many batches as the smallest shard can fill."""


class Sampler:
    """A reader's endless stream of samples: epoch after epoch of one shard.

    A *place* counts the samples of this stream, and everything else is a pure function of it. A
    *position* counts within one epoch's order of the whole dataset, in which each shard is a range.
    Unless the options keep it there, a reader moves on to the next shard with each epoch.

    Attributes:
        steps: The number of batches in an epoch, which is the same on every shard.
        seeded_epoch: An epoch that began under a state of version 1, where the seed decided the
            order of `shuffle_after_epoch` too. It must end in that order.
    """

    seeded_epoch: int | None = None

    def __init__(self, dataset: Dataset, options: Sampling, batch_size: int, seed: int) -> None:
        self.dataset = dataset
        self.options = options
        self._batch_size = batch_size
        size = len(dataset)
        shards = options.num_shards
        if size < shards:
            raise ValueError(f"expected a sample for each of num_shards={shards}, got {size}")
        # Shard `n` has the positions from `_bounds[n]` up to `_bounds[n + 1]`.
        self._bounds = [shard * size // shards for shard in range(shards + 1)]
        self._rotates = not (options.stick_to_shard or options.shuffle_after_epoch)
        self.steps = ceil_div(size, shards * batch_size)
        self._seed = seed
        self._order = functools.lru_cache(2)(functools.partial(_order, size, options))
        self._shares = _cumulative_shares(dataset, options) if options.draws else None

    def _shard(self, epoch: int) -> int:
        moves = epoch if self._rotates else 0
        return (self.options.shard_id + moves) % self.options.num_shards

    def _order_seed(self, epoch: int) -> int:
        is_seeded = self.options.random_shuffle or epoch == self.seeded_epoch
        return self._seed if is_seeded else 0

    def start_of(self, epoch: int) -> int:
        """The place at which an epoch starts."""
        if self.options.pad_last_batch:
            return epoch * self.steps * self._batch_size
        if not self._rotates:
            return epoch * self.shard_size(0)
        # A rotating stream goes round the dataset, starting at the first shard's first position.
        first_shard = self.options.shard_id
        laps, shard = divmod(first_shard + epoch, self.options.num_shards)
        return laps * self._bounds[-1] + self._bounds[shard] - self._bounds[first_shard]

    def shard_size(self, epoch: int) -> int:
        """The number of samples in an epoch, without padding."""
        shard = self._shard(epoch)
        return self._bounds[shard + 1] - self._bounds[shard]

    def progress(self, place: int) -> tuple[int, int]:
        """The epoch that `place` lies in, and how many of that epoch's samples lie before it."""
        if not self._rotates or self.options.pad_last_batch:
            return divmod(place, self.start_of(1))  # All epochs are equally long.
        first_shard = self.options.shard_id
        laps, position = divmod(place + self._bounds[first_shard], self._bounds[-1])
        shard = bisect.bisect(self._bounds, position) - 1
        epoch = laps * self.options.num_shards + shard - first_shard
        return epoch, position - self._bounds[shard]

    def steps_for(self, last_batch: LastBatch, start: int) -> int:
        """The number of batches of a loop that starts at the place `start`."""
        size = len(self.dataset)
        shards = self.options.num_shards
        if last_batch is LastBatch.DROP:
            return size // (shards * self._batch_size)
        if last_batch is not LastBatch.FILL or self.options.pad_last_batch:
            return self.steps
        # The slowest shard ends its `n`th epoch at the place ceil(n * size / shards). Without
        # rotation, the slowest is always the largest.
        if not self._rotates:
            size = align_up(size, shards)
        epochs_ended = start * shards // size
        end = ceil_div((epochs_ended + 1) * size, shards)
        return ceil_div(end - start, self._batch_size)

    def batch_at(self, place: int, last_batch: LastBatch) -> tuple[int, bool]:
        """The size of the batch at `place`, and whether it ends a loop."""
        full = self._batch_size
        pads = self.options.pad_last_batch
        steps = self.steps_for(last_batch, place)
        if last_batch is LastBatch.FILL and not pads:
            return full, steps == 1
        size = len(self.dataset)
        shards = self.options.num_shards
        if not steps:
            raise ValueError(
                f"dropping the last batch leaves none: {size} samples in {shards} shards give no "
                f"batch of {full}"
            )
        epoch, done = self.progress(place)
        if last_batch is LastBatch.DROP or (pads and last_batch is not LastBatch.PARTIAL):
            return full, done + full >= steps * full
        left = self.shard_size(epoch) - done
        if full == 1 and size % shards:
            if not pads:
                raise ValueError(
                    f"{size} samples cannot give {shards} shards equally many batches of 1; use a "
                    "larger batch_size, or pad_last_batch=True"
                )
            return int(left > 0), done + 1 == steps  # As in DALI, the last batch may be empty.
        # A shard that would end a step before the others holds a sample back for that step.
        if left == full and done + left == (steps - 1) * full:
            return full - 1, False
        return min(left, full), left <= full

    def rows(self, start: int, count: int) -> Provenance:
        """Which samples lie at `count` places from `start` on. They may span several epochs."""
        epochs, positions, indices = np.empty((3, count), np.int64)
        done = 0
        while done < count:
            epoch, first_offset = self.progress(start + done)
            rows = slice(done, min(count, self.start_of(epoch + 1) - start))
            offsets = np.arange(first_offset, first_offset + rows.stop - rows.start)
            shard = self._shard(epoch)
            begin, end = self._bounds[shard], self._bounds[shard + 1]
            epochs[rows] = epoch
            positions[rows] = begin + offsets
            unpadded = np.minimum(offsets, end - begin - 1)  # Padding repeats the last sample.
            indices[rows] = self._indices(epoch, begin, end, unpadded)
            done = rows.stop
        return Provenance(epochs, positions, indices, self.dataset)

    def _indices(self, epoch: int, begin: int, end: int, offsets: Array) -> Array:
        """The dataset's indices at some offsets into the shard of positions `begin` to `end`."""
        if self._shares is not None:
            shared_seed = self.options.shuffle_after_epoch_seed or 0
            key = seeds.derive("draws", self._seed, shared_seed, epoch)
            top_53_bits = seeds.draw(key, (begin + offsets).astype(np.uint64)) >> 11
            return self._shares.searchsorted(top_53_bits * 2.0**-53, side="right")
        if self.options.shuffles:
            return self._order(self._order_seed(epoch), epoch, begin, end)[offsets]
        return begin + offsets


def _order(size: int, options: Sampling, seed: int, epoch: int, begin: int, end: int) -> Array:
    """A shuffled shard. Its members never depend on `seed`, which may differ between ranks."""
    shared_seed = options.shuffle_after_epoch_seed or 0
    order = seeds.permutation(seeds.derive("order", seed, shared_seed, epoch), end - begin)
    if options.num_shards == 1:
        return order
    split_key = seeds.derive("shards", shared_seed, 0 if options.stick_to_shard else epoch)
    return seeds.permutation(split_key, size)[begin:end][order]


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
