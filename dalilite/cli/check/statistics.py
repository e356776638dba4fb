"""What is measured of each file, and the statistics over all files of one medium."""

import hashlib
from collections import Counter
from typing import Any

import numpy as np

from dalilite import fn, types
from dalilite._engine.batches.arrays import Array
from dalilite._engine.graph.nodes import DataNode
from dalilite.cli.batches import Computed
from dalilite.cli.check.media import format_name

Report = dict[str, Any]
DIGEST_BYTES = 16


def _facts(content: Array) -> tuple[Array, Array]:
    """A file's digest, and the name of its format."""
    digest = hashlib.sha256(content.data).digest()[:DIGEST_BYTES]
    return np.frombuffer(digest, np.uint8), np.frombuffer(format_name(content).encode(), np.uint8)


def _with_facts(files: DataNode, measures: list[DataNode]) -> list[DataNode]:
    """The measures are recorded first, so that `_facts` sees only files that can be decoded."""
    return [*fn.python_function(files, function=_facts, num_outputs=2), *measures]


def measure_images(files: DataNode) -> list[DataNode]:
    """Each file's digest, format and shape, and its channels' means and variances."""
    images = fn.decoders.image(files)
    mean = fn.reductions.mean(images, axes=[0, 1], keep_dims=True)
    sizes = fn.peek_image_shape(files, image_type=types.ANY_DATA)
    return _with_facts(files, [sizes, mean, fn.reductions.variance(images, mean, axes=[0, 1])])


def measure_clips(files: DataNode) -> list[DataNode]:
    """As `measure_images`, and then the sample rate."""
    audio, rate = fn.decoders.audio(files)
    mean = fn.reductions.mean(audio, axes=[0], keep_dims=True)
    variance = fn.reductions.variance(audio, mean, axes=[0])
    return _with_facts(files, [audio.shape(), mean, variance, rate])


class Statistics:
    """What is known so far of the images, or of the clips."""

    def __init__(self) -> None:
        self.formats = Counter[str]()
        self.channels = Counter[int]()
        self.rates = Counter[int]()
        self.sizes: list[Array] = []  # An image's height and width, or a clip's seconds.
        # A column for each channel: the count of its values, their sum, and their squares' sum.
        self.sums = np.zeros((3, 0))

    def add(self, batch: Computed) -> None:
        """Take in the outputs of `measure_images` or `measure_clips`."""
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
        """The report's section, in which `axes` name the columns of `sizes`."""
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


class VideoStatistics:
    """What is known so far of the videos."""

    def __init__(self) -> None:
        self.codecs = Counter[str]()
        self.sizes: list[Array] = []

    def add(self, batch: Computed) -> None:
        """Take in the outputs of `examined`."""
        _digests, codecs, sizes = batch.outputs
        self.codecs.update(codecs.at(row).tobytes().decode() for row in range(len(codecs)))
        self.sizes.append(sizes.as_array().copy())

    def report(self) -> Report:
        """The report's section."""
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
