"""The kernels that equalize histograms of uint8 images, with OpenCV's float32 arithmetic."""

import numpy as np

from dalilite._jit import (
    ADDRESS,
    LANES,
    BytePtr,
    IntPtr,
    JobRecord,
    Pointer,
    Ptr,
    Thread,
    Value,
    align_up,
    fragment,
    inlined,
    kernel,
    pool_kernel,
)
from dalilite._jit.machine import clear, copy, local, pointer, take_scratch
from dalilite._jit.vector import minimum, round_to_even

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

SCRATCH_PER_TILE = _BINS
SCRATCH_PER_CELL = 4 * _BINS
SCRATCH_PER_COLUMN = 13
"""For `equalize_tiles`: each tile's table; the tables of one row of cells, which has a cell more
than there are tiles across; and each column's cell, weight, corners and result."""

ALIGNMENT_SLACK = 1024
"""For aligned arrays of whole vectors."""


@kernel
def _count(counts: IntPtr, values: BytePtr, length: int, stride: int) -> None:
    for _ in range(length // _COPIES):
        for turn in range(_COPIES):
            counts[turn * _BINS + values[turn * stride]] += 1
        values += _COPIES * stride
    for index in range(length % _COPIES):
        counts[values[index * stride]] += 1


@kernel
def _count_rgb(counts: IntPtr, values: BytePtr, pixels: int) -> None:
    """As `_count` for each of three channels. In one pass, more increments are in flight."""
    for _ in range(pixels // 2):
        for index in range(6):
            counts[index % 3 * COUNTERS + index // 3 * _BINS + values[index]] += 1
        values += 6
    for channel in range(3 * (pixels % 2)):
        counts[channel * COUNTERS + values[channel]] += 1


@inlined
def _merge_copies(counts: IntPtr) -> None:
    for turn in range(1, _COPIES):
        for value in range(_BINS):
            counts[value] += counts[turn * _BINS + value]


@inlined
def count_channels(counts: IntPtr, source: BytePtr, pixels: int, channels: int) -> None:
    """Write each channel's histogram to the start of its own `COUNTERS` elements of `counts`."""
    clear(counts, COUNTERS * channels)
    if channels == 3:
        _count_rgb(counts, source, pixels)
    else:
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
def _tabulate_tile(table: BytePtr, channel: BytePtr, tile: int, job: JobRecord) -> None:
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
def _cell_of(index: int, tile_size: int, tiles: int) -> tuple[int, np.float32]:
    """On one axis: the cell that a pixel lies in, and the weight of the tile at that cell's end.

    Cell n reaches from the centre of tile n - 1 to that of tile n. The outermost have one tile.
    """
    position = np.float32(index) * (np.float32(1) / np.float32(tile_size)) - np.float32(0.5)
    first = int(np.floor(position))
    return min(first + 1, tiles), position - np.float32(first)


def _between(first: Value, second: Value, weight: Value) -> Value:
    return first * (1 - weight) + second * weight


@fragment
def _blend(results: Pointer, corners: Pointer, right_weights: Pointer, lower_weight: Value) -> None:
    """Interpolate a vector of pixels between the four bytes of their `corners`."""
    packed = corners.load(LANES)
    levels = [((packed >> shift) & 0xFF).astype(np.float32) for shift in (0, 8, 16, 24)]
    above = _between(levels[0], levels[1], right_weights.load(LANES))
    below = _between(levels[2], levels[3], right_weights.load(LANES))
    level = round_to_even(_between(above, below, lower_weight.broadcast(LANES)))
    results.store(minimum(level, 255).astype(np.int32).astype(np.uint8))


@inlined
def _tabulate_cells(cells: Ptr, upper_tables: BytePtr, lower_tables: BytePtr, tiles: int) -> None:
    """For each cell of a row and each old value, pack the new values of the cell's four tiles."""
    for cell in range(tiles + 1):
        left = max(cell - 1, 0) * _BINS
        right = min(cell, tiles - 1) * _BINS
        for value in range(_BINS):
            above = upper_tables[left + value] | (upper_tables[right + value] << 8)
            below = lower_tables[left + value] | (lower_tables[right + value] << 8)
            cells[cell * _BINS + value] = above | (below << 16)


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
    room = align_up(width, LANES)
    tables, free = take_scratch(thread.scratch, np.uint8, tile_count * _BINS)
    cell_tables, free = take_scratch(free, np.int32, (job.tiles_x + 1) * _BINS)
    cell_starts, free = take_scratch(free, np.int32, width)
    right_weights, free = take_scratch(free, np.float32, room)
    corners, free = take_scratch(free, np.int32, room)
    results, free = take_scratch(free, np.uint8, room)
    clear(right_weights, room)
    for x in range(width):
        cell, right_weights[x] = _cell_of(x, tile_width, job.tiles_x)
        cell_starts[x] = cell * _BINS

    if job.equalized_channels < stride:
        copy(pointer(job.target, np.uint8), pointer(job.source, np.uint8), height * width * stride)
    for channel in range(job.equalized_channels):
        source = pointer(job.source, np.uint8) + channel
        target = pointer(job.target, np.uint8) + channel
        for tile in range(tile_count):
            _tabulate_tile(tables + tile * _BINS, source, tile, job)
        tabulated = -1
        for y in range(height):
            cell, lower_weight = _cell_of(y, tile_height, job.tiles_y)
            if cell != tabulated:
                upper_tables = tables + max(cell - 1, 0) * job.tiles_x * _BINS
                lower_tables = tables + min(cell, job.tiles_y - 1) * job.tiles_x * _BINS
                _tabulate_cells(cell_tables, upper_tables, lower_tables, job.tiles_x)
                tabulated = cell
            for x in range(width):
                corners[x] = cell_tables[cell_starts[x] + source[x * stride]]
            for x in range(0, width, LANES):
                _blend(results + x, corners + x, right_weights + x, lower_weight)
            for x in range(width):
                target[x * stride] = results[x]
            source += width * stride
            target += width * stride
    return 0
