"""Moving boxes between arrays of either layout and *blocks*, which is what kernels compute on.

Blocks hold one vector of neighbouring channels for each pixel, in a plane for each such vector.
They are aligned and padded, and live in a worker's scratch, so no kernel cares about a layout or
an edge. Their *pitches* are the strides, in elements, between images, rows, columns and planes.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from dalilite._jit import ADDRESS, Pointer, Value, fragment, inlined, linked_kernel, pool_kernel
from dalilite._jit.machine import clear, copy, local, pointer, read_ahead
from dalilite._jit.vector import load, load_first, minimum, store, store_first, transpose

from .tiles import FOUR, TILING, Four, Launch, Vectors, count_tiles, dot, four, parts_of, tile_at

VIEW = np.dtype([("shape", *FOUR), ("strides", *FOUR)])
_RUN = 512


class View(NamedTuple):
    """An array as images, rows, columns and channels. Columns or channels have stride 1."""

    shape: Four
    strides: Four

    @classmethod
    def of(cls, shape: Four, planar: bool) -> "View":
        """A contiguous batch, NCHW if `planar` and else NHWC."""
        _, height, width, channels = shape
        size = height * width * channels
        if planar and channels > 1:
            return cls(shape, (size, width, 1, height * width))
        return cls(shape, (size, width * channels, channels, 1))


def pitches_for(extents: tuple[int, ...], lanes: int) -> Four:
    """The pitches of blocks of so many images, rows and columns."""
    images, rows, columns = extents
    # An odd number of vectors, or one pixel's planes would all compete for one set of the cache.
    plane = images * rows * columns | 1
    return rows * columns * lanes, columns * lanes, lanes, plane * lanes


@fragment
def fill_vector(target: Pointer, value: Value, variant: Any) -> None:
    """Write one vector of a number."""
    target.store(value.astype(target.dtype).broadcast(variant.lanes))


@fragment
def _turn(
    planes: list[Any], blocks: Pointer, offsets: Pointer, count: Value, inward: int, variant: Any
) -> None:
    """Transpose `count` pixels. `planes` is a pointer, a stride, the channels and a lead."""
    start, stride, channels, ahead = planes
    rows = [start + minimum(channels - 1, lane) * stride for lane in range(variant.lanes)]
    pixels = [blocks + offsets[lane] for lane in range(variant.lanes)]
    # Places past the end repeat the last one, which is therefore written last.
    if inward:
        for row in rows:
            read_ahead(row + ahead)
        vectors = transpose([load_first(row, count, variant.lanes) for row in rows])
        for pixel, vector in reversed(list(zip(pixels, vectors, strict=True))):
            pixel.store(vector)
    else:
        vectors = transpose([pixel.load(variant.lanes) for pixel in pixels])
        for row, vector in reversed(list(zip(rows, vectors, strict=True))):
            store_first(row, vector, count)


def _mover(inward: bool) -> Any:
    def copy_pixels(
        array: Any, strides: Four, size: Four, blocks: Any, pitches: Four, variant: Any
    ) -> None:
        whole = size[3] - size[3] % variant.lanes
        for n in range(size[0]):
            for y in range(size[1]):
                for x in range(size[2]):
                    pixel = array + dot((n, y, x, 0), strides)
                    vector = blocks + dot((n, y, x, 0), pitches)
                    for channel in range(0, whole, variant.lanes):
                        if inward:
                            store(vector, load(pixel + channel, variant.lanes))
                        else:
                            store(pixel + channel, load(vector, variant.lanes))
                        vector += pitches[3]
                    if whole < size[3] and inward:
                        store(vector, load_first(pixel + whole, size[3] - whole, variant.lanes))
                    elif whole < size[3]:
                        store_first(pixel + whole, load(vector, variant.lanes), size[3] - whole)

    def turn_planes(
        array: Any, strides: Four, size: Four, blocks: Any, pitches: Four, variant: Any
    ) -> None:
        # Rows that follow each other in the array are one run of pixels.
        runs, length = (1, size[1] * size[2]) if strides[1] == size[2] else (size[1], size[2])
        offsets = local(np.int64, _RUN)
        # These are too many streams for the CPU to see coming. Short ones go on in the next plane.
        ahead = variant.lanes * (strides[3] if length <= 1024 else 8)
        for first in range(0, length, _RUN):
            count = min(_RUN, length - first)
            y, x = divmod(first, size[2])
            for index in range(count + -count % variant.lanes):
                offsets[index] = y * pitches[1] + x * pitches[2]
                if index + 1 < count:
                    y, x = (y, x + 1) if x + 1 < size[2] else (y + 1, 0)
            for n in range(size[0]):
                for channel in range(0, size[3], variant.lanes):
                    for run in range(runs):
                        start = array + dot((n, run, first, channel), strides)
                        plane = blocks + dot((n, run, 0, channel // variant.lanes), pitches)
                        for at in range(0, count, variant.lanes):
                            planes = start + at, strides[3], size[3] - channel, ahead
                            _turn(planes, plane, offsets + at, count - at, inward, variant)

    by_pixel, by_plane = inlined(copy_pixels, inward), inlined(turn_planes, inward)

    def move(
        array: Any, view: Any, corner: Four, size: Four, blocks: Any, pitches: Four, variant: Any
    ) -> None:
        strides = four(view.strides)
        if strides[3] == 1:
            by_pixel(array + dot(corner, strides), strides, size, blocks, pitches, variant)
        else:
            by_plane(array + dot(corner, strides), strides, size, blocks, pitches, variant)

    return linked_kernel(move, inward)


read_box, write_box = _mover(True), _mover(False)
"""``(array, view, corner, size, blocks, pitches, form)``: copy a box that lies inside the array."""


@linked_kernel
def read_padded(
    array: Any,
    view: Any,
    corner: Four,
    size: Four,
    blocks: Any,
    pitches: Four,
    fill: float,
    variant: Any,
) -> None:
    """As `read_box`, for a box whose rows and columns may reach outside the array."""
    top, left = min(max(-corner[1], 0), size[1]), min(max(-corner[2], 0), size[2])
    bottom = max(min(view.shape[1] - corner[1], size[1]), top)
    right = max(min(view.shape[2] - corner[2], size[2]), left)
    if bottom > top and right > left:
        inside = corner[0], corner[1] + top, corner[2] + left, corner[3]
        extents = size[0], bottom - top, right - left, size[3]
        start = blocks + dot((0, top, left, 0), pitches)
        read_box(array, view, inside, extents, start, pitches, variant)
    if (bottom - top, right - left) == (size[1], size[2]):
        return
    for block in range(-(-size[3] // variant.lanes)):
        for n in range(size[0]):
            for y in range(size[1]):
                row = blocks + dot((n, y, 0, block), pitches)
                gap = (left, right) if top <= y < bottom else (0, 0)
                for x in range(gap[0]):
                    fill_vector(row + x * pitches[2], fill, variant)
                for x in range(gap[1], size[2]):
                    fill_vector(row + x * pitches[2], fill, variant)


@linked_kernel
def read_compact(array: Any, view: Any, corner: Four, size: Four, rows: Any, pitches: Four) -> None:
    """As `read_padded` with zeros, but in the array's own layout, which suits few channels.

    The last of the pitches is the stride between channels.
    """
    strides, top, left = four(view.strides), max(-corner[1], 0), max(-corner[2], 0)
    bottom, right = min(view.shape[1] - corner[1], size[1]), min(view.shape[2] - corner[2], size[2])
    if (bottom - top, right - left) != (size[1], size[2]):
        clear(rows, size[0] * pitches[0])
    for n in range(size[0] if right > left else 0):
        for channel in range(1 if strides[3] == 1 else size[3]):
            for y in range(top, bottom):
                source = array + dot(corner, strides) + dot((n, y, left, channel), strides)
                copy(
                    rows + dot((n, y, left, channel), pitches), source, (right - left) * pitches[2]
                )


@pool_kernel(array=ADDRESS, blocks=ADDRESS, array_view=VIEW, pitches=FOUR, tiling=TILING)
def _pack(job: Any, thread: Any, variant: Vectors) -> int:
    corner, size = tile_at(job.tiling, thread.row)
    pitches = four(job.pitches)
    start = dot((corner[0], corner[1], corner[2], corner[3] // variant.lanes), pitches)
    blocks = pointer(job.blocks, variant.dtype) + start
    read_box(
        pointer(job.array, variant.dtype), job.array_view, corner, size, blocks, pitches, variant
    )
    return 0


@functools.lru_cache(256)
def packing(view: View, pitches: Four, variant: Vectors) -> Launch:
    """The work that copies all of an `array` to `blocks`."""
    _, rows, columns, _ = view.shape
    height = max(min(rows, 4096 // columns), 1)
    channels = variant.lanes * parts_of(1024, height * columns)
    tile = 1, height, columns, channels
    return Launch(
        _pack,
        variant,
        count=count_tiles(view.shape, tile),
        nanoseconds=0.2 * math.prod(view.shape),
        array_view=view,
        pitches=pitches,
        tiling=(view.shape, tile),
    )
