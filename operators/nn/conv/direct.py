"""The general algorithm: any convolution, pooling or input's gradient as an indirect GEMM.

The loops, from the outside in:

1. Tiles of cells, and perhaps of channels. Each is a job, and its A stays in the second cache.
2. Panels of the tile's channels. Each has its own packed B.
3. Regions. Each has its own pixels (the rows of the GEMM) and its own taps (the steps of k).
4. The micro-kernel's loops: blocks of k, register tiles of rows, and steps of k.
"""

import functools
from typing import NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._jit import (
    ADDRESS,
    IntPtr,
    JobRecord,
    Ptr,
    Thread,
    Variant,
    align_up,
    ceil_div,
    inlined,
    pool_kernel,
)
from dalilite._jit.machine import pointer, record_at, take_scratch
from dalilite._jit.target import IS_WIDE

from ..kernels.blocks import Blocks
from ..kernels.epilogue import epilogue_of
from ..kernels.launch import Launch
from ..kernels.microkernel import (
    DENSE,
    ENTRY,
    Gemm,
    MicroKernel,
    Prefetch,
    contiguous_prefetch,
    list_pixels,
    multiply,
    pad_rows,
    spread_prefetch,
)
from ..kernels.tiles import (
    NHWC,
    Box,
    Tiling,
    balanced_tiling,
    even_part,
    nhwc,
    offset_at,
    offset_of,
    tile_at,
    with_channels,
)
from .filters import FilterLayout, open_filters
from .job import CONVOLUTION_FIELDS
from .problem import ConvProblem
from .regions import Region, regions_of
from .source import (
    SourcePlan,
    cell_strides,
    extent_in_place,
    inputs_of,
    is_compact,
    lanewise_operand,
    planes_for,
    read_source,
    source_in_place,
    spread_planes,
)
from .target import TargetPlan, close_target, open_target

# About how many bytes of the second cache a tile takes. CPUs without AVX-512 have a smaller one.
_DENSE_TILE_BYTES = 600_000 if IS_WIDE else 250_000
_LANEWISE_TILE_BYTES = 300_000

# A tile reads all of its weights, and needs enough cells to be worth that.
_LEAST_CELLS = 384 if IS_WIDE else 96
_MOST_CELLS = 4096

_MOST_CACHED_WEIGHTS = 100_000
"""Any more elements do not stay in the second cache from tile to tile, and are prefetched."""

_OPENED_WEIGHTS = 1 << 16

_MOST_PACKINGS = 4
"""Jobs pack their own weights only if at most this many pack each weight."""

_REGION = np.dtype(
    [
        ("phase_y", "i8"),
        ("phase_x", "i8"),
        ("top", "i8"),  # The region's cells are from `top` and `left` up to `bottom` and `right`.
        ("bottom", "i8"),
        ("left", "i8"),
        ("right", "i8"),
        ("first_step", "i8"),
        ("steps", "i8"),
    ]
)
_REGION_BYTES = _REGION.itemsize
_region_at = record_at(_REGION)


class _RowTables(NamedTuple):
    """The table of each region's pixels in a tile, padded and end to end; and each one's length."""

    entries: IntPtr
    counts: IntPtr


class _Panel(NamedTuple):
    """The operands of a panel's GEMMs, which its regions share.

    Attributes:
        uncached_a: The first of `uncached_elements` elements that are yet to come from memory.
        box: The part of the target that the panel gives.
    """

    a: Ptr
    uncached_a: Ptr
    uncached_elements: int
    b: Ptr
    c: Blocks
    box: Box


@inlined
def _target_box(job: JobRecord, cells: Box) -> Box:
    """The pixels of a box of cells. The last cells may reach past the target's edge."""
    corner, size = cells
    top = corner.h * job.phases_h
    left = corner.w * job.phases_w
    rows = min(size.h * job.phases_h, job.target_view.shape.h - top)
    columns = min(size.w * job.phases_w, job.target_view.shape.w - left)
    return Box(NHWC(corner.n, top, left, corner.c), NHWC(size.n, rows, columns, size.c))


@inlined
def _list_rows(job: JobRecord, tables: _RowTables, cells: Box, variant: Variant) -> None:
    """Fill the tables for a tile. Offsets count from the tile's first cell."""
    corner, size = cells
    a_strides = cell_strides(job)
    pitches = nhwc(job.target_pitches)
    c_strides = NHWC(pitches.n, pitches.h * job.phases_h, pitches.w * job.phases_w, 0)
    table = tables.entries
    for number in range(job.region_count):
        region = _region_at(job.regions + number * _REGION_BYTES)
        top = max(region.top - corner.h, 0)
        left = max(region.left - corner.w, 0)
        rows = min(region.bottom - corner.h, size.h) - top
        columns = min(region.right - corner.w, size.w) - left
        within_tile = Box(NHWC(0, top, left, 0), NHWC(size.n, rows, columns, 1))
        count = list_pixels(table, within_tile, a_strides, c_strides)
        pad_rows(table, count, variant)
        tables.counts[number] = count
        table += ENTRY * align_up(count, variant.mr)


@inlined
def _target_prefetch(job: JobRecord, box: Box, gemm: Gemm, variant: Variant) -> Prefetch:
    """The first image of a box of a planar target, which the GEMM's results are unpacked to."""
    strides = nhwc(job.target_view.strides)
    start = pointer(job.target, variant.dtype) + offset_of(strides, box.corner)
    length = (box.size.h - 1) * strides.h + box.size.w
    return spread_prefetch(start, box.size.c, strides.c, length, gemm, variant)


@inlined
def _multiply_regions(job: JobRecord, panel: _Panel, tables: _RowTables, variant: Variant) -> None:
    rows = tables.entries
    for number in range(job.region_count):
        region = _region_at(job.regions + number * _REGION_BYTES)
        gemm = Gemm(
            a=panel.a,
            b=panel.b,
            b_plane=job.weight_pitches.c,
            c=panel.c.start + offset_at(panel.c.pitches, 0, region.phase_y, region.phase_x, 0),
            c_plane=panel.c.pitches.c,
            rows=rows,
            m=tables.counts[number],
            steps=pointer(job.steps, np.int64) + ENTRY * region.first_step,
            k=region.steps,
            n=panel.box.size.c,
            first_channel=panel.box.corner.c,
            accumulates=False,
            prefetches_b=job.prefetches_weights,
            row_biases=0,
        )
        # The first region is the largest, and brings the source into the cache for all.
        uncached = panel.uncached_elements if number == 0 else 0
        if number == 0 and job.prefetches_target:
            later = _target_prefetch(job, panel.box, gemm, variant)
        else:
            later = contiguous_prefetch(panel.uncached_a, uncached, gemm.k, variant)
        multiply(gemm, later, epilogue_of(job), variant)
        rows += ENTRY * align_up(gemm.m, variant.mr)


@pool_kernel(
    *CONVOLUTION_FIELDS,
    phases_h="i8",
    phases_w="i8",
    regions=ADDRESS,
    region_count="i8",
    steps=ADDRESS,  # The regions' tables of steps, end to end.
    row_table_words="i8",
    panel_channels="i8",
    opened_channels="i8",  # Whole panels, whose weights are opened together.
    section_channels="i8",
    padded_section="i8",
    prefetches_weights="?",
    prefetches_source="?",
    prefetches_target="?",
)
def _convolve_tile(job: JobRecord, thread: Thread, variant: MicroKernel) -> int:
    # The tiling is of `ConvProblem.cells`.
    row_counts, free = take_scratch(thread.scratch, np.int64, job.region_count)
    row_entries, free = take_scratch(free, np.int64, job.row_table_words)
    buffer, free = take_scratch(free, variant.dtype, job.buffer_elements)
    source_copy, free = take_scratch(free, variant.dtype, job.source_elements)
    weight_buffer, free = take_scratch(free, variant.dtype, job.weight_buffer_elements)

    cells = tile_at(job.tiling, thread.row)
    pixels = _target_box(job, cells)
    tables = _RowTables(row_entries, row_counts)
    _list_rows(job, tables, cells, variant)

    tile_start = cells.corner.c
    tile_end = tile_start + cells.size.c
    b = weight_buffer
    end_of_opened = tile_start  # The end of the panels whose weights `open_filters` last gave.
    first_copied = -1  # The first of the source's channels that `source_copy` holds.
    for panel_start in range(tile_start, tile_end, job.panel_channels):
        section, within_section = divmod(panel_start, job.padded_section)
        first_channel = section * job.section_channels + within_section
        channels = min(job.panel_channels, job.section_channels - within_section)

        # A dense panel reads its own group. Other kinds read the groups of the whole tile at once.
        if variant.kind == DENSE:
            first_input = section * job.inputs
            inputs = job.inputs
        else:
            tile_channels = min(cells.size.c, job.section_channels - tile_start)
            first_input, inputs = inputs_of(job, tile_start, tile_channels)

        uncached_a = source_copy
        uncached_elements = 0
        if job.source_planes:
            if first_input != first_copied:
                read_source(job, source_copy, with_channels(cells, first_input, inputs), variant)
                first_copied = first_input
            a = source_copy
            if variant.kind != DENSE:
                a = lanewise_operand(job, a, first_input, first_channel, channels, variant)
        else:
            a = source_in_place(job, cells, variant)
            if panel_start == tile_start and job.prefetches_source:
                uncached_a = a
                uncached_elements = extent_in_place(job, cells.size)
            a += first_input if variant.kind == DENSE else first_channel

        if within_section == 0 or panel_start == end_of_opened:
            end_of_opened = min(panel_start + job.opened_channels, tile_end)
            opened = min(end_of_opened - panel_start, job.section_channels - within_section)
            b = open_filters(job, weight_buffer, section, within_section, opened, variant)
        else:
            b += job.panel_channels // variant.lanes * job.weight_pitches.c
        box = with_channels(pixels, first_channel, channels)
        c = open_target(job, buffer, box, variant)
        panel = _Panel(a, uncached_a, uncached_elements, b, c, box)
        _multiply_regions(job, panel, tables, variant)
        close_target(job, c, box, variant)
    return 0


def least_tile_rows(problem: ConvProblem) -> int:
    """The fewest rows of cells that are worth the halo, which a tile's neighbours read too."""
    walk = problem.walk().h
    if problem.is_dense:
        return 2 * (walk.span // 4) + 1
    halo = ceil_div(walk.span - 1, walk.step)
    return min(max(4 * halo, 1), problem.cells.h)


@functools.lru_cache(512)
def _tiling(problem: ConvProblem, threads: int) -> Tiling:
    """Tiles whose source stays in the second cache while all of their panels are computed."""
    whole = problem.cells
    walk = problem.walk()
    least_rows = least_tile_rows(problem)
    plane_bytes_per_cell = problem.lanes * problem.itemsize * walk.step_area
    if problem.is_dense:
        channels = whole.c
        source_bytes = planes_for(problem, channels) * plane_bytes_per_cell
        target_bytes = 4 * min(channels, 256) * walk.phases
        cells = _DENSE_TILE_BYTES // (source_bytes + target_bytes)
        cells = min(max(cells, _LEAST_CELLS), _MOST_CELLS)
    else:
        # A tile's pixels should be long stretches of memory. In NCHW, that takes whole images.
        has_planar_side = problem.source.is_planar or problem.target.is_planar
        least_cells = (whole.h if has_planar_side else least_rows) * whole.w
        plane_bytes_per_cell *= walk.phases
        plane_bytes = max(least_cells, problem.microkernel.mr) * plane_bytes_per_cell
        channels = min(max(_LANEWISE_TILE_BYTES // plane_bytes, 1) * problem.lanes, whole.c)
        planes = planes_for(problem, channels) + spread_planes(problem)
        cells = _LANEWISE_TILE_BYTES // (planes * plane_bytes_per_cell)
    # A tile smaller than the window would read mostly what its neighbours read too.
    cells = max(cells, least_rows * ceil_div(walk.w.span, walk.w.step))
    weights_outweigh_source = problem.outputs * problem.window.taps > whole.pixels
    return balanced_tiling(
        whole,
        threads,
        pixels=cells,
        channels=channels,
        channel_unit=problem.panel_channels,
        cuts_channels_first=weights_outweigh_source or not problem.is_dense,
        least_rows=least_rows,
    )


def _step_table(problem: ConvProblem, source: SourcePlan, region: Region) -> Array:
    """An entry for each input channel of each of a region's taps, in the order of B's memory."""
    layout = FilterLayout.of(problem)
    rows = region.h.taps
    columns = region.w.taps
    taps = np.array([y.number * problem.window.w.taps + x.number for y in rows for x in columns])
    inputs = np.arange(problem.inputs)
    in_a = np.add.outer(
        source.tap_offsets(rows, columns), source.channel_offsets(problem, problem.inputs)
    )
    in_b = np.add.outer(taps * layout.tap_pitch, inputs * layout.input_pitch)
    return np.column_stack([in_a.ravel(), in_b.ravel()]).astype(np.int64)


def _cells_in(region: Region) -> int:
    return (region.h.end - region.h.first) * (region.w.end - region.w.first)


def _opened_channels(problem: ConvProblem, tile: NHWC) -> int:
    """For how many channels a job that packs its own weights does so at once."""
    if FilterLayout.of(problem).view.is_planar:
        return problem.panel_channels
    # Each input has its weights side by side. One panel's would be a single cache line of those.
    wanted = _OPENED_WEIGHTS // (problem.inputs * problem.window.taps)
    return even_part(tile.c, wanted, unit=problem.panel_channels)


@functools.lru_cache(512)
def jobs_should_pack(problem: ConvProblem, threads: int) -> bool:
    """Whether so few jobs read each weight that they had best pack their own."""
    whole, tile, _ = _tiling(problem, threads)
    return Tiling(whole._replace(c=1), tile).tiles <= _MOST_PACKINGS


@functools.lru_cache(512)
def plan_direct(problem: ConvProblem, threads: int, jobs_pack: bool) -> Launch:
    """The work for a `source`, a `target`, an epilogue and `weights`.

    The weights are `unpacked` if `jobs_pack`, and otherwise come from `pack_filters`.
    """
    walk = problem.walk()
    layout = FilterLayout.of(problem)
    tiling = _tiling(problem, threads)
    tile = tiling.tile
    regions, is_trimmed = regions_of(problem, may_trim=problem.is_dense and not is_compact(problem))
    regions.sort(key=_cells_in, reverse=True)
    # The other kinds load whole vectors of A, which must not pass the end of the array.
    has_whole_vectors = problem.is_depthwise and walk.source.shape.c % problem.lanes == 0
    stays_inside = is_trimmed or not problem.reads_padding
    if stays_inside and not walk.source.is_planar and (problem.is_dense or has_whole_vectors):
        source = SourcePlan.in_place(problem)
    elif problem.is_dense:
        source = SourcePlan.interleaved(problem, tile)
    else:
        source = SourcePlan.copied(problem, tile, planes_for(problem, tile.c))
    target = TargetPlan.of(problem, walk.pixels(tile)._replace(c=problem.panel_channels))
    opened_channels = _opened_channels(problem, tile)
    filters = layout.fields(opened_channels // problem.lanes if jobs_pack else 0)

    step_tables = [_step_table(problem, source, region) for region in regions]
    region_table = np.zeros(len(regions), _REGION)
    first_step = 0
    for number, ((h, w), steps) in enumerate(zip(regions, step_tables, strict=True)):
        cells = h.first, h.end, w.first, w.end
        region_table[number] = h.phase, w.phase, *cells, first_step, len(steps)
        first_step += len(steps)
    row_table_words = ENTRY * (tile.pixels * walk.phases + len(regions) * problem.microkernel.mr)
    return Launch(
        _convolve_tile,
        problem.microkernel,
        jobs=tiling.tiles,
        nanoseconds=problem.nanoseconds,
        scratch=[
            8 * len(regions),
            8 * row_table_words,
            problem.itemsize * target.buffer_elements,
            problem.itemsize * source.source_elements,
            problem.itemsize * filters["weight_buffer_elements"],
        ],
        **source._asdict(),
        **target._asdict(),
        **filters,
        tiling=tiling,
        phases_h=len(walk.h.phases),
        phases_w=len(walk.w.phases),
        regions=region_table,
        region_count=len(regions),
        steps=np.concatenate(step_tables),
        row_table_words=row_table_words,
        panel_channels=problem.panel_channels,
        opened_channels=opened_channels,
        section_channels=problem.section_channels,
        padded_section=problem.padded_section,
        prefetches_source=walk.source == problem.source,  # Or most of it would go unread.
        prefetches_target=problem.target.is_planar and source.source_planes > 0,
        prefetches_weights=layout.elements > _MOST_CACHED_WEIGHTS and not jobs_pack,
    )
