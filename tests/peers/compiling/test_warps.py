"""Compiled rotations, affine and perspective warps against torchvision's."""

from unittest import mock

import numpy as np
import pytest
import torch
from torchvision import transforms as v1
from torchvision.transforms import InterpolationMode, v2

import dalilite
from dalilite import fn
from tests.helpers.support import noise

from .comparing import (
    assert_same,
    assert_same_distribution,
    assert_same_outcomes,
    compiled_for,
    coordinates,
    held,
)

NEAREST, BILINEAR, BICUBIC = (InterpolationMode[one] for one in ("NEAREST", "BILINEAR", "BICUBIC"))
both_versions = pytest.mark.parametrize("T", [v1, v2])
all_filters = pytest.mark.parametrize(
    ("holder", "kind"),
    [
        ("PIL", NEAREST),
        ("PIL", BILINEAR),
        ("PIL", BICUBIC),
        ("tensor", NEAREST),
        ("tensor", BILINEAR),
    ],
)

FIXED = {
    "turn": lambda T, kind: T.RandomRotation((-33.3, -33.3), kind, fill=(9, 200, 77)),
    "expanded": lambda T, kind: T.RandomRotation((200, 200), kind, expand=True, fill=100),
    "off centre": lambda T, kind: T.RandomRotation((45, 45), kind, expand=True, center=(7, 20)),
    "right angle": lambda T, kind: T.RandomRotation((90, 90), kind),
    "transposed": lambda T, kind: T.RandomRotation((-90, -90), kind, expand=True),
    "scale": lambda T, kind: T.RandomAffine(0, scale=(1.25, 1.25), interpolation=kind),
    "affine": lambda T, kind: T.RandomAffine(
        (12, 12), None, (0.7, 0.7), (10, 10, -25, -25), kind, fill=50, center=(30, 4)
    ),
}


@both_versions
@all_filters
@pytest.mark.parametrize("name", FIXED)
def test_fixed_warps(name, holder, kind, T):
    step = FIXED[name](T, kind)
    images = [held(noise((*size, 3)), holder) for size in [(97, 131), (64, 64), (33, 50), (1, 1)]]
    fast = compiled_for(step, images[0])
    for image in images:
        assert_same(fast(image), step(image), levels=kind is not NEAREST)


@all_filters
def test_perspective(holder, kind):
    """On so small an image, each corner has two places to go."""
    step = v2.RandomPerspective(0.2, 1, kind, fill=90)
    assert_same_outcomes(step, held(noise((5, 13, 3)), holder), 200, levels=kind is not NEAREST)


def test_grey_and_float_images():
    step = v2.RandomRotation((17, 17), BILINEAR, fill=1)
    image = held(noise((33, 50, 1)), "PIL")
    assert_same(compiled_for(step, image)(image), step(image), levels=1)
    steps = v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32, scale=True), step])
    assert_same(compiled_for(steps, image)(image), steps(image), levels=1e-4)


def test_a_fused_grid_follows_a_blas_that_fuses():
    def fused_bmm(points, matrix):
        x_terms = points[..., :1] * matrix[:, :1]
        return (x_terms + points[..., 1:2].double() * matrix[:, 1:2]).float() + matrix[:, 2:]

    pixels, shear = noise((97, 131, 3)), 0.2
    with mock.patch.object(torch.Tensor, "bmm", fused_bmm):
        degrees = np.degrees(np.arctan([shear, 0])).tolist()
        expected = v2.functional.affine(
            held(pixels, "tensor"), 0, [0, 0], 1, degrees, center=[0, 0]
        )
    options = {"coefficients": [1, shear, 0, 0, 1, 0], "as_torchvision": True}
    fused, plain = (fn.pillow.transform(pixels, fused_grid=one, **options) for one in (True, False))
    assert_same(held(fused, "tensor"), expected)
    assert (fused != plain).any()


def sources(image):
    """Which pixels of `coordinates` some pixels near the middle show."""
    return np.asarray(image)[[30, 30, 50], [40, 60, 60], :2]


@pytest.mark.parametrize(
    "step",
    [
        v1.RandomRotation((-20, 70)),
        v2.RandomAffine(10, (0.1, 0.2), (0.8, 1.3), (-5, 20, -15, 0)),
        v1.RandomAffine(0, (0.02, 0), shear=20),
        v1.RandomPerspective(0.6, 0.7, NEAREST),
    ],
)
def test_parameters_are_drawn_alike(step):
    assert_same_distribution(step, coordinates(81, 100), sources, 1000)


def test_what_torchvision_refuses_is_left_to_it():
    fast = dalilite.compile(v2.RandomRotation(10, BICUBIC))
    with pytest.raises(ValueError, match="'bicubic' is unsupported"):
        fast(held(noise((9, 9, 3)), "tensor"))
