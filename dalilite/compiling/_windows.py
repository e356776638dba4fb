"""Where torchvision and timm place their crops and erased boxes, and which sizes they resize to."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dalilite import fn, math
from dalilite._engine.graph.nodes import DataNode

from ._numbers import Number, Pair, below, log_uniform, real, rounded, uniform, where, whole

ATTEMPTS = 10
"""How many sizes both libraries draw for a random window, before they give up."""

PADDING_POLICIES = {
    "constant": "pad",
    "edge": "edge",
    "reflect": "reflect_101",
    "symmetric": "reflect",
}
"""The policy of `fn.slice` for each of NumPy's and torchvision's padding modes."""


class Window(NamedTuple):
    """A rectangle of an image. It may reach outside."""

    corner: Pair
    size: Pair


def with_shorter_side(
    size: DataNode, shorter: int | DataNode | None, longest: int | None
) -> DataNode:
    """A size scaled to a shorter side, and then down to the longest one that is allowed."""
    if shorter is not None:
        size = size * shorter // math.min(size[0], size[1])
    if longest is None:
        return size
    longer = math.max(size[0], size[1])
    return size * (longest if shorter is None else math.min(longer, longest)) // longer


def centred(outer: DataNode, size: Sequence[int]) -> Window:
    """The middle of an image. Of an odd margin of padding, the end gets more."""
    spare = outer - whole(size)
    return Window(rounded(real(math.max(spare, 0)) / 2) - math.max(-spare, 0) // 2, size)


def anywhere(outer: DataNode, size: Pair) -> Window:
    """A window at a random place. Where it is larger than the image, it starts at the edge."""
    return Window(below(math.max(outer - whole(size), 0) + 1, 2), size)


class _Attempt(NamedTuple):
    """The first size that fits, or else the last one that was drawn."""

    size: DataNode
    fits: DataNode


def _first_fitting(largest: DataNode, areas: DataNode, aspects: DataNode, least: int) -> _Attempt:
    """Try a size for each area, with its height over its width from `aspects`."""
    heights = rounded(math.sqrt(areas * aspects))
    widths = rounded(math.sqrt(areas / aspects))
    fit = (heights <= largest[0]) & (widths <= largest[1]) & (math.min(heights, widths) >= least)
    first = fn.reductions.min(where(fit, whole(np.arange(ATTEMPTS)), ATTEMPTS - 1))
    return _Attempt(fn.stack(heights[first], widths[first]), fit[first])


def _drawn_or_central(outer: DataNode, attempt: _Attempt, central_size: DataNode) -> Window:
    """An attempt's size at a random place if it fits, and else a central window."""
    size, fits = attempt
    corner = where(fits, anywhere(outer, size).corner, (outer - central_size) // 2)
    return Window(corner, where(fits, size, central_size))


def random_crop(outer: DataNode, scale: Sequence[float], ratio: Sequence[float]) -> Window:
    """The window of `RandomResizedCrop`. `ratio` bounds its width over its height."""
    areas = uniform(scale[0], scale[1], ATTEMPTS) * (outer[0] * outer[1])
    aspects = log_uniform(1 / ratio[0], 1 / ratio[1], ATTEMPTS)
    attempt = _first_fitting(outer, areas, aspects, least=1)
    # After the last attempt comes the largest central window whose shape is allowed.
    longest = rounded(outer[::-1] * real([1 / min(ratio), max(ratio)]))
    return _drawn_or_central(outer, attempt, math.min(outer, longest))


def crop_like_image(outer: DataNode, scale: Sequence[float], ratio: Sequence[float]) -> Window:
    """As `random_crop`, where `ratio` bounds a factor on the image's own width over its height."""
    areas = uniform(scale[0], scale[1], ATTEMPTS) * (outer[0] * outer[1])
    own_aspect = real(outer[0]) / outer[1]
    aspects = own_aspect * log_uniform(1 / ratio[0], 1 / ratio[1], ATTEMPTS)
    attempt = _first_fitting(outer, areas, aspects, least=1)
    central = math.max(rounded(outer * real([1 / max(ratio[0], 1), min(ratio[1], 1)])), 1)
    return _drawn_or_central(outer, attempt, central)


def random_patch(
    outer: DataNode, scale: Sequence[float], ratio: Sequence[float], share: Number = 1
) -> Window:
    """The box that `RandomErasing` erases, which is empty if no attempt fits.

    Args:
        ratio: Bounds its height over its width.
        share: A factor on its area.
    """
    areas = uniform(scale[0], scale[1], ATTEMPTS) * (outer[0] * outer[1] * real(share))
    aspects = log_uniform(ratio[0], ratio[1], ATTEMPTS)
    size, fits = _first_fitting(outer - 1, areas, aspects, least=0)
    return anywhere(outer, size * fits)
