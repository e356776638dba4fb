"""Compiled transforms for NaFlex models against timm's."""

import numpy as np
import pytest
from timm.data import create_transform
from timm.data import naflex_transforms as naflex

import dalilite
from tests.helpers.support import as_bytes, run

from .comparing import (
    FILES,
    assert_same,
    assert_same_distribution,
    coordinates,
    corners_of,
    opened,
    wholly_compiled,
)

PATCHED = {"naflex": True, "patchify": True, "max_seq_len": 60}


@pytest.mark.parametrize(
    "transform",
    [
        create_transform(**PATCHED),
        create_transform(**PATCHED, patch_size=(8, 12), patchify_channels_last=False),
        create_transform(**PATCHED, patchify_flatten=False, use_prefetcher=True),
        naflex.Patchify((16, 32), flatten_patches=False, channels_last=False),
    ],
)
def test_patches(transform):
    fast = wholly_compiled(transform)
    for file in FILES:
        actual, expected = fast(file), transform(opened(file))
        assert list(actual) == list(expected)
        for name, values in expected.items():
            assert_same(actual[name], values)


def test_patches_in_a_pipeline():
    transform = create_transform(**PATCHED)
    fast = dalilite.compile(transform)
    batches = run(lambda _, files: tuple(fast(files).values()), list(map(as_bytes, FILES)))
    for row, file in enumerate(FILES):
        for batch, expected in zip(batches, transform(opened(file)).values(), strict=True):
            assert_same(np.array(batch[row]), expected.numpy())


@pytest.mark.parametrize("options", [{"divisible_by_patch": False}, {"max_ratio": 0.7}])
def test_resizing(options):
    step = naflex.ResizeToSequence(7, 200, **options)
    fast = wholly_compiled(step)
    for file in FILES:
        assert_same(fast(file), step(opened(file)))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_ratio": 0.4},
        {"max_ratio": 0.5, "final_scale_range": (0.6, 1)},
        {"final_scale_range": (0.4, 1), "divisible_by_patch": False},
        {"final_scale_range": (0.4, 1), "scale": (0.7, 1), "ratio": (1.2, 3)},
    ],
)
@pytest.mark.filterwarnings("ignore:Final scale randomization")
def test_random_crops(options):
    step = naflex.RandomResizedCropToSequence(8, 50, interpolation="nearest", **options)
    assert_same_distribution(step, coordinates(90, 140), corners_of, 800)


def test_separate_parts_are_each_compiled():
    parts = create_transform(32, is_training=True, auto_augment="augmix", separate=True)
    first, second, third = dalilite.compile(parts)
    assert third(second(first(FILES[0]))).shape == (3, 32, 32)
    assert not first.foreign_steps + second.foreign_steps + third.foreign_steps
