"""The transforms that change colours, and `GaussianBlur`."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from torchvision import transforms as v1
from torchvision.transforms import v2

from dalilite import fn, math, types

from .. import _colours as colours
from .._errors import Untranslatable
from .._idioms import ConvertToRGB
from .._numbers import Number, below, coin, real, single, uniform, whole
from .._picture import TENSORS, Change, Holder, Picture, maybe, one_of
from .._steps import takes_structures, translates
from .containers import in_random_order
from .conversions import held_as_by

_SIGMAS_IN_REACH = 5
"""A Gaussian's taps beyond this number of deviations weigh less than a millionth together."""

_JITTERS: dict[str, Callable[[Picture, Number], Picture]] = {
    "brightness": colours.brightness,
    "contrast": colours.contrast,
    "saturation": colours.saturation,
    "hue": colours.hue,
}


def bytes_for(step: Any, picture: Picture) -> Picture:
    """The picture for a step that computes on uint8."""
    return colours.as_bytes(held_as_by(step, picture))


def drawn(bounds: Sequence[float]) -> Any:
    """A uniform float64 that has the precision of float32, as torchvision draws them."""
    return real(single(uniform(bounds[0], bounds[1])))


def _jitters(step: Any) -> dict[str, Change]:
    """By its name, each change that a step has a range for."""

    def by_drawn_amount(name: str) -> Change:
        amount = drawn(getattr(step, name))
        return lambda picture: _JITTERS[name](picture, amount)

    return {name: by_drawn_amount(name) for name in _JITTERS if getattr(step, name) is not None}


@translates(v1.ColorJitter, v2.ColorJitter)
def _color_jitter(step: Any, picture: Picture) -> Picture:
    is_v1_on_tensor = picture.holder in TENSORS and not takes_structures(step)
    if is_v1_on_tensor and max(step.saturation or [0]) > 2:
        # A few of v1's greys differ by one level from those of v2, which we compute.
        raise Untranslatable("its saturation would magnify a rounding error")
    return in_random_order(list(_jitters(step).values()), bytes_for(step, picture))


@translates(v2.RandomPhotometricDistort)
def _photometric_distort(step: Any, picture: Picture) -> Picture:
    picture = bytes_for(step, picture)
    jitters = _jitters(step)

    def in_order(*names: str) -> Change:
        def change(picture: Picture) -> Picture:
            for name in names:
                picture = maybe(step.p, jitters[name], picture)
            return picture

        return change

    picture = maybe(step.p, jitters["brightness"], picture)
    orders = [in_order("contrast", "saturation", "hue"), in_order("saturation", "hue", "contrast")]
    return maybe(step.p, _shuffled_channels, one_of(coin(0.5), orders, picture))


def _shuffled_channels(picture: Picture) -> Picture:
    matrices = list(itertools.permutations(np.eye(picture.channels)))
    matrix = real(matrices)[below(len(matrices))]
    return replace(picture, node=fn.coord_transform(picture.node, M=matrix, dtype=types.UINT8))


@translates(v2.RandomChannelPermutation)
def _channel_permutation(step: Any, picture: Picture) -> Picture:
    return _shuffled_channels(bytes_for(step, picture))


@translates(v1.Grayscale, v2.Grayscale)
def _grayscale(step: Any, picture: Picture) -> Picture:
    if step.num_output_channels not in (1, 3):
        raise Untranslatable("it makes neither 1 nor 3 channels")
    if picture.channels == 1 and picture.holder in TENSORS and not takes_structures(step):
        return held_as_by(step, picture)  # v1 never adds channels to a tensor.
    return colours.grey(bytes_for(step, picture), step.num_output_channels)


@translates(v1.RandomGrayscale, v2.RandomGrayscale)
def _random_grayscale(step: Any, picture: Picture) -> Picture:
    return maybe(step.p, lambda one: colours.grey(one, one.channels), bytes_for(step, picture))


@translates(v2.RGB)
def _rgb(step: Any, picture: Picture) -> Picture:
    return colours.rgb(held_as_by(step, picture))


@translates(ConvertToRGB)
def _convert_to_rgb(step: Any, picture: Picture) -> Picture:
    picture.require(Holder.PIL)
    return colours.rgb(picture)


@translates(v1.RandomInvert, v2.RandomInvert)
def _random_invert(step: Any, picture: Picture) -> Picture:
    return maybe(step.p, colours.invert, bytes_for(step, picture))


@translates(v1.RandomAutocontrast, v2.RandomAutocontrast)
def _random_autocontrast(step: Any, picture: Picture) -> Picture:
    return maybe(step.p, colours.autocontrast, bytes_for(step, picture))


@translates(v1.RandomEqualize, v2.RandomEqualize)
def _random_equalize(step: Any, picture: Picture) -> Picture:
    return maybe(step.p, colours.equalize, bytes_for(step, picture))


@translates(v1.RandomPosterize, v2.RandomPosterize)
def _random_posterize(step: Any, picture: Picture) -> Picture:
    if not (isinstance(step.bits, int) and 1 <= step.bits <= 8):
        raise Untranslatable("it does not keep 1 to 8 bits")
    return maybe(step.p, lambda one: colours.posterize(one, step.bits), bytes_for(step, picture))


@translates(v1.RandomSolarize, v2.RandomSolarize)
def _random_solarize(step: Any, picture: Picture) -> Picture:
    threshold = float(step.threshold)
    if picture.holder in TENSORS and not 0 <= threshold <= 255:
        raise Untranslatable("its threshold is not a level")
    return maybe(step.p, lambda one: colours.solarize(one, threshold), bytes_for(step, picture))


@translates(v1.RandomAdjustSharpness, v2.RandomAdjustSharpness)
def _random_sharpness(step: Any, picture: Picture) -> Picture:
    factor = float(step.sharpness_factor)
    if picture.holder in TENSORS and factor < 0:
        raise Untranslatable("its factor is negative")
    return maybe(step.p, lambda one: colours.sharpness(one, factor), bytes_for(step, picture))


@translates(v1.GaussianBlur, v2.GaussianBlur)
def _gaussian_blur(step: Any, picture: Picture) -> Picture:
    """Also for a PIL image, torchvision blurs a tensor."""
    if picture.dtype is types.FLOAT16:
        raise Untranslatable("it gets FLOAT16")
    picture = held_as_by(step, picture).settled(picture.layout)
    sigma = drawn(step.sigma)
    needed = whole(math.ceil(sigma * _SIGMAS_IN_REACH)) * 2 + 1
    window = math.min(needed, whole(step.kernel_size[::-1]))
    return replace(picture, node=fn.gaussian_blur(picture.node, sigma=sigma, window_size=window))
