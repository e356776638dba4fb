"""`fn.decoders.image`, its three cropping forms, and `fn.peek_image_shape`."""

from typing import NamedTuple

import numpy as np

from dalilite._engine.batches.batch import Batch, BatchSpec
from dalilite._engine.batches.enums import INT64, RGB, UINT8, DALIDataType, DALIImageType
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.pool.work import SetUp
from dalilite._engine.stages.arguments import output_dtype
from dalilite._engine.stages.context import OpContext

from ..image.crop import Cropping
from ..image.random_crop import RandomWindows
from ..tensor.box import Box
from ..tensor.cast import cast_batch
from ..tensor.slice import Slicing
from .files import Encoded, contents, decoder_node, store_for
from .raster.cached import inspect_with_cache
from .raster.decoding import Decoding, inspect, read_headers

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
    """

    output_type: DALIImageType = RGB
    dtype: DALIDataType = UINT8
    adjust_orientation: bool = True


def _decode(
    encoded: DataNode,
    wanted: _Format,
    window: Cropping | Slicing | RandomWindows | None = None,
    seed: int | None = None,
) -> DataNode:
    if (dtype := output_dtype(wanted.dtype, np.uint8)).name not in _TYPES:
        raise TypeError(f"expected dtype to be one of {', '.join(_TYPES)}, got {dtype}")
    options = {"wanted": wanted, "window": window and window.checked()}
    return decoder_node(_set_up, encoded, wanted, options=options, seed=seed).outputs()[0]


def _set_up(
    context: OpContext,
    encoded: Encoded,
    *,
    key: object,
    wanted: _Format,
    window: Cropping | Slicing | RandomWindows | None,
) -> SetUp[Decoding]:
    dtype, how = (
        output_dtype(wanted.dtype, np.uint8),
        (wanted.output_type, wanted.adjust_orientation),
    )
    if store := store_for(context, key, 3):
        files = yield from inspect_with_cache(context, encoded, *how, dtype, store)
    else:
        files = yield from inspect(context, (yield from contents(encoded)), *how)
    images = Decoding.whole(context, files, dtype)
    if window is None:
        return images
    planes = BatchSpec(files.shapes[:, :2], np.uint8, "HW")
    if isinstance(window, RandomWindows):
        part = yield from window.draw(context, planes.shapes)
    else:
        part = window.box(context, planes).obeying(context, planes.shapes, "error")
    box = Box.whole(files.shapes)
    box.anchor[:, :2], box.shape[:, :2] = part
    return images.cropped(box)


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
    return node(_peek, encoded, wanted=_Format(image_type, dtype, adjust_orientation))


def _peek(context: OpContext, encoded: Batch, *, wanted: _Format) -> SetUp[Batch]:
    how = wanted.output_type, wanted.adjust_orientation
    files, _ = yield from read_headers(context, encoded, *how)
    return (yield from cast_batch(context, Batch.of(files.shapes), dtype=wanted.dtype))
