"""A clip on its way from its file to pixels."""

import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, Self

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.rows.builder import RowBuilder, by_row
from dalilite._engine.rows.options import numbers
from dalilite._engine.rows.values import Cells, Job, Slot
from dalilite._jit.row_steps import row_step

from ...tensor.frame_stream import FrameStream, frame_of
from ...tensor.windows import Box
from ..ffmpeg.sources import Source
from ..raster.orientation import as_stored
from .colour import convert_frame, scratch_bytes
from .cursor import Cursor, IdleCursors
from .index import Index
from .planes import Planes, filled_planes, planes_of
from .selection import FILL

MAX_CLIP_BYTES = 1 << 33
_NANOSECONDS_PER_PIXEL = 4
"""For each frame of a clip, with the few others that it takes to decode it."""


class Clip:
    """Some frames of a video. One thread at a time decodes it.

    Args:
        frames: Their numbers in any order, or `FILL`.
        idle: Where decoders wait between clips, if the next clip of this video will follow soon.
    """

    def __init__(
        self, source: Source, index: Index, frames: Array, idle: IdleCursors | None = None
    ) -> None:
        self.index = index
        self.frames = frames
        self._source = source
        self._idle = idle
        self._steps: Iterator[tuple[int, Planes]] = iter(())
        self._job_end: tuple[int, ...] = ()

    def record(self) -> "_Record":
        """What a row program knows it by."""
        _CLIPS[id(self)] = self
        track = self.index.track
        height, width = track.upright_size
        scratch = scratch_bytes(track.width)
        pixels = len(self.frames) * height * width
        return _Record(len(self.frames), height, width, 3, id(self), pixels, scratch)

    def start(
        self, anchor: list[int], shape: list[int], fill: tuple[int, ...], *, as_rgb: bool
    ) -> None:
        """Begin to decode a window of the clip."""
        track = self.index.track
        first, top, left, _ = anchor
        length, height, width, _ = shape
        window = as_stored((top, left, height, width), track.orientation, track.height, track.width)
        self._job_end = *window, track.orientation, 0
        self._steps = self._decode(self.frames[first : first + length], fill, as_rgb)

    def step(self) -> tuple[int, tuple[object, ...]]:
        """The next frame's place in the window, and its job, which is valid until the next step."""
        place, planes = next(self._steps)
        return place, planes + self._job_end

    def finish(self) -> None:
        """After the last step: raise for any damage that is still to be found."""
        next(self._steps, None)

    def _decode(
        self, frames: Array, fill: tuple[int, ...], as_rgb: bool
    ) -> Iterator[tuple[int, Planes]]:
        places: dict[int, list[int]] = {}
        for place, number in enumerate(frames.tolist()):
            places.setdefault(number, []).append(place)
        if FILL in places:
            planes, _memory = filled_planes(fill, self.index.track)
            yield from ((place, planes) for place in places.pop(FILL))
        if not (wanted := sorted(places)):
            return
        cursor = self._idle and self._idle.take(self.index, wanted[0])
        cursor = cursor or Cursor(self._source, self.index)
        decoded = cursor.frames(wanted, stays_ready=self._idle is not None)
        for frame, number in zip(decoded, wanted, strict=True):
            planes, _memory = planes_of(frame, self.index.track, as_rgb=as_rgb)
            yield from ((place, planes) for place in places[number])
        if self._idle and cursor.is_resumable:
            self._idle.put(cursor)


_CLIPS = weakref.WeakValueDictionary[int, Clip]()
"""By their handles. A frame of a row program holds only numbers."""


class _Record(NamedTuple):
    frames: int
    height: int
    width: int
    channels: int
    handle: int
    pixels: int
    scratch: int


def as_batch(clips: Sequence[Clip]) -> Batch:
    """The input of `decode`, which keeps the clips alive."""
    records = np.array([clip.record() for clip in clips], np.int64)
    batch = Batch.of(records.reshape(len(clips), len(_Record._fields)))
    return Batch(batch.shapes, np.int64, "", batch.addresses, (batch.owner, clips))


@by_row
def decode(row: RowBuilder, records: Slot, *, fill: tuple[int, ...], as_rgb: bool) -> "Decoding":
    """The row set-up of every video operator."""
    return Decoding(row, records, fill, as_rgb)


@row_step
def _require_room(size: int) -> int:
    return int(size > MAX_CLIP_BYTES)


class Decoding(FrameStream):
    """A window of a clip, not decoded yet."""

    window_axes = frozenset({0, 1, 2})

    def __init__(self, row: RowBuilder, records: Slot, fill: tuple[int, ...], as_rgb: bool) -> None:
        cells = numbers(row, "clips", records, len(_Record._fields), np.int64)
        self._fields = {name: cells[place] for place, name in enumerate(_Record._fields)}
        super().__init__(row, np.dtype(np.uint8), (None, None, None, 3), "FHWC", cells[:4])
        self._anchor = row.constant([0, 0, 0, 0])
        self._fill = fill
        self._as_rgb = as_rgb

    def cropped(self, row: RowBuilder, box: Box) -> Self:
        row.add(anchor := row.copy_of(self._anchor), box.anchor)
        return self.changed(row, _anchor=anchor, shape=box.shape, extents=box.extents)

    def compute(self, row: RowBuilder) -> Slot:
        output = row.like(self)
        size = row.size(output)
        row.step(
            _require_room,
            size,
            fails=lambda at: ValueError(
                f"expected a clip of at most 8 GiB, got shape {at(self.shape)}; take fewer frames"
            ),
        )
        with self._each_job(row, output) as (place, job):
            self._convert(row, job, frame_of(row, output, place))
        return output

    @contextmanager
    def each_frame(self, row: RowBuilder, output: Slot) -> Iterator[tuple[Cells, Slot]]:
        with self._each_job(row, output) as (place, job):
            frame = row.sample(self.dtype, self.extents[1:], "HWC", self.shape[1:])
            self._convert(row, job, frame)
            yield place, frame

    @contextmanager
    def _each_job(self, row: RowBuilder, output: Slot) -> Iterator[tuple[Cells, Job]]:
        """A loop whose block gets a frame's place, and the job that converts it."""
        handle = self._fields["handle"]
        with row.on_behalf_of(self.origin):
            row.add_cost(self._fields["pixels"], _NANOSECONDS_PER_PIXEL)
            row.python(self._start, [handle, self._anchor, self.shape])
        with row.repeated(self.shape[0], [output], is_sequential=True):
            job, place = row.job(convert_frame), row.cells()
            with row.on_behalf_of(self.origin):
                row.python(_describe_next, [handle], [job, place])
            yield place, job
        with row.on_behalf_of(self.origin):
            row.python(_finish, [handle])

    def _convert(self, row: RowBuilder, job: Job, target: Slot) -> None:
        with row.on_behalf_of(self.origin):
            scratch = self._fields["scratch"]
            row.run(job, writes={"target": target}, scratch=scratch, per=row.constant(0))

    def _start(self, handle: Array, anchor: Array, shape: Array) -> None:
        _CLIPS[handle.item()].start(
            anchor.tolist(), shape.tolist(), self._fill, as_rgb=self._as_rgb
        )


def _describe_next(handle: Array, job: Array, place: Array) -> None:
    place[()], job[()] = _CLIPS[handle.item()].step()


def _finish(handle: Array) -> None:
    _CLIPS[handle.item()].finish()
