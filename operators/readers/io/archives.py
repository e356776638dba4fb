"""Samples that are parts of a few large files."""

import functools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Any, NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.batches.memory import address_of
from dalilite._engine.pool.work import SetUp
from dalilite._engine.sampling.dataset import Dataset
from dalilite._engine.stages.context import OpContext
from dalilite._engine.stages.faults import DatasetChanged

from . import patterns
from .file_list import FileList, PathName, fingerprint_of
from .listing import Listing
from .reading import Parts, read_files
from .storage import Storage
from .urls import Address

NOWHERE = -1
"""The offset of a part that is a link to nothing."""
UNCHECKED = -1
"""The checksum of a part that has none."""

_LISTED_AT_ONCE = 8

_COMPRESSED = {
    b"\x1f\x8b\x08": "gzip",
    b"BZh9": "bzip2",
    b"\xfd7zXZ": "xz",
    b"\x28\xb5\x2f\xfd": "zstd",
}


class Contents(NamedTuple):
    """One archive's samples.

    Attributes:
        parts: An offset and a size for each part of each sample.
        checksums: For each part of each sample, what tells it from other bytes at that offset.
        keys: The samples' names, if they have any.
        companions: For each sample, the members of a tar that belong to it, but not to its parts.
    """

    parts: Array
    checksums: Array
    keys: Sequence[bytes] = ()
    companions: Iterable[Sequence[Any]] = ()


def compression_of(start: bytes) -> str:
    """For a file that cannot be read, a remark if it starts as a compressed one does."""
    for magic, name in _COMPRESSED.items():
        if start.startswith(magic):
            return f"; it is compressed with {name}, and must be unpacked to be read in any order"
    return ""


class Archives(Dataset):
    """The samples of all `paths`, in order.

    Args:
        indices: An index file for each, or none.
        scan: Lists an archive.
        parse: Lists an archive from the content of its index. Both raise ValueError if it is bad.

    Attributes:
        header_size: How many bytes before each part are read with it, for `differs`.
    """

    header_size = 0

    def __init__(
        self,
        paths: Sequence[PathName],
        indices: Sequence[PathName] | None,
        storage: Storage,
        scan: Callable[[IO[bytes]], Contents],
        parse: Callable[[bytes, IO[bytes]], Contents] | None = None,
    ) -> None:
        paths = patterns.expanded(paths, storage)
        indices = indices and patterns.expanded(indices, storage)
        if indices and len(indices) != len(paths):
            raise ValueError(
                f"expected an index for each of {len(paths)} files, got {len(indices)}"
            )
        self._files = FileList("", Listing.of((os.fsencode(path), 0) for path in paths), storage)
        self.home = tuple(map(self._files.path, range(len(paths))))
        self.extra_prefetch = self._files.extra_prefetch
        self._indices = indices
        self._scan = scan
        self._parse = parse
        self.is_indexed = bool(indices)
        self._keys = []
        parts = []
        checksums = []
        for contents in self._list():
            parts.append(contents.parts)
            checksums.append(contents.checksums)
            self._keys.append(Listing.of((key or b"?", 0) for key in contents.keys))
        self.has_own_names = any(len(keys.labels) for keys in self._keys)
        self._starts = np.cumsum([0, *map(len, parts)])
        if not len(self):
            raise ValueError(f"found no samples in {list(paths)!r:.200}")
        self._parts = np.concatenate(parts)
        self.checksums = np.concatenate(checksums)
        self._has_broken_links = self._parts.min() == NOWHERE

    def _list(self) -> Iterator[Contents]:
        """Each archive's contents. Remote ones are listed side by side, to hide the latency."""
        files = range(len(self._files))
        paths = [*map(self._files.name, files), *map(os.fsdecode, self._indices or ())]
        if not self._files.is_remote or any(Address.of(path).is_chain for path in paths):
            yield from map(self._list_one, files)
            return
        with ThreadPoolExecutor(_LISTED_AT_ONCE, "dalilite-list") as threads:
            yield from threads.map(self._list_one, files)

    def _list_one(self, file: int) -> Contents:
        storage = self._files.storage
        source = self._files.name(file)
        try:
            with storage.open(self._files.path(file)) as archive:
                if not (self._indices and self._parse):
                    return self._scan(archive)
                source += f" with the index {os.fsdecode(self._indices[file])}"
                with storage.open(os.fsdecode(self._indices[file])) as index:
                    return self._parse(index.read(), archive)
        except ValueError as error:
            raise ValueError(f"cannot read {source}: {error}") from None

    def __len__(self) -> int:
        return int(self._starts[-1])

    def _place(self, index: int) -> tuple[int, int]:
        """A sample's file, and its number there."""
        file = int(self._starts.searchsorted(index, "right")) - 1
        return file, index - int(self._starts[file])

    def _find(self, index: int) -> tuple[int, str]:
        """A sample's file, and its key or number there."""
        file, number = self._place(index)
        keys = self._keys[file]
        return file, keys.name(number) if len(keys.labels) else str(number)

    def name(self, index: int) -> str:
        file, key = self._find(index)
        return f"{self._files.name(file)}:{key}"

    def output_name(self, index: int) -> str:
        file, key = self._find(index)
        return f"{os.path.basename(self._files.name(file))}/{key}"

    def stamp(self, index: int) -> object:
        file, key = self._find(index)
        return self._files.stamp(file), key, self._parts[index].tolist()

    @functools.cached_property
    def fingerprint(self) -> str:
        names = self._files.listing.without_common_folder().names
        return fingerprint_of(names, self._starts, self._parts)

    def changed(self) -> DatasetChanged:
        """The error for a sample that is not where the listing has it."""
        if self.is_indexed:
            return DatasetChanged("the archive is damaged here, or does not belong to its index")
        return DatasetChanged("the archive has changed since it was listed")

    def differs(self, read: Batch, checksums: Array) -> Array:
        """Which of some parts, each read with its header, are not the ones that were listed."""
        return np.zeros(len(read), np.bool_)

    def read(self, context: OpContext) -> SetUp[list[Batch]]:
        """A batch of bytes for each part."""
        count = self._parts.shape[1]
        parts = self._parts[context.indices]
        if self._has_broken_links:
            broken = np.flatnonzero((parts == NOWHERE).any(axis=(1, 2))).tolist()
            message = "it is a link to a file that the archive lacks"
            context.reject({row: FileNotFoundError(message) for row in broken})
        files = self._starts.searchsorted(context.indices, "right") - 1
        rows, columns = np.nonzero(parts[..., 0] | parts[..., 1])  # A missing part is all zeros.
        offsets, sizes = parts[rows, columns].T
        reading = context.take(rows)
        spans = Parts(offsets - self.header_size, sizes + self.header_size)
        read = yield from read_files(reading, self._files, files[rows], spans)
        stale = np.flatnonzero(self.differs(read, self.checksums[reading.indices, columns]))
        reading.reject({row: self.changed() for row in stale.tolist()})
        addresses = np.full((count, len(context)), address_of(self._parts))  # For empty parts.
        addresses[columns, rows] = read.addresses + self.header_size
        return [
            Batch(parts[:, at, 1:].copy(), np.uint8, "", addresses[at], read) for at in range(count)
        ]
