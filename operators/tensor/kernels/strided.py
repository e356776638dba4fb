"""Copying between any two strided views, for transposing, indexing and joining."""

from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.batches.batch import MAX_AXES
from dalilite._jit import (
    ADDRESS,
    LANES,
    BytePtr,
    IntPtr,
    JobRecord,
    Pointer,
    Thread,
    Value,
    Variant,
    fragment,
    inlined,
    pool_kernel,
)
from dalilite._jit.machine import copy, local, pointer
from dalilite._jit.vector import deinterleave, interleave

from .strips import transpose_square

_AXES = ("i8", MAX_AXES)
_TILE = 256
_SHORTEST_RUN = 8
"""Fewer units than this are not worth a call of memcpy, or an inner loop."""


class Unit(NamedTuple):
    """What `copy_view` moves at once: the bytes of an element, or of a pixel's few elements."""

    size: int

    @property
    def is_integer(self) -> int:
        """Whether some integer has this size, so that vectors of units can be transposed."""
        return int(self.size in (1, 2, 4, 8))

    @property
    def dtype(self) -> np.dtype[Any]:
        """That integer, or else a byte."""
        return np.dtype(f"i{self.size if self.is_integer else 1}")


class _Axis(NamedTuple):
    """An axis of the copy. Its strides count bytes."""

    extent: int
    source_stride: int
    target_stride: int


@fragment
def _copy_unit(target: Pointer, source: Pointer, unit: Unit) -> None:
    if unit.is_integer:
        target.view(unit.dtype).store(source.view(unit.dtype).load())
    else:
        target.store(source.load(unit.size))


@fragment
def _transpose_units(
    target: Pointer, source: Pointer, source_stride: Value, target_stride: Value, unit: Unit
) -> None:
    """As `transpose_square`, with strides in bytes. It does nothing unless `unit.is_integer`."""
    if unit.is_integer:
        strides = source_stride / unit.size, target_stride / unit.size
        transpose_square(target.view(unit.dtype), source.view(unit.dtype), *strides)


@inlined
def _copy_plane(target: BytePtr, source: BytePtr, x: _Axis, y: _Axis, unit: Variant) -> None:
    """Copy along two axes, of which `x` is the target's innermost."""
    is_target_dense = x.target_stride == unit.size
    if is_target_dense and x.source_stride == unit.size and x.extent > _SHORTEST_RUN:
        for row in range(y.extent):
            target_row = target + row * y.target_stride
            copy(target_row, source + row * y.source_stride, x.extent * unit.size)
        return

    is_transposition = is_target_dense and y.source_stride == unit.size
    if unit.is_integer and is_transposition and min(x.extent, y.extent) >= LANES:
        for top in range(0, y.extent, LANES):
            for left in range(0, x.extent, LANES):
                # The squares at the far edges are moved back, and overlap their neighbours.
                row = min(top, y.extent - LANES)
                column = min(left, x.extent - LANES)
                _transpose_units(
                    target + row * y.target_stride + column * unit.size,
                    source + column * x.source_stride + row * unit.size,
                    x.source_stride,
                    y.target_stride,
                    unit,
                )
        return

    # Unit by unit, in strips that stay in the cache. The inner loop takes `x` unless that is short.
    inner, outer = (x, y) if x.extent >= min(y.extent, _SHORTEST_RUN) else (y, x)
    for first in range(0, inner.extent, _TILE):
        for line in range(outer.extent):
            target_at = target + line * outer.target_stride + first * inner.target_stride
            source_at = source + line * outer.source_stride + first * inner.source_stride
            for _ in range(min(_TILE, inner.extent - first)):
                _copy_unit(target_at, source_at, unit)
                target_at += inner.target_stride
                source_at += inner.source_stride


@inlined
def _simplify(job: JobRecord, shape: IntPtr, source_strides: IntPtr, target_strides: IntPtr) -> int:
    """List the axes of a job's range from the innermost, with strides in bytes, and count them.

    Axes of extent 1 are left out, and an axis joins the one inside it if both views allow that.
    Two axes are always valid: one that is missing has extent 1.
    """
    for axis in range(2):
        shape[axis] = 1
        source_strides[axis] = 0
        target_strides[axis] = 0
    count = 0
    for axis in range(job.ndim - 1, -1, -1):
        extent = job.stop - job.start if axis == job.split_axis else job.shape[axis]
        source_stride = job.source_strides[axis] * job.itemsize
        target_stride = job.target_strides[axis] * job.itemsize
        inner = max(count - 1, 0)
        continues_source = source_stride == shape[inner] * source_strides[inner]
        continues_target = target_stride == shape[inner] * target_strides[inner]
        if count and continues_source and continues_target:
            shape[inner] *= extent
        elif extent != 1:
            shape[count] = extent
            source_strides[count] = source_stride
            target_strides[count] = target_stride
            count += 1
    return count


@pool_kernel(
    start="i8",
    stop="i8",
    split_axis="i8",
    source=ADDRESS,
    target=ADDRESS,
    source_offset="i8",
    target_offset="i8",
    itemsize="i8",
    ndim="i8",
    shape=_AXES,
    source_strides=_AXES,
    target_strides=_AXES,
)
def copy_view(job: JobRecord, thread: Thread, unit: Unit) -> int:
    """Copy a unit for each index of `shape`, but only from `start` to `stop` on `split_axis`.

    Offsets and strides count elements of `itemsize` bytes. In bytes, the strides must be multiples
    of the unit. Both views must lie inside their samples, unless they are empty.
    """
    shape = local(np.int64, MAX_AXES)
    source_strides = local(np.int64, MAX_AXES)
    target_strides = local(np.int64, MAX_AXES)
    ndim = _simplify(job, shape, source_strides, target_strides)

    # A plane spans the innermost axis and, if the source is dense along another, that one.
    y_axis = 1
    size = 1
    for axis in range(ndim):
        size *= shape[axis]
        if axis > 1 and source_strides[axis] == unit.size and source_strides[0] != unit.size:
            y_axis = axis
    if size == 0:
        return 0
    x = _Axis(shape[0], source_strides[0], target_strides[0])
    y = _Axis(shape[y_axis], source_strides[y_axis], target_strides[y_axis])

    source_first = job.source_offset + job.start * job.source_strides[job.split_axis]
    target_first = job.target_offset + job.start * job.target_strides[job.split_axis]
    for plane in range(size // (x.extent * y.extent)):
        source = pointer(job.source, np.uint8) + source_first * job.itemsize
        target = pointer(job.target, np.uint8) + target_first * job.itemsize
        rest = plane
        for axis in range(1, ndim):
            if axis != y_axis:
                index = rest % shape[axis]
                rest //= shape[axis]
                source += index * source_strides[axis]
                target += index * target_strides[axis]
        _copy_plane(target, source, x, y, unit)
    return 0


class Channels(NamedTuple):
    """What `move_channels` is compiled for. `dtype` is an integer of the elements' size."""

    dtype: np.dtype[Any]
    channels: int
    makes_planes: bool


@fragment
def _move_pixels(
    target: Pointer, source: Pointer, pixel: Value, pixels: Value, variant: Channels, lanes: int
) -> None:
    """Move `lanes` pixels from `pixel` on, in an image of `pixels`."""
    count = variant.channels
    if variant.makes_planes:
        planes = deinterleave((source + pixel * count).load(lanes * count), count)
        for channel, plane in enumerate(planes):
            (target + pixels * channel + pixel).store(plane)
    else:
        planes = [(source + pixels * channel + pixel).load(lanes) for channel in range(count)]
        (target + pixel * count).store(interleave(planes))


@pool_kernel(start="i8", stop="i8", source=ADDRESS, target=ADDRESS, images="i8", pixels="i8")
def move_channels(job: JobRecord, thread: Thread, variant: Channels) -> int:
    """Turn a few interleaved channels into planes, or back, for the pixels from `start` to `stop`.

    The sample is a stack of `images`, each of `pixels`.
    """
    start, stop = job.start, job.stop
    pixels = job.pixels
    for image in range(job.images):
        source = pointer(job.source, variant.dtype) + image * pixels * variant.channels
        target = pointer(job.target, variant.dtype) + image * pixels * variant.channels
        whole_stop = stop - (stop - start) % LANES
        for pixel in range(start, whole_stop, LANES):
            _move_pixels(target, source, pixel, pixels, variant, LANES)
        for pixel in range(whole_stop, stop):
            _move_pixels(target, source, pixel, pixels, variant, 1)
    return 0
