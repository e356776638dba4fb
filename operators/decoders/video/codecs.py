"""What the first bytes of a packet tell, codec by codec.

Each codec that is listed here has one picture in each packet, but for the cases that its class
finds. A video in any other codec is indexed by decoding it.
"""

from collections.abc import Iterable

Data = bytes | memoryview


class Codec:
    """A codec of which nothing is known. The container is trusted, and every packet is decoded.

    Attributes:
        has_reading_order: Whether pictures are always shown in the order of their packets.
    """

    has_reading_order = False

    def is_regular(self, height: int, width: int) -> bool:
        """Whether the stream has this size, and only whole pictures, as far as its header says."""
        return False

    def is_one_picture(self, packet: Data) -> bool:
        """Whether a packet of a regular stream gives exactly one frame."""
        return True

    def may_reorder(self, first_packets: Iterable[Data]) -> bool:
        """For a stream whose times show no reordering: whether those may be wrong."""
        return not self.has_reading_order

    def is_entry(self, packet: Data) -> bool:
        """For a key packet: whether decoding from there gives all later frames exactly."""
        return True

    def is_droppable(self, packet: Data) -> bool:
        """Whether it is certain that no other picture depends on a packet."""
        return False


class InOrder(Codec):
    """AV1, whose packets are temporal units, and codecs that have only key frames."""

    has_reading_order = True

    def is_regular(self, height: int, width: int) -> bool:
        return True


class Vp8(InOrder):
    """By the frame tag of RFC 6386, section 9.1."""

    _IS_INTER = 0x01
    _IS_SHOWN = 0x10

    def is_one_picture(self, packet: Data) -> bool:
        return bool(packet[0] & self._IS_SHOWN)

    def is_entry(self, packet: Data) -> bool:
        return not packet[0] & self._IS_INTER


class Vp9(InOrder):
    """By the uncompressed header of the VP9 specification, section 6.2."""

    _SHOWS_EXISTING = 0b100
    _IS_INTER = 0b010
    _IS_SHOWN = 0b001

    @staticmethod
    def _flags(packet: Data) -> int:
        is_profile_3 = packet[0] & 0x30 == 0x30  # It has a reserved bit more.
        return (packet[0] >> (0 if is_profile_3 else 1)) & 0b111

    def is_one_picture(self, packet: Data) -> bool:
        # A superframe (annex B) joins hidden frames to the next one that is shown.
        marker = packet[-1]
        index_bytes = 2 + (1 + ((marker >> 3) & 3)) * (1 + (marker & 7))
        has_index = marker >> 5 == 0b110 and len(packet) > index_bytes
        is_superframe = has_index and packet[-index_bytes] == marker
        return is_superframe or bool(self._flags(packet) & (self._SHOWS_EXISTING | self._IS_SHOWN))

    def is_entry(self, packet: Data) -> bool:
        return not self._flags(packet) & (self._SHOWS_EXISTING | self._IS_INTER)
