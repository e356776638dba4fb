"""`fn.segmentation.random_mask_pixel`."""

import numpy as np

from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.graph.option_types import Number, Whole
from dalilite._engine.rows.builder import RowBuilder, by_row
from dalilite._engine.rows.options import flag, number
from dalilite._engine.rows.values import Slot
from dalilite._engine.sampling.seeds import unit
from dalilite._engine.stages.arguments import Option, exclusive, first_given
from dalilite._jit import ADDRESS, BytePtr, JobRecord, Thread, inlined, pool_kernel
from dalilite._jit.batch_helpers import Ints
from dalilite._jit.machine import pointer
from dalilite._jit.row_steps import Out, row_step

from ..expressions.elementwise import apply, cast_slot

_RUN = 1 << 12
"""So many marks are counted at a time, which is few enough for vectors of 16-bit sums."""

_NONE = -1


@operator(family="fn.segmentation")
def random_mask_pixel(
    masks: DataNode,
    /,
    *,
    foreground: Whole = 0,
    threshold: Number | None = None,
    value: Whole | None = None,
    seed: int = -1,
) -> DataNode:
    """The int64 coordinates of a random element.

    Args:
        foreground: Whether to draw only from the foreground, if the mask has any.
        threshold: The foreground is what lies above this; by default, above 0.
        value: Or else, what equals this.
    """
    exclusive(threshold=threshold, value=value)
    options = {"level": first_given(threshold, value, 0.0), "is_exact": value is not None}
    return node(_pixel, masks, seed=seed, foreground=foreground, **options)


@inlined
def _count_run(marks: BytePtr, remaining: int) -> int:
    count = np.uint16(0)
    for index in range(min(remaining, _RUN)):
        count = np.uint16(count + np.uint16(marks[index]))
    return int(count)


@pool_kernel(marks=ADDRESS, size="i8", key="u8", chosen="i8")
def _pick_marked(job: JobRecord, thread: Thread, variant: None) -> int:
    # `marks` are 0 or 1. If any is 1, `chosen` becomes the index of a random mark that is 1.
    marks, size = pointer(job.marks, np.uint8), job.size
    total = 0
    for start in range(0, size, _RUN):
        total += _count_run(marks + start, size - start)
    if total == 0:
        return 0
    # Pass over `rank` marks: first by whole runs, and then one by one.
    rank = int(unit(job.key, 0) * total)
    index = 0
    for index in range(0, size, _RUN):
        count = _count_run(marks + index, size - index)
        if count > rank:
            break
        rank -= count
    while rank >= marks[index]:
        rank -= marks[index]
        index += 1
    job.chosen = index
    return 0


@row_step
def _coordinates_of(index: int, key: np.uint64, size: int, shape: Ints, result: Out[Ints]) -> int:
    """The coordinates of the element at a flat `index`; of a random one if that is `_NONE`."""
    if size == 0:
        return 1
    rest = np.int64(key % np.uint64(size)) if index == _NONE else index
    for axis in range(len(shape) - 1, -1, -1):
        rest, result[axis] = divmod(rest, shape[axis])
    return 0


def _foreground_marks(row: RowBuilder, masks: Slot, level: Option, is_exact: bool) -> Slot:
    if is_exact:
        value = row.from_cells(number(row, "value", level, np.int64, bounded=True), ())
        return row.computed(apply(row, "eq", cast_slot(row, value, np.int32), masks))
    threshold = row.from_cells(number(row, "threshold", level), ())
    return row.computed(apply(row, "lt", threshold, masks))


@by_row
def _pixel(
    row: RowBuilder, masks: Slot, *, foreground: Option, level: Option, is_exact: bool
) -> Slot:
    key, size = row.key(), row.size(masks)
    job = row.job(_pick_marked, size=size, key=key, chosen=_NONE)
    wants_foreground = flag(row, "foreground", foreground)
    if wants_foreground.known is None or wants_foreground.known:
        with row.when(number(row, "", row.from_cells(wants_foreground, ()), np.int64)):
            marks = _foreground_marks(row, masks, level, is_exact)
            row.run(job, reads={"marks": marks}, nanoseconds=0.1, per=size)
    coordinates = row.cells(masks.ndim)
    row.step(
        _coordinates_of,
        job.field("chosen"),
        key,
        size,
        masks.shape,
        coordinates,
        fails=lambda _: "an empty mask has no element to choose",
    )
    return row.from_cells(coordinates, (masks.ndim,))
