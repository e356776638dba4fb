"""Huffman encoding of blocks (T.81 F.1.2)."""

from typing import TypeAlias

import numpy as np

from dalilite._jit import BytePtr, IntPtr, Pointer, Ptr, Value, fragment, inlined, kernel
from dalilite._jit.bit_sets import trailing_zeros
from dalilite._jit.machine import pointer, unlikely
from dalilite._jit.vector import as_bits, leading_zeros, swap_bytes

from .huffman import LONGEST_CODE, ZERO_RUN
from .idct import ZIGZAG

Writer: TypeAlias = tuple[BytePtr, int, int]
"""Where the next byte goes; the latest bits; and how many of those, up to 7, belong in that byte.

Each write stores 8 bytes. Nothing is stuffed yet.
"""

_FIRST_DC_WORD = 256
CODE_WORDS = _FIRST_DC_WORD + 16
"""A component has a *code word* for each AC symbol, and then for each DC symbol.

The low byte of a code word counts its bits. Above that byte are those bits: the symbol's code, and
zeros in the place of its value.
"""

_END_OF_BLOCK = 0x00

ROW_MAJOR = np.array([8 * y + x for y, x in ZIGZAG], np.uint8)
"""For each coefficient in zigzag order, its place in a block that is stored row by row."""


def _zigzag_sets() -> np.ndarray:
    sets = np.zeros((8, 256), np.uint64)
    for k, (y, x) in enumerate(ZIGZAG):
        sets[y, (np.arange(256) >> x) % 2 == 1] |= np.uint64(1 << k)
    return sets


_ZIGZAG_SETS = _zigzag_sets()
"""For each row of a block and each set of its columns, the same set with bits in zigzag order."""


@kernel
def _list_code_words(words: IntPtr, definition: BytePtr) -> None:
    next_symbol = definition + LONGEST_CODE
    next_code = 0
    for length in range(1, LONGEST_CODE + 1):
        for _ in range(definition[length - 1]):
            size = next_symbol[0] & 15
            words[next_symbol[0]] = (next_code << (size + 8)) | (length + size)
            next_symbol += 1
            next_code += 1
        next_code *= 2


@inlined
def list_code_words(words: IntPtr, dc_definition: BytePtr, ac_definition: BytePtr) -> None:
    """Fill in a component's `CODE_WORDS` (figure C.3)."""
    _list_code_words(words, ac_definition)
    _list_code_words(words + _FIRST_DC_WORD, dc_definition)


@fragment
def _store_bits(target: Pointer, bits: Value, count: Value) -> None:
    """Write the lowest `count` bits, from the top of the first byte on."""
    target.view(np.int64).store(swap_bytes(bits << ((64 - count) & 63)))


@inlined
def _put(writer: Writer, word: int) -> Writer:
    target, bits, count = writer
    length = word & 63
    bits = (bits << length) | (word >> 8)
    count += length
    _store_bits(target, bits, count)
    return target + (count >> 3), bits, count & 7


@inlined
def _put_value(writer: Writer, words_by_size: IntPtr, value: int) -> Writer:
    """Write a symbol and its value. A negative value is written less one (F.1.2.1.1)."""
    size = 64 - leading_zeros(abs(value))
    value_bits = (value + (value >> 63)) & ((1 << size) - 1)
    return _put(writer, words_by_size[size] | (value_bits << 8))


@fragment
def _nonzero_set(block: Pointer) -> Value:
    return as_bits(block.load(64).differs(0))


@inlined
def put_block(writer: Writer, words: IntPtr, block: Ptr, dc_difference: int) -> Writer:
    """Write a block of int16 coefficients that are stored row by row (figure F.2)."""
    writer = _put_value(writer, words + _FIRST_DC_WORD, dc_difference)
    by_rows = _nonzero_set(block)
    ahead = 0  # Bit k is set if coefficient k is not zero, and not written yet.
    for y in range(8):
        columns = (by_rows >> (8 * y)) & 0xFF
        ahead |= pointer(_ZIGZAG_SETS, np.int64)[256 * y + columns]
    ahead &= ~1
    last_k = 0
    while ahead:
        k = trailing_zeros(ahead)
        ahead &= ahead - 1
        run = k - last_k - 1
        last_k = k
        while unlikely(run > 15):
            writer = _put(writer, words[ZERO_RUN])
            run -= 16
        writer = _put_value(writer, words + 16 * run, block[pointer(ROW_MAJOR, np.uint8)[k]])
    return _put(writer, words[_END_OF_BLOCK]) if last_k < 63 else writer


@inlined
def put_filler_block(writer: Writer, words: IntPtr) -> Writer:
    """Write a flat block with the DC coefficient of the block before."""
    return _put(_put(writer, words[_FIRST_DC_WORD]), words[_END_OF_BLOCK])


@inlined
def put_padding(writer: Writer) -> Writer:
    """Complete the last byte with ones (F.1.2.3)."""
    return _put(writer, (0x7F << 8) | 7)
