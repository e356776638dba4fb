"""Dequantization and the inverse DCT (T.81 A.3), with the rounding of libjpeg's `jidctint.c`.

That is the algorithm of Loeffler, Ligtenberg and Moschytz in 13-bit fixed point: one pass down the
columns of a block, and one along its rows. Each pass is a matrix product, and x86 multiplies and
adds pairs of int16, so the inputs of a pass are kept as pairs of frequencies.

`GROUP` blocks are transformed at once, each in its own segment of the vectors.

A *reduced* transform gives 4, 2 or 1 samples a side, each the mean of those that it stands for. Its
rounding is that of `jidctred.c`.
"""

import functools
import operator
from collections.abc import Sequence

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._jit import Pointer, Value, fragment
from dalilite._jit.fixed import WORDS, madd_pairs, narrow, shuffle_segments, zip_segments
from dalilite._jit.machine import pointer
from dalilite._jit.target import HAS_WIDE_WORDS
from dalilite._jit.vector import shuffle

GROUP = WORDS // 8

ZIGZAG = sorted(
    ((y, x) for y in range(8) for x in range(8)),
    key=lambda at: (sum(at), at[0] if sum(at) % 2 else at[1]),
)
"""The row and the column of each coefficient, in the order in which they are coded (figure A.6)."""

CONSTANT_BITS = 13
"""The fractional bits of the weights."""
PASS_BITS = 2
"""The fractional bits that the values keep between the two passes."""

_LEVEL_SHIFT = 128
_SAFE_BITS = 14
"""libjpeg-turbo adds values of the first pass in 16 bits, which is safe up to this magnitude."""

_PAIRED = 0, 4, 2, 6, 1, 3, 5, 7
"""The frequencies of a pass, in the pairs that are weighed together."""

_FIRST_PASS_INPUTS = [
    [ZIGZAG.index((y, x)) for x in _PAIRED[side : side + 4] for y in _PAIRED[pair : pair + 2]]
    for side in (0, 4)
    for pair in (0, 2, 4, 6)
]
"""The coefficients in each of a block's 8 segments: one pair of rows, for four of the columns."""

QUANTIZATION_ORDER = np.ravel(_FIRST_PASS_INPUTS if HAS_WIDE_WORDS else range(64))
"""The coefficients, by their number in zigzag order, whose steps `inverse_dct` takes in turn."""


def _fixed(factor: float) -> int:
    return round(factor * (1 << CONSTANT_BITS))


def _matrix() -> Array:
    """The algorithm's rotations multiplied out, which in integers changes no result."""
    x = np.eye(8, dtype=np.int64)  # x[u] stands for the coefficient of frequency u.
    total = (x[0] + x[4]) << CONSTANT_BITS
    difference = (x[0] - x[4]) << CONSTANT_BITS
    rotation = (x[2] + x[6]) * _fixed(0.541196100)
    outer = rotation + x[2] * _fixed(0.765366865)
    inner = rotation - x[6] * _fixed(1.847759065)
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
"""Each frequency's weight in samples 0 to 3. In samples 7 to 4, odd frequencies change sign."""
_WEIGHTS = MATRIX[:, _PAIRED].reshape(4, 4, 2).tolist()
"""The same, by sample and by pair."""


def _pass(pairs: Sequence[Value], shift: int, offset: int = 0) -> list[Value]:
    """The 8 int32 samples for four `_PAIRED` vectors: divided by ``2**shift``, plus `offset`."""

    def term(sample: int, pair: int) -> Value:
        return madd_pairs(pairs[pair], _WEIGHTS[sample][pair])

    rounding = (offset << shift) + (1 << (shift - 1))
    # The even frequencies are symmetric once more: samples 3 and 2 mirror samples 0 and 1.
    from_0_and_4 = [term(sample, 0) + rounding for sample in (0, 1)]
    from_2_and_6 = [term(sample, 1) for sample in (0, 1)]
    even = [from_0_and_4[sample] + from_2_and_6[sample] for sample in (0, 1)]
    even += [from_0_and_4[sample] - from_2_and_6[sample] for sample in (1, 0)]
    odd = [term(sample, 2) + term(sample, 3) for sample in range(4)]
    samples = [even[sample] + odd[sample] for sample in (0, 1, 2, 3)]
    samples += [even[sample] - odd[sample] for sample in (3, 2, 1, 0)]
    return [sample >> shift for sample in samples]


def _reduced_pass(pairs: Sequence[Value], side: int, shift: int, offset: int = 0) -> list[Value]:
    """As `_pass`, for a `side` under 8. Its samples are repeated to make four."""
    merged = 8 // side
    angles = np.outer(np.arange(8) + 0.5, _PAIRED) * np.pi / 8
    sums = (np.sqrt(2) * np.cos(angles)).reshape(side, merged, 4, 2).sum(axis=1)
    weights = np.rint(sums * (1 << CONSTANT_BITS)).astype(int).tolist()
    extra_bits = merged.bit_length() - 1  # A sum of `merged` samples has them, over their mean.
    shift += extra_bits

    # Frequency 4 cancels, and the weight of frequency 0 would not fit an int16.
    level = madd_pairs(pairs[0], (1 << CONSTANT_BITS, 0)) << extra_bits
    level += (offset << shift) + (1 << (shift - 1))
    samples = [level] * side
    for sample in range(side // 2):
        even = level + madd_pairs(pairs[1], weights[sample][1])
        odd = madd_pairs(pairs[2], weights[sample][2]) + madd_pairs(pairs[3], weights[sample][3])
        samples[sample] = even + odd
        samples[-1 - sample] = even - odd
    return [sample >> shift for sample in samples] * (4 // side)


def _narrowed(vectors: Sequence[Value]) -> list[Value]:
    """Half as many vectors, of half as wide a type."""
    return list(map(narrow, vectors[::2], vectors[1::2]))


def _gather_segments(blocks: Sequence[Value]) -> list[Value]:
    """Vector n has segment n of each block."""
    picks = [64 * block + at for block in range(GROUP) for at in range(8)]
    return [shuffle(blocks, [8 * segment + at for at in picks]) for segment in range(8)]


def _pick(segments: Sequence[Value], wanted: Sequence[int]) -> Value:
    """Eight coefficients of each block, from `_gather_segments`. They lie in several segments."""
    first_source, *other_sources = sorted({k // 8 for k in wanted})
    picked = segments[first_source]
    kept = [k % 8 for k in wanted]
    for source in other_sources:
        picks = [8 + k % 8 if k // 8 == source else kept[at] for at, k in enumerate(wanted)]
        picked = shuffle_segments(picked, segments[source], picks)
        kept = list(range(8))
    return picked


def _dequantized_inputs(blocks: Sequence[Value], steps: Value) -> list[Value]:
    """The `_FIRST_PASS_INPUTS` of some blocks, with `steps` in `QUANTIZATION_ORDER`."""
    if HAS_WIDE_WORDS:  # Two instructions put a whole block into any order.
        order = QUANTIZATION_ORDER.tolist()
        return _gather_segments([shuffle([block], order) * steps for block in blocks])
    segments = _gather_segments([block * steps for block in blocks])
    return [_pick(segments, wanted) for wanted in _FIRST_PASS_INPUTS]


def _store_rows(target: Pointer, stride: Value, columns: Sequence[Value]) -> None:
    """Store four rows of the group's samples, given as an int32 vector for each column."""
    transposing = [4 * x + y for y in range(4) for x in range(4)]
    left, right = (
        shuffle_segments(side, side, transposing).view(np.int32)
        for side in _narrowed(_narrowed(columns))
    )
    for pair, two_rows in enumerate(zip_segments(left, right)):
        for second in (0, 1):
            row = shuffle([two_rows.view(np.int64)], range(second, 2 * GROUP, 2))
            (target + stride * (2 * pair + second)).store(row.view(np.uint8))


def _store_reduced_rows(
    target: Pointer, stride: Value, columns: Sequence[Value], side: int
) -> None:
    """Store `side` rows of the group's samples, given as four int32 vectors, by column."""
    (samples,) = _narrowed(_narrowed(columns))
    for y in range(side):
        picks = [16 * block + 4 * x + y for block in range(GROUP) for x in range(side)]
        (target + stride * y).store(shuffle([samples], picks))


def _second_pass_inputs(by_parity: Sequence[Sequence[Value]], half: int) -> list[Value]:
    """The `_PAIRED` vectors for the upper four rows, or with a `half` of 1 for the lower four."""
    # A vector has two pairs of columns for two rows. The second pass wants one pair for four.
    pairs = []
    for vectors in by_parity:
        upper, lower = (one.view(np.int32) for one in vectors[2 * half : 2 * half + 2])
        pairs += [shuffle_segments(upper, lower, range(pair, 8, 2)) for pair in (0, 1)]
    return [one.view(np.int16) for one in pairs]


@fragment
def inverse_dct(
    target: Pointer, stride: Value, addresses: Pointer, quantization: Pointer, side: int
) -> Value:
    """Turn `GROUP` blocks into `side` rows of uint8 samples, in which they lie next to each other.

    Args:
        target: The first sample.
        stride: The distance between rows.
        addresses: Where each block's 64 int16 coefficients are, in zigzag order.
        quantization: The int16 step of each coefficient, in `QUANTIZATION_ORDER`.
        side: 8, or for a reduced transform 4, 2 or 1.

    Returns:
        An int16 vector that is not all zeros if libjpeg-turbo's 16-bit arithmetic could overflow on
        these blocks, which it does on no real image.
    """
    blocks = [pointer(addresses[index], np.int16).load(64) for index in range(GROUP)]
    inputs = _dequantized_inputs(blocks, quantization.load(64))
    first_shift = CONSTANT_BITS - PASS_BITS
    second_shift = CONSTANT_BITS + PASS_BITS + 3  # Together, the passes also multiply by 8.
    # `by_parity` has, for the columns of even and of odd frequency, vectors with two rows of each.
    if side == 8:
        by_parity = [_narrowed(_pass(inputs[at : at + 4], first_shift)) for at in (0, 4)]
        for half in (0, 1):
            columns = _pass(_second_pass_inputs(by_parity, half), second_shift, _LEVEL_SHIFT)
            _store_rows(target + stride * (4 * half), stride, columns)
    else:
        passed = [_reduced_pass(inputs[at : at + 4], side, first_shift) for at in (0, 4)]
        by_parity = [_narrowed(rows) for rows in passed]
        columns = _reduced_pass(_second_pass_inputs(by_parity, 0), side, second_shift, _LEVEL_SHIFT)
        _store_reduced_rows(target, stride, columns, side)
    # A safe value is in [-2**14, 2**14). Adding 2**14 leaves the top bit clear for those alone.
    unsigned = (one + (1 << _SAFE_BITS) for vectors in by_parity for one in vectors)
    return functools.reduce(operator.or_, unsigned) >> (_SAFE_BITS + 1)
