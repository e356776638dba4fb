"""Finding files and their labels, in a folder or in a list."""

import fnmatch
import os
import re
from collections.abc import Callable, Iterator, Sequence

SUFFIXES = (
    *("jpg", "jpeg", "jpe", "jfif", "png", "bmp", "gif", "tif", "tiff", "webp", "avif"),
    *("pnm", "ppm", "pgm", "pbm", "jp2", "j2k", "flac", "ogg", "opus", "wav", "mp3"),
)
"""The files that a folder is searched for by default."""

Entries = Iterator[tuple[bytes, int]]
_Matcher = Callable[[bytes], object]


def _matcher(patterns: Sequence[str], case_sensitive: bool) -> _Matcher:
    if not patterns:
        raise ValueError("expected at least one pattern in a list of filters")
    pattern = re.compile("|".join(map(fnmatch.translate, patterns)), 0 if case_sensitive else re.I)
    return lambda name: pattern.match(os.fsdecode(name))


def _scan(folder: bytes) -> tuple[list[bytes], list[bytes]]:
    """A folder's subfolders and files, without hidden ones or what macOS leaves in archives."""
    folders: list[bytes] = []
    files: list[bytes] = []
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.startswith(b".") or entry.name == b"__MACOSX":
                continue
            if entry.is_dir():
                folders.append(entry.name)
            elif entry.is_file() or entry.is_symlink():  # Reading reports a dangling link.
                files.append(entry.name)
    return folders, files


def _files_below(root: bytes, path: bytes, wanted: _Matcher, above: set[bytes]) -> list[bytes]:
    real = os.path.realpath(os.path.join(root, path))
    if real in above:  # A link back to a folder that is being listed.
        return []
    folders, files = _scan(real)
    prefix = os.path.join(path, b"")
    found = [prefix + name for name in files if wanted(name)]
    for folder in folders:
        found += _files_below(root, prefix + folder, wanted, above | {real})
    return found


def in_folder(
    root: str,
    file_filters: Sequence[str] | None,
    dir_filters: Sequence[str] | None,
    case_sensitive: bool,
) -> Entries:
    """Each file below a class folder, with that folder's rank in byte order."""
    if file_filters is None:
        wanted = _matcher([f"*.{suffix}" for suffix in SUFFIXES], case_sensitive)
    else:
        wanted = _matcher(file_filters, case_sensitive)
    base = os.fsencode(root)
    os.stat(root)  # So that a missing folder is named as text, not as bytes.
    classes, others = _scan(base)
    loose = sorted(filter(wanted, others))
    if dir_filters is not None:
        is_class = _matcher(dir_filters, case_sensitive)
        classes, others, loose = list(filter(is_class, classes)), list(filter(is_class, others)), []
    for name in others:
        # If this was a class folder, leaving it out would shift every later label.
        if not wanted(name) and not os.path.exists(path := os.path.join(base, name)):
            raise FileNotFoundError(f"{os.fsdecode(path)} is a link to nothing")
    for label, folder in enumerate(sorted(classes)):
        names = sorted(_files_below(base, folder, wanted, {os.path.realpath(base)}))
        if names and loose:
            raise ValueError(
                f"{os.path.join(root, os.fsdecode(loose[0]))} lies beside the class folders, so it "
                "has no label; move it, or leave such files out with dir_filters=['*']"
            )
        yield from ((name, label) for name in names)
    yield from ((name, 0) for name in loose)


def in_list(path: str) -> Entries:
    """The file name and the label on each line of a UTF-8 text file."""
    with open(path, encoding="utf-8-sig", errors="surrogateescape") as lines:
        for number, line in enumerate(lines, 1):
            if not (text := line.strip()):
                continue
            *name, label = text.rsplit(None, 1)
            if not (name and re.fullmatch(r"[-+]?[0-9]{1,10}", label)) or "\0" in text:
                raise ValueError(
                    f"expected a file name, a space and a whole-number label in UTF-8 on line "
                    f"{number} of {path}, got {text!r:.200}"
                )
            yield os.fsencode(name[0]), int(label)
