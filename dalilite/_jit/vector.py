"""Portable vector operations: generic LLVM, which compiles for AVX-512, AVX2 and NEON alike."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import DTypeLike

from dalilite._jit.fragments import fragment
from dalilite._jit.numba_internals import IrType, IrValue
from dalilite._jit.target import IS_WIDE, LANES, VECTOR_REGISTER
from dalilite._jit.values import BUILDER, Pointer, Value, call, constant, llvm_type, unify

_BYTE_ALIGNED = ir.IntType(32)(1)


def _suffix(value: Value) -> str:
    """How the names of LLVM's intrinsics spell a type, such as ``v8f32``."""
    letter = "f" if value.dtype in (np.float32, np.float64) else "i"
    element = f"{letter}{8 * value.dtype.itemsize}"
    return f"v{value.lanes}{element}" if value.lanes else element


def intrinsic(name: str, *operands: Value) -> Value:
    """One of LLVM's intrinsics whose result has the type of its operands, such as ``"sqrt"``."""
    first = operands[0]
    result = call(f"llvm.{name}.{_suffix(first)}", first.ir.type, *(one.ir for one in operands))
    return Value(result, first.dtype)


@fragment
def load(source: Pointer, lanes: int) -> Value:
    """Read `lanes` consecutive elements."""
    return source.load(lanes)


@fragment
def store(target: Pointer, value: Value) -> None:
    """Write a vector to consecutive elements."""
    target.store(value)


@fragment
def zeros(dtype: np.dtype[Any], lanes: int) -> Value:
    """A vector of zeros."""
    return constant(0, dtype, lanes)


def counting(dtype: DTypeLike, lanes: int) -> Value:
    """The vector 0, 1, 2 and so on."""
    return Value(ir.Constant(llvm_type(np.dtype(dtype), lanes), list(range(lanes))), dtype)


def _access_first(
    count: Value, lanes: int, whole: Callable[[], IrValue], masked: Callable[[IrValue], IrValue]
) -> IrValue:
    """Emit a load or a store of the first `count` lanes. Returns the loaded vector, if any.

    Args:
        count: May be more than `lanes`.
        lanes: The vector's length.
        whole: Emits the access to all lanes.
        masked: Emits the access to the lanes of a mask.
    """
    mask = (counting(np.int32, lanes) < minimum(count, lanes)).ir
    if IS_WIDE:
        return masked(mask)
    # Without AVX-512 a masked access is slow, so branch around it for whole vectors.
    builder = BUILDER.get()
    with builder.if_else((count >= lanes).ir, likely=True) as (if_whole, if_partial):
        with if_whole:
            whole_result = whole()
            whole_block = builder.block
        with if_partial:
            masked_result = masked(mask)
            masked_block = builder.block
    if whole_result is None:
        return None
    merged = builder.phi(whole_result.type)
    merged.add_incoming(whole_result, whole_block)
    merged.add_incoming(masked_result, masked_block)
    return merged


def _vector_pointer(place: Pointer, vector_type: IrType) -> IrValue:
    return BUILDER.get().bitcast(place.ir, vector_type.as_pointer())


@fragment
def load_first(source: Pointer, count: Value, lanes: int) -> Value:
    """Read at most `count` elements, and no memory past them. The other lanes are 0."""
    vector_type = llvm_type(source.dtype, lanes)
    zero = Value(vector_type(None), source.dtype)

    def masked(mask: IrValue) -> IrValue:
        place = _vector_pointer(source, vector_type)
        name = f"llvm.masked.load.{_suffix(zero)}.p0"
        return call(name, vector_type, place, _BYTE_ALIGNED, mask, zero.ir)

    return Value(_access_first(count, lanes, lambda: source.load(lanes).ir, masked), source.dtype)


@fragment
def store_first(target: Pointer, value: Value, count: Value) -> None:
    """Write at most the first `count` lanes."""

    def masked(mask: IrValue) -> None:
        place = _vector_pointer(target, value.ir.type)
        name = f"llvm.masked.store.{_suffix(value)}.p0"
        call(name, ir.VoidType(), value.ir, place, _BYTE_ALIGNED, mask)

    _access_first(count, value.lanes or 1, lambda: target.store(value), masked)


def where(condition: Value, chosen: Value | float, otherwise: Value | float) -> Value:
    """Choose lane by lane, without a branch."""
    left, right = unify(chosen, otherwise)
    return Value(BUILDER.get().select(condition.ir, left.ir, right.ir), left.dtype)


def minimum(value: Value, limit: Value | float) -> Value:
    """The smaller of the two; `limit` where `value` is NaN."""
    return where(value < limit, value, limit)


def maximum(value: Value, limit: Value | float) -> Value:
    """The larger of the two; `limit` where `value` is NaN."""
    return where(value > limit, value, limit)


def clip(value: Value, low: float, high: float) -> Value:
    """Limit to ``[low, high]``; NaN becomes `low`."""
    return minimum(maximum(value, low), high)


def clamp(value: Value, low: Value, high: Value) -> Value:
    """Limit to ``[low, high]``; NaN stays."""
    raised = where(value < low, low, value)
    return where(raised > high, high, raised)


def multiply_add(value: Value, factor: Value | float, addend: Value | float) -> Value:
    """``value * factor + addend``, fused where the CPU can."""
    _, factor = unify(value, factor)
    _, addend = unify(value, addend)
    return intrinsic("fmuladd", value, factor, addend)


def round_to_even(value: Value) -> Value:
    """The nearest whole number, as a float; ties go to the even one."""
    return intrinsic("rint", value)


def floor(value: Value) -> Value:
    """The largest whole number that is not greater, as a float."""
    return intrinsic("floor", value)


def round_away(value: Value) -> Value:
    """The nearest whole number, as a float; ties go away from zero."""
    return intrinsic("round", value)


def swap_bytes(value: Value) -> Value:
    """Reverse the byte order of each integer."""
    return intrinsic("bswap", value)


@fragment
def leading_zeros(value: Value) -> Value:
    """How many zero bits an int64 starts with."""
    return Value(call("llvm.ctlz.i64", value.ir.type, value.ir, ir.IntType(1)(0)), np.int64)


def lane(vector: Value, index: int) -> Value:
    """One lane, as a scalar."""
    return Value(BUILDER.get().extract_element(vector.ir, ir.IntType(32)(index)), vector.dtype)


def fold(vector: Value, combine: Callable[[Value, Value], Value]) -> Value:
    """Combine all lanes, a power of two of them, pairwise into a scalar."""
    while (half := (vector.lanes or 1) // 2) > 0:
        vector = combine(shuffle([vector], range(half)), shuffle([vector], range(half, 2 * half)))
    return lane(vector, 0)


def as_bits(mask: Value) -> Value:
    """A boolean vector of 64 lanes as an int64, the first lane lowest."""
    return Value(BUILDER.get().bitcast(mask.ir, ir.IntType(mask.lanes)), np.int64)


def first_true(mask: Value) -> Value:
    """The first true lane of a boolean vector, or its length, as int64."""
    bits = as_bits(mask).ir
    index = call(f"llvm.cttz.i{mask.lanes}", bits.type, bits, ir.IntType(1)(0))
    return Value(BUILDER.get().zext(index, ir.IntType(64)), np.int64)


@fragment
def any_set(vector: Value) -> Value:
    """Whether any lane is not zero."""
    return first_true(vector.differs(0)) < (vector.lanes or 1)


def _shuffle_pair(left: Value, right: Value, lanes: Iterable[int]) -> Value:
    indices = list(lanes)
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(indices)), indices)
    return Value(BUILDER.get().shuffle_vector(left.ir, right.ir, mask), left.dtype)


def shuffle(vectors: Sequence[Value], lanes: Iterable[int]) -> Value:
    """Pick `lanes` from equally long vectors laid end to end."""
    # LLVM shuffles two vectors. Join more in pairs, with the last one twice if it has no partner.
    while len(vectors) > 2:
        padded = [*vectors, vectors[-1]]
        vectors = [
            _shuffle_pair(padded[i], padded[i + 1], range(2 * (padded[i].lanes or 1)))
            for i in range(0, len(vectors), 2)
        ]
    return _shuffle_pair(vectors[0], vectors[-1], lanes)


def permute(vector: Value, indices: Value) -> Value:
    """Pick lanes by int32 numbers that are known only at run time, and must all be in range."""
    if VECTOR_REGISTER and vector.dtype == np.float32 and vector.lanes == LANES:
        # LLVM does not find x86's one instruction for this in the portable form below.
        name = "llvm.x86.avx512.permvar.sf.512" if IS_WIDE else "llvm.x86.avx2.permps"
        return Value(call(name, vector.ir.type, vector.ir, indices.ir), vector.dtype)
    builder = BUILDER.get()
    result = vector.ir
    for index in range(vector.lanes or 1):
        chosen = builder.extract_element(vector.ir, lane(indices, index).ir)
        result = builder.insert_element(result, chosen, ir.IntType(32)(index))
    return Value(result, vector.dtype)


def interleave(vectors: Sequence[Value]) -> Value:
    """``a0 b0 c0 a1 b1 c1 ...`` from ``a``, ``b`` and ``c``."""
    count = len(vectors)
    lanes = vectors[0].lanes or 1
    return shuffle(vectors, [part * lanes + at for at in range(lanes) for part in range(count)])


def deinterleave(vector: Value, count: int) -> list[Value]:
    """The inverse of `interleave`."""
    return [shuffle([vector], range(part, vector.lanes or 1, count)) for part in range(count)]


def transpose(rows: Sequence[Value]) -> list[Value]:
    """Transpose a matrix of `n` vectors, a power of two. Longer rows hold several `n` x `n` blocks.

    Each block is transposed where it stands.
    """
    rows = list(rows)
    lanes = rows[0].lanes or 1
    step = 1
    while step < len(rows):
        # Exchange the off-diagonal blocks of every 2x2 grid of step-by-step blocks.
        upper = [lanes + at - step if at & step else at for at in range(lanes)]
        lower = [lanes + at if at & step else at + step for at in range(lanes)]
        for top in (index for index in range(len(rows)) if not index & step):
            pair = rows[top], rows[top + step]
            rows[top], rows[top + step] = shuffle(pair, upper), shuffle(pair, lower)
        step *= 2
    return rows
