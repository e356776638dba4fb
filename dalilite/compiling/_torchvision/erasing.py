"""`RandomErasing`."""

from dataclasses import replace
from typing import Any

import numpy as np
from torchvision import transforms as v1
from torchvision.transforms import v2

from dalilite import fn, types

from .._errors import Untranslatable
from .._numbers import coin
from .._picture import TENSORS, Picture
from .._steps import translates
from .._windows import random_patch
from .conversions import held_as_by


@translates(v1.RandomErasing, v2.RandomErasing)
def _random_erasing(step: Any, picture: Picture) -> Picture:
    picture.require(*TENSORS)
    is_noisy = step.value is None or isinstance(step.value, str)
    if is_noisy and picture.dtype is types.UINT8:
        raise Untranslatable("it draws normal noise for bytes")
    if np.size(step.value) not in (1, picture.channels):
        raise Untranslatable("its value does not suit the image")
    corner, size = random_patch(picture.size(), step.scale, step.ratio)
    picture = held_as_by(step, picture).finished()
    size = size * coin(step.p)
    filling: Any = {"noise_stddev": 1} if is_noisy else {"fill_value": step.value}
    node = fn.erase(picture.node, anchor=corner, shape=size, axis_names="HW", **filling)
    return replace(picture, node=node)
