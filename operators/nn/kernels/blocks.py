"""Packing: moving boxes between arrays of either layout and the blocked layout.

The *blocked layout* (oneDNN's nChw16c) has one vector of neighbouring channels for each pixel, and
a *plane* of such vectors for each `lanes` channels. Blocks are aligned and padded, and live in a
thread's scratch, so that the kernels which compute on them meet no layout and no edge.

The *pitches* of blocks are their strides in elements. `pitches.c` leads from one plane to the next.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.memory import ALIGNMENT
from dalilite._jit import (
    ADDRESS,
    JobRecord,
    Pointer,
    Ptr,
    Record,
    Thread,
    Value,
    Variant,
    align_up,
    ceil_div,
    fragment,
    inlined,
    linked_kernel,
    pool_kernel,
)
from dalilite._jit.machine import clear, copy, local, pointer, read_ahead
from dalilite._jit.vector import load, load_first, minimum, store, store_first, transpose

from .launch import Launch
from .maps import VIEW_FIELD, View
from .tiles import (
    NHWC,
    NHWC_FIELD,
    TILING_FIELD,
    Box,
    Tiling,
    Vectors,
    nhwc,
    offset_at,
    offset_of,
    tile_at,
)

_PIXELS_AT_ONCE = 512
"""How many pixels of a plane are transposed before the next channels have their turn."""

_Axes = tuple[int, ...]
"""An `NHWC` without its names, which is how a linked kernel takes it."""


class Blocks(NamedTuple):
    """Where a box lies in the blocked layout."""

    start: Ptr
    pitches: NHWC


def pitches_for(size: NHWC, lanes: int) -> NHWC:
    """The pitches of blocks that hold the pixels of a box."""
    # An odd number of vectors, or one pixel's planes would all compete for one set of the cache.
    plane = size.pixels | 1
    return NHWC(n=size.h * size.w * lanes, h=size.w * lanes, w=lanes, c=plane * lanes)


def blocked_channel_offsets(count: int, plane_pitch: int, lanes: int) -> Array:
    """Where a pixel in the blocked layout has each of its first `count` channels."""
    planes, lane_numbers = np.divmod(np.arange(count), lanes)
    return planes * plane_pitch + lane_numbers


@fragment
def fill_vector(target: Pointer, value: Value, variant: Vectors) -> None:
    """Write one vector with `value` in each lane."""
    target.store(value.astype(target.dtype).broadcast(variant.lanes))


@fragment
def prefetch_elements(start: Pointer, count: int) -> None:
    """Prefetch each cache line of `count` elements that will be read."""
    for offset in range(0, count, ALIGNMENT // start.dtype.itemsize):
        read_ahead(start + offset)


@fragment
def _transpose_square(
    first_channel: Pointer,
    channel_stride: Value,
    channels: Value,
    plane: Pointer,
    pixel_offsets: Pointer,
    pixels: Value,
    prefetch_distance: Value,
    packs: int,
    variant: Vectors,
) -> None:
    """Move up to `lanes` channels of up to `lanes` pixels between an NCHW array and a plane.

    Channels and pixels past the end repeat the last one's address. Stores go backward, so that the
    real last one is written after its repeats.
    """
    lanes = variant.lanes
    rows = [first_channel + minimum(channels - 1, lane) * channel_stride for lane in range(lanes)]
    columns = [plane + pixel_offsets[lane] for lane in range(lanes)]
    if packs:
        for row in rows:
            read_ahead(row + prefetch_distance)
        vectors = transpose([load_first(row, pixels, lanes) for row in rows])
        for lane in reversed(range(lanes)):
            columns[lane].store(vectors[lane])
    else:
        vectors = transpose([column.load(lanes) for column in columns])
        for lane in reversed(range(lanes)):
            store_first(rows[lane], vectors[lane], pixels)


def _box_mover(packs: bool) -> Callable[..., None]:
    """Make the kernel that copies a box from an array to blocks if it `packs`, and else back."""

    def move_nhwc(array: Ptr, strides: NHWC, size: NHWC, blocks: Blocks, variant: Variant) -> None:
        leftover = size.c % variant.lanes
        in_full_vectors = size.c - leftover
        for n in range(size.n):
            for y in range(size.h):
                for x in range(size.w):
                    pixel = array + offset_at(strides, n, y, x, 0)
                    vector = blocks.start + offset_at(blocks.pitches, n, y, x, 0)
                    for channel in range(0, in_full_vectors, variant.lanes):
                        if packs:
                            store(vector, load(pixel + channel, variant.lanes))
                        else:
                            store(pixel + channel, load(vector, variant.lanes))
                        vector += blocks.pitches.c
                    if leftover and packs:
                        store(vector, load_first(pixel + in_full_vectors, leftover, variant.lanes))
                    elif leftover:
                        store_first(pixel + in_full_vectors, load(vector, variant.lanes), leftover)

    def move_nchw(array: Ptr, strides: NHWC, size: NHWC, blocks: Blocks, variant: Variant) -> None:
        # A span is a stretch of pixels that are neighbours in the array: a row, or else all rows.
        rows_adjoin = strides.w == 1 and strides.h == size.w
        # A pixel that a stride of 2 skips goes where the one before it does, which overwrites it.
        skips = strides.w - 1
        row_length = (size.w - 1) * strides.w + 1
        spans = 1 if rows_adjoin else size.h
        span_length = size.h * size.w if rows_adjoin else row_length
        # `lanes` streams are too many for the hardware's prefetcher. Short spans end too soon to
        # be prefetched along, so for them the next plane's channels are.
        prefetch_distance = variant.lanes * (strides.c if span_length <= 1024 else 8)
        pixel_offsets = local(np.int64, _PIXELS_AT_ONCE)
        for first in range(0, span_length, _PIXELS_AT_ONCE):
            count = min(_PIXELS_AT_ONCE, span_length - first)
            y, x = divmod(first, row_length)
            for index in range(align_up(count, variant.lanes)):
                pixel_offsets[index] = y * blocks.pitches.h + (x >> skips) * blocks.pitches.w
                if index + 1 < count:
                    x += 1
                    if x == row_length:
                        x = 0
                        y += 1
            for n in range(size.n):
                for channel in range(0, size.c, variant.lanes):
                    for span in range(spans):
                        start = array + offset_at(strides, n, span, 0, channel) + first
                        plane_number = channel // variant.lanes
                        plane = blocks.start + offset_at(blocks.pitches, n, span, 0, plane_number)
                        for first_new in range(0, count, variant.lanes):
                            # Masked stores are slow, so the last square moves back until it fits.
                            done = first_new
                            if not packs:
                                done = max(min(first_new, count - variant.lanes), 0)
                            _transpose_square(
                                start + done,
                                strides.c,
                                size.c - channel,
                                plane,
                                pixel_offsets + done,
                                count - done,
                                prefetch_distance,
                                packs,
                                variant,
                            )

    by_copying = inlined(move_nhwc, suffix=packs)
    by_transposing = inlined(move_nchw, suffix=packs)

    def move(
        array: Ptr, view: Record, size: _Axes, start: Ptr, pitches: _Axes, variant: Variant
    ) -> None:
        blocks = Blocks(start, NHWC(*pitches))
        if view.strides.c == 1:
            by_copying(array, nhwc(view.strides), NHWC(*size), blocks, variant)
        else:
            by_transposing(array, nhwc(view.strides), NHWC(*size), blocks, variant)

    linked = linked_kernel(move, suffix=packs)

    def move_box(array: Ptr, view: Record, box: Box, blocks: Blocks, variant: Variant) -> None:
        corner = array + offset_of(nhwc(view.strides), box.corner)
        linked(corner, view, box.size[:], blocks.start, blocks.pitches[:], variant)

    return inlined(move_box, suffix=packs)


pack_box = _box_mover(packs=True)
"""``(array, view, box, blocks, variant)``: copy a box that lies inside an array to blocks."""

unpack_box = _box_mover(packs=False)
"""``(array, view, box, blocks, variant)``: copy blocks to a box that lies inside an array."""


@inlined
def _part_inside(view: Record, box: Box) -> Box:
    """The pixels of a box that lie inside an array, with a corner that counts from the box's."""
    corner, size = box
    top = min(max(-corner.h, 0), size.h)
    left = min(max(-corner.w, 0), size.w)
    bottom = max(min(view.shape.h - corner.h, size.h), top)
    right = max(min(view.shape.w - corner.w, size.w), left)
    return Box(NHWC(0, top, left, 0), NHWC(size.n, bottom - top, right - left, size.c))


@linked_kernel
def _pack_padded(
    array: Ptr,
    view: Record,
    corner_axes: _Axes,
    size_axes: _Axes,
    start: Ptr,
    pitch_axes: _Axes,
    padding: float,
    variant: Variant,
) -> None:
    corner = NHWC(*corner_axes)
    size = NHWC(*size_axes)
    pitches = NHWC(*pitch_axes)
    margin, inside = _part_inside(view, Box(corner, size))
    if inside.h and inside.w:
        first_inside = NHWC(corner.n, corner.h + margin.h, corner.w + margin.w, corner.c)
        blocks = Blocks(start + offset_of(pitches, margin), pitches)
        pack_box(array, view, Box(first_inside, inside), blocks, variant)
    if inside.h == size.h and inside.w == size.w:
        return
    for plane in range(ceil_div(size.c, variant.lanes)):
        for n in range(size.n):
            for y in range(size.h):
                row = start + offset_at(pitches, n, y, 0, plane)
                was_packed = margin.h <= y < margin.h + inside.h
                packed_columns = inside.w if was_packed else 0
                for x in range(margin.w):
                    fill_vector(row + x * pitches.w, padding, variant)
                for x in range(margin.w + packed_columns, size.w):
                    fill_vector(row + x * pitches.w, padding, variant)


@inlined
def pack_padded(
    array: Ptr, view: Record, box: Box, blocks: Blocks, padding: float, variant: Variant
) -> None:
    """As `pack_box`, for a box whose rows and columns may reach outside the array."""
    corner, size = box
    _pack_padded(array, view, corner[:], size[:], blocks.start, blocks.pitches[:], padding, variant)


@linked_kernel
def _copy_padded(
    array: Ptr, view: Record, corner_axes: _Axes, size_axes: _Axes, target: Ptr, stride_axes: _Axes
) -> None:
    corner = NHWC(*corner_axes)
    size = NHWC(*size_axes)
    target_strides = NHWC(*stride_axes)
    strides = nhwc(view.strides)
    margin, inside = _part_inside(view, Box(corner, size))
    if inside.h != size.h or inside.w != size.w:
        clear(target, size.n * target_strides.n)
    if not inside.w:
        return
    source = array + offset_of(strides, corner)
    planes = 1 if strides.c == 1 else size.c  # In NHWC, a row has all channels.
    for n in range(size.n):
        for channel in range(planes):
            for y in range(margin.h, margin.h + inside.h):
                source_row = source + offset_at(strides, n, y, margin.w, channel)
                target_row = target + offset_at(target_strides, n, y, margin.w, channel)
                copy(target_row, source_row, inside.w * target_strides.w)


@inlined
def copy_padded(array: Ptr, view: Record, box: Box, target: Ptr, target_strides: NHWC) -> None:
    """Copy a box in the array's own layout, with zeros where it reaches outside the array.

    This suits a few channels, which would leave most lanes of the blocked layout empty.
    """
    _copy_padded(array, view, box.corner[:], box.size[:], target, target_strides[:])


@pool_kernel(
    array=ADDRESS, blocks=ADDRESS, array_view=VIEW_FIELD, pitches=NHWC_FIELD, tiling=TILING_FIELD
)
def _pack_tile(job: JobRecord, thread: Thread, variant: Vectors) -> int:
    tile = tile_at(job.tiling, thread.row)
    corner = tile.corner
    pitches = nhwc(job.pitches)
    offset = offset_at(pitches, corner.n, corner.h, corner.w, corner.c // variant.lanes)
    blocks = Blocks(pointer(job.blocks, variant.dtype) + offset, pitches)
    pack_box(pointer(job.array, variant.dtype), job.array_view, tile, blocks, variant)
    return 0


@functools.lru_cache(256)
def plan_packing(view: View, pitches: NHWC, variant: Vectors) -> Launch:
    """The work that copies all of an `array` to `blocks`."""
    shape = view.shape
    # Either way, a tile reads long stretches of memory.
    rows = max(min(shape.h, (4096 if view.is_planar else 32) // shape.w), 1)
    planes = ceil_div(1024, rows * shape.w)
    tiling = Tiling(shape, NHWC(1, rows, shape.w, planes * variant.lanes))
    return Launch(
        _pack_tile,
        variant,
        jobs=tiling.tiles,
        nanoseconds=0.2 * math.prod(shape),
        array_view=view,
        pitches=pitches,
        tiling=tiling,
    )
