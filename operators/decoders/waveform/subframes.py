"""Reading one channel of a FLAC frame: its predictor and its residual."""

from typing import Any

import numpy as np

from dalilite._jit import LANES, Pointer, Value, fragment, inlined, kernel
from dalilite._jit.machine import pointer, unlikely
from dalilite._jit.vector import leading_zeros, minimum, swap_bytes

from ..bits import after, top

MAX_ORDER = 32
ORDER, SHIFT, WASTED, COEFFICIENTS = (row * LANES for row in range(4))
PREDICTOR_WORDS = (3 + MAX_ORDER) * LANES
"""A strip's predictors, as int32 vectors with a lane for each subframe, and where each field is."""

_FIXED = np.array([0, 0, 0, 0, 1, 0, 0, 0, 2, -1, 0, 0, 3, -3, 1, 0, 4, -6, 4, -1], np.int8)
_SHORT_CODE = 28
"""After a code this long, a window still holds all of the next such code."""


@fragment
def _peek(stream: list[Any], position: Value) -> Value:
    """As `peek`, but never reading past the end. Bits from beyond it are arbitrary."""
    data: Pointer = stream[0]
    byte = minimum(position >> 3, stream[1] - 8)
    return after(swap_bytes((data + byte).view(np.int64).load()), position - (byte << 3))


@inlined
def _unsigned(stream: Any, position: int, count: int) -> int:
    return top(_peek(stream, position), count) if count else 0


@inlined
def _signed(stream: Any, position: int, count: int) -> int:
    return _peek(stream, position) >> 64 - count if count else 0


@kernel
def _unary(stream: Any, position: int) -> int:
    """How many zeros come before the next 1, or before the end."""
    zeros = 0
    while position + zeros < 8 * stream[1] and _unsigned(stream, position + zeros, 32) == 0:
        zeros += 32
    return zeros + leading_zeros(_peek(stream, position + zeros))


@inlined
def _read_plain(stream: Any, position: int, target: Any, count: int, bits: int) -> int:
    for index in range(count):
        target[index] = _signed(stream, position + index * bits, bits)
    return position + count * bits


@kernel
def _read_rice(stream: Any, position: int, target: Any, count: int, parameter: int) -> int:
    """Read Rice codes, and return the position after them; past the end if one is too large."""
    leading = _peek(stream, position)
    for index in range(count):
        # `leading` starts like `window`, but is ready sooner: it needs no load.
        window, zeros = _peek(stream, position), leading_zeros(leading)
        length = zeros + 1 + parameter
        if unlikely(length > _SHORT_CODE):
            zeros = _unary(stream, position)
            length = zeros + 1 + parameter
            folded = zeros << parameter | _unsigned(stream, position + zeros + 1, parameter)
            if folded >> 32 or position + length > 8 * stream[1]:
                return 8 * stream[1] + 1
            leading = _peek(stream, position + length)
        else:
            # The bits taken include the 1 that ends the zeros.
            folded = top(window, length) + (zeros - 1 << parameter)
            leading = after(window, length)
        target[index] = folded >> 1 ^ -(folded & 1)
        position += length
    return position


@inlined
def _read_residual(stream: Any, position: int, target: Any, count: int, order: int) -> int:
    method, partitions = _unsigned(stream, position, 2), 1 << _unsigned(stream, position + 2, 4)
    width, length = 4 + method, count // partitions
    if method > 1 or count % partitions or length < order:
        return -1
    position += 6
    for partition in range(partitions):
        first = partition * length if partition else order
        size, parameter = (partition + 1) * length - first, _unsigned(stream, position, width)
        position += width
        if parameter == (1 << width) - 1:
            bits = _unsigned(stream, position, 5)
            position = _read_plain(stream, position + 5, target + first, size, bits)
        else:
            position = _read_rice(stream, position, target + first, size, parameter)
        if position > 8 * stream[1]:
            return -1
    return position


@kernel
def read_subframe(stream: Any, position: int, target: Any, count: int, bits: int, lane: Any) -> int:
    """Read `count` warm-up values and residuals into `target`, and the predictor into `lane`.

    `stream` is the file's bytes and their number, which is at least 8. The predictor's
    coefficients must start as zeros.

    Returns:
        The bit position after the subframe, or -1 if it is not valid.
    """
    kind, wasted = _unsigned(stream, position, 7), 0
    position += 8
    if _unsigned(stream, position - 1, 1):
        wasted = _unary(stream, position) + 1
        position += wasted
    bits -= wasted
    order = kind - 31 if 32 <= kind < 64 else kind - 8 if 8 <= kind <= 12 else 0
    if bits < 1 or order >= count or not (kind < 2 or kind == 8 or order):
        return -1
    lane[ORDER], lane[WASTED] = order, wasted
    if kind == 0:
        value = _signed(stream, position, bits)
        for index in range(count):
            target[index] = value
        return position + bits
    position = _read_plain(stream, position, target, count if kind == 1 else order, bits)
    if kind == 1:
        return position
    if kind < 32:
        for index in range(order):
            lane[COEFFICIENTS + index * LANES] = pointer(_FIXED, np.int8)[4 * order + index]
    else:
        precision, shift = _unsigned(stream, position, 4) + 1, _signed(stream, position + 4, 5)
        if precision == 16 or shift < 0:
            return -1
        lane[SHIFT] = shift
        for index in range(order):
            coefficient = _signed(stream, position + 9 + index * precision, precision)
            lane[COEFFICIENTS + index * LANES] = coefficient
        position += 9 + order * precision
    return _read_residual(stream, position, target, count, order)
