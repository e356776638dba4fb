"""A file object over bytes that are fetched only as they are read."""

import io
import os
from collections.abc import Callable
from typing import Any, Self

from dalilite._engine.batches.arrays import Array

ReadPart = Callable[[int, int], bytes | memoryview]
"""Gives some of a file's bytes, by their start and their number."""


class PartialFile(io.RawIOBase):
    """A file of `size` bytes. `read_part` is asked only for bytes that lie within it."""

    def __init__(self, read_part: ReadPart, size: int) -> None:
        self._read_part = read_part
        self._size = size
        self._position = 0

    @classmethod
    def of(cls, content: Array) -> Self:
        """Over bytes in memory, of which `io.BytesIO` would copy all."""
        return cls(lambda start, count: content.data[start : start + count], len(content))

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}
        self._position = max(origins[whence] + offset, 0)
        return self._position

    def _next_part(self, most: int) -> bytes | memoryview:
        count = min(most, self._size - self._position)
        part = self._read_part(self._position, count) if count > 0 else b""
        self._position += len(part)
        return part

    def read(self, size: int = -1, /) -> bytes:
        # The base class would allocate `size` bytes, however few are left, and copy them twice.
        return bytes(self._next_part(self._size if size < 0 else size))

    def readinto(self, buffer: Any, /) -> int:
        part = self._next_part(len(buffer))
        buffer[: len(part)] = part
        return len(part)
