"""Conversion between dtypes, as DALI does it, for scalars and vectors."""

from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import DTypeLike

from dalilite._jit.fragments import fragment
from dalilite._jit.numba_internals import IrType
from dalilite._jit.target import CONVERTS_HALVES
from dalilite._jit.values import BUILDER, Pointer, Value, constant, llvm_type
from dalilite._jit.vector import clip, maximum, minimum, round_away, round_to_even, where

# float32 has a sign bit, 8 bits of exponent with a bias of 127, and 23 bits of mantissa. float16,
# or "half", has a sign bit, 5 bits of exponent with a bias of 15, and 10 bits of mantissa. On CPUs
# without instructions for halves, they go through integer arithmetic, because LLVM's own
# conversions would call a support library.
_DROPPED_BITS = 23 - 10
_SIGN_SHIFT = 32 - 16
_HALF_SIGN = 0x8000
_HALF_MAGNITUDE = 0x7FFF
_HALF_INFINITY = 0x7C00
_HALF_NAN = 0x7E00

# Bit patterns of float32.
_MAGNITUDE = 0x7FFFFFFF
_INFINITY = 255 << 23
_BIAS_DIFFERENCE = (127 - 15) << 23
_SMALLEST_NORMAL_HALF = (127 - 14) << 23


def _half_type(lanes: int | None) -> IrType:
    return ir.VectorType(ir.HalfType(), lanes) if lanes else ir.HalfType()


def _from_half(half: Value) -> Value:
    if CONVERTS_HALVES:
        builder = BUILDER.get()
        typed = builder.bitcast(half.ir, _half_type(half.lanes))
        return Value(builder.fpext(typed, llvm_type(np.dtype(np.float32), half.lanes)), np.float32)
    bits = half.view(np.uint16).astype(np.uint32)
    magnitude = (bits & _HALF_MAGNITUDE) << _DROPPED_BITS
    # Multiplying by 2**112 rebiases the exponent, and normalizes subnormal halves too.
    finite = (magnitude.view(np.float32) * 2.0**112).view(np.uint32)
    is_infinite_or_nan = magnitude >= (_HALF_INFINITY << _DROPPED_BITS)
    unsigned = where(is_infinite_or_nan, magnitude | _INFINITY, finite)
    sign = (bits & _HALF_SIGN) << _SIGN_SHIFT
    return (unsigned | sign).view(np.float32)


def _to_half(single: Value, *, ties_to_even: bool = False) -> Value:
    """Round float32 to float16. Ties go away from zero, as in DALI, unless `ties_to_even`."""
    if ties_to_even and CONVERTS_HALVES:
        builder = BUILDER.get()
        narrowed = builder.fptrunc(single.ir, _half_type(single.lanes))
        as_bits = builder.bitcast(narrowed, llvm_type(np.dtype(np.float16), single.lanes))
        return Value(as_bits, np.float16)
    bits = single.view(np.uint32)
    magnitude = bits & _MAGNITUDE

    # A normal half: add half a unit of its last place, and drop the lower bits.
    half_unit = 1 << (_DROPPED_BITS - 1)
    rounding: Value | int = half_unit
    if ties_to_even:
        is_odd = (magnitude >> _DROPPED_BITS) & 1
        rounding = is_odd + (half_unit - 1)
    normal = minimum((magnitude - _BIAS_DIFFERENCE + rounding) >> _DROPPED_BITS, _HALF_INFINITY)

    # A subnormal half counts in units of 2**-24.
    tiny = minimum(magnitude, _SMALLEST_NORMAL_HALF).view(np.float32)
    to_whole = round_to_even if ties_to_even else round_away
    subnormal = to_whole(tiny * 2.0**24).astype(np.int32).view(np.uint32)

    unsigned = where(magnitude < _SMALLEST_NORMAL_HALF, subnormal, normal)
    unsigned = where(magnitude > _INFINITY, _HALF_NAN, unsigned)
    sign = (bits >> _SIGN_SHIFT) & _HALF_SIGN
    return (unsigned | sign).astype(np.uint16).view(np.float16)


def nearest_half(single: Value) -> Value:
    """float32 as float16, rounded as in IEEE arithmetic, and not as in DALI."""
    return _to_half(single, ties_to_even=True)


def _float_to_integer(value: Value, target: np.dtype[Any]) -> Value:
    limits = np.iinfo(target)
    if target.kind == "u" and target.itemsize < 4:
        # Adding 0.5 itself would round the largest float below 0.5 up to 1.
        almost_half = float(np.nextafter(value.dtype.type(0.5), 0))
        return (clip(value, 0, limits.max) + almost_half).astype(np.int32).astype(target)
    whole = round_away(value)
    if limits.min < 0:
        # NaN becomes 0. For an unsigned type, the lower limit does that below.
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
    """Convert to `dtype`. Ties round away from zero; integers saturate, and take NaN as 0."""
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
        before, after = np.iinfo(value.dtype.name), np.iinfo(target.name)
        value = clip(value, max(before.min, after.min), min(before.max, after.max))
    if target.kind == "f" and value.dtype.itemsize < 4:
        value = value.astype(np.int32)  # CPUs convert signed 32-bit integers fastest.
    return value.astype(target)
