"""What a row set-up emits its instructions with."""

from __future__ import annotations

import copy
import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from dalilite._engine.batches.arrays import Array, array_at, plain
from dalilite._engine.batches.batch import MAX_AXES
from dalilite._engine.batches.memory import address_of
from dalilite._engine.rows import machine
from dalilite._engine.rows.machine import HEADER, Instruction
from dalilite._engine.rows.values import Cells, Extents, Job, SampleSpec, Slot, Storage, Timing
from dalilite._engine.stages.errors import CallSite
from dalilite._engine.stages.packing import copy_bytes
from dalilite._jit import PoolKernel
from dalilite._jit.row_steps import Parameter, RowStep

F = TypeVar("F", bound=Callable[..., Any])
ROW_SET_UPS: set[Callable[..., Any]] = set()
LARGEST_INLINE_BYTES = 512
"""A sample of a fixed size up to this lies in the frame."""

_INT = np.dtype(np.int64)


def by_row(set_up: F) -> F:
    """Declare a row set-up: ``set_up(row, *inputs, **options)``, which returns its outputs.

    `row` is a `RowBuilder`. Each `DataNode` arrives as a `Slot`, or as a `Lazy` if the node absorbs
    its kind. It runs again only when the inputs' types, layouts or `extents` change.
    """
    ROW_SET_UPS.add(set_up)
    return set_up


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
        job: That of a KERNEL. With a `grain`, the kernel can be run in parts.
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


class Lazy(SampleSpec, ABC):
    """A sample that is planned but not computed, so that the next operator can fuse with it.

    It is computed at once, unless its only consumer declared that it absorbs this kind.

    Attributes:
        is_shareable: Whether any number of consumers may have it, if they all absorb its kind.
    """

    is_shareable = False

    def __init__(
        self, row: RowBuilder, dtype: np.dtype[Any], extents: Extents, layout: str, shape: Cells
    ) -> None:
        super().__init__(dtype, extents, layout, shape)
        self.origin = row.origin

    def changed(self, row: RowBuilder, **attributes: Any) -> Self:
        """A copy with other attributes, which now does the current operator's work too."""
        other = copy.copy(self)
        for name, value in attributes.items():
            assert hasattr(self, name)
            setattr(other, name, value)
        other.origin = self.origin._replace(fused=(*self.origin.fused, row.origin.site.operator))
        return other

    @abstractmethod
    def compute(self, row: RowBuilder) -> Slot:
        """Emit the work. Call this through `RowBuilder.computed`, so errors name the producer."""


class ShapeOnly:
    """In `absorbs`: the stage reads only its input's shape, so any `Lazy` may stay as it is."""


class RowBuilder:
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
            field, source = job.field(name), fields[name]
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
        whole, first = self.cells(sum(map(len, parts)), parts[0].dtype), 0
        for part in parts:
            self.assign(whole[first:], part)
            first += len(part)
        return whole

    def key(self) -> Cells:
        """The row's uint64 key for `seeds.unit`, from only the seed, the epoch and the position."""
        assert self.origin.key is not None, "the node needs a seed"
        if self.origin.source not in self.counters:
            self.counters[self.origin.source] = self.cells(2)
        key, stream = self.cells(dtype=np.uint64), int(self.origin.key.astype(np.int64))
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

    def batch_total(self, slot: Slot) -> Cells:
        """The elements of all rows if a sample is written straight into an output batch, or 0."""
        if slot.storage.batch_total is None:
            slot.storage.batch_total = self.cells()
            slot.storage.batch_total.timing.is_late = True
        return slot.storage.batch_total

    # Samples

    def shape(self, extents: Extents) -> Cells:
        """Cells for a shape, with its known extents. A step must write the others."""
        if len(extents) > MAX_AXES:
            raise ValueError(f"expected samples of at most {MAX_AXES} axes, got {len(extents)}")
        return self.variable([extent or 0 for extent in extents], np.int64)

    def sample(
        self, dtype: DTypeLike, extents: Extents, layout: str = "", shape: Cells | None = None
    ) -> Slot:
        """A new sample. It is allocated when it is first written, so its shape must be by then."""
        storage = Storage(self.cells(), Timing(is_late=True), guard=self.guard)
        slot = Slot(np.dtype(dtype), tuple(extents), layout, shape or self.shape(extents), storage)
        size = slot.fixed_size
        if size is not None and 0 <= size * slot.dtype.itemsize <= LARGEST_INLINE_BYTES:
            slot.storage = self._inline(self.cells(size, dtype))
        return slot

    def like(
        self, other: SampleSpec, dtype: DTypeLike | None = None, layout: str | None = None
    ) -> Slot:
        """A new sample of another's shape, and by default of its type and layout."""
        dtype = other.dtype if dtype is None else dtype
        return self.sample(
            dtype, other.extents, other.layout if layout is None else layout, other.shape
        )

    def from_cells(self, cells: Cells, extents: Sequence[int], layout: str = "") -> Slot:
        """The sample whose elements are these cells, which must not change any more."""
        assert np.prod(extents) == len(cells)
        storage = self._inline(cells[:])
        storage.is_shared = True
        slot = Slot(cells.dtype, tuple(extents), layout, self.constant(extents), storage)
        slot.known = None if cells.known is None else cells.known.reshape(extents)
        return slot

    def fixed(self, values: ArrayLike, layout: str = "") -> Slot:
        """A constant sample of any size, such as a table of weights."""
        array = plain(values)
        if array.nbytes <= LARGEST_INLINE_BYTES:
            return self.from_cells(self.constant(array, array.dtype), array.shape, layout)
        self.holds.append(array)
        storage = Storage(self.constant(address_of(array)), Timing())
        slot = Slot(array.dtype, array.shape, layout, self.constant(array.shape), storage)
        slot.known = array
        return slot

    def given(self, dtype: np.dtype[Any], extents: Extents, layout: str) -> Slot:
        """An input of the program, whose address and shape are filled in before it runs."""
        return Slot(dtype, extents, layout, self.shape(extents), Storage(self.cells(), Timing()))

    def _inline(self, cells: Cells) -> Storage:
        return Storage(self.cells(), cells.timing, inline=cells)

    def reshaped(
        self,
        slot: Slot,
        extents: Extents,
        layout: str = "",
        shape: Cells | None = None,
        dtype: DTypeLike | None = None,
    ) -> Slot:
        """All the same bytes in another shape, without a copy."""
        dtype = slot.dtype if dtype is None else np.dtype(dtype)
        return Slot(dtype, tuple(extents), layout, shape or self.shape(extents), slot.storage)

    def view(
        self,
        slot: Slot,
        offset: Cells,
        extents: Extents,
        layout: str = "",
        shape: Cells | None = None,
        dtype: DTypeLike | None = None,
    ) -> Slot:
        """A run of a sample's elements, from `offset` bytes on, without a copy."""
        address = self.copy_of(self._address(slot))
        self._emit_plain(machine.ADD, address, offset)
        view = self.reshaped(slot, extents, layout, shape, dtype)
        view.storage = Storage(address, slot.storage.content, bases=slot.storage.owners())
        return view

    def merged(self, sides: Sequence[tuple[Cells, Slot]], layout: str) -> Slot:
        """In each row, the sample whose guard is set. All have one type and number of axes."""
        slots = [slot for _, slot in sides]
        columns = zip(*(slot.extents for slot in slots), strict=True)
        extents = tuple(column[0] if len(set(column)) == 1 else None for column in columns)
        merged = self.sample(slots[0].dtype, extents, layout)
        if merged.storage.inline is None:
            bases = [owner for slot in slots for owner in slot.storage.owners()]
            content = Timing(is_late=any(slot.storage.content.is_late for slot in slots))
            merged.storage = Storage(self.cells(), content, bases=list(dict.fromkeys(bases)))
        for guard, slot in sides:
            with self.guarded(guard):
                if merged.storage.inline is not None:
                    self.copy_sample(merged, slot)
                    continue
                self.assign(merged.storage.address, self._address(slot))
                if None in extents:
                    self.assign(merged.shape, slot.shape)
        return merged

    def copy_sample(self, target: Slot, source: Slot) -> None:
        """Copy a sample's bytes to another of as many."""
        if target.storage.inline and source.storage.inline:
            self.assign(target.storage.inline.as_bytes(), source.storage.inline.as_bytes())
            return
        job = self.job(copy_bytes, count=self.size(target), itemsize=target.dtype.itemsize)
        is_small = target.storage.inline is not None
        self.run(job, reads={"source": source}, writes={"target": target}, is_cheap=is_small)

    def writable(self, slot: Slot) -> Slot:
        """The sample for an operator to change in place: itself if nothing else reads it."""
        if slot.storage.guard is not None and not slot.storage.is_shared:
            return slot
        self.copy_sample(own := self.like(slot), slot)
        return own

    def computed(self, sample: Slot | Lazy) -> Slot:
        """A sample in memory. If it was only planned, its work is emitted now."""
        if isinstance(sample, Slot):
            return sample
        with self.on_behalf_of(sample.origin):
            return sample.compute(self)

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

    # Work

    def step(self, step: RowStep, *arguments: Any, fails: Complaint | None = None) -> None:
        """Call a step on constants, cells and samples of its parameters' types.

        A sample is passed as its elements, in one axis. `fails` explains any status but 0.
        """
        words: list[int] = []
        reads: list[Cells | Storage] = []
        writes: list[Cells | Storage] = []
        for parameter, argument in zip(step.parameters, arguments, strict=True):
            if not isinstance(argument, Cells | Slot):
                assert not parameter.is_written
                argument = self.constant(argument, parameter.dtype)
            if argument.dtype != parameter.dtype:
                raise AssertionError(f"{step.function} takes {parameter}, got {argument.dtype}")
            words += self._words_for(argument, parameter, reads)
            (writes if parameter.is_written else reads).append(_memory_of(argument))
        instruction = Instruction(machine.STEP, self.guard.offset, constant=len(self.arguments))
        self.arguments += words
        self._emit(Emitted(instruction, self.origin, fails, code=step.address), reads, writes)

    def _words_for(
        self, argument: Cells | Slot, parameter: Parameter, reads: list[Cells | Storage]
    ) -> tuple[int, int]:
        """As `row_steps` describes them. Adds the cells that they refer to to `reads`."""
        if isinstance(argument, Cells):
            assert parameter.ndim or len(argument) == 1
            assert not (parameter.is_written and argument.known is not None)
            return argument.offset, len(argument)
        assert parameter.ndim, "read a sample's single value with `options.number`"
        if argument.storage.inline is not None and argument.fixed_size is not None:
            return argument.storage.inline.offset, argument.fixed_size
        address, size = self._address(argument), self.size(argument)
        reads += address, size
        return address.offset, ~size.offset

    def run(
        self,
        job: Job,
        variant: Hashable = None,
        *,
        reads: Mapping[Any, Slot | Cells] | None = None,
        writes: Mapping[Any, Slot | Cells] | None = None,
        scratch: int | Cells = 0,
        nanoseconds: float = 0.2,
        per: Cells | None = None,
        is_cheap: bool = False,
        grain: int = 0,
        status: Cells | None = None,
        fails: Complaint | None = None,
    ) -> None:
        """Run a kernel on a job, which serves only this once.

        Args:
            job: From `job`, filled in by steps.
            variant: The kernel's compile-time constants.
            reads: What the kernel reads through each address field, given by name or as cells. The
                address is added to the field, so a step may have put an offset in bytes there.
            writes: Likewise, what it writes.
            scratch: The bytes of scratch that it takes.
            nanoseconds: A rough guess at its time, for each of `per`. Costly rows start first.
            per: By default, the elements of the first sample that it writes.
            is_cheap: Whether it takes no longer than a step, and so may run early.
            grain: If not 0, the job has fields ``start`` and ``stop``, and several threads may run
                it on parts of that range, which start at multiples of this from ``start``.
            status: Where to put the kernel's status. Without this, any but 0 fails the row.
            fails: Explains such a failure.
        """
        reads, writes = reads or {}, writes or {}
        used: dict[bool, list[Cells | Storage]] = {False: [], True: [job]}
        for is_written, links in (False, reads), (True, writes):
            for name, memory in links.items():
                field = job.field(name) if isinstance(name, str) else name
                address = (
                    self._address(memory) if isinstance(memory, Slot) else self._located(memory)
                )
                self._emit_plain(machine.ADD, field, address)
                used[is_written].append(_memory_of(memory))
                used[False].append(field)
        # In a loop, it is the iterations that threads share.
        picoseconds = self.cells() if grain and not (is_cheap or self._loop) else None
        if not is_cheap:
            written = [one for one in writes.values() if isinstance(one, Slot)]
            self.add_cost(per or self.size(written[0]), nanoseconds, picoseconds)
        scratch = scratch if isinstance(scratch, Cells) else self.constant(scratch)
        instruction = Instruction(
            machine.KERNEL,
            self.guard.offset,
            job.offset,
            scratch.offset,
            status=status.offset if status else 0,
        )
        emitted = Emitted(instruction, self.origin, fails, job=job, variant=variant, grain=grain)
        code = functools.partial(job.kernel.address, variant)
        emitted = emitted._replace(picoseconds=picoseconds, code=code)
        used[True] += [status] if status else []
        self._emit(emitted, [scratch, *used[False]], used[True], is_cheap=is_cheap)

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

    def python(
        self,
        function: Callable[..., object],
        reads: Sequence[Slot | Cells] = (),
        writes: Sequence[Slot | Cells] = (),
        *,
        is_cheap: bool = False,
    ) -> None:
        """Call ``function(*reads, *writes)`` on NumPy views. What it raises fails the row.

        It takes the GIL, so it is for rare rows, under `when`, and for libraries that release it.
        What it returns is kept for as long as the batch, so it may write that array's address.
        """
        viewers = [self._viewer(one) for one in (*reads, *writes)]
        read: list[Cells | Storage] = [cells for _, some in viewers for cells in some]
        read += map(_memory_of, reads)
        written = list(map(_memory_of, writes))

        def action(frame: Array) -> object:
            return function(*[view(frame) for view, _ in viewers])

        instruction = Instruction(machine.PYTHON, self.guard.offset)
        self._emit(
            Emitted(instruction, self.origin, action=action), read, written, is_cheap=is_cheap
        )

    def _viewer(self, value: Slot | Cells) -> tuple[Callable[[Array], Array], list[Cells]]:
        """What makes an array of a value in some frame, and the cells that it reads for that."""
        if isinstance(value, Cells):
            return value.view, []
        address, shape, dtype = self._address(value), value.shape, value.dtype

        def view(frame: Array) -> Array:
            return array_at(int(address.view(frame)), shape.view(frame).tolist(), dtype, frame)

        return view, [address, shape]

    def fail(self, error: Exception) -> None:
        """Raise an error, which is no fault of the data, if any row gets here."""
        instruction = Instruction(machine.PYTHON, self.guard.offset)
        self._emit(Emitted(instruction, self.origin, complaint=lambda _: error), [], [])

    # Conditions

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
        guard, size = self.guard.offset, len(self.template) - first_cell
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


def _memory_of(value: Slot | Cells) -> Storage | Cells:
    return value.storage if isinstance(value, Slot) else value


def _timing(used: Cells | Storage) -> Timing:
    return used.content if isinstance(used, Storage) else used.timing
