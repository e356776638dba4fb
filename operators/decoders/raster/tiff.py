"""TIFF files (TIFF 6.0): through Pillow where that is right, and otherwise through tifffile.

Pillow knows the most compressions, but has no mode for many layouts. It drops bands beyond the
colours, keeps 8 bits of 16, and misreads some planar and big-endian files without a word.
"""

import io
from typing import BinaryIO, NamedTuple, Self, cast

import numpy as np
from PIL import TiffImagePlugin
from PIL.ExifTags import Base as Tag

from dalilite._engine.batches.arrays import Array
from dalilite._jit import ceil_div

from ...colour.spaces import white_of
from .. import whole
from ..partial_file import PartialFile
from . import pillow
from .libraries import INSTALL_CODECS, blaming_the_file, to_full_range
from .orientation import Window, valid_orientation

SIGNATURES = tuple(TiffImagePlugin.PREFIXES)

_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB, _PALETTE, _CMYK = 0, 1, 2, 3, 5
_COLOUR_BANDS = {_WHITE_IS_ZERO: 1, _BLACK_IS_ZERO: 1, _PALETTE: 1, _CMYK: 4}
"""By photometric interpretation. The others have three."""

_UNSIGNED, _SIGNED, _FLOAT = 1, 2, 3
_UNSPECIFIED, _PREMULTIPLIED_ALPHA, _ALPHA = (0,), (1,), (2,)
_UNCOMPRESSED, _LZW, _OLD_JPEG, _JPEG, _DEFLATE = 1, 5, 6, 7, 8
_PACKBITS, _OLD_DEFLATE = 32773, 32946
_MOST_RATIOS = {
    _UNCOMPRESSED: 1,
    _PACKBITS: 64,
    _JPEG: 1024,
    _DEFLATE: 1032,
    _OLD_DEFLATE: 1032,
    _LZW: 2731,
}
"""The most bytes that one stored byte can stand for, for the compressions that have a bound."""
_BIG_TIFF_VERSION = 43
_IMAGE_DEPTH_TAG = 32997
_PILLOWS_MOST_BANDS = 6


class _Page(NamedTuple):
    """What the first image file directory says. A segment is a strip or a tile."""

    height: int
    width: int
    bands: int
    bits: int
    sample_format: int
    photometric: int
    extra_samples: tuple[int, ...]
    is_planar: bool
    is_big_endian: bool
    is_big_tiff: bool
    compression: int
    orientation: int
    segment_height: int
    segment_width: int
    offsets: tuple[int, ...]
    byte_counts: tuple[int, ...]

    @classmethod
    def of(cls, content: Array) -> Self:
        with blaming_the_file():
            tags = _first_directory(content)

            def numbers(*names: int) -> tuple[int, ...]:
                found = next((tags[name] for name in names if name in tags), ())
                return tuple(map(int, found if isinstance(found, tuple | bytes) else [found]))

            def number(name: int, default: int) -> int:
                return (*numbers(name), default)[0]

            height, width = number(Tag.ImageLength, 0), number(Tag.ImageWidth, 0)
            compression = number(Tag.Compression, _UNCOMPRESSED)
            bands = number(Tag.SamplesPerPixel, 3 if compression == _OLD_JPEG else 1)
            strip_height = min(number(Tag.RowsPerStrip, height) or height, height)
            page = cls(
                height=height,
                width=width,
                bands=bands,
                bits=max(numbers(Tag.BitsPerSample), default=1),
                sample_format=number(Tag.SampleFormat, _UNSIGNED),
                photometric=number(Tag.PhotometricInterpretation, _WHITE_IS_ZERO),
                extra_samples=numbers(Tag.ExtraSamples),
                is_planar=bands > 1 and number(Tag.PlanarConfiguration, 1) == 2,
                is_big_endian=tags.prefix == b"MM",
                is_big_tiff=_BIG_TIFF_VERSION in content[2:4],
                compression=compression,
                orientation=valid_orientation(tags.get(Tag.Orientation)),
                segment_height=number(Tag.TileLength, strip_height),
                segment_width=number(Tag.TileWidth, width),
                offsets=numbers(Tag.StripOffsets, Tag.TileOffsets),
                byte_counts=numbers(Tag.StripByteCounts, Tag.TileByteCounts),
            )
            sizes = height, width, bands, page.bits, page.segment_height, page.segment_width
            if not 0 < min(sizes) <= max(sizes) < 2**32:
                raise ValueError("its TIFF directory is cut off or damaged")
            if number(_IMAGE_DEPTH_TAG, 1) != 1:
                raise ValueError("it is a TIFF volume")
        return page

    @property
    def extra_bands(self) -> int:
        """How many bands follow those of the colour."""
        return max(self.bands - _COLOUR_BANDS.get(self.photometric, 3), 0)

    @property
    def channels(self) -> int:
        is_grey = self.bands - self.extra_bands == 1 and self.photometric != _PALETTE
        return (1 if is_grey else 3) + self.extra_bands

    @property
    def is_sparse(self) -> bool:
        """Whether some segments are left out as empty, as GDAL may do."""
        return 0 in self.offsets

    @property
    def least_bytes(self) -> int:
        down = ceil_div(self.height, self.segment_height)
        across = ceil_div(self.width, self.segment_width)
        segments = down * across * (self.bands if self.is_planar else 1)
        if len(self.offsets) < segments and self.compression != _OLD_JPEG:
            return whole.ENDLESS
        ends = map(sum, zip(self.offsets, self.byte_counts, strict=False))
        last_end = max(ends, default=0)
        if self.is_sparse or self.compression not in _MOST_RATIOS:
            return last_end
        # Chroma may be subsampled, so only grey and RGB are sure to have every band in full.
        bands = self.bands if self.photometric <= _RGB else 1
        unpacked = self.height * self.width * bands * self.bits // 8
        if self.compression == _UNCOMPRESSED:
            return unpacked  # Writers get these files' byte counts wrong, and readers do without.
        return max(last_end, unpacked // _MOST_RATIOS[self.compression])

    def suits_pillow(self, channels: int, deep: bool) -> bool:
        """Whether Pillow decodes `channels` channels right, and with `deep` all of their bits.

        The layouts that it has a mode for are the keys of `TiffImagePlugin.OPEN_INFO`.
        """
        is_compressed = self.compression != _UNCOMPRESSED
        if self.is_sparse:
            return False  # It would take the file's header, at offset 0, for the empty segments.
        if self.is_big_tiff and self.is_big_endian:
            return False  # It does not recognize these; see `_first_directory`.
        if self.sample_format == _FLOAT:
            # Its one mode for floats is a band of 32 bits, which it never inverts. libtiff gives
            # the values of a compressed file in the machine's byte order, and Pillow swaps again.
            has_mode = self._is_plain_grey and self.bands == 1 and self.bits == 32
            return has_mode and not (self.is_big_endian and is_compressed)
        if self.bands == 1:
            # Beyond 8 bits it has no palettes, and does not invert where white is zero.
            has_deep_mode = self.bits == 16 or (self.bits == 12 and not self.is_big_endian)
            return self.bits <= 8 or (self._is_plain_grey and has_deep_mode)
        # Its modes of several bands read 8 bits, or the top 8 of 16.
        if not (self.bits == 8 or (self.bits == 16 and not deep)):
            return False
        if self.is_planar and self.bits == 16 and not is_compressed:
            return False  # Without libtiff, it reads every plane as 8 bits.
        return not self.extra_bands or self._pillow_reads_extra_bands(channels)

    @property
    def _is_plain_grey(self) -> bool:
        return self.photometric == _BLACK_IS_ZERO

    def _pillow_reads_extra_bands(self, channels: int) -> bool:
        """Pillow keeps one extra band as alpha, unless it is marked as unspecified. Others go."""
        has_only_alpha = self.extra_bands == 1 and self.extra_samples != _UNSPECIFIED
        has_straight_alpha = has_only_alpha and self.extra_samples == _ALPHA
        if self.is_planar:
            # It unpacks a plane by one letter of a mode, which is sure to work only for RGBA.
            return self.photometric == _RGB and has_straight_alpha
        if self.photometric in (_WHITE_IS_ZERO, _BLACK_IS_ZERO):
            return self._is_plain_grey and self.bits == 8 and has_straight_alpha  # The mode LA.
        if has_only_alpha:
            return True
        # Bands that it drops must be unwanted, and it finds their mode by the tag ExtraSamples.
        has_mode = self.extra_bands == 1 or (self.bits == 8 and self.bands <= _PILLOWS_MOST_BANDS)
        is_described = len(self.extra_samples) == self.extra_bands
        return channels <= 3 and has_mode and is_described

    def require_small_segments(self) -> None:
        """Raise for a segment that is too large to decode, which even a small image may claim."""
        pixels = self.segment_height * self.segment_width
        whole.require(whole.Claim(pixels=pixels, values=pixels * self.bands), 0)


def _first_directory(content: Array) -> TiffImagePlugin.ImageFileDirectory_v2:
    start = content[:16].tobytes()
    if start[:4] == b"MM\0+":
        # Pillow tells BigTIFF by the third byte, which holds the version only if little-endian.
        tags = TiffImagePlugin.ImageFileDirectory_v2(b"II+\0" + bytes(12), prefix=b"MM")
        offset = int.from_bytes(start[8:])
    else:
        is_big_tiff = start[2] == _BIG_TIFF_VERSION
        tags = TiffImagePlugin.ImageFileDirectory_v2(start if is_big_tiff else start[:8])
        offset = tags.next
    file = PartialFile.of(content)
    file.seek(offset)
    tags.load(cast(BinaryIO, file))
    return tags


def inspect(content: Array) -> pillow.Facts:
    """Read a file's header."""
    page = _Page.of(content)
    return pillow.Facts(page.height, page.width, page.channels, page.orientation, page.least_bytes)


def read(content: Array, size: tuple[int, int], window: Window, channels: int, deep: bool) -> Array:
    """As `pillow.read`."""
    page = _Page.of(content)
    if page.sample_format != _FLOAT and (page.sample_format != _UNSIGNED or page.bits > 16):
        raise ValueError("signed and 32-bit integer pixels are not supported")
    page.require_small_segments()
    if page.suits_pillow(channels, deep):
        return pillow.read(content, size, window, channels, deep)
    if page.photometric not in (_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB):
        raise ValueError(
            f"TIFF of {page.bands} bands of {page.bits} bits in this layout decodes only as grey "
            f"or RGB, and this has photometric interpretation {page.photometric}"
        )
    top, left, height, width = window
    pixels = _values_by_tifffile(content, page)[top : top + height, left : left + width]
    return _as_colours(pixels, page)


def stored_values(content: Array) -> Array:
    """The first image's samples as HWC, as they are stored."""
    page = _Page.of(content)
    page.require_small_segments()
    if page.extra_bands and page.extra_samples != _ALPHA:
        raise ValueError(f"expected a mask of one band, got {page.bands}")
    is_int32 = (page.sample_format, page.bits, page.bands) == (_SIGNED, 32, 1)
    if (
        is_int32
        and page.photometric == _BLACK_IS_ZERO
        and not (page.is_big_endian or page.is_sparse)
    ):
        return pillow.stored_values(content)
    if page.sample_format == _SIGNED or not page.suits_pillow(page.channels, deep=True):
        values = _values_by_tifffile(content, page)
        return values.astype(np.uint8) if values.dtype == np.bool_ else values
    values = pillow.stored_values(content)
    if page.bits <= 8 and page.photometric in (_WHITE_IS_ZERO, _BLACK_IS_ZERO):
        # Pillow has scaled the values up to 8 bits, and inverted them where white is zero.
        largest = (1 << page.bits) - 1
        if page.bits > 1:
            values = values // (255 // largest)
        if page.photometric == _WHITE_IS_ZERO:
            values = largest - values
    return values


def _values_by_tifffile(content: Array, page: _Page) -> Array:
    """The first image's numbers, as HWC."""
    import tifffile  # It is slow to load, and most pipelines never need it.

    with blaming_the_file(), tifffile.TiffFile(io.BytesIO(content.data)) as file:
        first = file.pages.first
        planes, depth, height, width, interleaved = first.shaped
        shape = depth, height, width, planes * interleaved
        if shape != (1, page.height, page.width, page.bands):
            raise ValueError("its headers disagree about its size")
        try:
            values = first.asarray(squeeze=False, maxworkers=1)
        except (ValueError, ImportError, NotImplementedError, AttributeError) as error:
            if "imagecodecs" not in str(error) and not isinstance(error, ImportError):
                raise
            raise ValueError(f"this TIFF file's {error}; {INSTALL_CODECS}") from error
        return np.moveaxis(values[:, 0], 0, -1).reshape(shape[1:])


def _as_colours(values: Array, page: _Page) -> Array:
    """Stored numbers as Pillow would give them: zero is black, and alpha is not multiplied in."""
    is_float = page.sample_format == _FLOAT
    pixels = values.astype(np.float32) if is_float else to_full_range(values, page.bits).copy()
    white = white_of(pixels.dtype)
    if page.photometric == _WHITE_IS_ZERO:
        pixels[..., 0] = white - pixels[..., 0]
    if page.extra_samples[:1] == _PREMULTIPLIED_ALPHA and page.extra_bands:
        colours = page.bands - page.extra_bands
        opacity = pixels[..., colours, None] / white
        straight = pixels[..., :colours] / np.where(opacity > 0, opacity, np.inf)
        pixels[..., :colours] = straight if is_float else np.minimum(straight, white)
    return pixels
