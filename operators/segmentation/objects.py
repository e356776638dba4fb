"""`fn.segmentation.random_object_bbox`."""

from typing import Annotated, Any, Literal

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, Node
from dalilite._engine.graph.option_types import Number, Numbers, Whole, Wholes
from dalilite._engine.rows.builder import RowBuilder, by_row
from dalilite._engine.rows.options import listed, number, numbers
from dalilite._engine.rows.values import Cells, Slot
from dalilite._engine.stages.arguments import Option, first_given
from dalilite._jit import Record
from dalilite._jit.batch_helpers import Ints
from dalilite._jit.row_steps import Doubles, Out, row_step

from .blobs import NO_ROOM, pick_object, scratch_bytes

_USUAL_ROOM = -1


@operator(family="fn.segmentation", hints=["cache_objects"])
def random_object_bbox(
    masks: DataNode,
    /,
    *,
    foreground_prob: Number = 1.0,
    background: Whole | None = None,
    classes: Wholes | None = None,
    class_weights: Numbers | None = None,
    ignore_class: bool = False,
    threshold: Wholes | None = None,
    k_largest: int | None = None,
    format: Literal["anchor_shape", "start_end", "box"] = "anchor_shape",
    output_class: bool = False,
    seed: int = -1,
) -> DataNode | list[DataNode]:
    """The int32 box of a random object: elements of one label that touch along the axes.

    A class is drawn from those that have an object, and then one of its objects. Without any, the
    box is the whole mask.

    Args:
        masks: Integer labels.
        foreground_prob: The chance that an object is looked for at all.
        background: The label of no object; by default 0, or one that is not among `classes`.
        classes: The labels to draw from; by default, all others.
        class_weights: Their relative chances. Without `classes`, those count up from 0, past the
            background.
        ignore_class: Whether all objects are equally likely, whatever their class.
        threshold: The least extent of a box on each axis.
        k_largest: Draw only among so many objects, whose boxes are the largest.
        format: Two outputs, or one with the start and then the end.
        output_class: Whether a last output has the object's label, or else the background's.
    """
    if ignore_class and (output_class or first_given(classes, class_weights) is not None):
        raise ValueError("ignore_class excludes classes, class_weights and output_class")
    if k_largest is not None and k_largest < 1:
        raise ValueError(f"expected at least 1, got k_largest={k_largest}")
    options = {
        "chance": foreground_prob,
        "background": background,
        "classes": classes,
        "weights": class_weights,
        "threshold": first_given(threshold, 0),
        "settings": {"by_class": not ignore_class, "k_largest": k_largest or 2**62},
        "format": format,
        "tells_class": output_class,
    }
    count = (1 if format == "box" else 2) + output_class
    outputs = Node(_object, (masks,), options, count, seed=seed).outputs()
    return outputs if count > 1 else outputs[0]


@row_step
def _complete(
    classes: Ints,
    weights: Doubles,
    has_background: bool,
    job: Out[Annotated[Record, pick_object.fields, 0]],
    scratch: Out[Ints],
) -> int:
    """Check the classes, and work out the rest of a job and the scratch that it takes."""
    job.class_count = len(classes) if job.has_classes else len(weights)
    if job.has_classes and job.has_weights and len(classes) != len(weights):
        return 1
    lowest_class = 0
    clashes = False
    for label in classes:
        lowest_class = min(lowest_class, label)
        clashes |= label == job.background
    if clashes and has_background:
        return 1
    if clashes:
        job.background = lowest_class - 1

    size = 1
    for axis in range(job.ndim):
        size *= job.shape[axis]
        if job.shape[axis] > 1:
            job.line_axis = axis
    job.line_count = size // max(job.shape[job.line_axis], 1)
    if job.room == _USUAL_ROOM:
        job.room = min(4 * job.line_count + 1024, size)
    scratch[0] = scratch_bytes(job)
    return 0


@row_step
def _narrow(
    found: Ints, as_size: bool, tells_class: bool, result: Out[Annotated[Array, np.int32, 1]]
) -> int:
    """Both have a box's start, its end or else its size, and its label."""
    ndim = len(found) // 2
    for index in range(len(found)):
        result[index] = found[index]
    if as_size:
        for axis in range(ndim):
            result[ndim + axis] -= result[axis]
    return int(tells_class and result[-1] != found[-1])


@by_row
def _object(
    row: RowBuilder,
    masks: Slot,
    *,
    chance: Option,
    background: Option,
    classes: Option,
    weights: Option,
    threshold: Option,
    settings: dict[str, Any],
    format: str,
    tells_class: bool,
) -> list[Slot]:
    ndim = masks.ndim
    if masks.dtype.kind not in "iub" or not ndim:
        raise TypeError(f"expected integers with some axes, got {masks.dtype} with {ndim}")
    class_list = listed(row, "classes", first_given(classes, ()), np.int64)
    weight_list = listed(row, "class_weights", first_given(weights, ()), np.float64)
    settings = settings | {
        "key": row.key(),
        "ndim": ndim,
        "shape": masks.shape,
        "chance": number(row, "foreground_prob", chance),
        "background": number(row, "background", first_given(background, 0), np.int64, bounded=True),
        "has_classes": classes is not None,
        "has_weights": weights is not None,
        "threshold": numbers(row, "threshold", threshold, ndim, np.int64, bounded=True),
    }
    found = row.cells(2 * ndim + 1)

    def attempt(room: Cells | int, **how: Any) -> Cells:
        job, scratch = row.job(pick_object, room=room, **settings), row.cells()
        complaint = "expected a weight for each of classes, and the background not among them"
        lists = class_list, weight_list
        row.step(_complete, *lists, background is not None, job, scratch, fails=lambda _: complaint)
        reads = {"source": masks, "classes": class_list, "weights": weight_list}
        row.run(job, masks.dtype, reads=reads, writes={"found": found}, scratch=scratch, **how)
        return job.field("room")

    status = row.cells()
    needed_room = attempt(_USUAL_ROOM, status=status, nanoseconds=0.5, per=row.size(masks))
    with row.when(status, NO_ROOM):
        attempt(needed_room, is_cheap=True)  # It is too rare to count in the row's cost.

    result = row.cells(len(found), np.int32)
    row.step(
        _narrow,
        found,
        format == "anchor_shape",
        tells_class,
        result,
        fails=lambda at: f"expected a class that int32 can hold, got {at(found[-1])}",
    )
    parts = [result[:-1]] if format == "box" else [result[:ndim], result[ndim:-1]]
    outputs = [row.from_cells(part, (len(part),)) for part in parts]
    return [*outputs, row.from_cells(result[-1], ())] if tells_class else outputs
