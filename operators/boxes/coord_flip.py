"""`fn.coord_flip`."""

import numpy as np

from dalilite._engine.batches.batch import Batch
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.pool.work import SetUp
from dalilite._engine.stages.arguments import Option, flags, reals
from dalilite._engine.stages.context import OpContext

from ..expressions.expression import Expression, apply


@operator
def coord_flip(
    points: DataNode,
    /,
    *,
    flip_x: int | DataNode = 1,
    flip_y: int | DataNode = 0,
    flip_z: int | DataNode = 0,
    center_x: float | DataNode = 0.5,
    center_y: float | DataNode = 0.5,
    center_z: float | DataNode = 0.5,
    layout: str = "",
) -> DataNode:
    """Mirror points: a flipped coordinate becomes ``2 * center - coordinate``.

    Args:
        points: float32 samples of shape (count, 1 to 3).
        flip_x: Whether to flip x; and likewise `flip_y` and `flip_z`.
        center_x: What x is mirrored around; and likewise `center_y` and `center_z`.
        layout: The order of each point's coordinates; by default ``"x"``, ``"xy"`` or ``"xyz"``.
    """
    if len(set(layout) & set("xyz")) < len(layout):
        raise ValueError(f"expected some of x, y and z, each once, got layout={layout!r}")
    flips = {"flip_x": flip_x, "flip_y": flip_y, "flip_z": flip_z}
    centres = {"center_x": center_x, "center_y": center_y, "center_z": center_z}
    return node(_set_up, points, absorbs=(), seed=None, order=layout, **flips, **centres)


def _set_up(
    context: OpContext, points: Batch, *, order: str, **options: Option
) -> SetUp[Expression]:
    if points.dtype != np.float32 or points.ndim != 2:
        raise TypeError(f"expected float32 with 2 axes, got {points.dtype} with {points.ndim}")
    order = order or "xyz"[: points.shapes[:, 1].max(initial=1)]
    context.require(
        points.shapes[:, 1] == len(order),
        lambda row: f"expected points with the coordinates {order}, got {points.shapes[row, 1]}",
    )
    signs, shifts = np.empty((2, len(context), len(order)), np.float32)
    for index, letter in enumerate(order):
        flipped = flags(context, f"flip_{letter}", options[f"flip_{letter}"])
        centre = reals(context, f"center_{letter}", options[f"center_{letter}"], 1)[:, 0]
        signs[:, index], shifts[:, index] = 1 - 2 * flipped, np.where(flipped, 2 * centre, 0)
    turned = yield from apply(context, "mul", points, Batch.of(signs))
    return (yield from apply(context, "add", turned, Batch.of(shifts)))
