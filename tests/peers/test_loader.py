"""`Loader` in a plain loop."""

import itertools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import distributed

from dalilite import fn, pipeline_def
from dalilite.plugin.pytorch import DALIGenericIterator, Loader
from tests.helpers.support import numbered_files


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return sorted(map(str, numbered_files(tmp_path_factory.mktemp("numbers"), 40).glob("*/*")))


def labels(files, batch_size, **options):
    def graph():
        return fn.readers.file(files=files, **options)[1]

    return pipeline_def(graph, batch_size=batch_size, num_threads=1, seed=1)()


def numbers(loader):
    return [batch.flatten().tolist() for (batch,) in loader]


def test_a_loader_hands_over_the_pipelines_own_memory(files, monkeypatch):
    pipe, taken = labels(files, 7), []
    take = pipe._built().take
    monkeypatch.setattr(
        pipe._built(), "take", lambda policy: taken.append(take(policy)) or taken[-1]
    )
    loader = Loader(pipe, device="cpu")
    (tensor,) = next(iter(loader))
    assert tensor.data_ptr() == np.asarray(taken[0][0]).ctypes.data
    assert (len(loader), len(loader.dataset), tensor.dtype) == (6, 40, torch.int32)
    assert next(iter(Loader(pipe, device="meta")))[0].device.type == "meta"


@pytest.mark.parametrize("done", [1, 3])
def test_set_epoch_picks_an_epoch_and_keeps_a_loaded_place(files, done):
    steady, picking, resuming = (
        Loader(labels(files[:7], 3, random_shuffle=True)) for _ in range(3)
    )
    epochs = [numbers(steady) for _ in range(4)]
    for number in 3, 0, 0, 2:
        picking.sampler.set_epoch(number)
        assert numbers(picking) == epochs[number]
    picking.set_epoch(1)
    list(itertools.islice(picking, done))
    resuming.load_state_dict(picking.state_dict())
    for number, expected in (1, epochs[1][done:]), (2, epochs[2]):
        resuming.set_epoch(number)
        assert numbers(resuming) == expected


def test_two_ranks_train_over_gloo(tmp_path):
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--standalone"]
    command += [
        "--local-addr=127.0.0.1",
        "--rdzv-endpoint=127.0.0.1:0",
        "-m",
        "tests.peers.two_ranks",
        tmp_path,
    ]
    done = subprocess.run(
        command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stderr[-4000:]
    assert done.stdout.count("agreed") == 2


@pytest.mark.parametrize(("count", "steps"), [(11, 3), (12, 4), (3, 1)])
def test_drop_last_gives_the_full_batches_of_each_epoch(files, count, steps):
    whole, dropping = (
        Loader(labels(files[:count], 3, random_shuffle=True), drop_last=drops)
        for drops in (False, True)
    )
    assert len(dropping) == steps
    for _ in range(3):
        assert numbers(dropping) == numbers(whole)[:steps]


def test_drop_last_resumes(files):
    first, second = (
        Loader(labels(files[:11], 3, random_shuffle=True), drop_last=True) for _ in range(2)
    )
    batches = iter(first)
    next(batches)
    second.load_state_dict(first.state_dict())
    assert [numbers(second), numbers(second)] == [numbers(batches), numbers(first)]


def test_drop_last_takes_sources_of_samples_but_not_of_batches():
    def from_source(source, batch):
        return pipeline_def(lambda: fn.external_source(source, batch=batch), batch_size=2)()

    loader = Loader(from_source(list(np.arange(5)[:, None]), batch=False), drop_last=True)
    assert len(loader) == 2
    assert numbers(loader) == numbers(loader) == [[0, 1], [2, 3]]
    with pytest.raises(ValueError, match="must drop its own"):
        Loader(from_source([np.arange(2)], batch=True), drop_last=True)


def test_drop_last_refuses_to_drop_everything(files):
    with pytest.raises(ValueError, match="leaves none"):
        list(Loader(labels(files[:2], 3), drop_last=True))


@pytest.mark.parametrize("kind", ["buckets", "mix"])
@pytest.mark.parametrize("ranks", [1, 3])
def test_buckets_and_mixes_have_their_length_on_every_rank(monkeypatch, kind, ranks):
    def graph():
        if kind == "buckets":
            lengths = np.arange(40) % 13 + 1
            return fn.readers.dataset(
                range(40), random_shuffle=True, bucket_by=lengths, max_padded=20
            )
        sources = (fn.readers.dataset(one) for one in (range(30), range(30, 40)))
        return fn.readers.mix(*sources, weights=[3, 1])

    epochs = [[], []]
    for rank in range(ranks):
        become_rank(monkeypatch, rank, ranks)
        loader = Loader(pipeline_def(graph, batch_size=6)(), shard=True)
        for seen in epochs:
            length, batches = len(loader), numbers(loader)
            assert length == len(batches)
            seen += itertools.chain(*batches)
    assert sorted(epochs[0]) == sorted(epochs[1]) == list(range(40))
    if kind == "buckets":
        with pytest.raises(ValueError, match="drop_last must be False"):
            Loader(loader.pipeline, shard=True, drop_last=True)


def test_named_outputs_come_as_a_dict_and_text_as_str():
    def graph():
        content = fn.readers.dataset(["é".encode(), b"", b"cat"])
        return {"caption": fn.decoders.text(content), "size": content.shape()[0]}

    first, last = Loader(pipeline_def(graph, batch_size=2)())
    assert (first["caption"], last["caption"]) == (["é", ""], ["cat"])
    assert first["size"].tolist() == [2, 0]
    (step,) = next(DALIGenericIterator(pipeline_def(graph, batch_size=2)(), ["caption", "size"]))
    assert step["caption"] == ["é", ""]


def become_rank(monkeypatch, rank, ranks):
    monkeypatch.setattr(distributed, "is_initialized", lambda: True)
    monkeypatch.setattr(distributed, "get_rank", lambda: rank)
    monkeypatch.setattr(distributed, "get_world_size", lambda: ranks)


@pytest.mark.parametrize("rank", [0, 1])
@pytest.mark.parametrize("before", ["nothing", "a look", "set_epoch", "a state"])
def test_the_shard_is_taken_when_the_process_group_appears(files, monkeypatch, rank, before):
    named = Loader(labels(files[:21], 3, random_shuffle=True, shard_id=rank, num_shards=2))
    loader = Loader(labels(files[:21], 3, random_shuffle=True), shard=True)
    assert len(loader) == 7
    if before == "a look":
        next(iter(loader))
    elif before == "set_epoch":
        named.set_epoch(3)
        loader.set_epoch(3)
    elif before == "a state":
        next(iter(named))
        loader.load_state_dict(state := named.state_dict())
        named.load_state_dict(state)

    become_rank(monkeypatch, rank, 2)

    assert len(loader) == 4
    assert [numbers(loader), numbers(loader)] == [numbers(named), numbers(named)]


def test_a_rank_that_does_not_know_its_number_cannot_loop(files, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    loader = Loader(labels(files, 3), shard=True)
    with pytest.raises(RuntimeError, match="init_process_group"):
        iter(loader)


def test_a_launchers_rank_holds_until_the_group_appears(files, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    loader = Loader(labels(files, 3), shard=True)
    assert len(loader) == 7
    assert numbers(loader) == numbers(Loader(labels(files, 3, shard_id=1, num_shards=2)))


def test_ranks_that_appear_later_still_need_a_choice(files, monkeypatch):
    loader = Loader(labels(files, 3))
    become_rank(monkeypatch, 0, 2)
    with pytest.raises(ValueError, match="shard=True"):
        iter(loader)


@pytest.mark.parametrize("given", [pipeline_def(labels), torch.utils.data.TensorDataset()])
def test_only_a_pipeline_is_taken(given):
    with pytest.raises(TypeError, match=r"expected a pipeline.*give a Dataset to DataLoader"):
        Loader(given)
