"""What the three schemes share."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np

from dalilite import fn
from dalilite._engine.graph.nodes import DataNode
from dalilite._engine.sampling import seeds
from dalilite.auto_aug import augmentations as known
from dalilite.auto_aug.core import Augmentation, select, signed_bin
from dalilite.types import INT32

Reach = float | Sequence[float] | None
"""The farthest shift: one number, or a height and a width."""

_ENHANCING = known.brightness, known.contrast, known.color, known.sharpness


def stream(seed: int | None, *purpose: int | str) -> int | None:
    """A seed of its own for each draw, since operators with one seed draw alike."""
    if seed is None or seed == -1:
        return None
    return int(seeds.derive(seed, *purpose) >> np.uint64(33))  # It has 31 bits.


def any_of(count: int, seed: int | None) -> DataNode:
    """A random index."""
    return fn.random.uniform(values=range(count), dtype=INT32, seed=seed)


def translations(
    use_shape: bool, pixels: Reach, share: Reach, defaults: tuple[float, float]
) -> list[Augmentation]:
    """The translations along x and y: by a share of the shape if that is used, or by pixels.

    `defaults` are the reach in pixels and the reach as a share.
    """
    if (pixels if use_shape else share) is not None:
        raise ValueError("max_translate_rel needs a shape, and max_translate_abs excludes one")
    default_pixels, default_share = defaults
    if use_shape:
        along_x, along_y = known.translate_x, known.translate_y
        reach = default_share if share is None else share
    else:
        along_x, along_y = known.translate_x_no_shape, known.translate_y_no_shape
        reach = default_pixels if pixels is None else pixels
    height, width = np.broadcast_to(reach, 2).tolist()
    return [along_x.augmentation((0, width)), along_y.augmentation((0, height))]


def suite(moves: list[Augmentation], **ranges: Any) -> list[Augmentation]:
    """The 14 augmentations of RandAugment and TrivialAugment, with other `ranges` by name."""
    warps = known.shear_x, known.shear_y, known.rotate
    by_level = known.posterize, known.solarize, known.equalize, known.auto_contrast
    others = [*warps, *_ENHANCING, *by_level, known.identity]
    return moves + [one.augmentation(ranges.get(one.name, one.mag_range)) for one in others]


def as_published() -> dict[str, Augmentation]:
    """The augmentations whose magnitudes, in AutoAugment's paper, do not start at no change."""
    filters = {"sharpness": known.sharpness_kernel_shifted}
    found = [
        one.augmentation((0.1, 1.9), randomly_negate=False, mag_to_param=filters.get(one.name))
        for one in _ENHANCING
    ]
    found += [known.posterize, known.solarize.augmentation((0, 256))]
    return {one.name: one for one in found}


def without(chosen: list[Augmentation], excluded: Collection[str] | None) -> list[Augmentation]:
    """The augmentations that are not excluded. Raises for a name that is not among them."""
    names = [one.name for one in chosen]
    if unknown := set(excluded or ()).difference(names):
        raise ValueError(f"cannot exclude {unknown.pop()!r}; there are {names}")
    return [one for one in chosen if one.name not in (excluded or ())]


def passed_on(chosen: Collection[Augmentation], **options: Any) -> dict[str, Any]:
    """A scheme's own options, as far as they are given and some augmentation takes them."""
    given = {name: value for name, value in options.items() if name != "shape" or value is not None}
    return {name: value for name, value in given.items() if any(one.takes(name) for one in chosen)}


def require_used(chosen: Collection[Augmentation], options: Iterable[str]) -> None:
    """Raise for an option that no augmentation takes, or if there is no augmentation."""
    if not chosen:
        raise ValueError("expected at least one augmentation")
    for name in options:
        if not any(one.takes(name) for one in chosen):
            raise TypeError(f"none of the augmentations takes the option {name!r}")


def apply_one(
    chosen: Sequence[Augmentation],
    index: DataNode,
    data: DataNode,
    magnitude_bin: int | DataNode,
    num_magnitude_bins: int,
    sign_seed: int | None,
    options: dict[str, Any],
) -> DataNode:
    """Give each sample the augmentation at its `index`, with a magnitude of a random sign."""
    signed = signed_bin(magnitude_bin, seed=sign_seed)
    return select(
        chosen, index, data, magnitude_bin=signed, num_magnitude_bins=num_magnitude_bins, **options
    )
