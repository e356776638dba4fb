"""`fn.jpeg_compression_distortion`."""

import io

import numpy as np
from PIL import Image

from dalilite.arguments import Option, Whole, coordinates, layout_of, require_type
from dalilite.batch import Array, Batch
from dalilite.declare import operator
from dalilite.graph import DataNode, node
from dalilite.stage import Stage
from dalilite.types import RGB
from dalilite.work import Jobs, Steps

from ..tensor.frames import framewise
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

    def encode(row: int) -> Array:
        stream = io.BytesIO()
        Image.fromarray(images[row]).save(stream, "JPEG", quality=qualities[row], subsampling=2)
        return np.frombuffer(stream.getvalue(), np.uint8)

    jobs = Jobs(encode, images.sizes)
    yield jobs
    stage.reject(jobs.errors)
    content = Batch.borrow([jobs.results[row] for row in range(len(stage))])
    return Decoding.whole(stage, (yield from inspect(stage, content, RGB, False)), images.dtype)
