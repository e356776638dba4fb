"""16-bit fixed-point arithmetic, on vectors of 32 bytes.

Each operation is one AVX2 instruction, which LLVM does not reliably find in the portable form. Like
those instructions, packing and shuffling work on each 16-byte half of a vector apart.
"""

from collections.abc import Sequence

import numpy as np
from llvmlite import ir
from numpy.typing import DTypeLike

from dalilite._jit.target import VECTOR_REGISTER
from dalilite._jit.values import Value, call, constant, llvm_type
from dalilite._jit.vector import clip, deinterleave, shuffle

WORDS = 16
"""The int16 lanes of a vector."""


def _x86(name: str, dtype: DTypeLike, left: Value, right: Value) -> Value:
    result = llvm_type(np.dtype(dtype), 2 * WORDS // np.dtype(dtype).itemsize)
    return Value(call(f"llvm.x86.avx2.{name}", result, left.ir, right.ir), dtype)


def madd_pairs(pairs: Value, weights: Sequence[int] | Value) -> Value:
    """Multiply int16 lanes by weights, and add each two neighbouring products as int32.

    `weights` is a vector, or two numbers that are repeated for each pair.
    """
    if not isinstance(weights, Value):
        repeated = ir.Constant(pairs.ir.type, list(weights) * (WORDS // 2))
        weights = Value(repeated, np.int16)
    if VECTOR_REGISTER:
        return _x86("pmadd.wd", np.int32, pairs, weights)
    first, second = deinterleave(pairs.astype(np.int32) * weights.astype(np.int32), 2)
    return first + second


def scale(words: Value, factor: float) -> Value:
    """Multiply int16 lanes by a factor between -1 and 1, in Q15 format. Ties round up."""
    weight = constant(round(factor * (1 << 15)), np.int16, WORDS)
    if VECTOR_REGISTER:
        return _x86("pmul.hr.sw", np.int16, words, weight)
    product = words.astype(np.int32) * weight.astype(np.int32)
    return ((product + (1 << 14)) >> 15).astype(np.int16)


def narrow(left: Value, right: Value) -> Value:
    """int32 as int16, or int16 as uint8, saturating.

    The result has the first half of `left`, the first half of `right`, and then their second
    halves.
    """
    is_int32 = left.dtype == np.int32
    dtype = np.int16 if is_int32 else np.uint8
    if VECTOR_REGISTER:
        return _x86("packssdw" if is_int32 else "packuswb", dtype, left, right)
    lanes = left.lanes or 1
    half = lanes // 2
    order = [start + at for start in (0, lanes, half, lanes + half) for at in range(half)]
    limits = np.iinfo(dtype)
    return clip(shuffle([left, right], order), limits.min, limits.max).astype(dtype)


def by_halves(left: Value, right: Value, lanes: Sequence[int]) -> Value:
    """Shuffle the first halves of two vectors, and their second halves in the same way.

    `lanes` index the half of `left` and the half of `right`, laid end to end.
    """
    half = len(lanes)
    firsts = [at if at < half else at + half for at in lanes]
    return shuffle([left, right], firsts + [at + half for at in firsts])


def zip_halves(left: Value, right: Value) -> list[Value]:
    """Interleave within each half, in the order that `narrow` undoes."""
    half = (left.lanes or 1) // 2
    zipped = [side + at for at in range(half) for side in (0, half)]
    return [by_halves(left, right, zipped[:half]), by_halves(left, right, zipped[half:])]
