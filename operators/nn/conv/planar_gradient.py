"""The gradient of a depthwise convolution's weights in NCHW, on flat grids.

With x as the flat source, W as its width, and p as a cell:

    dw[i, j] = sum over p of x[p + i * W] * dy[p - j], where p - j is in the row of p

For each vector of cells, this is an outer product of a load of x for each row of the filter and a
load of dy for each column. Each weight's sum stays a vector until its job ends. Each tile of pixels
has a *part* of its own, as in `weight_gradient`.
"""

import functools
import operator
from typing import NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.pool.work import SetUp
from dalilite._jit import (
    ADDRESS,
    JobRecord,
    Pointer,
    Ptr,
    Thread,
    Value,
    Variant,
    align_up,
    ceil_div,
    fragment,
    inlined,
    pool_kernel,
)
from dalilite._jit.machine import barrier, clear, pointer, take_scratch
from dalilite._jit.target import IS_WIDE
from dalilite._jit.vector import fold, multiply_add, where

from ..kernels.launch import Launch
from ..kernels.tiles import even_part, tile_at
from .flat_grids import (
    GRID_FIELDS,
    Band,
    GridAxis,
    GridPlan,
    Grids,
    GridVariant,
    grids_in,
    pack_grids,
    pack_source,
    planes_of,
    prefetch_cells,
)
from .problem import ConvProblem

_MOST_ACCUMULATORS = 25 if IS_WIDE else 10
_MOST_JOB_WEIGHTS = 256
"""With a vector of sums for each, this many stay in the first cache."""


class _Variant(NamedTuple):
    """A register tile has an accumulator for each weight of `tile_rows` rows of the filter."""

    grid: GridVariant
    tile_rows: int

    @property
    def tile_weights(self) -> int:
        return self.tile_rows * self.grid.filter_columns

    @property
    def padded_rows(self) -> int:
        """The rows of the filter, rounded up to whole register tiles."""
        return align_up(self.grid.filter_rows, self.tile_rows)

    @property
    def padded_weights(self) -> int:
        return self.padded_rows * self.grid.filter_columns

    @property
    def one_part(self) -> GridAxis:
        """How the gradient of the output is packed along either axis."""
        return GridAxis(source_parts=1, phases=())


@fragment
def _load_sums(sums: Pointer, variant: _Variant) -> list[Value]:
    lanes = variant.grid.lanes
    return [(sums + index * lanes).load(lanes) for index in range(variant.tile_weights)]


@fragment
def _store_sums(sums: Pointer, vectors: list[Value]) -> None:
    for index, vector in enumerate(vectors):
        (sums + index * (vector.lanes or 1)).store(vector)


@fragment
def _row_pointers(grid: Pointer, offsets: Pointer, variant: _Variant) -> list[Pointer]:
    return [grid + offsets[row] for row in range(variant.tile_rows)]


@fragment
def _add_outer_product(
    sums: list[Value],
    x_rows: list[Pointer],
    dy: Pointer,
    cell: Value,
    columns: Pointer,
    grid_pitch: Value,
    width: Value,
    variant: _Variant,
) -> list[Value]:
    """Add the terms of the vector of cells from `cell` on."""
    lanes = variant.grid.lanes
    cell_x = (columns + cell).load(lanes)

    @functools.cache
    def source(row: int, part: int) -> Value:
        return (x_rows[row] + cell + grid_pitch * part).load(lanes)

    @functools.cache
    def gradient(shift: int) -> Value:
        vector = (dy + cell - shift).load(lanes)
        if not shift:
            return vector
        return where(cell_x >= shift if shift > 0 else cell_x < width + shift, vector, 0)

    (taps,) = variant.grid.w.phases
    for tap in taps:
        for row in range(variant.tile_rows):
            weight = row * variant.grid.filter_columns + tap.number
            sums[weight] = multiply_add(source(row, tap.part), gradient(tap.shift), sums[weight])
    barrier([])
    return sums


@fragment
def _sum_lanes(vector: Pointer, variant: GridVariant) -> Value:
    return fold(vector.load(variant.lanes), operator.add)


@inlined
def _sum_band(
    job: JobRecord, x_grids: Grids, dy_grids: Grids, sums: Ptr, band: Band, variant: Variant
) -> None:
    """Add a band's terms to `sums`, which start with those of its first channel."""
    grid = variant.grid
    upcoming_x = pack_source(job, x_grids, band, grid)
    dy_planes = planes_of(job.target, job.target_shape, band, grid)
    axis = variant.one_part
    upcoming_dy = pack_grids(dy_grids, dy_planes, band.top, band.rows, axis, axis, grid)

    columns = pointer(job.cell_columns, grid.integer_dtype)
    row_offsets = pointer(job.row_offsets, np.int64)
    x, pitch, width = x_grids
    dy = dy_grids.start
    cells = band.rows * width
    for _ in range(band.channels):
        for first_row in range(0, variant.padded_rows, variant.tile_rows):
            x_rows = _row_pointers(x, row_offsets + first_row, variant)
            tile = _load_sums(sums, variant)
            for cell in range(0, cells, grid.lanes):
                prefetch_cells(upcoming_x, cell, grid.lanes, grid.source_parts)
                prefetch_cells(upcoming_dy, cell, grid.lanes, 1)
                tile = _add_outer_product(tile, x_rows, dy, cell, columns, pitch, width, variant)
            _store_sums(sums, tile)
            sums += variant.tile_weights * grid.lanes
        x += grid.source_parts * pitch
        dy += pitch
        upcoming_x += grid.source_parts * cells
        upcoming_dy += cells


@pool_kernel(
    *GRID_FIELDS,  # The target is only read: it is the gradient of the output.
    row_offsets=ADDRESS,  # Where a channel's grids have each row of the filter. Spare rows repeat.
    parts=ADDRESS,
)
def _sum_tile(job: JobRecord, thread: Thread, variant: _Variant) -> int:
    grid = variant.grid
    corner, size = tile_at(job.tiling, thread.row)
    band_elements = job.band_channels * job.grid_pitch
    channel_sums = variant.padded_weights * grid.lanes
    x_scratch, free = take_scratch(thread.scratch, grid.dtype, grid.source_parts * band_elements)
    dy_scratch, free = take_scratch(free, grid.dtype, band_elements)
    sums, free = take_scratch(free, grid.dtype, size.c * channel_sums)
    x_grids = grids_in(job, x_scratch, grid)
    dy_grids = grids_in(job, dy_scratch, grid)
    clear(sums, size.c * channel_sums)

    for image in range(corner.n, corner.n + size.n):
        for done in range(0, size.c, job.band_channels):
            channels = min(job.band_channels, size.c - done)
            for top in range(corner.h, corner.h + size.h, job.band_rows):
                rows = min(job.band_rows, corner.h + size.h - top)
                band = Band(image, corner.c + done, channels, top, rows)
                _sum_band(job, x_grids, dy_grids, sums + done * channel_sums, band, variant)

    all_channels = job.tiling.whole.c
    part = thread.row // ceil_div(all_channels, job.tiling.tile.c)
    taps = grid.filter_rows * grid.filter_columns
    totals = pointer(job.parts, grid.dtype) + (part * all_channels + corner.c) * taps
    for channel in range(size.c):
        for tap in range(taps):
            vector = sums + channel * channel_sums + tap * grid.lanes
            totals[channel * taps + tap] = _sum_lanes(vector, grid)
    return 0


@functools.lru_cache(256)
def _plan(problem: ConvProblem) -> tuple[Launch, int]:
    """The work that fills `parts`, and how many there are."""
    grid = GridVariant.of(problem)
    assert grid is not None
    variant = _Variant(grid, even_part(grid.filter_rows, _MOST_ACCUMULATORS // grid.filter_columns))
    plan = GridPlan.of(problem, grid, most_channels=_MOST_JOB_WEIGHTS // variant.padded_weights)
    (rows,) = grid.h.phases
    row_offsets = [
        row.part * grid.w.source_parts * plan.grid_pitch
        + (row.shift - grid.h.least_shift) * plan.width
        for row in rows
    ]
    spare_rows = variant.padded_rows - len(rows)
    whole, tile, _ = plan.tiling
    launch = Launch(
        _sum_tile,
        variant,
        jobs=plan.tiling.tiles,
        nanoseconds=problem.nanoseconds,
        scratch=[
            plan.grid_bytes(grid, grid.source_parts),
            plan.grid_bytes(grid, parts=1),
            tile.c * variant.padded_weights * problem.lanes * problem.itemsize,
        ],
        **plan.fields(grid),
        row_offsets=np.array(row_offsets + row_offsets[-1:] * spare_rows, np.int64),
    )
    return launch, plan.tiling.tiles // ceil_div(whole.c, tile.c)


def planar_weight_gradient(problem: ConvProblem, x: Array, dy: Array, dw: Array) -> SetUp[None]:
    """As `weight_gradient`, for a problem with a `GridVariant`."""
    launch, part_count = _plan(problem)
    parts = np.empty((part_count, *dw.shape), dw.dtype)
    yield launch.on(source=x, target=dy, parts=parts)
    with np.errstate(invalid="ignore", over="ignore"):  # NaN and infinity just pass through.
        parts.sum(axis=0, out=dw)
