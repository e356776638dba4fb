"""Decoding through soundfile, or else FFmpeg, for all audio that our own decoders do not take."""

import functools
import io
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array

from .. import whole
from ..ffmpeg import sound as ffmpeg_sound
from . import flac_streams
from .flac_header import read_flac_header
from .header import header_of
from .streams import Bytes, OnDisk, Stream, after_id3_tags
from .survey import survey, survey_on_disk

_UNKNOWN_LENGTH = 2**63 - 1
_LOSSY_SUBTYPES = "VORBIS", "OPUS", "MPEG"
_STATELESS_SUBTYPES = "PCM", "FLOAT", "DOUBLE", "ULAW", "ALAW"
_SETTLING_SECONDS = 1
"""A lossy decoder starts this much before a segment, and then gives what it would have given."""
_WRONGLY_SEEKING = "SDS", "PAF", "DWVW"
"""The formats and subtypes in which libsndfile seeks to a wrong frame."""


class Segment(NamedTuple):
    """A part of a recording, in seconds. A duration of 0 or less means "to the end"."""

    offset: float = 0.0
    duration: float = 0.0

    def span(self, rate: int) -> tuple[int, int]:
        """Its first frame and its length, in a recording without end."""
        length = self.duration * rate if self.duration > 0 else whole.ENDLESS
        return int(min(self.offset * rate, whole.ENDLESS)), int(min(length, whole.ENDLESS))

    def frames(self, total: int, rate: int) -> tuple[int, int]:
        """Its first frame and its length, cut to the recording."""
        first, most = self.span(rate)
        if first and first >= total:
            raise ValueError(f"offset {self.offset} s is past the end, at {total / rate:g} s")
        return first, min(total - first, most)


class Piece(NamedTuple):
    """A part of a recording, in frames. It is like `Segment`."""

    first: int
    length: int

    def span(self, rate: int) -> tuple[int, int]:
        return self

    def frames(self, total: int, rate: int) -> tuple[int, int]:
        whole.require_all(total, self.first + self.length, "audio frames")
        return self


class Measures(NamedTuple):
    """What a file holds. Its values `is_integer` if they are whole numbers."""

    frames: int
    channels: int
    rate: int
    is_integer: bool


class _Library:
    """A stream that libsndfile decodes.

    Attributes:
        is_integer: Whether it holds whole numbers.
        seeks_exactly: Whether a part has the very values that it has in the whole.
    """

    def __init__(self, sound: Any, stream: Stream) -> None:
        self._sound, self._stream = sound, stream
        self.rate: int = sound.samplerate
        self.channels: int = sound.channels
        self.frames: int = sound.frames if stream.frames is None else stream.frames
        self.is_integer = not sound.subtype.startswith(("FLOAT", "DOUBLE", *_LOSSY_SUBTYPES))
        names = sound.format, sound.subtype
        self._seeks = sound.can_seek() and not any(
            name.startswith(_WRONGLY_SEEKING) for name in names
        )
        self.seeks_exactly: bool = self._seeks and sound.subtype.startswith(_STATELESS_SUBTYPES)
        if self.frames == _UNKNOWN_LENGTH or (self.frames == 0 and stream.has_surplus):
            raise whole.cut_off("it does not state its length")

    def _seek_before(self, first: int) -> int:
        """Go to a frame from which `first` is decoded right, and return it."""
        sound = self._sound
        if not self._seeks:
            return 0
        position = min(first, self.frames - self._stream.unseekable_frames)
        if sound.subtype.startswith(_LOSSY_SUBTYPES):
            position -= _SETTLING_SECONDS * self.rate
        position = max(position, 0)
        # `soundfile.read` seeks to the start, which changes the last bits of what mpg123 gives.
        if position == 0 and not sound.subtype.startswith("MPEG"):
            return 0
        if sound.seek(position) != position:
            raise whole.cut_off(f"its frame {position:,} cannot be found")
        return position

    def blocks(self, first: int, count: int, dtype: np.dtype[Any]) -> Iterator[Array]:
        """Decode some frames, in blocks no larger than the stream's size makes credible."""
        size = self._stream.end - self._stream.start
        most_frames = whole.credible_audio_values(size) // self.channels
        position, stop = self._seek_before(first), first + count
        while position < stop:
            block = self._sound.read(min(stop - position, most_frames), dtype.name, always_2d=True)
            if not len(block):
                break
            if position >= first:
                yield block
            elif position + len(block) > first:
                yield block[first - position :].copy()
            position += len(block)
        whole.require_all(position, stop, "audio frames")


class _OddFlac:
    """A FLAC stream of a depth that libsndfile lacks, such as 20 bits. It is like `_Library`."""

    is_integer = True
    seeks_exactly = False

    def __init__(self, data: bytes, stream: Stream) -> None:
        self._content = np.frombuffer(data, np.uint8)
        self._headers = header_of(read_flac_header, data)
        self.rate = int(self._headers["rate"][0])
        self.channels = int(self._headers["channels"][0])
        if stream.frames is None or not self.rate:
            raise whole.cut_off("its FLAC header does not fit its frames")
        self.frames = self._headers["frames"] = stream.frames

    def blocks(self, first: int, count: int, dtype: np.dtype[Any]) -> Iterator[Array]:
        whole.require(whole.Claim(values=(first + count) * self.channels), 0)
        values = flac_streams.decode_start(self._headers, self._content, first + count, dtype)
        yield values[first:].copy() if first else values


_Decoder = _Library | _OddFlac | ffmpeg_sound.Sound


@functools.cache
def _sound_file() -> Any:
    import soundfile  # It takes a tenth of a second to load, and most pipelines never need it.

    class Sequential(soundfile.SoundFile):  # type: ignore[misc]
        """soundfile seeks after each read if it can, which many decoders do not survive."""

        can_seek = soundfile.SoundFile.seekable

        def seekable(self) -> bool:
            return False

    return Sequential


@contextmanager
def _decoder(file: Bytes, stream: Stream, path: Any) -> Iterator[_Decoder]:
    from soundfile import LibsndfileError

    if stream.is_for_ffmpeg:
        with open(path, "rb") if path else io.BytesIO(file[:]) as opened:
            yield ffmpeg_sound.Sound(opened, len(file))
        return
    if stream.has_odd_depth:
        yield _OddFlac(stream.bytes_in(file), stream)
        return
    if path and stream.is_all_of(file):
        source = path if os.name == "nt" else os.fsencode(path)  # soundfile refuses surrogates.
    else:
        source = io.BytesIO(stream.bytes_in(file))
    try:
        with _sound_file()(source) as sound:
            yield _Library(sound, stream)
    except LibsndfileError as error:
        raise ValueError(f"cannot decode the audio: {error.error_string}") from None


def _require_ends(file: Bytes, streams: list[Stream], path: Any) -> None:
    """Raise for a cut-off file that the survey could not tell, whichever part of it is wanted."""
    for stream in streams:
        if stream.has_doubtful_end:
            with _decoder(file, stream, path) as decoder:
                list(decoder.blocks(decoder.frames - 1, 1, np.dtype(np.float32)))


@contextmanager
def _surveyed(path: Any) -> Iterator[tuple[OnDisk, list[Stream]]]:
    with open(path, "rb") as opened:
        file = OnDisk(opened)
        streams = survey_on_disk(path, file, os.fstat(opened.fileno()))
        _require_ends(file, streams, path)
        yield file, streams


def measure(path: Any) -> Measures | None:
    """What the file at a path holds, if any `Piece` of it can be read alone, and exactly."""
    with _surveyed(path) as (file, streams):
        if len(streams) > 1 or streams[0].is_for_ffmpeg:
            return None
        with _decoder(file, streams[0], path) as decoder:
            values = decoder.frames * decoder.channels
            if not decoder.seeks_exactly or values > whole.credible_audio_values(len(file)):
                return None
            whole.require(whole.Claim(values=values, sample_rate=decoder.rate), 0)
            return Measures(decoder.frames, decoder.channels, decoder.rate, decoder.is_integer)


def stated_seconds(source: Any) -> float:
    """The duration that the header of a file states, given its bytes or its path."""
    from soundfile import LibsndfileError

    with open(source, "rb") if isinstance(source, str) else io.BytesIO(source) as file:
        content = OnDisk(file)
        start = after_id3_tags(content, 0)
        if ffmpeg_sound.is_for_ffmpeg(content[start : start + ffmpeg_sound.HEAD_BYTES]):
            return ffmpeg_sound.stated_seconds(file)
        file.seek(0)
        try:
            with _sound_file()(file) as sound:
                frames, rate = sound.frames, sound.samplerate
        except LibsndfileError as error:
            raise ValueError(f"cannot decode the audio: {error.error_string}") from None
    if frames == _UNKNOWN_LENGTH:
        raise whole.cut_off("it does not state its length")
    return frames / rate


def read(
    source: Any, segment: Segment | Piece, dtype: np.dtype[Any], rate: float, downmix: bool
) -> tuple[Array, int]:
    """Decode a file's bytes, or the file at a path, to shape (time, channels), and give its rate.

    Values come as `dtype` if the file holds integers that need no mixing and no resampling to
    `rate`, and otherwise as float32.
    """
    if isinstance(source, np.ndarray):
        data = source.tobytes()
        streams = survey(data)
        if segment != Segment():
            _require_ends(data, streams, None)
        decoders = (_decoder(data, stream, None) for stream in streams)
        return _read_in_turn(decoders, segment, dtype, rate, downmix)
    with _surveyed(source) as (file, streams):
        decoders = (_decoder(file, stream, source) for stream in streams)
        return _read_in_turn(decoders, segment, dtype, rate, downmix)


def _read_in_turn(
    decoders: Iterator[AbstractContextManager[_Decoder]],
    segment: Segment | Piece,
    dtype: np.dtype[Any],
    rate: float,
    downmix: bool,
) -> tuple[Array, int]:
    """As `read`, from the streams of one file, each of which is open only for its turn."""
    blocks: list[Array] = []
    own_rate = channels = 0
    total = 0  # The frames of the streams so far.
    first = most = 0  # The segment's span.
    for opening in decoders:
        with opening as decoder:
            if not own_rate:
                own_rate, channels = decoder.rate, decoder.channels
                first, most = segment.span(own_rate)
                is_untouched = rate in (0, own_rate) and not (downmix and channels > 1)
                dtype = dtype if is_untouched and decoder.is_integer else np.dtype(np.float32)
            has_values = decoder.is_integer or dtype.kind == "f"
            if (decoder.rate, decoder.channels) != (own_rate, channels) or not has_values:
                raise ValueError(
                    f"cannot decode the audio: at {total / own_rate:g} s it changes its rate, its "
                    "channels or its type of number, as joined files may"
                )
            start = max(first - total, 0)
            stop = min(first + most - total, decoder.frames)
            values = (total + stop - first) * channels
            whole.require(whole.Claim(values=values, sample_rate=own_rate), 0)
            if start < stop:
                blocks += decoder.blocks(start, stop - start, dtype)
            total += decoder.frames
        if total >= first + most and total > first:
            break
    segment.frames(total, own_rate)  # It refuses an offset past the end.
    nothing = np.empty((0, channels), dtype)
    clip = blocks[0] if len(blocks) == 1 else np.concatenate([nothing, *blocks])
    if downmix and channels > 1:
        clip = clip.mean(axis=1, keepdims=True)
    return clip, own_rate
