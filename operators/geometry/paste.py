"""`fn.paste`."""

from collections.abc import Sequence

import numpy as np

from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.graph.option_types import Number
from dalilite._engine.rows.builder import RowBuilder, by_row
from dalilite._engine.rows.emitter import Failure
from dalilite._engine.rows.extents import require_equal, shape_of
from dalilite._engine.rows.folding import folded
from dalilite._engine.rows.options import number
from dalilite._engine.rows.values import Cells, Slot
from dalilite._engine.stages.arguments import Option, layout_of
from dalilite._jit.batch_helpers import Ints, Reals
from dalilite._jit.row_steps import Out, row_step

from ..tensor.windows import Box, copy_window


@row_step
def _check_placement(given: Reals, checked: Out[Reals]) -> int:
    ratio, y, x = given[0], given[1], given[2]
    checked[0], checked[1], checked[2] = ratio, y, x
    return 0 if ratio >= 1 and 0 <= y <= 1 and 0 <= x <= 1 else 1


def placement(row: RowBuilder, ratio: Option, x: Option, y: Option) -> tuple[Cells, Cells]:
    """In float32: a canvas's ratio, and the (y, x) of the image as shares of its spare room."""
    ratio = number(row, "ratio", ratio, bounded=True)
    given = row.joined([ratio, number(row, "paste_y", y), number(row, "paste_x", x)])

    def complaint(at: Failure) -> str:
        return (
            "expected a ratio of 1 or more, and paste_y and paste_x from 0 to 1, got "
            f"{at(given[0])} and {at(given[1:])}"
        )

    checked = folded(row, _check_placement, given, count=3, fails=complaint)
    return checked[0], checked[1:]


@operator
def paste(
    images: DataNode,
    /,
    *,
    ratio: Number,
    fill_value: Sequence[int],
    paste_x: Number = 0.5,
    paste_y: Number = 0.5,
    min_canvas_size: Number = 0.0,
    n_channels: int | None = None,
) -> DataNode:
    """Put each image on a larger canvas.

    Args:
        images: HWC images.
        ratio: The canvas's sides over the image's.
        fill_value: The canvas's colour: one value, or one for each channel.
        paste_x: Where the image lies in the spare room, from 0 to 1; and likewise `paste_y`.
        min_canvas_size: The least that each side of the canvas has.
        n_channels: If given, how many channels the images must have.
    """
    options: dict[str, Option] = {
        "ratio": ratio,
        "x": paste_x,
        "y": paste_y,
        "least": min_canvas_size,
    }
    return node(_paste, images, seed=None, fill=fill_value, channels=n_channels, **options)


@row_step
def _grow_canvas(
    ratio: np.float32, shares: Reals, least: np.float32, anchor: Out[Ints], shape: Out[Ints]
) -> int:
    """Turn the box of the whole image into that of the canvas, as a window that reaches outside."""
    for axis in range(2):
        side = shape[axis]
        shape[axis] = max(int(max(ratio * np.float32(side), least)), side)
        anchor[axis] = -int(shares[axis] * np.float32(shape[axis] - side))
    return 0


@by_row
def _paste(
    row: RowBuilder,
    images: Slot,
    *,
    fill: Sequence[int],
    channels: int | None,
    least: Option,
    **place: Option,
) -> Slot:
    images = images.with_layout(layout_of(images, ["HWC"]))
    ratio, shares = placement(row, **place)
    if channels:
        require_equal(
            row,
            [shape_of(images)[2]],
            [channels],
            lambda at: f"expected n_channels={channels}, got {at(images.shape[2])}",
        )
    box = Box.along(row, images, {0: None, 1: None})
    least = number(row, "min_canvas_size", least, bounded=True)
    row.step(_grow_canvas, ratio, shares, least, box.anchor, box.shape)
    return copy_window(row, images, box, fill=fill)
