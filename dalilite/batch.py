"""Batches, as operators see them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from dalilite.memory import Recycler, address_of
from dalilite.types import to_dali_type

if TYPE_CHECKING:
    from dalilite.work import Steps

Array = NDArray[Any]
MAX_AXES = 8
MAX_BATCH_BYTES = 1 << 40


class Rows(NamedTuple):
    """Which samples the rows of a batch are. This stays with them from stage to stage."""

    epochs: Array
    positions: Array
    """Where each sample stands in its epoch's order, counted over all shards."""
    indices: Array | None = None
    """Each sample's index in the dataset that it was read from."""
    describe: Callable[[int], str] | None = None
    """Names the sample at a dataset index."""

    def source(self, row: int) -> str:
        """Where a row came from, such as a file's path; empty if no reader made it."""
        if self.describe is None or self.indices is None:
            return ""
        return self.describe(int(self.indices[row]))

    def take(self, rows: Array) -> Rows:
        """The same for a subset of the rows."""
        indices = None if self.indices is None else self.indices[rows]
        return Rows(self.epochs[rows], self.positions[rows], indices, self.describe)


class Samples:
    """The shapes, one row for each sample, and the common dtype and layout of a batch."""

    def __init__(self, shapes: Array, dtype: DTypeLike, layout: str = "") -> None:
        if shapes.shape[1] > MAX_AXES:
            raise ValueError(f"expected samples of at most {MAX_AXES} axes, got {shapes.shape[1]}")
        if layout and len(layout) != shapes.shape[1]:
            raise ValueError(f"layout {layout!r} does not fit samples of {shapes.shape[1]} axes")
        self.shapes, self.layout = shapes, layout
        self.dtype: np.dtype[Any] = np.dtype(dtype)

    def __len__(self) -> int:
        return len(self.shapes)

    @property
    def ndim(self) -> int:
        """The number of axes of each sample."""
        return int(self.shapes.shape[1])

    @cached_property
    def sizes(self) -> Array:
        """The number of elements of each sample."""
        sizes: Array = np.multiply.reduce(self.shapes, axis=1)
        return sizes

    @cached_property
    def uniform(self) -> bool:
        """Whether all samples have one shape."""
        return bool((self.shapes == self.shapes[:1]).all())


class Deferred(Samples, ABC):
    """A batch that is planned but not computed, so that the next operator can fuse with it.

    The executor computes it at once, unless its only consumer declared that it absorbs this kind.
    """

    @abstractmethod
    def compute(self) -> Steps[Batch]:
        """Produce the samples."""


class Batch(Samples):
    """Samples in memory. Each is C-contiguous, at its own address.

    Attributes:
        owner: Whatever keeps the memory alive.
        packed: Whether the samples lie end to end, in a buffer that no other step shares.
    """

    def __init__(
        self,
        shapes: Array,
        dtype: DTypeLike,
        layout: str,
        addresses: Array,
        owner: object,
        *,
        packed: bool = False,
    ) -> None:
        super().__init__(shapes, dtype, layout)
        self.addresses, self.owner, self.packed = addresses, owner, packed

    @classmethod
    def allocate(cls, memory: Recycler, shapes: Array, dtype: DTypeLike, layout: str = "") -> Batch:
        """Uninitialized samples, end to end."""
        itemsize = np.dtype(dtype).itemsize
        # Floats, because the product of absurd extents would wrap around as an integer.
        sizes = np.multiply.reduce(shapes, axis=1, dtype=np.float64)
        total = sizes.sum() * itemsize
        if total > MAX_BATCH_BYTES:
            raise ValueError(f"expected an output of at most 1 TiB, got {total:.3g} bytes")
        buffer = memory.take(int(total))
        counts = sizes.astype(np.int64)
        addresses = (counts.cumsum() - counts) * itemsize + address_of(buffer)
        batch = cls(shapes, dtype, layout, addresses, buffer, packed=True)
        batch.sizes = counts
        return batch

    @classmethod
    def of(cls, array: Array, layout: str = "", *, packed: bool = True) -> Batch:
        """The samples along an array's first axis, without a copy if it is contiguous."""
        array = plain(array)
        to_dali_type(array.dtype)
        shapes = np.empty((len(array), array.ndim - 1), np.int64)
        shapes[:] = array.shape[1:]
        addresses = np.arange(len(array)) * array[:1].nbytes + address_of(array)
        return cls(shapes, array.dtype, layout, addresses, array, packed=packed)

    @classmethod
    def borrow(cls, samples: Sequence[Array], layout: str = "") -> Batch:
        """Separate arrays, without copying those that are contiguous."""
        samples = [plain(sample) for sample in samples]
        shapes, dtype = describe(samples)
        addresses = np.array([address_of(sample) for sample in samples], np.int64)
        return cls(shapes, dtype, layout, addresses, samples)

    def take(self, rows: Array) -> Batch:
        """Any selection of the rows, without a copy."""
        return Batch(self.shapes[rows], self.dtype, self.layout, self.addresses[rows], self.owner)

    def __getitem__(self, row: int) -> Array:
        return self._view(self.addresses[row], self.shapes[row].tolist())

    def array(self) -> Array:
        """A uniform batch's samples along a new first axis; a view if they lie end to end."""
        if not self.uniform:
            other = self.shapes[(self.shapes != self.shapes[0]).any(axis=1)][0]
            raise ValueError(
                f"expected samples of one shape, got {tuple(self.shapes[0].tolist())} and "
                f"{tuple(other.tolist())}; index the batch, or use pad or resize"
            )
        shape = self.shapes[0].tolist() if len(self) else [0] * self.ndim
        return self.flat().reshape(len(self), *shape)

    def flat(self) -> Array:
        """All elements of all samples in one axis; a view if they lie end to end."""
        if not len(self):
            return np.empty(0, self.dtype)
        if self.packed or (np.diff(self.addresses) == self.sizes[:-1] * self.dtype.itemsize).all():
            return self._view(self.addresses[0], [int(self.sizes.sum())])
        return np.concatenate([self[row] for row in range(len(self))], axis=None)

    def _view(self, address: int, shape: list[int]) -> Array:
        interface = {
            "data": (int(address), False),
            "shape": tuple(shape),
            "typestr": self.dtype.str,
            "version": 3,
        }
        return np.asarray(SimpleNamespace(__array_interface__=interface, owner=self.owner))


def plain(data: Any) -> Array:
    """Anything array-like as a C-contiguous array in this machine's byte order."""
    array = np.asarray(data, order="C")
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def describe(samples: Sequence[Array]) -> tuple[Array, np.dtype[Any]]:
    """The shapes and the dtype of arrays that are to form one batch."""
    kinds = {(sample.dtype, sample.ndim) for sample in samples} or {(np.dtype(np.uint8), 0)}
    if len(kinds) > 1:
        found = ", ".join(sorted(f"{dtype} with {ndim} axes" for dtype, ndim in kinds))
        raise TypeError(f"expected samples of one dtype and one number of axes, got {found}")
    dtype, ndim = kinds.pop()
    to_dali_type(dtype)
    shapes = np.array([sample.shape for sample in samples], np.int64)
    return shapes.reshape(len(samples), ndim), dtype


def strides_of(shapes: Array) -> Array:
    """The C-order strides, in elements, for each row of `shapes`."""
    strides = np.ones_like(shapes)
    for axis in reversed(range(1, shapes.shape[1])):
        strides[:, axis - 1] = strides[:, axis] * shapes[:, axis]
    return strides
