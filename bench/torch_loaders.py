"""The same work through PyTorch's DataLoader, on uint8 tensors as torchvision recommends."""

import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset, default_collate
from torchvision import io
from torchvision.transforms import v2

from bench.pipelines import MEAN, STD
from bench.timing import Step

_NORMALIZE = [v2.ToDtype(torch.float32), v2.Normalize(MEAN, STD, inplace=True)]
_ERASE = v2.RandomErasing(1, scale=(1 / 16, 1 / 16), ratio=(1, 1))
TRAINING = v2.Compose([v2.RandomResizedCrop(224), v2.RandomHorizontalFlip(), *_NORMALIZE])
VALIDATION = v2.Compose([v2.Resize(256), v2.CenterCrop(224), *_NORMALIZE])
SMALL = v2.Compose([v2.RandomCrop(32, padding=4), _ERASE, v2.RandomHorizontalFlip(), *_NORMALIZE])


class Endless(Dataset):
    def __init__(self, items: Sequence[Any], prepare: Callable[[Any], Any]) -> None:
        self.items, self.prepare = items, prepare

    def __getitem__(self, index: int) -> Any:
        return self.prepare(self.items[index % len(self.items)])


def loader(dataset: Dataset, batch_size: int, collate: Any = default_collate) -> Step:
    torch.set_num_threads(1)
    batches = DataLoader(
        dataset, batch_size, sampler=itertools.count(), num_workers=2, collate_fn=collate
    )
    return iter(batches).__next__


def from_files(root: str, transform: Any, batch_size: int) -> Step:
    files = sorted(str(path) for path in Path(root).glob("*/*"))
    return loader(
        Endless(files, lambda file: (transform(io.decode_image(file, "RGB")), 0)), batch_size
    )


def _tensors(batches: Sequence[Any]) -> list[torch.Tensor]:
    return [torch.from_numpy(image).permute(2, 0, 1) for batch in batches for image in batch]


def small(batches: Sequence[Any]) -> Step:
    return loader(Endless(_tensors(batches), SMALL), len(batches[0]))


def ragged(batches: Sequence[Any]) -> Step:
    crop = v2.RandomCrop(224)

    def prepare(images: list[torch.Tensor]) -> torch.Tensor:
        height, width = (max(image.shape[axis] for image in images) for axis in (1, 2))
        margins = [[0, 0, width - image.shape[2], height - image.shape[1]] for image in images]
        padded = map(v2.functional.pad, images, margins)
        batch = torch.stack([_ERASE(crop(image)) for image in padded]).float()
        batch -= batch.mean((2, 3), keepdim=True)
        return batch.mul_(batch.square().mean((2, 3), keepdim=True).rsqrt())

    return loader(Endless(_tensors(batches), lambda image: image), len(batches[0]), prepare)
