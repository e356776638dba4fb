"""Decoded samples, kept in memory from epoch to epoch."""

import re
from abc import abstractmethod
from collections.abc import Hashable

import numpy as np

from dalilite.batch import Array, Batch, Deferred
from dalilite.memory import address_of
from dalilite.packing import copying
from dalilite.work import Steps, Table

_UNITS = {"": 1} | {
    f"{prefix}{infix}": base**power
    for power, prefix in enumerate("kmgt", 1)
    for infix, base in {"": 1000, "i": 1024}.items()
}


class Unread(Deferred):
    """A reader's files, of which a decoder with a cache needs only some."""

    @abstractmethod
    def only(self, rows: Array) -> Steps[Batch]:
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
            index_bytes = size * (12 + 4 * ndim)
            self._stores[key] = Store(self, size, ndim) if index_bytes <= self.room else None
            self.room -= index_bytes if self._stores[key] else 0
        return self._stores[key]


class Store:
    """One decoder's samples, by their index in the dataset.

    Attributes:
        addresses: Where each is, or 0.
        shapes: Each one's shape, and `numbers` one more fact about it, such as a sample rate.
    """

    def __init__(self, cache: SampleCache, size: int, ndim: int) -> None:
        self._cache, self._blocks = cache, list[Array]()
        self.addresses, self.shapes = np.zeros(size, np.int64), np.zeros((size, ndim), np.int32)
        self.numbers = np.zeros(size, np.float32)

    def fitting(self, indices: Array, sizes: Array) -> Array:
        """The rows that are not kept yet, and for whose `sizes` in bytes there is room."""
        rows = np.unique(indices, return_index=True)[1]
        rows = rows[(self.addresses[indices[rows]] == 0) & (sizes[rows] <= self._cache.room)]
        return rows[sizes[rows].cumsum() <= self._cache.room]

    def keep(self, indices: Array, samples: Batch, numbers: Array | None = None) -> Steps[None]:
        """Copy those of some samples that are `fitting`."""
        rows = self.fitting(indices, samples.sizes * samples.dtype.itemsize)
        if not len(rows):
            return
        indices, samples = indices[rows], samples.take(rows)
        block = np.empty(samples.total, samples.dtype)
        self._blocks.append(block)
        self._cache.room -= block.nbytes
        kept = Batch(samples.shapes, samples.dtype, "", samples.offsets + address_of(block), block)
        yield Table(copying(samples, kept), cost=kept.sizes, nanoseconds=0.5 * block.nbytes)
        self.addresses[indices], self.shapes[indices] = kept.addresses, kept.shapes
        self.numbers[indices] = 0 if numbers is None else numbers[rows]
