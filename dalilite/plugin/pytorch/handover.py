"""Batches as PyTorch's tensors."""

from typing import Any

import numpy as np
import torch

from dalilite.tensors import TensorListCPU
from dalilite.types import CPU_ONLY_DEVICE_ID


def on_device(array: Any, device: torch.device | None) -> torch.Tensor:
    """An array as a tensor: on the CPU without a copy, and on a GPU without waiting for it."""
    tensor = torch.from_numpy(array)
    if device is None or device.type != "cuda":
        return tensor if device is None else tensor.to(device)
    # PyTorch reuses the pinned block only once the copy from it has ended.
    return tensor.pin_memory().to(device, non_blocking=True)


def marked_device(batch: TensorListCPU, device_id: int | None) -> torch.device | None:
    """The GPU that an output was marked for, if CUDA is there; by default, the current one."""
    if batch.device != "gpu" or device_id == CPU_ONLY_DEVICE_ID or not torch.cuda.is_available():
        return None
    is_named = device_id is not None and device_id >= 0
    return torch.device("cuda", device_id if is_named else torch.cuda.current_device())


def samples(batch: TensorListCPU, device: torch.device | None) -> list[torch.Tensor]:
    """A tensor for each sample. They reach a device in one transfer."""
    parts = on_device(batch.batch.flat(), device).split(batch.batch.sizes.tolist())
    return [part.view(shape) for part, shape in zip(parts, batch.shape(), strict=False)]


def feed_ndarray(dali_tensor: Any, arr: torch.Tensor, cuda_stream: object = None) -> torch.Tensor:
    """Copy a sample or a uniform batch into a tensor of its shape and type, and return that."""
    source = torch.from_numpy(np.asarray(dali_tensor))
    if (source.shape, source.dtype) != (arr.shape, arr.dtype):
        raise ValueError(
            f"expected a tensor of {source.dtype} and shape {tuple(source.shape)}, got {arr.dtype} "
            f"and {tuple(arr.shape)}"
        )
    return arr.copy_(source)
