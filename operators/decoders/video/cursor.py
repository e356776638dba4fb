"""Decoding some frames of a video, and as few others as possible.

Each packet is stamped with its number, which the decoder hands on to the frame. So a frame is known
by its packet, and never by counting. Every picture that goes in must come out, undamaged and in the
order of the index; anything else is an error.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

from dalilite._engine.pool.locks import ProcessLock

from .. import whole
from ..ffmpeg.library import Decoder, Frame, blaming_the_file, pyav
from ..ffmpeg.sources import Source
from .dispatch import codec_of
from .index import NO_RANK, Index
from .packets import PacketReader, reader_of

_MOST_H264_REORDERING = 16


class _Run(NamedTuple):
    """Packets to decode without a jump: from `start` to before `stop`, for the sake of `wanted`."""

    start: int
    stop: int
    wanted: list[int]


class Cursor:
    """A decoder, and its place in one video. One thread at a time may use it.

    Attributes:
        last_rank: That of the latest picture that it has given or passed over.
        is_resumable: Whether it stands ready for later frames, after a call of `frames`.
    """

    def __init__(self, source: Source, index: Index) -> None:
        self.source = source
        self.index = index
        self.last_rank = NO_RANK
        self.is_resumable = False
        self._codec = codec_of(index.track)
        # Where the times show no reordering, a muxer may have lost it. Only decoding shows that.
        self._drops = index.has_only_pictures and index.reorder_depth > 0
        self._decoder: Decoder = None
        self._next = 0
        self._first_rank = 0  # Pictures before it refer to some that were not decoded.
        self._pending: set[int] = set()  # The packets whose pictures have not come out yet.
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
            self.source.open() as file,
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
        ranks, keys = self.index.ranks, self.index.keys
        runs: list[_Run] = []
        for packet in packets:
            stop = packet + 1
            while stop < len(ranks) and ranks[stop] == NO_RANK:  # It may be a second field.
                stop += 1
            reached = runs[-1].stop if runs else 0
            later_keys = keys[keys.searchsorted(reached, "right") : keys.searchsorted(packet + 1)]
            # In an open group of pictures, those before the key refer to the group before.
            entries = (
                key
                for key in map(int, later_keys[::-1])
                if ranks[key] <= ranks[packet] and reader.is_entry(key, self._codec)
            )
            entry = next(entries, 0)
            if entry or not runs:
                runs.append(_Run(entry, stop, []))
            runs[-1] = runs[-1]._replace(stop=max(stop, runs[-1].stop))
            runs[-1].wanted.append(packet)
        return runs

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
        ranks = self.index.ranks
        wanted = set(run.wanted)
        stop = len(ranks) if is_open_ended else run.stop
        # Pictures of a higher rank may be wanted by the next call.
        highest_droppable = ranks[run.wanted[-1]] if is_open_ended else len(ranks)
        is_drained = False

        def advance() -> None:
            nonlocal is_drained
            if is_drained:
                raise whole.cut_off("some frames of the clip do not come out of the decoder")
            if self._next < stop:
                may_drop = self._next not in wanted and ranks[self._next] < highest_droppable
                self._send(reader, may_drop and self._drops)
            else:
                self._receive(self._decoder.decode(None))
                is_drained = True

        for packet in run.wanted:
            while not (self._ready and self._ready[0].pts == packet):
                if self._ready:
                    self._ready.popleft()
                else:
                    advance()
            self.last_rank = ranks.item(packet)
            yield self._ready.popleft()
        # A reference of those frames that is shown after them has not been checked yet.
        while self._pending and min(self._pending) < run.stop:
            advance()
        if is_drained:
            self._next = len(ranks)

    def _send(self, reader: PacketReader, may_drop: bool) -> None:
        number = self._next
        self._next += 1
        data = reader.read(number)
        if may_drop and self._codec.is_droppable(data):
            return
        packet = reader.as_packet(data)
        packet.pts = packet.dts = number
        is_expected = self.index.ranks[number] >= self._first_rank
        if is_expected:
            self._pending.add(number)
        try:
            self._receive(self._decoder.decode(packet))
        except pyav().InvalidDataError:
            if is_expected:
                raise

    def _receive(self, frames: list[Frame]) -> None:
        ranks = self.index.ranks
        for frame in frames:
            if frame.pts not in self._pending:
                continue
            self._pending.remove(frame.pts)
            if frame.is_corrupt:
                raise whole.cut_off(f"its video packet {frame.pts:,} cannot be decoded in full")
            if any(ranks[other] < ranks[frame.pts] for other in self._pending):
                raise whole.cut_off(
                    f"frames near its packet {frame.pts:,} are lost or out of order"
                )
            self._ready.append(frame)


class IdleCursors:
    """Cursors that wait for a later clip of their video, which a reader in order will ask for.

    Any number of threads may use it. A cursor is either in here, or with one thread.
    """

    def __init__(self, capacity: int) -> None:
        self._cursors: deque[Cursor] = deque(maxlen=capacity)
        self._lock = ProcessLock()

    def take(self, index: Index, frame: int) -> Cursor | None:
        """The one that is closest before a frame."""
        rank = index.ranks[index.frames[frame]]
        with self._lock.get():
            before = [one for one in self._cursors if one.index is index and one.last_rank < rank]
            closest = max(before, key=lambda one: one.last_rank, default=None)
            if closest is not None:
                self._cursors.remove(closest)
        return closest

    def put(self, cursor: Cursor) -> None:
        """Keep one, in place of the oldest."""
        with self._lock.get():
            self._cursors.append(cursor)
