"""Samples that are parts of a few large files."""

import contextlib
import functools
import hashlib
import os
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeVar

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.batches.memory import address_of
from dalilite._engine.pool.processes import ProcessOptions
from dalilite._engine.pool.work import SetUp
from dalilite._engine.sampling.dataset import Dataset, as_text, composed
from dalilite._engine.sampling.splits import hashes_of_bytes, within
from dalilite._engine.stages.context import OpContext
from dalilite._engine.stages.faults import DatasetChanged

from . import kept_listings, patterns
from .durations import DURATION, durations, require_local, seconds_of
from .file_list import FileList, PathName, paths_of
from .kept_listings import Packed
from .listing import Listing
from .local_parts import ReadParts, read_local_parts
from .packed_numbers import PackedNumbers, packed
from .reading import Parts, read_files
from .remote_window import RemoteWindow
from .storage import Storage
from .threads import map_in_threads
from .urls import Address

T = TypeVar("T")

NOWHERE = -1
"""The offset of a part that is a link to nothing."""
UNCHECKED = -1
"""The checksum of a part that has none."""

_LISTED_AT_ONCE = 8
_ASKED_AT_ONCE = 64
_HASHED_AT_ONCE = 1 << 16
_BATCHES_IN_FLIGHT = 4
_NO_BYTES = np.zeros(1, np.uint8)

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
        extensions: For each part of each sample, that of its member of a tar, as bytes.
    """

    parts: Array
    checksums: Array
    keys: Sequence[bytes] = ()
    companions: Iterable[Sequence[Any]] = ()
    extensions: Array = _NO_BYTES


class Unfit(ValueError):
    """An archive is sound, but does not fit the reader's options. It is never skipped."""


class _Damaged(ValueError):
    """An archive cannot be listed, by its own fault."""


def _packed(contents: Contents) -> Packed:
    keys = Listing.of((key or b"?", 0) for key in contents.keys)
    numbers = contents.parts[..., 0], contents.parts[..., 1], contents.checksums
    offsets, sizes, checksums = map(packed, numbers)
    extensions = contents.extensions
    if (extensions == extensions[:1]).all():
        extensions = extensions[:1].copy()
    return Packed(offsets, sizes, checksums, keys.names, packed(keys.ends), extensions)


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
        listed_by: Plain values that tell this `scan` and `parse` from all others. With these, the
            listings are kept on disk.

    Attributes:
        header_size: How many bytes before each part are read with it, for `differs`.
        checksums: Those of `Contents`, for all samples.
    """

    header_size = 0

    def __init__(
        self,
        paths: Sequence[PathName],
        indices: Sequence[PathName] | None,
        storage: Storage,
        scan: Callable[[IO[bytes]], Contents],
        parse: Callable[[bytes, IO[bytes]], Contents] | None = None,
        *,
        listed_by: object = None,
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
        self._indices = list(map(os.fsdecode, indices or ()))
        self._scan = scan
        self._parse = parse
        self._listed_by = listed_by
        self.is_indexed = bool(indices)
        self._window_size: int | None = None
        self._window: RemoteWindow | None = None
        self._gather(self._listings())

    def _gather(self, listings: Iterable[Packed | _Damaged]) -> None:
        """Join the listings. A damaged archive stands as one sample, which is bad."""
        self._offsets = PackedNumbers()
        self._sizes = PackedNumbers()
        self.checksums = PackedNumbers()
        self._keys: list[tuple[Array, Array]] = []
        self._extensions: list[Array] = []
        self._has_broken_links = False
        starts = [0]
        lost: dict[int, str] = {}
        for listing in listings:
            if isinstance(listing, _Damaged):
                lost[starts[-1]] = str(listing)
                for column in self._offsets, self._sizes, self.checksums:
                    column.append_zeros()
                self._keys.append((_NO_BYTES[:0], packed(_NO_BYTES)))
                self._extensions.append(_NO_BYTES)
                starts.append(starts[-1] + 1)
                continue
            self._offsets.append(listing.offsets)
            self._sizes.append(listing.sizes)
            self.checksums.append(listing.checksums)
            self._keys.append((listing.keys, listing.key_ends))
            self._extensions.append(listing.extensions)
            self._has_broken_links |= not listing.offsets.all()
            starts.append(starts[-1] + len(listing.offsets))
        self._starts = np.array(starts)
        self.lost_shards = lost
        self.has_own_names = any(len(keys) for keys, _ in self._keys)
        if len(self) == len(lost):
            names = list(map(self._files.name, range(len(self._files))))
            raise ValueError(next(iter(lost.values()), f"found no samples in {names!r:.200}"))

    def _each(
        self, function: Callable[[int], T], files: Iterable[int], at_once: int = _LISTED_AT_ONCE
    ) -> Iterator[T]:
        """A result for each of some archives. Remote ones go side by side, to hide the latency."""
        paths = [*map(self._files.name, range(len(self._files))), *self._indices]
        if not self._files.is_remote or any(Address.of(path).is_chain for path in paths):
            yield from map(function, files)
        else:
            yield from map_in_threads(function, files, at_once)

    def _place_of_listing(self, file: int) -> Path | None:
        if self._listed_by is None:
            return None
        paths = [self._files.path(file), *self._indices[file : file + 1]]
        return kept_listings.place_for(paths, self._listed_by, self._files.storage)

    def _listings(self) -> Iterator[Packed | _Damaged]:
        """Each archive's, from the disk if it was kept there."""
        files = range(len(self._files))
        places = list(self._each(self._place_of_listing, files, _ASKED_AT_ONCE))

        def listing_of(file: int) -> Packed | _Damaged:
            place = places[file]
            if place and (kept := kept_listings.load(place)):
                return kept
            try:
                listing = _packed(self._list_one(file))
            except _Damaged as error:
                return error
            # The archive may have changed while it was listed.
            if place and place == self._place_of_listing(file):
                kept_listings.save(place, listing)
            return listing

        def keep(file: int) -> None:
            if (place := places[file]) and not place.exists():
                with contextlib.suppress(ValueError):  # The first in order is raised below.
                    listing_of(file)

        # Ranks that start together share the work, since each takes the archives in another order.
        missing = [file for file, place in enumerate(places) if place and not place.exists()]
        if missing and kept_listings.can_save():
            kept_listings.announce(len(missing))
            list(self._each(keep, random.Random().sample(missing, len(missing))))
        return self._each(listing_of, files)

    def _list_one(self, file: int) -> Contents:
        storage = self._files.storage
        source = self._files.name(file)
        with storage.open(self._files.path(file)) as archive:
            try:
                if not (self._indices and self._parse):
                    return self._scan(archive)
                source += f" with the index {self._indices[file]}"
                with storage.open(self._indices[file]) as index:
                    return self._parse_index(file, index.read(), archive)
            except ValueError as error:
                kind = _Damaged if self._is_damaged(archive, error) else ValueError
                raise kind(f"cannot read {source}: {error}") from None

    def _parse_index(self, file: int, content: bytes, archive: IO[bytes]) -> Contents:
        """As `parse`, for a subclass whose indexes need to know which `file` they are read for."""
        assert self._parse
        return self._parse(content, archive)

    def _is_damaged(self, archive: IO[bytes], cause: ValueError) -> bool:
        """Whether the archive is to blame for an error, and not the options or a stale index."""
        archive.seek(0)
        if isinstance(cause, Unfit) or compression_of(archive.read(max(map(len, _COMPRESSED)))):
            return False
        if not self._indices:
            return True
        try:
            self._scan(archive)
        except ValueError as error:
            return not isinstance(error, Unfit)
        return False

    def __len__(self) -> int:
        return int(self._starts[-1])

    def _place(self, index: int) -> tuple[int, int]:
        """A sample's file, and its number there."""
        file = int(self._starts.searchsorted(index, "right")) - 1
        return file, index - int(self._starts[file])

    def _files_of(self, indices: Array) -> Array:
        return self._starts.searchsorted(indices, "right") - 1

    def _find(self, index: int) -> tuple[int, str]:
        """A sample's file, and its key or number there."""
        file, number = self._place(index)
        keys, packed_ends = self._keys[file]
        if not len(keys):
            return file, str(number)
        start, end = (packed_ends[number : number + 2] - 1).tolist()
        return file, as_text(keys[start:end].tobytes())

    def _parts(self, indices: Array | slice | int) -> Array:
        """Those of `Contents`, for some samples."""
        return np.stack([self._offsets[indices], self._sizes[indices]], axis=-1)

    def name(self, index: int) -> str:
        file, key = self._find(index)
        return self._files.name(file) + ("" if index in self.lost_shards else f":{key}")

    def source_info(self, index: int, reader_output: int) -> str:
        file, _ = self._place(index)
        return f"{self._files.name(file)} at index {self._offsets[index][0]}"

    def output_name(self, index: int) -> str:
        file, key = self._find(index)
        return f"{os.path.basename(self._files.name(file))}/{key}"

    def stamp(self, index: int) -> object:
        file, key = self._find(index)
        return self._files.stamp(file), key, self._parts(index).tolist()

    @functools.cached_property
    def fingerprint(self) -> str:
        names = self._files.listing.without_common_folder().names
        digest = hashlib.sha256(names.tobytes() + self._starts.tobytes())
        for start in range(0, len(self), _HASHED_AT_ONCE):
            digest.update(self._parts(slice(start, start + _HASHED_AT_ONCE)).data)
        return digest.hexdigest()[:16]

    def name_hashes(self) -> Array:
        hashes = np.empty(len(self), np.uint64)
        for file, (keys, packed_ends) in enumerate(self._keys):
            own = hashes[self._starts[file] : self._starts[file + 1]]
            ends = packed_ends.astype(np.int64) - 1
            members = hashes_of_bytes(keys, ends) if len(keys) else np.arange(len(own))
            own[:] = within(composed(os.path.basename(self._files.name(file))), members)
        return hashes

    def numbers(self, name: str) -> Array:
        if name != DURATION:
            return super().numbers(name)
        require_local(self._files.is_remote)
        columns = range(len(self._offsets[0]))
        return durations([functools.partial(self._seconds, one) for one in columns], len(self))

    def _seconds(self, column: int, indices: Array) -> Array:
        """The durations of one part of some samples. Only the pages that are looked at are read."""
        files = self._files_of(indices)
        mapped = {file: np.memmap(self._files.path(file), mode="r") for file in set(files.tolist())}
        spans = zip(files.tolist(), self._parts(indices)[:, column].clip(0).tolist(), strict=True)
        contents = [mapped[file][offset : offset + size] for file, (offset, size) in spans]
        return seconds_of(Batch.borrow(list(map(np.asarray, contents))), is_on_disk=False)

    def expect_window(self, window: int, open_blocks: int) -> None:
        self._window_size = window

    def start(self, options: ProcessOptions) -> None:
        if self._window_size and self._files.is_remote:
            in_flight = _BATCHES_IN_FLIGHT * options.batch_size + self.extra_prefetch
            self._window = RemoteWindow(
                self._files, self._locate, len(self), self._window_size, in_flight
            )

    def changed(self) -> DatasetChanged:
        """The error for a sample that is not where the listing has it."""
        if self.is_indexed:
            return DatasetChanged("the archive is damaged here, or does not belong to its index")
        return DatasetChanged("the archive has changed since it was listed")

    def differs(self, headers: Array, contents: Batch, checksums: Array) -> Array:
        """Which of some parts are not the ones that were listed. `headers` are addresses."""
        return np.zeros(len(contents), np.bool_)

    def _present(self, parts: Array) -> tuple[Array, ...]:
        """The row and the column of each part that can be read. A missing part is all zeros."""
        return np.nonzero(parts[..., 0] + parts[..., 1] > 0)

    def _locate(self, indices: Array) -> tuple[Array, Array, Parts]:
        """As `remote_window.Locate`. Each part comes with its header."""
        parts = self._parts(indices)
        rows, columns = self._present(parts)
        offsets, sizes = parts[rows, columns].T
        files = self._files_of(indices[rows])
        return rows, files, Parts(offsets - self.header_size, sizes + self.header_size)

    def _reject_lost(self, context: OpContext, parts: Array) -> None:
        errors: dict[int, Exception] = {}
        if self._has_broken_links:
            broken = np.flatnonzero((parts == NOWHERE).any(axis=(1, 2))).tolist()
            message = "it is a link to a file that the archive lacks"
            errors = {row: FileNotFoundError(message) for row in broken}
        for row, index in enumerate(context.indices.tolist()) if self.lost_shards else ():
            if index in self.lost_shards:
                errors[row] = ValueError(self.lost_shards[index])
        context.reject(errors)

    @functools.cached_property
    def _local_paths(self) -> Batch:
        return paths_of(self._files, np.arange(len(self._files)))

    def _read_as_files(self, context: OpContext, parts: Array) -> SetUp[ReadParts]:
        """Read each part in one piece with its header, from any storage, or reject its row."""
        rows, columns = self._present(parts)
        _, files, spans = self._locate(context.indices)
        from_window = self._window.read if self._window else None
        read = yield from read_files(context.take(rows), self._files, files, spans, from_window)
        headers = np.full(parts.shape[:2], address_of(_NO_BYTES) - self.header_size)
        headers[rows, columns] = read.addresses  # The others are those of missing parts.
        contents = [
            Batch(parts[:, at, 1:].copy(), np.uint8, "", headers[:, at] + self.header_size, read)
            for at in range(parts.shape[1])
        ]
        return ReadParts(contents, headers, read)

    def read(self, context: OpContext) -> SetUp[list[Batch]]:
        """A batch of bytes for each part."""
        indices = context.indices
        parts = self._parts(indices)
        self._reject_lost(context, parts)
        read = None
        if not self._files.is_remote:
            places = self._local_paths, self._files_of(indices), parts
            read = yield from read_local_parts(context, *places, self.header_size)
        read = read or (yield from self._read_as_files(context, parts))
        if self.header_size:
            is_stale = np.zeros(len(context), np.bool_)
            checksums = self.checksums[indices]
            for at, content in enumerate(read.contents):
                rows = np.flatnonzero(parts[:, at, 0])
                found = content if len(rows) == len(content) else content.take(rows)
                is_stale[rows] |= self.differs(read.headers[rows, at], found, checksums[rows, at])
            context.reject({row: self.changed() for row in np.flatnonzero(is_stale).tolist()})
        return read.contents
