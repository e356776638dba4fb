"""Reading numbers and bits from a file's bytes. Callers check the bounds."""

from typing import Any

import numpy as np

from dalilite._jit import Pointer, Value, fragment, inlined, kernel
from dalilite._jit.vector import swap_bytes


@kernel
def _number(data: Any, size: int, big_endian: bool) -> int:
    value = 0
    for index in range(size):
        value = value << 8 | data[index if big_endian else size - 1 - index]
    return value


@inlined
def number(data: Any, size: int, big_endian: bool) -> int:
    """An unsigned integer of `size` bytes."""
    # Without the casts, Numba would compile the loop again for each constant argument.
    return _number(data, np.int64(size), np.bool_(big_endian))


@inlined
def big(data: Any, size: int) -> int:
    """An unsigned big-endian integer of `size` bytes."""
    return number(data, size, True)


@inlined
def little(data: Any, size: int) -> int:
    """An unsigned little-endian integer of `size` bytes."""
    return number(data, size, False)


@fragment
def peek(bits: Pointer, position: Value) -> Value:
    """At least 57 bits from a bit position, at the top of an int64. It reads 8 bytes."""
    return swap_bytes((bits + (position >> 3)).view(np.int64).load()) << (position & 7)


@fragment
def top(window: Value, count: Value) -> Value:
    """The first `count` bits, from 1 to 63. Only its own lowest six bits matter."""
    return (window.view(np.uint64) >> ((0 - count) & 63).view(np.uint64)).view(np.int64)


@fragment
def after(window: Value, count: Value) -> Value:
    """The bits that follow the first `count`. Only its own lowest six bits matter."""
    return window << (count & 63)
