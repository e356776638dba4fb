"""Decoding all files of one reader's output, and what is learnt from that."""

import contextlib
import hashlib
import importlib.util
import io
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from enum import IntEnum
from typing import Any

import numpy as np
import soundfile
from PIL import Image

from dalilite import fn, pipeline_def, types
from dalilite._engine.batches.arrays import Array
from dalilite._engine.graph.nodes import DataNode
from dalilite._engine.pool.work import SetUp
from dalilite._engine.sampling.dataset import Dataset
from dalilite.cli.batches import Batches, Computed
from dalilite.cli.console import progress
from dalilite.operators.decoders.video.examining import examined
from dalilite.operators.readers.io.listing import (
    AUDIO_FILTERS,
    IMAGE_FILTERS,
    VIDEO_FILTERS,
    matcher,
)

Report = dict[str, Any]
_Measure = Callable[[DataNode], list[DataNode]]
_DIGEST_BYTES = 16
_SIGNATURES = {b"\x89PNG": "PNG", b"fLaC": "FLAC", b"II*\0": "TIFF", b"MM\0*": "TIFF"}
_has_audio_suffix = matcher(AUDIO_FILTERS, False)
_has_video_suffix = matcher(VIDEO_FILTERS, False)


class Medium(IntEnum):
    """What a file is decoded as."""

    IMAGE = 0
    AUDIO = 1
    VIDEO = 2


def can_check_videos() -> bool:
    """Whether the extra for them is installed. Without it, they are passed over."""
    return importlib.util.find_spec("av") is not None


def checked_filters() -> tuple[str, ...]:
    """The files to check."""
    videos = VIDEO_FILTERS if can_check_videos() else ()
    return IMAGE_FILTERS + AUDIO_FILTERS + videos


def medium_by_suffix(name: bytes) -> Medium:
    """Any name that is not one of audio or video is taken for an image's."""
    if _has_audio_suffix(name):
        return Medium.AUDIO
    return Medium.VIDEO if _has_video_suffix(name) else Medium.IMAGE


def media_by_names(dataset: Dataset) -> Array:
    """Each sample's `Medium`."""
    names = map(os.fsencode, map(dataset.name, range(len(dataset))))
    return np.fromiter(map(medium_by_suffix, names), np.int8)


def format_name(content: Array) -> str:
    """The name of a file's format. We decode some files whose headers these libraries refuse."""
    with contextlib.suppress(OSError, ValueError, Image.DecompressionBombError):
        return Image.open(io.BytesIO(content.data)).format or ""
    with contextlib.suppress(soundfile.SoundFileError):
        return soundfile.info(io.BytesIO(content.data)).format
    if content[4:11].tobytes() == b"ftypM4A":
        return "M4A"
    return _SIGNATURES.get(content[:4].tobytes(), "other")


def _facts(content: Array) -> tuple[Array, Array]:
    """A file's digest, and the name of its format."""
    digest = hashlib.sha256(content.data).digest()[:_DIGEST_BYTES]
    return np.frombuffer(digest, np.uint8), np.frombuffer(format_name(content).encode(), np.uint8)


def _with_facts(files: DataNode, measures: list[DataNode]) -> list[DataNode]:
    """The measures are recorded first, so that `_facts` sees only files that can be decoded."""
    return [*fn.python_function(files, function=_facts, num_outputs=2), *measures]


def _images(files: DataNode) -> list[DataNode]:
    images = fn.decoders.image(files)
    mean = fn.reductions.mean(images, axes=[0, 1], keep_dims=True)
    sizes = fn.peek_image_shape(files, image_type=types.ANY_DATA)
    return _with_facts(files, [sizes, mean, fn.reductions.variance(images, mean, axes=[0, 1])])


def _clips(files: DataNode) -> list[DataNode]:
    audio, rate = fn.decoders.audio(files)
    mean = fn.reductions.mean(audio, axes=[0], keep_dims=True)
    variance = fn.reductions.variance(audio, mean, axes=[0])
    return _with_facts(files, [audio.shape(), mean, variance, rate])


class _Statistics:
    """What is known so far of the images, or of the clips."""

    def __init__(self) -> None:
        self.formats = Counter[str]()
        self.channels = Counter[int]()
        self.rates = Counter[int]()
        self.sizes: list[Array] = []  # An image's height and width, or a clip's seconds.
        # A column for each channel: the count of its values, their sum, and their squares' sum.
        self.sums = np.zeros((3, 0))

    def add(self, batch: Computed) -> None:
        _digests, formats, shapes, means, variances, *audio_outputs = batch.outputs
        sizes = shapes.as_array()
        self.formats.update(formats.at(row).tobytes().decode() for row in range(len(formats)))
        self.channels.update(sizes[:, -1].tolist())
        if audio_outputs:
            rates = audio_outputs[0].as_array()
            self.rates.update(map(round, rates.tolist()))
            self.sizes.append(sizes[:, :1] / rates[:, None])
        else:
            self.sizes.append(sizes[:, :2].copy())
        for row, count in enumerate(sizes[:, :-1].prod(axis=1)):
            mean, variance = (one.at(row).ravel().astype(float) for one in (means, variances))
            if len(mean) > self.sums.shape[1]:
                self.sums = np.pad(self.sums, [(0, 0), (0, len(mean) - self.sums.shape[1])])
            if count and np.isfinite(variance).all():
                moments = np.array([np.ones_like(mean), mean, variance + mean**2])
                self.sums[:, : len(mean)] += count * moments

    def report(self, axes: list[str]) -> Report:
        sizes = np.concatenate(self.sizes)
        mean, mean_square = self.sums[1:] / np.maximum(self.sums[0], 1)
        return {
            "count": len(sizes),
            "formats": dict(self.formats.most_common()),
            "channels": dict(self.channels.most_common()),
            **({"sample_rates": dict(self.rates.most_common())} if self.rates else {}),
            **_spreads(axes, sizes),
            "mean": mean.tolist(),
            "std": np.sqrt(np.maximum(mean_square - mean**2, 0)).tolist(),
        }


class _VideoStatistics:
    """What is known so far of the videos."""

    def __init__(self) -> None:
        self.codecs = Counter[str]()
        self.sizes: list[Array] = []

    def add(self, batch: Computed) -> None:
        _digests, codecs, sizes = batch.outputs
        self.codecs.update(codecs.at(row).tobytes().decode() for row in range(len(codecs)))
        self.sizes.append(sizes.as_array().copy())

    def report(self) -> Report:
        sizes = np.concatenate(self.sizes)
        spreads = _spreads(["frames", "seconds", "height", "width"], sizes)
        return {"count": len(sizes), "codecs": dict(self.codecs.most_common()), **spreads}


def _spreads(axes: list[str], sizes: Array) -> Report:
    """The least, the median and the most of each column."""
    spreads = np.percentile(sizes, [0, 50, 100], axis=0).T.tolist()
    return {
        axis: dict(zip(["min", "median", "max"], one, strict=True))
        for axis, one in zip(axes, spreads, strict=True)
    }


def _chosen_parts(batches: Batches, chosen: Array) -> Iterator[SetUp[Computed]]:
    """Of each batch, the members that are `chosen`, if it has any."""
    for number in range(len(batches)):
        start = number * batches.size
        members = np.flatnonzero(chosen[start : start + batches.size])
        if len(members):
            yield batches.compute(number, only=members)


class Survey:
    """The files of one node.

    Args:
        read: Records a reader, and returns that node.

    Attributes:
        image_sizes: After `run`, each sample's height and width; 0 if it is no readable image.
    """

    def __init__(self, read: Callable[[], DataNode], threads: int | None) -> None:
        self._read = read
        self._threads = threads
        self._images = self._measuring(_images)
        self.dataset = self._images.dataset
        self._digests = np.zeros((len(self.dataset), _DIGEST_BYTES), np.uint8)
        self._is_read = np.zeros(len(self.dataset), np.bool_)
        self._errors: dict[int, str] = {}
        self.image_sizes = np.zeros((len(self.dataset), 2), np.int32)

    def _measuring(self, measure: _Measure) -> Batches:
        @pipeline_def(batch_size=16, num_threads=self._threads, on_error="skip")
        def pipeline() -> list[DataNode]:
            return measure(self._read())

        return Batches(pipeline())

    def run(self, media: Array) -> Report:
        """Decode each as its `Medium`, and report on the kinds that there are."""
        is_image, is_audio, is_video = (media == medium for medium in Medium)
        images, clips, videos = _Statistics(), _Statistics(), _VideoStatistics()
        with progress(len(self.dataset)) as advance:
            self._measure(self._images, is_image, images.add, advance)
            if is_audio.any():
                self._measure(self._measuring(_clips), is_audio, clips.add, advance)
            if is_video.any():
                self._measure(self._measuring(examined), is_video, videos.add, advance)
        report = {}
        if images.sizes:
            self.image_sizes[self._is_read & is_image] = np.concatenate(images.sizes)
            report["images"] = images.report(["height", "width"])
        if clips.sizes:
            report["audio"] = clips.report(["seconds"])
        if videos.sizes:
            report["videos"] = videos.report()
        return report

    def _measure(
        self,
        batches: Batches,
        chosen: Array,
        add: Callable[[Computed], None],
        advance: Callable[[int], None],
    ) -> None:
        for batch in batches.run(_chosen_parts(batches, chosen)):
            self._errors |= {batch.indices[member]: error for member, error in batch.errors.items()}
            if indices := [batch.indices[member] for member in batch.members]:
                add(batch)
                self._digests[indices] = batch.outputs[0].as_array()[:, :_DIGEST_BYTES]
                self._is_read[indices] = True
            advance(len(batch.members) + len(batch.errors))

    def unreadable(self, name: Callable[[int], str]) -> list[dict[str, str]]:
        """Each file that failed, with its error."""
        return [{"file": name(index), "error": error} for index, error in self._errors.items()]

    def duplicates(self, name: Callable[[int], str]) -> list[list[str]]:
        """The groups of files that have the same bytes."""
        indices = np.flatnonzero(self._is_read)
        digests = self._digests[indices].view(f"V{_DIGEST_BYTES}")[:, 0]
        _, groups, counts = np.unique(digests, return_inverse=True, return_counts=True)
        found: dict[int, list[str]] = {}
        for row in np.flatnonzero(counts[groups] > 1):
            found.setdefault(groups[row], []).append(name(int(indices[row])))
        return list(found.values())


def other_sizes(surveys: Sequence[Survey]) -> list[int]:
    """The samples whose images are not all of one size, as an image and its mask should be."""
    if len(surveys) < 2:
        return []
    sizes = np.stack([survey.image_sizes for survey in surveys])
    differs = (sizes != sizes.max(axis=0)) & (sizes > 0)
    return np.flatnonzero(differs.any(axis=(0, 2))).tolist()
