"""The kernel that resizes uint8 images to Pillow's very bytes, and can normalize as it writes.

Pillow resamples one axis, rounds to bytes, and then resamples the other, both in 32-bit fixed
point. The horizontal pass here works on strips of `LANES` rows, transposed so that a vector holds
one byte of all of them. Both passes are then the same plain blend of vectors.

The horizontal pass makes *lines*: rows at the output's width, with their channels interleaved, or
one after the other if the output is planar.
"""

import numpy as np

from dalilite._jit import (
    LANES,
    Address,
    BytePtr,
    FloatPtr,
    IntPtr,
    JobRecord,
    KernelArray,
    Pointer,
    Ptr,
    Record,
    Thread,
    Value,
    align_up,
    fragment,
    inlined,
    kernel,
    pool_kernel,
)
from dalilite._jit.convert import convert
from dalilite._jit.machine import clear, copy, local, pointer, take_scratch
from dalilite._jit.values import constant
from dalilite._jit.vector import clip, load_first, minimum, shuffle, store_first, transpose

from ..tensor.kernels.affine import normalized
from .pillow_weights import WEIGHT_BITS, most_taps, weigh
from .resample_kernel import BEYOND_CACHES, JOB_FIELDS, ResampleVariant, axis_of

_SQUARE = 4 * LANES
"""The bytes of each row that are transposed at once, as `LANES` words of four."""
_SQUARE_WORDS = LANES * LANES
_SQUARE_BYTES = LANES * _SQUARE
_RUN = 2 * LANES
"""The bytes of a line that the vertical pass blends at once."""


@fragment
def _half(lanes: int) -> Value:
    """What a sum starts at, so that the shift at its end rounds."""
    return constant(1 << (WEIGHT_BITS - 1), np.int32, lanes)


@fragment
def _blend(total: Value, source: Pointer, weight: Pointer) -> Value:
    return total + source.load(total.lanes).astype(np.int32) * weight.load()


def _levels(total: Value) -> Value:
    return clip(total >> WEIGHT_BITS, 0, 255)


@fragment
def _read_square(columns: Pointer, source: Pointer, stride: Value, last_row: Value) -> None:
    """Transpose `_SQUARE` bytes of a strip's rows. Rows after `last_row` repeat that one."""
    offsets = [minimum(last_row, row) * stride for row in range(LANES)]
    words = transpose([(source + offset).view(np.int32).load(LANES) for offset in offsets])
    by_byte = [4 * row + byte for byte in range(4) for row in range(LANES)]
    for index, word in enumerate(words):
        (columns + index * _SQUARE).store(shuffle([word.view(np.uint8)], by_byte))


@fragment
def _store_word(words: Pointer, totals: list[Value]) -> None:
    """Pack four sums into one word for each row of a strip."""
    first, second, third, fourth = map(_levels, totals)
    words.store(first | (second << 8) | (third << 16) | (fourth << 24))


@fragment
def _write_square(lines: Pointer, stride: Value, words: Pointer) -> None:
    rows = transpose([(words + index * LANES).load(LANES) for index in range(LANES)])
    for index, row in enumerate(rows):
        (lines + stride * index).view(np.int32).store(row)


@fragment
def _blend_first(total: Value, source: Pointer, count: Value, weight: Pointer) -> Value:
    return total + load_first(source, count, _RUN).astype(np.int32) * weight.load()


@fragment
def _store_bytes(target: Pointer, total: Value) -> None:
    target.store(_levels(total).astype(np.uint8))


@kernel
def _blend_rows(
    target: BytePtr, source: BytePtr, stride: int, weights: Ptr, taps: int, count: int
) -> None:
    """Blend `count` bytes of `taps` source rows. It may write a run more."""
    paired = count - count % (2 * _RUN)
    for x in range(0, paired, 2 * _RUN):
        first = second = _half(_RUN)
        for tap in range(taps):
            first = _blend(first, source + tap * stride + x, weights + tap)
            second = _blend(second, source + tap * stride + x + _RUN, weights + tap)
        _store_bytes(target + x, first)
        _store_bytes(target + x + _RUN, second)
    for x in range(paired, count, _RUN):
        total = _half(_RUN)
        for tap in range(taps):
            total = _blend_first(total, source + tap * stride + x, count - x, weights + tap)
        _store_bytes(target + x, total)


@kernel
def _read_strip(columns: BytePtr, source: BytePtr, stride: int, rows: int, count: int) -> None:
    """Transpose the first `count` bytes of some rows. It may write a square more."""
    if count < _SQUARE:
        padded = local(np.uint8, _SQUARE_BYTES)
        clear(padded, _SQUARE_BYTES)
        for row in range(rows):
            copy(padded + row * _SQUARE, source + row * stride, count)
        source = padded
        stride = count = _SQUARE
    for start in range(0, count, _SQUARE):
        column = min(start, count - _SQUARE)
        _read_square(columns + column * LANES, source + column, stride, rows - 1)


@kernel
def _blend_strip(
    lines: BytePtr,
    length: int,
    columns: BytePtr,
    plan: IntPtr,
    weights: Ptr,
    taps: int,
    channels: int,
) -> None:
    """Make `LANES` lines from a transposed strip.

    `plan` has two offsets for each byte of a line: of its first column, and of its weights.
    """
    words = local(np.int32, _SQUARE_WORDS)
    column_step = channels * LANES
    for start in range(0, length, _SQUARE):
        for word in range(LANES):
            own = plan + 2 * (start + 4 * word)
            first = second = third = fourth = _half(LANES)
            tap_columns, tap_weights = columns, weights
            for _ in range(taps):
                first = _blend(first, tap_columns + own[0], tap_weights + own[1])
                second = _blend(second, tap_columns + own[2], tap_weights + own[3])
                third = _blend(third, tap_columns + own[4], tap_weights + own[5])
                fourth = _blend(fourth, tap_columns + own[6], tap_weights + own[7])
                tap_columns += column_step
                tap_weights += 1
            _store_word(words + word * LANES, (first, second, third, fourth))
        _write_square(lines + start, length, words)


@fragment
def _rounded(total: Value) -> Value:
    return _levels(total)


@fragment
def _widened(line: Pointer) -> Value:
    return line.load(_RUN).astype(np.int32)


@fragment
def _finished(
    levels: Value, means: Pointer, scales: Pointer, shift: Value, variant: ResampleVariant
) -> Value:
    if not variant.normalizes:
        return levels.astype(variant.target)
    values = normalized(levels.astype(np.float32), means.load(_RUN), scales.load(_RUN), shift)
    return convert(values, variant.target)


@fragment
def _stream(target: Pointer, values: Value) -> None:
    for first in range(0, _RUN, LANES):
        (target + first).stream(shuffle([values], range(first, first + LANES)))


@inlined
def _plan_line(
    job: JobRecord, width: Record, starts: IntPtr, taps: int, length: int, free: Address
) -> tuple[IntPtr, FloatPtr, FloatPtr, Address]:
    """For each byte of a line: what `_blend_strip` needs, its mean, and its scale."""
    plan, free = take_scratch(free, np.int64, 2 * length)
    means, free = take_scratch(free, np.float32, length + _RUN)
    scales, free = take_scratch(free, np.float32, length + _RUN)
    clear(plan, 2 * length)
    clear(means, length + _RUN)
    clear(scales, length + _RUN)
    leftmost = min(starts[0], starts[width.size - 1])
    pixel_step, channel_step = (1, width.size) if job.plane else (job.channels, 1)
    for channel in range(job.channels):
        for x in range(width.size):
            at = x * pixel_step + channel * channel_step
            plan[2 * at] = ((starts[x] - leftmost) * job.channels + channel) * LANES
            plan[2 * at + 1] = x * taps
            if channel < len(job.mean):
                means[at] = job.mean[channel]
                scales[at] = job.scale[channel]
    return plan, means, scales, free


@pool_kernel(*JOB_FIELDS)
def resample_as_pillow(job: JobRecord, thread: Thread, variant: ResampleVariant) -> int:
    """As `resample`, for uint8 images with no depth and no added channels."""
    height, width, channels = axis_of(job, 1), axis_of(job, 2), job.channels
    if job.frames == 0 or height.size == 0 or width.size == 0 or channels == 0:
        return 0
    y_starts, y_weights, y_taps, free = weigh(height, thread.scratch)
    x_starts, x_weights, x_taps, free = weigh(width, free)
    # The box of source pixels that any tap reads. On a flipped axis, the starts count down.
    top = min(y_starts[0], y_starts[height.size - 1])
    bottom = max(y_starts[0], y_starts[height.size - 1]) + y_taps
    left = min(x_starts[0], x_starts[width.size - 1])
    right = max(x_starts[0], x_starts[width.size - 1]) + x_taps
    source_stride = width.held * channels
    length = align_up(width.size * channels, _SQUARE)
    plan, means, scales, free = _plan_line(job, width, x_starts, x_taps, length, free)
    columns, free = take_scratch(free, np.uint8, (source_stride + _SQUARE) * LANES)
    strip_stride = align_up(source_stride, _RUN)
    strip, free = take_scratch(free, np.uint8, strip_stride * LANES)
    line_count = height.size if height.goes_first else bottom - top
    # A run may go past a line's end.
    lines, free = take_scratch(free, np.uint8, align_up(line_count, LANES) * length + _RUN)

    count = (right - left) * channels
    planes, row_length = (channels, width.size) if job.plane else (1, width.size * channels)
    # Streaming needs every row to start on a vector. Only float32 targets have a `batch_total`.
    is_aligned = (job.target // 4 | row_length) % LANES == 0
    streams = job.batch_total > BEYOND_CACHES and is_aligned
    for frame in range(job.frames):
        source = pointer(job.source, np.uint8) + frame * height.held * source_stride
        source += left * channels
        # First make the lines: one for each output row if the height goes first, and otherwise one
        # for each source row from `top` to `bottom`.
        for line in range(0, line_count, LANES):
            rows = min(LANES, line_count - line)
            if height.goes_first:
                for y in range(line, line + rows):
                    first_row = source + y_starts[y] * source_stride
                    blended = strip + (y - line) * strip_stride
                    weights = y_weights + y * y_taps
                    _blend_rows(blended, first_row, source_stride, weights, y_taps, count)
                _read_strip(columns, strip, strip_stride, rows, count)
            else:
                first_row = source + (top + line) * source_stride
                _read_strip(columns, first_row, source_stride, rows, count)
            _blend_strip(lines + line * length, length, columns, plan, x_weights, x_taps, channels)

        # Then write the output's rows. Unless the height went first, each blends `y_taps` lines.
        for plane in range(planes):
            target = pointer(job.target, variant.target) + plane * job.plane
            target += frame * height.size * row_length
            for y in range(height.size):
                first_line = lines + (y_starts[y] - top) * length
                weights = y_weights + y * y_taps
                for x in range(0, row_length, _RUN):
                    at = plane * row_length + x
                    if height.goes_first:
                        levels = _widened(lines + y * length + at)
                    else:
                        total = _half(_RUN)
                        for tap in range(y_taps):
                            total = _blend(total, first_line + tap * length + at, weights + tap)
                        levels = _rounded(total)
                    values = _finished(levels, means + at, scales + at, job.shift, variant)
                    if streams and x + _RUN <= row_length:
                        _stream(target + x, values)
                    else:
                        store_first(target + x, values, row_length - x)
                target += row_length
    return 0


@inlined
def scratch_bytes(axes: KernelArray, channels: int) -> int:
    """The most scratch that `resample_as_pillow` takes, for its three axes."""
    height, width = axes[1], axes[2]
    weight_bytes = 0
    for axis in height, width:
        weight_bytes += (axis.size + 2) * (8 + 4 * most_taps(axis))
    length = align_up(width.size * channels, _SQUARE)
    plan_bytes = 16 * length + 8 * (length + _RUN)
    strip_bytes = (width.held * channels + _SQUARE) * LANES
    line_count = height.size if height.goes_first else height.held
    line_bytes = align_up(line_count, LANES) * length + _RUN
    return weight_bytes + plan_bytes + 2 * strip_bytes + line_bytes + 1024
