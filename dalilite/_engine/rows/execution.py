"""Running a row program's instructions on the frames of one batch.

Any number of threads drain a `_Rows` together. Each touches only the frames of the rows that it
took, and its own buffers. What they share is written atomically: the tickets, the arena's fill
level and the times. `Run.holds` and `Run.errors` are only appended to, under the GIL.
Threads that compile one instruction on demand all store the same address in it.

Offsets into a frame count bytes, so ``offset // 8`` is a column of `Run.words`.
"""

from __future__ import annotations

import copy
import threading
import time

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import row_numbers
from dalilite._engine.batches.memory import Recycler, address_of
from dalilite._engine.pool import checks
from dalilite._engine.pool.kernel_call import KernelCall
from dalilite._engine.pool.thread_state import RED_ZONE, ThreadState
from dalilite._engine.pool.tickets import TICKET_FIELDS
from dalilite._engine.pool.work import (
    DRAINED,
    NEEDS_PYTHON,
    CompiledWork,
    KernelWork,
    SetUp,
    by_priority,
    equal_chunks,
    in_sequence,
    is_worth_releasing_gil,
    threads_worth_waking,
)
from dalilite._engine.rows import machine
from dalilite._engine.rows.builder import RowBuilder
from dalilite._engine.rows.emitter import Emitted
from dalilite._engine.rows.machine import ARENA, HEADER, INSTRUCTION, run_rows
from dalilite._engine.stages.context import Resources
from dalilite._jit.compiler import native

_NANOSECONDS_PER_INSTRUCTION = 5
_WORTH_SPLITTING_NANOSECONDS = 1_000_000
_LEAST_SPLIT_PICOSECONDS = 200_000_000
_PARTS_PER_THREAD = 8
_LARGEST_KEPT_BYTES = 32 << 20
_FUNCTION = machine.Instruction._fields.index("function")
_PICOSECONDS_WORD = (HEADER.names or ()).index("picoseconds")
_HAS_FAILURES, _TOTAL_PICOSECONDS, _MOST_PICOSECONDS = (len(TICKET_FIELDS) + at for at in range(3))
"""The words of the job of `run_rows` that the machine writes."""
_ZEROS_TO_START = 0, 0, 0
_NO_ARENA = np.zeros(1, ARENA)
_threads = threading.local()


class Code:
    """A program's instructions and constants, as the machine takes them.

    Attributes:
        early_count: How many of `emitted` make up the early pass.
        has_plain_early_pass: Whether that pass only prepares the late one, and calls no Python.
        times: For each instruction, the nanoseconds that it took in the rows that are timed.
        splittable: The number of the first instruction of each kernel or loop that can be split.
        split_costs: For each of `splittable`, the word of the frame that has its picoseconds.
        arena_bytes: A guess at what a row claims from the arena, from the latest batch.
        job_words: The last fields of the job of `run_rows`, which are the same for every batch.
    """

    def __init__(
        self, builder: RowBuilder, emitted: list[Emitted], early_count: int, buffer_count: int
    ) -> None:
        self.emitted = emitted
        self.early_count = early_count
        self.buffer_count = buffer_count
        self.has_late_pass = len(emitted) > early_count
        calls_python = any(one.action for one in emitted[:early_count])
        self.has_plain_early_pass = self.has_late_pass and not calls_python
        self.template = np.frombuffer(builder.template, np.int64)
        self.holds = builder.holds
        self.instructions = np.array([one.instruction for one in emitted], np.int64)
        self.arguments = np.array(builder.arguments, np.int64)
        self.times = np.zeros(len(emitted), np.int64)
        costs = {number: one.picoseconds for number, one in enumerate(emitted) if one.picoseconds}
        self.splittable = list(costs)
        self.split_costs = [cost.offset // 8 for cost in costs.values()]
        self.claims = any(one.instruction.opcode == machine.CLAIM for one in emitted)
        self.arena_bytes = 0
        self.job_words = (
            buffer_count,
            self.template.nbytes,
            address_of(self.instructions),
            address_of(self.arguments),
            address_of(self.times),
        )
        assert not emitted or self.instructions.strides[0] == INSTRUCTION.itemsize


class _Buffers:
    """Memory for intermediate samples: one thread's, or that of each row of a batch."""

    def __init__(self, count: int) -> None:
        self.table = np.zeros((count, 2), np.int64)  # As `machine.BUFFER` records.
        self.table[:, 1] = -1  # With this capacity, even an empty sample asks for memory.
        self.address = address_of(self.table)
        self.memory: dict[int, Array] = {}
        self.has_giant = False

    @staticmethod
    def of(thread: ThreadState, count: int) -> _Buffers:
        """At least `count` buffers for the calling thread."""
        buffers = getattr(_threads, "buffers", None)
        if buffers is None or len(buffers.table) < count:
            buffers = _Buffers(max(count, 4))
            # Wherever Ctrl-C strikes, `_threads.buffers` is None or what the thread's record has.
            _threads.buffers = None
            thread.use_buffers(buffers.table)
            _threads.buffers = buffers
        return buffers

    def grow(self, number: int, size: int, memory: Recycler) -> None:
        """Replace buffer `number` by one of at least `size` bytes. Its content is lost."""
        capacity = size if checks.enabled or size > _LARGEST_KEPT_BYTES else size + size // 2
        # In this order, the table never claims freed memory, wherever Ctrl-C strikes.
        self.table[number, 1] = -1
        self.memory.pop(number, None)
        self.memory[number] = block = memory.take(capacity)
        self.table[number] = address_of(block), capacity
        self.has_giant |= size > _LARGEST_KEPT_BYTES

    def drop_giants(self) -> None:
        """Hand huge buffers back to the recycler, so that one sample does not pin them for ever."""
        for number in np.flatnonzero(self.table[:, 1] > _LARGEST_KEPT_BYTES).tolist():
            self.table[number, 1] = -1
            del self.memory[number]
        self.has_giant = False


class Run:
    """One batch's frames, on their way through a program.

    Attributes:
        frames: Their bytes, a row each. `words` views them as int64, and `address` is their start.
        holds: All memory that the frames point into, but for the threads' buffers.
        errors: What a Python step raised, by row.
    """

    def __init__(self, code: Code, count: int, resources: Resources) -> None:
        self.code = code
        self.resources = resources
        frame_bytes = code.template.nbytes
        self._use_frames(resources.memory.take(count * frame_bytes).reshape(count, frame_bytes))
        self.words[...] = code.template
        self.holds: list[object] = [code.holds]
        self.errors: dict[int, Exception] = {}
        self.arena = _NO_ARENA
        self.row_buffers: _Buffers | None = None
        self._picoseconds = 0, 0

    def _use_frames(self, frames: Array) -> None:
        self.frames = frames
        self.words = frames.view(np.int64)
        self.address = address_of(frames)

    @property
    def headers(self) -> Array:
        """The start of each frame, as `HEADER` records."""
        return self.frames[:, : HEADER.itemsize].view(HEADER)[:, 0]

    def early_pass(self) -> SetUp[bool]:
        """Run the early instructions, on one thread. Returns whether any row has failed."""
        count = len(self.words)
        stop = self.code.early_count
        if not stop:
            return False
        nanoseconds = _NANOSECONDS_PER_INSTRUCTION * stop * count
        rows = _Rows(
            self, stop, in_sequence(count), row_numbers(count), nanoseconds, is_shared=False
        )
        if self.code.has_plain_early_pass and not is_worth_releasing_gil(nanoseconds):
            rows.run_here()  # Handing it to the task would take longer.
        else:
            yield rows
        self._picoseconds = rows.picoseconds
        return rows.has_failures

    def late_pass(self) -> SetUp[bool]:
        """Run the late instructions, the costliest row first. Returns whether any row has failed.

        Usually one thread takes a row through all of them. In a lopsided batch, all rows stop
        before each costly kernel or loop that can be split, all threads share its parts, and the
        rows then go on after it.
        """
        code = self.code
        count = len(self.words)
        total_picoseconds, most_picoseconds = self._picoseconds
        nanoseconds = total_picoseconds // 1000
        are_all_alike = total_picoseconds == count * most_picoseconds
        cost = self.words[:, _PICOSECONDS_WORD]
        order = row_numbers(count) if are_all_alike else by_priority(cost)
        if code.claims:
            # Twice what the latest batch claimed. A row that finds no room asks `serve` for some.
            self.holds.append(block := self.resources.memory.take(2 * code.arena_bytes * count))
            self.arena = np.array([(0, address_of(block), len(block))], ARENA)
        if code.splittable and self._is_lopsided(most_picoseconds // 1000, nanoseconds):
            split_picoseconds = self.words[:, code.split_costs]
            is_costly = split_picoseconds.max(axis=0) > _LEAST_SPLIT_PICOSECONDS
            worth_splitting = np.flatnonzero(is_costly).tolist()
            split_nanoseconds = (split_picoseconds.sum(axis=0)[worth_splitting] // 1000).tolist()
            nanoseconds -= sum(split_nanoseconds)
            # A row now moves from thread to thread, so it needs buffers of its own.
            self.row_buffers = _Buffers(count * code.buffer_count) if worth_splitting else None
            for column, own_nanoseconds in zip(worth_splitting, split_nanoseconds, strict=True):
                number = code.splittable[column]
                yield _Rows(self, number, cost, order, nanoseconds)
                in_parts = self._in_parts if code.emitted[number].job else self._loop_in_parts
                yield from in_parts(number, own_nanoseconds)
        yield (last := _Rows(self, len(code.emitted), cost, order, nanoseconds))
        if code.claims and count:
            code.arena_bytes = int(self.arena["used"][0, 0]) // count
        return last.has_failures

    def _is_lopsided(self, costliest: int, total: int) -> bool:
        """Whether the costliest row would keep one thread busy long after the others are done."""
        if total < _WORTH_SPLITTING_NANOSECONDS or self.resources.threads == 1:
            return False
        fair_share = total / self.resources.threads
        return costliest > max(1.5 * fair_share, _WORTH_SPLITTING_NANOSECONDS / 2)

    def _in_parts(self, number: int, nanoseconds: float) -> SetUp[None]:
        """Run the kernel of instruction `number` in parts, which any thread may take.

        Every row that has not failed stands at that instruction, and then stands after it. A part
        is a copy of its row's job, with a piece of the range from `start` to `stop`. So what the
        kernel writes into its job is lost. A row's status becomes the largest among its own and its
        parts': such a kernel must fail with a positive status, and a status cell must start at 0.
        """
        emitted = self.code.emitted[number]
        headers = self.headers
        instruction = emitted.instruction
        job = emitted.job
        assert job is not None
        waiting = headers["status"] == 0
        rows = np.flatnonzero(waiting & (self.words[:, instruction.guard // 8] != 0))
        row_jobs = job.view(self.frames)[rows]
        lengths = row_jobs["stop"] - row_jobs["start"]
        wanted_parts = _PARTS_PER_THREAD * self.resources.threads
        grains_per_part = int(lengths.sum()) // (emitted.grain * wanted_parts)
        row_of_part, starts, counts = equal_chunks(lengths, emitted.grain * max(grains_per_part, 1))
        parts = row_jobs[row_of_part]
        parts["start"] += starts
        parts["stop"] = parts["start"] + counts
        scratch = self.words[rows, instruction.source // 8].max(initial=0)
        assert self.row_buffers is not None
        holds = *self.holds, *self.code.holds, *self.row_buffers.memory.values(), self.frames
        call = KernelCall(job.kernel, parts, emitted.variant, scratch, holds)
        start = time.perf_counter_ns()
        yield (work := KernelWork(call, cost=in_sequence(len(parts)), nanoseconds=nanoseconds))
        self.code.times[number] += time.perf_counter_ns() - start
        statuses = (
            self.words[:, instruction.status // 8] if instruction.status else headers["status"]
        )
        np.maximum.at(statuses, rows[row_of_part], work.status)
        headers["next"][headers["status"] == 0] = number + 1

    def _loop_in_parts(self, number: int, nanoseconds: float) -> SetUp[None]:
        """As `_in_parts`, for a loop: each run of its iterations gets a copy of its row's frame."""
        last = number
        while (repeat := self.code.emitted[last].instruction).opcode != machine.REPEAT:
            last += 1
        index_word, stop_word = repeat.target // 8, repeat.target // 8 + 1
        waiting = self.headers["status"] == 0
        rows = np.flatnonzero(waiting & (self.words[:, repeat.guard // 8] != 0))
        lengths = self.words[rows, stop_word]
        iterations_per_part = int(lengths.sum()) // (_PARTS_PER_THREAD * self.resources.threads)
        row_of_part, starts, counts = equal_chunks(lengths, max(iterations_per_part, 1))
        parts = copy.copy(self)
        parts._use_frames(self.frames[rows[row_of_part]])
        parts.words[:, index_word] = starts
        parts.words[:, stop_word] = starts + counts
        parts.errors = {}
        parts.row_buffers = None  # The loop's own samples last for one iteration, on one thread.
        count = len(row_of_part)
        yield _Rows(parts, last + 1, in_sequence(count), row_numbers(count), nanoseconds)
        self.headers["next"][waiting] = last + 1
        # Backwards, so that a row is left with its first failure.
        for part in np.flatnonzero(parts.headers["status"])[::-1].tolist():
            row = int(rows[row_of_part[part]])
            self.frames[row] = parts.frames[part]
            self.errors.pop(row, None)
            if part in parts.errors:
                self.errors[row] = parts.errors[part]

    def serve(self, row: int, thread: ThreadState, buffers: _Buffers) -> None:
        """Do in Python what a row left the machine for.

        After compiling code or growing memory, the machine tries the same instruction again. A
        CLAIM or a PYTHON is completed here, so the row goes on after it, or fails.
        """
        header = self.headers[row]
        words = self.words[row]
        emitted = self.code.emitted[header["next"]]
        instruction = emitted.instruction
        amount = int(words[instruction.source // 8])
        if emitted.code:
            self.code.instructions[header["next"], _FUNCTION] = emitted.code()
        if instruction.opcode == machine.STEP:
            return
        if instruction.opcode == machine.KERNEL:
            thread.reserve(amount + RED_ZONE)
        elif instruction.opcode == machine.ALLOCATE:
            first = row * self.code.buffer_count if buffers is self.row_buffers else 0
            buffers.grow(
                first + instruction.constant, amount * instruction.itemsize, self.resources.memory
            )
        elif instruction.opcode == machine.CLAIM:
            self.holds.append(block := self.resources.memory.take(amount * instruction.itemsize))
            words[instruction.target // 8] = address_of(block)
            header["next"] += 1
        elif emitted.action is None:
            header["status"] = 1  # It is from `RowBuilder.fail`.
        else:
            start = time.perf_counter_ns()
            try:
                self.holds.append(emitted.action(self.frames[row]))
            except Exception as error:
                self.errors[row] = error
                header["status"] = 1
            else:
                elapsed = time.perf_counter_ns() - start
                self.code.times[header["next"]] += elapsed * machine.row_timing_share(row)
                header["next"] += 1


class _Rows(CompiledWork):
    """Work that runs each row of a `Run` up to, but not including, instruction number `stop`."""

    loop = run_rows

    def __init__(
        self,
        run: Run,
        stop: int,
        cost: Array,
        order: Array,
        nanoseconds: float,
        *,
        is_shared: bool = True,
    ) -> None:
        super().__init__(cost, order)
        self.nanoseconds = nanoseconds if is_shared else 0
        self.threads = threads_worth_waking(self.nanoseconds, len(order))
        self._run = run
        self._machine = native(run_rows, is_worth_releasing_gil(nanoseconds))
        self._use_job(
            *_ZEROS_TO_START,
            run.address,
            stop,
            run.row_buffers.address if run.row_buffers else 0,
            address_of(run.arena),
            *run.code.job_words,
        )

    @property
    def has_failures(self) -> bool:
        """Once it has ended, whether any row has failed so far."""
        return bool(self._words[_HAS_FAILURES])

    @property
    def picoseconds(self) -> tuple[int, int]:
        """Once an early pass has ended, the cost of all rows' late pass, and the largest row's."""
        return self._words[_TOTAL_PICOSECONDS], self._words[_MOST_PICOSECONDS]

    def drain(self, thread: ThreadState, *, interruptible: bool) -> bool:
        thread.is_suspended = False  # Ctrl-C may have struck an earlier program.
        return self._drain(thread, interruptible)

    def take_over(self, thread: ThreadState) -> None:
        self._drain(thread, interruptible=False)

    def _drain(self, thread: ThreadState, interruptible: bool) -> bool:
        run = self._run
        own_buffers = _Buffers.of(thread, run.code.buffer_count)
        while True:
            outcome = self._machine(self.address, thread.address, 0)
            if outcome == NEEDS_PYTHON:
                # A Python step may run other work on this thread, or raise.
                row = thread.row
                thread.is_suspended = False
                run.serve(row, thread, run.row_buffers or own_buffers)
                thread.row = row
                thread.is_suspended = True
            elif outcome == DRAINED or interruptible:
                if own_buffers.has_giant:
                    own_buffers.drop_giants()
                return outcome == DRAINED
