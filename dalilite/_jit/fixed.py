"""16-bit fixed-point arithmetic, on vectors of 32 bytes or of `WORDS` lanes.

Each operation is one x86 instruction, which LLVM does not reliably find in the portable form. Like
those instructions, packing and shuffling work on each *segment* of 16 bytes apart.
"""

from collections.abc import Sequence

import numpy as np
from llvmlite import ir
from numpy.typing import DTypeLike

from dalilite._jit.target import HAS_WIDE_WORDS, VECTOR_REGISTER
from dalilite._jit.values import Value, call, constant, llvm_type
from dalilite._jit.vector import clip, deinterleave, shuffle

WORDS = 32 if HAS_WIDE_WORDS else 16
"""How many int16 values a kernel should work on at once."""

_SEGMENT_BYTES = 16


def _x86(avx2: str, avx512: str, dtype: DTypeLike, left: Value, right: Value) -> Value:
    """Call the intrinsic `avx2` on vectors of 32 bytes, or `avx512` on those of 64."""
    size = (left.lanes or 1) * left.dtype.itemsize
    name = f"llvm.x86.avx2.{avx2}" if size == 32 else f"llvm.x86.avx512.{avx512}.512"
    result = llvm_type(np.dtype(dtype), size // np.dtype(dtype).itemsize)
    return Value(call(name, result, left.ir, right.ir), dtype)


def madd_pairs(pairs: Value, weights: Sequence[int] | Value) -> Value:
    """Multiply int16 lanes by weights, and add each two neighbouring products as int32.

    `weights` is a vector, or two numbers that are repeated for each pair.
    """
    if not isinstance(weights, Value):
        repeated = ir.Constant(pairs.ir.type, list(weights) * ((pairs.lanes or 1) // 2))
        weights = Value(repeated, np.int16)
    if VECTOR_REGISTER:
        return _x86("pmadd.wd", "pmaddw.d", np.int32, pairs, weights)
    first, second = deinterleave(pairs.astype(np.int32) * weights.astype(np.int32), 2)
    return first + second


def scale(words: Value, factor: float) -> Value:
    """Multiply int16 lanes by a factor between -1 and 1, in Q15 format. Ties round up."""
    weight = constant(round(factor * (1 << 15)), np.int16, words.lanes)
    if VECTOR_REGISTER:
        return _x86("pmul.hr.sw", "pmul.hr.sw", np.int16, words, weight)
    product = words.astype(np.int32) * weight.astype(np.int32)
    return ((product + (1 << 14)) >> 15).astype(np.int16)


def narrow(left: Value, right: Value) -> Value:
    """int32 as int16, or int16 as uint8, saturating.

    Each segment of the result has that segment of `left`, and then that segment of `right`.
    """
    is_int32 = left.dtype == np.int32
    dtype = np.int16 if is_int32 else np.uint8
    if VECTOR_REGISTER:
        name = "packssdw" if is_int32 else "packuswb"
        return _x86(name, name, dtype, left, right)
    both = shuffle_segments(left, right, range(2 * _segment_lanes(left)))
    limits = np.iinfo(dtype)
    return clip(both, limits.min, limits.max).astype(dtype)


def _segment_lanes(vector: Value) -> int:
    return _SEGMENT_BYTES // vector.dtype.itemsize


def shuffle_segments(left: Value, right: Value, picks: Sequence[int]) -> Value:
    """Shuffle the first segments of two vectors, and all their other segments in the same way.

    `picks` index the segment of `left` and the segment of `right`, laid end to end.
    """
    lanes = left.lanes or 1
    size = _segment_lanes(left)
    firsts = [at if at < size else at - size + lanes for at in picks]
    return shuffle([left, right], [start + at for start in range(0, lanes, size) for at in firsts])


def zip_segments(left: Value, right: Value) -> list[Value]:
    """Interleave two vectors within each segment, in the order that `narrow` undoes."""
    size = _segment_lanes(left)
    zipped = [side + at for at in range(size) for side in (0, size)]
    return [shuffle_segments(left, right, picks) for picks in (zipped[:size], zipped[size:])]
