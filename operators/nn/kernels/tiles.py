"""Cutting a whole batch into tiles, each of which is one job for the pool."""

import math
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.memory import address_of
from dalilite._engine.pool.kernel_call import KernelCall
from dalilite._engine.pool.work import KernelWork, in_sequence
from dalilite._engine.stages.context import Resources
from dalilite._jit import LANES, PoolKernel, inlined

Four = tuple[int, int, int, int]
"""A number for each of images, rows, columns and channels."""

FOUR = ("i8", 4)
TILING = np.dtype([("whole", *FOUR), ("tile", *FOUR)])
"""A box of extents `whole`, cut into boxes of extents `tile`."""


class Vectors(NamedTuple):
    """The form of a kernel that depends on nothing but the type."""

    dtype: np.dtype[Any]
    lanes: int

    @classmethod
    def of(cls, dtype: np.dtype[Any]) -> "Vectors":
        """Vectors of one register."""
        return cls(dtype, LANES * 4 // dtype.itemsize)


def parts_of(total: int, size: int) -> int:
    """How many parts of `size` cover `total`."""
    return -(-total // size)


def evened(total: int, size: int, unit: int = 1) -> int:
    """The least multiple of `unit` that covers `total` in as many parts as about `size` does."""
    units = parts_of(max(total, 1), unit)
    return parts_of(units, parts_of(units, max(size // unit, 1))) * unit


def count_tiles(whole: Sequence[int], tile: Sequence[int]) -> int:
    """How many tiles cover a box."""
    return math.prod(map(parts_of, whole, tile))


def tile_of(whole: Sequence[int], pixels: int, least_rows: int = 1) -> tuple[int, int, int]:
    """About `pixels` of a batch: some images, or else some rows, or else a part of those."""
    images, rows, columns = whole
    if pixels >= rows * columns:
        return evened(images, pixels // (rows * columns)), rows, columns
    if pixels >= columns * least_rows:
        return 1, evened(rows, pixels // columns), columns
    height = evened(rows, least_rows)
    return 1, height, evened(columns, pixels // height)


def share(
    whole: Four,
    pixels: int,
    channels: int,
    units: tuple[int, int],
    threads: int,
    by_channels: bool,
    fewest: int = 12,
) -> Four:
    """A tile of about so many pixels and channels, or a smaller one that keeps all threads busy.

    Args:
        units: The fewest rows that a tile should have, and what its channels are a multiple of.
        by_channels: Whether to cut the channels before the pixels.
    """
    least_rows, unit = units
    while True:
        tile = (*tile_of(whole[:3], pixels, least_rows), evened(whole[3], channels, unit))
        count, pixels, channels = count_tiles(whole, tile), math.prod(tile[:3]), tile[3]
        busy = math.prod(whole) / (math.prod(tile) * parts_of(count, threads) * threads)
        enough = count >= 8 * threads or busy > 0.9
        can_cut_pixels = pixels >= 2 * max(fewest, least_rows**2)
        if threads == 1 or enough or not (can_cut_pixels or channels > unit):
            return tile
        if channels > unit and (by_channels or not can_cut_pixels):
            channels = parts_of(channels, 2 * unit) * unit
        else:
            pixels = parts_of(pixels, 2)


@inlined
def four(values: Any) -> Four:
    """A field of four numbers, in registers."""
    return values[0], values[1], values[2], values[3]


@inlined
def dot(left: Four, right: Four) -> int:
    """An offset, from a position and strides."""
    return left[0] * right[0] + left[1] * right[1] + left[2] * right[2] + left[3] * right[3]


@inlined
def _part(index: int, whole: int, tile: int) -> tuple[int, int, int]:
    rest, number = divmod(index, -(-whole // tile))
    return rest, number * tile, min(tile, whole - number * tile)


@inlined
def tile_at(tiling: Any, index: int) -> tuple[Four, Four]:
    """The corner and the extents of a `TILING`'s tile."""
    whole, tile = four(tiling.whole), four(tiling.tile)
    index, channel, channels = _part(index, whole[3], tile[3])
    index, left, columns = _part(index, whole[2], tile[2])
    index, top, rows = _part(index, whole[1], tile[1])
    index, image, images = _part(index, whole[0], tile[0])
    return (image, top, left, channel), (images, rows, columns, channels)


class Launch:
    """Work on a whole batch, planned once for its shape. All jobs share one record.

    Args:
        count: The number of jobs. Each finds its own as `worker.row`.
        nanoseconds: A rough guess at their time on one thread.
        fields: What depends only on the shape. An array stands for its address.
    """

    def __init__(
        self,
        kernel: PoolKernel,
        variant: Hashable,
        *,
        count: int,
        nanoseconds: float,
        scratch: int = 0,
        **fields: Any,
    ) -> None:
        job = np.zeros(1, kernel.fields)
        for name, value in fields.items():
            job[name] = address_of(value) if isinstance(value, np.ndarray) else value
        self._kernel, self._form, self._job = kernel, variant, job.tobytes()
        self._arrays = [value for value in fields.values() if isinstance(value, np.ndarray)]
        self._cost, self._nanoseconds, self._scratch = in_sequence(count), nanoseconds, scratch

    def on(self, **fields: Array | float | None) -> KernelWork:
        """The work on some arrays."""
        job = np.frombuffer(bytearray(self._job), self._kernel.fields)
        record = job[0]
        for name, value in fields.items():
            if value is not None:
                record[name] = address_of(value) if isinstance(value, np.ndarray) else value
        holds = *self._arrays, *fields.values()
        call = KernelCall(self._kernel, job, self._form, self._scratch, holds)
        return KernelWork(call, cost=self._cost, nanoseconds=self._nanoseconds)


def allocate(resources: Resources, shape: Sequence[int], dtype: np.dtype[Any]) -> Array:
    """An uninitialized, aligned array from recycled memory."""
    return resources.memory.take(math.prod(shape) * dtype.itemsize).view(dtype).reshape(shape)
