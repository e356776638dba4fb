"""Users' functions that are known by their bytecode."""

import io

import pytest
import torch
from PIL import Image
from torchvision import transforms
from torchvision.datasets import ImageFolder

import dalilite
from dalilite.plugin.pytorch import DataLoader
from tests.helpers.support import picture
from tests.peers.batches import assert_same, from_both
from tests.peers.known import write_photos


def to_rgb(photo):
    """A docstring moves the constants."""
    return photo.convert("RGB")


def around(step):
    return transforms.Compose([step, transforms.Resize([9, 12]), transforms.PILToTensor()])


@pytest.mark.parametrize(
    ("step", "is_compiled"),
    [
        (to_rgb, True),
        (transforms.Lambda(lambda x: x.convert("RGB") if x.mode != "RGB" else x), True),
        (lambda x: x.convert("L"), False),
        (lambda x: x.convert("RGB").rotate(90), False),
        (lambda x: x.convert("RGB") if x.mode == "RGB" else x, False),
    ],
)
def test_only_a_plain_conversion_to_rgb_is_compiled(step, is_compiled):
    original = around(step)
    fast = dalilite.compile(original)

    assert fast.foreign_steps == ([] if is_compiled else [step])
    for mode in "RGB", "L", "P", "RGBA":
        Image.fromarray(picture(20, 30)).convert(mode).save(file := io.BytesIO(), "PNG")
        assert torch.equal(fast(Image.open(file)), original(Image.open(file)))


def test_it_keeps_a_folder_on_threads(tmp_path):
    folder = ImageFolder(write_photos(tmp_path), around(lambda x: x.convert("RGB")))
    assert "1 thread" in str(DataLoader(folder, 4, num_workers=1))
    assert_same(*from_both(folder, batch_size=4, num_workers=1))
