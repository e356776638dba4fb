"""`experimental.torchvision`, beside torchvision and DALI's package of that name."""

import numpy as np
import nvidia.dali.experimental.torchvision as dalis
import nvidia.dali.experimental.torchvision.v2.functional as dalis_functional
import pytest
import torch
from PIL import Image
from torchvision.transforms import v2

import dalilite.experimental.torchvision as ours
from dalilite.experimental.torchvision.v2 import functional
from tests.helpers.support import picture

IMAGE = Image.fromarray(picture(20, 26))
TENSOR = v2.functional.pil_to_tensor(IMAGE).contiguous()
BATCH = torch.stack([TENSOR, 255 - TENSOR])


def assert_same(actual, expected, steps=0):
    assert type(actual) is type(expected)
    pairs = zip(actual, expected, strict=True) if type(actual) is list else [(actual, expected)]
    for first, second in pairs:
        assert np.asarray(first).dtype == np.asarray(second).dtype
        np.testing.assert_allclose(np.asarray(first, float), np.asarray(second, float), 1e-5, steps)


def test_all_of_dalis_names_are_here():
    assert set(ours.__all__) == set(dalis.__all__)
    assert set(functional.__all__) == set(dalis_functional.__all__)


@pytest.mark.parametrize("image", [IMAGE, TENSOR, BATCH], ids=["pil", "tensor", "batch"])
@pytest.mark.parametrize(
    "steps",
    [
        lambda t: [t.CenterCrop(9, "cpu"), t.RandomHorizontalFlip(1.0), t.Pad(2, device="cpu")],
        lambda t: [t.RandomApply([t.RandomVerticalFlip(1.0)], p=1.0), t.ToPureTensor()],
        lambda t: [t.Normalize([1.0, 2, 3], [4.0, 5, 6]), t.PILToTensor()],
        lambda t: [t.ToPILImage()],
    ],
)
def test_the_types_and_values_are_dalis(steps, image, monkeypatch):
    monkeypatch.setattr(torch.cuda, "current_stream", lambda: None)  # DALI asks, even on the CPU.
    assert_same(*(library.Compose(steps(library))(image) for library in (ours, dalis)), 1e-4)


def test_the_steps_are_compiled_and_give_torchvisions_values():
    def steps(t):
        return [t.Resize(16, t.InterpolationMode.BICUBIC), t.CenterCrop(12), t.PILToTensor()]

    transform = ours.Compose(steps(ours), batch_size=4, num_threads=2)
    assert "runs as it is" not in repr(transform)
    assert_same(transform(IMAGE), v2.Compose(steps(v2))(IMAGE), steps=1)


def test_each_image_of_a_batch_has_its_own_chances():
    torch.manual_seed(0)
    flipped = ours.Compose([ours.RandomHorizontalFlip()])(TENSOR.expand(20, -1, -1, -1))
    assert 0 < sum(image.equal(TENSOR) for image in flipped) < 20


def test_what_cannot_be_honoured_is_refused():
    with pytest.raises(NotImplementedError, match="manual_seed"):
        ours.GaussianBlur(3, seed=1)
    with pytest.raises(NotImplementedError, match="manual_seed"):
        ours.Compose([], seed=1)
    with pytest.raises(TypeError, match="compile takes any"):
        ours.Compose([v2.Identity()])


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("crop", (1, 2, 30, 4, "cpu")),
        ("center_crop", (8,)),
        ("pad", ([1, 2],)),
        ("horizontal_flip", ()),
        ("normalize", ([1.0, 2, 3], [4.0, 5, 6])),
        ("gaussian_blur", (3, 1.0)),
        ("get_image_size", ()),
    ],
)
def test_the_functions_give_dalis_results(name, arguments):
    results = (getattr(one, name)(TENSOR, *arguments) for one in (functional, dalis_functional))
    assert_same(*results, steps=1 if name == "gaussian_blur" else 1e-4)
