"""torchvision's own functions, with DALI's option ``device``. A single step has nothing to fuse."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torchvision.transforms import functional as v1
from torchvision.transforms import v2

from dalilite.experimental.torchvision._devices import placed, pop_device

__all__ = [
    "center_crop",
    "crop",
    "gaussian_blur",
    "get_dimensions",
    "get_image_size",
    "get_size",
    "horizontal_flip",
    "normalize",
    "pad",
    "pil_to_tensor",
    "resize",
    "resized_crop",
    "rgb_to_grayscale",
    "to_grayscale",
    "to_pil_image",
    "to_tensor",
    "vertical_flip",
]


def _with_device(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def call(*arguments: Any, **options: Any) -> Any:
        arguments, device = pop_device(original, arguments, options)
        return placed(original(*arguments, **options), device)

    return call


center_crop = _with_device(v2.functional.center_crop)
crop = _with_device(v2.functional.crop)
horizontal_flip = _with_device(v2.functional.horizontal_flip)
pad = _with_device(v2.functional.pad)
resize = _with_device(v2.functional.resize)
resized_crop = _with_device(v2.functional.resized_crop)
rgb_to_grayscale = to_grayscale = _with_device(v2.functional.rgb_to_grayscale)
vertical_flip = _with_device(v2.functional.vertical_flip)

get_dimensions = v2.functional.get_dimensions
get_image_size = v1.get_image_size
get_size = v2.functional.get_size
pil_to_tensor = v1.pil_to_tensor
to_pil_image = v1.to_pil_image
to_tensor = v1.to_tensor


@_with_device
def gaussian_blur(
    inpt: Any, kernel_size: int | Sequence[int], sigma: float | Sequence[float] = (0.1, 2.0)
) -> Any:
    """As in DALI, two values of `sigma` are a range to draw from, and not one for each axis."""
    return v2.GaussianBlur(kernel_size, sigma)(inpt)


@_with_device
def normalize(
    input_data: torch.Tensor, mean: Sequence[float], std: Sequence[float], inplace: bool = False
) -> torch.Tensor:
    """As in DALI, it also takes integers, whose values it does not scale first."""
    return v2.functional.normalize(input_data.float(), mean, std, inplace)
