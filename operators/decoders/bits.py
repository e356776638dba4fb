"""Reading numbers and bits from a file's bytes. Callers check the bounds.

Bits are read from the most significant one down. A *window* is an int64 that has the next bits of
a stream at its top.
"""

import numpy as np

from dalilite._jit import BytePtr, Pointer, Value, fragment, inlined, kernel
from dalilite._jit.vector import swap_bytes


@kernel
def _number(data: BytePtr, size: int, big_endian: bool) -> int:
    value = 0
    for index in range(size):
        value = (value << 8) | data[index if big_endian else size - 1 - index]
    return value


@inlined
def number(data: BytePtr, size: int, big_endian: bool) -> int:
    """An unsigned integer of `size` bytes."""
    # Without the casts, Numba would compile the loop again for each constant argument.
    return _number(data, np.int64(size), np.bool_(big_endian))


@inlined
def big(data: BytePtr, size: int) -> int:
    """An unsigned big-endian integer of `size` bytes."""
    return number(data, size, True)


@fragment
def peek(bits: Pointer, position: Value) -> Value:
    """The window at a bit position. It reads 8 bytes, so at least 57 of its bits are right."""
    return swap_bytes((bits + (position >> 3)).view(np.int64).load()) << (position & 7)


@fragment
def shift_right(word: Value, count: Value) -> Value:
    """Shift an int64 right by `count` modulo 64, and fill it with zeros."""
    return (word.view(np.uint64) >> (count & 63).view(np.uint64)).view(np.int64)


@fragment
def top(window: Value, count: Value) -> Value:
    """The first `count` bits of a window, as a number. `count` modulo 64 must not be 0."""
    return shift_right(window, 0 - count)


@fragment
def after(window: Value, count: Value) -> Value:
    """The window that follows the first `count` bits, modulo 64."""
    return window << (count & 63)
