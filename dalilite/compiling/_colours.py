"""Changes of a picture's colours, each as the library that would hold it computes them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from dalilite import fn, math, types
from dalilite._engine.graph.nodes import DataNode

from ._errors import Untranslatable
from ._numbers import Number, single
from ._picture import TENSORS, Holder, Picture


def as_bytes(picture: Picture) -> Picture:
    """With its channels last. It must be of uint8, in a PIL image or a tensor."""
    picture.require(Holder.PIL, *TENSORS)
    if picture.dtype is not types.UINT8:
        raise Untranslatable(f"it gets {picture.dtype.name}")
    return picture.settled("HWC")


def _applied(operator: Callable[..., DataNode], picture: Picture, **options: Any) -> Picture:
    picture = as_bytes(picture)
    return replace(picture, node=operator(picture.node, **options))


def _by_holder(operator: Callable[..., DataNode], picture: Picture, **options: Any) -> Picture:
    return _applied(operator, picture, as_torchvision=picture.holder in TENSORS, **options)


def brightness(picture: Picture, factor: Number) -> Picture:
    """Scaled away from black."""
    return _by_holder(fn.pillow.brightness, picture, factor=factor)


def contrast(picture: Picture, factor: Number) -> Picture:
    """Scaled away from its mean grey."""
    return _by_holder(fn.pillow.contrast, picture, factor=factor)


def saturation(picture: Picture, factor: Number) -> Picture:
    """Scaled away from each pixel's grey."""
    return _by_holder(fn.pillow.saturation, picture, factor=factor)


def sharpness(picture: Picture, factor: Number) -> Picture:
    """Scaled away from a smoothed copy."""
    return _by_holder(fn.pillow.sharpness, picture, factor=factor)


def hue(picture: Picture, shift: Number) -> Picture:
    """With the hue turned by a share of the circle."""
    return _by_holder(fn.pillow.hue, picture, shift=shift)


def grey(picture: Picture, channels: int) -> Picture:
    """Grey, in 1 or 3 channels."""
    if channels == 1:
        return replace(_by_holder(fn.pillow.grayscale, picture), channels=1)
    return saturation(picture, 0) if picture.channels == 3 else rgb(picture)


def rgb(picture: Picture) -> Picture:
    """With three channels."""
    if picture.channels == 3:
        return picture
    spaces = {"image_type": types.GRAY, "output_type": types.RGB}
    return replace(_applied(fn.color_space_conversion, picture, **spaces), channels=3)


def posterize(picture: Picture, bits: Number) -> Picture:
    """With only the leading bits. A node of them is truncated, and limited to the 8 there are."""
    bits = math.min(math.max(bits, 0), 8) if isinstance(bits, DataNode) else bits
    return _applied(fn.pillow.posterize, picture, bits=bits)


def solarize(picture: Picture, threshold: Number) -> Picture:
    """Inverted from a level on. PyTorch compares bytes with a float32."""
    threshold = single(threshold) if picture.holder in TENSORS else threshold
    return _applied(fn.pillow.solarize, picture, threshold=threshold)


def solarize_add(picture: Picture, addend: Number) -> Picture:
    """With its darker half raised."""
    return _applied(fn.pillow.solarize_add, picture, addend=addend)


def pillow_blur(picture: Picture, radius: Number) -> Picture:
    """After Pillow's Gaussian blur."""
    return _applied(fn.pillow.gaussian_blur, picture, radius=radius)


# A policy gives each of its operations a magnitude, which the next three have no use for.


def invert(picture: Picture, _: object = None) -> Picture:
    """The negative."""
    return solarize(picture, 0)


def autocontrast(picture: Picture, _: object = None) -> Picture:
    """With each channel stretched to all levels."""
    return _by_holder(fn.pillow.autocontrast, picture)


def equalize(picture: Picture, _: object = None) -> Picture:
    """With each channel's histogram flattened."""
    return _applied(fn.pillow.equalize, picture)
