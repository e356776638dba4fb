"""Reading one channel of a FLAC frame: its predictor and its residual (RFC 9639, section 9.2).

Positions count bits from the FLAC frame's start.
"""

from typing import Any, TypeAlias

import numpy as np

from dalilite._jit import LANES, Pointer, Ptr, Value, fragment, inlined, kernel
from dalilite._jit.machine import pointer, unlikely
from dalilite._jit.values import constant
from dalilite._jit.vector import leading_zeros, minimum, swap_bytes, where

from ..bits import after, top
from .prediction import COEFFICIENTS, ORDER, SHIFT, WASTED_BITS

Bits: TypeAlias = Any
"""A pointer to bytes, and how many can be read there, which is at least 8."""

INVALID = -1

# Subframe types (9.2.1). A predictor's type also tells its order.
_CONSTANT, _VERBATIM = 0, 1
_FIRST_FIXED, _LAST_FIXED = 8, 12
_FIRST_LINEAR, _LAST_LINEAR = 32, 63

_FIXED_COEFFICIENTS = np.array(
    [[0, 0, 0, 0], [1, 0, 0, 0], [2, -1, 0, 0], [3, -3, 1, 0], [4, -6, 4, -1]], np.int8
).ravel()
"""By order (9.2.5)."""

_FORBIDDEN_PRECISION = 16

_PEEKED_BITS = 57
"""How many bits of a peeked window are sure to be right: 64, less a shift of up to 7."""

_LARGEST_GROUPED_PARAMETER = 24
"""Up to this Rice parameter, the value of any code that fits a window fits 31 bits."""


@fragment
def _peek(bits: list[Any], position: Value) -> Value:
    """As `bits.peek`, but never reading past the end. Bits from beyond it are arbitrary."""
    data: Pointer = bits[0]
    size: Value = bits[1]
    byte = minimum(position >> 3, size - 8)
    return after(swap_bytes((data + byte).view(np.int64).load()), position - (byte << 3))


@fragment
def _end_of(bits: list[Any]) -> Value:
    _, size = bits
    return size * 8


@fragment
def _unsigned(bits: list[Any], position: Value, count: Value) -> Value:
    return where(count > 0, top(_peek(bits, position), count), 0)


@fragment
def _signed(bits: list[Any], position: Value, count: Value) -> Value:
    return where(count > 0, _peek(bits, position) >> ((64 - count) & 63), 0)


@kernel
def _unary(bits: Bits, position: int) -> int:
    """How many zeros come before the next 1, or before the end."""
    zeros = 0
    while position + zeros < _end_of(bits) and _unsigned(bits, position + zeros, 32) == 0:
        zeros += 32
    return zeros + leading_zeros(_peek(bits, position + zeros))


@inlined
def _read_verbatim(bits: Bits, position: int, target: Ptr, count: int, width: int) -> int:
    for index in range(count):
        target[index] = _signed(bits, position + index * width, width)
    return position + count * width


@fragment
def _full_window(bits: list[Any], position: Value) -> Value:
    """As `_peek`, but with all 64 bits right."""
    return (_peek(bits, position) >> 32 << 32) | top(
        _peek(bits, position + 32), constant(32, np.int64)
    )


@fragment
def _unfolded(folded: Value) -> Value:
    """Odd numbers stand for negative ones."""
    return (folded >> 1) ^ (0 - (folded & 1))


@fragment
def _read_group(
    target: Pointer, window: Value, parameter: Value, count: int
) -> tuple[Value, Value]:
    """Read `count` Rice codes, which are wrong unless they fit. Returns `count` and their bits."""
    used = (parameter + 1) * count
    for index in range(count):
        quotient = leading_zeros(window)
        # The value is (quotient << parameter) + remainder. The unary code's closing 1 is read with
        # the remainder, which adds 1 << parameter. Taking 1 off the quotient makes up for that.
        marked_remainder = top(after(window, quotient), parameter + 1)
        target[index] = _unfolded(marked_remainder + ((quotient - 1) << parameter))
        # In this order, the inner shift need not wait for `quotient`.
        window = after(after(window, parameter + 1), quotient)
        used = used + quotient
    return constant(count, np.int64), used


@kernel
def _read_rice(bits: Bits, position: int, target: Ptr, count: int, parameter: int) -> int:
    """Read Rice codes (9.2.7.2), and return the position after them; past the end if one is bad.

    A code is its quotient in unary, as zeros and a 1, and then `parameter` bits of remainder. Each
    code's length decides where the next one starts, so that chain must be short. Therefore a group
    of codes is shifted out of one window, while the bits that follow the window are being loaded.
    """
    window = _full_window(bits, position)
    index = 0
    while index < count:
        following = _peek(bits, position + 64)
        # A group is as large as fits a window with usual quotients.
        left = count - index
        if parameter <= 10 and left >= 4:
            group, used = _read_group(target + index, window, parameter, 4)
        elif parameter <= 15 and left >= 3:
            group, used = _read_group(target + index, window, parameter, 3)
        elif left >= 2:
            group, used = _read_group(target + index, window, parameter, 2)
        else:
            group, used = _read_group(target + index, window, parameter, 1)
        if unlikely(used > _PEEKED_BITS or parameter > _LARGEST_GROUPED_PARAMETER):
            quotient = _unary(bits, position)
            folded = (quotient << parameter) | _unsigned(bits, position + quotient + 1, parameter)
            position += quotient + 1 + parameter
            if folded >> 32 or position > _end_of(bits):
                return _end_of(bits) + 1
            target[index] = _unfolded(folded)
            window = _full_window(bits, position)
            index += 1
        else:
            window = after(window, used) | top(following, used)
            position += used
            index += group
    return position


@inlined
def _read_residual(bits: Bits, position: int, target: Ptr, count: int, order: int) -> int:
    """Read the coded residual (9.2.7) into `target`, after the `order` warm-up values there."""
    method = _unsigned(bits, position, 2)
    partitions = 1 << _unsigned(bits, position + 2, 4)
    position += 6
    partition_size = count // partitions
    if method > 1 or count % partitions or partition_size < order:
        return INVALID
    parameter_bits = 4 + method
    escape = (1 << parameter_bits) - 1
    for partition in range(partitions):
        first = max(partition * partition_size, order)
        size = (partition + 1) * partition_size - first
        parameter = _unsigned(bits, position, parameter_bits)
        position += parameter_bits
        if parameter == escape:  # 9.2.7.1.
            width = _unsigned(bits, position, 5)
            position = _read_verbatim(bits, position + 5, target + first, size, width)
        else:
            position = _read_rice(bits, position, target + first, size, parameter)
        if position > _end_of(bits):
            return INVALID
    return position


@kernel
def read_subframe(
    bits: Bits, position: int, target: Ptr, count: int, depth: int, predictor: Ptr
) -> int:
    """Read `count` warm-up values and residuals into `target`, and fill in one lane's `predictor`.

    That must start as zeros. Returns the position after the subframe, or `INVALID`.
    """
    subframe_type = _unsigned(bits, position, 7)  # With the bit before it, which must be 0.
    has_wasted_bits = _unsigned(bits, position + 7, 1)
    position += 8
    wasted_bits = _unary(bits, position) + 1 if has_wasted_bits else 0  # 9.2.2.
    position += wasted_bits
    depth -= wasted_bits

    is_fixed = _FIRST_FIXED <= subframe_type <= _LAST_FIXED
    order = 0
    if is_fixed:
        order = subframe_type - _FIRST_FIXED
    elif _FIRST_LINEAR <= subframe_type <= _LAST_LINEAR:
        order = subframe_type - _FIRST_LINEAR + 1
    elif subframe_type > _VERBATIM:
        return INVALID
    if depth < 1 or order >= count:
        return INVALID
    predictor[ORDER] = order
    predictor[WASTED_BITS] = wasted_bits

    if subframe_type == _CONSTANT:  # 9.2.3.
        value = _signed(bits, position, depth)
        for index in range(count):
            target[index] = value
        return position + depth
    is_verbatim = subframe_type == _VERBATIM  # 9.2.4.
    position = _read_verbatim(bits, position, target, count if is_verbatim else order, depth)
    if is_verbatim:
        return position

    coefficients = predictor + COEFFICIENTS
    if is_fixed:
        for index in range(order):
            coefficients[index * LANES] = pointer(_FIXED_COEFFICIENTS, np.int8)[4 * order + index]
    else:  # 9.2.6.
        precision = _unsigned(bits, position, 4) + 1
        shift = _signed(bits, position + 4, 5)
        position += 9
        if precision == _FORBIDDEN_PRECISION or shift < 0:
            return INVALID
        predictor[SHIFT] = shift
        for index in range(order):
            coefficients[index * LANES] = _signed(bits, position, precision)
            position += precision
    return _read_residual(bits, position, target, count, order)
