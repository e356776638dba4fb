"""Huffman tables, and reading or skipping a block's coefficients with them.

A table maps the next `_BITS` bits to a 64-bit entry, which covers two AC symbols where both codes
fit. From the lowest byte up, an entry holds: the bits that both symbols take, values included; how
far both advance in the block; the same two for the first symbol alone; then a 16-bit mask for each
symbol's value. An entry of one symbol repeats it. Entry 0 stands for a longer code.
"""

from typing import Any

import numpy as np

from dalilite.jit import Pointer, Value, fragment, inlined, kernel
from dalilite.jit.machine import address, choose, clear, pointer, rarely
from dalilite.jit.vector import swap_bytes

_BITS = 10
_ENTRIES = 1 << _BITS
_LIMITS, _OFFSETS = _ENTRIES, _ENTRIES + 17
"""For each code length: the first code past it, and the address of symbols less the first code."""
INVALID = _OFFSETS + 17
"""Set in a table once the scan has used a code that is not in it."""
TABLE_WORDS = INVALID + 6

MOST_BLOCK_BYTES = 64 * 31 // 8 + 1
"""No block is longer than 64 symbols of the longest code and value."""

_END_OF_BLOCK = 64
_ZERO_RUN = 0xF0


@fragment
def _peek(bits: Pointer, position: Value) -> Value:
    """At least 57 bits from a bit position, at the top of an int64."""
    return swap_bytes((bits + (position >> 3)).view(np.int64).load()) << (position & 7)


@fragment
def _drop_low(word: Value, count: Value) -> Value:
    return (word.view(np.uint64) >> (count & 63).view(np.uint64)).view(np.int64)


@fragment
def _drop_high(word: Value, count: Value) -> Value:
    return word << (count & 63)


@fragment
def _value(window: Value, end: Value, mask: Value) -> Value:
    """The signed number in the `mask` bits that stop `end` bits into the window."""
    bits = _drop_low(window, 0 - end) & mask
    # A leading 0 marks a negative number, counted up from -mask.
    return bits - ((bits + bits - mask) >> 63 & mask)


@inlined
def _entry(length: int, symbol: int, is_ac: bool) -> int:
    size = symbol & 15
    advance = (symbol >> 4) + 1 if size or symbol == _ZERO_RUN or not is_ac else _END_OF_BLOCK
    return (length + size | advance << 8) * 0x10001 | ((1 << size) - 1) * 0x10001 << 32


@kernel
def build_table(table: Any, definition: Any, is_ac: bool, singles: Any) -> None:
    """Expand a table that the header has checked. `singles` is scratch of `TABLE_WORDS`."""
    symbols, first, filled = definition + 16, singles if is_ac else table, 0
    code = index = 0
    for length in range(1, 17):
        count = definition[length - 1]
        table[_OFFSETS + length] = address(symbols) + index - code
        for offset in range(count if length <= _BITS else 0):
            entry = _entry(length, symbols[index + offset], is_ac)
            for slot in range(filled, filled + (_ENTRIES >> length)):
                first[slot] = entry
            filled += _ENTRIES >> length
        index += count
        code = table[_LIMITS + length] = code + count
        code *= 2
    clear(first + filled, _ENTRIES - filled)
    table[INVALID] = 0
    for slot in range(_ENTRIES if is_ac else 0):
        entry = singles[slot]
        used = entry & 255
        if 0 < used < _BITS and entry >> 8 & 255 != _END_OF_BLOCK:
            second = singles[slot << used & _ENTRIES - 1]
            # The second code lies within the known bits if only its value sticks out of them.
            if second and second >> 48 >= (1 << max(used + (second & 255) - _BITS, 0)) - 1:
                entry = (entry & (1 << 48) - 1) + (second & 0xFFFF) | second >> 48 << 48
        table[slot] = entry


@kernel
def _long_entry(table: Any, window: int, is_ac: bool) -> int:
    for length in range(_BITS + 1, 17):
        code = _drop_low(window, 64 - length)
        if code < table[_LIMITS + length]:
            return _entry(length, pointer(table[_OFFSETS + length], np.uint8)[code], is_ac)
    table[INVALID] = 1
    return 1 | _END_OF_BLOCK << 8 | 1 << 16 | _END_OF_BLOCK << 24


@inlined
def _look_up(table: Any, leading: int, window: int, is_ac: bool) -> int:
    # `leading` has the same top bits as `window`, but is ready sooner: it needs no load.
    entry: int = table[_drop_low(leading, 64 - _BITS)]
    if rarely(entry == 0):
        entry = _long_entry(table, window, is_ac)
    return entry


@inlined
def read_dc(bits: Any, position: int, table: Any) -> tuple[int, int, int]:
    """Read a block's DC difference. Also returns the new position, and the bits there."""
    window = _peek(bits, position)
    entry = _look_up(table, window, window, np.bool_(False))
    return _value(window, entry, entry >> 48), position + (entry & 255), _drop_high(window, entry)


@inlined
def read_ac(bits: Any, position: int, leading: int, table: Any, block: Any, places: Any) -> int:
    """Read a block's AC coefficients into `block`, or skip them if that is None.

    Coefficient k in zigzag order goes to ``places[k + 1]``, for k up to 142.

    Returns:
        The position after the block.
    """
    done = 1
    while True:
        window = _peek(bits, position)
        entry = _look_up(table, leading, window, np.bool_(True))
        after_both, after_first = done + (entry >> 8 & 255), done + (entry >> 24 & 255)
        if block is not None:
            # A second symbol past the block's end lands where the first then overwrites it.
            block[places[after_both]] = _value(window, entry, entry >> 48)
            block[places[after_first]] = _value(window, entry >> 16, entry >> 32 & 0xFFFF)
        if after_both >= 64:
            return position + (choose(after_first >= 64, entry >> 16, entry) & 255)
        leading = _drop_high(window, entry)
        position += entry & 255
        done = after_both
