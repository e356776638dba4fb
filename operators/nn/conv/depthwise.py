"""Depthwise convolution, pooling and their gradients, in runs."""

import functools

from dalilite._jit import (
    ADDRESS,
    JobRecord,
    Pointer,
    Ptr,
    Thread,
    Value,
    Variant,
    ceil_div,
    fragment,
    inlined,
    pool_kernel,
)
from dalilite._jit.machine import barrier, clear, pointer, take_scratch
from dalilite._jit.values import constant
from dalilite._jit.vector import load_first, minimum, multiply_add, where

from ..kernels.blocks import pack_box
from ..kernels.epilogue import apply_epilogue, store_tile, stream_tile
from ..kernels.launch import Launch
from ..kernels.microkernel import LANEWISE, identity, pool_step
from ..kernels.tiles import (
    NHWC,
    TILING_FIELD,
    Box,
    Tiling,
    balanced_tiling,
    pixel_tile,
    tile_at,
    with_channels,
)
from .filters import FilterLayout, open_filters
from .problem import ConvProblem
from .runs import (
    RUN_FIELDS,
    FilterRows,
    RunVariant,
    SourceRow,
    TargetRun,
    filter_row,
    for_each_run,
    run_launch,
    run_tile,
)
from .target import close_target, open_target

_MOST_PARTS = 32


@fragment
def _new_run(variant: RunVariant) -> list[Value]:
    return [constant(identity(variant.kind), variant.dtype, variant.lanes)] * variant.pixels


@fragment
def _add_filter_row(
    sums: list[Value], row: SourceRow, row_offset: Value, weights: Pointer, variant: RunVariant
) -> list[Value]:
    @functools.cache
    def weight(tap: int) -> Value:
        return (weights + tap * variant.lanes).load(variant.lanes)

    for vector, uses in variant.columns(SourceRow(*row), row_offset):
        for pixel, tap in uses:
            if variant.kind == LANEWISE:
                sums[pixel] = multiply_add(vector, weight(tap), sums[pixel])
            else:
                sums[pixel] = pool_step(sums[pixel], vector, variant.kind)
        # Or LLVM would load the whole row first, and spill the accumulators.
        barrier([sums[use.pixel] for use in uses])
    return sums


@fragment
def _pixel_pointers(
    start: Pointer, pixel_pitch: Value, pixels_left: Value, variant: RunVariant
) -> list[Pointer]:
    """Only the last cell's later phases can lie past the edge. They repeat the pixel before."""
    surely_inside = variant.pixels - variant.cell_pixels + 1
    return [
        start + pixel_pitch * (x if x < surely_inside else minimum(pixels_left - 1, x))
        for x in range(variant.pixels)
    ]


@inlined
def _convolve_run(
    job: JobRecord, row: SourceRow, rows: FilterRows, weights: Ptr, run: TargetRun, variant: Variant
) -> None:
    sums = _new_run(variant)
    for index in range(rows.length):
        meets_source, row_offset, weight_offset = filter_row(rows, index)
        if meets_source:
            sums = _add_filter_row(sums, row, row_offset, weights + weight_offset, variant)
    pixels = _pixel_pointers(run.start, run.pixel_pitch, run.pixels_left, variant)
    sums = apply_epilogue(job, sums, pixels, 0, run.first_channel, row.channels, variant)
    if job.streams:
        stream_tile(sums, pixels, 0)
    else:
        store_tile(sums, pixels, 0, row.channels)


_convolve_runs = for_each_run(_convolve_run)


@pool_kernel(
    *RUN_FIELDS,
)
def _convolve_tile(job: JobRecord, thread: Thread, variant: RunVariant) -> int:
    buffer, free = take_scratch(thread.scratch, variant.dtype, job.buffer_elements)
    source_copy, free = take_scratch(free, variant.dtype, job.source_elements)
    weight_buffer, free = take_scratch(free, variant.dtype, job.weight_buffer_elements)
    cells = tile_at(job.tiling, thread.row)
    top = cells.corner.h * job.phases_h
    height = min(cells.size.h * job.phases_h, job.target_view.shape.h - top)
    corner = NHWC(cells.corner.n, top, 0, cells.corner.c)
    size = NHWC(cells.size.n, height, job.target_view.shape.w, cells.size.c)
    results = open_target(job, buffer, Box(corner, size), variant)
    weights = open_filters(job, weight_buffer, 0, corner.c, size.c, variant)
    _convolve_runs(job, cells, source_copy, results, size, weights, variant)
    close_target(job, results, Box(corner, size), variant)
    return 0


@functools.lru_cache(512)
def plan_runs(problem: ConvProblem, threads: int, jobs_pack: bool) -> Launch:
    """As `plan_direct`, for a problem that has a `RunVariant`."""
    tiling = Tiling(problem.cells._replace(c=problem.target.shape.c), run_tile(problem, threads))
    return run_launch(_convolve_tile, problem, tiling.tile, jobs_pack, {"tiling": tiling})


@fragment
def _load_gradients(
    start: Pointer, pixel_pitch: Value, channels: Value, variant: RunVariant
) -> list[Value]:
    pixels = [start + pixel_pitch * x for x in range(variant.cells)]
    return [load_first(pixel, channels, variant.lanes) for pixel in pixels]


@fragment
def _zero_first(vectors: list[Value], count: Value) -> list[Value]:
    return [where(count > index, 0, vector) for index, vector in enumerate(vectors)]


@fragment
def _add_to_filter_row(
    sums: Pointer, row: SourceRow, row_offset: Value, gradients: list[Value], variant: RunVariant
) -> None:
    """Add a run's terms to the gradients of one row of weights, which are at `sums`."""
    totals: dict[int, Value] = {}
    for vector, uses in variant.columns(SourceRow(*row), row_offset):
        for pixel, tap in uses:
            if tap in totals:
                totals[tap] = multiply_add(vector, gradients[pixel], totals[tap])
            else:
                totals[tap] = vector * gradients[pixel]
        barrier([totals[use.tap] for use in uses])
    for tap, total in totals.items():
        place = sums + tap * variant.lanes
        place.store(place.load(variant.lanes) + total)


@inlined
def _sum_run(
    job: JobRecord, row: SourceRow, rows: FilterRows, sums: Ptr, run: TargetRun, variant: Variant
) -> None:
    gradients = _load_gradients(run.start, run.pixel_pitch, row.channels, variant)
    if run.repeated_cells:
        gradients = _zero_first(gradients, run.repeated_cells)
    for index in range(rows.length):
        meets_source, row_offset, weight_offset = filter_row(rows, index)
        if meets_source:
            _add_to_filter_row(sums + weight_offset, row, row_offset, gradients, variant)


_sum_runs = for_each_run(_sum_run)


@pool_kernel(
    *RUN_FIELDS,
    pixel_tiling=TILING_FIELD,
    pixel_tiles="i8",
    parts=ADDRESS,
    part_elements="i8",
)
def _sum_part(job: JobRecord, thread: Thread, variant: RunVariant) -> int:
    # The job's target is only read: it is the gradient of the output. The tiling's n counts parts.
    buffer, free = take_scratch(thread.scratch, variant.dtype, job.buffer_elements)
    source_copy, free = take_scratch(free, variant.dtype, job.source_elements)
    corner, size = tile_at(job.tiling, thread.row)
    part = corner.n
    sums = pointer(job.parts, variant.dtype) + part * job.part_elements
    sums += corner.c // variant.lanes * job.weight_pitches.c
    clear(sums, ceil_div(size.c, variant.lanes) * job.weight_pitches.c)

    first_tile = part * job.pixel_tiles // job.tiling.whole.n
    end_tile = (part + 1) * job.pixel_tiles // job.tiling.whole.n
    for index in range(first_tile, end_tile):
        box = with_channels(tile_at(job.pixel_tiling, index), corner.c, size.c)
        gradients = open_target(job, buffer, box, variant)
        if job.buffer_elements:
            array = pointer(job.target, variant.dtype)
            pack_box(array, job.target_view, box, gradients, variant.vectors)
        _sum_runs(job, box, source_copy, gradients, box.size, sums, variant)
    return 0


def plan_run_parts(problem: ConvProblem, threads: int) -> tuple[Launch, int]:
    """The first pass of `weight_gradient` for a problem with a `RunVariant`, and how many parts."""
    shape = problem.target.shape
    all_rows = shape.n * shape.h
    # Each part costs a pass over all weights, so it must have enough pixels to be worth that.
    worthwhile = max(shape.pixels // (16 * problem.window.taps), 1)
    parts = min(worthwhile, _MOST_PARTS, all_rows)

    # The order of the sums follows the tiles of pixels, which must not depend on `threads`.
    largest = run_tile(problem, threads=1)
    rows = min(largest.n * largest.h, all_rows // parts)
    tile = pixel_tile(shape._replace(w=1), rows, channels=1)._replace(w=shape.w)
    pixel_tiling = Tiling(shape._replace(c=1), tile)
    parts = ceil_div(pixel_tiling.tiles, ceil_div(pixel_tiling.tiles, parts))

    tiling = balanced_tiling(
        NHWC(parts, 1, 1, shape.c),
        threads,
        pixels=1,
        channels=largest.c,
        channel_unit=problem.lanes,
        cuts_channels_first=True,
    )
    fields = {
        "tiling": tiling,
        "pixel_tiling": pixel_tiling,
        "pixel_tiles": pixel_tiling.tiles,
        "part_elements": FilterLayout.of(problem).elements,
    }
    return run_launch(_sum_part, problem, tile._replace(c=tiling.tile.c), False, fields), parts
