"""Parsing the metadata of a FLAC stream (RFC 9639, section 8)."""

import numpy as np

from dalilite._jit import JobRecord, Record, Thread, inlined, kernel, pool_kernel

from .flac import scratch_bytes
from .flac_search import UNCHECKED, is_regular
from .integers import big, uint32
from .reader import bytes_at, close_reader, new_reader, open_reader
from .record import FIELDS, FLAC, OTHER, conclude
from .streams import ID3_HEADER_BYTES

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

_ID3V2, _ID3V1 = map(int.from_bytes, [b"ID3", b"TAG"])
_ID3V1_BYTES = 128

_BIG_ENDIAN, _LITTLE_ENDIAN = np.True_, np.False_


@kernel
def _uint32_at(reader: Record, position: int, is_big_endian: bool) -> int:
    """All ones if it lies past the reader's end."""
    if position + 4 > reader.size:
        return 0xFFFFFFFF
    return uint32(bytes_at(reader, position, np.int64(4)), is_big_endian)


@inlined
def _is_harmless(reader: Record, block_type: int, start: int, end: int) -> bool:
    """Whether libFLAC is sure to accept a metadata block, whose content we have no use for."""
    if block_type == _COMMENTS:  # 8.6: the vendor's name, a count, and as many strings.
        position = start + 4 + _uint32_at(reader, start, _LITTLE_ENDIAN)
        count = _uint32_at(reader, position, _LITTLE_ENDIAN)
        position += 4
        while count and position < end:
            position += 4 + _uint32_at(reader, position, _LITTLE_ENDIAN)
            count -= 1
        return count == 0 and position == end
    if block_type == _PICTURE:  # 8.8: a type, two strings, four numbers, and the image.
        position = start + 4
        for numbers_after in 0, 4, 0:
            position += 4 + _uint32_at(reader, position, _BIG_ENDIAN) + 4 * numbers_after
        return position == end
    if block_type == _SEEK_TABLE:
        return (end - start) % _SEEK_POINT_BYTES == 0
    return block_type == _PADDING


@inlined
def _read_metadata(reader: Record, recording: Record) -> int:
    """Returns the file's kind."""
    start = 0
    if reader.size < ID3_HEADER_BYTES:
        return OTHER
    id3 = bytes_at(reader, np.int64(0), np.int64(ID3_HEADER_BYTES))
    if big(id3, 3) == _ID3V2:  # Its size has seven bits in each byte.
        start = ID3_HEADER_BYTES + ((id3[6] << 21) | (id3[7] << 14) | (id3[8] << 7) | id3[9])
    position = start + _MARKER_BYTES + _BLOCK_HEADER_BYTES + _STREAMINFO_BYTES
    if position > reader.size:
        return OTHER
    marker = bytes_at(reader, np.int64(start), position - start)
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
        flag_and_type, size = divmod(_uint32_at(reader, position, _BIG_ENDIAN), 1 << 24)
        body = position + _BLOCK_HEADER_BYTES
        position = body + size
        if position > reader.size:
            recording.least_bytes = reader.size + 1
            return OTHER
        is_last = flag_and_type & _IS_LAST
        is_ours &= _is_harmless(reader, flag_and_type & ~_IS_LAST, body, position)

    recording.start = position
    recording.end = reader.size
    recording.rate_code = (_uint32_at(reader, position, _BIG_ENDIAN) >> 8) & 0xF
    tag = reader.size - _ID3V1_BYTES
    if tag >= position and _uint32_at(reader, tag, _BIG_ENDIAN) >> 8 == _ID3V1:
        recording.end = tag
    return FLAC if is_ours else OTHER


@pool_kernel(*FIELDS)
def read_flac_header(recording: JobRecord, thread: Thread, variant: None) -> int:
    """Fill in a record, if its file is FLAC. One on disk takes `reader.BUFFER_BYTES` of scratch."""
    reader = new_reader()
    open_reader(reader, recording, thread.scratch)
    if recording.is_on_disk:
        recording.size = reader.size
    kind = _read_metadata(reader, recording)
    if kind == FLAC and recording.scrutiny != UNCHECKED:
        recording.is_irregular = not is_regular(reader, recording)
    recording.scratch = scratch_bytes(recording)
    conclude(recording, kind if close_reader(reader) else OTHER)
    return 0
