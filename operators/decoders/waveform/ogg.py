"""The pages of an Ogg file (RFC 3533, section 6).

libsndfile reads only the first link of a chain, and takes the last sound page for the file's end.
"""

import struct

from isal import isal_zlib

from .. import whole
from .streams import Bytes, Stream

CAPTURE_PATTERN = b"OggS"

_PAGE = struct.Struct("<4sBBqIIIB")
_CHECKSUM_OFFSET = 22
_FIRST_PAGE, _LAST_PAGE = 2, 4
_NO_GRANULE = -1
_REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
_ALL_ONES = 0xFFFFFFFF


def _require_checksum(page: bytes) -> None:
    # Ogg's CRC has zlib's polynomial, but takes bits from the top, and inverts nothing.
    mirrored = bytearray(page.translate(_REVERSED_BITS))
    field = slice(_CHECKSUM_OFFSET, _CHECKSUM_OFFSET + 4)
    stored = int.from_bytes(mirrored[field])
    mirrored[field] = bytes(4)
    whole.require_checksum(isal_zlib.crc32(mirrored, _ALL_ONES) ^ _ALL_ONES, stored, "an Ogg page")


def links(file: Bytes, position: int) -> list[Stream]:
    """The links of the chain at `position`. Every logical stream must have all of its pages."""
    data, found = file[:], []
    while position >= 0:
        found.append(_link(data, position))
        rest = data[found[-1].end : found[-1].end + len(CAPTURE_PATTERN)]
        if rest and rest != CAPTURE_PATTERN and CAPTURE_PATTERN.startswith(rest):
            raise whole.cut_off("it ends inside an Ogg page")
        position = data.find(CAPTURE_PATTERN + b"\0", found[-1].end)  # Tags may come between.
        if position < 0 and rest == CAPTURE_PATTERN:
            raise whole.cut_off("it ends inside an Ogg page")
    return found


def _link(data: bytes, start: int) -> Stream:
    next_numbers: dict[int, int] = {}  # For each stream that has not ended, by serial number.
    position, last_page_frames, granule = start, 0, 0
    while next_numbers or position == start:
        if position + _PAGE.size > len(data) or not data.startswith(CAPTURE_PATTERN, position):
            raise whole.cut_off("its Ogg stream has no last page")
        _, _, flags, page_granule, serial, number, _, segments = _PAGE.unpack_from(data, position)
        body = position + _PAGE.size + segments
        end = body + sum(data[position + _PAGE.size : body])
        whole.require(whole.Claim(least_bytes=end), len(data))
        _require_checksum(data[position:end])
        if flags & _FIRST_PAGE and serial not in next_numbers:
            next_numbers[serial] = number
        if next_numbers.get(serial) != number:
            raise whole.cut_off("Ogg pages are missing")
        next_numbers[serial] += 1
        if flags & _LAST_PAGE:
            del next_numbers[serial]
        if page_granule not in (_NO_GRANULE, granule):
            last_page_frames = abs(page_granule - granule)
            granule = page_granule
        position = end
    # A Vorbis stream's last page is cut short by its granule, and libsndfile seeks wrongly in it.
    return Stream(start, position, unseekable_frames=last_page_frames)
