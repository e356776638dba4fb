"""Operators that move boxes as `flip`, `paste` and `rotate` move their images."""

from typing import Literal

import numpy as np

from dalilite.arguments import Number, Numbers, Option, Whole, Wholes, coordinates, exclusive, flags
from dalilite.batch import Batch
from dalilite.declare import operator
from dalilite.graph import DataNode, Node, node
from dalilite.stage import Stage

from ..geometry.matrices import rotations
from ..geometry.paste import placement
from ..geometry.warping import canvas_for
from .corners import Corners, plain_layout


@operator
def bb_flip(
    boxes: DataNode, /, *, horizontal: Whole = 1, vertical: Whole = 0, ltrb: bool = False
) -> DataNode:
    """Mirror boxes.

    Args:
        boxes: float32 of shape (count, 4), in fractions of the image.
        horizontal: Whether to mirror x; and likewise `vertical`.
        ltrb: Whether a box is its left, top, right and bottom, and not x, y, width and height.
    """
    return node(_flip, boxes, layout=plain_layout(ltrb), horizontal=horizontal, vertical=vertical)


def _flip(stage: Stage, boxes: Batch, *, layout: str, **choices: Option) -> Batch:
    start, end, rows = Corners.of(stage, boxes, layout)
    chosen = np.column_stack([flags(stage, *one) for one in choices.items()])[rows]
    flipped = Corners(1 - end, 1 - start, rows).table(layout)
    table = np.where(np.hstack([chosen, chosen]), flipped, boxes.flat().reshape(-1, 4))
    return Batch.cut_from(table, boxes.shapes, boxes.layout)


@operator
def bbox_paste(
    boxes: DataNode,
    /,
    *,
    ratio: Number,
    paste_x: Number = 0.5,
    paste_y: Number = 0.5,
    ltrb: bool = False,
) -> DataNode:
    """Move boxes as `paste` moves their image. The arguments are its, and those of `bb_flip`."""
    return node(_paste, boxes, layout=plain_layout(ltrb), ratio=ratio, x=paste_x, y=paste_y)


def _paste(stage: Stage, boxes: Batch, *, layout: str, **place: Option) -> Batch:
    (start, end, rows), (ratios, places) = (
        Corners.of(stage, boxes, layout),
        placement(stage, **place),
    )
    ratios, offsets = ratios[rows], (places[:, ::-1] * (ratios - 1))[rows]
    # Rounding must not carry an end past the canvas.
    moved = np.minimum((end + offsets) / ratios, np.maximum(end, 1))
    table = Corners((start + offsets) / ratios, moved, rows).table(layout)
    return Batch.cut_from(table, boxes.shapes, boxes.layout)


@operator
def bbox_rotate(
    boxes: DataNode,
    labels: DataNode | None = None,
    /,
    *,
    angle: Number,
    input_shape: Wholes,
    shape_layout: str = "HW",
    bbox_layout: Literal["xyXY", "xyWH"] = "xyXY",
    bbox_normalized: bool = True,
    keep_size: bool = False,
    size: Numbers | None = None,
    mode: Literal["expand", "fixed", "halfway"] = "expand",
    remove_threshold: float = 0.1,
) -> DataNode | list[DataNode]:
    """Move boxes as `rotate` moves their image, with the same `angle`, `keep_size` and `size`.

    Args:
        boxes: float32 of shape (count, 4).
        labels: One for each box. If given, those of the boxes that stay are a second output.
        input_shape: The image's, before it is turned.
        shape_layout: The letters of that shape.
        bbox_layout: Whether a box ends in its far corner, or in its size.
        bbox_normalized: Whether boxes are in fractions of the image.
        mode: A box grows to hold all of its turned self, keeps its size, or does half of each.
        remove_threshold: A box with less than this share of its area on the canvas is left out.
    """
    exclusive(keep_size=keep_size or None, size=size)
    if not 0 <= remove_threshold <= 1 or not {"H", "W"} <= set(shape_layout):
        raise ValueError("expected a remove_threshold from 0 to 1, and H and W in shape_layout")
    inputs = (boxes,) if labels is None else (boxes, labels)
    options = {
        "angle": angle,
        "shape": input_shape,
        "axes": [shape_layout.index(letter) for letter in "HW"],
        "layout": bbox_layout,
        "is_relative": bbox_normalized,
        "keeps": keep_size,
        "size": size,
        "growth": {"fixed": 0, "halfway": 0.5, "expand": 1}[mode],
        "threshold": remove_threshold,
    }
    outputs = Node(_rotate, inputs, options, len(inputs)).outputs()
    return outputs[0] if labels is None else outputs


def _rotate(
    stage: Stage,
    boxes: Batch,
    labels: Batch | None = None,
    *,
    angle: Option,
    shape: Option,
    axes: list[int],
    layout: str,
    is_relative: bool,
    keeps: bool,
    size: Option,
    growth: float,
    threshold: float,
) -> list[Batch]:
    start, end, rows = corners = Corners.of(stage, boxes, layout)
    extents = coordinates(stage, "input_shape", shape, dtype=np.int64)
    if extents.shape[1] <= max(axes):
        raise ValueError(f"expected an input_shape that fits shape_layout, got {extents[:1]}")
    extents, turns = extents[:, axes], rotations(stage, angle, None).swapaxes(1, 2)
    canvas = extents if keeps else canvas_for(stage, turns, extents)
    canvas = canvas if size is None else coordinates(stage, "size", size, 2)
    before, after, turns = extents[rows, ::-1], canvas[rows, ::-1], turns[rows]
    start, end = (start * before, end * before) if is_relative else (start, end)
    centres = (turns * (start + end - before)[:, None]).sum(axis=2) / 2 + after / 2
    own = end - start
    grown = (abs(turns) * own[:, None]).sum(axis=2)
    own = np.where(abs(turns[:, 0, 1:]) > abs(turns[:, 0, :1]), own[:, ::-1], own)
    sizes = own + growth * (grown - own)
    start, end = (centres - sizes / 2).clip(0, after), (centres + sizes / 2).clip(0, after)
    chosen = (end - start).prod(axis=1) >= (threshold - 1e-6) * sizes.prod(axis=1)
    moved = Corners(start / after, end / after, rows) if is_relative else Corners(start, end, rows)
    columns = [moved.table(layout)]
    if labels is not None:
        columns.append(corners.labels(stage, labels).reshape(-1, *[1] * (labels.ndim - 1)))
    return [corners.kept(stage, chosen, one) for one in columns]
