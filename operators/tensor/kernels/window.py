"""The strided copy-with-fill, which serves pad, crop, slice, flip and erase."""

from typing import Annotated, Any

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import MAX_AXES, Batch, BatchSpec
from dalilite._engine.batches.memory import row_addresses
from dalilite._engine.pool.kernel_call import KernelCall
from dalilite._engine.stages.arguments import saturated
from dalilite._engine.stages.context import OpContext
from dalilite._engine.stages.fusion import Staged
from dalilite._engine.stages.handover import Streamed, in_memory, resolve
from dalilite._jit import ADDRESS, Pointer, fragment, inlined, kernel, pool_kernel
from dalilite._jit.batch_helpers import Ints, IntTable, batch_helper
from dalilite._jit.machine import copy, local, pointer, set_bytes
from dalilite._jit.vector import load, shuffle, store

from ..box import Box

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
_SHORT_ROW, _LONG_ROW = 192, 4096
_NO_FILL = np.zeros(8, np.uint8)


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
def _reverse_block(target: Pointer, source: Pointer, pixel: int, count: int) -> None:
    unit = np.dtype(np.uint8 if pixel % 4 else np.uint32)
    parts = pixel // unit.itemsize
    order = [index * parts + part for index in reversed(range(count)) for part in range(parts)]
    target.view(unit).store(shuffle([source.view(unit).load(count * parts)], order))


@kernel
def _reverse(target: Any, source: Any, count: int, pixel: int) -> None:
    """Copy `count` pixels of `pixel` bytes in reverse order."""
    if count >= 16 and (pixel <= 4 or pixel in (8, 12, 16)):
        for start in range(0, count, 16):
            index = min(start, count - 16)
            into, block = target + index * pixel, source + (count - 16 - index) * pixel
            if pixel == 3:
                _reverse_block(into, block, 3, 16)
            elif pixel == 1:
                _reverse_block(into, block, 1, 16)
            elif pixel == 2:
                _reverse_block(into, block, 2, 16)
            elif pixel == 4:
                _reverse_block(into, block, 4, 16)
            elif pixel == 12:
                _reverse_block(into, block, 12, 16)
            elif pixel == 8:
                _reverse_block(into, block, 8, 16)
            else:
                _reverse_block(into, block, 16, 16)
    else:
        for index in range(count):
            copy(target + index * pixel, source + (count - 1 - index) * pixel, pixel)


@inlined
def _move(target: Any, source: Any, size: int) -> None:
    """As `copy`, without the cost of a call for the short rows of small images."""
    if 16 <= size <= _SHORT_ROW:
        for start in range(0, size - 16, 16):
            store(target + start, load(source + start, 16))
        store(target + size - 16, load(source + size - 16, 16))
    else:
        copy(target, source, size)


@inlined
def _fill(target: Any, start: int, stop: int, pattern: Any, period: int) -> None:
    """Fill bytes `start` to `stop` of a row. `pattern` runs on for a block past its period."""
    if period == 1 and stop - start > _LONG_ROW:
        set_bytes(target + start, pattern[0], stop - start)
    elif start < stop:
        phase, step = (start % period, _BLOCK % period) if period > 1 else (0, 0)
        while start + _BLOCK <= stop:
            store(target + start, load(pattern + phase, _BLOCK))
            start += _BLOCK
            phase += step if phase + step < period else step - period
        _move(target + start, pattern + phase, stop - start)


@kernel
def _repeat(pattern: Any, values: Any, period: int) -> None:
    for first in range(period):
        value = values[first]
        for index in range(first, period + _BLOCK, period):
            pattern[index] = value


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
def copy_or_fill(job: Any, thread: Any, variant: None) -> int:
    # Writes a box of `shape` at `target`, inside an array of `target_shape`. Its element i is the
    # source's element anchor + i, counted from the box's far end on flipped axes. `fill` is the
    # address of one value, or of one for each channel if `channel_axis` is not negative.
    shape, extents = pointer(job.shape, np.int64), pointer(job.source_shape, np.int64)
    anchor, flip = pointer(job.anchor, np.int64), pointer(job.flip, np.bool_)
    target_shape, border, last = pointer(job.target_shape, np.int64), job.border, job.ndim - 1
    for axis in range(job.ndim):
        if shape[axis] <= 0:
            return 0

    # Trailing axes that are copied whole become one "pixel"; the axis before them is the row.
    outer_channels = job.channel_axis if job.channel_axis < last else -1
    along, pixel = last, job.itemsize
    while along > outer_channels + 1 and not flip[along] and shape[along] == target_shape[along]:
        if extents[0] and (anchor[along] or shape[along] != extents[along]):
            break
        pixel *= shape[along]
        along -= 1
    source_strides, target_strides = local(np.int64, MAX_AXES), local(np.int64, MAX_AXES)
    source_strides[along] = target_strides[along] = pixel
    for axis in range(along, 0, -1):
        source_strides[axis - 1] = source_strides[axis] * extents[axis]
        target_strides[axis - 1] = target_strides[axis] * target_shape[axis]

    width, extent = shape[along], extents[along] if extents[0] else 0
    before = min(max(-anchor[along], 0), width)
    inside = max(min(extent - anchor[along], width) - before, 0)
    first = anchor[along] + before
    x_flip = flip[along]
    if x_flip:
        before = width - before - inside
    left, right, row_size = before * pixel, (before + inside) * pixel, width * pixel

    pattern, values = pointer(thread.scratch, np.uint8), pointer(job.fill, np.uint8)
    period = job.itemsize * (shape[last] if job.channel_axis == last else 1)
    patterned = -1
    if job.channel_axis < 0 and job.itemsize == 4 and pointer(values, np.int32)[0] == 0:
        period = 1
    height, y_extent, y_anchor, y_flip, source_step, target_step = 1, 1, 0, False, 0, row_size
    if along:
        axis = along - 1
        height, y_extent, y_anchor, y_flip = shape[axis], extents[axis], anchor[axis], flip[axis]
        source_step, target_step = source_strides[axis], target_strides[axis]
    y_is_channel = along > 0 and outer_channels == along - 1
    packed = target_step == row_size <= _SHORT_ROW and not y_is_channel
    planes = 1
    for axis in range(along - 1):
        planes *= shape[axis]

    for plane in range(planes):
        source_plane = pointer(resolve(job.source, thread), np.uint8)
        target_plane = pointer(resolve(job.target, thread), np.uint8)
        plane_exists, channel, rest = inside > 0 or border != CONSTANT, 0, plane
        for axis in range(along - 2, -1, -1):
            index = rest % shape[axis]
            rest //= shape[axis]
            mirrored = shape[axis] - 1 - index if flip[axis] else index
            found = locate(anchor[axis] + mirrored, extents[axis], border)
            plane_exists &= found >= 0
            channel = index if axis == outer_channels else channel
            source_plane += found * source_strides[axis]
            target_plane += index * target_strides[axis]
        # Short rows are faster to fill all at once, and then to copy over.
        prefilled = border == CONSTANT and packed and not (plane_exists and inside == width)
        if prefilled:
            if patterned != channel:
                _repeat(pattern, values + channel * job.itemsize, period)
                patterned = channel
            _fill(target_plane, 0, height * row_size, pattern, period)
        for y in range(height):
            mirrored = height - 1 - y if y_flip else y
            found = locate(y_anchor + mirrored, y_extent, border)
            exists = plane_exists and found >= 0
            source, target = source_plane + found * source_step, target_plane + y * target_step
            if exists and x_flip:
                _reverse(target + left, source + first * pixel, inside, pixel)
            elif exists:
                _move(target + left, source + first * pixel, right - left)
            if prefilled or (exists and inside == width):
                continue
            if border == CONSTANT:
                channel = y if y_is_channel else channel
                if patterned != channel:
                    _repeat(pattern, values + channel * job.itemsize, period)
                    patterned = channel
                _fill(target, 0, left if exists else 0, pattern, period)
                _fill(target, right if exists else 0, row_size, pattern, period)
            else:
                for step in range(width - inside):
                    x = step if step < before else step + inside
                    mirrored = width - 1 - x if x_flip else x
                    found = locate(anchor[along] + mirrored, extent, border)
                    copy(target + x * pixel, source + found * pixel, pixel)
    return 0


def scratch_bytes(fill_bytes: int) -> int:
    """The scratch that `copy_or_fill` takes, for so many bytes of fill values."""
    return fill_bytes + _BLOCK


WindowJobs = Annotated[Array, copy_or_fill.fields, 1]


def fill_values(context: OpContext, values: Array, output: BatchSpec) -> tuple[Array, int]:
    """Check each sample's row of fill values: one value, or one for each channel of `output`.

    Returns:
        The values in the output's type, and the axis that they run along, or -1. Without a ``C``
        in the layout, that is the last.
    """
    count = values.shape[1]
    if count == 0:
        return np.zeros((len(values), 1), output.dtype), -1
    axis = output.layout.find("C") % max(output.ndim, 1) if count > 1 else -1
    if count > 1:
        channels = output.shapes[:, axis] if output.ndim else np.ones(len(output), np.int64)
        context.require(
            channels == count,
            lambda row: f"expected 1 fill value or {channels[row]}, one a channel, got {count}",
        )
    if output.dtype.kind in "iu":
        return _as_integers(context, values, output.dtype), axis
    return values.astype(output.dtype), axis


def _as_integers(context: OpContext, values: Array, dtype: np.dtype[Any]) -> Array:
    """As in DALI, fractions are dropped, and values wrap: -1 is an unsigned type's largest.

    Beyond 32 bits, DALI's result is undefined. Ours is the nearest value of the type.
    """
    wraps = np.fabs(values) < 2.0**31
    if np.count_nonzero(wraps) == wraps.size:
        return values.astype(np.int32).astype(dtype)
    context.require(np.isfinite(values), lambda _: f"expected a fill value that {dtype} can hold")
    wrapped = np.where(wraps, values, 0).astype(np.int32).astype(dtype)
    whole = np.trunc(values) if values.dtype.kind == "f" else values
    return np.where(wraps, wrapped, saturated(whole, dtype))


@batch_helper
def _set_shapes(jobs: WindowJobs, shapes: IntTable) -> None:
    for row in range(len(jobs)):
        for axis in range(shapes.shape[1]):
            jobs[row].shape[axis] = jobs[row].target_shape[axis] = shapes[row, axis]


def filling(output: Batch | Streamed, values: Array, axis: int) -> KernelCall:
    """The call that fills all of `output` with `fill_values`.

    Its jobs can then be given a source, or narrowed to a box.
    """
    jobs = copy_or_fill.jobs(
        len(output),
        target=output.addresses,
        itemsize=output.dtype.itemsize,
        ndim=output.ndim,
        fill=row_addresses(values),
        channel_axis=axis,
    )
    _set_shapes(jobs, output.shapes)
    scratch = values.shape[1] * values.itemsize + _BLOCK
    return KernelCall(copy_or_fill, jobs, scratch=scratch, holds=(in_memory(output), values))


@batch_helper
def _set_sources(
    jobs: WindowJobs, sources: Ints, extents: IntTable, anchor: IntTable, border: int
) -> None:
    for row in range(len(jobs)):
        job = jobs[row]
        job.source, job.border = sources[row], border
        for axis in range(extents.shape[1]):
            job.source_shape[axis], job.anchor[axis] = extents[row, axis], anchor[row, axis]


def window_copy(addresses: Array, shapes: Array, box: Box, output: Batch | Streamed) -> KernelCall:
    """The call that copies windows which lie inside their samples, which it must be `holding`."""
    call = filling(output, np.broadcast_to(_NO_FILL.view(output.dtype)[:1], (len(output), 1)), -1)
    _set_sources(call.jobs, addresses, shapes, box.anchor, CONSTANT)
    return call


def copy_window(
    context: OpContext,
    data: Batch | Staged,
    box: Box,
    *,
    flip: Array | None = None,
    border: int = CONSTANT,
    fill: Array | None = None,
    layout: str | None = None,
) -> Staged:
    """Plan to copy a window of each sample, which may reach outside it."""
    output = Staged(context, data, box.shape, data.dtype, data.layout if layout is None else layout)
    if not data.ndim:
        raise ValueError("expected samples with at least one axis, got scalars")
    if border != CONSTANT:
        context.require(
            (data.sizes > 0) | (output.sizes == 0),
            lambda _: "an empty sample has no edge to repeat",
        )
    values, axis = fill_values(
        context, np.empty((len(context), 0)) if fill is None else fill, output
    )
    call = filling(output, values, axis)
    _set_sources(call.jobs, data.addresses, data.shapes, box.anchor, border)
    if flip is not None:
        call.jobs["flip"][:, : data.ndim] = flip
    return output.written_by(call.holding(data))
