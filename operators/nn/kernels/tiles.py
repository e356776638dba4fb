"""Cutting a whole batch into tiles, each of which is one job for the pool."""

import math
from typing import Any, NamedTuple

import numpy as np

from dalilite._jit import LANES, Record, Value, align_up, ceil_div, fragment, inlined


class NHWC(NamedTuple):
    """A number for each axis of a batch: a shape, a position or strides, whatever the layout."""

    n: int
    h: int
    w: int
    c: int

    @property
    def pixels(self) -> int:
        """The number of pixels of a shape."""
        return self.n * self.h * self.w


class Box(NamedTuple):
    """A part of a batch."""

    corner: NHWC
    size: NHWC


class Tiling(NamedTuple):
    """A box of size `whole` at `origin`, cut into boxes of size `tile`, or smaller at its end."""

    whole: NHWC
    tile: NHWC
    origin: NHWC = NHWC(0, 0, 0, 0)

    @property
    def tiles(self) -> int:
        """How many tiles there are."""
        return math.prod(map(ceil_div, self.whole, self.tile))


NHWC_FIELD = np.dtype([(axis, "i8") for axis in NHWC._fields])
"""The type of a job's field that holds an `NHWC`."""

TILING_FIELD = np.dtype([(name, NHWC_FIELD) for name in Tiling._fields])
"""The type of a job's field that holds a `Tiling`."""


class Vectors(NamedTuple):
    """The variant of a kernel that depends on nothing but the dtype."""

    dtype: np.dtype[Any]
    lanes: int

    @classmethod
    def of(cls, dtype: np.dtype[Any]) -> "Vectors":
        """Vectors of one register."""
        return cls(dtype, LANES * 4 // dtype.itemsize)


def even_part(total: int, about: int, unit: int = 1) -> int:
    """A multiple of `unit`, near `about`, that cuts `total` into nearly equal parts."""
    units = ceil_div(max(total, 1), unit)
    parts = ceil_div(units, max(about // unit, 1))
    return ceil_div(units, parts) * unit


def stretch_elements(elements: int, jobs: int = 16) -> int:
    """How many elements make a job of a pass that memory sets the pace of, for about `jobs` jobs.

    The hardware's prefetcher takes a microsecond to get going on each new stretch of memory.
    """
    return min(max(elements // jobs, 1 << 15), 1 << 20)


def pixel_tile(whole: NHWC, pixels: int, channels: int, least_rows: int = 1) -> NHWC:
    """A tile of about `pixels` pixels: whole images, or else whole rows, or else parts of rows."""
    if pixels >= whole.h * whole.w:
        images = even_part(whole.n, pixels // (whole.h * whole.w))
        return NHWC(images, whole.h, whole.w, channels)
    if pixels >= whole.w * least_rows:
        rows = even_part(whole.h, pixels // whole.w)
        return NHWC(1, rows, whole.w, channels)
    rows = even_part(whole.h, least_rows)
    return NHWC(1, rows, even_part(whole.w, pixels // rows), channels)


def balanced_tiling(
    whole: NHWC,
    threads: int,
    *,
    pixels: int,
    channels: int,
    channel_unit: int,
    cuts_channels_first: bool,
    least_rows: int = 1,
    least_pixels: int = 12,
) -> Tiling:
    """Tiles of about `pixels` and `channels`, halved until they keep all threads busy.

    Args:
        channel_unit: What a tile's channels are a multiple of.
        cuts_channels_first: Whether to halve the channels before the pixels.
    """
    while True:
        tile = pixel_tile(whole, pixels, even_part(whole.c, channels, channel_unit), least_rows)
        tiling = Tiling(whole, tile)
        can_cut_pixels = tile.pixels >= 2 * max(least_pixels, least_rows**2)
        can_cut_channels = tile.c > channel_unit
        if _is_balanced(tiling, threads) or not (can_cut_pixels or can_cut_channels):
            return tiling
        pixels = tile.pixels
        channels = tile.c
        if can_cut_channels and (cuts_channels_first or not can_cut_pixels):
            channels = align_up(ceil_div(channels, 2), channel_unit)
        else:
            pixels = ceil_div(pixels, 2)


def _is_balanced(tiling: Tiling, threads: int) -> bool:
    if threads == 1 or tiling.tiles >= 8 * threads:
        return True
    # The threads work in rounds of a tile each, and a round lasts as long as a full tile.
    capacity = align_up(tiling.tiles, threads) * math.prod(tiling.tile)
    return math.prod(tiling.whole) > 0.9 * capacity


@inlined
def nhwc(field: Record) -> NHWC:
    """Load an `NHWC_FIELD` into registers."""
    return NHWC(field.n, field.h, field.w, field.c)


@fragment
def offset_at(strides: list[Value], n: Value, y: Value, x: Value, c: Value) -> Value:
    """The offset of an element, under `NHWC` strides."""
    return offset_of(strides, [n, y, x, c])


@fragment
def offset_of(strides: list[Value], position: list[Value]) -> Value:
    """The offset of the element at an `NHWC` position."""
    first, *others = (stride * index for stride, index in zip(strides, position, strict=True))
    return sum(others, first)


@inlined
def _along_axis(index: int, whole: int, tile: int) -> tuple[int, int, int]:
    """Take one axis off a tile's index. Returns the remaining index, and the start and length."""
    remaining, number = divmod(index, ceil_div(whole, tile))
    start = number * tile
    return remaining, start, min(tile, whole - start)


@inlined
def tile_at(tiling: Record, index: int) -> Box:
    """A tile of a `TILING_FIELD`. Tiles are numbered in NHWC order."""
    index, channel, channels = _along_axis(index, tiling.whole.c, tiling.tile.c)
    index, left, columns = _along_axis(index, tiling.whole.w, tiling.tile.w)
    index, top, rows = _along_axis(index, tiling.whole.h, tiling.tile.h)
    index, image, images = _along_axis(index, tiling.whole.n, tiling.tile.n)
    origin = tiling.origin
    corner = NHWC(origin.n + image, origin.h + top, origin.w + left, origin.c + channel)
    return Box(corner, NHWC(images, rows, columns, channels))


@inlined
def with_channels(box: Box, first: int, count: int) -> Box:
    """The same pixels, with `count` channels from `first` on."""
    corner, size = box
    return Box(NHWC(corner.n, corner.h, corner.w, first), NHWC(size.n, size.h, size.w, count))


@inlined
def at_origin(size: NHWC) -> Box:
    """The box of this size whose corner is 0."""
    return Box(NHWC(0, 0, 0, 0), size)
