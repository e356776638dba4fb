"""Indexing a video in any container: by reading its packets, or failing that, by decoding them."""

import array
from collections.abc import Iterator
from typing import IO

import numpy as np

from dalilite._engine.batches.arrays import Array

from .. import whole
from ..ffmpeg.containers import Family
from ..ffmpeg.library import (
    Container,
    Frame,
    Packet,
    Stream,
    keep_only,
    open_container,
    packets_of,
    pyav,
)
from ..ffmpeg.sources import Source, read_at
from .dispatch import SELF_CONTAINED, codec_of
from .index import NO_RANK, Index, Packets, Track, orientation_of, prepared, require_few_packets
from .mpeg import TypedPictures, display_times
from .ordering import PEEKED_PACKETS, trusted_ranks

NO_TIME = -(2**63)

_PAYLOAD_OFFSETS = {Family.MP4: 0, Family.AVI: 0, Family.MATROSKA: 4}
"""From the position that FFmpeg gives a packet to its bytes, where those usually lie together."""
_COMPARED_BYTES = 32
_MATROSKA_PROJECTION = b"\x76\x70"
"""The ID of the element that can hold a rotation."""
_MOST_HEADER_BYTES = 1 << 20
_LASTING_SIDE_DATA = "new_extradata", "palette"
_DEFAULT_RATE = 25


def best_stream(container: Container) -> Stream:
    """As FFmpeg's own program chooses: a default stream if there is one, and the largest."""
    flags = pyav().stream.Disposition
    streams = [one for one in container.streams.video if not one.disposition & flags.attached_pic]
    if not streams:
        remark = ", only sound" if container.streams.audio else ""
        raise ValueError(f"it has no video stream{remark}")
    if not (streams := [one for one in streams if one.codec_context]):
        raise ValueError("FFmpeg has no decoder for its video stream")

    def rank(stream: Stream) -> tuple[int, int]:
        decoder = stream.codec_context
        return stream.disposition & flags.default, decoder.height * decoder.width

    return max(streams, key=rank)


def describe(stream: Stream) -> Track:
    """A stream's parameters, as far as the container tells them."""
    decoder = stream.codec_context
    try:
        tag = decoder.codec_tag
    except UnicodeError:
        tag = ""
    size = decoder.height, decoder.width
    extradata = decoder.extradata or b""
    return Track(stream.index, decoder.name, tag, extradata, *size, matrix=decoder.colorspace)


class _Log:
    """The facts about a stream's packets, as they are read.

    Attributes:
        can_seek: False once a packet has brought something that all later ones need.
    """

    def __init__(self) -> None:
        self._rows = array.array("q")
        self.count = 0
        self.can_seek = True

    def add(self, packet: Packet, position: int, *, is_key: bool) -> None:
        """Note a packet, whose bytes are at `position`."""
        shown_at = NO_TIME if packet.pts is None else packet.pts
        decoded_at = shown_at if packet.dts is None else packet.dts
        self._rows.extend(
            (position, packet.size, is_key, not packet.is_discard, shown_at, decoded_at)
        )
        if packet.is_corrupt:
            raise whole.cut_off(f"its video packet {self.count:,} is incomplete")
        for side_data in packet.iter_sidedata():
            self.can_seek &= side_data.data_type not in _LASTING_SIDE_DATA
        self.count += 1
        require_few_packets(self.count)

    def finish(self, stream: Stream, family: Family | None) -> tuple[Packets, Array]:
        """All packets, and when they are shown. Raises if the container has lost any."""
        if family in (Family.MP4, Family.AVI) and self.count < len(stream.index_entries):
            listed = sum(entry.size > 0 for entry in stream.index_entries)
            whole.require_all(self.count, listed, "packets")
        columns = np.frombuffer(self._rows, np.int64).reshape(-1, 6).T.copy()
        positions, sizes, is_key, is_shown, shown_at, decoded_at = columns
        is_key[1:] &= self.can_seek
        return Packets(positions, sizes, is_key != 0, is_shown != 0, decoded_at), shown_at


def position_of(packet: Packet) -> int:
    """Where FFmpeg says that a packet is, or -1."""
    return -1 if packet.pos is None else packet.pos


def seconds_of(stream: Stream, times: Array) -> Array:
    """The times of a stream's pictures in the order of display; by its rate, if they are faulty."""
    times = np.sort(times)
    if stream.time_base and NO_TIME not in times[:1] and np.diff(times).all():
        return times * float(stream.time_base.numerator) / stream.time_base.denominator
    return np.arange(len(times)) / float(stream.guessed_rate or _DEFAULT_RATE)


def _as_shown(track: Track, frame: Frame) -> Track:
    """A track with the size and the orientation of its first frame."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    orientation = 1 if matrix is None else orientation_of(np.frombuffer(bytes(matrix), np.int32))
    return track._replace(height=frame.height, width=frame.width, orientation=orientation)


def _first_frame(source: Source) -> Frame:
    with source.open() as file, open_container(file, probes=False) as container:
        stream = best_stream(container)
        prepared(stream.codec_context)
        for frame in container.decode(stream):
            return frame
    raise ValueError("its video stream has no frames")


def by_reading(source: Source, family: Family | None) -> Index | None:
    """The index of a video whose packets are one picture each, in an order that is certain."""
    offset = _PAYLOAD_OFFSETS.get(family) if family else None
    with (
        source.open() as file,
        source.open() as same_file,
        open_container(file, probes=offset is None) as container,
    ):
        stream = best_stream(container)
        keep_only(container, stream)
        track = describe(stream)
        # PyAV tells a rotation only with a frame; and without probing, MPEG-4's size too.
        if family is Family.MP4:
            track = _as_shown(track, _first_frame(source))
        codec = codec_of(track)
        if not (track.height and track.width and codec.is_regular(track.height, track.width)):
            return None
        is_direct = offset is not None and track.codec in SELF_CONTAINED
        log = _Log()
        first_packets: list[memoryview] = []
        types = []  # For `TypedPictures`, each packet's.
        for packet in packets_of(container, stream):
            data = memoryview(packet)
            position = position_of(packet)
            if is_direct and offset:  # Matroska may lace packets, or strip their first bytes.
                position += offset
                start = data[:_COMPARED_BYTES]
                if read_at(same_file, position, len(start)) != start:
                    return None
            if not codec.is_one_picture(data):
                return None
            if isinstance(codec, TypedPictures):
                types.append(codec.type_of(data))
            log.add(packet, position, is_key=packet.is_keyframe and codec.is_entry(data))
            if log.count <= PEEKED_PACKETS:
                first_packets.append(data)

        packets, shown_at = log.finish(stream, family)
        if not log.can_seek or not (is_direct or packets.is_shown.all()):
            return None
        # AVI has only times of decoding. FFmpeg guesses the others, often wrongly.
        times = packets.seek_times if family is Family.AVI else shown_at
        assert times is not None
        if isinstance(codec, TypedPictures):
            is_bidirectional = np.array([kind == codec.bidirectional for kind in types], np.bool_)
            ranks = trusted_ranks(codec, packets, display_times(is_bidirectional), None)
        else:
            ranks = trusted_ranks(codec, packets, times, first_packets)
        if ranks is None or (NO_TIME in times and ranks.tolist() != sorted(ranks.tolist())):
            return None
        if is_direct and packets.positions.min() < 0:
            return None
        if family is Family.MATROSKA:
            header = read_at(same_file, 0, min(packets.positions[0], _MOST_HEADER_BYTES))
            if _MATROSKA_PROJECTION in header:
                track = _as_shown(track, _first_frame(source))
        return Index(track, packets, ranks, seconds_of(stream, times), is_direct=is_direct)


def by_decoding(file: IO[bytes], family: Family | None) -> Index:
    """The index of any video. Each frame tells its packet by the number that we stamp on that."""
    with open_container(file) as container:
        stream = best_stream(container)
        keep_only(container, stream)
        track = describe(stream)
        codec = codec_of(track)
        decoder = prepared(stream.codec_context)
        log = _Log()
        by_rank = array.array("q")

        def frames() -> Iterator[Frame]:
            has_started = family is not None  # Only a broadcast is recorded from midway.
            for packet in packets_of(container, stream):
                has_started |= packet.is_keyframe
                is_key = packet.is_keyframe and codec.is_entry(memoryview(packet))
                log.add(packet, position_of(packet), is_key=is_key)
                packet.pts = packet.dts = log.count - 1
                try:
                    yield from decoder.decode(packet)
                except pyav().InvalidDataError:
                    if has_started:
                        raise
            yield from decoder.decode(None)

        for frame in frames():
            if not by_rank:
                track = _as_shown(track, frame)
            by_rank.append(-1 if frame.pts is None else frame.pts)

        packets, shown_at = log.finish(stream, family)
        pictures = np.frombuffer(by_rank, np.int64)
        if len(np.intersect1d(pictures, np.arange(log.count))) < len(pictures):
            raise ValueError("its frames cannot be told apart, since some share a packet")
        ranks = np.full(log.count, NO_RANK)
        ranks[pictures] = np.arange(len(pictures))
        times = packets.seek_times if family is Family.AVI else shown_at
        assert times is not None
        return Index(track, packets, ranks, seconds_of(stream, times[pictures]), is_direct=False)
