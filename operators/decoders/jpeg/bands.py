"""Decoding one block of a progressive scan of AC coefficients (T.81 G.1.2.2 and G.1.2.3).

Such a scan has a *band* of each block's coefficients. The *first* scan of a band gives their high
bits, and each *refinement* one bit more. An EOB symbol ends the band in a run of blocks.

A refinement codes coefficients that are still zero in one way, and the others in another. So every
block has a *history*, also outside the window: an int64 whose bit k tells whether coefficient k is
not zero. Sets of coefficients are such masks throughout.
"""

from dalilite._jit import BytePtr, Pointer, Ptr, Value, fragment, inlined
from dalilite._jit.bit_sets import as_mask, count_ones, deposit_bits, reverse_bits
from dalilite._jit.machine import unlikely
from dalilite._jit.vector import where

from ..bits import after, peek
from .huffman import NO_CODE, ZERO_RUN, Code, decode_symbol, receive, value_after

IRREGULAR = 1 << 62
"""Is added to the position of a symbol that libjpeg would read in some way of its own.

The position is then past the end of any data, so the callers' one check for that stops the scan.
"""


@inlined
def band_mask(first_k: int, last_k: int) -> int:
    """The set of the coefficients from `first_k` to `last_k`."""
    return (-1 << first_k) & ~(-2 << last_k)


@inlined
def _eob_run(window: int, length: int, run: int) -> int:
    """How many blocks an EOB symbol ends, with its own (table G.1). It takes `run` more bits."""
    return (1 << run) + receive(after(window, length), run)


@inlined
def decode_first(
    code: Code, bits: BytePtr, position: int, first_k: int, last_k: int, low_bit: int, block: Ptr
) -> tuple[int, int, int]:
    """Decode a block of a first scan, where no EOB run is pending.

    Returns:
        The new position; the coefficients that are now not zero; and the number of later blocks
        that are in an EOB run.
    """
    k = first_k
    nonzero = 0
    window = lookahead = peek(bits, position)
    while k <= last_k:
        # `lookahead` starts with the same bits as `window`, but does not wait for memory.
        length, symbol = decode_symbol(code, lookahead)
        run = symbol >> 4
        size = symbol & 15
        if size:
            k += run
            if unlikely(k > last_k or size + low_bit > 15):
                return position + IRREGULAR, 0, 0
            block[k] = value_after(window, length, size) << low_bit
            nonzero |= 1 << k
            k += 1
        elif symbol == ZERO_RUN:
            k += 16
        elif unlikely(length == NO_CODE):
            return position + IRREGULAR, 0, 0
        else:
            return position + length + run, nonzero, _eob_run(window, length, run) - 1
        position += length + size
        lookahead = after(window, length + size)
        window = peek(bits, position)
    return position, nonzero, 0


@inlined
def _peek_64(bits: BytePtr, position: int) -> int:
    """A window in which all 64 bits are right."""
    return peek(bits, position) | (bits[(position >> 3) + 8] >> (8 - (position & 7)))


@inlined
def _append(corrections: int, bits: BytePtr, position: int, count: int) -> int:
    return (corrections << count) | receive(_peek_64(bits, position), count)


@fragment
def _grow(block: Pointer, growing: Value, newly_negative: Value, amount: Value) -> None:
    """Add `amount` to the magnitude of the `growing` coefficients."""
    coefficients = block.load(64)
    is_negative = (coefficients < 0) | as_mask(newly_negative)
    grown = where(is_negative, coefficients - amount, coefficients + amount)
    block.store(where(as_mask(growing), grown, coefficients))


@inlined
def decode_refinement(
    code: Code,
    bits: BytePtr,
    position: int,
    band: int,
    low_bit: int,
    history: int,
    eob_run: int,
    block: Ptr,
    is_kept: bool,
) -> tuple[int, int, int]:
    """Decode a block of a refinement (figures G.7 to G.9).

    A symbol's run counts only coefficients whose history is zero, and its value is a sign. After it
    come *correction bits*: one for each other coefficient that the run passed over.

    Args:
        code: The scan's table.
        bits: The scan's data.
        position: The bit at which the block starts.
        band: The scan's coefficients.
        low_bit: The bit of the coefficients' magnitudes that the scan gives.
        history: The block's coefficients that are not zero.
        eob_run: How many blocks, from this one on, have only correction bits.
        block: The block's coefficients, which are updated only if it `is_kept`.
        is_kept: Whether the window needs the block.

    Returns:
        As `decode_first`.
    """
    ahead = band  # The coefficients that are not passed yet.
    arrived = 0  # The coefficients that become non-zero.
    negative = 0  # Those of them that become negative.
    corrections = 0  # The correction bits so far, with the latest one lowest.
    while ahead != 0 and eob_run == 0:
        window = peek(bits, position)
        length, symbol = decode_symbol(code, window)
        run = symbol >> 4
        size = symbol & 15
        if size == 0 and symbol != ZERO_RUN:
            if unlikely(length == NO_CODE):
                return position + IRREGULAR, 0, 0
            eob_run = _eob_run(window, length, run)
            position += length + run
            break
        # The symbol ends on the zero that follows `run` other zeros. For a ZRL, that stays zero.
        target = deposit_bits(1 << run, ahead & ~history)
        if unlikely(target == 0 or size > 1):
            return position + IRREGULAR, 0, 0
        arrived |= target * size
        # The bit after the code is the sign, and 0 means negative. The shift makes a mask of it.
        negative |= target & (~after(window, length) >> 63)
        position += length + size
        count = count_ones(ahead & history & (target - 1))
        corrections = _append(corrections, bits, position, count)
        position += count
        # `target` is one bit, so this keeps only the coefficients after it.
        ahead &= -2 * target

    count = count_ones(ahead & history)
    if is_kept:
        corrections = _append(corrections, bits, position, count)
        # Put the first correction bit lowest, and deal the bits to the coefficients with a history.
        in_order = receive(reverse_bits(corrections), count_ones(band & history))
        corrected = deposit_bits(in_order, band & history)
        _grow(block, corrected | arrived, negative & arrived, 1 << low_bit)
    return position + count, arrived, max(eob_run - 1, 0)
