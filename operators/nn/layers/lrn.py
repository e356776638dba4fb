"""Local response normalization: a window along the channels.

    base[c] = k + alpha / size * (sum of x[j] ** 2 over the window of c)
    y[c]    = x[c] * base[c] ** -beta
    dx[c]   = dy[c] * base[c] ** -beta
              - 2 * alpha / size * beta * x[c]
                * (sum of dy[j] * y[j] / base[j] over the j whose windows hold c)

Vectors must hold pixels here, and not channels. So each sample is packed as if its channels were
columns and its pixels were channels. A plane then has a vector for each channel, in order.
"""

import functools
import math
from typing import NamedTuple

from dalilite._engine.batches.arrays import Array
from dalilite._engine.pool.work import SetUp
from dalilite._engine.stages.context import Resources
from dalilite._jit import (
    ADDRESS,
    JobRecord,
    Ptr,
    Thread,
    Value,
    Variant,
    Vector,
    ceil_div,
    fragment,
    inlined,
    pool_kernel,
)
from dalilite._jit.functions import exponential, logarithm
from dalilite._jit.machine import pointer, take_scratch
from dalilite._jit.vector import load, store, zeros

from ..kernels.blocks import Blocks, pack_box, pitches_for, unpack_box
from ..kernels.launch import Launch, allocate
from ..kernels.maps import VIEW_FIELD, AroundChannels, Maps, View
from ..kernels.tiles import (
    NHWC,
    NHWC_FIELD,
    TILING_FIELD,
    Tiling,
    Vectors,
    even_part,
    nhwc,
    tile_at,
)

_TILE_ELEMENTS = 1 << 14


class Lrn(NamedTuple):
    """The options of the normalization."""

    size: int
    alpha: float
    beta: float
    k: float

    def checked(self) -> "Lrn":
        """Raise unless the window has a size."""
        if not 0 < self.size < 2**31:
            raise ValueError(f"expected a positive window, got size={self.size}")
        return self

    def apply(self, resources: Resources, x: Maps, grad: Array | None = None) -> SetUp[Maps]:
        """The output; or, from the output's `grad`, the gradient of the input."""
        output = allocate(resources, x.array.shape, x.array.dtype)
        if output.size:
            launch = _plan(self, x.around_channels, Vectors.of(output.dtype))
            yield launch.on(x=x.array, dy=grad, target=output)
        return Maps(output, x.planar)


@fragment
def _power(base: Value, exponent: Value) -> Value:
    return exponential(logarithm(base) * exponent)


@fragment
def _quotient(dividend: Value, divisor: Value) -> Value:
    return dividend / divisor


@inlined
def _window_sum(plane: Ptr, first: int, size: int, channels: int, variant: Variant) -> Vector:
    """The sum of `size` vectors from number `first` on, of which `channels` exist."""
    total = zeros(variant.dtype, variant.lanes)
    for channel in range(max(first, 0), min(first + size, channels)):
        total += load(plane + channel * variant.lanes, variant.lanes)
    return total


@inlined
def _normalize_plane(
    job: JobRecord, x: Ptr, dy: Ptr, squares: Ptr, terms: Ptr, channels: int, variant: Variant
) -> None:
    """Replace a plane of `x` by the result. It overwrites the other three planes."""
    size = job.size
    for channel in range(channels):
        offset = channel * variant.lanes
        value = load(x + offset, variant.lanes)
        store(squares + offset, value * value)

    for channel in range(channels):
        offset = channel * variant.lanes
        value = load(x + offset, variant.lanes)
        sum_of_squares = _window_sum(squares, channel - size // 2, size, channels, variant)
        base = sum_of_squares * job.alpha_per_tap + job.k
        factor = _power(base, -job.beta)
        if job.dy:
            direct_term = load(dy + offset, variant.lanes) * factor
            store(dy + offset, direct_term)
            store(terms + offset, _quotient(direct_term * value, base))
        else:
            store(x + offset, value * factor)

    if job.dy:
        for channel in range(channels):
            offset = channel * variant.lanes
            # The windows that hold a channel are its own window's mirror image.
            through_bases = _window_sum(terms, channel - (size - 1) // 2, size, channels, variant)
            through_bases *= load(x + offset, variant.lanes) * (2 * job.alpha_per_tap * job.beta)
            store(x + offset, load(dy + offset, variant.lanes) - through_bases)


@pool_kernel(
    x=ADDRESS,
    dy=ADDRESS,  # 0 for the forward pass.
    target=ADDRESS,
    array_view=VIEW_FIELD,
    pitches=NHWC_FIELD,
    tiling=TILING_FIELD,
    size="i8",
    alpha_per_tap="f8",
    beta="f8",
    k="f8",
)
def _normalize_tile(job: JobRecord, thread: Thread, variant: Vectors) -> int:
    tile = tile_at(job.tiling, thread.row)
    channels = tile.size.w
    planes = ceil_div(tile.size.c, variant.lanes)
    pitches = nhwc(job.pitches)
    squares, free = take_scratch(thread.scratch, variant.dtype, pitches.c)
    terms, free = take_scratch(free, variant.dtype, pitches.c)
    x, free = take_scratch(free, variant.dtype, planes * pitches.c)
    dy, free = take_scratch(free, variant.dtype, planes * pitches.c)

    view = job.array_view
    pack_box(pointer(job.x, variant.dtype), view, tile, Blocks(x, pitches), variant)
    if job.dy:
        pack_box(pointer(job.dy, variant.dtype), view, tile, Blocks(dy, pitches), variant)
    for plane in range(planes):
        offset = plane * pitches.c
        _normalize_plane(job, x + offset, dy + offset, squares, terms, channels, variant)
    unpack_box(pointer(job.target, variant.dtype), view, tile, Blocks(x, pitches), variant)
    return 0


@functools.lru_cache(256)
def _plan(options: Lrn, shape: AroundChannels, variant: Vectors) -> Launch:
    outer, channels, inner = shape
    if inner == 1:
        view = View(NHWC(1, 1, channels, outer), NHWC(n=0, h=channels, w=1, c=channels))
    else:
        view = View(NHWC(outer, 1, channels, inner), NHWC(n=channels * inner, h=0, w=inner, c=1))
    pixels = even_part(view.shape.c, _TILE_ELEMENTS // channels, unit=variant.lanes)
    tiling = Tiling(view.shape, NHWC(1, 1, channels, pixels))
    pitches = pitches_for(tiling.tile, variant.lanes)
    plane_bytes = pitches.c * variant.dtype.itemsize
    tile_bytes = pixels // variant.lanes * plane_bytes
    return Launch(
        _normalize_tile,
        variant,
        jobs=tiling.tiles,
        nanoseconds=math.prod(shape),
        scratch=[plane_bytes, plane_bytes, tile_bytes, tile_bytes],
        array_view=view,
        pitches=pitches,
        tiling=tiling,
        size=options.size,
        alpha_per_tap=options.alpha / options.size,
        beta=options.beta,
        k=options.k,
    )
