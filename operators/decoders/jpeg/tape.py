"""Finding where a scan's blocks start, in several stretches of it at once.

One look-up waits for the one before, and leaves most of the CPU idle. But a Huffman decoder that
starts at a wrong bit soon falls into step with the right one. So `_STREAMS` of them walk a stretch
each, in one loop without branches, and note their state at each block's start. Where one meets a
state of the next, that one was right from there on. The joined states are the tape.

From its low end, a state has a byte that counts the block's coefficients, three bits for the
block's place in its MCU, the bit position, and how many states its stream has noted. A count from
`_ENDED` on means that the next block starts.
"""

from typing import Any

import numpy as np

from dalilite._jit import inlined, kernel
from dalilite._jit.machine import address, local, pointer, record_at, take_scratch, unlikely

from ..bits import peek, top
from .huffman import BITS, ENTRIES, long_entry
from .idct import NOWHERE

POSITION, MOST_BITS = 11, 1 << 35
_NOTED = 47
_UNNUMBERED, _CONTEXTS = (1 << _NOTED) - 1, 1 << POSITION

_ENDED, INVALID = 64, 192
"""The second is the least count of a block that ended at a code which its table lacks."""

_LONGEST_FIRST = 4
"""How far the first symbol of a pair may advance. That near a block's end, there are no pairs."""

_STREAMS, _ROUND, _ROOM = 6, 32, 4096 + 40
_FULL = _ROOM - 3 * _ROUND

_LEAST_STEPS = 512
"""More than any MCU takes."""

_OVERLAP = 1024
"""Bits that a stream walks into the next one's stretch, by when that is usually in step."""

TAPE = np.dtype([(name, "i8") for name in ("states", "blocks", "next", "changes", "sources")])
"""`states` has the start of so many `blocks` and of one more, of which `next` is to be read.

For each value of a state's low bits, `changes` has what moves on to the next block, and after all
those the address of a short table. `sources` has that of the table behind it.
"""

tape_at = record_at(TAPE)
SCRATCH_BYTES = 8 * _STREAMS * _ROOM + 24 * _CONTEXTS + 9 * 2 * ENTRIES + 512


@inlined
def _shorten(target: Any, table: Any, longest_first: int) -> None:
    """Keep of each entry only what it adds to a state."""
    for slot in range(ENTRIES):
        entry = table[slot]
        first = entry >> 24 & 255
        moves = entry if first == NOWHERE or first <= longest_first else entry >> 16
        target[slot] = (moves & 255) << POSITION | moves >> 8 & 255


@kernel
def prepare(tape: Any, dc: Any, ac: Any, count: int, free: int) -> None:
    """Take `SCRATCH_BYTES`. `dc` and `ac` have the tables of each of an MCU's `count` blocks."""
    states, free = take_scratch(free, np.int64, _STREAMS * _ROOM)
    changes, free = take_scratch(free, np.int64, 2 * _CONTEXTS)
    sources, free = take_scratch(free, np.int64, _CONTEXTS)
    short, tables = take_scratch(free, np.uint16, 9 * ENTRIES)[0], changes + _CONTEXTS
    tape.states, tape.changes, tape.sources = address(states), address(changes), address(sources)
    tape.blocks = tape.next = 0
    for block in range(count):
        if block == 0 or dc[block] != dc[block - 1] or ac[block] != ac[block - 1]:
            short += 3 * ENTRIES * (block > 0)
            _shorten(short, pointer(dc[block], np.int64), 0)
            _shorten(short + ENTRIES, pointer(ac[block], np.int64), _LONGEST_FIRST)
            _shorten(short + 2 * ENTRIES, pointer(ac[block], np.int64), 0)
        own, before = block << 8, (block if block else count) - 1 << 8
        for done in range(_ENDED):
            kind = 1 if done < _ENDED - _LONGEST_FIRST else 2
            changes[own + done], sources[own + done] = 0, ac[block]
            tables[own + done] = address(short + kind * ENTRIES)
        for context in range(before + _ENDED, before + 256):
            changes[context], sources[context] = (1 << _NOTED) + own - context, dc[block]
            tables[context] = address(short)


@kernel
def _long_step(tape: Any, context: int, window: int) -> int:
    table = pointer(pointer(tape.sources, np.int64)[context], np.int64)
    entry, is_valid = long_entry(table, window, context & 255 < _ENDED)
    return (entry & 255) << POSITION | (entry >> 8 & 255 if is_valid else INVALID)


@inlined
def _step(state: int, noted: Any, bits: Any, changes: Any, tape: Any) -> int:
    noted[state >> _NOTED] = state  # The next state overwrites it, unless a block starts here.
    context, window = state & _CONTEXTS - 1, peek(bits, (state & _UNNUMBERED) >> POSITION)
    moves = pointer(changes[context + _CONTEXTS], np.uint16)[top(window, BITS)]
    if unlikely(moves == 0):
        moves = _long_step(tape, context, window)
    return state + changes[context] + moves


@kernel
def _walk_all(tape: Any, bits: Any, now: Any) -> None:
    changes, noted = pointer(tape.changes, np.int64), pointer(tape.states, np.int64)
    a, b, c, d, e, f = now[0], now[1], now[2], now[3], now[4], now[5]
    for _ in range(_ROUND):
        a = _step(a, noted, bits, changes, tape)
        b = _step(b, noted + _ROOM, bits, changes, tape)
        c = _step(c, noted + 2 * _ROOM, bits, changes, tape)
        d = _step(d, noted + 3 * _ROOM, bits, changes, tape)
        e = _step(e, noted + 4 * _ROOM, bits, changes, tape)
        f = _step(f, noted + 5 * _ROOM, bits, changes, tape)
    now[0], now[1], now[2], now[3], now[4], now[5] = a, b, c, d, e, f


@kernel
def _walk_one(tape: Any, bits: Any, state: int, noted: Any) -> int:
    for _ in range(_ROUND):
        state = _step(state, noted, bits, pointer(tape.changes, np.int64), tape)
    return state


@inlined
def _goes_on(state: int, limit: int) -> bool:
    return state & _UNNUMBERED < limit and state >> _NOTED < _FULL


@kernel
def record(
    tape: Any, bits: Any, start: int, end: int, wanted: int, blocks: int, count: int
) -> None:
    """Make a tape from the bit `start`, where an MCU of `count` blocks does.

    It should cover `wanted` bits, which hold about so many `blocks`. It has at least one MCU,
    unless that reaches past the bit `end`. Up to `_ROUND` symbols past that are read.
    """
    stretch, limit = min(wanted // _STREAMS, _ROOM // 2 * wanted // blocks), end + 1 << POSITION
    now, ends = local(np.int64, _STREAMS), local(np.int64, _STREAMS)
    for stream in range(_STREAMS):
        now[stream] = ends[stream] = (
            (start + stream * stretch) << POSITION | count - 1 << 8 | _ENDED
        )
    done, is_due = 0, True
    while is_due:
        _walk_all(tape, bits, now)
        done += _ROUND
        is_due = done < _LEAST_STEPS
        for stream in range(_STREAMS):
            ends[stream] = now[stream] if _goes_on(ends[stream], limit) else ends[stream]
            goal = start + (stream + 1) * stretch + _OVERLAP * (stream < _STREAMS - 1)
            is_due |= _goes_on(ends[stream], min(goal << POSITION, limit))
            if not _goes_on(ends[stream], limit):  # It idles on bits that exist, past its notes.
                now[stream] = _FULL + _ROUND << _NOTED | _ENDED
    tape.blocks, tape.next = (_join(tape, bits, ends, limit) - 1) // count * count, 0


@kernel
def _join(tape: Any, bits: Any, ends: Any, limit: int) -> int:
    """Gather the right states at the front, and return their number."""
    states, noted = pointer(tape.states, np.int64), pointer(tape.states, np.int64)
    first, written, state = 0, 0, ends[0]
    for other in range(1, _STREAMS + 1):
        others, count = states + other * _ROOM, ends[other] >> _NOTED if other < _STREAMS else 0
        found, has_met = 0, False
        while found < count and not has_met:
            last = noted[(state >> _NOTED) - 1] & _UNNUMBERED
            while found < count and others[found] & _UNNUMBERED < last:
                found += 1
            has_met = found < count and others[found] & _UNNUMBERED == last
            if not has_met and not _goes_on(state, limit):
                found = count
            elif not has_met:
                state = _walk_one(tape, bits, state, noted)
        if has_met or other == _STREAMS:
            for at in range(first, (state >> _NOTED) - has_met):
                states[written] = noted[at] & _UNNUMBERED
                written += 1
        if has_met:
            noted, first, state = others, found, ends[other]
    return written
