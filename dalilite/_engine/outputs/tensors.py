"""Batches and samples, as users see them. The names are DALI's."""

from __future__ import annotations

import ctypes
import io
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from dalilite._engine.batches.arrays import DLPACK_CPU, Array, plain
from dalilite._engine.batches.batch import Batch
from dalilite._engine.batches.enums import DALIDataType, to_dali_type, to_numpy_type
from dalilite._engine.batches.memory import address_of
from dalilite._engine.outputs import contact_sheet
from dalilite._engine.outputs.buffers import ArrayBuffer
from dalilite._engine.outputs.pointers import copy_to
from dalilite._engine.sampling.provenance import Provenance


class _ArrayLike(ABC):
    """Converts to NumPy, and through DLPack to any framework, without a copy.

    Attributes:
        device: ``"gpu"`` if the pipeline marked the output as meant for one, else ``"cpu"``.
    """

    device = "cpu"

    @abstractmethod
    def _as_numpy(self) -> Array: ...

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self._as_numpy(), dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        return self._as_numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return DLPACK_CPU

    def data_ptr(self) -> int:
        """The address of the elements, in the host's memory."""
        if self.device == "gpu":
            raise TypeError(
                "this output is marked for the GPU, but lies in the host's memory, where a device "
                "pointer means nothing; use plugin.pytorch.feed_ndarray, DLPack or as_cpu()"
            )
        return address_of(self._as_numpy())

    def copy_to_external(
        self,
        ptr: int | ctypes.c_void_p,
        cuda_stream: object = None,
        non_blocking: bool = False,
        use_copy_kernel: bool = False,
    ) -> None:
        """Copy the elements to an address in the host's memory, or in an NVIDIA GPU's.

        The copy follows the work of every stream, and has ended when this returns.
        """
        source = self._as_numpy()
        if not source.size:
            return
        if not (address := ptr.value if isinstance(ptr, ctypes.c_void_p) else operator.index(ptr)):
            raise ValueError("expected an address, got a null pointer")
        copy_to(address, address_of(source), source.nbytes)


def _type_of_equal_size(new_type: DALIDataType, own: np.dtype[Any]) -> np.dtype[Any]:
    if (dtype := np.dtype(to_numpy_type(new_type))).itemsize != own.itemsize:
        raise ValueError(f"expected a type of the same size as {own}, got {dtype}")
    return dtype


class TensorCPU(ArrayBuffer, _ArrayLike):
    """One sample, or a whole uniform batch, with its layout."""

    def __init__(self, array: Any, layout: str | None = "", source_info: str = "") -> None:
        self._array = plain(array)
        self._layout = layout or ""
        self._source = source_info
        to_dali_type(self._array.dtype)  # It raises for a type that DALI lacks.

    def _as_numpy(self) -> Array:
        return self._array

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._array, self._layout, self._source)

    @property
    def __array_interface__(self) -> dict[str, Any]:
        return self._array.__array_interface__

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

    def get_property(self, key: str) -> str | None:
        """The ``"layout"`` or the ``"source_info"``; None if it has no such thing."""
        return {"layout": self._layout, "source_info": self._source}.get(key) or None

    def reinterpret(self, new_type: DALIDataType) -> None:
        """Take the same bytes as another type of the same size."""
        self._array = self._array.view(_type_of_equal_size(new_type, self._array.dtype))

    def as_cpu(self) -> TensorCPU:
        """The same data, without the mark for the GPU."""
        return TensorCPU(self._array, self._layout, self._source)

    def set_layout(self, layout: str | None) -> None:
        """Give the axes other letters."""
        if layout and len(layout) != self.ndim():
            raise ValueError(f"layout {layout!r} does not fit {self.ndim()} axes")
        self._layout = layout or ""

    def squeeze(self, dim: int | None = None) -> bool:
        """Remove all axes of extent 1, or only `dim`. Returns whether there was one."""
        axes = range(self.ndim())
        candidates = axes if dim is None else [axes[dim]]
        removed = tuple(axis for axis in candidates if self._array.shape[axis] == 1)
        self._array = self._array.squeeze(removed)
        self._layout = "".join(
            name for axis, name in enumerate(self._layout) if axis not in removed
        )
        return bool(removed)

    def __repr__(self) -> str:
        return f"TensorCPU({self._array!r}, layout={self._layout!r})"


class TensorGPU(TensorCPU):
    """A tensor that is marked for the GPU. It lies in the host's memory all the same."""

    device = "gpu"


class TensorListCPU(_ArrayLike):
    """A batch. Index it for samples; a uniform one is also a single array.

    Args:
        samples: An array whose first axis counts samples, or a list of arrays.
        layout: A letter for each axis of a sample.

    Attributes:
        to_pixels: For a picture, how values in HWC order become ordinary pixels, if that is known.
    """

    to_pixels: Callable[[Array], Array] | None = None
    _tensor_class = TensorCPU
    _reader_output = 0

    def __init__(self, samples: Any, layout: str | None = "") -> None:
        self.batch = as_batch(samples, layout)
        self._provenance: Provenance | None = None

    @classmethod
    def wrap(
        cls, batch: Batch, provenance: Provenance | None, device: str, reader_output: int = 0
    ) -> TensorListCPU:
        """A pipeline's output. `reader_output` is that of its node."""
        wrapped = object.__new__(TensorListGPU if device == "gpu" else TensorListCPU)
        wrapped.batch = batch
        wrapped._provenance = provenance
        wrapped._reader_output = reader_output
        return wrapped

    @classmethod
    def from_dlpack_list(
        cls, list_of_objects: Sequence[Any], layout: str | None = None, contiguous: bool = False
    ) -> TensorListCPU:
        """A batch of some frameworks' tensors, which are copied end to end if `contiguous`."""
        samples = cls(list(list_of_objects), layout)
        if contiguous:
            samples.batch = Batch.cut_from(samples.batch.flat(), samples.batch.shapes, layout or "")
        return samples

    @classmethod
    def broadcast(cls, tensor: TensorCPU, num_samples: int) -> TensorListCPU:
        """A batch of `num_samples` times one sample."""
        return cls([tensor] * num_samples)

    def as_cpu(self) -> TensorListCPU:
        """The same data, without the mark for the GPU."""
        if self.device == "cpu":
            return self
        return self.wrap(self.batch, self._provenance, "cpu", self._reader_output)

    def set_layout(self, layout: str | None) -> None:
        """Give the axes of a sample other letters."""
        self.batch = self.batch.with_layout(layout or "")

    def reinterpret(self, new_type: DALIDataType) -> None:
        """Take the same bytes as another type of the same size."""
        elements = self.batch.flat().view(_type_of_equal_size(new_type, self.batch.dtype))
        self.batch = Batch.cut_from(elements, self.batch.shapes, self.layout())

    def reset(self) -> None:
        """Let go of the samples."""
        self.batch = Batch.borrow([])

    def as_reshaped_tensor(self, shape: Sequence[int]) -> TensorCPU:
        """All elements of all samples in one shape."""
        return self._tensor_class(self.batch.flat().reshape(shape))

    def _as_numpy(self) -> Array:
        return self.batch.array()

    def __len__(self) -> int:
        return len(self.batch)

    def __getitem__(self, index: int) -> TensorCPU:
        return self._tensor_class(self.at(index), self.batch.layout, self.source_info(index))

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
        if self.batch.uniform and not self.batch.is_text:
            batch = Batch.of(self.as_array()[:count], self.layout())
        else:
            batch = self.batch.take(rows)
        provenance = self._provenance and self._provenance.take(rows)
        return self.wrap(batch, provenance, self.device, self._reader_output)

    def source_info(self, index: int) -> str:
        """Where a sample was read from, such as a file's path, or nothing."""
        return self._provenance.source(index, self._reader_output) if self._provenance else ""

    def as_array(self) -> Array:
        """A uniform batch as one array, without a copy."""
        return self.batch.array()

    def as_tensor(self) -> TensorCPU:
        """A uniform batch as one tensor, without a copy."""
        return self._tensor_class(self.batch.array(), self.batch.layout and f"N{self.batch.layout}")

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
        if not contact_sheet.can_show(self):
            return None
        stream = io.BytesIO()
        contact_sheet.contact_sheet([self]).save(stream, "PNG")
        return stream.getvalue()

    def __repr__(self) -> str:
        shapes = self.shape()
        shape = f"shape={shapes[0]}" if shapes and self.batch.uniform else f"shapes={shapes}"
        return f"TensorListCPU({len(self)} x {self.batch.dtype}, {shape}, layout={self.layout()!r})"


class TensorListGPU(TensorListCPU):
    """A batch that is marked for the GPU. It lies in the host's memory all the same."""

    device = "gpu"
    _tensor_class = TensorGPU


def as_batch(data: Any, layout: str | None = None) -> Batch:
    """View a user's batch, in any of its forms, without a copy where it is contiguous."""
    if isinstance(data, TensorListCPU):
        batch = data.batch
        return batch.shared(layout or batch.layout)
    if isinstance(data, list | tuple):
        own = data[0].layout() if data and isinstance(data[0], TensorCPU) else ""
        return Batch.borrow(data, layout or own)
    array = plain(data)
    if not array.ndim:
        raise TypeError(f"expected a batch as an array or a list of arrays, got {data!r:.60}")
    return Batch.of(array, layout or "", packed=False)
