"""Portable vector operations: generic LLVM, which compiles for AVX-512, AVX2 and NEON alike."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import DTypeLike

from dalilite._jit.fragments import fragment
from dalilite._jit.target import IS_WIDE, LANES, VECTOR_REGISTER
from dalilite._jit.values import BUILDER, Pointer, Value, align, call, constant, llvm_type


def _suffix(value: Value) -> str:
    """How the names of LLVM's operations spell a type."""
    element = f"{'f' if value.dtype in (np.float32, np.float64) else 'i'}{8 * value.dtype.itemsize}"
    return f"v{value.lanes}{element}" if value.lanes else element


def intrinsic(name: str, *operands: Value) -> Value:
    """One of LLVM's operations whose result has the type of its operands, such as ``"sqrt"``."""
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


def _partly(count: Value, lanes: int, whole: Callable[[], Any], masked: Callable[..., Any]) -> Any:
    """Emit `masked` for the first `count` lanes; where masks are slow, `whole` if that is all."""
    mask = (counting(np.int32, lanes) < minimum(count, lanes)).ir
    if IS_WIDE:
        return masked(mask)
    builder, results = BUILDER.get(), []
    emitters: list[Callable[[], Any]] = [whole, lambda: masked(mask)]
    with builder.if_else((count >= lanes).ir, likely=True) as branches:
        for branch, emit in zip(branches, emitters, strict=True):
            with branch:
                results.append((emit(), builder.block))
    if results[0][0] is None:
        return None
    merged = builder.phi(results[0][0].type)
    for result in results:
        merged.add_incoming(*result)
    return merged


def _masked(name: str, result: Any, vector: Value, place: Pointer, *operands: Any) -> Any:
    typed = BUILDER.get().bitcast(place.ir, vector.ir.type.as_pointer())
    before = [] if name == "load" else [vector.ir]
    symbol = f"llvm.masked.{name}.{_suffix(vector)}.p0"
    return call(symbol, result, *before, typed, ir.IntType(32)(1), *operands)


@fragment
def load_first(source: Pointer, count: Value, lanes: int) -> Value:
    """Read at most `count` elements, and no memory past them. The other lanes are 0."""
    rest = Value(llvm_type(source.dtype, lanes)(None), source.dtype)

    def masked(mask: Any) -> Any:
        return _masked("load", rest.ir.type, rest, source, mask, rest.ir)

    return Value(_partly(count, lanes, lambda: source.load(lanes).ir, masked), source.dtype)


@fragment
def store_first(target: Pointer, value: Value, count: Value) -> None:
    """Write at most the first `count` lanes."""

    def masked(mask: Any) -> None:
        _masked("store", ir.VoidType(), value, target, mask)

    _partly(count, value.lanes or 1, lambda: target.store(value), masked)


def where(condition: Value, chosen: Value | float, otherwise: Value | float) -> Value:
    """Choose lane by lane, without a branch."""
    left, right = align(chosen, otherwise)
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
    return intrinsic("fmuladd", value, align(value, factor)[1], align(value, addend)[1])


def round_to_even(value: Value) -> Value:
    """The nearest whole number, as a float; halves go to the even one."""
    return intrinsic("rint", value)


def floor(value: Value) -> Value:
    """The largest whole number that is not greater, as a float."""
    return intrinsic("floor", value)


def round_away(value: Value) -> Value:
    """The nearest whole number, as a float; halves go away from zero."""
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
    builder, result = BUILDER.get(), vector.ir
    for index in range(vector.lanes or 1):
        chosen = builder.extract_element(vector.ir, lane(indices, index).ir)
        result = builder.insert_element(result, chosen, ir.IntType(32)(index))
    return Value(result, vector.dtype)


def interleave(vectors: Sequence[Value]) -> Value:
    """``a0 b0 c0 a1 b1 c1 ...`` from ``a``, ``b`` and ``c``."""
    count, lanes = len(vectors), vectors[0].lanes or 1
    return shuffle(vectors, [part * lanes + at for at in range(lanes) for part in range(count)])


def deinterleave(vector: Value, count: int) -> list[Value]:
    """The inverse of `interleave`."""
    return [shuffle([vector], range(part, vector.lanes or 1, count)) for part in range(count)]


def transpose(rows: Sequence[Value]) -> list[Value]:
    """Transpose each square of ``len(rows)`` lanes, a power of two, in place along the rows."""
    rows, lanes = list(rows), rows[0].lanes or 1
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
