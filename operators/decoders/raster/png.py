"""PNG files. We check and inflate them, and undo the filters of plain 8-bit ones.

Pillow would undo those byte by byte. It gets the other kinds, once they are known to be whole.
"""

import functools

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._jit import ceil_div

from .. import whole
from . import pillow
from .orientation import Window
from .png_chunks import PALETTE, Chunks, plain_file
from .png_filters import MOST_PIXEL_BYTES, unfilter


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
        rows = filtered[: header.filtered_bytes].reshape(header.height, -1)
        kept = min(channels, header.samples)
        return unfilter(rows, header.samples, left + width, kept)[top:, left:]
    palettes = chunks.bodies(b"PLTE") if header.colour_type == PALETTE else []
    if header.colour_type == PALETTE and len(palettes) != 1:
        raise whole.cut_off("it does not have one palette")
    file = np.frombuffer(
        plain_file(header, palettes, filtered[: header.filtered_bytes].data), np.uint8
    )
    return pillow.read(file, (header.height, header.width), window, channels, deep)


def stored_values(content: Array) -> Array:
    """The samples as HWC, as the file has them: palette indices, and grey that is not scaled."""
    chunks = Chunks.of(content.data)
    header = chunks.header()
    filtered = np.frombuffer(chunks.filtered_rows(header), np.uint8)[: header.filtered_bytes]
    pixel_bytes = ceil_div(header.samples * header.depth, 8)
    if header.interlaced or pixel_bytes > MOST_PIXEL_BYTES:
        # Pillow scales grey of under 8 bits, but leaves a palette's indices alone.
        is_indexed = header.samples == 1 and header.depth <= 8
        header = header._replace(colour_type=PALETTE) if is_indexed else header
        palettes = [memoryview(bytes(3 << header.depth))] if is_indexed else []
        file = np.frombuffer(plain_file(header, palettes, filtered.data), np.uint8)
        return pillow.stored_values(file)
    rows = filtered.reshape(header.height, -1)
    if rows[:, 0].any():
        width = (rows.shape[1] - 1) // pixel_bytes
        rows = unfilter(rows, pixel_bytes, width, pixel_bytes).reshape(header.height, -1)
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
