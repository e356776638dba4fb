"""The headers and checksums of FLAC frames (RFC 9639, section 9)."""

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._jit import BytePtr, Record, inlined, kernel
from dalilite._jit.machine import pointer
from dalilite._jit.vector import leading_zeros

from .integers import big

LEFT_SIDE, SIDE_RIGHT, MID_SIDE = 8, 9, 10
"""Channel assignments (9.1.3). A lower one is the number of independent channels, less 1."""

SYNC = 0xFFF8
"""A FLAC frame's first two bytes, but for the last bit, which is set if blocks vary in size."""

LONGEST_HEADER = 16
_SHORTEST_FRAME = 8
_FORBIDDEN_RATE_CODE = 15
_DEPTHS = np.array([0, 8, 12, -1, 16, 20, 24, 32], np.int8)
"""By their code (9.1.4). 0 stands for the stream's own, and -1 for a reserved code."""

_SLACK_BYTES = 1 << 14


def _crc_tables(polynomial: int, width: int, count: int) -> Array:
    """Table k has the checksum of each byte when k zero bytes follow it."""
    tables = []
    states = np.arange(256) << (width - 8)
    for _ in range(count):
        for _ in range(8):
            top_bits = states >> (width - 1)
            states = ((states << 1) ^ (polynomial * top_bits)) & ((1 << width) - 1)
        tables.append(states)
    return np.concatenate(tables).astype(np.uint16)


_CRC8 = _crc_tables(0x07, 8, 1)
_CRC16 = _crc_tables(0x8005, 16, 16)


@kernel
def crc16(data: BytePtr, size: int) -> int:
    """The checksum of a FLAC frame's bytes (9.3). Over a whole one, its own included, it is 0."""
    tables = pointer(_CRC16, np.uint16)
    sliced_size = size - size % 16
    crc = 0
    for start in range(0, sliced_size, 16):
        # Slicing by 16: only the look-ups for the first two bytes wait for the previous round.
        independent = 0
        for index in range(2, 16):
            independent ^= tables[(15 - index) * 256 + data[start + index]]
        crc ^= (data[start] << 8) | data[start + 1]
        crc = tables[15 * 256 + (crc >> 8)] ^ tables[14 * 256 + (crc & 0xFF)] ^ independent
    for index in range(sliced_size, size):
        crc = ((crc << 8) & 0xFFFF) ^ tables[(crc >> 8) ^ data[index]]
    return crc


@inlined
def longest_frame(stream: Record) -> int:
    """More bytes than a sensible FLAC frame has: an encoder can always store values verbatim."""
    return stream.max_block * stream.channels * (stream.bits + 1) // 8 + _SLACK_BYTES


@kernel
def frame_header(stream: Record, data: BytePtr, available: int) -> tuple[int, int, int, int]:
    """Parse the FLAC frame that may start at `data`, of which `available` bytes can be read (9.1).

    Returns:
        The size of its header, or 0 unless that is valid and agrees with the stream; the number of
        its first frame; how many frames it has; and its channel assignment.
    """
    if available < _SHORTEST_FRAME or big(data, 2) & ~1 != SYNC:
        return 0, 0, 0, 0
    has_variable_blocks = data[1] & 1
    size_code, rate_code = data[2] >> 4, data[2] & 0xF
    assignment, depth_code, reserved = data[3] >> 4, (data[3] >> 1) & 7, data[3] & 1
    if reserved or not size_code or rate_code == _FORBIDDEN_RATE_CODE or assignment > MID_SIDE:
        return 0, 0, 0, 0

    # The number is coded as UTF-8 codes a character (9.1.5). An uncommon block size (9.1.6) and an
    # uncommon rate (9.1.7) follow it, and then the header's checksum (9.1.8).
    leading_ones = leading_zeros(~(data[4] << 56))
    number_stop = 4 + max(leading_ones, 1)
    size_bytes = size_code - 5 if size_code in (6, 7) else 0
    rate_bytes = 0
    if rate_code >= 12:
        rate_bytes = 1 if rate_code == 12 else 2
    header_size = number_stop + size_bytes + rate_bytes + 1
    if leading_ones == 1 or leading_ones > 7 or header_size > available:
        return 0, 0, 0, 0
    is_valid = True
    first = data[4] & (0x7F >> leading_ones)
    for index in range(5, number_stop):
        first = (first << 6) | (data[index] & 0x3F)
        is_valid &= data[index] >> 6 == 0b10
    crc = 0
    for index in range(header_size):
        crc = pointer(_CRC8, np.uint16)[crc ^ data[index]]

    if size_code == 6:  # The codes of 9.1.1.
        count = data[number_stop] + 1
    elif size_code == 7:
        count = big(data + number_stop, 2) + 1
    elif size_code == 1:
        count = 192
    elif size_code < 6:
        count = 144 << size_code
    else:
        count = 1 << size_code
    if not has_variable_blocks:  # Then the number counts blocks, and has at most 31 bits.
        is_valid &= stream.has_fixed_blocks != 0 and leading_ones < 7
        first *= stream.max_block
    channels = assignment + 1 if assignment < LEFT_SIDE else 2
    depth = pointer(_DEPTHS, np.int8)[depth_code]
    agrees = channels == stream.channels and depth in (0, stream.bits) and count <= stream.max_block
    return header_size if is_valid and agrees and crc == 0 else 0, first, count, assignment
