"""The kernels that sharpen and blur bytes. They round after each step, as Pillow does.

A *line* is a row of pixels with all of their channels, so neighbours lie `channels` bytes apart.
Each job writes the lines from `start` to `stop`.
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
from dalilite._jit.machine import address, copy, pointer, take_scratch
from dalilite._jit.vector import load_first, multiply_add, round_to_even, store_first, zeros

from .arithmetic import Library, blended, truncated

PASSES = 3
MAX_SIGMA = 250
"""A box's radius is at most its sigma."""

_MOST_TAPS = 2 * MAX_SIGMA + 3
BLUR_SCRATCH = (8 + 3) * _MOST_TAPS + 2 * 64
"""Besides one line: the address of each tap, the pixels that pad the line, and alignment."""

_WEIGHT_BITS = 24
_BLOCK = 2 * LANES
"""The bytes that fill a vector once they are 16 bits wide."""

_FIELDS = (
    ("source", ADDRESS),
    ("target", ADDRESS),
    ("height", "i8"),
    ("width", "i8"),
    ("channels", "i8"),
    ("start", "i8"),
    ("stop", "i8"),
)


@fragment
def _widened(source: Pointer, count: Value) -> Value:
    return load_first(source, count, _BLOCK).astype(np.uint16)


@fragment
def _sharpened(
    source: Pointer, count: Value, pitch: Value, channels: Value, factor: Value, library: Library
) -> Value:
    """A block of bytes, of which `count` must have all eight neighbours."""
    centre = _widened(source, count)
    # The smoothing filter weighs the centre by 5, and each neighbour by 1.
    total = centre * 4
    for line in source - pitch, source, source + pitch:
        for place in line - channels, line, line + channels:
            total += _widened(place, count)
    smooth = round_to_even(total.astype(np.int32).astype(np.float32) * (1 / 13))
    value = centre.astype(np.int32).astype(np.float32)
    if library.is_torchvision:  # It blends in another order here than anywhere else.
        return truncated(multiply_add(smooth - value, (1 - factor).astype(np.float32), value))
    return blended(smooth, value, factor, library)


@pool_kernel(*_FIELDS, factor="f8")
def sharpen(job: JobRecord, thread: Thread, variant: Library) -> int:
    """Move each inner pixel away from its smoothed value. Fails unless `factor` is finite."""
    factor, channels = job.factor, job.channels
    if not np.isfinite(factor):
        return 1
    pitch = job.width * channels
    for y in range(job.start, job.stop):
        source = pointer(job.source, np.uint8) + y * pitch
        target = pointer(job.target, np.uint8) + y * pitch
        if y == 0 or y == job.height - 1 or job.width < 3:
            copy(target, source, pitch)
            continue
        last_pixel = pitch - channels
        for channel in range(channels):
            target[channel] = source[channel]
            target[last_pixel + channel] = source[last_pixel + channel]
        for index in range(channels, last_pixel, _BLOCK):
            count = last_pixel - index
            block = _sharpened(source + index, count, pitch, channels, factor, variant)
            store_first(target + index, block, count)
    return 0


@inlined
def _box_radius(sigma: np.float32) -> np.float32:
    """The radius of the box that, applied `PASSES` times, has a Gaussian's variance.

    Its fraction is the weight of the taps just outside the whole ones. This is the extended box of
    Gwosdek et al. (2011), in float32 as in Pillow.
    """
    one, three = np.float32(1), np.float32(3)
    variance = sigma * sigma / np.float32(PASSES)
    ideal_length = np.float32(np.sqrt(12.0 * variance + 1.0))
    whole = np.float32(np.floor((ideal_length - 1.0) / 2.0))
    excess = (whole + whole + one) * (whole * (whole + one) - three * variance)
    return whole + excess / (np.float32(6) * (variance - (whole + one) * (whole + one)))


@fragment
def _add_tap(total: Value, source: Pointer, count: Value) -> Value:
    return total + _widened(source, count).astype(np.uint32)


@fragment
def _weighted(inner: Value, outer: Value, inner_weight: Value, outer_weight: Value) -> Value:
    half = 1 << (_WEIGHT_BITS - 1)
    return ((inner * inner_weight + outer * outer_weight + half) >> _WEIGHT_BITS).astype(np.uint8)


@inlined
def _blur_line(target: BytePtr, length: int, taps: IntPtr, tap_count: int, weight: int) -> None:
    """Sum the lines whose addresses are `taps`. The first and last share what `weight` leaves."""
    outer_weight = ((1 << _WEIGHT_BITS) - (tap_count - 2) * weight) // 2
    first, last = pointer(taps[0], np.uint8), pointer(taps[tap_count - 1], np.uint8)
    for index in range(0, length, _BLOCK):
        count = length - index
        inner = outer = zeros(np.uint32, _BLOCK)
        for tap in range(1, tap_count - 1):
            inner = _add_tap(inner, pointer(taps[tap], np.uint8) + index, count)
        outer = _add_tap(_add_tap(outer, first + index, count), last + index, count)
        store_first(target + index, _weighted(inner, outer, weight, outer_weight), count)


@pool_kernel(*_FIELDS, sigma="f8", vertical="?")
def blur_once(job: JobRecord, thread: Thread, variant: None) -> int:
    """One box filter along one axis. Edge pixels repeat. Fails for a `sigma` out of range."""
    if not 0 <= job.sigma <= MAX_SIGMA:
        return 1
    channels = job.channels
    pitch = job.width * channels
    if pitch == 0:
        return 0
    radius = _box_radius(np.float32(job.sigma))
    weight = int(np.float32(1 << _WEIGHT_BITS) / (radius + radius + np.float32(1)))
    reach = int(radius) + 1
    tap_count = 2 * reach + 1
    margin = reach * channels
    taps, free = take_scratch(thread.scratch, np.int64, tap_count)
    padded, _ = take_scratch(free, np.uint8, pitch + 2 * margin)

    source = pointer(job.source, np.uint8)
    for y in range(job.start, job.stop):
        if job.vertical:
            for tap in range(tap_count):
                taps[tap] = address(source + min(max(y + tap - reach, 0), job.height - 1) * pitch)
        else:
            line = source + y * pitch
            copy(padded + margin, line, pitch)
            for index in range(channels):
                for offset in range(index, margin, channels):
                    padded[offset] = line[index]
                    padded[margin + pitch + offset] = line[pitch - channels + index]
            for tap in range(tap_count):
                taps[tap] = address(padded + tap * channels)
        _blur_line(pointer(job.target, np.uint8) + y * pitch, pitch, taps, tap_count, weight)
    return 0
