"""Dense convolution by Winograd's minimal filtering, on patches of 6x6 pixels.

For 3x3 filters, F(4x4, 3x3) takes 36 products for 16 pixels, in place of 144. For 5x5 filters,
F(2x2, 5x5) takes 36 for 4 pixels, in place of 100. F(3x3, 4x4) lies between them.

Each *patch* of the source, and each filter, is transformed to 36 *points*. Each point is then a
GEMM of its own, with a row for each patch and a step for each input channel. The 36 products of a
patch are transformed back to a *square* of the target.

A job takes a tile of patches through all three stages, so that its points stay in the caches. Each
point of a tile is a set of blocks whose pixels are the patches. `winograd_transforms` has the
matrices, `problem` says what sections and panels are, and `kernels.blocks` what planes are.
"""

import functools
from typing import NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.pool.work import SetUp
from dalilite._engine.stages.context import Resources
from dalilite._jit import (
    ADDRESS,
    IntPtr,
    JobRecord,
    Pointer,
    Ptr,
    Thread,
    Value,
    Variant,
    align_up,
    ceil_div,
    fragment,
    inlined,
    pool_kernel,
)
from dalilite._jit.machine import local, pointer, prefetch, take_scratch
from dalilite._jit.vector import any_set, minimum, zeros

from ..kernels.blocks import Blocks, blocked_channel_offsets, pitches_for
from ..kernels.epilogue import apply_epilogue, epilogue_of, store_tile, stream_tile
from ..kernels.launch import Launch, allocate
from ..kernels.microkernel import (
    ENTRY,
    NO_EPILOGUE,
    Gemm,
    contiguous_prefetch,
    list_pixels,
    multiply,
    pad_rows,
)
from ..kernels.tiles import (
    NHWC,
    Box,
    at_origin,
    balanced_tiling,
    nhwc,
    offset_at,
    tile_at,
    with_channels,
)
from .filters import FilterLayout, pack_filters
from .job import CONVOLUTION_FIELDS
from .problem import ConvProblem
from .source import (
    SourcePlan,
    is_compact,
    planes_for,
    read_source,
)
from .target import TargetPlan, close_target, open_target
from .winograd_transforms import (
    PATCH,
    POINTS,
    WinogradVariant,
    transform_filter,
    transform_patch,
    transform_products,
)

NOT_FINITE = 1
"""The status of a job that met NaN or infinity, which the transforms would spread over a square.

The target is then incomplete, and the caller computes all of it again by the direct algorithm.
"""

_TILE_PATCHES = 96

# The bits of the number of one of the `_RowTables`.
_FULL_HEIGHT = 1
_FULL_WIDTH = 2
_TABLES = 4

# Measured costs, in the micro-kernel's multiplications of one element.
_PATCH_TRANSFORM_COST = 400
"""For one channel of a patch, on the way in or out."""
_POINT_READ_COST = 8
"""For one point of a filter, if it is transformed already."""
_POINT_TRANSFORM_COST = 30
"""For one point of a filter, if it is transformed in each call."""


def variant_of(problem: ConvProblem) -> WinogradVariant:
    """The variant for a problem that this algorithm applies to."""
    return WinogradVariant(problem.microkernel, problem.window.h.taps)


def _patches(problem: ConvProblem) -> NHWC:
    """The target's shape, counted in patches, with each section padded."""
    cells = problem.cells
    square = variant_of(problem).square
    return cells._replace(h=ceil_div(cells.h, square), w=ceil_div(cells.w, square))


@functools.lru_cache(1024)
def is_faster(problem: ConvProblem, reuses_filters: bool) -> bool:
    """Whether this algorithm applies, and beats the direct one."""
    h, w = problem.window
    is_plain = h.stride == w.stride == h.dilation == w.dilation == 1
    has_transforms = h.taps == w.taps and h.taps in (3, 4, 5)
    is_single = problem.microkernel.dtype == np.float32
    if not (is_plain and has_transforms and is_single and problem.is_dense) or is_compact(problem):
        return False
    # All costs are for one pair of an input and an output channel.
    transformed_channels = align_up(problem.inputs, 16) + align_up(problem.outputs, 16)
    transforms = _PATCH_TRANSFORM_COST * transformed_channels / (problem.inputs * problem.outputs)
    filters = POINTS * (_POINT_READ_COST if reuses_filters else _POINT_TRANSFORM_COST)
    winograd = _patches(problem).pixels * (POINTS + transforms) + filters
    direct = problem.target.shape.pixels * problem.window.taps
    return winograd < 0.9 * direct


def _filter_pitches(problem: ConvProblem) -> tuple[int, int]:
    """In the transformed filters, the distance between points and that between planes.

    A plane has, for each point, a vector for each input channel. Both distances are odd numbers of
    vectors, for the reason that `pitches_for` gives.
    """
    point_pitch = (problem.inputs | 1) * problem.lanes
    return point_pitch, POINTS * point_pitch + problem.lanes


@pool_kernel(
    packed=ADDRESS,
    packed_plane_pitch="i8",
    first_tap="i8",
    tap_pitch="i8",
    input_pitch="i8",
    inputs="i8",
    points=ADDRESS,
    point_pitch="i8",
    plane_pitch="i8",
)
def _transform_filter_plane(job: JobRecord, thread: Thread, variant: WinogradVariant) -> int:
    taps = pointer(job.packed, variant.dtype) + thread.row * job.packed_plane_pitch + job.first_tap
    points = pointer(job.points, variant.dtype) + thread.row * job.plane_pitch
    for _ in range(job.inputs):
        transform_filter(points, job.point_pitch, taps, job.tap_pitch, variant)
        taps += job.input_pitch
        points += variant.lanes
    return 0


@functools.lru_cache(256)
def _plan_filters(problem: ConvProblem) -> Launch:
    """The work that transforms `packed` filters to `points`."""
    layout = FilterLayout.of(problem)
    planes = layout.elements // layout.pitches.c
    point_pitch, plane_pitch = _filter_pitches(problem)
    # The input's gradient is a convolution with each filter turned by 180 degrees.
    last_tap = (problem.window.taps - 1) * layout.tap_pitch
    return Launch(
        _transform_filter_plane,
        variant_of(problem),
        jobs=planes,
        nanoseconds=0.2 * planes * plane_pitch,
        packed_plane_pitch=layout.pitches.c,
        first_tap=last_tap if problem.transposed else 0,
        tap_pitch=-layout.tap_pitch if problem.transposed else layout.tap_pitch,
        input_pitch=layout.input_pitch,
        inputs=problem.inputs,
        point_pitch=point_pitch,
        plane_pitch=plane_pitch,
    )


def transformed_elements(problem: ConvProblem) -> int:
    """The size of what `transform_filters` gives."""
    _, plane_pitch = _filter_pitches(problem)
    return problem.groups * ceil_div(problem.outputs, problem.lanes) * plane_pitch


def transform_filters(resources: Resources, problem: ConvProblem, weight: Array) -> SetUp[Array]:
    """The points of contiguous weights of PyTorch's shape."""
    packed = yield from pack_filters(resources, problem, weight)
    points = allocate(resources, [transformed_elements(problem)], weight.dtype)
    yield _plan_filters(problem).on(packed=packed, points=points)
    return points


@inlined
def _transform_source(
    job: JobRecord, source_points: Ptr, blocks: Ptr, patches: NHWC, variant: Variant
) -> None:
    pitches = nhwc(job.source_pitches)
    side = variant.square
    for plane in range(job.source_planes):
        points = source_points + plane * job.patch_plane_pitch
        for n in range(patches.n):
            for y in range(patches.h):
                for x in range(patches.w):
                    patch = blocks + offset_at(pitches, n, side * y, side * x, plane)
                    transform_patch(points, job.source_point_pitch, patch, pitches.h, variant)
                    points += variant.lanes


class _RowTables(NamedTuple):
    """Four tables of a tile's patches, `pitch` words apart, and the length of each.

    A square that the target's edge cuts short needs no point at infinity along that axis. Table 0
    lists all patches. A table's number has `_FULL_HEIGHT` or `_FULL_WIDTH` set if it lists only the
    patches whose squares are whole along that axis. The products that a GEMM so leaves out keep
    stale values. They reach only pixels beyond the edge, which `transform_products` does not check.
    """

    entries: IntPtr
    pitch: int
    counts: IntPtr


@inlined
def _list_patches(tables: _RowTables, patches: NHWC, pixels: NHWC, variant: Variant) -> None:
    row_pitch = patches.w * variant.lanes
    strides = NHWC(patches.h * row_pitch, row_pitch, variant.lanes, 0)
    for number in range(_TABLES):
        rows = pixels.h // variant.square if number & _FULL_HEIGHT else patches.h
        columns = pixels.w // variant.square if number & _FULL_WIDTH else patches.w
        table = tables.entries + number * tables.pitch
        count = list_pixels(table, at_origin(NHWC(patches.n, rows, columns, 1)), strides, strides)
        pad_rows(table, count, variant.microkernel)
        tables.counts[number] = count


@inlined
def _multiply_points(
    job: JobRecord,
    source_points: Ptr,
    filter_points: Ptr,
    products: Ptr,
    tables: _RowTables,
    channels: int,
    variant: Variant,
) -> None:
    """Do the GEMM of each of the 36 points, for one panel of `channels` output channels."""
    for point in range(POINTS):
        y, x = divmod(point, PATCH)
        # The last point of each axis is the one at infinity.
        table = (_FULL_HEIGHT if y == PATCH - 1 else 0) | (_FULL_WIDTH if x == PATCH - 1 else 0)
        gemm = Gemm(
            a=source_points + point * job.source_point_pitch,
            b=filter_points + point * job.filter_point_pitch,
            b_plane=job.filter_plane_pitch,
            c=products + point * job.product_point_pitch,
            c_plane=job.patch_plane_pitch,
            rows=tables.entries + table * tables.pitch,
            m=tables.counts[table],
            steps=pointer(job.steps, np.int64),
            k=job.inputs,
            n=align_up(channels, variant.lanes),
            first_channel=NO_EPILOGUE,
            accumulates=False,
            prefetches_b=True,
            row_biases=0,
        )
        next_a = source_points + (point + 1) % POINTS * job.source_point_pitch
        later = contiguous_prefetch(next_a, job.source_point_pitch, gemm.k, variant.microkernel)
        multiply(gemm, later, epilogue_of(job), variant.microkernel)


@fragment
def _square_pointers(
    start: Pointer,
    row_pitch: Value,
    column_pitch: Value,
    rows: Value,
    columns: Value,
    variant: WinogradVariant,
) -> list[Pointer]:
    """The pixels of a square, of which `rows` by `columns` exist. The rest repeat earlier ones.

    Stores go from the last pixel to the first, so the real pixel's value is the one that stays.
    """
    side = range(variant.square)
    across = [minimum(columns - 1, x) * column_pitch for x in side]
    return [start + minimum(rows - 1, y) * row_pitch + x for y in side for x in across]


@fragment
def _prefetch_pixels(pixels: list[Pointer], distance: Value) -> None:
    for pixel in pixels:
        prefetch(pixel + distance)


@inlined
def _transform_to_target(
    job: JobRecord, products: Ptr, results: Blocks, box: Box, variant: Variant
) -> bool:
    """Transform a panel's products back, and apply the epilogue. Returns whether all are finite."""
    size = box.size
    pitches = results.pitches
    point_pitch = job.product_point_pitch
    not_finite = zeros(variant.dtype, variant.lanes)
    for n in range(size.n):
        for y in range(0, size.h, variant.square):
            for x in range(0, size.w, variant.square):
                rows = size.h - y
                columns = size.w - x
                for plane in range(ceil_div(size.c, variant.lanes)):
                    points = products + plane * job.patch_plane_pitch
                    sums, flaw = transform_products(points, point_pitch, rows, columns, variant)
                    not_finite += flaw
                    start = results.start + offset_at(pitches, n, y, x, plane)
                    pixels = _square_pointers(start, pitches.h, pitches.w, rows, columns, variant)
                    next_square = variant.square * pitches.w
                    if job.addend:
                        to_addend = (job.addend - job.target) // variant.dtype.itemsize
                        _prefetch_pixels(pixels, to_addend + next_square)
                    first_channel = box.corner.c + plane * variant.lanes
                    channels = size.c - plane * variant.lanes
                    sums = apply_epilogue(job, sums, pixels, 0, first_channel, channels, variant)
                    if job.streams:
                        stream_tile(sums, pixels, 0)
                    else:
                        _prefetch_pixels(pixels, next_square)
                        store_tile(sums, pixels, 0, channels)
                products += variant.lanes
    return not any_set(not_finite)


@pool_kernel(
    *CONVOLUTION_FIELDS,
    steps=ADDRESS,
    row_table_words="i8",
    panel_channels="i8",
    padded_section="i8",
    patch_plane_pitch="i8",  # Between the planes of one point, of the source or of the products.
    source_point_pitch="i8",
    product_point_pitch="i8",
    shared_elements="i8",
    filter_point_pitch="i8",
    filter_plane_pitch="i8",
)
def _convolve_tile(job: JobRecord, thread: Thread, variant: WinogradVariant) -> int:
    """Convolve tile number `thread.row` of `_patches`, one panel of output channels at a time.

    The tile's channels count those of the padded sections, of which there is one for each group.
    The source is transformed once for each group, and serves all of that group's panels.
    """
    row_entries, free = take_scratch(thread.scratch, np.int64, _TABLES * job.row_table_words)
    buffer, free = take_scratch(free, variant.dtype, job.buffer_elements)
    source_points, free = take_scratch(free, variant.dtype, POINTS * job.source_point_pitch)
    # The packed source is dead once it is transformed, so the products take its place.
    source_copy, free = take_scratch(free, variant.dtype, job.shared_elements)
    products = source_copy

    # The squares of the last patches may reach past the target's edge.
    corner, patches = tile_at(job.tiling, thread.row)
    side = variant.square
    first_pixel = NHWC(corner.n, side * corner.h, side * corner.w, 0)
    squares = Box(first_pixel, NHWC(patches.n, side * patches.h, side * patches.w, 0))
    height = min(squares.size.h, job.target_view.shape.h - first_pixel.h)
    width = min(squares.size.w, job.target_view.shape.w - first_pixel.w)
    pixels = Box(first_pixel, NHWC(patches.n, height, width, 0))
    tables = _RowTables(row_entries, job.row_table_words, local(np.int64, _TABLES))
    _list_patches(tables, patches, pixels.size, variant)

    transformed_group = -1
    for panel_start in range(corner.c, corner.c + patches.c, job.panel_channels):
        group, within_group = divmod(panel_start, job.padded_section)
        channels = min(job.panel_channels, job.outputs - within_group)
        if group != transformed_group:
            group_inputs = with_channels(squares, group * job.inputs, job.inputs)
            read_source(job, source_copy, group_inputs, variant)
            _transform_source(job, source_points, source_copy, patches, variant)
            transformed_group = group

        plane = group * ceil_div(job.outputs, variant.lanes) + within_group // variant.lanes
        filter_points = pointer(job.weights, variant.dtype) + plane * job.filter_plane_pitch
        _multiply_points(job, source_points, filter_points, products, tables, channels, variant)

        box = with_channels(pixels, group * job.outputs + within_group, channels)
        results = open_target(job, buffer, box, variant)
        if not _transform_to_target(job, products, results, box, variant):
            return NOT_FINITE
        close_target(job, results, box, variant)
    return 0


@functools.lru_cache(256)
def plan_winograd(problem: ConvProblem, threads: int) -> Launch:
    """As `plan_direct`, with `weights` from `transform_filters`."""
    lanes = problem.lanes
    whole = _patches(problem)
    tiling = balanced_tiling(
        whole,
        threads,
        pixels=_TILE_PATCHES,
        channels=whole.c,
        channel_unit=problem.panel_channels,
        cuts_channels_first=problem.outputs > whole.pixels // 2,
    )
    tile = tiling.tile
    side = variant_of(problem).square
    squares = NHWC(tile.n, side * tile.h, side * tile.w, problem.panel_channels)
    source = SourcePlan.copied(problem, squares, planes_for(problem, whole.c))
    target = TargetPlan.of(problem, squares)

    # A point has an odd number of planes, for the reason that `pitches_for` gives.
    patch_plane_pitch = pitches_for(tile, lanes).c
    source_point_pitch = (source.source_planes | 1) * patch_plane_pitch
    product_point_pitch = ((problem.panel_channels // lanes) | 1) * patch_plane_pitch
    shared_elements = max(source.source_elements, POINTS * product_point_pitch)
    filter_point_pitch, filter_plane_pitch = _filter_pitches(problem)
    in_a = blocked_channel_offsets(problem.inputs, patch_plane_pitch, lanes)
    in_b = np.arange(problem.inputs) * lanes
    row_table_words = ENTRY * (tile.pixels + problem.microkernel.mr)
    return Launch(
        _convolve_tile,
        variant_of(problem),
        jobs=tiling.tiles,
        nanoseconds=problem.nanoseconds / 2,
        scratch=[
            8 * _TABLES * row_table_words,
            problem.itemsize * target.buffer_elements,
            problem.itemsize * POINTS * source_point_pitch,
            problem.itemsize * shared_elements,
        ],
        **source._asdict(),
        **target._asdict(),
        tiling=tiling,
        steps=np.column_stack([in_a, in_b]),
        row_table_words=row_table_words,
        panel_channels=problem.panel_channels,
        padded_section=problem.padded_section,
        patch_plane_pitch=patch_plane_pitch,
        source_point_pitch=source_point_pitch,
        product_point_pitch=product_point_pitch,
        shared_elements=shared_elements,
        filter_point_pitch=filter_point_pitch,
        filter_plane_pitch=filter_plane_pitch,
    )
