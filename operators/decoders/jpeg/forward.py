"""From pixels to quantized coefficients (T.81 A.3), with libjpeg's rounding."""

from collections.abc import Sequence

import numpy as np

from dalilite._jit import Pointer, Value, fragment
from dalilite._jit.fixed import madd_pairs, narrow, zip_segments
from dalilite._jit.values import constant
from dalilite._jit.vector import (
    counting,
    deinterleave,
    intrinsic,
    round_to_even,
    shuffle,
    transpose,
)

from .idct import CONSTANT_BITS, MATRIX, PASS_BITS

PIXELS = 16
"""How many pixels of a row are handled at once: those of two blocks."""

_TO_YCBCR = [0.299, 0.587, 0.114], [-0.16874, -0.33126, 0.5], [0.5, -0.41869, -0.08131]
_ONE = 1 << 16
_OFFSETS = _ONE // 2 - 128 * _ONE, _ONE // 2 - 1, _ONE // 2 - 1
"""For each component, what rounds it and centres it on 0."""


def _to_ycbcr(pixels: Pointer) -> list[Value]:
    red, green, blue = (one.astype(np.int32) for one in deinterleave(pixels.load(3 * PIXELS), 3))
    weights = np.rint(np.array(_TO_YCBCR) * _ONE).astype(int).tolist()
    return [
        (red * from_red + green * from_green + blue * from_blue + offset) >> 16
        for (from_red, from_green, from_blue), offset in zip(weights, _OFFSETS, strict=True)
    ]


@fragment
def split_colour(luma: Pointer, chroma: Pointer, stride: Value, lines: list[Pointer]) -> None:
    """Turn `PIXELS` RGB pixels of two lines into int16 samples, with chroma at half the resolution.

    The second row of luma lies `stride` after the first, and red chroma half of that after blue.
    """
    upper, lower = map(_to_ycbcr, lines)
    luma.store(upper[0].astype(np.int16))
    (luma + stride).store(lower[0].astype(np.int16))
    # The bias alternates, so that rounding does not drift in one direction.
    bias = (counting(np.int32, PIXELS // 2) & 1) + 1
    for component, target in (1, chroma), (2, chroma + (stride >> 1)):
        left, right = deinterleave(upper[component] + lower[component], 2)
        target.store(((left + right + bias) >> 2).astype(np.int16))


def _pass(samples: Sequence[Value], shift: int) -> list[list[Value]]:
    """The 8 frequencies of 8 int16 vectors, divided by ``2**shift``, as inputs for `narrow`."""
    # Even frequencies weigh mirrored samples alike, and odd ones with opposite signs.
    sums = [samples[at] + samples[7 - at] for at in range(4)]
    differences = [samples[at] - samples[7 - at] for at in range(4)]
    pairs_by_parity = [
        list(zip(zip_segments(*four[:2]), zip_segments(*four[2:]), strict=True))
        for four in (sums, differences)
    ]
    half = 1 << (shift - 1)
    return [
        [
            (madd_pairs(outer, weights[:2]) + madd_pairs(inner, weights[2:]) + half) >> shift
            for outer, inner in pairs_by_parity[frequency % 2]
        ]
        for frequency, weights in enumerate(MATRIX.T.tolist())
    ]


def _quantize(coefficients: Value, reciprocals: Pointer) -> Value:
    """Divide four int32 coefficients of each of two blocks by their steps (A.3.4)."""
    factors = shuffle([reciprocals.load(4)], [0, 1, 2, 3] * 2)
    real = coefficients.astype(np.float32)
    # The quarter settles ties away from zero, whichever way the product is rounded.
    nudge = intrinsic("copysign", constant(0.25, np.float32, 8), real)
    return round_to_even((real + nudge) * factors).astype(np.int32)


@fragment
def forward_dct(target: Pointer, plane: Pointer, stride: Value, reciprocals: Pointer) -> None:
    """Turn the samples of two neighbouring blocks into 64 int16 coefficients each, row by row.

    The passes multiply by 8, so `reciprocals` are those of 8 times each quantization step.
    """
    columns = transpose([(plane + stride * y).load(PIXELS) for y in range(8)])
    rows = transpose([narrow(*halves) for halves in _pass(columns, CONSTANT_BITS - PASS_BITS)])
    for y, (left, right) in enumerate(_pass(rows, CONSTANT_BITS + PASS_BITS)):
        row = reciprocals + 8 * y
        both_blocks = narrow(_quantize(left, row), _quantize(right, row + 4))
        for block in range(2):
            own_lanes = range(8 * block, 8 * block + 8)
            (target + 64 * block + 8 * y).store(shuffle([both_blocks], own_lanes))
