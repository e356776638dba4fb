"""Decoding through Pillow, for every image that our JPEG decoder does not take."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from dalilite.batch import Array

from . import png
from .formats import IMAGE_FORMATS
from .orientation import FIRST_TRANSPOSED, Window, upright

FORMATS = tuple(IMAGE_FORMATS)
"""Only these are tried: some of Pillow's other plugins run external programs."""

_GREY = {"1", "L", "I", "F", "I;16", "I;16B", "I;16L", "I;16N"}
_PNG_END = b"\0\0\0\0IEND\xaeB`\x82"
_BITS_PER_SAMPLE = ExifTags.Base.BitsPerSample


class Facts(NamedTuple):
    """What a header says. The size is as stored, before `orientation` is applied."""

    height: int
    width: int
    channels: int
    orientation: int


@contextmanager
def _opened(content: Array) -> Iterator[ImageFile.ImageFile]:
    try:
        with Image.open(io.BytesIO(content.data), formats=FORMATS) as image:
            yield image
    except UnidentifiedImageError:
        what = f"it starts with {content[:16].tobytes()!r}" if len(content) else "it is empty"
        raise ValueError(f"not an image in a known format, or a damaged one: {what}") from None
    except MemoryError:
        raise
    except Exception as error:  # Pillow's decoders report damage with many types of exception.
        raise ValueError(f"cannot decode the image: {error}") from error


def _orientation(image: Any) -> int:
    found = 1
    with suppress(SyntaxError, ValueError, OSError, struct.error):
        exif = Image.Exif()
        exif.load(image.info.get("exif", b""))
        tags = image.tag_v2 if image.format == "TIFF" else exif
        found = tags.get(ExifTags.Base.Orientation, 1)
    return found if isinstance(found, int) and 1 <= found <= 8 else 1


def _channels(image: Any) -> int:
    if image.mode in _GREY:
        return 1
    if image.mode == "LA" or _png_layout(image) == "LA;16B":
        return 2
    return 4 if image.mode in ("RGBA", "PA") else 3


def _png_layout(image: Any) -> str:
    return str(image.tile[0].args) if image.format == "PNG" and image.tile else ""


def _stored_size(image: Any) -> tuple[int, int]:
    # Pillow turns TIFF images upright by itself.
    swapped = image.format == "TIFF" and _orientation(image) >= FIRST_TRANSPOSED
    return image.size if swapped else image.size[::-1]


def inspect(content: Array) -> Facts:
    """Read a file's header."""
    with _opened(content) as image:
        return Facts(*_stored_size(image), _channels(image), _orientation(image))


def _loses_bits(image: Any, content: Array) -> bool:
    """Whether this is colour of more than 8 bits, of which Pillow keeps only the top 8."""
    if image.format == "TIFF":
        return bool(np.max(image.tag_v2.get(_BITS_PER_SAMPLE, 1)) > 8)
    if image.format == "PPM":
        return image.tile[0].codec_name != "raw" and image.tile[0].args[-1] > 255
    if image.format == "JPEG2000":  # The first component's depth, less 1, in the SIZ segment.
        return bool(content[content.tobytes().index(b"\xff\x4f\xff\x51") + 42] & 127 > 7)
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
        return decode_as("RGBA").view(">u2").astype(np.uint16)
    return decode_as(layout).astype(np.uint16) << 8 | decode_as(layout[:-1] + "L")


def _deep_grey(image: Any) -> Array:
    pixels = np.asarray(image)[..., None]
    if image.mode == "F":
        return pixels
    if image.mode == "I" and image.format == "TIFF":
        raise ValueError("signed and 32-bit integer pixels are not supported")
    bits = int(np.max(image.tag_v2[_BITS_PER_SAMPLE])) if image.format == "TIFF" else 16
    return np.rint(pixels * (65535 / (2**bits - 1))).astype(np.uint16)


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
    with _opened(content) as image:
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
    stored = upright(pixels, {6: 8, 8: 6}.get(turned, turned))
    return stored[top : top + height, left : left + width]


def _shallow(image: Any, content: Array, box: tuple[int, ...], channels: int) -> Array:
    mode = ("L", "LA", "RGB", "RGBA")[channels - 1]
    image.decodermaxblock = max(len(content), 1 << 16)  # Each block costs a turn at the GIL.
    if mode == "L":
        image.draft("L", None)  # A JPEG file's own luma.
    plain_png = _png_layout(image) and not image.info.get("interlace") and not image.is_animated
    if plain_png and box[3] and content[-len(_PNG_END) :].tobytes() == _PNG_END:
        # The file is whole, so the rows below the window can stay undecoded.
        if _png_layout(image) == mode or (_png_layout(image), mode) == ("RGBA", "RGB"):
            shape = box[3], box[2], len(image.mode)
            if (
                pixels := png.top_left(content, image.tile[0].offset, image.width, shape)
            ) is not None:
                return pixels[box[1] :, box[0] :, :channels]
        image.tile = [tile._replace(extents=(0, 0, image.width, box[3])) for tile in image.tile]
    if box != (0, 0, *image.size):
        image = image.crop(box)
    if image.mode == "P" and image.has_transparency_data:
        image = image.convert("RGBA")
    return np.atleast_3d(np.asarray(image if image.mode == mode else image.convert(mode)))
