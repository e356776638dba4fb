"""The way to a GPU, on a mock of CUDA. It checks the order of calls, and no real transfer."""

import contextlib
import itertools
import threading
from typing import NamedTuple

import numpy as np
import pytest
import torch
from torchvision import transforms

from dalilite import fn, pipeline_def
from dalilite._engine.execution import schedule
from dalilite.plugin.pytorch import DataLoader, Loader
from tests.peers.known import cifar


class OnGpu(torch.Tensor):
    """A copy in the host's memory, with what befell it. Its views lack those attributes."""

    @property
    def device(self):
        return self.gpu

    def record_stream(self, stream):
        self.users.append(stream)


class Event(NamedTuple):
    stream: object
    copies_before: int


class Stream:
    def __init__(self, device):
        self.device = device
        self.copies = []
        self.awaited = []

    def record_event(self):
        return Event(self, len(self.copies))

    def wait_event(self, event):
        self.awaited.append(event)


class MockCuda(threading.local):
    """As in CUDA, each thread has its own current GPU and stream."""

    gpu = 0
    stream = None

    def __init__(self, default_streams):
        self.default_streams = default_streams

    def current_stream(self, device):
        return self.stream or self.default_streams[device.index]

    @contextlib.contextmanager
    def using(self, name, value):
        before = getattr(self, name)
        setattr(self, name, value)
        yield
        setattr(self, name, before)


@pytest.fixture
def cuda(monkeypatch):
    mock = MockCuda([Stream(torch.device("cuda", index)) for index in range(4)])
    mock.gpu = 3
    usual_empty = torch.empty

    def empty(*shape, pin_memory=False, **options):
        tensor = usual_empty(*shape, **options)
        tensor.pinned_by = (threading.current_thread(), mock.gpu) if pin_memory else None
        return tensor

    def to(source, device, non_blocking):
        copy = source.clone().as_subclass(OnGpu)
        copy.gpu, copy.users, copy.pinned_by = device, [], source.pinned_by
        copy.stream = mock.current_stream(device)
        copy.number = len(copy.stream.copies)
        copy.stream.copies.append(non_blocking)
        return copy

    monkeypatch.setattr(torch, "empty", empty)
    monkeypatch.setattr(torch.Tensor, "to", to)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: mock.gpu)
    monkeypatch.setattr(torch.cuda, "current_stream", mock.current_stream)
    monkeypatch.setattr(torch.cuda, "Stream", Stream)
    monkeypatch.setattr(torch.cuda, "device", lambda gpu: mock.using("gpu", gpu.index))
    monkeypatch.setattr(torch.cuda, "stream", lambda stream: mock.using("stream", stream))
    monkeypatch.setattr(schedule, "_LIGHT_SECONDS", 0)  # Light batches stay on the loop's thread.
    return mock


def counting(count=40):
    return pipeline_def(lambda: fn.readers.dataset(range(count)), batch_size=4, num_threads=2)()


def test_batches_are_pinned_on_the_pool_and_copied_on_a_stream_of_their_own(cuda):
    loader, training = Loader(counting(), device="cuda"), cuda.default_streams[3]
    for _ in range(2):
        for step, (batch,) in enumerate(loader):
            assert batch.flatten().tolist() == list(range(4 * step, 4 * step + 4))
            thread, gpu = batch.pinned_by
            assert thread is not threading.current_thread()
            assert gpu == batch.device.index == 3
            event = training.awaited[-1]
            assert event.stream is batch.stream
            assert event.copies_before > batch.number
            assert batch.users == [training]
    assert all(batch.stream.copies), "a copy was blocking"
    assert [stream.copies for stream in cuda.default_streams] == [[]] * 4


def test_batches_that_were_sent_ahead_follow_a_change_of_gpu_or_position(cuda):
    loader = Loader(counting(), device="cuda")
    list(loader)
    cuda.gpu = 1
    assert {batch.device.index for (batch,) in loader} == {1}
    batches = iter(loader)
    next(batches)
    state = loader.state_dict()
    list(itertools.islice(batches, 3))
    loader.load_state_dict(state)
    assert [batch.flatten()[0].item() for (batch,) in loader] == list(range(4, 40, 4))


def test_ragged_samples_go_in_one_transfer_and_text_stays(cuda):
    def graph():
        content = fn.readers.dataset([b"ab", b"c"])
        return content, fn.decoders.text(content)

    ((samples, texts),) = Loader(pipeline_def(graph, batch_size=2)(), device="cuda:2")

    assert [np.asarray(sample).tobytes() for sample in samples] == [b"ab", b"c"]
    assert texts == ["ab", "c"]
    assert [event.copies_before > 0 for event in cuda.default_streams[2].awaited] == [True]


@pytest.mark.parametrize(("device_id", "gpu"), [(None, 3), (-1, 3), (1, 1), (-99999, None)])
def test_a_marked_output_goes_to_the_current_device_unless_one_is_named(cuda, device_id, gpu):
    def graph():
        values = fn.readers.dataset(range(2))
        return values.gpu(), values

    ((marked, plain),) = Loader(pipeline_def(graph, batch_size=2, device_id=device_id)())
    assert (marked.device.index, plain.device.type) == (gpu, "cpu")


def test_a_data_loader_pins_its_images_on_the_pool(cuda, monkeypatch):
    monkeypatch.setattr(torch.accelerator, "is_available", lambda: True)
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda: torch.device("cuda"))
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor, *_: tensor)
    dataset = cifar(transforms.PILToTensor())

    ((images, _),) = DataLoader(dataset, 11, num_workers=1, pin_memory=True)

    thread, gpu = images.pinned_by
    assert thread is not threading.current_thread()
    assert gpu == 3
    np.testing.assert_array_equal(images.permute(0, 2, 3, 1), dataset.data)
