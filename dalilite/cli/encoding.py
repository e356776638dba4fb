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
    # libsndfile would put the time of day into a float file.
    channels = array.shape[1] if array.ndim == 2 else 1
    if (
        array.dtype not in (np.float32, np.int16, np.int32)
        or not (0 < array.ndim < 3 and 0 < channels <= 64)
        or not rate
    ):
        raise TypeError(
            "--format wav needs float32, int16 or int32 of shape (time,) or (time, channels), and "
            f"the sample rate as another output; got {array.dtype} of shape {array.shape}"
        )
    if array.nbytes > 2**32 - 44:
        raise Unstorable("a WAV file holds at most 4 GiB")
    frame, kind = channels * array.itemsize, 3 if array.dtype.kind == "f" else 1
    header = struct.pack("<4sI8sI", b"RIFF", 36 + array.nbytes, b"WAVEfmt ", 16)
    header += struct.pack(
        "<HHIIHH", kind, channels, round(rate), round(rate) * frame, frame, 8 * array.itemsize
    )
    return [header + struct.pack("<4sI", b"data", array.nbytes), _raw(array)]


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
    """What gives each row's file: an image or a sound if the format is one, and else ``.npy``."""
    if saving.quality and len(output):
        return (yield from _jpeg_encoder(output, saving.quality, memory))
    if saving.format is Format.PNG:
        return lambda row: _png(_pixels(output, row, Format.PNG))
    if saving.format is Format.WAV:
        return lambda row: _sound(output.at(row), None if rates is None else float(rates[row]))
    return lambda row: _npy(output.at(row))
