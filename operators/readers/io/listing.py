"""Finding files and their labels, in a folder or in a list."""

import array
import codecs
import filecmp
import fnmatch
import functools
import itertools
import os
import re
import urllib.parse
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Annotated, NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.sampling.dataset import as_text, composed
from dalilite._jit import inlined
from dalilite._jit.batch_helpers import Ints, batch_helper

from ...decoders.formats import AUDIO_SUFFIXES, IMAGE_SUFFIXES, VIDEO_SUFFIXES
from . import urls
from .storage import Storage
from .urls import URL, Address

IMAGE_FILTERS = tuple(f"*{suffix}" for suffix in IMAGE_SUFFIXES)
AUDIO_FILTERS = tuple(f"*{suffix}" for suffix in AUDIO_SUFFIXES)
"""Together, the files that a folder is searched for by default."""
VIDEO_FILTERS = tuple(f"*{suffix}" for suffix in VIDEO_SUFFIXES)
"""Not among those, since folders of photos often hold a few videos."""

_SYSTEM_FOLDERS = {
    *(b"__MACOSX", b"Network Trash Folder", b"Temporary Items", b"TheVolumeSettingsFolder"),
    *(b"@eaDir", b"@SynoResource", b"@sharebin", b"@tmp", b"#recycle", b"#snapshot"),  # Synology
    *(b"@Recycle", b"@Recently-Snapshot", b"@Transcode", b"@__thumb"),  # QNAP
    *(b"$RECYCLE.BIN", b"$Recycle.Bin", b"RECYCLER", b"System Volume Information"),  # Windows
    *(b"lost+found", b"~snapshot", b"__pycache__"),
}

Entries = Iterator[tuple[bytes, int]]
Matcher = Callable[[bytes], object]
_Bytes = Annotated[Array, np.uint8, 1]


class Listing(NamedTuple):
    """Names end to end; 0 and then where each ends; and an int32 label for each."""

    names: Array
    ends: Array
    labels: Array

    @classmethod
    def of(cls, entries: Iterable[tuple[bytes, int]]) -> "Listing":
        """From each name and its label."""
        names = bytearray()
        ends = array.array("q", [0])
        labels = array.array("i")
        for name, label in entries:
            if not -(2**31) <= label < 2**31 or not name or 0 in name:
                raise ValueError(f"expected a path and an int32 label, got {name!r} and {label}")
            names += name
            ends.append(len(names))
            labels.append(label)
        return cls(
            np.frombuffer(names, np.uint8),
            np.frombuffer(ends, np.int64),
            np.frombuffer(labels, np.int32),
        )

    def name(self, index: int) -> str:
        """One name, as text."""
        return as_text(self.names[self.ends[index] : self.ends[index + 1]].tobytes())

    def are_absolute(self, indices: Array) -> Array:
        """Whether each of some names starts at a root or, on Windows, with a drive."""
        starts = self.ends[indices]
        first = self.names[starts]
        if os.name != "nt":
            return first == ord("/")
        second = self.names.take(starts + 1, mode="clip")
        return (first == ord("/")) | (first == ord("\\")) | (second == ord(":"))

    def without_common_folder(self) -> "Listing":
        """The names relative to the deepest folder that holds all, which a move does not change."""
        names, ends = np.empty_like(self.names), np.zeros_like(self.ends)
        _strip_common_folder(self.names, self.ends, names, ends)
        return Listing(names[: ends[-1]], ends, self.labels)


@batch_helper
def _strip_common_folder(names: _Bytes, ends: Ints, kept: _Bytes, kept_ends: Ints) -> None:
    common = ends[1]
    for index in range(1, len(ends) - 1):
        length = 0
        while (
            length < min(common, ends[index + 1] - ends[index])
            and names[ends[index] + length] == names[length]
        ):
            length += 1
        common = length
    while common and names[common - 1] != ord("/"):
        common -= 1
    for index in range(len(ends) - 1):
        shift = (index + 1) * common
        for at in range(ends[index] + common, ends[index + 1]):
            kept[at - shift] = names[at]
        kept_ends[index + 1] = ends[index + 1] - shift


def matcher(patterns: Sequence[str], case_sensitive: bool) -> Matcher:
    """What tells whether a name fits any of some patterns, such as ``"*.jpg"``."""
    if not patterns:
        raise ValueError("expected at least one pattern in a list of filters")
    if all(re.fullmatch(r"\*\.[a-z0-9]+", one) for one in patterns):
        # One lookup is faster than trying dozens of suffixes in turn.
        suffixes = {one.removeprefix("*").encode() for one in patterns}
        if case_sensitive:
            return lambda name: name[name.rfind(b".") :] in suffixes
        return lambda name: name[name.rfind(b".") :].lower() in suffixes
    expression = "|".join(fnmatch.translate(composed(one)) for one in patterns)
    pattern = re.compile(expression, 0 if case_sensitive else re.I)
    return lambda name: pattern.match(composed(as_text(name)))


def is_litter(name: bytes) -> bool:
    """Whether a file or folder is hidden, or is one that a system or a NAS adds among the data."""
    return name.startswith(b".") or name in _SYSTEM_FOLDERS


def _scan_local(base: bytes, path: bytes) -> tuple[list[bytes], list[bytes]]:
    folders: list[bytes] = []
    files: list[bytes] = []
    with os.scandir(os.path.join(base, path)) as entries:
        for entry in entries:
            if entry.is_dir():
                folders.append(entry.name)
            elif entry.is_file() or entry.is_symlink():  # Reading reports a dangling link.
                files.append(entry.name)
    return folders, files


_Scanner = Callable[[bytes], tuple[list[bytes], list[bytes]]]


class Tree:
    """What lies below a folder or a URL, by paths relative to that.

    Attributes:
        class_names: Those that `classes` has found, unless the labels do not stand for them.
    """

    class_names: list[str] | None = None

    def __init__(self, root: str, storage: Storage) -> None:
        address = Address.of(root)
        if address.is_local and URL.match(root):
            root = storage.remote(root).path(root)
        self.base = os.fsencode(root)
        self.is_local = address.is_local
        self._is_quoted = address.protocol in ("http", "https")
        self._is_litter = is_litter
        if self._is_quoted:
            self._is_litter = lambda name: is_litter(self._unquoted(name))
        if self.is_local:
            os.stat(root)  # So that a missing folder is named as text, not as bytes.
            self._scan: _Scanner = functools.partial(_scan_local, self.base)
        else:
            self._scan = storage.scanner(root, self._is_litter)

    def _unquoted(self, name: bytes) -> bytes:
        """A name as it is on the server's disk. Web pages spell ``é`` as ``%C3%A9``."""
        return urllib.parse.unquote_to_bytes(name) if self._is_quoted else name

    def scan(self, path: bytes) -> list[list[bytes]]:
        """A folder's subfolders and files, without litter."""
        return [list(itertools.filterfalse(self._is_litter, names)) for names in self._scan(path)]

    def real(self, path: bytes) -> bytes:
        """What is equal for two ways to one folder."""
        return os.path.realpath(os.path.join(self.base, path)) if self.is_local else path

    def files_below(
        self,
        path: bytes,
        wanted: Matcher,
        above: frozenset[bytes] = frozenset(),
        others: list[bytes] | None = None,
    ) -> list[bytes]:
        """The wanted files at any depth. The remaining ones are added to `others`."""
        if (real := self.real(path)) in above:  # A link back to a folder that is being listed.
            return []
        folders, files = self.scan(path)
        prefix = path + b"/" if path else b""
        found = [prefix + name for name in files if wanted(name)]
        if others is not None and len(found) < len(files):
            others += (prefix + name for name in files if not wanted(name))
        for folder in folders:
            found += self.files_below(prefix + folder, wanted, above | {real}, others)
        return found

    def classes(self, folders: Iterable[bytes]) -> list[list[bytes]]:
        """The folders of each class, in the order of their labels.

        That is byte order with accents composed, so that labels survive a copy through macOS. If a
        merge of two copies left a folder in both spellings, they are one class.
        """
        spellings = defaultdict(list)
        for folder in sorted(folders):
            name = self._unquoted(folder).decode(errors="surrogateescape")
            spellings[composed(name).encode(errors="surrogateescape")].append(folder)
        names = sorted(spellings)
        self.class_names = [name.decode(errors="surrogateescape") for name in names]
        return [spellings[name] for name in names]

    def files_of(
        self, folders: Iterable[bytes], wanted: Matcher, others: list[bytes] | None = None
    ) -> list[bytes]:
        """The files below the folders of one class, in byte order."""
        root = frozenset([self.real(b"")])
        found = (self.files_below(folder, wanted, root, others) for folder in folders)
        return sorted(itertools.chain.from_iterable(found))

    def require_no_lost_class(self, others: Iterable[bytes]) -> None:
        """Raise for a link to nothing among the top's other files.

        If it was a class folder, leaving it out would shift every later label.
        """
        if not self.is_local:
            return
        for name in others:
            if not os.path.exists(path := os.path.join(self.base, name)):
                raise FileNotFoundError(f"{os.fsdecode(path)} is a link to nothing")


def in_folder(
    tree: Tree,
    file_filters: Sequence[str] | None,
    dir_filters: Sequence[str] | None,
    case_sensitive: bool,
    *,
    are_classes: bool = True,
) -> Entries:
    """Each file below a folder at the top, with that folder's rank.

    Args:
        are_classes: Whether the ranks are labels. Otherwise they follow plain byte order.
    """
    patterns = IMAGE_FILTERS + AUDIO_FILTERS if file_filters is None else file_filters
    wanted = matcher(patterns, case_sensitive)
    classes, others = tree.scan(b"")
    loose = sorted(filter(wanted, others))
    if dir_filters is not None:
        is_class = matcher(dir_filters, case_sensitive)
        classes = list(filter(is_class, classes))
        others = list(filter(is_class, others))
        loose = []
    tree.require_no_lost_class(itertools.filterfalse(wanted, others))
    groups = tree.classes(classes) if are_classes else [[folder] for folder in sorted(classes)]
    for label, folders in enumerate(groups):
        names = tree.files_of(folders, wanted)
        if names and loose:
            path = urls.join(os.fsdecode(tree.base), os.fsdecode(loose[0]))
            raise ValueError(
                f"{path} lies beside the class folders, so it has no label; move it, or leave "
                "such files out with dir_filters=['*']"
            )
        yield from ((name, label) for name in names)
    if loose:
        tree.class_names = None
    yield from ((name, 0) for name in loose)


@inlined
def _trimmed(text: Array, start: int, end: int) -> tuple[int, int]:
    while start < end and (text[start] == ord(" ") or text[start] == ord("\t")):
        start += 1
    while start < end and (text[end - 1] == ord(" ") or text[end - 1] == ord("\t")):
        end -= 1
    return start, end


@inlined
def _take_label(text: Array, start: int, end: int) -> tuple[int, int]:
    """Where the name before a line's label ends, or `start` if there is no label; and the label."""
    first = end
    label = 0
    while first > start and ord("0") <= text[first - 1] <= ord("9"):
        first -= 1
    digits = end - first
    for at in range(first, min(end, first + 10)):
        label = 10 * label + text[at] - ord("0")
    if first > start and (text[first - 1] == ord("-") or text[first - 1] == ord("+")):
        first -= 1
        label = -label if text[first] == ord("-") else label
    name_end = _trimmed(text, start, first)[1]
    is_valid = 0 < digits <= 10 and name_end < first and -(2**31) <= label < 2**31
    return name_end if is_valid else start, label


@batch_helper
def _split_lines(
    text: _Bytes, labelled: bool, ends: Ints, labels: Annotated[Array, np.int32, 1]
) -> tuple[int, int, int]:
    """Move the names to the front of `text`, and fill in `ends` and `labels`.

    Returns:
        The number of names; and the number and the start of the first bad line, or 0 and 0.
    """
    count = line = position = 0
    while position < len(text):
        line += 1
        stop = position
        has_nul = False
        while stop < len(text) and text[stop] != ord("\n") and text[stop] != ord("\r"):
            has_nul |= text[stop] == 0
            stop += 1
        start, end = _trimmed(text, position, stop)
        is_crlf = stop + 1 < len(text) and text[stop] == ord("\r") and text[stop + 1] == ord("\n")
        position = stop + (2 if is_crlf else 1)
        if start < end:
            end, labels[count] = _take_label(text, start, end) if labelled else (end, 0)
            if has_nul or start == end:
                return count, line, start
            for at in range(end - start):
                text[ends[count] + at] = text[start + at]
            ends[count + 1] = ends[count] + end - start
            count += 1
    return count, 0, 0


def in_list(path: str, storage: Storage, *, labelled: bool = True) -> Listing:
    """The file name, and perhaps the label, on each line of a UTF-8 text file."""
    with storage.open(path) as file:
        content = bytearray()
        while block := file.read(1 << 24):
            content += block
    lines = content.count(b"\n") + content.count(b"\r") + 1
    ends = np.zeros(lines + 1, np.int64)
    labels = np.zeros(lines, np.int32)
    text = np.frombuffer(content, np.uint8)
    if content.startswith(codecs.BOM_UTF8):
        text = text[len(codecs.BOM_UTF8) :]
    count, bad_line, start = _split_lines(text, labelled, ends, labels)
    if bad_line:
        got = text[start : start + 200].tobytes().splitlines()[0].decode(errors="replace")
        expected = "a file name, a space and a whole-number label" if labelled else "a file name"
        raise ValueError(f"expected {expected} in UTF-8 on line {bad_line} of {path}, got {got!r}")
    return Listing(text[: ends[count]], ends[: count + 1], labels[:count])


def listed_path(path: str, folder: str, kind: str) -> str:
    """A local path from the working folder, or else from the `folder` of the list that names it.

    Args:
        kind: What an error calls the list.
    """
    if os.path.isabs(path):
        return path
    beside = os.path.join(folder, path)
    if not os.access(path, os.F_OK):
        return beside
    if folder and os.access(beside, os.F_OK) and not _are_equal(path, beside):
        raise ValueError(
            f"{path} is one file in the working folder and another beside the {kind}; give "
            f"absolute paths, or start from the {kind}'s folder"
        )
    return path


def _are_equal(path: str, other: str) -> bool:
    return os.path.samefile(path, other) or filecmp.cmp(path, other, shallow=False)
