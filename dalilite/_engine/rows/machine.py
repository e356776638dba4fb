"""The instructions of row programs, and the compiled loop that runs them.

Threads take rows by a shared ticket, and only the thread that took a row touches its frame. Where a
row needs Python, to get memory or to run a Python step, its thread leaves the loop with the row's
place in the frame, does that, and enters the loop again on the same row.
"""

from typing import NamedTuple

import numpy as np

from dalilite._engine.batches.batch import MAX_BATCH_BYTES
from dalilite._engine.pool.checks import is_intact, mark_red_zone
from dalilite._engine.pool.thread_state import RED_ZONE
from dalilite._engine.pool.tickets import TICKET_FIELDS, row_for, take_ticket
from dalilite._engine.pool.work import DRAINED, INTERRUPTED, NEEDS_PYTHON
from dalilite._engine.sampling.seeds import row_key
from dalilite._jit import IntPtr, JobRecord, Record, Thread, inlined, pool_kernel
from dalilite._jit.clock import nanoseconds_now
from dalilite._jit.machine import (
    call_address,
    call_kernel,
    copy,
    fetch_add,
    load_shared,
    pointer,
    poison_byte,
    record_at,
    set_bytes,
)
from dalilite._jit.row_steps import OUT_OF_BOUNDS

STEP, KERNEL, PYTHON, ADD, COPY, LOCATE, TEST, KEY, SIZE, COST, ALLOCATE, CLAIM, REPEAT = range(13)


class Instruction(NamedTuple):
    """One instruction. `guard`, `target`, `source` and `status` are offsets in the frame.

    It is passed over in rows whose `guard` is 0. Otherwise, by its `opcode`:

    * STEP calls the row step `function` on the argument words from number `constant` on.
    * KERNEL calls the kernel `function` on the job at `target`, with `source` bytes of scratch.
      Its status goes to `status`, if that is given, and else fails the row unless it is 0.
    * PYTHON leaves the loop. So does a STEP or a KERNEL whose `function` is 0, to have it compiled.
    * ADD adds `source` to `target`, and COPY copies `constant` bytes from `source` to `target`.
    * LOCATE sets `target` to the address of `source`.
    * TEST sets `target` to whether `source` equals `constant`.
    * KEY sets `target` to the row's random key, for the stream `constant` and the epoch and the
      position at `source`.
    * SIZE sets `target` to the product of `constant` extents at `source`. It fails the row if the
      sample would be absurd.
    * COST adds `source` times `target` times `constant` picoseconds to the row's cost. If `status`
      is given, it is no status, but a cell for one kernel's or loop's cost, which gets them too.
    * ALLOCATE sets `target` to the address of buffer number `constant`, which must hold `source`
      elements. CLAIM takes that room from the batch's arena, for a sample that outlasts the row.
    * REPEAT ends a loop, whose index and stop are at `target`. If there is another iteration, it
      goes back by `constant` instructions, and resets the loop's cells: they are the `itemsize`
      bytes before `source`, where their first values were saved.
    """

    opcode: int
    guard: int
    target: int = 0
    source: int = 0
    constant: int = 0
    itemsize: int = 0
    function: int = 0
    status: int = 0


INSTRUCTION = np.dtype([(name, np.int64) for name in Instruction._fields])

HEADER = np.dtype([("always", "i8"), ("next", "i8"), ("status", "i8"), ("picoseconds", "i8")])
"""The start of each frame: the guard of unconditional instructions, which is 1; the number of the
next instruction; the status with which that one failed, or 0; and an estimate of the late pass."""

BUFFER = np.dtype([("address", "i8"), ("capacity", "i8")])
ARENA = np.dtype([("used", "i8", (1,)), ("address", "i8"), ("capacity", "i8")])

TOO_LARGE, SCRATCH_OVERRUN, _SUSPENDS = -2, -3, -4
"""The machine's own statuses, beside a step's `OUT_OF_BOUNDS`. `_SUSPENDS` asks for Python."""

_TIMED_EVERY = 8
"""Kernels are timed in every eighth row, since the clock would slow the smallest samples."""
_INSTRUCTION_BYTES, _BUFFER_BYTES = INSTRUCTION.itemsize, BUFFER.itemsize
_instruction_at, _header_at = record_at(INSTRUCTION), record_at(HEADER)
_buffer_at, _arena_at = record_at(BUFFER), record_at(ARENA)


@inlined
def _run_kernel(instruction: Record, frame: int, scratch: int, thread: Thread) -> int:
    if scratch + RED_ZONE > thread.capacity:
        return _SUSPENDS
    scratch_end = pointer(thread.scratch + scratch, np.uint8)
    poison = poison_byte()
    if poison:  # The checked mode.
        set_bytes(pointer(thread.scratch, np.uint8), poison, scratch)
        mark_red_zone(scratch_end)
    status = call_kernel(instruction.function, frame + instruction.target, thread)
    if poison and not is_intact(scratch_end):
        return SCRATCH_OVERRUN
    if instruction.status:
        pointer(frame + instruction.status, np.int64)[0] = status
        return 0
    return status


@inlined
def _multiply_extents(instruction: Record, target: IntPtr, extents: IntPtr) -> int:
    size = 1.0  # As an integer, the product of absurd extents would wrap around.
    for axis in range(instruction.constant):
        size *= extents[axis] if extents[axis] >= 0 else np.nan
    if not size * instruction.itemsize <= MAX_BATCH_BYTES:
        return TOO_LARGE
    target[0] = int(size)
    return 0


@inlined
def _allocate(instruction: Record, target: IntPtr, size: int, buffers: int, arena: Record) -> int:
    poison = poison_byte()
    if instruction.opcode == ALLOCATE:
        buffer = _buffer_at(buffers + instruction.constant * _BUFFER_BYTES)
        # In the checked mode, a buffer ends where its sample does.
        if size > buffer.capacity or (poison and size != buffer.capacity):
            return _SUSPENDS
        target[0] = buffer.address
    else:
        # Whole cache lines. `used` grows even if there is no room, to size the next arena.
        start = fetch_add(pointer(arena.used, np.int64), (size + 63) & -64)
        if start + size >= arena.capacity:
            return _SUSPENDS
        target[0] = arena.address + start
    if poison:
        set_bytes(pointer(target[0], np.uint8), poison, size)
    return 0


@inlined
def _repeat(instruction: Record, bounds: IntPtr, frame: int) -> None:
    bounds[0] += 1
    if bounds[0] < bounds[1]:
        saved = pointer(frame + instruction.source, np.uint8)
        copy(saved - instruction.itemsize, saved, instruction.itemsize)
        _header_at(frame).next -= instruction.constant


@inlined
def _execute(run: JobRecord, instruction: Record, frame: int, buffers: int, thread: Thread) -> int:
    """Returns a status."""
    opcode = instruction.opcode
    target = pointer(frame + instruction.target, np.int64)
    source = pointer(frame + instruction.source, np.int64)
    if opcode in (STEP, KERNEL) and not instruction.function:
        return _SUSPENDS
    if opcode == STEP:
        words = run.arguments + 8 * instruction.constant
        # A step's machine code returns its status less `OUT_OF_BOUNDS`: see `RowStep.address`.
        return call_address(instruction.function, words, frame) + OUT_OF_BOUNDS
    if opcode == KERNEL:
        return _run_kernel(instruction, frame, source[0], thread)
    if opcode == SIZE:
        return _multiply_extents(instruction, target, source)
    if opcode in (ALLOCATE, CLAIM):
        size = source[0] * instruction.itemsize
        return _allocate(instruction, target, size, buffers, _arena_at(run.arena))
    if opcode == ADD:
        target[0] += source[0]
    elif opcode == COPY:
        copy(pointer(target, np.uint8), pointer(source, np.uint8), instruction.constant)
    elif opcode == LOCATE:
        target[0] = frame + instruction.source
    elif opcode == TEST:
        target[0] = source[0] == instruction.constant
    elif opcode == KEY:
        target[0] = row_key(np.uint64(instruction.constant), source[0], source[1])
    elif opcode == COST:
        picoseconds = source[0] * target[0] * instruction.constant
        header = _header_at(frame)
        header.picoseconds += picoseconds
        run.total_picoseconds += picoseconds
        run.most_picoseconds = max(run.most_picoseconds, header.picoseconds)
        if instruction.status:
            pointer(frame + instruction.status, np.int64)[0] += picoseconds
    elif opcode == REPEAT:
        _repeat(instruction, target, frame)
    else:  # PYTHON.
        return _SUSPENDS
    return 0


@pool_kernel(
    *TICKET_FIELDS,
    has_failures="i8",
    total_picoseconds="i8",
    most_picoseconds="i8",
    frames="i8",
    stop="i8",
    row_buffers="i8",
    arena="i8",
    buffer_count="i8",
    frame_bytes="i8",
    instructions="i8",
    arguments="i8",
    times="i8",
)
def run_rows(run: JobRecord, thread: Thread, variant: None) -> int:
    """Bring rows up to the instruction `stop`, until none is left or the thread is interrupted.

    A thread that is suspended first goes on with its row. A row needs `buffer_count` records of
    `BUFFER`: the thread's, or else its own from the table `row_buffers`. `times` is the address of
    a sum of nanoseconds for each instruction.

    Any thread that ends a failed row sets `has_failures`. The rows' total and largest costs need no
    atomic step, since only the early pass has COST instructions, and one thread runs that.
    """
    if thread.buffer_count < run.buffer_count:
        return NEEDS_PYTHON
    times = pointer(run.times, np.int64)
    while True:
        if not thread.suspended:
            ticket = take_ticket(run)
            if ticket >= run.count:
                return DRAINED
            thread.row = row_for(ticket, run, thread)
        thread.suspended = 0
        frame = run.frames + thread.row * run.frame_bytes
        buffers = thread.buffers
        if run.row_buffers:
            buffers = run.row_buffers + thread.row * run.buffer_count * _BUFFER_BYTES
        header = _header_at(frame)
        while header.next < run.stop and not header.status:
            instruction = _instruction_at(run.instructions + header.next * _INSTRUCTION_BYTES)
            if pointer(frame + instruction.guard, np.int64)[0]:
                is_timed = instruction.opcode == KERNEL and thread.row % _TIMED_EVERY == 0
                start = nanoseconds_now() if is_timed else 0
                status = _execute(run, instruction, frame, buffers, thread)
                if is_timed:
                    fetch_add(times + header.next, max(nanoseconds_now() - start, 0))
                if status == _SUSPENDS:
                    thread.suspended = 1
                    return NEEDS_PYTHON
                header.status = status
            if not header.status:
                header.next += 1
        if header.status:
            run.has_failures = 1
        if load_shared(pointer(thread.interrupted, np.int64)):
            return INTERRUPTED


def row_timing_share(row: int) -> int:
    """1 for the rows whose kernels are timed, and 0 for the others."""
    return int(row % _TIMED_EVERY == 0)
