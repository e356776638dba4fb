"""Element-wise formulas whose parameters have a value for each channel.

A formula is a function of vectors. Its positional arguments are the inputs, `x` and perhaps `y`,
and its keyword arguments the parameters.
"""

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dalilite._engine.batches.arrays import Array
from dalilite._engine.pool.work import SetUp
from dalilite._engine.stages.context import Resources
from dalilite._jit import JobRecord, Pointer, Thread, Value, fragment, pool_kernel
from dalilite._jit.convert import nearest_half
from dalilite._jit.machine import pointer
from dalilite._jit.vector import clamp, multiply_add, store, store_first, where

from .epilogue import should_stream, stream
from .grid import (
    GRID_FIELDS,
    PREFETCH_DISTANCE,
    Grid,
    GridVariant,
    load_inputs,
    load_parameter,
    prefetch_inputs,
)
from .launch import Launch, allocate
from .maps import AroundChannels, Maps
from .tiles import Vectors, even_part, stretch_elements, tile_at

Formula = Callable[..., Value]


def biased(x: Value, *, bias: Value) -> Value:
    """``x + bias``."""
    return x + bias


def normalized(x: Value, *, mean: Value, scale: Value, shift: Value) -> Value:
    """``(x - mean) * scale + shift``."""
    return multiply_add(x - mean, scale, shift)


def normalized_plus(
    x: Value, y: Value, *, mean: Value, scale: Value, shift: Value, y_scale: Value
) -> Value:
    """``(x - mean) * scale + shift + y * y_scale``."""
    return multiply_add(y, y_scale, normalized(x, mean=mean, scale=scale, shift=shift))


def _added(x: Value, y: Value) -> Value:
    return x + y


def _clamped(x: Value, *, low: Value, high: Value) -> Value:
    return clamp(x, low, high)


def _gated(x: Value, y: Value, *, low: Value, high: Value) -> Value:
    return where((x <= low) | (x >= high), 0, y)


@functools.cache
def _parameter_names(formula: Formula) -> list[str]:
    return inspect.getfullargspec(formula).kwonlyargs


@fragment
def _map_vector(
    arrays: list[Pointer],
    offset: Value,
    parameters: Pointer,
    parameter_pitch: Value,
    count: Value,
    variant: GridVariant,
) -> Value:
    """The formula of at most `count` elements from `offset` on."""
    values = {
        name: load_parameter(parameters + parameter_pitch * index, count, variant)
        for index, name in enumerate(_parameter_names(variant.formula))
    }
    result = variant.formula(*load_inputs(arrays, offset, count, variant), **values)
    return nearest_half(result) if variant.dtype == np.float16 else result


@pool_kernel(*GRID_FIELDS, streams="?")
def _map_tile(job: JobRecord, thread: Thread, variant: GridVariant) -> int:
    corner, size = tile_at(job.tiling, thread.row)
    arrays = pointer(job.x, variant.dtype), pointer(job.y, variant.dtype)
    target = pointer(job.target, variant.dtype)
    table = pointer(job.parameters, variant.working_dtype)
    row_length = job.tiling.whole.w
    elements = job.elements
    channels = job.channels
    streams = job.streams
    pitch = channels if variant.is_by_row else row_length
    # How far the parameters move from one column to the next.
    advance = 0 if variant.is_by_row else 1

    row_channel = corner.h % channels
    for row in range(corner.h, corner.h + size.h):
        start = row * row_length + corner.w
        count = max(min(size.w, elements - start), 0)
        leftover = count % variant.lanes
        in_full_vectors = count - leftover
        first = table + (row_channel if variant.is_by_row else corner.w)
        for done in range(0, in_full_vectors, variant.lanes):
            prefetch_inputs(arrays, start + done + PREFETCH_DISTANCE, variant)
            parameters = first + done * advance
            result = _map_vector(arrays, start + done, parameters, pitch, variant.lanes, variant)
            if streams:
                stream(target + start + done, result)
            else:
                store(target + start + done, result)
        if leftover:
            parameters = first + in_full_vectors * advance
            offset = start + in_full_vectors
            result = _map_vector(arrays, offset, parameters, pitch, leftover, variant)
            store_first(target + offset, result, leftover)
        row_channel = row_channel + 1 if row_channel + 1 < channels else 0
    return 0


@functools.lru_cache(256)
def _plan(
    shape: AroundChannels, dtype: np.dtype[Any], formula: Formula, threads: int
) -> tuple[Launch, Grid]:
    grid = Grid.of(shape)
    working = Vectors.of(np.promote_types(dtype, np.float32))
    inputs = len(inspect.getfullargspec(formula).args)
    tile_elements = stretch_elements(math.prod(shape), jobs=4 * threads)
    columns = even_part(grid.columns, tile_elements, unit=64)
    tiling = grid.tiling(even_part(grid.rows, tile_elements // columns), columns)
    launch = Launch(
        _map_tile,
        GridVariant(dtype, working.dtype, working.lanes, grid.is_by_row, formula, inputs),
        jobs=tiling.tiles,
        nanoseconds=0.15 * math.prod(shape),
        elements=math.prod(shape),
        channels=shape.channels,
        tiling=tiling,
    )
    return launch, grid


def map_channels(
    resources: Resources, formula: Formula, x: Maps, y: Array | None = None, **parameters: ArrayLike
) -> SetUp[Maps]:
    """Apply a formula. `y` is laid out as `x`, and each parameter has a value for each channel."""
    dtype = x.array.dtype
    shape = x.around_channels
    output = allocate(resources, x.array.shape, dtype)
    if output.size:
        launch, grid = _plan(shape, dtype, formula, resources.threads)
        in_order = [parameters[name] for name in _parameter_names(formula)]
        table = grid.spread(in_order, np.promote_types(dtype, np.float32))
        streams = should_stream(output, grid.columns)
        yield launch.on(x=x.array, y=y, parameters=table, target=output, streams=streams)
    return Maps(output, x.planar)


def _map_elements(
    resources: Resources, formula: Formula, x: Array, y: Array | None, **parameters: float
) -> SetUp[Array]:
    """Apply a formula whose parameters are the same for all elements."""
    one_channel = Maps(x.reshape(-1, 1), planar=False)
    as_lists = {name: [value] for name, value in parameters.items()}
    output = yield from map_channels(resources, formula, one_channel, y, **as_lists)
    return output.array.reshape(x.shape)


def add_arrays(resources: Resources, x: Array, y: Array) -> SetUp[Array]:
    """The sum of two arrays of one shape and type."""
    return _map_elements(resources, _added, x, y)


def rectify(resources: Resources, x: Array, high: float, grad: Array | None = None) -> SetUp[Array]:
    """`x` limited to ``[0, high]``; or, from the `grad` of that, the gradient of `x`."""
    # Without a limit, even infinity must pass its gradient, and no value is at or beyond NaN.
    limit = high if high < math.inf else math.nan
    formula: Formula = _clamped if grad is None else _gated
    return _map_elements(resources, formula, x, grad, low=0, high=limit)
