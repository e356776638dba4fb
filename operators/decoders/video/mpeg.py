"""MPEG-1, MPEG-2 and MPEG-4 part 2, in which the pictures' types tell their order.

A B picture is shown at once, and is no reference. Any other is shown when the next such comes.
"""

import re
from typing import ClassVar

import numpy as np

from dalilite._engine.batches.arrays import Array

from .. import whole
from .codecs import Codec, Data


class TypedPictures(Codec):
    """A codec with one start code for its pictures, and their type in a fixed place after it.

    Attributes:
        type_field: The byte after the start code that has the type, and the shift and mask for it.
    """

    start_code: ClassVar[re.Pattern[bytes]]
    type_field: ClassVar[tuple[int, int, int]]
    intra: ClassVar[int]
    bidirectional: ClassVar[int]

    def is_regular(self, height: int, width: int) -> bool:
        return True

    def type_of(self, packet: Data) -> int | None:
        """That of a packet's first picture."""
        offset, shift, mask = self.type_field
        code = self.start_code.search(packet)
        if code is None or code.end() + offset >= len(packet):
            return None
        return (packet[code.end() + offset] >> shift) & mask

    def is_one_picture(self, packet: Data) -> bool:
        return len(self.start_code.findall(packet)) == 1

    def is_entry(self, packet: Data) -> bool:
        return self.type_of(packet) == self.intra


class Mpeg2(TypedPictures):
    """By H.262, section 6.2.3. B pictures are decoded too: they may load quantiser matrices."""

    start_code = re.compile(b"\0\0\1\0")
    type_field = 1, 3, 0b111
    intra = 1
    bidirectional = 3


class Mpeg4(TypedPictures):
    """By ISO/IEC 14496-2, section 6.2.5, where pictures are called VOPs."""

    start_code = re.compile(b"\0\0\1\xb6")
    type_field = 0, 6, 0b11
    intra = 0
    bidirectional = 2

    _LARGEST_UNCODED_BYTES = 8
    _PACKED_MARK = re.compile(rb"\x00\x00\x01\xb2DivX\d+(b|Build)\d+p")

    def __init__(self, extradata: bytes) -> None:
        self._may_be_packed = bool(self._PACKED_MARK.search(extradata))
        self._delayed: tuple[int, int] | None = None

    def is_one_picture(self, packet: Data) -> bool:
        # A VOP that is "not coded" gives no frame, and only its size tells it here.
        return len(packet) > self._LARGEST_UNCODED_BYTES and super().is_one_picture(packet)

    def is_droppable(self, packet: Data) -> bool:
        is_bare = self.start_code.match(packet) is not None
        return is_bare and self.type_of(packet) == self.bidirectional

    def unpacked(self, packet: Data, position: int) -> tuple[int, int, int | None] | None:
        """Undo DivX's "packed B-frames". Call this on each packet in turn.

        There, a B-VOP shares the packet of the VOP before it. Each further B-VOP then comes a
        packet early, until a placeholder makes up for that.

        Returns:
            The position, size and type of the VOP that a decoder takes on getting this packet; or
            None if the packet fits no such pattern.
        """
        self._may_be_packed = self._may_be_packed or bool(self._PACKED_MARK.search(packet[:1024]))
        starts = [code.start() for code in self.start_code.finditer(packet)]
        kind = self.type_of(packet)
        is_coded = len(packet) > self._LARGEST_UNCODED_BYTES
        if self._may_be_packed and is_coded and not starts:
            # A decoder would take the delayed VOP for it, and lose a frame without a word.
            raise whole.cut_off(f"its packet at byte {position:,} holds no picture")
        if (delayed := self._delayed) is not None:
            is_early = kind == self.bidirectional
            self._delayed = (position, len(packet)) if is_early else None
            is_expected = len(starts) == 1 and is_coded == is_early
            return (*delayed, self.bidirectional) if is_expected else None
        if len(starts) == 2 and self._may_be_packed:
            second = packet[starts[1] :]
            self._delayed = position + starts[1], len(second)
            is_expected = self.type_of(second) == self.bidirectional and self.is_one_picture(second)
            return (position, starts[1], kind) if is_expected else None
        return (position, len(packet), kind) if len(starts) == 1 and is_coded else None


def display_times(is_bidirectional: Array) -> Array:
    """For each picture in the order of decoding, a number that sorts them for display."""
    times = np.arange(len(is_bidirectional))
    references = np.flatnonzero(~is_bidirectional)
    times[references] = np.append(references[1:], len(times))
    return times
