"""Comparing our DataLoader's batches with PyTorch's, and datasets that spawned workers can load."""

import dataclasses
import os
import random
import time
from collections.abc import Mapping

import numpy as np
import torch
from torch.utils.data import IterableDataset, get_worker_info

from dalilite.plugin.pytorch import DataLoader


def assert_same(actual, expected, atol=0):
    """The same types, nesting, dtypes and values."""
    assert type(actual) is type(expected)
    if isinstance(expected, torch.Tensor):
        torch.testing.assert_close(actual, expected, rtol=0, atol=atol)
        assert actual.requires_grad == expected.requires_grad
        assert_same(vars(actual), vars(expected))
    elif isinstance(expected, np.ndarray):
        np.testing.assert_array_equal(actual, expected, strict=True)
        assert actual.flags.writeable == expected.flags.writeable
    elif dataclasses.is_dataclass(expected):
        assert_same(vars(actual), vars(expected), atol)
    elif isinstance(expected, Mapping):
        assert list(actual) == list(expected)
        assert_same(list(actual.values()), list(expected.values()), atol)
    elif isinstance(expected, list | tuple):
        assert len(actual) == len(expected)
        for ours, theirs in zip(actual, expected, strict=True):
            assert_same(ours, theirs, atol)
    else:
        assert actual == expected


def outcomes(loader):
    """An epoch's batches, with its type in the place of each error."""
    batches, results = iter(loader), []
    while True:
        try:
            results.append(next(batches))
        except StopIteration:
            return results
        except Exception as error:
            results.append(type(error))


def from_both(dataset, epochs=2, **options):
    """From each loader: its length, some epochs, and what the global generator gives afterwards."""
    results = []
    for kind in DataLoader, torch.utils.data.DataLoader:
        torch.manual_seed(5)
        if "generator" in options:
            options["generator"].manual_seed(6)
        loader = kind(dataset, **options)
        length = None if isinstance(dataset, IterableDataset) else len(loader)
        results.append([length, [outcomes(loader) for _ in range(epochs)], torch.rand(1)])
    return results


class Made:
    """Item `index` is ``make(index)``."""

    def __init__(self, make, length=11):
        self.make, self.length = make, length

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.make(index)


class Stream(IterableDataset):
    """Each worker has a share of another length."""

    def __iter__(self):
        worker = get_worker_info().id if get_worker_info() else 0
        return map(image_and_label, range(100 * worker, 100 * worker + 4 + 5 * worker))


def image_and_label(index):
    return torch.full((3, 80, 80), float(index)), index


def drawn(index):
    """All that a worker's seeds and identity decide."""
    info = get_worker_info()
    facts = info.id, info.num_workers, info.seed, len(info.dataset), os.environ.get("GREETING", "")
    return index, torch.rand(20_000), random.random(), np.random.rand(), facts  # noqa: NPY002


def greet(worker):
    os.environ["GREETING"] = f"hello {worker}"


def stuck_from_8(index):
    time.sleep(2 * (index >= 8))
    return image_and_label(index)
