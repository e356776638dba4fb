"""Audio that is not computed yet, so that a slice along time spares the work outside it."""

from abc import abstractmethod
from typing import Any, Self

import numpy as np

from dalilite._engine.rows.builder import RowBuilder
from dalilite._engine.rows.values import Cells, Extents, Slot

from ..tensor.windows import Box, Windowed


class PlannedAudio(Windowed):
    """Some consecutive frames of a signal of shape (time,) or (time, channels).

    Attributes:
        first: The number that the first of them has in the whole signal.
    """

    is_shareable = True
    window_axes = frozenset([0])

    def __init__(
        self, row: RowBuilder, dtype: np.dtype[Any], extents: Extents, layout: str, shape: Cells
    ) -> None:
        super().__init__(row, dtype, extents, layout, shape)
        self.first = row.constant(0)

    def cropped(self, row: RowBuilder, box: Box) -> Self:
        return self.starting_at(row, box.anchor[0], extents=box.extents, shape=box.shape)

    def starting_at(self, row: RowBuilder, frame: Cells, **attributes: Any) -> Self:
        """The plan for the frames from one of these on, and with other `attributes`."""
        row.add(first := row.copy_of(self.first), frame)
        return self.changed(row, first=first, **attributes)

    def compute(self, row: RowBuilder) -> Slot:
        output = row.like(self)
        self.write(row, output)
        return output

    @abstractmethod
    def write(self, row: RowBuilder, output: Slot) -> None:
        """Emit the work that fills a sample of this shape."""
