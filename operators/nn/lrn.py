"""Local response normalization: a window along the channels.

Each sample is viewed with its channels as columns and its pixels as channels, so that in blocks a
channel's neighbours are the vectors beside it.
"""

import functools
import math
from typing import Any, NamedTuple

from dalilite.batch import Array
from dalilite.jit import ADDRESS, Value, entry, fragment, inlined
from dalilite.jit.functions import exponential, logarithm
from dalilite.jit.machine import carve, pointer
from dalilite.jit.vector import load, store, zeros
from dalilite.stage import Resources
from dalilite.work import Steps

from .blocks import VIEW, View, pitches_for, read_box, write_box
from .maps import Maps
from .tiles import FOUR, TILING, Launch, Vectors, allocate, count_tiles, evened, four, tile_at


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

    def apply(self, resources: Resources, x: Maps, grad: Array | None = None) -> Steps[Maps]:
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
def _window_sum(values: Any, first: int, size: int, channels: int, form: Any) -> Any:
    total = zeros(form.dtype, form.lanes)
    for channel in range(max(first, 0), min(first + size, channels)):
        total += load(values + channel * form.lanes, form.lanes)
    return total


@entry(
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
def _normalize(job: Any, worker: Any, form: Vectors) -> int:
    # `weight` is alpha / size. Without a `gradient`, this goes forward.
    corner, box = tile_at(job.tiling, worker.row)
    pitches, channels, size, lanes = four(job.pitches), box[2], job.size, form.lanes
    planes = -(-box[3] // lanes)
    squares, free = carve(worker.scratch, form.dtype, pitches[3])
    terms, free = carve(free, form.dtype, pitches[3])
    blocks, free = carve(free, form.dtype, planes * pitches[3])
    gradients, free = carve(free, form.dtype, 0)
    read_box(pointer(job.source, form.dtype), job.array_view, corner, box, blocks, pitches, form)
    if job.gradient:
        read_box(
            pointer(job.gradient, form.dtype), job.array_view, corner, box, gradients, pitches, form
        )
    for plane in range(planes):
        x, dy = blocks + plane * pitches[3], gradients + plane * pitches[3]
        for at in range(0, channels * lanes, lanes):
            store(squares + at, load(x + at, form.lanes) * load(x + at, form.lanes))
        for channel in range(channels):
            at = channel * lanes
            base = (
                _window_sum(squares, channel - size // 2, size, channels, form) * job.weight + job.k
            )
            factor, value = _power(base, -job.beta), load(x + at, form.lanes)
            if job.gradient:
                direct = load(dy + at, form.lanes) * factor
                store(dy + at, direct)
                store(terms + at, _quotient(direct * value, base))
            else:
                store(x + at, value * factor)
        for channel in range(channels if job.gradient else 0):
            at = channel * lanes
            others = _window_sum(terms, channel - (size - 1) // 2, size, channels, form)
            others *= load(x + at, form.lanes) * (2 * job.weight * job.beta)
            store(x + at, load(dy + at, form.lanes) - others)
    write_box(pointer(job.target, form.dtype), job.array_view, corner, box, blocks, pitches, form)
    return 0


@functools.lru_cache(256)
def _plan(options: Lrn, shape: tuple[int, int, int], form: Vectors) -> Launch:
    outer, channels, inner = shape
    if inner == 1:
        view = View((1, 1, channels, outer), (0, channels, 1, channels))
    else:
        view = View((outer, 1, channels, inner), (channels * inner, 0, inner, 1))
    tile = 1, 1, channels, evened(view.shape[3], (1 << 14) // channels, form.lanes)
    pitches = pitches_for(tile[:3], form.lanes)
    return Launch(
        _normalize,
        form,
        count=count_tiles(view.shape, tile),
        nanoseconds=math.prod(shape),
        scratch=(2 + 2 * tile[3] // form.lanes) * pitches[3] * form.dtype.itemsize + 256,
        array_view=view,
        pitches=pitches,
        tiling=(view.shape, tile),
        size=options.size,
        weight=options.alpha / options.size,
        beta=options.beta,
        k=options.k,
    )
