"""The gradient of a convolution's weights.

    dw[output, input, tap] = sum over pixels p of x[p + tap, input] * dy[p, output]

This is the forward GEMM with its two tables exchanged: the rows are the taps of the input channels,
and the steps of k are the pixels. B is the packed gradient of the output, and C has the layout of
packed weights.

The pixels are cut into a number of *parts* that depends only on the shape (split-K). In the first
pass, each job sums one part for some of the weights. The second pass adds the parts in order, and
unpacks them. So the number of threads does not change the result.

A 1x1 layer on too few pixels for two parts needs no second pass. There, x and dy exchange their
roles. The rows are then the outputs and the columns the inputs, so that C is `dw` itself.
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
    Thread,
    Variant,
    align_up,
    ceil_div,
    inlined,
    pool_kernel,
)
from dalilite._jit.machine import pointer, take_scratch
from dalilite._jit.target import IS_WIDE
from dalilite._jit.vector import load, store

from ..kernels.blocks import Blocks, pack_box, pitches_for, unpack_box
from ..kernels.epilogue import EPILOGUE_FIELDS, epilogue_of
from ..kernels.launch import Fields, Launch, allocate
from ..kernels.maps import VIEW_FIELD
from ..kernels.microkernel import (
    DENSE,
    ENTRY,
    IN_A,
    IN_C,
    NO_EPILOGUE,
    Gemm,
    MicroKernel,
    Prefetch,
    list_pixels,
    multiply,
    pad_rows,
    spread_prefetch,
)
from ..kernels.tiles import (
    NHWC,
    NHWC_FIELD,
    TILING_FIELD,
    Box,
    Tiling,
    Vectors,
    at_origin,
    even_part,
    nhwc,
    offset_at,
    offset_of,
    pixel_tile,
    tile_at,
    with_channels,
)
from .depthwise import plan_run_parts
from .direct import least_tile_rows
from .filters import FilterLayout
from .flat_grids import GridVariant
from .planar_gradient import planar_weight_gradient
from .problem import ConvProblem
from .runs import RunVariant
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

# About how many weights and output channels a job has, and how many bytes it packs at once.
_JOB_WEIGHTS = 1 << 17 if IS_WIDE else 1 << 16
_JOB_OUTPUTS = 128
_ONE_TAP_JOB_OUTPUTS = 256
_PACKED_BYTES = 250_000

_ENOUGH_JOBS = 24
_LEAST_PART_PIXELS = 256
"""Each part costs a pass over all weights, so it must have enough pixels to be worth that."""


@inlined
def _prefetch_share(
    job: JobRecord, pixels: Box, done: int, outputs: int, gemm: Gemm, variant: Variant
) -> Prefetch:
    """A panel's share of the larger NHWC operand of a tile, after `done` of its `outputs`."""
    array = job.source if job.prefetches_source else job.target
    strides = nhwc(job.prefetch_strides)
    elements = pixels.size.n * pixels.size.h * pixels.size.w * strides.w
    start = pointer(array, variant.dtype) + offset_of(strides, pixels.corner)
    start += elements * done // outputs
    return spread_prefetch(start, 1, 0, elements * gemm.n // outputs, gemm, variant)


@inlined
def _list_rows(job: JobRecord, rows: IntPtr, inputs: int, variant: Variant) -> None:
    """Order the rows for the first `inputs` so that a register tile reads few cache lines of A."""
    # In the blocked layout, a line has one tap of many inputs. Otherwise it has neighbouring taps.
    inputs_together = variant.lanes if variant.kind == DENSE and not job.is_compact else 1
    entry = rows
    for first in range(0, inputs, inputs_together):
        for tap in range(job.taps):
            for channel in range(first, min(first + inputs_together, inputs)):
                planned = pointer(job.rows, np.int64) + ENTRY * (channel * job.taps + tap)
                entry[IN_A] = planned[IN_A]
                entry[IN_C] = planned[IN_C]
                entry += ENTRY
    pad_rows(rows, inputs * job.taps, variant)


@pool_kernel(
    *EPILOGUE_FIELDS,  # Only `target` is set, and only read: it is the gradient of the output.
    *SOURCE_FIELDS,
    gradient_view=VIEW_FIELD,
    gradient_pitches=NHWC_FIELD,
    tiling=TILING_FIELD,  # Of parts, sections, a group's inputs and a section's outputs.
    pixel_tiling=TILING_FIELD,
    pixel_tiles="i8",
    taps="i8",
    rows=ADDRESS,  # An entry for each tap of each input of a full tile, input by input.
    panel_channels="i8",
    section_channels="i8",
    parts=ADDRESS,
    part_elements="i8",
    weight_pitches=NHWC_FIELD,
    prefetches_source="?",
    prefetch_strides=NHWC_FIELD,  # 0 if neither operand is prefetched.
    column_unit="i8",  # What C's columns are padded to.
)
def _sum_part(job: JobRecord, thread: Thread, variant: MicroKernel) -> int:
    corner, size = tile_at(job.tiling, thread.row)
    part, section, input_in_group, output_in_section = corner
    _, _, inputs, outputs = size
    row_count = inputs * job.taps
    b_pitches = nhwc(job.gradient_pitches)
    rows, free = take_scratch(thread.scratch, np.int64, ENTRY * (row_count + variant.mr))
    steps, free = take_scratch(free, np.int64, ENTRY * (b_pitches.c // variant.lanes))
    b, free = take_scratch(free, variant.dtype, ceil_div(outputs, variant.lanes) * b_pitches.c)
    source_copy, free = take_scratch(free, variant.dtype, job.source_elements)
    _list_rows(job, rows, inputs, variant)

    first_output = section * job.section_channels + output_in_section
    if variant.kind == DENSE:
        first_input = section * job.inputs + input_in_group
    else:
        first_input, inputs = inputs_of(job, first_output, outputs)
    c_pitches = nhwc(job.weight_pitches)
    first_plane = output_in_section // variant.lanes
    c = pointer(job.parts, variant.dtype) + part * job.part_elements
    c += offset_at(c_pitches, section, input_in_group, 0, first_plane)

    gradient = pointer(job.target, variant.dtype)
    first_tile = part * job.pixel_tiles // job.tiling.whole.n
    end_tile = (part + 1) * job.pixel_tiles // job.tiling.whole.n
    for index in range(first_tile, end_tile):
        pixels = tile_at(job.pixel_tiling, index)
        read_source(job, source_copy, with_channels(pixels, first_input, inputs), variant)
        gradient_box = with_channels(pixels, first_output, outputs)
        pack_box(gradient, job.gradient_view, gradient_box, Blocks(b, b_pitches), variant.vectors)
        step_count = list_pixels(steps, at_origin(pixels.size), cell_strides(job), b_pitches)
        upcoming = tile_at(job.pixel_tiling, min(index + 1, end_tile - 1))

        for done in range(0, outputs, job.panel_channels):
            plane = done // variant.lanes
            channels = min(job.panel_channels, outputs - done)
            a = source_copy
            if variant.kind != DENSE:
                a = lanewise_operand(job, a, first_input, first_output + done, channels, variant)
            gemm = Gemm(
                a=a,
                b=b + plane * b_pitches.c,
                b_plane=b_pitches.c,
                c=c + plane * c_pitches.c,
                c_plane=c_pitches.c,
                rows=rows,
                m=row_count,
                steps=steps,
                k=step_count,
                n=align_up(channels, job.column_unit),
                first_channel=NO_EPILOGUE,
                accumulates=index > first_tile,
                prefetches_b=False,
                row_biases=0,
            )
            later = _prefetch_share(job, upcoming, done, outputs, gemm, variant)
            multiply(gemm, later, epilogue_of(job), variant)
    return 0


@pool_kernel(
    parts=ADDRESS,
    part_count="i8",
    part_elements="i8",
    pitches=NHWC_FIELD,
    target=ADDRESS,
    target_view=VIEW_FIELD,
    tiling=TILING_FIELD,  # Of `FilterLayout.view`.
)
def _add_parts(job: JobRecord, thread: Thread, variant: Vectors) -> int:
    # The other parts are added to the first.
    tile = tile_at(job.tiling, thread.row)
    corner, size = tile
    pitches = nhwc(job.pitches)
    totals = pointer(job.parts, variant.dtype)
    totals += offset_at(pitches, corner.n, corner.h, 0, corner.c // variant.lanes)
    for part in range(1, job.part_count):
        for plane in range(ceil_div(size.c, variant.lanes)):
            for tap in range(size.w):
                for channel in range(size.h):
                    total = totals + offset_at(pitches, 0, channel, tap, plane)
                    term = total + part * job.part_elements
                    store(total, load(total, variant.lanes) + load(term, variant.lanes))
    target = pointer(job.target, variant.dtype)
    unpack_box(target, job.target_view, tile, Blocks(totals, pitches), variant)
    return 0


def _job_size(problem: ConvProblem) -> tuple[int, int, NHWC]:
    """A job's input channels, its output channels, and the tile of pixels that it packs at once."""
    whole = problem.target.shape
    walk = problem.walk()
    least_rows = least_tile_rows(problem)
    if problem.is_dense:
        wanted_outputs = _ONE_TAP_JOB_OUTPUTS if problem.window.taps == 1 else _JOB_OUTPUTS
        outputs = even_part(problem.section_channels, wanted_outputs, unit=problem.panel_channels)
        wanted_inputs = _JOB_WEIGHTS // (outputs * problem.window.taps)
        inputs = even_part(problem.inputs, wanted_inputs, unit=problem.lanes)
        pixel_bytes = problem.itemsize * (inputs * walk.step_area + outputs)
    else:
        # A tile's pixels should be long stretches of memory. In NCHW, that takes whole images.
        least_pixels = (whole.h if problem.source.is_planar else least_rows) * whole.w
        channel_bytes = problem.itemsize * (walk.step_area + 1)
        wanted_outputs = _PACKED_BYTES // (least_pixels * channel_bytes)
        outputs = even_part(problem.section_channels, wanted_outputs, unit=problem.lanes)
        inputs = problem.inputs
        pixel_bytes = channel_bytes * (outputs + spread_planes(problem) * problem.lanes)
    # There should be a tile for each of two parts, if the pixels are worth two.
    pixels = min(_PACKED_BYTES // pixel_bytes, max(whole.pixels // 2, _LEAST_PART_PIXELS))
    pixels = max(pixels, least_rows * ceil_div(walk.w.span, walk.w.step))
    return inputs, outputs, pixel_tile(whole, pixels, channels=1, least_rows=least_rows)


def _prefetch_fields(problem: ConvProblem, inputs: int, outputs: int) -> Fields:
    """What jobs with these channels prefetch: an operand of which a tile is one long stretch.

    Only a 1x1 layer does so little with each pixel that waiting for memory shows.
    """
    prefetches_source = inputs > outputs
    view = problem.source if prefetches_source else problem.target
    has_all_channels = max(inputs, outputs) >= view.shape.c
    if problem.is_pointwise and has_all_channels and not view.is_planar:
        return {"prefetches_source": prefetches_source, "prefetch_strides": view.strides}
    return {}


def _plan_gemm_parts(problem: ConvProblem, c_pitches: NHWC, column_unit: int) -> tuple[Launch, int]:
    """The first pass for any problem, and how many parts it has."""
    lanes = problem.lanes
    walk = problem.walk()
    inputs, outputs, tile = _job_size(problem)
    pixel_tiling = Tiling(problem.target.shape._replace(c=1), tile)

    one_part = Tiling(
        whole=NHWC(1, problem.sections, problem.inputs, problem.section_channels),
        tile=NHWC(1, 1, inputs, outputs),
    )
    worthwhile = problem.target.shape.pixels // _LEAST_PART_PIXELS
    parts = max(min(_ENOUGH_JOBS // one_part.tiles, worthwhile, pixel_tiling.tiles), 1)
    tiling = one_part._replace(whole=one_part.whole._replace(n=parts))

    planes = inputs // lanes if problem.is_dense else planes_for(problem, outputs)
    source = SourcePlan.copied(problem, tile, planes)
    gradient_pitches = pitches_for(tile, lanes)
    taps_in_a = source.tap_offsets(walk.h.phases[0], walk.w.phases[0])
    in_a = np.add.outer(source.channel_offsets(problem, inputs), taps_in_a).ravel()
    taps_in_c = np.arange(problem.window.taps) * c_pitches.w
    in_c = np.add.outer(np.arange(inputs) * c_pitches.h, taps_in_c).ravel()
    launch = Launch(
        _sum_part,
        problem.microkernel,
        jobs=tiling.tiles,
        nanoseconds=problem.nanoseconds,
        scratch=[
            8 * ENTRY * (len(in_a) + problem.microkernel.mr),
            8 * ENTRY * (gradient_pitches.c // lanes),
            problem.itemsize * (outputs // lanes) * gradient_pitches.c,
            problem.itemsize * source.source_elements,
        ],
        **source._asdict(),
        gradient_view=problem.target,
        gradient_pitches=gradient_pitches,
        tiling=tiling,
        pixel_tiling=pixel_tiling,
        pixel_tiles=pixel_tiling.tiles,
        taps=problem.window.taps,
        rows=np.column_stack([in_a, in_c]),
        panel_channels=problem.panel_channels,
        section_channels=problem.section_channels,
        part_elements=problem.sections * c_pitches.n,
        weight_pitches=c_pitches,
        column_unit=column_unit,
        **_prefetch_fields(problem, inputs, outputs),
    )
    return launch, parts


@functools.lru_cache(256)
def _plan(problem: ConvProblem, threads: int) -> tuple[Launch, Launch, int]:
    """The two passes, and the elements of all parts."""
    layout = FilterLayout.of(problem)
    if RunVariant.of(problem):
        summing, parts = plan_run_parts(problem, threads)
    else:
        summing, parts = _plan_gemm_parts(problem, layout.pitches, problem.lanes)
    taps = problem.window.taps
    inputs = even_part(problem.inputs, 512 // taps, unit=problem.lanes)
    tile = NHWC(1, inputs, taps, problem.lanes * ceil_div(128, problem.inputs * taps))
    tiling = Tiling(layout.view.shape, tile)
    adding = Launch(
        _add_parts,
        problem.microkernel.vectors,
        jobs=tiling.tiles,
        nanoseconds=0.1 * (parts + 1) * layout.elements,
        part_count=parts,
        part_elements=layout.elements,
        pitches=layout.pitches,
        target_view=layout.view,
        tiling=tiling,
    )
    return summing, adding, parts * layout.elements


@functools.lru_cache(256)
def _plan_in_place(problem: ConvProblem) -> Launch | None:
    """The one pass in which x and dy exchange their roles, if that applies."""
    has_few_pixels = problem.target.shape.pixels <= _LEAST_PART_PIXELS
    has_wide_rows = problem.is_dense and problem.inputs > problem.lanes
    if not (problem.is_pointwise and has_few_pixels and has_wide_rows):
        return None
    microkernel = MicroKernel.of(problem.microkernel.dtype, DENSE, problem.inputs)
    exchanged = problem._replace(
        microkernel=microkernel, source=problem.target, target=problem.source
    )
    pitches = NHWC(n=problem.outputs * problem.inputs, h=problem.inputs, w=0, c=problem.lanes)
    launch, _ = _plan_gemm_parts(exchanged, pitches, column_unit=1)
    return launch


def weight_gradient(
    resources: Resources, problem: ConvProblem, x: Array, dy: Array, dw: Array
) -> SetUp[None]:
    """Fill contiguous `dw` from a forward problem's source `x`, and its target's gradient `dy`."""
    if GridVariant.of(problem):
        yield from planar_weight_gradient(problem, x, dy, dw)
        return
    if launch := _plan_in_place(problem):
        yield launch.on(source=dy, target=x, parts=dw)
        return
    summing, adding, elements = _plan(problem, resources.threads)
    parts = allocate(resources, [elements], dw.dtype)
    yield summing.on(source=x, target=dy, parts=parts)
    yield adding.on(parts=parts, target=dw)
