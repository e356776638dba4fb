"""Small datasets of the classes that our DataLoader knows."""

import numpy as np
import torch
from PIL import Image
from torchvision import datasets

from tests.helpers.support import noise, oriented, picture


def write_photos(root, count=11):
    """Class folders of JPEGs, among which are the kinds that need converting, and a PNG."""
    for index in range(count):
        image = Image.fromarray(picture(40 + 3 * index, 70 - index, seed=index))
        mode, suffix = {1: ("L", "jpg"), 2: ("CMYK", "jpg"), 3: ("RGBA", "png")}.get(
            index, ("RGB", "jpg")
        )
        path = root / f"class{3 * index // count}" / f"é {index:02}.{suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        image.convert(mode).save(path, exif=oriented(6 if index == 4 else 1))
    return root


def _without_files(kind, data, targets, transform=None, target_transform=None):
    dataset = kind.__new__(kind)
    datasets.VisionDataset.__init__(dataset, "", None, transform, target_transform)
    dataset.data, dataset.targets = data, targets
    return dataset


def cifar(transform, count=11, **options):
    planes = noise((count, 3, 32, 32))  # torchvision keeps a transposed view too.
    data = planes.transpose(0, 2, 3, 1)
    return _without_files(datasets.CIFAR100, data, list(range(count)), transform, **options)


def mnist(transform, count=11, **options):
    data = torch.from_numpy(noise((count, 28, 28), np.uint8))
    return _without_files(datasets.FashionMNIST, data, torch.arange(count), transform, **options)
