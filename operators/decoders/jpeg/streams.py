"""Decoding several stretches of a sequential scan at once.

A symbol's place is known only once the symbol before it is decoded, so a plain decoder waits for
each table look-up, and leaves most of the CPU idle. But Huffman codes synchronize themselves: a
decoder that starts at a wrong bit falls into step with the right one, typically within a thousand
bits, and stays in step from there on.

So we cut the data ahead into `STREAMS` stretches, and start a *stream* on each, as if an MCU began
there. One loop without branches steps all streams in turn. Each stream writes the blocks that it
decodes to a buffer of its own, and notes its state at the end of each. Only the first stream is
known to be right: it is the *leader*. It goes on past its stretch, until it ends an MCU in a state
that the next stream has noted too. The later blocks of that stream are then right, and it becomes
the leader. The blocks that it decoded before are never used.

No data stops a stream, since it may be garbage from a wrong start. What is wrong with a block shows
in its end state. Bits that are no code end their block and its MCU, and the stream goes on after
their first zero. That also takes a stream over the separator between two restart intervals, which
so appears as a block of its own.
"""

from typing import TypeAlias

import numpy as np

from dalilite._jit import (
    Address,
    BytePtr,
    IntPtr,
    Pointer,
    Ptr,
    Record,
    fragment,
    inlined,
    kernel,
    linked_kernel,
)
from dalilite._jit.machine import address, clear, copy, pointer, record_at, unlikely
from dalilite._jit.vector import lane, leading_zeros

from ..bits import peek, shift_right, top
from . import steps
from .header import MOST_COMPONENTS, MOST_MCU_BLOCKS, Header
from .huffman import (
    CODE_BYTES,
    LOOKAHEAD,
    NO_CODE,
    SLOTS,
    Code,
    code_at,
    expand_code,
    search_symbol,
)
from .scan import Scan
from .steps import END_OF_BLOCK_ADVANCE, HEAD_LENGTH, step_at

STREAMS = 4
"""Fewer leave the CPU waiting, and more do not fit x86's registers."""

_ROUND_STEPS = 48
"""The steps that each stream takes between two looks at the streams' progress."""

_BUFFER_BLOCKS = 1024
_ROUND_BLOCKS = _ROUND_STEPS + 5
"""A round writes to no more blocks than this. A step ends one block, but may write 4 further on."""
_FULL = _BUFFER_BLOCKS - _ROUND_BLOCKS
_CLEARED_AT_ONCE = 64

_BYTES_WORTH_PAIRS = 5000
"""In a shorter scan, steps of two symbols save less time than it takes to build them."""

STRETCH_BLOCKS = 420
"""How many blocks a stretch should hold at most. The buffer has room for a flatter stretch too."""

# A stream's state is one int64, so that it takes one register, and a step takes one addition:
#
#   index     The coefficient of the stream's buffer that is next.
#   position  The bit that is next, counted from `STREAMS_RECORD.origin`.
#   context   `k`, the coefficients of its block that are decoded, and above that byte the block's
#             number in its MCU. Together they decide the table of the next step.
#
# Each field starts where a `STEP` has what is to be added to it.
_INDEX_MASK = 64 * _BUFFER_BLOCKS - 1
_POSITION_SHIFT = steps.BIT_COUNT_SHIFT
_POSITION_MASK = (1 << 24) - 1
_CONTEXT_SHIFT = steps.ADVANCE_AGAIN_SHIFT
_MOVES = (0xFF << steps.ADVANCE_SHIFT) | (0xFF << _POSITION_SHIFT) | (0xFF << _CONTEXT_SHIFT)
"""The bytes of a `STEP` that are added to a state."""

_K_VALUES = 256
_CONTEXTS = MOST_MCU_BLOCKS * _K_VALUES

_NO_CODE_ADVANCE = 192
"""`k` tells how a block ended. It is 64 after the last coefficient; up to 79 after a run that left
the block; from `END_OF_BLOCK_ADVANCE` after an EOB; and from this on after bits that are no code.
"""

_PADDED_BLOCKS = _BUFFER_BLOCKS + 8
"""The distance between the streams' buffers. A power of two would make them share cache sets."""

Streams: TypeAlias = Record
STREAMS_RECORD = np.dtype(
    [
        ("blocks", "i2", (STREAMS, _PADDED_BLOCKS * 64)),
        ("ends", "i8", (STREAMS, _PADDED_BLOCKS)),
        ("tables", "i8", (MOST_COMPONENTS, 3, SLOTS)),
        ("codes", "u1", (MOST_COMPONENTS, 2, CODE_BYTES)),
        ("table_of", "i8", _CONTEXTS),
        ("turnover_of", "i8", _CONTEXTS),
        ("owner_of", "i8", MOST_MCU_BLOCKS),
        ("states", "i8", STREAMS),
        ("round_starts", "i8", STREAMS),
        ("cleared", "i8", STREAMS),
        ("slow_step", "i8", 1),
        *((name, "i8") for name in ("bits", "origin", "end", "stretch")),
        *((name, "i8") for name in ("leader", "first_right")),
    ]
)
"""All that the streams need, in one record so that one register reaches it.

Attributes:
    blocks: Each stream's buffer. A block is 64 coefficients in zigzag order, not dequantized, and
        its DC coefficient is the difference that the scan has.
    ends: For each of those blocks, the stream's state after its last symbol.
    tables: For each component, the steps for a block's start, middle and end.
    codes: For each component, its DC and its AC `CODE`.
    table_of: For each context, the address of its table.
    turnover_of: For each context, what to add to a state to start the next block if `k` has
        reached 64, and otherwise 0.
    owner_of: For each block of an MCU, the component whose tables and codes it uses.
    states: Each stream's state after the latest round.
    round_starts: The state that each stream starts the next round in. A stream that cannot go on
        repeats its last round, which changes nothing.
    cleared: How many blocks of each buffer were set to zero.
    slow_step: Holds a step that is in no table.
    bits: The address of the byte in which the first stream started.
    origin: The bit position of that byte in the scan's data.
    end: The end of the data, as a state's position.
    stretch: The bits between the starts of two streams.
    leader: The stream whose blocks come next, from its block `first_right`; `STREAMS` if none.
"""
STREAMS_BYTES = STREAMS_RECORD.itemsize
streams_at = record_at(STREAMS_RECORD)


@inlined
def position_of(state: int) -> int:
    """The bit that is next in a state, counted from the streams' `origin`."""
    return (state >> _POSITION_SHIFT) & _POSITION_MASK


@inlined
def _context(state: int) -> int:
    return shift_right(state, _CONTEXT_SHIFT)


@inlined
def _k(state: int) -> int:
    return _context(state) % _K_VALUES


@inlined
def _block_in_mcu(state: int) -> int:
    return _context(state) // _K_VALUES


@inlined
def _turned_over(streams: Streams, state: int) -> int:
    """The same state, but at the start of the next block if its block has ended."""
    return state + pointer(streams.turnover_of, np.int64)[_context(state)]


@inlined
def _whole_blocks(streams: Streams, state: int) -> int:
    return (_turned_over(streams, state) & _INDEX_MASK) // 64


@inlined
def _buffer(streams: Streams, stream: int) -> Ptr:
    return pointer(streams.blocks, np.int16) + stream * _PADDED_BLOCKS * 64


@inlined
def _ends(streams: Streams, stream: int) -> IntPtr:
    return pointer(streams.ends, np.int64) + stream * _PADDED_BLOCKS


@inlined
def is_flawed(end: int) -> bool:
    """Whether a block had a run that left it, or bits that are no code, from its end state."""
    k = _k(end)
    return ((k > 64) & (k < END_OF_BLOCK_ADVANCE)) | (k >= _NO_CODE_ADVANCE)


@inlined
def is_separator(end: int) -> bool:
    """Whether a block had no symbol at all, from its end state."""
    return _k(end) == _NO_CODE_ADVANCE


@inlined
def _tables(streams: Streams, component: int) -> tuple[IntPtr, IntPtr, IntPtr]:
    """A component's tables for the start of a block, for its middle and for its end."""
    first = pointer(streams.tables, np.int64) + component * 3 * SLOTS
    return first, first + SLOTS, first + 2 * SLOTS


@inlined
def _code(streams: Streams, component: int, is_ac: bool) -> Code:
    return code_at(pointer(streams.codes, np.uint8) + (2 * component + is_ac) * CODE_BYTES)


@inlined
def _build_steps(streams: Streams, header: Header, scan: Scan, component: int) -> None:
    data = pointer(header.source, np.uint8)
    dc_code = _code(streams, component, np.bool_(False))
    ac_code = _code(streams, component, np.bool_(True))
    expand_code(dc_code, data + scan.dc_definitions[component])
    expand_code(ac_code, data + scan.ac_definitions[component])
    start_table, middle_table, end_table = _tables(streams, component)
    steps.build_singles(start_table, dc_code, np.bool_(False))
    steps.build_singles(end_table, ac_code, np.bool_(True))
    copy(middle_table, end_table, SLOTS)
    # Near a block's end there are no pairs, since their first symbol might end the block.
    if header.size - header.first_scan >= _BYTES_WORTH_PAIRS:
        steps.add_pairs(start_table, ac_code)
        steps.add_pairs(middle_table, ac_code)


@inlined
def _fill_contexts(streams: Streams, block: int, next_block: int) -> None:
    """Fill in `table_of` and `turnover_of` for the contexts of one block of an MCU."""
    table_of = pointer(streams.table_of, np.int64) + block * _K_VALUES
    turnover_of = pointer(streams.turnover_of, np.int64) + block * _K_VALUES
    start_table, middle_table, end_table = _tables(streams, streams.owner_of[block])
    for k in range(64):
        table_of[k] = address(middle_table if k < 64 - HEAD_LENGTH else end_table)
        turnover_of[k] = 0
    table_of[0] = address(start_table)

    next_table = _tables(streams, streams.owner_of[next_block])[0]
    first_table = _tables(streams, streams.owner_of[0])[0]
    for k in range(64, _K_VALUES):
        ends_mcu = k >= _NO_CODE_ADVANCE
        table_of[k] = address(first_table if ends_mcu else next_table)
        context_change = ((0 if ends_mcu else next_block) - block) * _K_VALUES - k
        index_change = 64 - k
        turnover_of[k] = (context_change << _CONTEXT_SHIFT) + index_change


@kernel
def build_tables(streams: Streams, header: Header, scan: Scan) -> None:
    """Prepare for a scan that has all of the frame's components."""
    owner = 0  # The component whose tables this one uses. Both of chroma nearly always share them.
    for component in range(header.components):
        has_same_dc = scan.dc_definitions[component] == scan.dc_definitions[owner]
        has_same_ac = scan.ac_definitions[component] == scan.ac_definitions[owner]
        if component == 0 or not (has_same_dc and has_same_ac):
            owner = component
            _build_steps(streams, header, scan, owner)
        for block in range(header.h_samp[component] * header.v_samp[component]):
            streams.owner_of[header.first_block[component] + block] = owner
    for block in range(header.mcu_blocks):
        _fill_contexts(streams, block, (block + 1) % header.mcu_blocks)


@inlined
def _slow_step(streams: Streams, state: int, window: int) -> int:
    """The `STEP` for a code that is too long for the tables, or for bits that are no code."""
    is_ac = _k(state) > 0
    component = pointer(streams.owner_of, np.int64)[_block_in_mcu(state)]
    length, symbol = search_symbol(_code(streams, component, is_ac), window)
    if length != NO_CODE:
        return steps.single_step(window, length, symbol, is_ac)
    # Only ones follow the data. A stream stays where it first finds those.
    bit_count = 0 if position_of(state) > streams.end else min(leading_zeros(~window), 55) + 1
    return steps.pack_step(window, bit_count, _NO_CODE_ADVANCE, 0)


@fragment
def _store_head(target: Pointer, head: Pointer) -> None:
    # Widening 8 bytes is one instruction, and widening only the 2 that matter is not.
    target.view(np.int32).store(lane(head.load(8).astype(np.int16).view(np.int32), 0))


@inlined
def _step(streams: Streams, stream: int, state: int, bits: BytePtr) -> int:
    """Decode one or two symbols into a stream's buffer, and return the stream's new state."""
    window = peek(bits, position_of(state))
    # If the block has ended, `table_of` already gives the next block's table. So the look-up does
    # not wait for the turnover.
    table = pointer(pointer(streams.table_of, np.int64)[_context(state)], np.int64)
    entry = table + top(window, LOOKAHEAD)
    moves = entry[0] & _MOVES
    state = _turned_over(streams, state)
    if unlikely(moves == 0):
        entry = pointer(streams.slow_step, np.int64)
        entry[0] = _slow_step(streams, state, window)
        moves = entry[0] & _MOVES
    step = step_at(entry)

    # Both stores may reach past the block, with zeros unless the block is flawed. That is harmless,
    # since the blocks there are still all zeros.
    coefficients = _buffer(streams, stream)
    index = state & _INDEX_MASK
    _store_head(coefficients + index, step.head)
    state += moves
    _ends(streams, stream)[index // 64] = state  # The block's last step writes here last.
    coefficients[(state & _INDEX_MASK) - 1] = shift_right(window, np.int64(step.shift)) + step.bias
    return state


@linked_kernel
def _step_all(streams: Streams) -> None:
    """Take `_ROUND_STEPS` steps of each stream, from `round_starts` to `states`."""
    bits = pointer(streams.bits, np.uint8)
    starts = streams.round_starts
    first, second, third, fourth = starts[0], starts[1], starts[2], starts[3]
    for _ in range(_ROUND_STEPS):
        first = _step(streams, np.int64(0), first, bits)
        second = _step(streams, np.int64(1), second, bits)
        third = _step(streams, np.int64(2), third, bits)
        fourth = _step(streams, np.int64(3), fourth, bits)
    states = streams.states
    states[0], states[1], states[2], states[3] = first, second, third, fourth


@inlined
def _can_go_on(streams: Streams, state: int) -> bool:
    is_past_the_data = position_of(state) > streams.end and is_separator(state)
    return _whole_blocks(streams, state) < _FULL and not is_past_the_data


@inlined
def _run_round(streams: Streams) -> None:
    for stream in range(STREAMS):
        state = streams.states[stream]
        if _can_go_on(streams, state):
            streams.round_starts[stream] = state
            # Blocks are cleared just before they are written, while that keeps them in the cache.
            cleared = streams.cleared[stream]
            if cleared < _whole_blocks(streams, state) + _ROUND_BLOCKS:
                clear(_buffer(streams, stream) + 64 * cleared, 64 * _CLEARED_AT_ONCE)
                streams.cleared[stream] += _CLEARED_AT_ONCE
    _step_all(streams)


@inlined
def start_streams(streams: Streams, bits: Address, position: int, end: int, stretch: int) -> None:
    """Start the streams anew: the leader where an MCU starts, and the others `stretch` bits apart.

    Args:
        streams: With their tables built.
        bits: The address of the scan's data.
        position: The bit at which that MCU starts.
        end: The bit at which the data ends.
        stretch: At most a million bits, so that no position outgrows its field.
    """
    streams.bits = bits + position // 8
    streams.origin = position - position % 8
    streams.end = end - streams.origin
    streams.stretch = stretch
    for stream in range(STREAMS):
        first_bit = min(position + stream * stretch, end) - streams.origin
        streams.states[stream] = first_bit << _POSITION_SHIFT
        streams.cleared[stream] = 0
    streams.leader = 0
    streams.first_right = 0


@inlined
def stop_streams(streams: Streams) -> None:
    """Give up what the streams have decoded and not handed out."""
    streams.leader = STREAMS


@inlined
def has_leader(streams: Streams) -> bool:
    """Whether `next_run` can give more blocks, or else the streams must start anew."""
    return streams.leader < STREAMS


@inlined
def _whole_mcus_end(streams: Streams, stream: int) -> int:
    """The number of the block that follows the last whole MCU in a stream's buffer."""
    state = _turned_over(streams, streams.states[stream])
    return (state & _INDEX_MASK) // 64 - _block_in_mcu(state)


@inlined
def _find_block(streams: Streams, stream: int, end: int) -> int:
    """The block that a stream ended in the state `end`, apart from the index; or -1."""
    ends = _ends(streams, stream)
    for block in range(_whole_blocks(streams, streams.states[stream])):
        if position_of(ends[block]) >= position_of(end):
            return block if (ends[block] ^ end) & ~_INDEX_MASK == 0 else -1
    return -1


@kernel
def next_run(streams: Streams, wanted: int) -> tuple[Ptr, IntPtr, int]:
    """Step the streams until the leader has handed over, has `wanted` blocks, or cannot go on.

    Returns:
        The leader's right blocks, their end states, and their number. They are whole MCUs, and
        follow those of the call before. The first call after a start gives at least one block.
    """
    leader = streams.leader
    first = streams.first_right
    ends = _ends(streams, leader)
    stop_streams(streams)
    stop = _whole_mcus_end(streams, leader)
    # The last stream has no successor, and a round for it alone would waste the other streams'
    # steps. It hands out what it has, and the caller starts all streams anew.
    while leader < STREAMS - 1 and stop - first < wanted:
        if stop > first and position_of(ends[stop - 1]) >= (leader + 1) * streams.stretch:
            # The leader is past its own stretch. Its successor is the stream that started there.
            successor = min(position_of(ends[stop - 1]) // streams.stretch, STREAMS - 1)
            shared = _find_block(streams, successor, ends[stop - 1])
            if shared >= 0:
                streams.leader = successor
                streams.first_right = shared + 1
                break
        if not _can_go_on(streams, streams.states[leader]):
            break
        _run_round(streams)
        stop = _whole_mcus_end(streams, leader)
    return _buffer(streams, leader) + 64 * first, ends + first, stop - first
