"""Dense 3x3 convolution by Winograd's F(4x4, 3x3): 36 products for 16 pixels, in place of 144.

Each 6x6 *patch* of the input, and each filter, is transformed to 36 *points*. Every point is then
a matrix product over the channels, and the 36 results turn into a 4x4 square of the output.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.pool.work import SetUp
from dalilite._engine.stages.context import Resources
from dalilite._jit import ADDRESS, Pointer, Value, fragment, inlined, pool_kernel
from dalilite._jit.machine import pointer, take_scratch
from dalilite._jit.vector import any_set, minimum, multiply_add, zeros

from ..kernels.blocks import pitches_for
from ..kernels.microkernel import (
    DENSE,
    Product,
    finish_of,
    finished,
    list_pixels,
    multiply,
    pad_rows,
    store_sums,
)
from ..kernels.tiles import (
    TILING,
    Four,
    Launch,
    allocate,
    count_tiles,
    dot,
    four,
    parts_of,
    share,
    tile_at,
)
from .direct import TARGET, close_target, open_target, target_fields
from .filters import FilterLayout, pack_filters
from .problem import SOURCE, Sweep, read_source

NOT_FINITE = 1
"""The status of a job that met NaN or infinity, which the transforms would spread to a square."""

_POINTS = 36
_PATCHES_AT_ONCE = 96


@functools.lru_cache(1024)
def suits(sweep: Sweep, reused: bool) -> bool:
    """Whether this is faster than the direct way. `reused` filters are transformed only once."""
    plain = all(axis[:3] == (3, 1, 1) for axis in sweep.window)
    if sweep.is_compact or not (
        plain and sweep.variant.kind == DENSE and sweep.variant.dtype == np.float32
    ):
        return False
    images, height, width, _ = sweep.target.shape
    patches = images * parts_of(height, 4) * parts_of(width, 4)
    inputs, outputs = sweep.inputs, sweep.outputs
    # In multiplications, for each pair of an input and an output channel.
    transforms = 400 * (parts_of(inputs, 16) + parts_of(outputs, 16)) * 16 / (inputs * outputs)
    filters = _POINTS * (8 if reused else 30)
    return patches * (_POINTS + transforms) + filters < 0.9 * 9 * images * height * width


def _both_ways(transform: Callable[..., list[Value]], square: list[list[Value]]) -> list[Value]:
    """Apply a transform to the rows of a square, and then to its columns. Returns it row by row."""
    columns = [
        transform(*column) for column in zip(*(transform(*row) for row in square), strict=True)
    ]
    return [value for row in zip(*columns, strict=True) for value in row]


def _input_points(d0: Value, d1: Value, d2: Value, d3: Value, d4: Value, d5: Value) -> list[Value]:
    even, odd = multiply_add(d2, -4, d4), multiply_add(d1, -4, d3)
    near_even, near_odd = d4 - d2, d3 - d1
    return [
        multiply_add(d0 - d2, 4, near_even),
        even + odd,
        even - odd,
        multiply_add(near_odd, 2, near_even),
        multiply_add(near_odd, -2, near_even),
        multiply_add(near_odd, -4, d5 - d3),
    ]


def _filter_points(g0: Value, g1: Value, g2: Value) -> list[Value]:
    ends, weighted = (g0 + g2) * (-1 / 6), multiply_add(g0, 1 / 24, g2 * (1 / 6))
    middle = [multiply_add(g1, sign / 6, ends) for sign in (-1, 1)]
    return [g0 * 0.25, *middle, *(multiply_add(g1, sign / 12, weighted) for sign in (1, -1)), g2]


def _output_pixels(m0: Value, m1: Value, m2: Value, m3: Value, m4: Value, m5: Value) -> list[Value]:
    near_sum, near_gap, far_sum, far_gap = m1 + m2, m1 - m2, m3 + m4, m3 - m4
    return [
        m0 + near_sum + far_sum,
        multiply_add(far_gap, 2, near_gap),
        multiply_add(far_sum, 4, near_sum),
        multiply_add(far_gap, 8, near_gap) + m5,
    ]


def _square(start: Pointer, down: Value, across: Value | int, size: int, lanes: int) -> Any:
    return [[(start + down * y + across * x).load(lanes) for x in range(size)] for y in range(size)]


def _store_points(target: Pointer, step: Value, points: list[Value]) -> None:
    for point in points:
        target.store(point)
        target += step


@fragment
def _transform_filter(
    target: Pointer, step: Value, taps: Pointer, tap_step: Value, variant: Any
) -> None:
    square = _square(taps, tap_step * 3, tap_step, 3, variant.lanes)
    _store_points(target, step, _both_ways(_filter_points, square))


@fragment
def _transform_patch(
    target: Pointer, step: Value, patch: Pointer, pitch: Value, variant: Any
) -> None:
    square = _square(patch, pitch, variant.lanes, 6, variant.lanes)
    _store_points(target, step, _both_ways(_input_points, square))


@fragment
def _transform_back(points: Pointer, step: Value, variant: Any) -> tuple[list[Value], Value]:
    """The 16 pixels, and a vector that is 0 unless one of them is not finite."""
    pixels = _both_ways(_output_pixels, _square(points, step * 6, step, 6, variant.lanes))
    total = functools.reduce(Value.__add__, pixels)
    return pixels, total - total


@fragment
def _pixel_places(
    start: Pointer, pitches: list[Value], rows: Value, columns: Value
) -> list[Pointer]:
    """The places of a square's pixels. Those past the edge repeat an earlier one's."""
    across = [minimum(columns - 1, x) * pitches[2] for x in range(4)]
    return [start + minimum(rows - 1, y) * pitches[1] + x for y in range(4) for x in across]


@pool_kernel(
    blocks=ADDRESS,
    points=ADDRESS,
    plane="i8",
    inputs="i8",
    first="i8",
    channel_step="i8",
    tap_step="i8",
)
def _transform_filters(job: Any, thread: Any, variant: Product) -> int:
    # Each job makes one plane of the result: for each point, a vector for each input channel.
    step = (job.inputs | 1) * variant.lanes
    taps = pointer(job.blocks, variant.dtype) + thread.row * job.plane + job.first
    target = pointer(job.points, variant.dtype) + thread.row * (_POINTS * step + variant.lanes)
    for channel in range(job.inputs):
        place = taps + channel * job.channel_step
        _transform_filter(target + channel * variant.lanes, step, place, job.tap_step, variant)
    return 0


def _filter_plane(sweep: Sweep) -> int:
    return (_POINTS * (sweep.inputs | 1) + 1) * sweep.variant.lanes


@functools.lru_cache(256)
def _plan_filters(sweep: Sweep) -> tuple[Launch, int]:
    layout = FilterLayout.of(sweep)
    planes = layout.size // layout.pitches[3]
    size = planes * _filter_plane(sweep)
    launch = Launch(
        _transform_filters,
        sweep.variant,
        count=planes,
        nanoseconds=0.2 * size,
        plane=layout.pitches[3],
        inputs=sweep.inputs,
        first=8 * layout.tap_step * sweep.transposed,
        channel_step=layout.channel_step,
        tap_step=-layout.tap_step if sweep.transposed else layout.tap_step,
    )
    return launch, size


def transform_filters(resources: Resources, sweep: Sweep, weight: Array) -> SetUp[Array]:
    """The points of contiguous weights of PyTorch's shape."""
    blocks = yield from pack_filters(resources, sweep, weight)
    launch, size = _plan_filters(sweep)
    points = allocate(resources, [size], weight.dtype)
    yield launch.on(blocks=blocks, points=points)
    return points


@inlined
def _transform_source(job: Any, points: Any, blocks: Any, patches: Four, variant: Any) -> None:
    pitches = four(job.pitches)
    for block in range(job.planes):
        target = points + block * job.patch_plane
        for n in range(patches[0]):
            for y in range(patches[1]):
                for x in range(patches[2]):
                    patch = blocks + dot((n, 4 * y, 4 * x, block), pitches)
                    _transform_patch(target, job.source_step, patch, pitches[1], variant)
                    target += variant.lanes


@inlined
def _transform_target(
    job: Any, target: Any, points: Any, channel: int, size: Four, variant: Any
) -> bool:
    """Returns whether all results are finite."""
    pitches, flaws = four(job.target_pitches), zeros(variant.dtype, variant.lanes)
    for n in range(size[0]):
        for y in range(0, size[1], 4):
            for x in range(0, size[2], 4):
                for block in range(-(-size[3] // variant.lanes)):
                    first = block * variant.lanes
                    square = points + block * job.patch_plane
                    sums, flaw = _transform_back(square, job.target_step, variant)
                    start = target + dot((n, y, x, block), pitches)
                    places = _pixel_places(start, pitches, size[1] - y, size[2] - x)
                    sums = finished(sums, places, 0, channel + first, size[3] - first, job, variant)
                    store_sums(sums, places, 0, size[3] - first)
                    flaws += flaw
                points += variant.lanes
    return not any_set(flaws)


@pool_kernel(
    *TARGET,
    *SOURCE,
    tiling=TILING,
    steps=ADDRESS,
    panel="i8",
    padded_section="i8",
    patch_plane="i8",
    source_step="i8",
    target_step="i8",
    weights=ADDRESS,
    weight_plane="i8",
)
def _convolve(job: Any, thread: Any, variant: Product) -> int:
    # The tiling counts patches. Each point of the source, and of the target, is blocks with a
    # vector for each patch, and is `source_step` or `target_step` away from the next.
    patch, patches = tile_at(job.tiling, thread.row)
    count, shape = patches[0] * patches[1] * patches[2], four(job.target_view.shape)
    rows, free = take_scratch(thread.scratch, np.int64, 2 * (count + variant.height))
    buffer, free = take_scratch(free, variant.dtype, job.buffered)
    sources, free = take_scratch(free, variant.dtype, _POINTS * job.source_step)
    targets, free = take_scratch(
        free, variant.dtype, 0
    )  # The source's blocks are here before them.
    list_pixels(rows, (1, 1, count), (0, 0, variant.lanes, 0), (0, 0, variant.lanes, 0))
    pad_rows(rows, count, variant)
    steps, top, left, read = (
        (pointer(job.steps, np.int64), job.inputs),
        4 * patch[1],
        4 * patch[2],
        -1,
    )
    for padded in range(patch[3], patch[3] + patches[3], job.panel):
        group, first = divmod(padded, job.padded_section)
        channel, channels = group * job.outputs + first, min(job.panel, job.outputs - first)
        if group != read:
            pixels = patches[0], 4 * patches[1], 4 * patches[2], job.inputs
            read_source(job, targets, (patch[0], top, left, group * job.inputs), pixels, variant)
            _transform_source(job, sources, targets, patches, variant)
            read = group
        plane = group * -(-job.outputs // variant.lanes) + first // variant.lanes
        weights = pointer(job.weights, variant.dtype) + plane * job.weight_plane
        for point in range(_POINTS):
            factors = weights + point * (job.inputs | 1) * variant.lanes, job.weight_plane, 1
            whole = channels + -channels % variant.lanes
            into = targets + point * job.target_step, job.patch_plane, -1, whole, False
            following = sources + (point + 1) % _POINTS * job.source_step
            multiply(
                (sources + point * job.source_step, following, job.source_step),
                factors,
                into,
                (rows, count),
                steps,
                finish_of(job),
                variant,
            )
        corner = patch[0], top, left, channel
        height, width = min(4 * patches[1], shape[1] - top), min(4 * patches[2], shape[2] - left)
        size = patches[0], height, width, channels
        if not _transform_target(
            job, open_target(job, buffer, corner, variant), targets, channel, size, variant
        ):
            return NOT_FINITE
        close_target(job, buffer, corner, size, variant)
    return 0


@functools.lru_cache(256)
def plan_winograd(sweep: Sweep, threads: int) -> Launch:
    """As `plan_direct`, with `weights` from `transform_filters`."""
    variant, (images, height, width, _) = sweep.variant, sweep.target.shape
    whole = images, parts_of(height, 4), parts_of(width, 4), sweep.groups * sweep.padded_section
    weighty = sweep.outputs > math.prod(whole[:3]) // 2
    tile = share(whole, _PATCHES_AT_ONCE, whole[3], (1, sweep.panel), threads, by_channels=weighty)
    pixels = tile[0], 4 * tile[1], 4 * tile[2]
    fields = sweep.source_fields(pixels, sweep.planes_for(whole[3])) | target_fields(
        sweep, pixels, sweep.panel
    )
    plane = pitches_for(tile[:3], variant.lanes)[3]
    source_step = (fields["planes"] | 1) * plane
    target_step = (sweep.panel // variant.lanes | 1) * plane
    offsets = sweep.channel_offsets(sweep.inputs, plane), np.arange(sweep.inputs) * variant.lanes
    elements = max(_POINTS * target_step, fields["planes"] * fields["pitches"][3])
    elements += _POINTS * source_step + fields["buffered"]
    return Launch(
        _convolve,
        variant,
        count=count_tiles(whole, tile),
        nanoseconds=sweep.nanoseconds / 2,
        scratch=16 * (math.prod(tile[:3]) + variant.height)
        + elements * variant.dtype.itemsize
        + 256,
        **fields,
        tiling=(whole, tile),
        steps=np.stack(offsets, axis=1),
        panel=sweep.panel,
        padded_section=sweep.padded_section,
        patch_plane=plane,
        source_step=source_step,
        target_step=target_step,
        weight_plane=_filter_plane(sweep),
    )
