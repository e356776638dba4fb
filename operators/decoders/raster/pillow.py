"""Decoding through Pillow, for the images that it reads right and we do not read ourselves."""

import io
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from dalilite._engine.batches.arrays import Array

from .. import whole
from ..formats import IMAGE_FORMATS
from . import avif
from .libraries import blaming_the_file, to_full_range
from .orientation import FIRST_TRANSPOSED, Window, upright, valid_orientation

FORMATS = tuple(IMAGE_FORMATS)
"""Only these are tried: some of Pillow's other plugins run external programs."""

_GREY = {"1", "L", "I", "F", "I;16", "I;16B", "I;16L", "I;16N"}
_BITS_PER_SAMPLE = ExifTags.Base.BitsPerSample

_MOST_PIXELS_PER_BYTE = {
    "JPEG": 512,  # A bit for each block of 8 x 8.
    "GIF": 2731,  # An LZW code of 12 bits for 4,096 pixels.
    "BMP": 8,
    "PPM": 8,
}
"""The other formats can hold a flat image of any size in a few bytes."""
_ARITHMETIC_JPEG_FRAME = re.compile(rb"\xff[\xc9\xca]\x00[\x0b\x11\x14]\x08")


class Facts(NamedTuple):
    """What a header says. The size is as stored, before `orientation` is applied.

    Attributes:
        least_bytes: As in `whole.Claim`.
    """

    height: int
    width: int
    channels: int
    orientation: int
    least_bytes: int


@contextmanager
def opened(
    content: Array, formats: tuple[str, ...] | None = FORMATS
) -> Iterator[ImageFile.ImageFile]:
    """A file as Pillow opens it. Whatever goes wrong within the block is a ValueError."""
    with blaming_the_file():
        try:
            with Image.open(io.BytesIO(content.data), formats=formats) as image:
                yield image
        except UnidentifiedImageError:
            what = f"it starts with {content[:16].tobytes()!r}" if len(content) else "it is empty"
            raise ValueError(f"not an image in a known format, or a damaged one: {what}") from None


def exif_orientation(block: bytes) -> int:
    """The orientation in an EXIF block, or 1 if it has none that can be read."""
    with suppress(SyntaxError, ValueError, OSError, struct.error):
        exif = Image.Exif()
        exif.load(block)
        return valid_orientation(exif.get(ExifTags.Base.Orientation))
    return 1


def _orientation(image: Any) -> int:
    if image.format == "TIFF":
        return valid_orientation(image.tag_v2.get(ExifTags.Base.Orientation))
    return exif_orientation(image.info.get("exif", b""))


def _channels(image: Any) -> int:
    if image.mode in _GREY:
        return 1
    if image.mode == "LA":
        return 2
    return 4 if image.mode in ("RGBA", "PA") else 3


def _png_layout(image: Any) -> str:
    """Pillow's raw mode for a PNG's pixels, such as ``"RGB;16B"``; empty for other formats."""
    return str(image.tile[0].args) if image.format == "PNG" and image.tile else ""


def _stored_size(image: Any) -> tuple[int, int]:
    # Pillow turns TIFF images upright by itself.
    swapped = image.format == "TIFF" and _orientation(image) >= FIRST_TRANSPOSED
    return image.size if swapped else image.size[::-1]


def _least_bytes(image: Any, content: Array) -> int:
    kind = "JPEG" if image.format == "MPO" else image.format
    if kind == "AVIF" and (coded := avif.coded_pixels(content.tobytes())):
        return whole.ENDLESS if image.width * image.height > coded else 0
    is_run_length_bmp = kind == "BMP" and image.tile[0].codec_name != "raw"
    is_arithmetic_jpeg = kind == "JPEG" and _ARITHMETIC_JPEG_FRAME.search(content.data)
    if kind not in _MOST_PIXELS_PER_BYTE or is_run_length_bmp or is_arithmetic_jpeg:
        return 0
    return image.width * image.height // _MOST_PIXELS_PER_BYTE[kind]


def inspect(content: Array) -> Facts:
    """Read a file's header."""
    with opened(content) as image:
        least_bytes = _least_bytes(image, content)
        return Facts(*_stored_size(image), _channels(image), _orientation(image), least_bytes)


def _loses_bits(image: Any, content: Array) -> bool:
    """Whether this is colour of more than 8 bits, of which Pillow keeps only the top 8."""
    if image.format == "PPM":
        return image.tile[0].codec_name != "raw" and image.tile[0].args[-1] > 255
    if image.format == "AVIF":  # The "high bit depth" flag of the codec's configuration.
        return bool(content[content.tobytes().index(b"av1C") + 6] & 0x40)
    return False


def _deep_png(image: Any, content: Array) -> Array:
    """A 16-bit PNG with colour or alpha, whose low bytes take a pass of their own."""

    def decode_as(layout: str) -> Array:
        with Image.open(io.BytesIO(content.data), formats=["PNG"]) as again:
            again.tile = [tile._replace(args=layout) for tile in again.tile]
            return np.asarray(again)

    if (layout := _png_layout(image)) == "LA;16B":
        # The four bytes of a pixel are grey and alpha, as big-endian uint16.
        return decode_as("RGBA").view(">u2").astype(np.uint16)
    # Pillow keeps each value's high byte. Told that they are little-endian, it keeps the low one.
    return decode_as(layout).astype(np.uint16) << 8 | decode_as(layout[:-1] + "L")


def _deep_grey(image: Any) -> Array:
    pixels = np.asarray(image)[..., None]
    if image.mode == "F":
        return pixels
    bits = int(np.max(image.tag_v2[_BITS_PER_SAMPLE])) if image.format == "TIFF" else 16
    return to_full_range(pixels, bits)


def read(content: Array, size: tuple[int, int], window: Window, channels: int, deep: bool) -> Array:
    """Decode a window of the first frame to HWC pixels: uint8, uint16, or float32 from 0 to 1.

    Args:
        content: The file.
        size: The height and width that its header gave.
        window: In the image as it is stored, which is also how it is returned.
        channels: How many are wanted. Pixels of more than 8 bits come with the file's own.
        deep: Whether to refuse an image of which only the top 8 bits can be had.
    """
    top, left, height, width = window
    with opened(content) as image:
        if _stored_size(image) != size:
            raise ValueError("its headers disagree about its size")
        turned = _orientation(image) if image.format == "TIFF" else 1
        if image.mode in _GREY - {"1", "L"}:
            pixels = _deep_grey(image)
        elif _png_layout(image).endswith(";16B"):
            pixels = _deep_png(image, content)
        elif deep and image.mode != "1" and _loses_bits(image, content):
            raise ValueError(f"{image.format} colour of more than 8 bits decodes only to UINT8")
        elif turned == 1:
            return _shallow(image, content, (left, top, left + width, top + height), channels)
        else:
            pixels = _shallow(image, content, (0, 0, *image.size), channels)
    # Pillow has turned a TIFF upright, so turn it back. Orientations 6 and 8, the quarter turns,
    # undo each other, and each other orientation undoes itself.
    stored = upright(pixels, {6: 8, 8: 6}.get(turned, turned))
    return stored[top : top + height, left : left + width]


def read_reduced(
    content: Array, reduction: int, size: tuple[int, int], window: Window, channels: int
) -> Array:
    """As `read`, for a JPEG whose sides are divided by `reduction`, which gives `size`."""
    top, left, height, width = window
    with opened(content) as image:
        # Pillow takes only a first draft, so this one asks for the file's own luma too.
        wanted = image.width // reduction, image.height // reduction
        image.draft("L" if channels == 1 else None, wanted)
        if _stored_size(image) != size:
            raise ValueError("its headers disagree about its size")
        return _shallow(image, content, (left, top, left + width, top + height), channels)


def stored_values(content: Array) -> Array:
    """The first frame's samples as HWC, as they are stored: palette indices, and unscaled grey.

    Pillow scales grey PNG and TIFF of under 8 bits, which their own modules make up for.
    """
    with opened(content) as image:
        if image.format in ("JPEG2000", "AVIF"):  # Their libraries scale to 8 or 16 bits.
            raise ValueError(f"{image.format} is not decoded as a mask; save it as PNG or TIFF")
        turned = _orientation(image) if image.format == "TIFF" else 1
        ppm_tile: Any = (
            image.tile[0] if image.format == "PPM" and image.mode not in ("1", "F") else None
        )
        maxval = ppm_tile.args[-1] if ppm_tile and ppm_tile.codec_name != "raw" else None
        is_deep_png = _png_layout(image).endswith(";16B") and image.mode not in _GREY
        values = np.atleast_3d(_deep_png(image, content) if is_deep_png else np.asarray(image))
    if ppm_tile:
        # Pillow scales a PPM's values from its `maxval` to the full range. Undo that.
        white = 255 if values.dtype == np.uint8 else 65535
        values = values if maxval is None else np.rint(values * (maxval / white))
        values = values.astype(np.uint8 if white == 255 else np.uint16)
    native = np.uint8 if values.dtype == np.bool_ else values.dtype.newbyteorder("=")
    # As in `read`, undo Pillow's turn of a TIFF.
    return upright(values.astype(native, copy=False), {6: 8, 8: 6}.get(turned, turned))


def _shallow(image: Any, content: Array, box: tuple[int, ...], channels: int) -> Array:
    """A box of an image, given as (left, top, right, bottom), as uint8 HWC with `channels`."""
    mode = ("L", "LA", "RGB", "RGBA")[channels - 1]
    image.decodermaxblock = max(len(content), 1 << 16)  # Each block costs a turn at the GIL.
    if mode == "L":
        image.draft("L", None)  # A JPEG file's own luma.
    if box != (0, 0, *image.size):
        image = image.crop(box)
    if image.mode == "P" and image.has_transparency_data:
        image = image.convert("RGBA")
    return np.atleast_3d(np.asarray(image if image.mode == mode else image.convert(mode)))
