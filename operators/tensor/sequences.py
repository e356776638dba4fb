"""Operators on the frames of sequences."""

from collections.abc import Sequence

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch, spread
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, Node, node
from dalilite._engine.graph.option_types import Wholes
from dalilite._engine.pool.work import SetUp
from dalilite._engine.stages.arguments import Option, ragged
from dalilite._engine.stages.context import OpContext

from .frames import items, stacked


@operator
def per_frame(data: DataNode, /, *, replace: bool = False) -> DataNode:
    """Name the first axis F. As an option of an operator on sequences, it then varies by frame.

    Args:
        replace: Whether that axis may have another name so far.
    """
    return node(_mark, data, replaces=replace)


def _mark(context: OpContext, data: Batch, *, replaces: bool) -> Batch:
    if not replaces or not data.ndim:
        _require_frames(data)
    return data.reshaped(data.shapes, "F" + (data.layout or "*" * data.ndim)[1:])


def _require_frames(data: Batch) -> None:
    if not data.ndim or data.layout[:1] not in "F":
        raise ValueError(f"expected frames first, got {data.ndim} axes of layout {data.layout!r}")


def _frames(context: OpContext, data: Batch, rows: Array, numbers: Array) -> Batch:
    _require_frames(data)
    context.take(rows).require(
        (numbers >= 0) & (numbers < data.shapes[rows, 0]),
        lambda at: f"there is no frame {numbers[at]} among {data.shapes[rows[at], 0]}",
    )
    return items(data, rows, numbers)


@operator
def element_extract(data: DataNode, /, *, element_map: Sequence[int]) -> DataNode | list[DataNode]:
    """An output for each frame that `element_map` numbers."""
    if not element_map:
        raise ValueError("expected at least one frame in element_map")
    outputs = Node(_extract, (data,), {"numbers": element_map}, len(element_map)).outputs()
    return outputs if len(outputs) > 1 else outputs[0]


def _extract(context: OpContext, data: Batch, *, numbers: Sequence[int]) -> list[Batch]:
    return [
        _frames(context, data, np.arange(len(data)), np.full(len(data), one)) for one in numbers
    ]


@operator
def sequence_rearrange(data: DataNode, /, *, new_order: Wholes) -> DataNode:
    """A sequence of the frames that `new_order` numbers, which may repeat some and omit others."""
    return node(_rearrange, data, order=new_order)


def _rearrange(context: OpContext, data: Batch, *, order: Option) -> SetUp[Batch]:
    table, counts = ragged(context, order, np.int64)
    context.require(counts > 0, lambda _: "expected at least one frame in new_order")
    rows, places = spread(counts)
    output = yield from stacked(
        context, _frames(context, data, rows, table[rows, places]), counts, "F"
    )
    return output.reshaped(output.shapes, data.layout)
