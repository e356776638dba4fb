"""Both loaders under Hugging Face's Accelerate, and so under its `Trainer`.

Accelerate has no hook for other loaders, so two of its names are wrapped once one of ours exists
beside it. For any other loader, both do what they did before.

* `prepare` and `skip_first_batches` take a loader apart, and build PyTorch's own from its parts.
  Its module's name ``DataLoader`` then leads to `_rebuilt`.
* `Accelerator.gather` needs equal batches on all ranks, for which Accelerate repeats samples.
  `Loader` repeats none, so during its loops, `_gather` takes batches of any size.
"""

import sys
from collections.abc import Callable
from typing import Any

import torch


class _Marked(float):
    """A loader's `timeout`, with what Accelerate is to call in place of PyTorch's loader."""

    builder: Callable[..., Any]

    def __reduce__(self) -> tuple[Any, ...]:
        return float, (float(self),)


def marked(timeout: float, builder: Callable[..., Any]) -> float:
    """A `timeout` that leads Accelerate to `builder`. It reads that option, and hands it on."""
    module: Any = sys.modules.get("accelerate.data_loader")
    if module is None:
        return timeout
    if module.DataLoader is torch.utils.data.DataLoader:
        module.DataLoader = _rebuilt
    timeout = _Marked(timeout)
    timeout.builder = builder
    return timeout


def _rebuilt(*arguments: Any, **options: Any) -> Any:
    timeout = options.get("timeout")
    builder = timeout.builder if isinstance(timeout, _Marked) else torch.utils.data.DataLoader
    return builder(*arguments, **options)
