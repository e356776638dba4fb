"""Rounding integers up, under the same names in Python and in compiled code.

In Python the operands are signed integers or arrays of them. In compiled code they are integers of
any type, and the result is int64. A fragment can use these on its constants, but not on a `Value`.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from numba import int64, types
from numba.extending import lower_builtin, type_callable
from numpy.typing import NDArray

from dalilite._jit.numba_internals import Builder, Context, IrValue, NumbaSignature, NumbaType

Integers = TypeVar("Integers", int, NDArray[Any])


def ceil_div(count: Integers, size: int | NDArray[Any]) -> Integers:
    """How many groups of `size` it takes to hold `count`: the quotient, rounded up."""
    return -(-count // size)


def align_up(count: Integers, multiple: int | NDArray[Any]) -> Integers:
    """The smallest multiple of `multiple` that is not less than `count`."""
    return ceil_div(count, multiple) * multiple


def _emit_ceil_div(context: Context, builder: Builder, count: IrValue, size: IrValue) -> IrValue:
    floor_div = context.get_function(operator.floordiv, int64(int64, int64))
    return builder.neg(floor_div(builder, (builder.neg(count), size)))


def _emit_align_up(
    context: Context, builder: Builder, count: IrValue, multiple: IrValue
) -> IrValue:
    return builder.mul(_emit_ceil_div(context, builder, count, multiple), multiple)


def _expose(function: Callable[..., Any], emit: Callable[..., Any]) -> None:
    """Make a kernel's call of `function` emit instructions in place, which costs no compilation."""

    def result_type(left: NumbaType, right: NumbaType) -> NumbaType:
        are_integers = isinstance(left, types.Integer) and isinstance(right, types.Integer)
        return int64 if are_integers else None

    def lower(
        context: Context, builder: Builder, signature: NumbaSignature, values: Sequence[IrValue]
    ) -> IrValue:
        operands = [
            context.cast(builder, value, kind, int64)
            for value, kind in zip(values, signature.args, strict=True)
        ]
        return emit(context, builder, *operands)

    type_callable(function)(lambda context: result_type)
    lower_builtin(function, types.Integer, types.Integer)(lower)


_expose(ceil_div, _emit_ceil_div)
_expose(align_up, _emit_align_up)
