"""Decoded samples, kept in memory from epoch to epoch."""

import re
from abc import abstractmethod
from collections.abc import Callable, Hashable

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch, BatchSpec
from dalilite._engine.batches.memory import address_of
from dalilite._engine.pool.work import KernelWork, SetUp
from dalilite._engine.stages.deferred import Deferred
from dalilite._engine.stages.packing import copying

_UNITS = {"": 1} | {
    f"{prefix}{infix}": base**power
    for power, prefix in enumerate("kmgt", 1)
    for infix, base in {"": 1000, "i": 1024}.items()
}


class Unread(Deferred):
    """A reader's files, of which a decoder with a cache needs only some."""

    @abstractmethod
    def only(self, rows: Array) -> SetUp[Batch]:
        """Some of the rows."""


def byte_count(size: str | int) -> int:
    """A size such as ``"8GiB"`` or ``"500 MB"``, or a number of bytes."""
    found = re.fullmatch(r"\s*(\d+\.?\d*(?:e\+?\d+)?)\s*([kmgt]i?|)b?\s*", str(size).lower())
    if not found:
        raise ValueError(
            f'expected a size such as "8GiB", or a number of bytes, got cache={size!r}'
        )
    return int(float(found[1]) * _UNITS[found[2]])


class SampleCache:
    """A budget, and a `Store` for each decoder. Nothing is ever evicted.

    An epoch visits each sample once, so evicting one to make room for another would gain nothing.
    Only set-up functions use this, and they run one at a time.
    """

    def __init__(self, budget: int) -> None:
        self.room = budget
        self._stores: dict[Hashable, Store | None] = {}

    def store(self, key: Hashable, size: int, ndim: int) -> "Store | None":
        """The store for a dataset of `size` samples; None if not even its index fits."""
        if key not in self._stores:
            index_bytes = size * (13 + 4 * ndim)
            self._stores[key] = Store(self, size, ndim) if index_bytes <= self.room else None
            self.room -= index_bytes if self._stores[key] else 0
        return self._stores[key]


class Store:
    """One decoder's samples, by their index in the dataset.

    Attributes:
        addresses: Where each is, or 0.
        shapes: Each one's shape, and `numbers` one more fact about it, such as a sample rate.
        is_full: Whether a sample has been turned away for lack of room.
    """

    def __init__(self, cache: SampleCache, size: int, ndim: int) -> None:
        self._cache, self._blocks = cache, list[Array]()
        self.addresses, self.shapes = np.zeros(size, np.int64), np.zeros((size, ndim), np.int32)
        self.numbers = np.zeros(size, np.float32)
        self.is_full = False
        self._is_claimed = np.zeros(size, np.bool_)  # Kept, or being written for another batch.

    def fitting(self, indices: Array, sizes: Array) -> Array:
        """The rows that are not kept yet, and for whose `sizes` in bytes there is room."""
        rows = np.unique(indices, return_index=True)[1]
        unkept = rows[~self._is_claimed[indices[rows]]]
        rows = unkept[sizes[unkept] <= self._cache.room]
        rows = rows[sizes[rows].cumsum() <= self._cache.room]
        self.is_full |= len(rows) < len(unkept)
        return rows

    def fill(
        self, indices: Array, samples: BatchSpec, write: Callable[[Batch], SetUp[object]]
    ) -> SetUp[None]:
        """Have `write` put samples that are `fitting` straight into the cache's own memory.

        Their room is taken first, since other batches are set up while this one's work runs. If
        `write` fails or the batch is dropped, nothing is kept and the room comes back.
        """
        block = np.empty(samples.total, samples.dtype)
        addresses = samples.offsets + address_of(block)
        self._cache.room -= block.nbytes
        self._is_claimed[indices] = True
        try:
            yield from write(Batch(samples.shapes, samples.dtype, "", addresses, block))
        except BaseException:
            self._cache.room += block.nbytes
            self._is_claimed[indices] = False
            raise
        self._blocks.append(block)
        self.addresses[indices], self.shapes[indices] = addresses, samples.shapes

    def keep(self, indices: Array, samples: Batch, numbers: Array | None = None) -> SetUp[None]:
        """Copy those of some samples that are `fitting`."""
        rows = self.fitting(indices, samples.sizes * samples.dtype.itemsize)
        if not len(rows):
            return
        indices, samples = indices[rows], samples.take(rows)

        def copy_to(kept: Batch) -> SetUp[None]:
            nanoseconds = 0.5 * kept.total * kept.dtype.itemsize
            yield KernelWork(copying(samples, kept), cost=kept.sizes, nanoseconds=nanoseconds)

        yield from self.fill(indices, samples, copy_to)
        self.numbers[indices] = 0 if numbers is None else numbers[rows]
