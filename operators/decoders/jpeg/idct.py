"""The inverse DCT of Loeffler, Ligtenberg and Moschytz, in libjpeg's 13-bit fixed point."""

import functools
import operator
from collections.abc import Sequence

import numpy as np

from dalilite.jit import Pointer, Value, fragment
from dalilite.jit.values import constant
from dalilite.jit.vector import clip, shuffle, transpose

GROUP = 2
"""How many neighbouring blocks are transformed at once. Their rows lie side by side."""
ROW = 8 * GROUP
_COEFFICIENTS = 8 * ROW
GROUP_SIZE = _COEFFICIENTS + 32
"""The int16 elements of a group: its coefficients, and a spare cache line that is never read."""

_PRECISION, _EXTRA = 13, 2
_SAFE = 1 << 14

_diagonals = sorted(
    ((y, x) for y in range(8) for x in range(8)),
    key=lambda at: (sum(at), at[0] if sum(at) % 2 else at[1]),
)
_zigzag = [y * ROW + x for y, x in _diagonals]
NOWHERE = 144
PLACES = np.array([0, *_zigzag, *[_zigzag[-1]] * 79, *[_COEFFICIENTS] * 64], np.uint8)
"""Where zigzag coefficient k - 1 lies in a group's first block. As in libjpeg, a run that
overshoots the block ends on its last coefficient. From `NOWHERE` on, it is the spare line."""


def _fixed(factor: float) -> int:
    return round(factor * (1 << _PRECISION))


def _transform(x: Sequence[Value], shift: int, offset: int = 0) -> list[Value]:
    """One 8-point pass, across eight vectors, with `offset` added to each result."""
    rotation = (x[2] + x[6]) * _fixed(0.541196100)
    inner = rotation - x[6] * _fixed(1.847759065)
    outer = rotation + x[2] * _fixed(0.765366865)
    half = (2 * offset + 1) << shift - 1
    total, difference = ((x[0] + x[4]) << _PRECISION) + half, ((x[0] - x[4]) << _PRECISION) + half
    even = [total + outer, difference + inner, difference - inner, total - outer]

    common = (x[7] + x[3] + x[5] + x[1]) * _fixed(1.175875602)
    z71 = (x[7] + x[1]) * -_fixed(0.899976223)
    z53 = (x[5] + x[3]) * -_fixed(2.562915447)
    z73 = common - (x[7] + x[3]) * _fixed(1.961570560)
    z51 = common - (x[5] + x[1]) * _fixed(0.390180644)
    odd = [
        x[1] * _fixed(1.501321110) + z71 + z51,
        x[3] * _fixed(3.072711026) + z53 + z73,
        x[5] * _fixed(2.053119869) + z53 + z51,
        x[7] * _fixed(0.298631336) + z71 + z73,
    ]
    pairs = list(zip(even, odd, strict=True))
    return [(a + b) >> shift for a, b in pairs] + [(a - b) >> shift for a, b in reversed(pairs)]


@fragment
def inverse_dct(target: Pointer, stride: Value, group: Pointer, quantization: Pointer) -> Value:
    """Turn a group of int16 coefficients into 8 rows of pixels, and clear it.

    Returns:
        A vector with a bit set in some lane if the values were so large that libjpeg's 16-bit
        arithmetic could overflow, which no real image's are.
    """
    rows = []
    for offset in range(0, _COEFFICIENTS, ROW):
        product = (group + offset).load(ROW) * (quantization + offset).load(ROW)
        rows.append(product.astype(np.int32))
    group.store(constant(0, np.int16, _COEFFICIENTS))
    halfway = _transform(rows, _PRECISION - _EXTRA)
    columns = _transform(transpose(halfway), _PRECISION + _EXTRA + 3, 128)
    # With four pixels packed in each lane, one shuffle does for the second transposition.
    packed = [clip(column, 0, 255) << 8 * (x % 4) for x, column in enumerate(columns)]
    halves = [functools.reduce(operator.or_, packed[x : x + 4]) for x in (0, 4)]
    order = [
        half * ROW + 8 * block + y for y in range(8) for block in range(GROUP) for half in (0, 1)
    ]
    pixels = shuffle(halves, order)
    for y in range(8):
        row = shuffle([pixels], range(2 * GROUP * y, 2 * GROUP * (y + 1)))
        (target + stride * y).store(row.view(np.uint8))
    return functools.reduce(operator.or_, (row + _SAFE for row in halfway)) & -2 * _SAFE
