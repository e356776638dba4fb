"""AutoAugment (Cubuk et al., 2019)."""

import functools
from typing import Any

import numpy as np

from dalilite import fn
from dalilite._engine.graph.nodes import DataNode
from dalilite.auto_aug import augmentations as known
from dalilite.auto_aug import common
from dalilite.auto_aug.common import Reach, stream
from dalilite.auto_aug.core import Augmentation, Policy
from dalilite.auto_aug.published import POLICIES
from dalilite.operators.colour.lookup import row_of
from dalilite.types import DALIInterpType


def auto_augment(
    data: DataNode,
    policy_name: str = "image_net",
    shape: Any = None,
    fill_value: int | None = 128,
    interp_type: DALIInterpType | None = None,
    max_translate_abs: Reach = None,
    max_translate_rel: Reach = None,
    seed: int | None = None,
) -> DataNode:
    """Apply a random sub-policy of a published policy.

    Args:
        data: uint8 HWC images, or sequences of them.
        policy_name: ``"image_net"``, ``"reduced_image_net"``, ``"reduced_cifar10"`` or ``"svhn"``.
        shape: The images' height and width. With it, shifts are shares of the sides.
        fill_value: What warping brings in from outside; None for the nearest pixel.
        interp_type: The filter for warping; by default, linear.
        max_translate_abs: The farthest shift in pixels, without `shape`.
        max_translate_rel: The farthest shift as a share of `shape`, with it.
        seed: Calls with one seed choose alike.
    """
    if policy_name not in POLICIES:
        raise ValueError(f"expected one of {list(POLICIES)}, got policy_name={policy_name!r}")
    given = shape, max_translate_abs, max_translate_rel
    if "translate" not in POLICIES[policy_name] and any(one is not None for one in given):
        raise ValueError(f"the policy {policy_name} shifts nothing, so it takes no shape or reach")
    policy = _policy(policy_name, shape is not None, max_translate_abs, max_translate_rel)
    chosen = policy.augmentations.values()
    options = common.passed_on(chosen, shape=shape, fill_value=fill_value, interp_type=interp_type)
    return apply_auto_augment(policy, data, seed, **options)


def auto_augment_image_net(data: DataNode, *arguments: Any, **options: Any) -> DataNode:
    """`auto_augment` with its default policy, and its options from `shape` on."""
    return auto_augment(data, "image_net", *arguments, **options)


def apply_auto_augment(
    policy: Policy, data: DataNode, seed: int | None = None, **options: Any
) -> DataNode:
    """As `auto_augment`, with your own policy, whose augmentations get the `options`."""
    common.require_used(policy.augmentations.values(), options)
    # Each sample draws a sub-policy, and looks up that one's settings for each step in tables.
    sub_policy = common.any_of(len(policy.sub_policies), stream(seed, "row"))
    no_step = known.identity, 0.0, None
    for step in range(max(map(len, policy.sub_policies))):
        steps = [one[step] if step < len(one) else no_step for one in policy.sub_policies]
        ops, chances, bins = zip(*steps, strict=True)
        distinct = list(dict.fromkeys([known.identity, *ops]))
        chance = row_of(sub_policy, table=np.array(chances, np.float32))
        runs = fn.random.coin_flip(probability=chance, seed=stream(seed, step))
        # Where the step does not run, the index is that of `identity`.
        index = row_of(sub_policy, runs, table=np.array([[0, distinct.index(op)] for op in ops]))
        magnitude_bin = row_of(sub_policy, table=np.array([one or 0 for one in bins]))
        sign_seed = stream(seed, step, "sign")
        data = common.apply_one(
            distinct, index, data, magnitude_bin, policy.num_magnitude_bins, sign_seed, options
        )
    return data


def _policy(
    name: str,
    use_shape: bool = False,
    max_translate_abs: Reach = None,
    max_translate_rel: Reach = None,
) -> Policy:
    moves = common.translations(use_shape, max_translate_abs, max_translate_rel, (250, 1.0))
    replaced = common.as_published() | {move.name: move for move in moves}

    def step(name: str, chance: str, number: str = "") -> tuple[Augmentation, float, int | None]:
        return (
            replaced.get(name) or getattr(known, name),
            float(chance),
            int(number) if number else None,
        )

    lines = POLICIES[name].strip().splitlines()
    title = f"{name.title().replace('_', '')}Policy"
    sub_policies = [[step(*text.split()) for text in line.split(",")] for line in lines]
    return Policy(title, num_magnitude_bins=11, sub_policies=sub_policies)


get_image_net_policy = functools.partial(_policy, "image_net")
get_reduced_image_net_policy = functools.partial(_policy, "reduced_image_net")
get_reduced_cifar10_policy = functools.partial(_policy, "reduced_cifar10")
get_svhn_policy = functools.partial(_policy, "svhn")
