"""The pixels of a plain 8-bit PNG file, whose filters Pillow would undo byte by byte."""

import struct
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from dalilite.batch import Array
from dalilite.jit import Pointer, Value, entry, fragment, inlined
from dalilite.jit.machine import pointer
from dalilite.jit.vector import maximum, minimum, where, zeros
from dalilite.memory import address_of
from dalilite.work import Call, Table

_NONE, _SUB, _UP, _AVERAGE, _PAETH = range(5)


class _Form(NamedTuple):
    channels: int


@fragment
def _restore(rows: list[Pointer], at: Value, left: Value, kind: int, form: _Form) -> Value:
    """Write one pixel, and return it. `rows` are the filtered one, the one above and the target."""
    pixel, above, corner = (
        place.load(form.channels).astype(np.int16)
        for place in (rows[0] + at, rows[1] + at, rows[1] + at - form.channels)
    )
    gaps = above - corner, left - corner, above + left - corner - corner
    to_left, to_above, to_corner = (maximum(gap, 0 - gap) for gap in gaps)
    other = where(to_above <= to_corner, above, corner)
    nearest = where(to_left <= minimum(to_above, to_corner), left, other)
    pixel = pixel + (left * 0, left, above, left + above >> 1, nearest)[kind] & 255
    (rows[2] + at).store(pixel.astype(np.uint8))
    return pixel


def _row_of(kind: int) -> Any:
    def restore_row(rows: Any, length: int, form: Any) -> None:
        left = zeros(np.int16, form.channels)
        for at in range(0, length, form.channels):
            left = _restore(rows, at, left, kind, form)

    return inlined(restore_row, variant=kind)


_none, _sub, _up, _average, _paeth = map(_row_of, range(5))


@entry(source="i8", stride="i8", target="i8", height="i8", length="i8")
def _unfilter(job: Any, worker: Any, form: _Form) -> int:
    # The target has a row of zeros above it, and a pixel of zeros before each row's `length` bytes.
    above, step = pointer(job.target, np.uint8) + form.channels, job.length + form.channels
    for y in range(job.height):
        source = pointer(job.source, np.uint8) + y * job.stride
        rows = source + 1, above + y * step, above + (y + 1) * step
        if source[0] == _PAETH:
            _paeth(rows, job.length, form)
        elif source[0] == _AVERAGE:
            _average(rows, job.length, form)
        elif source[0] == _UP:
            _up(rows, job.length, form)
        elif source[0] == _SUB:
            _sub(rows, job.length, form)
        elif source[0] == _NONE:
            _none(rows, job.length, form)
        else:
            return 1
    return 0


def _data_chunks(content: memoryview, start: int) -> Iterator[memoryview]:
    while bytes(content[start - 4 : start]) == b"IDAT":
        (length,) = struct.unpack_from(">I", content, start - 8)
        yield content[start : start + length]
        start += length + 12


def top_left(content: Array, start: int, width: int, shape: tuple[int, int, int]) -> Array | None:
    """That much of an image so wide, whose data is at `start`; or None, for Pillow to say why."""
    height, columns, channels = shape
    stride = 1 + width * channels
    try:
        packed = b"".join(_data_chunks(content.data, start))
        filtered = np.frombuffer(zlib.decompressobj().decompress(packed, height * stride), np.uint8)
    except zlib.error:
        return None
    if len(filtered) < height * stride:
        return None
    pixels = np.zeros((height + 1, columns + 1, channels), np.uint8)
    job = _unfilter.jobs(
        1,
        source=address_of(filtered),
        stride=stride,
        target=address_of(pixels),
        height=height,
        length=columns * channels,
    )
    table = Table(Call(_unfilter, job, _Form(channels)), cost=np.ones(1), nanoseconds=pixels.size)
    table.run_here()
    return None if table.status[0] else pixels[1:, 1:]
