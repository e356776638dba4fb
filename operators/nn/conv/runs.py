"""Going through a depthwise problem in *runs* of neighbouring cells, which share their loads.

Vectors hold channels. A run is a few cells of one row, with an accumulator for each of their target
pixels. For each row of the filter it loads each source pixel once, and uses it for all taps that
see it. With 3 taps, 7 cells take 9 loads for 21 multiply-adds.

There is so little arithmetic that memory sets the pace. NHWC is therefore read in place, a *band*
of rows at a time, while the next band is prefetched. Padding is never written: a run skips filter
rows that lie outside the source, and reads pixels outside a row from one vector of padding.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from dalilite._jit import (
    ADDRESS,
    IntPtr,
    JobRecord,
    Pointer,
    PoolKernel,
    Ptr,
    Value,
    Variant,
    ceil_div,
    fragment,
    inlined,
)
from dalilite._jit.machine import choose_pointer, local, pointer, read_ahead
from dalilite._jit.target import IS_WIDE
from dalilite._jit.vector import load_first

from ..kernels.blocks import Blocks, fill_vector
from ..kernels.launch import Fields, Launch
from ..kernels.microkernel import ENTRY
from ..kernels.tiles import NHWC, Box, Vectors, balanced_tiling, nhwc, offset_at
from .filters import FilterLayout
from .job import CONVOLUTION_FIELDS
from .problem import ConvProblem, Phase
from .source import SourcePlan, read_source
from .target import TargetPlan

RUN_FIELDS = [
    *CONVOLUTION_FIELDS,
    ("phases_h", "i8"),  # 1 or 2.
    ("filter_rows", ADDRESS),  # For each phase in turn, an entry for each of its filter rows.
    ("phase_starts", ADDRESS),  # The entry where each phase starts, and the last one ends.
    ("band_rows", "i8"),
]
"""The first fields of a job that goes through runs."""

# The two words of an entry in `filter_rows`.
_DISTANCE = 0
_WEIGHT_OFFSET = 1

# About how many vectors make a tile that is read in place, one that is packed, and a band.
_IN_PLACE_TILE_VECTORS = 1 << 18
_PACKED_TILE_VECTORS = 3000
_BAND_VECTORS = 1536

_MOST_BAND_ROWS = 8
_MOST_TAPS = 7
_ENDLESS = 1 << 40


class SourceRow(NamedTuple):
    """The source pixels that a run reads, within row 0 of their image.

    Attributes:
        first_x: The column of the pixel at `start`. It is negative in the padding.
        width: The columns that exist.
        padding: One vector of the padding's value.
        channels: How many lanes exist; perhaps more than a vector has.
    """

    start: Ptr
    pixel_pitch: int
    first_x: int
    width: int
    padding: Ptr
    channels: int


class FilterRows(NamedTuple):
    """The rows of the filter that one row of the target uses.

    Attributes:
        entries: For each of `length` rows, its `_DISTANCE` from `origin` and its `_WEIGHT_OFFSET`.
        top: The source's first row that exists, as `bottom` is the one after its last.
        row_pitch: That of the source.
    """

    entries: IntPtr
    length: int
    origin: int
    top: int
    bottom: int
    row_pitch: int


class TargetRun(NamedTuple):
    """The target pixels of a run.

    Attributes:
        pixels_left: How many lie from `start` to the end of the row.
        repeated_cells: A row's last run moves left until it fits, and so repeats this many cells.
        first_channel: The channel of lane 0.
    """

    start: Ptr
    pixel_pitch: int
    pixels_left: int
    repeated_cells: int
    first_channel: int


class Use(NamedTuple):
    """A target pixel of a run that needs some source vector, and the tap between the two."""

    pixel: int
    tap: int


def _run_cells(row_cells: int, phases: int) -> int:
    """The cells of a run. Each choice is compiled apart, and maps tend to be 7 or 8 times 2**n."""
    accumulators = 16 if IS_WIDE else 8
    choices = [cells for cells in (16, 14, 8, 7, 4) if cells * phases <= accumulators]
    fitting = [cells for cells in choices if cells <= row_cells] or choices[-1:]
    # Starting on a run takes about as long as three more cells.
    return min(fitting, key=lambda cells: ceil_div(row_cells, cells) * (cells + 3))


class RunVariant(NamedTuple):
    """The variant of a kernel that goes through runs of `cells` cells.

    Attributes:
        step: That of the `AxisWalk` along a row, as `phases` are.
        overhang: How many source pixels at either end of a run may lie outside the row.
        prefetch_lines: A run's share of the cache lines of the source's next band.
    """

    dtype: np.dtype[Any]
    lanes: int
    kind: int
    cells: int
    step: int
    phases: tuple[Phase, ...]
    overhang: int
    prefetch_lines: int

    @classmethod
    @functools.lru_cache(512)
    def of(cls, problem: ConvProblem) -> "RunVariant | None":
        """The variant for a problem, or None if that is better left to the general algorithm."""
        walk = problem.walk()
        is_usual = all(
            1 < axis.taps <= _MOST_TAPS and axis.stride <= 2 and axis.dilation == 1
            for axis in problem.window
        )
        if not (problem.is_depthwise and is_usual):
            return None
        cells = _run_cells(problem.cells.w, len(walk.w.phases))
        overhang = walk.w.span // 2
        left_padding = -walk.w.origin
        right_padding = walk.w.origin + walk.w.reach(problem.cells.w) - walk.source.shape.w
        if problem.cells.w < cells or max(left_padding, right_padding) > overhang:
            return None
        source_bytes = cells * walk.step_area * problem.lanes * problem.itemsize
        return cls(
            dtype=problem.microkernel.dtype,
            lanes=problem.lanes,
            kind=problem.microkernel.kind,
            cells=cells,
            step=walk.w.step,
            phases=walk.w.phases,
            overhang=overhang,
            prefetch_lines=ceil_div(source_bytes, 64 * len(walk.h.phases)),
        )

    @property
    def vectors(self) -> Vectors:
        """The variant for the kernels that all runs share."""
        return Vectors(self.dtype, self.lanes)

    @property
    def cell_pixels(self) -> int:
        """The target pixels of a cell, along a row."""
        return len(self.phases)

    @property
    def pixels(self) -> int:
        """The target pixels of a run."""
        return self.cells * self.cell_pixels

    def columns(self, row: SourceRow, row_offset: Value) -> Iterator[tuple[Value, list[Use]]]:
        """Load each source vector of one filter row, from left to right. Give it with its uses."""
        users: dict[int, list[Use]] = {}
        for cell in range(self.cells):
            for phase, taps in enumerate(self.phases):
                pixel = cell * self.cell_pixels + phase
                for tap in taps:
                    column = cell * self.step + tap.distance
                    users.setdefault(column, []).append(Use(pixel, tap.number))
        last = max(users)
        for column in sorted(users):
            place = row.start + row_offset + row.pixel_pitch * column
            x: Any = row.first_x + column
            if column < self.overhang:
                place = choose_pointer(x >= 0, place, row.padding)
            elif column > last - self.overhang:
                place = choose_pointer(x < row.width, place, row.padding)
            yield load_first(place, row.channels, self.lanes), users[column]


@inlined
def filter_row(rows: FilterRows, index: int) -> tuple[bool, int, int]:
    """Whether a filter row meets the source, the offset of that row, and that of its weights."""
    entry = rows.entries + ENTRY * index
    y = rows.origin + entry[_DISTANCE]
    return rows.top <= y < rows.bottom, y * rows.row_pitch, entry[_WEIGHT_OFFSET]


@fragment
def _prefetch_share(
    source: Pointer, target: Pointer, variant: RunVariant
) -> tuple[Pointer, Pointer]:
    """Prefetch one run's share of the next band. Returns where the next run's share starts."""
    line = 64 // variant.dtype.itemsize
    target_lines = ceil_div(variant.pixels * variant.lanes, line)
    for index in range(variant.prefetch_lines):
        read_ahead(source + index * line)
    for index in range(target_lines):
        read_ahead(target + index * line)
    return source + variant.prefetch_lines * line, target + target_lines * line


class _TileSource(NamedTuple):
    """A tile's source, addressed by the rows and columns of the whole image.

    Attributes:
        start: Where row 0 and column 0 of the tile's first image are, or would be.
        top: The first row that may be read, as `left` is the first column.
        bottom: The row after the last that may be read, as `right` is the column after the last.
    """

    start: Ptr
    top: int
    bottom: int
    left: int
    right: int


@inlined
def _open_source(job: JobRecord, source_copy: Ptr, cells: Box, variant: Variant) -> _TileSource:
    pitches = nhwc(job.source_pitches)
    if job.source_planes:
        # A packed source has its padding, so that all of it may be read.
        read_source(job, source_copy, cells, variant)
        top = job.walk_h.origin + cells.corner.h * job.walk_h.step
        left = job.walk_w.origin
        start = source_copy - offset_at(pitches, 0, top, left, 0)
        return _TileSource(start, top, _ENDLESS, left, _ENDLESS)
    start = pointer(job.source, variant.dtype) + cells.corner.n * pitches.n + cells.corner.c
    return _TileSource(start, 0, job.source_view.shape.h, 0, job.source_view.shape.w)


def for_each_run(visit: Callable[..., None]) -> Callable[..., None]:
    """Make the kernel that calls `visit` for each run of a tile, which has whole rows of cells.

    `visit` takes the job, a `SourceRow`, `FilterRows`, the packed weights of the run's channels, a
    `TargetRun` and the variant.
    """

    def visit_tile(
        job: JobRecord,
        cells: Box,
        source_copy: Ptr,
        target: Blocks,
        target_size: NHWC,
        weights: Ptr,
        variant: Variant,
    ) -> None:
        source = _open_source(job, source_copy, cells, variant)
        pitches = nhwc(job.source_pitches)
        padding = local(variant.dtype, variant.lanes)
        fill_vector(padding, job.padding, variant)
        entries = pointer(job.filter_rows, np.int64)
        phase_starts = pointer(job.phase_starts, np.int64)
        # With 1 or 2 phases, target row y is phase `y & phase_bits` of cell `y >> phase_bits`.
        phase_bits = job.phases_h - 1
        step_h = job.walk_h.step
        tile_origin_y = job.walk_h.origin + cells.corner.h * step_h
        origin_x = job.walk_w.origin
        band_rows = job.band_rows
        bands = ceil_div(target_size.h, band_rows)

        for band in range(cells.size.n * bands):
            n, band_in_image = divmod(band, bands)
            top = band_in_image * band_rows
            bottom = min(top + band_rows, target_size.h)
            image = source.start + n * pitches.n
            first_unread_y = tile_origin_y + ((bottom - 1) >> phase_bits) * step_h + job.walk_h.span
            next_source = image + min(first_unread_y, source.bottom) * pitches.h
            next_target = target.start + offset_at(target.pitches, n, bottom, 0, 0)
            if job.streams:  # The target must stay out of the cache.
                next_target = next_source

            for first_new_cell in range(0, cells.size.w, variant.cells):
                first_cell = min(first_new_cell, cells.size.w - variant.cells)
                source_x = origin_x + first_cell * variant.step
                target_x = first_cell * variant.cell_pixels

                for plane in range(ceil_div(cells.size.c, variant.lanes)):
                    channels = cells.size.c - plane * variant.lanes
                    first_channel = cells.corner.c + plane * variant.lanes
                    filters = weights + plane * job.weight_pitches.c
                    start = image + offset_at(pitches, 0, 0, source_x, plane)
                    first_x = source_x - source.left

                    for y in range(top, bottom):
                        next_source, next_target = _prefetch_share(
                            next_source, next_target, variant
                        )
                        phase = y & phase_bits
                        rows = FilterRows(
                            entries=entries + ENTRY * phase_starts[phase],
                            length=phase_starts[phase + 1] - phase_starts[phase],
                            origin=tile_origin_y + (y >> phase_bits) * step_h,
                            top=source.top,
                            bottom=source.bottom,
                            row_pitch=pitches.h,
                        )
                        run = TargetRun(
                            start=target.start + offset_at(target.pitches, n, y, target_x, plane),
                            pixel_pitch=target.pitches.w,
                            pixels_left=target_size.w - target_x,
                            repeated_cells=first_new_cell - first_cell,
                            first_channel=first_channel,
                        )
                        # Two calls, since with a constant count of lanes LLVM drops the masks.
                        if channels >= variant.lanes:
                            row = SourceRow(
                                start, pitches.w, first_x, source.right, padding, variant.lanes
                            )
                            visit(job, row, rows, filters, run, variant)
                        else:
                            row = SourceRow(
                                start, pitches.w, first_x, source.right, padding, channels
                            )
                            visit(job, row, rows, filters, run, variant)

    return inlined(visit_tile, suffix=visit.__name__)


def _vectors_per_cell(problem: ConvProblem) -> int:
    """The vectors of a cell in one plane of the source, or of the target if those are more."""
    walk = problem.walk()
    return walk.step_area * walk.phases


def run_tile(problem: ConvProblem, threads: int) -> NHWC:
    """A tile of whole rows of cells. Where a side is NCHW, it has few channels and many rows."""
    whole = problem.cells._replace(c=problem.target.shape.c)
    all_planes = ceil_div(whole.c, problem.lanes)
    per_cell = _vectors_per_cell(problem)
    if problem.source.is_planar or problem.target.is_planar:
        planes = max(_PACKED_TILE_VECTORS // (per_cell * whole.h * whole.w), 1)
        channels = planes * problem.lanes
        cells = 2 * _PACKED_TILE_VECTORS // per_cell // min(planes, all_planes)
    else:
        channels = whole.c
        cells = _IN_PLACE_TILE_VECTORS // (per_cell * all_planes)
    # Each row counts as one pixel, so that no row is cut.
    tiling = balanced_tiling(
        whole._replace(w=1),
        threads,
        pixels=max(cells // whole.w, 2 * problem.walk().h.span),
        channels=channels,
        channel_unit=problem.lanes,
        cuts_channels_first=channels < whole.c,
        least_pixels=2,
    )
    return tiling.tile._replace(w=whole.w)


def run_launch(
    kernel: PoolKernel, problem: ConvProblem, tile: NHWC, jobs_pack: bool, fields: Fields
) -> Launch:
    """The work of a kernel with `RUN_FIELDS`, and further `fields`, on tiles of cells.

    The kernel's scratch has the target's buffer, the source's copy, and the packed weights.
    """
    walk = problem.walk()
    layout = FilterLayout.of(problem)
    if problem.source.is_planar:
        source = SourcePlan.copied(problem, tile, tile.c // problem.lanes)
    else:
        source = SourcePlan.in_place(problem)
    target = TargetPlan.of(problem, walk.pixels(tile))
    filters = layout.fields(tile.c // problem.lanes if jobs_pack else 0)
    filter_row_pitch = problem.window.w.taps * layout.tap_pitch
    entries = [
        (tap.distance, tap.number * filter_row_pitch) for one in walk.h.phases for tap in one
    ]
    planes = ceil_div(problem.target.shape.c, problem.lanes)
    row_vectors = _vectors_per_cell(problem) * tile.w * planes
    band_cells = min(max(_BAND_VECTORS // row_vectors, 1), _MOST_BAND_ROWS)
    return Launch(
        kernel,
        RunVariant.of(problem),
        jobs=fields["tiling"].tiles,
        nanoseconds=problem.nanoseconds,
        scratch=[
            problem.itemsize * target.buffer_elements,
            problem.itemsize * source.source_elements,
            problem.itemsize * filters["weight_buffer_elements"],
        ],
        **source._asdict(),
        **target._asdict(),
        phases_h=len(walk.h.phases),
        filter_rows=np.array(entries, np.int64),
        phase_starts=np.cumsum([0, *map(len, walk.h.phases)]),
        band_rows=band_cells * len(walk.h.phases),
        **filters,
        **fields,
    )
