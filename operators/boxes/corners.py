"""A sample's boxes as a table of corners, whatever order their numbers come in, and their labels.

A box's *corners* are its start along x, y and perhaps z, and then its end along the same.
"""

from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.rows.builder import RowBuilder
from dalilite._engine.rows.emitter import Failure
from dalilite._engine.rows.extents import product, require_equal, shape_of
from dalilite._engine.rows.folding import folded
from dalilite._engine.rows.values import Cells, Job, Slot
from dalilite._engine.stages.arguments import require_type
from dalilite._jit import ADDRESS, JobRecord, Thread, pool_kernel
from dalilite._jit.batch_helpers import Ints
from dalilite._jit.machine import copy, pointer
from dalilite._jit.row_steps import Out, row_step

from ..tensor.kernels.mix import mixed


@row_step
def _count_boxes(size: int, last_extent: int, width: int, shape: Out[Ints]) -> int:
    shape[0] = size // width
    shape[1] = width
    return 0 if size == 0 or (size % width == 0 and last_extent == width) else 1


def as_table(row: RowBuilder, boxes: Slot, width: int) -> Slot:
    """Boxes of `width` numbers, in the shape (count, width) even if they came flat."""
    require_type(boxes, "float32")
    if boxes.ndim == 2 and boxes.extents[1] == width:
        return boxes
    shape = folded(
        row,
        _count_boxes,
        row.size(boxes),
        shape_of(boxes)[-1] if boxes.ndim > 1 else width,
        width,
        count=2,
        fails=lambda at: f"expected boxes of {width} numbers, got shape {at(boxes.shape)}",
    )
    count = None if shape.known is None else int(shape.known[0])
    return row.reshaped(boxes, (count, width), shape=shape)


def plain_layout(ltrb: bool) -> str:
    """The layout that the option `ltrb` stands for."""
    return "xyXY" if ltrb else "xyWH"


def _from_corners(layout: str) -> Array:
    """The matrix that makes a box of some layout from its corners.

    `layout` has x, y, z for the start; and X, Y, Z for the end, or W, H, D for the size.
    """
    ndim = len(layout) // 2
    has_sizes = "W" in layout
    letters = "xyz"[:ndim] + ("WHD" if has_sizes else "XYZ")[:ndim]
    if ndim not in (2, 3) or sorted(layout) != sorted(letters):
        raise ValueError(f"expected a layout such as 'xyXY', 'xyWH' or 'xyzXYZ', got {layout!r}")
    matrix = np.eye(2 * ndim)
    if has_sizes:
        matrix -= np.eye(2 * ndim, k=-ndim)
    return matrix[[letters.index(letter) for letter in layout]]


def _converted(row: RowBuilder, table: Slot, matrix: Array) -> Slot:
    if np.array_equal(matrix, np.eye(len(matrix))):
        return table
    return mixed(row, table, np.pad(matrix, [(0, 0), (0, 1)]), np.float32)


def corners_of(row: RowBuilder, boxes: Slot, layout: str) -> Slot:
    """A row of corners for each box."""
    matrix = np.linalg.inv(_from_corners(layout))
    return _converted(row, as_table(row, boxes, len(layout)), matrix)


def require_labels(row: RowBuilder, labels: Slot, table: Slot) -> None:
    """Fail the rows that do not have one label for each row of a table of boxes."""
    size, count = product(row, shape_of(labels)), shape_of(table)[0]

    def complaint(at: Failure) -> str:
        labels, boxes = (at(one) if isinstance(one, Cells) else one for one in (size, count))
        return f"expected a label for each of {boxes} boxes, got {labels}"

    require_equal(row, [size], [count], complaint)


SELECTING = (
    ("corners", ADDRESS),
    ("count", "i8"),
    ("kept_corners", ADDRESS),
    ("kept_indices", ADDRESS),
    ("kept_count", "i8"),
)
"""The fields of a kernel that reads `count` boxes, and writes new corners for those that it keeps.

It also writes their int32 indices among the given boxes, and how many they are.
"""


@pool_kernel(source=ADDRESS, target=ADDRESS, indices=ADDRESS, count="i8", itemsize="i8")
def _take(job: JobRecord, thread: Thread, variant: None) -> int:
    source, target = pointer(job.source, np.uint8), pointer(job.target, np.uint8)
    for place in range(job.count):
        index = pointer(job.indices, np.int32)[place]
        if job.itemsize == 4:  # The usual labels need no call of memcpy.
            pointer(target, np.int32)[place] = pointer(source, np.int32)[index]
        else:
            copy(target + place * job.itemsize, source + index * job.itemsize, job.itemsize)
    return 0


class Selection(NamedTuple):
    """The boxes that a kernel with the `SELECTING` fields has kept."""

    corners: Slot
    indices: Slot

    @classmethod
    def made_by(cls, row: RowBuilder, job: Job, corners: Slot, **how: Any) -> "Selection":
        """Run such a kernel on a table of corners. `how` is for `RowBuilder.run`."""
        row.assign(job.field("count"), corners.shape[0])
        # There is room for all, of which the first are used.
        new_corners = row.like(corners)
        indices = row.sample(np.int32, corners.extents[:1], shape=corners.shape[:1])
        writes = {"kept_corners": new_corners, "kept_indices": indices}
        row.run(job, reads={"corners": corners}, writes=writes, **how)
        shape = row.joined([job.field("kept_count"), corners.shape[1]])
        start = row.constant(0)
        return cls(
            row.view(new_corners, start, (None, corners.extents[1]), shape=shape),
            row.view(indices, start, (None,), shape=shape[:1]),
        )

    def boxes(self, row: RowBuilder, layout: str) -> Slot:
        """The kept boxes, in a layout."""
        return _converted(row, self.corners, _from_corners(layout))

    def labels(self, row: RowBuilder, labels: Slot, ndim: int = 1) -> Slot:
        """Their labels, which `require_labels` has checked. Further axes have an extent of 1."""
        ones = [1] * (ndim - 1)
        count = self.indices.shape[0]
        shape = row.joined([count, row.constant(ones)])
        output = row.sample(labels.dtype, (None, *ones), shape=shape)
        job = row.job(_take, count=count, itemsize=labels.dtype.itemsize)
        reads = {"source": labels, "indices": self.indices}
        row.run(job, reads=reads, writes={"target": output})
        return output
