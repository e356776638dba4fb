"""The formats of tables, told by their files' suffixes. This needs no PyArrow."""

import importlib.util
import posixpath
from enum import Enum, auto
from typing import NamedTuple

from .urls import URL, Address


class Format(Enum):
    """A table's format."""

    PARQUET = auto()
    ARROW = auto()
    CSV = auto()
    TSV = auto()
    JSON_LINES = auto()


_FORMATS = {
    **dict.fromkeys([".parquet", ".parq", ".pq"], Format.PARQUET),
    **dict.fromkeys([".arrow", ".arrows", ".feather", ".ipc"], Format.ARROW),
    **dict.fromkeys([".csv", ".txt"], Format.CSV),
    **dict.fromkeys([".tsv", ".tab"], Format.TSV),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], Format.JSON_LINES),
}
_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}


def _own_name(path: str) -> str:
    """In lower case, and without a URL's query."""
    return (Address.of(path).path.partition("?")[0] if URL.match(path) else path).lower()


def compression_of(path: str) -> str | None:
    """PyArrow's name for what the whole file is compressed with."""
    return _COMPRESSIONS.get(posixpath.splitext(_own_name(path))[1])


def format_of(path: str) -> Format | None:
    """A file's format, if its suffix is a table's."""
    stem, suffix = posixpath.splitext(_own_name(path))
    return _FORMATS.get(posixpath.splitext(stem)[1] if suffix in _COMPRESSIONS else suffix)


class TableChoices(NamedTuple):
    """What the command line was told of a table. It guesses the rest.

    Attributes:
        column: The one with the files, or with their paths.
        label: The one with the labels.
        root: The folder that paths start at.
    """

    column: str | None = None
    label: str | None = None
    root: str | None = None


def require_pyarrow(purpose: str) -> None:
    """Raise ImportError unless the extra for tables is installed."""
    if importlib.util.find_spec("pyarrow") is None:
        raise ImportError(f"{purpose} needs the extra dalilite[tables]")
