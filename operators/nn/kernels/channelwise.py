"""Element-wise formulas with parameters for each channel, and sums over each channel.

Either sees the batch as a grid of rows. In a wide NCHW batch, a row is one channel of one sample.
Otherwise it is a few whole pixels or samples, and the parameters are repeated along it.
"""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.pool.work import SetUp
from dalilite._engine.stages.context import Resources
from dalilite._jit import ADDRESS, LANES, Pointer, Value, fragment, pool_kernel
from dalilite._jit.convert import convert, nearest_half
from dalilite._jit.machine import pointer, read_ahead
from dalilite._jit.values import constant
from dalilite._jit.vector import clamp, counting, fold, load_first, multiply_add, store_first, where

from .maps import Maps
from .tiles import TILING, Launch, Vectors, allocate, count_tiles, evened, parts_of, tile_at

ADD, NORMALIZE, GRADIENT, CLAMP, GATE = range(5)
"""Formulas of ``x``, perhaps another array ``y``, and the parameters ``a``, ``b`` and so on:
``x + a``; ``(x - a) * b + c``; that plus ``y * d``; ``x`` limited to ``[a, b]``; and ``y``, or 0
where ``x`` is at or beyond ``a`` or ``b``."""

TOTAL, MOMENTS, PRODUCTS = range(3)
"""What to sum: ``x``; ``x - a`` and its square; or ``y`` and ``y * (x - a)``."""

_PARAMETERS = 1, 3, 4, 2, 2
_SHORTEST_ROW, _TILE, _ROWS_AT_ONCE, _AHEAD = 256, 1 << 15, 8, 1024


class _Form(NamedTuple):
    dtype: np.dtype[Any]
    working: np.dtype[Any]
    lanes: int
    kind: int
    by_row: bool
    arrays: int


class _Grid(NamedTuple):
    """`channels` has the channel of each column, or is None if each row has one."""

    rows: int
    length: int
    channels: Array | None

    @classmethod
    def of(cls, outer: int, channels: int, inner: int) -> "_Grid":
        period = channels * inner
        if inner >= 32 or channels == 1:
            return (
                cls(1, outer * inner, None) if channels == 1 else cls(outer * channels, inner, None)
            )
        unit = next((one for lanes in (64, 16) if (one := math.lcm(period, lanes)) <= 1024), period)
        length = unit * parts_of(_SHORTEST_ROW, unit)
        return cls(parts_of(outer * period, length), length, np.arange(length) // inner % channels)

    def spread(self, parameters: Sequence[Any], dtype: np.dtype[Any]) -> Array:
        """A row for each parameter, as the kernels read it."""
        table = np.array(parameters, dtype)
        return table if self.channels is None else table.take(self.channels, axis=1)


_GRID = [
    ("x", ADDRESS),
    ("y", ADDRESS),
    ("parameters", ADDRESS),
    ("target", ADDRESS),
    ("total", "i8"),
    ("channels", "i8"),
    ("tiling", TILING),
]


def _read(start: Pointer, at: Value, count: Value, variant: _Form) -> Value:
    return convert(load_first(start + at, count, variant.lanes), variant.working)


@fragment
def _fetch(arrays: list[Pointer], at: Value, variant: _Form) -> None:
    for array in arrays[: variant.arrays]:
        for index in range(0, variant.lanes, 64 // variant.dtype.itemsize):
            read_ahead(array + at + index)


@fragment
def _parameter(start: Pointer, count: Value, variant: _Form) -> Value:
    return (
        start.load().broadcast(variant.lanes)
        if variant.by_row
        else load_first(start, count, variant.lanes)
    )


@fragment
def _apply(
    arrays: list[Pointer], at: Value, parameters: list[Any], count: Value, variant: _Form
) -> None:
    start, step = parameters
    a, *rest = (
        _parameter(start + step * i, count, variant) for i in range(_PARAMETERS[variant.kind])
    )
    x = _read(arrays[0], at, count, variant)
    if variant.kind == ADD:
        result = x + a
    elif variant.kind == CLAMP:
        result = clamp(x, a, rest[0])
    elif variant.kind == GATE:
        result = where((x <= a) | (x >= rest[0]), 0, _read(arrays[1], at, count, variant))
    else:
        result = multiply_add(x - a, rest[0], rest[1])
    if variant.kind == GRADIENT:
        result = multiply_add(_read(arrays[1], at, count, variant), rest[2], result)
    store_first(
        arrays[2] + at, nearest_half(result) if variant.dtype == np.float16 else result, count
    )


@pool_kernel(*_GRID)
def _map(job: Any, thread: Any, variant: _Form) -> int:
    (_, _, top, left), (_, _, rows, columns) = tile_at(job.tiling, thread.row)
    arrays = (
        pointer(job.x, variant.dtype),
        pointer(job.y, variant.dtype),
        pointer(job.target, variant.dtype),
    )
    length, total, channels = job.tiling.whole[3], job.total, job.channels
    parameters, step = (
        pointer(job.parameters, variant.working),
        channels if variant.by_row else length,
    )
    channel = top % channels
    for row in range(top, top + rows):
        start = row * length + left
        count = min(columns, total - start)
        whole = count - count % variant.lanes if count > 0 else 0
        for at in range(0, whole, variant.lanes):
            _fetch(arrays, start + at + _AHEAD, variant)
            own = parameters + (channel if variant.by_row else left + at), step
            _apply(arrays, start + at, own, variant.lanes, variant)
        if whole < count:
            own = parameters + (channel if variant.by_row else left + whole), step
            _apply(arrays, start + whole, own, count - whole, variant)
        channel = channel + 1 if channel + 1 < channels else 0
    return 0


@fragment
def _no_sums(variant: _Form) -> list[Value]:
    return [constant(0, np.float64, variant.lanes)] * (1 if variant.kind == TOTAL else 2)


@fragment
def _add_terms(
    sums: list[Value], arrays: list[Pointer], at: Value, centre: Value, count: Value, variant: _Form
) -> list[Value]:
    x = _read(arrays[0], at, count, variant)
    if variant.kind == TOTAL:
        return [sums[0] + x]
    gap = where(counting(np.int64, variant.lanes) < count, x - centre, 0)
    term = gap if variant.kind == MOMENTS else _read(arrays[1], at, count, variant)
    return [sums[0] + term, multiply_add(term, gap, sums[1])]


@fragment
def _merge(results: Pointer, sums: list[Value], count: Value, step: Value, variant: _Form) -> None:
    """Add the sums to their places, which are `step` apart."""
    for index, total in enumerate(sums):
        place = results + step * index
        if variant.by_row:
            place.store(place.load() + fold(total, operator.add))
        else:
            store_first(place, load_first(place, count, variant.lanes) + total, count)


@pool_kernel(*_GRID, step="i8")
def _sum(job: Any, thread: Any, variant: _Form) -> int:
    # `target` is zeros: a number for each row of each column of tiles, if `by_row`, or else for
    # each column of each row of tiles. The second sums follow `step` later.
    (_, _, top, left), (_, _, rows, columns) = tile_at(job.tiling, thread.row)
    arrays = pointer(job.x, variant.dtype), pointer(job.y, variant.dtype)
    length, centres = job.tiling.whole[3], pointer(job.parameters, np.float64)
    results = pointer(job.target, np.float64)
    if variant.by_row:
        results += left // job.tiling.tile[3] * job.tiling.whole[2]
        whole = columns - columns % variant.lanes
        for row in range(top, top + rows):
            sums, start = _no_sums(variant), row * length + left
            centre = _parameter(centres + row % job.channels, 1, variant)
            for at in range(start, start + whole, variant.lanes):
                _fetch(arrays, at + _AHEAD, variant)
                sums = _add_terms(sums, arrays, at, centre, variant.lanes, variant)
            sums = _add_terms(sums, arrays, start + whole, centre, columns - whole, variant)
            _merge(results + row, sums, 1, job.step, variant)
        return 0
    results += top // job.tiling.tile[2] * length
    full_rows = job.total // length
    for first in range(top, top + rows, _ROWS_AT_ONCE):
        last = min(first + _ROWS_AT_ONCE, top + rows)
        ahead = last * length + left * _ROWS_AT_ONCE
        for column in range(left, left + columns, variant.lanes):
            sums, count = _no_sums(variant), left + columns - column
            centre = _parameter(centres + column, count, variant)
            for row in range(first, min(last, full_rows)):
                _fetch(arrays, ahead, variant)
                ahead += variant.lanes
                sums = _add_terms(sums, arrays, row * length + column, centre, count, variant)
            if last > full_rows:
                at = full_rows * length + column
                sums = _add_terms(
                    sums, arrays, at, centre, min(max(job.total - at, 0), count), variant
                )
            _merge(results + column, sums, count, job.step, variant)
    return 0


@functools.lru_cache(256)
def _plan_map(
    shape: tuple[int, int, int], dtype: np.dtype[Any], formula: int
) -> tuple[Launch, _Grid]:
    grid, working = _Grid.of(*shape), np.promote_types(dtype, np.float32)
    columns = evened(grid.length, _TILE, 16)
    whole, tile = (1, 1, grid.rows, grid.length), (1, 1, max(_TILE // columns, 1), columns)
    launch = Launch(
        _map,
        _Form(
            dtype,
            *Vectors.of(working),
            formula,
            grid.channels is None,
            1 + (formula in (GRADIENT, GATE)),
        ),
        count=count_tiles(whole, tile),
        nanoseconds=0.15 * math.prod(shape),
        total=math.prod(shape),
        channels=shape[1],
        tiling=(whole, tile),
    )
    return launch, grid


def map_channels(
    resources: Resources, formula: int, x: Maps, parameters: Sequence[Any], y: Array | None = None
) -> SetUp[Maps]:
    """One of `ADD` and the rest. Each parameter has a value for each channel; `y` is like `x`."""
    dtype, shape = x.array.dtype, x.around_channels
    output = allocate(resources, x.array.shape, dtype)
    if output.size:
        launch, grid = _plan_map(shape, dtype, formula)
        table = grid.spread(parameters, np.promote_types(dtype, np.float32))
        yield launch.on(x=x.array, y=y, parameters=table, target=output)
    return Maps(output, x.planar)


def limited(resources: Resources, x: Array, high: float, grad: Array | None = None) -> SetUp[Array]:
    """`x` limited to ``[0, high]``, or with `grad` the gradient of that."""
    limits = [0], [high if high < math.inf else math.nan]  # No value is at or beyond NaN.
    formula, column = CLAMP if grad is None else GATE, Maps(x.reshape(-1, 1), False)
    return (yield from map_channels(resources, formula, column, limits, grad)).array.reshape(
        x.shape
    )


@functools.lru_cache(256)
def _plan_sums(
    shape: tuple[int, int, int], dtype: np.dtype[Any], kind: int
) -> tuple[Launch, _Grid, int]:
    grid, size = _Grid.of(*shape), max(_TILE, math.prod(shape) // 64)
    by_row = grid.channels is None
    columns = evened(grid.length, size if by_row else 4096, 64)
    whole = 1, 1, grid.rows, grid.length
    tile = 1, 1, max(size // columns, 1 if by_row else 128), columns
    if by_row:
        step = parts_of(grid.length, columns) * grid.rows
    else:
        step = parts_of(grid.rows, tile[2]) * grid.length
    launch = Launch(
        _sum,
        _Form(
            dtype,
            np.dtype(np.float64),
            LANES * (4 if kind == TOTAL else 2),
            kind,
            by_row,
            1 + (kind == PRODUCTS),
        ),
        count=count_tiles(whole, tile),
        nanoseconds=0.08 * math.prod(shape),
        total=math.prod(shape),
        channels=shape[1],
        tiling=(whole, tile),
        step=step,
    )
    return launch, grid, step


def channel_sums(
    x: Maps, kind: int = TOTAL, centres: Array | None = None, y: Array | None = None
) -> SetUp[Array]:
    """One or two float64 rows, with a value for each channel. Tiles are added in a fixed order."""
    shape, count = x.around_channels, 1 if kind == TOTAL else 2
    if not x.array.size:
        return np.zeros((count, shape[1]))
    launch, grid, step = _plan_sums(shape, x.array.dtype, kind)
    if centres is None:
        table = np.zeros(shape[1] if grid.channels is None else grid.length)
    else:
        table = grid.spread([centres], np.dtype(np.float64))
    results = np.zeros((count, step))
    yield launch.on(x=x.array, y=y, parameters=table, target=results)
    with np.errstate(invalid="ignore", over="ignore"):  # NaN and infinity just pass through.
        return results.reshape(count, -1, shape[1], 1 if grid.channels is None else shape[2]).sum(
            (1, 3)
        )
