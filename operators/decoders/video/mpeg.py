"""MPEG-1, MPEG-2 and MPEG-4 part 2, in which the pictures' types tell their order.

A B picture is shown at once, and is no reference. Any other is shown when the next such comes.
"""

import re
from typing import ClassVar

import numpy as np

from dalilite._engine.batches.arrays import Array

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
        """The type of a packet's first picture."""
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

    LARGEST_UNCODED_BYTES = 8

    def is_one_picture(self, packet: Data) -> bool:
        # A VOP that is "not coded" gives no frame, and only its size tells it here.
        return len(packet) > self.LARGEST_UNCODED_BYTES and super().is_one_picture(packet)

    def is_droppable(self, packet: Data) -> bool:
        is_bare = len(packet) > 4 and packet[:4] == self.start_code.pattern
        return is_bare and packet[4] >> 6 == self.bidirectional


def display_times(is_bidirectional: Array) -> Array:
    """For each picture in the order of decoding, a number that sorts them for display."""
    times = np.arange(len(is_bidirectional))
    references = np.flatnonzero(~is_bidirectional)
    times[references] = np.append(references[1:], len(times))
    return times
