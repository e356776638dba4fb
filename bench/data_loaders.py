"""Time our DataLoader beside PyTorch's, with two workers, and print a Markdown table."""

import argparse
import functools
import gc
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import timm.data
import torch
from PIL import Image
from torch.utils.data import DataLoader as TorchLoader
from torchvision import io, transforms
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

import dalilite
from bench import torch_loaders
from bench.pipelines import MEAN, STD
from bench.timing import Step, race
from bench.torch_loaders import Endless
from dalilite.plugin.pytorch import DataLoader
from tests.peers.known import cifar, mnist

Race = tuple[int, float | None, dict[str, Step]]
"""The batch size, the goal, and the contenders, of which the first is compared with the best."""

_NORMALIZE = [
    transforms.ToTensor(),
    transforms.Normalize(np.divide(MEAN, 255).tolist(), np.divide(STD, 255).tolist()),
]
RECIPE = transforms.Compose(
    [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip(), *_NORMALIZE]
)
TIMM = timm.data.create_transform(
    224,
    is_training=True,
    interpolation="bicubic",
    auto_augment="rand-m9-mstd0.5-inc1",
    re_prob=0.25,
    re_mode="pixel",
)
LIKE_TIMM = v2.Compose(
    [
        v2.RandomResizedCrop(224, interpolation=v2.InterpolationMode.BICUBIC),
        v2.RandomHorizontalFlip(),
        v2.RandAugment(interpolation=v2.InterpolationMode.BILINEAR),
        *torch_loaders.TRAINING.transforms[2:],
        v2.RandomErasing(0.25, value="random", inplace=True),
    ]
)
"""The nearest to `TIMM` on tensors. It does more: timm leaves out half of its drawn operations."""


def _endless(kind: Any, dataset: Any, batch_size: int | None, **options: Any) -> Step:
    size = len(dataset.items) if isinstance(dataset, Endless) else len(dataset)
    order = itertools.cycle(np.random.default_rng(0).permutation(size).tolist())
    return iter(kind(dataset, batch_size, sampler=order, **{"num_workers": 2} | options)).__next__


def _both(dataset: Any, batch_size: int | None, **options: Any) -> dict[str, Step]:
    kinds = {"dalilite": DataLoader, "PyTorch": TorchLoader}
    return {name: _endless(kind, dataset, batch_size, **options) for name, kind in kinds.items()}


def _with_faster_decoder(root: Path, transform: Any) -> ImageFolder:
    return ImageFolder(root, transform, loader=functools.partial(io.decode_image, mode="RGB"))


def _folder(
    root: Path, transform: Any, on_tensors: Any, goal: float | None, **options: Any
) -> Race:
    faster = _endless(TorchLoader, _with_faster_decoder(root, on_tensors), 64, **options)
    steps = _both(ImageFolder(root, transform), 64, **options)
    return 64, goal, steps | {"PyTorch, decode_image": faster}


def _with_lambda(root: Path) -> Race:
    recipes = (RECIPE, torch_loaders.TRAINING)
    return _folder(root, *(v2.Compose([one, lambda x: x.clamp_(-2, 2)]) for one in recipes), None)


def _own_dataset(root: Path, kind: Any, goal: float) -> Race:
    files, compiled = sorted(map(str, root.glob("*/*"))), dalilite.compile(RECIPE)
    ours = Endless(files, lambda file: (compiled(file), 0))
    plain = Endless(files, lambda file: (RECIPE(Image.open(file).convert("RGB")), 0))
    steps = {
        "compiled": _endless(kind, ours, 64),
        "PyTorch": _endless(TorchLoader, plain, 64),
        "PyTorch, decode_image": torch_loaders.from_files(str(root), torch_loaders.TRAINING, 64),
    }
    return 64, goal, steps


def _epochs(dataset: Any, **options: Any) -> Race:
    """Whole epochs, so that starting and stopping count."""
    options = {"batch_size": 64, "shuffle": True, "num_workers": 2} | options

    def epoch(loader: Any) -> Step:
        return lambda: sum(1 for _ in loader)

    kinds = {"dalilite": DataLoader, "PyTorch": TorchLoader}
    steps = {name: epoch(kind(dataset, **options)) for name, kind in kinds.items()}
    return len(dataset), None, steps


def _small(dataset: Any, batch_size: int = 128, **options: Any) -> Race:
    return batch_size, None, _both(dataset, batch_size, **options)


def _other(make: Callable[[int], Any], batch_size: int | None = 32, **options: Any) -> Race:
    return batch_size or 1, 1, _both(Endless(range(1000), make), batch_size, **options)


_CIFAR = [transforms.RandomCrop(32, padding=4), transforms.RandomHorizontalFlip(), *_NORMALIZE]
_TINY, _LARGE = torch.ones(8), torch.ones(3, 224, 224)
CASES: dict[str, Callable[[Path], Race]] = {
    "folder": lambda root: _folder(root, RECIPE, torch_loaders.TRAINING, 4),
    "timm": lambda root: _folder(root, TIMM, LIKE_TIMM, 4),
    "own-dataset": lambda root: _own_dataset(root, DataLoader, 3),
    "own-dataset-in-pytorchs": lambda root: _own_dataset(root, TorchLoader, 1.7),
    "lambda": _with_lambda,
    "collate_fn": lambda root: _folder(
        root,
        RECIPE,
        torch_loaders.TRAINING,
        None,
        collate_fn=lambda b: torch.stack([x for x, _ in b]),
    ),
    "folder-no-workers": lambda root: _folder(
        root, RECIPE, torch_loaders.TRAINING, None, num_workers=0
    ),
    "short-epochs": lambda root: _epochs(ImageFolder(root, RECIPE)),
    "short-epochs-in-workers": lambda root: _epochs(ImageFolder(root, RECIPE), worker_init_fn=id),
    "cifar": lambda _: _small(cifar(transforms.Compose(_CIFAR), 5000)),
    "cifar-lambda": lambda _: _small(cifar(transforms.Compose([*_CIFAR, torch.abs_]), 5000)),
    "mnist-one-by-one": lambda _: _small(mnist(transforms.ToTensor(), 5000), 1, num_workers=0),
    "other-numbers": lambda _: _other(int, None),
    "other-text": lambda _: _other(lambda index: f"sample {index} " * 50),
    "other-tiny": lambda _: _other(lambda index: (_TINY, index)),
    "other-dicts": lambda _: _other(lambda index: {"a": _TINY, "b": [_TINY, index], "c": "text"}),
    "other-ragged": lambda _: _other(lambda index: torch.ones(100 + index, 80), collate_fn=list),
    "other-large": lambda _: _other(lambda index: (_LARGE + 1, index), 64),
    "other-busy": lambda _: _other(lambda index: sum(range(20_000))),
    "other-no-workers": lambda _: _other(lambda index: (_TINY, index), num_workers=0),
    "other-short-epochs": lambda _: _epochs([(_TINY, index) for index in range(128)]),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.data_loaders", description=__doc__)
    parser.add_argument("data", type=Path, help="holds imagenet/")
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)}; by default, all")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=1.0, help="of each turn")
    options = parser.parse_args()
    torch.set_num_threads(1)
    print("| Case | Samples a second | Ratio | Goal |\n|---|---|---|---|")
    for name in options.cases or CASES:
        batch_size, goal, steps = CASES[name](options.data / "imagenet")
        rates = race(steps, options.rounds, options.seconds)
        first, *others = rates.values()
        listed = "; ".join(f"{who} {rate * batch_size:,.0f}" for who, rate in rates.items())
        print(f"| {name} | {listed} | {first / max(others):.2f} | {goal or ''} |", flush=True)
        del steps
        gc.collect()


if __name__ == "__main__":
    main()
