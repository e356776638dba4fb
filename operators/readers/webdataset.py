"""`fn.readers.webdataset`."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

import numpy as np

from dalilite.arguments import output_dtype
from dalilite.batch import Batch
from dalilite.declare import operator
from dalilite.graph import DataNode, Node
from dalilite.sampling import Sampling
from dalilite.stage import Stage
from dalilite.types import UINT8, DALIDataType
from dalilite.work import Steps

from . import tar
from .archives import Archives, Contents
from .file_list import HINTS, PathName
from .listing import is_litter
from .storage import Options, Storage

_Sample = tuple[bytes, dict[bytes, tuple[int, int]]]
"""A key, and for each extension an offset and a size."""


def _split(name: bytes) -> tuple[bytes, bytes] | None:
    """A member's key and extension, which starts at the first dot of its own name."""
    folder, slash, base = name.removeprefix(b"./").rpartition(b"/")
    stem, _, extension = base.partition(b".")
    hidden = folder and any(is_litter(part) for part in folder.split(b"/") if part.strip(b"."))
    return (folder + slash + stem, extension) if stem and extension and not hidden else None


def _grouped(members: Iterable[tar.Member]) -> list[_Sample]:
    samples: list[_Sample] = []
    latest: dict[bytes, dict[bytes, tuple[int, int]]] = {}
    for name, offset, size in members:
        if split := _split(name):
            key, extension = split
            if key not in latest or extension in latest[key]:
                latest[key] = {}
                samples.append((key, latest[key]))
            latest[key][extension] = offset, size
    return samples


def _indexed(content: bytes) -> list[_Sample]:
    """The samples of an index from DALI's wds2idx. From version 1.2 on, it has their names."""
    first, *lines = [line.split() for line in content.splitlines() if line.strip()] or [[]]
    width = {b"v1.1": 3, b"v1.2": 4}.get(first[0] if first else b"")
    if width is None or first[1:] != [b"%d" % len(lines)] or any(len(one) % width for one in lines):
        raise ValueError(
            "expected an index of version v1.1 or v1.2, with as many lines as it states"
        )
    samples: list[_Sample] = []
    for number, words in enumerate(lines):
        if split := _split(words[3]) if width == 4 else (b"%d" % number, b""):
            starts = range(0, len(words), width)
            samples.append(
                (split[0], {words[at]: (int(words[at + 1]), int(words[at + 2])) for at in starts})
            )
    return samples


@operator(family="fn.readers", hints=HINTS)
def webdataset(
    *,
    paths: Sequence[PathName],
    ext: Sequence[str],
    index_paths: Sequence[PathName] | None = None,
    missing_component_behavior: Literal["", "empty", "skip", "error"] = "",
    case_sensitive_extensions: bool = True,
    dtypes: Sequence[DALIDataType] | None = None,
    storage_options: Options = None,
    sampling: Sampling,
) -> DataNode | list[DataNode]:
    """Read samples from tar archives. Files whose paths agree up to their extension form one.

    Args:
        paths: The archives, which must not be compressed. They may be URLs.
        ext: For each output, the extension of its file; or several, as in ``"jpg;png"``. An
            extension starts at the first dot of a file's own name.
        index_paths: For each archive, an index from DALI's wds2idx, which spares listing it.
        missing_component_behavior: Whether a sample without one of the files gets an empty
            output, which is the default; is left out; or is an error.
        case_sensitive_extensions: Whether ``JPG`` differs from ``jpg``.
        dtypes: For each output, the type to take its bytes as; by default, uint8.
        storage_options: For URLs, fsspec's options.

    Returns:
        The content of a file for each of `ext`.
    """
    if not ext or len(dtypes or ext) != len(ext):
        raise ValueError("expected at least one ext, and as many dtypes if any are given")
    paths = [
        one for path in paths for one in getattr(path, "shards", None) or [path]
    ]  # An `Input`.
    fold = (lambda name: name) if case_sensitive_extensions else bytes.lower
    choices = [set(fold(os.fsencode(one)).split(b";")) for one in ext]

    def complete(samples: list[_Sample]) -> Iterator[tuple[bytes, list[tuple[int, int]]]]:
        for key, files in samples:
            parts = [
                next((files[name] for name in files if fold(name) in one), None) for one in choices
            ]
            if None in parts and missing_component_behavior == "error":
                raise ValueError(f"sample {os.fsdecode(key)} has no {ext[parts.index(None)]!r}")
            if None not in parts or missing_component_behavior != "skip":
                yield key, [part or (0, 0) for part in parts]

    def chosen(samples: list[_Sample]) -> Contents:
        kept = list(complete(samples))
        parts = np.array([parts for _, parts in kept], np.int64).reshape(len(kept), len(ext), 2)
        return Contents(parts, [key for key, _ in kept])

    def listed() -> Archives:
        return Archives(
            paths,
            index_paths,
            Storage(storage_options),
            lambda file: chosen(_grouped(tar.members(file))),
            lambda content: chosen(_indexed(content)),
        )

    options = {"dtypes": [output_dtype(dtype, np.uint8) for dtype in dtypes or [UINT8] * len(ext)]}
    outputs = Node(_set_up, (), options, len(ext), reader=(listed, sampling)).outputs()
    return outputs if len(outputs) > 1 else outputs[0]


def _set_up(stage: Stage, *, dtypes: list[np.dtype[np.generic]]) -> Steps[list[Batch]]:
    outputs = []
    for part, dtype in zip((yield from stage.state.read(stage)), dtypes, strict=True):
        odd = np.flatnonzero(part.sizes % dtype.itemsize).tolist()
        stage.reject(
            {
                row: ValueError(f"{part.sizes[row]} bytes are no whole number of {dtype}")
                for row in odd
            }
        )
        outputs.append(Batch(part.shapes // dtype.itemsize, dtype, "", part.addresses, part.owner))
    return outputs
