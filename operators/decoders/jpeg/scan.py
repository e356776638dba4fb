"""A scan's byte stuffing and restart markers."""

from typing import Any

from dalilite._jit import Pointer, Value, fragment, kernel
from dalilite._jit.vector import first_true

ENDED, UNENDED, IRREGULAR = range(3)
"""How a scan stops: at the end marker, at the end of the file, or in any other way."""

BLOCK = 64
_RESTART, _END = 0xD0, 0xD9


@fragment
def _copy_to_marker(target: Pointer, source: Pointer) -> Value:
    block = source.load(BLOCK)
    target.store(block)
    return first_true(block.equals(0xFF))


@kernel
def stuff(source: Any, size: int, target: Any) -> int:
    """Put a 0 after each 0xFF, and return the new size. Both sides need `BLOCK` bytes to spare."""
    read = written = 0
    while read < size:
        plain = min(_copy_to_marker(target + written, source + read), size - read)
        read, written = read + plain, written + plain
        if plain < BLOCK and read < size:
            target[written + 1] = 0
            read, written = read + 1, written + 2
    return written


@kernel
def unstuff(source: Any, size: int, target: Any, starts: Any, expected: int) -> tuple[int, int]:
    """Copy a scan's bits to `target`, which has room for `size` plus `BLOCK` bytes.

    `starts` gets the bit position of each of at most `expected` restart intervals, and of the end.

    Returns:
        How the scan stops, and how many intervals it has.
    """
    read, written, count, ending = 0, 0, 1, UNENDED
    starts[0] = 0
    while read < size:
        if read + BLOCK <= size:
            plain = _copy_to_marker(target + written, source + read)
            read += plain
            written += plain
            if plain == BLOCK:
                continue
        byte = target[written] = source[read]
        read += 1
        if byte != 0xFF:
            written += 1
            continue
        marked = read
        while read < size and source[read] == 0xFF:  # Any marker may be padded with these.
            read += 1
        if read == size:
            break
        marker = source[read]
        read += 1
        if marker == 0 and read == marked + 1:
            written += 1
        elif marker == _RESTART + (count - 1) % 8 and count < expected:
            starts[count] = 8 * written
            count += 1
        else:
            ending = ENDED if marker == _END else IRREGULAR
            break
    starts[count] = 8 * written
    return ending, count
