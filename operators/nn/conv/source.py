"""How a tile of cells gets its part of the source: the A of the GEMM.

There are three ways. An NHWC source that needs no padding is read *in place*. A source of a few
channels is copied *compactly*, in its own layout, with its padding. Any other is packed to the
blocked layout, with its padding.

Small groups that share a vector need one more step. Their planes are *spread*: for each input of a
group there is then a plane, whose every lane holds that input of the lane's own group.
"""

from typing import NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._jit import (
    ADDRESS,
    JobRecord,
    Pointer,
    Ptr,
    Value,
    Variant,
    ceil_div,
    fragment,
    inlined,
    kernel,
)
from dalilite._jit.machine import local, pointer
from dalilite._jit.vector import load, permute, store, where

from ..kernels.blocks import Blocks, blocked_channel_offsets, copy_padded, pack_padded, pitches_for
from ..kernels.maps import VIEW_FIELD, View
from ..kernels.microkernel import identity
from ..kernels.tiles import NHWC, NHWC_FIELD, Box, nhwc, offset_at, offset_of
from .problem import ConvProblem, Phase

_MOST_COMPACT_CHANNELS = 8
_WALK_FIELD = np.dtype([("step", "i8"), ("origin", "i8"), ("span", "i8")])

SOURCE_FIELDS = [
    ("source", ADDRESS),
    ("source_view", VIEW_FIELD),
    ("source_pitches", NHWC_FIELD),
    ("source_planes", "i8"),
    ("source_elements", "i8"),
    ("is_compact", "i8"),
    ("walk_h", _WALK_FIELD),
    ("walk_w", _WALK_FIELD),
    ("inputs", "i8"),
    ("outputs", "i8"),
    ("padding", "f8"),
]
"""The source's address, and a `SourcePlan`."""


class SourcePlan(NamedTuple):
    """How the source is read for tiles of one size.

    Attributes:
        source_pitches: The strides of the tile's copy, or of the source if it is read in place.
        source_planes: The planes that are packed; 0 if the source is read in place.
        source_elements: The scratch for the copy, and for its spread planes.
        walk_h: The step, the origin and the span of the `AxisWalk`.
        inputs: The source's channels in each group, as `outputs` are the target's.
        padding: The value of the pixels outside the source.
    """

    source_view: View
    source_pitches: NHWC
    source_planes: int
    source_elements: int
    is_compact: bool
    walk_h: tuple[int, int, int]
    walk_w: tuple[int, int, int]
    inputs: int
    outputs: int
    padding: float

    @classmethod
    def copied(cls, problem: ConvProblem, cells: NHWC, planes: int) -> "SourcePlan":
        """The plan that copies what a tile of `cells` reads, up to `planes` planes of it."""
        walk = problem.walk()
        reach = walk.reach(cells)
        if is_compact(problem):
            pitches = View.of(reach._replace(c=problem.inputs), walk.source.is_planar).strides
            elements = cells.n * pitches.n
        else:
            pitches = pitches_for(reach, problem.lanes)
            elements = (planes + spread_planes(problem)) * pitches.c
        return cls(
            source_view=walk.source,
            source_pitches=pitches,
            source_planes=planes,
            source_elements=elements,
            is_compact=is_compact(problem),
            walk_h=(walk.h.step, walk.h.origin, walk.h.span),
            walk_w=(walk.w.step, walk.w.origin, walk.w.span),
            inputs=problem.inputs,
            outputs=problem.outputs,
            padding=identity(problem.microkernel.kind),
        )

    @classmethod
    def interleaved(cls, problem: ConvProblem, cells: NHWC) -> "SourcePlan":
        """The plan that copies a dense problem's source as NHWC, for a GEMM with a row per cell.

        Such a GEMM reads each pixel's channels in turn, and the hardware can prefetch those.
        """
        planes = planes_for(problem, problem.outputs)
        plan = cls.copied(problem, cells, planes)
        if plan.is_compact:
            return plan
        # An odd number of vectors, for the reason that `pitches_for` gives.
        padded = problem.walk().reach(cells)._replace(c=(planes | 1) * problem.lanes)
        pitches = View.of(padded, planar=False).strides._replace(c=problem.lanes)
        return plan._replace(source_pitches=pitches, source_elements=cells.n * pitches.n)

    @classmethod
    def in_place(cls, problem: ConvProblem) -> "SourcePlan":
        """The plan that reads an NHWC source where it is, as blocks whose planes interleave."""
        plan = cls.copied(problem, NHWC(1, 1, 1, 1), planes=0)
        pitches = plan.source_view.strides._replace(c=problem.lanes)
        return plan._replace(source_pitches=pitches, source_elements=0, is_compact=False)

    def channel_offsets(self, problem: ConvProblem, count: int) -> Array:
        """Where a pixel of A has each of the first `count` input channels of a group."""
        if problem.is_dense and not self.is_compact:
            return blocked_channel_offsets(count, self.source_pitches.c, problem.lanes)
        return np.arange(count) * self.source_pitches.c

    def tap_offsets(self, rows: Phase, columns: Phase) -> Array:
        """Where A has each tap of a phase, row by row, counted from the cell's origin."""
        pitches = self.source_pitches
        offsets = [y.distance * pitches.h + x.distance * pitches.w for y in rows for x in columns]
        return np.array(offsets, np.int64)


def is_compact(problem: ConvProblem) -> bool:
    """Whether a copy of the source keeps the source's layout."""
    source = problem.walk().source
    has_gapless_rows = source.strides.w == (1 if source.is_planar else problem.inputs)
    return problem.is_dense and has_gapless_rows and problem.inputs <= _MOST_COMPACT_CHANNELS


def planes_for(problem: ConvProblem, channels: int) -> int:
    """The most planes of the source that `channels` of a section's channels depend on."""
    if problem.is_dense:
        return ceil_div(problem.inputs, problem.lanes)
    if problem.is_depthwise:
        return ceil_div(channels, problem.lanes)
    groups = min(channels // problem.outputs + 2, problem.groups)  # Both ends may cut a group.
    return ceil_div(groups * problem.inputs, problem.lanes)


def spread_planes(problem: ConvProblem) -> int:
    """How many planes `lanewise_operand` writes."""
    return 0 if problem.is_dense or problem.is_depthwise else problem.inputs


@inlined
def read_source(job: JobRecord, copy: Ptr, cells: Box, variant: Variant) -> None:
    """Copy what a box of cells reads. The box's channels are those of the source."""
    corner, size = cells
    top = job.walk_h.origin + corner.h * job.walk_h.step
    left = job.walk_w.origin + corner.w * job.walk_w.step
    rows = (size.h - 1) * job.walk_h.step + job.walk_h.span
    columns = (size.w - 1) * job.walk_w.step + job.walk_w.span
    box = Box(NHWC(corner.n, top, left, corner.c), NHWC(size.n, rows, columns, size.c))
    source = pointer(job.source, variant.dtype)
    pitches = nhwc(job.source_pitches)
    if job.is_compact:
        copy_padded(source, job.source_view, box, copy, pitches)
    else:
        blocks = Blocks(copy, pitches)
        pack_padded(source, job.source_view, box, blocks, job.padding, variant.vectors)


@inlined
def cell_strides(job: JobRecord) -> NHWC:
    """The strides in A from one cell to the next."""
    pitches = job.source_pitches
    return NHWC(pitches.n, pitches.h * job.walk_h.step, pitches.w * job.walk_w.step, 0)


@inlined
def source_in_place(job: JobRecord, cells: Box, variant: Variant) -> Ptr:
    """Where the source has, or would have, channel 0 of the origin of a box's first cell."""
    origin = job.walk_h.origin * job.source_pitches.h + job.walk_w.origin * job.source_pitches.w
    return pointer(job.source, variant.dtype) + origin + offset_of(cell_strides(job), cells.corner)


@inlined
def extent_in_place(job: JobRecord, cells: NHWC) -> int:
    """How many elements of an NHWC source lie between the first and the last that cells read."""
    pitches = nhwc(job.source_pitches)
    last_cell = offset_at(cell_strides(job), cells.n - 1, cells.h - 1, cells.w - 1, 0)
    return last_cell + offset_at(pitches, 0, job.walk_h.span - 1, job.walk_w.span, 0)


@inlined
def inputs_of(job: JobRecord, first_output: int, outputs: int) -> tuple[int, int]:
    """The source's channels that some of the target's depend on: the first, and how many."""
    first_group = first_output // job.outputs
    end_group = ceil_div(first_output + outputs, job.outputs)
    return first_group * job.inputs, (end_group - first_group) * job.inputs


@fragment
def _gather(source: Pointer, lane_numbers: Value, others: Value) -> Value:
    """The lanes at `source` that `lane_numbers` name; `others` where a number is out of range."""
    lanes = lane_numbers.lanes or 1
    gathered = permute(source.load(lanes), lane_numbers & (lanes - 1))
    return where((lane_numbers >= 0) & (lane_numbers < lanes), gathered, others)


@kernel
def lanewise_operand(
    job: JobRecord, blocks: Ptr, first_packed: int, first: int, count: int, variant: Variant
) -> Ptr:
    """The A of a kind other than `DENSE`, for `count` of the target's channels from `first` on.

    `blocks` holds the source from its channel `first_packed` on. Spread planes go after it.
    """
    plane_pitch = job.source_pitches.c
    if job.inputs == job.outputs == 1:
        return blocks + (first - first_packed) // variant.lanes * plane_pitch

    # For each lane, the packed channel where its group's inputs start. Spare lanes repeat the last.
    group_starts = local(np.int32, variant.lanes)
    for lane in range(variant.lanes):
        group = (first + min(lane, count - 1)) // job.outputs
        group_starts[lane] = group * job.inputs - first_packed

    spread = blocks + job.source_planes * plane_pitch
    for member in range(job.inputs):
        target = spread + member * plane_pitch
        first_plane = (group_starts[0] + member) // variant.lanes
        last_plane = (group_starts[variant.lanes - 1] + member) // variant.lanes
        # Each packed plane supplies some lanes, and keeps what the earlier planes supplied.
        for plane in range(first_plane, last_plane + 1):
            source = blocks + plane * plane_pitch
            earlier = source if plane == first_plane else target
            lane_numbers = load(group_starts, variant.lanes) + (member - plane * variant.lanes)
            for offset in range(0, plane_pitch, variant.lanes):
                others = load(earlier + offset, variant.lanes)
                store(target + offset, _gather(source + offset, lane_numbers, others))
    return spread
