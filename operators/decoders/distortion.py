"""`fn.jpeg_compression_distortion`."""

import numpy as np

from dalilite.arguments import Option, Whole, coordinates, layout_of, require_type
from dalilite.batch import Batch
from dalilite.declare import operator
from dalilite.graph import DataNode, node
from dalilite.stage import Stage
from dalilite.types import RGB
from dalilite.work import Steps

from ..tensor.frames import framewise
from . import jpeg
from .decoding import Decoding, inspect


@operator
def jpeg_compression_distortion(images: DataNode, /, *, quality: Whole = 50) -> DataNode:
    """Encode images as JPEG, with chroma at half the resolution, and decode them again.

    Args:
        images: uint8 RGB images, or sequences of them.
        quality: From 1 to 100; other values are clamped.
    """
    return node(_set_up, images, quality=quality)


@framewise
def _set_up(stage: Stage, images: Batch, *, quality: Option) -> Steps[Decoding]:
    require_type(images, "uint8")
    layout_of(images, ["HWC"])
    stage.require(
        (images.shapes[:, 2] == 3) & (images.sizes > 0),
        lambda row: f"expected an RGB image, got shape {images.shapes[row].tolist()}",
    )
    qualities = coordinates(stage, "quality", quality, 1, np.int64)[:, 0].clip(1, 100).tolist()
    content = yield from jpeg.encode(images, qualities, stage.memory)
    return Decoding.whole(stage, (yield from inspect(stage, content, RGB, False)), images.dtype)
