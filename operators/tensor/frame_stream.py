"""Planned sequences that are made one frame at a time."""

from abc import abstractmethod
from contextlib import AbstractContextManager

from dalilite._engine.rows.builder import RowBuilder
from dalilite._engine.rows.extents import as_cell, product, shape_of
from dalilite._engine.rows.values import Cells, Slot

from .windows import Windowed


class FrameStream(Windowed):
    """A uint8 RGB sequence in layout FHWC, which a consumer can take frame by frame."""

    @abstractmethod
    def each_frame(
        self, row: RowBuilder, output: Slot
    ) -> AbstractContextManager[tuple[Cells, Slot]]:
        """In place of `compute`: emit a loop over the block, which writes a frame of `output`.

        The block gets a frame's place in the sequence, and the frame. They come in any order.
        """


def frame_of(row: RowBuilder, sequence: Slot, place: Cells) -> Slot:
    """A view of one frame; in the layout CFHW, of its first channel."""
    first = 2 if sequence.layout == "CFHW" else 1
    offset = product(row, [place, *shape_of(sequence)[first:], sequence.dtype.itemsize])
    item = sequence.extents[first:], sequence.layout[first:], sequence.shape[first:]
    return row.view(sequence, as_cell(row, offset), *item)
