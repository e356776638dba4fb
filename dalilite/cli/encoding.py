"""Arrays as the bytes of files. The same array always gives the same bytes."""

import functools
import io
import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib import format as npy
from PIL import Image

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.batches.memory import Recycler
from dalilite._engine.pool.work import SetUp
from dalilite._engine.stages.faults import Unstorable
from dalilite.cli.options import Format, Saving
from dalilite.operators.decoders import jpeg
from dalilite.operators.decoders.jpeg.encoder import LARGEST_SIDE
from dalilite.tensors import TensorListCPU

Content = Sequence[Any]
"""Buffers to write one after the other."""

_WAV_HEADER_BYTES = 44
_WAVE_FORMAT_PCM = 1
_WAVE_FORMAT_IEEE_FLOAT = 3
_MOST_CHANNELS = 64


@functools.lru_cache(4096)
def npy_header(dtype: np.dtype[Any], shape: tuple[int, ...]) -> bytes:
    """What precedes the elements in a ``.npy`` file."""
    stream = io.BytesIO()
    npy.write_array_header_1_0(
        stream, {"descr": npy.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
    )
    return stream.getvalue()


def _raw(array: Array) -> Array:
    return array.reshape(-1).view(np.uint8)


def _npy(array: Array) -> Content:
    return [npy_header(array.dtype, array.shape), _raw(array)]


def _pixels(output: TensorListCPU, row: int, format: Format) -> Array:
    """A sample as HWC."""
    array = output.at(row)
    pixels = array.transpose(1, 2, 0) if output.layout() == "CHW" else array
    pixels = pixels[..., None] if pixels.ndim == 2 else pixels
    channels = [(1,), (3,)] if format is Format.JPG else [(1,), (3,), (4,)]
    if array.dtype != np.uint8 or pixels.shape[2:] not in channels:
        raise TypeError(
            f"--format {format} needs uint8 images, got {array.dtype} of shape {array.shape}"
        )
    return pixels


def _png(pixels: Array) -> Content:
    if not pixels.size:
        raise Unstorable("a PNG file holds at least one pixel")
    stream = io.BytesIO()
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    image.save(stream, "PNG", compress_level=3)
    return [stream.getbuffer()]


def _sound(array: Array, rate: float | None) -> Content:
    """A WAV file. libsndfile would put the time of day into one of floats."""
    channels = array.shape[1] if array.ndim == 2 else 1
    has_wav_type = array.dtype in (np.float32, np.int16, np.int32)
    has_wav_shape = array.ndim in (1, 2) and 0 < channels <= _MOST_CHANNELS
    if not (has_wav_type and has_wav_shape and rate):
        raise TypeError(
            "--format wav needs float32, int16 or int32 of shape (time,) or (time, channels), and "
            f"the sample rate as another output; got {array.dtype} of shape {array.shape}"
        )
    if array.nbytes > 2**32 - _WAV_HEADER_BYTES:
        raise Unstorable("a WAV file holds at most 4 GiB")
    encoding = _WAVE_FORMAT_IEEE_FLOAT if array.dtype.kind == "f" else _WAVE_FORMAT_PCM
    frame_bytes = channels * array.itemsize
    byte_rate = round(rate) * frame_bytes
    bits = 8 * array.itemsize
    fmt = struct.pack("<HHIIHH", encoding, channels, round(rate), byte_rate, frame_bytes, bits)
    return [
        struct.pack("<4sI4s", b"RIFF", _WAV_HEADER_BYTES - 8 + array.nbytes, b"WAVE"),
        struct.pack("<4sI", b"fmt ", len(fmt)) + fmt,
        struct.pack("<4sI", b"data", array.nbytes),
        _raw(array),
    ]


def _jpeg_encoder(
    output: TensorListCPU, quality: int, memory: Recycler
) -> SetUp[Callable[[int], Content]]:
    images = Batch.borrow([_pixels(output, row, Format.JPG) for row in range(len(output))])
    sides = images.shapes[:, :2]
    rows = np.flatnonzero(((sides > 0) & (sides <= LARGEST_SIDE)).all(axis=1))
    files: dict[int, Array] = {}
    if len(rows):
        encoded = yield from jpeg.encode(images.take(rows), [quality] * len(rows), memory)
        files = {row: encoded[at] for at, row in enumerate(rows.tolist())}

    def content(row: int) -> Content:
        if row not in files:
            height, width = sides[row]
            raise Unstorable(
                f"a JPEG file has sides of 1 to {LARGEST_SIDE:,} pixels, not {width} x {height}"
            )
        return [files[row]]

    return content


def encoder(
    output: TensorListCPU, saving: Saving, rates: Array | None, memory: Recycler
) -> SetUp[Callable[[int], Content]]:
    """A function from a row to its file: an image or a sound in such a format, or ``.npy``."""
    if saving.quality and len(output):
        return (yield from _jpeg_encoder(output, saving.quality, memory))
    if saving.format is Format.PNG:
        return lambda row: _png(_pixels(output, row, Format.PNG))
    if saving.format is Format.WAV:
        return lambda row: _sound(output.at(row), None if rates is None else float(rates[row]))
    return lambda row: _npy(np.asarray(output.batch.sample(row)))
