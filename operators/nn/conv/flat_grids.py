"""Flat grids: how depthwise problems in NCHW keep pixels in the lanes, with no transposition.

A *flat grid* has a value for each cell of one channel, row after row with no gap. Vectors run along
it and across the ends of rows, so that no lane is idle however narrow the image is. Source and
target have grids of one width, and a tap is then a *shift* by whole rows and columns.

With a stride of 2, a cell stands for 2x2 pixels: of the source forward, and of the target for the
input's gradient. That side then has four grids, its *parts*, each with one pixel of each cell:

    a b a b a b
    c d c d c d     is     a a a     b b b     c c c     d d d

A job copies a *band* of rows of a few channels to grids in the first cache, with rows of padding
above and below. Columns of padding do not exist. A shift that leaves its row reads the neighbouring
row, and the kernels mask those lanes.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.batches.memory import ALIGNMENT
from dalilite._jit import (
    ADDRESS,
    JobRecord,
    Pointer,
    Ptr,
    Record,
    Value,
    Variant,
    align_up,
    ceil_div,
    fragment,
    inlined,
)
from dalilite._jit.machine import address, barrier, copy, pointer, prefetch
from dalilite._jit.target import IS_WIDE
from dalilite._jit.values import constant
from dalilite._jit.vector import deinterleave, interleave, store_first

from ..kernels.blocks import prefetch_elements
from ..kernels.epilogue import EPILOGUE_FIELDS, stream
from ..kernels.launch import Fields
from ..kernels.microkernel import identity, load_or_identity
from ..kernels.tiles import NHWC, NHWC_FIELD, TILING_FIELD, Tiling, even_part, stretch_elements
from .problem import AxisWalk, ConvProblem

_BAND_ELEMENTS = 3000
"""About how many the grids of a band have, of the source or the target: whichever are larger."""

_LEAST_CELLS = 40
_LEAST_STRIDED_CELLS = 65
"""Starting on a channel with fewer cells takes longer than transposing it."""

_MOST_TAPS = 7

TARGET_PREFETCH_DISTANCE = 512
"""In elements."""

OVERRUN_VECTORS = 8
"""How far the last register tile may read past the end of a grid, for lanes that it discards."""

GRID_FIELDS = [
    *EPILOGUE_FIELDS,  # There is no addend.
    ("source", ADDRESS),
    ("source_shape", NHWC_FIELD),
    ("target_shape", NHWC_FIELD),
    ("tiling", TILING_FIELD),  # Its n counts images, its h rows of cells, and its c channels.
    ("band_rows", "i8"),
    ("band_channels", "i8"),
    ("width", "i8"),
    ("grid_pitch", "i8"),  # From one grid to the next. A channel has its parts in row-major order.
    ("cell_columns", ADDRESS),  # For each cell of a band, its column, as an integer of its size.
]
"""The first fields of a job that works on flat grids."""


class GridTap(NamedTuple):
    """Along one axis, tap `number` of cell i reads cell ``i + shift`` of the source's `part`."""

    number: int
    part: int
    shift: int


class GridAxis(NamedTuple):
    """An `AxisWalk`, in terms of grids.

    Attributes:
        phases: The taps for each part of the target.
    """

    source_parts: int
    phases: tuple[tuple[GridTap, ...], ...]

    @classmethod
    def of(cls, walk: AxisWalk) -> "GridAxis":
        """The same walk."""

        def on_grid(number: int, distance: int) -> GridTap:
            shift, part = divmod(walk.origin + distance, walk.step)
            return GridTap(number, part, shift)

        return cls(walk.step, tuple(tuple(on_grid(*tap) for tap in one) for one in walk.phases))

    @property
    def target_parts(self) -> int:
        """How many parts the target has along this axis."""
        return len(self.phases)

    @property
    def least_shift(self) -> int:
        """Of any tap."""
        return min((tap.shift for taps in self.phases for tap in taps), default=0)

    @property
    def halo(self) -> int:
        """How far the largest shift is from the least."""
        largest = max((tap.shift for taps in self.phases for tap in taps), default=0)
        return largest - self.least_shift


class GridVariant(NamedTuple):
    """The variant of a kernel that works on flat grids. It has the whole geometry of the window."""

    dtype: np.dtype[Any]
    lanes: int
    kind: int
    h: GridAxis
    w: GridAxis
    filter_rows: int
    filter_columns: int

    @classmethod
    @functools.lru_cache(512)
    def of(cls, problem: ConvProblem) -> "GridVariant | None":
        """The variant for a problem, or None if flat grids do not suit it."""
        if not (problem.is_depthwise and problem.source.is_planar and problem.target.is_planar):
            return None
        if any(axis.taps > _MOST_TAPS or axis.stride > 2 for axis in problem.window):
            return None
        window = problem.window
        least_cells = _LEAST_STRIDED_CELLS if window.w.stride > 1 else _LEAST_CELLS
        # A window that covers half of the map would mostly multiply padding.
        if problem.cells.h * problem.cells.w < max(least_cells, 2 * window.taps):
            return None
        h = GridAxis.of(AxisWalk.of(window.h, problem.transposed, problem.target.shape.h))
        w = GridAxis.of(AxisWalk.of(window.w, problem.transposed, problem.target.shape.w))
        # Shifts along a row are made from two neighbouring vectors.
        if max(w.halo, abs(w.least_shift)) > problem.lanes or h.halo > 2 * _MOST_TAPS:
            return None
        microkernel = problem.microkernel
        return cls(
            microkernel.dtype,
            microkernel.lanes,
            microkernel.kind,
            h,
            w,
            window.h.taps,
            window.w.taps,
        )

    @property
    def source_parts(self) -> int:
        """How many grids one channel of the source has."""
        return self.h.source_parts * self.w.source_parts

    @property
    def target_parts(self) -> int:
        """How many grids one channel of the target has."""
        return self.h.target_parts * self.w.target_parts

    @property
    def integer_dtype(self) -> np.dtype[Any]:
        """The integers of which a vector has as many as it has floats."""
        return np.dtype(f"i{self.dtype.itemsize}")


class GridPlan(NamedTuple):
    """The `GRID_FIELDS` that depend only on the shape, but for `cell_columns`."""

    source_shape: NHWC
    target_shape: NHWC
    tiling: Tiling
    band_rows: int
    band_channels: int
    width: int
    grid_pitch: int

    @classmethod
    def of(cls, problem: ConvProblem, variant: GridVariant, most_channels: int) -> "GridPlan":
        """A plan that does not depend on the threads, with at most `most_channels` in a tile."""
        whole = problem.cells._replace(w=1, c=problem.groups)
        width = max(problem.cells.w, ceil_div(problem.source.shape.w, variant.w.source_parts))
        row_elements = width * max(variant.source_parts, variant.target_parts)
        band_rows = even_part(whole.h, max(_BAND_ELEMENTS // row_elements, 4 * variant.h.halo))
        # A vector before a grid's cells, and two of padding after them, which start unaligned.
        grid_pitch = align_up((band_rows + variant.h.halo) * width, variant.lanes)
        grid_pitch += 4 * variant.lanes
        channel_elements = grid_pitch * max(variant.source_parts, variant.target_parts)
        band_channels = even_part(whole.c, min(_BAND_ELEMENTS // channel_elements, most_channels))

        # A tile is one long stretch of memory: some bands, or else channels, or else images.
        plane_bands = ceil_div(whole.h, band_rows)
        elements = whole.n * whole.c * whole.h * row_elements
        bands = stretch_elements(elements) // (band_channels * band_rows * row_elements)
        rows = even_part(whole.h, bands * band_rows, unit=band_rows)
        channels = min(bands // plane_bands * band_channels, most_channels)
        channels = even_part(whole.c, channels, unit=band_channels)
        images = even_part(whole.n, bands // (plane_bands * (channels // band_channels)))
        return cls(
            source_shape=problem.source.shape,
            target_shape=problem.target.shape,
            tiling=Tiling(whole, NHWC(images, rows, 1, channels)),
            band_rows=band_rows,
            band_channels=band_channels,
            width=width,
            grid_pitch=grid_pitch,
        )

    def fields(self, variant: GridVariant) -> Fields:
        """All `GRID_FIELDS` that depend only on the shape."""
        cells = np.arange(
            self.grid_pitch + OVERRUN_VECTORS * variant.lanes, dtype=variant.integer_dtype
        )
        return self._asdict() | {"cell_columns": cells % self.width}

    def grid_bytes(self, variant: GridVariant, parts: int) -> int:
        """The scratch for a band, with `parts` grids for each channel."""
        return self.band_channels * parts * self.grid_pitch * variant.dtype.itemsize


class Band(NamedTuple):
    """Some rows of cells, of some channels of one image."""

    image: int
    first_channel: int
    channels: int
    top: int
    rows: int


class Planes(NamedTuple):
    """A band's channels in an NCHW array."""

    start: Ptr
    channels: int
    height: int
    width: int


class Grids(NamedTuple):
    """A band's grids in scratch. `start` is the first cell of the first, after its margin."""

    start: Ptr
    pitch: int
    width: int


@inlined
def planes_of(array: int, shape: Record, band: Band, variant: Variant) -> Planes:
    """A band's channels in the NCHW array at an address."""
    first_plane = band.image * shape.c + band.first_channel
    start = pointer(array, variant.dtype) + first_plane * shape.h * shape.w
    return Planes(start, band.channels, shape.h, shape.w)


@inlined
def grids_in(job: JobRecord, scratch: Ptr, variant: Variant) -> Grids:
    """The grids in an area of `GridPlan.grid_bytes`."""
    return Grids(scratch + variant.lanes, job.grid_pitch, job.width)


# LLVM would unroll the short loops below at a cost that they never repay. A barrier prevents that.


@fragment
def _pad_vector(grid: Pointer, grid_pitch: Value, parts: int, variant: GridVariant) -> None:
    padding = constant(identity(variant.kind), variant.dtype, variant.lanes)
    for part in range(parts):
        (grid + grid_pitch * part).store(padding)
    barrier([])


@fragment
def _pack_chunk(
    grid: Pointer,
    grid_pitch: Value,
    pixels: Pointer,
    count: Value,
    parts: int,
    variant: GridVariant,
) -> None:
    """Deal at most `count` pixels of a row out to one vector of each part. Padding follows them."""
    chunk = load_or_identity(pixels, count, variant.lanes * parts, variant.kind)
    for part, vector in enumerate(deinterleave(chunk, parts)):
        (grid + grid_pitch * part).store(vector)
    barrier([])


@inlined
def _pack_stretch(
    grid: Ptr, grid_pitch: int, cells: int, pixels: Ptr, count: int, w: Variant, variant: Variant
) -> None:
    """Fill `cells` cells of each part along a row, from `count` pixels and then with padding."""
    chunk = variant.lanes * w.source_parts
    cell = 0
    # A loop of its own, since with a constant count LLVM drops the masks.
    while cell < cells and count >= chunk:
        _pack_chunk(grid + cell, grid_pitch, pixels, chunk, w.source_parts, variant)
        cell += variant.lanes
        pixels += chunk
        count -= chunk
    while cell < cells:
        _pack_chunk(grid + cell, grid_pitch, pixels, count, w.source_parts, variant)
        cell += variant.lanes
        count = 0


@inlined
def _row_and_part(y: int, parts: int) -> tuple[int, int]:
    """``divmod(y, parts)`` for 1 or 2 parts, without the steps that a negative `y` would need."""
    return y >> (parts - 1), y & (parts - 1)


@inlined
def pack_grids(
    grids: Grids, planes: Planes, top: int, rows: int, h: Variant, w: Variant, variant: Variant
) -> Ptr:
    """Fill grids with `rows` rows from `top` on, and two vectors of padding after them.

    `h` and `w` are the `GridAxis` that say how many parts the planes have.

    Returns:
        The first pixel after those that were read, where the next band goes on.
    """
    fills_rows = planes.width == grids.width * w.source_parts
    adjoins = fills_rows and h.source_parts == w.source_parts == 1
    part_row_pitch = w.source_parts * grids.pitch
    # The rows of pixels that exist, counted from that of the grids' first cell.
    origin = top * h.source_parts
    first = min(max(-origin, 0), rows * h.source_parts)
    end = max(min(planes.height - origin, rows * h.source_parts), first)
    first_cell = first // h.source_parts * grids.width
    grid = grids.start
    pixels = planes.start + origin * planes.width
    for channel in range(planes.channels):
        # Where no padding follows a row, its last load may go on into later rows, without a mask.
        readable = ((planes.channels - channel) * planes.height - origin) * planes.width
        # Whole vectors are stored, and spill over what follows. That is therefore stored later.
        for row_part in range(h.source_parts):
            own = grid + row_part * part_row_pitch
            for cell in range(0, first_cell, variant.lanes):
                _pad_vector(own + cell, grids.pitch, w.source_parts, variant)
        if adjoins:
            cells = (end - first) * grids.width
            count = readable - first_cell
            _pack_stretch(grid + first_cell, 0, cells, pixels + first_cell, count, w, variant)
        else:
            for y in range(first, end):
                row, row_part = _row_and_part(y, h.source_parts)
                own = grid + row_part * part_row_pitch + row * grids.width
                source = pixels + y * planes.width
                count = readable - y * planes.width if fills_rows else planes.width
                _pack_stretch(own, grids.pitch, grids.width, source, count, w, variant)
        for row_part in range(h.source_parts):
            own = grid + row_part * part_row_pitch
            end_cell = ceil_div(end - row_part, h.source_parts) * grids.width
            for cell in range(end_cell, rows * grids.width + 2 * variant.lanes, variant.lanes):
                _pad_vector(own + cell, grids.pitch, w.source_parts, variant)
        pixels += planes.height * planes.width
        grid += h.source_parts * part_row_pitch
    return pixels + (end - planes.height) * planes.width


@fragment
def prefetch_cells(pixels: Pointer, first: Value, cells: int, parts: int) -> None:
    """Prefetch the pixels of `cells` cells, from cell `first` on, each of which has `parts`."""
    prefetch_elements(pixels + first * parts, cells * parts)


@inlined
def pack_source(job: JobRecord, grids: Grids, band: Band, variant: Variant) -> Ptr:
    """`pack_grids` for what a band reads. Row 0 is the band's first, moved by the least shift."""
    planes = planes_of(job.source, job.source_shape, band, variant)
    top = band.top + variant.h.least_shift
    rows = band.rows + variant.h.halo
    return pack_grids(grids, planes, top, rows, variant.h, variant.w, variant)


@fragment
def _unpack_chunk(
    pixels: Pointer, grid: Pointer, grid_pitch: Value, count: Value, variant: GridVariant
) -> None:
    """Merge one vector of each part of a row, and write at most `count` pixels."""
    parts = range(variant.w.target_parts)
    vectors = [(grid + grid_pitch * part).load(variant.lanes) for part in parts]
    store_first(pixels, interleave(vectors), count)
    for part in parts:
        prefetch(pixels + TARGET_PREFETCH_DISTANCE + part * variant.lanes)
    barrier([])


@inlined
def unpack_rows(
    pixels: Ptr, rows: int, width: int, room: int, grids: Grids, variant: Variant
) -> None:
    """Write `rows` adjoining rows of `width` pixels from the grids of one channel.

    Up to `room` pixels may be overwritten.
    """
    chunk = variant.lanes * variant.w.target_parts
    # Where masks are slow, a row's last chunk is stored whole, and spills into the next rows. The
    # chunks go from right to left and from top to bottom, so that those rows' pixels come later.
    for number in range(ceil_div(width, chunk) - 1, -1, -1):
        x = number * chunk
        for y in range(rows):
            cell_row, row_part = _row_and_part(y, variant.h.target_parts)
            grid = grids.start + row_part * variant.w.target_parts * grids.pitch
            grid += cell_row * grids.width + number * variant.lanes
            count = width - x if IS_WIDE else room - y * width - x
            _unpack_chunk(pixels + y * width + x, grid, grids.pitch, count, variant)


@fragment
def _stream_vector(target: Pointer, source: Pointer, variant: GridVariant) -> None:
    stream(target, source.load(variant.lanes))
    barrier([])


@inlined
def stream_copy(target: Ptr, source: Ptr, count: int, variant: Variant) -> None:
    """Copy elements, and stream all cache lines that they cover in full."""
    line = ALIGNMENT // variant.dtype.itemsize
    head = min(-address(target) % ALIGNMENT // variant.dtype.itemsize, count)
    tail_start = count - (count - head) % line
    copy(target, source, head)
    for offset in range(head, tail_start, variant.lanes):
        _stream_vector(target + offset, source + offset, variant)
    copy(target + tail_start, source + tail_start, count - tail_start)
