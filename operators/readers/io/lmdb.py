"""Listing an LMDB database: where each value lies in its ``data.mdb``, in the order of the keys.

The library maps the file into memory, and so crashes the process on one that is cut off or damaged.
This walks the B+ tree of LMDB 0.9 itself, with every page checked. The names are those of mdb.c.
"""

import os
import struct
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import IO, NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._jit.batch_helpers import Ints, batch_helper
from dalilite._jit.machine import pointer

from . import urls
from .archives import Archives, Contents, Unfit
from .file_list import PathName
from .storage import Storage

_DATA_FILE = "data.mdb"
_MAGIC = 0xBEEFC0DE
_DATA_VERSION = 1
_META = struct.Struct("<16x II 16x I 44x 32x QQ 8x Q")
_PAGE = struct.Struct("<Q 2x HH 2x")
"""A page's number, its flags, and where the offsets of its nodes end."""
_NODE = struct.Struct("<IHH")
"""A value's size and its flags, or a child page's number; and then the size of the key."""
_PAGE_NUMBER = struct.Struct("<Q")
_MARK = struct.Struct("<I")
_P_BRANCH, _P_LEAF = 1, 2
_F_BIGDATA = 1
_PAGE_SIZES = [1 << bits for bits in range(8, 17)]


class _Meta(NamedTuple):
    """Of a meta page, with the `entries` and the `root` of the main database."""

    magic: int
    version: int
    page_size: int
    entries: int
    root: int
    transaction: int


class _Value(NamedTuple):
    """`mark` is the uint32 that lies a page header's length before the value."""

    key: bytes
    offset: int
    size: int
    mark: int


def _meta_at(file: IO[bytes], offset: int) -> _Meta:
    file.seek(offset)
    meta = _Meta(*_META.unpack(file.read(_META.size).ljust(_META.size, b"\0")))
    if (meta.magic, meta.version) != (_MAGIC, _DATA_VERSION) or meta.page_size not in _PAGE_SIZES:
        raise ValueError("it is damaged, or no database of LMDB 0.9 from a 64-bit machine")
    return meta


def _values(file: IO[bytes], meta: _Meta) -> Iterator[_Value]:
    pending = [meta.root] if meta.entries else []
    seen = set()
    page_count = file.seek(0, os.SEEK_END) // meta.page_size
    while pending:
        number = pending.pop()
        if number >= page_count:
            raise ValueError(f"it is cut off or damaged: page {number} is missing")
        start = file.seek(number * meta.page_size)
        page = file.read(meta.page_size)
        own_number, flags, lower = _PAGE.unpack_from(page)
        if own_number != number or number in seen or not flags & (_P_BRANCH | _P_LEAF):
            raise ValueError(f"page {number} is damaged")
        seen.add(number)
        places = struct.unpack_from(f"<{(lower - _PAGE.size) // 2}H", page, _PAGE.size)
        if flags & _P_BRANCH:
            nodes = (_NODE.unpack_from(page, place) for place in reversed(places))
            pending += (low | (high << 32) for low, high, _ in nodes)
            continue
        for place in places:
            size, node_flags, key_size = _NODE.unpack_from(page, place)
            data = place + _NODE.size + key_size
            key = page[place + _NODE.size : data]
            if node_flags == _F_BIGDATA:
                (overflow,) = _PAGE_NUMBER.unpack_from(page, data)
                offset = overflow * meta.page_size + _PAGE.size
                if offset + size > page_count * meta.page_size:
                    raise ValueError(f"it is cut off or damaged: the value of {key!r} is missing")
                yield _Value(key, offset, size, overflow & 0xFFFFFFFF)
            elif node_flags:
                raise Unfit(f"expected one value for each key, but {key!r} has a database")
            elif place < lower or data + size > len(page):
                raise ValueError(f"page {number} is damaged")
            else:
                yield _Value(key, start + data, size, *_MARK.unpack_from(page, data - _PAGE.size))


def _name_for(key: bytes) -> bytes:
    return key if key.decode(errors="surrogateescape").isprintable() else key.hex().encode()


def _scan(file: IO[bytes]) -> Contents:
    first = _meta_at(file, 0)
    meta = max(first, _meta_at(file, first.page_size), key=lambda one: one.transaction)
    keys, numbers = [], []
    try:
        for key, *own in _values(file, meta):
            keys.append(_name_for(key))
            numbers += own
    except struct.error:
        raise ValueError("it is damaged: a node lies outside its page") from None
    if len(keys) != meta.entries:
        raise ValueError(f"it is damaged: it states {meta.entries:,} values, and has {len(keys):,}")
    table = np.array(numbers, np.int64).reshape(-1, 1, 3)
    return Contents(table[..., :2], table[..., 2], keys)


@batch_helper
def _read_marks(addresses: Ints, marks: Ints) -> None:
    for row, address in enumerate(addresses):
        marks[row] = pointer(address, np.uint32)[0]


class Databases(Archives):
    """The values of some databases, each given as its folder or as its data file."""

    header_size = _PAGE.size

    def __init__(self, paths: Sequence[PathName], storage: Storage) -> None:
        files = [
            path if os.path.isfile(path) or path.endswith(".mdb") else urls.join(path, _DATA_FILE)
            for path in map(os.fsdecode, paths)
        ]
        super().__init__(files, None, storage, _scan, listed_by="lmdb")

    def source_info(self, index: int, reader_output: int) -> str:
        file, key = self._find(index)
        return f"{self._files.name(file).removesuffix(f'/{_DATA_FILE}')} at key {key}"

    def output_name(self, index: int) -> str:
        file, key = self._find(index)
        path = PurePath(self._files.path(file))
        return f"{path.parent.name if path.name == _DATA_FILE else path.name}/{key}"

    def differs(self, headers: Array, contents: Batch, checksums: Array) -> Array:
        _read_marks(headers, marks := np.empty(len(headers), np.int64))
        return marks != checksums
