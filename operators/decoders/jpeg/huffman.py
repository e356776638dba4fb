"""Huffman codes (T.81 annex C), and decoding a symbol and its value with them (F.2.2).

A *definition* is a table as a DHT segment has it: for each length from 1 to 16 the number of codes,
and then the symbols in the order of their codes. The low four bits of a symbol are its *size*: how
many bits of a value follow the code. The high four bits of an AC symbol are its *run*: how many
coefficients before that value are zero.
"""

from typing import TypeAlias

import numpy as np

from dalilite._jit import BytePtr, IntPtr, Pointer, Record, Value, fragment, inlined, kernel
from dalilite._jit.machine import address, clear, pointer, record_at, unlikely
from dalilite._jit.vector import first_true

from ..bits import after, shift_right, top

DESTINATIONS = 8
FIRST_AC_DESTINATION = 4
"""A file has up to four DC tables and four AC tables at a time. We number them in that order."""

LONGEST_CODE = 16
NO_CODE = LONGEST_CODE + 1
"""The length that is given for bits which start with none of a table's codes."""

ZERO_RUN = 0xF0
"""ZRL, the AC symbol for 16 zeros. Any other AC symbol of size 0 ends its block."""

MOST_BLOCK_BYTES = 64 * (LONGEST_CODE + 15) // 8 + 1
"""No block is longer than 64 symbols of the longest code and the longest value."""

LOOKAHEAD = 10
"""Codes of up to this many bits are found by one look-up."""
SLOTS = 1 << LOOKAHEAD

Code: TypeAlias = Record
CODE = np.dtype(
    [
        ("lengths", "u1", SLOTS),
        ("symbols", "u1", SLOTS),
        ("limits", "i4", LONGEST_CODE),
        ("symbols_by_code", "i8", LONGEST_CODE),
    ]
)
"""A table, expanded for decoding.

For each value of the next `LOOKAHEAD` bits, `lengths` and `symbols` tell the code that those start
with. A length of 0 means that the code is longer.

The other two fields are indexed by a code's length less one. `limits` has the first code that is
too large for the length, padded to 16 bits: one more than MAXCODE of figure F.15. Adding a code to
`symbols_by_code` gives the address of its symbol.
"""
CODE_BYTES = CODE.itemsize
code_at = record_at(CODE)


@kernel
def note_definitions(data: BytePtr, start: int, end: int, offsets: IntPtr) -> bool:
    """Note, by destination, where each definition of a DHT segment starts (B.2.4.2).

    Returns:
        Whether libjpeg accepts them all.
    """
    while start < end:
        if start + 1 + LONGEST_CODE > end:
            return False
        table_class = data[start] >> 4
        table_number = data[start] & 15
        if table_class > 1 or table_number > 3:
            return False
        symbol_count = next_code = 0
        for length in range(1, LONGEST_CODE + 1):
            symbol_count += data[start + length]
            next_code = 2 * next_code + data[start + length]
            if next_code >= 1 << length:  # No code may consist of ones alone.
                return False
        first_symbol = start + 1 + LONGEST_CODE
        if symbol_count > 256 or first_symbol + symbol_count > end:
            return False
        if table_class == 0:
            for index in range(symbol_count):
                if data[first_symbol + index] > 15:  # A DC symbol has no run.
                    return False
        offsets[FIRST_AC_DESTINATION * table_class + table_number] = start + 1
        start = first_symbol + symbol_count
    return True


@kernel
def expand_code(code: Code, definition: BytePtr) -> None:
    """Expand a definition that `note_definitions` accepted. Codes count up as in figure C.2."""
    lengths = pointer(code.lengths, np.uint8)
    symbols = pointer(code.symbols, np.uint8)
    next_symbol = definition + LONGEST_CODE
    next_code = filled = 0
    for length in range(1, LONGEST_CODE + 1):
        count = definition[length - 1]
        if length <= LOOKAHEAD:
            for index in range(count):
                symbol = next_symbol[index]
                for slot in range(filled, filled + (SLOTS >> length)):
                    lengths[slot] = length
                    symbols[slot] = symbol
                filled += SLOTS >> length
        code.symbols_by_code[length - 1] = address(next_symbol) - next_code
        code.limits[length - 1] = (next_code + count) << (LONGEST_CODE - length)
        next_symbol += count
        next_code = 2 * (next_code + count)
    clear(lengths + filled, SLOTS - filled)
    clear(symbols + filled, SLOTS - filled)


@fragment
def _code_length(limits: Pointer, window: Value) -> Value:
    """The loop of figure F.16, for all lengths at once."""
    first_bits = (window >> (64 - LONGEST_CODE)) & 0xFFFF
    return first_true(limits.load(LONGEST_CODE) > first_bits) + 1


@inlined
def search_symbol(code: Code, window: int) -> tuple[int, int]:
    """The length of the code that starts a window, or `NO_CODE`, and that code's symbol."""
    length = _code_length(code.limits, window)
    if length == NO_CODE:
        return length, 0
    symbols = pointer(pointer(code.symbols_by_code, np.int64)[length - 1], np.uint8)
    return length, symbols[top(window, length)]


@inlined
def decode_symbol(code: Code, window: int) -> tuple[int, int]:
    """As `search_symbol`, and faster for short codes: DECODE (F.2.2.3)."""
    slot = top(window, LOOKAHEAD)
    length = pointer(code.lengths, np.uint8)[slot]
    if unlikely(length == 0):
        return search_symbol(code, window)
    return length, pointer(code.symbols, np.uint8)[slot]


@inlined
def receive(window: int, count: int) -> int:
    """The first 0 to 63 bits of a window, as a number: RECEIVE (F.2.2.4)."""
    return shift_right(shift_right(window, 1), 63 - count)


@inlined
def value_after(window: int, length: int, size: int) -> int:
    """The value of `size` bits that follows a code of `length` bits: EXTEND (F.2.2.1).

    Bits that start with 1 are the value itself. The others count up from ``1 - 2**size``.
    """
    window = after(window, length)
    all_ones_if_negative = ~window >> 63
    return receive(window, size) + (all_ones_if_negative & (1 - (1 << size)))
