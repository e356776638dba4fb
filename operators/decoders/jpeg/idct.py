"""The inverse DCT of Loeffler, Ligtenberg and Moschytz, in libjpeg's 13-bit fixed point."""

import functools
import operator
from collections.abc import Sequence

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._jit import Pointer, Value, fragment
from dalilite._jit.fixed import WORDS, by_halves, madd_pairs, narrow, zip_halves
from dalilite._jit.values import constant
from dalilite._jit.vector import shuffle

GROUP = 2
"""How many neighbouring blocks are transformed at once, each in one half of the vectors."""
ROW = 8 * GROUP
_COEFFICIENTS = 8 * ROW
GROUP_SIZE = _COEFFICIENTS + 32
"""The int16 elements of a group: its coefficients, and a spare cache line that is never read."""

PRECISION, EXTRA = 13, 2
_SAFE = 1 << 14
_ORDER = 0, 4, 2, 6, 1, 3, 5, 7
"""Frequencies, in the pairs that are weighed together."""


def _place(y: int, x: int) -> int:
    """A vector has a pair of rows, interleaved, for four of the columns."""
    (pair, second), (side, column) = divmod(_ORDER.index(y), 2), divmod(_ORDER.index(x), 4)
    return (4 * side + pair) * ROW + 2 * column + second


ZIGZAG = sorted(
    ((y, x) for y in range(8) for x in range(8)),
    key=lambda at: (sum(at), at[0] if sum(at) % 2 else at[1]),
)
_zigzag = [_place(y, x) for y, x in ZIGZAG]
NOWHERE = 144
PLACES = np.array([0, *_zigzag, *[_zigzag[-1]] * 79, *[_COEFFICIENTS] * 64], np.uint8)
"""Where zigzag coefficient k - 1 lies in a group's first block. As in libjpeg, a run that
overshoots the block ends on its last coefficient. From `NOWHERE` on, it is the spare line."""


def _fixed(factor: float) -> int:
    return round(factor * (1 << PRECISION))


def _matrix() -> Array:
    """The algorithm's rotations multiplied out, which in integers changes no result."""
    x = np.eye(8, dtype=np.int64)
    rotation = (x[2] + x[6]) * _fixed(0.541196100)
    outer, inner = rotation + x[2] * _fixed(0.765366865), rotation - x[6] * _fixed(1.847759065)
    total, difference = x[0] + x[4] << PRECISION, x[0] - x[4] << PRECISION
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
    return np.add(even, odd)


MATRIX = _matrix()
"""For each of the first four pixels, each frequency's weight. The others mirror them."""
_EVEN, _ODD = MATRIX[:2, _ORDER[:4]].tolist(), MATRIX[:, _ORDER[4:]].tolist()


def _transform(pairs: Sequence[Value], shift: int, offset: int = 0) -> list[Value]:
    """One 8-point pass, from four vectors of pairs, with `offset` added to each result."""
    half = (2 * offset + 1) << shift - 1
    centres = [madd_pairs(pairs[0], one[:2]) + half for one in _EVEN]
    turns = [madd_pairs(pairs[1], one[2:]) for one in _EVEN]
    even = [*map(operator.add, centres, turns), *map(operator.sub, centres[::-1], turns[::-1])]
    odd = [madd_pairs(pairs[2], one[:2]) + madd_pairs(pairs[3], one[2:]) for one in _ODD]
    parts = list(zip(even, odd, strict=True))
    return [(a + b) >> shift for a, b in parts] + [(a - b) >> shift for a, b in reversed(parts)]


def _narrowed(vectors: Sequence[Value]) -> list[Value]:
    return list(map(narrow, vectors[::2], vectors[1::2]))


def _write(target: Pointer, stride: Value, columns: Sequence[Value]) -> None:
    """Store four rows, given as a vector for each column."""
    turned = [4 * x + y for y in range(4) for x in range(4)]
    sides = [by_halves(one, one, turned).view(np.int32) for one in _narrowed(_narrowed(columns))]
    for at, two in enumerate(zip_halves(*sides)):
        for y in range(2):
            row = shuffle([two.view(np.int64)], [y, y + 2])
            (target + stride * (2 * at + y)).store(row.view(np.uint8))


@fragment
def inverse_dct(target: Pointer, stride: Value, group: Pointer, quantization: Pointer) -> Value:
    """Turn a group of int16 coefficients into 8 rows of pixels, and clear it.

    Returns:
        An int16 vector with a bit set in some lane if the values were so large that libjpeg's
        16-bit arithmetic could overflow, which no real image's are.
    """
    places = range(0, _COEFFICIENTS, WORDS)
    given = [(group + at).load(WORDS) * (quantization + at).load(WORDS) for at in places]
    group.store(constant(0, np.int16, _COEFFICIENTS))
    sides = [_narrowed(_transform(given[at : at + 4], PRECISION - EXTRA)) for at in (0, 4)]
    for at in 0, 2:
        # Each vector has two pairs of columns for two rows. Regroup them as one pair for four.
        rows = [[one.view(np.int32) for one in side[at : at + 2]] for side in sides]
        pairs = [by_halves(a, b, range(first, 8, 2)) for a, b in rows for first in (0, 1)]
        columns = _transform([one.view(np.int16) for one in pairs], PRECISION + EXTRA + 3, 128)
        _write(target + stride * 2 * at, stride, columns)
    return functools.reduce(operator.or_, (one + _SAFE for side in sides for one in side)) >> 15
