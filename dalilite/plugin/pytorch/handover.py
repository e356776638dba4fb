"""Batches as PyTorch's tensors, on their devices."""

import functools
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from dalilite._engine.batches.arrays import Array
from dalilite._engine.execution.interpreter import Outputs
from dalilite._engine.execution.schedule import LastStep
from dalilite._engine.graph.nodes import DataNode
from dalilite._engine.pool.python_jobs import map_on_pool
from dalilite._engine.pool.work import SetUp
from dalilite.plugin.pytorch import cuda
from dalilite.tensors import TensorListCPU
from dalilite.types import CPU_ONLY_DEVICE_ID, NO_TYPE, DALIDataType, to_numpy_type

to_torch_type: dict[DALIDataType, torch.dtype] = {
    one: getattr(torch, np.dtype(to_numpy_type(one)).name)
    for one in DALIDataType
    if one is not NO_TYPE
}


def on_device(array: Any, device: torch.device | None) -> torch.Tensor:
    """An array as a tensor: on the CPU without a copy, and on a GPU without waiting for it."""
    if device is not None and device.type == "cuda":
        return cuda.pinned(array, device).to(device, non_blocking=True)
    tensor = torch.from_numpy(array)
    return tensor if device is None else tensor.to(device)


def marked_device(output: TensorListCPU | DataNode, device_id: int | None) -> torch.device | None:
    """The GPU that an output was marked for, if CUDA is there; by default, the current one."""
    if output.device != "gpu" or device_id == CPU_ONLY_DEVICE_ID or not torch.cuda.is_available():
        return None
    is_named = device_id is not None and device_id >= 0
    return torch.device("cuda", device_id) if is_named else cuda.current_gpu()


def split_into_samples(elements: torch.Tensor, output: TensorListCPU) -> list[torch.Tensor]:
    """A view for each sample of an output, from a tensor of all its elements."""
    parts = elements.split(output.batch.sizes.tolist())
    return [part.view(shape) for part, shape in zip(parts, output.shape(), strict=False)]


def _array(output: TensorListCPU) -> Array:
    """All of an output, so that it reaches a device in one transfer."""
    return output.as_array() if output.is_dense_tensor() else output.batch.flat()


class Handover:
    """Turns a `Loader`'s outputs into tensors. Transfers to a GPU start as each batch is computed.

    The pool's threads add to `_transfers`, and the loop's thread takes from it once a batch's task
    has ended. The transfers of a batch that is dropped go with it.

    Args:
        device: Where all outputs go, if not only the marked ones.
        device_id: The pipeline's.
    """

    def __init__(self, device: torch.device | None, device_id: int | None) -> None:
        self._device = device
        self._device_id = device_id
        self._devices: list[torch.device | None] = []
        self._streams: dict[torch.device, Any] = {}
        self._transfers = weakref.WeakKeyDictionary[TensorListCPU, cuda.Transfer]()

    def __reduce__(self) -> tuple[Any, ...]:
        return Handover, (self._device, self._device_id)

    def aim(self, outputs: Sequence[DataNode]) -> LastStep | None:
        """Choose each output's device for a loop. Returns what sends them ahead to a GPU."""
        device = self._device
        if device is not None and device.type == "cuda" and device.index is None:
            device = torch.device("cuda", torch.cuda.current_device())
        self._devices = [device or marked_device(one, self._device_id) for one in outputs]
        gpus = {one for one in self._devices if one is not None and one.type == "cuda"}
        self._streams |= {gpu: torch.cuda.Stream(gpu) for gpu in gpus - self._streams.keys()}
        streams = [self._streams.get(one) for one in self._devices]
        return functools.partial(self._send_ahead, streams) if gpus else None

    def _send_ahead(self, streams: list[Any], outputs: Outputs) -> SetUp[None]:
        def send(number: int) -> None:
            self._transfers[outputs[number]] = cuda.send(_array(outputs[number]), streams[number])

        # An empty batch gets its type and shape only when it is handed out.
        has_numbers = [len(output) > 0 and not output.batch.is_text for output in outputs]
        numbers = [
            at for at, stream in enumerate(streams) if stream is not None and has_numbers[at]
        ]
        yield from map_on_pool(send, numbers)

    def receive(self, outputs: Outputs) -> list[Any]:
        """For each output a tensor, a list of tensors, or a list of `str`."""
        return [self._received(*pair) for pair in zip(outputs, self._devices, strict=True)]

    def _received(self, output: TensorListCPU, device: torch.device | None) -> Any:
        if output.batch.is_text:
            return output.batch.texts()
        transfer = self._transfers.pop(output, None) if self._streams else None
        if transfer is not None and transfer.tensor.device == device:
            tensor = transfer.received()
        else:  # It is for the CPU, or was prefetched before this loop's devices were known.
            tensor = on_device(_array(output), device)
        return tensor if output.is_dense_tensor() else split_into_samples(tensor, output)


def feed_ndarray(dali_tensor: Any, arr: torch.Tensor, cuda_stream: object = None) -> torch.Tensor:
    """Copy a sample or a uniform batch into a tensor of its shape and type, and return that."""
    source = torch.from_numpy(np.asarray(dali_tensor))
    if (source.shape, source.dtype) != (arr.shape, arr.dtype):
        raise ValueError(
            f"expected a tensor of {source.dtype} and shape {tuple(source.shape)}, got {arr.dtype} "
            f"and {tuple(arr.shape)}"
        )
    return arr.copy_(source)
