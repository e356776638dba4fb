"""Samples in tar archives.

Offsets go stale when an archive is rewritten, and a tar has no checksum of its content. So each
member is read together with its header, and compared with the listing.
"""

import functools
import os
import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.batches.memory import address_of
from dalilite._engine.sampling.dataset import as_text
from dalilite._engine.stages.faults import DatasetChanged
from dalilite._jit import BytePtr, inlined
from dalilite._jit.batch_helpers import Flags, Ints, batch_helper
from dalilite._jit.machine import pointer

from . import tar
from .archives import NOWHERE, UNCHECKED, Archives
from .listing import Listing
from .tar import BLOCK, CHECKSUM_END, NAME_END, SIZE_END, SIZE_START, TAIL, Member

_LARGEST_OCTAL_SIZE = 8**11 - 1
_BACKSLASH = ord("\\")
_ONES = 0xFFFFFFFF
_CRC_TABLE = np.array([zlib.crc32(bytes([byte]), _ONES) ^ _ONES for byte in range(256)], np.int64)


def name_checksum(name: bytes) -> int:
    """The `checksum` of a member that an index lists, and that was not seen itself.

    A header holds only short names as they are, and wds2idx escapes unusual characters.
    """
    is_plain = 0 < len(name) < NAME_END and name.isascii() and _BACKSLASH not in name
    return zlib.crc32(name) if is_plain else UNCHECKED


@inlined
def _add_to_crc(crc: int, data: BytePtr, start: int, end: int, crc_table: Array) -> int:
    for at in range(start, end):
        crc = crc_table[(crc ^ data[at]) & 0xFF] ^ (crc >> 8)
    return crc


@inlined
def _octal_size(header: BytePtr) -> int:
    size = 0
    for at in range(SIZE_START, SIZE_END):
        if ord("0") <= header[at] <= ord("7"):
            size = 8 * size + (header[at] - ord("0"))
        elif header[at] != 0 and header[at] != ord(" "):
            return -1
    return size


@batch_helper
def _compare(
    headers: Ints,
    contents: Ints,
    sizes: Ints,
    checksums: Ints,
    is_indexed: bool,
    table: Ints,
    differs: Flags,
) -> None:
    """`headers` and `contents` are the addresses of some members' headers, and of their bytes."""
    for row, size in enumerate(sizes):
        header = pointer(headers[row], np.uint8)
        name_end = 0
        while name_end < NAME_END and header[name_end] != 0:
            name_end += 1
        crc = _add_to_crc(_ONES, header, 0, name_end, table)
        has_size = True
        if is_indexed:
            has_size = size > _LARGEST_OCTAL_SIZE or _octal_size(header) == size
        else:
            crc = _add_to_crc(crc, header, SIZE_START, CHECKSUM_END, table)
            content = pointer(contents[row], np.uint8)
            crc = _add_to_crc(crc, content, max(size - TAIL, 0), size, table)
        has_checksum = checksums[row] == UNCHECKED or checksums[row] == crc ^ _ONES
        differs[row] = not (has_size and has_checksum)


class _Companions(NamedTuple):
    """Of one archive: the suffix, and the offset, size and checksum, of its samples' other files.

    Attributes:
        starts: The number of each sample's first, and then their count.
    """

    starts: Array
    suffixes: Listing
    parts: Array


class TarArchives(Archives):
    """Archives whose parts are the members of tar files."""

    header_size = BLOCK

    def differs(self, headers: Array, contents: Batch, checksums: Array) -> Array:
        differs = np.empty(len(contents), np.bool_)
        members = headers, contents.addresses, contents.sizes
        _compare(*members, checksums, self.is_indexed, _CRC_TABLE, differs)
        return differs

    def source_info(self, index: int, reader_output: int) -> str:
        if index in self.lost_shards:
            return self.name(index)
        file, number = self._place(index)
        extensions = self._extensions[file]
        part = min(reader_output, extensions.shape[1] - 1)
        if not (extension := as_text(extensions[number % len(extensions), part])):
            return ""  # The sample lacks this part.
        _, key = self._find(index)
        return f"{self._files.name(file)}:{self._offsets[index][part]}:{key}.{extension}"

    def _companions_in(self, file: int) -> list[Sequence[Member]]:
        if self._starts[file] in self.lost_shards:
            return [()]
        contents = self._list_one(file)
        if not np.array_equal(contents.parts, self._parts(slice(*self._starts[file : file + 2]))):
            raise DatasetChanged(f"{self._files.name(file)} has changed since it was listed")
        return list(contents.companions)

    @functools.cached_property
    def _companions(self) -> list[_Companions]:
        """Only the command line needs these, so the archives are listed again for them."""
        tables = []
        for groups in self._each(self._companions_in, range(len(self._files))):
            every = [member for group in groups for member in group]
            tables.append(
                _Companions(
                    starts=np.cumsum([0, *map(len, groups)]),
                    suffixes=Listing.of((member.name, 0) for member in every),
                    parts=tar.table(every),
                )
            )
        return tables

    def companions(self, index: int) -> dict[str, Member]:
        """The files of a sample that are none of its parts, such as a caption, by their suffix."""
        file, number = self._place(index)
        starts, suffixes, parts = self._companions[file]
        found = {suffixes.name(at): parts[at] for at in range(starts[number], starts[number + 1])}
        return {name: Member(os.fsencode(name), *part.tolist()) for name, part in found.items()}

    def read_companion(self, index: int, member: Member) -> bytes:
        """The content of one of a sample's `companions`."""
        if member.offset == NOWHERE:
            raise FileNotFoundError(f"its {as_text(member.name)} is a link to nothing")
        path = self._files.path(self._place(index)[0])
        content = self._files.storage.read_part(path, member.offset - BLOCK, BLOCK + member.size)
        read = np.frombuffer(content, np.uint8)
        found = np.array([address_of(read)]), Batch.borrow([read[BLOCK:]])
        if len(read) < BLOCK + member.size or self.differs(*found, np.array([member.checksum]))[0]:
            raise DatasetChanged(f"{path} has changed since it was listed")
        return content[BLOCK:]
