"""Parsing the metadata of a FLAC stream (RFC 9639, section 8)."""

import numpy as np

from dalilite._jit import Record, inlined, kernel

from ..bits import big, number
from .reader import bytes_at
from .record import FLAC, OTHER

LENGTH_OFFSET = 21
"""From a stream's marker to the five bytes whose last `LENGTH_BITS` are its length."""
LENGTH_BITS = 36

_MARKER = int.from_bytes(b"fLaC")
_MARKER_BYTES = 4
_BLOCK_HEADER_BYTES = 4
_STREAMINFO_BYTES = 34
_PADDING, _SEEK_TABLE, _COMMENTS, _PICTURE = 1, 3, 4, 6
_SEEK_POINT_BYTES = 18
_IS_LAST = 0x80

_ID3V1 = int.from_bytes(b"TAG")
_ID3V1_BYTES = 128
_AHEAD = 1024


@kernel
def _number_at(reader: Record, position: int, size: int, is_big_endian: bool) -> int:
    return number(bytes_at(reader, position, size, _AHEAD), size, is_big_endian)


@inlined
def _big_at(reader: Record, position: int, size: int) -> int:
    # Without the casts, Numba would compile the function again for each constant argument.
    return _number_at(reader, position, np.int64(size), np.bool_(True))


@inlined
def _after_string(reader: Record, position: int, end: int, is_big_endian: bool) -> int:
    """Pass over a 32-bit size and that many bytes. Past `end` if they do not fit before it."""
    if position + 4 > end:
        return end + 1
    return position + 4 + _number_at(reader, position, np.int64(4), np.bool_(is_big_endian))


@inlined
def _is_harmless(reader: Record, block_type: int, start: int, end: int) -> bool:
    """Whether libFLAC is sure to accept a metadata block, whose content we have no use for."""
    if block_type == _COMMENTS:  # 8.6: the vendor's name, a count, and as many strings.
        count_field = _after_string(reader, start, end, False)
        if count_field + 4 > end:
            return False
        count = _number_at(reader, count_field, np.int64(4), np.bool_(False))
        position = count_field + 4
        while count and position < end:
            position = _after_string(reader, position, end, False)
            count -= 1
        return count == 0 and position == end
    if block_type == _PICTURE:  # 8.8: a type, two strings, four numbers, and the image.
        description = _after_string(reader, start + 4, end, True)
        image = _after_string(reader, description, end, True) + 16
        return _after_string(reader, image, end, True) == end
    if block_type == _SEEK_TABLE:
        return (end - start) % _SEEK_POINT_BYTES == 0
    return block_type == _PADDING


@inlined
def read_flac_header(reader: Record, recording: Record, start: int) -> int:
    """Fill in the record of a FLAC stream, if one begins at byte `start`, and return its kind."""
    position = start + _MARKER_BYTES + _BLOCK_HEADER_BYTES + _STREAMINFO_BYTES
    if position > reader.size:
        return OTHER
    marker = bytes_at(reader, start, position - start, _AHEAD)
    block_header = marker + _MARKER_BYTES
    is_streaminfo = (
        block_header[0] & ~_IS_LAST == 0 and big(block_header + 1, 3) == _STREAMINFO_BYTES
    )
    if big(marker, 4) != _MARKER or not is_streaminfo:
        return OTHER
    is_last = block_header[0] & _IS_LAST

    streaminfo = block_header + _BLOCK_HEADER_BYTES  # 8.2.
    recording.max_block = big(streaminfo + 2, 2)
    recording.has_fixed_blocks = big(streaminfo, 2) == recording.max_block
    packed = big(streaminfo + 10, 4)  # 20 bits of rate, 3 of channels and 5 of depth.
    recording.rate = packed >> 12
    recording.channels = ((packed >> 9) & 0x7) + 1
    recording.bits = ((packed >> 4) & 0x1F) + 1
    recording.frames = big(marker + LENGTH_OFFSET, 5) % 2**LENGTH_BITS
    is_ours = recording.rate > 0 and recording.max_block >= 16 and 4 <= recording.bits <= 24

    while not is_last:  # 8.1.
        body = position + _BLOCK_HEADER_BYTES
        flag_and_type = 0
        if body <= reader.size:
            flag_and_type, size = divmod(_big_at(reader, position, _BLOCK_HEADER_BYTES), 1 << 24)
            position = body + size
        if max(body, position) > reader.size:
            recording.least_bytes = reader.size + 1
            return OTHER
        is_last = flag_and_type & _IS_LAST
        is_ours &= _is_harmless(reader, flag_and_type & ~_IS_LAST, body, position)

    recording.start = position
    recording.end = reader.size
    if position + 3 <= reader.size:
        recording.rate_code = _big_at(reader, position + 2, 1) & 0xF
    tag = reader.size - _ID3V1_BYTES
    if tag >= position and _big_at(reader, tag, 3) == _ID3V1:
        recording.end = tag
    return FLAC if is_ours else OTHER
