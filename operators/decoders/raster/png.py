"""PNG files. We check and inflate them, and undo the filters of plain 8-bit ones.

Pillow would undo those byte by byte. It gets the other kinds, once they are known to be whole.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.memory import address_of
from dalilite._engine.pool.kernel_call import KernelCall
from dalilite._engine.pool.work import KernelWork
from dalilite._jit import ADDRESS, Pointer, Value, ceil_div, fragment, inlined, pool_kernel
from dalilite._jit.machine import pointer
from dalilite._jit.vector import maximum, minimum, where, zeros

from .. import whole
from . import pillow
from .orientation import Window
from .png_chunks import GREY, GREY_ALPHA, PALETTE, RGB, RGBA, Chunks, Header, plain_file

_NONE, _SUB, _UP, _AVERAGE, _PAETH = range(5)


class _Form(NamedTuple):
    channels: int


@fragment
def _restore(rows: list[Pointer], at: Value, left: Value, kind: int, variant: _Form) -> Value:
    """Write one pixel, and return it. `rows` are the filtered one, the one above and the target."""
    pixel, above, corner = (
        place.load(variant.channels).astype(np.int16)
        for place in (rows[0] + at, rows[1] + at, rows[1] + at - variant.channels)
    )
    gaps = above - corner, left - corner, above + left - corner - corner
    to_left, to_above, to_corner = (maximum(gap, 0 - gap) for gap in gaps)
    other = where(to_above <= to_corner, above, corner)
    nearest = where(to_left <= minimum(to_above, to_corner), left, other)
    pixel = pixel + (left * 0, left, above, left + above >> 1, nearest)[kind] & 255
    (rows[2] + at).store(pixel.astype(np.uint8))
    return pixel


def _row_of(kind: int) -> Any:
    def restore_row(rows: Any, length: int, variant: Any) -> None:
        left = zeros(np.int16, variant.channels)
        for at in range(0, length, variant.channels):
            left = _restore(rows, at, left, kind, variant)

    return inlined(restore_row, suffix=kind)


_none, _sub, _up, _average, _paeth = map(_row_of, range(5))


@pool_kernel(source=ADDRESS, stride="i8", target=ADDRESS, height="i8", length="i8")
def _unfilter(job: Any, thread: Any, variant: _Form) -> int:
    # The target has a row of zeros above it, and a pixel of zeros before each row's `length` bytes.
    above, step = pointer(job.target, np.uint8) + variant.channels, job.length + variant.channels
    for y in range(job.height):
        source = pointer(job.source, np.uint8) + y * job.stride
        rows = source + 1, above + y * step, above + (y + 1) * step
        if source[0] == _PAETH:
            _paeth(rows, job.length, variant)
        elif source[0] == _AVERAGE:
            _average(rows, job.length, variant)
        elif source[0] == _UP:
            _up(rows, job.length, variant)
        elif source[0] == _SUB:
            _sub(rows, job.length, variant)
        elif source[0] == _NONE:
            _none(rows, job.length, variant)
        else:
            return 1
    return 0


def inspect(content: Array) -> pillow.Facts:
    """Read a file's header, and its orientation, which may follow its pixels."""
    chunks = Chunks.of(content.data)
    header = chunks.header()
    channels = 3 if header.colour_type == PALETTE else header.samples
    orientation = pillow.exif_orientation(chunks.exif())
    least_bytes = chunks.least_bytes(header)
    return pillow.Facts(header.height, header.width, channels, orientation, least_bytes)


def read(content: Array, size: tuple[int, int], window: Window, channels: int, deep: bool) -> Array:
    """As `pillow.read`. All rows are checked, but those below the window stay filtered."""
    top, left, height, width = window
    chunks = Chunks.of(content.data)
    header = chunks.header()
    if (header.height, header.width) != size:
        raise ValueError("its headers disagree about its size")
    filtered = np.frombuffer(chunks.filtered_rows(header), np.uint8)
    if not (height and width):
        return np.empty((height, width, channels), np.uint8)
    if not header.interlaced:
        header = header._replace(height=top + height)
    is_plain = header.depth == 8 and header.colour_type != PALETTE and not header.interlaced
    # Colour becomes grey by Pillow's own rounding, whatever the kind of file.
    makes_grey = channels == 1 and header.samples >= 3
    if is_plain and not makes_grey:
        return _top_left(filtered, header, left + width)[top:, left:]
    palettes = chunks.bodies(b"PLTE") if header.colour_type == PALETTE else []
    if header.colour_type == PALETTE and len(palettes) != 1:
        raise whole.cut_off("it does not have one palette")
    rows = filtered[: header.filtered_bytes].data
    file = np.frombuffer(plain_file(header, palettes, rows), np.uint8)
    return pillow.read(file, (header.height, header.width), window, channels, deep)


def stored_values(content: Array) -> Array:
    """The samples as HWC, as the file has them: palette indices, and grey that is not scaled."""
    chunks = Chunks.of(content.data)
    header = chunks.header()
    filtered = np.frombuffer(chunks.filtered_rows(header), np.uint8)[: header.filtered_bytes]
    pixel_bytes = ceil_div(header.samples * header.depth, 8)
    if header.interlaced or pixel_bytes > 4:
        # Pillow scales grey of under 8 bits, but leaves a palette's indices alone.
        is_indexed = header.samples == 1 and header.depth <= 8
        header = header._replace(colour_type=PALETTE) if is_indexed else header
        palettes = [memoryview(bytes(3 << header.depth))] if is_indexed else []
        file = np.frombuffer(plain_file(header, palettes, filtered.data), np.uint8)
        return pillow.stored_values(file)
    rows = filtered.reshape(header.height, -1)
    if rows[:, 0].any():
        # Filters see only bytes, so any image is an 8-bit one with that many bytes for a pixel.
        colour_type = (GREY, GREY_ALPHA, RGB, RGBA)[pixel_bytes - 1]
        width = (rows.shape[1] - 1) // pixel_bytes
        as_bytes = header._replace(width=width, depth=8, colour_type=colour_type)
        rows = _top_left(filtered, as_bytes, width).reshape(header.height, -1)
    else:
        rows = rows[:, 1:]
    if header.depth == 16:
        rows = rows.view(">u2").astype(np.uint16)
    elif header.depth < 8:
        rows = _unpacking_table(header.depth).take(rows).view(np.uint8)[:, : header.width]
    return rows.reshape(header.height, header.width, header.samples)


@functools.cache
def _unpacking_table(depth: int) -> Array:
    """For each byte, the samples that it packs, a byte each, as one wider number."""
    shifts = np.arange(8 - depth, -1, -depth)
    samples = (np.arange(256)[:, None] >> shifts) & ((1 << depth) - 1)
    return samples.astype(np.uint8).view(f"u{len(shifts)}")[:, 0]


def _top_left(filtered: Array, header: Header, columns: int) -> Array:
    """The first `columns` of an 8-bit image. `filtered` must hold all of the header's rows."""
    height, channels = header.height, header.samples
    stride = 1 + header.width * channels
    pixels = np.zeros((height + 1, columns + 1, channels), np.uint8)
    job = _unfilter.jobs(
        1,
        source=address_of(filtered),
        stride=stride,
        target=address_of(pixels),
        height=height,
        length=columns * channels,
    )
    call = KernelCall(_unfilter, job, _Form(channels), holds=(filtered, pixels))
    table = KernelWork(call, cost=np.ones(1), nanoseconds=pixels.size)
    table.run_here()
    if table.status[0]:
        raise ValueError("the file is damaged: a row has an unknown filter")
    return pixels[1:, 1:]
