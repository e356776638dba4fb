"""Conversion between dtypes, as DALI does it, for scalars and vectors."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from dalilite.jit.fragments import fragment
from dalilite.jit.values import Value, constant
from dalilite.jit.vector import clip, maximum, minimum, round_away, where

# float16 goes through integer arithmetic, because LLVM's own conversions call a support library
# on CPUs without instructions for them.
_EXPONENT_GAP = (127 - 15) << 23
_SMALLEST_NORMAL_HALF = (127 - 14) << 23
_INFINITY = 255 << 23


def _from_half(half: Value) -> Value:
    bits = half.view(np.uint16).astype(np.uint32)
    magnitude = (bits & 0x7FFF) << 13
    # Multiplying by 2**112 rebiases the exponent, and normalizes subnormal halves too.
    finite = (magnitude.view(np.float32) * 2.0**112).view(np.uint32)
    unsigned = where(magnitude >= 0x7C00 << 13, magnitude | _INFINITY, finite)
    return (unsigned | (bits & 0x8000) << 16).view(np.float32)


def _to_half(single: Value) -> Value:
    bits = single.view(np.uint32)
    magnitude = bits & 0x7FFFFFFF
    normal = minimum((magnitude - _EXPONENT_GAP + 0x1000) >> 13, 0x7C00)
    tiny = minimum(magnitude, _SMALLEST_NORMAL_HALF).view(np.float32)
    subnormal = round_away(tiny * 2.0**24).astype(np.int32).view(np.uint32)
    unsigned = where(magnitude < _SMALLEST_NORMAL_HALF, subnormal, normal)
    unsigned = where(magnitude > _INFINITY, 0x7E00, unsigned)
    return (unsigned | bits >> 16 & 0x8000).astype(np.uint16).view(np.float16)


def _float_to_integer(value: Value, target: np.dtype[Any]) -> Value:
    limits = np.iinfo(target)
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
