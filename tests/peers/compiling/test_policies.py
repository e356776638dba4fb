"""Compiled automatic augmentations against torchvision's and timm's."""

import random

import numpy as np
import pytest
from PIL.Image import Resampling
from timm.data import auto_augment, create_transform
from torchvision import transforms as v1
from torchvision.transforms import InterpolationMode, v2

import dalilite
from tests.helpers.support import noise, picture

from .comparing import (
    FILES,
    assert_same_distribution,
    assert_same_outcomes,
    held,
    opened,
    wholly_compiled,
)

both_versions = pytest.mark.parametrize("T", [v1, v2])
PIXELS = noise((21, 34, 3)) // 2 + picture(21, 34) // 3


def summary(image):
    """Numbers on which each operation has some effect."""
    pixels = np.asarray(image).astype(float)
    roughness = np.abs(np.diff(pixels, axis=1)).mean()
    changed = np.mean(pixels != PIXELS)
    return np.round([pixels.mean(), pixels.std(), pixels.std(axis=2).mean(), roughness, changed], 1)


@both_versions
@pytest.mark.parametrize("holder", ["PIL", "tensor"])
@pytest.mark.parametrize(
    "make",
    [
        lambda T: T.RandAugment(1, 20, fill=[200, 9, 99]),
        lambda T: T.RandAugment(1, interpolation=InterpolationMode.BILINEAR, fill=128),
        lambda T: T.TrivialAugmentWide(3),
    ],
)
def test_each_operation_of_torchvision(make, holder, T):
    step = make(T)
    is_exact = holder == "PIL" and step.interpolation in ("nearest", InterpolationMode.NEAREST)
    assert_same_outcomes(step, held(PIXELS, holder), 500, levels=not is_exact)


def test_a_shift_that_is_a_whole_share_of_the_side():
    assert_same_outcomes(v2.RandAugment(1), held(noise((2, 331, 3)), "PIL"), 400)


@pytest.mark.parametrize(
    "step",
    [
        v1.AutoAugment(),
        v2.AutoAugment(v2.AutoAugmentPolicy.SVHN),
        v1.RandAugment(3),
        v2.TrivialAugmentWide(),
    ],
)
def test_torchvision_policies(step):
    assert_same_distribution(step, held(PIXELS, "PIL"), summary)


@pytest.mark.parametrize("magnitude", [3, 14])
def test_each_operation_of_timm(magnitude):
    settings = {"translate_const": 9, "img_mean": (9, 99, 199), "magnitude_max": 12}
    settings["interpolation"] = Resampling.BICUBIC
    names = [name for name in auto_augment.NAME_TO_OP if name != "GaussianBlurRand"]
    ops = auto_augment.rand_augment_ops(magnitude, 0.9, settings, names)
    assert_same_outcomes(auto_augment.RandAugment(ops, 1), held(PIXELS, "PIL"), 800, levels=1)


def test_weighted_operations_are_not_drawn_twice():
    weights = {"Invert": 6, "Posterize": 3, "Equalize": 1}
    step = auto_augment.rand_augment_transform("rand-m6-p1", transforms=weights)
    assert_same_outcomes(step, held(PIXELS, "PIL"), 600)


@pytest.mark.parametrize(
    "config",
    [
        "rand-m9-mstd0.5-inc1",
        "rand-m15-n3-mstd101-mmax20-p0.7",
        "rand-m7-mstd3-t3aw",
        "originalr-mstd0.5",
        "3a",
        "augmix-m5-w2",
        "augmix-d1-a0.4-b1",
    ],
)
def test_timm_policies(config):
    parts = create_transform(
        32, is_training=True, auto_augment=config, interpolation="random", separate=True
    )
    assert_same_distribution(parts[1].transforms[0], held(PIXELS, "PIL"), summary)


@pytest.mark.parametrize(
    "options",
    [
        {"auto_augment": "rand-m9-mstd0.5-inc1", "re_prob": 0.25, "re_mode": "pixel"},
        {"color_jitter_prob": 0.8, "grayscale_prob": 0.2, "gaussian_blur_prob": 0.5},
    ],
)
def test_whole_training_transforms(options):
    transform = create_transform(48, is_training=True, interpolation="bicubic", **options)
    actual, expected = wholly_compiled(transform)(FILES[0]), transform(opened(FILES[0]))
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)


def test_an_operation_of_the_users_own_runs_as_it_is():
    step = auto_augment.rand_augment_transform("rand-m9")
    step.ops[4].level_fn = lambda level, _: (int(level**2 / 25),)
    assert dalilite.compile(step).foreign_steps == [step]


def test_compiling_leaves_pythons_generator_alone():
    state = random.getstate()
    wholly_compiled(auto_augment.rand_augment_transform("rand-m9"))
    assert random.getstate() == state


def test_a_state_with_timms_policy_opens_whatever_python_has_drawn():
    transform = dalilite.compile(create_transform(8, True, auto_augment="rand-m9-n1"))

    @dalilite.pipeline_def(batch_size=1, seed=1)
    def augmented():
        return transform(dalilite.fn.readers.file(files=[__file__])[0])

    # timm negates an amount if a draw is above a half, as only the first seed's first draw is.
    states = []
    for seed in 0, 1:
        random.seed(seed)
        states.append(augmented().state_dict())
    augmented().load_state_dict(states[0])
    assert states[0] == states[1]
