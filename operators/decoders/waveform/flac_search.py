"""Finding FLAC frames without decoding those before them.

A FLAC frame starts with a sync code, and its header has its number and a checksum (RFC 9639,
section 9.1). About one place in 2**37 passes for a header by chance. That can make a search fail,
and then libsndfile decodes the file. It cannot give wrong values: all that is decoded is checked.
"""

from dalilite._jit import Pointer, Record, Value, fragment, inlined, kernel
from dalilite._jit.vector import first_true

from .frames import LONGEST_HEADER, SYNC, crc16, frame_header, longest_frame
from .reader import bytes_at

UNCHECKED, SPOT_CHECKED, FULLY_CHECKED = range(3)
"""Which FLAC frames' headers are compared with the stream's: none, about a dozen, or all."""

NOT_FOUND = -1

_VECTOR_BYTES = 64
_SEARCHED_AT_ONCE = 2048
_MOST_CHECKSUMS = 64
_INTERPOLATED_GUESSES = 6
_SPOTS = 8
_FASTEST_GROWTH = 3.0


@fragment
def _bytes_before_sync(data: Pointer) -> Value:
    """At most `_VECTOR_BYTES`. It reads one more than that."""
    is_high_byte = data.load(_VECTOR_BYTES).equals(SYNC >> 8)
    is_low_byte = ((data + 1).load(_VECTOR_BYTES) & 0xFE).equals(SYNC & 0xFF)
    return first_true(is_high_byte & is_low_byte)


@kernel
def _find(reader: Record, stream: Record, position: int, limit: int) -> tuple[int, int, int]:
    """The first FLAC frame that starts from byte `position` on, and before byte `limit`.

    Returns:
        Its position, or `NOT_FOUND`; the number of its first frame; and that after its last.
    """
    while position < limit:
        available = min(_SEARCHED_AT_ONCE + _VECTOR_BYTES + LONGEST_HEADER, stream.end - position)
        data = bytes_at(reader, position, available)
        stop = min(_SEARCHED_AT_ONCE, limit - position)
        offset = 0
        while offset < stop:
            skipped = _bytes_before_sync(data + offset) if offset + _VECTOR_BYTES < available else 0
            offset += skipped
            if skipped < _VECTOR_BYTES and offset < stop:
                header_size, first, count, _ = frame_header(
                    stream, data + offset, available - offset
                )
                if header_size and data[offset + 2] & 0xF == stream.rate_code:
                    return position + offset, first, first + count
                offset += 1
        position += stop
    return NOT_FOUND, 0, 0


@inlined
def locate(reader: Record, stream: Record, frame: int) -> tuple[int, int]:
    """The position of the FLAC frame that holds a `frame`, or `NOT_FOUND`; and its first frame.

    This is an interpolation search, which takes a few guesses where the bit rate is steady. After
    those, every other guess bisects.
    """
    position, first, stop = _find(reader, stream, stream.start, stream.start + 1)
    # The wanted FLAC frame starts before byte `limit`, where about `limit_frame` begins.
    limit, limit_frame = stream.end, stream.frames
    guesses = 0
    while position != NOT_FOUND and stop <= frame:
        if limit <= position + 1:
            return NOT_FOUND, 0
        # Aim one block early, since the search from there goes forward.
        share = (frame - stream.max_block - first) / (limit_frame - first)
        if guesses >= _INTERPOLATED_GUESSES and guesses % 2:
            share = 0.5
        guesses += 1
        guess = position + max(int(share * (limit - position)), 1)
        found, found_first, found_stop = _find(reader, stream, guess, limit)
        if found == NOT_FOUND:
            limit = guess
        elif found_first > frame:
            limit, limit_frame = guess, found_first
        elif found_first < stop:
            return NOT_FOUND, 0
        else:
            position, first, stop = found, found_first, found_stop
    return position if first <= frame else NOT_FOUND, first


@inlined
def _find_last(reader: Record, stream: Record) -> tuple[int, int]:
    """The position of a whole FLAC frame that ends the stream, or `NOT_FOUND`; and the length."""
    size = min(longest_frame(stream), stream.end - stream.start, reader.capacity)
    tail = bytes_at(reader, stream.end - size, size)
    checksums = 0
    offset = size - 1
    while offset > 0:
        if (
            offset >= _VECTOR_BYTES
            and _bytes_before_sync(tail + offset - _VECTOR_BYTES) == _VECTOR_BYTES
        ):
            offset -= _VECTOR_BYTES
            continue
        offset -= 1
        header_size, first, count, _ = frame_header(stream, tail + offset, size - offset)
        if header_size and checksums < _MOST_CHECKSUMS:
            checksums += 1
            if crc16(tail + offset, size - offset) == 0:
                return stream.end - size + offset, first + count
    return NOT_FOUND, 0


@inlined
def is_regular(reader: Record, stream: Record) -> bool:
    """Whether a stream's FLAC frames count up from 0 to its length. If that is 0, it is set.

    The last FLAC frame shows whether the file is cut off. In files that were joined, the numbers
    start again, so those on the way must rise too. Spot checks advance by about an eighth of the
    length, and so could miss only a joined stream of the same length and far fewer bytes.
    """
    if stream.start == stream.end:
        return stream.frames == 0
    last_position, length = _find_last(reader, stream)
    if last_position == NOT_FOUND or stream.frames not in (0, length):
        return False
    stream.frames = length
    position, first, stop = _find(reader, stream, stream.start, stream.start + 1)
    if position == NOT_FOUND or first != 0:
        return False
    while position < last_position:
        stride = 1
        if stream.scrutiny == SPOT_CHECKED and first:
            # The bytes so far held `first` frames. At that bit rate, `growth` times as many bytes
            # hold an eighth of the length. A short start tells little, hence the limit.
            growth = min(length / (_SPOTS * first), _FASTEST_GROWTH)
            stride += int(growth * (position - stream.start))
        earlier_stop = stop
        start = min(position + stride, last_position)
        position, first, stop = _find(reader, stream, start, last_position + 1)
        if position == NOT_FOUND or first < earlier_stop:
            return False
    return True
