"""`fn.box_encoder`."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, Node
from dalilite._engine.rows.builder import RowBuilder, by_row
from dalilite._engine.rows.emitter import Failure
from dalilite._engine.rows.extents import as_cell, product
from dalilite._engine.rows.options import listed
from dalilite._engine.rows.values import Slot
from dalilite._jit import (
    ADDRESS,
    LANES,
    FloatPtr,
    JobRecord,
    Pointer,
    Thread,
    Value,
    Variant,
    align_up,
    fragment,
    inlined,
    pool_kernel,
)
from dalilite._jit.machine import clear, copy, pointer, take_scratch
from dalilite._jit.values import constant
from dalilite._jit.vector import counting, fold, maximum, minimum, where, zeros

from .corners import as_table, require_labels

_FORCED = 2
"""As an overlap, above any real one: the anchor is its box's best."""


@fragment
def _overlaps(box: Pointer, sides: Pointer, pitch: Value) -> Value:
    """The intersection over union of a box with each of a vector of anchors."""
    left, top, right, bottom = ((sides + pitch * side).load(LANES) for side in range(4))
    width = maximum(minimum(right, box[2]) - maximum(left, box[0]), 0)
    height = maximum(minimum(bottom, box[3]) - maximum(top, box[1]), 0)
    areas = (right - left) * (bottom - top) + (box[2] - box[0]) * (box[3] - box[1])
    return maximum(width * height / (areas - width * height), 0)


@fragment
def _claim(best_overlaps: Pointer, owners: Pointer, overlaps: Value, box_index: Value) -> None:
    """Give a box those of a vector of anchors that no earlier box overlaps more."""
    wins = overlaps >= best_overlaps.load(LANES)
    best_overlaps.store(where(wins, overlaps, best_overlaps.load(LANES)))
    owners.store(where(wins, box_index, owners.load(LANES)))


@fragment
def _update_leaders(leaders: list[Value], overlaps: Value, first: Value, end: Value) -> list[Value]:
    """`leaders` are a box's highest overlap so far in each lane, and the anchor that has it."""
    highest, anchors = leaders
    indices = counting(np.int32, LANES) + first
    wins = (overlaps >= highest) & (indices < end)
    return [where(wins, overlaps, highest), where(wins, indices, anchors)]


@fragment
def _best_anchor(leaders: list[Value]) -> Value:
    """Of several that are equally good, the last."""
    highest, anchors = leaders
    is_best = highest.equals(fold(highest, maximum))
    return fold(where(is_best, anchors, constant(0, np.int32, LANES)), maximum)


@inlined
def _encode_box(job: JobRecord, box: FloatPtr, anchor: FloatPtr, encoded: FloatPtr) -> None:
    """`box` has its corners, and `anchor` its centre and size."""
    for axis in range(2):
        centre = (box[axis] + box[axis + 2]) / 2
        size = box[axis + 2] - box[axis]
        if job.offset:
            shift = (centre - anchor[axis]) / anchor[axis + 2]
            log_ratio = math.log(size / anchor[axis + 2])
            encoded[axis] = (shift - job.means[axis]) / job.stds[axis]
            encoded[axis + 2] = (log_ratio - job.means[axis + 2]) / job.stds[axis + 2]
        else:
            encoded[axis] = centre
            encoded[axis + 2] = size


@pool_kernel(
    boxes=ADDRESS,
    labels=ADDRESS,
    box_count="i8",
    target=ADDRESS,
    target_labels=ADDRESS,
    sides=ADDRESS,
    pitch="i8",
    centred=ADDRESS,
    anchor_count="i8",
    criteria="f4",
    offset="?",
    means=("f4", 4),
    stds=("f4", 4),
    bad_label="f8",
)
def _encode(job: JobRecord, thread: Thread, label_type: Variant) -> int:
    # The anchors come twice. `sides` has their lefts, tops, rights and bottoms, as four rows of
    # `pitch`, which is whole vectors. `centred` has each one's centre and size.
    boxes, labels = pointer(job.boxes, np.float32), pointer(job.labels, label_type)
    sides, centred = pointer(job.sides, np.float32), pointer(job.centred, np.float32)
    anchor_count, pitch = job.anchor_count, job.pitch
    # For each anchor: its highest overlap with any box, and that box.
    best_overlaps, free = take_scratch(thread.scratch, np.float32, pitch)
    owners, free = take_scratch(free, np.int32, pitch)
    clear(best_overlaps, pitch)
    for box in range(job.box_count):
        if not -(2**31) <= labels[box] < 2**31 or labels[box] % 1:
            job.bad_label = labels[box]
            return 1
        leaders = zeros(np.float32, LANES), zeros(np.int32, LANES)
        for first in range(0, anchor_count, LANES):
            overlaps = _overlaps(boxes + 4 * box, sides + first, pitch)
            _claim(best_overlaps + first, owners + first, overlaps, box)
            leaders = _update_leaders(leaders, overlaps, first, anchor_count)
        # Each box gets its best anchor, however little they overlap.
        anchor = _best_anchor(leaders)
        best_overlaps[anchor] = _FORCED
        owners[anchor] = box

    target = pointer(job.target, np.float32)
    target_labels = pointer(job.target_labels, np.int32)
    clear(target_labels, anchor_count)
    if job.offset:
        clear(target, 4 * anchor_count)
    else:
        copy(target, centred, 4 * anchor_count)
    for index in range(anchor_count):
        if best_overlaps[index] > job.criteria:
            target_labels[index] = labels[owners[index]]
            _encode_box(job, boxes + 4 * owners[index], centred + 4 * index, target + 4 * index)
    return 0


@operator
def box_encoder(
    boxes: DataNode,
    labels: DataNode,
    /,
    *,
    anchors: Sequence[float],
    criteria: float = 0.5,
    offset: bool = False,
    scale: float = 1.0,
    means: Sequence[float] = (0.0, 0.0, 0.0, 0.0),
    stds: Sequence[float] = (1.0, 1.0, 1.0, 1.0),
) -> list[DataNode]:
    """Match each of SSD's anchors with the box that it overlaps most (Liu et al., 2016).

    Args:
        boxes: float32 of shape (count, 4): left, top, right and bottom.
        labels: An integer for each.
        anchors: The same four numbers for each anchor, end to end.
        criteria: The intersection over union that a match must exceed, unless it is a box's best.
        offset: Whether to give the centre's shift over the anchor's size, and the logarithm of
            the sizes' ratio.
        scale: Multiplies boxes and anchors alike, and so cancels.
        means: Subtracted from those four offsets.
        stds: What they are then divided by.

    Returns:
        For each anchor, its box's centre and size, and its int32 label. Without a match, these are
        its own centre and size, or zeros with `offset`, and label 0.
    """
    if not anchors or len(anchors) % 4 or len(means) != 4 or len(stds) != 4:
        raise ValueError("expected 4 numbers for each of anchors, and 4 of both means and stds")
    if not 0 <= criteria <= 1 or 0 in (*stds, scale):
        raise ValueError("expected criteria from 0 to 1, and no 0 in stds or scale")
    settings = {"criteria": criteria, "offset": offset, "means": means, "stds": stds}
    options = {"anchors": np.array(anchors, np.float32).reshape(-1, 4), **settings}
    return Node(_set_up, (boxes, labels), options, 2).outputs()


@by_row
def _set_up(
    row: RowBuilder, boxes: Slot, labels: Slot, *, anchors: Array, **settings: Any
) -> list[Slot]:
    boxes = as_table(row, boxes, 4)
    require_labels(row, labels, boxes)
    # float64 tells for a label of any other type whether int32 can hold it.
    values = labels if labels.dtype == np.int32 else listed(row, "labels", labels, np.float64)
    count = len(anchors)
    pitch = align_up(count, LANES)
    sides = np.pad(anchors.T, [(0, 0), (0, pitch - count)])
    starts, ends = anchors[:, :2], anchors[:, 2:]
    centred = np.hstack([(starts + ends) / 2, ends - starts])
    encoded, matched_labels = row.sample(np.float32, (count, 4)), row.sample(np.int32, (count,))
    job = row.job(_encode, box_count=boxes.shape[0], anchor_count=count, pitch=pitch, **settings)

    def complaint(at: Failure) -> str:
        label = str(at(job.field("bad_label"))).removesuffix(".0")
        return f"expected a label that int32 can hold, got {label}"

    row.add_cost(row.constant(count), 2)
    row.run(
        job,
        values.dtype,
        reads={
            "boxes": boxes,
            "labels": values,
            "sides": row.fixed(sides),
            "centred": row.fixed(centred),
        },
        writes={"target": encoded, "target_labels": matched_labels},
        scratch=8 * pitch + 128,
        nanoseconds=0.5,
        per=as_cell(row, product(row, [boxes.shape[0], count])),
        fails=complaint,
    )
    return [encoded, matched_labels]
