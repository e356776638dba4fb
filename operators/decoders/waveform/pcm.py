"""Decoding little-endian PCM: the sound in a WAV file, or an array that was decoded before."""

from collections.abc import Callable

import numpy as np

from dalilite._jit import (
    LANES,
    BytePtr,
    FloatPtr,
    JobRecord,
    Pointer,
    Ptr,
    Thread,
    fragment,
    inlined,
    pool_kernel,
)
from dalilite._jit.machine import copy, pointer, take_scratch
from dalilite._jit.vector import deinterleave, shuffle

from .emit import Output, emit
from .reader import BUFFER_BYTES, bytes_at, close_reader, new_reader, open_reader
from .record import DECLINED, DECODING_FIELDS, recording_at

_TILE = 4096
"""How many values are widened to int32 at once."""

SCRATCH_BYTES = BUFFER_BYTES + 2 * 4 * (_TILE + 2 * LANES) + 128


@fragment
def _widen(target: Pointer, source: Pointer, value_bytes: int, lanes: int) -> None:
    if value_bytes == 3:
        # Each value goes to the top of an int32, and the shift down extends its sign.
        spread = [3 * index + max(byte - 1, 0) for index in range(lanes) for byte in range(4)]
        target.store(shuffle([source.load(3 * lanes)], spread).view(np.int32) >> 8)
    elif value_bytes == 1:  # Only 8-bit values are unsigned.
        target.store(source.load(lanes).astype(np.int32) - 128)
    else:
        target.store(source.view(f"i{value_bytes}").load(lanes).astype(np.int32))


def _widener(lanes: int) -> Callable[..., None]:
    def widen(target: Ptr, source: BytePtr, value_bytes: int, start: int, stop: int) -> None:
        for index in range(start, stop, lanes):
            if value_bytes == 2:
                _widen(target + index, source + 2 * index, 2, lanes)
            elif value_bytes == 3:
                _widen(target + index, source + 3 * index, 3, lanes)
            elif value_bytes == 4:
                _widen(target + index, source + 4 * index, 4, lanes)
            else:
                _widen(target + index, source + index, 1, lanes)

    return inlined(widen, suffix=lanes)


_widen_vectors, _widen_singly = _widener(LANES), _widener(1)


@fragment
def _split_pair(left: Pointer, right: Pointer, source: Pointer) -> None:
    for target, channel in zip((left, right), deinterleave(source.load(2 * LANES), 2), strict=True):
        target.store(channel)


@inlined
def _split(planes: Ptr, stride: int, values: Ptr, count: int, channels: int) -> None:
    """Separate the channels of `count` frames. A pair is split in whole vectors."""
    if channels == 2:
        for index in range(0, count, LANES):
            _split_pair(planes + index, planes + stride + index, values + 2 * index)
    else:
        for channel in range(channels):
            for index in range(count):
                planes[channel * stride + index] = values[index * channels + channel]


@inlined
def _mix_floats(target: FloatPtr, values: FloatPtr, count: int, channels: int) -> None:
    if channels == 1:
        copy(target, values, count)
        return
    for index in range(count):
        total = values[index * channels]
        for channel in range(1, channels):
            total += values[index * channels + channel]
        target[index] = total / np.float32(channels)


@pool_kernel(*DECODING_FIELDS)
def decode(job: JobRecord, thread: Thread, variant: Output) -> int:
    """Floats go only to float32, and at most 255 channels are mixed down."""
    recording = recording_at(job.recording)
    reader = new_reader()
    free = open_reader(reader, recording, thread.scratch)
    if reader.size != recording.size:
        close_reader(reader)
        return DECLINED
    # Each result is the mean of `mixed` values. Unless that is more than 1, channels do not matter.
    mixed = recording.channels if job.downmix else 1
    results_per_frame = recording.channels // mixed
    value_bytes = recording.bits // 8
    result_bytes = mixed * value_bytes
    at_once = _TILE // mixed
    stride = at_once + LANES if mixed == 2 else at_once
    values, free = take_scratch(free, np.int32, _TILE + 2 * LANES)
    planes, free = take_scratch(free, np.int32, _TILE + 2 * LANES)

    stop = job.stop * results_per_frame
    for start in range(job.start * results_per_frame, stop, at_once):
        count = min(at_once, stop - start)
        offset = recording.start + start * result_bytes
        reader.ahead = (stop - start - count) * result_bytes
        data = bytes_at(reader, offset, count * result_bytes)
        target = pointer(job.target, variant.target) + (
            start - job.target_first * results_per_frame
        )
        if recording.is_float:
            _mix_floats(pointer(target, np.float32), pointer(data, np.float32), count, mixed)
            continue
        vectors_stop = count * mixed - count * mixed % LANES
        _widen_vectors(values, data, value_bytes, np.int64(0), vectors_stop)
        _widen_singly(values, data, value_bytes, vectors_stop, count * mixed)
        if mixed > 1:
            _split(planes, stride, values, count, mixed)
        source = planes if mixed > 1 else values
        emit(target, source, stride, count, mixed, recording.bits, job.downmix)
    return 0 if close_reader(reader) else DECLINED
