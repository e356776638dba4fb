"""`fn.flip`."""

from collections.abc import Mapping

import numpy as np

from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.rows.builder import RowBuilder, by_row
from dalilite._engine.rows.options import flag
from dalilite._engine.rows.values import Cells, Slot
from dalilite._engine.stages.arguments import Option, layout_of

from ..tensor.windows import Box, copy_window
from .layouts import SEQUENCES_FIRST
from .resample_plan import Resampling


@operator
def flip(
    images: DataNode,
    /,
    *,
    horizontal: int | DataNode = 1,
    vertical: int | DataNode = 0,
    depthwise: int | DataNode = 0,
) -> DataNode:
    """Reverse images, sequences or volumes along some axes.

    Args:
        images: Samples of any type.
        horizontal: Whether to reverse the W axis.
        vertical: Whether to reverse the H axis.
        depthwise: Whether to reverse the D axis, if there is one.
    """
    return node(
        _set_up,
        images,
        absorbs=(Resampling,),
        horizontal=horizontal,
        vertical=vertical,
        depthwise=depthwise,
    )


def flips_along(row: RowBuilder, layout: str, by_letter: Mapping[str, Cells]) -> Cells:
    """For each axis of a layout, the bool for its letter, or False."""
    return row.joined([by_letter.get(letter) or row.constant(False, np.bool_) for letter in layout])


@by_row
def _set_up(row: RowBuilder, images: Slot | Resampling, **choices: Option) -> Slot | Resampling:
    layout = layout_of(images, SEQUENCES_FIRST)
    named = zip("WHD", choices.items(), strict=True)
    by_letter = {letter: flag(row, *choice) for letter, choice in named if letter in layout}
    reverse = flips_along(row, layout, by_letter)
    whole = Box.whole(row, images)
    if isinstance(images, Resampling):
        return images.cropped(row, whole, reverse)
    return copy_window(row, images, whole, flip=reverse, layout=layout)
