"""The operators that map each level through a curve."""

from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.graph.option_types import Number, Whole
from dalilite._engine.rows.builder import RowBuilder, by_row
from dalilite._engine.rows.extents import product, shape_of
from dalilite._engine.rows.values import Cells, Slot
from dalilite._engine.stages.arguments import Option

from . import tone_kernel as kernel
from .arithmetic import Library
from .set_up import by_frame, channel_count


@operator(family="fn.pillow")
def brightness(images: DataNode, /, *, factor: Number, as_torchvision: bool = False) -> DataNode:
    """Scale the distance from black, as ``ImageEnhance.Brightness`` does.

    Args:
        images: Grey or RGB images or sequences of uint8, with the channels last.
        factor: 1 changes nothing.
        as_torchvision: Whether to compute as torchvision's v2 does on tensors, and not as Pillow.
    """
    return _curved(images, kernel.BRIGHTNESS, as_torchvision, "factor", factor)


@operator(family="fn.pillow")
def contrast(images: DataNode, /, *, factor: Number, as_torchvision: bool = False) -> DataNode:
    """As `brightness`, for the distance from the image's mean grey: ``ImageEnhance.Contrast``."""
    return _curved(images, kernel.CONTRAST, as_torchvision, "factor", factor)


@operator(family="fn.pillow")
def autocontrast(images: DataNode, /, *, as_torchvision: bool = False) -> DataNode:
    """Stretch each channel that is not constant from 0 to 255, as ``ImageOps.autocontrast`` does.

    The arguments are those of `brightness`.
    """
    return _curved(images, kernel.AUTOCONTRAST, as_torchvision)


@operator(family="fn.pillow")
def equalize(images: DataNode, /) -> DataNode:
    """Flatten each channel's histogram in grey or RGB uint8 images, as ``ImageOps.equalize``."""
    return _curved(images, kernel.EQUALIZE)


@operator(family="fn.pillow")
def posterize(images: DataNode, /, *, bits: Whole) -> DataNode:
    """Clear the lower bits of grey or RGB uint8 images.

    Args:
        bits: How many stay, from 0 to 8.
    """
    return _curved(images, kernel.POSTERIZE, name="bits", amount=bits)


@operator(family="fn.pillow")
def solarize(images: DataNode, /, *, threshold: Number = 128) -> DataNode:
    """Invert the bright levels of grey or RGB uint8 images.

    Args:
        threshold: The lowest level that is inverted. 0 gives the negative.
    """
    return _curved(images, kernel.SOLARIZE, name="threshold", amount=threshold)


@operator(family="fn.pillow")
def solarize_add(images: DataNode, /, *, addend: Whole) -> DataNode:
    """Raise the levels below 128 in grey or RGB uint8 images, as timm's ``SolarizeAdd`` does.

    Args:
        addend: By how much. Sums are clipped.
    """
    return _curved(images, kernel.SOLARIZE_ADD, name="addend", amount=addend)


def _curved(
    images: DataNode, curve: int, as_torchvision: bool = False, name: str = "", amount: Number = 0
) -> DataNode:
    return node(
        _set_up, images, curve=curve, is_torchvision=as_torchvision, name=name, amount=amount
    )


@by_row
def _set_up(
    row: RowBuilder, images: Slot, *, curve: int, is_torchvision: bool, name: str, amount: Option
) -> Slot:
    channels = channel_count(row, images)
    expected = "bits from 0 to 8" if curve == kernel.POSTERIZE else f"a finite {name}"

    def emit(source: Slot, target: Slot, amount: Cells) -> None:
        pixels = product(row, shape_of(source)[:2])
        job = row.job(
            kernel.map_levels, curve=curve, amount=amount, pixels=pixels, channels=channels
        )
        row.run(
            job,
            Library(is_torchvision),
            reads={"source": source},
            writes={"target": target},
            scratch=kernel.SCRATCH,
            nanoseconds=0.4 if curve == kernel.EQUALIZE else 0.1,
            fails=lambda at: f"expected {expected}, got {at(amount)}",
        )

    return by_frame(row, images, emit, name, amount)
