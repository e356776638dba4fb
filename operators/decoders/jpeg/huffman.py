"""Huffman tables, and reading or skipping a block's coefficients with them.

Each look-up waits for the one before it, so the tables make few and short ones. A table maps the
next `BITS` bits to a 64-bit entry, which covers two AC symbols where it can:

====== =============================================================================
 bits   meaning
====== =============================================================================
 0-7    how many bits the entry takes, values included
 8-15   how far it advances in the block
 16-31  the same two for the first symbol of a pair alone
 32-47  that symbol's value, which lies wholly in the bits that were looked up
 48-63  a mask as wide as the last symbol's value, which may reach past them
====== =============================================================================

An entry of 0 stands for a code that is longer than `BITS`.
"""

from typing import Any

import numpy as np

from dalilite._jit import Pointer, Value, fragment, inlined, kernel
from dalilite._jit.machine import address, choose, clear, pointer, unlikely
from dalilite._jit.vector import first_true

from ..bits import after, peek, top
from .idct import NOWHERE

BITS = 10
ENTRIES = 1 << BITS
_LIMITS = ENTRIES
"""Sixteen int32: for each code length, the first code past it, filled up to 16 bits."""
_SYMBOLS = _LIMITS + 8
"""For each code length from 1, the address of its symbols less its first code."""
INVALID = _SYMBOLS + 16
"""Set in a table once the scan has used a code that is not in it."""
TABLE_WORDS = INVALID + 8

MOST_BLOCK_BYTES = 64 * 31 // 8 + 1
"""No block is longer than 64 symbols of the longest code and value."""

_END_OF_BLOCK = 64
ZERO_RUN = 0xF0


@fragment
def _code_length(table: Pointer, window: Value) -> Value:
    """The length of the code that starts the window, or 17 if there is none."""
    limits = (table + _LIMITS).view(np.int32).load(16)
    return first_true(limits > (window >> 48 & 0xFFFF)) + 1


@fragment
def _signed(bits: Value, mask: Value) -> Value:
    """The value in the `mask` bits. One that starts with 0 is negative, counted up from -mask."""
    bits &= mask
    return bits - ((bits + bits - mask) >> 63 & mask)


@inlined
def _single(length: int, symbol: int, is_ac: bool) -> int:
    # There is no first symbol, so its value goes nowhere, and its field keeps the code's length.
    size = symbol & 15
    advance = (symbol >> 4) + 1 if size or symbol == ZERO_RUN or not is_ac else _END_OF_BLOCK
    moves = (length + size) * 0x10001 | advance << 8 | NOWHERE << 24
    return moves | length << 32 | (1 << size) - 1 << 48


@kernel
def build_table(table: Any, definition: Any, is_ac: bool, singles: Any) -> None:
    """Expand a table that the header has checked. `singles` is scratch of `TABLE_WORDS`."""
    symbols, entries = definition + 16, singles if is_ac else table
    code = filled = 0
    for length in range(1, 17):
        count = definition[length - 1]
        table[_SYMBOLS + length - 1] = address(symbols) - code
        for index in range(count if length <= BITS else 0):
            entry = _single(length, symbols[index], is_ac)
            for slot in range(filled, filled + (ENTRIES >> length)):
                entries[slot] = entry
            filled += ENTRIES >> length
        symbols += count
        code += count
        pointer(table + _LIMITS, np.int32)[length - 1] = code << 16 - length
        code *= 2
    clear(entries + filled, ENTRIES - filled)
    table[INVALID] = 0
    for slot in range(ENTRIES if is_ac else 0):
        entry = singles[slot]
        used = entry & 255
        if 0 < used < BITS and entry >> 8 & 255 != _END_OF_BLOCK:
            second = singles[slot << used & ENTRIES - 1]
            if second and used + (second >> 32 & 255) <= BITS:
                first, value = entry & 0xFFFF, _signed(slot >> BITS - used, entry >> 48) & 0xFFFF
                entry = first + (second & 0xFFFF) | first << 16 | value << 32 | second >> 48 << 48
        table[slot] = entry


@inlined
def long_entry(table: Any, window: int, is_ac: bool) -> tuple[int, bool]:
    """The entry for a code of more than `BITS`, and whether the table has that code."""
    length, symbol = _code_length(table, window), 0
    if length <= 16:
        symbol = pointer(table[_SYMBOLS + length - 1], np.uint8)[top(window, length)]
    return _single(length, symbol, is_ac), length <= 16


@inlined
def _look_up(table: Any, leading: int, window: int, is_ac: bool) -> int:
    # `leading` starts with the same bits as `window`, but is ready sooner: it needs no load.
    entry = table[top(leading, BITS)]
    if unlikely(entry == 0):
        entry, is_valid = long_entry(table, window, is_ac)
        table[INVALID] |= not is_valid
    return entry


@inlined
def read_dc(bits: Any, position: int, leading: int, table: Any) -> tuple[int, int, int]:
    """Read a block's DC difference. `leading` has the next bits, as `peek` gives.

    Returns:
        The difference, and the new `position` and `leading`.
    """
    window = peek(bits, position)
    entry = _look_up(table, leading, window, np.bool_(False))
    change = _signed(top(window, entry), entry >> 48)
    return change, position + (entry & 255), after(window, entry)


@inlined
def read_ac(
    bits: Any, position: int, leading: int, table: Any, block: Any, places: Any
) -> tuple[int, int]:
    """Read a block's AC coefficients into their `places` in `block`, or skip them if that is None.

    Returns:
        The new `position` and `leading`.
    """
    done = 1
    while True:
        window = peek(bits, position)
        entry = _look_up(table, leading, window, np.bool_(True))
        after_both, after_first = done + (entry >> 8 & 255), done + (entry >> 24 & 255)
        if block is not None:
            # A second symbol past the block's end lands where the first then overwrites it.
            block[places[after_both]] = _signed(top(window, entry), entry >> 48)
            block[places[after_first]] = entry >> 32
        if after_both >= 64:
            # A new name: if the only way out of a loop assigns `entry`, Numba misreads it below.
            last = choose(after_first >= 64, entry >> 16, entry)
            return position + (last & 255), after(window, last)
        leading = after(window, entry)
        position += entry & 255
        done = after_both
