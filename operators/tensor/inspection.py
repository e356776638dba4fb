"""Operators that pass samples on, or tell about them."""

from pathlib import Path
from typing import Literal

import numpy as np

from dalilite._engine.batches.batch import Batch
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, Node, node
from dalilite._engine.graph.syntax import MEANINGS
from dalilite._engine.rows.builder import RowBuilder, by_row
from dalilite._engine.rows.values import Slot
from dalilite._engine.stages.arguments import require_type
from dalilite._engine.stages.context import OpContext


@operator
def copy(data: DataNode, /) -> DataNode:
    """The same samples. No operator changes its input, so memory is copied only for an output."""
    return node(_same, data)


@by_row
def _same(row: RowBuilder, data: Slot) -> Slot:
    return data


@operator
def get_property(data: DataNode, /, *, key: Literal["source_info", "layout"]) -> DataNode:
    """Each sample's source, such as its file's name, or its layout, as UTF-8 bytes."""
    if key == "layout":
        return node(_layout, data)
    return node(_source_info, data, reader_output=data.reader_output)


@by_row
def _layout(row: RowBuilder, data: Slot) -> Slot:
    return row.fixed(np.frombuffer(data.layout.encode(), np.uint8))


def _source_info(context: OpContext, data: Batch, *, reader_output: int) -> Batch:
    sources = (context.provenance.source(row, reader_output) for row in range(len(data)))
    encoded = [source.encode(errors="surrogateescape") for source in sources]
    shapes = np.fromiter(map(len, encoded), np.int64)[:, None]
    return Batch.cut_from(np.frombuffer(bytearray().join(encoded), np.uint8), shapes)


MEANINGS["property"] = get_property
MEANINGS["source_info"] = lambda data, device="cpu": data.property("source_info", device=device)


@operator
def dump_image(
    images: DataNode, /, *, suffix: str = "", input_layout: Literal["HWC"] = "HWC"
) -> DataNode:
    """Pass uint8 images on, and save each in the working folder as ``ROW-SUFFIX-0.ppm``."""
    return Node(_dump, (images,), {"suffix": suffix}, ordered=True).outputs()[0]


def _dump(context: OpContext, images: Batch, *, suffix: str) -> Batch:
    require_type(images, "uint8")
    if images.ndim != 3 or not np.isin(images.shapes[:, 2], [1, 3]).all():
        raise ValueError("expected HWC images of 1 or 3 channels")
    for row in range(len(images)):
        height, width, channels = images.shapes[row]
        header = f"P{5 if channels == 1 else 6} {width} {height} 255\n".encode()
        Path(f"{row}-{suffix}-0.ppm").write_bytes(header + images[row].tobytes())
    return images
