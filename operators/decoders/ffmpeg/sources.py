"""Files that are opened more than once and read in parts: on disk, in memory or behind a URL."""

import io
import os
from collections.abc import Callable, Hashable
from typing import IO, NamedTuple

from dalilite._engine.batches.arrays import Array
from dalilite._engine.pool.work import SetUp

from ..files import Encoded, LocalFiles, contents, path_in
from ..partial_file import PartialFile, ReadPart

_BUFFER_BYTES = 1 << 17
_REMOTE_BUFFER_BYTES = 1 << 20


class Source(NamedTuple):
    """A file of `size` bytes. Holding one holds no file descriptor.

    Attributes:
        identity: What is equal for one file while it stays unchanged; None for bytes in memory.
    """

    open: Callable[[], IO[bytes]]
    size: int
    identity: Hashable = None

    @classmethod
    def on_disk(cls, path: str) -> "Source":
        """A local file."""
        facts = os.stat(path)
        identity = path, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns
        return cls(lambda: open(path, "rb", _BUFFER_BYTES), facts.st_size, identity)

    @classmethod
    def in_memory(cls, content: Array, owner: object = None) -> "Source":
        """A file's bytes, which stay valid while `owner` lives. The source holds that."""

        def opened(_owner: object = owner) -> IO[bytes]:
            return io.BufferedReader(PartialFile.of(content), _BUFFER_BYTES)

        return cls(opened, len(content))

    @classmethod
    def remote(cls, url: str, read_part: ReadPart, size: int) -> "Source":
        """A file of which each part takes a request."""

        def opened() -> IO[bytes]:
            return io.BufferedReader(PartialFile(read_part, size), _REMOTE_BUFFER_BYTES)

        return cls(opened, size, (url, size))


def sources_of(encoded: Encoded) -> SetUp[Callable[[int], Source]]:
    """What gives a decoder's input for each row. Local files are left unread."""
    if isinstance(encoded, LocalFiles):
        paths = encoded.paths()
        return lambda row: Source.on_disk(path_in(paths[row]))
    files = yield from contents(encoded)
    return lambda row: Source.in_memory(files[row], files.owner)


def read_at(file: IO[bytes], position: int, size: int) -> bytes:
    """Up to `size` bytes from a position on."""
    file.seek(position)
    return file.read(size)
