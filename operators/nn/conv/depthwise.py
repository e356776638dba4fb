"""Depthwise convolution, pooling and their gradients, in runs."""

import functools
import math
from typing import Any

from dalilite._jit import ADDRESS, Pointer, Value, fragment, inlined, pool_kernel
from dalilite._jit.machine import barrier, clear, pointer, take_scratch
from dalilite._jit.values import constant
from dalilite._jit.vector import load_first, minimum, multiply_add, where

from ..kernels.blocks import read_box
from ..kernels.microkernel import LANEWISE, MAXIMUM, combined, finished, store_sums
from ..kernels.tiles import TILING, Launch, count_tiles, four, parts_of, share, tile_at, tile_of
from .direct import TARGET, close_target, open_target, plan_direct, target_fields
from .filters import FilterLayout
from .problem import Sweep
from .runs import RUNS, RunVariant, inside, run_fields, run_tile, traversal


@fragment
def _start(variant: RunVariant) -> list[Value]:
    return [
        constant(-math.inf if variant.kind == MAXIMUM else 0, variant.dtype, variant.lanes)
    ] * variant.width


@fragment
def _add_row(
    sums: list[Value], row: list[Any], offset: Value, weights: Pointer, variant: RunVariant
) -> list[Value]:
    weight = functools.cache(lambda tap: (weights + tap * variant.lanes).load(variant.lanes))
    for vector, pixel, tap in variant.pairs(row, offset):
        if variant.kind == LANEWISE:
            sums[pixel] = multiply_add(vector, weight(tap), sums[pixel])
        else:
            sums[pixel] = combined(sums[pixel], vector, variant.kind)
    barrier([])
    return sums


@fragment
def _pixel_places(run: list[Any], variant: RunVariant) -> list[Pointer]:
    """Only the last cell can reach past the edge. Such a pixel repeats the place before."""
    (start, stride, count, _), whole = run, variant.width - len(variant.phases) + 1
    return [
        start + stride * (x if x < whole else minimum(count - 1, x)) for x in range(variant.width)
    ]


@inlined
def _compute_run(
    job: Any, row: Any, rows: Any, weights: Any, run: Any, channel: int, variant: Any
) -> None:
    sums = _start(variant)
    for index in range(rows[0][1]):
        is_inside, offset, taps = inside(rows, index)
        if is_inside:
            sums = _add_row(sums, row, offset, weights + taps, variant)
    places, channels = _pixel_places(run, variant), row[5]
    store_sums(finished(sums, places, 0, channel, channels, job, variant), places, 0, channels)


_compute_tile = traversal(_compute_run)


@pool_kernel(*TARGET, *RUNS, tiling=TILING, weights=ADDRESS)
def _convolve(job: Any, thread: Any, variant: RunVariant) -> int:
    cell, cells = tile_at(job.tiling, thread.row)
    buffer, free = take_scratch(thread.scratch, variant.dtype, job.buffered)
    blocks, free = take_scratch(free, variant.dtype, 0)
    top, shape = cell[1] * job.phases, four(job.target_view.shape)
    corner, height = (cell[0], top, 0, cell[3]), min(cells[1] * job.phases, shape[1] - top)
    target = open_target(job, buffer, corner, variant), four(job.target_pitches), height, shape[2]
    _compute_tile(job, cell, cells, blocks, target, pointer(job.weights, variant.dtype), variant)
    close_target(job, buffer, corner, (cells[0], height, shape[2], cells[3]), variant)
    return 0


def _launch(kernel: Any, sweep: Sweep, tile: Any, count: int, **others: Any) -> Launch:
    _, down, _ = sweep.walks()
    pixels = tile[0], tile[1] * len(down.phases), sweep.target.shape[2]
    fields = run_fields(sweep, tile) | target_fields(sweep, pixels, tile[3])
    scratch = (fields["source_size"] + fields["buffered"]) * sweep.variant.dtype.itemsize + 128
    variant, time = RunVariant.of(sweep), sweep.nanoseconds
    return Launch(
        kernel, variant, count=count, nanoseconds=time, scratch=scratch, **fields, **others
    )


@functools.lru_cache(512)
def plan_exact(sweep: Sweep, threads: int) -> Launch:
    """As `plan_direct`, which this falls back to for a sweep that has no `RunVariant`."""
    if RunVariant.of(sweep) is None:
        return plan_direct(sweep, threads)
    (images, height, width, channels), (_, down, across) = sweep.target.shape, sweep.walks()
    whole = (
        images,
        parts_of(height, len(down.phases)),
        parts_of(width, len(across.phases)),
        channels,
    )
    tile = run_tile(sweep, whole, threads)
    return _launch(_convolve, sweep, tile, count_tiles(whole, tile), tiling=(whole, tile))


@fragment
def _gradients(run: list[Any], channels: Value, variant: RunVariant) -> list[Value]:
    return [load_first(run[0] + run[1] * x, channels, variant.lanes) for x in range(variant.cells)]


@fragment
def _without(vectors: list[Value], done: Value) -> list[Value]:
    return [where(done > x, 0, vector) for x, vector in enumerate(vectors)]


@fragment
def _credit_row(
    weights: Pointer, row: list[Any], offset: Value, gradients: list[Value], variant: RunVariant
) -> None:
    sums: dict[int, Value] = {}
    for vector, pixel, tap in variant.pairs(row, offset):
        sums[tap] = (
            multiply_add(vector, gradients[pixel], sums[tap])
            if tap in sums
            else vector * gradients[pixel]
        )
    for tap, total in sums.items():
        place = weights + tap * variant.lanes
        place.store(place.load(variant.lanes) + total)
    barrier([])


@inlined
def _credit_run(
    job: Any, row: Any, rows: Any, weights: Any, run: Any, channel: int, variant: Any
) -> None:
    gradients = _gradients(run, row[5], variant)
    if run[3]:
        gradients = _without(gradients, run[3])
    for index in range(rows[0][1]):
        is_inside, offset, taps = inside(rows, index)
        if is_inside:
            _credit_row(weights + taps, row, offset, gradients, variant)


_credit_tile = traversal(_credit_run)


@pool_kernel(
    *TARGET,
    *RUNS,
    tiling=TILING,
    pixel_tiling=TILING,
    pixel_tiles="i8",
    parts=ADDRESS,
    part_size="i8",
)
def _sum_part(job: Any, thread: Any, variant: RunVariant) -> int:
    # The tiling counts parts and channels. Here `target` is read: it is the output's gradient.
    (part, _, _, channel), (_, _, _, channels) = tile_at(job.tiling, thread.row)
    buffer, free = take_scratch(thread.scratch, variant.dtype, job.buffered)
    blocks, free = take_scratch(free, variant.dtype, 0)
    weights, pitches = (
        pointer(job.parts, variant.dtype) + part * job.part_size,
        four(job.target_pitches),
    )
    plane, parts = job.weight_plane, job.tiling.whole[0]
    clear(weights + channel // variant.lanes * plane, -(-channels // variant.lanes) * plane)
    for index in range(part * job.pixel_tiles // parts, (part + 1) * job.pixel_tiles // parts):
        (n, y, _, _), (images, height, width, _) = tile_at(job.pixel_tiling, index)
        corner, size = (n, y, 0, channel), (images, height, width, channels)
        if job.buffered:
            gradient = pointer(job.target, variant.dtype)
            read_box(gradient, job.target_view, corner, size, buffer, pitches, variant.vectors)
        target = open_target(job, buffer, corner, variant), pitches, height, width
        _credit_tile(job, corner, size, blocks, target, weights, variant)
    return 0


def plan_parts(sweep: Sweep, threads: int) -> tuple[Launch, int]:
    """The first half of `weight_gradient`, for a sweep with a `RunVariant`; and how many parts."""
    (images, height, width, channels), lanes = sweep.target.shape, sweep.variant.lanes
    # Each part costs a pass over all weights, so it must have enough pixels to be worth that.
    parts = min(max(images * height * width // (16 * sweep.window.taps), 1), 32, images * height)
    *tile, _, wide = run_tile(sweep, sweep.target.shape, 1)
    rows = min(tile[0] * tile[1], images * height // parts)
    tile = [*tile_of((images, height, 1), rows)[:2], width]
    pixel_tiles = count_tiles((images, height), tile)
    parts = parts_of(pixel_tiles, parts_of(pixel_tiles, parts))
    whole = parts, 1, 1, channels
    wide = share(whole, 1, wide, (1, lanes), threads, True)[3]
    launch = _launch(
        _sum_part,
        sweep,
        (*tile, wide),
        parts * parts_of(channels, wide),
        tiling=(whole, (1, 1, 1, wide)),
        pixel_tiling=((images, height, width, 1), (*tile, 1)),
        pixel_tiles=pixel_tiles,
        part_size=FilterLayout.of(sweep).size,
    )
    return launch, parts
