"""Chroma upsampling and colour conversion, with libjpeg's rounding."""

from typing import Any

import numpy as np

from dalilite._jit import Pointer, Value, fragment, kernel
from dalilite._jit.fixed import WORDS, madd_pairs, narrow, scale, zip_halves
from dalilite._jit.machine import copy
from dalilite._jit.vector import interleave, shuffle, where

STEP = 2 * WORDS
"""Pixels that are handled at once. Rows need this much slack on both sides."""


def _columns(near: Pointer, far: Pointer) -> Value:
    """Chroma three parts from the nearer row and one from the farther, times 4."""
    return near.load(STEP).astype(np.uint16) * 3 + far.load(STEP).astype(np.uint16)


@fragment
def _widen(target: Pointer, near: Pointer, far: Pointer, left: Value, right: Value) -> None:
    centre = _columns(near, far) * 3
    even = (centre + _columns(near - 1, far - 1) + left) >> 4
    odd = (centre + _columns(near + 1, far + 1) + right) >> 4
    target.view(np.uint16).store(even | odd << 8)


@fragment
def _blend(target: Pointer, near: Pointer, far: Pointer, bias: Value) -> None:
    target.store(((_columns(near, far) + bias) >> 2).astype(np.uint8))


@kernel
def upsample(target: Any, near: Any, far: Any, count: int, across: int, down: int, y: int) -> None:
    """Bring `count` chroma values to the resolution of luma row `y`, by a triangle filter.

    `far` is `near` unless chroma is halved vertically. If it is halved across, both rows must
    have their edge values repeated outside the image.
    """
    for x in range(0, count, STEP):
        if across == 2:
            left, right = (8, 7) if down == 2 else (4, 8)
            _widen(target + 2 * x, near + x, far + x, left, right)
        else:
            _blend(target + x, near + x, far + x, 1 + (y & 1))


def _rgb(planes: list[Pointer], x: Value) -> list[Value]:
    """The whole parts of the factors are added apart, so that the rest fit in 16 bits."""
    luma, blue, red = ((plane + x).load(WORDS).astype(np.int16) for plane in planes)
    blue, red = blue - 128, red - 128
    weights = -round(0.34414 * 65536), 65536 - round(0.71414 * 65536)
    green = narrow(*(madd_pairs(one, weights) + 32768 >> 16 for one in zip_halves(blue, red)))
    return [
        luma + red + scale(red, 0.402),
        luma - red + green,
        luma + blue + blue + scale(blue, -0.228),
    ]


@fragment
def _colour(target: Pointer, planes: list[Pointer], x: Value, swap: Value) -> None:
    packed = map(narrow, _rgb(planes, x), _rgb(planes, x + WORDS))
    r, g, b = (shuffle([one.view(np.int64)], [0, 2, 1, 3]).view(np.uint8) for one in packed)
    target.store(interleave([where(swap, b, r), g, where(swap, r, b)]))


@fragment
def _grey(target: Pointer, luma: Pointer) -> None:
    target.store(interleave([luma.load(STEP)] * 3))


@kernel
def convert_row(
    target: Any, planes: Any, width: int, components: int, channels: int, swap: bool
) -> None:
    """Write `width` interleaved pixels, but at least `STEP` of them. `swap` makes them BGR."""
    if channels == 1:
        copy(target, planes[0], width)
        return
    for start in range(0, width, STEP):
        x = max(min(start, width - STEP), 0)
        if components == 3:
            _colour(target + 3 * x, planes, x, swap)
        else:
            _grey(target + 3 * x, planes[0] + x)
