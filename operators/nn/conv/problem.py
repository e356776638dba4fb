"""What a convolution, a pooling or an input's gradient has to compute, whatever the algorithm.

Each is a sum, or a maximum, over taps of a *source* array, for each pixel of a *target* array.
Forward, the source is the layer's input. For the input's gradient the problem is *transposed*: the
source is the output's gradient, and the target the input's.

A *cell* is the part of the target that one step of the window gives. Forward, that is one pixel.
Transposed, it is stride by stride pixels, each of which is a *phase* with taps of its own. With 3
taps, a stride of 2 and a padding of 1, along one axis:

    dx[2i]     = w[1] dy[i]                       phase 0
    dx[2i + 1] = w[2] dy[i] + w[0] dy[i + 1]      phase 1
"""

import math
from typing import NamedTuple

from dalilite._jit import align_up, ceil_div

from ..kernels.maps import View
from ..kernels.microkernel import DENSE, LANEWISE, MicroKernel
from ..kernels.tiles import NHWC, even_part
from ..kernels.window import Axis, Window


class Tap(NamedTuple):
    """A tap along one axis: its number in the filter, and its pixel's distance from the origin."""

    number: int
    distance: int


Phase = tuple[Tap, ...]


class AxisWalk(NamedTuple):
    """Which source pixels each cell reads, along one axis.

    Cell ``i`` reads `span` pixels from ``origin + i * step`` on. Some may be padding.

    Attributes:
        phases: The taps for each target pixel of a cell.
    """

    step: int
    origin: int
    span: int
    phases: tuple[Phase, ...]

    @classmethod
    def of(cls, axis: Axis, transposed: bool, target_size: int) -> "AxisWalk":
        """The walk of a window's axis."""
        # Until the origin is known, distances count from the cell's own source pixel.
        forward = [Tap(number, number * axis.dilation - axis.before) for number in range(axis.taps)]
        phases = [forward]
        if transposed:
            phases = [[] for _ in range(min(axis.stride, target_size))]
            for number, distance in forward:
                cells_ahead, phase = divmod(distance, axis.stride)
                if phase < target_size:
                    phases[phase].append(Tap(number, -cells_ahead))
        distances = [tap.distance for taps in phases for tap in taps] or [0]
        origin = min(distances)
        return cls(
            step=1 if transposed else axis.stride,
            origin=origin,
            span=max(distances) - origin + 1,
            phases=tuple(
                tuple(Tap(number, distance - origin) for number, distance in taps)
                for taps in phases
            ),
        )

    def reach(self, cells: int) -> int:
        """How many source pixels some neighbouring cells read together."""
        return (cells - 1) * self.step + self.span


class Walk(NamedTuple):
    """The source as the cells see it, and their walks along its height and its width."""

    source: View
    h: AxisWalk
    w: AxisWalk

    @property
    def phases(self) -> int:
        """The target pixels of a cell."""
        return len(self.h.phases) * len(self.w.phases)

    @property
    def step_area(self) -> int:
        """The source pixels for each cell."""
        return self.h.step * self.w.step

    def reach(self, cells: NHWC) -> NHWC:
        """The size of the source's box that a box of cells reads."""
        return cells._replace(h=self.h.reach(cells.h), w=self.w.reach(cells.w))

    def pixels(self, cells: NHWC) -> NHWC:
        """The size of the target's box that a box of cells gives."""
        return cells._replace(h=cells.h * len(self.h.phases), w=cells.w * len(self.w.phases))


def kind_for(groups: int, inputs: int, outputs: int, lanes: int) -> int:
    """The kind of micro-kernel for groups of this many channels. Small groups share a vector."""
    return LANEWISE if groups > 1 and outputs < lanes and inputs <= lanes else DENSE


class ConvProblem(NamedTuple):
    """The shapes and the options of one pass of a layer. Plans are cached by this.

    The target's channels form *sections*, each of which is a GEMM of its own: one for each group if
    the kind is `DENSE`, and otherwise one for all. A section is computed in *panels*, each as many
    channels as the micro-kernel takes at once.
    """

    microkernel: MicroKernel
    source: View
    target: View
    window: Window
    groups: int
    transposed: bool

    @property
    def is_dense(self) -> bool:
        """Whether the micro-kernel's kind is `DENSE`."""
        return self.microkernel.kind == DENSE

    @property
    def is_depthwise(self) -> bool:
        """Whether each channel of the target depends on the same channel of the source alone."""
        return not self.is_dense and self.inputs == self.outputs == 1

    @property
    def is_pointwise(self) -> bool:
        """Whether each pixel of the target depends on the same pixel of the source alone."""
        return all((axis.taps, axis.stride, axis.before) == (1, 1, 0) for axis in self.window)

    @property
    def lanes(self) -> int:
        """The elements of a vector."""
        return self.microkernel.lanes

    @property
    def itemsize(self) -> int:
        """The bytes of an element."""
        return self.microkernel.dtype.itemsize

    @property
    def inputs(self) -> int:
        """The source's channels in each group."""
        return self.source.shape.c // self.groups

    @property
    def outputs(self) -> int:
        """The target's channels in each group."""
        return self.target.shape.c // self.groups

    @property
    def sections(self) -> int:
        """How many sections there are."""
        return self.groups if self.is_dense else 1

    @property
    def section_channels(self) -> int:
        """The target's channels in each section."""
        return self.target.shape.c // self.sections

    @property
    def panel_channels(self) -> int:
        """The target's channels in a panel: whole vectors."""
        return even_part(self.outputs, self.microkernel.nr, unit=self.lanes)

    @property
    def padded_section(self) -> int:
        """A section's channels, rounded up to whole panels."""
        return align_up(self.section_channels, self.panel_channels)

    @property
    def cells(self) -> NHWC:
        """The target's shape, counted in cells, with each section padded."""
        walk = self.walk()
        shape = self.target.shape
        rows = ceil_div(shape.h, len(walk.h.phases))
        columns = ceil_div(shape.w, len(walk.w.phases))
        return NHWC(shape.n, rows, columns, self.sections * self.padded_section)

    @property
    def reads_padding(self) -> bool:
        """Whether any cell has a tap outside the source."""
        source, h, w = self.walk()
        cells = self.cells
        return (
            min(h.origin, w.origin) < 0
            or h.origin + h.reach(cells.h) > source.shape.h
            or w.origin + w.reach(cells.w) > source.shape.w
        )

    @property
    def nanoseconds(self) -> float:
        """A rough guess at the time on one thread."""
        windows = (self.source if self.transposed else self.target).shape.pixels
        products = windows * self.sections * self.padded_section * self.inputs * self.window.taps
        moved = math.prod(self.source.shape) + math.prod(self.target.shape)
        return (0.01 * products + 0.1 * moved) * self.itemsize / 4

    def walk(self) -> Walk:
        """How the cells go over the source.

        A strided window of one tap skips pixels. The walk's source leaves those out, and has
        longer strides, so that they are never packed.
        """
        shape, strides = self.source
        h = AxisWalk.of(self.window.h, self.transposed, self.target.shape.h)
        w = AxisWalk.of(self.window.w, self.transposed, self.target.shape.w)
        if h.span == 1 and h.origin == 0:
            shape = shape._replace(h=ceil_div(shape.h, h.step))
            strides = strides._replace(h=strides.h * h.step)
            h = h._replace(step=1)
        # The transposition of a planar source can skip only every other column.
        can_skip_columns = w.step == 2 or not self.source.is_planar
        if w.span == 1 and w.origin == 0 and can_skip_columns:
            shape = shape._replace(w=ceil_div(shape.w, w.step))
            strides = strides._replace(w=strides.w * w.step)
            w = w._replace(step=1)
        return Walk(View(shape, strides), h, w)
