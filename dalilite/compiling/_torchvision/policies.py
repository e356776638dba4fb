"""`AutoAugment`, `RandAugment` and `TrivialAugmentWide`. Their tables are read from the objects."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from torchvision import transforms as v1
from torchvision.transforms import v2

from dalilite._engine.graph.nodes import DataNode

from .. import _colours as colours
from .. import _warps as warps
from .._errors import Untranslatable
from .._numbers import below, coin, picked, real, truncated
from .._picture import Picture
from .._policies import Operation, operated_on, unchanged
from .._steps import takes_structures, translates
from .colours import bytes_for
from .warps import warped_by

_AUTO_AUGMENT_BINS = 10
_NEARLY_ONE = 1 + 2e-7
"""Makes up for float32's rounding of a share, so that a whole product is not truncated to less."""


class _Entry(NamedTuple):
    """An operation's name, its probability, and the number of its magnitude if it has any."""

    name: str
    chance: float
    bin: int | None


class _Range(NamedTuple):
    """The magnitudes of an operation, and whether they get a random sign."""

    magnitudes: list[float]
    is_signed: bool


def _ranges(step: Any, bins: int, side: int = 1) -> dict[str, _Range]:
    """By each operation's name, for a square image."""
    if takes_structures(step):
        space = step._AUGMENTATION_SPACE.items()
        space = {name: (listed(bins, side, side), signed) for name, (listed, signed) in space}
    elif type(step) is v1.TrivialAugmentWide:
        space = step._augmentation_space(bins)
    else:
        space = step._augmentation_space(bins, (side, side))
    return {
        name: _Range(np.resize(0.0 if values is None else values.numpy(), bins).tolist(), signed)
        for name, (values, signed) in space.items()
    }


def _operations(step: Any, bins: int) -> dict[str, Operation]:
    """What each name does with its magnitude from `_ranges`."""
    small, large = _ranges(step, bins), _ranges(step, bins, side=2)

    def warping(warp_for: Callable[[Picture, DataNode], warps.Warp]) -> Operation:
        return lambda picture, amount: warped_by(step, picture, warp_for(picture, amount))

    def moving(name: str, axis: int) -> Operation:
        def warp_for(picture: Picture, amount: DataNode) -> warps.Warp:
            if small[name] != large[name]:  # The magnitude is a share of the side.
                amount = amount * real(_NEARLY_ONE) * warps.sides_of(picture)[axis]
            return warps.shift(**{"xy"[axis]: -truncated(amount)})

        return warping(warp_for)

    white = 255 if takes_structures(step) else 1
    return {
        "Identity": unchanged,
        "ShearX": warping(lambda _, amount: warps.shear(x=amount)),
        "ShearY": warping(lambda _, amount: warps.shear(y=amount)),
        "TranslateX": moving("TranslateX", 0),
        "TranslateY": moving("TranslateY", 1),
        "Rotate": warping(warps.rotation),
        "Brightness": lambda picture, amount: colours.brightness(picture, 1 + amount),
        "Color": lambda picture, amount: colours.saturation(picture, 1 + amount),
        "Contrast": lambda picture, amount: colours.contrast(picture, 1 + amount),
        "Sharpness": lambda picture, amount: colours.sharpness(picture, 1 + amount),
        "Posterize": colours.posterize,
        "Solarize": lambda picture, amount: colours.solarize(picture, white * amount),
        "AutoContrast": colours.autocontrast,
        "Equalize": colours.equalize,
        "Invert": colours.invert,
    }


def _applied(
    step: Any, bins: int, entries: Sequence[_Entry], index: DataNode, picture: Picture
) -> Picture:
    """After the entry at `index`."""
    ranges, operations = _ranges(step, bins), _operations(step, bins)
    for name, _, number in entries:
        if name not in operations or not -bins <= (number or 0) < bins:
            raise Untranslatable(f"it has the operation {name} at magnitude {number}")
    magnitude = picked([ranges[one.name].magnitudes[one.bin or 0] for one in entries], index)
    is_negated = picked([ranges[one.name].is_signed for one in entries], index) * coin(0.5)
    return operated_on(
        bytes_for(step, picture),
        index,
        [operations[one.name] for one in entries],
        amount=magnitude * (1 - 2 * is_negated),
        chance=picked([one.chance for one in entries], index),
    )


@translates(v1.AutoAugment, v2.AutoAugment)
def _auto_augment(step: Any, picture: Picture) -> Picture:
    policies = step._policies if takes_structures(step) else step.policies
    if len(set(map(len, policies))) != 1:
        raise Untranslatable("its policies differ in length")
    index = below(len(policies))
    for layer in zip(*policies, strict=True):
        entries = [_Entry(*entry) for entry in layer]
        picture = _applied(step, _AUTO_AUGMENT_BINS, entries, index, picture)
    return picture


@translates(v1.RandAugment, v2.RandAugment)
def _rand_augment(step: Any, picture: Picture) -> Picture:
    bins = step.num_magnitude_bins
    entries = [_Entry(name, 1, step.magnitude) for name in _ranges(step, bins)]
    for _ in range(step.num_ops):
        picture = _applied(step, bins, entries, below(len(entries)), picture)
    return picture


@translates(v1.TrivialAugmentWide, v2.TrivialAugmentWide)
def _trivial_augment(step: Any, picture: Picture) -> Picture:
    bins = step.num_magnitude_bins
    entries = [_Entry(name, 1, number) for name in _ranges(step, bins) for number in range(bins)]
    return _applied(step, bins, entries, below(len(entries)), picture)
