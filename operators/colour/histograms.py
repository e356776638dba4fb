"""`fn.equalize` and `clahe`, which give OpenCV's results."""

from typing import Any, Literal

import numpy as np

from dalilite._engine.batches.batch import Batch
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.pool.kernel_call import KernelCall
from dalilite._engine.stages.arguments import layout_of, require_type
from dalilite._engine.stages.context import OpContext
from dalilite._engine.stages.fusion import Staged
from dalilite._engine.stages.handover import resolve
from dalilite._jit import ADDRESS, inlined, kernel, pool_kernel
from dalilite._jit.machine import clear, local, pointer, take_scratch

from ..tensor.frames import planewise
from ..tensor.kernels.window import REFLECT_101, locate
from . import lab

_BINS = 256
_COPIES = 4
"""Histograms that neighbours count into in turns, so that equal values need not wait."""

_COUNTERS = _COPIES * _BINS
_RUN = 1 << 13
"""Pixels whose channels are all done while they are in the cache."""

_IMAGE = [("source", ADDRESS), ("target", ADDRESS)]
_IMAGE += [(name, np.dtype("i8")) for name in ("height", "width", "channels")]


@kernel
def _count(counts: Any, source: Any, count: int, step: int) -> None:
    for _ in range(count // _COPIES):
        for copy in range(_COPIES):
            counts[copy * _BINS + source[copy * step]] += 1
        source += _COPIES * step
    for index in range(count % _COPIES):
        counts[source[index * step]] += 1


@inlined
def _add_copies(counts: Any) -> None:
    for copy in range(1, _COPIES):
        for value in range(_BINS):
            counts[value] += counts[copy * _BINS + value]


@inlined
def _byte(value: float) -> int:
    return int(min(np.rint(value), np.float32(255)))


@pool_kernel(*_IMAGE)
def _equalize(job: Any, thread: Any, variant: None) -> int:
    source = pointer(resolve(job.source, thread), np.uint8)
    target = pointer(resolve(job.target, thread), np.uint8)
    pixels, channels = job.height * job.width, job.channels
    counts, free = take_scratch(thread.scratch, np.int64, _COUNTERS * channels)
    tables, _ = take_scratch(free, np.uint8, _BINS * channels)
    clear(counts, _COUNTERS * channels)
    for start in range(0, pixels, _RUN):
        for channel in range(channels):
            run = source + start * channels + channel
            _count(counts + channel * _COUNTERS, run, min(_RUN, pixels - start), channels)
    for channel in range(channels):
        own, darkest, total = counts + channel * _COUNTERS, 0, 0
        _add_copies(own)
        for value in range(_BINS):
            total += own[value]
            darkest = darkest if darkest else total
            level = np.float32(total - darkest) * (np.float32(255) / np.float32(pixels - darkest))
            tables[channel * _BINS + value] = _byte(level) if darkest < pixels else value
    for start in range(0, pixels, _RUN):
        for channel in range(channels):
            table, at = tables + channel * _BINS, start * channels + channel
            for _ in range(min(_RUN, pixels - start)):
                target[at] = table[source[at]]
                at += channels
    return 0


@inlined
def _clip(counts: Any, limit: int) -> None:
    """Spread what lies above `limit` evenly over all bins."""
    excess = 0
    for value in range(_BINS):
        excess += max(counts[value] - limit, 0)
        counts[value] = min(counts[value], limit)
    share, rest = divmod(excess, _BINS)
    for value in range(_BINS):
        counts[value] += share
    for index in range(rest):
        counts[index * (_BINS // rest)] += 1


@inlined
def _neighbours(place: int, size: int, tiles: int) -> tuple[int, int, Any]:
    """The two tiles whose centres a pixel lies between, and the second one's share."""
    position = np.float32(place) * (np.float32(1) / np.float32(size)) - np.float32(0.5)
    first = int(np.floor(position))
    return min(max(first, 0), tiles - 1), min(first + 1, tiles - 1), position - np.float32(first)


@pool_kernel(*_IMAGE, across="i8", down="i8", limit="f8", equalized="i8")
def _equalize_tiles(job: Any, thread: Any, variant: None) -> int:
    # Channels from `equalized` on are copied.
    height, width, step, across, down = job.height, job.width, job.channels, job.across, job.down
    if height * width == 0:
        return 0
    # Unless the tiles divide both sides, both are mirrored outward by up to one pixel a tile.
    extra = int(height % down + width % across > 0)
    tall, wide = height // down + extra, width // across + extra
    tables, free = take_scratch(thread.scratch, np.float32, across * down * _BINS)
    sides, free = take_scratch(free, np.int32, 2 * width)
    shares, free = take_scratch(free, np.float32, width)
    counts = local(np.int64, _COUNTERS)
    for x in range(width):
        left, right, shares[x] = _neighbours(x, wide, across)
        sides[2 * x], sides[2 * x + 1] = left * _BINS, right * _BINS
    for channel in range(step):
        source = pointer(resolve(job.source, thread), np.uint8) + channel
        target = pointer(resolve(job.target, thread), np.uint8) + channel
        if channel >= job.equalized:
            for at in range(height * width):
                target[at * step] = source[at * step]
            continue
        for tile in range(across * down):
            top, left, total = tile // across * tall, tile % across * wide, 0
            clear(counts, _COUNTERS)
            for y in range(top, top + tall):
                row = source + locate(y, height, REFLECT_101) * width * step
                _count(counts, row + left * step, max(min(wide, width - left), 0), step)
                for x in range(max(left, width), left + wide):
                    counts[row[locate(x, width, REFLECT_101) * step]] += 1
            _add_copies(counts)
            if job.limit > 0:
                _clip(counts, max(int(min(job.limit, _BINS) * (tall * wide) / _BINS), 1))
            scale = np.float32(255) / np.float32(tall * wide)
            for value in range(_BINS):
                total += counts[value]
                tables[tile * _BINS + value] = _byte(np.float32(total) * scale)
        for y in range(height):
            first, second, lower = _neighbours(y, tall, down)
            above, below = tables + first * across * _BINS, tables + second * across * _BINS
            for x in range(width):
                value, share, one = source[x * step], shares[x], np.float32(1)
                left, right = sides[2 * x] + value, sides[2 * x + 1] + value
                high = above[left] * (one - share) + above[right] * share
                low = below[left] * (one - share) + below[right] * share
                target[x * step] = _byte(high * (one - lower) + low * lower)
            source, target = source + width * step, target + width * step
    return 0


def _planned(
    context: OpContext, images: Batch | Staged, kernel: Any, scratch: int, **job: Any
) -> Staged:
    output = Staged(context, images, images.shapes, images.dtype, images.layout)
    jobs = kernel.jobs(
        len(context),
        source=images.addresses,
        target=output.addresses,
        height=images.shapes[:, 0],
        width=images.shapes[:, 1],
        channels=images.shapes[:, 2:].prod(axis=1),
        **job,
    )
    return output.written_by(KernelCall(kernel, jobs, scratch=scratch + 256, holds=(images,)))


def _channels(images: Batch | Staged) -> int:
    require_type(images, "uint8")
    layout_of(images, ["HW", "HWC"])
    return int(images.shapes[:, 2:].max(initial=1))


@operator
def equalize(images: DataNode, /) -> DataNode:
    """Spread the values of each channel of uint8 images, or frames, evenly from 0 to 255."""
    return node(_equalized, images, absorbs=(Staged,))


@planewise
def _equalized(context: OpContext, images: Batch | Staged) -> Staged:
    return _planned(context, images, _equalize, _channels(images) * (8 * _COUNTERS + _BINS))


@operator
def clahe(
    images: DataNode,
    /,
    *,
    tiles_x: int,
    tiles_y: int,
    clip_limit: float,
    luma_only: bool = True,
    bins: Literal[256] = 256,
) -> DataNode:
    """Equalize each tile with a limit on its contrast, and blend between neighbouring tiles.

    Args:
        images: uint8 images, grey or RGB.
        tiles_x: The number of tiles across, up to 256.
        tiles_y: Likewise, down.
        clip_limit: The most that a bin may hold, in multiples of the mean; 0 for no limit.
        luma_only: Whether RGB is equalized in the lightness of CIELAB, and not in each channel.
        bins: Of a histogram.
    """
    if not 0 < min(tiles_x, tiles_y) <= max(tiles_x, tiles_y) <= 256:
        raise ValueError(f"expected 1 to 256 tiles each way, got {tiles_x} and {tiles_y}")
    options = {"across": tiles_x, "down": tiles_y, "limit": clip_limit}
    return node(_tiled, images, absorbs=(Staged,), seed=None, luma_only=luma_only, **options)


@planewise
def _tiled(context: OpContext, images: Batch | Staged, *, luma_only: bool, **job: Any) -> Staged:
    channels = _channels(images)
    scratch = 4 * _BINS * job["across"] * job["down"] + 12 * images.shapes[:, 1].max(initial=0)
    if channels == 1 or not luma_only:
        return _planned(context, images, _equalize_tiles, scratch, equalized=channels, **job)
    lightness = lab.from_rgb(context, images)
    return lab.to_rgb(
        context, _planned(context, lightness, _equalize_tiles, scratch, equalized=1, **job)
    )
