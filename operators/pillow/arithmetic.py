"""For kernels: how each library weighs colours and blends bytes.

Both libraries truncate their results, so the order of the float32 operations decides the last
level. It is theirs here, down to which multiplications are fused with an addition.
"""

from typing import NamedTuple

import numpy as np

from dalilite._jit import LANES, Pointer, Value, fragment
from dalilite._jit.byte_vectors import pick_widened
from dalilite._jit.vector import clip, floor, load_first, multiply_add

_PILLOW_LUMA = 19595, 38470, 7471
"""The weights of red, green and blue by ITU-R BT.601, in units of 2**-16."""

_TORCHVISION_LUMA = 0.2989, 0.587, 0.114


class Library(NamedTuple):
    """A kernel's variant: whether it follows torchvision's tensor kernels, or else Pillow."""

    is_torchvision: bool


def load_rgb(pixels: Pointer, count: Value) -> list[Value]:
    """The red, green and blue of a vector of pixels, as float32. Past `count`, pixels are black."""
    values = load_first(pixels, 3 * count, 3 * LANES)
    planes = (pick_widened(values, range(channel, 3 * LANES, 3)) for channel in range(3))
    return [plane.astype(np.float32) for plane in planes]


def luma(rgb: list[Value], library: Library) -> Value:
    """The grey level of some pixels, as whole float32 numbers."""
    red, green, blue = rgb
    weights = _TORCHVISION_LUMA if library.is_torchvision else _PILLOW_LUMA
    total = multiply_add(blue, weights[2], multiply_add(green, weights[1], red * weights[0]))
    # Pillow's sum stays below 2**24, so float32 holds it exactly.
    return floor(total if library.is_torchvision else (total + 2**15) * 2**-16)


def truncated(levels: Value) -> Value:
    """Floats as uint8, clipped and rounded down."""
    return clip(levels, 0, 255).astype(np.int32).astype(np.uint8)


@fragment
def blended(base: Value, value: Value, factor: Value, library: Library) -> Value:
    """As uint8: what lies `factor` times as far from `base` as `value` does.

    `base` and `value` are float32, and `factor` is one float64.
    """
    if library.is_torchvision:
        base_weight = (1 - factor).astype(np.float32)
        return truncated(multiply_add(base, base_weight, value * factor.astype(np.float32)))
    return truncated(base + (value - base) * factor.astype(np.float32))
