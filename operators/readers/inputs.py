"""The command line's INPUT, which `fn.readers.file` takes as its `file_root` whatever it is."""

import functools
import glob
import os
import re
from collections.abc import Iterator, Sequence
from typing import IO, Self

import numpy as np

from . import tar
from .archives import Archives, Contents
from .file_list import FileList
from .listing import (
    AUDIO_FILTERS,
    IMAGE_FILTERS,
    Listing,
    Matcher,
    Tree,
    in_list,
    is_litter,
    matcher,
)
from .storage import Storage

NO_LABEL = -1


class Input(str):
    """The absolute path of a folder of any shape, a file list, or the first of some `shards`."""

    shards: tuple[str, ...] = ()

    @classmethod
    def of(cls, paths: Sequence[str]) -> Self:
        """From one path; or from tar archives, a pattern for some, or a folder of only those."""
        found = [
            one
            for path in paths
            for one in ([path] if os.path.lexists(path) else sorted(glob.glob(path)))
        ]
        if not found or (len(paths) > len(found)):
            missing = next(
                path for path in paths if not glob.glob(glob.escape(path)) and not glob.glob(path)
            )
            raise FileNotFoundError(f"there is no {missing}")
        found = list(map(os.path.abspath, found))
        given = cls(found[0])
        if all(
            os.path.isfile(one) and re.search(r"\.(tar(\.\w+)?|tgz)$", one, re.I) for one in found
        ):
            given.shards = tuple(found)
        elif len(found) > 1:
            raise ValueError(
                f"expected one folder or file list, or tar archives, got {len(found)} paths"
            )
        elif os.path.isdir(given):
            names = sorted(name for name in os.listdir(given) if not name.startswith("."))
            is_data = matcher(IMAGE_FILTERS + AUDIO_FILTERS, False)
            if not any(
                is_data(os.fsencode(name)) or os.path.isdir(os.path.join(given, name))
                for name in names
            ):
                given.shards = tuple(
                    os.path.join(given, name) for name in names if name.endswith(".tar")
                )
        return given

    def listed(self, wanted: Matcher) -> "FileList | _Members":
        """The files that are `wanted`; of a list, all."""
        storage = Storage(None)
        if self.shards:
            return _Members(self.shards, wanted)
        if os.path.isdir(self):
            root, listing = str(self), Listing.of(_in_any_folder(Tree(self, storage), wanted))
        else:
            root, listing = os.path.dirname(self), _in_any_list(self, storage)
        if not len(listing.labels):
            raise ValueError(f"found no files of the right kind in {self}")
        return FileList(root, listing, storage)


def _in_any_folder(tree: Tree, wanted: Matcher) -> Iterator[tuple[bytes, int]]:
    folders, files = tree.scan(b"")
    for label, folder in enumerate(sorted(folders)):
        yield from (
            (name, label)
            for name in sorted(tree.files_below(folder, wanted, frozenset([tree.real(b"")])))
        )
    yield from ((name, NO_LABEL if folders else 0) for name in sorted(filter(wanted, files)))


def _in_any_list(path: str, storage: Storage) -> Listing:
    """A list has labels if its first line ends in one."""
    names = in_list(path, storage, labelled=False)
    if len(names.labels) and re.search(r"[ \t][-+]?\d+$", names.name(0)):
        return in_list(path, storage)
    return names._replace(labels=names.labels + NO_LABEL)


class _Members(Archives):
    """Each wanted file of some tar archives, with the label in the ``.cls`` file beside it."""

    def __init__(self, paths: Sequence[str], wanted: Matcher) -> None:
        labels: list[np.ndarray] = []
        super().__init__(paths, None, Storage(None), functools.partial(self._scan, wanted, labels))
        self.labels = np.concatenate(labels)

    @staticmethod
    def _scan(wanted: Matcher, labels: list[np.ndarray], file: IO[bytes]) -> Contents:
        members = [(name.removeprefix(b"./"), at, size) for name, at, size in tar.members(file)]
        classes = {}
        for name, offset, size in members:
            if name.endswith(b".cls") and size < 12:
                file.seek(offset)
                if re.fullmatch(rb"-?\d{1,9}", text := file.read(size).strip()):
                    classes[name.removesuffix(b".cls")] = int(text)
        kept = [
            (name, offset, size)
            for name, offset, size in members
            if wanted(name.rpartition(b"/")[2])
            and not any(is_litter(part) and part != b".." for part in name.split(b"/"))
        ]
        keys = (re.sub(rb"\.[^/]*$", b"", name) for name, _, _ in kept)
        labels.append(np.array([classes.get(key, NO_LABEL) for key in keys], np.int32))
        return Contents(
            np.array([one[1:] for one in kept], np.int64).reshape(-1, 1, 2),
            [one[0] for one in kept],
        )
