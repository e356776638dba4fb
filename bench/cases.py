"""What is timed. Each case gives its batch size, its goal and its contenders."""

import functools
import importlib
import itertools
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import nvidia.dali as dali
import soundfile
from PIL import Image

import dalilite
from bench import networks, other_loaders, pipelines, speech, tables, torch_loaders, torch_speech
from bench.pipelines import build
from bench.timing import Step
from dalilite._engine.rows import execution
from dalilite._jit.target import IS_WIDE
from tests.helpers import formats
from tests.helpers.archives import write_tar
from tests.helpers.recipes import annotate, on_library, write_volumes
from tests.helpers.support import encode

Saving = tuple[str, dict[str, Any]]
"""A file's suffix, and Pillow's options for it."""

_BASELINE_JPEG: Saving = "jpg", {"quality": 90}
_COMMON_JPEG: Saving = "jpg", {"quality": 75, "optimize": True}
_RESTARTING_JPEG: Saving = "jpg", {"quality": 90, "subsampling": "4:2:2", "restart_marker_rows": 1}
_PROGRESSIVE_JPEG: Saving = "jpg", {"quality": 90, "progressive": True}
_PNG: Saving = "png", {}
_WEBP: Saving = "webp", {"quality": 80}
_WEB_MIX = [_BASELINE_JPEG] * 70 + [_PROGRESSIVE_JPEG] * 22 + [_PNG] * 5 + [_WEBP] * 3


class Race(NamedTuple):
    """The first contender's rate is compared with the best of the others.

    Attributes:
        lighter: Contenders that leave some of the work out. They are timed, but not compared with.
    """

    batch_size: int
    goal: float | None
    steps: dict[str, Step]
    lighter: tuple[str, ...] = ()


class Data:
    """The inputs: three folders of class folders, and what is derived from them."""

    def __init__(self, root: Path) -> None:
        self.imagenet, self.photos = str(root / "imagenet"), str(root / "photos")
        self.speech = str(root / "speech")
        self._files = sorted(root.glob("imagenet/*/*"))[:192]
        self._folder = tempfile.TemporaryDirectory()
        self.scratch = Path(self._folder.name)

    @functools.cached_property
    def images(self) -> list[np.ndarray]:
        return [np.array(Image.open(file).convert("RGB")) for file in self._files]

    @functools.cached_property
    def clips(self) -> list[np.ndarray]:
        files = sorted(Path(self.speech).glob("*/*.flac"))
        return [soundfile.read(file, dtype="float32")[0] for file in files]

    def speech_as(self, name: str, clips: list[np.ndarray]) -> str:
        folder = Path(self.scratch, name, "class")
        folder.mkdir(parents=True)
        for index, clip in enumerate(clips):
            soundfile.write(folder / f"{index}{name}", clip, 16000)
        return str(folder.parent)

    @functools.cached_property
    def tar(self) -> str:
        members = [
            pair
            for n, file in enumerate(self._files)
            for pair in [(f"{n}.jpg", file.read_bytes()), (f"{n}.cls", b"0")]
        ]
        return str(write_tar(Path(self.scratch, "imagenet.tar"), members))

    def saved_as(self, shares: list[Saving]) -> str:
        """A folder of 200 of the images, which are saved in each of these ways equally often."""
        folder = Path(tempfile.mkdtemp(dir=self.scratch), "class")
        folder.mkdir()
        for index, number in enumerate(np.random.default_rng(0).permutation(200)):
            suffix, options = shares[number % len(shares)]
            image = Image.fromarray(self.images[index % len(self.images)])
            image.save(folder / f"{index}.{suffix}", **options)
        return str(folder.parent)


def _both(graph: Any, *arguments: Any, batch_size: int) -> dict[str, Step]:
    libraries = {"dalilite": dalilite, "DALI": dali}
    return {
        name: build(library, graph, *arguments, batch_size=batch_size).run
        for name, library in libraries.items()
    }


def _faces(data: Data) -> Race:
    crops = (Image.fromarray(image).resize((112, 112)) for image in data.images)
    records = [formats.image_record(encode(crop, quality=95).tobytes(), 0) for crop in crops]
    paths = formats.write_recordio(data.scratch / "faces.rec", records * 16)
    return Race(128, 2, _both(pipelines.faces, *paths, batch_size=128))


def _training(root: str, goal: float | None, batch_size: int = 64) -> Race:
    loader = torch_loaders.from_files(root, torch_loaders.TRAINING, batch_size)
    steps = _both(pipelines.training, root, batch_size=batch_size)
    return Race(batch_size, goal, steps | {"PyTorch": loader})


def _headline(data: Data) -> Race:
    root = data.imagenet
    race = _training(root, 6 if IS_WIDE else 5)
    others = {
        "tf.data": other_loaders.tf_data(root, 64, exact=True),
        "SPDL": other_loaders.spdl(root, 64),
        "TurboLoader": other_loaders.turboloader(data.tar, 64),
    }
    return race._replace(steps=race.steps | others, lighter=("TurboLoader",))


def _validation(root: str) -> Race:
    loader = torch_loaders.from_files(root, torch_loaders.VALIDATION, 64)
    fused = build(dali, pipelines.validation_fused_by_hand, root, batch_size=64).run
    steps = _both(pipelines.validation, root, batch_size=64)
    return Race(64, 3.5, steps | {"DALI, fused by hand": fused, "PyTorch": loader})


def _parquet_against_files(data: Data) -> Race:
    pattern = tables.as_parquet(data.imagenet, data.scratch / "parquet")
    folder = tables.as_files(data.imagenet, data.scratch / "copies")
    files = build(dalilite, pipelines.training, folder, batch_size=tables.BATCH).run
    return Race(tables.BATCH, 0.85, {"Parquet": tables.from_parquet(pattern), "files": files})


def _parquet_against_datasets(data: Data) -> Race:
    pattern = tables.as_parquet(data.imagenet, data.scratch / "parquet")
    theirs = tables.through_datasets(pattern, data.scratch / "datasets")
    return Race(tables.BATCH, 4, {"dalilite": tables.from_parquet(pattern), "datasets": theirs})


def _captioned_tars(data: Data) -> Race:
    pattern = tables.as_captioned_tars(data.imagenet, data.scratch / "tars")
    theirs = tables.through_webdataset(pattern)
    ours = tables.from_captioned_tars(pattern)
    return Race(tables.BATCH, 4, {"dalilite": ours, "webdataset": theirs})


def _cached(data: Data) -> Race:
    """The turns' warm-up is longer than an epoch, so these are later epochs."""
    steps = _both(pipelines.training, data.imagenet, batch_size=64)
    cached = build(dalilite, pipelines.training, data.imagenet, batch_size=64, cache="1GiB")
    return Race(64, 10, steps | {"dalilite": cached.run})


def _through_pytorch(data: Data) -> Race:
    steps = {}
    for name, library in {"dalilite": dalilite, "DALI": dali}.items():
        plugin = importlib.import_module(f"{library.__name__}.plugin.pytorch")
        pipe = build(library, pipelines.training, data.imagenet, batch_size=64)
        epochs = itertools.repeat(plugin.DALIClassificationIterator(pipe, reader_name="reader"))
        steps[name] = itertools.chain.from_iterable(epochs).__next__
    return Race(64, 3.5, steps)


def _busy(data: Data) -> Race:
    def consuming(step: Step) -> Step:
        def consume() -> None:
            step()
            end = time.thread_time() + 0.004
            while time.thread_time() < end:
                sum(range(500))

        return consume

    race = _training(data.imagenet, 2.5, batch_size=32)
    return race._replace(steps={name: consuming(step) for name, step in race.steps.items()})


def _ragged(data: Data, *stages: str) -> Race:
    images = [image for image in data.images if max(image.shape) <= 640]
    batches = [images[start : start + 32] for start in range(0, len(images) - 31, 32)]
    steps = _both(pipelines.ragged, batches, stages, batch_size=32)
    if len(stages) == 1:
        return Race(32, None, steps)
    return Race(32, 3, steps | {"PyTorch": torch_loaders.ragged(batches)})


def _small(data: Data) -> Race:
    batches = list(np.random.default_rng(0).integers(0, 256, (40, 256, 32, 32, 3), np.uint8))
    steps = {
        name: build(library, pipelines.small, batches, library.types.INT32, batch_size=256).run
        for name, library in {"dalilite": dalilite, "DALI": dali}.items()
    }
    return Race(256, 7, steps | {"PyTorch": torch_loaders.small(batches)})


def _scaling(data: Data) -> Race:
    pipes = [
        build(dalilite, pipelines.training, data.imagenet, batch_size=64, threads=threads)
        for threads in (2, 1)
    ]
    return Race(64, 1.9, {"2 threads": pipes[0].run, "1 thread": pipes[1].run})


def _priority(data: Data) -> Race:
    """One image as large as the 31 before it together, with no next batch to hide behind."""
    images = [np.zeros((360, 360, 3), np.uint8)] * 31 + [np.zeros((2000, 2000, 3), np.uint8)]

    def by_size() -> object:
        return dalilite.fn.resize(images, size=[224, 224])

    def in_order() -> object:
        with mock.patch.object(execution, "by_priority", lambda cost: np.arange(len(cost))):
            return by_size()

    return Race(32, None, {"largest first": by_size, "first in, first out": in_order})


def _speech(root: str, goal: float) -> Race:
    steps = _both(pipelines.speech, root, batch_size=32)
    return Race(32, goal, steps | {"torchaudio": torch_speech.from_files(root, 32)})


def _alone(batch: list[np.ndarray], goal: float, ours: Any, theirs: Any) -> Race:
    steps = _both(pipelines.alone, batch, ours, batch_size=len(batch))
    return Race(len(batch), goal, steps | {"PyTorch": torch_speech.alone(batch, theirs)})


def _spectrogram(data: Data) -> Race:
    def ours(fn: Any, audio: Any) -> Any:
        return fn.spectrogram(audio, **pipelines.SPECTROGRAM)

    return _alone(data.clips, 3, ours, torch_speech.SPECTROGRAM)


def _resample(data: Data, old: int, new: int) -> Race:
    def ours(fn: Any, audio: Any) -> Any:
        return fn.audio_resample(audio, in_rate=old, out_rate=new)

    return _alone(data.clips, 3, ours, torch_speech.resampler(old, new))


def _arithmetic(data: Data) -> Race:
    images = [image.astype(np.float32) for image in data.images if max(image.shape) <= 640][:32]
    return _alone(images, 2, lambda _, x: (x - 0.5) * 2.0 + 1.0, lambda x: (x - 0.5) * 2.0 + 1.0)


def _hour(data: Data, suffix: str) -> Race:
    root = data.speech_as(f"-hour{suffix}", [np.resize(np.concatenate(data.clips), 3600 * 16000)])
    # Without prefetching, or two hours would be in flight, one for each thread.
    pipes = [
        build(dalilite, pipelines.speech, root, batch_size=1, threads=threads, exec_async=False)
        for threads in (2, 1)
    ]
    return Race(1, None, {"2 threads": pipes[0].run, "1 thread": pipes[1].run})


def _pieces(data: Data, suffix: str) -> Race:
    ten_minutes = np.resize(np.concatenate(data.clips), 600 * 16000)
    recordings = [np.roll(ten_minutes, 100_003 * number) for number in range(8)]
    root = data.speech_as(f"-long{suffix}", recordings)
    return Race(speech.PIECES_IN_A_BATCH, 1.5, speech.pieces(root))


def _recipe(data: Data, name: str, batch_size: int, *arguments: Any) -> Race:
    """An example, whose source both libraries run."""
    options = {"batch_size": batch_size, "num_threads": 2, "device_id": None, "seed": 1}
    libraries = {"dalilite": "dalilite", "DALI": "nvidia.dali"}
    defined = {who: on_library(name, one, data.scratch) for who, one in libraries.items()}
    return Race(
        batch_size, 2, {who: one(*arguments, **options).run for who, one in defined.items()}
    )


CASES: dict[str, Callable[[Data], Race]] = {
    "training": _headline,
    "tf-defaults": lambda data: Race(
        64,
        None,
        {
            "dalilite": build(dalilite, pipelines.training, data.imagenet, batch_size=64).run,
            "tf.data": other_loaders.tf_data(data.imagenet, 64, exact=False),
        },
    ),
    "validation": lambda data: _validation(data.imagenet),
    "photos-training": lambda data: _training(data.photos, 5),
    "photos-validation": lambda data: _validation(data.photos),
    "iterator": _through_pytorch,
    "tar": lambda data: Race(64, 3.5, _both(pipelines.training, data.tar, batch_size=64)),
    "parquet-files": _parquet_against_files,
    "parquet": _parquet_against_datasets,
    "captioned-tars": _captioned_tars,
    "cached": _cached,
    "busy-consumer": _busy,
    "ragged": lambda data: _ragged(data, "pad", "crop", "erase", "normalize"),
    "ragged-pad": lambda data: _ragged(data, "pad"),
    "ragged-crop": lambda data: _ragged(data, "crop"),
    "ragged-erase": lambda data: _ragged(data, "erase"),
    "ragged-normalize": lambda data: _ragged(data, "normalize"),
    "small": _small,
    "recordio": _faces,
    "recompressed": lambda data: _training(data.saved_as([_COMMON_JPEG]), None),
    "restarts": lambda data: _training(data.saved_as([_RESTARTING_JPEG]), None),
    "progressive": lambda data: _training(data.saved_as([_PROGRESSIVE_JPEG]), 2.5),
    "png": lambda data: _training(data.saved_as([_PNG]), 2),
    "webp": lambda data: _training(data.saved_as([_WEBP]), None),
    "web-mix": lambda data: _training(data.saved_as(_WEB_MIX), 3),
    "scaling": _scaling,
    "priority": _priority,
    "speech-wav": lambda data: _speech(data.speech_as(".wav", data.clips), 6),
    "speech-flac": lambda data: _speech(data.speech, 3),
    "spectrogram": _spectrogram,
    "resample-up": lambda data: _resample(data, 16000, 22050),
    "resample-down": lambda data: _resample(data, 44100, 16000),
    "resample-odd": lambda data: _resample(data, 16000, 14420),
    "arithmetic": _arithmetic,
    "hour-wav": lambda data: _hour(data, ".wav"),
    "hour-flac": lambda data: _hour(data, ".flac"),
    "piece-wav": lambda data: _pieces(data, ".wav"),
    "piece-flac": lambda data: _pieces(data, ".flac"),
    "kaldi-fbank": lambda data: Race(len(data.clips), 5, speech.fbank(data.clips)),
    "ssd": lambda data: _recipe(
        data, "ssd", 32, data.imagenet, annotate(data.imagenet, data.scratch / "coco.json")
    ),
    "efficientnet": lambda data: _recipe(data, "efficientnet", 64, data.imagenet),
    "simclr": lambda data: _recipe(data, "simclr", 32, data.imagenet),
    "nnunet": lambda data: _recipe(data, "nnunet", 2, write_volumes(data.scratch, (140, 170, 140))),
    "resnet18": lambda data: Race(32, 2, networks.from_files("resnet18", data.imagenet)),
    "mobilenet": lambda data: Race(32, 2, networks.from_files("mobilenet_v2", data.imagenet)),
    "resnet18-forward": lambda _: Race(32, 2, networks.beside_openvino("resnet18")),
    "resnet50-forward": lambda _: Race(32, 1.5, networks.beside_openvino("resnet50")),
    "mobilenet-forward": lambda _: Race(32, 1.5, networks.beside_openvino("mobilenet_v2")),
    "alexnet": lambda _: Race(32, None, networks.from_memory("alexnet")),
    "googlenet": lambda _: Race(32, None, networks.from_memory("googlenet")),
}
