"""Dense 3x3 convolution by Winograd's F(4x4, 3x3): 36 products for 16 pixels, in place of 144.

Each 6x6 *patch* of the source, and each filter, is transformed to 36 *points*. Each point is then a
GEMM of its own, with a row for each patch and a step for each input channel. The 36 products of a
patch are transformed back to a 4x4 square of the target.

A job takes a tile of patches through all three stages, so that its points stay in the second cache.
Each point of a tile is a set of blocks whose pixels are the patches.
"""

import functools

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
from dalilite._jit.machine import pointer, take_scratch
from dalilite._jit.vector import any_set, minimum, zeros

from ..kernels.blocks import Blocks, pitches_for
from ..kernels.epilogue import apply_epilogue, epilogue_of, store_tile
from ..kernels.launch import Launch, allocate
from ..kernels.microkernel import (
    ENTRY,
    NO_EPILOGUE,
    Gemm,
    MicroKernel,
    list_pixels,
    multiply,
    pad_rows,
)
from ..kernels.tiles import (
    NHWC,
    TILING_FIELD,
    Box,
    balanced_tiling,
    nhwc,
    offset_at,
    tile_at,
    with_channels,
)
from .filters import FilterLayout, pack_filters
from .problem import ConvProblem
from .source import (
    SOURCE_FIELDS,
    SourcePlan,
    blocked_channel_offsets,
    is_compact,
    planes_for,
    read_source,
)
from .target import TARGET_FIELDS, TargetPlan, close_target, open_target
from .winograd_transforms import (
    OUTPUTS,
    POINTS,
    TAPS,
    transform_filter,
    transform_patch,
    transform_products,
)

NOT_FINITE = 1
"""The status of a job that met NaN or infinity, which the transforms would spread over a square."""

_TILE_PATCHES = 96

# Measured costs, in the micro-kernel's multiplications of one element.
_PATCH_TRANSFORM_COST = 400
"""For one channel of a patch, on the way in or out."""
_POINT_READ_COST = 8
"""For one point of a filter, if it is transformed already."""
_POINT_TRANSFORM_COST = 30
"""For one point of a filter, if it is transformed in each call."""


def _patches(problem: ConvProblem) -> NHWC:
    """The target's shape, counted in patches, with each section padded."""
    cells = problem.cells
    return cells._replace(h=ceil_div(cells.h, OUTPUTS), w=ceil_div(cells.w, OUTPUTS))


@functools.lru_cache(1024)
def is_faster(problem: ConvProblem, reuses_filters: bool) -> bool:
    """Whether this algorithm applies, and beats the direct one."""
    is_plain = all(
        (axis.taps, axis.stride, axis.dilation) == (TAPS, 1, 1) for axis in problem.window
    )
    is_single = problem.microkernel.dtype == np.float32
    if not (is_plain and is_single and problem.is_dense) or is_compact(problem):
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
def _transform_filter_plane(job: JobRecord, thread: Thread, variant: MicroKernel) -> int:
    taps = pointer(job.packed, variant.dtype) + thread.row * job.packed_plane_pitch + job.first_tap
    points = pointer(job.points, variant.dtype) + thread.row * job.plane_pitch
    for _ in range(job.inputs):
        transform_filter(points, job.point_pitch, taps, job.tap_pitch, variant)
        taps += job.input_pitch
        points += variant.lanes
    return 0


@functools.lru_cache(256)
def _plan_filters(problem: ConvProblem) -> tuple[Launch, int]:
    """The work that transforms `packed` filters to `points`, and the elements of those."""
    layout = FilterLayout.of(problem)
    planes = layout.elements // layout.pitches.c
    point_pitch, plane_pitch = _filter_pitches(problem)
    # The input's gradient is a convolution with each filter turned by 180 degrees.
    last_tap = (problem.window.taps - 1) * layout.tap_pitch
    launch = Launch(
        _transform_filter_plane,
        problem.microkernel,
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
    return launch, planes * plane_pitch


def transform_filters(resources: Resources, problem: ConvProblem, weight: Array) -> SetUp[Array]:
    """The points of contiguous weights of PyTorch's shape."""
    packed = yield from pack_filters(resources, problem, weight)
    launch, elements = _plan_filters(problem)
    points = allocate(resources, [elements], weight.dtype)
    yield launch.on(packed=packed, points=points)
    return points


@inlined
def _transform_source(
    job: JobRecord, source_points: Ptr, blocks: Ptr, patches: NHWC, variant: Variant
) -> None:
    pitches = nhwc(job.source_pitches)
    for plane in range(job.source_planes):
        points = source_points + plane * job.patch_plane_pitch
        for n in range(patches.n):
            for y in range(patches.h):
                for x in range(patches.w):
                    patch = blocks + offset_at(pitches, n, OUTPUTS * y, OUTPUTS * x, plane)
                    transform_patch(points, job.source_point_pitch, patch, pitches.h, variant)
                    points += variant.lanes


@inlined
def _multiply_points(
    job: JobRecord,
    source_points: Ptr,
    filter_points: Ptr,
    products: Ptr,
    rows: IntPtr,
    patches: int,
    channels: int,
    variant: Variant,
) -> None:
    for point in range(POINTS):
        gemm = Gemm(
            a=source_points + point * job.source_point_pitch,
            b=filter_points + point * job.filter_point_pitch,
            b_plane=job.filter_plane_pitch,
            c=products + point * job.product_point_pitch,
            c_plane=job.patch_plane_pitch,
            rows=rows,
            m=patches,
            steps=pointer(job.steps, np.int64),
            k=job.inputs,
            n=align_up(channels, variant.lanes),
            first_channel=NO_EPILOGUE,
            accumulates=False,
            next_a=source_points + (point + 1) % POINTS * job.source_point_pitch,
            next_a_size=job.source_point_pitch,
            prefetches_b=True,
        )
        multiply(gemm, epilogue_of(job), variant)


@fragment
def _square_pointers(
    start: Pointer, row_pitch: Value, column_pitch: Value, rows: Value, columns: Value
) -> list[Pointer]:
    """The pixels of a square, of which `rows` by `columns` exist. The rest repeat earlier ones."""
    across = [minimum(columns - 1, x) * column_pitch for x in range(OUTPUTS)]
    return [start + minimum(rows - 1, y) * row_pitch + x for y in range(OUTPUTS) for x in across]


@inlined
def _transform_to_target(
    job: JobRecord, products: Ptr, results: Blocks, box: Box, variant: Variant
) -> bool:
    """Transform a panel's products back, and apply the epilogue. Returns whether all are finite."""
    size = box.size
    pitches = results.pitches
    not_finite = zeros(variant.dtype, variant.lanes)
    for n in range(size.n):
        for y in range(0, size.h, OUTPUTS):
            for x in range(0, size.w, OUTPUTS):
                for plane in range(ceil_div(size.c, variant.lanes)):
                    points = products + plane * job.patch_plane_pitch
                    sums, flaw = transform_products(points, job.product_point_pitch, variant)
                    not_finite += flaw
                    start = results.start + offset_at(pitches, n, y, x, plane)
                    pixels = _square_pointers(start, pitches.h, pitches.w, size.h - y, size.w - x)
                    first_channel = box.corner.c + plane * variant.lanes
                    channels = size.c - plane * variant.lanes
                    sums = apply_epilogue(job, sums, pixels, 0, first_channel, channels, variant)
                    store_tile(sums, pixels, 0, channels)
                products += variant.lanes
    return not any_set(not_finite)


@pool_kernel(
    *TARGET_FIELDS,
    *SOURCE_FIELDS,
    tiling=TILING_FIELD,  # Of `_patches`.
    steps=ADDRESS,
    panel_channels="i8",
    padded_section="i8",
    patch_plane_pitch="i8",  # Between the planes of one point, of the source or of the products.
    source_point_pitch="i8",
    product_point_pitch="i8",
    shared_elements="i8",
    weights=ADDRESS,
    filter_point_pitch="i8",
    filter_plane_pitch="i8",
)
def _convolve_tile(job: JobRecord, thread: Thread, variant: MicroKernel) -> int:
    corner, patches = tile_at(job.tiling, thread.row)
    patch_count = patches.n * patches.h * patches.w
    rows, free = take_scratch(thread.scratch, np.int64, ENTRY * (patch_count + variant.mr))
    buffer, free = take_scratch(free, variant.dtype, job.buffer_elements)
    source_points, free = take_scratch(free, variant.dtype, POINTS * job.source_point_pitch)
    # The packed source is dead once it is transformed, so the products take its place.
    source_copy, free = take_scratch(free, variant.dtype, job.shared_elements)
    products = source_copy

    one_vector_apart = NHWC(0, 0, variant.lanes, 0)
    list_pixels(rows, NHWC(1, 1, patch_count, 1), one_vector_apart, one_vector_apart)
    pad_rows(rows, patch_count, variant)

    # The squares of the last patches may reach past the target's edge.
    first_pixel = NHWC(corner.n, OUTPUTS * corner.h, OUTPUTS * corner.w, 0)
    squares = Box(first_pixel, NHWC(patches.n, OUTPUTS * patches.h, OUTPUTS * patches.w, 0))
    height = min(squares.size.h, job.target_view.shape.h - first_pixel.h)
    width = min(squares.size.w, job.target_view.shape.w - first_pixel.w)
    pixels = Box(first_pixel, NHWC(patches.n, height, width, 0))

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
        _multiply_points(
            job, source_points, filter_points, products, rows, patch_count, channels, variant
        )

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
    squares = NHWC(tile.n, OUTPUTS * tile.h, OUTPUTS * tile.w, problem.panel_channels)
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
    return Launch(
        _convolve_tile,
        problem.microkernel,
        jobs=tiling.tiles,
        nanoseconds=problem.nanoseconds / 2,
        scratch=[
            8 * ENTRY * (tile.pixels + problem.microkernel.mr),
            problem.itemsize * target.buffer_elements,
            problem.itemsize * POINTS * source_point_pitch,
            problem.itemsize * shared_elements,
        ],
        **source._asdict(),
        **target._asdict(),
        tiling=tiling,
        steps=np.column_stack([in_a, in_b]),
        panel_channels=problem.panel_channels,
        padded_section=problem.padded_section,
        patch_plane_pitch=patch_plane_pitch,
        source_point_pitch=source_point_pitch,
        product_point_pitch=product_point_pitch,
        shared_elements=shared_elements,
        filter_point_pitch=filter_point_pitch,
        filter_plane_pitch=filter_plane_pitch,
    )
