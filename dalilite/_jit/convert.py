"""Conversion between dtypes, as DALI does it, for scalars and vectors."""

from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import DTypeLike

from dalilite._jit.fragments import fragment
from dalilite._jit.target import CONVERTS_HALVES
from dalilite._jit.values import BUILDER, Pointer, Value, constant, llvm_type
from dalilite._jit.vector import clip, maximum, minimum, round_away, round_to_even, where

# On CPUs without instructions for float16, it goes through integer arithmetic, because LLVM's own
# conversions would call a support library.
_EXPONENT_GAP = (127 - 15) << 23
_SMALLEST_NORMAL_HALF = (127 - 14) << 23
_INFINITY = 255 << 23


def _halves(lanes: int | None) -> Any:
    return ir.VectorType(ir.HalfType(), lanes) if lanes else ir.HalfType()


def _from_half(half: Value) -> Value:
    if CONVERTS_HALVES:
        builder, single = BUILDER.get(), np.dtype(np.float32)
        typed = builder.bitcast(half.ir, _halves(half.lanes))
        return Value(builder.fpext(typed, llvm_type(single, half.lanes)), single)
    bits = half.view(np.uint16).astype(np.uint32)
    magnitude = (bits & 0x7FFF) << 13
    # Multiplying by 2**112 rebiases the exponent, and normalizes subnormal halves too.
    finite = (magnitude.view(np.float32) * 2.0**112).view(np.uint32)
    unsigned = where(magnitude >= 0x7C00 << 13, magnitude | _INFINITY, finite)
    return (unsigned | (bits & 0x8000) << 16).view(np.float32)


def _to_half(single: Value, *, ties_to_even: bool = False) -> Value:
    if ties_to_even and CONVERTS_HALVES:
        builder, half = BUILDER.get(), np.dtype(np.float16)
        narrowed = builder.fptrunc(single.ir, _halves(single.lanes))
        return Value(builder.bitcast(narrowed, llvm_type(half, single.lanes)), half)
    bits = single.view(np.uint32)
    magnitude = bits & 0x7FFFFFFF
    bias = (magnitude >> 13 & 1) + 0xFFF if ties_to_even else 0x1000
    normal = minimum((magnitude - _EXPONENT_GAP + bias) >> 13, 0x7C00)
    tiny = minimum(magnitude, _SMALLEST_NORMAL_HALF).view(np.float32)
    rounded = (round_to_even if ties_to_even else round_away)(tiny * 2.0**24)
    subnormal = rounded.astype(np.int32).view(np.uint32)
    unsigned = where(magnitude < _SMALLEST_NORMAL_HALF, subnormal, normal)
    unsigned = where(magnitude > _INFINITY, 0x7E00, unsigned)
    return (unsigned | bits >> 16 & 0x8000).astype(np.uint16).view(np.float16)


def nearest_half(single: Value) -> Value:
    """float32 as float16, rounded as in IEEE arithmetic, and not as in DALI."""
    return _to_half(single, ties_to_even=True)


def _float_to_integer(value: Value, target: np.dtype[Any]) -> Value:
    limits = np.iinfo(target)
    if target.kind == "u" and target.itemsize < 4:
        almost_half = float(np.nextafter(value.dtype.type(0.5), 0))
        return (clip(value, 0, limits.max) + almost_half).astype(np.int32).astype(target)
    whole = round_away(value)
    if limits.min < 0:
        whole = where(whole.equals(whole), whole, 0)
    if target.itemsize < 4:
        return clip(whole, limits.min, limits.max).astype(np.int32).astype(target)
    # The largest integer may have no float of its own, so it is chosen after the conversion.
    too_large = whole >= limits.max + 1
    fitting = maximum(where(too_large, 0, whole), limits.min).astype(target)
    return where(too_large, constant(limits.max, target, value.lanes), fitting)


@fragment
def put(target: Pointer, value: Value) -> None:
    """Write a scalar or a vector, converted to the target's type."""
    target.store(convert(value, target.dtype))


@fragment
def convert(value: Value, dtype: DTypeLike) -> Value:
    """Convert to `dtype`. Halves round away from zero; integers saturate, and take NaN as 0."""
    target = np.dtype(dtype)
    if value.dtype == target:
        return value
    if value.dtype == np.float16:
        value = _from_half(value)
    if target == np.float16:
        return _to_half(value.astype(np.float32))
    if target.kind == "b" and value.dtype.kind == "f":
        value = round_away(value)
    if target.kind in "iu" and value.dtype.kind == "f":
        return _float_to_integer(value, target)
    if target.kind in "iu" and value.dtype.kind in "iu":
        ours, theirs = np.iinfo(value.dtype.name), np.iinfo(target.name)
        value = clip(value, max(ours.min, theirs.min), min(ours.max, theirs.max))
    if target.kind == "f" and value.dtype.itemsize < 4:
        value = value.astype(np.int32)  # CPUs convert signed 32-bit integers fastest.
    return value.astype(target)
