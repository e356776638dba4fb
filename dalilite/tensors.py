"""Batches and samples, as users see them. The names are DALI's."""

from __future__ import annotations

import io
import operator
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from dalilite import pictures
from dalilite.batch import Array, Batch, Rows, plain
from dalilite.types import DALIDataType, to_dali_type


class _ArrayLike(ABC):
    """Converts to NumPy, and through DLPack to any framework, without a copy."""

    @abstractmethod
    def _as_numpy(self) -> Array: ...

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self._as_numpy(), dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        return self._as_numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return 1, 0  # DLPack's code for the CPU.

    def as_cpu(self) -> Self:
        """This very object: the data is always on the CPU."""
        return self


class TensorCPU(_ArrayLike):
    """One sample, or a whole uniform batch, with its layout."""

    def __init__(self, array: Any, layout: str | None = "", source_info: str = "") -> None:
        self._array, self._layout, self._source = plain(array), layout or "", source_info

    def _as_numpy(self) -> Array:
        return self._array

    @property
    def dtype(self) -> DALIDataType:
        """The type of the elements."""
        return to_dali_type(self._array.dtype)

    def shape(self) -> list[int]:
        """The extent of each axis."""
        return list(self._array.shape)

    def ndim(self) -> int:
        """The number of axes."""
        return self._array.ndim

    def layout(self) -> str:
        """A letter for each axis, such as ``"HWC"``, or nothing."""
        return self._layout

    def source_info(self) -> str:
        """Where the sample was read from, such as a file's path, or nothing."""
        return self._source

    def __repr__(self) -> str:
        return f"TensorCPU({self._array!r}, layout={self._layout!r})"


class TensorListCPU(_ArrayLike):
    """A batch. Index it for samples; a uniform one is also a single array.

    Args:
        samples: An array whose first axis counts samples, or a list of arrays.
        layout: A letter for each axis of a sample.

    Attributes:
        device: ``"gpu"`` if the pipeline marked the output as meant for one, else ``"cpu"``.
        undo: As `Node.undo`.
    """

    undo: tuple[Array, Array] | None = None

    def __init__(self, samples: Any, layout: str | None = "") -> None:
        self.batch = as_batch(samples, layout)
        self.device = "cpu"
        self._rows: Rows | None = None

    @classmethod
    def wrap(cls, batch: Batch, rows: Rows | None, device: str) -> TensorListCPU:
        """A pipeline's output."""
        wrapped = cls.__new__(cls)
        wrapped.batch, wrapped._rows, wrapped.device = batch, rows, device
        return wrapped

    def _as_numpy(self) -> Array:
        return self.batch.array()

    def __len__(self) -> int:
        return len(self.batch)

    def __getitem__(self, index: int) -> TensorCPU:
        return TensorCPU(self.at(index), self.batch.layout, self.source_info(index))

    def __iter__(self) -> Iterator[TensorCPU]:
        return (self[index] for index in range(len(self)))

    def at(self, index: int) -> Array:
        """One sample as an array, without a copy."""
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"there is no sample {index} in a batch of {len(self)}")
        return self.batch[index]

    def head(self, count: int) -> TensorListCPU:
        """The first samples, up to `count`."""
        rows = np.arange(min(count, len(self)))
        batch = (
            Batch.of(self.as_array()[:count], self.layout())
            if self.batch.uniform
            else self.batch.take(rows)
        )
        return self.wrap(batch, self._rows and self._rows.take(rows), self.device)

    def source_info(self, index: int) -> str:
        """Where a sample was read from, such as a file's path, or nothing."""
        return self._rows.source(index) if self._rows else ""

    def as_array(self) -> Array:
        """A uniform batch as one array, without a copy."""
        return self.batch.array()

    def as_tensor(self) -> TensorCPU:
        """A uniform batch as one tensor, without a copy."""
        return TensorCPU(self.batch.array(), self.batch.layout and f"N{self.batch.layout}")

    def is_dense_tensor(self) -> bool:
        """Whether all samples have one shape."""
        return self.batch.uniform

    @property
    def dtype(self) -> DALIDataType:
        """The type of the elements."""
        return to_dali_type(self.batch.dtype)

    def shape(self) -> list[tuple[int, ...]]:
        """The shape of each sample."""
        return [tuple(shape) for shape in self.batch.shapes.tolist()]

    def ndim(self) -> int:
        """The number of axes of each sample."""
        return self.batch.ndim

    def layout(self) -> str:
        """A letter for each axis of a sample, such as ``"HWC"``, or nothing."""
        return self.batch.layout

    def __reduce__(self) -> tuple[Any, ...]:
        # Without the dataset that names its rows.
        return self.wrap, (self.batch, None, self.device)

    def _repr_png_(self) -> bytes | None:
        """In a notebook, a contact sheet."""
        if not pictures.can_show(self):
            return None
        pictures.contact_sheet([self]).save(stream := io.BytesIO(), "PNG")
        return stream.getvalue()

    def __repr__(self) -> str:
        shapes = self.shape()
        shape = f"shape={shapes[0]}" if shapes and self.batch.uniform else f"shapes={shapes}"
        return f"TensorListCPU({len(self)} x {self.batch.dtype}, {shape}, layout={self.layout()!r})"


def as_batch(data: Any, layout: str | None = None) -> Batch:
    """View a user's batch, in any of its forms, without a copy where it is contiguous."""
    if isinstance(data, TensorListCPU):
        batch = data.batch
        if batch.packed and batch.uniform:
            return Batch.of(batch.array(), layout or batch.layout, packed=False)
        return Batch(batch.shapes, batch.dtype, layout or batch.layout, batch.addresses, batch)
    if isinstance(data, list | tuple):
        own = data[0].layout() if data and isinstance(data[0], TensorCPU) else ""
        return Batch.borrow(data, layout or own)
    array = plain(data)
    if not array.ndim:
        raise TypeError(f"expected a batch as an array or a list of arrays, got {data!r:.60}")
    return Batch.of(array, layout or "", packed=False)
