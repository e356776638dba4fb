"""The headers and checksums of FLAC frames (RFC 9639, section 9)."""

from typing import Any

import numpy as np

from dalilite._jit import kernel
from dalilite._jit.machine import pointer
from dalilite._jit.vector import leading_zeros

from ..bits import big

LEFT_SIDE, SIDE_RIGHT, MID_SIDE = 8, 9, 10
"""Channel assignments. A lower one is the number of independent channels, less 1."""


def _crc_tables(polynomial: int, width: int, count: int) -> Any:
    """Table k has the checksum of each byte when k zero bytes follow it."""
    tables, state = [], np.arange(256) << width - 8
    for _ in range(count):
        for _ in range(8):
            state = (state << 1 ^ polynomial * (state >> width - 1)) & (1 << width) - 1
        tables.append(state)
    return np.concatenate(tables).astype(np.uint16)


_CRC8, _CRC16 = _crc_tables(0x07, 8, 1), _crc_tables(0x8005, 16, 16)
_BITS = np.array([0, 8, 12, -1, 16, 20, 24, 32], np.int8)


@kernel
def crc16(data: Any, size: int) -> int:
    """The checksum of a frame's bytes. Over a whole frame, its own included, it is 0."""
    tables, crc, whole = pointer(_CRC16, np.uint16), 0, size & -16
    for start in range(0, whole, 16):
        # Only two of these sixteen look-ups wait for the last round.
        rest = 0
        for index in range(2, 16):
            rest ^= tables[(15 - index) * 256 + data[start + index]]
        crc ^= data[start] << 8 | data[start + 1]
        crc = tables[15 * 256 + (crc >> 8)] ^ tables[14 * 256 + (crc & 255)] ^ rest
    for index in range(whole, size):
        crc = (crc << 8 & 0xFFFF) ^ tables[crc >> 8 ^ data[index]]
    return crc


@kernel
def frame_header(stream: Any, data: Any, start: int) -> tuple[int, int, int, int]:
    """Read the frame at byte `start` of a stream that `read_header` described.

    Returns:
        The byte after its header, or 0 unless that is valid and agrees with the stream; the number
        of its first audio frame; how many it has; and its channel assignment.
    """
    if start + 8 > stream.end or big(data + start, 2) & 0xFFFE != 0xFFF8:
        return 0, 0, 0, 0
    size_code, rate_code = divmod(data[start + 2], 16)
    assignment, bits_code = divmod(data[start + 3], 16)
    channels = assignment + 1 if assignment < LEFT_SIDE else 2
    bits = pointer(_BITS, np.int8)[bits_code >> 1]
    valid = size_code and rate_code != 15 and assignment <= MID_SIDE and not bits_code & 1
    # The frame's number is coded as UTF-8 codes a character.
    ones = leading_zeros(~(data[start + 4] << 56))
    size_bytes = size_code - 5 if size_code in (6, 7) else 0
    rate_bytes = 1 if rate_code == 12 else 2 if rate_code > 12 else 0
    end = start + 4 + max(ones, 1)
    body = end + size_bytes + rate_bytes + 1
    if not valid or ones == 1 or ones > 7 or body > stream.end:
        return 0, 0, 0, 0
    position, crc = data[start + 4] & 0x7F >> ones, 0
    for index in range(start + 5, end):
        position = position << 6 | data[index] & 63
        valid = valid and data[index] >> 6 == 2
    for index in range(start, body):
        crc = pointer(_CRC8, np.uint16)[crc ^ data[index]]
    count = big(data + end, size_bytes) + 1
    if size_code == 1:
        count = 192
    elif not size_bytes:
        count = 144 << size_code if size_code < 6 else 1 << size_code
    if not data[start + 1] & 1:  # Then it counts blocks, not audio frames.
        valid = valid and stream.fixed_blocks and ones < 7
        position *= stream.block
    agrees = channels == stream.channels and bits in (0, stream.bits) and count <= stream.block
    return body if valid and agrees and crc == 0 else 0, position, count, assignment
