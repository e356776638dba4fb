"""Operators on the frames of sequences."""

from collections.abc import Sequence

import numpy as np

from dalilite.arguments import Option, Wholes, ragged
from dalilite.batch import Array, Batch, spread
from dalilite.declare import operator
from dalilite.graph import DataNode, Node, node
from dalilite.stage import Stage
from dalilite.work import Steps

from .frames import items, stacked


@operator
def per_frame(data: DataNode, /, *, replace: bool = False) -> DataNode:
    """Name the first axis F. As an option of an operator on sequences, it then varies by frame.

    Args:
        replace: Whether that axis may have another name so far.
    """
    return node(_mark, data, replaces=replace)


def _mark(stage: Stage, data: Batch, *, replaces: bool) -> Batch:
    if not replaces or not data.ndim:
        _require_frames(data)
    return data.reshaped(data.shapes, "F" + (data.layout or "*" * data.ndim)[1:])


def _require_frames(data: Batch) -> None:
    if not data.ndim or data.layout[:1] not in "F":
        raise ValueError(f"expected frames first, got {data.ndim} axes of layout {data.layout!r}")


def _frames(stage: Stage, data: Batch, rows: Array, numbers: Array) -> Batch:
    _require_frames(data)
    stage.take(rows).require(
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


def _extract(stage: Stage, data: Batch, *, numbers: Sequence[int]) -> list[Batch]:
    return [_frames(stage, data, np.arange(len(data)), np.full(len(data), one)) for one in numbers]


@operator
def sequence_rearrange(data: DataNode, /, *, new_order: Wholes) -> DataNode:
    """A sequence of the frames that `new_order` numbers, which may repeat some and omit others."""
    return node(_rearrange, data, order=new_order)


def _rearrange(stage: Stage, data: Batch, *, order: Option) -> Steps[Batch]:
    table, counts = ragged(stage, order, np.int64)
    stage.require(counts > 0, lambda _: "expected at least one frame in new_order")
    rows, places = spread(counts)
    output = yield from stacked(stage, _frames(stage, data, rows, table[rows, places]), counts, "F")
    return output.reshaped(output.shapes, data.layout)
