"""timm's `RandomErasing`."""

from dataclasses import replace
from typing import Any

import numpy as np
from timm.data.random_erasing import RandomErasing

from dalilite import fn, types

from .._errors import Untranslatable
from .._numbers import below, coin, real
from .._picture import Holder, Picture
from .._steps import translates
from .._windows import random_patch


@translates(RandomErasing)
def _random_erasing(step: Any, picture: Picture) -> Picture:
    picture.require(Holder.TENSOR)
    if picture.dtype is types.UINT8 and (step.per_pixel or step.rand_color):
        raise Untranslatable("it draws normal noise for bytes")
    if not 1 <= step.min_count <= step.max_count:
        raise Untranslatable("its counts are not positive and in order")
    count = step.min_count + below(step.max_count - step.min_count + 1)
    happens = coin(step.probability)
    areas, aspects = (step.min_area, step.max_area), np.exp(step.log_aspect_ratio).tolist()
    patches = [
        random_patch(picture.size(), areas, aspects, 1 / real(count)) for _ in range(step.max_count)
    ]
    picture = picture.finished()
    node = picture.node
    for number, (corner, size) in enumerate(patches):
        node = fn.erase(
            node,
            anchor=corner,
            shape=size * (happens & (count > number)),
            axis_names="HW",
            fill_value=fn.random.normal(shape=[picture.channels]) if step.rand_color else 0,
            noise_stddev=1 if step.per_pixel else None,
        )
    return replace(picture, node=node)
