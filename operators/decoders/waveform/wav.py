"""Decoding PCM."""

from typing import Any

import numpy as np

from dalilite._jit import ADDRESS, LANES, Pointer, fragment, inlined, pool_kernel
from dalilite._jit.machine import pointer, take_scratch
from dalilite._jit.vector import deinterleave, shuffle

from .emit import Output, emit

_TILE = 4096
SCRATCH_BYTES = 2 * 4 * (_TILE + 2 * LANES) + 128


@fragment
def _widen(target: Pointer, source: Pointer, size: int, lanes: int) -> None:
    if size == 3:
        spread = [3 * index + max(byte - 1, 0) for index in range(lanes) for byte in range(4)]
        target.store(shuffle([source.load(3 * lanes)], spread).view(np.int32) >> 8)
    elif size == 1:  # Only 8-bit values are unsigned.
        target.store(source.load(lanes).astype(np.int32) - 128)
    else:
        target.store(source.view(f"i{size}").load(lanes).astype(np.int32))


@fragment
def _split_pair(left: Pointer, right: Pointer, source: Pointer) -> None:
    for target, channel in zip((left, right), deinterleave(source.load(2 * LANES), 2), strict=True):
        target.store(channel)


def _widener(lanes: int) -> Any:
    def widen(target: Any, source: Any, size: int, start: int, stop: int) -> None:
        for index in range(start, stop, lanes):
            if size == 2:
                _widen(target + index, source + 2 * index, 2, lanes)
            elif size == 3:
                _widen(target + index, source + 3 * index, 3, lanes)
            elif size == 4:
                _widen(target + index, source + 4 * index, 4, lanes)
            else:
                _widen(target + index, source + index, 1, lanes)

    return inlined(widen, suffix=lanes)


_widen_vectors, _widen_singly = _widener(LANES), _widener(1)


@pool_kernel(source=ADDRESS, target=ADDRESS, frames="i8", channels="i8", bits="i8", downmix="?")
def decode(job: Any, thread: Any, variant: Output) -> int:
    """Decode `frames` frames of at most 255 channels, which start at `source`."""
    source, target = pointer(job.source, np.uint8), pointer(job.target, variant.target)
    # Unless channels are mixed, they are just one longer run of values.
    channels = job.channels if job.downmix else 1
    total, size, at_once = job.frames * job.channels // channels, job.bits // 8, _TILE // channels
    values, free = take_scratch(thread.scratch, np.int32, _TILE + 2 * LANES)
    rows, stride = take_scratch(free, np.int32, 0)[0], at_once + LANES * (channels == 2)
    for start in range(0, total, at_once):
        count, data = min(at_once, total - start), source + start * channels * size
        whole = count * channels & -LANES
        _widen_vectors(values, data, size, np.int64(0), whole)
        _widen_singly(values, data, size, whole, count * channels)
        for index in range(0, count if channels == 2 else 0, LANES):
            _split_pair(rows + index, rows + stride + index, values + 2 * index)
        for channel in range(channels if channels > 2 else 0):
            for index in range(count):
                rows[channel * stride + index] = values[index * channels + channel]
        planes = rows if channels > 1 else values, stride
        emit(target + start, planes, count, (channels, job.bits), job.downmix, variant)
    return 0
