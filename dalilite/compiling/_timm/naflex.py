"""timm's transforms for NaFlex models: sizes that fit a budget of patches, and `Patchify`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import timm
from timm.data import naflex_transforms as naflex

from dalilite import fn, math
from dalilite._engine.graph.nodes import DataNode

from .._errors import Untranslatable
from .._numbers import real, rounded, uniform, where, whole
from .._picture import Holder, Picture, one_of
from .._steps import translates
from .._torchvision.conversions import to_tensor
from .._windows import ATTEMPTS, crop_like_image
from .geometry import drawn_filter

_PRECISION = 1e-5
_SCALES = _PRECISION / 10, 100.0
"""timm bisects this range of scales, until less than `_PRECISION` is left of it."""

_IS_BEFORE_1_1 = timm.__version__.startswith("1.0.")
"""Those releases do not count partial patches, and their random crop ignores its `max_ratio`."""


def _scaled(size: DataNode, scale: DataNode, patch: Sequence[int], in_patches: bool) -> DataNode:
    """A float64 size, scaled to whole pixels or else up to whole patches; at least one patch."""
    sides = real(patch)
    scaled = math.ceil(size * scale / sides) * sides if in_patches else math.floor(size * scale)
    return math.max(scaled, sides)


def _fits(size: DataNode, patch: Sequence[int], budget: int) -> DataNode:
    counts = (math.floor if _IS_BEFORE_1_1 else math.ceil)(size / real(patch))
    return counts[0] * counts[1] <= budget


def _largest_scale(
    step: Any, size: DataNode, patch: Sequence[int], max_ratio: float | None
) -> DataNode:
    """The scale, up to `max_ratio`, at which a float64 size just fits the step's patches."""
    if min(patch) < 1 or step.max_seq_len < 1:
        raise Untranslatable("no patch fits")
    low, high = map(real, _SCALES)
    for _ in range(int(np.log2(np.ptp(_SCALES) / _PRECISION)) + 1):
        middle = (low + high) / 2
        fits = _fits(_scaled(size, middle, patch, step.divisible_by_patch), patch, step.max_seq_len)
        low, high = where(fits, middle, low), where(fits, high, middle)
    return low if max_ratio is None else math.min(low, real(max_ratio))


@translates(naflex.ResizeToSequence)
def _resize_to_sequence(step: Any, picture: Picture) -> Picture:
    picture.require(Holder.PIL)
    patch, size = np.resize(step.patch_size, 2).tolist(), real(picture.size())
    scale = _largest_scale(step, size, patch, step.max_ratio)
    target = _scaled(size, scale, patch, step.divisible_by_patch)
    return picture.resized(whole(target), pillow_filter=drawn_filter(step.interpolation))


@translates(naflex.RandomResizedCropToSequence)
def _random_resized_crop_to_sequence(step: Any, picture: Picture) -> Picture:
    picture.require(Holder.PIL)
    if step.attempts != ATTEMPTS:
        raise Untranslatable(f"it does not make {ATTEMPTS} attempts")
    window = crop_like_image(picture.size(), step.scale, step.ratio)
    patch, size = [step.patch_h, step.patch_w], real(window.size)
    scale = _largest_scale(step, size, patch, None if _IS_BEFORE_1_1 else step.max_ratio)
    target = _scaled(size, scale, patch, step.divisible_by_patch)
    if step.final_scale_range is not None:
        shrunk = size * scale * math.min(math.max(uniform(*step.final_scale_range), 0), 1)
        shrunk = shrunk if step.divisible_by_patch else real(rounded(shrunk))
        shrunk = _scaled(shrunk, real(1), patch, step.divisible_by_patch)
        target = where(_fits(shrunk, patch, step.max_seq_len), shrunk, target)
    cropped = picture.cropped(window)
    return cropped.resized(whole(target), pillow_filter=drawn_filter(step.interpolation))


@translates(naflex.Patchify)
def _patchify(step: Any, picture: Picture) -> Picture:
    picture = to_tensor(step, picture) if picture.holder is Holder.PIL else picture
    picture.require(Holder.TENSOR)
    if not all(isinstance(side, int) and side > 0 for side in step.patch_size):
        raise Untranslatable("its patches have no positive size")
    picture = picture.settled("HWC" if step.channels_last else "CHW")
    counts = (picture.size() + whole(step.patch_size) - 1) // whole(step.patch_size)
    lacking = counts * whole(step.patch_size) - picture.size()
    changes = [lambda same: same, lambda one: one.padded([0, 0], lacking)]
    picture = one_of(lacking[0] + lacking[1] > 0, changes, picture)

    height, width, channels = (whole([one]) for one in (*step.patch_size, picture.channels))
    grid = counts[:1], height, counts[1:], width
    if step.channels_last:
        shape, order, patch = fn.cat(*grid, channels), [0, 2, 1, 3, 4], [height, width, channels]
    else:
        shape, order, patch = fn.cat(channels, *grid), [1, 3, 0, 2, 4], [channels, height, width]
    patches = fn.transpose(fn.reshape(picture.node, shape=shape), perm=order)
    patch = [height * width * channels] if step.flatten_patches else patch
    node = fn.reshape(patches, shape=fn.cat(counts, *patch))
    return replace(picture, node=node, holder=Holder.PATCHES)
