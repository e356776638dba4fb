"""How large an AVIF file's coded picture is.

libavif stretches that to whatever size the container claims, so a damaged claim goes unnoticed.
"""

import re

_SEQUENCE_HEADER = re.compile(rb"\x12\x00\x0a[\x04-\x7f](.{7})", re.DOTALL)
"""A temporal delimiter, and the start of the sequence header after it (AV1, section 5.5.1)."""

_BITS = 56


def coded_pixels(data: bytes) -> int | None:
    """The pixels of the largest still picture; None for a grid, an animation, or if unsure."""
    if b"grid" in data[: data.find(b"mdat")]:
        return None
    largest = None
    for found in _SEQUENCE_HEADER.finditer(data):
        bits = f"{int.from_bytes(found[1]):0{_BITS}b}"
        # The bits are: 3 of profile; the flags for a still picture and for a reduced header; 5 of
        # level; 4 each for the number of bits of the width and of the height; and from bit 18 on,
        # the width and the height. Those four numbers are each stored less 1.
        is_reduced_still_picture = bits[3:5] == "11"
        if not is_reduced_still_picture:
            return None
        width_end = 18 + int(bits[10:14], 2) + 1
        height_end = width_end + int(bits[14:18], 2) + 1
        width = int(bits[18:width_end], 2) + 1
        height = int(bits[width_end:height_end], 2) + 1
        largest = max(largest or 0, width * height)
    return largest
