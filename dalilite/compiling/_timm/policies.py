"""timm's RandAugment, AutoAugment and AugMix. Their tables are read from the objects."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from PIL.Image import Resampling
from timm.data import auto_augment

from dalilite import fn, math, types
from dalilite._engine.graph.nodes import DataNode

from .. import _colours as colours
from .. import _warps as warps
from .._errors import Untranslatable
from .._numbers import (
    below,
    coin,
    dirichlet,
    distinct,
    picked,
    real,
    single,
    truncated,
    uniform,
    where,
)
from .._picture import Holder, Picture, one_of
from .._policies import Operation, operated_on
from .._steps import translates

_FULL_LEVEL = 10
_DEEPEST_CHAIN = 3
"""In AugMix, unless it has a depth."""

_BLUR_RADII = 0.1, 2.0
"""The range of a random blur. Its amount scales the upper end."""

_PROBES = 40
"""How often a level's function is called, so that it shows both of its signs if it has two."""


def _random_blur(picture: Picture, amount: DataNode) -> Picture:
    least, most = map(real, _BLUR_RADII)
    return colours.pillow_blur(picture, least + uniform(0, 1) * (most * amount - least))


_COLOURINGS: dict[Any, Operation] = {
    auto_augment.auto_contrast: colours.autocontrast,
    auto_augment.equalize: colours.equalize,
    auto_augment.invert: colours.invert,
    auto_augment.posterize: colours.posterize,
    auto_augment.solarize: colours.solarize,
    auto_augment.solarize_add: colours.solarize_add,
    auto_augment.color: colours.saturation,
    auto_augment.contrast: colours.contrast,
    auto_augment.brightness: colours.brightness,
    auto_augment.sharpness: colours.sharpness,
    auto_augment.desaturate: lambda picture, amount: colours.saturation(picture, 1 - amount),
    auto_augment.gaussian_blur: colours.pillow_blur,
    auto_augment.gaussian_blur_rand: _random_blur,
}

_WARPS: dict[Any, Callable[[Picture, DataNode], warps.Warp]] = {
    auto_augment.rotate: warps.rotation,
    auto_augment.shear_x: lambda _, amount: warps.shear(x=amount),
    auto_augment.shear_y: lambda _, amount: warps.shear(y=amount),
    auto_augment.translate_x_abs: lambda _, pixels: warps.shift(x=pixels),
    auto_augment.translate_y_abs: lambda _, pixels: warps.shift(y=pixels),
    auto_augment.translate_x_rel: lambda one, share: warps.shift(x=share * warps.sides_of(one)[0]),
    auto_augment.translate_y_rel: lambda one, share: warps.shift(y=share * warps.sides_of(one)[1]),
}


@dataclass(frozen=True)
class _Warping:
    """The `Operation` for one of `_WARPS`. Each sample draws one of the filters."""

    function: Any
    filters: tuple[Resampling, ...]
    fill: tuple[int, ...]

    def __call__(self, picture: Picture, amount: DataNode) -> Picture:
        if len(self.fill) != picture.channels:
            raise Untranslatable("its fill does not suit the image")
        warp = _WARPS[self.function](picture, amount)

        def by(kind: Resampling) -> Callable[[Picture], Picture]:
            return lambda picture: warps.warped(picture, warp, kind, self.fill)

        return one_of(below(len(self.filters)), list(map(by, self.filters)), picture)


def _operation(op: Any) -> Operation:
    if type(op) is not auto_augment.AugmentOp or op.aug_fn not in _COLOURINGS | _WARPS:
        raise Untranslatable(f"it has the operation {op!r:.60}")
    if op.aug_fn in _COLOURINGS:
        return _COLOURINGS[op.aug_fn]
    filters = tuple(map(Resampling, np.ravel(op.kwargs["resample"]).tolist()))
    return _Warping(op.aug_fn, filters, tuple(np.ravel(op.kwargs["fillcolor"]).tolist()))


class _Scale(NamedTuple):
    """How an operation's amount follows from its level: it moves from `start` in proportion.

    Attributes:
        span: How far, at the full level.
        is_signed: Whether it moves the other way as often.
        is_whole: Whether the move is truncated.
        lowest: With `highest`, the limits of the amount.
    """

    start: float = 0
    span: float = 0
    is_signed: bool = False
    is_whole: bool = False
    lowest: float = 0
    highest: float = 0


def _amounts(op: Any, level: float) -> list[float]:
    """All that an operation's function gives for a level, in ascending order."""
    state = random.getstate()  # The function draws its sign, which must not move the user's stream.
    # Adding 0 turns -0.0 into 0.0. Else that draw would decide the digest that saved states hold.
    amounts = {op.level_fn(level, op.hparams)[0] + 0 for _ in range(_PROBES)}
    random.setstate(state)
    return sorted(amounts)


def _scale(op: Any) -> _Scale:
    """Found by calling the operation's own function of the level."""
    if op.level_fn is None:
        return _Scale()
    start = _amounts(op, 0)[0]
    half, full, extreme = (_amounts(op, level) for level in (_FULL_LEVEL / 2, _FULL_LEVEL, 1e6))
    span, is_whole = full[-1] - start, isinstance(start, int)
    if len(full) > 2 or abs(half[-1] - start - span / 2) > (0.5 if is_whole else 1e-9):
        raise Untranslatable(f"the amount of {op.name} is not in proportion to its level")
    limits = min(start, extreme[0]), max(start, extreme[-1])
    return _Scale(start, span, len(full) == 2, is_whole, *limits)


def _level(ops: Sequence[Any], index: DataNode) -> DataNode:
    """Drawn around the operation's magnitude; or from below it, for an infinite deviation."""
    level = picked([op.magnitude for op in ops], index)
    deviations = np.array([max(op.magnitude_std, 0) for op in ops], float)
    is_uniform = np.isinf(deviations)
    deviations[is_uniform] = 0
    if is_uniform.any():
        level = level * where(picked(is_uniform.tolist(), index), uniform(0, 1), 1)
    if deviations.any():
        level = level + picked(deviations.tolist(), index) * fn.random.normal()
    highest = picked([op.magnitude_max or _FULL_LEVEL for op in ops], index)
    return math.min(math.max(level, 0), highest)


def _applied(
    ops: Sequence[Any], index: DataNode, picture: Picture, is_wanted: DataNode | bool = True
) -> Picture:
    """After the `AugmentOp` at `index`."""
    picture.require(Holder.PIL)
    operations = list(map(_operation, ops))
    columns = zip(*map(_scale, ops), strict=True)
    start, span, is_signed, is_whole, lowest, highest = (picked(one, index) for one in columns)
    move = _level(ops, index) / _FULL_LEVEL * span * (1 - 2 * is_signed * coin(0.5))
    amount = math.min(math.max(start + where(is_whole, truncated(move), move), lowest), highest)
    chance = picked([op.prob for op in ops], index) * is_wanted
    return operated_on(colours.as_bytes(picture), index, operations, amount, chance)


@translates(auto_augment.AugmentOp)
def _augment_op(step: Any, picture: Picture) -> Picture:
    return _applied([step], below(1), picture)


@translates(auto_augment.RandAugment)
def _rand_augment(step: Any, picture: Picture) -> Picture:
    if step.choice_weights is None:
        indices = [below(len(step.ops)) for _ in range(step.num_layers)]
    elif np.count_nonzero(step.choice_weights) < step.num_layers:
        raise Untranslatable("it has more layers than operations")
    else:
        indices = distinct(step.choice_weights, step.num_layers)
    for index in indices:
        picture = _applied(step.ops, index, picture)
    return picture


@translates(auto_augment.AutoAugment)
def _auto_augment(step: Any, picture: Picture) -> Picture:
    if len(set(map(len, step.policy))) != 1:
        raise Untranslatable("its policies differ in length")
    index = below(len(step.policy))
    for layer in zip(*step.policy, strict=True):
        picture = _applied(layer, index, picture)
    return picture


def _chain(step: Any, picture: Picture) -> DataNode:
    """The pixels after one of AugMix's chains of operations."""
    depth = real(step.depth) if step.depth > 0 else below(_DEEPEST_CHAIN) + 1
    for place in range(step.depth if step.depth > 0 else _DEEPEST_CHAIN):
        picture = _applied(step.ops, below(len(step.ops)), picture, depth > place)
    return picture.node


def _as_bytes(levels: DataNode) -> DataNode:
    return fn.cast(math.floor(levels), dtype=types.UINT8)


def _blend(base: DataNode, other: DataNode, share: DataNode) -> DataNode:
    """As `Image.blend`."""
    return _as_bytes(base + share * (fn.cast(other, dtype=types.FLOAT) - base))


@translates(auto_augment.AugMixAugment)
def _aug_mix(step: Any, picture: Picture) -> Picture:
    picture.require(Holder.PIL)
    picture = colours.as_bytes(picture)
    weights = dirichlet(step.alpha, step.width)
    strength = fn.random.beta(alpha=step.alpha, beta=step.alpha)
    if not step.blended:
        first, *others = (weight * _chain(step, picture) for weight in weights)
        return replace(picture, node=_blend(picture.node, _as_bytes(sum(others, first)), strength))

    # Each blend dilutes the earlier ones, so those take more than their weights.
    shares, undiluted = [], single(1)
    for weight in reversed(weights):
        shares.append(weight * strength / math.max(undiluted, 1e-30))
        undiluted = undiluted * (1 - shares[-1])
    node = picture.node
    for share in reversed(shares):
        node = _blend(node, _chain(step, picture), share)
    return replace(picture, node=node)
