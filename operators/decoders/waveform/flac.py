"""Decoding any run of a FLAC stream's frames (RFC 9639).

A *plane* holds one subframe, that is one channel of a FLAC frame, as int32. A *strip* is `LANES`
planes. FLAC frames are read until their subframes fill a strip. Its planes are then predicted
together, each in one lane of the vectors, and written out one FLAC frame after the other.
"""

import numpy as np

from dalilite._jit import (
    LANES,
    JobRecord,
    Pointer,
    Ptr,
    Record,
    Thread,
    Value,
    align_up,
    fragment,
    inlined,
    linked_kernel,
    pool_kernel,
)
from dalilite._jit.machine import clear, local, pointer, record_at, take_scratch
from dalilite._jit.vector import any_set, where, zeros

from .emit import Output, emit
from .flac_search import NOT_FOUND, locate
from .frames import LEFT_SIDE, MID_SIDE, SIDE_RIGHT, crc16, frame_header, longest_frame
from .prediction import PREDICTOR_WORDS, TILE, WASTED_BITS, predict
from .reader import BUFFER_BYTES, bytes_at, close_reader, new_reader, open_reader
from .record import DECLINED, DECODING_FIELDS, recording_at
from .subframes import INVALID, Bits, read_subframe

_BLOCK = np.dtype([("first", "i8"), ("count", "i8"), ("assignment", "i8"), ("size", "i8")])
"""What is kept of a FLAC frame until its strip is predicted. `size` is in bytes, or `INVALID`."""

_BLOCK_BYTES = _BLOCK.itemsize
_STRIP_BLOCK_BYTES = LANES * _BLOCK_BYTES
_block_at = record_at(_BLOCK)

_FOOTER_BYTES = 2
_LINE_WORDS = 16


@inlined
def _plane_stride(stream: Record) -> int:
    # Whole tiles, and a cache line more, so that a strip's planes do not compete for one cache set.
    return align_up(stream.max_block, TILE) + _LINE_WORDS


@inlined
def scratch_bytes(stream: Record) -> int:
    """What `decode` takes."""
    return BUFFER_BYTES * stream.is_on_disk + 4 * LANES * _plane_stride(stream) + 64


@linked_kernel
def _read_frame(
    stream: Record, bits: Bits, planes: Ptr, stride: int, predictors: Ptr, block: Record
) -> None:
    """Read a FLAC frame into `block`, and into a plane and a predictor's lane for each channel."""
    block.size = INVALID
    data, available = bits
    header_size, block.first, block.count, block.assignment = frame_header(stream, data, available)
    if not header_size:
        return
    position = 8 * header_size
    for channel in range(stream.channels):
        # The difference of two channels takes one bit more (4.2).
        side_channel = 0 if block.assignment == SIDE_RIGHT else 1
        is_side = block.assignment >= LEFT_SIDE and channel == side_channel
        plane = planes + channel * stride
        depth = stream.bits + is_side
        position = read_subframe(bits, position, plane, block.count, depth, predictors + channel)
        if not 0 <= position <= 8 * (available - _FOOTER_BYTES):
            return
    # Zeros fill the last byte, and the checksum follows (9.3).
    padding_bits = -position % 8
    body_size = (position + padding_bits) // 8
    padding = data[body_size - 1] & ((1 << padding_bits) - 1)
    if padding == 0 and crc16(data, body_size + _FOOTER_BYTES) == 0:
        block.size = body_size + _FOOTER_BYTES


@fragment
def _restore_wasted_bits(values: Pointer, wasted_bits: Value) -> None:
    values.store(values.load(LANES) << wasted_bits)


@fragment
def _undo_stereo(first: Pointer, second: Pointer, assignment: Value) -> None:
    """Turn two coded channels into left and right (4.2)."""
    a, b = first.load(LANES), second.load(LANES)
    is_mid_side = assignment.equals(MID_SIDE)
    doubled_mid = (a << 1) | (b & 1)  # The mid channel lacks its last bit, which the side's tells.
    left = where(assignment.equals(SIDE_RIGHT), a + b, a)
    right = where(assignment.equals(LEFT_SIDE), a - b, b)
    first.store(where(is_mid_side, (doubled_mid + b) >> 1, left))
    second.store(where(is_mid_side, (doubled_mid - b) >> 1, right))


@fragment
def _excess_bits(plane: Pointer, depth: Value) -> Value:
    """Not zero for the values that do not fit `depth` bits."""
    values = plane.load(LANES)
    return values ^ ((values << (32 - depth)) >> (32 - depth))


@linked_kernel
def _finish_block(stream: Record, planes: Ptr, stride: int, predictors: Ptr, block: Record) -> None:
    """Undo a predicted block's wasted bits and stereo coding. It is invalid if values overflow."""
    count = block.count
    for channel in range(stream.channels):
        plane = planes + channel * stride
        clear(plane + count, LANES)  # The last vector reaches past the block.
        wasted_bits = predictors[WASTED_BITS + channel]
        if wasted_bits:
            for index in range(0, count, LANES):
                _restore_wasted_bits(plane + index, wasted_bits)
    assignment = block.assignment
    if assignment >= LEFT_SIDE:
        for index in range(0, count, LANES):
            _undo_stereo(planes + index, planes + stride + index, assignment)
    excess, depth = zeros(np.int32, LANES), stream.bits
    for channel in range(stream.channels):
        for index in range(0, count, LANES):
            excess |= _excess_bits(planes + channel * stride + index, depth)
    if any_set(excess):
        block.size = INVALID


@pool_kernel(*DECODING_FIELDS)
def decode(job: JobRecord, thread: Thread, variant: Output) -> int:
    """Decline unless all FLAC frames are valid and in order. The job must lie within the stream."""
    if job.start == job.stop:
        return 0
    stream = recording_at(job.recording)
    reader = new_reader()
    free = open_reader(reader, stream, thread.scratch)
    channels = stream.channels
    target_channels = 1 if job.downmix else channels
    stride = _plane_stride(stream)
    planes, _ = take_scratch(free, np.int32, LANES * stride)
    predictors = local(np.int32, PREDICTOR_WORDS)
    blocks = local(np.uint8, _STRIP_BLOCK_BYTES)
    longest = min(longest_frame(stream), reader.capacity)
    deepest = stream.bits + 1 if channels == 2 else stream.bits  # A side channel's.
    bytes_per_frame = (stream.end - stream.start) / stream.frames

    position, next_frame = NOT_FOUND, 0
    if reader.size == stream.size:  # Otherwise the file has changed since its header was read.
        # Jobs overlap by one frame, so that no damage can hide between two of them.
        position, next_frame = locate(reader, stream, max(job.start - 1, 0))
    is_valid = position != NOT_FOUND
    while is_valid and next_frame < job.stop:
        clear(predictors, PREDICTOR_WORDS)
        # Fill a strip. `lanes` counts the planes that are taken.
        lanes = longest_block = 0
        while is_valid and next_frame < job.stop and lanes + channels <= LANES:
            reader.ahead = int((job.stop - next_frame) * bytes_per_frame)
            data = bytes_at(reader, position, min(longest, stream.end - position))
            bits = data, min(reader.window_stop, stream.end) - position
            block = _block_at(blocks + lanes * _BLOCK_BYTES)
            own_planes = planes + lanes * stride
            _read_frame(stream, bits, own_planes, stride, predictors + lanes, block)
            is_valid = block.size != INVALID and block.first == next_frame
            position += block.size
            next_frame += block.count
            lanes += channels
            longest_block = max(longest_block, block.count)
        if not is_valid:
            break

        predict(planes, stride, longest_block, predictors, deepest)

        for lane in range(0, lanes, channels):
            block = _block_at(blocks + lane * _BLOCK_BYTES)
            own_planes = planes + lane * stride
            _finish_block(stream, own_planes, stride, predictors + lane, block)
            is_valid &= block.size != INVALID
            # Write the block's frames that lie in the job. One that ends at `job.start` has none.
            start = max(block.first, job.start)
            count = min(block.first + block.count, job.stop) - start
            target = (
                pointer(job.target, variant.target) + (start - job.target_first) * target_channels
            )
            wanted = own_planes + (start - block.first)
            emit(target, wanted, stride, count, channels, stream.bits, job.downmix)
    was_read = close_reader(reader)
    return 0 if is_valid and was_read else DECLINED
