"""Reading a scan's MCUs into rows of coefficients, or passing over them."""

from typing import Any

import numpy as np

from dalilite._jit import inlined, kernel
from dalilite._jit.machine import address, clear, local, pointer

from ..bits import peek
from . import tape as tapes
from .huffman import INVALID, MOST_BLOCK_BYTES, read_ac, read_dc
from .idct import GROUP, GROUP_SIZE, PLACES
from .tape import POSITION, tape_at

_MOST_BLOCKS = 6
SLACK = (_MOST_BLOCKS + 1) * MOST_BLOCK_BYTES
"""The position is checked after each MCU, so this much past the scan may be read."""
DC, AC, COMPONENT, ROW_START, ACROSS, COLUMN, BLOCK_WORDS = range(7)
WORTH_A_TAPE = 16_000
"""Fewer bits are read faster one after the other."""

READER = np.dtype(
    [
        *((name, "i8") for name in ("bits", "starts", "interval", "mcu", "position", "count")),
        *((name, "i8") for name in ("tape", "total", "last")),
        ("predictions", "i8", 3),
        ("blocks", "i8", _MOST_BLOCKS * BLOCK_WORDS),
    ]
)
"""The scan and how far it is read. For each of an MCU's `count` blocks, `blocks` has its tables,
its component, and where in a row of coefficients it belongs. `tape` is the address of one, or 0,
and `last` is the last of all `total` MCUs to record on it."""


@kernel
def _read_mcus(reader: Any, count: int, column: int, end: int) -> None:
    """Read `count` MCUs of one restart interval into columns from `column`; if negative, skip."""
    bits, position = pointer(reader.bits, np.uint8), reader.position
    predictions, places = pointer(reader.predictions, np.int64), pointer(PLACES, np.uint8)
    blocks, block_count = pointer(reader.blocks, np.int64), reader.count
    leading = peek(bits, position)
    if column < 0:
        for _ in range(count):
            for index in range(block_count):
                block = blocks + index * BLOCK_WORDS
                dc, ac = pointer(block[DC], np.int64), pointer(block[AC], np.int64)
                change, position, leading = read_dc(bits, position, leading, dc)
                predictions[block[COMPONENT]] += change
                position, leading = read_ac(bits, position, leading, ac, None, places)
            if position > end:
                break
    else:
        for mcu in range(column, column + count):
            for index in range(block_count):
                block = blocks + index * BLOCK_WORDS
                dc, ac = pointer(block[DC], np.int64), pointer(block[AC], np.int64)
                group, place = divmod(mcu * block[ACROSS] + block[COLUMN], GROUP)
                target = pointer(block[ROW_START], np.int16) + group * GROUP_SIZE + 8 * place
                change, position, leading = read_dc(bits, position, leading, dc)
                target[0] = predictions[block[COMPONENT]] = predictions[block[COMPONENT]] + change
                position, leading = read_ac(bits, position, leading, ac, target, places)
            if position > end:
                break
    reader.position = position


@kernel
def _skip_by_tape(reader: Any, tape: Any, count: int) -> None:
    """Pass over MCUs that are on the tape. Only their DC values are read."""
    bits, states = pointer(reader.bits, np.uint8), pointer(tape.states, np.int64) + tape.next
    predictions, blocks = pointer(reader.predictions, np.int64), pointer(reader.blocks, np.int64)
    block_count, highest = reader.count, 0
    for index in range(block_count):
        block, total = blocks + index * BLOCK_WORDS, 0
        dc = pointer(block[DC], np.int64)
        for at in range(index, count * block_count, block_count):
            start, highest = states[at] >> POSITION, max(highest, states[at + 1] & 255)
            total += read_dc(bits, start, peek(bits, start), dc)[0]
        predictions[block[COMPONENT]] += total
    pointer(blocks[AC], np.int64)[INVALID] |= highest >= tapes.INVALID
    reader.position = states[count * block_count] >> POSITION


@inlined
def use_tape(reader: Any, tape: Any, free: int) -> None:
    """Let a reader of a scan without restart markers use a tape, in `tape.SCRATCH_BYTES`."""
    dc, ac = local(np.int64, _MOST_BLOCKS), local(np.int64, _MOST_BLOCKS)
    for index in range(reader.count):
        block = pointer(reader.blocks, np.int64) + index * BLOCK_WORDS
        dc[index], ac[index] = block[DC], block[AC]
    tapes.prepare(tape_at(tape), dc, ac, reader.count, free)
    reader.tape = address(tape)


@inlined
def _on_tape(reader: Any, end: int) -> int:
    """How many MCUs the tape has left, after recording more if it had none and that pays."""
    tape = tape_at(reader.tape)
    if tape.next == tape.blocks:
        mcus = reader.last - reader.mcu
        bits = int((end - reader.position) * (mcus / (reader.total - reader.mcu)))
        if bits >= WORTH_A_TAPE:
            scan, count = pointer(reader.bits, np.uint8), reader.count
            tapes.record(tape, scan, reader.position, end, bits, mcus * count, count)
    return (tape.blocks - tape.next) // reader.count


@kernel
def advance(reader: Any, goal: int, column: int, jump: bool) -> bool:
    """Read up to MCU `goal`, as `_read_mcus` does. False if the data runs out.

    With `jump`, restart intervals that end before the goal are passed over unread.
    """
    starts = pointer(reader.starts, np.int64)
    if jump:
        reader.mcu = max(reader.mcu, goal - goal % reader.interval)
    while reader.mcu < goal:
        interval, done = divmod(reader.mcu, reader.interval)
        if done == 0:
            reader.position = starts[interval]
            clear(pointer(reader.predictions, np.int64), 3)
        count = min(goal - reader.mcu, reader.interval - done)
        taped = _on_tape(reader, starts[1]) if reader.tape else 0
        count = min(count, taped) if taped else count
        if taped and column < 0:
            _skip_by_tape(reader, tape_at(reader.tape), count)
        else:
            _read_mcus(reader, count, column, starts[interval + 1])
        if taped:
            tape_at(reader.tape).next += count * reader.count
        if reader.position > starts[interval + 1]:
            return False
        reader.mcu += count
        column += count if column >= 0 else 0
    return True
