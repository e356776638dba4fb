"""`fn.jpeg_compression_distortion`."""

import numpy as np

from dalilite._engine.batches.batch import Batch
from dalilite._engine.batches.enums import RGB
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.graph.option_types import Whole
from dalilite._engine.pool.work import SetUp
from dalilite._engine.stages.arguments import Option, coordinates, layout_of, require_type
from dalilite._engine.stages.context import OpContext

from ..tensor.frames import framewise
from . import jpeg
from .raster.decoding import decode_batch
from .raster.headers import Reading


@operator
def jpeg_compression_distortion(images: DataNode, /, *, quality: Whole = 50) -> DataNode:
    """Encode images as JPEG, with chroma at half the resolution, and decode them again.

    Args:
        images: uint8 RGB images, or sequences of them.
        quality: From 1 to 100; other values are clamped.
    """
    return node(_set_up, images, quality=quality)


def _set_up(context: OpContext, images: Batch, *, quality: Option) -> SetUp[Batch]:
    if images.ndim == 4 and not images.layout:
        images = images.shared("FHWC")
    return (yield from _distort(context, images, quality=quality))


@framewise
def _distort(context: OpContext, images: Batch, *, quality: Option) -> SetUp[Batch]:
    require_type(images, "uint8")
    layout_of(images, ["HWC"])
    context.require(
        (images.shapes[:, 2] == 3) & (images.sizes > 0),
        lambda row: f"expected an RGB image, got shape {images.shapes[row].tolist()}",
    )
    qualities = coordinates(context, "quality", quality, 1, np.int64)[:, 0].clip(1, 100).tolist()
    content = yield from jpeg.encode(images, qualities, context.memory)
    return (yield from decode_batch(context, content, Reading(RGB, turns=False)))
