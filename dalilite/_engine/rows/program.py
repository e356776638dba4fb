"""A finished row program, and how it runs on one batch."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch, BatchSpec, uniform_spec
from dalilite._engine.pool import checks
from dalilite._engine.pool.work import SetUp
from dalilite._engine.rows import machine
from dalilite._engine.rows.builder import RowBuilder
from dalilite._engine.rows.emitter import Emitted, Failure, Origin
from dalilite._engine.rows.execution import Code, Run
from dalilite._engine.rows.values import Cells, Slot, Storage
from dalilite._engine.sampling.provenance import Provenance
from dalilite._engine.stages.context import OpContext, Resources
from dalilite._engine.stages.errors import explain
from dalilite._jit.row_steps import OUT_OF_BOUNDS

_ALL_ROWS = slice(None)
_FAULTS = {
    OUT_OF_BOUNDS: "a step indexed outside an array",
    machine.SCRATCH_OVERRUN: "a kernel used more scratch than was reserved for it",
}


class _Placement(Enum):
    """Where the rows of an output are written."""

    INLINE = auto()
    """In the frames, from which they are gathered."""
    PACKED = auto()
    """End to end in a new batch, since the early pass tells their shapes."""
    SCATTERED = auto()
    """In the arena, or wherever an input or an earlier output lies."""


class _Output:
    """A sample that a program hands out, for the rows of a `guard`, or with None for all rows.

    Attributes:
        address_word: The column of the frames that has its address.
        shape_words: Likewise, the columns of its shape.
    """

    def __init__(self, slot: Slot, guard: Cells | None, placement: _Placement) -> None:
        self.slot = slot
        self.guard = guard
        self.placement = placement
        self.address_word = slot.storage.address.offset // 8
        self.shape_words = _columns(slot.shape)

    def rows(self, run: Run) -> Array | slice:
        """The rows that have it."""
        if self.guard is None:
            return _ALL_ROWS
        return np.flatnonzero(run.words[:, self.guard.offset // 8])

    def spec(self, run: Run, rows: Array | slice) -> BatchSpec:
        """Its shapes and type in some rows."""
        slot = self.slot
        if None in slot.extents:
            return BatchSpec(run.words[rows, self.shape_words].copy(), slot.dtype, slot.layout)
        # A late step may be the one to write the cells, although their values are known.
        count = len(run.words if isinstance(rows, slice) else rows)
        return uniform_spec((count, *slot.extents), slot.dtype, slot.layout)


class Input(NamedTuple):
    """A batch for one input, and which of the program's rows it has, if not all."""

    batch: Batch
    rows: Array | None = None


class Program:
    """Instructions that turn batches of some signatures into others.

    Args:
        builder: What the set-ups have emitted. It is used up.
        inputs: The samples that are `RowBuilder.given`.
        outputs: The samples to hand out, each with the guard of the rows that have it, and the
            operator that makes it.
    """

    def __init__(
        self,
        builder: RowBuilder,
        inputs: Sequence[Slot],
        outputs: Sequence[tuple[Slot, Cells, Origin]],
    ) -> None:
        self._inputs = inputs
        self._input_words = [
            (slot.storage.address.offset // 8, _columns(slot.shape)) for slot in inputs
        ]
        self._counters = builder.counters
        placements: dict[Storage, _Placement] = {}
        self._outputs = []
        for slot, guard, origin in outputs:
            with builder.guarded(guard), builder.on_behalf_of(origin):
                self._outputs.append(_placed(builder, slot, placements))
        late, buffer_count = _with_buffers(builder.late, placements)
        self._code = Code(builder, [*builder.early, *late], len(builder.early), buffer_count)
        self._passed_on = [] if self._code.emitted else _inputs_passed_on(self._outputs, inputs)

    def time_shares(self) -> dict[str, float]:
        """Each operator's share of the time so far, named with those that were fused into it."""
        times = Counter[str]()
        for emitted, nanoseconds in zip(self._code.emitted, self._code.times.tolist(), strict=True):
            if nanoseconds:
                times[_label_of(emitted.origin)] += nanoseconds
        if not times:
            return {_label_of(one.origin): 1.0 for one in self._code.emitted[-1:]}
        return {label: nanoseconds / times.total() for label, nanoseconds in times.items()}

    def run(
        self,
        inputs: Sequence[Input | None],
        provenances: Sequence[Provenance],
        members: Array,
        resources: Resources,
    ) -> SetUp[list[Batch]]:
        """Compute the outputs. An input is None if no row has it."""
        if self._passed_on:
            whole = [given.batch for given in inputs if given and given.rows is None]
            if len(whole) == len(inputs):
                return [
                    whole[place].with_layout(output.slot.layout)
                    for place, output in zip(self._passed_on, self._outputs, strict=True)
                ]
        run = Run(self._code, len(members), resources)
        frames = run.words
        for (address_word, shape_words), given in zip(self._input_words, inputs, strict=True):
            if given is not None:
                rows = _ALL_ROWS if given.rows is None else given.rows
                frames[rows, address_word] = given.batch.addresses
                frames[rows, shape_words] = given.batch.shapes
                run.holds.append(given.batch)
        for source, counters in self._counters.items():
            frames[:, counters.offset // 8] = provenances[source].epochs
            frames[:, counters.offset // 8 + 1] = provenances[source].positions

        if (yield from run.early_pass()):
            self._report_failures(run, provenances, members, resources)
        packed = [
            _allocated(output, run) if output.placement is _Placement.PACKED else None
            for output in self._outputs
        ]
        if self._code.has_late_pass and (yield from run.late_pass()):
            self._report_failures(run, provenances, members, resources)
        if checks.enabled:
            self._check_extents(run)
        return [
            self._gathered(output, run, inputs) if batch is None else batch
            for output, batch in zip(self._outputs, packed, strict=True)
        ]

    def _gathered(self, output: _Output, run: Run, inputs: Sequence[Input | None]) -> Batch:
        """The batch of an output that is `INLINE` or `SCATTERED`, once all rows have run."""
        slot = output.slot
        rows = output.rows(run)
        if output.placement is _Placement.INLINE:
            assert slot.storage.inline is not None
            values = run.frames[rows, slot.storage.inline.span].copy().view(slot.dtype)
            return Batch.of(values.reshape(len(values), *slot.extents), slot.layout)
        spec = output.spec(run, rows)
        read_only = False
        for source, given in zip(self._inputs, inputs, strict=True):
            if given is None or source.storage not in slot.storage.owners():
                continue
            is_whole = source.storage is slot.storage and len(given.batch) == len(spec)
            if is_whole and source.dtype == slot.dtype:
                return given.batch.reshaped_like(spec)  # It stays packed, if it was.
            read_only |= given.batch.read_only
        batch = Batch.like(spec, run.words[rows, output.address_word].copy(), run.holds)
        batch.read_only = read_only
        return batch

    def _check_extents(self, run: Run) -> None:
        for output in self._outputs:
            slot = output.slot
            shapes = run.words[output.rows(run), output.shape_words]
            for extent, column in zip(slot.extents, shapes.T, strict=True):
                if extent is not None and (column != extent).any():
                    raise AssertionError(f"a step gave {slot.extents} the shapes {shapes.tolist()}")

    def _report_failures(
        self, run: Run, provenances: Sequence[Provenance], members: Array, resources: Resources
    ) -> None:
        """Raise, or skip, for the rows that the earliest failing operator failed.

        When skipping, rows that a later operator failed are reported by the batch's next attempt.
        """
        headers = run.headers
        failed = np.flatnonzero(headers["status"])
        first = self._code.emitted[headers["next"][failed].min()]
        faults: dict[int, str | Exception] = {}
        for row in failed.tolist():
            emitted = self._code.emitted[headers["next"][row]]
            if emitted.origin.site is first.origin.site:
                faults[row] = run.errors.get(row) or _fault(emitted, run, row)
        origin = first.origin
        context = OpContext(
            origin.site, provenances[origin.source], members, resources, None, None, {}
        )
        context.reject({row: one for row, one in faults.items() if isinstance(one, Exception)})
        context.refuse(list(faults), lambda row: str(faults[row]))


def _label_of(origin: Origin) -> str:
    """An operator's name in a profile."""
    names = origin.site.operator, *origin.fused
    return " + ".join(name.removeprefix("fn.") for name in dict.fromkeys(names))


def _fault(emitted: Emitted, run: Run, row: int) -> str | Exception:
    """What a failed row's complaint says. Raises if the fault is ours or the user's program's."""
    status = int(run.headers["status"][row])
    if status in _FAULTS or emitted.complaint is None:
        reason = _FAULTS.get(status, f"an instruction failed with status {status}")
        raise explain(AssertionError(reason), emitted.origin.site)
    fault = emitted.complaint(Failure(run.frames[row], status))
    if emitted.instruction.opcode == machine.PYTHON and isinstance(fault, Exception):
        # It is from `RowBuilder.fail`, and so is the program's fault.
        raise explain(copy.copy(fault), emitted.origin.site)
    return fault


def _columns(cells: Cells) -> slice:
    return slice(cells.offset // 8, cells.offset // 8 + len(cells))


def _allocated(output: _Output, run: Run) -> Batch:
    """The batch for a `PACKED` output. Each row's frame gets the address of its sample."""
    rows = output.rows(run)
    batch = Batch.allocate_like(run.resources.memory, output.spec(run, rows))
    run.words[rows, output.address_word] = batch.addresses
    if (batch_total := output.slot.storage.batch_total) is not None:
        run.words[:, batch_total.offset // 8] = batch.total
    run.holds.append(batch)
    return batch


def _inputs_passed_on(outputs: Sequence[_Output], inputs: Sequence[Slot]) -> list[int]:
    """If every output is an input, at most with another layout: each one's input number."""
    places = {(slot.storage, slot.shape, slot.dtype): place for place, slot in enumerate(inputs)}
    keys = [(output.slot.storage, output.slot.shape, output.slot.dtype) for output in outputs]
    return [places[key] for key in keys] if all(key in places for key in keys) else []


def _placed(builder: RowBuilder, slot: Slot, placements: dict[Storage, _Placement]) -> _Output:
    """Decide where an output is written. Memory that outlasts its row goes into `placements`."""
    guard = None if builder.guard is builder.always else builder.guard
    storage = slot.storage
    if storage.inline is not None and slot.fixed_size is not None:
        return _Output(slot, guard, _Placement.INLINE)

    def outlasts_row(owner: Storage) -> bool:
        return owner.inline is None and (owner.guard is None or owner in placements)

    if all(map(outlasts_row, storage.owners())):
        return _Output(slot, guard, _Placement.SCATTERED)
    if storage.guard is not builder.guard or not storage.is_allocated:
        # It is a view, or other rows than the output's have it too.
        builder.copy_sample(own := builder.like(slot), slot)
        return _placed(builder, own, placements)
    is_shape_late = None in slot.extents and slot.shape.timing.is_late
    is_late = is_shape_late or builder.guard.timing.is_late
    placements[storage] = _Placement.SCATTERED if is_late else _Placement.PACKED
    return _Output(slot, guard, placements[storage])


def _with_buffers(
    late: Sequence[Emitted], placements: dict[Storage, _Placement]
) -> tuple[list[Emitted], int]:
    """The late instructions, with a buffer for each intermediate sample; and the number of buffers.

    A buffer is used again once its sample is dead, so a chain takes turns with two, in the cache.
    """
    occupants: list[Storage] = []
    result = []
    for number, emitted in enumerate(late):
        storage = emitted.storage
        instruction = emitted.instruction
        # Only an ALLOCATE has a storage. For a `PACKED` output it is dropped, since `Program.run`
        # puts the address into the frame.
        if storage is None:
            result.append(emitted)
        elif storage not in placements:
            dead = (index for index, one in enumerate(occupants) if one.last_use < number)
            buffer = next(dead, len(occupants))
            # This replaces a dead sample, or appends a new buffer.
            occupants[buffer : buffer + 1] = [storage]
            result.append(emitted._replace(instruction=instruction._replace(constant=buffer)))
        elif placements[storage] is _Placement.SCATTERED:
            result.append(emitted._replace(instruction=instruction._replace(opcode=machine.CLAIM)))
    return result, len(occupants)
