"""The index files of DALI's wds2idx and tfrecord2idx, and of MXNet's im2rec."""

import codecs
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array

_MOST_DIGITS = 18
"""The sum of two such numbers fits an int64."""

_WORDS_A_MEMBER = {b"v1.1": 3, b"v1.2": 4}


class TarIndex(NamedTuple):
    """The members that an index lists.

    Attributes:
        counts: How many of them each line has.
        parts: Each one's offset and size.
        names: Empty before version 1.2.
    """

    counts: list[int]
    extensions: list[bytes]
    parts: Array
    names: list[bytes]


def _parts(offsets: Sequence[bytes], sizes: Sequence[bytes], archive_size: int) -> Array:
    """A row for each offset and its size. All numbers of an index are read and bounded here."""
    parts = np.empty((len(offsets), 2), np.int64)
    for column, words in zip(parts.T, (offsets, sizes), strict=True):
        if words and (not b"".join(words).isdigit() or max(map(len, words)) > _MOST_DIGITS):
            word = next(one for one in words if not one.isdigit() or len(one) > _MOST_DIGITS)
            raise ValueError(f"expected an offset or a size, got {word!r:.80}")
        column[:] = list(map(int, words))
    if (end := parts.sum(axis=1).max(initial=0)) > archive_size:
        raise ValueError(
            f"it lists bytes up to {end:,}, and the archive has {archive_size:,}: that is cut off, "
            "or does not belong to the index"
        )
    return parts


def record_index(content: bytes, archive_size: int) -> Array:
    """The offset and the size of each record."""
    words = content.removeprefix(codecs.BOM_UTF8).split()
    if len(words) % 2:
        raise ValueError("expected an index with an offset and a size on each line")
    return _parts(words[0::2], words[1::2], archive_size)


def recordio_index(content: bytes, archive_size: int) -> Array:
    """The offsets of the records, in ascending order. Each line has a key and an offset."""
    words = content.removeprefix(codecs.BOM_UTF8).split()
    if len(words) % 2:
        raise ValueError("expected an index with a key and an offset on each line")
    offsets = words[1::2]
    return np.unique(_parts(offsets, [b"1"] * len(offsets), archive_size)[:, 0])


def tar_index(content: bytes, archive_size: int) -> TarIndex:
    """After a version and a count, a line has an extension, offset, size and name for each file."""
    split_lines = map(bytes.split, content.removeprefix(codecs.BOM_UTF8).splitlines())
    first, *lines = list(filter(None, split_lines)) or [[b""]]
    width = _WORDS_A_MEMBER.get(first[0])
    if width is None or first[1:] != [b"%d" % len(lines)] or any(len(one) % width for one in lines):
        raise ValueError(
            "expected an index of version v1.1 or v1.2, with as many lines as it states"
        )
    words = [word for line in lines for word in line]
    extensions = words[0::width]
    names = words[3::width] if width == 4 else []
    for name, extension in zip(names, extensions, strict=False):
        # For a name without a dot, wds2idx repeats the name.
        if not name.endswith(b"." + extension) and name != extension:
            raise ValueError(f"it gives {name!r:.200} the extension {extension!r:.80}")
    counts = [len(line) // width for line in lines]
    parts = _parts(words[1::width], words[2::width], archive_size)
    return TarIndex(counts, extensions, parts, names)
