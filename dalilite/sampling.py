"""Which sample comes when: epochs, shards and shuffling, the same for every reader."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from dalilite import seeds
from dalilite.batch import Array, Rows


class Dataset(ABC):
    """Numbered samples. A reader adds only the way from an index to a sample."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def name(self, index: int) -> str:
        """A sample's name within the dataset, which is its `source_info`."""

    def locate(self, index: int) -> str:
        """Where the user finds a sample."""
        return self.name(index)

    @abstractmethod
    def fingerprint(self) -> Hashable:
        """A value that is equal for datasets of the same samples."""


@dataclass(frozen=True)
class Sampling:
    """The options that all readers share; `fn.readers.file` documents them."""

    random_shuffle: bool = False
    shuffle_after_epoch: bool = False
    shuffle_after_epoch_seed: int | None = None
    shard_id: int = 0
    num_shards: int = 1
    stick_to_shard: bool = False
    pad_last_batch: bool = False

    def __post_init__(self) -> None:
        if not 0 <= self.shard_id < self.num_shards:
            raise ValueError(
                f"expected 0 <= shard_id < num_shards, got shard_id={self.shard_id} and "
                f"num_shards={self.num_shards}"
            )
        if self.shuffle_after_epoch and (self.stick_to_shard or self.random_shuffle):
            raise ValueError("shuffle_after_epoch excludes stick_to_shard and random_shuffle")


class Sampler:
    """A reader's endless stream of samples: epoch after epoch of one shard.

    A place in the stream is one integer, and everything else is a pure function of it.
    """

    def __init__(self, dataset: Dataset, options: Sampling, batch_size: int, seed: int) -> None:
        self.dataset, self.options, self._batch_size = dataset, options, batch_size
        size, shards = len(dataset), options.num_shards
        if size < shards:
            raise ValueError(f"expected a sample for each of num_shards={shards}, got {size}")
        self._bounds = np.arange(shards + 1) * size // shards
        self._rotates = not (options.stick_to_shard or options.shuffle_after_epoch)
        self.steps = -(-size // (shards * batch_size))
        """The number of batches in an epoch, which is the same on every shard."""
        self._order = functools.lru_cache(2)(functools.partial(_order, size, options, seed))

    def _shard(self, epochs: Array) -> Array:
        return (self.options.shard_id + epochs * self._rotates) % self.options.num_shards

    def _locate(self, places: Array) -> tuple[Array, Array, Array]:
        """Each place's epoch, its offset in that epoch, and that epoch's length."""
        first, bounds = self.options.shard_id, self._bounds
        if self._rotates and not self.options.pad_last_batch:
            laps, positions = np.divmod(places + bounds[first], bounds[-1])
            shards = np.searchsorted(bounds, positions, side="right") - 1
            epochs = laps * self.options.num_shards + shards - first
            return epochs, positions - bounds[shards], bounds[shards + 1] - bounds[shards]
        padded = self.steps * self._batch_size
        length = padded if self.options.pad_last_batch else bounds[first + 1] - bounds[first]
        return places // length, places % length, np.full_like(places, length)

    def progress(self, place: int) -> tuple[int, int]:
        """How many samples of its epoch lie before `place`, and how many from there on."""
        _, offsets, lengths = self._locate(np.array([place]))
        return int(offsets[0]), int(lengths[0] - offsets[0])

    def batch_at(self, place: int) -> tuple[int, bool]:
        """The size of the batch at `place` when batches end with epochs, and if it is the last."""
        done, left = self.progress(place)
        size, shards = len(self.dataset), self.options.num_shards
        if self._batch_size == 1 and size % shards and not self.options.pad_last_batch:
            raise ValueError(
                f"{size} samples cannot give {shards} shards equally many batches of 1; use a "
                "larger batch_size, or pad_last_batch=True"
            )
        # A shard that would end a step before the others holds a sample back for that step.
        if left == self._batch_size and done + left == (self.steps - 1) * self._batch_size:
            return left - 1, False
        return min(left, self._batch_size), left <= self._batch_size

    def positions(self, start: int, count: int) -> Rows:
        """The epoch and position of `count` samples from the place `start`."""
        epochs, offsets, _ = self._locate(np.arange(start, start + count))
        return Rows(epochs, self._bounds[self._shard(epochs)] + offsets)

    def rows(self, start: int, count: int) -> Rows:
        """As `positions`, with each sample's index in the dataset."""
        epochs, positions, *_ = self.positions(start, count)
        shards = self._shard(epochs)
        indices = np.minimum(positions, self._bounds[shards + 1] - 1)  # Padding repeats the last.
        if self.options.random_shuffle or self.options.shuffle_after_epoch:
            for epoch in dict.fromkeys(epochs.tolist()):
                chosen = epochs == epoch
                begin, end = self._bounds[shards[chosen][0] :][:2].tolist()
                indices[chosen] = self._order(epoch, begin, end)[indices[chosen] - begin]
        return Rows(epochs, positions, indices, self.dataset)


def _order(size: int, options: Sampling, seed: int, epoch: int, begin: int, end: int) -> Array:
    """A shuffled shard. Its members never depend on `seed`, which may differ between ranks."""
    shared_seed = options.shuffle_after_epoch_seed or 0
    order = seeds.permutation(seeds.derive("order", seed, shared_seed, epoch), end - begin)
    if options.num_shards == 1:
        return order
    split = seeds.derive("shards", shared_seed, 0 if options.stick_to_shard else epoch)
    return seeds.permutation(split, size)[begin:end][order]
