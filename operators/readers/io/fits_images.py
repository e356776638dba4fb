"""The images of a FITS file, by the FITS Standard 4.0.

A file is a row of HDUs, each a header of 80-byte cards and then big-endian data, both padded to
whole blocks. Astropy unpacks the images that are compressed in tiles (section 10.1).
"""

import gzip
import io
import math
import re
import zlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import MAX_AXES
from dalilite._jit import align_up

_BLOCK = 2880
_CARDS = re.compile(rb"(?:[ -~]{8}.{72})*?END {77}", re.S)
_KEYWORDS = "XTENSION BITPIX NAXIS[0-9]* PCOUNT GCOUNT GROUPS BSCALE BZERO BLANK DATASUM ZIMAGE"
_NEXT_CARD = re.compile(
    rf"(?:.{{80}})*?(?=.{{8}}=)({_KEYWORDS.replace(' ', '|')}) *=(.{{71}})".encode(), re.S
)
_TYPES = {8: ">u1", 16: ">i2", 32: ">i4", 64: ">i8", -32: ">f4", -64: ">f8"}


class _Hdu(NamedTuple):
    """`cards` are the values of those keywords that describe the data. `data` has its padding."""

    cards: dict[str, str]
    shape: list[int]
    data: Array

    def number(self, keyword: str, default: int) -> float:
        """A card's value, which is exact if it is written as an integer."""
        text = self.cards.get(keyword, str(default))
        return int(text) if text.lstrip("+-").isdigit() else float(text.replace("D", "E"))


def _cards(header: memoryview) -> dict[str, str]:
    cards: dict[str, str] = {}
    position = 0
    while card := _NEXT_CARD.match(header, position):
        cards.setdefault(card[1].decode(), card[2].partition(b"/")[0].strip(b" '").decode())
        position = card.end()
    return cards


def _hdus(content: Array) -> Iterator[_Hdu]:
    if content[:9].tobytes() != b"SIMPLE  =":
        raise ValueError("expected a FITS file")
    while len(content):
        if not (header := _CARDS.match(content.data)):
            raise ValueError("a header is cut off or damaged")
        cards = _cards(content.data[: header.end()])
        try:
            itemsize = np.dtype(_TYPES[int(cards["BITPIX"])]).itemsize
            shape = [int(cards[f"NAXIS{axis}"]) for axis in range(int(cards["NAXIS"]), 0, -1)]
            extra, groups = int(cards.get("PCOUNT", 0)), int(cards.get("GCOUNT", 1))
        except (KeyError, ValueError):
            raise ValueError("a header lacks a valid BITPIX, NAXIS, PCOUNT or GCOUNT") from None
        # Random groups state a first axis of 0 (section 6).
        count = math.prod(shape[:-1] if cards.get("GROUPS") == "T" else shape) if shape else 0
        start, size = align_up(header.end(), _BLOCK), itemsize * groups * (extra + count)
        if min(*shape, extra, groups - 1) < 0 or (size and start + size > len(content)):
            raise ValueError(f"it is cut off or damaged: an HDU of shape {shape} lacks data")
        end = start + align_up(size, _BLOCK)
        yield _Hdu(cards, shape, content[start:end])
        content = content[end:]


def _require_checksum(hdu: _Hdu) -> None:
    """DATASUM is the ones' complement sum of the data's 32-bit words (section 4.4.2.7)."""
    if (stated := hdu.cards.get("DATASUM", "")).isdigit():
        words = np.pad(hdu.data, (0, -len(hdu.data) % 4)) if len(hdu.data) % 4 else hdu.data
        if (int(words.view(">u4").sum(dtype=np.uint64)) - int(stated)) % (2**32 - 1):
            raise ValueError("an image's DATASUM is wrong: it is damaged")


def _physical_values(hdu: _Hdu) -> Array:
    """``BZERO + BSCALE * stored``, as floats unless that only changes the sign's meaning."""
    dtype = np.dtype(_TYPES[int(hdu.cards["BITPIX"])])
    stored = hdu.data[: math.prod(hdu.shape) * dtype.itemsize].view(dtype).reshape(hdu.shape)
    values = stored.astype(dtype.newbyteorder("="), copy=False)
    scale, zero = hdu.number("BSCALE", 1), hdu.number("BZERO", 0)
    if (scale, zero) == (1, 0):
        return values
    sign_bit = 1 << (8 * dtype.itemsize - 1)
    if scale == 1 and (dtype.kind, zero) in [("i", sign_bit), ("u", -sign_bit)]:
        flipped = values.view(f"u{dtype.itemsize}") ^ sign_bit
        return flipped if dtype.kind == "i" else flipped.view(np.int8)
    scaled = values.astype(np.promote_types(values.dtype, np.float32)) * scale + zero
    if "BLANK" in hdu.cards and dtype.kind != "f":
        scaled[values == hdu.number("BLANK", 0)] = np.nan
    return scaled


def _unpacked(content: Array, index: int) -> Array:
    try:
        from astropy.io import fits
    except ImportError as error:
        raise ImportError("a compressed FITS image needs the extra dalilite[fits]") from error
    try:
        with fits.open(io.BytesIO(content.data)) as hdus:
            image = np.array(hdus[index - 1].data)
    except MemoryError:
        raise
    except Exception as error:  # Astropy reports damage with many types.
        raise ValueError(f"cannot decompress HDU {index}: {error}") from error
    return image.astype(image.dtype.newbyteorder("="), copy=False)


def _image(content: Array, hdu: _Hdu, index: int) -> Array:
    _require_checksum(hdu)
    if hdu.cards.get("ZIMAGE") == "T":
        return _unpacked(content, index)
    kind = "random groups" if hdu.cards.get("GROUPS") == "T" else hdu.cards.get("XTENSION", "IMAGE")
    if kind != "IMAGE" or not 0 < len(hdu.shape) <= MAX_AXES:
        raise ValueError(
            f"expected HDU {index} to be an image of 1 to {MAX_AXES} axes, got {kind} with "
            f"{len(hdu.shape)}; choose another with hdu_indices"
        )
    return _physical_values(hdu)


def images_in(content: Array, indices: Sequence[int]) -> list[Array]:
    """Some images in the bytes of a file, which may be gzipped. The primary HDU's index is 1."""
    if content[:2].tobytes() == b"\x1f\x8b":
        try:
            content = np.frombuffer(gzip.decompress(content.data), np.uint8)
        except (OSError, EOFError, zlib.error) as error:
            raise ValueError(f"cannot unpack the gzip file: {error}") from None
    hdus = dict(zip(range(1, max(indices) + 1), _hdus(content), strict=False))
    if max(indices) > len(hdus):
        raise ValueError(
            f"expected an HDU {max(indices)}, but the file has {len(hdus)}; in hdu_indices, the "
            "primary one is 1"
        )
    return [_image(content, hdus[index], index) for index in indices]
