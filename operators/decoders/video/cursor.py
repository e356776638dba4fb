"""Decoding some frames of a video, and as few others as possible.

Each packet is stamped with its rank, which the decoder hands on to the frame. So a frame is known
by its packet, and never by counting. Every picture that goes in must come out, undamaged and in the
order of the index; anything else is an error.
"""

from bisect import bisect
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

from dalilite._engine.pool.locks import ProcessLock

from .. import whole
from ..ffmpeg.library import Decoder, Frame, Packet, blaming_the_file, pyav
from ..ffmpeg.sources import Source
from .dispatch import codec_of
from .index import NO_RANK, Index
from .packets import PacketReader, reader_of

_MOST_H264_REORDERING = 16
_PREPARED_PACKETS = 32


class _Run(NamedTuple):
    """Packets to decode without a jump: from `start` to before `stop`, for the sake of `wanted`."""

    start: int
    stop: int
    wanted: list[int]


class Cursor:
    """A decoder, and its place in one video. One thread at a time may use it.

    Attributes:
        last_rank: The rank of the latest picture that it has given or passed over.
        is_resumable: Whether it stands ready for later frames, after a call of `frames`.
    """

    def __init__(self, source: Source, index: Index) -> None:
        self._source = source
        self.index = index
        self.last_rank = NO_RANK
        self.is_resumable = False
        self._codec = codec_of(index.track)
        # Where the times show no reordering, a muxer may have lost it. Only decoding shows that.
        self._drops = index.has_only_pictures and index.reorder_depth > 0
        self._decoder: Decoder = None
        self._next = 0
        self._first_rank = 0  # Pictures before it refer to some that were not decoded.
        self._pending: dict[int, int] = {}  # By rank, the packets of pictures yet to come out.
        self._ready: deque[Frame] = deque()

    def frames(self, numbers: Sequence[int], *, stays_ready: bool = False) -> Iterator[Frame]:
        """Some frames, by ascending numbers. Damage may be told only after the last, so go on.

        Args:
            stays_ready: Whether to keep the pictures after the last frame, for another call.
        """
        index = self.index
        packets = index.frames[list(numbers)].tolist()
        with (
            blaming_the_file(),
            self._source.open() as file,
            closing(reader_of(file, index)) as reader,
        ):
            runs = self._plan(reader, packets)
            is_resumed, self.is_resumable = self.is_resumable, False
            for run in runs:
                if not (is_resumed and run is runs[0] and run.start <= self._next):
                    self._jump(reader, run.start)
                is_open_ended = stays_ready and index.is_direct and run is runs[-1]
                yield from self._decode(reader, run, is_open_ended)
            self.is_resumable = stays_ready and index.is_direct and self._next < len(index.ranks)

    def _plan(self, reader: PacketReader, packets: list[int]) -> list[_Run]:
        ranks = self.index.ranks
        starts: list[int] = []
        stops: list[int] = []
        wanted: list[list[int]] = []
        for packet in packets:
            stop = packet + 1
            while stop < len(ranks) and ranks.item(stop) == NO_RANK:  # It may be a second field.
                stop += 1
            entry = self._entry_for(reader, packet, after=stops[-1] if stops else 0)
            if entry or not starts:
                starts.append(entry)
                stops.append(stop)
                wanted.append([])
            stops[-1] = max(stops[-1], stop)
            wanted[-1].append(packet)
        return list(map(_Run, starts, stops, wanted))

    def _entry_for(self, reader: PacketReader, packet: int, *, after: int) -> int:
        """The last key past `after` from which a packet can be decoded, or 0."""
        ranks, keys = self.index.ranks, self.index.keys
        for place in reversed(range(bisect(keys, after), bisect(keys, packet))):
            key = keys.item(place)
            # In an open group of pictures, those before the key refer to the group before.
            if ranks[key] <= ranks[packet] and reader.is_entry(key, self._codec):
                return key
        return 0

    def _jump(self, reader: PacketReader, entry: int) -> None:
        reader.seek(entry)
        if self._decoder is None:
            self._decoder = reader.new_decoder()
        self._decoder.flush_buffers()
        if self.index.track.codec == "h264":
            # Or FFmpeg guesses this, and loses the pictures that prove it wrong.
            depth = max(self._decoder.reorder_depth, self.index.reorder_depth)
            self._decoder.reorder_depth = min(depth, _MOST_H264_REORDERING)
        self._next = entry
        self._first_rank = self.index.ranks.item(entry) if entry else 0
        self.last_rank = NO_RANK
        self._pending.clear()
        self._ready.clear()

    def _decode(self, reader: PacketReader, run: _Run, is_open_ended: bool) -> Iterator[Frame]:
        wanted = self.index.ranks[run.wanted].tolist()
        feeding = self._feed(reader, run, wanted, is_open_ended)
        ready = self._ready
        for rank in wanted:
            while not (ready and ready[0].pts == rank):
                if ready:
                    ready.popleft()
                else:
                    next(feeding)
            self.last_rank = rank
            yield ready.popleft()
        # A reference of those frames that is shown after them has not been checked yet.
        while self._pending and min(self._pending.values()) < run.stop:
            next(feeding)

    def _feed(
        self, reader: PacketReader, run: _Run, wanted: list[int], is_open_ended: bool
    ) -> Iterator[None]:
        """Decode a run, and pause whenever a frame of the `wanted` ranks may be ready.

        Python runs several times as slowly right after the decoder has filled the CPU's caches, so
        packets are prepared some at a time.
        """
        count = len(self.index.ranks)
        # Pictures of a higher rank may be wanted by the next call.
        droppable_below = wanted[-1] if is_open_ended else count
        kept = set(wanted)
        while self._next < (count if is_open_ended else run.stop):
            stop = max(min(self._next + _PREPARED_PACKETS, run.stop), self._next + 1)
            for number, rank, packet in self._prepare(reader, stop, kept, droppable_below):
                self._send(number, rank, packet)
                if self._ready:
                    yield
        self._next = count
        self._receive(self._decoder.decode(None))
        yield
        raise whole.cut_off("some frames of the clip do not come out of the decoder")

    def _prepare(
        self, reader: PacketReader, stop: int, kept: set[int], droppable_below: int
    ) -> list[tuple[int, int, Packet]]:
        """The number, the rank and the packet of each that must be decoded before `stop`."""
        prepared = []
        ranks = self.index.ranks[self._next : stop].tolist()
        for number, rank in enumerate(ranks, self._next):
            data = reader.read(number)
            may_drop = self._drops and rank < droppable_below and rank not in kept
            if not (may_drop and self._codec.is_droppable(data)):
                packet = reader.as_packet(data)
                packet.pts = packet.dts = rank
                prepared.append((number, rank, packet))
        self._next = stop
        return prepared

    def _send(self, number: int, rank: int, packet: Packet) -> None:
        is_expected = rank >= self._first_rank
        if is_expected:
            self._pending[rank] = number
        try:
            self._receive(self._decoder.decode(packet))
        except pyav().InvalidDataError:
            if is_expected:
                raise

    def _receive(self, frames: list[Frame]) -> None:
        pending = self._pending
        for frame in frames:
            if (rank := frame.pts) not in pending:
                continue
            if frame.is_corrupt:
                raise whole.cut_off(f"its video packet {pending[rank]:,} cannot be decoded in full")
            if rank != min(pending):
                raise whole.cut_off(
                    f"frames near its packet {pending[rank]:,} are lost or out of order"
                )
            del pending[rank]
            self._ready.append(frame)


class IdleCursors:
    """Cursors that wait for a later clip of their video, which a reader in order will ask for.

    Any number of threads may use it. A cursor is either in here, or with one thread.
    """

    def __init__(self, capacity: int) -> None:
        self._cursors: deque[Cursor] = deque(maxlen=capacity)
        self._lock = ProcessLock()

    def take(self, index: Index, frame: int) -> Cursor | None:
        """The cursor that is closest before a frame."""
        rank = index.ranks[index.frames[frame]]
        with self._lock.get():
            before = [one for one in self._cursors if one.index is index and one.last_rank < rank]
            closest = max(before, key=lambda one: one.last_rank, default=None)
            if closest is not None:
                self._cursors.remove(closest)
        return closest

    def put(self, cursor: Cursor) -> None:
        """Keep a cursor, if need be in place of the oldest."""
        with self._lock.get():
            self._cursors.append(cursor)
