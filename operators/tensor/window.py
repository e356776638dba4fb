"""The strided copy-with-fill, which serves pad, crop, slice, flip and erase."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dalilite.batch import MAX_AXES, Array, Batch
from dalilite.jit import Pointer, entry, fragment, inlined, kernel
from dalilite.jit.machine import copy, local, pointer
from dalilite.jit.vector import load, shuffle, store
from dalilite.memory import address_of
from dalilite.stage import Stage
from dalilite.work import Call, Steps, Table

CONSTANT, EDGE, REFLECT, REFLECT_101, WRAP = range(5)
"""What lies beyond a sample's bounds."""

_AXES = ("i8", MAX_AXES)
_BLOCK = 64


@inlined
def _locate(index: int, extent: int, border: int) -> int:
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
    if count >= 16 and (pixel <= 4 or pixel == 12):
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
            else:
                _reverse_block(into, block, 12, 16)
    else:
        for index in range(count):
            copy(target + index * pixel, source + (count - 1 - index) * pixel, pixel)


@inlined
def _fill(target: Any, start: int, stop: int, pattern: Any, period: int) -> None:
    """Fill bytes `start` to `stop` of a row. `pattern` runs on for a block past its period."""
    if start < stop:
        phase, step = start % period, _BLOCK % period
        while start + _BLOCK <= stop:
            store(target + start, load(pattern + phase, _BLOCK))
            start += _BLOCK
            phase += step if phase + step < period else step - period
        copy(target + start, pattern + phase, stop - start)


@kernel
def _repeat(pattern: Any, values: Any, period: int) -> None:
    for index in range(period + _BLOCK):
        pattern[index] = values[index] if index < period else pattern[index - period]


@entry(
    source="i8",
    target="i8",
    itemsize="i8",
    ndim="i8",
    source_shape=_AXES,
    target_shape=_AXES,
    shape=_AXES,
    anchor=_AXES,
    flip=("?", MAX_AXES),
    border="i8",
    fill="i8",
    channel_axis="i8",
)
def _copy_window(job: Any, worker: Any, form: None) -> int:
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
    if flip[along]:
        before = width - before - inside

    pattern, values = pointer(worker.scratch, np.uint8), pointer(job.fill, np.uint8)
    period = job.itemsize * (shape[last] if job.channel_axis == last else 1)
    patterned = -1
    height = shape[along - 1] if along else 1
    planes = 1
    for axis in range(along - 1):
        planes *= shape[axis]

    for plane in range(planes):
        source_plane, target_plane = pointer(job.source, np.uint8), pointer(job.target, np.uint8)
        plane_exists, channel, rest = inside > 0 or border != CONSTANT, 0, plane
        for axis in range(along - 2, -1, -1):
            index = rest % shape[axis]
            rest //= shape[axis]
            mirrored = shape[axis] - 1 - index if flip[axis] else index
            found = _locate(anchor[axis] + mirrored, extents[axis], border)
            plane_exists &= found >= 0
            channel = index if axis == outer_channels else channel
            source_plane += found * source_strides[axis]
            target_plane += index * target_strides[axis]
        for y in range(height):
            source, target, exists = source_plane, target_plane, plane_exists
            if along:
                axis = along - 1
                mirrored = height - 1 - y if flip[axis] else y
                found = _locate(anchor[axis] + mirrored, extents[axis], border)
                exists &= found >= 0
                channel = y if axis == outer_channels else channel
                source += found * source_strides[axis]
                target += y * target_strides[axis]
            if exists and flip[along]:
                _reverse(target + before * pixel, source + first * pixel, inside, pixel)
            elif exists:
                copy(target + before * pixel, source + first * pixel, inside * pixel)
            if exists and inside == width:
                continue
            if border == CONSTANT:
                if patterned != channel:
                    _repeat(pattern, values + channel * job.itemsize, period)
                    patterned = channel
                _fill(target, 0, before * pixel if exists else 0, pattern, period)
                resume = (before + inside) * pixel if exists else 0
                _fill(target, resume, width * pixel, pattern, period)
            else:
                for step in range(width - inside):
                    x = step if step < before else step + inside
                    mirrored = width - 1 - x if flip[along] else x
                    found = _locate(anchor[along] + mirrored, extent, border)
                    copy(target + x * pixel, source + found * pixel, pixel)
    return 0


class Fill:
    """The values for what lies outside a sample: one, or one for each channel.

    Args:
        stage: The operator's.
        values: A row for each sample, or one row for all.
        output: The batch that is filled. Without a ``C`` in its layout, channels come last.
    """

    def __init__(self, stage: Stage, values: Array | Sequence[float], output: Batch) -> None:
        values = np.array(values, ndmin=2)
        if output.dtype.kind in "iu":
            # As in DALI, fractions are dropped and -1 is an unsigned type's largest value.
            if not (abs(values) < 2.0**63).all():
                raise ValueError(f"expected a fill value that {output.dtype} can hold")
            values = values.astype(np.int64)
        count = values.shape[1]
        self.values = values.astype(output.dtype, order="C") if count else np.zeros((1, 1), "i8")
        self.axis = output.layout.find("C") % max(output.ndim, 1) if count > 1 else -1
        if count > 1:
            channels = output.shapes[:, self.axis] if output.ndim else np.ones(len(output), int)
            stage.require(
                channels == count,
                lambda row: f"expected 1 fill value or {channels[row]}, one a channel, got {count}",
            )
        self.addresses = address_of(self.values) + np.arange(len(values)) * self.values.strides[0]

    def boxes(self, output: Batch, targets: Array, shapes: Array, channel: Any = 0) -> Call:
        """The call that fills a box of each sample. `channel` is where each box starts on `axis`."""
        call = _window_call(output, self, target=targets, shape=shapes)
        call.jobs["fill"] += channel * output.dtype.itemsize
        return call


def _window_call(output: Batch, fill: Fill, **columns: Any) -> Call:
    jobs = _copy_window.jobs(
        len(output),
        itemsize=output.dtype.itemsize,
        ndim=output.ndim,
        target_shape=output.shapes,
        fill=fill.addresses,
        channel_axis=fill.axis,
        **columns,
    )
    return Call(_copy_window, jobs, scratch=fill.values.strides[0] + 8 + _BLOCK)


def copy_window(
    stage: Stage,
    data: Batch,
    anchor: Array,
    shape: Array,
    *,
    flip: Array | None = None,
    border: int = CONSTANT,
    fill: Array | Sequence[float] = (0,),
    layout: str | None = None,
) -> Steps[Batch]:
    """Copy a window of each sample, which may reach outside it. The largest output goes first."""
    if not data.ndim:
        return data
    output = stage.allocate(shape, data.dtype, data.layout if layout is None else layout)
    if border != CONSTANT:
        stage.require(
            (data.sizes > 0) | (output.sizes == 0), lambda _: "an empty sample has no edge to repeat"
        )
    values = Fill(stage, fill, output)
    call = _window_call(
        output,
        values,
        source=data.addresses,
        target=output.addresses,
        source_shape=data.shapes,
        shape=shape,
        anchor=anchor,
        border=border,
    )
    if flip is not None:
        call.jobs["flip"][:, : data.ndim] = flip
    yield Table(call, cost=output.sizes)
    return output
