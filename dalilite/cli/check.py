"""`dalilite check`."""

import contextlib
import hashlib
import io
import json
import os
from collections import Counter
from collections.abc import Callable, Iterator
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
from dalilite.cli.console import describe_passed_over, printable, progress
from dalilite.operators.readers.io.inputs import Input
from dalilite.operators.readers.io.listing import AUDIO_FILTERS, matcher
from dalilite.operators.readers.io.members import NO_LABEL, Members

Report = dict[str, Any]
_Measure = Callable[[DataNode], list[DataNode]]
_MOST_SHOWN = 10
_DIGEST_BYTES = 16
_SIGNATURES = {b"\x89PNG": "PNG", b"fLaC": "FLAC", b"II*\0": "TIFF", b"MM\0*": "TIFF"}


def _format(content: Array) -> str:
    """The name of a file's format. We decode some files whose headers these libraries refuse."""
    with contextlib.suppress(OSError, ValueError, Image.DecompressionBombError):
        return Image.open(io.BytesIO(content.data)).format or ""
    with contextlib.suppress(soundfile.SoundFileError):
        return soundfile.info(io.BytesIO(content.data)).format
    return _SIGNATURES.get(content[:4].tobytes(), "other")


def _facts(content: Array) -> tuple[Array, Array]:
    """A file's digest, and the name of its format."""
    digest = hashlib.sha256(content.data).digest()[:_DIGEST_BYTES]
    return np.frombuffer(digest, np.uint8), np.frombuffer(_format(content).encode(), np.uint8)


def _images(files: DataNode) -> list[DataNode]:
    images = fn.decoders.image(files)
    mean = fn.reductions.mean(images, axes=[0, 1], keep_dims=True)
    sizes = fn.peek_image_shape(files, image_type=types.ANY_DATA)
    return [sizes, mean, fn.reductions.variance(images, mean, axes=[0, 1])]


def _clips(files: DataNode) -> list[DataNode]:
    audio, rate = fn.decoders.audio(files)
    mean = fn.reductions.mean(audio, axes=[0], keep_dims=True)
    return [audio.shape(), mean, fn.reductions.variance(audio, mean, axes=[0]), rate]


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
        spreads = np.percentile(sizes, [0, 50, 100], axis=0).T.tolist()
        return {
            "count": len(sizes),
            "formats": dict(self.formats.most_common()),
            "channels": dict(self.channels.most_common()),
            **({"sample_rates": dict(self.rates.most_common())} if self.rates else {}),
            **{
                axis: dict(zip(["min", "median", "max"], one, strict=True))
                for axis, one in zip(axes, spreads, strict=True)
            },
            "mean": mean.tolist(),
            "std": np.sqrt(np.maximum(mean_square - mean**2, 0)).tolist(),
        }


def _measuring(data: Input, measure: _Measure, threads: int | None) -> Batches:
    @pipeline_def(batch_size=16, num_threads=threads, on_error="skip")
    def pipeline() -> list[DataNode]:
        files, _ = fn.readers.file(file_root=data)
        measures = measure(files)  # First, so that `_facts` sees only files that can be decoded.
        return [*fn.python_function(files, function=_facts, num_outputs=2), *measures]

    return Batches(pipeline())


def _chosen_parts(batches: Batches, chosen: Array) -> Iterator[SetUp[Computed]]:
    """Of each batch, the members that are `chosen`, if it has any."""
    for number in range(len(batches)):
        start = number * batches.size
        members = np.flatnonzero(chosen[start : start + batches.size])
        if len(members):
            yield batches.compute(number, only=members)


def _survey(data: Input, threads: int | None) -> Report:
    images = _measuring(data, _images, threads)
    has_audio_suffix = matcher(AUDIO_FILTERS, False)
    listing = images.dataset
    names = map(os.fsencode, map(listing.name, range(len(listing))))
    is_audio = np.fromiter((bool(has_audio_suffix(name)) for name in names), np.bool_)
    digests = np.zeros((len(listing), _DIGEST_BYTES), np.uint8)
    is_read = np.zeros(len(listing), np.bool_)
    passed_over = dict(Counter(listing.passed_over).most_common())
    report: Report = {"files": len(listing), "passed_over": passed_over, "unreadable": []}

    def survey(batches: Batches, chosen: Array, name: str, axes: list[str]) -> None:
        """Measure the `chosen` files, and report on them under `name`."""
        statistics = _Statistics()
        for batch in batches.run(_chosen_parts(batches, chosen)):
            for member, error in batch.errors.items():
                report["unreadable"].append(
                    {"file": listing.name(batch.indices[member]), "error": error}
                )
            if indices := [batch.indices[member] for member in batch.members]:
                statistics.add(batch)
                digests[indices] = batch.outputs[0].as_array()
                is_read[indices] = True
            advance(len(batch.members) + len(batch.errors))
        if statistics.sizes:
            report[name] = statistics.report(axes)

    with progress(len(listing)) as advance:
        survey(images, ~is_audio, "images", ["height", "width"])
        if is_audio.any():
            survey(_measuring(data, _clips, threads), is_audio, "audio", ["seconds"])
    duplicates = _duplicates(listing, digests, np.flatnonzero(is_read))
    return report | {"duplicates": duplicates, "classes": _classes(data, listing)}


def _duplicates(listing: Dataset, digests: Array, indices: Array) -> list[list[str]]:
    _, groups, counts = np.unique(
        digests[indices].view(f"V{_DIGEST_BYTES}")[:, 0], return_inverse=True, return_counts=True
    )
    found: dict[int, list[str]] = {}
    for row in np.flatnonzero(counts[groups] > 1):
        found.setdefault(groups[row], []).append(listing.name(indices[row]))
    return list(found.values())


def _classes(data: Input, listing: Dataset) -> dict[str, int]:
    """How many files each class has, by its folder's name, or else by its label."""
    assert listing.labels is not None
    labels, firsts, counts = np.unique(listing.labels, return_index=True, return_counts=True)
    in_folder = os.path.isdir(data) and not isinstance(listing, Members)
    classes = {}
    for label, first, count in zip(labels.tolist(), firsts.tolist(), counts.tolist(), strict=True):
        folder, slash, _ = listing.name(first).partition("/")
        if label == NO_LABEL or (in_folder and not slash):
            classes["(none)"] = count
        else:
            classes[folder if in_folder else str(label)] = count
    return classes


def _listed(counts: dict[Any, Any]) -> str:
    items = [f"{name} {count:,.6g}" for name, count in counts.items()]
    if len(items) > _MOST_SHOWN:
        items[_MOST_SHOWN:] = [f"and {len(items) - _MOST_SHOWN} more"]
    return ", ".join(items)


def _lines(report: Report) -> list[str]:
    classes = dict(sorted(report["classes"].items(), key=lambda item: item[1]))
    lines = [
        f"Files: {report['files']:,}",
        describe_passed_over(report["passed_over"]),
        f"Classes: {len(classes)}, from the smallest: {_listed(classes)}",
    ]
    for kind in filter(report.__contains__, ("images", "audio")):
        (_, count), *facts = report[kind].items()
        lines.append(f"{kind.capitalize()}: {count:,}")
        for name, value in facts:
            if name in ("channels", "sample_rates"):
                value = {f"{key} in": files for key, files in value.items()}
            if isinstance(value, dict):
                shown = _listed(value)
            else:
                shown = ", ".join(f"{number:.4g}" for number in value)
            lines.append(f"  {name.replace('_', ' ')}: {shown}")
    lines.append(f"Groups of files with the same bytes: {len(report['duplicates']):,}")
    lines += [f"  {' = '.join(group)}" for group in report["duplicates"]]
    lines.append(f"Unreadable: {len(report['unreadable']):,}")
    return lines + [f"  {one['file']}: {one['error']}" for one in report["unreadable"]]


def check_data(paths: list[str], as_json: bool, threads: int | None) -> bool:
    """Print the report, and return whether every file could be read."""
    report = _survey(Input.of(paths), threads)
    print(json.dumps(report, indent=2) if as_json else "\n".join(map(printable, _lines(report))))
    return not report["unreadable"]
