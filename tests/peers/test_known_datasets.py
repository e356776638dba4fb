"""Our DataLoader beside PyTorch's, on the datasets whose transforms it compiles."""

import gc
import itertools
import multiprocessing
import os
import pickle
import random
import threading

import numpy as np
import pytest
import timm.data
import torch
from PIL import Image, ImageFile, ImageOps
from torch.utils.data import ConcatDataset, Subset, default_collate, get_worker_info, random_split
from torchvision import transforms
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

import dalilite
from dalilite.plugin.pytorch import DataLoader
from tests.engine.test_lifetime import eventually, leftovers
from tests.peers.batches import assert_same, from_both, outcomes
from tests.peers.known import cifar, mnist, write_photos

pytestmark = pytest.mark.filterwarnings("ignore:.*(pin_memory|will create)")
ROUNDING = 1e-6  # Scaling and normalizing are one step.


def cropping(*more):
    steps = [transforms.Resize(36), transforms.CenterCrop(32), transforms.ToTensor()]
    return transforms.Compose([*steps, transforms.Normalize([0.5], [0.25]), *more])


def augmenting():
    steps = transforms.RandomResizedCrop(32), transforms.RandomHorizontalFlip()
    return transforms.Compose([*steps, transforms.ToTensor()])


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return write_photos(tmp_path_factory.mktemp("photos"))


@pytest.fixture
def folder(photos):
    return ImageFolder(photos, cropping())


def assert_as_pytorch(dataset, way, **options):
    """The same batches, and `way` is in the loader's description."""
    options = {"batch_size": 4, "num_workers": 2} | options
    assert way in str(DataLoader(dataset, **options))
    assert_same(*from_both(dataset, **options), atol=ROUNDING)


def nested(photos):
    first, second = random_split(ImageFolder(photos, cropping()), [7, 4])
    relabelled = ImageFolder(photos, cropping(), target_transform=lambda label: label + 10)
    members = [first, cifar(cropping()), Subset(relabelled, torch.tensor([3, -1])), second]
    return Subset(ConcatDataset(members), np.arange(-3, 20))


DATASETS = {
    "folder": lambda photos: ImageFolder(photos, cropping()),
    "compiled": lambda photos: ImageFolder(photos, dalilite.compile(cropping())),
    "timm": lambda photos: timm.data.ImageDataset(
        str(photos), transform=timm.data.create_transform(32, interpolation="bicubic")
    ),
    "cifar": lambda _: cifar(transforms.ToTensor(), target_transform=lambda n: {"n": str(n)}),
    "mnist": lambda _: mnist(cropping()),
    "nested": nested,
    "twice": lambda _: ConcatDataset([cifar(cropping()), cifar(cropping(), 5)]),
}


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("name", DATASETS)
def test_a_known_dataset_is_one_pipeline_with_pytorchs_batches(photos, name, workers, monkeypatch):
    dataset = DATASETS[name](photos)
    assert_as_pytorch(dataset, "as one pipeline", batch_size=6, shuffle=True, num_workers=workers)

    monkeypatch.setattr(Image.Image, "resize", None)
    monkeypatch.setattr(transforms.functional, "to_tensor", None)
    monkeypatch.setattr(os, "fork", None)
    assert len(list(DataLoader(dataset, 6, num_workers=workers))) == -(-len(dataset) // 6)


@pytest.mark.parametrize(
    "options",
    [
        {"shuffle": True, "drop_last": True, "generator": torch.Generator()},
        {"shuffle": True, "persistent_workers": True, "prefetch_factor": 1, "timeout": 60},
        {"batch_size": None, "shuffle": True, "pin_memory": True},
        {"batch_size": 1, "batch_sampler": [[3], torch.tensor([10, 10, -1]), [], [1, 11], (2,)]},
    ],
)
def test_options_on_threads_are_pytorchs(folder, options):
    assert_as_pytorch(folder, "2 thread", **options)


@pytest.mark.parametrize("persists", [False, True])
def test_broken_epochs_draw_from_the_generator_as_under_pytorch(folder, persists):
    results = []
    for kind in DataLoader, torch.utils.data.DataLoader:
        options = {"generator": torch.Generator().manual_seed(1), "persistent_workers": persists}
        loader = kind(folder, 1, shuffle=True, num_workers=2, **options)
        results.append([list(itertools.islice(loader, count)) for count in (0, 2, 7, 8, 11)])
    assert_same(*results, atol=ROUNDING)


def whereabouts(samples):
    return [type(image).__name__ for image, _ in samples], samples, get_worker_info() is None


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(
    "transform",
    [
        transforms.ToTensor(),
        v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32, scale=True)]),
    ],
)
def test_a_collate_fn_gets_the_samples_that_it_would_under_pytorch(photos, transform, workers):
    dataset = ConcatDataset([ImageFolder(photos, transform), mnist(transform, 3)])
    assert_as_pytorch(dataset, "In Python: collate_fn", collate_fn=whereabouts, num_workers=workers)


def test_pil_images_reach_a_collate_fn_and_ragged_ones_are_refused_as_under_pytorch(photos):
    def pixels(samples):
        return [(image.mode, np.array(image)) for image, _ in samples]

    assert_as_pytorch(ImageFolder(photos, transforms.Resize(20)), "collate_fn", collate_fn=pixels)
    assert_as_pytorch(ImageFolder(photos), "__getitem__", collate_fn=pixels)
    assert_as_pytorch(ImageFolder(photos, transforms.ToTensor()), "as one pipeline")


def with_noise(image):
    return [image + torch.rand(1), random.random()]


@pytest.mark.parametrize("make", [ImageFolder, lambda _, transform: cifar(transform)])
@pytest.mark.parametrize(
    "transform",
    [cropping(with_noise), transforms.Compose([ImageOps.exif_transpose, cropping()]), np.sum],
)
def test_foreign_steps_run_in_workers_with_pytorchs_seeds(photos, make, transform):
    assert_as_pytorch(make(photos, transform), "worker process")


def test_a_worker_init_fn_may_change_the_dataset(folder):
    def use_smaller_images(_):
        get_worker_info().dataset.transform.transforms[1].size = (8, 8)

    assert_as_pytorch(folder, "worker_init_fn", worker_init_fn=use_smaller_images)


def test_workers_compile_the_transform_too(folder, monkeypatch):
    expected = list(torch.utils.data.DataLoader(folder, 8))
    monkeypatch.setattr(Image.Image, "resize", None)
    for options in {"worker_init_fn": id}, {"collate_fn": lambda batch: default_collate(batch)}:
        assert_same(list(DataLoader(folder, 8, num_workers=2, **options)), expected, ROUNDING)
    folder.transform = cropping(torch.clone)
    assert_same(list(DataLoader(folder, 8, num_workers=2)), expected, ROUNDING)


def test_what_only_looks_known_runs_as_it_is(photos):
    class WithIndex(ImageFolder):
        def __getitem__(self, index):
            return *super().__getitem__(index), index

    grey = ImageFolder(photos, cropping(), loader=lambda path: Image.open(path).convert("L"))
    raw = timm.data.ImageDataset(str(photos), load_bytes=True, transform=len)
    for dataset in WithIndex(photos, cropping()), Subset(grey, [0, 2]), raw:
        assert_as_pytorch(dataset, "dalilite.compile(transform)")


def test_a_few_small_images_are_left_to_their_dataset():
    assert_as_pytorch(mnist(augmenting()), "batch_size of 6", batch_size=2, num_workers=0)


def test_changes_between_epochs_are_followed(folder):
    loader = DataLoader(folder, 4, num_workers=2)
    list(loader)
    folder.transform.transforms[1].size = (24, 24)
    folder.samples = folder.samples[::-2]
    expected = list(torch.utils.data.DataLoader(folder, 4))
    assert_same(list(loader), expected, ROUNDING)
    assert_same(list(pickle.loads(pickle.dumps(loader))), expected, ROUNDING)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"num_workers": 2},
        {"num_workers": 2, "persistent_workers": True},
        {"num_workers": 2, "worker_init_fn": id},
        {"num_workers": 2, "worker_init_fn": id, "persistent_workers": True},
    ],
)
@pytest.mark.parametrize("has_generator", [False, True])
def test_a_seed_repeats_the_augmentation_and_all_else_differs(photos, options, has_generator):
    copies = Subset(ImageFolder(photos, augmenting()), [10] * 8)

    def two_epochs(seed):
        generator = torch.Generator().manual_seed(seed) if has_generator else None
        torch.manual_seed(random.getrandbits(32) if has_generator else seed)
        loader = DataLoader(copies, 2, generator=generator, **options)
        return [image.numpy().tobytes() for _ in range(2) for batch, _ in loader for image in batch]

    first = two_epochs(1)
    assert two_epochs(1) == first
    assert len({*first, *two_epochs(2)}) >= 31


def test_a_random_target_transform_leaves_the_loops_generators_alone(photos):
    def draws():
        return torch.rand(1).item(), random.random(), np.random.rand()  # noqa: NPY002

    def seed():
        torch.manual_seed(0)
        random.seed(0)
        np.random.seed(0)  # noqa: NPY002

    dataset = ImageFolder(photos, cropping(), target_transform=lambda _: draws())
    results = []
    for kind in DataLoader, DataLoader, torch.utils.data.DataLoader:
        seed()
        targets = [torch.stack(targets) for _, targets in kind(dataset, 4, num_workers=2)]
        results.append((torch.cat(targets, dim=1), draws()))
    assert_same(results[0], results[1])
    assert results[0][0].unique().numel() == 33
    assert results[0][1] == results[2][1]


@pytest.fixture
def damaged(tmp_path):
    """File 5 is cut off, and file 9 is no image."""
    files = sorted(write_photos(tmp_path).glob("*/*"))
    files[5].write_bytes(files[5].read_bytes()[:-300])
    files[9].write_text("<html>")
    return tmp_path


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("more", [(), (torch.clone,)])
def test_bad_files_raise_or_are_passed_over_as_under_pytorch(damaged, workers, more, monkeypatch):
    folder = ImageFolder(damaged, cropping(*more))
    os.remove(folder.samples[0][0])
    failed = outcomes(DataLoader(folder, 4, num_workers=workers))
    assert failed == [FileNotFoundError, OSError, Image.UnidentifiedImageError]
    with pytest.raises(OSError, match=r"(?s)truncated.*05\.jpg"):
        list(DataLoader(Subset(folder, [4, 5]), 2, num_workers=workers))

    passing_over = timm.data.ImageDataset(str(damaged), transform=cropping(*more))
    assert_as_pytorch(passing_over, "Runs", num_workers=workers)
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    assert_as_pytorch(folder, "Runs", num_workers=workers)


def test_a_stuck_batch_times_out_and_the_loop_can_go_on(folder):
    is_free = threading.Event()

    class Stuck(list):
        def __getitem__(self, index):
            is_free.wait(60)
            return super().__getitem__(index)

    expected = list(torch.utils.data.DataLoader(folder, 4))
    folder.samples = Stuck(folder.samples)
    batches = iter(DataLoader(folder, 4, num_workers=1, timeout=0.1))
    with pytest.raises(RuntimeError, match="timed out"):
        next(batches)
    is_free.set()
    assert_same([one for one in outcomes(batches) if one is not RuntimeError], expected, ROUNDING)


def test_held_batches_and_other_loops_are_not_disturbed():
    dataset = cifar(transforms.ToTensor(), 400)
    expected = [images for images, _ in torch.utils.data.DataLoader(dataset, 8)]
    loader = DataLoader(dataset, 8, num_workers=2)
    pairs = enumerate(zip(loader, loader, strict=True))
    held = [(a[0].numpy()[1:], b[0][2]) for step, (a, b) in pairs if step % 7 == 0]
    assert len(list(loader)) == 50
    for (rows, row), images in zip(held, expected[::7], strict=True):
        assert_same([torch.from_numpy(rows), row], [images[1:], images[2]], ROUNDING)


def test_a_dropped_loop_leaves_no_thread(folder):
    list(DataLoader(folder, 2, num_workers=2))
    gc.collect()
    before = leftovers()
    batches = iter(DataLoader(folder, 2, num_workers=2))
    next(batches)
    assert len(leftovers() - before) >= 2
    del batches
    assert eventually(lambda: leftovers() <= before)


def test_a_forked_child_can_loop_too(folder):
    loader = DataLoader(folder, 4, num_workers=2, persistent_workers=True)
    next(iter(loader))
    child = multiprocessing.get_context("fork").Process(
        target=lambda: os._exit(sum(len(labels) for _, labels in loader))
    )
    child.start()
    child.join(60)
    assert child.exitcode == 11
