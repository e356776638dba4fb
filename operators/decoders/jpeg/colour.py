"""Chroma upsampling and the conversion of YCbCr to RGB (JFIF, T.871), with libjpeg's rounding."""

import numpy as np

from dalilite._jit import BytePtr, Pointer, Value, fragment, inlined
from dalilite._jit.fixed import WORDS, madd_pairs, narrow, scale, zip_segments
from dalilite._jit.machine import copy
from dalilite._jit.target import PERMUTES_BYTES
from dalilite._jit.vector import interleave, shuffle

PIXELS = 2 * WORDS
"""How many pixels are converted at once. Rows need this much slack on both sides."""


def _blend_rows(near: Pointer, far: Pointer) -> Value:
    """Three parts of the nearer row of chroma, and one of the farther."""
    return near.load(WORDS).astype(np.uint16) * 3 + far.load(WORDS).astype(np.uint16)


@fragment
def _double_width(
    target: Pointer, near: Pointer, far: Pointer, left_bias: Value, right_bias: Value
) -> None:
    centre = _blend_rows(near, far) * 3
    left = (centre + _blend_rows(near - 1, far - 1) + left_bias) >> 4
    right = (centre + _blend_rows(near + 1, far + 1) + right_bias) >> 4
    target.view(np.uint16).store(left | (right << 8))


@fragment
def _keep_width(target: Pointer, near: Pointer, far: Pointer, bias: Value) -> None:
    target.store(((_blend_rows(near, far) + bias) >> 2).astype(np.uint8))


@inlined
def upsample(
    target: BytePtr, near: BytePtr, far: BytePtr, count: int, h_ratio: int, v_ratio: int, y: int
) -> None:
    """Bring `count` chroma samples to the resolution of luma row `y`, by a triangle filter.

    Luma has `h_ratio` times the columns of chroma, and `v_ratio` times its rows. With a `v_ratio`
    of 1, `far` is `near`. With an `h_ratio` of 2, both rows must have their edge samples repeated
    outside the image. The biases alternate, so that rounding does not drift in one direction.
    """
    if h_ratio == 2:
        left_bias, right_bias = (8, 7) if v_ratio == 2 else (4, 8)
        for x in range(0, count, WORDS):
            _double_width(target + 2 * x, near + x, far + x, left_bias, right_bias)
    else:
        for x in range(0, count, WORDS):
            _keep_width(target + x, near + x, far + x, 1 + y % 2)


def _to_rgb(luma: Value, blue: Value, red: Value) -> list[Value]:
    """Convert int16 samples. Whole parts of the factors are added apart, so that the rest fit."""
    blue -= 128
    red -= 128
    # Green is rounded once for both terms, so it takes 32 bits.
    weights = round(-0.34414 * 65536), round((1 - 0.71414) * 65536)
    green = [(madd_pairs(pairs, weights) + 32768) >> 16 for pairs in zip_segments(blue, red)]
    return [
        luma + red + scale(red, 1.402 - 1),
        luma - red + narrow(*green),
        luma + blue + blue + scale(blue, 1.772 - 2),
    ]


_EVEN_ODD_PLACES = [16 * (x // 16) + 8 * (x % 2) + x % 16 // 2 for x in range(PIXELS)]
"""Where each pixel lies after `narrow` has joined the even pixels and the odd ones."""


@fragment
def _store_colour(target: Pointer, planes: list[Pointer], x: Value, is_bgr: int) -> None:
    pairs = [(plane + x).load(PIXELS).view(np.uint16) for plane in planes]
    even = _to_rgb(*((pair & 0xFF).view(np.int16) for pair in pairs))
    odd = _to_rgb(*((pair >> 8).view(np.int16) for pair in pairs))
    channels = list(map(narrow, even, odd))[:: -1 if is_bgr else 1]
    if PERMUTES_BYTES:
        picks = [channel * PIXELS + at for at in _EVEN_ODD_PLACES for channel in range(3)]
        for part in range(0, 3 * PIXELS, PIXELS):
            (target + part).store(shuffle(channels, picks[part : part + PIXELS]))
    else:  # LLVM knows a good way to interleave three vectors, but only in their plain order.
        target.store(interleave([shuffle([one], _EVEN_ODD_PLACES) for one in channels]))


@fragment
def _store_grey(target: Pointer, luma: Pointer) -> None:
    target.store(interleave([luma.load(PIXELS)] * 3))


@inlined
def convert_row(
    target: BytePtr,
    planes: tuple[BytePtr, BytePtr, BytePtr],
    width: int,
    components: int,
    channels: int,
    is_bgr: bool,
) -> None:
    """Write `width` interleaved pixels, but at least `PIXELS`, from the first `components` rows."""
    if channels == 1:
        copy(target, planes[0], width)
        return
    for start in range(0, width, PIXELS):
        x = max(min(start, width - PIXELS), 0)  # The last pixels overlap the ones before.
        if components == 1:
            _store_grey(target + 3 * x, planes[0] + x)
        elif is_bgr:
            _store_colour(target + 3 * x, planes, x, True)
        else:
            _store_colour(target + 3 * x, planes, x, False)
