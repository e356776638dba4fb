"""Tables with which a stream decodes a sequential scan, one or two symbols a step (T.81 F.2.2).

The next `LOOKAHEAD` bits choose a `STEP`. That covers a code and the first bit of its value, which
is the sign; the value's other bits may lie further on. If a short symbol leaves room for another
code and sign, the step covers both. No step goes on into the next block.
"""

from typing import TypeAlias

import numpy as np

from dalilite._jit import IntPtr, Record, inlined, kernel
from dalilite._jit.machine import local, pointer, record_at

from ..bits import after, top
from .huffman import LOOKAHEAD, SLOTS, ZERO_RUN, Code, value_after

Step: TypeAlias = Record
STEP = np.dtype(
    [
        ("advance", "u1"),
        ("bias", "<i2"),
        ("bit_count", "u1"),
        ("head", "i1", 2),
        ("advance_again", "u1"),
        ("shift", "u1"),
    ]
)
"""What one step does. It is 8 bytes, which are built as an int64.

* It takes `bit_count` bits, values included. `shift` is 64 less that count.
* It moves on by `advance` coefficients. `advance_again` is the same number: `streams` adds one to
  a state's index, and the other to its `k`.
* The last of those coefficients is `bias` plus all the bits that were taken, modulo 2**16. So the
  bias cancels the codes among those bits, and makes a negative value negative (figure F.12).
* `head` is the first two of those coefficients, but for the last one. It has the value of the first
  symbol of a pair, and is otherwise zero.

A step of all zeros means that the look-ahead does not reach the code's end and the sign.
"""
step_at = record_at(STEP)

_SHIFTS = {name: 8 * field[1] for name, field in (STEP.fields or {}).items()}
ADVANCE_SHIFT = _SHIFTS["advance"]
ADVANCE_AGAIN_SHIFT = _SHIFTS["advance_again"]
BIT_COUNT_SHIFT = _SHIFTS["bit_count"]
_BIAS_SHIFT = _SHIFTS["bias"]
_HEAD_SHIFT = _SHIFTS["head"]
_SHIFT_SHIFT = _SHIFTS["shift"]

HEAD_LENGTH = 2

END_OF_BLOCK_ADVANCE = 96
"""The advance of an EOB symbol. It leaves a block by more than the longest run could."""


@inlined
def pack_step(window: int, bit_count: int, advance: int, last_value: int) -> int:
    """The `STEP` without a head that takes the first `bit_count` bits of a window."""
    bias = (last_value - top(window, bit_count)) & 0xFFFF
    return (
        (advance << ADVANCE_SHIFT)
        | (advance << ADVANCE_AGAIN_SHIFT)
        | (bit_count << BIT_COUNT_SHIFT)
        | ((64 - bit_count) << _SHIFT_SHIFT)
        | (bias << _BIAS_SHIFT)
    )


@inlined
def _advance_of(symbol: int, is_ac: bool) -> int:
    """How many coefficients a symbol moves on by: its run of zeros, and then one value."""
    ends_block = is_ac & (symbol & 15 == 0) & (symbol != ZERO_RUN)
    return END_OF_BLOCK_ADVANCE if ends_block else (symbol >> 4) + 1


@inlined
def single_step(window: int, length: int, symbol: int, is_ac: bool) -> int:
    """The `STEP` for the one symbol whose code of `length` bits starts a window."""
    size = symbol & 15
    value = value_after(window, length, size)
    return pack_step(window, length + size, _advance_of(symbol, is_ac), value)


@inlined
def _window_of(slot: int) -> int:
    return slot << (64 - LOOKAHEAD)


@inlined
def _is_known(length: int, symbol: int, bit_count: int) -> bool:
    """Whether so many bits cover a code and its value's sign. `length` is from `CODE.lengths`."""
    return (length > 0) & (length + min(symbol & 15, 1) <= bit_count)


@inlined
def _byte_of(step: int, shift: int) -> int:
    return (step >> shift) & 0xFF


@kernel
def build_singles(table: IntPtr, code: Code, is_ac: bool) -> None:
    """Fill a table with steps of one symbol each."""
    lengths = pointer(code.lengths, np.uint8)
    symbols = pointer(code.symbols, np.uint8)
    for slot in range(SLOTS):
        step = single_step(_window_of(slot), lengths[slot], symbols[slot], is_ac)
        table[slot] = step if _is_known(lengths[slot], symbols[slot], LOOKAHEAD) else 0


@kernel
def add_pairs(table: IntPtr, ac_code: Code) -> None:
    """Add an AC symbol to each single step of a table that has room for it."""
    # The look-ups have a loop of their own, and the rest has no branch, so that it is vectorized.
    next_lengths = local(np.uint8, SLOTS)
    next_symbols = local(np.uint8, SLOTS)
    for slot in range(SLOTS):
        next_slot = top(after(_window_of(slot), table[slot] >> BIT_COUNT_SHIFT), LOOKAHEAD)
        next_lengths[slot] = pointer(ac_code.lengths, np.uint8)[next_slot]
        next_symbols[slot] = pointer(ac_code.symbols, np.uint8)[next_slot]

    for slot in range(SLOTS):
        window = _window_of(slot)
        single = table[slot]
        first_bits = _byte_of(single, BIT_COUNT_SHIFT)
        first_advance = _byte_of(single, ADVANCE_SHIFT)
        first_value = np.int16(top(window, first_bits) + (single >> _BIAS_SHIFT))
        fits_head = (first_advance <= HEAD_LENGTH) & (first_value == np.int8(first_value))
        head = after(first_value & 0xFF, 8 * (first_advance - 1))

        length = next_lengths[slot]
        symbol = next_symbols[slot]
        has_room = (single != 0) & _is_known(length, symbol, LOOKAHEAD - first_bits)
        size = symbol & 15
        value = value_after(window, first_bits + length, size)
        advance = first_advance + _advance_of(symbol, np.bool_(True))
        pair = pack_step(window, first_bits + length + size, advance, value) | (head << _HEAD_SHIFT)
        table[slot] = pair if fits_head & has_room else single
