"""Unsigned integers of a constant number of bytes in a file. Callers check the bounds.

As fragments, these cost no compilation, of which header parsers would otherwise need dozens.
"""

from dalilite._jit import Pointer, Value, fragment
from dalilite._jit.vector import where


def _joined(digits: list[Value]) -> Value:
    number = digits[0]
    for digit in digits[1:]:
        number = (number << 8) | digit
    return number


@fragment
def big(data: Pointer, size: int) -> Value:
    """With the most significant byte first."""
    return _joined([data[index] for index in range(size)])


@fragment
def little(data: Pointer, size: int) -> Value:
    """With the least significant byte first."""
    return _joined([data[index] for index in reversed(range(size))])


@fragment
def uint32(data: Pointer, is_big_endian: Value) -> Value:
    """Four bytes in either order."""
    return where(is_big_endian, big(data, 4), little(data, 4))
