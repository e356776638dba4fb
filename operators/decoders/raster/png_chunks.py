"""The chunks of a PNG file (PNG, third edition, sections 5 and 11).

Only the chunks that decide the pixels or their orientation are looked into. The others, such as
colour profiles and text, may have any size and any checksum.
"""

import struct
import zlib
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple, Self

from isal import igzip_lib, isal_zlib

from .. import whole

SIGNATURE = b"\x89PNG\r\n\x1a\n"
GREY, RGB, PALETTE, GREY_ALPHA, RGBA = 0, 2, 3, 4, 6
"""Colour types."""

_SAMPLES = {GREY: 1, RGB: 3, PALETTE: 1, GREY_ALPHA: 2, RGBA: 4}
_DEPTHS = {GREY: (1, 2, 4, 8, 16), PALETTE: (1, 2, 4, 8)}
_OTHER_DEPTHS = 8, 16
_IHDR = struct.Struct(">IIBBBBB")
_LENGTH_AND_NAME = struct.Struct(">I4s")
_FRAMING_BYTES = 12
"""A chunk's length, name and checksum."""

_ADAM7 = (
    (0, 0, 8, 8),
    (0, 4, 8, 8),
    (4, 0, 8, 4),
    (0, 2, 4, 4),
    (2, 0, 4, 2),
    (0, 1, 2, 2),
    (1, 0, 2, 1),
)
"""Each pass's first row and column, and its steps down and across."""

_MOST_DEFLATE_RATIO = 1032
_EXIF_KEYWORD = b"Raw profile type exif\0"
_MOST_EXIF_TEXT = 1 << 18


class Header(NamedTuple):
    """The fields of the IHDR chunk."""

    width: int
    height: int
    depth: int
    colour_type: int
    compression: int
    filtering: int
    interlaced: int

    @property
    def samples(self) -> int:
        """The numbers that are stored for a pixel."""
        return _SAMPLES[self.colour_type]

    @property
    def is_valid(self) -> bool:
        """Whether the standard allows these fields."""
        return (
            min(self.width, self.height) > 0
            and self.colour_type in _SAMPLES
            and self.depth in _DEPTHS.get(self.colour_type, _OTHER_DEPTHS)
            and self.compression == self.filtering == 0
            and self.interlaced <= 1
        )

    @property
    def filtered_bytes(self) -> int:
        """The size of the image data once inflated: every row, after a byte for its filter."""
        total = 0
        for top, left, down, across in _ADAM7 if self.interlaced else [(0, 0, 1, 1)]:
            rows = len(range(top, self.height, down))
            row_bits = len(range(left, self.width, across)) * self.samples * self.depth
            if row_bits:
                total += rows * (1 + (row_bits + 7) // 8)
        return total


class Chunks(NamedTuple):
    """A file's chunks by name, each from its name to its checksum.

    Attributes:
        end: Where the last chunk ends, which in a cut-off file is past the file's end.
    """

    by_name: dict[bytes, list[memoryview]]
    end: int

    @classmethod
    def of(cls, data: memoryview) -> Self:
        """Walk a file. Like Pillow, this does without the end marker, which holds nothing."""
        by_name: dict[bytes, list[memoryview]] = {}
        start = len(SIGNATURE)
        while start + _LENGTH_AND_NAME.size <= len(data):
            length, name = _LENGTH_AND_NAME.unpack_from(data, start)
            if name == b"IEND" or not name.isalpha():
                break
            end = start + length + _FRAMING_BYTES
            if end <= len(data):
                by_name.setdefault(name, []).append(data[start + 4 : end])
            start = end
        return cls(by_name, start)

    def bodies(self, name: bytes) -> list[memoryview]:
        """The data of the chunks with this name, whose checksums must match."""
        chunks, part = self.by_name.get(name, []), f"its {name.decode()} chunk"
        for chunk in chunks:
            whole.require_checksum(isal_zlib.crc32(chunk[:-4]), int.from_bytes(chunk[-4:]), part)
        return [chunk[4:-4] for chunk in chunks]

    def header(self) -> Header:
        """The image's size and type."""
        if b"CgBI" in self.by_name:
            raise ValueError("cannot decode the image: it is in Apple's CgBI variant of PNG")
        bodies = self.bodies(b"IHDR")
        if len(bodies) != 1 or len(bodies[0]) != _IHDR.size:
            raise whole.cut_off("it does not have one PNG header")
        header = Header._make(_IHDR.unpack(bodies[0]))
        if not header.is_valid:
            raise ValueError(f"cannot decode the image: PNG does not allow {header}")
        return header

    def least_bytes(self, header: Header) -> int:
        """The length of a file in which these chunks are whole and can hold the image."""
        packed = sum(len(chunk) - 8 for chunk in self.by_name.get(b"IDAT", []))
        lacking = header.filtered_bytes // _MOST_DEFLATE_RATIO - packed
        return whole.ENDLESS if lacking > 0 else self.end

    def filtered_rows(self, header: Header) -> bytes:
        """All of the image data, inflated. Only its end shows that zlib's own checksum matches."""
        expected = header.filtered_bytes
        inflater = igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_ZLIB)
        try:
            # Some writers add rows, which libpng ignores. The margin also lets the stream end.
            rows = inflater.decompress(b"".join(self.bodies(b"IDAT")), expected + 1)
            while not inflater.eof and inflater.decompress(b"", 1 << 20):
                pass
        except isal_zlib.error as error:  # type: ignore[misc]  # Its stub is an instance.
            raise ValueError(f"the file is damaged: its pixels do not inflate ({error})") from None
        whole.require_all(len(rows), expected, "bytes of pixels")
        if not inflater.eof:
            raise whole.cut_off("its pixels lack their checksum")
        return rows

    def exif(self) -> bytes:
        """The EXIF block, before or after the pixels; empty if there is none that can be read."""
        if blocks := self.bodies(b"eXIf"):
            return bytes(blocks[0])
        # Before PNG had that chunk, ImageMagick and ExifTool wrote the block as hexadecimal text.
        for name in b"tEXt", b"zTXt":
            for chunk in self.by_name.get(name, []):
                body = chunk[4:-4]
                if body[: len(_EXIF_KEYWORD)] == _EXIF_KEYWORD:
                    return _exif_in_text(body[len(_EXIF_KEYWORD) :], is_packed=name == b"zTXt")
        return b""


def _exif_in_text(body: memoryview, is_packed: bool) -> bytes:
    with suppress(ValueError, zlib.error):
        text = zlib.decompressobj().decompress(body[1:], _MOST_EXIF_TEXT) if is_packed else body
        _profile, _length, *lines = bytes(text).split()
        digits = b"".join(lines)
        return bytes.fromhex(digits[: len(digits) // 2 * 2].decode())
    return b""


def plain_file(header: Header, palettes: Iterable[memoryview], rows: memoryview) -> bytes:
    """A PNG file with only what its pixels need, and those stored without compression."""
    chunks = [
        (b"IHDR", _IHDR.pack(*header)),
        *((b"PLTE", bytes(palette)) for palette in palettes),
        (b"IDAT", zlib.compress(rows, level=0)),
        (b"IEND", b""),
    ]
    parts = [SIGNATURE]
    for name, body in chunks:
        checksum = isal_zlib.crc32(body, isal_zlib.crc32(name))
        parts += _LENGTH_AND_NAME.pack(len(body), name), body, checksum.to_bytes(4)
    return b"".join(parts)
