"""Opening Parquet files, here or behind a URL, by footers that are read once and kept for a while.

Any thread may call `Footers.open`.
"""

import functools
import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from dalilite._engine.pool.lru import LruCache
from dalilite._engine.stages.faults import DatasetChanged

from ...decoders.partial_file import PartialFile
from ..io.file_list import FileList

_MAGIC = b"PAR1"
_TRAILER = 8
"""A file ends with its footer's length, in 4 bytes, and `_MAGIC`."""
_USUAL_FOOTER = 1 << 16
_MOST_KEPT_CHUNKS = 60_000
"""PyArrow takes about 1 KB for each column of each row group."""
_LOCAL_BUFFER = 1 << 20
_REMOTE_BUFFER = 16 << 20


class Identity(NamedTuple):
    """What a file was when it was listed. `modified` is 0 for a remote one."""

    size: int
    modified: int
    digest: bytes


class Footers:
    """The footers of some files."""

    def __init__(self, files: FileList) -> None:
        self._files = files
        self.identities: dict[int, Identity] = {}
        self._kept = LruCache[pq.FileMetaData](_MOST_KEPT_CHUNKS)

    def _modified(self, shard: int) -> int:
        return 0 if self._files.is_remote else os.stat(self._files.path(shard)).st_mtime_ns

    def read(self, shard: int) -> pq.FileMetaData:
        """Read a footer. Raises ValueError if it is damaged, or not the one that was read first."""
        storage, path = self._files.storage, self._files.path(shard)
        modified = self._modified(shard)
        size = storage.size(path)
        tail = storage.read_part(path, max(size - _USUAL_FOOTER, 0), min(size, _USUAL_FOOTER))
        length = int.from_bytes(tail[-_TRAILER:-4], "little") + _TRAILER
        is_whole = tail.endswith(_MAGIC) and length + len(_MAGIC) <= size
        if is_whole and length > len(tail):
            tail = storage.read_part(path, size - length, length)
        footer = tail[-length:]
        identity = Identity(size, modified, hashlib.sha256(footer).digest())
        if self.identities.setdefault(shard, identity) != identity:
            raise DatasetChanged(f"{self._files.name(shard)} has changed since it was listed")
        if not is_whole:
            raise ValueError("it is cut off, or is no Parquet file")
        try:
            metadata = pq.read_metadata(pa.BufferReader(footer))
        except (OSError, pa.ArrowException) as error:
            raise ValueError(f"its footer is damaged: {error}") from None
        self._kept.put(shard, metadata, metadata.num_row_groups * metadata.num_columns)
        return metadata

    def metadata(self, shard: int) -> pq.FileMetaData:
        """A footer that was read before."""
        metadata = self._kept.get(shard)
        is_current = self._modified(shard) == self.identities[shard].modified
        return metadata if metadata and is_current else self.read(shard)

    @contextmanager
    def open(self, shard: int, dictionaries: Sequence[str] = ()) -> Iterator[pq.ParquetFile]:
        """A file that is read page by page, with some leaf columns left dictionary-encoded."""
        path = self._files.path(shard)
        metadata = self.metadata(shard)
        if self._files.is_remote:
            read_part = functools.partial(self._files.storage.read_part, path)
            file = PartialFile(read_part, self.identities[shard].size)
        else:
            file = pa.OSFile(path)
        with file:
            yield pq.ParquetFile(
                file,
                metadata=metadata,
                read_dictionary=list(dictionaries) or None,
                buffer_size=_REMOTE_BUFFER if self._files.is_remote else _LOCAL_BUFFER,
                pre_buffer=False,
                page_checksum_verification=True,
            )
