"""MXNet's RecordIO files.

A record has one or more *pieces*. Each is `MAGIC`, a word with its role and its length, and its
bytes, padded to a multiple of four. A writer cuts a record where its data has `MAGIC` at such a
multiple, and leaves those four bytes out.
"""

import itertools
import os
import struct
from collections.abc import Iterator, Sequence
from typing import IO

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._jit import align_up

from . import patterns
from .archives import UNCHECKED, Archives, Contents, compression_of
from .file_list import PathName
from .indexes import recordio_index
from .storage import Storage

MAGIC = 0xCED7230A
HEADER = 8
"""The bytes before a piece's data."""
LENGTH_BITS = 29
WHOLE, _FIRST, _MIDDLE, _LAST = range(4)
"""A piece's roles."""

_HEADER = struct.Struct("<II")
_MAGIC_BYTES = MAGIC.to_bytes(4, "little")


def _pieces(file: IO[bytes], position: int, end: int) -> Iterator[tuple[int, int]]:
    """The offset and the length of each piece's data, for the record at `position`."""
    record, roles = position, (WHOLE, _FIRST)
    while position + HEADER <= end:
        file.seek(position)
        magic, word = _HEADER.unpack(file.read(HEADER).ljust(HEADER, b"\0"))
        role, length = divmod(word, 1 << LENGTH_BITS)
        if magic != MAGIC or role not in roles or position + HEADER + align_up(length, 4) > end:
            break
        yield position + HEADER, length
        if role in (WHOLE, _LAST):
            return
        position += HEADER + align_up(length, 4)
        roles = _MIDDLE, _LAST
    file.seek(0)
    remark = "" if record else compression_of(file.read(HEADER))
    raise ValueError(f"the record at byte {record} is cut off or damaged{remark}")


def _end_of_record(file: IO[bytes], position: int, end: int) -> int:
    *_, (offset, length) = _pieces(file, position, end)
    return offset + align_up(length, 4)


def joined(file: IO[bytes]) -> bytes:
    """The data of the record that a file starts with. Only another record may follow it."""
    end = file.seek(0, os.SEEK_END)
    pieces = []
    for offset, length in _pieces(file, 0, end):
        file.seek(offset)
        pieces.append(file.read(length))
    file.seek(align_up(file.tell(), 4))
    if file.read(4) not in (b"", _MAGIC_BYTES):
        raise ValueError("the record is shorter than its place")
    return _MAGIC_BYTES.join(pieces)


def _contents(offsets: Array, ends: Array) -> Contents:
    parts = np.column_stack([offsets, ends - offsets])
    return Contents(parts[:, None], np.full((len(parts), 1), UNCHECKED))


def _scan(file: IO[bytes]) -> Contents:
    end = file.seek(0, os.SEEK_END)
    bounds = [0]
    while bounds[-1] < end:
        bounds.append(_end_of_record(file, bounds[-1], end))
    return _contents(np.array(bounds[:-1], np.int64), np.array(bounds[1:], np.int64))


def _listed(offsets: Array, file: IO[bytes]) -> Contents:
    """The records at some offsets. An index with gaps picks those on purpose."""
    end = file.seek(0, os.SEEK_END)
    if len(offsets) and _end_of_record(file, int(offsets[-1]), end) == end:
        # Each of the other records is compared with its place as it is read.
        return _contents(offsets, np.append(offsets[1:], end))
    starts, sizes = _scan(file).parts[:, 0].T
    is_listed = np.isin(starts, offsets)
    if is_listed.sum() < len(offsets):
        raise ValueError("the index does not belong to this file: it lists what is no record")
    if is_listed[: len(offsets)].all() and len(offsets) < len(starts):
        raise ValueError(
            f"the index does not belong to this file: it ends after {len(offsets):,} of "
            f"{len(starts):,} records"
        )
    return _contents(offsets, offsets + sizes[is_listed])


def _parse(content: bytes, file: IO[bytes]) -> Contents:
    return _listed(recordio_index(content, file.seek(0, os.SEEK_END)), file)


class Records(Archives):
    """The records of some files. A single index for several counts through all of them."""

    def __init__(
        self, paths: Sequence[PathName], indices: Sequence[PathName] | None, storage: Storage
    ) -> None:
        files = patterns.expanded(paths, storage)
        indices = indices and patterns.expanded(indices, storage)
        self._bounds: list[int] = []
        self._all_offsets: Array | None = None
        if indices and len(indices) == 1 < len(files):
            sizes = (storage.size(os.fsdecode(path)) for path in files)
            self._bounds = list(itertools.accumulate(sizes, initial=0))
            indices = list(indices) * len(files)
        listed_by = None if self._bounds else "recordio"
        super().__init__(files, indices, storage, _scan, _parse, listed_by=listed_by)

    def _parse_index(self, file: int, content: bytes, archive: IO[bytes]) -> Contents:
        if not self._bounds:
            return _parse(content, archive)
        if self._all_offsets is None:
            self._all_offsets = recordio_index(content, self._bounds[-1])
        first, last = self._all_offsets.searchsorted(self._bounds[file : file + 2])
        return _listed(self._all_offsets[first:last] - self._bounds[file], archive)
