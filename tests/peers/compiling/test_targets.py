"""Masks and boxes follow the image as they do under torchvision's v2."""

import numpy as np
import pytest
import torch
from scipy import stats
from torchvision import tv_tensors
from torchvision.transforms import v2

import dalilite
from tests.helpers.support import noise
from tests.peers.compiling.comparing import (
    FILES,
    assert_same,
    coordinates,
    corners_of,
    opened,
    seed_all,
)

BOXES = [[3, 5, 40, 60], [50.5, 2.25, 130, 20], [100, 80, 101, 96], [-4, 10, 20, 120], [0, 0, 0, 0]]


def target_of(size, boxes=BOXES, mask_type="uint8", box_type=torch.float32, kind="XYXY"):
    corners = torch.tensor(boxes).reshape(-1, 4).to(box_type)
    corners = tv_tensors.BoundingBoxes(corners, format="XYXY", canvas_size=size)
    return {
        "boxes": v2.ConvertBoundingBoxFormat(kind)(corners),
        "masks": tv_tensors.Mask((noise((len(boxes), *size)) % 3).astype(mask_type)),
        "map": tv_tensors.Mask(noise(size).astype(mask_type)),
        "labels": torch.arange(len(boxes)),
        "id": 7,
    }


def compiled_with_targets(transform, monkeypatch):
    """A compiled transform whose original steps can no longer run."""
    fast = dalilite.compile(transform)

    def call(*inputs):
        with monkeypatch.context() as patch:
            patch.setattr(torch.nn.Module, "__call__", None)
            return fast(*inputs)

    return call


def assert_same_targets(actual, expected):
    assert list(actual) == list(expected)
    for name, values in expected.items():
        assert_same(actual[name], values, levels=1e-4 if name == "boxes" else 0)
        for attribute in "canvas_size", "format":
            assert getattr(actual[name], attribute, None) == getattr(values, attribute, None)


FIXED = {
    "resize": [v2.Resize(50)],
    "exact": [v2.Resize((200, 31), v2.InterpolationMode.NEAREST_EXACT)],
    "centre": [v2.CenterCrop((120, 61))],
    "pad": [v2.Pad((1, 2, 3, 4), fill={tv_tensors.Mask: 1, "others": 9})],
    "flips": [v2.RandomHorizontalFlip(1), v2.RandomVerticalFlip(1), v2.RandomHorizontalFlip(0)],
    "resized crop": [v2.RandomResizedCrop(40, scale=(2, 3), ratio=(1, 1))],
    "jitter": [v2.ScaleJitter((300, 100), (0.75, 0.75))],
    "shortest": [v2.RandomShortestSize([200], 250), v2.RandomResize(30, 31)],
    "turn": [v2.RandomRotation((33, 33), fill={tv_tensors.Mask: 1, "others": 9})],
    "affine": [v2.RandomAffine((-8, -8), None, (1.3, 1.3), (11, 11), center=(20, 70))],
    "clamp": [v2.ClampBoundingBoxes()],
    "sanitize": [v2.SanitizeBoundingBoxes(), v2.CenterCrop(70), v2.SanitizeBoundingBoxes(2, 30)],
    "types": [
        *(v2.ToImage(), v2.SanitizeBoundingBoxes(), v2.ConvertBoundingBoxFormat("XYWH")),
        v2.ToDtype(
            {tv_tensors.Image: torch.float32, tv_tensors.Mask: torch.int64, "others": None}, True
        ),
        v2.ToPureTensor(),
    ],
}


@pytest.mark.parametrize("name", FIXED)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"boxes": []},
        {"mask_type": "int64", "box_type": torch.int64},
        {"mask_type": "bool", "kind": "CXCYWH"},
        {"kind": "XYWH", "boxes": BOXES * 9},
    ],
)
def test_fixed_steps(name, options, monkeypatch):
    transform, image = v2.Compose(FIXED[name]), opened(FILES[0])
    target = target_of(image.size[::-1], **options)
    expected = transform(image, target)
    actual = compiled_with_targets(transform, monkeypatch)(FILES[0], target)
    assert_same(actual[0], expected[0])
    assert_same_targets(actual[1], expected[1])
    assert_same_targets(target, target_of(image.size[::-1], **options))


@pytest.mark.parametrize(
    "steps",
    [
        [v2.ToPureTensor(), v2.Resize(20)],
        [
            v2.ToDtype({tv_tensors.Mask: torch.int64, "others": None}),
            v2.Pad(1, {tv_tensors.Mask: -1, "others": 0}),
        ],
        [v2.RandomRotation((30, 30), expand=True), v2.Resize(20)],
        [v2.ElasticTransform(alpha=0.0), v2.Resize(20)],
    ],
)
def test_steps_after_a_change_of_type_or_a_foreign_step(steps):
    transform, image = v2.Compose(steps), opened(FILES[0])
    target = target_of(image.size[::-1])
    assert_same_targets(dalilite.compile(transform)(image, target)[1], transform(image, target)[1])


def test_targets_follow_a_perspective(monkeypatch):
    """Its corners have few places to go here, so the original soon draws the same."""
    transform, image = v2.RandomPerspective(0.2, 1, 0), coordinates(9, 15)
    target = target_of((9, 15), [[1, 2, 9, 5], [-3, 1, 14.5, 9]])
    seed_all()
    outcomes = [transform(image, target) for _ in range(200)]
    fast = compiled_with_targets(transform, monkeypatch)
    for _ in range(8):
        actual = fast(image, target)
        expected = min(outcomes, key=lambda one: (one[1]["boxes"] - actual[1]["boxes"]).abs().max())
        assert_same(actual[0], expected[0])
        assert_same_targets(actual[1], expected[1])


def test_key_points_make_the_steps_run_as_they_are():
    points = tv_tensors.KeyPoints([[3.0, 4.0]], canvas_size=(97, 131))
    transform = v2.Resize(20)
    assert_same(
        dalilite.compile(transform)(FILES[0], points)[1], transform(opened(FILES[0]), points)[1]
    )


@pytest.mark.parametrize(
    "steps",
    [
        [v2.RandomIoUCrop()],
        [
            v2.RandomZoomOut(),
            v2.RandomIoUCrop(),
            v2.RandomHorizontalFlip(),
            v2.SanitizeBoundingBoxes(),
        ],
        [v2.CenterCrop(70), v2.SanitizeBoundingBoxes(), v2.RandomIoUCrop(sampler_options=[0.2, 1])],
        [v2.ScaleJitter((90, 120), interpolation=0), v2.RandomCrop(80, pad_if_needed=True)],
    ],
)
def test_random_steps_have_torchvisions_distributions(steps, monkeypatch):
    transform, image = v2.Compose(steps), coordinates(97, 131)
    target = target_of((97, 131))
    target["map"] = tv_tensors.Mask(np.array(image)[..., 1])

    def measures(way):
        torch.manual_seed(0)
        for _ in range(600):
            result, followed = way(image, target)
            boxes = followed["boxes"]
            assert boxes.canvas_size == followed["masks"].shape[1:] == result.size[::-1]
            assert len(boxes) == len(followed["masks"]) == len(followed["labels"])
            totals = *boxes.sum(0), followed["labels"].sum(), followed["map"].sum()
            yield *corners_of(result), *totals

    tables = (
        np.array(list(measures(way)))
        for way in (compiled_with_targets(transform, monkeypatch), transform)
    )
    for actual, expected in zip(*(table.T for table in tables), strict=True):
        assert stats.ks_2samp(actual, expected, method="asymp").pvalue > 1e-3
