"""The transforms that resize, crop, pad and flip."""

import numbers
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import PIL.Image
import torch
from PIL.Image import Resampling
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

from dalilite import math
from dalilite._engine.batches.enums import UINT8

from .._errors import Untranslatable
from .._numbers import Pair, coin, real, rounded, whole
from .._picture import Holder, Picture
from .._steps import takes_structures, translates
from .._targets import Boxes
from .._windows import Window, anywhere, centred, random_crop, with_shorter_side
from .conversions import held_as_by

_CLASSES = {
    Holder.PIL: PIL.Image.Image,
    Holder.TENSOR: torch.Tensor,
    Holder.TV_IMAGE: tv_tensors.Image,
}


def filter_of(interpolation: Any) -> Resampling:
    """Pillow's filter for an `InterpolationMode`, its name, or Pillow's own number."""
    if isinstance(interpolation, int):
        return Resampling(interpolation)
    name = getattr(interpolation, "value", interpolation)
    if (kind := Resampling.__members__.get(name.removesuffix("-exact").upper())) is None:
        raise Untranslatable(f"it has the filter {name!r}")
    return kind


def is_nearest_exact(interpolation: Any) -> bool:
    """Whether it is the kind of nearest neighbour that only PyTorch tells from the plain one."""
    return bool(getattr(interpolation, "value", interpolation) == "nearest-exact")


def fills_of(step: Any, picture: Picture) -> tuple[Any, Any]:
    """A step's `fill` for the image, and its fill for masks. In v2 it may be a dict by type."""
    if not isinstance(step.fill, dict):
        return step.fill, step.fill
    if picture.holder is Holder.PIL and PIL.Image.Image in step.fill:
        raise Untranslatable("its fill depends on the exact class of a PIL image")
    default = step.fill.get("others")
    return step.fill.get(_CLASSES[picture.holder], default), step.fill.get(tv_tensors.Mask, default)


def resized(step: Any, picture: Picture, size: Pair) -> Picture:
    """With a step's `interpolation` and `antialias`."""
    kind = filter_of(step.interpolation)
    is_exact = is_nearest_exact(step.interpolation)
    # The masks of a resized crop always get the plain nearest neighbour.
    masks_exactly = is_exact and not isinstance(step, v2.RandomResizedCrop)
    if picture.holder is Holder.PIL:
        return picture.resized(size, masks_exactly=masks_exactly, pillow_filter=kind)
    if kind is Resampling.NEAREST:
        name = "nearest-exact" if is_exact else "nearest"
        return picture.resized(size, masks_exactly=masks_exactly, torch_filter=name)
    if kind is Resampling.BILINEAR and not step.antialias:
        return picture.resized(size, antialias=False)
    # The wider filters overshoot. Only v2 clips that between its passes as we do, and only bytes.
    clips = takes_structures(step) and picture.dtype is UINT8 and step.antialias
    if kind is Resampling.BILINEAR or (clips and kind in (Resampling.BICUBIC, Resampling.LANCZOS)):
        return picture.resized(size, torch_filter=kind.name.lower())
    raise Untranslatable("PyTorch's filter for this tensor is not one of ours")


@translates(v1.Resize, v2.Resize)
def _resize(step: Any, picture: Picture) -> Picture:
    picture = held_as_by(step, picture)
    sides = [] if step.size is None else np.ravel(step.size).tolist()
    if step.max_size is not None and (len(sides) == 2 or step.max_size <= max(sides, default=0)):
        raise Untranslatable("its size and its max_size contradict each other")
    if len(sides) == 2:
        return resized(step, picture, sides)
    shorter = sides[0] if sides else None
    picture = resized(step, picture, with_shorter_side(picture.size(), shorter, step.max_size))
    return replace(picture, least_side=sides[0]) if step.max_size is None else picture


@translates(v1.RandomResizedCrop, v2.RandomResizedCrop)
def _random_resized_crop(step: Any, picture: Picture) -> Picture:
    picture = held_as_by(step, picture)
    window = random_crop(picture.size(), step.scale, step.ratio)
    return resized(step, picture.cropped(window), step.size)


@translates(v1.CenterCrop, v2.CenterCrop)
def _center_crop(step: Any, picture: Picture) -> Picture:
    result = central_part(held_as_by(step, picture), step.size)
    # torchvision rounds an odd margin of padding for boxes as it does a margin that is cut off.
    for_boxes = Window(rounded(real(picture.size() - whole(step.size)) / 2), step.size)
    parts = (
        before.windowed(for_boxes, None, 0) if isinstance(before, Boxes) else after
        for before, after in zip(picture.targets.parts, result.targets.parts, strict=True)
    )
    return replace(result, targets=result.targets._replace(parts=tuple(parts)))


def central_part(
    picture: Picture, size: Sequence[int], mode: str = "constant", fill: Any = 0
) -> Picture:
    """The middle of an image, which is padded where it is too small."""
    window = centred(picture.size(), size)
    if picture.least_side >= max(size):
        return picture.cropped(window)
    return picture.padded_to(window, mode, fill)


def _margins(padding: Any, mode: str) -> tuple[list[int], list[int]]:
    """The top and left margins, and the bottom and right ones."""
    sides = np.ravel(padding).tolist()
    if not all(isinstance(side, numbers.Integral) for side in sides):
        raise Untranslatable("its padding is not whole")
    if min(sides) < 0 and mode != "constant":
        raise Untranslatable("it both crops and pads")
    left, top, right, bottom = np.resize(sides, 4).tolist()
    return [top, left], [bottom, right]


@translates(v1.Pad, v2.Pad)
def _pad(step: Any, picture: Picture) -> Picture:
    picture = held_as_by(step, picture)
    before, after = _margins(step.padding, step.padding_mode)
    return picture.padded(before, after, step.padding_mode, *fills_of(step, picture))


@translates(v1.RandomCrop)
def _random_crop_v1(step: Any, picture: Picture) -> Picture:
    picture = held_as_by(step, picture)
    if step.padding is not None:
        picture = _pad(step, picture)
    if step.pad_if_needed:
        lacking = math.max(whole(step.size) - picture.size(), 0)
        picture = picture.padded(lacking, lacking, step.padding_mode, step.fill)
    return picture.cropped(anywhere(picture.size(), step.size))


@translates(v2.RandomCrop)
def _random_crop_v2(step: Any, picture: Picture) -> Picture:
    """Unlike v1, this pads only once."""
    picture = held_as_by(step, picture)
    if step.padding or step.pad_if_needed:
        left, right, top, bottom = step.padding or [0] * 4
        before, after = map(whole, _margins([left, top, right, bottom], step.padding_mode))
        if step.pad_if_needed:
            lacking = math.max(whole(step.size) - picture.size() - before - after, 0)
            before, after = before + lacking, after + lacking
        picture = picture.padded(before, after, step.padding_mode, *fills_of(step, picture))
    return picture.cropped(anywhere(picture.size(), step.size))


@translates(v1.RandomHorizontalFlip, v2.RandomHorizontalFlip)
def _horizontal_flip(step: Any, picture: Picture) -> Picture:
    return held_as_by(step, picture).flipped(horizontal=coin(step.p))


@translates(v1.RandomVerticalFlip, v2.RandomVerticalFlip)
def _vertical_flip(step: Any, picture: Picture) -> Picture:
    return held_as_by(step, picture).flipped(vertical=coin(step.p))
