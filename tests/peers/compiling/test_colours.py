"""Compiled colour steps, blurs and erasing against torchvision's and timm's."""

import numpy as np
import pytest
import torch
from timm.data.random_erasing import RandomErasing
from torchvision import transforms as v1
from torchvision.transforms import v2

import dalilite
from tests.helpers.support import noise, picture

from .comparing import (
    assert_same,
    assert_same_distribution,
    assert_same_outcomes,
    compiled_for,
    held,
)

both_versions = pytest.mark.parametrize("T", [v1, v2])
both_holders = pytest.mark.parametrize("holder", ["PIL", "tensor"])

FIXED = {
    "brightness": lambda T: T.ColorJitter(brightness=(1.37, 1.37)),
    "contrast": lambda T: T.ColorJitter(contrast=(0.61, 0.61)),
    "saturation": lambda T: T.ColorJitter(saturation=(1.9, 1.9)),
    "hue": lambda T: T.ColorJitter(hue=(-0.13, -0.13)),
    "no jitter": lambda T: T.ColorJitter(),
    "one grey": lambda T: T.Grayscale(),
    "three greys": lambda T: T.Grayscale(3),
    "random grey": lambda T: T.RandomGrayscale(1),
    "invert": lambda T: T.RandomInvert(1),
    "posterize": lambda T: T.RandomPosterize(3, 1),
    "solarize": lambda T: T.RandomSolarize(99.5, 1),
    "sharpness": lambda T: T.RandomAdjustSharpness(2.3, 1),
    "autocontrast": lambda T: T.RandomAutocontrast(1),
    "equalize": lambda T: T.RandomEqualize(1),
}


@both_versions
@both_holders
@pytest.mark.parametrize("name", FIXED)
def test_fixed_steps(name, holder, T):
    step = FIXED[name](T)
    for channels in 1, 3:
        images = [noise((200, 131, channels)), picture(33, 50, channels) // 2 + 9]
        fast = compiled_for(step, held(images[0], holder))
        for image in (held(one, holder) for one in images):
            assert_same(fast(image), step(image), levels=holder == "tensor")
            if T is v2:  # Only PyTorch's own rounding, which differs between CPUs, may show.
                assert np.mean(np.asarray(fast(image)) != np.asarray(step(image))) < 0.01


@both_versions
@both_holders
@pytest.mark.parametrize(("size", "sigma"), [(23, 0.1), (23, 1.9), ((3, 9), 4.0)])
def test_gaussian_blur(size, sigma, holder, T):
    step, image = T.GaussianBlur(size, (sigma, sigma)), held(noise((40, 67, 3)), holder)
    actual, expected = compiled_for(step, image)(image), step(image)
    assert_same(actual, expected, levels=1)
    assert np.mean(np.asarray(actual) != np.asarray(expected)) < 0.01


def test_floats_are_blurred_but_other_steps_run_as_they_are():
    image = held(picture(40, 67), "PIL")
    steps = v1.Compose([v1.ToTensor(), v1.GaussianBlur(5, (1, 1)), v1.RandomSolarize(0.4, 1)])
    assert dalilite.compile(steps).foreign_steps == steps.transforms[2:]
    steps.transforms.pop()
    assert_same(dalilite.compile(steps)(image), steps(image))


@both_holders
def test_rgb(holder):
    image = held(picture(9, 20, 1), holder)
    assert_same(compiled_for(v2.RGB(), image)(image), v2.RGB()(image))


@pytest.mark.parametrize(
    "step",
    [
        v1.ColorJitter((1.6, 1.6), (0.5, 0.5), (1.7, 1.7), (0.2, 0.2)),
        v2.RandomPhotometricDistort((1.6, 1.6), (0.5, 0.5), (1.7, 1.7), (0.2, 0.2), p=0.9),
        v2.RandomChannelPermutation(),
        v1.RandomGrayscale(0.2),
        v2.RandomSolarize(100, 0.8),
    ],
)
def test_orders_and_chances(step):
    if isinstance(step, v2.RandomPhotometricDistort):  # Its rarest outcomes would need more draws.
        assert_same_distribution(step, held(noise((2, 2, 3)), "PIL"), np.ravel)
    else:
        assert_same_outcomes(step, held(noise((4, 5, 3)), "PIL"), 600)


@pytest.mark.parametrize("step", [v2.ColorJitter(0.4, 0.5, 0.6, 0.1), v1.GaussianBlur(3)])
def test_amounts_are_drawn_alike(step):
    assert_same_distribution(step, held(noise((2, 2, 3)), "PIL"), np.ravel)


def erased(tensor):
    """The count, place and spread of what is not 9 any more; and how two neighbours compare."""
    changed = tensor.numpy() != 9
    rows, columns = np.nonzero(changed[0])
    if not len(rows):
        return [0] * 8
    values = tensor.numpy()[:, rows, columns]
    first, last = values[:, 0], values[:, -1]
    spreads = values.std(), first[0], first[0] - first[1], first[0] - last[0]
    return len(rows), rows.min(), columns.max(), np.ptp(rows), *spreads


@pytest.mark.parametrize(
    "step",
    [
        v1.RandomErasing(0.7, value="random"),
        v2.RandomErasing(0.7, value="random"),
        RandomErasing(0.7, mode="pixel", device="cpu"),
        RandomErasing(0.8, mode="rand", max_count=3, device="cpu"),
        RandomErasing(1, 0.1, 0.6, 0.5, 1, mode="const", min_count=2, device="cpu"),
    ],
)
def test_erasing(step):
    image = held(np.full((20, 31, 3), 9, np.uint8), "tensor")
    assert_same_distribution(v2.Compose([v2.ToDtype(torch.float32), step]), image, erased, 800)
