"""H.264 and H.265, whose packets are series of NAL units."""

import re
from collections.abc import Iterable, Iterator

from .codecs import Codec, Data
from .index import Track

_START_CODE = re.compile(b"\0\0\1")
_HEAD_BYTES = 16
_FILM_GRAIN = b"\x13"
"""The type of an SEI message that changes later pictures too."""


def _heads(packet: Data, length_bytes: int) -> Iterator[bytes]:
    """The start of each unit. A unit follows its length, or a start code if `length_bytes` is 0."""
    if not length_bytes:
        for code in _START_CODE.finditer(packet):
            yield bytes(packet[code.end() : code.end() + _HEAD_BYTES]).ljust(3, b"\0")
        return
    position = 0
    while (start := position + length_bytes) < len(packet):
        length = int.from_bytes(packet[position:start])
        yield bytes(packet[start : start + min(length, _HEAD_BYTES)]).ljust(3, b"\0")
        position = start + length


class _Bits:
    """Reads the fields of a unit's payload (H.264, section 7.2). Past its end, ValueError."""

    def __init__(self, escaped: bytes) -> None:
        payload = escaped.replace(b"\0\0\3", b"\0\0")
        self._left = 8 * len(payload)
        self._bits = int.from_bytes(payload)

    def take(self, count: int) -> int:
        self._left -= count
        value = self._bits >> self._left
        self._bits &= (1 << self._left) - 1
        return value

    def golomb(self) -> int:
        zeros = self._left - self._bits.bit_length()
        return self.take(2 * zeros + 1) - 1

    def signed_golomb(self) -> int:
        code = self.golomb()
        return (code + 1) // 2 if code % 2 else -code // 2


class Avc(Codec):
    """H.264. The units' types are those of its table 7-1."""

    _SLICE, _IDR_SLICE, _SEI, _SPS, _DELIMITER, _FILLER = 1, 5, 6, 7, 9, 12
    _TYPE_MASK = 0x1F
    _REFERENCE_MASK = 0x60
    _RECOVERY_POINT = 6
    _B_SLICE, _I_SLICE = 1, 2
    _PLAIN_PROFILES = 66, 77, 88
    """Baseline, Main and Extended, which are always 4:2:0."""

    def __init__(self, track: Track) -> None:
        extradata = track.extradata
        if extradata.startswith(b"\1") and len(extradata) > 8:  # ISO/IEC 14496-15's record.
            self._length_bytes = 1 + (extradata[4] & 3)
            self._sps = extradata[9 : 8 + int.from_bytes(extradata[6:8])]
        else:
            self._length_bytes = 0
            units = (unit for unit in _START_CODE.split(extradata) if unit)
            found = (unit[1:] for unit in units if unit[0] & self._TYPE_MASK == self._SPS)
            self._sps = next(found, b"")

    def is_regular(self, height: int, width: int) -> bool:
        try:
            return self._progressive_size(_Bits(self._sps[:1024])) == (height, width)
        except ValueError:
            return False

    def _progressive_size(self, sps: _Bits) -> tuple[int, int] | None:
        """By section 7.3.2.1.1. None if pictures may be fields, each in a packet of its own."""
        profile = sps.take(8)
        sps.take(16)  # The constraints and the level.
        sps.golomb()  # The ID.
        chroma_format = 1
        if profile not in self._PLAIN_PROFILES:
            chroma_format = sps.golomb()
            sps.take(1 if chroma_format == 3 else 0)
            sps.golomb()  # The depth of luma.
            sps.golomb()  # That of chroma.
            sps.take(1)
            has_scaling_lists = sps.take(1)
            for number in range((12 if chroma_format == 3 else 8) if has_scaling_lists else 0):
                if sps.take(1):
                    _skip_scaling_list(sps, 16 if number < 6 else 64)
        sps.golomb()  # The width of frame_num.
        order_type = sps.golomb()
        if order_type == 0:
            sps.golomb()
        elif order_type == 1:
            sps.take(1)
            sps.golomb()
            sps.golomb()
            for _ in range(sps.golomb()):
                sps.golomb()
        self.has_reading_order = order_type == 2
        sps.golomb()  # The number of reference frames.
        sps.take(1)
        width = 16 * (sps.golomb() + 1)
        height = 16 * (sps.golomb() + 1)
        has_only_frames = sps.take(1)
        if not has_only_frames:
            return None
        sps.take(1)
        is_cropped = sps.take(1)
        if is_cropped:
            width -= (sps.golomb() + sps.golomb()) * (2 if chroma_format in (1, 2) else 1)
            height -= (sps.golomb() + sps.golomb()) * (2 if chroma_format == 1 else 1)
        return height, width

    def _slice_types(self, packet: Data) -> Iterator[int]:
        for head in _heads(packet, self._length_bytes):
            if head[0] & self._TYPE_MASK in (self._SLICE, self._IDR_SLICE):
                header = _Bits(head[1:] + b"\xff" * 2 * _HEAD_BYTES)
                header.golomb()  # The first macroblock.
                yield header.golomb() % 5

    def may_reorder(self, first_packets: Iterable[Data]) -> bool:
        return not self.has_reading_order and any(
            self._B_SLICE in self._slice_types(packet) for packet in first_packets
        )

    def is_entry(self, packet: Data) -> bool:
        has_recovery_point = False
        for head in _heads(packet, self._length_bytes):
            kind = head[0] & self._TYPE_MASK
            if kind == self._IDR_SLICE:
                return True
            has_recovery_point |= kind == self._SEI and head[1] == self._RECOVERY_POINT
        # With intra refresh, a recovery point is a P picture, and those that follow are incomplete.
        return has_recovery_point and set(self._slice_types(packet)) == {self._I_SLICE}

    def is_droppable(self, packet: Data) -> bool:
        for head in _heads(packet, self._length_bytes):
            kind = head[0] & self._TYPE_MASK
            is_leaf = kind == self._SLICE and not head[0] & self._REFERENCE_MASK
            is_remark = kind == self._SEI and head[1:2] != _FILM_GRAIN
            if not (is_leaf or is_remark or kind in (self._DELIMITER, self._FILLER)):
                return False
        return True


def _skip_scaling_list(sps: _Bits, length: int) -> None:
    scale = 8
    for _ in range(length):
        scale = (scale + sps.signed_golomb()) % 256
        if scale == 0:
            return


class Hevc(Codec):
    """H.265. The units' types are those of its table 7-1."""

    _SUB_LAYER_NON_REFERENCE = range(0, 10, 2)
    _RANDOM_ACCESS = range(16, 22)
    _SPS, _DELIMITER, _FILLER = 33, 35, 38
    _SEI = 39, 40

    def __init__(self, track: Track) -> None:
        self._track = track
        extradata = track.extradata
        if extradata.startswith(b"\1") and len(extradata) > 22:  # ISO/IEC 14496-15's record.
            self._length_bytes = 1 + (extradata[21] & 3)
            self._sub_layers = (extradata[21] >> 3) & 7  # 0 if the muxer did not know.
        else:
            self._length_bytes = 0
            sets = (head for head in _heads(extradata, 0) if head[0] >> 1 == self._SPS)
            self._sub_layers = max((1 + ((sps[2] >> 1) & 7) for sps in sets), default=0)

    def is_regular(self, height: int, width: int) -> bool:
        return True

    def may_reorder(self, first_packets: Iterable[Data]) -> bool:
        decoder = self._track.new_decoder()
        decoder.open()  # This reads the parameter sets.
        return decoder.format is None or decoder.has_b_frames

    def is_entry(self, packet: Data) -> bool:
        heads = _heads(packet, self._length_bytes)
        return any(head[0] >> 1 in self._RANDOM_ACCESS for head in heads)

    def is_droppable(self, packet: Data) -> bool:
        for head in _heads(packet, self._length_bytes):
            kind = head[0] >> 1
            # Pictures of higher sub-layers may refer to any of a lower one.
            is_on_top = head[1] & 7 == self._sub_layers
            is_leaf = kind in self._SUB_LAYER_NON_REFERENCE and is_on_top
            is_remark = kind in self._SEI and head[2:3] != _FILM_GRAIN
            if not (is_leaf or is_remark or kind in (self._DELIMITER, self._FILLER)):
                return False
        return True
