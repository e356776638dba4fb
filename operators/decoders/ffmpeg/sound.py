"""The sound of a file that libsndfile does not read: M4A, AAC, or a video."""

from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from dalilite._engine.batches.arrays import Array

from .. import whole
from .containers import family_of, require_whole, transport_packet_bytes
from .library import (
    Container,
    Frame,
    Stream,
    blaming_the_file,
    keep_only,
    open_container,
    packets_of,
    pyav,
)

HEAD_BYTES = 1024

_FLV = b"FLV\1"
_MPEG_PROGRAM = b"\0\0\1\xba"
_ADTS_SYNC, _ADTS_SYNC_MASK = 0xFFF0, 0xFFF6
"""Twelve ones, and layer 0, which MPEG's other audio never has."""
_SAMPLE_FORMATS = {"float32": "flt", "int16": "s16", "int32": "s32"}


def is_for_ffmpeg(head: bytes) -> bool:
    """By a file's first `HEAD_BYTES`, after any ID3 tags."""
    is_adts = int.from_bytes(head[:2]) & _ADTS_SYNC_MASK == _ADTS_SYNC
    is_container = family_of(head) or transport_packet_bytes(head)
    return bool(is_adts or is_container or head.startswith((_FLV, _MPEG_PROGRAM)))


def _main_stream(container: Container) -> Stream:
    stream = container.streams.best("audio")
    if stream is None or stream.codec_context is None:
        raise ValueError("cannot decode the audio: it has no sound that FFmpeg decodes")
    return stream


def stated_seconds(file: IO[bytes]) -> float:
    """The duration that the container states, or that FFmpeg estimates from the bit rate."""
    with open_container(file) as container:
        stream = _main_stream(container)
        if stream.duration is not None:
            return float(stream.duration * stream.time_base)
        if container.duration is not None:
            return container.duration / pyav().time_base
    with blaming_the_file():  # A recording that was streamed states none.
        return sum(piece.samples / piece.sample_rate for piece in _decoded(file))


def _decoded(file: IO[bytes]) -> Iterator[Frame]:
    with open_container(file) as container:
        stream = _main_stream(container)
        keep_only(container, stream)
        stream.codec_context.thread_count = 1
        stream.codec_context.options = {"err_detect": "crccheck+explode"}
        for packet in packets_of(container, stream):
            if packet.is_corrupt:
                raise whole.cut_off("a packet of its sound is incomplete")
            yield from stream.codec_context.decode(packet)
        yield from stream.codec_context.decode(None)


def _form_of(frame: Frame) -> tuple[int, str, str]:
    return frame.sample_rate, frame.layout.name, frame.format.name


class Sound:
    """All of a file's main audio stream. Only decoding tells its exact length, so that is done now.

    Attributes:
        is_integer: Whether it holds whole numbers, as ALAC does.
    """

    seeks_exactly = False

    def __init__(self, file: IO[bytes], size: int) -> None:
        require_whole(file, size)
        self._pieces: list[Frame] = []
        self.frames = 0
        with blaming_the_file():
            for piece in _decoded(file):
                self._add(piece)
        if not self._pieces:
            raise whole.cut_off("its sound is empty")
        first = self._pieces[0]
        self.rate: int = first.sample_rate
        self.channels: int = first.layout.nb_channels
        self.is_integer = not first.format.name.startswith(("flt", "dbl"))

    def _add(self, piece: Frame) -> None:
        if self._pieces and _form_of(piece) != _form_of(self._pieces[0]):
            raise ValueError("cannot decode the audio: midway it changes its rate or its channels")
        self._pieces.append(piece)
        self.frames += piece.samples
        whole.require(whole.Claim(values=self.frames * piece.layout.nb_channels), 0)

    def blocks(self, first: int, count: int, dtype: np.dtype[Any]) -> Iterator[Array]:
        """Some frames, in arrays of shape (time, channels)."""
        converter = pyav().AudioResampler(_SAMPLE_FORMATS[dtype.name])
        position = 0
        for piece in self._pieces:
            start = max(first - position, 0)
            stop = min(first + count - position, piece.samples)
            position += piece.samples
            if start < stop:
                piece.pts = None  # Gaps in the clock are of no concern here.
                with blaming_the_file():
                    (converted,) = converter.resample(piece)
                yield converted.to_ndarray().reshape(-1, self.channels)[start:stop].copy()
