import importlib

import numpy as np
import nvidia.dali
import pytest

import dalilite
from tests.helpers.support import picture, run, samples
from tests.peers.oracle import assert_alike, assert_close

LIBRARIES = dalilite, nvidia.dali
IMAGES = [picture(30, 41), picture(25, 20, seed=1) // 2 + 30, np.full((4, 5, 3), 90, np.uint8)]


def module(library, name):
    return importlib.import_module(f"{library.__name__}.auto_aug.{name}")


def suites(library, use_shape):
    found = module(library, "trivial_augment").get_trivial_augment_wide_suite(use_shape)
    found += module(library, "rand_augment").get_rand_augment_suite(use_shape)
    found += module(library, "rand_augment").get_rand_augment_non_monotonic_suite(use_shape)
    policy = module(library, "auto_augment").get_image_net_policy(use_shape)
    return found + list(policy.augmentations.values())


@pytest.mark.parametrize("use_shape", [False, True])
@pytest.mark.parametrize("number", [0, 3, 10])
def test_every_augmentation(use_shape, number):
    def outputs(library):
        def graph(fn, images, signs):
            magnitude = module(library, "core").signed_bin(number, signs)
            options = {
                "magnitude_bin": magnitude,
                "num_magnitude_bins": 11,
                "shape": images.shape(),
            }
            return tuple(one(images, **options) for one in suites(library, use_shape))

        return run(
            graph, IMAGES, [np.array(one, "i4") for one in (0, 1, 1)], layout="HWC", library=library
        )

    names = [[one.name for one in suites(library, use_shape)] for library in LIBRARIES]
    assert names[0] == names[1]
    for ours, theirs in zip(*map(outputs, LIBRARIES), strict=True):
        assert ours.layout() == theirs.layout()
        for pair in zip(samples(ours), samples(theirs), strict=True):
            assert_close(*pair, 1, 0)


@pytest.mark.parametrize("name", ["image_net", "reduced_image_net", "reduced_cifar10", "svhn"])
def test_policies(name):
    def described(library):
        policy = getattr(module(library, "auto_augment"), f"get_{name}_policy")()
        return policy.name, [
            [(one.name, one.mag_range, bool(one.randomly_negate), *rest) for one, *rest in steps]
            for steps in policy.sub_policies
        ]

    assert described(dalilite) == described(nvidia.dali)


@pytest.mark.parametrize(
    ("scheme", "function", "options"),
    [
        ("auto_augment", "auto_augment_image_net", {}),
        ("auto_augment", "auto_augment", {"policy_name": "svhn", "max_translate_abs": 5}),
        ("rand_augment", "rand_augment", {"n": 2, "m": 15, "excluded": ["rotate"]}),
        ("trivial_augment", "trivial_augment_wide", {"fill_value": None}),
    ],
)
def test_schemes_give_the_same_distribution(scheme, function, options):
    def means(library):
        def graph(fn, images):
            return getattr(module(library, scheme), function)(images, **options)

        batch = [picture(12, 14) // 2] * 3000
        output = run(graph, batch, layout="HWC", library=library, enable_conditionals=True)[0]
        # Coarse, since each augmentation may be one step off.
        return np.array(samples(output)).mean(axis=(1, 2, 3)) // 8

    assert_alike(*map(means, LIBRARIES))
