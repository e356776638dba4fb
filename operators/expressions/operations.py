"""What each element-wise operation computes, and in which type, by DALI's rules."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from dalilite._jit import Value
from dalilite._jit.functions import exponential, from_c_library, logarithm
from dalilite._jit.values import constant
from dalilite._jit.vector import clamp, intrinsic, maximum, minimum, where

DType = np.dtype[Any]
_BOOL, _FLOAT = np.dtype(np.bool_), np.dtype(np.float32)


def promoted(left: DType, right: DType) -> DType:
    """The type that two operands meet in. Unlike in NumPy, a float never widens for an integer."""
    if "f" in (left.kind, right.kind):
        return max((one for one in (left, right) if one.kind == "f"), key=lambda one: one.itemsize)
    common = np.promote_types(left, right)
    return np.dtype(np.int64) if common.kind == "f" else common


class Operation(NamedTuple):
    """How to compute a result from operands of one type, and what that type may be.

    Attributes:
        arity: The number of operands.
        kind: ``"number"`` refuses booleans alone, and ``"bits"`` floats. ``"real"`` makes integers
            float32, and a ``"comparison"`` gives booleans.
        divides: Whether an integer 0 as the last operand is an error.
    """

    compute: Callable[..., Value]
    arity: int
    kind: Literal["any", "number", "bits", "real", "comparison"]
    divides: bool = False

    def working_type(self, name: str, dtypes: Sequence[DType]) -> DType:
        """The type that the operands are converted to."""
        common = functools.reduce(promoted, dtypes)
        if np.float16 in dtypes:
            raise TypeError(f"{name} does not take float16; use fn.cast first")
        if common == _BOOL and self.kind in ("number", "real"):
            raise TypeError(f"{name} does not take booleans alone; use fn.cast first")
        if common.kind == "f" and self.kind == "bits":
            raise TypeError(f"{name} takes integers and booleans, got {common}")
        return _FLOAT if self.kind == "real" and common.kind != "f" else common

    def result_type(self, name: str, dtypes: Sequence[DType]) -> DType:
        """The type of the result."""
        working = self.working_type(name, dtypes)
        return _BOOL if self.kind == "comparison" else working

    def apply(self, name: str, operands: Sequence[Value]) -> Value:
        """Emit the operation."""
        dtypes = [operand.dtype for operand in operands]
        working = self.working_type(name, dtypes)
        result = self.compute(*(operand.astype(working) for operand in operands))
        if self.kind == "comparison" and working.kind == "i" and np.uint64 in dtypes:
            # A uint64 that wrapped around is larger than any signed operand, so comparing the
            # two flags then gives the answer.
            wrapped = [(one.astype(working) < 0) & (one.dtype == np.uint64) for one in operands]
            result = where(wrapped[0] | wrapped[1], self.compute(*wrapped), result)
        return result


def _negated(x: Value) -> Value:
    # For floats, 0 - x would not turn 0.0 into -0.0.
    return x * -1 if x.dtype.kind == "f" else 0 - x


def _absolute(x: Value) -> Value:
    return intrinsic("fabs", x) if x.dtype.kind == "f" else where(x < 0, 0 - x, x)


def _safe_divisor(divisor: Value) -> Value:
    # Dividing by 0, or the lowest integer by -1, would stop the process.
    traps = divisor.equals(0) | (divisor.equals(-1) & (divisor.dtype.kind == "i"))
    return where(traps, 1, divisor)


def _quotient(left: Value, right: Value) -> Value:
    if left.dtype.kind == "f":
        return left / right
    if left.dtype.itemsize <= 4:  # Exact, and vectors of floats divide far faster than integers.
        whole = left.astype(np.float64) / where(right.equals(0), 1, right).astype(np.float64)
        return whole.astype(np.int64).astype(left.dtype)
    negates = right.equals(-1) & (left.dtype.kind == "i")
    return where(negates, 0 - left, left / _safe_divisor(right))


def _remainder(left: Value, right: Value) -> Value:
    if left.dtype.kind == "f":
        return from_c_library("fmod", left, right)
    return left - _quotient(left, right) * right


def _power(base: Value, exponent: Value) -> Value:
    if base.dtype.kind == "f":
        return from_c_library("pow", base, exponent)
    # Exponentiation by squaring, over every bit of the exponent, without a branch.
    result = constant(1, base.dtype, base.lanes)
    for bit in range(8 * base.dtype.itemsize):
        result = where(((exponent >> bit) & 1).differs(0), result * base, result)
        base = base * base
    return where(exponent < 0, 0, result)


def _shift(move: Callable[[Value, Value], Value]) -> Callable[[Value, Value], Value]:
    def shifted(value: Value, count: Value) -> Value:
        # As C does on x86: in 32 bits or more, with the count taken modulo the width.
        wide = value.dtype if value.dtype.itemsize >= 4 else np.dtype(np.int32)
        bounded = count.astype(wide) & (8 * wide.itemsize - 1)
        return move(value.astype(wide), bounded).astype(value.dtype)

    return shifted


def _inverted(x: Value) -> Value:
    return x ^ (1 if x.dtype == _BOOL else -1)


def _reciprocal_root(x: Value) -> Value:
    return constant(1, x.dtype, x.lanes) / intrinsic("sqrt", x)


_FROM_C_LIBRARY = (
    *("cbrt", "sin", "cos", "tan", "asin", "acos", "atan"),
    *("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
)

OPERATIONS = {
    "add": Operation(operator.add, 2, "number"),
    "sub": Operation(operator.sub, 2, "number"),
    "mul": Operation(operator.mul, 2, "any"),
    "truediv": Operation(operator.truediv, 2, "real"),
    "floordiv": Operation(_quotient, 2, "number", divides=True),
    "mod": Operation(_remainder, 2, "number", divides=True),
    "pow": Operation(_power, 2, "number"),
    "fpow": Operation(_power, 2, "real"),
    "neg": Operation(_negated, 1, "number"),
    "abs": Operation(_absolute, 1, "number"),
    "fabs": Operation(_absolute, 1, "real"),
    "min": Operation(minimum, 2, "number"),
    "max": Operation(maximum, 2, "number"),
    "clamp": Operation(clamp, 3, "number"),
    "and": Operation(operator.and_, 2, "bits"),
    "or": Operation(operator.or_, 2, "bits"),
    "xor": Operation(operator.xor, 2, "bits"),
    "invert": Operation(_inverted, 1, "bits"),
    "lshift": Operation(_shift(operator.lshift), 2, "bits"),
    "rshift": Operation(_shift(operator.rshift), 2, "bits"),
    "lt": Operation(operator.lt, 2, "comparison"),
    "le": Operation(operator.le, 2, "comparison"),
    "eq": Operation(Value.equals, 2, "comparison"),
    "ne": Operation(Value.differs, 2, "comparison"),
    "atan2": Operation(functools.partial(from_c_library, "atan2"), 2, "real"),
    "exp": Operation(exponential, 1, "real"),
    "log": Operation(logarithm, 1, "real"),
    "log2": Operation(lambda x: logarithm(x, 2), 1, "real"),
    "log10": Operation(lambda x: logarithm(x, 10), 1, "real"),
    "rsqrt": Operation(_reciprocal_root, 1, "real"),
    **{
        name: Operation(functools.partial(intrinsic, name), 1, "real")
        for name in ("sqrt", "floor", "ceil")
    },
    **{
        name: Operation(functools.partial(from_c_library, name), 1, "real")
        for name in _FROM_C_LIBRARY
    },
}
