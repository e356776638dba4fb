"""What a row set-up emits its instructions with."""

from __future__ import annotations

import copy
import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from dalilite._engine.batches.arrays import Array, array_at, plain
from dalilite._engine.batches.batch import MAX_AXES
from dalilite._engine.batches.memory import address_of
from dalilite._engine.rows import machine
from dalilite._engine.rows.emitter import Complaint, Emitted, Emitter
from dalilite._engine.rows.machine import Instruction
from dalilite._engine.rows.values import Cells, Extents, Job, SampleSpec, Slot, Storage, Timing
from dalilite._engine.stages.packing import copy_bytes
from dalilite._jit.row_steps import Parameter, RowStep

F = TypeVar("F", bound=Callable[..., Any])
ROW_SET_UPS: set[Callable[..., Any]] = set()
LARGEST_INLINE_BYTES = 512
"""A sample of a fixed size up to this lies in the frame."""


def by_row(set_up: F) -> F:
    """Declare a row set-up: ``set_up(row, *inputs, **options)``, which returns its outputs.

    `row` is a `RowBuilder`. Each `DataNode` arrives as a `Slot`, or as a `Lazy` if the node absorbs
    its kind. It runs again only when the inputs' types, layouts or `extents` change.
    """
    ROW_SET_UPS.add(set_up)
    return set_up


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


class RowBuilder(Emitter):
    """Adds samples to the cells of a frame, and the steps, kernels and Python that work on both."""

    # Samples

    def batch_total(self, slot: Slot) -> Cells:
        """The elements of all rows if a sample is written straight into an output batch, or 0."""
        if slot.storage.batch_total is None:
            slot.storage.batch_total = self.cells()
            slot.storage.batch_total.timing.is_late = True
        return slot.storage.batch_total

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
        address = self._address(argument)
        size = self.size(argument)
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
        reads = reads or {}
        writes = writes or {}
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
        address = self._address(value)
        shape = value.shape
        dtype = value.dtype

        def view(frame: Array) -> Array:
            return array_at(int(address.view(frame)), shape.view(frame).tolist(), dtype, frame)

        return view, [address, shape]


def _memory_of(value: Slot | Cells) -> Storage | Cells:
    return value.storage if isinstance(value, Slot) else value
