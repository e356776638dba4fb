"""The gradient of max pooling: each window's goes to its first largest pixel, or to its last NaN.

A job owns a tile of the input's gradient. It goes through all windows that reach the tile, so that
no two jobs write the same pixel. In a window, each lane finds its own winner, which is named by its
*tap offset*: its distance in vectors from the window's corner.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from dalilite._jit import (
    ADDRESS,
    JobRecord,
    Pointer,
    Record,
    Thread,
    Value,
    align_up,
    ceil_div,
    fragment,
    inlined,
    pool_kernel,
)
from dalilite._jit.machine import clear, pointer, take_scratch
from dalilite._jit.values import constant
from dalilite._jit.vector import load, where

from ..kernels.blocks import Blocks, pack_box, pack_padded, pitches_for, unpack_box
from ..kernels.launch import Launch
from ..kernels.maps import VIEW_FIELD, View
from ..kernels.tiles import (
    NHWC,
    NHWC_FIELD,
    TILING_FIELD,
    Box,
    Vectors,
    balanced_tiling,
    nhwc,
    offset_at,
    tile_at,
)
from ..kernels.window import Axis, Window

_AXIS_FIELD = np.dtype([(name, "i8") for name in ("stride", "before", "span", "dilation", "count")])
"""A window's `Axis`, and how many windows there are along it."""

_TILE_BYTES = 150_000
"""About how large a tile is, so that it and its gradient stay in the second cache."""

_LEAST_CHANNELS = 64
"""In NHWC, a tile with fewer would use only short pieces of each stretch of memory."""


class _Reach(NamedTuple):
    """Along one axis: the windows that reach a tile, and the pixels of the tile and of those."""

    first_window: int
    windows: int
    first_pixel: int
    pixels: int


@inlined
def _reach(axis: Record, tile_start: int, tile_length: int) -> _Reach:
    tile_end = tile_start + tile_length
    # Window i covers `span` pixels from i * stride - before on.
    first = max(ceil_div(tile_start + axis.before - axis.span + 1, axis.stride), 0)
    end = min(ceil_div(tile_end + axis.before, axis.stride), axis.count)
    if end <= first:
        return _Reach(0, 0, tile_start, tile_length)
    first_pixel = min(tile_start, first * axis.stride - axis.before)
    end_pixel = max(tile_end, (end - 1) * axis.stride - axis.before + axis.span)
    return _Reach(first, end - first, first_pixel, end_pixel - first_pixel)


@inlined
def _past_padding(axis: Record, window_start: int) -> int:
    """How many pixels into a window its first tap that is not padding lies."""
    return align_up(max(-window_start, 0), axis.dilation)


@fragment
def _no_winner(tap_offset: Value, variant: Vectors) -> tuple[Value, Value]:
    """The largest values so far, and their tap offsets. `tap_offset` wins if all are -inf."""
    offsets = tap_offset.astype(f"i{variant.dtype.itemsize}").broadcast(variant.lanes)
    return constant(-math.inf, variant.dtype, variant.lanes), offsets


@fragment
def _challenge(
    largest: Value, winners: Value, window: Pointer, tap_offset: Value, variant: Vectors
) -> tuple[Value, Value]:
    value = (window + tap_offset * variant.lanes).load(variant.lanes)
    wins = (value > largest) | value.differs(value)
    return where(wins, value, largest), where(wins, tap_offset, winners)


@fragment
def _credit(
    window: Pointer, tap_offset: Value, winners: Value, gradient: Value, variant: Vectors
) -> None:
    """Add the window's gradient to one of its pixels, in the lanes which that pixel won."""
    pixel = window + tap_offset * variant.lanes
    pixel.store(pixel.load(variant.lanes) + where(winners.equals(tap_offset), gradient, 0))


@pool_kernel(
    x=ADDRESS,
    dx=ADDRESS,
    x_view=VIEW_FIELD,
    x_pitches=NHWC_FIELD,
    dy=ADDRESS,
    dy_view=VIEW_FIELD,
    dy_pitches=NHWC_FIELD,
    tiling=TILING_FIELD,
    window_h=_AXIS_FIELD,
    window_w=_AXIS_FIELD,
    tap_offsets=ADDRESS,
    taps="i8",
)
def _route_tile(job: JobRecord, thread: Thread, variant: Vectors) -> int:
    tile = tile_at(job.tiling, thread.row)
    corner, size = tile
    rows = _reach(job.window_h, corner.h, size.h)
    columns = _reach(job.window_w, corner.w, size.w)
    pitches = nhwc(job.x_pitches)
    dy_pitches = nhwc(job.dy_pitches)
    planes = ceil_div(size.c, variant.lanes)
    x, free = take_scratch(thread.scratch, variant.dtype, planes * pitches.c)
    dx, free = take_scratch(free, variant.dtype, planes * pitches.c)
    dy, free = take_scratch(free, variant.dtype, planes * dy_pitches.c)

    clear(dx, planes * pitches.c)
    pixels = Box(
        NHWC(corner.n, rows.first_pixel, columns.first_pixel, corner.c),
        NHWC(size.n, rows.pixels, columns.pixels, size.c),
    )
    array = pointer(job.x, variant.dtype)
    pack_padded(array, job.x_view, pixels, Blocks(x, pitches), -np.inf, variant)
    if rows.windows and columns.windows:
        windows = Box(
            NHWC(corner.n, rows.first_window, columns.first_window, corner.c),
            NHWC(size.n, rows.windows, columns.windows, size.c),
        )
        array = pointer(job.dy, variant.dtype)
        pack_box(array, job.dy_view, windows, Blocks(dy, dy_pitches), variant)

    tap_offsets = pointer(job.tap_offsets, np.int64)
    taps = job.taps
    for index in range(planes * size.n):
        plane, n = divmod(index, size.n)
        for row in range(rows.windows):
            top = (rows.first_window + row) * job.window_h.stride - job.window_h.before
            for column in range(columns.windows):
                left = (columns.first_window + column) * job.window_w.stride - job.window_w.before
                first_inside = 0
                if top < 0 or left < 0:
                    first_inside = _past_padding(job.window_h, top) * pitches.h
                    first_inside += _past_padding(job.window_w, left) * pitches.w
                window = offset_at(
                    pitches, n, top - rows.first_pixel, left - columns.first_pixel, plane
                )
                largest, winners = _no_winner(first_inside // variant.lanes, variant)
                for tap in range(taps):
                    largest, winners = _challenge(
                        largest, winners, x + window, tap_offsets[tap], variant
                    )
                gradient = load(dy + offset_at(dy_pitches, n, row, column, plane), variant.lanes)
                for tap in range(taps):
                    _credit(dx + window, tap_offsets[tap], winners, gradient, variant)

    dx += offset_at(pitches, 0, corner.h - rows.first_pixel, corner.w - columns.first_pixel, 0)
    unpack_box(pointer(job.dx, variant.dtype), job.x_view, tile, Blocks(dx, pitches), variant)
    return 0


def _most_pixels(axis: Axis, tile_length: int, size: int) -> int:
    """The largest `_Reach.pixels` of any tile, on an input of `size` pixels."""
    return min(tile_length + 2 * axis.span, axis.padded(size) + axis.stride)


def _most_windows(axis: Axis, tile_length: int, count: int) -> int:
    """The largest `_Reach.windows` of any tile, where there are `count` windows in all."""
    return min((tile_length + axis.span) // axis.stride + 1, count)


@functools.lru_cache(256)
def plan_max_gradient(variant: Vectors, x: View, dy: View, window: Window, threads: int) -> Launch:
    """The work for an input `x`, its output's gradient `dy`, and `dx`, which is laid out as `x`."""
    h, w = window
    whole = x.shape
    # A tile is many windows high and wide, since it repeats those on its edges.
    least_rows = 8 * h.span
    least_pixels = least_rows * 8 * w.span
    # A tile's pixels should be long stretches of memory. In NCHW, that takes whole images.
    plane_pixels = whole.w * (whole.h if x.is_planar else min(whole.h, least_rows))
    tile_vectors = _TILE_BYTES // (variant.lanes * variant.dtype.itemsize)
    least_planes = 1 if x.is_planar else _LEAST_CHANNELS // variant.lanes
    planes = max(tile_vectors // plane_pixels, least_planes)
    pixels = tile_vectors // min(planes, ceil_div(whole.c, variant.lanes))
    tiling = balanced_tiling(
        whole,
        threads,
        pixels=max(pixels, least_pixels),
        channels=planes * variant.lanes,
        channel_unit=variant.lanes,
        cuts_channels_first=x.is_planar,
        least_rows=least_rows,
    )
    tile = tiling.tile
    reach = tile._replace(h=_most_pixels(h, tile.h, whole.h), w=_most_pixels(w, tile.w, whole.w))
    windows = tile._replace(
        h=_most_windows(h, tile.h, dy.shape.h), w=_most_windows(w, tile.w, dy.shape.w)
    )
    x_pitches = pitches_for(reach, variant.lanes)
    dy_pitches = pitches_for(windows, variant.lanes)
    plane_bytes = tile.c // variant.lanes * variant.dtype.itemsize
    row_offsets = np.arange(h.taps) * h.dilation * reach.w
    column_offsets = np.arange(w.taps) * w.dilation
    return Launch(
        _route_tile,
        variant,
        jobs=tiling.tiles,
        nanoseconds=0.3 * math.prod(whole) + 0.05 * window.taps * math.prod(dy.shape),
        scratch=[plane_bytes * x_pitches.c, plane_bytes * x_pitches.c, plane_bytes * dy_pitches.c],
        x_view=x,
        x_pitches=x_pitches,
        dy_view=dy,
        dy_pitches=dy_pitches,
        tiling=tiling,
        window_h=(h.stride, h.before, h.span, h.dilation, dy.shape.h),
        window_w=(w.stride, w.before, w.span, w.dilation, dy.shape.w),
        tap_offsets=np.add.outer(row_offsets, column_offsets),
        taps=window.taps,
    )
