"""The operators that give each pixel a colour which depends on its own three channels."""

from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.graph.option_types import Number
from dalilite._engine.rows.builder import RowBuilder, by_row
from dalilite._engine.rows.extents import product, shape_of
from dalilite._engine.rows.values import Cells, Slot
from dalilite._engine.stages.arguments import Option

from .colour_kernel import GREY, HUE, SATURATION, Recolouring, recolour
from .set_up import by_frame, channel_count

_PIXELS_PER_PART = 1 << 14


@operator(family="fn.pillow")
def saturation(images: DataNode, /, *, factor: Number, as_torchvision: bool = False) -> DataNode:
    """As `brightness`, for each pixel's distance from its own grey: ``ImageEnhance.Color``."""
    change = Recolouring(SATURATION, as_torchvision)
    return node(_set_up, images, change=change, name="factor", amount=factor)


@operator(family="fn.pillow")
def hue(images: DataNode, /, *, shift: Number, as_torchvision: bool = False) -> DataNode:
    """Turn the hue, as torchvision's ``adjust_hue`` does. The rest is as in `brightness`.

    Pillow's HSV has 8 bits a channel, so even a shift of 0 changes some colours.

    Args:
        shift: In full turns, from -0.5 to 0.5.
    """
    change = Recolouring(HUE, as_torchvision)
    return node(_set_up, images, change=change, name="shift", amount=shift)


@operator(family="fn.pillow")
def grayscale(images: DataNode, /, *, as_torchvision: bool = False) -> DataNode:
    """One channel of grey, as from ``convert("L")``. The arguments are those of `brightness`.

    For three such channels, take `saturation` with a factor of 0.
    """
    return node(_set_up, images, change=Recolouring(GREY, as_torchvision), name="", amount=0)


@by_row
def _set_up(
    row: RowBuilder, images: Slot, *, change: Recolouring, name: str, amount: Option
) -> Slot:
    is_grey = channel_count(row, images) == 1
    expected = "a shift from -0.5 to 0.5" if change.kind == HUE else f"a finite {name}"

    def emit(source: Slot, target: Slot, amount: Cells) -> None:
        if is_grey:
            row.copy_sample(target, source)
            return
        row.run(
            row.job(recolour, amount=amount, stop=product(row, shape_of(source)[:2])),
            change,
            reads={"source": source},
            writes={"target": target},
            nanoseconds=0.4 if change.kind == HUE else 0.1,
            grain=_PIXELS_PER_PART,
            fails=lambda at: f"expected {expected}, got {at(amount)}",
        )

    channels = 1 if change.kind == GREY and not is_grey else None
    return by_frame(row, images, emit, name, amount, channels)
