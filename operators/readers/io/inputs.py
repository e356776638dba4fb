"""The command line's INPUT, which `fn.readers.file` takes as its `file_root` whatever it is."""

import glob
import itertools
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Self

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
from .members import NO_LABEL, Members, data_members, suffix_of
from .storage import Storage

_ARCHIVE = re.compile(r"\.(tar(\.\w+)?|tgz)$", re.I)
_SHARD = re.compile(r"\.(tar(\.(gz|bz2|xz|zst|lz4))?|tgz)$", re.I)
"""In a folder, which may also hold a shard's index or checksum."""


class Input(str):
    """The absolute path of a folder of any shape, a file list, or the first of some `shards`."""

    shards: tuple[str, ...] = ()

    @classmethod
    def of(cls, paths: Sequence[str]) -> Self:
        """From one path; or from tar archives, a pattern for some, or a folder of only those."""
        found: list[str] = []
        for path in paths:
            if not (matches := [path] if os.path.lexists(path) else sorted(glob.glob(path))):
                raise FileNotFoundError(f"there is no {path}")
            found += map(os.path.abspath, matches)
        given = cls(found[0])
        if all(os.path.isfile(one) and _ARCHIVE.search(one) for one in found):
            given.shards = tuple(found)
        elif len(found) > 1:
            raise ValueError(
                f"expected one folder or file list, or tar archives, got {len(found)} paths"
            )
        elif os.path.isdir(given):
            names = sorted(name for name in os.listdir(given) if not is_litter(os.fsencode(name)))
            is_data = matcher(IMAGE_FILTERS + AUDIO_FILTERS, False)
            if not any(
                is_data(os.fsencode(name)) or os.path.isdir(os.path.join(given, name))
                for name in names
            ):
                # A compressed shard is an error later on, unless it has been unpacked here.
                unpacked = set(names)
                given.shards = tuple(
                    os.path.join(given, name)
                    for name in filter(_SHARD.search, names)
                    if name.lower().endswith(".tar") or _SHARD.sub(".tar", name) not in unpacked
                )
        return given

    def listed(self, wanted: Matcher) -> FileList | Members:
        """The files that are `wanted`; of a list, all."""
        storage = Storage(None)
        others: list[bytes] = []
        class_names = None
        if os.path.isdir(self):
            root = str(self)
            listing = Listing.of(_in_any_folder(tree := Tree(self, storage), wanted, others))
            class_names = tree.class_names or None
        elif self.shards:
            return Members(self.shards, wanted)
        else:
            root = os.path.dirname(self)
            listing = _in_any_list(self, storage)
        if self.shards and not len(listing.labels):
            members = Members(self.shards, wanted)
            loose = (name for name in others if not _SHARD.search(os.fsdecode(name)))
            members.passed_over = Counter(members.passed_over) + Counter(map(suffix_of, loose))
            return members
        for name in others:
            if name.lower().endswith(b".tar"):
                _require_unpacked(os.path.join(root, os.fsdecode(name)), wanted)
        if not len(listing.labels):
            raise ValueError(f"found no files of the right kind in {self}")
        files = FileList(root, listing, storage)
        files.classes = class_names
        files.passed_over = Counter(map(suffix_of, others))
        return files


def _in_any_folder(tree: Tree, wanted: Matcher, others: list[bytes]) -> Iterator[tuple[bytes, int]]:
    """Each wanted file with its label. The paths of the remaining files are added to `others`."""
    folders, files = tree.scan(b"")
    unwanted = list(itertools.filterfalse(wanted, files))
    tree.require_no_lost_class(unwanted)
    others += unwanted
    for label, spellings in enumerate(tree.classes(folders)):
        yield from ((name, label) for name in tree.files_of(spellings, wanted, others))
    yield from ((name, NO_LABEL if folders else 0) for name in sorted(filter(wanted, files)))


def _require_unpacked(archive: str, wanted: Matcher) -> None:
    """Raise if an archive among loose files holds wanted ones that do not lie beside it too."""
    folder = os.path.dirname(archive)
    homes = folder, os.path.splitext(archive)[0]
    try:
        with open(archive, "rb") as file:
            names = [os.fsdecode(member.name) for member in data_members(file)]
    except ValueError as error:
        raise ValueError(f"cannot read {archive}: {error}") from None
    for name in names:
        is_wanted = wanted(os.fsencode(os.path.basename(name)))
        if is_wanted and not any(os.path.isfile(os.path.join(home, name)) for home in homes):
            raise ValueError(
                f"{archive} lies among loose files or folders, and INPUT is either kind: give "
                f"'{glob.escape(folder)}/*.tar' for the archives, or move them away for the rest"
            )


def _in_any_list(path: str, storage: Storage) -> Listing:
    """A list has labels if its first line ends in one."""
    names = in_list(path, storage, labelled=False)
    if len(names.labels) and re.search(r"[ \t][-+]?\d+$", names.name(0)):
        return in_list(path, storage)
    return names._replace(labels=names.labels + NO_LABEL)
