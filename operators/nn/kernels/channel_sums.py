"""Sums over all elements of each channel, in float64.

Each tile of the grid writes partial sums of its own. The tiles depend only on the shape, and their
sums are added in a fixed order, so the number of threads does not change the result.
"""

import functools
import math
import operator
from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.pool.work import SetUp
from dalilite._jit import (
    LANES,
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
from dalilite._jit.machine import clear, pointer, take_scratch
from dalilite._jit.values import constant
from dalilite._jit.vector import counting, fold, load_first, multiply_add, store_first, where

from .grid import (
    GRID_FIELDS,
    PREFETCH_DISTANCE,
    Grid,
    GridVariant,
    load_inputs,
    load_parameter,
    prefetch_inputs,
)
from .launch import Launch
from .maps import AroundChannels, Maps
from .tiles import NHWC, Box, Tiling, even_part, stretch_elements, tile_at

TOTAL = 0
"""The formula for one sum: of ``x``."""
MOMENTS = 1
"""The formula for two sums: of ``x - centre``, and of its square."""
PRODUCTS = 2
"""The formula for two sums: of ``y``, and of ``y * (x - centre)``."""

_DOUBLE = np.dtype(np.float64)


def _sum_count(formula: int) -> int:
    return 1 if formula == TOTAL else 2


@fragment
def _zero_sums(variant: GridVariant) -> list[Value]:
    return [constant(0, _DOUBLE, variant.lanes)] * _sum_count(variant.formula)


@fragment
def _load_centre(start: Pointer, count: Value, variant: GridVariant) -> Value:
    if variant.formula == TOTAL:  # It has no parameters.
        return constant(0, _DOUBLE, variant.lanes)
    return load_parameter(start, count, variant)


@fragment
def _add_terms(
    sums: list[Value],
    arrays: list[Pointer],
    offset: Value,
    centre: Value,
    count: Value,
    variant: GridVariant,
) -> list[Value]:
    """Add the terms for at most `count` elements from `offset` on."""
    prefetch_inputs(arrays, offset + PREFETCH_DISTANCE, variant)
    x, *y = load_inputs(arrays, offset, count, variant)
    if variant.formula == TOTAL:
        return [sums[0] + x]
    is_present = counting(np.int64, variant.lanes) < count
    deviation = where(is_present, x - centre, 0)
    term = deviation if variant.formula == MOMENTS else y[0]
    return [sums[0] + term, multiply_add(term, deviation, sums[1])]


@fragment
def _add_to_partials(
    partials: Pointer, pitch: Value, sums: list[Value], count: Value, variant: GridVariant
) -> None:
    """Add to the partial sum of a row, or to those of `count` columns."""
    for index, total in enumerate(sums):
        partial = partials + pitch * index
        if variant.is_by_row:
            partial.store(partial.load() + fold(total, operator.add))
        else:
            store_first(partial, load_first(partial, count, variant.lanes) + total, count)


@inlined
def _sum_rows(job: JobRecord, tile: Box, variant: Variant) -> None:
    """Add to a partial sum for each of the tile's channels."""
    corner, size = tile
    arrays = pointer(job.x, variant.dtype), pointer(job.y, variant.dtype)
    centres = pointer(job.parameters, np.float64)
    whole = job.tiling.whole
    tile_columns = ceil_div(whole.w, job.tiling.tile.w)
    part = corner.n // job.tiling.tile.n * tile_columns + corner.w // job.tiling.tile.w
    partials = pointer(job.target, np.float64) + part * job.channels
    leftover = size.w % variant.lanes
    for sample in range(corner.n, corner.n + size.n):
        for channel in range(corner.h, corner.h + size.h):
            start = (sample * whole.h + channel) * whole.w + corner.w
            end_of_full_vectors = start + size.w - leftover
            centre = _load_centre(centres + channel, 1, variant)
            sums = _zero_sums(variant)
            for offset in range(start, end_of_full_vectors, variant.lanes):
                sums = _add_terms(sums, arrays, offset, centre, variant.lanes, variant)
            if leftover:
                sums = _add_terms(sums, arrays, end_of_full_vectors, centre, leftover, variant)
            _add_to_partials(partials + channel, job.partial_count, sums, 1, variant)


@inlined
def _sum_columns(job: JobRecord, tile: Box, column_sums: Ptr, variant: Variant) -> None:
    """Add to `column_sums`, which has a row as wide as the tile for each of the formula's sums."""
    corner, size = tile
    arrays = pointer(job.x, variant.dtype), pointer(job.y, variant.dtype)
    centres = pointer(job.parameters, np.float64) + corner.w
    row_length = job.tiling.whole.w
    for row in range(corner.h, corner.h + size.h):
        start = row * row_length + corner.w
        columns = min(job.elements - start, size.w)  # The grid's last row may be short.
        for column in range(0, columns, variant.lanes):
            count = columns - column
            offset = start + column
            centre = _load_centre(centres + column, count, variant)
            sums = _zero_sums(variant)
            if count >= variant.lanes:  # Two calls: with a constant count, LLVM drops the masks.
                sums = _add_terms(sums, arrays, offset, centre, variant.lanes, variant)
            else:
                sums = _add_terms(sums, arrays, offset, centre, count, variant)
            _add_to_partials(column_sums + column, size.w, sums, count, variant)


@inlined
def _add_columns_by_channel(job: JobRecord, tile: Box, column_sums: Ptr, sums: int) -> None:
    """Each row of tiles has a partial sum for each channel."""
    corner, size = tile
    partials = pointer(job.target, np.float64) + corner.h // job.tiling.tile.h * job.channels
    for _ in range(sums):
        channel = corner.w // job.inner % job.channels
        for first in range(0, size.w, job.inner):
            for column in range(first, first + job.inner):
                partials[channel] += column_sums[column]
            channel = channel + 1 if channel + 1 < job.channels else 0
        partials += job.partial_count
        column_sums += size.w


@pool_kernel(*GRID_FIELDS, partial_count="i8", inner="i8")
def _sum_tile(job: JobRecord, thread: Thread, variant: GridVariant) -> int:
    # By row, the tiling's n counts samples, and its h channels.
    # `target` starts as zeros: `partial_count` of them for each of the formula's sums.
    tile = tile_at(job.tiling, thread.row)
    sums = 1 if variant.formula == TOTAL else 2
    if variant.is_by_row:
        _sum_rows(job, tile, variant)
    else:
        column_sums, _ = take_scratch(thread.scratch, np.float64, sums * tile.size.w)
        clear(column_sums, sums * tile.size.w)
        _sum_columns(job, tile, column_sums, variant)
        _add_columns_by_channel(job, tile, column_sums, sums)
    return 0


class _Plan(NamedTuple):
    launch: Launch
    grid: Grid
    partials_shape: tuple[int, int, int]


@functools.lru_cache(256)
def _plan(shape: AroundChannels, dtype: np.dtype[Any], formula: int) -> _Plan:
    grid = Grid.of(shape)
    elements = math.prod(shape)
    tile_elements = stretch_elements(elements)
    if grid.is_by_row:
        whole = NHWC(grid.rows // shape.channels, shape.channels, grid.columns, 1)
        columns = even_part(whole.w, tile_elements, unit=64)
        channels = even_part(whole.h, tile_elements // columns)
        samples = even_part(whole.n, tile_elements // (channels * columns))
        tiling = Tiling(whole, NHWC(samples, channels, columns, 1))
        parts = ceil_div(whole.n, samples) * ceil_div(whole.w, columns)
    else:
        columns = even_part(grid.columns, 4096, unit=64 * shape.inner)  # No channel is cut.
        rows = even_part(grid.rows, max(tile_elements // columns, 128))
        tiling = grid.tiling(rows, columns)
        parts = ceil_div(grid.rows, rows)
    # Eight registers of sums in all hide the latency of an addition.
    lanes = 4 * LANES // _sum_count(formula)
    inputs = 2 if formula == PRODUCTS else 1
    launch = Launch(
        _sum_tile,
        GridVariant(dtype, _DOUBLE, lanes, grid.is_by_row, formula, inputs),
        jobs=tiling.tiles,
        nanoseconds=0.08 * elements,
        scratch=[] if grid.is_by_row else [_sum_count(formula) * columns * _DOUBLE.itemsize],
        elements=elements,
        channels=shape.channels,
        tiling=tiling,
        partial_count=parts * shape.channels,
        inner=shape.inner,
    )
    return _Plan(launch, grid, (_sum_count(formula), parts, shape.channels))


def channel_sums(
    x: Maps, formula: int = TOTAL, centres: Array | None = None, y: Array | None = None
) -> SetUp[Array]:
    """A float64 row for each of the formula's sums, with a value for each channel."""
    shape = x.around_channels
    if not x.array.size:
        return np.zeros((_sum_count(formula), shape.channels))
    launch, grid, partials_shape = _plan(shape, x.array.dtype, formula)
    table = None if centres is None else grid.spread([centres], _DOUBLE)
    partials = np.zeros(partials_shape)
    yield launch.on(x=x.array, y=y, parameters=table, target=partials)
    with np.errstate(invalid="ignore", over="ignore"):  # NaN and infinity just pass through.
        return np.add.reduce(partials, axis=1)


def channel_totals(x: Maps) -> SetUp[Array]:
    """Each channel's sum, rounded to the type of `x`: the gradient of a bias."""
    sums = yield from channel_sums(x)
    return sums[0].astype(x.array.dtype)
