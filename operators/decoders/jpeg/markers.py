"""Markers, and the segments that they start (T.81 B.1.1)."""

from dalilite._jit import BytePtr, kernel

from ..bits import big

PREFIX = 0xFF
"""A marker is this byte and then one of the codes below, from table B.1."""

SOF0, SOF1, SOF2 = 0xC0, 0xC1, 0xC2
"""Start of frame: baseline, extended sequential and progressive, all with Huffman coding."""
DHT, DQT, DRI = 0xC4, 0xDB, 0xDD
"""Define Huffman tables, quantization tables, or the restart interval."""
SOI, SOS, EOI = 0xD8, 0xDA, 0xD9
"""Start of image, start of scan and end of image."""
RST0 = 0xD0
"""The first of the eight restart markers."""
APP0, APP1, APP2, APP13, APP14, APP15 = 0xE0, 0xE1, 0xE2, 0xED, 0xEE, 0xEF
COM = 0xFE

NO_MARKER = 0
"""Stands for a marker that is missing, or for one whose segment reaches past the file's end."""


@kernel
def next_segment(data: BytePtr, size: int, offset: int) -> tuple[int, int, int]:
    """Find the segment at an offset into a file of `size` bytes (B.1.1.4).

    Returns:
        Its marker's code, the offset of its parameters, and the offset at which they end.
    """
    # Any marker may follow fill bytes (B.1.1.2).
    while offset + 4 < size and data[offset] == PREFIX and data[offset + 1] == PREFIX:
        offset += 1
    if offset + 4 > size or data[offset] != PREFIX:
        return NO_MARKER, size, size
    start = offset + 4
    end = offset + 2 + big(data + offset + 2, 2)  # The length counts its own two bytes.
    if not start <= end <= size:
        return NO_MARKER, size, size
    return data[offset + 1], start, end
