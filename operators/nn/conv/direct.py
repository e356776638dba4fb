"""The general algorithm: any convolution, pooling or input's gradient as an indirect GEMM.

The loops, from the outside in:

1. Tiles of cells, and perhaps of channels. Each is a job, and its A stays in the second cache.
2. Panels of the tile's channels. Each has its own packed B.
3. Phases. Each has its own pixels (the rows of the GEMM) and its own taps (the steps of k).
4. The micro-kernel's loops: blocks of k, register tiles of rows, and steps of k.
"""

import functools
import itertools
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
    ceil_div,
    inlined,
    pool_kernel,
)
from dalilite._jit.machine import pointer, take_scratch
from dalilite._jit.target import IS_WIDE

from ..kernels.blocks import Blocks
from ..kernels.epilogue import epilogue_of
from ..kernels.launch import Launch
from ..kernels.microkernel import (
    DENSE,
    ENTRY,
    IN_A,
    Gemm,
    MicroKernel,
    list_pixels,
    multiply,
    pad_rows,
)
from ..kernels.tiles import (
    NHWC,
    NHWC_FIELD,
    TILING_FIELD,
    Box,
    Tiling,
    balanced_tiling,
    nhwc,
    offset_at,
    offset_of,
    tile_at,
    with_channels,
)
from .filters import FilterLayout
from .problem import ConvProblem
from .source import (
    SOURCE_FIELDS,
    SourcePlan,
    cell_strides,
    inputs_of,
    lanewise_operand,
    planes_for,
    read_source,
    spread_planes,
)
from .target import TARGET_FIELDS, TargetPlan, close_target, open_target

# About how many bytes of the second cache a tile takes. CPUs without AVX-512 have a smaller one.
_DENSE_TILE_BYTES = 600_000 if IS_WIDE else 250_000
_LANEWISE_TILE_BYTES = 300_000

# A tile reads all of its weights, and needs enough cells to be worth that.
_LEAST_CELLS = 384 if IS_WIDE else 96
_MOST_CELLS = 4096

_MOST_CACHED_WEIGHTS = 100_000
"""Any more elements do not stay in the second cache from tile to tile, and are prefetched."""


class _RowTables(NamedTuple):
    """For each phase, the table of its pixels in a tile, and how many entries that has."""

    entries: IntPtr
    counts: IntPtr


class _Panel(NamedTuple):
    """The operands of a panel's GEMMs, which its phases share.

    Attributes:
        uncached_a: How many elements from `a` on are yet to come from memory.
    """

    a: Ptr
    uncached_a: int
    b: Ptr
    c: Blocks
    first_channel: int
    channels: int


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
def _list_rows(job: JobRecord, tables: _RowTables, pixels: NHWC, variant: Variant) -> None:
    """Fill the tables for a box of the target, of size `pixels`."""
    pitches = job.target_pitches
    c_strides = NHWC(pitches.n, pitches.h * job.phases_h, pitches.w * job.phases_w, 0)
    for phase in range(job.phases_h * job.phases_w):
        y, x = divmod(phase, job.phases_w)
        rows = ceil_div(pixels.h - y, job.phases_h)
        columns = ceil_div(pixels.w - x, job.phases_w)
        table = tables.entries + phase * job.row_table_words
        count = list_pixels(table, NHWC(pixels.n, rows, columns, 1), cell_strides(job), c_strides)
        pad_rows(table, count, variant)
        tables.counts[phase] = count


@inlined
def _multiply_phases(job: JobRecord, panel: _Panel, tables: _RowTables, variant: Variant) -> None:
    phase_starts = pointer(job.phase_starts, np.int64)
    for phase in range(job.phases_h * job.phases_w):
        y, x = divmod(phase, job.phases_w)
        gemm = Gemm(
            a=panel.a,
            b=panel.b,
            b_plane=job.weight_pitches.c,
            c=panel.c.start + offset_at(panel.c.pitches, 0, y, x, 0),
            c_plane=panel.c.pitches.c,
            rows=tables.entries + phase * job.row_table_words,
            m=tables.counts[phase],
            steps=pointer(job.steps, np.int64) + ENTRY * phase_starts[phase],
            k=phase_starts[phase + 1] - phase_starts[phase],
            n=panel.channels,
            first_channel=panel.first_channel,
            accumulates=False,
            next_a=panel.a,
            next_a_size=panel.uncached_a,
            prefetches_b=job.prefetches_weights,
        )
        multiply(gemm, epilogue_of(job), variant)


@pool_kernel(
    *TARGET_FIELDS,
    *SOURCE_FIELDS,
    tiling=TILING_FIELD,  # Of `ConvProblem.cells`.
    phases_h="i8",
    phases_w="i8",
    steps=ADDRESS,  # The phases' tables of steps, end to end.
    phase_starts=ADDRESS,  # The entry of `steps` where each phase starts, and the last one ends.
    row_table_words="i8",
    panel_channels="i8",
    section_channels="i8",
    padded_section="i8",
    weights=ADDRESS,
    weight_pitches=NHWC_FIELD,
    prefetches_weights="?",
)
def _convolve_tile(job: JobRecord, thread: Thread, variant: MicroKernel) -> int:
    phases = job.phases_h * job.phases_w
    row_counts, free = take_scratch(thread.scratch, np.int64, phases)
    row_entries, free = take_scratch(free, np.int64, phases * job.row_table_words)
    buffer, free = take_scratch(free, variant.dtype, job.buffer_elements)
    source_copy, free = take_scratch(free, variant.dtype, job.source_elements)

    cells = tile_at(job.tiling, thread.row)
    pixels = _target_box(job, cells)
    tables = _RowTables(row_entries, row_counts)
    _list_rows(job, tables, pixels.size, variant)

    tile_start = cells.corner.c
    first_copied = -1  # The first of the source's channels that `source_copy` holds.
    for panel_start in range(tile_start, tile_start + cells.size.c, job.panel_channels):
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

        uncached_a = 0
        if job.source_planes:
            if first_input != first_copied:
                read_source(job, source_copy, with_channels(cells, first_input, inputs), variant)
                first_copied = first_input
            a = source_copy
            if variant.kind != DENSE:
                a = lanewise_operand(job, a, first_input, first_channel, channels, variant)
        else:
            a = pointer(job.source, variant.dtype) + offset_of(cell_strides(job), cells.corner)
            a += first_input if variant.kind == DENSE else first_channel
            if panel_start == tile_start:
                last_row = row_entries + ENTRY * (row_counts[0] - 1)
                uncached_a = last_row[IN_A] + job.inputs

        b = pointer(job.weights, variant.dtype)
        b += offset_at(nhwc(job.weight_pitches), section, 0, 0, within_section // variant.lanes)
        box = with_channels(pixels, first_channel, channels)
        c = open_target(job, buffer, box, variant)
        _multiply_phases(job, _Panel(a, uncached_a, b, c, first_channel, channels), tables, variant)
        close_target(job, c, box, variant)
    return 0


def least_tile_rows(problem: ConvProblem) -> int:
    """The fewest rows of cells that are worth the halo, which a tile's neighbours read too."""
    walk = problem.walk().h
    if problem.is_dense:
        return 2 * (walk.span // 4) + 1
    halo = ceil_div(walk.span - 1, walk.step)
    return min(max(4 * halo, 1), problem.cells.h)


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


def _can_read_in_place(problem: ConvProblem) -> bool:
    source, h, w = problem.walk()
    cells = problem.cells
    needs_padding = (
        (h.origin, w.origin) != (0, 0)
        or h.reach(cells.h) > source.shape.h
        or w.reach(cells.w) > source.shape.w
    )
    # The other kinds load whole vectors of A, which must not pass the end of the array.
    has_whole_vectors = problem.is_depthwise and source.shape.c % problem.lanes == 0
    return not (source.is_planar or needs_padding) and (problem.is_dense or has_whole_vectors)


def _step_tables(problem: ConvProblem, source: SourcePlan) -> list[Array]:
    """For each phase, an entry for each tap of each input channel, in the order of B's memory."""
    walk = problem.walk()
    layout = FilterLayout.of(problem)
    channels_in_a = source.channel_offsets(problem, problem.inputs)
    channels_in_b = np.arange(problem.inputs) * layout.input_pitch
    tables = []
    for rows, columns in itertools.product(walk.h.phases, walk.w.phases):
        taps = [y.number * problem.window.w.taps + x.number for y in rows for x in columns]
        in_a = np.add.outer(channels_in_a, source.tap_offsets(rows, columns)).ravel()
        in_b = np.add.outer(channels_in_b, np.array(taps, np.int64) * layout.tap_pitch).ravel()
        tables.append(np.column_stack([in_a, in_b])[in_b.argsort()])
    return tables


@functools.lru_cache(512)
def plan_direct(problem: ConvProblem, threads: int) -> Launch:
    """The work for a `source`, a `target`, `weights` from `pack_filters`, and an epilogue."""
    walk = problem.walk()
    layout = FilterLayout.of(problem)
    tiling = _tiling(problem, threads)
    tile = tiling.tile
    if _can_read_in_place(problem):
        source = SourcePlan.in_place(problem)
    else:
        source = SourcePlan.copied(problem, tile, planes_for(problem, tile.c))
    target = TargetPlan.of(problem, walk.pixels(tile)._replace(c=problem.panel_channels))
    step_tables = _step_tables(problem, source)
    row_table_words = ENTRY * (tile.pixels + problem.microkernel.mr)
    return Launch(
        _convolve_tile,
        problem.microkernel,
        jobs=tiling.tiles,
        nanoseconds=problem.nanoseconds,
        scratch=[
            8 * walk.phases,
            8 * walk.phases * row_table_words,
            problem.itemsize * target.buffer_elements,
            problem.itemsize * source.source_elements,
        ],
        **source._asdict(),
        **target._asdict(),
        tiling=tiling,
        phases_h=len(walk.h.phases),
        phases_w=len(walk.w.phases),
        steps=np.concatenate(step_tables),
        phase_starts=np.cumsum([0, *map(len, step_tables)]),
        row_table_words=row_table_words,
        panel_channels=problem.panel_channels,
        section_channels=problem.section_channels,
        padded_section=problem.padded_section,
        weight_pitches=layout.pitches,
        prefetches_weights=layout.elements > _MOST_CACHED_WEIGHTS,
    )
