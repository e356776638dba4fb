"""From pixels to quantized coefficients, with libjpeg's rounding."""

from collections.abc import Sequence

import numpy as np

from dalilite._jit import Pointer, Value, fragment
from dalilite._jit.fixed import WORDS, madd_pairs, narrow, zip_halves
from dalilite._jit.values import constant
from dalilite._jit.vector import (
    counting,
    deinterleave,
    intrinsic,
    round_to_even,
    shuffle,
    transpose,
)

from .idct import EXTRA, MATRIX, PRECISION

_TO_YCBCR = [0.299, 0.587, 0.114], [-0.16874, -0.33126, 0.5], [0.5, -0.41869, -0.08131]


def _ycbcr(pixels: Pointer) -> list[Value]:
    """Each centred on 0."""
    red, green, blue = (one.astype(np.int32) for one in deinterleave(pixels.load(3 * WORDS), 3))
    weights = np.rint(np.array(_TO_YCBCR) * 65536).astype(int).tolist()
    return [
        red * r + green * g + blue * b + offset >> 16
        for (r, g, b), offset in zip(weights, [32768 - (128 << 16), 32767, 32767], strict=True)
    ]


@fragment
def split_colour(luma: Pointer, chroma: Pointer, stride: Value, lines: list[Pointer]) -> None:
    """Turn `WORDS` RGB pixels of two lines into int16 luma, and half as many of blue and red.

    Red lies half a `stride` after blue.
    """
    top, bottom = map(_ycbcr, lines)
    luma.store(top[0].astype(np.int16))
    (luma + stride).store(bottom[0].astype(np.int16))
    for at, target in (1, chroma), (2, chroma + (stride >> 1)):
        left, right = deinterleave(top[at] + bottom[at], 2)
        bias = (counting(np.int32, WORDS // 2) & 1) + 1
        target.store((left + right + bias >> 2).astype(np.int16))


def _transform(x: Sequence[Value], shift: int) -> list[list[Value]]:
    """One 8-point pass across eight vectors. Each result is the two inputs of `narrow`."""
    sums, differences = (
        [x[at] + x[7 - at] for at in range(4)],
        [x[at] - x[7 - at] for at in range(4)],
    )
    pairs = [(zip_halves(*one[:2]), zip_halves(*one[2:])) for one in (sums, differences)]
    return [
        [
            madd_pairs(outer, weights[:2]) + madd_pairs(inner, weights[2:]) + (1 << shift - 1)
            >> shift
            for outer, inner in zip(*pairs[frequency % 2], strict=True)
        ]
        for frequency, weights in enumerate(MATRIX.T.tolist())
    ]


@fragment
def forward_dct(target: Pointer, plane: Pointer, stride: Value, reciprocals: Pointer) -> None:
    """Turn two neighbouring blocks into twice 64 int16 coefficients, row by row.

    `reciprocals` are those of 8 times each coefficient's quantization step.
    """
    columns = transpose([(plane + stride * y).load(WORDS) for y in range(8)])
    rows = transpose([narrow(*one) for one in _transform(columns, PRECISION - EXTRA)])
    for y, halves in enumerate(_transform(rows, PRECISION + EXTRA)):
        quantized = []
        for at, half in enumerate(halves):
            factors = shuffle([(reciprocals + 8 * y + 4 * at).load(4)], [0, 1, 2, 3] * 2)
            # The quarter settles ties away from zero, whichever way the product is rounded.
            real = half.astype(np.float32)
            scaled = (real + intrinsic("copysign", constant(0.25, np.float32, 8), real)) * factors
            quantized.append(round_to_even(scaled).astype(np.int32))
        both = narrow(*quantized)
        for block in range(2):
            (target + 64 * block + 8 * y).store(shuffle([both], range(8 * block, 8 * block + 8)))
