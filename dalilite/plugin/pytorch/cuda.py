"""Batches on their way to a GPU, without the training thread's time and beside its kernels.

A pool's thread copies a batch to pinned memory, queues the transfer on a stream of our own, and
records an event after it. The training thread makes its stream wait for that event, so no thread
ever blocks. No memory is reused too early:

* The pipeline's buffer has been read in full when `pinned` returns.
* PyTorch's allocator reuses a pinned block only once the copies from it have ended.
* The GPU's memory belongs to our stream, on which it was allocated. `record_stream` keeps it from
  our next transfer until the training stream has done all that was queued when it is freed.
"""

from typing import Any, NamedTuple

import numpy as np
import torch

from dalilite._engine.batches.arrays import Array


def current_gpu() -> torch.device | None:
    """The calling thread's GPU. Each thread has its own choice, and a pool's have made none."""
    return torch.device("cuda", torch.cuda.current_device()) if torch.cuda.is_available() else None


def pinned(array: Array, gpu: torch.device) -> torch.Tensor:
    """A copy in page-locked memory."""
    dtype = torch.from_numpy(np.empty(0, array.dtype)).dtype
    with torch.cuda.device(gpu):  # Or a pool's thread would open a context on GPU 0.
        tensor = torch.empty(array.shape, dtype=dtype, device="cpu", pin_memory=True)
    # PyTorch's own copy would start a team of OpenMP threads beside the pool's.
    np.copyto(tensor.numpy(), array)
    return tensor


class Transfer(NamedTuple):
    """A tensor on a GPU, whose values are there once `event` has passed."""

    tensor: torch.Tensor
    event: Any

    def received(self) -> torch.Tensor:
        """The tensor, safe to use on the calling thread's current stream."""
        stream = torch.cuda.current_stream(self.tensor.device)
        stream.wait_event(self.event)
        self.tensor.record_stream(stream)
        return self.tensor


def send(array: Array, stream: Any) -> Transfer:
    """Start copying an array to a stream's GPU."""
    source = pinned(array, stream.device)
    with torch.cuda.device(stream.device), torch.cuda.stream(stream):
        tensor = source.to(stream.device, non_blocking=True)
        return Transfer(tensor, stream.record_event())
