"""The kernel that tabulates a curve for one image, and maps the image's levels through it.

All curves share it, so that a policy which chooses among them compiles once.
"""

import numpy as np

from dalilite._jit import (
    ADDRESS,
    LANES,
    BytePtr,
    IntPtr,
    JobRecord,
    Pointer,
    Thread,
    Value,
    fragment,
    inlined,
    pool_kernel,
)
from dalilite._jit.machine import local, pointer, take_scratch
from dalilite._jit.vector import load, maximum, minimum, store, zeros

from ..colour.byte_tables import TABLE_SIZE, look_up_channels
from ..colour.histogram_kernels import ALIGNMENT_SLACK, COUNTERS, count_channels
from .arithmetic import Library, blended, load_rgb, luma

BRIGHTNESS, CONTRAST, POSTERIZE, SOLARIZE, SOLARIZE_ADD, AUTOCONTRAST, EQUALIZE = range(7)

_MOST_CHANNELS = 3
_TABLE_BYTES = TABLE_SIZE * _MOST_CHANNELS
SCRATCH = 8 * COUNTERS * _MOST_CHANNELS + ALIGNMENT_SLACK

_BLOCK = 12 * LANES
"""The bytes of three vectors. Each lane of a block always meets the same channel."""


@fragment
def _greys(pixels: Pointer, count: Value, library: Library) -> Value:
    return luma(load_rgb(pixels, count), library).astype(np.int32).astype(np.int64)


@inlined
def _mean_grey(source: BytePtr, pixels: int, channels: int, library: Library) -> np.float32:
    total = 0
    if channels == 1:
        for pixel in range(pixels):
            total += source[pixel]
    else:
        sums = zeros(np.int64, LANES)
        for pixel in range(0, pixels, LANES):
            sums += _greys(source + 3 * pixel, pixels - pixel, library)
        lanes = local(np.int64, LANES)
        store(lanes, sums)
        for lane in range(LANES):
            total += lanes[lane]
    if library.is_torchvision:
        return np.float32(total) / np.float32(pixels)
    return np.float32(np.floor(total / pixels + 0.5))


@inlined
def _tabulate(table: BytePtr, curve: int, amount: float, pivot: float, library: Library) -> None:
    """Write a curve that all channels share. `pivot` is the level that a blend leaves in place."""
    if curve == POSTERIZE:
        mask = 0xFF00 >> int(amount)
        for level in range(TABLE_SIZE):
            table[level] = level & mask
    elif curve == SOLARIZE:
        for level in range(TABLE_SIZE):
            table[level] = level if level < amount else 255 - level
    elif curve == SOLARIZE_ADD:
        for level in range(TABLE_SIZE):
            table[level] = int(min(max(level + amount, 0), 255)) if level < 128 else level
    else:
        for level in range(TABLE_SIZE):
            table[level] = blended(pivot, np.float32(level), amount, library)


@fragment
def _widen_ranges(lowest: Value, highest: Value, block: Value) -> tuple[Value, Value]:
    return minimum(lowest, block), maximum(highest, block)


@inlined
def _tabulate_stretches(
    tables: BytePtr, source: BytePtr, length: int, channels: int, library: Library
) -> None:
    """For each channel, write the line that takes its lowest level to 0 and its highest to 255."""
    highest = zeros(np.uint8, _BLOCK)
    lowest = highest + 255
    tail = length - length % _BLOCK
    for start in range(0, tail, _BLOCK):
        lowest, highest = _widen_ranges(lowest, highest, load(source + start, _BLOCK))
    lows, highs = local(np.uint8, _BLOCK), local(np.uint8, _BLOCK)
    store(lows, lowest)
    store(highs, highest)

    for channel in range(channels):
        low, high = 255, 0
        for lane in range(channel, _BLOCK, channels):
            low, high = min(low, lows[lane]), max(high, highs[lane])
        for index in range(tail + channel, length, channels):
            low, high = min(low, source[index]), max(high, source[index])
        if low == high:
            low, high = 0, 255
        scale = 255 / (high - low)
        step = np.float32(high - low) * np.float32(1 / 255)
        for level in range(TABLE_SIZE):
            if library.is_torchvision:
                stretched = float(np.float32(level - low) / step)
            else:
                stretched = level * scale - low * scale
            tables[channel * TABLE_SIZE + level] = min(max(int(stretched), 0), 255)


@inlined
def _tabulate_equalization(table: BytePtr, histogram: IntPtr, pixels: int) -> None:
    """Spread the pixels evenly over 255 levels, leaving out those of the highest one."""
    highest = TABLE_SIZE - 1
    while histogram[highest] == 0:
        highest -= 1
    per_level = (pixels - histogram[highest]) // 255
    darker = per_level // 2  # Starting there rounds the quotients to the nearest.
    for level in range(TABLE_SIZE):
        table[level] = min(int(darker / per_level), 255) if per_level else level
        darker += histogram[level]


@pool_kernel(source=ADDRESS, target=ADDRESS, pixels="i8", channels="i8", curve="i8", amount="f8")
def map_levels(job: JobRecord, thread: Thread, variant: Library) -> int:
    """Apply `curve` to an image of 1 or 3 channels. Fails for an `amount` that does not suit it."""
    source = pointer(job.source, np.uint8)
    pixels, channels = job.pixels, job.channels
    curve, amount = job.curve, job.amount
    if not np.isfinite(amount) or (curve == POSTERIZE and not 0 <= amount <= 8):
        return 1
    if pixels == 0:
        return 0
    tables = local(np.uint8, _TABLE_BYTES)
    if curve == EQUALIZE:
        counts, _ = take_scratch(thread.scratch, np.int64, COUNTERS * channels)
        count_channels(counts, source, pixels, channels)
        for channel in range(channels):
            histogram = counts + channel * COUNTERS
            _tabulate_equalization(tables + channel * TABLE_SIZE, histogram, pixels)
    elif curve == AUTOCONTRAST:
        _tabulate_stretches(tables, source, pixels * channels, channels, variant)
    else:
        pivot = np.float32(0)
        if curve == CONTRAST:
            pivot = _mean_grey(source, pixels, channels, variant)
        _tabulate(tables, curve, amount, pivot, variant)
        # With one table, the image may as well be grey.
        pixels *= channels
        channels = 1
    look_up_channels(pointer(job.target, np.uint8), source, pixels, tables, channels)
    return 0
