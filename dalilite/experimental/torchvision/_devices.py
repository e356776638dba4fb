"""The option ``device``, which DALI adds to torchvision's."""

import inspect
from collections.abc import Callable
from typing import Any, Literal

import torch

from dalilite._engine.graph import schema


def pop_device(
    original: Callable[..., Any], arguments: tuple[Any, ...], options: dict[str, Any]
) -> tuple[tuple[Any, ...], str]:
    """The arguments for torchvision's `original`, and the device: by name, or after those."""
    device = options.pop("device", "cpu")
    if len(arguments) == len(inspect.signature(original).parameters) + 1:
        *own, device = arguments
        arguments = tuple(own)
    return arguments, schema.check("device", Literal["cpu", "gpu"], device)


def placed(image: Any, device: str) -> Any:
    """A result, on the GPU if it is a tensor that was marked for one, and CUDA is there."""
    moves = device == "gpu" and isinstance(image, torch.Tensor) and torch.cuda.is_available()
    return image.cuda() if moves else image
