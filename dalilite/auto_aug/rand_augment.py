"""RandAugment (Cubuk et al., 2020)."""

from collections.abc import Collection, Sequence
from typing import Any

from dalilite._engine.graph.nodes import DataNode
from dalilite.auto_aug import common
from dalilite.auto_aug.common import Reach, stream
from dalilite.auto_aug.core import Augmentation
from dalilite.types import DALIInterpType


def rand_augment(
    data: DataNode,
    n: int,
    m: int,
    num_magnitude_bins: int = 31,
    shape: Any = None,
    fill_value: int | None = 128,
    interp_type: DALIInterpType | None = None,
    max_translate_abs: Reach = None,
    max_translate_rel: Reach = None,
    seed: int | None = None,
    monotonic_mag: bool = True,
    excluded: Collection[str] | None = None,
) -> DataNode:
    """Apply `n` random augmentations in turn, each with magnitude number `m`.

    The options from `shape` to `seed` are those of `auto_augment`.

    Args:
        monotonic_mag: False takes the paper's ranges, in which a higher number can be milder.
        excluded: The names of augmentations to leave out.
    """
    listed = get_rand_augment_suite if monotonic_mag else get_rand_augment_non_monotonic_suite
    chosen = common.without(
        listed(shape is not None, max_translate_abs, max_translate_rel), excluded
    )
    options = common.passed_on(chosen, shape=shape, fill_value=fill_value, interp_type=interp_type)
    return apply_rand_augment(chosen, data, n, m, num_magnitude_bins, seed, **options)


def apply_rand_augment(
    augmentations: Sequence[Augmentation],
    data: DataNode,
    n: int,
    m: int,
    num_magnitude_bins: int = 31,
    seed: int | None = None,
    **options: Any,
) -> DataNode:
    """As `rand_augment`, with your own augmentations, which get the `options`."""
    if n < 0 or m not in range(num_magnitude_bins):
        raise ValueError(f"expected n >= 0 and 0 <= m < {num_magnitude_bins}, got {n} and {m}")
    common.require_used(augmentations, options)
    for step in range(n):
        index = common.any_of(len(augmentations), stream(seed, step))
        sign_seed = stream(seed, step, "sign")
        data = common.apply_one(
            augmentations, index, data, m, num_magnitude_bins, sign_seed, options
        )
    return data


def get_rand_augment_suite(
    use_shape: bool = False, max_translate_abs: Reach = None, max_translate_rel: Reach = None
) -> list[Augmentation]:
    """The default augmentations, each of which grows stronger with its magnitude's number."""
    moves = common.translations(use_shape, max_translate_abs, max_translate_rel, (100, 100 / 224))
    return common.suite(moves, posterize=(8, 4))


def get_rand_augment_non_monotonic_suite(
    use_shape: bool = False, max_translate_abs: Reach = None, max_translate_rel: Reach = None
) -> list[Augmentation]:
    """The default augmentations, with the paper's ranges."""
    usual = get_rand_augment_suite(use_shape, max_translate_abs, max_translate_rel)
    return [common.as_published().get(one.name, one) for one in usual]
