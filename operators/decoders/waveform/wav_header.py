"""Parsing the chunks of a WAV file: RIFF, its big-endian twin RIFX, or RF64 (EBU Tech 3306)."""

import numpy as np

from dalilite._jit import BytePtr, JobRecord, Record, Thread, inlined, kernel, pool_kernel

from .integers import big, little, uint32
from .reader import bytes_at, close_reader, new_reader, open_reader
from .record import FIELDS, OTHER, PCM, conclude

MPEG_TAGS = 0x50, 0x55
"""The format tags of WAV files that hold MPEG frames."""

_RIFF_HEADER_BYTES = np.int64(12)
_CHUNK_HEADER_BYTES = np.int64(8)
_LONGEST_FORMAT = 40

_RIFF, _RIFX, _RF64, _WAVE = map(int.from_bytes, [b"RIFF", b"RIFX", b"RF64", b"WAVE"])
_FORMAT, _DATA, _LONG_SIZES, _PEAK = map(int.from_bytes, [b"fmt ", b"data", b"ds64", b"PEAK"])
_LEFT_TO_LIBSNDFILE = _DATA, _RIFF, _RIFX, *map(int.from_bytes, [b"cue ", b"smpl", b"acid"])
"""Chunks that mean a joined file, or for whose content libsndfile refuses some files."""

_INTEGERS, _FLOATS, _EXTENSIBLE = 1, 3, 0xFFFE
_GUID_MIDDLE, _GUID_END = 0x000000001000_80, 0x0000AA00389B71
"""In an extensible format, the GUID of a standard codec is its tag, and then these 14 bytes."""


def is_placeholder(size: int) -> bool:
    """Whether a 32-bit size is what a writer that cannot seek back leaves for "to the end"."""
    # sox leaves the first in AIFF files. The others are 2**31 or 2**32, less room for a header.
    is_from_sox = 0x7EFF0000 <= size <= 0x7F000008
    return is_from_sox or 0x7FFF0000 <= size <= 0x80000000 or 0xFFFF0000 <= size <= 0xFFFFFFFF


_is_placeholder = inlined(is_placeholder)


@kernel
def _is_chunk(reader: Record, position: int, is_big_endian: bool) -> bool:
    """Whether a printable name is at `position`, and a size that the reader has all bytes of."""
    if position + _CHUNK_HEADER_BYTES > reader.size:
        return False
    chunk = bytes_at(reader, position, _CHUNK_HEADER_BYTES)
    for index in range(4):
        if not 32 <= chunk[index] < 127:
            return False
    return position + _CHUNK_HEADER_BYTES + uint32(chunk + 4, is_big_endian) <= reader.size


@inlined
def _read_format(recording: Record, body: BytePtr, size: int) -> bool:
    """Read a little-endian ``fmt`` chunk. False unless it is integer or float32 PCM."""
    if size < 16:
        return False
    recording.tag = little(body, 2)
    recording.channels = little(body + 2, 2)
    recording.rate = little(body + 4, 4)
    frame_bytes = little(body + 12, 2)
    recording.bits = little(body + 14, 2)
    if recording.tag == _EXTENSIBLE and size >= _LONGEST_FORMAT and little(body + 16, 2) >= 22:
        is_standard = big(body + 26, 7) == _GUID_MIDDLE and big(body + 33, 7) == _GUID_END
        recording.tag = little(body + 24, 2) if is_standard else 0
    recording.is_float = recording.tag == _FLOATS and recording.bits == 32
    is_integer = recording.tag == _INTEGERS and recording.bits in (8, 16, 24, 32)
    is_sensible = 1 <= recording.channels <= 255 and 0 < recording.rate < 2**31
    is_packed = 8 * frame_bytes == recording.channels * recording.bits
    return (is_integer or recording.is_float != 0) and is_sensible and is_packed


@inlined
def _counts_header(recording: Record, data_size: int, riff_size: int) -> bool:
    """Whether a data size that reaches past the end only counts some of the header too.

    A cut leaves the RIFF size too large as well. Some of these writers count its own 8 bytes in it.
    """
    is_riff_right = riff_size == recording.size - 8 or riff_size == recording.size
    reaches_past_riff = recording.start + data_size > riff_size + 8
    return is_riff_right and data_size <= recording.size and reaches_past_riff


@inlined
def _read_chunks(reader: Record, recording: Record) -> int:
    """Returns the file's kind."""
    if reader.size < _RIFF_HEADER_BYTES:
        return OTHER
    riff = bytes_at(reader, np.int64(0), _RIFF_HEADER_BYTES)
    if big(riff, 4) not in (_RIFF, _RIFX, _RF64) or big(riff + 8, 4) != _WAVE:
        return OTHER
    is_big_endian = big(riff, 4) == _RIFX
    is_ours = big(riff, 4) == _RIFF
    riff_size = uint32(riff + 4, is_big_endian)
    # This stands unless the data chunk is found. libsndfile may find it where we lose our way.
    recording.least_bytes = 0 if _is_placeholder(riff_size) else riff_size
    formats = 0
    long_size = -1  # RF64's 64-bit size of the data.
    long_size_field = np.int64(0)
    position = _RIFF_HEADER_BYTES
    while position + _CHUNK_HEADER_BYTES <= reader.size:
        chunk = bytes_at(reader, position, _CHUNK_HEADER_BYTES)
        name = big(chunk, 4)
        size = uint32(chunk + 4, is_big_endian)
        body = position + _CHUNK_HEADER_BYTES
        if name == _DATA and not recording.start:
            recording.start = body
            rest = recording.size - body
            is_long = size == 0xFFFFFFFF and long_size >= 0
            if is_long:
                size = long_size
            # A writer that cannot seek back may also leave 0.
            if size == 0 and rest and not _is_chunk(reader, body, is_big_endian):
                recording.size_field = long_size_field if is_long else position + 4
                size = rest
            elif size > rest and (
                _is_placeholder(size) or _counts_header(recording, size, riff_size)
            ):
                size = rest
            recording.least_bytes = recording.end = body + size
            if size > rest:
                return OTHER
            is_ours &= formats == 1
            if is_ours:
                recording.frames = 8 * size // (recording.channels * recording.bits)
        elif not _is_chunk(reader, position, is_big_endian):
            return OTHER
        elif name == _FORMAT:
            formats += 1
            fields = bytes_at(reader, body, min(size, _LONGEST_FORMAT))
            is_ours &= formats == 1 and _read_format(recording, fields, size)
        elif name == _LONG_SIZES and size >= 16:
            long_size_field = body + 8
            long_size = little(bytes_at(reader, long_size_field, np.int64(7)), 7)
        elif name == _PEAK:
            is_ours &= formats == 1 and size == 8 + 8 * recording.channels
        elif name in _LEFT_TO_LIBSNDFILE:
            is_ours = False
        position = body + size + size % 2
    return PCM if is_ours and recording.start else OTHER


@pool_kernel(*FIELDS)
def read_wav_header(recording: JobRecord, thread: Thread, variant: None) -> int:
    """Fill in a record, if its file is WAV. One on disk takes `reader.BUFFER_BYTES` of scratch."""
    reader = new_reader()
    open_reader(reader, recording, thread.scratch)
    if recording.is_on_disk:
        recording.size = reader.size
    kind = _read_chunks(reader, recording)
    conclude(recording, kind if close_reader(reader) else OTHER)
    return 0
