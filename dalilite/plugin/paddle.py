"""DALI's iterators for PaddlePaddle."""

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np
import paddle

from dalilite.pipeline import Pipeline
from dalilite.plugin.base_iterator import LastBatchPolicy
from dalilite.plugin.named_iterator import ClassificationIterator, NamedIterator
from dalilite.tensors import TensorCPU, TensorListCPU
from dalilite.types import CPU_ONLY_DEVICE_ID, UINT16, UINT32, UINT64

__all__ = ["DALIClassificationIterator", "DALIGenericIterator", "LastBatchPolicy", "feed_ndarray"]


def feed_ndarray(
    dali_tensor: TensorCPU | TensorListCPU, ptr: int, cuda_stream: object = None
) -> int:
    """Copy a sample or a uniform batch to the address of a tensor's elements, and return that."""
    dali_tensor.copy_to_external(ctypes.c_void_p(ptr))
    return ptr


def _place(batch: TensorListCPU, device_id: int | None) -> Any:
    has_gpu = paddle.is_compiled_with_cuda() and paddle.device.cuda.device_count() > 0
    if batch.device != "gpu" or device_id == CPU_ONLY_DEVICE_ID or not has_gpu:
        return paddle.CPUPlace()
    return paddle.CUDAPlace(max(device_id or 0, 0))


def _sequences(batch: TensorListCPU, levels: int) -> tuple[Any, list[list[int]]]:
    """The samples joined along their first `levels` axes, and each level's sequence lengths."""
    shapes = batch.batch.shapes
    item_shapes = np.unique(shapes[:, levels:], axis=0)
    if levels > batch.ndim() or len(item_shapes) > 1:
        raise ValueError(
            f"expected samples that differ only in their first {levels} axes, got {batch.shape()}"
        )
    # Level n has a length for each index into the n axes before it.
    lengths = [shapes[:, axis].repeat(shapes[:, :axis].prod(axis=1)) for axis in range(levels)]
    items = batch.batch.flat().reshape(lengths[-1].sum(), *item_shapes.ravel())
    return items, [level.tolist() for level in lengths]


class DALIGenericIterator(NamedIterator):
    """Gives a list with a dict of ``LoDTensor``s for each pipeline, without copying on the CPU.

    An entry of `output_map` is a name, or a name and a LoD level: the number of leading axes on
    which that output's samples differ. One that is marked for the GPU goes to the pipeline's
    `device_id`, if CUDA is there. `NamedIterator` describes the other options.
    """

    def __init__(
        self,
        pipelines: Pipeline | Sequence[Pipeline],
        output_map: Sequence[str | tuple[str, int]],
        *arguments: Any,
        **options: Any,
    ) -> None:
        entries = [(entry, 0) if isinstance(entry, str) else entry for entry in output_map]
        self.normalized_map = dict(entries)
        super().__init__(pipelines, [name for name, _ in entries], *arguments, **options)

    def _tensor(self, index: int, batch: TensorListCPU, device_id: int | None) -> Any:
        name = self.output_map[index]
        if batch.dtype in (UINT16, UINT32, UINT64):  # Paddle would take uint16 for bfloat16.
            raise TypeError(f"Paddle has no {batch.dtype.name}; cast the output {name!r}")
        levels = self.normalized_map[name]
        array, lengths = _sequences(batch, levels) if levels else (batch.as_array(), [])
        place = _place(batch, device_id)
        shares_memory = isinstance(place, paddle.CPUPlace)
        tensor = paddle.framework.core.LoDTensor()
        tensor.set(array, place, shares_memory)
        tensor.set_recursive_sequence_lengths(lengths)
        return tensor


class DALIClassificationIterator(ClassificationIterator, DALIGenericIterator):
    """A `DALIGenericIterator` whose two outputs are named ``data`` and ``label``."""
