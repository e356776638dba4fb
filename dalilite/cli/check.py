"""`dalilite check`."""

import contextlib
import hashlib
import io
import json
import os
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import soundfile
from PIL import Image

from dalilite import fn, pipeline_def, types
from dalilite._engine.batches.arrays import Array
from dalilite._engine.graph.nodes import DataNode
from dalilite.cli.batches import Batches, Computed
from dalilite.cli.console import describe_passed_over, printable, progress
from dalilite.operators.readers.io.inputs import Input
from dalilite.operators.readers.io.listing import AUDIO_FILTERS, matcher
from dalilite.operators.readers.io.members import NO_LABEL, Members

Report = dict[str, Any]
_Measure = Callable[[DataNode], list[DataNode]]
_SHOWN, _short = 10, "{:.4g}".format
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
    digest = hashlib.sha256(content.data).digest()[:16]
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


class _Kind:
    """What is known so far of the images, or of the clips."""

    def __init__(self) -> None:
        self.formats, self.channels, self.rates = Counter[str](), Counter[int](), Counter[int]()
        self.sizes: list[Array] = []
        # For each channel: the count, the sum and that of the squares.
        self.sums = np.zeros((3, 0))

    def add(self, batch: Computed) -> None:
        _, formats, shapes, means, variances, *rates = batch.outputs
        sizes = shapes.as_array()
        self.formats.update(formats.at(row).tobytes().decode() for row in range(len(formats)))
        self.channels.update(sizes[:, -1].tolist())
        self.rates.update(round(rate) for one in rates for rate in one.as_array().tolist())
        self.sizes.append(
            sizes[:, :1] / rates[0].as_array()[:, None] if rates else sizes[:, :2].copy()
        )
        for row, count in enumerate(sizes[:, :-1].prod(axis=1)):
            mean, variance = (one.at(row).ravel().astype(float) for one in (means, variances))
            if len(mean) > self.sums.shape[1]:
                self.sums = np.pad(self.sums, [(0, 0), (0, len(mean) - self.sums.shape[1])])
            if count and np.isfinite(variance).all():
                self.sums[:, : len(mean)] += count * np.array(
                    [np.ones_like(mean), mean, variance + mean**2]
                )

    def report(self, axes: list[str]) -> Report:
        sizes = np.concatenate(self.sizes)
        mean, square = self.sums[1:] / np.maximum(self.sums[0], 1)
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
            "std": np.sqrt(np.maximum(square - mean**2, 0)).tolist(),
        }


def _measuring(data: Input, measure: _Measure, threads: int | None) -> Batches:
    @pipeline_def(batch_size=16, num_threads=threads, on_error="skip")
    def pipeline() -> list[DataNode]:
        files, _ = fn.readers.file(file_root=data)
        measures = measure(files)  # First, so that `_facts` sees only files that can be decoded.
        return [*fn.python_function(files, function=_facts, num_outputs=2), *measures]

    return Batches(pipeline())


def _survey(data: Input, threads: int | None) -> Report:
    images, is_audio = _measuring(data, _images, threads), matcher(AUDIO_FILTERS, False)
    listing = images.dataset
    names = map(os.fsencode, map(listing.name, range(len(listing))))
    audible = np.fromiter((bool(is_audio(name)) for name in names), np.bool_)
    digests, is_read = np.zeros((len(listing), 16), np.uint8), np.zeros(len(listing), np.bool_)
    passed_over = dict(Counter(listing.passed_over).most_common())
    report: Report = {"files": len(listing), "passed_over": passed_over, "unreadable": []}

    def survey(batches: Batches, chosen: Array, name: str, axes: list[str]) -> None:
        kind, size = _Kind(), batches.size
        parts = (
            (number, np.flatnonzero(chosen[number * size :][:size]))
            for number in range(len(batches))
        )
        for batch in batches.run(batches.compute(*part) for part in parts if len(part[1])):
            for member, error in batch.errors.items():
                report["unreadable"].append(
                    {"file": listing.name(batch.indices[member]), "error": error}
                )
            if indices := [batch.indices[member] for member in batch.members]:
                kind.add(batch)
                digests[indices], is_read[indices] = batch.outputs[0].as_array(), True
            advance(len(batch.members) + len(batch.errors))
        report.update({name: kind.report(axes)} if kind.sizes else {})

    with progress(len(listing)) as advance:
        survey(images, ~audible, "images", ["height", "width"])
        if audible.any():
            survey(_measuring(data, _clips, threads), audible, "audio", ["seconds"])
    duplicates = _duplicates(listing, digests, np.flatnonzero(is_read))
    return report | {"duplicates": duplicates, "classes": _classes(data, listing)}


def _duplicates(listing: Any, digests: Array, indices: Array) -> list[list[str]]:
    _, groups, counts = np.unique(
        digests[indices].view("V16")[:, 0], return_inverse=True, return_counts=True
    )
    found: dict[int, list[str]] = {}
    for row in np.flatnonzero(counts[groups] > 1):
        found.setdefault(groups[row], []).append(listing.name(indices[row]))
    return list(found.values())


def _classes(data: Input, listing: Any) -> dict[str, int]:
    """By the class folder's name, or else by label."""
    labels, firsts, counts = np.unique(listing.labels, return_index=True, return_counts=True)
    classes, in_folder = {}, os.path.isdir(data) and not isinstance(listing, Members)
    for label, first, count in zip(labels.tolist(), firsts.tolist(), counts.tolist(), strict=True):
        folder, slash, _ = listing.name(first).partition("/")
        name = folder if in_folder else str(label)
        classes["(none)" if label == NO_LABEL or (in_folder and not slash) else name] = count
    return classes


def _listed(counts: dict[Any, Any]) -> str:
    items = [f"{name} {count:,.6g}" for name, count in counts.items()]
    return ", ".join(items[:_SHOWN]) + (
        f", and {len(items) - _SHOWN} more" if items[_SHOWN:] else ""
    )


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
            shown = _listed(value) if isinstance(value, dict) else ", ".join(map(_short, value))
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
