"""What each rank of `test_two_ranks_train_over_gloo` runs."""

import copy
import itertools
import os
import sys
from pathlib import Path

import pytest
import torch
from torch import distributed

from dalilite import fn, pipeline_def
from dalilite.plugin.pytorch import Loader
from tests.helpers.support import encode, picture

FILES, BAD = [Path(sys.argv[1], f"{index}.jpg") for index in range(25)], [3, 17]


@pipeline_def(batch_size=4, num_threads=1, on_error="skip")
def pipeline():
    files, numbers = fn.readers.file(files=FILES, random_shuffle=True)
    images = fn.resize(fn.decoders.image_random_crop(files), size=[4, 4])
    return fn.crop_mirror_normalize(images, std=255.0), numbers


def train(model, batches):
    optimizer, seen = torch.optim.SGD(model.parameters(), 0.01), []
    for images, numbers in batches:
        optimizer.zero_grad()
        (model(images.flatten(1)) - numbers / 25).square().sum().backward()
        optimizer.step()
        seen += numbers.flatten().tolist()
    return seen


def gathered(value):
    values = [None, None]
    distributed.all_gather_object(values, value)
    return values


os.environ["GLOO_SOCKET_IFNAME"] = "lo"
distributed.init_process_group("gloo")
for index, file in enumerate(FILES if distributed.get_rank() == 0 else []):
    file.write_bytes(encode(picture(20, 30, seed=index))[: 99 if index in BAD else None])
distributed.barrier()

with pytest.raises(ValueError, match="shard=True"):
    Loader(pipeline())
assert len(Loader(pipeline(), shard=False)) == 7

model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(48, 1))
loader = Loader(pipeline(), shard=True)  # The ranks' seeds differ.
for _ in range(2):
    first, second = gathered(train(model, loader))
    assert sorted(first + second + BAD) == list(range(25))

batches = iter(loader)
train(model, itertools.islice(batches, 2))
position, weights = loader.state_dict(), copy.deepcopy(model.state_dict())
train(model, batches)
finished = model.module.weight.tolist()

model.load_state_dict(weights)
loader = Loader(pipeline(num_threads=2), shard=True)
loader.load_state_dict(position)
train(model, loader)
assert gathered(model.module.weight.tolist()) == [finished, finished]
print("agreed")
distributed.destroy_process_group()
