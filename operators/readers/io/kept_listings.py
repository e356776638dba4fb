"""Archives' listings, kept on disk between runs, since listing a large dataset takes minutes.

A listing's file is named by a digest of the reader's options and of its archive's `_version`, so a
changed archive finds none. Any number of processes may share the folder: a file appears only when
it is whole, and one that fails its checksums counts as missing.
"""

import contextlib
import functools
import hashlib
import os
import sys
import time
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._jit import cache

from .storage import Storage
from .urls import URL

_FORMAT = 2
"""Raise this when a reader would list some archive in another way."""
SMALLEST_KEPT_BYTES = 1 << 20
SETTLING_SECONDS = 2
"""A file system's clock may be this coarse, so that a newer file could change again unnoticed."""
_HASHED_BYTES = 1 << 14
_FEWEST_ANNOUNCED = 16
_DAY_SECONDS = 24 * 3600
_LONGEST_UNUSED_SECONDS = 60 * _DAY_SECONDS


class Packed(NamedTuple):
    """One archive's samples. All but `keys` and `extensions` are `packed_numbers.packed`.

    Attributes:
        offsets: A row for each sample, with a column for each of its parts.
        sizes: Likewise.
        checksums: Likewise.
        keys: The samples' names end to end, if they have any.
        key_ends: 0, and then where each name ends.
        extensions: Those of `Contents`; a single row if all samples have the same.
    """

    offsets: Array
    sizes: Array
    checksums: Array
    keys: Array
    key_ends: Array
    extensions: Array


def _version(path: str, storage: Storage) -> tuple[int, object] | None:
    """A file's size, and what differs after any change to it; None if nothing is sure to."""
    if URL.match(path):
        return storage.remote(path).version(path)
    with open(path, "rb") as file:
        facts = os.fstat(file.fileno())
        if abs(time.time() - max(facts.st_mtime, facts.st_ctime)) < SETTLING_SECONDS:
            return None
        # Shards may agree in size and times, and network mounts give no lasting inode numbers.
        start = file.read(_HASHED_BYTES)
        file.seek(max(facts.st_size - _HASHED_BYTES, 0))
        ends = hashlib.sha256(start + file.read()).digest()
    return facts.st_size, (facts.st_mtime_ns, facts.st_ctime_ns, ends)


def _folder() -> Path:
    return cache.folder() / "listings"


def place_for(paths: Sequence[str], options: object, storage: Storage) -> Path | None:
    """Where to keep the listing of an archive and perhaps its index, if it is worth keeping."""
    try:
        versions = [_version(path, storage) for path in paths]
    except OSError:
        return None  # Listing it will tell why.
    if None in versions or sum(one[0] for one in versions if one) < SMALLEST_KEPT_BYTES:
        return None
    name = hashlib.sha256(ascii((_FORMAT, options, versions)).encode()).hexdigest()
    return _folder() / f"{name[:40]}.npz"


def load(place: Path) -> Packed | None:
    """The listing that was saved there, if it is sound."""
    try:
        with open(place, "rb") as file, np.lib.npyio.NpzFile(file) as arrays:
            listing = Packed(*(arrays[name] for name in Packed._fields))
    # zipfile takes damaged flags for encryption or for a newer version: a RuntimeError.
    except (OSError, ValueError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile):
        return None
    cache.note_use(place)
    return listing


def announce(count: int) -> None:
    """Tell a person at a terminal why nothing may happen for minutes."""
    if count >= _FEWEST_ANNOUNCED and sys.stderr is not None and sys.stderr.isatty():
        print(f"dalilite: listing {count:,} archives, once, into {_folder()} ...", file=sys.stderr)


def can_save() -> bool:
    """Whether the folder can be written."""
    with contextlib.suppress(OSError):
        _folder().mkdir(parents=True, exist_ok=True)
    return os.path.isdir(_folder()) and os.access(_folder(), os.W_OK)


def save(place: Path, listing: Packed) -> None:
    """Keep a listing for later runs, if the folder can be written."""
    with contextlib.suppress(OSError):
        _prune()
        with cache.writing(place) as file:
            np.savez(file, **listing._asdict())


@functools.cache
def _prune() -> None:
    """Remove the listings that have long gone unused, once in a process.

    The compile cache's limit on size does not apply: one large dataset's listings may exceed it.
    """
    oldest_kept = time.time() - _LONGEST_UNUSED_SECONDS
    for path in [*_folder().glob("*.npz"), *_folder().glob("*.partial")]:
        with contextlib.suppress(OSError):  # Another process may be pruning too.
            if path.stat().st_mtime < oldest_kept:
                path.unlink()
