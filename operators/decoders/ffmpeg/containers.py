"""Whether a container is whole. FFmpeg takes the place where a file was cut off for its end."""

import struct
from collections.abc import Iterator
from enum import Enum, auto
from typing import IO, NamedTuple

from dalilite._jit import align_up

from .. import whole
from .sources import read_at

SIGNATURE_BYTES = 16

_FIRST_BOXES = b"ftyp", b"moov", b"mdat", b"free", b"wide", b"skip", b"styp", b"pnot"
_ESSENTIAL_BOXES = b"moov", b"mdat", b"moof"
_EBML = b"\x1a\x45\xdf\xa3"
_ASF_HEADER = bytes.fromhex("3026b2758e66cf11a6d900aa0062ce6c")
_ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_UNKNOWN_RIFF_SIZE = 0xFFFFFFFF
_TS_SYNC = b"\x47"
_TS_PACKETS = {188: 0, 192: 4}
"""Where the sync byte is in a transport stream's packets, by their size."""

_SEGMENT, _CLUSTER = 0x18538067, 0x1F43B675
_LONGEST_ELEMENT_HEAD = 12


class Family(Enum):
    """The containers that state their lengths."""

    MP4 = auto()
    MATROSKA = auto()
    AVI = auto()
    ASF = auto()


def family_of(signature: bytes) -> Family | None:
    """By a file's first `SIGNATURE_BYTES`."""
    if signature[4:8] in _FIRST_BOXES:
        return Family.MP4
    if signature.startswith(_EBML):
        return Family.MATROSKA
    if signature.startswith(b"RIFF") and signature[8:11] == b"AVI":
        return Family.AVI
    return Family.ASF if signature.startswith(_ASF_HEADER) else None


class Box(NamedTuple):
    """A box of ISO/IEC 14496-12, section 4.2: its type, and where its content starts and ends."""

    kind: bytes
    start: int
    end: int


def boxes(file: IO[bytes], start: int, end: int) -> Iterator[Box]:
    """The boxes that start between two positions. The last may claim to go on past the end."""
    while start + 8 <= end:
        head = read_at(file, start, 16)
        size = int.from_bytes(head[:4])
        head_size = 16 if size == 1 else 8
        if size == 1:
            size = int.from_bytes(head[8:])
        elif size == 0:
            size = end - start
        if size < head_size:
            return
        yield Box(head[4:8], start + head_size, start + size)
        start += size


def require_whole(file: IO[bytes], size: int) -> Family | None:
    """Raise if a file is shorter than its container says. Returns the container's family."""
    family = family_of(read_at(file, 0, SIGNATURE_BYTES))
    if family is Family.MP4:
        # Phones append data of their own, which is no box.
        ends = [box.end for box in boxes(file, 0, size) if box.kind in _ESSENTIAL_BOXES]
        stated_size = max(ends, default=0)
    elif family is Family.MATROSKA:
        stated_size = _walk_matroska(file, size)
    elif family is Family.AVI:
        stated_size = _end_of_riff(file)
    elif family is Family.ASF:
        _, _, properties = read_at(file, 0, 1 << 16).partition(_ASF_FILE_PROPERTIES)
        is_broadcast = int.from_bytes(properties[72:73]) & 1
        stated_size = 0 if is_broadcast else int.from_bytes(properties[24:32], "little")
    else:
        packet_bytes = transport_packet_bytes(read_at(file, 0, 4 * max(_TS_PACKETS)))
        stated_size = packet_bytes and align_up(size, packet_bytes)
    whole.require(whole.Claim(least_bytes=stated_size), size)
    return family


def _end_of_riff(file: IO[bytes]) -> int:
    """A large AVI file is several RIFF chunks. A writer that could not seek left no size."""
    end = 0
    while len(head := read_at(file, end + end % 2, 8)) == 8 and head.startswith(b"RIFF"):
        (length,) = struct.unpack_from("<I", head, 4)
        if length == _UNKNOWN_RIFF_SIZE:
            break
        end += end % 2 + 8 + length
    return end


def transport_packet_bytes(start: bytes) -> int:
    """The size of an MPEG transport stream's packets, by its first four; 0 for any other file."""
    for packet_size, sync_offset in _TS_PACKETS.items():
        if start[sync_offset::packet_size].startswith(4 * _TS_SYNC):
            return packet_size
    return 0


def _walk_matroska(file: IO[bytes], size: int) -> int:
    """Go from element to element (RFC 8794), and into each cluster. Returns where the last ends.

    After damage FFmpeg goes on at the next cluster, and all later frames would get wrong numbers.
    """
    position = 0
    end = size
    while position < min(end, size):
        head = read_at(file, position, _LONGEST_ELEMENT_HEAD).ljust(_LONGEST_ELEMENT_HEAD, b"\xff")
        # An ID and a length each begin with a zero bit for each of their further bytes, and a one.
        id_bytes = 9 - head[0].bit_length()
        length_bytes = 9 - head[id_bytes].bit_length()
        if id_bytes > 4 or length_bytes > 8:
            raise whole.cut_off(f"no Matroska element starts at byte {position:,}")
        unknown_length = (1 << (7 * length_bytes)) - 1
        length = int.from_bytes(head[id_bytes : id_bytes + length_bytes]) & unknown_length
        element = int.from_bytes(head[:id_bytes])
        position += id_bytes + length_bytes
        if element == _SEGMENT and length != unknown_length:
            end = position + length
        elif element not in (_SEGMENT, _CLUSTER):
            position += length
    return max(position, end)
