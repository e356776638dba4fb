"""Decoded samples, kept in memory from epoch to epoch.

Only set-up functions use the cache. They run one at a time, but other batches' set-ups run at each
``yield``. So each sample of a `Store` passes through three states:

* *absent*: its address is 0, and it is not claimed;
* *claimed*: one batch has taken its bytes from the budget, and is writing it. Its address is still
  0, so another batch that has the sample decodes it as it would without a cache;
* *kept*: its address, shape and number are set, all between two yields. It never changes or moves
  after that, so kernels read it without a lock.
"""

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
"""The bytes in each unit, by its name without the "b": "k" is 1000, "ki" is 1024, and so on."""


class Unread(Deferred):
    """A reader's files, not read yet, so that a decoder can leave out those that it has cached."""

    @abstractmethod
    def only(self, rows: Array) -> SetUp[Batch]:
        """Read the files in `rows`, as a batch of only those rows."""


def byte_count(size: str | int) -> int:
    """A size such as ``"8GiB"`` or ``"500 MB"``, or a number of bytes."""
    match = re.fullmatch(r"\s*(\d+\.?\d*(?:e\+?\d\d?)?)\s*([kmgt]i?|)b?\s*", str(size).lower())
    if not match:
        raise ValueError(
            f'expected a size such as "8GiB", or a number of bytes, got cache={size!r}'
        )
    return int(float(match[1]) * _UNITS[match[2]])


class SampleCache:
    """A budget of bytes, and a `Store` for each decoder. Nothing is ever evicted.

    An epoch visits each sample once, so evicting one to make room for another would gain nothing.

    Attributes:
        room: The bytes of the budget that are left. All stores draw on it.
    """

    def __init__(self, budget: int) -> None:
        self.room = budget
        self._stores: dict[Hashable, Store | None] = {}

    def store(self, key: Hashable, size: int, ndim: int) -> "Store | None":
        """The decoder's store, made on first use; None if the budget cannot hold its empty tables.

        Args:
            key: Tells the decoder, with its options, from the pipeline's other decoders.
            size: The number of samples in its dataset.
            ndim: The number of axes of a decoded sample.
        """
        if key not in self._stores:
            # For each sample: an address of 8 bytes, a number of 4, a flag of 1, and int32 extents.
            table_bytes = size * (13 + 4 * ndim)
            if table_bytes <= self.room:
                self._stores[key] = Store(self, size, ndim)
                self.room -= table_bytes
            else:
                self._stores[key] = None
        return self._stores[key]


class Store:
    """One decoder's samples, by their index in the dataset.

    Attributes:
        addresses: Where each sample's elements are, or 0 unless it is kept.
        shapes: Each kept sample's shape, and zeros for the others.
        numbers: A float32 that the decoder keeps with each sample: a clip's rate, or a mask's type.
    """

    def __init__(self, cache: SampleCache, size: int, ndim: int) -> None:
        self._cache = cache
        self._blocks: list[Array] = []  # They own the memory that `addresses` point into.
        self.addresses = np.zeros(size, np.int64)
        self.shapes = np.zeros((size, ndim), np.int32)
        self.numbers = np.zeros(size, np.float32)
        self._is_claimed = np.zeros(size, np.bool_)  # It stays set once a sample is kept.

    def fitting(self, indices: Array, sizes: Array) -> Array:
        """The rows of a batch whose samples are absent, and fit into the budget together.

        This reserves nothing, so the answer holds only up to the caller's next ``yield``.

        Args:
            indices: Each row's index in the dataset.
            sizes: Each row's decoded bytes.
        """
        # A batch that spans two epochs, or is padded, may have a sample twice.
        _, first_rows = np.unique(indices, return_index=True)
        absent = first_rows[~self._is_claimed[indices[first_rows]]]
        # One sample that is too large by itself must not shut out those after it.
        candidates = absent[sizes[absent] <= self._cache.room]
        return candidates[sizes[candidates].cumsum() <= self._cache.room]

    def fill(
        self, indices: Array, samples: BatchSpec, write: Callable[[Batch], SetUp[object]]
    ) -> SetUp[None]:
        """Claim the samples that `fitting` has just chosen, have them written, and keep them.

        If `write` raises or the batch is dropped, all are absent again, and their room comes back.

        Args:
            indices: The samples' indices in the dataset.
            samples: Their shapes and their type.
            write: A set-up that fills the batch that it is given, which is the cache's own memory.
        """
        block = np.empty(samples.total, samples.dtype)
        addresses = samples.offsets + address_of(block)
        self._cache.room -= block.nbytes
        self._is_claimed[indices] = True
        try:
            yield from write(Batch(samples.shapes, samples.dtype, "", addresses, block))
        except BaseException:  # Dropping a batch raises GeneratorExit here.
            self._cache.room += block.nbytes
            self._is_claimed[indices] = False
            raise
        self._blocks.append(block)
        self.addresses[indices] = addresses
        self.shapes[indices] = samples.shapes

    def keep(self, indices: Array, samples: Batch, numbers: Array | None = None) -> SetUp[None]:
        """Copy decoded samples into the cache, with their `numbers`, if they are `fitting`."""
        rows = self.fitting(indices, samples.sizes * samples.dtype.itemsize)
        if not len(rows):
            return
        indices = indices[rows]
        samples = samples.take(rows)

        def copy_to(target: Batch) -> SetUp[None]:
            nanoseconds = 0.5 * target.total * target.dtype.itemsize
            yield KernelWork(copying(samples, target), cost=target.sizes, nanoseconds=nanoseconds)

        yield from self.fill(indices, samples, copy_to)
        self.numbers[indices] = 0 if numbers is None else numbers[rows]
