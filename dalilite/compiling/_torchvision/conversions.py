"""The transforms that change an image's holder or its type, and `Normalize`."""

from dataclasses import replace
from typing import Any

import torch
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

from dalilite._engine.batches.enums import FLOAT, FLOAT16, UINT8

from .._errors import Untranslatable
from .._picture import TENSORS, Holder, Picture
from .._steps import takes_structures, translates

_TYPES = {torch.uint8: UINT8, torch.float16: FLOAT16, torch.float32: FLOAT}


def _as_type(picture: Picture, dtype: torch.dtype, *, scales: bool) -> Picture:
    if (wanted := _TYPES.get(dtype)) is picture.dtype:
        return picture
    if wanted is None or FLOAT16 is picture.dtype:
        raise Untranslatable(f"it converts {picture.dtype.name} to {dtype}")
    return picture.scaled(0, 255 if scales and picture.dtype is UINT8 else 1, wanted)


def _is_passed_over(step: Any, picture: Picture, *holders: Holder) -> bool:
    """Whether the image is in none of the types that a step takes. v1 fails on such an image."""
    if not takes_structures(step):
        picture.require(*holders)
    return picture.holder not in holders


@translates(v1.ToTensor, v2.ToTensor)
def to_tensor(step: Any, picture: Picture) -> Picture:
    """Floats from 0 to 1."""
    if _is_passed_over(step, picture, Holder.PIL, Holder.ARRAY):
        return picture
    return _as_type(replace(picture, holder=Holder.TENSOR), torch.get_default_dtype(), scales=True)


@translates(v1.PILToTensor, v2.PILToTensor)
def pil_to_tensor(step: Any, picture: Picture) -> Picture:
    """The same bytes in a tensor."""
    if _is_passed_over(step, picture, Holder.PIL):
        return picture
    return replace(picture, holder=Holder.TENSOR)


@translates(v2.ToImage)
def _to_image(step: Any, picture: Picture) -> Picture:
    return replace(picture, holder=Holder.TV_IMAGE)


@translates(v2.ConvertBoundingBoxFormat)
def _convert_bounding_box_format(step: Any, picture: Picture) -> Picture:
    return _with_last_step(step, picture)


def _with_last_step(step: Any, picture: Picture) -> Picture:
    """Leave a step's change of the targets' types for the end."""
    last_steps = *picture.targets.last_steps, step
    return replace(picture, targets=picture.targets._replace(last_steps=last_steps, can_move=False))


@translates(v2.ToPureTensor)
def _to_pure_tensor(step: Any, picture: Picture) -> Picture:
    picture = _with_last_step(step, picture)
    return replace(picture, holder=Holder.TENSOR) if picture.holder in TENSORS else picture


@translates(v1.ToPILImage, v2.ToPILImage)
def _to_pil_image(step: Any, picture: Picture) -> Picture:
    if _is_passed_over(step, picture, Holder.ARRAY, *TENSORS):
        return picture
    if picture.dtype is not UINT8 or step.mode not in (None, {1: "L", 3: "RGB"}[picture.channels]):
        raise Untranslatable("it changes the values")
    return replace(picture, holder=Holder.PIL)


@translates(v1.ConvertImageDtype, v2.ConvertImageDtype)
def _convert_image_dtype(step: Any, picture: Picture) -> Picture:
    picture.require(*TENSORS)
    return _as_type(held_as_by(step, picture), step.dtype, scales=True)


@translates(v2.ToDtype)
def _to_dtype(step: Any, picture: Picture) -> Picture:
    if isinstance(step.dtype, dict):
        picture = _with_last_step(step, picture)
    if picture.holder not in TENSORS:
        return picture
    dtype = step.dtype
    if isinstance(dtype, dict):
        kind = tv_tensors.Image if picture.holder is Holder.TV_IMAGE else torch.Tensor
        if kind not in dtype and "others" not in dtype:
            raise Untranslatable("it has no type for the image")
        dtype = dtype.get(kind, dtype.get("others"))
    return picture if dtype is None else _as_type(picture, dtype, scales=step.scale)


@translates(v1.Normalize, v2.Normalize)
def _normalize(step: Any, picture: Picture) -> Picture:
    picture.require(*TENSORS)
    if picture.dtype is not FLOAT:
        raise Untranslatable(f"it gets {picture.dtype.name}")
    mean, std = (torch.as_tensor(one, dtype=torch.float32) for one in (step.mean, step.std))
    if max(mean.ndim, std.ndim) > 1:
        raise Untranslatable("its mean or its deviation has several axes")
    return held_as_by(step, picture).scaled(mean.tolist(), std.tolist(), FLOAT)


def held_as_by(step: Any, picture: Picture) -> Picture:
    """The picture for a step that computes on it. Only v2 keeps a torchvision Image's type."""
    picture.require(Holder.PIL, *TENSORS)
    if picture.holder is Holder.TV_IMAGE and not takes_structures(step):
        raise Untranslatable("it is of v1, and gets an Image of v2")
    return picture
