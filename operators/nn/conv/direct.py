"""The general algorithm: any convolution or pooling, and its input's gradient, tap by tap."""

import functools
import itertools
import math
from typing import Any

import numpy as np

from dalilite._jit import ADDRESS, inlined, pool_kernel
from dalilite._jit.machine import pointer, take_scratch
from dalilite._jit.target import IS_WIDE

from ..kernels.blocks import VIEW, pitches_for, write_box
from ..kernels.microkernel import DENSE, FINISH, Product, finish_of, list_pixels, multiply, pad_rows
from ..kernels.tiles import (
    FOUR,
    TILING,
    Four,
    Launch,
    count_tiles,
    dot,
    four,
    parts_of,
    share,
    tile_at,
)
from .filters import FilterLayout
from .problem import SOURCE, Sweep, cell_pitches, groups_of, operand, read_source

TARGET = [
    *FINISH,
    ("target_view", VIEW),
    ("target_pitches", *FOUR),
    ("buffered", "i8"),
]
"""The fields of a job that say where results go.

An NHWC target is written in place. For an NCHW one, each panel goes through `buffered` elements.
"""

_DENSE_BYTES, _LANEWISE_BYTES = 600_000 if IS_WIDE else 250_000, 300_000
"""About how much of the second cache a tile takes. CPUs without AVX-512 have a smaller one."""
_LEAST_PIXELS = 384 if IS_WIDE else 96

_CACHED_WEIGHTS = 100_000


def target_fields(sweep: Sweep, tile: tuple[int, ...], channels: int) -> dict[str, Any]:
    """The `TARGET` fields for a tile of so many images, and rows and columns of pixels."""
    view, lanes = sweep.target, sweep.variant.lanes
    if view.strides[3] == 1:
        return {"target_view": view, "target_pitches": (*view.strides[:3], lanes), "buffered": 0}
    pitches = pitches_for(tuple(map(min, tile, view.shape[:3])), lanes)
    buffered = pitches[3] * channels // lanes
    return {"target_view": view, "target_pitches": pitches, "buffered": buffered}


@inlined
def open_target(job: Any, buffer: Any, corner: Four, variant: Any) -> Any:
    """Where to put the results for a box of the target."""
    if job.buffered:
        return buffer
    return pointer(job.target, variant.dtype) + dot(corner, four(job.target_view.strides))


@inlined
def close_target(job: Any, buffer: Any, corner: Four, size: Four, variant: Any) -> None:
    """Finish what `open_target` began."""
    if job.buffered:
        target, pitches = pointer(job.target, variant.dtype), four(job.target_pitches)
        write_box(target, job.target_view, corner, size, buffer, pitches, variant.vectors)


@inlined
def _list_rows(job: Any, tables: Any, pixels: tuple[int, int, int], variant: Any) -> None:
    """For each phase, every `table_size` numbers: the count of its pixels, and then their table."""
    down, across, pitches = job.phases[0], job.phases[1], four(job.target_pitches)
    for phase in range(down * across):
        (y, x), table = divmod(phase, across), tables + phase * job.table_size
        cells = pixels[0], -(-(pixels[1] - y) // down), -(-(pixels[2] - x) // across)
        strides = pitches[0], pitches[1] * down, pitches[2] * across, 0
        table[0] = list_pixels(table + 1, cells, cell_pitches(job), strides)
        pad_rows(table + 1, table[0], variant)


@pool_kernel(
    *TARGET,
    *SOURCE,
    tiling=TILING,
    phases=("i8", 2),
    steps=ADDRESS,
    table_size="i8",
    panel="i8",
    section="i8",
    padded_section="i8",
    weights=ADDRESS,
    weights_follow="i8",
    weight_pitches=FOUR,
)
def _convolve(job: Any, thread: Any, variant: Product) -> int:
    # The tiling counts cells, and channels with each section padded. `steps` holds where the table
    # of each phase starts, and the last one ends, and then those tables.
    cell, cells = tile_at(job.tiling, thread.row)
    down, across, shape = job.phases[0], job.phases[1], four(job.target_view.shape)
    tables, free = take_scratch(thread.scratch, np.int64, down * across * job.table_size)
    buffer, free = take_scratch(free, variant.dtype, job.buffered)
    blocks, free = take_scratch(free, variant.dtype, 0)
    top, left = cell[1] * down, cell[2] * across
    pixels = cells[0], min(cells[1] * down, shape[1] - top), min(cells[2] * across, shape[2] - left)
    _list_rows(job, tables, pixels, variant)
    steps, pitches, read = pointer(job.steps, np.int64), four(job.target_pitches), -1
    for padded in range(cell[3], cell[3] + cells[3], job.panel):
        section, first = divmod(padded, job.padded_section)
        channel, channels = section * job.section + first, min(job.panel, job.section - first)
        begin, count = section * job.inputs, job.inputs
        if variant.kind != DENSE:
            begin, count = groups_of(job, cell[3], min(cells[3], job.section - cell[3]))
        corner = cell[0], cell[1], cell[2], begin
        if job.planes and begin != read:
            read_source(job, blocks, corner, (cells[0], cells[1], cells[2], count), variant)
            read = begin
        source, unread = blocks, 0
        if not job.planes:
            source = pointer(job.source, variant.dtype) + dot(corner, cell_pitches(job))
            source += begin if variant.kind == DENSE else channel
            unread = tables[2 * tables[0] - 1] + job.inputs if padded == cell[3] else 0
        elif variant.kind != DENSE:
            source = operand(job, blocks, begin, channel, channels, variant)
        start = dot((section, 0, 0, first // variant.lanes), four(job.weight_pitches))
        weights = (
            pointer(job.weights, variant.dtype) + start,
            job.weight_pitches[3],
            job.weights_follow,
        )
        corner = cell[0], top, left, channel
        target = open_target(job, buffer, corner, variant)
        for phase in range(down * across):
            table, (y, x) = tables + phase * job.table_size, divmod(phase, across)
            into = target + dot((0, y, x, 0), pitches), pitches[3], channel, channels, False
            taps = steps + steps[phase], (steps[phase + 1] - steps[phase]) // 2
            multiply(
                (source, source, unread),
                weights,
                into,
                (table + 1, table[0]),
                taps,
                finish_of(job),
                variant,
            )
        close_target(job, buffer, corner, (pixels[0], pixels[1], pixels[2], channels), variant)
    return 0


def _tile(sweep: Sweep, whole: Four, threads: int) -> Four:
    """A tile whose source stays in the second cache while all its panels are computed."""
    _, down, across = sweep.walks()
    variant, phases = sweep.variant, len(down.phases) * len(across.phases)
    vector_bytes = variant.lanes * variant.dtype.itemsize * down.step * across.step
    if variant.kind == DENSE:
        channels, least_rows = whole[3], 2 * (down.span // 4) + 1
        size = sweep.planes_for(channels) * vector_bytes + 4 * min(channels, 256) * phases
        pixels = min(max(_DENSE_BYTES // size, _LEAST_PIXELS), 4096)
    else:
        least_rows = min(4 * parts_of(down.span - 1, down.step) or 1, whole[1])
        is_planar = sweep.source.strides[3] != 1 or sweep.target.strides[3] != 1
        run = whole[1] * whole[2] if is_planar else least_rows * whole[2]
        planes = max(_LANEWISE_BYTES // (max(run, variant.height) * vector_bytes * phases), 1)
        channels = min(planes * variant.lanes, whole[3])
        size = (sweep.planes_for(channels) + sweep.spread_planes) * vector_bytes * phases
        pixels = _LANEWISE_BYTES // size
    # A tile smaller than the window would read mostly what its neighbours read too.
    pixels = max(pixels, least_rows * parts_of(across.span, across.step))
    weighty = variant.kind != DENSE or sweep.outputs * sweep.window.taps > math.prod(whole[:3])
    return share(whole, pixels, channels, (least_rows, sweep.panel), threads, weighty)


@functools.lru_cache(512)
def plan_direct(sweep: Sweep, threads: int) -> Launch:
    """The work for a `source`, a `target`, `weights` from `pack_filters`, and a `FINISH`."""
    variant, layout, (view, down, across) = sweep.variant, FilterLayout.of(sweep), sweep.walks()
    phases = len(down.phases), len(across.phases)
    images, height, width, _ = sweep.target.shape
    channels = sweep.sections[0] * sweep.padded_section
    whole = images, parts_of(height, phases[0]), parts_of(width, phases[1]), channels
    tile = _tile(sweep, whole, threads)
    fields = sweep.source_fields(tile, sweep.planes_for(tile[3]))
    fields |= target_fields(sweep, (tile[0], tile[1] * phases[0], tile[2] * phases[1]), sweep.panel)
    is_inside = all(
        walk.origin == 0 and (cells - 1) * walk.step + walk.span <= size
        for walk, cells, size in zip((down, across), whole[1:3], view.shape[1:3], strict=True)
    )
    reads_vectors = variant.kind != DENSE and (sweep.spread_planes or view.shape[3] % variant.lanes)
    if view.strides[3] == 1 and is_inside and not reads_vectors:
        fields |= sweep.in_place()

    tables, pitches = [], fields["pitches"]
    offsets = sweep.channel_offsets(sweep.inputs, pitches[3], fields["is_compact"])[:, None]
    for pair in itertools.product(down.phases, across.phases):
        places, taps = sweep.taps_of(*pair, pitches).T
        weights = np.arange(sweep.inputs)[:, None] * layout.channel_step + taps * layout.tap_step
        table = np.stack([(offsets + places).ravel(), weights.ravel()], axis=1)
        tables.append(table[table[:, 1].argsort()].ravel())
    ends = np.cumsum([len(tables) + 1, *map(len, tables)])
    table_size = 1 + 2 * (math.prod(tile[:3]) + variant.height)
    elements = fields["source_size"] + sweep.spread_planes * pitches[3] + fields["buffered"]
    return Launch(
        _convolve,
        variant,
        count=count_tiles(whole, tile),
        nanoseconds=sweep.nanoseconds,
        scratch=8 * len(tables) * table_size + elements * variant.dtype.itemsize + 192,
        **fields,
        weights_follow=layout.size > _CACHED_WEIGHTS,
        tiling=(whole, tile),
        phases=phases,
        steps=np.concatenate([ends, *tables]),
        table_size=table_size,
        panel=sweep.panel,
        section=sweep.sections[1],
        padded_section=sweep.padded_section,
        weight_pitches=layout.pitches,
    )
