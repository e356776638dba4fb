"""The kernels that equalize histograms of uint8 images, with OpenCV's float32 arithmetic."""

import numpy as np

from dalilite._jit import (
    ADDRESS,
    BytePtr,
    FloatPtr,
    IntPtr,
    JobRecord,
    Thread,
    inlined,
    kernel,
    pool_kernel,
)
from dalilite._jit.machine import clear, local, pointer, take_scratch

from ..tensor.kernels.window import REFLECT_101, locate
from .byte_tables import look_up_channels

_BINS = 256
_COPIES = 4
"""Neighbours count into so many histograms in turn, so that equal values need not wait in line."""

COUNTERS = _COPIES * _BINS
_RUN = 1 << 13
"""All channels of so many pixels are done together, while they are in the first cache."""

SCRATCH_PER_CHANNEL = 8 * COUNTERS + _BINS
"""For `equalize`: the histograms, and the table of new values."""

SCRATCH_PER_TILE = 4 * _BINS
SCRATCH_PER_COLUMN = 12
"""For `equalize_tiles`: each tile's table; and each column's two tiles, with their weight."""

ALIGNMENT_SLACK = 256


@kernel
def _count(counts: IntPtr, values: BytePtr, length: int, stride: int) -> None:
    for _ in range(length // _COPIES):
        for copy in range(_COPIES):
            counts[copy * _BINS + values[copy * stride]] += 1
        values += _COPIES * stride
    for index in range(length % _COPIES):
        counts[values[index * stride]] += 1


@inlined
def _merge_copies(counts: IntPtr) -> None:
    for copy in range(1, _COPIES):
        for value in range(_BINS):
            counts[value] += counts[copy * _BINS + value]


@inlined
def count_channels(counts: IntPtr, source: BytePtr, pixels: int, channels: int) -> None:
    """Write each channel's histogram to the start of its own `COUNTERS` elements of `counts`."""
    clear(counts, COUNTERS * channels)
    for start in range(0, pixels, _RUN):
        for channel in range(channels):
            run = source + start * channels + channel
            _count(counts + channel * COUNTERS, run, min(_RUN, pixels - start), channels)
    for channel in range(channels):
        _merge_copies(counts + channel * COUNTERS)


@inlined
def _nearest_byte(value: float) -> int:
    """For a value that is not negative. Halves round to even."""
    return int(min(np.rint(value), np.float32(255)))


@pool_kernel(source=ADDRESS, target=ADDRESS, pixels="i8", channels="i8")
def equalize(job: JobRecord, thread: Thread, variant: None) -> int:
    """Map each channel through its cumulative histogram, so that its lowest value becomes 0."""
    source = pointer(job.source, np.uint8)
    target = pointer(job.target, np.uint8)
    pixels, channels = job.pixels, job.channels
    counts, free = take_scratch(thread.scratch, np.int64, COUNTERS * channels)
    tables, _ = take_scratch(free, np.uint8, _BINS * channels)

    count_channels(counts, source, pixels, channels)
    for channel in range(channels):
        histogram = counts + channel * COUNTERS
        cumulative = 0
        darkest_pixels = 0  # Those of the lowest value that occurs.
        for value in range(_BINS):
            cumulative += histogram[value]
            if darkest_pixels == 0:
                darkest_pixels = cumulative
            scale = np.float32(255) / np.float32(pixels - darkest_pixels)
            level = _nearest_byte(np.float32(cumulative - darkest_pixels) * scale)
            # A channel of one value stays as it is.
            tables[channel * _BINS + value] = level if darkest_pixels < pixels else value

    look_up_channels(target, source, pixels, tables, channels)
    return 0


@inlined
def _clip(histogram: IntPtr, limit: int) -> None:
    """Spread what lies above `limit` evenly over all bins."""
    excess = 0
    for value in range(_BINS):
        excess += max(histogram[value] - limit, 0)
        histogram[value] = min(histogram[value], limit)
    share, rest = divmod(excess, _BINS)
    for value in range(_BINS):
        histogram[value] += share
    for index in range(rest):
        histogram[index * (_BINS // rest)] += 1


@inlined
def _tile_size(job: JobRecord) -> tuple[int, int]:
    """Unless the tiles divide both sides, both are mirrored outward by up to one pixel a tile."""
    is_padded = job.height % job.tiles_y > 0 or job.width % job.tiles_x > 0
    return job.height // job.tiles_y + is_padded, job.width // job.tiles_x + is_padded


@inlined
def _tabulate_tile(table: FloatPtr, channel: BytePtr, tile: int, job: JobRecord) -> None:
    """Write the new value for each old one. `channel` is the first pixel's value in the source."""
    height, width, stride = job.height, job.width, job.channels
    tile_height, tile_width = _tile_size(job)
    top = tile // job.tiles_x * tile_height
    left = tile % job.tiles_x * tile_width
    histogram = local(np.int64, COUNTERS)
    clear(histogram, COUNTERS)
    for y in range(top, top + tile_height):
        line = channel + locate(y, height, REFLECT_101) * width * stride
        _count(histogram, line + left * stride, max(min(tile_width, width - left), 0), stride)
        for x in range(max(left, width), left + tile_width):
            histogram[line[locate(x, width, REFLECT_101) * stride]] += 1
    _merge_copies(histogram)

    area = tile_height * tile_width
    if job.clip_limit > 0:
        _clip(histogram, max(int(min(job.clip_limit, _BINS) * area / _BINS), 1))
    scale = np.float32(255) / np.float32(area)
    cumulative = 0
    for value in range(_BINS):
        cumulative += histogram[value]
        table[value] = _nearest_byte(np.float32(cumulative) * scale)


@inlined
def _neighbours(index: int, tile_size: int, tiles: int) -> tuple[int, int, np.float32]:
    """The two tiles whose centres a pixel lies between on one axis, and the second one's weight."""
    position = np.float32(index) * (np.float32(1) / np.float32(tile_size)) - np.float32(0.5)
    first = int(np.floor(position))
    return min(max(first, 0), tiles - 1), min(first + 1, tiles - 1), position - np.float32(first)


@inlined
def _between(first: np.float32, second: np.float32, weight: np.float32) -> np.float32:
    return first * (np.float32(1) - weight) + second * weight


@pool_kernel(
    source=ADDRESS,
    target=ADDRESS,
    height="i8",
    width="i8",
    channels="i8",
    equalized_channels="i8",
    tiles_x="i8",
    tiles_y="i8",
    clip_limit="f8",
)
def equalize_tiles(job: JobRecord, thread: Thread, variant: None) -> int:
    """CLAHE on the first `equalized_channels`. The others are copied."""
    height, width, stride = job.height, job.width, job.channels
    if height * width == 0:
        return 0
    tile_height, tile_width = _tile_size(job)
    tile_count = job.tiles_x * job.tiles_y
    tables, free = take_scratch(thread.scratch, np.float32, tile_count * _BINS)
    # For each column: where its two tiles' tables start within a row of tiles, and their blend.
    left_tables, free = take_scratch(free, np.int32, width)
    right_tables, free = take_scratch(free, np.int32, width)
    right_weights, free = take_scratch(free, np.float32, width)
    for x in range(width):
        left, right, right_weights[x] = _neighbours(x, tile_width, job.tiles_x)
        left_tables[x] = left * _BINS
        right_tables[x] = right * _BINS

    for channel in range(job.channels):
        source = pointer(job.source, np.uint8) + channel
        target = pointer(job.target, np.uint8) + channel
        if channel >= job.equalized_channels:
            for pixel in range(height * width):
                target[pixel * stride] = source[pixel * stride]
            continue
        for tile in range(tile_count):
            _tabulate_tile(tables + tile * _BINS, source, tile, job)
        for y in range(height):
            upper, lower, lower_weight = _neighbours(y, tile_height, job.tiles_y)
            upper_tables = tables + upper * job.tiles_x * _BINS
            lower_tables = tables + lower * job.tiles_x * _BINS
            for x in range(width):
                left = left_tables[x] + source[x * stride]
                right = right_tables[x] + source[x * stride]
                above = _between(upper_tables[left], upper_tables[right], right_weights[x])
                below = _between(lower_tables[left], lower_tables[right], right_weights[x])
                target[x * stride] = _nearest_byte(_between(above, below, lower_weight))
            source += width * stride
            target += width * stride
    return 0
