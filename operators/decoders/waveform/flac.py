"""Decoding FLAC.

Each value is predicted from those before it, which is slow one at a time. Subframes are
independent, though, so `LANES` of them are read first and then predicted together, as a strip.
"""

from typing import Any

import numpy as np

from dalilite._jit import ADDRESS, LANES, Pointer, Value, fragment, inlined, kernel, pool_kernel
from dalilite._jit.machine import clear, copy, local, pointer, record_at, take_scratch
from dalilite._jit.vector import any_set, load, where, zeros

from ...tensor.kernels.strips import transpose_square
from ..bits import big
from .emit import Output, emit
from .frames import LEFT_SIDE, MID_SIDE, SIDE_RIGHT, crc16, frame_header
from .header import read_header
from .subframes import COEFFICIENTS, MAX_ORDER, ORDER, PREDICTOR_WORDS, SHIFT, WASTED, read_subframe

DECLINED = 1
"""The status of `decode` for a stream that `flac_streams` must look into."""

_TILE = 128
_HISTORY_WORDS, _FRAME_WORDS = (MAX_ORDER + _TILE) * LANES, 3 * LANES
_MOST_GUESSES = 16
_header_at = record_at(read_header.fields)


@fragment
def _add_product(total: Value, coefficients: Pointer, past: Value) -> Value:
    return total + coefficients.load(LANES).astype(np.int64) * past.astype(np.int64)


@fragment
def _complete(place: Pointer, total: Value, predictors: Pointer, index: Value) -> Value:
    prediction = (total >> (predictors + SHIFT).load(LANES).astype(np.int64)).astype(np.int32)
    value = place.load(LANES) + where((predictors + ORDER).load(LANES) > index, 0, prediction)
    place.store(value)
    return value


@kernel
def _predict(rows: Any, stride: int, count: int, predictors: Any) -> None:
    """Turn the residuals in `LANES` rows into values, in place."""
    history, order = local(np.int32, _HISTORY_WORDS), 0
    current, latest = history + MAX_ORDER * LANES, zeros(np.int32, LANES)
    clear(history, MAX_ORDER * LANES)
    for lane in range(LANES):
        order = max(order, predictors[ORDER + lane])
    coefficients = predictors + COEFFICIENTS
    for start in range(0, count, _TILE):
        for column in range(0, _TILE, LANES):
            transpose_square(current + column * LANES, rows + start + column, stride, LANES)
        for index in range(_TILE):
            place, total = current + index * LANES, zeros(np.int64, LANES)
            for back in range(order - 1, 0, -1):
                past = load(place - (back + 1) * LANES, LANES)
                total = _add_product(total, coefficients + back * LANES, past)
            total = _add_product(total, coefficients, latest)
            latest = _complete(place, total, predictors, start + index)
        for column in range(0, _TILE, LANES):
            transpose_square(rows + start + column, current + column * LANES, LANES, stride)
        copy(history, history + _TILE * LANES, MAX_ORDER * LANES)


@fragment
def _restore_bits(row: Pointer, wasted: Value) -> None:
    row.store(row.load(LANES) << wasted)


@fragment
def _decorrelate(first: Pointer, second: Pointer, assignment: Value) -> None:
    a, b = first.load(LANES), second.load(LANES)
    doubled = a << 1 | b & 1
    is_mid = assignment.equals(MID_SIDE)
    first.store(where(is_mid, doubled + b >> 1, where(assignment.equals(SIDE_RIGHT), a + b, a)))
    second.store(where(is_mid, doubled - b >> 1, where(assignment.equals(LEFT_SIDE), a - b, b)))


@fragment
def _excess(row: Pointer, bits: Value) -> Value:
    values = row.load(LANES)
    return values ^ (values << 32 - bits >> 32 - bits)


@inlined
def _finish_frame(rows: Any, stride: int, frame: Any, lanes: Any, stream: Any) -> bool:
    """Undo a frame's wasted bits and its stereo coding. False if a value is out of range."""
    count, assignment, excess = frame[1], frame[2], zeros(np.int32, LANES)
    for channel in range(stream.channels):
        row, wasted = rows + channel * stride, lanes[WASTED + channel]
        clear(row + count, LANES)
        for index in range(0, count if wasted else 0, LANES):
            _restore_bits(row + index, wasted)
    for index in range(0, count if assignment >= LEFT_SIDE else 0, LANES):
        _decorrelate(rows + index, rows + stride + index, assignment)
    for channel in range(stream.channels):
        for index in range(0, count, LANES):
            excess |= _excess(rows + channel * stride + index, stream.bits)
    return not any_set(excess)


@kernel
def _read_frame(stream: Any, start: int, rows: Any, stride: int, frame: Any, lanes: Any) -> int:
    """Read the frame at byte `start`, and return the byte after it; 0 if it is not valid."""
    data = pointer(stream.source, np.uint8)
    body, frame[0], count, assignment = frame_header(stream, data, start)
    frame[1], frame[2], position = count, assignment, 8 * body
    for channel in range(stream.channels):
        # The difference of two channels takes one bit more.
        is_side = assignment >= LEFT_SIDE and channel == (assignment != SIDE_RIGHT)
        if 0 < position < 8 * stream.end:
            row, bits = rows + channel * stride, stream.bits + is_side
            position = read_subframe(
                (data, stream.end), position, row, count, bits, lanes + channel
            )
        else:
            return 0
    end = (position + 7) // 8 + 2
    if position < 0 or end > stream.end or big(data + end - 3, 1) & (1 << (-position & 7)) - 1:
        return 0
    return end if crc16(data + start, end - start) == 0 else 0


@pool_kernel(
    header=ADDRESS,
    target=ADDRESS,
    limit="i8",
    downmix="?",
    begin="i8",
    end="i8",
    first="i8",
    stop="i8",
)
def decode(job: Any, thread: Any, variant: Output) -> int:
    """Decode the FLAC frames that start between the bytes `begin` and `end`.

    `header` is the address of a `FLAC` job of `read_header`. Audio frames from `limit` on are not
    written. `begin` and `end` become the bytes that were really used, and `first` and `stop` the
    audio frames that they held, so that the caller can see whether the parts of a file join up.
    """
    stream, target = _header_at(job.header), pointer(job.target, variant.target)
    channels, stride = stream.channels, row_stride(stream.block)
    rows, _ = take_scratch(thread.scratch, np.int32, LANES * stride)
    predictors, frames = local(np.int32, PREDICTOR_WORDS), local(np.int64, _FRAME_WORDS)
    position, guesses = job.begin, 0
    while position > stream.start and not _read_frame(
        stream, position, rows, stride, frames, predictors
    ):
        guesses += frame_header(stream, pointer(stream.source, np.uint8), position)[0] > 0
        position += 1
        if position >= stream.end or guesses > _MOST_GUESSES:
            return DECLINED
    job.begin = position
    job.first = job.stop = frames[0] if position > stream.start else 0

    while position < job.end and job.stop < job.limit:
        clear(predictors, PREDICTOR_WORDS)
        used = longest = 0
        while (used + 1) * channels <= LANES and position < job.end and job.stop < job.limit:
            frame, lane = frames + 3 * used, used * channels
            position = _read_frame(
                stream, position, rows + lane * stride, stride, frame, predictors + lane
            )
            if not position or frame[0] != job.stop or job.stop + frame[1] > stream.frames:
                return DECLINED
            job.stop += frame[1]
            used, longest = used + 1, max(longest, frame[1])
        _predict(rows, stride, longest, predictors)
        for index in range(used):
            frame, lane = frames + 3 * index, index * channels
            if not _finish_frame(rows + lane * stride, stride, frame, predictors + lane, stream):
                return DECLINED
            place, count = (
                frame[0] * (1 if job.downmix else channels),
                min(frame[1], job.limit - frame[0]),
            )
            planes = rows + lane * stride, stride
            emit(target + place, planes, count, (channels, stream.bits), job.downmix, variant)
    job.end = position
    return 0


def _row_stride(block: int) -> int:
    # Whole tiles, and a cache line more, so that a strip's rows do not compete for one cache set.
    return (block + _TILE - 1 & -_TILE) + 16


row_stride = inlined(_row_stride)


def scratch_bytes(block: int) -> int:
    """The scratch that `decode` needs for blocks of up to this many frames."""
    return 4 * LANES * _row_stride(block) + 64
