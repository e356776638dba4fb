"""`fn.coord_flip`."""

import numpy as np

from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.rows.builder import RowBuilder, by_row
from dalilite._engine.rows.extents import channels_of, require_equal, shape_of
from dalilite._engine.rows.options import flag, number
from dalilite._engine.rows.values import Slot
from dalilite._engine.stages.arguments import Option
from dalilite._jit import ADDRESS, LANES, JobRecord, Thread, pool_kernel
from dalilite._jit.machine import local, pointer
from dalilite._jit.vector import load, store

_BLOCK = 3 * LANES
"""So many elements are whole points, whether those have one, two or three coordinates."""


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
    flips: dict[str, Option] = {"flip_x": flip_x, "flip_y": flip_y, "flip_z": flip_z}
    centres: dict[str, Option] = {"center_x": center_x, "center_y": center_y, "center_z": center_z}
    return node(_set_up, points, seed=None, order=layout, **flips, **centres)


@pool_kernel(
    source=ADDRESS, target=ADDRESS, size="i8", ndim="i8", flips=("u1", 3), centres=("f4", 3)
)
def _flip(job: JobRecord, thread: Thread, variant: None) -> int:
    signs, shifts = local(np.float32, _BLOCK), local(np.float32, _BLOCK)
    for axis in range(job.ndim):
        for index in range(axis, _BLOCK, job.ndim):
            signs[index] = -1.0 if job.flips[axis] else 1.0
            shifts[index] = 2 * job.centres[axis] if job.flips[axis] else 0.0
    source, target = pointer(job.source, np.float32), pointer(job.target, np.float32)
    size = job.size
    whole = size - size % _BLOCK
    for start in range(0, whole, _BLOCK):
        flipped = load(source + start, _BLOCK) * load(signs, _BLOCK) + load(shifts, _BLOCK)
        store(target + start, flipped)
    for index in range(size - whole):
        target[whole + index] = source[whole + index] * signs[index] + shifts[index]
    return 0


@by_row
def _set_up(row: RowBuilder, points: Slot, *, order: str, **options: Option) -> Slot:
    if points.dtype != np.float32 or points.ndim != 2:
        raise TypeError(f"expected float32 with 2 axes, got {points.dtype} with {points.ndim}")
    order = order or "xyz"[: channels_of(points)] or "x"
    require_equal(
        row,
        [shape_of(points)[1]],
        [len(order)],
        lambda at: f"expected points with the coordinates {order}, got {at(points.shape[1])}",
    )
    flips = [flag(row, f"flip_{letter}", options[f"flip_{letter}"]) for letter in order]
    centres = [number(row, f"center_{letter}", options[f"center_{letter}"]) for letter in order]
    job = row.job(
        _flip,
        size=row.size(points),
        ndim=len(order),
        flips=row.joined(flips).as_bytes(),
        centres=row.joined(centres),
    )
    output = row.like(points)
    is_small = output.storage.inline is not None
    row.run(job, reads={"source": points}, writes={"target": output}, is_cheap=is_small)
    return output
