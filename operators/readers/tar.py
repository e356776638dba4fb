"""Listing the files in a tar archive.

Python's `tarfile` takes ten times as long, and takes a damaged header for the archive's end.
"""

import zlib
from collections.abc import Iterator
from typing import IO

from .archives import compression_of

Member = tuple[bytes, int, int]
"""A file's name, and the offset and the size of its content."""

_BLOCK, _LONGEST_EXTENSION = 512, 1 << 20
_FILES, _HARD_LINK, _SPARSE, _EMPTY = b"0\x007", ord("1"), ord("S"), b"123456"
_PAX, _LONG_NAME, _LONG_LINK = b"xLK"


def _number(field: bytes) -> int:
    """Octal digits, or GNU's binary form for large sizes."""
    if field[0] == 0x80:
        return int.from_bytes(field[1:])
    return int(field.partition(b"\0")[0].strip() or b"0", 8)


def _is_sound(header: bytes) -> bool:
    # The low half of Adler-32 is 1 plus the sum of the bytes, for as few as these.
    total = sum(
        zlib.adler32(part) % 65536 - 1 for part in (header[:148], header[156:356], header[356:])
    )
    try:
        return total + 8 * ord(" ") == _number(header[148:156])
    except ValueError:
        return False


def _pax_fields(content: bytes) -> Iterator[tuple[bytes, bytes]]:
    while content.strip(b"\0"):
        digits = content.partition(b" ")[0]
        length = max(int(digits), 1)
        name, _, value = content[len(digits) + 1 : length - 1].partition(b"=")
        yield name, value
        content = content[length:]


def members(file: IO[bytes]) -> Iterator[Member]:
    """The regular files and the hard links to them. Archives may be joined end to end."""
    position, extension, has_ended = 0, dict[bytes, bytes](), False
    seen: dict[bytes, tuple[int, int]] = {}
    while header := file.read(_BLOCK):
        position += _BLOCK
        if has_ended := not header.strip(b"\0"):
            continue
        if len(header) < _BLOCK or not _is_sound(header):
            remark = compression_of(header) if position == _BLOCK else ""
            raise ValueError(f"there is no tar header at byte {position - _BLOCK}{remark}")
        kind, size = header[156], _number(header[124:136])
        if kind in (_PAX, _LONG_NAME, _LONG_LINK) and 0 <= size <= _LONGEST_EXTENSION:
            content, field = file.read(size), b"path" if kind == _LONG_NAME else b"linkpath"
            extension.update(
                _pax_fields(content) if kind == _PAX else [(field, content.rstrip(b"\0"))]
            )
        else:
            name = header[:100].partition(b"\0")[0]
            if header[257:263] == b"ustar\0" and header[345]:
                name = header[345:500].partition(b"\0")[0] + b"/" + name
            name = extension.get(b"path", name)
            size = 0 if kind in _EMPTY else int(extension.get(b"size", size))
            if size < 0 or kind == _SPARSE or any(b"GNU.sparse" in field for field in extension):
                raise ValueError(f"{name!r} is stored as a sparse file, or is damaged")
            link = extension.get(b"linkpath") or header[157:257].partition(b"\0")[0]
            if (kind in _FILES and not name.endswith(b"/")) or (
                kind == _HARD_LINK and link in seen
            ):
                seen[name] = seen[link] if kind == _HARD_LINK else (position, size)
                yield name, *seen[name]
            extension = {}
        position = file.seek(position + size + -size % _BLOCK)
    if not has_ended:
        raise ValueError("it is cut off: the mark that ends a tar archive is missing")
