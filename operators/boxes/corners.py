"""The boxes of a whole batch as one table of corners, whatever order their numbers come in."""

from typing import NamedTuple

import numpy as np

from dalilite.arguments import require_type
from dalilite.batch import Array, Batch
from dalilite.stage import Stage


class Corners(NamedTuple):
    """For each box of the batch: the (x, y) or (x, y, z) of its start and its end, and its row."""

    start: Array
    end: Array
    rows: Array

    @classmethod
    def of(cls, stage: Stage, boxes: Batch, layout: str) -> "Corners":
        """`layout` has x, y, z for the start; and X, Y, Z for the end, or W, H, D for the size."""
        require_type(boxes, "float32")
        fits = boxes.shapes[:, -1] == len(layout) if boxes.ndim > 1 else True
        stage.require(
            (boxes.sizes % len(layout) == 0) & (fits | (boxes.sizes == 0)),
            lambda row: f"expected boxes of {len(layout)} numbers, got shape {boxes.shapes[row]}",
        )
        table, columns = boxes.flat().reshape(-1, len(layout)), _columns(layout)
        start, second = table[:, columns[0]], table[:, columns[1]]
        rows = np.arange(len(boxes)).repeat(boxes.sizes // len(layout))
        return cls(start, start + second if "W" in layout else second, rows)

    def table(self, layout: str) -> Array:
        """The float32 numbers of each box."""
        table, columns = np.empty((len(self.rows), len(layout)), np.float32), _columns(layout)
        table[:, columns[0]] = self.start
        table[:, columns[1]] = self.end - self.start if "W" in layout else self.end
        return table

    def counts(self, stage: Stage) -> Array:
        """How many boxes each sample has."""
        return np.bincount(self.rows, minlength=len(stage))

    def kept(self, stage: Stage, chosen: Array, values: Array) -> Batch:
        """Of a value for each box, those of the chosen boxes."""
        shapes = np.empty((len(stage), values.ndim), np.int64)
        shapes[:, 0] = np.bincount(self.rows[chosen], minlength=len(stage))
        shapes[:, 1:] = values.shape[1:]
        return Batch.cut_from(values[chosen], shapes)

    def labels(self, stage: Stage, labels: Batch) -> Array:
        """One for each box."""
        counts = self.counts(stage)
        stage.require(
            labels.sizes == counts,
            lambda row: (
                f"expected a label for each of {counts[row]} boxes, got {labels.sizes[row]}"
            ),
        )
        return labels.flat()


def _columns(layout: str) -> list[list[int]]:
    ndim = len(layout) // 2
    letters = "xyz"[:ndim], ("WHD" if "W" in layout else "XYZ")[:ndim]
    if ndim not in (2, 3) or sorted(layout) != sorted("".join(letters)):
        raise ValueError(f"expected a layout such as 'xyXY', 'xyWH' or 'xyzXYZ', got {layout!r}")
    return [list(map(layout.index, part)) for part in letters]


def plain_layout(ltrb: bool) -> str:
    """The layout that the option `ltrb` stands for."""
    return "xyXY" if ltrb else "xyWH"
