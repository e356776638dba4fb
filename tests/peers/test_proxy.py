"""A pipeline as a dataset's transform, beside DALI's proxy."""

import dataclasses
import pickle

import numpy as np
import nvidia.dali
import nvidia.dali.plugin.pytorch.experimental.proxy as dalis_proxy
import pytest
import torch
from torch.utils.data import default_collate
from torchvision.datasets import ImageFolder

import dalilite
from dalilite import fn, pipeline_def
from dalilite.plugin.pytorch.experimental import proxy
from tests.peers.known import write_photos


def path_bytes(path):
    return np.frombuffer(path.encode(), np.int8)


@pytest.mark.parametrize("takes_paths", [False, True])
def test_an_image_folder_gives_dalis_batches(tmp_path, takes_paths):
    root = write_photos(tmp_path, 7)

    def epochs(library, plugin, workers=1):
        @library.pipeline_def(batch_size=3, num_threads=1, device_id=None)
        def pipeline():
            images = library.fn.external_source(name="images", no_copy=True)
            if takes_paths:
                images = library.fn.decoders.image(library.fn.io.file.read(images))
            return library.fn.crop(images, crop=[8, 8])

        server = plugin.DALIServer(pipeline())
        loading = {"loader": path_bytes} if takes_paths else {}
        dataset = ImageFolder(root, server.proxy, **loading)
        loader = plugin.DataLoader(server, dataset, batch_size=3, num_workers=workers)
        try:
            return [[one.tolist() for one in step] for _ in range(2) for step in loader]
        finally:
            if plugin is dalis_proxy:  # Or it would wait 5 s for a batch.
                server._thread_stop_event.set()

    assert epochs(dalilite, proxy) == epochs(dalilite, proxy, 0) == epochs(nvidia.dali, dalis_proxy)


def arithmetic(**options):
    @pipeline_def(batch_size=2, **options)
    def pipeline():
        first, second = fn.external_source(name="a"), fn.external_source(name="b")
        return first + second, fn.reshape(first, shape=[1])

    return proxy.DALIServer(pipeline())


@dataclasses.dataclass
class Pair:
    total: object
    rest: object


class Sums:
    """Item `bad` has one of its inputs, named `misfit`, in a form that the pipeline refuses."""

    def __init__(self, transform, bad=None, **misfit):
        self.transform, self.bad, self.misfit = transform, bad, misfit

    def __len__(self):
        return 12

    def __getitem__(self, index):
        inputs = {"a": np.int32([index]), "b": np.int32([100])}
        total, first = self.transform(**inputs | (self.misfit if index == self.bad else {}))
        return {"total": total, "nested": (first, index)}


def assert_paired(step):
    first, indices = step["nested"]
    assert first.ravel().tolist() == indices.tolist() == (step["total"].ravel() - 100).tolist()
    return indices.tolist()


@pytest.mark.parametrize("workers", [0, 2])
def test_outputs_stay_with_their_samples_after_a_break(workers):
    server = arithmetic()
    loader = proxy.DataLoader(server, Sums(server.proxy), 2, shuffle=True, num_workers=workers)
    assert_paired(next(iter(loader)))
    assert sorted(index for step in loader for index in assert_paired(step)) == list(range(12))


@pytest.mark.parametrize("misfit", [{"a": np.int32([1, 2])}, {"b": np.float32([1])}])
def test_an_error_comes_at_its_batchs_turn_and_unpairs_nothing(misfit):
    server = arithmetic()
    iterator = iter(proxy.DataLoader(server, Sums(server.proxy, bad=2, **misfit), 2))
    assert assert_paired(next(iterator)) == [0, 1]
    with pytest.raises((TypeError, ValueError)):
        next(iterator)
    assert [assert_paired(step)[0] for step in iterator] == [4, 6, 8, 10]


def test_a_batch_from_any_loader_is_filled_in():
    with arithmetic() as server:
        dataset = pickle.loads(pickle.dumps(Sums(server.proxy)))
        step = default_collate([dataset[3], dataset[5]])
        filled = server.produce_data(Pair(step["total"], [step["nested"]]))
        assert assert_paired({"total": filled.total, "nested": filled.rest[0]}) == [3, 5]
        assert isinstance(filled.total, torch.Tensor)
        with pytest.raises(TypeError, match="default_collate"):
            server.produce_data(dataset[0])
        with pytest.raises(TypeError, match=r"the inputs \['a', 'b'\] by name"):
            server.proxy(1, 2)


def test_a_pipeline_that_skips_is_refused():
    with pytest.raises(ValueError, match="unpair"):
        arithmetic(on_error="skip")
