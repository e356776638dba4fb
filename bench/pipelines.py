"""The benchmarked pipelines. `dali` is either `dalilite` or `nvidia.dali`: the source is one."""

import itertools
from typing import Any

import numpy as np

MEAN = [0.485 * 255, 0.456 * 255, 0.406 * 255]
STD = [0.229 * 255, 0.224 * 255, 0.225 * 255]


def build(
    dali: Any, graph: Any, *arguments: Any, batch_size: int, threads: int = 2, **options: Any
) -> Any:
    """Make ``graph(dali.fn, *arguments)`` a built pipeline."""
    define = dali.pipeline_def(
        batch_size=batch_size, num_threads=threads, device_id=None, seed=1, **options
    )
    pipe = define(lambda: graph(dali.fn, *arguments))()
    pipe.build()
    return pipe


def faces(fn: Any, path: str, index: str) -> Any:
    """Face recognition, as InsightFace's arcface_torch reads it."""
    options = {"random_shuffle": True, "initial_fill": 1024, "name": "reader"}
    files, labels = fn.readers.mxnet(path=path, index_path=index, **options)
    images, mirror = fn.decoders.image(files), fn.random.coin_flip()
    return fn.crop_mirror_normalize(images, mean=127.5, std=127.5, mirror=mirror), labels


def training(fn: Any, root: str, **options: Any) -> Any:
    """From a folder, or from a tar archive."""
    options = {"random_shuffle": True, "initial_fill": 64, "name": "reader"} | options
    if root.endswith(".tar"):
        files, labels = fn.readers.webdataset(paths=[root], ext=["jpg", "cls"], **options)
    else:
        files, labels = fn.readers.file(file_root=root, **options)
    return augmented(fn, files), labels


def augmented(fn: Any, files: Any) -> Any:
    """ImageNet's usual training images."""
    images = fn.resize(fn.decoders.image_random_crop(files), size=[224, 224])
    mirror = fn.random.coin_flip()
    return fn.crop_mirror_normalize(images, mean=MEAN, std=STD, mirror=mirror)


def validation(fn: Any, root: str, layout: str = "CHW") -> Any:
    files, labels = fn.readers.file(file_root=root)
    images = fn.resize(fn.decoders.image(files), resize_shorter=256)
    options = {"crop": [224, 224], "mean": MEAN, "std": STD, "output_layout": layout}
    return fn.crop_mirror_normalize(images, **options), labels


def validation_fused_by_hand(fn: Any, root: str) -> Any:
    """What a DALI expert writes, so that it does not resize what the crop discards."""
    files, labels = fn.readers.file(file_root=root)
    images = fn.resize_crop_mirror(fn.decoders.image(files), resize_shorter=256, crop=[224, 224])
    return fn.crop_mirror_normalize(images, mean=MEAN, std=STD), labels


def _from_memory(fn: Any, batches: list[Any]) -> Any:
    return fn.external_source(itertools.cycle(batches), layout="HWC", no_copy=True)


def _erase(fn: Any, images: Any) -> Any:
    anchor = fn.random.uniform(range=[0, 0.75], shape=[2])
    return fn.erase(images, anchor=anchor, shape=[0.25, 0.25], normalized=True, axis_names="HW")


def _crop(fn: Any, images: Any, size: int, **options: Any) -> Any:
    x, y = fn.random.uniform(range=[0, 1]), fn.random.uniform(range=[0, 1])
    return fn.crop(images, crop=[size, size], crop_pos_x=x, crop_pos_y=y, **options)


_STAGES = {
    "pad": lambda fn, images: fn.pad(images, axis_names="HW"),
    "crop": lambda fn, images: _crop(fn, images, 224, out_of_bounds_policy="pad"),
    "erase": _erase,
    "normalize": lambda fn, images: fn.normalize(images, axis_names="HW"),
}


def ragged(fn: Any, batches: list[list[np.ndarray]], stages: list[str]) -> Any:
    images = _from_memory(fn, batches)
    for stage in stages:
        images = _STAGES[stage](fn, images)
    return images


def small(fn: Any, batches: list[np.ndarray], int32: Any) -> Any:
    """The usual CIFAR recipe: a 32x32 crop from the image padded by 4, cutout and a mirror."""
    images = _from_memory(fn, batches)
    start = fn.random.uniform(range=[-4, 4], shape=[2], dtype=int32)
    images = fn.slice(images, start=start, shape=[32, 32], out_of_bounds_policy="pad")
    mirror = fn.random.coin_flip()
    return fn.crop_mirror_normalize(_erase(fn, images), mean=MEAN, std=STD, mirror=mirror)


SPECTROGRAM = {"nfft": 512, "window_length": 320, "window_step": 160}


def speech(fn: Any, root: str) -> Any:
    files, _ = fn.readers.file(file_root=root)
    audio, _ = fn.decoders.audio(files, downmix=True)
    begin, length = fn.nonsilent_region(audio)
    audio = fn.preemphasis_filter(fn.slice(audio, begin, length, axes=[0]))
    mel = fn.mel_filter_bank(fn.spectrogram(audio, **SPECTROGRAM), nfilter=80, sample_rate=16000)
    return fn.pad(fn.normalize(fn.to_decibels(mel), axes=[1]), axes=[1])


def alone(fn: Any, batch: list[np.ndarray], work: Any) -> Any:
    return work(fn, fn.external_source(itertools.repeat(batch), no_copy=True))
