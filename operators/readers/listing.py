"""Finding files and their labels, in a folder or in a list."""

import array
import codecs
import fnmatch
import functools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Annotated, NamedTuple

import numpy as np

from dalilite.batch import Array
from dalilite.jit import inlined
from dalilite.jit.routines import Ints, routine

from .storage import URL, Storage

_IMAGES = "jpg jpeg jpe jfif png bmp gif tif tiff webp avif pnm ppm pgm pbm jp2 j2k"
IMAGE_FILTERS = tuple(f"*.{suffix}" for suffix in _IMAGES.split())
AUDIO_FILTERS = "*.flac", "*.ogg", "*.opus", "*.wav", "*.mp3"
"""Together, the files that a folder is searched for by default."""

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
        names, ends, labels = bytearray(), array.array("q", [0]), array.array("i")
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
        return os.fsdecode(self.names[self.ends[index] : self.ends[index + 1]].tobytes())

    def without_common_folder(self) -> "Listing":
        """The same, relative to the deepest folder that holds all, so wherever that is."""
        names, ends = np.empty_like(self.names), np.zeros_like(self.ends)
        _strip_common_folder(self.names, self.ends, names, ends)
        return Listing(names[: ends[-1]], ends, self.labels)


@routine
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
    pattern = re.compile("|".join(map(fnmatch.translate, patterns)), 0 if case_sensitive else re.I)
    return lambda name: pattern.match(os.fsdecode(name))


def is_litter(name: bytes) -> bool:
    """Whether a file or folder is hidden, or is what macOS leaves in archives."""
    return name.startswith(b".") or name == b"__MACOSX"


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


class Tree:
    """What lies below a folder or a URL, by paths relative to that."""

    def __init__(self, root: str, storage: Storage) -> None:
        self.base, self.is_local = os.fsencode(root), not URL.match(root)
        if self.is_local:
            os.stat(root)  # So that a missing folder is named as text, not as bytes.
        self._scan = (
            functools.partial(_scan_local, self.base) if self.is_local else storage.scanner(root)
        )

    def scan(self, path: bytes) -> list[list[bytes]]:
        """A folder's subfolders and files, without litter."""
        return [[name for name in names if not is_litter(name)] for names in self._scan(path)]

    def real(self, path: bytes) -> bytes:
        """What is equal for two ways to one folder."""
        return os.path.realpath(os.path.join(self.base, path)) if self.is_local else path

    def files_below(
        self, path: bytes, wanted: Matcher, above: frozenset[bytes] = frozenset()
    ) -> list[bytes]:
        """The files at any depth."""
        if (real := self.real(path)) in above:  # A link back to a folder that is being listed.
            return []
        (folders, files), prefix = self.scan(path), path and path + b"/"
        found = [prefix + name for name in files if wanted(name)]
        for folder in folders:
            found += self.files_below(prefix + folder, wanted, above | {real})
        return found


def in_folder(
    tree: Tree,
    file_filters: Sequence[str] | None,
    dir_filters: Sequence[str] | None,
    case_sensitive: bool,
) -> Entries:
    """Each file below a class folder, with that folder's rank in byte order."""
    patterns = IMAGE_FILTERS + AUDIO_FILTERS if file_filters is None else file_filters
    wanted, (classes, others) = matcher(patterns, case_sensitive), tree.scan(b"")
    loose = sorted(filter(wanted, others))
    if dir_filters is not None:
        is_class = matcher(dir_filters, case_sensitive)
        classes, others, loose = list(filter(is_class, classes)), list(filter(is_class, others)), []
    for name in others if tree.is_local else ():
        # If this was a class folder, leaving it out would shift every later label.
        if not wanted(name) and not os.path.exists(path := os.path.join(tree.base, name)):
            raise FileNotFoundError(f"{os.fsdecode(path)} is a link to nothing")
    for label, folder in enumerate(sorted(classes)):
        names = sorted(tree.files_below(folder, wanted, frozenset([tree.real(b"")])))
        if names and loose:
            raise ValueError(
                f"{os.fsdecode(os.path.join(tree.base, loose[0]))} lies beside the class folders, "
                "so it has no label; move it, or leave such files out with dir_filters=['*']"
            )
        yield from ((name, label) for name in names)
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
    first, label = end, 0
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


@routine
def _split_lines(
    text: _Bytes, labelled: bool, ends: Ints, labels: Annotated[Array, np.int32, 1]
) -> tuple[int, int, int]:
    """Move the names to the front. Returns their count, and a bad line's number and start."""
    count = line = position = 0
    while position < len(text):
        line, stop, has_nul = line + 1, position, False
        while stop < len(text) and text[stop] != ord("\n") and text[stop] != ord("\r"):
            has_nul |= text[stop] == 0
            stop += 1
        start, end = _trimmed(text, position, stop)
        position = (
            stop
            + 1
            + (stop + 1 < len(text) and text[stop] == ord("\r") and text[stop + 1] == ord("\n"))
        )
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
    ends, labels = np.zeros(lines + 1, np.int64), np.zeros(lines, np.int32)
    text = np.frombuffer(content, np.uint8)[3 * content.startswith(codecs.BOM_UTF8) :]
    count, bad_line, start = _split_lines(text, labelled, ends, labels)
    if bad_line:
        got = text[start : start + 200].tobytes().splitlines()[0].decode(errors="replace")
        expected = "a file name, a space and a whole-number label" if labelled else "a file name"
        raise ValueError(f"expected {expected} in UTF-8 on line {bad_line} of {path}, got {got!r}")
    return Listing(text[: ends[count]], ends[: count + 1], labels[:count])
