"""`fn.decoders.image`, its three cropping forms, and `fn.peek_image_shape`."""

from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.batches.enums import INT64, RGB, UINT8, DALIDataType, DALIImageType
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, Node, node
from dalilite._engine.rows.builder import Lazy, RowBuilder, by_row
from dalilite._engine.rows.values import SampleSpec, Slot
from dalilite._engine.stages.arguments import output_dtype
from dalilite._engine.stages.sample_cache import Unread

from ..expressions.elementwise import cast_slot
from ..image.crop import Cropping
from ..image.random_crop import RandomWindows
from ..tensor.slice import Slicing
from ..tensor.windows import Box
from .raster.cached import fetch_images
from .raster.decoding import Decoding
from .raster.headers import Reading, decoded_shape

HINTS = (
    *("affine", "hw_decoder_load", "hybrid_huffman_threshold", "memory_stats", "split_stages"),
    *("cache_batch_copy", "cache_debug", "cache_size", "cache_threshold", "cache_type"),
    *("device_memory_padding", "device_memory_padding_jpeg2k", "use_chunk_allocator"),
    *("host_memory_padding", "host_memory_padding_jpeg2k", "preallocate_height_hint"),
    *("preallocate_width_hint", "jpeg_fancy_upsampling", "use_fast_idct"),
)
_TYPES = ("uint8", "int8", "uint16", "int16", "uint32", "int32", "float32")
_decoder = operator(family="fn.decoders", hints=HINTS)


class _Format(NamedTuple):
    """What images are decoded to.

    Args:
        output_type: The colour space. ANY_DATA keeps grey as 1 channel, and keeps alpha.
        dtype: The output's type. White becomes its largest value, or 1.0 for FLOAT.
        adjust_orientation: Whether to turn images upright, as their EXIF data says.
        as_pillow: In place of those three: give the bytes of ``Image.open(file).convert("RGB")``,
            for any format that Pillow opens. EXIF orientation is then ignored, 16-bit grey is
            clipped, and Pillow's ``LOAD_TRUNCATED_IMAGES`` counts as it stands at the first batch.
        draft_shorter: Decode a JPEG at a half, a quarter or an eighth of its size, whichever is the
            smallest that leaves its shorter side this long. That is faster, and the pixels are
            those of Pillow's ``draft``. A window is one of the reduced image. Other formats, and
            JPEG in CMYK or with unusual headers, keep their size.
        draft_longer: The same for the longer side.
    """

    output_type: DALIImageType = RGB
    dtype: DALIDataType = UINT8
    adjust_orientation: bool = True
    as_pillow: bool = False
    draft_shorter: int | None = None
    draft_longer: int | None = None

    def reading(self) -> Reading:
        """How files are to be read."""
        sides = {"draft_shorter": self.draft_shorter, "draft_longer": self.draft_longer}
        given = {name: side for name, side in sides.items() if side is not None}
        for name, side in given.items():
            if not 1 <= side < 2**31:
                raise ValueError(f"expected {name} from 1 to 2**31 - 1, got {side}")
        draft = (self.draft_shorter or 1, self.draft_longer or 1) if given else None
        if not self.as_pillow:
            return Reading(self.output_type, self.adjust_orientation, draft=draft)
        if self._replace(draft_shorter=None, draft_longer=None) != _Format(as_pillow=True):
            raise ValueError("as_pillow excludes output_type, dtype and adjust_orientation")
        return Reading(RGB, turns=False, as_pillow=True, draft=draft)


def _decode(
    encoded: DataNode,
    wanted: _Format,
    window: Cropping | Slicing | RandomWindows | None = None,
    seed: int | None = None,
) -> DataNode:
    if (dtype := output_dtype(wanted.dtype, np.uint8)).name not in _TYPES:
        raise TypeError(f"expected dtype to be one of {', '.join(_TYPES)}, got {dtype}")
    reading = wanted.reading()
    inputs = _fetched(encoded, reading, dtype, caches=True)
    options = {"reading": reading, "dtype": dtype, "window": window and window.checked()}
    return node(_set_up, *inputs, absorbs=(Unread,), seed=seed, **options)


def _fetched(
    encoded: DataNode, reading: Reading, dtype: np.dtype[Any], *, caches: bool
) -> list[DataNode]:
    """The inputs of `Decoding`. Only the files of a reader have annotations, or can be cached."""
    if not encoded.node.gives_listed_samples:
        return [encoded]
    key = (encoded.node, encoded.index, reading, dtype) if caches else None
    options = {"key": key, "reading": reading, "dtype": dtype}
    absorbs = (Unread,) if caches else ()
    return Node(
        fetch_images, (encoded,), options, 3, absorbs, caches=caches, is_auxiliary=True
    ).outputs()


@by_row
def _set_up(
    row: RowBuilder,
    *inputs: Slot,
    reading: Reading,
    dtype: np.dtype[Any],
    window: Cropping | Slicing | RandomWindows | None,
) -> Decoding:
    image = Decoding(row, *inputs, reading=reading, dtype=dtype)
    if window is None:
        return image
    plane = SampleSpec(dtype, image.extents[:2], "HW", image.shape[:2])
    if isinstance(window, RandomWindows):
        part = window.box(row, plane, "HW")
    elif isinstance(window, Cropping):
        part = window.box(row, plane, "HW").obeying(row, plane, "error")
    else:
        part = window.box(row, plane).obeying(row, plane, "error")
    anchor = row.joined([part.anchor, row.constant(0)])
    shape = row.joined([part.shape, image.shape[2]])
    return image.cropped(row, Box(anchor, shape, (*part.extents, image.extents[2]), part.axes))


@_decoder
def image(encoded: DataNode, /, *, wanted: _Format) -> DataNode:
    """Decode JPEG, PNG, BMP, GIF, PNM, TIFF, WebP, JPEG 2000 or AVIF files to HWC images.

    The format is told by content. Of an animation, the first frame is decoded.

    Args:
        encoded: The bytes of each file.
    """
    return _decode(encoded, wanted)


@_decoder
def image_crop(encoded: DataNode, /, *, window: Cropping, wanted: _Format) -> DataNode:
    """Decode only a window of each image."""
    return _decode(encoded, wanted, window)


@_decoder
def image_random_crop(
    encoded: DataNode, /, *, window: RandomWindows, seed: int = -1, wanted: _Format
) -> DataNode:
    """Decode only a random window."""
    return _decode(encoded, wanted, window, seed)


@_decoder
def image_slice(
    encoded: DataNode,
    anchor: DataNode | None = None,
    extent: DataNode | None = None,
    /,
    *,
    window: Slicing,
    wanted: _Format,
) -> DataNode:
    """Decode only a slice along H and W. The inputs after the first are those of `fn.slice`."""
    return _decode(encoded, wanted, window._replace(anchor=anchor, extent=extent))


@operator
def peek_image_shape(
    encoded: DataNode,
    /,
    *,
    image_type: DALIImageType = RGB,
    dtype: DALIDataType = INT64,
    adjust_orientation: bool = True,
) -> DataNode:
    """The (height, width, channels) that each file would decode to, from its header alone.

    Args:
        encoded: The bytes of each file.
        image_type: The colour space that it would be decoded to.
        dtype: The output's type.
        adjust_orientation: Whether it would be turned upright.
    """
    reading, target = (
        Reading(image_type, adjust_orientation, judges=False),
        output_dtype(dtype, np.int64),
    )
    inputs = _fetched(encoded, reading, target, caches=False)[:2]
    return node(_peek, *inputs, reading=reading, dtype=target)


@by_row
def _peek(row: RowBuilder, *inputs: Slot, reading: Reading, dtype: np.dtype[Any]) -> Slot | Lazy:
    return cast_slot(row, decoded_shape(row, *inputs, reading=reading), dtype)
