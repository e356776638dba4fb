"""One array as the bytes of a file. The same array always gives the same bytes."""

import functools
import io
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib import format as npy
from PIL import Image

from dalilite.batch import Array
from dalilite.cli.options import Format, Saving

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


def _picture(array: Array, layout: str, saving: Saving) -> Content:
    pixels = array.transpose(1, 2, 0) if layout == "CHW" else array
    pixels = pixels[..., 0] if pixels.shape[2:] == (1,) else pixels
    channels = [(), (3,)] if saving.format is Format.JPG else [(), (3,), (4,)]
    if array.dtype != np.uint8 or pixels.ndim < 2 or pixels.shape[2:] not in channels:
        raise TypeError(
            f"--format {saving.format} needs uint8 images, got {array.dtype} of shape {array.shape}"
        )
    stream = io.BytesIO()
    if saving.format is Format.JPG:
        Image.fromarray(pixels).save(stream, "JPEG", quality=saving.quality)
    else:
        Image.fromarray(pixels).save(stream, "PNG", compress_level=3)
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
        raise ValueError("a WAV file holds at most 4 GiB")
    frame, kind = channels * array.itemsize, 3 if array.dtype.kind == "f" else 1
    header = struct.pack("<4sI8sI", b"RIFF", 36 + array.nbytes, b"WAVEfmt ", 16)
    header += struct.pack(
        "<HHIIHH", kind, channels, round(rate), round(rate) * frame, frame, 8 * array.itemsize
    )
    return [header + struct.pack("<4sI", b"data", array.nbytes), _raw(array)]


def encode(array: Array, layout: str, saving: Saving, rate: float | None) -> Content:
    """An image or a sound if the format is one, and else a ``.npy`` file."""
    if saving.format in (Format.JPG, Format.PNG):
        return _picture(array, layout, saving)
    if saving.format is Format.WAV:
        return _sound(array, rate)
    return [npy_header(array.dtype, array.shape), _raw(array)]
