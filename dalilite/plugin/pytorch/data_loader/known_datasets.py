"""The datasets whose images and targets can be read without calling them.

A dataset is known by the function that is its ``__getitem__``, so a subclass is known only if it
inherits that. Its attributes are read anew for each batch, since users change them.
"""

import bisect
import operator
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from dalilite._engine.batches.arrays import Array

Images = Sequence[Any] | Array
"""The paths of files, or CHW uint8 pixels."""

_SUBSET = "torch.utils.data.dataset.Subset.__getitem__"
_SUBSETS_BATCHES = "torch.utils.data.dataset.Subset.__getitems__"
_CONCATENATION = "torch.utils.data.dataset.ConcatDataset.__getitem__"
_PILLOW_LOADERS = {
    "torchvision.datasets.folder.default_loader",
    "torchvision.datasets.folder.pil_loader",
}
_TIMMS_FOLDER = "timm.data.readers.reader_image_folder.ReaderImageFolder.__getitem__"


class Kind(NamedTuple):
    """One class of datasets, whose items are ``transform(image), target_transform(target)``.

    Attributes:
        channels: How many its pixels have, or None if it has files.
        is_usual: Whether a dataset's options and data are what `read` expects.
        read: From a dataset and some indices, the images and the targets before any transform.
    """

    channels: int | None
    is_usual: Callable[[Any], bool]
    read: Callable[[Any, list[int]], tuple[Images, list[Any]]]


def origin_of(function: Any) -> str:
    """Where a function was written. A wrapper may borrow a function's name, but not its code."""
    if not hasattr(function, "__code__"):
        return ""
    return f"{function.__globals__.get('__name__')}.{function.__code__.co_qualname}"


def _getter_of(dataset: Any) -> str:
    """The name of a dataset's ``__getitem__``, unless a loader would call something else."""
    fetches_batches = getattr(dataset, "__getitems__", None)
    if fetches_batches and origin_of(fetches_batches) != _SUBSETS_BATCHES:
        return ""
    return origin_of(getattr(type(dataset), "__getitem__", None))


def _files(samples: Sequence[Any], indices: list[int]) -> tuple[Images, list[Any]]:
    pairs = [samples[index] for index in indices]
    return [path for path, _ in pairs], [target for _, target in pairs]


def _opens_with_pillow(folder: Any) -> bool:
    backend = sys.modules["torchvision"].get_image_backend()
    return origin_of(folder.loader) in _PILLOW_LOADERS and backend == "PIL"


def _is_timms_rgb_folder(dataset: Any) -> bool:
    return (
        _getter_of(dataset.reader) == _TIMMS_FOLDER
        and not dataset.load_bytes
        and getattr(dataset, "input_img_mode", None) == "RGB"
        and getattr(dataset, "additional_features", None) is None
    )


def _has_rgb_pixels(cifar: Any) -> bool:
    data = cifar.data
    return type(data) is np.ndarray and data.dtype == np.uint8 and data.shape[3:] == (3,)


def _read_cifar(cifar: Any, indices: list[int]) -> tuple[Images, list[Any]]:
    planes = cifar.data.transpose(0, 3, 1, 2)  # That is how torchvision's array lies in memory.
    targets = cifar.targets
    return planes[indices], [targets[index] for index in indices]


def _has_grey_pixels(mnist: Any) -> bool:
    data = mnist.data
    return type(data) is torch.Tensor and data.dtype == torch.uint8 and data.ndim == 3


def _read_mnist(mnist: Any, indices: list[int]) -> tuple[Images, list[Any]]:
    targets = mnist.targets.numpy() if torch.is_tensor(mnist.targets) else mnist.targets
    return mnist.data.numpy()[indices, None], [int(targets[index]) for index in indices]


_KINDS = {
    "torchvision.datasets.folder.DatasetFolder.__getitem__": Kind(
        None, _opens_with_pillow, lambda folder, indices: _files(folder.samples, indices)
    ),
    "timm.data.dataset.ImageDataset.__getitem__": Kind(
        None, _is_timms_rgb_folder, lambda dataset, indices: _files(dataset.reader.samples, indices)
    ),
    "torchvision.datasets.cifar.CIFAR10.__getitem__": Kind(3, _has_rgb_pixels, _read_cifar),
    "torchvision.datasets.mnist.MNIST.__getitem__": Kind(1, _has_grey_pixels, _read_mnist),
}


def kind_of(leaf: Any) -> Kind | None:
    """None for a dataset that is not known."""
    kind = _KINDS.get(_getter_of(leaf))
    return kind if kind and kind.is_usual(leaf) else None


def leaves_of(dataset: Any) -> Iterator[Any]:
    """The datasets that hold the samples, inside any subsets and concatenations."""
    getter = _getter_of(dataset)
    if getter == _SUBSET:
        yield from leaves_of(dataset.dataset)
    elif getter == _CONCATENATION:
        for member in dataset.datasets:
            yield from leaves_of(member)
    else:
        yield dataset


def is_known(dataset: Any) -> bool:
    """Whether all leaves of a dataset are known."""
    return all(map(kind_of, leaves_of(dataset)))


def has_files(dataset: Any) -> bool:
    """Whether a known dataset reads any files, and has not only small images in memory."""
    return any(kind and kind.channels is None for kind in map(kind_of, leaves_of(dataset)))


class Part(NamedTuple):
    """Some `rows` of a batch, and their `indices` in one leaf."""

    leaf: Any
    rows: Sequence[int]
    indices: list[int]


def parts_of(dataset: Any, rows: Sequence[int], indices: Sequence[Any]) -> Iterator[Part]:
    """Which leaves hold some samples of a dataset."""
    getter = _getter_of(dataset)
    if getter == _SUBSET:
        chosen = dataset.indices
        yield from parts_of(dataset.dataset, rows, [chosen[index] for index in indices])
    elif getter == _CONCATENATION:
        for member, member_rows, member_indices in _by_member(dataset, rows, indices):
            yield from parts_of(member, member_rows, member_indices)
    else:
        yield Part(dataset, rows, list(map(operator.index, indices)))


def _by_member(concatenation: Any, rows: Sequence[int], indices: Sequence[Any]) -> list[Part]:
    ends = concatenation.cumulative_sizes
    all_indices = range(ends[-1])
    found: dict[int, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for row, given in zip(rows, indices, strict=True):
        index = all_indices[given]  # This counts a negative one from the end, or raises.
        number = bisect.bisect_right(ends, index)
        member_rows, member_indices = found[number]
        member_rows.append(row)
        member_indices.append(index - ends[number - 1] if number else index)
    return [Part(concatenation.datasets[number], *lists) for number, lists in found.items()]
