"""The frames of an MP3 file, or one of layer I or II (ISO 11172-3 and 13818-3, section 2.4).

libsndfile stops at the length that a file's first frame suggests: the count in a Xing frame, which
covers only the first of some joined files, or else a guess from the bit rate.
"""

import functools
import re
from typing import NamedTuple

from .. import whole
from .streams import Bytes, Stream, after_id3_tags

_MPEG_1, _MPEG_2, _MPEG_2_5 = 3, 2, 0
_RATES = {
    _MPEG_1: (44100, 48000, 32000),
    _MPEG_2: (22050, 24000, 16000),
    _MPEG_2_5: (11025, 12000, 8000),
}
_MPEG_1_KILOBITS = {
    1: (0, 32, 64, 96, 128, 160, 192, 224, 256, 288, 320, 352, 384, 416, 448),
    2: (0, 32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384),
    3: (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320),
}
_MPEG_2_KILOBITS = {
    1: (0, 32, 48, 56, 64, 80, 96, 112, 128, 144, 160, 176, 192, 224, 256),
    2: (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160),
    3: (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160),
}
"""Bit rates by layer and index. Index 0 is the free format, whose frames state no size."""

_MONO = 3
_HEADER_BYTES = 4
_MOST_FRAME_BYTES = 3456
_XING_HAS_FRAMES, _XING_HAS_BYTES = 1, 2
_VBRI_OFFSET = 36
ID3V1_BYTES = 128
_SYNC = re.compile(rb"\xff(?=[\xe2-\xff])")
_TAGS = b"ID3", b"TAG", b"APETAGEX", b"LYRICSBEGIN"
_FRAMES_TO_TRUST = 3


class _Format(NamedTuple):
    """What all frames of a stream have in common."""

    version: int
    layer: int
    rate: int
    is_mono: bool

    @property
    def samples_per_frame(self) -> int:
        if self.layer == 1:
            return 384
        return 576 if self.layer == 3 and self.version != _MPEG_1 else 1152

    @property
    def side_info_bytes(self) -> int:
        if self.version == _MPEG_1:
            return 17 if self.is_mono else 32
        return 9 if self.is_mono else 17


class _Frame(NamedTuple):
    """A frame's header. Its size is `unpadded`, which is 0 in the free format, plus `padding`."""

    format: _Format
    unpadded: int
    padding: int


class _Run(NamedTuple):
    """Frames of one format that follow each other without a gap."""

    format: _Format
    frames: int
    end: int


class _Summary(NamedTuple):
    """What a Xing or VBRI frame says of the frames after it. 0 stands for "not stated"."""

    frames: int
    size: int
    is_xing: bool


@functools.lru_cache(4096)
def _frame(header: bytes) -> _Frame | None:
    if len(header) < _HEADER_BYTES or header[0] != 0xFF or header[1] < 0xE0:
        return None
    version = (header[1] >> 3) & 3
    layer = 4 - ((header[1] >> 1) & 3)
    bit_rate_index = header[2] >> 4
    rate_index = (header[2] >> 2) & 3
    is_padded = (header[2] >> 1) & 1
    if version not in _RATES or layer == 4 or bit_rate_index == 15 or rate_index == 3:
        return None
    format = _Format(version, layer, _RATES[version][rate_index], header[3] >> 6 == _MONO)
    kilobits = (_MPEG_1_KILOBITS if version == _MPEG_1 else _MPEG_2_KILOBITS)[layer][bit_rate_index]
    slot_bytes = 4 if layer == 1 else 1
    # A kilobit is 125 bytes.
    slots = format.samples_per_frame * kilobits * 125 // (format.rate * slot_bytes)
    return _Frame(format, slots * slot_bytes, is_padded * slot_bytes)


def _frame_at(data: bytes, position: int) -> _Frame | None:
    return _frame(data[position : position + _HEADER_BYTES])


def _free_frame_bytes(data: bytes, start: int, first: _Frame) -> int:
    """The unpadded size of free-format frames, from where the second starts; 0 if none does."""
    for sync in _SYNC.finditer(data, start + _HEADER_BYTES + 1, start + _MOST_FRAME_BYTES + 2):
        second = _frame_at(data, sync.start())
        if second and (second.format, second.unpadded) == (first.format, 0):
            return sync.start() - start - first.padding
    return 0


def _summary(data: bytes, start: int, format: _Format) -> _Summary | None:
    def number(position: int) -> int:
        return int.from_bytes(data[position : position + 4])

    if data.startswith(b"VBRI", vbri := start + _VBRI_OFFSET):
        return _Summary(frames=number(vbri + 14), size=number(vbri + 10), is_xing=False)
    xing = start + _HEADER_BYTES + format.side_info_bytes
    if format.layer != 3 or not data.startswith((b"Xing", b"Info"), xing):
        return None
    if any(data[start + _HEADER_BYTES + 2 : xing]):  # With side information, mpg123 plays it.
        return None
    flags = number(xing + 4)
    frames = number(xing + 8) if flags & _XING_HAS_FRAMES else 0
    size_field = xing + (12 if flags & _XING_HAS_FRAMES else 8)
    return _Summary(frames, number(size_field) if flags & _XING_HAS_BYTES else 0, is_xing=True)


def _run(data: bytes, start: int, most: float = float("inf")) -> _Run | None:
    """Walk up to `most` frames. Another file's Xing frame ends the run."""
    if not (first := _frame_at(data, start)):
        return None
    free_bytes = first.unpadded or _free_frame_bytes(data, start, first)
    if free_bytes <= _HEADER_BYTES:
        return None
    format, count, position = first.format, 0, start
    side_info_end = _HEADER_BYTES + format.side_info_bytes
    while count < most:
        frame = _frame(data[position : position + _HEADER_BYTES])
        if not frame or frame.format != format or bool(frame.unpadded) != bool(first.unpadded):
            break
        is_named = data.startswith((b"Xing", b"Info"), position + side_info_end)
        if count and is_named and _summary(data, position, format):
            break
        position += (frame.unpadded or free_bytes) + frame.padding
        count += 1
    return _Run(format, count, position)


def _next_frames(data: bytes, position: int) -> int | None:
    """The next place where frames start, and not just some bytes that look like one."""
    for sync in _SYNC.finditer(data, position):
        frame = _frame_at(data, sync.start())
        run = frame and frame.unpadded and _run(data, sync.start(), _FRAMES_TO_TRUST)
        if run and run.frames == _FRAMES_TO_TRUST:
            return sync.start()
    return None


def starts_here(file: Bytes, position: int) -> bool:
    """Whether there is a frame's header at `position`."""
    return _frame(file[position : position + _HEADER_BYTES]) is not None


def runs(file: Bytes, position: int, end: int | None = None) -> list[Stream]:
    """The recordings from byte `position` up to `end`. Only tags may lie between them."""
    data, found = file[:end], []
    while True:
        if run := _run(data, position):
            whole.require(whole.Claim(least_bytes=run.end), len(data))
            found.append(_stream(data, position, run))
            position = run.end
            continue
        if data[position : position + 1] == b"\xff" and position + _HEADER_BYTES > len(data):
            raise whole.cut_off("it ends inside an MPEG frame")
        after_tags = after_id3_tags(data, position)
        whole.require(whole.Claim(least_bytes=after_tags), len(data))
        if data.startswith(b"TAG", after_tags):
            after_tags += ID3V1_BYTES
        if after_tags > position and _frame_at(data, after_tags):
            position = after_tags
            continue
        if (resumed := _next_frames(data, after_tags)) is None:
            return found
        if found and not data.startswith(_TAGS, position):
            raise whole.cut_off(f"its MPEG frames break off at byte {position:,}")
        position = resumed


def _stream(data: bytes, start: int, run: _Run) -> Stream:
    """A run of frames as libsndfile must see it, to decode all of them. Raises if any are lost."""
    count = run.frames
    if summary := _summary(data, start, run.format):
        # Some encoders count the summary's own frame too.
        counts_itself = summary.frames == run.frames and 0 < summary.size <= run.end - start
        whole.require_all(run.frames - 1, summary.frames - counts_itself, "MPEG frames")
        if summary.is_xing and summary.frames == run.frames - 1 > 0:
            return Stream(start, run.end)  # mpg123 then trims the encoder's delay and padding.
        if summary.is_xing:
            own_frame = _run(data, start, most=1)
            assert own_frame
            start, count = own_frame.end, count - 1
    # libsndfile's guess is the file's size over the first frame's. Zeros make it large enough.
    first_frame = _run(data, start, most=1)
    first_bytes = first_frame.end - start if first_frame else 0
    padding = max((count + 2) * (first_bytes + 4) - (run.end - start), 0)
    return Stream(start, run.end, frames=count * run.format.samples_per_frame, padding=padding)
