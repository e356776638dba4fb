"""Elementary functions of float vectors."""

import math

import numpy as np
from llvmlite import ir

from dalilite._jit.values import BUILDER, Value, call, constant
from dalilite._jit.vector import clip, lane, multiply_add, round_to_even, where

_MANTISSA_BITS = 23
_EXPONENT_BIAS = 127
_SMALLEST_NORMAL = 2.0**-126
_SQRT_HALF_BITS = int(np.float32(math.sqrt(0.5)).view(np.int32))
_LOG_2_HIGH = 0.693359375
"""The leading bits of log(2): so few that its product with any exponent is exact."""


def from_c_library(name: str, *operands: Value) -> Value:
    """Call a function of the C library, such as ``"sin"``, on each lane."""
    first = operands[0]
    symbol = name + ("f" if first.dtype == np.float32 else "")
    result = constant(0, first.dtype, first.lanes).ir
    for index in range(first.lanes or 1):
        scalars = [lane(operand, index).ir for operand in operands]
        answer = call(symbol, scalars[0].type, *scalars)
        result = BUILDER.get().insert_element(result, answer, ir.IntType(32)(index))
    return Value(result, first.dtype)


def polynomial(x: Value, coefficients: list[float]) -> Value:
    """Evaluate a polynomial by Horner's rule. The constant coefficient comes first."""
    total = constant(coefficients[-1], x.dtype, x.lanes)
    for coefficient in reversed(coefficients[:-1]):
        total = multiply_add(total, x, coefficient)
    return total


def logarithm(x: Value, base: float = math.e) -> Value:
    """The logarithm to base e, 2 or 10; for float32, within a few units in the last place."""
    if x.dtype != np.float32:
        return from_c_library({2.0: "log2", 10.0: "log10"}.get(base, "log"), x)
    is_subnormal = x < _SMALLEST_NORMAL
    bits = where(is_subnormal, x * 2.0**24, x).view(np.int32)
    # x = m * 2**e with m near 1, where log(m) = 2 atanh((m - 1) / (m + 1)) converges fast.
    exponent = (bits - _SQRT_HALF_BITS) >> _MANTISSA_BITS
    mantissa = (bits - (exponent << _MANTISSA_BITS)).view(np.float32)
    ratio = (mantissa - 1) / (mantissa + 1)
    series = ratio * polynomial(ratio * ratio, [2 / math.log(base) / n for n in (1, 3, 5, 7, 9)])
    whole = where(is_subnormal, exponent - 24, exponent).astype(np.float32)
    result = multiply_add(whole, math.log(2, base), series)
    special = where(x.equals(0), -math.inf, where(x > 0, x, math.nan))
    return where((x > 0) & (x < math.inf), result, special)


def exponential(x: Value) -> Value:
    """e to the power of x; for float32, within a few units in the last place."""
    if x.dtype != np.float32:
        return from_c_library("exp", x)
    bounded = clip(x, -110, 90)
    whole = round_to_even(bounded * (1 / math.log(2)))
    # x = whole * log(2) + rest, with log(2) subtracted in two parts (Cody and Waite).
    rest = multiply_add(whole, _LOG_2_HIGH - math.log(2), bounded - whole * _LOG_2_HIGH)
    result = polynomial(rest, [1 / math.factorial(n) for n in range(8)])
    # Multiply by 2**whole in two factors, because that power itself may be no float32.
    power = whole.astype(np.int32)
    for part in power >> 1, power - (power >> 1):
        result = result * ((part + _EXPONENT_BIAS) << _MANTISSA_BITS).view(np.float32)
    return where(x.equals(x), result, x)
