"""What a convolution, a pooling or a gradient of theirs has to do, whatever its algorithm.

A *cell* is what one place of the window gives. Forward, that is one output pixel. Backward, it is
stride by stride pixels of the input's gradient, each a *phase* with taps of its own.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._jit import ADDRESS, Pointer, Value, fragment, inlined, kernel
from dalilite._jit.machine import local, pointer
from dalilite._jit.vector import load, permute, store, where

from ..kernels.blocks import VIEW, View, pitches_for, read_compact, read_padded
from ..kernels.microkernel import DENSE, LANEWISE, MAXIMUM, Product
from ..kernels.tiles import FOUR, Four, evened, four, parts_of
from ..kernels.window import Axis, Window

_TWO = ("i8", 2)
SOURCE = [
    ("source", ADDRESS),
    ("source_view", VIEW),
    ("pitches", *FOUR),
    ("planes", "i8"),
    ("source_size", "i8"),
    ("is_compact", "i8"),
    ("step", *_TWO),
    ("origin", *_TWO),
    ("span", *_TWO),
    ("inputs", "i8"),
    ("outputs", "i8"),
    ("fill", "f8"),
]
"""The fields of a job that say how to read the `planes` of blocks under a tile of cells.

They take `source_size` elements. With no planes, the source is read in place.
"""


class Walk(NamedTuple):
    """How cells lie along one axis.

    Attributes:
        step: The source pixels from one cell to the next.
        origin: The first source pixel that cell 0 reads, and `span` how many it reads.
        phases: For each target pixel of a cell, each tap's number and its distance from the origin.
    """

    step: int
    origin: int
    span: int
    phases: list[list[tuple[int, int]]]

    @classmethod
    def of(cls, axis: Axis, transposed: bool, size: int) -> "Walk":
        """For a target of `size` pixels."""
        places = [(tap, tap * axis.dilation - axis.before) for tap in range(axis.taps)]
        phases = [places]
        if transposed:
            phases = [[] for _ in range(min(axis.stride, size))]
            for tap, place in places:
                if (phase := place % axis.stride) < size:
                    phases[phase].append((tap, (phase - place) // axis.stride))
        reached = [place for phase in phases for _, place in phase] or [0]
        origin, span = min(reached), max(reached) - min(reached) + 1
        phases = [[(tap, place - origin) for tap, place in phase] for phase in phases]
        return cls(1 if transposed else axis.stride, origin, span, phases)


def kind_for(groups: int, inputs: int, outputs: int, lanes: int) -> int:
    """The kind of product for groups of so many channels. Small groups share a vector."""
    return LANEWISE if groups > 1 and outputs < lanes and inputs <= lanes else DENSE


class Sweep(NamedTuple):
    """A window's way over `source`, or with `transposed` the way back from its output."""

    variant: Product
    source: View
    target: View
    window: Window
    groups: int
    transposed: bool

    @property
    def inputs(self) -> int:
        """The source's channels in each group."""
        return self.source.shape[3] // self.groups

    @property
    def outputs(self) -> int:
        """The target's channels in each group."""
        return self.target.shape[3] // self.groups

    @property
    def sections(self) -> tuple[int, int]:
        """How many runs of the target's channels are computed apart, and the length of each."""
        count = self.groups if self.variant.kind == DENSE else 1
        return count, self.target.shape[3] // count

    @property
    def panel(self) -> int:
        """How many of the target's channels one product gives."""
        return evened(self.outputs, self.variant.widest * self.variant.lanes, self.variant.lanes)

    @property
    def padded_section(self) -> int:
        """A section's length, rounded up to whole panels."""
        return parts_of(self.sections[1], self.panel) * self.panel

    @property
    def nanoseconds(self) -> float:
        """A rough guess at the time on one thread."""
        pixels = math.prod((self.source if self.transposed else self.target).shape[:3])
        products = pixels * self.sections[0] * self.padded_section * self.inputs * self.window.taps
        moved = math.prod(self.source.shape) + math.prod(self.target.shape)
        return (0.01 * products + 0.1 * moved) * self.variant.dtype.itemsize / 4

    def walks(self) -> tuple[View, Walk, Walk]:
        """The source, without pixels that a window of one tap skips, and the walks over that."""
        shape, strides, walks = list(self.source.shape), list(self.source.strides), []
        for index, axis in enumerate(self.window, 1):
            walk = Walk.of(axis, self.transposed, self.target.shape[index])
            if walk.span == 1 and walk.origin == 0 and 1 in (index, strides[3]):
                shape[index] = parts_of(shape[index], walk.step)
                strides[index] *= walk.step
                walk = walk._replace(step=1)
            walks.append(walk)
        return View(*(tuple(one) for one in (shape, strides))), *walks  # type: ignore[return-value, arg-type]

    def planes_for(self, channels: int) -> int:
        """The most planes of the source that so many of a section's channels need."""
        if self.variant.kind != DENSE and (self.inputs, self.outputs) != (1, 1):
            groups = min(channels // self.outputs + 2, self.groups)
            return parts_of(groups * self.inputs, self.variant.lanes)
        return parts_of(self.inputs if self.variant.kind == DENSE else channels, self.variant.lanes)

    @property
    def is_compact(self) -> bool:
        """Whether the source has so few channels that it is read with `read_compact`."""
        view = self.walks()[0]
        is_whole = view.strides[3] != 1 or view.strides[2] == self.inputs
        return self.variant.kind == DENSE and is_whole and self.inputs <= 8

    def source_fields(self, tile: tuple[int, ...], planes: int) -> dict[str, Any]:
        """The `SOURCE` fields for a tile of so many images, and rows and columns of cells."""
        view, *walks = self.walks()
        rows, columns = (
            (n - 1) * walk.step + walk.span for n, walk in zip(tile[1:3], walks, strict=True)
        )
        pitches = pitches_for((tile[0], rows, columns), self.variant.lanes)
        if self.is_compact:
            pitches = View.of((tile[0], rows, columns, self.inputs), view.strides[3] != 1).strides
        return {
            "source_view": view,
            "pitches": pitches,
            "planes": planes,
            "source_size": tile[0] * pitches[0] if self.is_compact else planes * pitches[3],
            "is_compact": self.is_compact,
            "step": [walk.step for walk in walks],
            "origin": [walk.origin for walk in walks],
            "span": [walk.span for walk in walks],
            "inputs": self.inputs,
            "outputs": self.outputs,
            "fill": -math.inf if self.variant.kind == MAXIMUM else 0,
        }

    def in_place(self) -> dict[str, Any]:
        """What changes in the `SOURCE` fields if an NHWC source is not copied."""
        pitches = *self.walks()[0].strides[:3], self.variant.lanes
        return {"pitches": pitches, "planes": 0, "source_size": 0, "is_compact": False}

    def taps_of(
        self, down: list[tuple[int, int]], across: list[tuple[int, int]], pitches: Four
    ) -> Array:
        """For a phase of each walk, a row for each tap: its offset in blocks, and its number."""
        width = self.window.across.taps
        taps = [
            (y * pitches[1] + x * pitches[2], i * width + j) for i, y in down for j, x in across
        ]
        return np.array(taps, np.int64).reshape(-1, 2)

    def channel_offsets(self, count: int, plane: int, is_compact: bool = False) -> Array:
        """Where `operand` has the first `count` input channels of a group."""
        lanes = self.variant.lanes if self.variant.kind == DENSE and not is_compact else 1
        return np.arange(count) // lanes * plane + np.arange(count) % lanes

    @property
    def spread_planes(self) -> int:
        """How many planes `operand` needs besides those that were read."""
        plain = self.variant.kind == DENSE or (self.inputs, self.outputs) == (1, 1)
        return 0 if plain else self.inputs


@inlined
def read_source(job: Any, blocks: Any, corner: Four, size: Four, variant: Any) -> None:
    """Read what a tile of cells needs. The channels of `corner` and `size` are the source's."""
    down, across = job.step[0], job.step[1]
    start = (
        corner[0],
        corner[1] * down + job.origin[0],
        corner[2] * across + job.origin[1],
        corner[3],
    )
    reach = (
        size[0],
        (size[1] - 1) * down + job.span[0],
        (size[2] - 1) * across + job.span[1],
        size[3],
    )
    source, view, pitches = pointer(job.source, variant.dtype), job.source_view, four(job.pitches)
    if job.is_compact:
        read_compact(source, view, start, reach, blocks, pitches)
    else:
        read_padded(source, view, start, reach, blocks, pitches, job.fill, variant.vectors)


@inlined
def cell_pitches(job: Any) -> Four:
    """The strides from cell to cell in the source's blocks."""
    return job.pitches[0], job.pitches[1] * job.step[0], job.pitches[2] * job.step[1], 0


@inlined
def groups_of(job: Any, first: int, count: int) -> tuple[int, int]:
    """The first of the source's channels that some of the target's depend on, and how many."""
    begin, end = first // job.outputs, (first + count - 1) // job.outputs + 1
    return begin * job.inputs, (end - begin) * job.inputs


@fragment
def _picked(source: Pointer, indices: Value, others: Value) -> Value:
    """The lanes at `source` that `indices` name; `others` for those that are out of range."""
    lanes = indices.lanes or 1
    chosen = permute(source.load(lanes), indices & lanes - 1)
    return where((indices >= 0) & (indices < lanes), chosen, others)


@kernel
def operand(job: Any, blocks: Any, read: int, first: int, count: int, variant: Any) -> Any:
    """The source of a product that is not `DENSE`, for `count` channels from `first` on.

    That is a plane for each input of a group, in which every lane has its own group's channel.
    `blocks` starts at channel `read`, and has room for `spread_planes` after its `planes`.
    """
    plane, inputs, outputs = job.pitches[3], job.inputs, job.outputs
    if inputs == outputs == 1:
        return blocks + (first - read) // variant.lanes * plane
    spread, starts = blocks + job.planes * plane, local(np.int32, variant.lanes)
    for lane in range(variant.lanes):
        starts[lane] = (first + min(lane, count - 1)) // outputs * inputs - read
    for member in range(inputs):
        target = spread + member * plane
        lowest = (starts[0] + member) // variant.lanes
        for block in range(lowest, (starts[variant.lanes - 1] + member) // variant.lanes + 1):
            indices = load(starts, variant.lanes) + (member - block * variant.lanes)
            for at in range(0, plane, variant.lanes):
                source = blocks + block * plane + at
                others = load(source if block == lowest else target + at, variant.lanes)
                store(target + at, _picked(source, indices, others))
    return spread
