"""A list of files, and what all readers of files share."""

import functools
import hashlib
import itertools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.sampling.dataset import Dataset, composed
from dalilite._engine.sampling.splits import hashes_of, hashes_of_bytes
from dalilite._engine.stages.arguments import exclusive
from dalilite._jit import align_up

from . import patterns, urls
from .durations import DURATION, durations, require_local, seconds_of
from .listing import Listing, Tree, in_list, matcher
from .storage import Options, Storage
from .urls import URL

PathName = str | os.PathLike[str]
HINTS = (
    "dont_use_mmap",
    "initial_fill",
    "lazy_init",
    "prefetch_queue_depth",
    "read_ahead",
    "skip_cached_images",
    "tensor_init_bytes",
)
REMOTE_PREFETCH = 256
_SPREAD_PATHS = 16

# A split needs distinct names. Of the first `_FIRST_COMPARED` paths, at most `_MOST_NAMESAKES` may
# share a name on average, unless there are `_FEWEST_NAMES` names all the same.
_FIRST_COMPARED = 1 << 16
_MOST_NAMESAKES = 16
_FEWEST_NAMES = 100

_PATH_BYTES = 128
"""Paths are padded to a multiple of this, or each short length would get a program of its own."""


class FileList(Dataset):
    """File names below one folder or URL, and their labels, in arrays and not in Python objects.

    Attributes:
        folder: Absolute and with a final separator, so that a later change of the working folder
            cannot swap the files.
        usual_size: A running guess at the mean size of a file.
        has_root: Whether relative names start at the dataset's folder, and not the working folder.
    """

    has_root = True

    def __init__(self, folder: str, listing: Listing, storage: Storage) -> None:
        self._shown = folder
        self.listing = listing
        self.storage = storage
        self.labels = listing.labels
        self.usual_size = 0.0
        self.is_remote = bool(URL.match(folder)) or self._names_a_url()
        absolute = folder if URL.match(folder) else Path(folder).absolute()
        self.folder = os.fsencode(urls.join(str(absolute), ""))
        self.home = self.folder if self.is_remote else os.path.realpath(self.folder)
        self.extra_prefetch = REMOTE_PREFETCH if self.is_remote else 0

    def _names_a_url(self) -> bool:
        marks = re.finditer(b"://", self.listing.names.data)
        holders = (self.listing.ends.searchsorted(mark.start(), "right") - 1 for mark in marks)
        return any(URL.match(self.name(int(index))) for index in holders)

    def __len__(self) -> int:
        return len(self.listing.labels)

    def name(self, index: int) -> str:
        return self.listing.name(index)

    def locate(self, index: int) -> str:
        path = self.path(index) if self.is_remote else os.path.join(self._shown, self.name(index))
        return path + self.segment(index)

    def path(self, index: int) -> str:
        """A file's absolute path, or its URL."""
        return urls.join(os.fsdecode(self.folder), self.name(index))

    def spread_paths(self) -> Iterator[str]:
        """The paths of a few files from all over the list."""
        return map(self.path, range(0, len(self), 1 + len(self) // _SPREAD_PATHS))

    def stamp(self, index: int) -> object:
        try:
            facts = os.stat(self.path(index))
        except OSError:
            return self.name(index)
        label = int(self.listing.labels[index])
        return self.name(index), label, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns

    @functools.cached_property
    def fingerprint(self) -> str:
        return fingerprint_of(*self.listing.without_common_folder())

    def name_hashes(self) -> Array:
        names, ends, _ = self.listing
        are_relative = self.has_root and not (names[ends[:-1]] == ord("/")).any()
        if are_relative and names.max() < 0x80 and not re.search(rb"[:\\]", names.data):
            return hashes_of_bytes(names, ends)  # `lasting_names` would change none.
        return hashes_of(lasting_names(map(self.name, range(len(self))), has_root=self.has_root))

    def seconds(self, indices: Array) -> Array:
        """The durations of some files, as a `durations.Measure`."""
        require_local(self.is_remote)
        return seconds_of(paths_of(self, indices), is_on_disk=True)

    def numbers(self, name: str) -> Array:
        return durations([self.seconds], len(self)) if name == DURATION else super().numbers(name)


def lasting_names(paths: Iterable[str], *, has_root: bool = True) -> Iterator[str]:
    """What decides each file's `split`, and stays when the dataset is moved or grows.

    That is its path from the dataset's folder; or, if that is unknown, its folder's name and its
    own.
    """

    def lasting(path: str) -> str:
        path = composed(path).replace("\\", "/")
        is_absolute = path.startswith("/") or ":/" in path
        return path if has_root and not is_absolute else "/".join(path.split("/")[-2:])

    paths = iter(paths)
    firsts = list(itertools.islice(paths, _FIRST_COMPARED))
    names = set(map(lasting, firsts))
    if len(names) < min(len(set(firsts)) / _MOST_NAMESAKES, _FEWEST_NAMES):
        raise ValueError(
            f"split knows a full path only by its end, such as {min(names)}, which too many files "
            "share; give paths from a file_root"
        )
    return map(lasting, itertools.chain(firsts, paths))


def paths_of(files: FileList, indices: Array) -> Batch:
    """The paths of some local files, as `LocalFiles.paths` gives them."""
    names, ends, _ = files.listing
    spans = zip(ends[indices].tolist(), ends[indices + 1].tolist(), strict=True)
    paths = [os.path.join(files.folder, names[start:end].tobytes()) for start, end in spans]
    width = align_up(max(map(len, paths), default=0) + 1, _PATH_BYTES)
    return Batch.of(np.array(paths, f"S{width}").view(np.uint8).reshape(len(paths), width))


def file_lister(
    file_root: PathName | None,
    file_list: PathName | None,
    files: Sequence[PathName] | None,
    labels: Sequence[int] | None,
    storage_options: Options,
    search: Callable[[Tree], Listing],
    *,
    labelled: bool = True,
) -> Callable[[], FileList]:
    """Check the three ways to name a reader's files, and return what lists them."""
    exclusive(file_list=file_list, files=files)
    if file_root is None and file_list is None and files is None:
        raise ValueError("expected file_root, file_list or files")
    if labels is not None and (files is None or len(labels) != len(files)):
        raise ValueError(f"expected as many files as labels, of which there are {len(labels)}")

    def listed() -> FileList:
        root = os.fspath(file_root or "")
        storage = Storage(storage_options)
        class_names = None
        if files is not None:
            listing = Listing.of(_named(files, labels, root, storage))
            where = "files"
        elif file_list is not None:
            where = os.fspath(file_list)
            listing = in_list(where, storage, labelled=labelled)
            root = root or urls.parent(where)
        else:
            listing = search(tree := Tree(root, storage))
            class_names = tree.class_names
            where = f"{root} that match the filters"
        if not len(listing.labels):
            raise ValueError(f"found no files in {where}")
        found = FileList(root, listing, storage)
        found.classes = class_names
        found.has_root = files is None or file_root is not None
        return found

    return listed


def matching_files(pattern: str) -> Callable[[Tree], Listing]:
    """The search for all files at any depth whose names fit a pattern. They have no labels."""
    wanted = matcher([pattern], False)
    return lambda tree: Listing.of((name, 0) for name in sorted(tree.files_below(b"", wanted)))


def _named(
    files: Sequence[PathName], labels: Sequence[int] | None, root: str, storage: Storage
) -> Iterator[tuple[bytes, int]]:
    """Each file with its label, or else its number. A pattern's files all get its label."""
    numbers = itertools.count()
    spellings: dict[str, str] = {}
    for place, given in enumerate(files):
        name = os.fsdecode(given)
        names = list(getattr(given, "shards", ())) or [name]  # The command line's `Input`.
        if names == [name] and ("*" in name or "{" in name):
            pattern = urls.join(root, name)
            prefix = pattern.removesuffix(name) if pattern.endswith(name) else ""
            paths = patterns.expanded([pattern], storage, spellings)
            names = [path.removeprefix(prefix) for path in paths]
        for one in names:
            yield os.fsencode(one), labels[place] if labels else next(numbers)


def fingerprint_of(*arrays: Any) -> str:
    """A digest of some contiguous arrays."""
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(array)
    return digest.hexdigest()[:16]
