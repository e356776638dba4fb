"""Local response normalization: a window along the channels.

Each sample is viewed with its channels as columns and its pixels as channels, so that in blocks a
channel's neighbours are the vectors beside it.
"""

import functools
import math
from typing import Any, NamedTuple

from dalilite._engine.batches.arrays import Array
from dalilite._engine.pool.work import SetUp
from dalilite._engine.stages.context import Resources
from dalilite._jit import ADDRESS, Value, fragment, inlined, pool_kernel
from dalilite._jit.functions import exponential, logarithm
from dalilite._jit.machine import pointer, take_scratch
from dalilite._jit.vector import load, store, zeros

from ..kernels.blocks import VIEW, View, pitches_for, read_box, write_box
from ..kernels.maps import Maps
from ..kernels.tiles import (
    FOUR,
    TILING,
    Launch,
    Vectors,
    allocate,
    count_tiles,
    evened,
    four,
    tile_at,
)


class Lrn(NamedTuple):
    """The options of ``x / (k + alpha / size * sum of x**2 over the window) ** beta``."""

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
        """The output, or with `grad` the gradient of the input."""
        output = allocate(resources, x.array.shape, x.array.dtype)
        if output.size:
            launch = _plan(self, x.around_channels, Vectors.of(output.dtype))
            yield launch.on(source=x.array, gradient=grad, target=output)
        return Maps(output, x.planar)


@fragment
def _power(base: Value, exponent: Value) -> Value:
    return exponential(logarithm(base) * exponent)


@fragment
def _quotient(dividend: Value, divisor: Value) -> Value:
    return dividend / divisor


@inlined
def _window_sum(values: Any, first: int, size: int, channels: int, variant: Any) -> Any:
    total = zeros(variant.dtype, variant.lanes)
    for channel in range(max(first, 0), min(first + size, channels)):
        total += load(values + channel * variant.lanes, variant.lanes)
    return total


@pool_kernel(
    source=ADDRESS,
    gradient=ADDRESS,
    target=ADDRESS,
    array_view=VIEW,
    pitches=FOUR,
    tiling=TILING,
    size="i8",
    weight="f8",
    beta="f8",
    k="f8",
)
def _normalize(job: Any, thread: Any, variant: Vectors) -> int:
    # `weight` is alpha / size. Without a `gradient`, this goes forward.
    corner, box = tile_at(job.tiling, thread.row)
    pitches, channels, size, lanes = four(job.pitches), box[2], job.size, variant.lanes
    planes = -(-box[3] // lanes)
    squares, free = take_scratch(thread.scratch, variant.dtype, pitches[3])
    terms, free = take_scratch(free, variant.dtype, pitches[3])
    blocks, free = take_scratch(free, variant.dtype, planes * pitches[3])
    gradients, free = take_scratch(free, variant.dtype, 0)
    read_box(
        pointer(job.source, variant.dtype), job.array_view, corner, box, blocks, pitches, variant
    )
    if job.gradient:
        read_box(
            pointer(job.gradient, variant.dtype),
            job.array_view,
            corner,
            box,
            gradients,
            pitches,
            variant,
        )
    for plane in range(planes):
        x, dy = blocks + plane * pitches[3], gradients + plane * pitches[3]
        for at in range(0, channels * lanes, lanes):
            store(squares + at, load(x + at, variant.lanes) * load(x + at, variant.lanes))
        for channel in range(channels):
            at = channel * lanes
            base = (
                _window_sum(squares, channel - size // 2, size, channels, variant) * job.weight
                + job.k
            )
            factor, value = _power(base, -job.beta), load(x + at, variant.lanes)
            if job.gradient:
                direct = load(dy + at, variant.lanes) * factor
                store(dy + at, direct)
                store(terms + at, _quotient(direct * value, base))
            else:
                store(x + at, value * factor)
        for channel in range(channels if job.gradient else 0):
            at = channel * lanes
            others = _window_sum(terms, channel - (size - 1) // 2, size, channels, variant)
            others *= load(x + at, variant.lanes) * (2 * job.weight * job.beta)
            store(x + at, load(dy + at, variant.lanes) - others)
    write_box(
        pointer(job.target, variant.dtype), job.array_view, corner, box, blocks, pitches, variant
    )
    return 0


@functools.lru_cache(256)
def _plan(options: Lrn, shape: tuple[int, int, int], variant: Vectors) -> Launch:
    outer, channels, inner = shape
    if inner == 1:
        view = View((1, 1, channels, outer), (0, channels, 1, channels))
    else:
        view = View((outer, 1, channels, inner), (channels * inner, 0, inner, 1))
    tile = 1, 1, channels, evened(view.shape[3], (1 << 14) // channels, variant.lanes)
    pitches = pitches_for(tile[:3], variant.lanes)
    return Launch(
        _normalize,
        variant,
        count=count_tiles(view.shape, tile),
        nanoseconds=math.prod(shape),
        scratch=(2 + 2 * tile[3] // variant.lanes) * pitches[3] * variant.dtype.itemsize + 256,
        array_view=view,
        pitches=pitches,
        tiling=(view.shape, tile),
        size=options.size,
        weight=options.alpha / options.size,
        beta=options.beta,
        k=options.k,
    )
