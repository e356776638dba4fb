"""The command line's INPUT, which `fn.readers.file` takes as its `file_root`, of any kind."""

import glob
import itertools
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from pathlib import Path
from typing import Self

from dalilite._engine.sampling.dataset import Dataset, as_text
from dalilite._engine.sampling.options import Sampling

from . import patterns
from .file_list import FileList
from .listing import (
    AUDIO_FILTERS,
    IMAGE_FILTERS,
    VIDEO_FILTERS,
    Listing,
    Matcher,
    Tree,
    in_list,
    is_litter,
    matcher,
)
from .members import NO_LABEL, Members, data_members, suffix_of
from .storage import Storage
from .table_formats import Format, TableChoices, format_of, require_pyarrow

_ARCHIVE = re.compile(r"\.(tar(\.\w+)?|tgz)$", re.I)
_SHARD = re.compile(r"\.(tar(\.(gz|bz2|xz|zst|lz4))?|tgz)$", re.I)
"""In a folder, which may also hold a shard's index or checksum."""

_NAMED_PATTERN = re.compile(r"(\w+)=(.+)", re.S)
_LISTED_FILE = re.compile(rb"(.*?)([ \t]+[-+]?\d+)?")
_is_data = matcher(IMAGE_FILTERS + AUDIO_FILTERS + VIDEO_FILTERS, False)
_excludes_shards = matcher(IMAGE_FILTERS + AUDIO_FILTERS, False)


class Kind(Enum):
    """What INPUT is."""

    FOLDER = auto()
    LIST = auto()
    ARCHIVES = auto()
    TABLE = auto()
    FILES = auto()
    MATCHED = auto()


class Input(str):
    """The absolute path of INPUT; of archives, the first's; of other files, their pattern's.

    Attributes:
        given: The absolute paths or patterns that the user typed.
        shards: The archives, the table's files, or the single files, to which readers expand it.
        matched: For matched files, each name's pattern.
        choices: For a table, what the user said of its columns.
    """

    kind = Kind.FOLDER
    given: tuple[str, ...] = ()
    shards: tuple[str, ...] = ()
    matched: dict[str, str] | None = None
    choices = TableChoices()

    @classmethod
    def of(cls, paths: Sequence[str], choices: TableChoices | None = None) -> Self:
        """From the command line's arguments."""
        named = [_NAMED_PATTERN.fullmatch(path) for path in paths if not os.path.lexists(path)]
        if len(named) == len(paths) > 1 and all(named):
            data = cls._of_patterns([(one[1], os.path.abspath(one[2])) for one in named if one])
        else:
            data = cls._of_paths(paths)
        if choices and any(one is not None for one in choices):
            if data.kind is not Kind.TABLE:
                raise ValueError("--column, --label and --root need a table as INPUT")
            data.choices = choices._replace(root=choices.root and os.path.abspath(choices.root))
        return data

    @classmethod
    def _of_patterns(cls, named: list[tuple[str, str]]) -> Self:
        data = cls(" ".join(map("=".join, named)))
        data.kind = Kind.MATCHED
        data.matched = dict(named)
        data.given = tuple(data.matched.values())
        if len(data.matched) < len(named):
            raise ValueError(f"expected a name of its own for each pattern, got {data}")
        return data

    @classmethod
    def _of_paths(cls, paths: Sequence[str]) -> Self:
        found = list(map(os.path.abspath, patterns.expanded(paths, Storage(None))))
        if missing := next(itertools.filterfalse(os.path.lexists, found), None):
            raise FileNotFoundError(f"there is no {missing}")
        given = tuple(map(os.path.abspath, paths))
        is_folder = any(map(os.path.isdir, found))
        if is_folder and len(found) > 1:
            raise ValueError(f"expected one folder, or files, got {len(found)} paths with a folder")
        kind = Kind.FOLDER if is_folder else _kind_of_files(found)
        # For several files, no reader may take this for the path of just one.
        data = cls(found[0] if len(found) == 1 or kind is Kind.ARCHIVES else " ".join(given[:3]))
        data.kind = kind
        data.given = given
        if is_folder:
            data.shards = _shards_in(data)
            is_table = data.shards and format_of(data.shards[0]) is Format.PARQUET
            data.kind = Kind.TABLE if is_table else kind
        elif kind is not Kind.LIST:
            data.shards = tuple(found)
        return data

    def would_list(self, folder: str) -> bool:
        """Whether files written to a folder could become part of this input."""
        if self.kind is Kind.FOLDER:
            return not self.shards and Path(folder).is_relative_to(os.path.realpath(self))
        if self.kind is Kind.TABLE and os.path.isdir(self):
            return folder == os.path.realpath(self)
        if self.kind is Kind.ARCHIVES:
            return False
        searched = (
            one for one in self.given if patterns.has_wildcard(one) and not os.path.exists(one)
        )
        for root, rest in map(patterns.split, searched):
            real_root = os.path.realpath(root)
            if folder == real_root or ("/" in rest and Path(folder).is_relative_to(real_root)):
                return True
        return False

    def listed(self, wanted: Matcher, sampling: Sampling) -> Dataset:
        """The files that are `wanted`; of a list, all."""
        if self.kind is Kind.TABLE:
            require_pyarrow("reading a table")
            from ..table.as_files import Guess, TableFiles

            guess = Guess(self.shards, self.choices)
            return TableFiles(guess, guess.file_column(wanted), self.choices.root, sampling)
        return self._single_files(wanted) if self.kind is Kind.FILES else self._found(wanted)

    def _single_files(self, wanted: Matcher) -> FileList:
        """They are named and labelled as in the deepest folder that holds all paths as typed."""
        patterned = (one for path in self.given for one in patterns.alternatives(path))
        folders = (one if os.path.lexists(one) else patterns.split(one)[0] for one in patterned)
        root = os.path.commonpath([os.path.dirname(folder) for folder in folders])
        storage = Storage(None)
        names = [os.fsencode(os.path.relpath(path, root)) for path in dict.fromkeys(self.shards)]
        # Each wanted file's class folder, a slash and the rest; or its name alone, if it is loose.
        tops = [name.partition(os.fsencode(os.sep)) for name in names if wanted(name)]
        tree = Tree(root, storage)
        classes = tree.classes(tree.scan(b"")[0]) if any(slash for _, slash, _ in tops) else []
        labels = {folder: label for label, folders in enumerate(classes) for folder in folders}
        unlabelled = NO_LABEL if classes else 0
        if not tops:
            raise ValueError(f"found no files of the right kind in {self}")
        entries = ((b"".join(parts), labels.get(parts[0], unlabelled)) for parts in tops)
        files = FileList(root, Listing.of(entries), storage)
        files.classes = tree.class_names
        files.passed_over = Counter(map(suffix_of, itertools.filterfalse(wanted, names)))
        return files

    def _found(self, wanted: Matcher) -> FileList | Members:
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


def _kind_of_files(paths: list[str]) -> Kind:
    if all(map(_ARCHIVE.search, paths)):
        return Kind.ARCHIVES
    if all(format_of(path) and not path.lower().endswith(".txt") for path in paths):
        return Kind.LIST if len(paths) == 1 and _starts_with_a_file(paths[0]) else Kind.TABLE
    return Kind.FILES if len(paths) > 1 or _is_data(os.fsencode(paths[0])) else Kind.LIST


def _starts_with_a_file(path: str) -> bool:
    """Whether a text file is a list of names and labels, and so has no header."""
    with open(path, "rb") as file:
        line = file.readline(1 << 12).strip()
    listed = _LISTED_FILE.fullmatch(line)
    return format_of(path) in (Format.CSV, Format.TSV) and bool(listed and _is_data(listed[1]))


def _shards_in(folder: str) -> tuple[str, ...]:
    """The archives, or else the Parquet files, of a folder without other data or subfolders."""
    names = sorted(name for name in os.listdir(folder) if not is_litter(os.fsencode(name)))
    paths = [os.path.join(folder, name) for name in names]
    if any(_excludes_shards(os.fsencode(path)) or os.path.isdir(path) for path in paths):
        return ()
    # A compressed shard is an error later on, unless it has been unpacked here.
    unpacked = set(paths)
    archives = tuple(
        path
        for path in filter(_SHARD.search, paths)
        if path.lower().endswith(".tar") or _SHARD.sub(".tar", path) not in unpacked
    )
    return archives or tuple(path for path in paths if format_of(path) is Format.PARQUET)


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
            names = [as_text(member.name) for member in data_members(file)]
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
