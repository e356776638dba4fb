"""Our DataLoader beside PyTorch's, on datasets that it knows nothing about."""

import collections
import copy
import dataclasses
import gc
import inspect
import itertools
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils.data import BatchSampler, WeightedRandomSampler, default_collate
from torchvision import tv_tensors

from dalilite import fn, pipeline_def
from dalilite.plugin.pytorch import DataLoader
from dalilite.plugin.pytorch.data_loader import shared_blocks
from tests.engine.test_lifetime import is_running
from tests.helpers.manual import ROOT
from tests.helpers.support import noise
from tests.peers.batches import (
    Made,
    Stream,
    assert_same,
    drawn,
    from_both,
    greet,
    image_and_label,
    outcomes,
    stuck_from_8,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*(pin_memory|will create)")
IMAGES = Made(image_and_label)
Pair = collections.namedtuple("Pair", ["left", "right"])


@dataclasses.dataclass
class Record:
    values: torch.Tensor
    name: str


def test_it_is_pytorchs_with_the_same_arguments_and_attributes():
    ours, theirs = (kind(IMAGES, num_workers=1) for kind in (DataLoader, DataLoader.__base__))
    list(ours)
    assert isinstance(ours, torch.utils.data.DataLoader)
    assert inspect.signature(ours.__init__) == inspect.signature(theirs.__init__)
    for name in "dataset", "collate_fn", "worker_init_fn", "multiprocessing_context":
        assert getattr(ours, name) is getattr(theirs, name)
    assert_same(list(copy.deepcopy(ours)), list(DataLoader[tuple](IMAGES)))


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 4, "shuffle": True},
        {"batch_size": 4, "shuffle": True, "drop_last": True, "generator": torch.Generator()},
        {"batch_size": None, "shuffle": True, "pin_memory": True},
        {"batch_size": 3, "sampler": WeightedRandomSampler(range(11), 20)},
        {"batch_sampler": [[3], [10, 10, 0], [1, 2]], "collate_fn": tuple},
        {"batch_size": 2, "collate_fn": lambda batch: default_collate(batch)[0].mul_(2)[:, 1:]},
    ],
)
def test_options_give_pytorchs_batches_and_leave_its_random_state(options, workers):
    assert_same(*from_both(IMAGES, num_workers=workers, **options))


@pytest.mark.parametrize(
    ("method", "persists"), [("fork", False), ("fork", True), ("spawn", True), ("forkserver", True)]
)
def test_workers_have_pytorchs_seeds_and_identities(method, persists):
    options = {"batch_size": 3, "shuffle": True, "num_workers": 2, "worker_init_fn": greet}
    results = []
    for kind, context in (DataLoader, method), (torch.utils.data.DataLoader, "fork"):
        torch.manual_seed(0)
        loader = kind(
            Made(drawn), multiprocessing_context=context, persistent_workers=persists, **options
        )
        results.append([list(loader), list(loader)])
    assert_same(*results)


@pytest.mark.parametrize("options", [{}, {"drop_last": True}, {"persistent_workers": True}])
def test_an_iterable_dataset_gives_pytorchs_batches(options):
    assert_same(*from_both(Stream(), batch_size=2, num_workers=2, **options))


def test_a_dataset_may_fetch_whole_batches():
    class Batched(Made):
        def __getitems__(self, indices):
            return [(index, len(indices)) for index in indices]

    assert_same(*from_both(Batched(None), batch_size=4, num_workers=1))
    sampler = BatchSampler(range(11), 4, drop_last=False)
    rows = torch.utils.data.TensorDataset(torch.rand(11, 9000))
    assert_same(*from_both(rows, batch_size=None, sampler=sampler, num_workers=1))


def everything(size):
    values = torch.from_numpy(noise((size, 6), np.float32))
    frozen = noise((size, 5), np.int32)
    frozen.flags.writeable = False
    return {
        "types": [values.to(one) for one in (torch.bfloat16, torch.bool, torch.complex128)],
        "views": (values, values, values[1:], values[:, 2], values.T, values[:1].expand(4, 6)),
        "small": [torch.tensor(3), torch.empty(0, 4), 1.5, None, np.float16(2)],
        "special": [values.to_sparse(), values.clone().requires_grad_(), (values * 1j).conj()],
        "arrays": [frozen, np.asfortranarray(frozen.copy()), frozen[::2], np.array(["a", None])],
        "boxes": tv_tensors.BoundingBoxes(values[:, :4], format="XYWH", canvas_size=(5, 6)),
        "objects": Pair(Record(values + 1, "é" * size), b"x" * size),
    }


@pytest.mark.parametrize("has_memory_files", [True, False])
def test_any_sample_arrives_as_under_pytorch(has_memory_files, monkeypatch):
    if not has_memory_files:
        monkeypatch.setattr(shared_blocks, "_memfd_create", None)
    sizes = Made(lambda index: everything([2, 700, 20_000][index % 3]), 6)

    ours, theirs = from_both(sizes, 1, batch_size=2, num_workers=1, collate_fn=list)

    assert_same(ours, theirs)
    *_, transposed, expanded = ours[1][0][1][0]["views"]
    assert (transposed.stride(), expanded.stride()) == ((1, 6), (0, 1))


@pytest.mark.parametrize(
    "make",
    [
        lambda index: {"a": Pair(noise((200, 200), seed=index), str(index)), "b": [index, 0.5]},
        lambda index: tv_tensors.Image(noise((3, 200, 200), seed=index)),
        lambda index: torch.ones(9000, dtype=torch.float64 if index % 3 else torch.float32),
        lambda index: torch.ones(9000 + (index == 5)),
        lambda index: torch.ones(2).to_sparse(),
        lambda index: torch.ones(0, 3),
        lambda index: 1 / (index - 5),
    ],
)
def test_collation_and_its_errors_are_pytorchs(make):
    assert_same(*from_both(Made(make), 1, batch_size=4, num_workers=2))


def test_a_pipeline_is_sent_to_its_own_loader():
    pipe = pipeline_def(lambda: fn.readers.dataset(range(8)), batch_size=4)()
    with pytest.raises(TypeError, match=r"use dalilite.plugin.pytorch.Loader\(pipeline\)"):
        iter(DataLoader(pipe))


def test_long_lists_of_indices_keep_their_order():
    batches = [list(range(size)) for size in (1, 3, 30_000, 2, 2000, 1)]
    assert_same(*from_both(Made(str), batch_sampler=batches, num_workers=1, prefetch_factor=6))
    assert_same(*from_both(Made(str, 3000), 1, num_workers=1, prefetch_factor=3000))


def test_a_batch_that_cannot_be_pickled_raises_and_the_epoch_goes_on():
    dataset = Made(lambda index: (one for one in ()) if index == 1 else index, 3)
    assert outcomes(DataLoader(dataset, None, num_workers=1)) == [0, TypeError, 2]


@pytest.mark.skipif("in_order" not in inspect.signature(DataLoader).parameters, reason="torch 2.6")
def test_batches_may_overtake_a_slow_one():
    others_done = multiprocessing.Event()
    dataset = Made(lambda index: index if index or others_done.wait(60) else None, 4)
    batches = iter(DataLoader(dataset, None, num_workers=2, in_order=False))
    assert [next(batches), next(batches)] == [1, 3]
    others_done.set()
    assert list(batches) == [0, 2]


def test_a_stuck_worker_times_out_and_a_dead_one_raises():
    with pytest.raises(RuntimeError, match="timed out"):
        list(DataLoader(Made(stuck_from_8), None, sampler=[8], num_workers=1, timeout=0.2))
    dying = Made(lambda index: os._exit(3) if index == 5 else image_and_label(index))
    with pytest.raises(RuntimeError, match="exited unexpectedly"):
        list(DataLoader(dying, 2, num_workers=1))
    gc.collect()  # Until its iterator is gone, PyTorch reports the death at each child's exit.


def test_two_loops_and_a_broken_one_do_not_disturb_each_other():
    expected = list(torch.utils.data.DataLoader(IMAGES, 2))
    loader = DataLoader(IMAGES, 2, num_workers=2)
    assert_same(
        [list(pair) for pair in zip(loader, loader, strict=True)], [[b, b] for b in expected]
    )
    loader = DataLoader(IMAGES, 2, num_workers=2, persistent_workers=True)
    for count in 1, 3, 6, 6:
        assert_same(list(itertools.islice(loader, count)), expected[:count])


def mapped_blocks():
    """Each shared block that this process has mapped, by its inode."""
    lines = Path("/proc/self/maps").read_text().splitlines()
    return {line.split()[4] for line in lines if "memfd:dalilite" in line}


@pytest.mark.parametrize(
    "keep", [lambda x: x, lambda x: x[1, 2], lambda x: x.numpy()[1:], np.from_dlpack]
)
def test_what_the_user_holds_is_never_overwritten(keep):
    loader = DataLoader(Made(image_and_label, 200), 2, num_workers=1)
    held = {step: keep(images) for step, (images, _) in enumerate(loader) if step % 7 == 0}
    for step, kept in held.items():
        assert (kept[-1] == 2 * step + 1).all()


def test_a_forked_child_keeps_a_batch_that_its_parent_drops():
    def check(images, parent_is_done):
        sys.exit(int(not (parent_is_done.wait(60) and images.numpy().max() == 1)))

    batches, done = (
        iter(DataLoader(Made(image_and_label, 60), 2, num_workers=1)),
        multiprocessing.Event(),
    )
    child = multiprocessing.get_context("fork").Process(target=check, args=(next(batches)[0], done))
    child.start()
    collections.deque(batches, maxlen=0)
    done.set()
    child.join()
    assert child.exitcode == 0


def test_a_dataset_that_reuses_its_tensor_does_not_change_earlier_batches():
    buffer = torch.empty(20_000)
    batches = list(DataLoader(Made(buffer.fill_), None, num_workers=1))
    assert [batch.max().item() for batch in batches] == list(range(11))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
class TestMemory:
    def test_a_few_blocks_serve_an_epoch_although_the_labels_are_kept(self):
        before, used, labels = mapped_blocks(), set(), []
        for _, label in DataLoader(Made(image_and_label, 400), 2, num_workers=1):
            used |= mapped_blocks() - before
            labels.append(label)
        assert 2 <= len(used) < 20
        assert torch.cat(labels).tolist() == list(range(400))

    def test_blocks_go_soon_after_the_user_lets_go_of_many(self):
        before = mapped_blocks()
        batches = iter(DataLoader(Made(image_and_label, 400), 2, num_workers=1))
        files = len(os.listdir("/proc/self/fd"))
        held = list(itertools.islice(batches, 100))
        assert len(mapped_blocks() - before) >= 100
        assert len(os.listdir("/proc/self/fd")) <= files
        del held
        collections.deque(itertools.islice(batches, 40), maxlen=0)
        assert len(mapped_blocks() - before) < 10

    @pytest.mark.parametrize("persists", [False, True])
    def test_a_dropped_loader_leaves_no_memory_or_process(self, persists):
        gc.collect()
        before = mapped_blocks(), multiprocessing.active_children()
        next(iter(DataLoader(IMAGES, 2, num_workers=2, persistent_workers=persists)))
        assert mapped_blocks() <= before[0]
        assert set(multiprocessing.active_children()) <= set(before[1])

    def test_batches_need_no_room_in_dev_shm(self, monkeypatch):
        def refuse(*arguments, **options):
            raise OSError("no space left in /dev/shm")

        for name in "_new_shared", "_share_fd_cpu_", "_share_filename_cpu_":
            monkeypatch.setattr(torch.UntypedStorage, name, refuse)
        expected = list(torch.utils.data.DataLoader(IMAGES, 4))
        assert_same(list(DataLoader(IMAGES, 4, num_workers=1)), expected)
        with pytest.raises(OSError, match="no space"):
            list(torch.utils.data.DataLoader(IMAGES, 4, num_workers=1))


INTERRUPTED = """
import multiprocessing
from dalilite.plugin.pytorch import DataLoader
from tests.peers.batches import Made, stuck_from_8

for step, batch in enumerate(DataLoader(Made(stuck_from_8, 9999), 2, num_workers=2)):
    if step == 3:
        print(*(child.pid for child in multiprocessing.active_children()), flush=True)
"""


def test_ctrl_c_ends_a_program_and_its_workers():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command = [sys.executable, "-c", INTERRUPTED]
    with subprocess.Popen(command, cwd=ROOT, start_new_session=True, **pipes) as program:
        workers = program.stdout.readline().split()
        time.sleep(0.1)
        os.killpg(program.pid, signal.SIGINT)
        assert "KeyboardInterrupt" in program.communicate(timeout=60)[1]
    assert len(workers) == 2
    assert not any(map(is_running, workers))
