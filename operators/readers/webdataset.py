"""`fn.readers.webdataset`."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import IO, Literal

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.batches.enums import UINT8, DALIDataType
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, Node
from dalilite._engine.pool.work import SetUp
from dalilite._engine.sampling.dataset import as_text
from dalilite._engine.sampling.options import Sampling
from dalilite._engine.stages.arguments import output_dtype
from dalilite._engine.stages.context import OpContext
from dalilite._jit import align_up

from .io import tar
from .io.archives import UNCHECKED, Contents, Unfit
from .io.file_list import HINTS, PathName
from .io.indexes import tar_index
from .io.listing import is_litter
from .io.storage import Options, Storage
from .io.tar_archives import TarArchives, name_checksum

_Part = tuple[int, int, int]
"""The offset, the size and the checksum of a `tar.Member`. Plain tuples are faster to list."""
_Sample = tuple[bytes, dict[bytes, _Part]]
"""A key, and the file of each extension."""

_MISSING = 0, 0, UNCHECKED


def _split(name: bytes) -> tuple[bytes, bytes] | None:
    """A member's key and extension, which starts at the first dot of its own name."""
    folder, slash, base = name.removeprefix(b"./").rpartition(b"/")
    stem, _, extension = base.partition(b".")
    hidden = folder and any(is_litter(part) for part in folder.split(b"/") if part.strip(b"."))
    return (folder + slash + stem, extension) if stem and extension and not hidden else None


def _grouped(
    members: Iterable[tar.Member], rivals: Callable[[bytes, bytes], bool]
) -> list[_Sample]:
    """A member joins the latest sample of its key, unless that has its extension already.

    A member that comes apart from that sample also starts a new one if it `rivals` one of its
    files, as a PNG does a JPEG for the output ``"jpg;png"``.
    """
    samples: list[_Sample] = []
    latest: dict[bytes, dict[bytes, _Part]] = {}
    previous_key = None
    for member in members:
        if split := _split(member.name):
            key, extension = split
            files = latest.get(key)
            if (
                files is None
                or extension in files
                or (key != previous_key and any(rivals(extension, other) for other in files))
            ):
                files = latest[key] = {}
                samples.append((key, files))
            files[extension] = member.offset, member.size, member.checksum
            previous_key = key
    return samples


def _require_listed_to_the_end(parts: Array, archive: IO[bytes]) -> None:
    """Raise if files follow those of an index. The others are checked as they are read."""
    end = int(parts.sum(axis=1).max(initial=0))
    try:
        if (parts[:, 0] < tar.BLOCK).any() or (parts[:, 0] % tar.BLOCK).any():
            raise ValueError("an offset is none at which a member can start")
        rest = tar.members(archive, align_up(end, tar.BLOCK))
        if unlisted := next((member.name for member in rest if _split(member.name)), None):
            raise ValueError(f"the index ends before {as_text(unlisted)}")
    except ValueError as error:
        raise ValueError(f"the index does not belong to this archive: {error}") from None


def _indexed(content: bytes, archive: IO[bytes]) -> list[_Sample]:
    """The samples of an index from DALI's wds2idx. From version 1.2 on, it has their names."""
    index = tar_index(content, archive.seek(0, os.SEEK_END))
    _require_listed_to_the_end(index.parts, archive)
    names = index.names or [b""] * len(index.parts)
    offsets, sizes = index.parts.T.tolist()
    parts = list(zip(offsets, sizes, map(name_checksum, names), strict=True))
    samples: list[_Sample] = []
    ends = itertools.pairwise([0, *itertools.accumulate(index.counts)])
    for number, (start, end) in enumerate(ends):
        if not (split := _split(names[start]) if index.names else (b"%d" % number, b"")):
            continue
        files: dict[bytes, _Part] = {}
        samples.append((split[0], files))
        for at in range(start, end):
            if index.extensions[at] in files:  # wds2idx puts neighbours of one key on one line.
                files = {}
                samples.append((split[0], files))
            files[index.extensions[at]] = parts[at]
    return samples


def _first(files: dict[bytes, _Part], wanted: set[bytes], fold: Callable[[bytes], bytes]) -> bytes:
    """The extension of a sample's first file that is wanted, or nothing."""
    for extension in files:
        if fold(extension) in wanted:
            return extension
    return b""


@operator(family="fn.readers", hints=HINTS, locating=["storage_options"])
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
    fold = (lambda name: name) if case_sensitive_extensions else bytes.lower
    choices = [set(fold(os.fsencode(one)).split(b";")) for one in ext]

    def rivals(first: bytes, second: bytes) -> bool:
        return any({fold(first), fold(second)} <= choice for choice in choices)

    def complete(samples: list[_Sample]) -> Iterator[tuple[_Sample, list[bytes]]]:
        for sample in samples:
            key, files = sample
            found = [_first(files, one, fold) for one in choices]
            if b"" in found and missing_component_behavior == "error":
                raise Unfit(f"sample {as_text(key)} has no {ext[found.index(b'')]!r}")
            if missing_component_behavior != "skip" or b"" not in found:
                yield sample, found

    def chosen(samples: list[_Sample]) -> Contents:
        kept = list(complete(samples))
        parts = (files.get(name, _MISSING) for (_, files), found in kept for name in found)
        table = np.fromiter(itertools.chain.from_iterable(parts), np.int64).reshape(-1, len(ext), 3)
        companions = (
            [tar.Member(name, *part) for name, part in files.items() if name not in found]
            for (_, files), found in kept
        )
        return Contents(
            parts=table[..., :2],
            checksums=table[..., 2],
            keys=[key for (key, _), _ in kept],
            companions=companions,
            extensions=np.array([found for _, found in kept], np.bytes_),
        )

    def listed() -> TarArchives:
        return TarArchives(
            paths,
            index_paths,
            Storage(storage_options),
            lambda archive: chosen(_grouped(tar.members(archive), rivals)),
            lambda content, archive: chosen(_indexed(content, archive)),
            listed_by=("webdataset", *ext, missing_component_behavior, case_sensitive_extensions),
        )

    options = {"dtypes": [output_dtype(dtype, np.uint8) for dtype in dtypes or [UINT8] * len(ext)]}
    outputs = Node(_set_up, (), options, len(ext), reader=(listed, sampling)).outputs()
    return outputs if len(outputs) > 1 else outputs[0]


def _viewed_as(context: OpContext, part: Batch, dtype: np.dtype[np.generic]) -> Batch:
    if dtype == part.dtype:
        return part
    odd_rows = np.flatnonzero(part.sizes % dtype.itemsize).tolist()
    complaint = f"bytes are no whole number of {dtype}"
    context.reject({row: ValueError(f"{part.sizes[row]} {complaint}") for row in odd_rows})
    return Batch(part.shapes // dtype.itemsize, dtype, "", part.addresses, part.owner)


def _set_up(context: OpContext, *, dtypes: list[np.dtype[np.generic]]) -> SetUp[list[Batch]]:
    parts = yield from context.state.read(context)
    return [_viewed_as(context, part, dtype) for part, dtype in zip(parts, dtypes, strict=True)]
