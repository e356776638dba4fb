"""timm's own conversions, crops and resizing."""

from collections.abc import Sequence
from typing import Any

from PIL.Image import Resampling
from timm.data import transforms

from dalilite import fn, math
from dalilite._engine.graph.nodes import DataNode

from .._numbers import below, coin, log_uniform, real, rounded, uniform, where, whole
from .._picture import TENSORS, Holder, Picture
from .._steps import translates
from .._torchvision.conversions import pil_to_tensor, to_tensor
from .._torchvision.geometry import central_part, filter_of
from .._windows import Window, random_crop


def drawn_filter(interpolation: Any) -> Resampling | DataNode:
    """A filter, or for each sample one of several."""
    if isinstance(interpolation, Sequence) and not isinstance(interpolation, str):
        return fn.random.choice([int(filter_of(one)) for one in interpolation])
    return filter_of(interpolation)


@translates(transforms.MaybeToTensor)
def _maybe_to_tensor(step: Any, picture: Picture) -> Picture:
    return picture if picture.holder in TENSORS else to_tensor(step, picture)


@translates(transforms.MaybePILToTensor)
def _maybe_pil_to_tensor(step: Any, picture: Picture) -> Picture:
    return picture if picture.holder in TENSORS else pil_to_tensor(step, picture)


@translates(transforms.RandomResizedCropAndInterpolation)
def _random_resized_crop(step: Any, picture: Picture) -> Picture:
    picture.require(Holder.PIL)
    window = random_crop(picture.size(), step.scale, step.ratio)
    return picture.cropped(window).resized(
        step.size, pillow_filter=drawn_filter(step.interpolation)
    )


@translates(transforms.ResizeKeepRatio)
def _resize_keep_ratio(step: Any, picture: Picture) -> Picture:
    picture.require(Holder.PIL)
    size = real(picture.size())
    ratios = size / real(step.size)
    larger, smaller = math.max(ratios[0], ratios[1]), math.min(ratios[0], ratios[1])
    ratio = larger * real(step.longest) + smaller * real(1 - step.longest)
    if step.random_scale_prob > 0:
        factor = uniform(*step.random_scale_range)
        factor = 1 / math.sqrt(factor) if step.random_scale_area else factor
        size = size * where(coin(step.random_scale_prob), factor, 1)
    if step.random_aspect_prob > 0:
        aspect = where(coin(step.random_aspect_prob), log_uniform(*step.random_aspect_range), 1)
        size = size * math.fpow(aspect, real([-0.5, 0.5]))
    return picture.resized(rounded(size / ratio), pillow_filter=drawn_filter(step.interpolation))


@translates(transforms.CenterCropOrPad)
def _center_crop_or_pad(step: Any, picture: Picture) -> Picture:
    picture.require(Holder.PIL)
    return central_part(picture, step.size, step.padding_mode, step.fill)


@translates(transforms.RandomCropOrPad)
def _random_crop_or_pad(step: Any, picture: Picture) -> Picture:
    picture.require(Holder.PIL)
    spare = picture.size() - whole(step.size)
    corner = math.min(spare, 0) + below(math.abs(spare) + 1, 2)
    return picture.padded_to(Window(corner, step.size), step.padding_mode, step.fill)


@translates(transforms.TrimBorder)
def _trim_border(step: Any, picture: Picture) -> Picture:
    picture.require(Holder.PIL)
    return picture.cropped(Window([step.border_size] * 2, picture.size() - 2 * step.border_size))
