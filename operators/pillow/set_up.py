"""What the operators on grey and RGB bytes share: their checks, and the loop over frames."""

from collections.abc import Callable

import numpy as np

from dalilite._engine.rows.builder import RowBuilder
from dalilite._engine.rows.extents import channels_of, described, shape_of
from dalilite._engine.rows.options import UnknownLength, number
from dalilite._engine.rows.values import Cells, Slot
from dalilite._engine.stages.arguments import Option, layout_of, require_type

from ..tensor.frame_loops import Frames


def channel_count(row: RowBuilder, images: Slot) -> int:
    """1 or 3. Raises for anything but grey or RGB images or sequences of uint8."""
    image = Frames(row, [images]).item(images)
    require_type(image, "uint8")
    if layout_of(image, ["HW", "HWC"]) == "HW":
        return 1
    channels = channels_of(images)
    if channels is None:
        raise UnknownLength(images, "expected 1 channel in every image, or 3 in every image")
    if channels not in (1, 3):
        raise ValueError(f"expected 1 or 3 channels, got {channels}")
    return channels


def by_frame(
    row: RowBuilder,
    images: Slot,
    emit: Callable[[Slot, Slot, Cells], None],
    name: str,
    amount: Option,
    channels: int | None = None,
) -> Slot:
    """Call ``emit(source, target, amount)`` on each frame. The amount is one float64.

    Args:
        name: The option that gives the amount, for messages.
        channels: The output's, if they are not the input's.
    """
    frames = Frames(row, [images], [amount])
    image = frames.item(images)
    if channels is not None:
        image = described(row, image.dtype, [*shape_of(image)[:2], channels], image.layout)
    output = frames.stack(image)
    with frames.each(output) as current:
        emit(current(images), current(output), number(row, name, current(amount), np.float64))
    return output
