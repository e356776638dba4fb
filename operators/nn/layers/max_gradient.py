"""The gradient of max pooling: each window's goes to its first largest pixel, or its last NaN."""

import functools
import math
from typing import Any

import numpy as np

from dalilite._jit import ADDRESS, Pointer, Value, fragment, inlined, pool_kernel
from dalilite._jit.machine import clear, pointer, take_scratch
from dalilite._jit.values import constant
from dalilite._jit.vector import load, where

from ..kernels.blocks import VIEW, View, pitches_for, read_box, read_padded, write_box
from ..kernels.tiles import (
    FOUR,
    TILING,
    Launch,
    Vectors,
    count_tiles,
    dot,
    four,
    parts_of,
    share,
    tile_at,
)
from ..kernels.window import Window

_AXIS = np.dtype([(name, "i8") for name in ("stride", "before", "span", "dilation", "windows")])
_VECTORS = 3000
"""About how many a tile has, so that it and its gradient stay in the second cache."""


@fragment
def _no_winner(first: Value, variant: Any) -> tuple[Value, Value]:
    offsets = first.astype(f"i{variant.dtype.itemsize}").broadcast(variant.lanes)
    return constant(-math.inf, variant.dtype, variant.lanes), offsets


@fragment
def _challenge(winner: list[Value], window: Pointer, tap: Value) -> tuple[Value, Value]:
    value = (window + tap * (winner[0].lanes or 1)).load(winner[0].lanes)
    wins = (value > winner[0]) | value.differs(value)
    return where(wins, value, winner[0]), where(wins, tap, winner[1])


@fragment
def _credit(window: Pointer, tap: Value, winners: Value, gradient: Value) -> None:
    place = window + tap * (winners.lanes or 1)
    place.store(place.load(winners.lanes) + where(winners.equals(tap), gradient, 0))


@inlined
def _windows_over(axis: Any, first: int, count: int) -> tuple[int, int, int, int]:
    """The first window that reaches some pixels, how many do, and the same for all their pixels."""
    stride, before, span = axis.stride, axis.before, axis.span
    begin = max(-((span - 1 - before - first) // stride), 0)
    end = min((first + count - 1 + before) // stride + 1, axis.windows)
    if end <= begin:
        return 0, 0, first, count
    low = min(first, begin * stride - before)
    return begin, end - begin, low, max(first + count, (end - 1) * stride - before + span) - low


@inlined
def _first_inside(axis: Any, start: int) -> int:
    """How far into a window its first tap that is not padding lies. That wins if all are -inf."""
    return -(min(start, 0) // axis.dilation) * axis.dilation


@pool_kernel(
    source=ADDRESS,
    target=ADDRESS,
    array_view=VIEW,
    pitches=FOUR,
    gradient=ADDRESS,
    gradient_view=VIEW,
    gradient_pitches=FOUR,
    tiling=TILING,
    down=_AXIS,
    across=_AXIS,
    taps=ADDRESS,
    tap_count="i8",
)
def _route(job: Any, thread: Any, variant: Vectors) -> int:
    # A job owns a tile of the input, and does all windows that reach it. `taps` counts vectors.
    corner, size = tile_at(job.tiling, thread.row)
    down, across, taps = job.down, job.across, pointer(job.taps, np.int64)
    top, rows, y0, height = _windows_over(down, corner[1], size[1])
    left, columns, x0, width = _windows_over(across, corner[2], size[2])
    pitches, gradient_pitches = four(job.pitches), four(job.gradient_pitches)
    planes, tap_count = -(-size[3] // variant.lanes), job.tap_count
    values, free = take_scratch(thread.scratch, variant.dtype, planes * pitches[3])
    sums, free = take_scratch(free, variant.dtype, planes * pitches[3])
    gradients, free = take_scratch(free, variant.dtype, 0)
    clear(sums, planes * pitches[3])
    box = (corner[0], y0, x0, corner[3]), (size[0], height, width, size[3])
    read_padded(
        pointer(job.source, variant.dtype), job.array_view, *box, values, pitches, -np.inf, variant
    )
    if rows and columns:
        box = (corner[0], top, left, corner[3]), (size[0], rows, columns, size[3])
        gradient = pointer(job.gradient, variant.dtype)
        read_box(gradient, job.gradient_view, *box, gradients, gradient_pitches, variant)
    for image in range(planes * size[0]):
        block, n = divmod(image, size[0])
        for row in range(rows):
            y = (top + row) * down.stride - down.before
            for column in range(columns):
                x = (left + column) * across.stride - across.before
                first = 0
                if y < 0 or x < 0:
                    first = dot((0, _first_inside(down, y), _first_inside(across, x), 0), pitches)
                start = dot((n, y - y0, x - x0, block), pitches)
                winner = _no_winner(first // variant.lanes, variant)
                for tap in range(tap_count):
                    winner = _challenge(winner, values + start, taps[tap])
                amount = load(
                    gradients + dot((n, row, column, block), gradient_pitches), variant.lanes
                )
                for tap in range(tap_count):
                    _credit(sums + start, taps[tap], winner[1], amount)
    sums += dot((0, corner[1] - y0, corner[2] - x0, 0), pitches)
    write_box(
        pointer(job.target, variant.dtype), job.array_view, corner, size, sums, pitches, variant
    )
    return 0


@functools.lru_cache(256)
def plan_max_gradient(
    variant: Vectors, source: View, output: View, window: Window, threads: int
) -> Launch:
    """The work for a `source`, its output's `gradient`, and a `target` like the source."""
    whole, least_rows = source.shape, 8 * window.down.span
    run = whole[2] * (whole[1] if source.strides[3] != 1 else min(whole[1], least_rows))
    planes = max(_VECTORS // run, 1)
    pixels = max(
        _VECTORS // min(planes, parts_of(whole[3], variant.lanes)),
        least_rows * 8 * window.across.span,
    )
    tile = share(whole, pixels, planes * variant.lanes, (least_rows, variant.lanes), threads, True)
    axes = list(zip(window, tile[1:3], whole[1:3], output.shape[1:3], strict=True))
    reach = [
        min(size + 2 * axis.span, total + axis.before + axis.after + axis.stride)
        for axis, size, total, _ in axes
    ]
    windows = [min((size + axis.span) // axis.stride + 1, count) for axis, size, _, count in axes]
    pitches, gradient_pitches = (
        pitches_for((tile[0], *one), variant.lanes) for one in (reach, windows)
    )
    down, across = (np.arange(axis.taps) * axis.dilation for axis in window)
    fields = [
        (axis.stride, axis.before, axis.span, axis.dilation, count) for axis, _, _, count in axes
    ]
    elements = tile[3] // variant.lanes * (2 * pitches[3] + gradient_pitches[3])
    return Launch(
        _route,
        variant,
        count=count_tiles(whole, tile),
        nanoseconds=0.3 * math.prod(whole) + 0.05 * window.taps * math.prod(output.shape),
        scratch=elements * variant.dtype.itemsize + 192,
        array_view=source,
        pitches=pitches,
        gradient_view=output,
        gradient_pitches=gradient_pitches,
        tiling=(whole, tile),
        down=fields[0],
        across=fields[1],
        taps=down[:, None] * reach[1] + across,
        tap_count=window.taps,
    )
