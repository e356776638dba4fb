"""Numbered samples for both loaders, on however many ranks there are."""

import contextlib
import itertools
import os
from unittest import mock

import numpy as np
import torch
from torch import distributed
from torchvision import transforms

from dalilite import fn, pipeline_def
from dalilite.plugin.pytorch import DataLoader, Loader
from tests.peers.batches import assert_same
from tests.peers.known import cifar

RANKS = int(os.environ.get("WORLD_SIZE", "1"))
BATCH_SIZE = 4
COUNT = 17 if RANKS == 2 else 10
"""Three steps, with a short last one. Of two ranks, one holds a sample back for it."""
STEPS = 3
EVERY_SAMPLE = list(range(COUNT))


def images():
    """A dataset that our DataLoader knows. Its labels number the samples."""
    return cifar(transforms.ToTensor(), COUNT)


def loader(*, shuffles=False, seed=None, drop_last=False, batch_size=BATCH_SIZE):
    """Batches in which ``labels`` number the samples, and each of ``pixels`` is that number."""
    samples = [(np.full((3, 2, 2), number, np.float32), number) for number in range(COUNT)]

    @pipeline_def(batch_size=batch_size, num_threads=1, seed=seed)
    def numbered():
        pixels, labels = fn.readers.dataset(samples, random_shuffle=shuffles)
        return {"pixels": pixels, "labels": labels}

    return Loader(numbered(), shard=True, drop_last=drop_last)


def as_dict(batch):
    return batch if isinstance(batch, dict) else dict(zip(["pixels", "labels"], batch, strict=True))


class Regression(torch.nn.Module):
    """Notes the labels of each batch that it trains on, in `seen`."""

    def __init__(self):
        super().__init__()
        self.weights = torch.nn.Parameter(torch.full([3], 0.1))
        self.seen = []

    def forward(self, pixels, labels):
        if self.training:
            self.seen.append(labels.tolist())
        logits = pixels.mean([2, 3]) @ self.weights
        return {"loss": (logits - labels).square().mean(), "logits": logits}


def on_all_ranks(batches):
    """The sorted numbers in all ranks' batches."""
    each_ranks = [batches] * RANKS
    if RANKS > 1:
        distributed.all_gather_object(each_ranks, batches)
    return sorted(int(number) for batch in itertools.chain(*each_ranks) for number in batch)


def assert_as_with_pytorchs_loader(run):
    """`run` takes a DataLoader class. With ours, torchvision's own transform must not be needed."""
    results = []
    without_torchvision = mock.patch.object(transforms.functional, "to_tensor", None)
    for kind, context in [
        (DataLoader, without_torchvision),
        (torch.utils.data.DataLoader, contextlib.nullcontext()),
    ]:
        torch.manual_seed(0)
        with context:
            results.append(run(kind))
    assert_same(*results, atol=1e-5)
