"""The gradient of a convolution's weights.

The batch is cut into a number of *parts* that depends only on its shape. Each job sums one part
for some of the weights, and the parts are then added in order, so threads do not change the result.
"""

import functools
import math
from typing import Any

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.pool.work import SetUp
from dalilite._engine.stages.context import Resources
from dalilite._jit import ADDRESS, pool_kernel
from dalilite._jit.machine import copy, pointer, take_scratch
from dalilite._jit.vector import load, store

from ..kernels.blocks import VIEW, pitches_for, read_box, write_box
from ..kernels.microkernel import DENSE, FINISH, Product, finish_of, list_pixels, multiply, pad_rows
from ..kernels.tiles import (
    FOUR,
    TILING,
    Launch,
    Vectors,
    allocate,
    count_tiles,
    dot,
    evened,
    four,
    parts_of,
    tile_at,
    tile_of,
)
from .depthwise import plan_parts
from .filters import FilterLayout
from .problem import SOURCE, Sweep, cell_pitches, groups_of, operand, read_source
from .runs import RunVariant

_WEIGHTS, _OUTPUTS, _TILE_BYTES = 1 << 16, 128, 250_000
"""About how many weights and output channels a job has, and how much it reads at once."""

_JOBS, _PIXELS_A_PART = 24, 256


@pool_kernel(
    *FINISH,
    *SOURCE,
    parts=ADDRESS,
    gradient_view=VIEW,
    gradient_pitches=FOUR,
    tiling=TILING,
    pixel_tiling=TILING,
    pixel_tiles="i8",
    taps="i8",
    rows=ADDRESS,
    panel="i8",
    section="i8",
    weight_pitches=FOUR,
    part_size="i8",
)
def _sum_part(job: Any, thread: Any, variant: Product) -> int:
    # The tiling counts parts, sections, a group's input channels and a section's output channels.
    # `rows` lists the weights of a tile's input channels. `parts` holds each part's blocks. The
    # `target` is only read: it is the output's gradient.
    (part, section, first_input, first), (_, _, inputs, outputs) = tile_at(job.tiling, thread.row)
    count, pitches = inputs * job.taps, four(job.gradient_pitches)
    rows, free = take_scratch(thread.scratch, np.int64, 2 * (count + variant.height))
    steps, free = take_scratch(free, np.int64, 2 * pitches[3] // variant.lanes)
    gradients, free = take_scratch(free, variant.dtype, -(-outputs // variant.lanes) * pitches[3])
    blocks, free = take_scratch(free, variant.dtype, 0)
    copy(rows, pointer(job.rows, np.int64), 2 * count)
    pad_rows(rows, count, variant)
    channel, read = section * job.section + first, (section * job.inputs + first_input, inputs)
    if variant.kind != DENSE:
        read = groups_of(job, first, outputs)
    corner = section, 0, first_input * job.taps, first // variant.lanes
    target = pointer(job.parts, variant.dtype) + part * job.part_size
    target += dot(corner, four(job.weight_pitches))
    parts, plane, gradient = (
        job.tiling.whole[0],
        job.weight_pitches[3],
        pointer(job.target, variant.dtype),
    )
    begin = part * job.pixel_tiles // parts
    for index in range(begin, (part + 1) * job.pixel_tiles // parts):
        (n, y, x, _), (images, height, width, _) = tile_at(job.pixel_tiling, index)
        read_source(job, blocks, (n, y, x, read[0]), (images, height, width, read[1]), variant)
        size = images, height, width, outputs
        read_box(
            gradient,
            job.gradient_view,
            (n, y, x, channel),
            size,
            gradients,
            pitches,
            variant.vectors,
        )
        depth = list_pixels(steps, (images, height, width), cell_pitches(job), pitches)
        for done in range(0, outputs, job.panel):
            block, channels, source = done // variant.lanes, min(job.panel, outputs - done), blocks
            if variant.kind != DENSE:
                source = operand(job, blocks, read[0], first + done, channels, variant)
            factors = gradients + block * pitches[3], pitches[3], 0
            into = (
                target + block * plane,
                plane,
                -1,
                channels + -channels % variant.lanes,
                index > begin,
            )
            multiply(
                (source, source, 0),
                factors,
                into,
                (rows, count),
                (steps, depth),
                finish_of(job),
                variant,
            )
    return 0


@pool_kernel(
    parts=ADDRESS,
    part_count="i8",
    part_size="i8",
    target=ADDRESS,
    array_view=VIEW,
    pitches=FOUR,
    tiling=TILING,
)
def _add_parts(job: Any, thread: Any, variant: Vectors) -> int:
    corner, size = tile_at(job.tiling, thread.row)
    pitches = four(job.pitches)
    first = pointer(job.parts, variant.dtype)
    first += dot((corner[0], 0, corner[2], corner[3] // variant.lanes), pitches)
    for part in range(1, job.part_count):
        for block in range(-(-size[3] // variant.lanes)):
            total = first + block * pitches[3]
            other = total + part * job.part_size
            for at in range(0, size[2] * variant.lanes, variant.lanes):
                store(total + at, load(total + at, variant.lanes) + load(other + at, variant.lanes))
    write_box(
        pointer(job.target, variant.dtype), job.array_view, corner, size, first, pitches, variant
    )
    return 0


def _tiles(sweep: Sweep) -> tuple[int, int, tuple[int, int, int]]:
    """A job's input and output channels, and the pixels that it reads at once."""
    variant, whole, (_, down, across) = sweep.variant, sweep.target.shape[:3], sweep.walks()
    lanes, section, area = variant.lanes, sweep.sections[1], down.step * across.step
    if variant.kind == DENSE:
        outputs = evened(section, _OUTPUTS, sweep.panel)
        inputs = evened(sweep.inputs, _WEIGHTS // (outputs * sweep.window.taps), lanes)
        least_rows = 2 * (down.span // 4) + 1
        pixels = _TILE_BYTES // (variant.dtype.itemsize * (inputs * area + outputs))
    else:
        least_rows = min(4 * parts_of(down.span - 1, down.step) or 1, whole[1])
        run = whole[1] * whole[2] if sweep.source.strides[3] != 1 else least_rows * whole[2]
        size = variant.dtype.itemsize * (area + 1)
        inputs, outputs = sweep.inputs, evened(section, _TILE_BYTES // (run * size), lanes)
        pixels = _TILE_BYTES // (size * (outputs + sweep.spread_planes * lanes))
    pixels = max(
        min(pixels, math.prod(whole) // 2), least_rows * parts_of(across.span, across.step)
    )
    return inputs, outputs, tile_of(whole, pixels, least_rows)


def _plan_parts(sweep: Sweep) -> tuple[Launch, int]:
    variant, layout, (_, down, across) = sweep.variant, FilterLayout.of(sweep), sweep.walks()
    inputs, outputs, pixel_tile = _tiles(sweep)
    pixels, (sections, section) = sweep.target.shape[:3], sweep.sections
    pixel_tiles = count_tiles(pixels, pixel_tile)
    jobs = count_tiles((sections, sweep.inputs, section), (1, inputs, outputs))
    # Each part costs a pass over all weights, so it must have enough pixels to be worth that.
    parts = max(min(_JOBS // jobs, math.prod(pixels) // _PIXELS_A_PART, pixel_tiles), 1)
    whole, tile = (parts, sections, sweep.inputs, section), (1, 1, inputs, outputs)

    planes = inputs // variant.lanes if variant.kind == DENSE else sweep.planes_for(outputs)
    fields, pitches = (
        sweep.source_fields(pixel_tile, planes),
        pitches_for(pixel_tile, variant.lanes),
    )
    places = sweep.taps_of(down.phases[0], across.phases[0], fields["pitches"])[:, 0]
    offsets = (
        sweep.channel_offsets(inputs, fields["pitches"][3], sweep.is_compact)[:, None] + places
    ).ravel()
    elements = fields["source_size"] + sweep.spread_planes * fields["pitches"][3]
    elements += outputs // variant.lanes * pitches[3]
    tables = 16 * (len(offsets) + variant.height + pitches[3] // variant.lanes)
    summing = Launch(
        _sum_part,
        variant,
        count=parts * jobs,
        nanoseconds=sweep.nanoseconds,
        scratch=tables + elements * variant.dtype.itemsize + 256,
        **fields,
        gradient_view=sweep.target,
        gradient_pitches=pitches,
        tiling=(whole, tile),
        pixel_tiling=((*pixels, 1), (*pixel_tile, 1)),
        pixel_tiles=pixel_tiles,
        taps=sweep.window.taps,
        rows=np.stack([offsets, np.arange(len(offsets)) * variant.lanes], axis=1),
        panel=sweep.panel,
        section=section,
        weight_pitches=layout.pitches,
        part_size=layout.size,
    )
    return summing, parts


@functools.lru_cache(256)
def _plan(sweep: Sweep, threads: int) -> tuple[Launch, Launch, int]:
    summing, parts = plan_parts(sweep, threads) if RunVariant.of(sweep) else _plan_parts(sweep)
    variant, layout = sweep.variant, FilterLayout.of(sweep)
    shape = layout.view.shape
    tile = 1, 1, evened(shape[2], 512), variant.lanes * parts_of(128, shape[2])
    adding = Launch(
        _add_parts,
        Vectors.of(variant.dtype),
        count=count_tiles(shape, tile),
        nanoseconds=0.1 * (parts + 1) * layout.size,
        part_count=parts,
        part_size=layout.size,
        array_view=layout.view,
        pitches=layout.pitches,
        tiling=(shape, tile),
    )
    return summing, adding, parts * layout.size


def weight_gradient(
    resources: Resources, sweep: Sweep, source: Array, gradient: Array, target: Array
) -> SetUp[None]:
    """Fill contiguous weights from a forward sweep's source, and its target's gradient."""
    summing, adding, size = _plan(sweep, resources.threads)
    parts = allocate(resources, [size], target.dtype)
    yield summing.on(source=source, target=gradient, parts=parts)
    yield adding.on(parts=parts, target=target)
