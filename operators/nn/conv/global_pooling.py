"""Pooling with one window that covers the whole image, and the gradient of such an average.

In NCHW, vectors run along each channel's pixels, and their lanes are combined at the end. In NHWC,
they run along the channels. Either way each element is read once, in the order of memory.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from dalilite._jit import (
    ADDRESS,
    JobRecord,
    Ptr,
    Scalar,
    Thread,
    Value,
    Variant,
    fragment,
    inlined,
    pool_kernel,
)
from dalilite._jit.machine import pointer, read_ahead
from dalilite._jit.values import constant
from dalilite._jit.vector import fold, load, load_first, store_first

from ..kernels.blocks import prefetch_elements
from ..kernels.launch import Launch
from ..kernels.maps import View
from ..kernels.microkernel import identity, load_or_identity, pool_step
from ..kernels.tiles import (
    NHWC,
    TILING_FIELD,
    Tiling,
    Vectors,
    even_part,
    stretch_elements,
    tile_at,
)

_PREFETCH_DISTANCE = 1024

_PIXELS_AT_ONCE = 8
"""In NHWC, how many pixels a vector's result stays in a register for."""

_PARTIAL_LENGTH = 1024
"""In NCHW, how many pixels are summed apart. Summing in two levels keeps large images accurate."""

_FIELDS = [
    ("images", ADDRESS),
    ("pooled", ADDRESS),  # A value for each channel of each image.
    ("pixels", "i8"),
    ("divisor", "f8"),
    ("tiling", TILING_FIELD),  # Of `pooled`: only n and c count.
]


class _Variant(NamedTuple):
    dtype: np.dtype[Any]
    lanes: int
    kind: int
    is_planar: bool


@fragment
def _identity(variant: _Variant) -> Value:
    return constant(identity(variant.kind), variant.dtype, variant.lanes)


@fragment
def _combine(total: Value, value: Value, variant: _Variant) -> Value:
    return pool_step(total, value, variant.kind)


@fragment
def _combine_lanes(vector: Value, variant: _Variant) -> Value:
    return fold(vector, functools.partial(pool_step, kind=variant.kind))


@fragment
def _divided(value: Value, divisor: Value) -> Value:
    return value / divisor.astype(value.dtype)


@fragment
def _broadcast(value: Value, variant: _Variant) -> Value:
    return value.broadcast(variant.lanes)


@inlined
def _pool_plane(plane: Ptr, pixels: int, variant: Variant) -> Scalar:
    leftover = pixels % variant.lanes
    in_full_vectors = pixels - leftover
    total = load_or_identity(plane + in_full_vectors, leftover, variant.lanes, variant.kind)
    for first in range(0, in_full_vectors, _PARTIAL_LENGTH):
        partial = _identity(variant)
        for offset in range(first, min(first + _PARTIAL_LENGTH, in_full_vectors), variant.lanes):
            read_ahead(plane + offset + _PREFETCH_DISTANCE)
            partial = _combine(partial, load(plane + offset, variant.lanes), variant)
        total = _combine(total, partial, variant)
    return _combine_lanes(total, variant)


@inlined
def _pool_pixels(job: JobRecord, image: Ptr, pooled: Ptr, channels: int, variant: Variant) -> None:
    pixel_pitch = job.tiling.whole.c
    for first in range(0, job.pixels, _PIXELS_AT_ONCE):
        end = min(first + _PIXELS_AT_ONCE, job.pixels)
        # The next pixels are prefetched in the order of memory, unless the tile has only parts.
        upcoming = image + end * pixel_pitch
        for channel in range(0, channels, variant.lanes):
            count = channels - channel
            total = _identity(variant)
            for pixel in range(first, end):
                source = image + pixel * pixel_pitch + channel
                if channels < pixel_pitch:
                    upcoming = source + _PIXELS_AT_ONCE * pixel_pitch
                prefetch_elements(upcoming, variant.lanes)
                upcoming += variant.lanes
                total = _combine(total, load_first(source, count, variant.lanes), variant)
            if first > 0:
                total = _combine(total, load_first(pooled + channel, count, variant.lanes), variant)
            if end == job.pixels:
                total = _divided(total, job.divisor)
            store_first(pooled + channel, total, count)


@pool_kernel(*_FIELDS)
def _pool_tile(job: JobRecord, thread: Thread, variant: _Variant) -> int:
    corner, size = tile_at(job.tiling, thread.row)
    all_channels = job.tiling.whole.c
    for n in range(corner.n, corner.n + size.n):
        image = pointer(job.images, variant.dtype) + n * all_channels * job.pixels
        pooled = pointer(job.pooled, variant.dtype) + n * all_channels
        if variant.is_planar:
            for channel in range(corner.c, corner.c + size.c):
                total = _pool_plane(image + channel * job.pixels, job.pixels, variant)
                pooled[channel] = _divided(total, job.divisor)
        else:
            _pool_pixels(job, image + corner.c, pooled + corner.c, size.c, variant)
    return 0


@pool_kernel(*_FIELDS)
def _spread_tile(job: JobRecord, thread: Thread, variant: _Variant) -> int:
    # `pooled` is the gradient of the output, and `images` gets that of the input.
    corner, size = tile_at(job.tiling, thread.row)
    all_channels = job.tiling.whole.c
    pixels = job.pixels
    factor = 1 / job.divisor
    end = corner.c + size.c
    for n in range(corner.n, corner.n + size.n):
        image = pointer(job.images, variant.dtype) + n * all_channels * pixels
        pooled = pointer(job.pooled, variant.dtype) + n * all_channels
        if variant.is_planar:
            for channel in range(corner.c, end):
                share = _broadcast(pooled[channel], variant) * factor
                for pixel in range(0, pixels, variant.lanes):
                    store_first(image + channel * pixels + pixel, share, pixels - pixel)
        else:
            for pixel in range(pixels):
                for channel in range(corner.c, end, variant.lanes):
                    share = load_first(pooled + channel, end - channel, variant.lanes) * factor
                    store_first(image + pixel * all_channels + channel, share, end - channel)
    return 0


@functools.lru_cache(256)
def plan_global_pooling(
    dtype: np.dtype[Any], kind: int, images: View, divisor: int, transposed: bool
) -> Launch:
    """The work that fills `pooled` from `images` or, if `transposed`, `images` from `pooled`."""
    shape = images.shape
    pixels = shape.h * shape.w
    is_planar = images.is_planar or shape.c == 1
    # In NHWC, the sums of several registers hide each other's latency.
    registers = 1 if is_planar or shape.c < 128 else 4
    variant = _Variant(dtype, registers * Vectors.of(dtype).lanes, kind, is_planar)
    wanted_channels = stretch_elements(math.prod(shape)) // pixels
    # In NHWC, fewer channels would leave only short stretches of memory.
    channels = even_part(shape.c, wanted_channels, unit=1 if is_planar else 512)
    tile = NHWC(even_part(shape.n, wanted_channels // shape.c), 1, 1, channels)
    tiling = Tiling(NHWC(shape.n, 1, 1, shape.c), tile)
    return Launch(
        _spread_tile if transposed else _pool_tile,
        variant,
        jobs=tiling.tiles,
        nanoseconds=0.08 * math.prod(shape),
        pixels=pixels,
        divisor=divisor,
        tiling=tiling,
    )
