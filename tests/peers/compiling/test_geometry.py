"""Resizing, cropping, padding, flipping and normalizing, against torchvision and timm."""

import numpy as np
import pytest
import torch
from PIL import Image
from timm.data import create_transform
from timm.data import transforms as timm_steps
from torchvision import models
from torchvision import transforms as v1
from torchvision.transforms import InterpolationMode, v2

import dalilite
from tests.helpers.support import noise
from tests.peers.compiling.comparing import (
    FILES,
    MEAN,
    STD,
    assert_same,
    assert_same_distribution,
    coordinates,
    corners_of,
    opened,
    wholly_compiled,
)

pytestmark = pytest.mark.filterwarnings("ignore:The transform `ToTensor")
versions = pytest.mark.parametrize("T", [v1, v2], ids=["v1", "v2"])

EXACT = {
    "shorter": lambda T: T.Resize(40),
    "both": lambda T: T.Resize((30, 170)),
    "longest": lambda T: T.Resize(60, max_size=100),
    **{mode.name: lambda T, mode=mode: T.Resize(45, mode) for mode in InterpolationMode},
    "centre": lambda T: T.CenterCrop((32, 47)),
    "centre padded": lambda T: T.CenterCrop(100),
    "pad": lambda T: T.Pad((1, 2, 3, 4), fill=(9, 8, 7)),
    "pad crops": lambda T: T.Pad((-3, 2)),
    **{
        mode: lambda T, mode=mode: T.Pad((5, 70), padding_mode=mode)
        for mode in ["edge", "reflect", "symmetric"]
    },
    "flips": lambda T: T.Compose([T.RandomHorizontalFlip(1), T.RandomVerticalFlip(1)]),
    "no flip": lambda T: T.RandomHorizontalFlip(0),
    "no attempt fits": lambda T: T.RandomResizedCrop(20, scale=(2, 3)),
    "always": lambda T: T.RandomApply([T.Resize(20), T.Pad(1)], 1),
    "bytes": lambda T: T.PILToTensor(),
    "back": lambda T: T.Compose([T.PILToTensor(), T.CenterCrop(9), T.ToPILImage()]),
    "half": lambda T: T.Compose([T.PILToTensor(), T.ConvertImageDtype(torch.float16)]),
    "pad floats": lambda T: T.Compose([T.ToTensor(), T.Normalize([0.5], [2]), T.Pad(2, fill=3)]),
    "validation": lambda T: T.Compose(
        [T.Resize(64), T.CenterCrop(57), T.ToTensor(), T.Normalize(MEAN, STD)]
    ),
}


@versions
@pytest.mark.parametrize("name", EXACT)
def test_fixed_steps_give_pillows_bytes(T, name):
    transform = EXACT[name](T)
    fast = wholly_compiled(transform)
    for file in FILES:
        assert_same(fast(file), transform(opened(file)))


@pytest.mark.parametrize(
    "transform",
    [
        v2.Resize(None, max_size=70),
        v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32), v2.ToPureTensor()]),
        v2.Compose([v2.ToImage(), v2.ToDtype({"others": torch.float32}, True), v2.Identity()]),
        torch.nn.Sequential(v1.Resize(30), v1.CenterCrop(20)),
        models.ResNet50_Weights.DEFAULT.transforms(),
        models.segmentation.FCN_ResNet50_Weights.DEFAULT.transforms(resize_size=50),
        models.detection.SSD300_VGG16_Weights.DEFAULT.transforms(),
        create_transform(64, interpolation="bicubic"),
        create_transform((3, 40, 60), crop_border_pixels=3),
        create_transform(64, crop_mode="squash", use_prefetcher=True),
        create_transform(64, crop_mode="border"),
        create_transform(48, is_training=True, no_aug=True),
        timm_steps.CenterCropOrPad(120, padding_mode="reflect"),
    ],
    ids=lambda transform: type(transform).__name__,
)
def test_ready_made_transforms(transform):
    fast = wholly_compiled(transform)
    for file in FILES:
        assert_same(fast(file), transform(opened(file)))


@versions
@pytest.mark.parametrize("mode", ["bilinear", "bicubic", "nearest", "nearest-exact"])
@pytest.mark.parametrize("antialias", [True, False])
@pytest.mark.parametrize("is_interleaved", [True, False])
def test_tensors_resize_within_two_levels(T, mode, antialias, is_interleaved):
    planes = torch.from_numpy(noise((90, 61, 3))).permute(2, 0, 1)
    planes = planes if is_interleaved else planes.contiguous()
    transform = T.Resize((37, 80), InterpolationMode(mode), antialias=antialias)
    assert_same(dalilite.compile(transform)(planes), transform(planes), levels=2)


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
def test_pytorchs_nearest_neighbours_are_the_same(mode):
    for length in range(1, 120):
        row = np.arange(length, dtype=np.uint8).reshape(1, -1, 1)
        for size in 7, 42, 90, 224:
            planes = torch.from_numpy(row).reshape(1, 1, 1, -1)
            expected = torch.nn.functional.interpolate(planes, (1, size), mode=mode)
            actual = dalilite.fn.resize(row, size=[1, size], torch_filter=mode)
            np.testing.assert_array_equal(actual.ravel(), expected.ravel())


def test_floats_made_from_bytes_resize_within_two_levels():
    transform = v1.Compose([v1.ToTensor(), v1.Resize(50)])
    assert_same(wholly_compiled(transform)(FILES[0]), transform(opened(FILES[0])), levels=2 / 255)


RANDOM = {
    "resized crop": lambda T: T.RandomResizedCrop(200, interpolation=InterpolationMode.NEAREST),
    "often no fit": lambda T: T.RandomResizedCrop(200, (0.7, 1), (0.8, 1.2), Image.NEAREST),
    "crop": lambda T: T.RandomCrop((58, 30)),
    "padded crop": lambda T: T.RandomCrop((60, 90), padding=(4, 1), padding_mode="reflect"),
    "pad if needed": lambda T: T.RandomCrop((70, 20), 2, True, padding_mode="symmetric"),
    "flips": lambda T: T.Compose([T.RandomHorizontalFlip(0.3), T.RandomVerticalFlip(0.8)]),
    "apply": lambda T: T.RandomApply([T.CenterCrop(9)], 0.2),
    "choice": lambda T: T.RandomChoice([T.CenterCrop(side) for side in (5, 9, 20)], [1, 5, 2]),
    "order": lambda T: T.RandomOrder([T.CenterCrop(20), T.Pad(3), T.Resize(33, Image.NEAREST)]),
}


@versions
@pytest.mark.parametrize("name", RANDOM)
def test_random_steps_have_torchvisions_distributions(T, name):
    assert_same_distribution(RANDOM[name](T), coordinates(60, 90), corners_of)


@pytest.mark.parametrize(
    "transform",
    [
        timm_steps.RandomResizedCropAndInterpolation(100, interpolation="random"),
        timm_steps.RandomCropOrPad((70, 50), padding_mode="reflect"),
        timm_steps.ResizeKeepRatio(64, 0.3, "nearest", 0.5, (0.5, 1), True, 0.5, (0.5, 2)),
    ],
    ids=lambda transform: type(transform).__name__,
)
def test_random_steps_have_timms_distributions(transform):
    assert_same_distribution(transform, coordinates(60, 90), corners_of)


def erased_box(tensor):
    rows, columns = np.nonzero(np.asarray(tensor[2]) != 1)
    if not len(rows):
        return [-1] * 5
    return rows.min(), columns.min(), np.ptp(rows), np.ptp(columns), tensor[2].min()


@versions
def test_erasing_has_torchvisions_distribution(T):
    transform = T.Compose([T.ToTensor(), T.RandomErasing(0.7, (0.1, 0.9), value=(1, 2, -3))])
    assert_same_distribution(transform, coordinates(20, 50), erased_box)
