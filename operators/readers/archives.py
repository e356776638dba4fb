"""Samples that are parts of a few large files."""

import functools
import os
from collections.abc import Callable, Sequence
from typing import IO, NamedTuple

import numpy as np

from dalilite.batch import Array, Batch
from dalilite.dataset import Dataset
from dalilite.memory import address_of
from dalilite.stage import Stage
from dalilite.work import Steps

from .file_list import FileList, PathName, fingerprint_of
from .listing import Listing
from .reading import read_files
from .storage import Storage

_COMPRESSED = {
    b"\x1f\x8b\x08": "gzip",
    b"BZh9": "bzip2",
    b"\xfd7zXZ": "xz",
    b"\x28\xb5\x2f\xfd": "zstd",
}


class Contents(NamedTuple):
    """One archive's samples: an offset and a size for each part of each, and their keys."""

    parts: Array
    keys: Sequence[bytes] = ()


def compression_of(start: bytes) -> str:
    """For a file that cannot be read, a remark if it starts as a compressed one does."""
    found = [name for magic, name in _COMPRESSED.items() if start.startswith(magic)]
    return (
        f"; it is compressed with {found[0]}, and must be unpacked to be read in any order"
        if found
        else ""
    )


class Archives(Dataset):
    """The samples of all `paths`, in order.

    Args:
        indices: An index file for each, or none.
        scan: Lists an archive, and `parse` an index file. Both raise ValueError if it is bad.
    """

    def __init__(
        self,
        paths: Sequence[PathName],
        indices: Sequence[PathName] | None,
        storage: Storage,
        scan: Callable[[IO[bytes]], Contents],
        parse: Callable[[bytes], Contents] | None = None,
    ) -> None:
        if indices and len(indices) != len(paths):
            raise ValueError(
                f"expected an index for each of {len(paths)} files, got {len(indices)}"
            )
        self._files = FileList("", Listing.of((os.fsencode(path), 0) for path in paths), storage)
        self.home, self.lead_time = (
            tuple(map(self._files.path, range(len(paths)))),
            self._files.lead_time,
        )
        tables, self._keys = [], []
        for number, path in enumerate(map(os.fsdecode, indices or paths)):
            with storage.open(path) as file:
                try:
                    parts, keys = parse(file.read()) if indices and parse else scan(file)
                except ValueError as error:
                    raise ValueError(f"cannot read {path}: {error}") from None
            with storage.open(os.fspath(paths[number])) as file:
                if not (
                    parts.min(initial=0) >= 0
                    and parts.sum(axis=2).max(initial=0) <= file.seek(0, os.SEEK_END)
                ):
                    raise ValueError(
                        f"{paths[number]} is cut off, or does not belong to the index {path}"
                    )
            tables.append(parts)
            self._keys.append(Listing.of((key or b"?", 0) for key in keys))
        self._starts = np.cumsum([0, *map(len, tables)])
        if not len(self):
            raise ValueError(f"found no samples in {list(paths)!r:.200}")
        self._parts = np.concatenate(tables)

    def __len__(self) -> int:
        return int(self._starts[-1])

    def _find(self, index: int) -> tuple[int, str]:
        """A sample's file, and its key or number there."""
        file = int(self._starts.searchsorted(index, "right")) - 1
        keys, number = self._keys[file], index - int(self._starts[file])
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

    def read(self, stage: Stage) -> Steps[list[Batch]]:
        """A batch of bytes for each part."""
        count, parts = self._parts.shape[1], self._parts[stage.indices]
        files = self._starts.searchsorted(stage.indices, "right") - 1
        rows, columns = np.nonzero(parts[..., 1])
        found = parts[rows, columns]
        read = yield from read_files(
            stage.take(rows), self._files, files[rows], (found[:, 0], found[:, 1])
        )
        addresses = np.full((count, len(stage)), address_of(self._parts))  # For empty parts.
        addresses[columns, rows] = read.addresses
        return [
            Batch(parts[:, at, 1:].copy(), np.uint8, "", addresses[at], read) for at in range(count)
        ]
