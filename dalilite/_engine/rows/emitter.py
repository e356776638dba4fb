"""Laying out a row's frame, and putting each instruction into the early or the late pass."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from dalilite._engine.batches.arrays import Array
from dalilite._engine.rows import machine
from dalilite._engine.rows.machine import HEADER, Instruction
from dalilite._engine.rows.values import Cells, Job, SampleSpec, Slot, Storage, Timing
from dalilite._engine.stages.errors import CallSite
from dalilite._jit import PoolKernel

_INT = np.dtype(np.int64)


class Failure(NamedTuple):
    """A row that a step or a kernel failed. Call it on cells for their values there."""

    frame: Array
    status: int

    def __call__(self, cells: Cells) -> Any:
        return cells.view(self.frame).tolist()


Complaint = Callable[[Failure], str | Exception]
"""Says what is wrong: as text if an option does not fit the sample, as an error if it is bad."""


class Origin(NamedTuple):
    """The operator that instructions are emitted for.

    Attributes:
        source: Which of the program's provenances its rows have.
        key: For a random operator, its stream.
        fused: The names of earlier operators whose work its kernels do too.
    """

    site: CallSite
    source: int = 0
    key: np.uint64 | None = None
    fused: tuple[str, ...] = ()


class Emitted(NamedTuple):
    """An instruction, and what Python needs to know of it.

    Attributes:
        storage: What an ALLOCATE allocates.
        action: What a PYTHON calls, on a row's frame.
        code: Gives the address of a STEP's or a KERNEL's machine code, and compiles it if need be.
        job: A KERNEL's record. With a `grain`, the kernel can be run in parts.
        picoseconds: If the kernel, or the loop that starts here, can be run in parts: its cost.
    """

    instruction: Instruction
    origin: Origin
    complaint: Complaint | None = None
    storage: Storage | None = None
    action: Callable[[Array], object] | None = None
    code: Callable[[], int] | None = None
    job: Job | None = None
    variant: Hashable = None
    grain: int = 0
    picoseconds: Cells | None = None


class _Loop(NamedTuple):
    """The loop that instructions are emitted for: its number of iterations, and its cost."""

    iterations: Cells
    picoseconds: Cells


class Emitter:
    """Lays out a frame, and collects the instructions of both passes.

    Each instruction goes into the early pass if it is cheap and all that it uses allows that.

    Args:
        has_rows: False if the batch is empty, so that no sample has told the inputs' extents.

    Attributes:
        template: What each frame starts as.
        arguments: The words that tell steps where their arguments are.
        holds: The constant arrays that the template points into.
        counters: By provenance, the cells for the rows' epochs and positions.
        guard: Not zero in the rows that instructions are now emitted for.
    """

    def __init__(self, *, has_rows: bool = True) -> None:
        self.has_rows = has_rows
        self.template = bytearray(np.array((1, 0, 0, 0), HEADER).tobytes())
        self.arguments: list[int] = []
        self.holds: list[object] = []
        self.early: list[Emitted] = []
        self.late: list[Emitted] = []
        self.counters: dict[int, Cells] = {}
        self.origin = Origin(CallSite())
        self.always = self.guard = Cells(0, _INT, None, Timing())
        self._constants: dict[tuple[bytes, np.dtype[Any], int], Cells] = {}
        self._latest_cost = self.constant(0)
        self._loop: _Loop | None = None
        self._compiles_on_demand = False

    # Cells

    def cells(self, count: int | None = None, dtype: DTypeLike = np.int64) -> Cells:
        """Zeros: a number or a record, or an array of `count`."""
        return self.variable(np.zeros(() if count is None else count, dtype))

    def variable(self, values: ArrayLike, dtype: DTypeLike | None = None) -> Cells:
        """Cells that start with these values. An array of several axes is flattened."""
        array = np.asarray(values, dtype)
        offset = len(self.template)
        self.template += array.tobytes() + bytes(-array.nbytes % 8)
        return Cells(offset, array.dtype, array.size if array.ndim else None, Timing())

    def constant(self, values: ArrayLike, dtype: DTypeLike = np.int64) -> Cells:
        """Cells that nothing writes."""
        array = np.asarray(values, dtype)
        key = array.tobytes(), array.dtype, min(array.ndim, 1)
        if key not in self._constants:
            cells = self._constants[key] = self.variable(array)
            cells.known = array.reshape(-1) if array.ndim else array
        return self._constants[key]

    def job(self, kernel: PoolKernel, **fields: Any) -> Job:
        """A kernel's job. Each field is a constant, or cells of its type, which are copied now."""
        constants = {name: one for name, one in fields.items() if not isinstance(one, Cells)}
        record = self.variable(kernel.jobs(1, **constants).reshape(()))
        job = Job(record.offset, record.dtype, None, record.timing, kernel=kernel)
        for name in (name for name in fields if name not in constants):
            field = job.field(name)
            source = fields[name]
            if source.known is None or source.dtype != field.dtype or len(source) > len(field):
                self.assign(field, source)
            else:
                values = source.known.tobytes()
                self.template[field.offset : field.offset + len(values)] = values
        return job

    def assign(self, target: Cells, source: Cells) -> None:
        """Copy cells to the start of others of their type."""
        size = len(source) * source.dtype.itemsize
        if source.dtype != target.dtype or len(source) > len(target):
            raise AssertionError(f"cannot copy {source} to {target}")
        self._emit_plain(machine.COPY, target, source, size)

    def add(self, target: Cells, source: Cells) -> None:
        """Add int64 cells to as many others."""
        assert target.dtype == source.dtype == _INT
        for index in range(len(source)):
            self._emit_plain(machine.ADD, target[index], source[index])

    def copy_of(self, source: Cells) -> Cells:
        """New cells with the same values, for a step to change."""
        if source.known is not None:
            return self.variable(source.known)
        target = self.cells(source.count, source.dtype)
        self.assign(target, source)
        return target

    def joined(self, parts: Sequence[Cells]) -> Cells:
        """Cells of one type, end to end. They must not be changed."""
        known = [part.known for part in parts if part.known is not None]
        if len(known) == len(parts):
            return self.constant(np.hstack(known), parts[0].dtype)
        whole = self.cells(sum(map(len, parts)), parts[0].dtype)
        first = 0
        for part in parts:
            self.assign(whole[first:], part)
            first += len(part)
        return whole

    def key(self) -> Cells:
        """The row's uint64 key for `seeds.unit`, from only the seed, the epoch and the position."""
        assert self.origin.key is not None, "the node needs a seed"
        if self.origin.source not in self.counters:
            self.counters[self.origin.source] = self.cells(2)
        key = self.cells(dtype=np.uint64)
        stream = int(self.origin.key.astype(np.int64))
        self._emit_plain(machine.KEY, key, self.counters[self.origin.source], stream)
        return key

    def size(self, sample: SampleSpec) -> Cells:
        """The number of a sample's elements. Its shape must have been written."""
        if (fixed := sample.fixed_size) is not None and fixed < 1 << 32:
            return self.constant(fixed)

        def complaint(at: Failure) -> str:
            return f"expected no negative extent and at most 1 TiB, got shape {at(sample.shape)}"

        size = self.cells()
        instruction = Instruction(
            machine.SIZE,
            self.guard.offset,
            size.offset,
            sample.shape.offset,
            sample.ndim,
            sample.dtype.itemsize,
        )
        self._emit(Emitted(instruction, self.origin, complaint), [sample.shape], [size])
        return size

    def _address(self, slot: Slot) -> Cells:
        """Where a sample lies. The first call for a new one allocates it."""
        storage = slot.storage
        if storage.inline is not None:
            return self._located(storage.inline)
        if storage.guard is not None and not storage.is_allocated:
            storage.is_allocated = True
            with self.guarded(storage.guard):
                size = self.size(slot)
                instruction = Instruction(
                    machine.ALLOCATE,
                    self.guard.offset,
                    storage.address.offset,
                    size.offset,
                    itemsize=slot.dtype.itemsize,
                )
                emitted = Emitted(instruction, self.origin, storage=storage)
                self._emit(emitted, [size, storage], [storage.address], is_cheap=False)
        return storage.address

    def _located(self, cells: Cells) -> Cells:
        address = self.cells()
        instruction = Instruction(machine.LOCATE, self.guard.offset, address.offset, cells.offset)
        # A loop's iterations may run in copies of the frame, where the early pass was not.
        self._emit(Emitted(instruction, self.origin), [], [address], is_cheap=self._loop is None)
        return address

    # Costs and errors

    def add_cost(self, count: Cells, nanoseconds: float, subtotal: Cells | None = None) -> None:
        """Note that the row will take so long for each of `count`, such as a number of elements.

        `subtotal` gets the same cost, in picoseconds.
        """
        # What only the late pass will know is taken to be as much as the latest that was known.
        count = self._latest_cost = self._latest_cost if count.timing.is_late else count
        guard = self.always if self.guard.timing.is_late else self.guard
        picoseconds = max(round(1000 * nanoseconds), 1)
        times = self.always
        if self._loop:
            subtotal = self._loop.picoseconds
            if not self._loop.iterations.timing.is_late:
                times = self._loop.iterations
        instruction = Instruction(
            machine.COST,
            guard.offset,
            times.offset,
            count.offset,
            picoseconds,
            status=subtotal.offset if subtotal else 0,
        )
        self.early.append(Emitted(instruction, self.origin))

    def fail(self, error: Exception) -> None:
        """Raise an error, which is no fault of the data, if any row gets here."""
        instruction = Instruction(machine.PYTHON, self.guard.offset)
        self._emit(Emitted(instruction, self.origin, complaint=lambda _: error), [], [])

    # Conditions and loops

    def equals(self, number: Cells, value: int) -> Cells:
        """A guard: set in the current rows whose int64 `number` is `value`."""
        assert number.dtype == _INT
        guard = self.cells()
        self._emit_plain(machine.TEST, guard, number, value)
        return guard

    @contextmanager
    def guarded(self, guard: Cells) -> Iterator[None]:
        """Emit the block's instructions for the rows of a guard from `equals`."""
        outer, self.guard = self.guard, guard
        try:
            yield
        finally:
            self.guard = outer

    def when(self, number: Cells, value: int = 1) -> Any:
        """In a ``with`` statement: emit the block for the rows whose int64 `number` is `value`."""
        return self.guarded(self.equals(number, value))

    @contextmanager
    def repeated(
        self, count: Cells, outputs: Sequence[Slot], *, is_sequential: bool = False
    ) -> Iterator[Cells]:
        """Emit a loop over the block, which gets the index: int64, from 0 to below `count`.

        The block may write only its own cells and samples, which start afresh in each iteration,
        and its own part of `outputs`. Several threads may share the iterations, unless the loop
        `is_sequential`. Loops do not nest.
        """
        assert self._loop is None
        for output in outputs:
            self._address(output)
        self.assign((bounds := self.cells(2))[1], count)
        bounds.timing.is_late = True
        with self.when(self.equals(count, 0), 0):
            self._loop = loop = _Loop(count, self.cells())
            first_instruction = len(self.late)
            first_cell = len(self.template)
            # This stands in for the instruction that saves the block's cells.
            self.late.append(Emitted(Instruction(machine.COPY, self.guard.offset), self.origin))
            try:
                yield bounds[0]
            finally:
                self._loop = None
                self._close_loop(bounds, first_instruction, first_cell)
        # What lies in a copy of the frame would be lost.
        if not is_sequential and all(output.storage.inline is None for output in outputs):
            opening = self.late[first_instruction]
            self.late[first_instruction] = opening._replace(picoseconds=loop.picoseconds)

    def _close_loop(self, bounds: Cells, first_instruction: int, first_cell: int) -> None:
        guard = self.guard.offset
        size = len(self.template) - first_cell
        saved = self.cells(size, np.uint8).offset
        saving = Instruction(machine.COPY, guard, saved, first_cell, size)
        self.late[first_instruction] = Emitted(saving, self.origin)
        last_instruction = len(self.late)
        # An earlier sample that the block uses must keep its buffer for the next iteration.
        for earlier in self.late[:first_instruction]:
            if earlier.storage and earlier.storage.last_use >= first_instruction:
                earlier.storage.last_use = last_instruction
        distance = last_instruction - first_instruction
        repeating = Instruction(machine.REPEAT, guard, bounds.offset, saved, distance, size)
        self.late.append(Emitted(repeating, self.origin))

    @contextmanager
    def on_demand(self) -> Iterator[None]:
        """Compile each of the block's steps and kernels only when a row first gets to it."""
        outer, self._compiles_on_demand = self._compiles_on_demand, True
        try:
            yield
        finally:
            self._compiles_on_demand = outer

    @contextmanager
    def on_behalf_of(self, origin: Origin) -> Iterator[None]:
        """Emit the block's instructions as another operator's."""
        outer, self.origin = self.origin, origin
        try:
            yield
        finally:
            self.origin = outer

    # Choosing the pass

    def _emit_plain(self, opcode: int, target: Cells, source: Cells, constant: int = 0) -> None:
        instruction = Instruction(opcode, self.guard.offset, target.offset, source.offset, constant)
        self._emit(Emitted(instruction, self.origin), [source], [target])

    def _emit(
        self,
        emitted: Emitted,
        reads: Sequence[Cells | Storage],
        writes: Sequence[Cells | Storage],
        *,
        is_cheap: bool = True,
    ) -> None:
        if emitted.code and not self._compiles_on_demand:
            compiled = emitted.instruction._replace(function=emitted.code())
            emitted = emitted._replace(instruction=compiled, code=None)
        read = [self.guard.timing, *map(_timing, reads)]
        written = list(map(_timing, writes))
        must_wait = any(one.is_late for one in read + written)
        would_overtake = any(one.is_read_late for one in written)
        if is_cheap and not must_wait and not would_overtake:
            self.early.append(emitted)
            return
        for timing in read:
            timing.is_read_late = True
        for timing in written:
            timing.is_late = True
        for used in (*reads, *writes):
            for storage in used.owners() if isinstance(used, Storage) else ():
                storage.last_use = len(self.late)
        self.late.append(emitted)


def _timing(used: Cells | Storage) -> Timing:
    return used.content if isinstance(used, Storage) else used.timing
