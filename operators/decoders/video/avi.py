"""Indexing MPEG-4 part 2 in AVI, the format of UCF101 and HMDB51, from the file's own index.

AVI has only times of decoding, so the types of the VOPs must tell their order. This takes the
common case, and leaves anything else to `scan`.
"""

import re
from typing import IO, NamedTuple

import numpy as np

from .. import whole
from ..ffmpeg.library import open_container
from ..ffmpeg.sources import read_at
from .index import Index, Packets, require_few_packets
from .mpeg import Mpeg4, display_times
from .ordering import trusted_ranks
from .scan import best_stream, describe, seconds_of

_CHUNK_HEAD_BYTES = 8
_PACKED_MARK = re.compile(rb"\x00\x00\x01\xb2DivX\d+(b|Build)\d+p")


class _Vop(NamedTuple):
    """A picture's place in the file, and its type."""

    position: int
    size: int
    kind: int


class _Unpacker:
    """Undoes the "packed B-frames" of DivX and Xvid.

    There, a B-VOP shares the packet of the VOP before it. Each further B-VOP then comes a packet
    early, until a placeholder makes up for that.
    """

    def __init__(self, extradata: bytes) -> None:
        self._may_be_packed = bool(_PACKED_MARK.search(extradata))
        self._delayed: _Vop | None = None

    def vop_for(self, packet: bytes, position: int) -> _Vop | None:
        """The VOP that a decoder takes on getting the next packet; None if that is not certain."""
        headers, *vops = packet.split(Mpeg4.start_code.pattern)
        if headers and _PACKED_MARK.search(headers):
            self._may_be_packed = True
        is_coded = len(packet) > Mpeg4.LARGEST_UNCODED_BYTES
        if self._may_be_packed and is_coded and not vops:
            # A decoder would take the delayed VOP for it, and lose a frame without a word.
            raise whole.cut_off(f"its packet at byte {position:,} holds no picture")
        if not (vops and all(vops)):
            return None
        first = _Vop(position, len(packet), vops[0][0] >> 6)
        if (delayed := self._delayed) is not None:
            is_early = first.kind == Mpeg4.bidirectional
            self._delayed = first if is_early else None
            return delayed if len(vops) == 1 and is_coded == is_early else None
        if len(vops) == 2 and self._may_be_packed:
            second_size = len(Mpeg4.start_code.pattern) + len(vops[1])
            first_size = len(packet) - second_size
            self._delayed = _Vop(position + first_size, second_size, Mpeg4.bidirectional)
            is_b = vops[1][0] >> 6 == Mpeg4.bidirectional
            is_expected = is_b and second_size > Mpeg4.LARGEST_UNCODED_BYTES
            return first._replace(size=first_size) if is_expected else None
        return first if len(vops) == 1 and is_coded else None


def index_of(file: IO[bytes], size: int) -> Index | None:
    """The index of a file that is whole, or None if it is not of the common case."""
    with open_container(file, probes=False) as container:
        stream = best_stream(container)
        track = describe(stream)
        if track.codec != "mpeg4" or not (track.height and track.width):
            return None
        require_few_packets(len(stream.index_entries))
        entries = [(one.pos, one.size, one.timestamp) for one in stream.index_entries]
        if not entries or entries[-1][2] + 1 != stream.frames:
            return None
        times = seconds_of(stream, np.array([timestamp for _, _, timestamp in entries]))

    unpacker = _Unpacker(track.extradata)
    vops = []
    for position, length, _ in entries:
        if not 0 <= position < size - length:
            return None
        stated_length = int.from_bytes(read_at(file, position, _CHUNK_HEAD_BYTES)[4:], "little")
        vop = unpacker.vop_for(file.read(length), position + _CHUNK_HEAD_BYTES)
        if vop is None or stated_length != length:
            return None
        vops.append(vop)
    positions, sizes, kinds = np.array(vops).T.copy()
    packets = Packets(positions, sizes, kinds == Mpeg4.intra, np.ones(len(vops), np.bool_))
    ranks = trusted_ranks(Mpeg4(), packets, display_times(kinds == Mpeg4.bidirectional), None)
    return None if ranks is None else Index(track, packets, ranks, times, is_direct=True)
