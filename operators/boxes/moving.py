"""Operators that move boxes as `flip`, `paste` and `rotate` move their images."""

from typing import Literal

import numpy as np

from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, Node, node
from dalilite._engine.graph.option_types import Number, Numbers, Whole, Wholes
from dalilite._engine.rows.builder import RowBuilder, by_row
from dalilite._engine.rows.folding import folded
from dalilite._engine.rows.options import flag, numbers
from dalilite._engine.rows.values import Cells, Slot
from dalilite._engine.stages.arguments import Option, exclusive
from dalilite._jit import LANES, JobRecord, Pointer, Thread, Value, fragment, pool_kernel
from dalilite._jit.batch_helpers import Reals
from dalilite._jit.machine import clear, copy, local, pointer
from dalilite._jit.row_steps import Out, row_step
from dalilite._jit.values import constant
from dalilite._jit.vector import clamp, deinterleave, interleave, intrinsic, load, store, where

from ..geometry.matrices import as_type, rotation_matrix
from ..geometry.paste import placement
from ..geometry.warps import canvas_for
from ..tensor.kernels.mix import mix
from .corners import SELECTING, Selection, as_table, corners_of, require_labels

_BLOCK = 4 * LANES
_COLUMNS = 5
_SHIFT = 4
"""A box is moved by a matrix ``[M T]`` of four rows and `_COLUMNS` columns. `_SHIFT` is T's."""


def _moved(row: RowBuilder, boxes: Slot, matrix: Cells) -> Slot:
    table = as_table(row, boxes, 4)
    output = row.like(table if boxes.ndim == 2 else boxes)
    mix(row, table, output, matrix, 4)
    return output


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
    return node(_flip, boxes, ltrb=ltrb, horizontal=horizontal, vertical=vertical)


@row_step
def _weigh_flip(horizontal: bool, vertical: bool, ltrb: bool, matrix: Out[Reals]) -> int:
    for start in range(2):
        second = start + 2  # The column of the box's end, or of its size.
        new_start, new_second = start * _COLUMNS, second * _COLUMNS
        if not (vertical if start else horizontal):
            matrix[new_start + start] = matrix[new_second + second] = 1
        elif ltrb:  # The start becomes 1 - end, and the end 1 - start.
            matrix[new_start + second] = matrix[new_second + start] = -1
            matrix[new_start + _SHIFT] = matrix[new_second + _SHIFT] = 1
        else:  # The start becomes 1 - start - size.
            matrix[new_start + start] = matrix[new_start + second] = -1
            matrix[new_start + _SHIFT] = matrix[new_second + second] = 1
    return 0


@by_row
def _flip(
    row: RowBuilder, boxes: Slot, *, ltrb: bool, horizontal: Option, vertical: Option
) -> Slot:
    flips = flag(row, "horizontal", horizontal), flag(row, "vertical", vertical)
    return _moved(row, boxes, folded(row, _weigh_flip, *flips, ltrb, count=4 * _COLUMNS))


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


@row_step
def _weigh_paste(ratio: np.float32, shares: Reals, ltrb: bool, matrix: Out[Reals]) -> int:
    scale = np.float32(1) / ratio
    for column in range(4):
        matrix[column * _COLUMNS + column] = scale
        is_position = column < 2 or ltrb
        if is_position:  # `shares` starts with y, and a box with x.
            matrix[column * _COLUMNS + _SHIFT] = shares[1 - column % 2] * (np.float32(1) - scale)
    return 0


@by_row
def _paste(row: RowBuilder, boxes: Slot, *, ltrb: bool, **place: Option) -> Slot:
    ratio, shares = placement(row, **place)
    return _moved(row, boxes, folded(row, _weigh_paste, ratio, shares, ltrb, count=4 * _COLUMNS))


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


def _span(doubled_centre: Value, size: Value, limit: Value) -> list[Value]:
    """The starts and the ends of boxes along one axis, cut to a canvas that ends at `limit`."""
    zero = constant(0, np.float32)
    return [clamp(end * 0.5, zero, limit) for end in (doubled_centre - size, doubled_centre + size)]


@fragment
def _turn(
    target: Pointer,
    source: Pointer,
    rotation: list[Value],
    sizes: list[Pointer],
    shares: list[Value],
) -> Value:
    """Write the new corners of `LANES` boxes. Returns 1 for each box that stays, or else 0.

    Args:
        rotation: The angle's cosine and sine.
        sizes: The image's, the canvas's, and the units of the given and of the new corners in
            pixels. Each is (height, width).
        shares: A box grows to hold all of its turned self, and then shrinks by the first of these
            shares of the way back to its own size. The second must remain on the canvas.
    """
    cosine, sine = rotation
    image, canvas, unit, new_unit = sizes
    shrinkage, least_share = shares
    corners = deinterleave(source.load(4 * LANES), 4)
    left, top, right, bottom = (one * unit[1 - at % 2] for at, one in enumerate(corners))

    # Twice the box's centre: from the image's centre, and then from the canvas's corner.
    x = left + right - image[1]
    y = top + bottom - image[0]
    new_x = cosine * x + canvas[1] + sine * y
    new_y = cosine * y + canvas[0] - sine * x

    width = right - left
    height = bottom - top
    along, across = intrinsic("fabs", cosine), intrinsic("fabs", sine)
    is_on_its_side = across > along

    def turned(own: Value, other: Value) -> Value:
        grown = along * own + across * other
        shrunk = grown + shrinkage * (where(is_on_its_side, other, own) - grown)
        return where(shrinkage.differs(0), shrunk, grown)

    new_width, new_height = turned(width, height), turned(height, width)
    left, right = _span(new_x, new_width, canvas[1])
    top, bottom = _span(new_y, new_height, canvas[0])
    stays = (right - left) * (bottom - top) >= least_share * new_width * new_height
    corners = [left, top, right, bottom]
    target.store(interleave([one / new_unit[1 - at % 2] for at, one in enumerate(corners)]))
    return stays.astype(np.int32)


@pool_kernel(
    *SELECTING,
    cosine="f4",
    sine="f4",
    image_size=("f4", 2),
    canvas_size=("f4", 2),
    is_relative="?",
    shrinkage="f4",
    least_share="f4",
)
def _rotate_boxes(job: JobRecord, thread: Thread, variant: None) -> int:
    image, canvas = pointer(job.image_size, np.float32), pointer(job.canvas_size, np.float32)
    pixel = local(np.float32, 2)
    pixel[0] = pixel[1] = 1
    sizes = (image, canvas, image, canvas) if job.is_relative else (image, canvas, pixel, pixel)
    rotation = job.cosine, job.sine
    shares = job.shrinkage, job.least_share
    boxes = local(np.float32, _BLOCK)
    stays = local(np.int32, LANES)
    clear(boxes, _BLOCK)
    kept_corners = pointer(job.kept_corners, np.float32)
    kept_indices = pointer(job.kept_indices, np.int32)
    kept = 0
    for first in range(0, job.count, LANES):
        count = min(LANES, job.count - first)
        source = pointer(job.corners, np.float32) + 4 * first
        if count < LANES:
            copy(boxes, source, 4 * count)
            source = boxes
        store(stays, _turn(boxes, source, rotation, sizes, shares))
        for index in range(count):  # The next box overwrites one that does not stay.
            store(kept_corners + 4 * kept, load(boxes + 4 * index, 4))
            kept_indices[kept] = first + index
            kept += stays[index]
    job.kept_count = kept
    return 0


@by_row
def _rotate(
    row: RowBuilder,
    boxes: Slot,
    labels: Slot | None = None,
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
) -> list[Slot]:
    corners = corners_of(row, boxes, layout)
    extents = numbers(row, "input_shape", shape, dtype=np.int64, bounded=True)
    if len(extents) <= max(axes):
        raise ValueError(f"expected an input_shape that fits shape_layout, got {len(extents)} axes")
    image_size = row.joined([extents[axis] for axis in axes])
    rotation = rotation_matrix(row, angle, None)
    if size is not None:
        canvas_size = numbers(row, "size", size, 2, bounded=True)
    else:
        canvas_size = image_size if keeps else canvas_for(row, rotation, image_size)
    rotation = as_type(row, rotation, np.float32)
    job = row.job(
        _rotate_boxes,
        cosine=rotation[0],
        sine=rotation[3],
        image_size=as_type(row, image_size, np.float32),
        canvas_size=as_type(row, canvas_size, np.float32),
        is_relative=is_relative,
        shrinkage=1 - growth,
        least_share=threshold - 1e-5,
    )
    kept = Selection.made_by(row, job, corners, nanoseconds=0.7)
    if labels is None:
        return [kept.boxes(row, layout)]
    require_labels(row, labels, corners)
    return [kept.boxes(row, layout), kept.labels(row, labels, labels.ndim)]
