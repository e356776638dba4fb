"""Listing the files in a tar archive, as POSIX's pax and GNU tar define it.

Python's `tarfile` takes ten times as long, and takes a damaged header for the archive's end.
"""

import itertools
import operator
import os
import posixpath
import re
import zlib
from collections.abc import Iterable, Iterator
from typing import IO, NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._jit import align_up

from .archives import NOWHERE, UNCHECKED, compression_of

BLOCK = 512
NAME_END = 100
SIZE_START, SIZE_END = 124, 136
CHECKSUM_START, CHECKSUM_END = 148, 156
"""Places in a header. The time of change lies between the size and the checksum."""
_TYPE_AT = 156
_LINK_TARGET = slice(157, 257)
_MAGIC = slice(257, 263)
_PREFIX_START, _PREFIX_END = 345, 500
"""In POSIX's ustar, the folder of a name that is too long for its own field."""

TAIL = 24
"""How many of a member's last bytes its `checksum` covers. Unlike the first, they tend to vary."""

_FILES = b"0\x007"
_HARD_LINK, _SYMBOLIC_LINK = b"12"
_WITHOUT_CONTENT = b"123456"
_IGNORED = b"3456DgNV"
"""Devices, folders, pipes, global comments, and GNU's folder dumps, renamings and volume labels."""
_PAX = b"xX"
_LONG_NAME = ord("L")
_EXTENSIONS = b"xXLK"
"""Headers that describe the next member: pax's, and GNU's long name and long link target."""
_SPARSE = ord("S")
_PAX_RECORD = re.compile(rb"(\d{1,18}) ([^=\n]+)=")

_LONGEST_EXTENSION = 1 << 26
_MOST_LINKS = 40

_END_MARK = 2 * BLOCK
_USUAL_RECORD = 20 * BLOCK
_LARGEST_RECORD = 1 << 22
"""Writers pad an archive with zeros to a whole number of records."""


class Member(NamedTuple):
    """A file in an archive. A link has the content of its target, or else the offset `NOWHERE`.

    Attributes:
        checksum: The CRC-32 of some of the header that precedes the content, and of the content's
            end. `tar_archives` computes it again whenever the member is read.
    """

    name: bytes
    offset: int
    size: int
    checksum: int
    is_symbolic_link: bool = False


class _Link(NamedTuple):
    name: bytes
    target: bytes
    is_symbolic: bool


def _number(field: bytes) -> int:
    """Octal digits, or GNU's binary form for large sizes; negative for anything else."""
    if field[0] == 0x80:
        return int.from_bytes(field[1:])
    try:
        return int(field.partition(b"\0")[0].strip() or b"0", 8)
    except ValueError:
        return -1


def _is_sound(header: bytes) -> bool:
    """Whether a block has the sum of its bytes, with spaces for that field, in its checksum."""
    if len(header) < BLOCK:
        return False
    # The low half of Adler-32 is 1 plus the sum of the bytes, as long as that is below 65,521.
    field = header[CHECKSUM_START:CHECKSUM_END]
    total = zlib.adler32(header) % 65536 - 1 if header.isascii() else sum(header)
    return total - sum(field) + len(field) * ord(" ") == _number(field)


def _pax_fields(content: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Each record is ``LENGTH NAME=VALUE`` and a line break, where LENGTH counts all of it."""
    start, end = 0, len(content)
    while start < end:
        record = _PAX_RECORD.match(content, start)
        stop = start + int(record[1]) if record else start
        if not record or not record.end() < stop <= end or content[stop - 1] != ord("\n"):
            raise ValueError("an extended header is damaged")
        yield record[2], content[record.end() : stop - 1]
        start = stop


def _require_end(file: IO[bytes], start: int, end: int, tail: bytes) -> None:
    """Raise unless the zeros from `start` on are the end of the archive.

    Zeros where a header should be may also be a hole that a download left. Archives that were
    joined end to end look exactly like that, so they are refused too.

    Args:
        tail: The last bytes of the file before the zeros. In a hole, they are mostly zeros too.
    """
    file.seek(start)
    zeros = len(file.read(BLOCK))
    while not any(block := file.read(BLOCK)) and block and zeros <= _LARGEST_RECORD + _END_MARK:
        zeros += len(block)
    if any(block):
        is_end = _END_MARK <= zeros <= _END_MARK + _USUAL_RECORD and not _goes_on(file, block, end)
    else:
        follows_content = not tail or any(tail)
        is_usual = zeros <= _END_MARK + _USUAL_RECORD
        is_end = is_usual or (follows_content and _pads_large_record(start, end))
    if not is_end:
        raise ValueError(
            f"it has zeros in place of a header at byte {start}, which are not its end: part of it "
            "is lost, or it was joined from several archives (then unpack it with tar -xi, and "
            "pack it again)"
        )


def _goes_on(file: IO[bytes], block: bytes, end: int) -> bool:
    """Whether `block`, or what follows it, is more of an archive and not some other appendix."""
    while block:
        if _is_sound(block):
            return True
        block = file.read(BLOCK)
    file.seek(end - _END_MARK)
    return not any(file.read(_END_MARK))


def _pads_large_record(start: int, end: int) -> bool:
    """Whether zeros from `start` to `end` can pad a record such as ``tar -b 2048`` writes."""
    record = min(end & -end, _LARGEST_RECORD)  # The largest power of two that divides the size.
    return start > 0 and end - start < record + _END_MARK


def _entries(file: IO[bytes], position: int) -> Iterator[Member | _Link]:
    """The regular files and the links, from the header at `position` on."""
    end = file.seek(0, os.SEEK_END)
    extension: dict[bytes, bytes] = {}
    tail = b""
    while position + BLOCK <= end:
        file.seek(position)
        header = file.read(BLOCK)
        size = _number(header[SIZE_START:SIZE_END]) if _is_sound(header) else -1
        if size < 0:
            if any(header) or extension:
                remark = "" if position else compression_of(header)
                raise ValueError(f"there is no tar header at byte {position}{remark}")
            _require_end(file, position, end, tail)
            return
        kind = header[_TYPE_AT]
        position += BLOCK
        if kind in _EXTENSIONS:
            extension.update(_extension(file, kind, size))
        else:
            name = short_name = header[:NAME_END].partition(b"\0")[0]
            if header[_PREFIX_START] and header[_MAGIC] == b"ustar\0":
                name = header[_PREFIX_START:_PREFIX_END].partition(b"\0")[0] + b"/" + name
            if extension:
                name, size = _extended(extension, name, size)
            if kind in _WITHOUT_CONTENT:
                size = 0
            if position + size > end:
                break
            if kind in _FILES:
                file.seek(position + max(size - TAIL, 0))
                tail = file.read(min(size, TAIL))
                checksum = zlib.crc32(short_name + header[SIZE_START:CHECKSUM_END] + tail)
                if not name.endswith(b"/"):
                    yield Member(name, position, size, checksum)
            elif kind in (_HARD_LINK, _SYMBOLIC_LINK):
                target = extension.get(b"linkpath") or header[_LINK_TARGET].partition(b"\0")[0]
                yield _Link(name, target, is_symbolic=kind == _SYMBOLIC_LINK)
            elif kind not in _IGNORED:
                stored_as = "a sparse file" if kind == _SPARSE else f"the type {chr(kind)!r}"
                raise ValueError(f"{name!r:.200} is stored as {stored_as}, which cannot be read")
            extension = {}
        position += align_up(size, BLOCK)
    file.seek(0)
    remark = "" if position else compression_of(file.read(BLOCK))
    raise ValueError(f"it is cut off: the mark that ends a tar archive is missing{remark}")


def _extension(file: IO[bytes], kind: int, size: int) -> Iterator[tuple[bytes, bytes]]:
    """The fields of an extended header, which override those of the next member's own."""
    if size > _LONGEST_EXTENSION:
        raise ValueError(f"expected an extended header of at most 64 MiB, got {size:,} bytes")
    content = file.read(size)
    if len(content) < size:
        raise ValueError("it is cut off within an extended header")
    if kind in _PAX:
        yield from _pax_fields(content)
        return
    name = content.removesuffix(b"\0")
    if 0 in name:
        raise ValueError("an extended header is damaged")
    yield b"path" if kind == _LONG_NAME else b"linkpath", name


def _extended(extension: dict[bytes, bytes], name: bytes, size: int) -> tuple[bytes, int]:
    """A member's name and size, as its extended header has them."""
    name = extension.get(b"path") or name
    if any(field.startswith(b"GNU.sparse") for field in extension):
        raise ValueError(f"{name!r:.200} is stored as a sparse file, which cannot be read")
    if not (digits := extension.get(b"size")):
        return name, size
    if not digits.isdigit() or len(digits) > 18:
        raise ValueError(f"{name!r:.200} has the size {digits!r:.80}")
    return name, int(digits)


def _linked(entries: list[Member | _Link]) -> Iterator[Member]:
    """Give each link the content of its target. Links to the archive's folders are left out."""

    def path_of(name: bytes) -> bytes:
        return posixpath.normpath(name).lstrip(b"/")

    # A hard link means the file of that name so far, and a symbolic link the last of that name.
    files: dict[bytes, Member | _Link] = {}
    for number, entry in enumerate(entries):
        if isinstance(entry, _Link) and not entry.is_symbolic:
            target = files.get(path_of(entry.target), Member(b"", NOWHERE, 0, UNCHECKED))
            entry = entries[number] = target._replace(name=entry.name)
        files[path_of(entry.name)] = entry
    folders = {posixpath.dirname(path) for path in files}
    for entry in entries:
        found: Member | _Link | None = entry
        path = None
        for _ in range(_MOST_LINKS):
            if not isinstance(found, _Link):
                break
            folder = posixpath.dirname(path_of(found.name))
            path = posixpath.normpath(posixpath.join(folder, found.target))
            found = files.get(path)
        if isinstance(found, Member):
            yield found._replace(name=entry.name, is_symbolic_link=found is not entry)
        elif path not in folders:
            yield Member(entry.name, NOWHERE, 0, UNCHECKED)


def table(members: Iterable[Member]) -> Array:
    """A row for each member: its offset, its size and its checksum."""
    numbers = map(operator.attrgetter("offset", "size", "checksum"), members)
    return np.fromiter(itertools.chain.from_iterable(numbers), np.int64).reshape(-1, 3)


def members(file: IO[bytes], start: int = 0) -> list[Member]:
    """The regular files and the links to them, from the header at `start` on."""
    entries = list(_entries(file, start))
    files = [entry for entry in entries if type(entry) is Member]
    return files if len(files) == len(entries) else list(_linked(entries))
