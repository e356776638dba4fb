"""Copying between any two strided views, for transposing, indexing and joining."""

from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import MAX_AXES, Batch, strides_of
from dalilite._engine.pool.kernel_call import KernelCall
from dalilite._jit import ADDRESS, LANES, inlined, pool_kernel
from dalilite._jit.machine import copy, local, pointer

from .strips import transpose_square

_AXES = ("i8", MAX_AXES)
_TILE = 256


class _Form(NamedTuple):
    unit: np.dtype[Any]


@inlined
def _simplify(job: Any, shape: Any, reads: Any, writes: Any) -> int:
    """List the axes from the last, without those of extent 1 and with neighbours merged."""
    count = 0
    for axis in range(MAX_AXES):
        shape[axis], reads[axis], writes[axis] = 1, 1, 1
    for axis in range(job.ndim - 1, -1, -1):
        extent, read, write = job.shape[axis], job.source_strides[axis], job.target_strides[axis]
        inner = max(count - 1, 0)
        if count and (read, write) == (shape[inner] * reads[inner], shape[inner] * writes[inner]):
            shape[inner] *= extent
        elif extent != 1:
            shape[count], reads[count], writes[count] = extent, read, write
            count += 1
    return count


@inlined
def _copy_plane(target: Any, source: Any, across: Any, down: Any) -> None:
    """Each of `across` and `down` is an extent, a source stride and a target stride."""
    if across[1] == across[2] == 1 and across[0] > 8:
        for y in range(down[0]):
            copy(target + y * down[2], source + y * down[1], across[0])
    elif across[2] == down[1] == 1 and min(across[0], down[0]) >= LANES:
        for top in range(0, down[0], LANES):
            for left in range(0, across[0], LANES):
                y, x = min(top, down[0] - LANES), min(left, across[0] - LANES)
                corner = source + x * across[1] + y
                transpose_square(target + y * down[2] + x, corner, across[1], down[2])
    else:
        # In tiles that stay in the cache, with the longer side in the inner loop.
        inner, outer = (across, down) if across[0] >= min(down[0], 8) else (down, across)
        for first in range(0, inner[0], _TILE):
            for y in range(outer[0]):
                into, row = target + y * outer[2], source + y * outer[1]
                for x in range(first, min(first + _TILE, inner[0])):
                    into[x * inner[2]] = row[x * inner[1]]


@pool_kernel(
    source=ADDRESS,
    target=ADDRESS,
    ndim="i8",
    shape=_AXES,
    source_strides=_AXES,
    target_strides=_AXES,
)
def _copy_strided(job: Any, thread: Any, variant: _Form) -> int:
    shape, reads = local(np.int64, MAX_AXES), local(np.int64, MAX_AXES)
    writes = local(np.int64, MAX_AXES)
    count = _simplify(job, shape, reads, writes)
    # A plane is the target's fastest axis and, if another, the source's.
    second, planes = 1, 1 if shape[0] else 0
    for axis in range(2, count):
        second = axis if reads[axis] == 1 and reads[0] != 1 else second
    for axis in range(1, count):
        planes *= shape[axis] if axis != second else min(shape[axis], 1)
    across, down = (shape[0], reads[0], writes[0]), (shape[second], reads[second], writes[second])
    for plane in range(planes):
        source, target, rest = (
            pointer(job.source, variant.unit),
            pointer(job.target, variant.unit),
            plane,
        )
        for axis in range(1, count):
            if axis != second:
                rest, index = divmod(rest, shape[axis])
                source += index * reads[axis]
                target += index * writes[axis]
        _copy_plane(target, source, across, down)
    return 0


class Strided(NamedTuple):
    """A view of each sample: its strides, and the offset of its first element, in elements."""

    batch: Batch
    strides: Array
    offsets: Array | None = None

    def addresses(self, shapes: Array) -> Array:
        """Those of the first elements, for views of `shapes`."""
        if self.offsets is None:
            return self.batch.addresses
        # An empty view has no first element, and its offset may lie outside the sample.
        offsets = self.offsets * shapes.all(axis=1)
        return self.batch.addresses + offsets * self.batch.dtype.itemsize


def strided_copy(shapes: Array, source: Strided, target: Strided) -> KernelCall:
    """The call that copies between views of `shapes`."""
    jobs = _copy_strided.jobs(
        len(shapes),
        source=source.addresses(shapes),
        target=target.addresses(shapes),
        ndim=shapes.shape[1],
        shape=shapes,
        source_strides=source.strides,
        target_strides=target.strides,
    )
    variant = _Form(np.dtype(f"i{source.batch.dtype.itemsize}"))
    return KernelCall(_copy_strided, jobs, variant, holds=(source.batch, target.batch))


def box_copy(shapes: Array, source: Batch, start: Array, target: Batch, place: Array) -> KernelCall:
    """The call that copies a box from `start` in each sample to `place` in another."""
    sides = []
    for batch, anchor in (source, start), (target, place):
        strides = strides_of(batch.shapes)
        sides.append(Strided(batch, strides, (anchor * strides).sum(axis=1)))
    return strided_copy(shapes, *sides)
