"""Train one small network on digits twice: fed by a pipeline, and by PyTorch's DataLoader."""

import argparse
import tempfile
from collections.abc import Iterable
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

from dalilite.plugin.pytorch import Loader
from examples.digits import BATCH_SIZE, MEAN, STD, digits, write_digits

Batches = Iterable[tuple[torch.Tensor, torch.Tensor]]


def ours(root: Path, training: bool) -> Batches:
    return Loader(digits(root, training))


def theirs(root: Path, training: bool) -> Batches:
    shift = v2.RandomCrop(8, padding=int(training))
    steps = [
        v2.Grayscale(),
        v2.PILToTensor(),
        shift,
        v2.ToDtype(torch.float32),
        v2.Normalize([MEAN], [STD]),
    ]
    return DataLoader(ImageFolder(root, v2.Compose(steps)), BATCH_SIZE, shuffle=training)


def train(training: Batches, testing: Batches, epochs: int) -> float:
    """The accuracy on `testing`."""
    torch.manual_seed(0)
    convolutions = nn.Conv2d(1, 16, 3, padding=1), nn.ReLU(), nn.Conv2d(16, 32, 3, 2, 1), nn.ReLU()
    model = nn.Sequential(*convolutions, nn.Flatten(), nn.Linear(512, 10))
    optimizer = torch.optim.Adam(model.parameters(), 1e-2)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs)
    for _ in range(epochs):
        for images, labels in training:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()
        schedule.step()
    right = [model(images).argmax(1) == labels for images, labels in testing]
    return torch.cat(right).float().mean().item()


def compare(epochs: int) -> list[float]:
    """The accuracy with a pipeline, and with a DataLoader."""
    with tempfile.TemporaryDirectory() as folder:
        training, testing = write_digits(Path(folder))
        return [
            train(load(training, True), load(testing, False), epochs) for load in (ours, theirs)
        ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=10)
    with_pipeline, with_loader = compare(parser.parse_args().epochs)
    print(f"Accuracy: {with_pipeline:.1%} with dalilite, {with_loader:.1%} with a DataLoader")
