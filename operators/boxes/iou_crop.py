"""`fn.random_iou_crop`."""

from collections.abc import Sequence

import numpy as np

from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, Node
from dalilite._engine.rows.builder import RowBuilder, by_row
from dalilite._engine.rows.emitter import Failure
from dalilite._engine.rows.options import listed, numbers
from dalilite._engine.rows.values import Slot
from dalilite._engine.sampling.seeds import unit
from dalilite._jit import inlined
from dalilite._jit.batch_helpers import Flags, Ints, Reals
from dalilite._jit.row_steps import Doubles, Out, row_step

from .search import MOST_ATTEMPTS

_NOT_FOUND, _BAD_INPUT = 1, 2
_DRAWS_PER_ATTEMPT = 5


@operator
def random_iou_crop(
    boxes: DataNode,
    size: DataNode,
    /,
    *,
    thresholds: Sequence[float] = (0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0),
    scaling: Sequence[float] = (0.3, 1.0),
    aspect_ratio: Sequence[float] = (0.5, 2.0),
    num_attempts: int = 40,
    seed: int = -1,
) -> list[DataNode]:
    """Draw a window of whole pixels, with the distribution of torchvision's ``RandomIoUCrop``.

    Some box must have its centre inside the window, and overlap it by the threshold.

    Args:
        boxes: Of shape (count, 4), as left, top, right and bottom in pixels.
        size: The image's height and width.
        thresholds: The least intersection over union is drawn from these. 1 or more means no crop.
        scaling: The range of the window's sides, in fractions of the image's.
        aspect_ratio: The range of its width over its height.
        num_attempts: Windows to try before another threshold is drawn.

    Returns:
        The window's int64 top and left, its height and width, and whether it is a crop.
    """
    if not (len(scaling) == len(aspect_ratio) == 2 and 0 <= scaling[0] <= scaling[1] <= 1):
        raise ValueError("expected ranges [low, high] of scaling, from 0 to 1, and of aspect_ratio")
    if not thresholds or num_attempts < 1:
        raise ValueError("expected some thresholds, and at least one attempt")
    ranges = *scaling, *aspect_ratio
    options = {"thresholds": thresholds, "ranges": ranges, "each": num_attempts}
    return Node(_set_up, (boxes, size), options, 3, seed=seed).outputs()


@inlined
def _best_overlap(boxes: Reals, anchor: Ints, shape: Ints) -> float:
    """The largest intersection over union of the boxes whose centres are inside; or -1."""
    top, left = anchor[0], anchor[1]
    bottom, right = top + shape[0], left + shape[1]
    best = -1.0
    for at in range(0, len(boxes), 4):
        x0, y0, x1, y1 = boxes[at], boxes[at + 1], boxes[at + 2], boxes[at + 3]
        if left < (x0 + x1) / 2 < right and top < (y0 + y1) / 2 < bottom:
            shared_width = max(min(x1, right) - max(x0, left), 0)
            shared = shared_width * max(min(y1, bottom) - max(y0, top), 0)
            union = (x1 - x0) * (y1 - y0) + shape[0] * shape[1] - shared
            best = max(best, shared / union if union > 0 else 0.0)
    return best


@row_step
def _search(
    key: np.uint64,
    boxes: Reals,
    size: Ints,
    thresholds: Doubles,
    ranges: Doubles,
    each: int,
    anchor: Out[Ints],
    shape: Out[Ints],
    is_crop: Out[Flags],
) -> int:
    """`ranges` are for the scale and the aspect ratio. `each` counts a threshold's attempts."""
    if len(boxes) % 4 or min(size[0], size[1]) < 0:
        return _BAD_INPUT
    least_scale, most_scale, least_ratio, most_ratio = ranges[0], ranges[1], ranges[2], ranges[3]
    threshold = 0.0
    for attempt in range(MOST_ATTEMPTS):
        counter = attempt * _DRAWS_PER_ATTEMPT
        if attempt % each == 0:
            threshold = thresholds[int(unit(key, counter) * len(thresholds))]
        is_crop[0] = threshold < 1
        for axis in range(2):
            scale = least_scale + (most_scale - least_scale) * unit(key, counter + 1 + axis)
            shape[axis] = int(size[axis] * scale) if is_crop[0] else size[axis]
            anchor[axis] = int((size[axis] - shape[axis]) * unit(key, counter + 3 + axis))
        if not is_crop[0]:
            return 0
        has_ratio = shape[0] > 0 and least_ratio <= shape[1] / shape[0] <= most_ratio
        if has_ratio and _best_overlap(boxes, anchor, shape) >= max(threshold, 0):
            return 0
    return _NOT_FOUND


@by_row
def _set_up(
    row: RowBuilder,
    boxes: Slot,
    size: Slot,
    *,
    thresholds: Sequence[float],
    ranges: Sequence[float],
    each: int,
) -> list[Slot]:
    if boxes.ndim != 2 or boxes.extents[1] not in (4, None):
        raise ValueError(f"expected boxes of shape (count, 4), got {boxes.extents}")
    sides = numbers(row, "size", size, 2, np.int64, bounded=True, repeats=False)
    anchor, shape, is_crop = row.cells(2), row.cells(2), row.cells(1, np.bool_)

    def complaint(at: Failure) -> str:
        if at.status == _BAD_INPUT:
            return f"expected boxes of 4 numbers and a size, got {at(boxes.shape)} and {at(sides)}"
        return f"found no window in {MOST_ATTEMPTS:,} attempts; add 1 to the thresholds"

    settings = (row.constant(one, np.float64) for one in (thresholds, ranges))
    inputs = row.key(), listed(row, "boxes", boxes), sides, *settings, each
    row.step(_search, *inputs, anchor, shape, is_crop, fails=complaint)
    return [row.from_cells(anchor, [2]), row.from_cells(shape, [2]), row.from_cells(is_crop, ())]
