"""The strided copy-with-fill, which serves pad, crop, slice, flip and erase.

The kernel works on bytes. The trailing axes that it copies whole count as one *pixel*, the axis
before those is a *row*, and the one before that makes a *plane* of rows.
"""

import numpy as np

from dalilite._engine.batches.batch import MAX_AXES
from dalilite._jit import (
    ADDRESS,
    BytePtr,
    IntPtr,
    JobRecord,
    Pointer,
    Thread,
    fragment,
    inlined,
    kernel,
    pool_kernel,
)
from dalilite._jit.machine import copy, local, pointer, prefetch, set_bytes
from dalilite._jit.vector import load, shuffle, store

CONSTANT, EDGE, REFLECT, REFLECT_101, WRAP = range(5)
"""What lies beyond a sample's bounds."""

BORDERS = {
    **dict.fromkeys(["constant", "pad"], CONSTANT),
    **dict.fromkeys(["edge", "clamp"], EDGE),
    **dict.fromkeys(["reflect", "reflect_1001"], REFLECT),
    "reflect_101": REFLECT_101,
    "wrap": WRAP,
}

_AXES = ("i8", MAX_AXES)
_BLOCK = 64
"""The bytes that are filled at once."""
_SHORT_ROW = 192
"""Up to so many bytes, a call of the C library costs more than the copy."""
_LONG_ROW = 4096
"""From so many bytes on, the C library fills faster than our loop."""
_REVERSED_AT_ONCE = 16
_AHEAD_BYTES = 512


@inlined
def locate(index: int, extent: int, border: int) -> int:
    """The source index that `index` stands for, or -1 for the fill value."""
    if 0 <= index < extent:
        return index
    if border == CONSTANT:
        return -1
    if border == EDGE or extent == 1:
        return 0 if index < 0 else extent - 1
    if border == WRAP:
        return index % extent
    repeated = 1 if border == REFLECT else 0
    period = 2 * (extent - 1 + repeated)
    index %= period
    return index if index < extent else period - repeated - index


@fragment
def _reverse_block(target: Pointer, source: Pointer, upcoming: Pointer, pixel_bytes: int) -> None:
    for offset in range(0, _REVERSED_AT_ONCE * pixel_bytes, _BLOCK):
        prefetch(upcoming + offset)
    unit = np.dtype(np.uint8 if pixel_bytes % 4 else np.uint32)
    parts = pixel_bytes // unit.itemsize
    pixels = reversed(range(_REVERSED_AT_ONCE))
    order = [index * parts + part for index in pixels for part in range(parts)]
    target.view(unit).store(shuffle([source.view(unit).load(len(order))], order))


@kernel
def _reverse(target: BytePtr, source: BytePtr, count: int, pixel_bytes: int) -> None:
    """Copy `count` pixels in reverse order."""
    if count < _REVERSED_AT_ONCE or pixel_bytes not in (1, 2, 3, 4, 8, 12, 16):
        for index in range(count):
            last = count - 1 - index
            copy(target + index * pixel_bytes, source + last * pixel_bytes, pixel_bytes)
        return
    for start in range(0, count, _REVERSED_AT_ONCE):
        index = min(start, count - _REVERSED_AT_ONCE)  # The last block overlaps the one before.
        into = target + index * pixel_bytes
        block = source + (count - _REVERSED_AT_ONCE - index) * pixel_bytes
        # The CPU's own prefetcher loses track of rows that are read backwards, one after another.
        upcoming = source + (count + index) * pixel_bytes + _AHEAD_BYTES
        if pixel_bytes == 3:
            _reverse_block(into, block, upcoming, 3)
        elif pixel_bytes == 1:
            _reverse_block(into, block, upcoming, 1)
        elif pixel_bytes == 2:
            _reverse_block(into, block, upcoming, 2)
        elif pixel_bytes == 4:
            _reverse_block(into, block, upcoming, 4)
        elif pixel_bytes == 12:
            _reverse_block(into, block, upcoming, 12)
        elif pixel_bytes == 8:
            _reverse_block(into, block, upcoming, 8)
        else:
            _reverse_block(into, block, upcoming, 16)


@inlined
def _move(target: BytePtr, source: BytePtr, size: int) -> None:
    """As `copy`, without the cost of a call for the short rows of small images."""
    if 16 <= size <= _SHORT_ROW:
        for start in range(0, size - 16, 16):
            store(target + start, load(source + start, 16))
        store(target + size - 16, load(source + size - 16, 16))
    else:
        copy(target, source, size)


@inlined
def _fill(target: BytePtr, start: int, stop: int, pattern: BytePtr, period: int) -> None:
    """Fill bytes `start` to `stop` of a row. `pattern` runs on for a block past its period."""
    if period == 1 and stop - start > _LONG_ROW:
        set_bytes(target + start, pattern[0], stop - start)
    elif start < stop:
        phase = start % period if period > 1 else 0
        phase_step = _BLOCK % period if period > 1 else 0
        while start + _BLOCK <= stop:
            store(target + start, load(pattern + phase, _BLOCK))
            start += _BLOCK
            phase += phase_step
            if phase >= period:
                phase -= period
        _move(target + start, pattern + phase, stop - start)


@inlined
def _period_of(job: JobRecord) -> int:
    """After how many bytes the fill repeats along a row."""
    if job.channel_axis == job.ndim - 1:
        return job.itemsize * job.shape[job.channel_axis]
    is_zero = job.channel_axis < 0 and job.itemsize == 4 and pointer(job.fill, np.int32)[0] == 0
    return 1 if is_zero else job.itemsize


@kernel
def _repeat(pattern: BytePtr, values: BytePtr, period: int) -> None:
    for first in range(period):
        value = values[first]
        for index in range(first, period + _BLOCK, period):
            pattern[index] = value


@inlined
def _prepare_pattern(
    job: JobRecord, pattern: BytePtr, period: int, channel: int, prepared_channel: IntPtr
) -> None:
    """Lay out the fill of a row in some channel, unless the pattern has that already."""
    if prepared_channel[0] != channel:
        _repeat(pattern, pointer(job.fill, np.uint8) + channel * job.itemsize, period)
        prepared_channel[0] = channel


@inlined
def _find_row_axis(job: JobRecord) -> tuple[int, int]:
    """The axis of the rows, and the bytes of a pixel. No row spans an outer axis of channels."""
    axis = job.ndim - 1
    first_possible = job.channel_axis + 1 if job.channel_axis < axis else 0
    has_source = job.source_shape[0] > 0
    pixel_bytes = job.itemsize
    while axis > first_possible:
        is_whole_source = job.anchor[axis] == 0 and job.shape[axis] == job.source_shape[axis]
        is_whole_target = job.shape[axis] == job.target_shape[axis]
        if job.flip[axis] or not is_whole_target or (has_source and not is_whole_source):
            break
        pixel_bytes *= job.shape[axis]
        axis -= 1
    return axis, pixel_bytes


@inlined
def _source_index(job: JobRecord, axis: int, index: int) -> int:
    """As `locate`, for an index of the box."""
    mirrored = job.shape[axis] - 1 - index if job.flip[axis] else index
    return locate(job.anchor[axis] + mirrored, job.source_shape[axis], job.border)


@inlined
def _write_plane(
    job: JobRecord,
    x_axis: int,
    pixel_bytes: int,
    source: BytePtr,
    target: BytePtr,
    is_in_source: bool,
    channel: int,
    pattern: BytePtr,
    prepared_channel: IntPtr,
) -> None:
    """Write the rows of one plane. `source` counts only if the plane `is_in_source`."""
    # Of each row, `inside` pixels come from the source, from its pixel `first` on. In the target,
    # `before` pixels precede those.
    width = job.shape[x_axis]
    source_width = job.source_shape[x_axis] if job.source_shape[0] else 0
    before = min(max(-job.anchor[x_axis], 0), width)
    inside = max(min(source_width - job.anchor[x_axis], width) - before, 0)
    first = job.anchor[x_axis] + before
    is_reversed = job.flip[x_axis]
    if is_reversed:
        before = width - before - inside
    left, right = before * pixel_bytes, (before + inside) * pixel_bytes

    y_axis = x_axis - 1
    height = job.shape[y_axis] if x_axis else 1
    row_bytes = width * pixel_bytes
    source_stride = source_width * pixel_bytes
    target_stride = job.target_shape[x_axis] * pixel_bytes
    rows_are_channels = x_axis > 0 and job.channel_axis == y_axis
    fills = job.border == CONSTANT
    period = _period_of(job)
    is_in_source &= inside > 0 or not fills

    # Short rows are faster to fill all at once, and then to copy over.
    is_one_run = target_stride == row_bytes <= _SHORT_ROW and not rows_are_channels
    is_prefilled = fills and is_one_run and not (is_in_source and inside == width)
    if is_prefilled:
        _prepare_pattern(job, pattern, period, channel, prepared_channel)
        _fill(target, 0, height * row_bytes, pattern, period)

    for y in range(height):
        source_y = _source_index(job, y_axis, y) if x_axis else 0
        has_source = is_in_source and source_y >= 0
        source_row = source + source_y * source_stride
        target_row = target + y * target_stride
        if has_source and is_reversed:
            _reverse(target_row + left, source_row + first * pixel_bytes, inside, pixel_bytes)
        elif has_source:
            _move(target_row + left, source_row + first * pixel_bytes, right - left)
        if is_prefilled or (has_source and inside == width):
            continue
        if fills:
            own_channel = y if rows_are_channels else channel
            _prepare_pattern(job, pattern, period, own_channel, prepared_channel)
            _fill(target_row, 0, left if has_source else 0, pattern, period)
            _fill(target_row, right if has_source else 0, row_bytes, pattern, period)
            continue
        for outside in range(width - inside):
            x = outside if outside < before else outside + inside
            source_pixel = source_row + _source_index(job, x_axis, x) * pixel_bytes
            copy(target_row + x * pixel_bytes, source_pixel, pixel_bytes)


@pool_kernel(
    source=ADDRESS,
    target=ADDRESS,
    itemsize="i8",
    ndim="i8",
    source_shape=_AXES,
    target_shape=_AXES,
    shape=_AXES,
    anchor=_AXES,
    flip=("u1", MAX_AXES),
    border="i8",
    fill=ADDRESS,
    channel_axis="i8",
)
def copy_or_fill(job: JobRecord, thread: Thread, variant: None) -> int:
    """Write a box of `shape` at `target`, inside an array of `target_shape`.

    Its element i is the source's element ``anchor + i``, counted from the box's far end on flipped
    axes. A source of shape 0 only fills, and any other border than `CONSTANT` needs a source that
    is not empty. `fill` has one value, or one for each channel if `channel_axis` is not negative.
    """
    for axis in range(job.ndim):
        if job.shape[axis] <= 0:
            return 0
    x_axis, pixel_bytes = _find_row_axis(job)
    plane_count = 1
    for axis in range(x_axis - 1):
        plane_count *= job.shape[axis]
    pattern = pointer(thread.scratch, np.uint8)
    prepared_channel = local(np.int64, 1)
    prepared_channel[0] = -1

    for plane in range(plane_count):
        source, target = pointer(job.source, np.uint8), pointer(job.target, np.uint8)
        source_stride = job.source_shape[x_axis] * pixel_bytes
        target_stride = job.target_shape[x_axis] * pixel_bytes
        is_in_source = True
        channel = 0
        outer_indices = plane
        for axis in range(x_axis - 2, -1, -1):
            source_stride *= job.source_shape[axis + 1]
            target_stride *= job.target_shape[axis + 1]
            outer_indices, index = divmod(outer_indices, job.shape[axis])
            source_index = _source_index(job, axis, index)
            is_in_source &= source_index >= 0
            source += source_index * source_stride
            target += index * target_stride
            if axis == job.channel_axis:
                channel = index
        _write_plane(
            job,
            x_axis,
            pixel_bytes,
            source,
            target,
            is_in_source,
            channel,
            pattern,
            prepared_channel,
        )
    return 0


def scratch_bytes(fill_bytes: int) -> int:
    """The scratch that `copy_or_fill` takes, for so many bytes of fill values."""
    return fill_bytes + _BLOCK
