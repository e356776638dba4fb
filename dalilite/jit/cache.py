"""Machine code on disk, one file for each compiled entry.

Numba's own cache notices changes to the decorated function's file only, and numbers its files in
a way that two processes can race on. Here a file's name is a hash of everything that the code
depends on, and its content carries a checksum. A stale file is never found, a damaged one is
ignored, and writers replace whole files. Any failure only means compiling again.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import sys
import uuid
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np

_PACKAGE = Path(__file__).resolve().parent.parent


def _hash_sources() -> bytes:
    # In a checkout, operators/ lies beside the package and not inside it.
    mounted = (_PACKAGE / "operators.py").exists()
    digest = hashlib.sha256()
    for root in [_PACKAGE, _PACKAGE.parent / "operators"] if mounted else [_PACKAGE]:
        for path in sorted(root.rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.digest()


# Taken at import, so that it describes the code that is loaded even if the files change later.
_SOURCES = _hash_sources()


@functools.cache
def folder() -> Path:
    """Where compiled code is kept."""
    if chosen := os.environ.get("DALILITE_CACHE_DIR"):
        return Path(chosen).absolute()
    base = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    # Without a home, "~" stays as it is. Nothing can be written below the null device.
    return (base if base.is_absolute() else Path(os.devnull)) / "dalilite"


def _path(key: object) -> Path:
    versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
    name = hashlib.sha256(_SOURCES + repr((versions, key)).encode()).hexdigest()
    return folder() / f"{name[:40]}.bin"


def _checksum(path: Path, content: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + content).digest()


def load(key: object) -> Any:
    """What was saved under `key` by this very version of the code, or None."""
    path = _path(key)
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    checksum, content = stored[:32], stored[32:]
    return pickle.loads(content) if checksum == _checksum(path, content) else None


def save(key: object, value: object) -> None:
    """Keep `value` for later processes, if the folder can be written."""
    path, content = _path(key), pickle.dumps(value)
    partial = path.with_suffix(f".{uuid.uuid4().hex}.partial")
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.write_bytes(_checksum(path, content) + content)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
