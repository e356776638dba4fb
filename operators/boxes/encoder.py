"""`fn.box_encoder`."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch, spread
from dalilite._engine.batches.memory import address_of
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, Node
from dalilite._engine.pool.kernel_call import KernelCall
from dalilite._engine.pool.work import KernelWork, SetUp
from dalilite._engine.stages.arguments import require_int32
from dalilite._engine.stages.context import OpContext
from dalilite._jit import ADDRESS, LANES, Pointer, Value, fragment, pool_kernel
from dalilite._jit.machine import clear, copy, pointer, take_scratch
from dalilite._jit.values import constant
from dalilite._jit.vector import counting, fold, maximum, minimum, where, zeros

from .corners import labels_for, listed

_PADDING = 16


@fragment
def _match(
    box: Pointer, number: Value, anchors: Pointer, stride: Value, at: Value, best: list[Pointer]
) -> Value:
    """Note the box for the anchors that it overlaps best so far, and return those overlaps."""
    left, top, right, bottom = ((anchors + stride * side + at).load(LANES) for side in range(4))
    wide = maximum(minimum(right, box[2]) - maximum(left, box[0]), 0)
    tall = maximum(minimum(bottom, box[3]) - maximum(top, box[1]), 0)
    areas = (right - left) * (bottom - top) + (box[2] - box[0]) * (box[3] - box[1])
    overlap = maximum(wide * tall / (areas - wide * tall), 0)
    highest, owners = (one + at for one in best)
    wins = overlap >= highest.load(LANES)
    highest.store(where(wins, overlap, highest.load(LANES)))
    owners.store(where(wins, number, owners.load(LANES)))
    return overlap


@fragment
def _better(leaders: list[Value], overlap: Value, at: Value, count: Value) -> list[Value]:
    places = counting(np.int32, LANES) + at
    wins = (overlap >= leaders[0]) & (places < count)
    return [where(wins, overlap, leaders[0]), where(wins, places, leaders[1])]


@fragment
def _last_of_best(leaders: list[Value]) -> Value:
    is_best = leaders[0].equals(fold(leaders[0], maximum))
    return fold(where(is_best, leaders[1], constant(0, np.int32, LANES)), maximum)


@pool_kernel(
    boxes=ADDRESS,
    labels=ADDRESS,
    count="i8",
    target=ADDRESS,
    target_labels=ADDRESS,
    anchors=ADDRESS,
    stride="i8",
    centred=ADDRESS,
    size="i8",
    criteria="f4",
    offset="?",
    means=("f4", 4),
    stds=("f4", 4),
)
def _encode(job: Any, thread: Any, variant: None) -> int:
    # `anchors` has a padded row for each side, and `centred` a row for each anchor.
    boxes, anchors, size = (
        pointer(job.boxes, np.float32),
        pointer(job.anchors, np.float32),
        job.size,
    )
    target, labels = pointer(job.target, np.float32), pointer(job.target_labels, np.int32)
    highest, free = take_scratch(thread.scratch, np.float32, job.stride)
    owners, free = take_scratch(free, np.int32, job.stride)
    centred, stride = pointer(job.centred, np.float32), job.stride
    clear(highest, stride)
    for number in range(job.count):
        leaders = zeros(np.float32, LANES), zeros(np.int32, LANES)
        for at in range(0, size, LANES):
            overlap = _match(boxes + 4 * number, number, anchors, stride, at, (highest, owners))
            leaders = _better(leaders, overlap, at, size)
        # Each box gets its best anchor, however little they overlap.
        highest[_last_of_best(leaders)], owners[_last_of_best(leaders)] = 2, number
    clear(labels, size)
    if job.offset:
        clear(target, 4 * size)
    else:
        copy(target, centred, 4 * size)
    for at in range(size):
        if highest[at] > job.criteria:
            box, anchor, row = boxes + 4 * owners[at], centred + 4 * at, target + 4 * at
            labels[at] = pointer(job.labels, np.int32)[owners[at]]
            for axis in range(2):
                centre, side = (box[axis] + box[axis + 2]) / 2, box[axis + 2] - box[axis]
                row[axis], row[axis + 2] = centre, side
                if job.offset:
                    shift, growth = (
                        (centre - anchor[axis]) / anchor[axis + 2],
                        side / anchor[axis + 2],
                    )
                    row[axis] = (shift - job.means[axis]) / job.stds[axis]
                    row[axis + 2] = (math.log(growth) - job.means[axis + 2]) / job.stds[axis + 2]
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
    table = np.array(anchors, np.float32).reshape(-1, 4)
    options = {
        "sides": np.pad(table.T, [(0, 0), (0, _PADDING)]).copy(),
        "centred": np.hstack([(table[:, :2] + table[:, 2:]) / 2, table[:, 2:] - table[:, :2]]),
        **{"criteria": criteria, "offset": offset, "means": means, "stds": stds},
    }
    return Node(_set_up, (boxes, labels), options, 2).outputs()


def _set_up(
    context: OpContext, boxes: Batch, labels: Batch, *, sides: Array, centred: Array, **job: Any
) -> SetUp[list[Batch]]:
    counts = listed(context, boxes, 4).shapes[:, 0]
    numbers = labels_for(context, labels, counts)
    if numbers.dtype != np.int32:
        require_int32(context.take(spread(counts)[0]), "a label", numbers)
        numbers = numbers.astype(np.int32)
    shapes = np.full((len(context), 2), centred.shape)
    outputs = [context.allocate(shapes, np.float32), context.allocate(shapes[:, :1], np.int32)]
    jobs = _encode.jobs(
        len(context),
        boxes=boxes.addresses,
        labels=address_of(numbers) + 4 * (counts.cumsum() - counts),
        count=counts,
        target=outputs[0].addresses,
        target_labels=outputs[1].addresses,
        anchors=address_of(sides),
        stride=sides.shape[1],
        centred=address_of(centred),
        size=len(centred),
        **job,
    )
    holds = boxes, numbers, sides, centred, *outputs
    call = KernelCall(_encode, jobs, scratch=8 * sides.shape[1] + 128, holds=holds)
    yield KernelWork(
        call, cost=counts, nanoseconds=len(centred) * (len(numbers) / 2 + 2 * len(context))
    )
    return outputs
