"""Decoding through soundfile, for all audio that our own decoders do not take."""

import io
from typing import Any, NamedTuple

import numpy as np

from dalilite.batch import Array

from ...audio.resample import MAX_VALUES

_UNKNOWN_LENGTH = 2**63 - 1


class Segment(NamedTuple):
    """A part of a recording, in seconds. A duration of 0 or less means "to the end"."""

    offset: float = 0.0
    duration: float = 0.0

    def frames(self, total: int, rate: int) -> tuple[int, int]:
        """Its first frame and its length, cut to the recording."""
        first = int(self.offset * rate)
        if first and first >= total:
            raise ValueError(f"offset {self.offset} s is past the end, at {total / rate:g} s")
        return first, min(total - first, int(self.duration * rate) if self.duration > 0 else total)


def check_length(frames: int, channels: int) -> None:
    """Refuse a clip that is too long, before anything is allocated for it."""
    if frames * channels > MAX_VALUES:
        raise ValueError(f"expected at most 2**30 values, got {frames:,} frames of {channels}")


def with_length(content: Array, header: Any) -> io.BytesIO:
    """A file, with the length filled in where a streaming writer left it out."""
    stream = io.BytesIO(content.data)
    if at := header["size_field"]:
        stream.getbuffer()[at : at + 4] = b"\xff" * 4
    if at := header["length_field"]:
        field = int(content[at]) >> 4 << 36 | int(header["frames"]) & (1 << 36) - 1
        stream.getbuffer()[at : at + 5] = field.to_bytes(5)
    return stream


def read(
    file: Any, segment: Segment, dtype: np.dtype[Any], rate: float, downmix: bool
) -> tuple[Array, int]:
    """Decode to shape (time, channels), and give the file's rate.

    Values come as `dtype` if the file holds integers that need no mixing and no resampling to
    `rate`, and otherwise as float32.
    """
    import soundfile  # It takes a tenth of a second to load, and most pipelines never need it.

    try:
        with soundfile.SoundFile(file) as sound:
            if sound.frames == _UNKNOWN_LENGTH:
                raise ValueError("the audio file is cut off, or does not state its length")
            first, count = segment.frames(sound.frames, sound.samplerate)
            check_length(count, sound.channels)
            mixes = downmix and sound.channels > 1
            untouched = not mixes and rate in (0, sound.samplerate)
            is_whole = not sound.subtype.startswith(("FLOAT", "DOUBLE", "VORBIS", "OPUS", "MPEG"))
            if sound.seekable():
                sound.seek(first)
            values = sound.read(count, dtype.name if untouched and is_whole else "float32", True)
            # The length of an MP3 file may be only an estimate.
            if len(values) < count and sound.format != "MP3":
                raise ValueError("the audio file is cut off")
            return values.mean(axis=1, keepdims=True) if mixes else values, sound.samplerate
    except soundfile.LibsndfileError as error:
        raise ValueError(f"cannot decode the audio: {error.error_string}") from None
