"""The resampling kernel, which can also normalize and change the layout as it writes.

It works on strips of `LANES` output rows. The vertical pass blends source rows, a vector of
columns at a time. The strip is then transposed, so that a vector holds one column of all its rows
and the horizontal pass is the same plain blend. In that form, mirroring and reordering channels
are only a matter of where a vector is put. A second transposition writes the rows.

The rows of all frames, and of all slices of a volume, count as one run of *lines*. A line of a
volume blends rows of several slices, which only means more taps.
"""

from typing import Any, NamedTuple

import numpy as np

from dalilite._jit import (
    ADDRESS,
    LANES,
    FloatPtr,
    IntPtr,
    JobRecord,
    KernelArray,
    Pointer,
    Ptr,
    Record,
    Thread,
    Value,
    Variant,
    fragment,
    inlined,
    kernel,
    pool_kernel,
)
from dalilite._jit.convert import convert
from dalilite._jit.machine import local, pointer, read_ahead, record_at, take_scratch
from dalilite._jit.vector import clip, multiply_add, round_to_even, store, zeros

from ..tensor.kernels.affine import MAX_CHANNELS, normalized
from ..tensor.kernels.strips import LINE_FLOATS, stream_rows, transpose_square, write_rows
from .filters import AXIS, weigh

BEYOND_CACHES = 4 << 20
"""A batch of more floats would leave the caches before it is read, so it is written past them."""

_BLOCK = 4 * LANES
"""Source columns that are blended at once."""
_AHEAD = 128
"""How many columns ahead of a block its source rows are fetched."""
_STRIP_BLOCK = LANES * _BLOCK
_SQUARE = LANES * LANES
_TILE = 256
"""Output pixels whose source columns are blended at once. It bounds a strip's size in the cache."""
_BURST = LINE_FLOATS
"""Output pixels that are written at once: so few that memory takes them while the next are made."""
_AXIS_BYTES = AXIS.itemsize
_axis_at = record_at(AXIS)

JOB_FIELDS: list[tuple[Any, ...]] = [
    ("source", ADDRESS),
    ("target", ADDRESS),
    ("axes", ADDRESS),
    ("frames", "i8"),
    ("channels", "i8"),
    ("padded", "i8"),
    ("plane", "i8"),
    ("mean", "f4", MAX_CHANNELS),
    ("scale", "f4", MAX_CHANNELS),
    ("fill", "f4", MAX_CHANNELS),
    ("shift", "f4"),
    ("batch_total", "i8"),
]
"""A job resamples `frames` volumes of interleaved `channels`.

`axes` is the address of three `AXIS` records: depth, height and width. The output has `padded`
channels, which are `plane` elements apart, or interleaved if that is 0. Those that the source lacks
get `fill`. `batch_total`, which is only for float32, is the number of elements of the batch that
the output is part of.
"""


class ResampleVariant(NamedTuple):
    """The types read, that the resized image has, and written; and whether to normalize."""

    source: np.dtype[Any]
    resized: np.dtype[Any]
    target: np.dtype[Any]
    normalizes: bool


@inlined
def axis_of(job: JobRecord, number: int) -> Record:
    """A job's `AXIS` for the depth (0), the height (1) or the width (2)."""
    return _axis_at(job.axes + number * _AXIS_BYTES)


@fragment
def _blend(total: Value, source: Pointer, weight: Value) -> Value:
    return multiply_add(convert(source.load(total.lanes), np.float32), weight, total)


@fragment
def _finish(value: Value, factors: list[Any], channel: Value, variant: ResampleVariant) -> Value:
    """Round as the resized image's type would, so that fusing changes no value; then normalize."""
    if variant.resized.kind != "f":
        limits = np.iinfo(variant.resized)
        value = round_to_even(clip(value, limits.min, limits.max))
    if not variant.normalizes:
        return value
    mean, scale, shift = factors
    return normalized(value, mean[channel], scale[channel], shift)


@kernel
def _vertical(
    columns: FloatPtr,
    source: Ptr,
    offsets: IntPtr,
    weights: FloatPtr,
    taps: int,
    start: int,
    stop: int,
) -> None:
    """Blend source columns `start` to `stop` for each line of a strip, and transpose them.

    Each line has `taps` source rows, at `offsets`, with `weights`.
    """
    if stop - start < _BLOCK:
        for line in range(LANES):
            for column in range(start, stop):
                single = zeros(np.float32, 1)
                for tap in range(line * taps, (line + 1) * taps):
                    single = _blend(single, source + offsets[tap] + column, weights[tap])
                store(columns + (column - start) * LANES + line, single)
        return
    block = local(np.float32, _STRIP_BLOCK)
    for step in range(start, stop, _BLOCK):
        column = min(step, stop - _BLOCK)  # The last block overlaps the one before.
        for line in range(LANES):
            total = zeros(np.float32, _BLOCK)
            for tap in range(line * taps, (line + 1) * taps):
                # A strip reads more rows at once than the CPU's prefetcher follows.
                read_ahead(source + offsets[tap] + column + _AHEAD)
                total = _blend(total, source + offsets[tap] + column, weights[tap])
            store(block + line * _BLOCK, total)
        for part in range(0, _BLOCK, LANES):
            transpose_square(columns + (column - start + part) * LANES, block + part, _BLOCK, LANES)


@kernel
def _vertical_sparse(
    columns: FloatPtr,
    source: Ptr,
    offsets: IntPtr,
    weights: FloatPtr,
    taps: int,
    starts: IntPtr,
    count: int,
    channels: int,
    source_stride: int,
) -> None:
    """As `_vertical`, for only one vector of columns from each of `count` pixels' `starts` on.

    `columns` stands for source column 0, and a source row has at least `LANES` columns.
    """
    block = local(np.float32, _SQUARE)
    for x in range(count):
        column = min(starts[x] * channels, source_stride - LANES)
        for line in range(LANES):
            total = zeros(np.float32, LANES)
            for tap in range(line * taps, (line + 1) * taps):
                total = _blend(total, source + offsets[tap] + column, weights[tap])
            store(block + line * LANES, total)
        transpose_square(columns + column * LANES, block, LANES, LANES)


@inlined
def _horizontal(
    job: JobRecord,
    pixels: FloatPtr,
    columns: FloatPtr,
    starts: IntPtr,
    weights: FloatPtr,
    taps: int,
    count: int,
    variant: Variant,
) -> None:
    """Blend `count` output pixels of a transposed strip, in the order that they are written."""
    channels = job.channels
    is_planar = job.plane != 0
    pixel_step = LANES if is_planar else LANES * job.padded
    channel_step = LANES * count if is_planar else LANES
    factors = pointer(job.mean, np.float32), pointer(job.scale, np.float32), job.shift

    # Three channels at a time share each weight, and keep three sums in flight.
    in_threes = channels - channels % 3
    for channel in range(0, in_threes, 3):
        for x in range(count):
            source = columns + (starts[x] * channels + channel) * LANES
            red = green = blue = zeros(np.float32, LANES)
            for tap in range(x * taps, (x + 1) * taps):
                red = _blend(red, source, weights[tap])
                green = _blend(green, source + LANES, weights[tap])
                blue = _blend(blue, source + 2 * LANES, weights[tap])
                source += channels * LANES
            target = pixels + x * pixel_step + channel * channel_step
            store(target, _finish(red, factors, channel, variant))
            store(target + channel_step, _finish(green, factors, channel + 1, variant))
            store(target + 2 * channel_step, _finish(blue, factors, channel + 2, variant))

    for channel in range(in_threes, job.padded):
        for x in range(count):
            total = zeros(np.float32, LANES)
            if channel < channels:
                source = columns + (starts[x] * channels + channel) * LANES
                for tap in range(x * taps, (x + 1) * taps):
                    total = _blend(total, source, weights[tap])
                    source += channels * LANES
                total = _finish(total, factors, channel, variant)
            else:
                total += job.fill[channel]
            store(pixels + x * pixel_step + channel * channel_step, total)


@pool_kernel(*JOB_FIELDS)
def resample(job: JobRecord, thread: Thread, variant: ResampleVariant) -> int:
    """Resample with DALI's filters, in float32."""
    depth, height, width = axis_of(job, 0), axis_of(job, 1), axis_of(job, 2)
    channels = job.channels
    line_count = job.frames * depth.size * height.size
    if line_count == 0 or width.size == 0 or channels == 0:
        return 0
    source = pointer(job.source, variant.source)
    source_stride = width.held * channels
    z_starts, z_weights, z_taps, free = weigh(depth, False, thread.scratch)
    y_starts, y_weights, y_taps, free = weigh(height, False, free)
    x_starts, x_weights, x_taps, free = weigh(width, True, free)
    line_taps = z_taps * y_taps
    offsets, free = take_scratch(free, np.int64, LANES * line_taps)
    weights, free = take_scratch(free, np.float32, LANES * line_taps)
    pixels, free = take_scratch(free, np.float32, LANES * _BURST * job.padded)
    columns, free = take_scratch(free, np.float32, LANES * source_stride)
    planes, pixel_length = (job.padded, 1) if job.plane else (1, job.padded)
    target_stride = width.size * pixel_length
    is_aligned = (job.target // 4 | width.size) % LINE_FLOATS == 0
    streams = job.batch_total > BEYOND_CACHES and is_aligned
    # Shrinking much without antialiasing leaves most source columns unread.
    taps_fit_vector = x_taps * channels <= LANES <= source_stride
    is_sparse = taps_fit_vector and abs(width.scale) * channels > 1.5 * LANES

    for top in range(0, line_count, LANES):
        # List the source rows of each line. A short strip repeats its last line.
        lines = min(LANES, line_count - top)
        tap = 0
        for line in range(LANES):
            slab, y = divmod(top + min(line, lines - 1), height.size)
            frame, z = divmod(slab, depth.size)
            for dz in range(z_taps):
                first_row = (frame * depth.held + z_starts[z] + dz) * height.held + y_starts[y]
                for dy in range(y_taps):
                    offsets[tap] = (first_row + dy) * source_stride
                    weights[tap] = z_weights[z * z_taps + dz] * y_weights[y * y_taps + dy]
                    tap += 1

        for left in range(0, width.size, _TILE):
            count = min(_TILE, width.size - left)
            starts = x_starts + left
            if is_sparse:
                column_zero = columns
                _vertical_sparse(
                    columns,
                    source,
                    offsets,
                    weights,
                    line_taps,
                    starts,
                    count,
                    channels,
                    source_stride,
                )
            else:
                start = min(starts[0], starts[count - 1]) * channels
                stop = (max(starts[0], starts[count - 1]) + x_taps) * channels
                # Blend a few columns more than needed, if that makes a whole block.
                start = max(min(start, stop - _BLOCK), 0)
                stop = min(max(stop, start + _BLOCK), source_stride)
                _vertical(columns, source, offsets, weights, line_taps, start, stop)
                column_zero = columns - start * LANES
            for step in range(left, left + count, _BURST):
                # The last burst overlaps the one before.
                x = max(min(step, left + count - _BURST), left)
                burst = min(_BURST, count)
                own_weights = x_weights + x * x_taps
                _horizontal(
                    job, pixels, column_zero, x_starts + x, own_weights, x_taps, burst, variant
                )
                target = pointer(job.target, variant.target) + top * target_stride
                target += x * pixel_length
                for plane in range(planes):
                    strip = pixels + plane * burst * LANES
                    if streams:
                        stream_rows(target, target_stride, lines, strip, burst * pixel_length)
                    else:
                        write_rows(target, target_stride, lines, strip, burst * pixel_length)
                    target += job.plane
    return 0


@inlined
def scratch_bytes(axes: KernelArray, padded: int) -> int:
    """The most scratch that `resample` takes, for its three axes and the output's channels."""
    weight_bytes = 0
    line_taps = 1
    for at in range(3):
        taps = min(int(axes[at].width) + 2, axes[at].held)
        weight_bytes += axes[at].size * (8 + 4 * taps)
        if at < 2:
            line_taps *= taps
    lane_bytes = 12 * line_taps + 4 * padded * (_BURST + axes[2].held)
    return weight_bytes + LANES * lane_bytes + 1024
