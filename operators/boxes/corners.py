"""The boxes of a whole batch as one table of corners, whatever order their numbers come in."""

import functools
from typing import NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.stages.arguments import require_type
from dalilite._engine.stages.context import OpContext


class Corners(NamedTuple):
    """The starts and the ends of all boxes of a batch, as rows for x, y and perhaps z.

    Attributes:
        counts: How many boxes each sample has.
    """

    start: Array
    end: Array
    counts: Array

    @classmethod
    def of(cls, context: OpContext, boxes: Batch, layout: str) -> "Corners":
        """`layout` has x, y, z for the start; and X, Y, Z for the end, or W, H, D for the size."""
        table = listed(context, boxes, len(layout))
        start, second = table.flat().reshape(-1, len(layout)).T[_columns(layout)]
        return cls(start, start + second if "W" in layout else second, table.shapes[:, 0])

    def each(self, values: Array) -> Array:
        """From some float32 numbers for each sample, a row of each with a column for each box."""
        return values.T.astype(np.float32).repeat(self.counts, axis=-1)

    def table(self, layout: str) -> Array:
        """The float32 numbers of each box."""
        table = np.empty((self.start.shape[1], len(layout)), np.float32)
        table.T[_columns(layout)] = self.start, self.end - self.start if "W" in layout else self.end
        return table

    def kept(self, chosen: Array, *tables: Array) -> list[Batch]:
        """Of tables with a row for each box, those of the chosen boxes."""
        (numbers,), batches = chosen.nonzero(), []
        ends = self.counts.cumsum()
        counts = numbers.searchsorted(ends) - numbers.searchsorted(ends - self.counts)
        for table in tables:
            shapes = np.empty((len(counts), table.ndim), np.int64)
            shapes[:, 0], shapes[:, 1:] = counts, table.shape[1:]
            batches.append(Batch.cut_from(table.take(numbers, axis=0), shapes))
        return batches


def listed(context: OpContext, boxes: Batch, width: int) -> Batch:
    """Boxes of so many numbers, in shape (count, width) even if they came flat."""
    require_type(boxes, "float32")
    if boxes.ndim == 2 and boxes.extent(1) == width:
        return boxes
    fits = boxes.shapes[:, -1] == width if boxes.ndim > 1 else True
    context.require(
        (boxes.sizes % width == 0) & (fits | (boxes.sizes == 0)),
        lambda row: f"expected boxes of {width} numbers, got shape {boxes.shapes[row]}",
    )
    return boxes.reshaped(np.insert(boxes.sizes[:, None] // width, 1, width, axis=1))


def labels_for(context: OpContext, labels: Batch, counts: Array) -> Array:
    """One for each box."""
    context.require(
        labels.sizes == counts,
        lambda row: f"expected a label for each of {counts[row]} boxes, got {labels.sizes[row]}",
    )
    return labels.flat()


@functools.cache
def _columns(layout: str) -> Array:
    ndim = len(layout) // 2
    letters = "xyz"[:ndim], ("WHD" if "W" in layout else "XYZ")[:ndim]
    if ndim not in (2, 3) or sorted(layout) != sorted("".join(letters)):
        raise ValueError(f"expected a layout such as 'xyXY', 'xyWH' or 'xyzXYZ', got {layout!r}")
    return np.array([list(map(layout.index, part)) for part in letters])


def plain_layout(ltrb: bool) -> str:
    """The layout that the option `ltrb` stands for."""
    return "xyXY" if ltrb else "xyWH"
