"""Machine code on disk, one file for each compiled function.

Numba's own cache notices changes to the decorated function's file only, and numbers its files in
a way that two processes can race on. Here a file's name is a hash of everything that the code
depends on, and its content carries a checksum. A stale file is never found, a damaged one is
ignored, and writers replace whole files. Any failure only means compiling again.

A file's modification time says when it was last used. Before a process adds its first file, it
removes the files that went unused for a month, and then the least recently used, down to a size
limit.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import re
import sys
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import llvmlite
import numba
import numpy as np

_DAY_SECONDS = 24 * 60 * 60
_LONGEST_UNUSED_SECONDS = 30 * _DAY_SECONDS
_MOST_BYTES = 1 << 30
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_OUR_FILES = re.compile(r"[0-9a-f]{40}\.(bin|[0-9a-f]{32}\.partial)")
_NOT_ABOUT_CODE = re.compile(r"^_|CACHE|CUDA|THREAD")
"""Numba's settings that differ between machines which can share machine code."""


def _hash_toolchain() -> bytes:
    """What shapes all machine code: this layer's source, and the libraries with their settings."""
    settings = {
        name: value
        for name, value in sorted(vars(numba.config).items())
        if name.isupper() and not _NOT_ABOUT_CODE.search(name)
    }
    versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
    digest = hashlib.sha256(repr((versions, settings)).encode())
    for path in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(path.read_bytes())
    return digest.digest()


# Taken at import, so that it describes the code that is loaded even if the files change later.
_TOOLCHAIN = _hash_toolchain()


@functools.cache
def folder() -> Path:
    """Where compiled code is kept."""
    if chosen := os.environ.get("DALILITE_CACHE_DIR"):
        return Path(chosen).absolute()
    base = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    # Without a home, "~" stays as it is. Nothing can be written below the null device.
    return (base if base.is_absolute() else Path(os.devnull)) / "dalilite"


def _path(key: object) -> Path:
    name = hashlib.sha256(_TOOLCHAIN + repr(key).encode()).hexdigest()
    return folder() / f"{name[:40]}.bin"


def _checksum(path: Path, content: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + content).digest()


def note_use(path: Path) -> None:
    """Keep a file of the cache from being pruned. It is touched at most once a day."""
    with contextlib.suppress(OSError):
        if path.stat().st_mtime < time.time() - _DAY_SECONDS:
            os.utime(path)


@contextlib.contextmanager
def writing(path: Path) -> Iterator[IO[bytes]]:
    """A file that other processes see only once it is whole."""
    partial = path.with_suffix(f".{uuid.uuid4().hex}.partial")
    try:
        with open(partial, "wb") as file:
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def load(key: object) -> Any:
    """What was saved under `key` by this very toolchain, or None."""
    path = _path(key)
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    note_use(path)
    checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    return pickle.loads(content) if checksum == _checksum(path, content) else None


def save(key: object, value: object) -> None:
    """Keep `value` for later processes, if the folder can be written."""
    path = _path(key)
    content = pickle.dumps(value)
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        _prune()
        with writing(path) as file:
            file.write(_checksum(path, content) + content)


@functools.cache
def _prune() -> None:
    """Remove old files, once in a process. Files of other names are not ours, and stay."""
    with contextlib.suppress(OSError):  # Another process may be pruning too.
        files = {
            path: path.stat() for path in folder().iterdir() if _OUR_FILES.fullmatch(path.name)
        }
        oldest_kept = time.time() - _LONGEST_UNUSED_SECONDS
        total_bytes = 0
        for path in sorted(files, key=lambda path: files[path].st_mtime, reverse=True):
            total_bytes += files[path].st_size
            if total_bytes > _MOST_BYTES or files[path].st_mtime < oldest_kept:
                path.unlink(missing_ok=True)
