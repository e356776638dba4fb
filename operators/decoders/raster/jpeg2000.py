"""JPEG 2000 files (ITU-T T.800): through Pillow where that is right, or else through imagecodecs.

Pillow rounds colour of more than 8 bits so that white wraps to black, and leaves the tiles that a
cut-off file lacks black.
"""

import struct
from typing import NamedTuple, Self

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._jit import ceil_div

from .. import whole
from . import pillow
from .libraries import INSTALL_CODECS, blaming_the_file, to_full_range
from .orientation import Window

_CODESTREAM_START = b"\xff\x4f\xff\x51"
SIGNATURES = _CODESTREAM_START, b"\0\0\0\x0cjP  \r\n\x87\n"

_START_OF_TILE, _END_OF_CODESTREAM = b"\xff\x90", b"\xff\xd9"
_SIZ = struct.Struct(">8x8IH")
"""The image and tile size segment (A.5.1), from the codestream's start to its components."""
_SOT = struct.Struct(">4xHI2x")
"""The start of a tile-part (A.4.2): its tile's index, and its length."""
_SIGNED = 0x80
_CMYK_BOX = b"colr\1\0\0\0\0\0\x0c"


class _Codestream(NamedTuple):
    """What the main header says.

    Attributes:
        start: The codestream's offset in the file.
        precisions: For each component, its bits less 1, and the flag `_SIGNED`.
    """

    start: int
    height: int
    width: int
    tiles: int
    precisions: bytes

    @classmethod
    def of(cls, data: memoryview) -> Self:
        with blaming_the_file():
            start = _codestream_offset(data)
            right, bottom, left, top, *tiling, count = _SIZ.unpack_from(data, start)
            tile_width, tile_height, tile_left, tile_top = tiling
            across = ceil_div(right - tile_left, tile_width)
            down = ceil_div(bottom - tile_top, tile_height)
            precisions = bytes(data[start + _SIZ.size :][: 3 * count : 3])
            if right <= left or bottom <= top or not precisions:
                raise ValueError("its JPEG 2000 header is cut off or damaged")
        return cls(start, bottom - top, right - left, across * down, precisions)

    @property
    def bits(self) -> int:
        return max(precision & ~_SIGNED for precision in self.precisions) + 1

    @property
    def suits_pillow(self) -> bool:
        """Whether it is grey of 10 to 16 bits, or has up to four components of 8 bits."""
        if len(self.precisions) == 1 and 10 <= self.bits <= 16:
            return True
        return len(self.precisions) <= 4 and {one & ~_SIGNED for one in self.precisions} == {7}

    def least_bytes(self, data: memoryview) -> int:
        """Where the end marker ends, if every tile has a part before it."""
        position = self.start + 2
        while position < len(data) and data[position : position + 2] != _START_OF_TILE:
            position += 2 + int.from_bytes(data[position + 2 : position + 4])
        tiles = set()
        while data[position : position + 2] == _START_OF_TILE and position + _SOT.size <= len(data):
            tile, length = _SOT.unpack_from(data, position)
            tiles.add(tile)
            if length == 0:  # The last tile-part may run on to the end marker.
                length = bytes(data[position:]).rfind(_END_OF_CODESTREAM)
            position += max(length, _SOT.size)
        is_ended = data[position : position + 2] == _END_OF_CODESTREAM
        return position + 2 if is_ended and len(tiles) >= self.tiles else whole.ENDLESS


def _codestream_offset(data: memoryview) -> int:
    """Pass over the boxes of a JP2 file (I.4), if it is one."""
    position = 0
    while data[position : position + 4] != _CODESTREAM_START:
        length, name = struct.unpack_from(">I4s", data, position)
        header_bytes = 8
        if length == 1:
            (length,) = struct.unpack_from(">Q", data, position + 8)
            header_bytes = 16
        position += header_bytes if name == b"jp2c" else max(length, header_bytes)
    return position


def inspect(content: Array) -> pillow.Facts:
    """Read a file's header."""
    stream = _Codestream.of(content.data)
    # A palette or CMYK changes the number of channels.
    channels = pillow.inspect(content).channels if stream.suits_pillow else len(stream.precisions)
    return pillow.Facts(stream.height, stream.width, channels, 1, stream.least_bytes(content.data))


def read(content: Array, size: tuple[int, int], window: Window, channels: int, deep: bool) -> Array:
    """As `pillow.read`."""
    stream = _Codestream.of(content.data)
    if stream.suits_pillow:
        pixels = pillow.read(content, size, window, channels, deep)
        if stream.bits == 8:
            return pixels
        # Pillow shifts the bits to the top, which leaves white short of full.
        return to_full_range(pixels >> (16 - stream.bits), stream.bits)
    top, left, height, width = window
    values = _stored_values(content, stream)[top : top + height, left : left + width]
    if values.dtype.kind == "i":
        values = values.astype(np.int32) + 2 ** (stream.bits - 1)
    return to_full_range(values, stream.bits)


def _stored_values(content: Array, stream: _Codestream) -> Array:
    """The image's numbers, as HWC."""
    components = len(stream.precisions)
    kind = f"JPEG 2000 of {components} channels of {stream.bits} bits"
    is_cmyk = _CMYK_BOX in content[: stream.start].tobytes()
    if stream.bits > 16 or len(set(stream.precisions)) > 1 or is_cmyk:
        raise ValueError(f"{kind} decodes only as grey or RGB, with one depth of up to 16 bits")
    try:
        import imagecodecs
    except ImportError:
        raise ValueError(f"Pillow misreads {kind}; {INSTALL_CODECS}") from None
    with blaming_the_file():
        values = np.atleast_3d(imagecodecs.jpeg2k_decode(content.data, planar=False, numthreads=1))
        if values.shape != (stream.height, stream.width, components):
            raise ValueError("its headers disagree about its size")
    return values
