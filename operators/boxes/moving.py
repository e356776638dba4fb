"""Operators that move boxes as `flip`, `paste` and `rotate` move their images."""

from typing import Literal

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, Node, node
from dalilite._engine.graph.option_types import Number, Numbers, Whole, Wholes
from dalilite._engine.pool.work import SetUp
from dalilite._engine.stages.arguments import Option, coordinates, exclusive, flags, lacks_length
from dalilite._engine.stages.context import OpContext

from ..geometry.matrices import rotations
from ..geometry.paste import placement
from ..geometry.warp_plan import canvas_for
from ..tensor.kernels.mix import mixed
from .corners import Corners, labels_for, listed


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
    return node(_flip, boxes, matrices=_FLIPS[ltrb], horizontal=horizontal, vertical=vertical)


def _flips(ltrb: bool) -> Array:
    """``[M T]`` for no flip, and for those along x, y and both."""
    along = [[0, -1, 1], [-1, 0, 1]] if ltrb else [[-1, -1, 1], [0, 1, 0]]
    matrices = np.eye(4, 5, dtype=np.float32)[None].repeat(4, axis=0)
    for axis in 0, 1:
        matrices[np.ix_([1 + axis, 3], [axis, axis + 2], [axis, axis + 2, 4])] = along
    return matrices


_FLIPS = _flips(False), _flips(True)


def _moved(context: OpContext, boxes: Batch, matrices: Array) -> SetUp[Batch]:
    output = yield from mixed(context, listed(context, boxes, 4), matrices, boxes.dtype).compute()
    return output if boxes.ndim == 2 else output.reshaped(boxes.shapes, boxes.layout)


def _flip(context: OpContext, boxes: Batch, *, matrices: Array, **choices: Option) -> SetUp[Batch]:
    across, down = (flags(context, *one) for one in choices.items())
    return _moved(context, boxes, matrices[across + 2 * down])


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
    return node(_paste, boxes, ltrb=ltrb, ratio=ratio, x=paste_x, y=paste_y)


def _paste(context: OpContext, boxes: Batch, *, ltrb: bool, **place: Option) -> SetUp[Batch]:
    ratios, places = placement(context, **place)
    matrices = np.eye(4, 5, dtype=np.float32) / ratios[..., None]
    matrices[:, :2, 4] = places[:, ::-1] * (1 - 1 / ratios)
    matrices[:, 2:, 4] = matrices[:, :2, 4] * ltrb
    return _moved(context, boxes, matrices)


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
    context: OpContext,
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
    start, end, counts = corners = Corners.of(context, boxes, layout)
    length = max(axes) + 1 if lacks_length(context, shape) else None
    extents = coordinates(context, "input_shape", shape, length, np.int64)
    if extents.shape[1] <= max(axes):
        raise ValueError(f"expected an input_shape that fits shape_layout, got {extents[:1]}")
    extents, turns = extents[:, axes], rotations(context, angle, None).swapaxes(1, 2)
    canvas = extents if keeps else canvas_for(context, turns, extents)
    canvas = canvas if size is None else coordinates(context, "size", size, 2)
    before, after = corners.each(extents[:, ::-1]), corners.each(canvas[:, ::-1])
    cosine, sine = corners.each(turns[:, 0])
    start, end = (start * before, end * before) if is_relative else (start, end)
    doubled, own = start + end - before, end - start
    centres = cosine * doubled + after
    centres[0] += sine * doubled[1]
    centres[1] -= sine * doubled[0]
    sizes = abs(cosine) * own + abs(sine) * own[::-1]
    if growth < 1:
        sizes += (1 - growth) * (np.where(abs(sine) > abs(cosine), own[::-1], own) - sizes)
    start, end = (
        np.minimum(np.maximum(one / 2, 0), after) for one in (centres - sizes, centres + sizes)
    )
    left = end - start
    chosen = left[0] * left[1] >= (threshold - 1e-5) * sizes[0] * sizes[1]
    start, end = (start / after, end / after) if is_relative else (start, end)
    tables = [Corners(start, end, counts).table(layout)]
    if labels is not None:
        tables.append(labels_for(context, labels, counts).reshape(-1, *[1] * (labels.ndim - 1)))
    return corners.kept(chosen, *tables)
