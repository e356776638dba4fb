"""TrivialAugment (Müller and Hutter, 2021)."""

from collections.abc import Collection, Sequence
from typing import Any

from dalilite._engine.graph.nodes import DataNode
from dalilite.auto_aug import common
from dalilite.auto_aug.common import Reach, stream
from dalilite.auto_aug.core import Augmentation
from dalilite.types import DALIInterpType


def trivial_augment_wide(
    data: DataNode,
    num_magnitude_bins: int = 31,
    shape: Any = None,
    fill_value: int | None = 128,
    interp_type: DALIInterpType | None = None,
    max_translate_abs: Reach = None,
    max_translate_rel: Reach = None,
    seed: int | None = None,
    excluded: Collection[str] | None = None,
) -> DataNode:
    """Apply one random augmentation with a random magnitude. The options are `rand_augment`'s."""
    listed = get_trivial_augment_wide_suite(shape is not None, max_translate_abs, max_translate_rel)
    chosen = common.without(listed, excluded)
    options = common.passed_on(chosen, shape=shape, fill_value=fill_value, interp_type=interp_type)
    return apply_trivial_augment(chosen, data, num_magnitude_bins, seed, **options)


def apply_trivial_augment(
    augmentations: Sequence[Augmentation],
    data: DataNode,
    num_magnitude_bins: int = 31,
    seed: int | None = None,
    **options: Any,
) -> DataNode:
    """As `trivial_augment_wide`, with your own augmentations, which get the `options`."""
    common.require_used(augmentations, options)
    index = common.any_of(len(augmentations), stream(seed, "index"))
    magnitude_bin = common.any_of(num_magnitude_bins, stream(seed, "bin"))
    sign_seed = stream(seed, "sign")
    return common.apply_one(
        augmentations, index, data, magnitude_bin, num_magnitude_bins, sign_seed, options
    )


def get_trivial_augment_wide_suite(
    use_shape: bool = False, max_translate_abs: Reach = None, max_translate_rel: Reach = None
) -> list[Augmentation]:
    """The augmentations of the paper's wide search space."""
    return common.suite(
        common.translations(use_shape, max_translate_abs, max_translate_rel, (32, 1.0)),
        **dict.fromkeys(["shear_x", "shear_y"], (0, 0.99)),
        **dict.fromkeys(["brightness", "contrast", "color", "sharpness"], (0.01, 0.99)),
        rotate=(0, 135),
        posterize=(8, 2),
    )
