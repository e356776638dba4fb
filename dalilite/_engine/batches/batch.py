"""Batches, as operators see them."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from dalilite._engine.batches.arrays import Array, Sample, array_at, plain
from dalilite._engine.batches.enums import to_dali_type
from dalilite._engine.batches.memory import Recycler, address_of
from dalilite._jit import Address
from dalilite._jit.batch_helpers import Ints, IntTable, batch_helper
from dalilite._jit.machine import copy, pointer

MAX_AXES = 8
MAX_BATCH_BYTES = 1 << 40
_MOST_CACHED_ROWS = 4096
_NOWHERE = np.empty(0, np.int64)
_KEEPS_SURROGATES = "surrogatepass"
"""A user's `str` may hold half of a surrogate pair, as scraped captions do."""


@batch_helper
def _lay_out(shapes: IntTable, itemsize: int, sizes: Ints, offsets: Ints) -> tuple[int, int, bool]:
    """Put samples end to end, filling in their `sizes` and `offsets`.

    Returns:
        A `BatchSpec`'s `total`, `largest` and `uniform`. The total is -1 for absurd shapes.
    """
    total = 0
    largest = 0
    uniform = True
    for row in range(len(shapes)):
        size = 1.0  # As an integer, the product of absurd extents would wrap around.
        for axis in range(shapes.shape[1]):
            size *= shapes[row, axis] if shapes[row, axis] >= 0 else np.nan
            uniform &= shapes[row, axis] == shapes[0, axis]
        if not 0 <= (total + size) * itemsize <= MAX_BATCH_BYTES:
            return -1, 0, False
        sizes[row] = int(size)
        offsets[row] = total * itemsize
        total += int(size)
        largest = max(largest, int(size))
    return total, largest, uniform


@batch_helper
def _gather(addresses: Ints, sizes: Ints, itemsize: int, target: Address) -> None:
    for row, size in enumerate(sizes):
        copy(pointer(target, np.uint8), pointer(addresses[row], np.uint8), size * itemsize)
        target += size * itemsize


def _require_fitting(layout: str, ndim: int) -> None:
    if layout and len(layout) != ndim:
        raise ValueError(f"layout {layout!r} does not fit samples of {ndim} axes")


class BatchSpec:
    """The shapes, one row for each sample, and the common dtype and layout of a batch.

    Batches of equal shapes may share its arrays, so nothing may write to those.

    Attributes:
        ndim: The number of axes of each sample.
        sizes: The number of elements of each sample.
        total: The number of elements of all samples.
        offsets: Where each sample would start, in bytes, if they lay end to end.
        largest: The number of elements of the largest sample.
        uniform: Whether all samples have one shape.
        has_type: False where there is no sample to take the dtype and the axes from.
    """

    has_type = True

    def __init__(self, shapes: Array, dtype: DTypeLike, layout: str = "") -> None:
        count, self.ndim = shapes.shape
        if self.ndim > MAX_AXES:
            raise ValueError(f"expected samples of at most {MAX_AXES} axes, got {self.ndim}")
        _require_fitting(layout, self.ndim)
        self.shapes = shapes
        self.layout = layout
        self.dtype: np.dtype[Any] = np.dtype(dtype)
        self.sizes = np.empty(count, np.int64)
        self.offsets = np.empty(count, np.int64)
        self.total, self.largest, self.uniform = _lay_out(
            shapes, self.dtype.itemsize, self.sizes, self.offsets
        )
        if self.total < 0:
            raise ValueError(
                f"expected no negative extent and at most 1 TiB, got shapes from {shapes.min(0)} "
                f"to {shapes.max(0)}"
            )

    def __len__(self) -> int:
        return len(self.shapes)

    def require_uniform(self) -> None:
        """Raise unless all samples have one shape."""
        if not self.uniform:
            other = self.shapes[(self.shapes != self.shapes[0]).any(axis=1)][0]
            raise ValueError(
                f"expected samples of one shape, got {tuple(self.shapes[0].tolist())} and "
                f"{tuple(other.tolist())}; use pad or resize, or take the samples one by one"
            )

    def common_extents(self) -> tuple[int | None, ...]:
        """The extent that all samples have on each axis: None if they differ or there are none."""
        if not len(self.shapes):
            return (None,) * self.ndim
        first = self.shapes[0]
        if self.uniform:
            return tuple(first.tolist())
        pairs = zip(first.tolist(), (self.shapes == first).all(axis=0).tolist(), strict=True)
        return tuple([extent if is_common else None for extent, is_common in pairs])

    def extent(self, axis: int) -> int | None:
        """One of `common_extents`."""
        return self.common_extents()[axis]


def _new_uniform_spec(shape: tuple[Any, ...], dtype: np.dtype[Any], layout: str) -> BatchSpec:
    to_dali_type(dtype)  # It raises for a type that DALI lacks.
    shapes = np.empty((shape[0], len(shape) - 1), np.int64)
    shapes[:] = shape[1:]
    return BatchSpec(shapes, dtype, layout)


_cached_uniform_spec = functools.lru_cache(128)(_new_uniform_spec)


def uniform_spec(shape: tuple[Any, ...], dtype: np.dtype[Any], layout: str) -> BatchSpec:
    """The spec of the samples along the first axis of an array of `shape`."""
    make = _cached_uniform_spec if shape[0] <= _MOST_CACHED_ROWS else _new_uniform_spec
    return make(shape, dtype, layout)


@functools.lru_cache(32)
def row_numbers(count: int) -> Array:
    """The numbers from 0 to below `count`. All callers share the array, so none may write to it."""
    return np.arange(count)


class Batch(BatchSpec):
    """Samples in memory. Each is C-contiguous, at its own address.

    Attributes:
        owner: Whatever keeps the memory alive.
        packed: Whether the samples lie end to end, in a buffer that no other batch shares.
        read_only: Whether any of the memory is, in which case all views of it are.
        is_text: Whether the samples are valid UTF-8, as uint8 with 1 axis, that users get as `str`.
            Selecting rows keeps this, and whatever computes or reshapes samples drops it.
    """

    read_only = False
    is_text = False
    _elements: Array | None = None  # All samples as one array, if they lie end to end.
    _shape_if_empty: tuple[int, ...] | None = None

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
        self.addresses = addresses
        self.owner = owner
        self.packed = packed

    @classmethod
    def like(
        cls, spec: BatchSpec, addresses: Array, owner: object, *, packed: bool = False
    ) -> Batch:
        """As the constructor, with the shapes, the dtype and the layout of `spec`."""
        batch = object.__new__(cls)
        batch.ndim = spec.ndim
        batch.shapes = spec.shapes
        batch.layout = spec.layout
        batch.dtype = spec.dtype
        batch.sizes = spec.sizes
        batch.offsets = spec.offsets
        batch.total = spec.total
        batch.largest = spec.largest
        batch.uniform = spec.uniform
        batch.addresses = addresses
        batch.owner = owner
        batch.packed = packed
        return batch

    @classmethod
    def allocate(cls, memory: Recycler, shapes: Array, dtype: DTypeLike, layout: str = "") -> Batch:
        """Uninitialized samples, end to end."""
        return cls.allocate_like(memory, BatchSpec(shapes, dtype, layout))

    @classmethod
    def allocate_like(cls, memory: Recycler, spec: BatchSpec) -> Batch:
        """As `allocate`, with the shapes, the dtype and the layout of `spec`."""
        elements = memory.take(spec.total * spec.dtype.itemsize).view(spec.dtype)
        batch = cls.like(spec, spec.offsets + address_of(elements), elements, packed=True)
        batch._elements = elements
        return batch

    @classmethod
    def of(cls, array: Array, layout: str = "", *, packed: bool = True) -> Batch:
        """The samples along an array's first axis, without a copy if it is contiguous."""
        array = plain(array)
        spec = uniform_spec(array.shape, array.dtype, layout)
        batch = cls.like(spec, spec.offsets + address_of(array), array, packed=packed)
        batch._elements = array.ravel()
        batch._shape_if_empty = array.shape[1:]
        batch.read_only = not array.flags.writeable
        return batch

    @classmethod
    def cut_from(cls, elements: Array, shapes: Array, layout: str = "") -> Batch:
        """Samples that lie end to end in an array which nothing else uses."""
        elements = plain(elements).reshape(-1)
        batch = cls(shapes, elements.dtype, layout, _NOWHERE, elements, packed=True)
        assert batch.total == len(elements)
        batch._elements = elements
        batch.addresses = batch.offsets + address_of(elements)
        batch.read_only = not elements.flags.writeable
        return batch

    @classmethod
    def of_text(cls, texts: Sequence[str]) -> Batch:
        """Text, end to end."""
        encoded = [text.encode(errors=_KEEPS_SURROGATES) for text in texts]
        shapes = np.fromiter(map(len, encoded), np.int64, len(encoded))[:, None]
        batch = cls.cut_from(np.frombuffer(bytearray().join(encoded), np.uint8), shapes)
        batch.is_text = True
        return batch

    @classmethod
    def borrow(cls, samples: Sequence[Any], layout: str = "") -> Batch:
        """Separate arrays, without copying those that are contiguous; or text."""
        if text_count := sum([isinstance(sample, str) for sample in samples]):
            if text_count < len(samples):
                raise TypeError("expected samples of one kind, got text among arrays or numbers")
            return cls.of_text(samples)
        samples = [plain(sample) for sample in samples]
        shapes, dtype = describe(samples)
        addresses = np.array([address_of(sample) for sample in samples], np.int64)
        batch = cls(shapes, dtype, layout if samples else "", addresses, samples)
        batch.has_type = bool(samples)
        batch.read_only = not all(sample.flags.writeable for sample in samples)
        return batch

    def take(self, rows: Array | slice) -> Batch:
        """Any selection of the rows, without a copy."""
        batch = Batch(self.shapes[rows], self.dtype, self.layout, self.addresses[rows], self.owner)
        batch.read_only = self.read_only
        batch.is_text = self.is_text
        return batch

    def reshaped(self, shapes: Array, layout: str = "") -> Batch:
        """The same elements in other shapes of the same sizes, without a copy."""
        return self.reshaped_like(BatchSpec(shapes, self.dtype, layout))

    def with_layout(self, layout: str) -> Batch:
        """The same elements with other letters for their axes, without a copy."""
        _require_fitting(layout, self.ndim)
        batch = self.reshaped_like(self)
        batch.layout = layout
        return batch

    def reshaped_like(self, spec: BatchSpec) -> Batch:
        """As `reshaped`, to the shapes and the layout of `spec`, which has the same dtype."""
        batch = Batch.like(spec, self.addresses, self.owner, packed=self.packed)
        batch._elements = self._elements
        batch.read_only = self.read_only
        return batch

    def shared(self, layout: str) -> Batch:
        """A view that is not `packed`, so that it is copied before it is handed out."""
        _require_fitting(layout, self.ndim)
        # As `copy.copy`, which would go through `__reduce__`, and so copy the samples too.
        batch = object.__new__(Batch)
        batch.__dict__ = self.__dict__.copy()
        batch.layout = layout
        batch.packed = False
        return batch

    def __reduce__(self) -> tuple[Any, ...]:
        # Bare addresses mean nothing in a copy or in another process.
        arguments = self.flat().copy(), self.shapes, self.layout
        return Batch.cut_from, arguments, {"is_text": self.is_text}

    def __getitem__(self, row: int) -> Array:
        if self._elements is not None:
            start = self.offsets[row] // self.dtype.itemsize
            return self._elements[start : start + self.sizes[row]].reshape(self.shapes[row])
        shape = self.shapes[row].tolist()
        return array_at(
            int(self.addresses[row]), shape, self.dtype, self.owner, read_only=self.read_only
        )

    def sample(self, row: int) -> Sample:
        """One sample as users get it: text, or else a view."""
        return str(self[row].data, "utf-8", _KEEPS_SURROGATES) if self.is_text else self[row]

    def samples(self) -> list[Sample]:
        """Each `sample`."""
        if self.is_text:
            return list(self.texts())
        if self.uniform and self.ndim and self._elements is not None:
            return list(self.array())
        return [self[row] for row in range(len(self))]

    def texts(self) -> list[str]:
        """All samples of a batch of text."""
        content = self.flat().tobytes()
        spans = zip(self.offsets.tolist(), self.sizes.tolist(), strict=True)
        return [content[at : at + size].decode(errors=_KEEPS_SURROGATES) for at, size in spans]

    def array(self) -> Array:
        """A uniform batch's samples along a new first axis; a view if they were allocated so."""
        self.require_uniform()
        shape = self.shapes[0].tolist() if len(self) else self._shape_if_empty or [0] * self.ndim
        return self.flat().reshape(len(self), *shape)

    def flat(self) -> Array:
        """All elements of all samples in one axis; a view if they were allocated so."""
        if self._elements is not None:
            return self._elements.view()
        elements = np.empty(self.total, self.dtype)
        self.gather_to(address_of(elements))
        return elements

    def gather_to(self, address: int) -> None:
        """Copy the samples end to end, holding the GIL."""
        _gather(self.addresses, self.sizes, self.dtype.itemsize, address)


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


def spread(counts: Array) -> tuple[Array, Array]:
    """For rows of `counts` items each: every item's row, and its index within that row."""
    rows = np.arange(len(counts)).repeat(counts)
    return rows, np.arange(len(rows)) - (counts.cumsum() - counts)[rows]
