"""Depthwise convolution, pooling and the input's gradient in NCHW, on flat grids.

The taps are summed in two steps, so that a row's ends take one mask for each column of the filter.
With x as the flat source, W as its width, and p as a cell:

    column[j][p] = sum over i of w[i, j] * x[p + i * W]
    y[p]         = sum over j of column[j][p + j], where p + j is in the row of p

A register tile is a few consecutive vectors of cells. Each *column sum* loads its own source
vectors, shifted by j. With AVX-512, each such load would cross a cache line, and take twice as long
as its multiplication. There, all column sums share their loads, and are shifted in registers. A
tile's last few cells then lack the sums to their right, so the next tile starts that much earlier.
"""

import functools
import itertools
from typing import NamedTuple

from dalilite._jit import (
    ADDRESS,
    JobRecord,
    Pointer,
    Ptr,
    Thread,
    Value,
    Variant,
    ceil_div,
    fragment,
    inlined,
    pool_kernel,
)
from dalilite._jit.machine import barrier, pointer, prefetch, take_scratch
from dalilite._jit.target import IS_WIDE
from dalilite._jit.values import BUILDER, constant
from dalilite._jit.vector import clamp, multiply_add, shuffle, store_first, where

from ..kernels.launch import Launch
from ..kernels.microkernel import LANEWISE, MAXIMUM, SUM, identity, pool_step
from ..kernels.tiles import even_part, tile_at
from .flat_grids import (
    GRID_FIELDS,
    OVERRUN_VECTORS,
    TARGET_PREFETCH_DISTANCE,
    Band,
    GridPlan,
    Grids,
    GridTap,
    GridVariant,
    grids_in,
    pack_source,
    planes_of,
    prefetch_cells,
    stream_copy,
    unpack_rows,
)
from .problem import ConvProblem

_SHARES_LOADS = IS_WIDE

_ACCUMULATORS = 21
"""For the column sums that share their loads."""


class _Variant(NamedTuple):
    """A register tile has `vectors` vectors of cells."""

    grid: GridVariant
    vectors: int

    @classmethod
    def of(cls, grid: GridVariant, band_cells: int) -> "_Variant":
        def cost(variant: _Variant) -> int:
            return ceil_div(band_cells, variant.finished_cells) * variant.vectors

        if not _SHARES_LOADS:
            return cls(grid, 7 if grid.target_parts == 1 else 3)
        has_room = grid.target_parts == 1 and grid.w.halo <= 2
        return min(cls(grid, 4), cls(grid, 7), key=cost) if has_room else cls(grid, 4)

    @property
    def cells(self) -> int:
        """The cells of a register tile."""
        return self.vectors * self.grid.lanes

    @property
    def finished_cells(self) -> int:
        """How many of those it gives results for."""
        return self.cells - self.grid.w.halo if _SHARES_LOADS else self.cells


class _ColumnSum(NamedTuple):
    """The taps, as pairs of a row's and a column's, that have one shift and one target part."""

    target_part: int
    shift: int
    taps: list[tuple[GridTap, GridTap]]


def _column_sums(variant: GridVariant) -> list[_ColumnSum]:
    sums = []
    for part, (rows, columns) in enumerate(itertools.product(variant.h.phases, variant.w.phases)):
        for shift in sorted({column.shift for column in columns}):
            taps = [(row, column) for row in rows for column in columns if column.shift == shift]
            sums.append(_ColumnSum(part, shift, taps))
    return sums


def _identity(grid: GridVariant) -> Value:
    return constant(identity(grid.kind), grid.dtype, grid.lanes)


def _combine(total: Value | None, term: Value, grid: GridVariant) -> Value:
    if total is None:
        return term
    return pool_step(total, term, MAXIMUM if grid.kind == MAXIMUM else SUM)


def _sum_columns(
    sums: list[_ColumnSum], source: Grids, shift: int, weights: Pointer, variant: _Variant
) -> list[list[Value]]:
    """The vectors of some column sums, which start `shift` cells after `source.start`."""
    grid = variant.grid

    @functools.cache
    def load(row_part: int, column_part: int, row_shift: int, index: int) -> Value:
        part = row_part * grid.w.source_parts + column_part
        row = source.start + source.pitch * part + source.width * (row_shift - grid.h.least_shift)
        return (row + (shift + index * grid.lanes)).load(grid.lanes)

    totals: list[dict[int, Value]] = [{} for _ in sums]
    for row_number in range(grid.filter_rows):
        for total, column_sum in zip(totals, sums, strict=True):
            for row, column in column_sum.taps:
                if row.number != row_number:
                    continue
                tap = row.number * grid.filter_columns + column.number
                weight = weights[tap] if grid.kind == LANEWISE else None
                for index in range(variant.vectors):
                    vector = load(row.part, column.part, row.shift, index)
                    if weight is None:
                        total[index] = _combine(total.get(index), vector, grid)
                    elif index in total:
                        total[index] = multiply_add(vector, weight, total[index])
                    else:
                        total[index] = vector * weight
        # Or LLVM would load all rows first, and run out of registers.
        barrier([vector for total in totals for vector in total.values()])
    return [[total[index] for index in range(variant.vectors)] for total in totals]


def _shifted(vectors: list[Value], lanes: int, grid: GridVariant) -> list[Value]:
    """Consecutive vectors, moved toward their start by some lanes. The last lanes are arbitrary."""
    # As integers, since only for those does LLVM find AVX-512's instruction.
    bits = [vector.view(grid.integer_dtype) for vector in vectors]
    pairs = zip(bits, [*bits[1:], bits[-1]], strict=True)
    return [shuffle(pair, range(lanes, lanes + grid.lanes)).view(grid.dtype) for pair in pairs]


@fragment
def _convolve_cells(
    source_fields: Grids, columns: Pointer, weights: Pointer, variant: _Variant
) -> list[Value]:
    """A register tile of each part of the target in turn. `columns` has each cell's column."""
    source = Grids(*source_fields)
    grid = variant.grid
    all_sums = [one for one in _column_sums(grid) if one.taps]
    at_once = even_part(len(all_sums), _ACCUMULATORS // variant.vectors) if _SHARES_LOADS else 1
    results: dict[tuple[int, int], Value] = {}
    for first in range(0, len(all_sums), at_once):
        sums = all_sums[first : first + at_once]
        loaded_shift = grid.w.least_shift if _SHARES_LOADS else sums[0].shift
        totals = _sum_columns(sums, source, loaded_shift, weights, variant)
        for one, vectors in zip(sums, totals, strict=True):
            for index, term in enumerate(_shifted(vectors, one.shift - loaded_shift, grid)):
                if one.shift:
                    x = (columns + index * grid.lanes).load(grid.lanes)
                    in_row = x >= -one.shift if one.shift < 0 else x < source.width - one.shift
                    term = where(in_row, term, identity(grid.kind))
                place = one.target_part, index
                results[place] = _combine(results.get(place), term, grid)
                barrier([results[place]])
    places = itertools.product(range(grid.target_parts), range(variant.vectors))
    return [results.get(place, _identity(grid)) for place in places]


@fragment
def _scale_and_shift(vectors: list[Value], scale: Value, shift: Value) -> list[Value]:
    return [multiply_add(vector, scale, shift) for vector in vectors]


@fragment
def _clamp(vectors: list[Value], low: Value, high: Value) -> list[Value]:
    return [clamp(vector, low, high) for vector in vectors]


@fragment
def _store_cells(
    target: Pointer,
    grid_pitch: Value,
    results: list[Value],
    count: Value,
    room: Value,
    variant: _Variant,
) -> None:
    """Write the vectors that hold each part's first `count` cells, but at most `room` cells."""
    for index in range(variant.vectors):
        offset = index * variant.grid.lanes
        with BUILDER.get().if_then((count > offset).ir):
            for part, vector in enumerate(results[index :: variant.vectors]):
                store_first(target + grid_pitch * part + offset, vector, room - offset)
            if variant.grid.target_parts == 1:  # This may be the target itself.
                prefetch(target + offset + TARGET_PREFETCH_DISTANCE)


@inlined
def _convolve_channel(
    job: JobRecord,
    source: Grids,
    target: Ptr,
    upcoming: Ptr,
    channel: int,
    cells: int,
    room: int,
    variant: Variant,
) -> None:
    """Compute the first `cells` cells of each grid from `target` on, with the epilogue.

    Up to `room` cells may be overwritten, which saves a masked store.
    Meanwhile, prefetch as many pixels from `upcoming` on as those cells have in the source.
    """
    grid = variant.grid
    start, pitch, width = source
    columns = pointer(job.cell_columns, grid.integer_dtype)
    weights = pointer(job.weights, grid.dtype) + channel * grid.filter_rows * grid.filter_columns
    for cell in range(0, cells, variant.finished_cells):
        prefetch_cells(upcoming, cell, variant.cells, grid.source_parts)
        own = Grids(start + cell, pitch, width)
        results = _convolve_cells(own, columns + cell, weights, variant)
        if job.scale or job.shift:
            scale = pointer(job.scale, grid.dtype)[channel] if job.scale else 1.0
            shift = pointer(job.shift, grid.dtype)[channel] if job.shift else 0.0
            results = _scale_and_shift(results, scale, shift)
        if job.low < job.high:
            results = _clamp(results, job.low, job.high)
        # Two calls, since with a constant count LLVM drops the masks.
        if cells - cell >= variant.cells:
            _store_cells(target + cell, pitch, results, variant.cells, variant.cells, variant)
        else:
            _store_cells(target + cell, pitch, results, cells - cell, room - cell, variant)


@inlined
def _convolve_band(
    job: JobRecord, source: Grids, results: Grids, staging: Ptr, band: Band, variant: Variant
) -> None:
    """`results` are the grids for one channel, and `staging` has room for as many elements."""
    grid = variant.grid
    upcoming = pack_source(job, source, band, grid)
    planes = planes_of(job.target, job.target_shape, band, grid)
    top = band.top * grid.h.target_parts
    rows = min(band.rows * grid.h.target_parts, planes.height - top)
    is_grid = grid.target_parts == 1 and planes.width == results.width
    cells = band.rows * source.width
    streams = job.streams
    for index in range(band.channels):
        pixels = planes.start + (index * planes.height + top) * planes.width
        joined = staging if streams else pixels
        # Whole planes adjoin, so each may spill into those that are written after it.
        room = rows * planes.width
        if rows == planes.height and not streams:
            room *= band.channels - index
        own = source.start + index * grid.source_parts * source.pitch
        _convolve_channel(
            job,
            Grids(own, source.pitch, source.width),
            joined if is_grid else results.start,
            upcoming + index * cells * grid.source_parts,
            band.first_channel + index,
            cells,
            room if is_grid else cells + grid.lanes,
            variant,
        )
        if not is_grid:
            unpack_rows(joined, rows, planes.width, room, results, grid)
        if streams:
            stream_copy(pixels, staging, rows * planes.width, grid)


@pool_kernel(*GRID_FIELDS, weights=ADDRESS)
def _convolve_tile(job: JobRecord, thread: Thread, variant: _Variant) -> int:
    grid = variant.grid
    source_elements = job.band_channels * grid.source_parts * job.grid_pitch
    source_elements += OVERRUN_VECTORS * grid.lanes
    target_elements = grid.target_parts * job.grid_pitch
    source_scratch, free = take_scratch(thread.scratch, grid.dtype, source_elements)
    result_scratch, free = take_scratch(free, grid.dtype, target_elements)
    staging, free = take_scratch(free, grid.dtype, target_elements)
    source = grids_in(job, source_scratch, grid)
    results = grids_in(job, result_scratch, grid)

    corner, size = tile_at(job.tiling, thread.row)
    for image in range(corner.n, corner.n + size.n):
        for done in range(0, size.c, job.band_channels):
            channels = min(job.band_channels, size.c - done)
            for top in range(corner.h, corner.h + size.h, job.band_rows):
                rows = min(job.band_rows, corner.h + size.h - top)
                band = Band(image, corner.c + done, channels, top, rows)
                _convolve_band(job, source, results, staging, band, variant)
    return 0


@functools.lru_cache(512)
def plan_planar(problem: ConvProblem) -> Launch:
    """As `plan_direct`, for a problem with a `GridVariant`, and for weights that are not packed."""
    grid = GridVariant.of(problem)
    assert grid is not None
    plan = GridPlan.of(problem, grid, most_channels=problem.groups)
    overrun_bytes = OVERRUN_VECTORS * problem.lanes * problem.itemsize
    source_bytes = plan.grid_bytes(grid, grid.source_parts) + overrun_bytes
    target_bytes = grid.target_parts * plan.grid_pitch * problem.itemsize
    return Launch(
        _convolve_tile,
        _Variant.of(grid, plan.band_rows * plan.width),
        jobs=plan.tiling.tiles,
        nanoseconds=problem.nanoseconds,
        scratch=[source_bytes, target_bytes, target_bytes],
        **plan.fields(grid),
    )
