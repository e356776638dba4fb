"""Where DALI programs also find the classes of batches and samples, and control memory."""

import gc

from dalilite._engine.batches.memory import free_idle_blocks
from dalilite._unavailable import unavailable
from dalilite.tensors import TensorCPU, TensorGPU, TensorListCPU, TensorListGPU

__all__ = [
    "PreallocateDeviceMemory",
    "PreallocatePinnedMemory",
    "ReleaseUnusedMemory",
    "SetBufferGrowthFactor",
    "SetDeviceBufferGrowthFactor",
    "SetHostBufferGrowthFactor",
    "SetHostBufferShrinkThreshold",
    "TensorCPU",
    "TensorGPU",
    "TensorListCPU",
    "TensorListGPU",
]


def ReleaseUnusedMemory() -> None:
    """Free the pipelines that were dropped, and the buffers that the others keep for reuse."""
    gc.collect()
    free_idle_blocks()


_HOST = "buffers are sized for each batch; remove the call, or use backend.ReleaseUnusedMemory"
_DEVICE = "it computes in the host's ordinary memory; remove the call"

SetBufferGrowthFactor = unavailable("SetBufferGrowthFactor", _HOST)
SetHostBufferGrowthFactor = unavailable("SetHostBufferGrowthFactor", _HOST)
SetHostBufferShrinkThreshold = unavailable("SetHostBufferShrinkThreshold", _HOST)
SetDeviceBufferGrowthFactor = unavailable("SetDeviceBufferGrowthFactor", _DEVICE)
PreallocateDeviceMemory = unavailable("PreallocateDeviceMemory", _DEVICE)
PreallocatePinnedMemory = unavailable("PreallocatePinnedMemory", _DEVICE)
