"""Checking a TFRecord, and finding features in the protocol buffer that it holds.

An Example's field 1 is Features, whose field 1 is repeated: a name (1) and a Feature (2). That has
a list of bytes (1), floats (2) or integers (3), whose field 1 holds the values, packed or not.
"""

from typing import Any

import numpy as np

from dalilite.jit import entry, inlined, kernel
from dalilite.jit.checksum import crc32c
from dalilite.jit.machine import copy, pointer

BYTES, FLOATS, INTEGERS = 1, 2, 3
BAD_CHECKSUM, MALFORMED = 1, 2
HEADER, FOOTER = 12, 4
FOUND = np.dtype([("kind", "i8"), ("start", "i8"), ("end", "i8"), ("count", "i8")])
"""A feature's list: its kind, or 0 if there is none; where it lies in the record; and its length.

For `BYTES`, it is the last string that lies there.
"""

_VARINT, _FIXED64, _SIZED, _FIXED32 = 0, 1, 2, 5


@inlined
def _varint(data: Any, position: int, end: int) -> tuple[int, int]:
    """A number and the position after it, which is past `end` if it is malformed."""
    value = 0
    for index in range(min(10, end - position)):
        byte = data[position + index]
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, position + index + 1
    return 0, end + 1


@kernel
def _field(data: Any, position: int, end: int) -> tuple[int, int, int]:
    """A field's tag, and where its payload starts and ends; past `end` if it is malformed."""
    tag, start = _varint(data, position, end)
    wire, stop = tag & 7, end + 1
    if wire == _VARINT:
        stop = _varint(data, start, end)[1]
    elif wire == _SIZED:
        length, start = _varint(data, start, end)
        stop = start + length if 0 <= length <= end else end + 1
    elif wire in (_FIXED32, _FIXED64):
        stop = start + (4 if wire == _FIXED32 else 8)
    return tag, start, stop


@kernel
def _child(data: Any, start: int, end: int, lowest: int, highest: int) -> tuple[int, int, int]:
    """The last sized field with a number in a range: that number, or 0, or -1 if malformed."""
    number = first = last = 0
    while start < end:
        tag, payload, start = _field(data, start, end)
        if tag & 7 == _SIZED and lowest <= tag >> 3 <= highest:
            number, first, last = tag >> 3, payload, start
    return number if start == end else -1, first, last


@kernel
def _walk_values(data: Any, start: int, end: int, kind: int, target: int) -> int:
    """The length of a list, or -1 if it is malformed. Numbers go to `target`, unless that is 0."""
    count = 0
    while start < end:
        tag, at, start = _field(data, start, end)
        if start > end:
            return -1
        if tag >> 3 != 1:
            continue
        if tag & 7 != _SIZED and tag & 7 != (
            _VARINT if kind == INTEGERS else _FIXED32 if kind == FLOATS else -1
        ):
            return -1
        if kind == BYTES:
            count += 1
        elif kind == FLOATS:
            if (start - at) % 4:
                return -1
            if target:
                copy(pointer(target + 4 * count, np.uint8), data + at, start - at)
            count += (start - at) // 4
        while kind == INTEGERS and at < start:
            value, at = _varint(data, at, start)
            if at > start:
                return -1
            if target:
                pointer(target, np.int64)[count] = value
            count += 1
    return count


@inlined
def _has_checksum(data: Any, size: int) -> bool:
    """Whether `size` bytes are followed by their CRC, masked as TensorFlow does it."""
    crc = crc32c(data, size)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF == pointer(data + size, np.uint32)[0]


@inlined
def _is_name(data: Any, start: int, end: int, name: Any, length: int) -> bool:
    equal = end - start == length
    for index in range(length if equal else 0):
        equal &= data[start + index] == name[index]
    return equal


@entry(source="i8", size="i8", names="i8", name_ends="i8", count="i8", found="i8")
def find_features(job: Any, worker: Any, form: None) -> int:
    """Fill in a `FOUND`, which must be zeros, for each of `count` names."""
    data, end = pointer(job.source, np.uint8), job.size - FOOTER
    if end < HEADER or pointer(data, np.int64)[0] != end - HEADER:
        return BAD_CHECKSUM
    if not _has_checksum(data + HEADER, end - HEADER):
        return BAD_CHECKSUM
    names, ends = pointer(job.names, np.uint8), pointer(job.name_ends, np.int64)
    number, position, end = _child(data, HEADER, end, 1, 1)
    while number >= 0 and position < end:
        tag, start, position = _field(data, position, end)
        if position > end or tag != 1 << 3 | _SIZED:
            continue
        number, name_start, name_end = _child(data, start, position, 1, 1)
        for index in range(job.count):
            if _is_name(
                data, name_start, name_end, names + ends[index], ends[index + 1] - ends[index]
            ):
                _, first, last = _child(data, start, position, 2, 2)
                kind, first, last = _child(data, first, last, BYTES, INTEGERS)
                count = _walk_values(data, first, last, kind, 0) if kind >= 0 else -1
                if count < 0:
                    return MALFORMED
                if kind == BYTES:
                    _, first, last = _child(data, first, last, 1, 1)
                found = pointer(job.found, np.int64) + 4 * index
                found[0], found[1], found[2], found[3] = kind, first, last, count
    return 0 if number >= 0 and position == end else MALFORMED


@entry(source="i8", start="i8", end="i8", kind="i8", target="i8")
def read_numbers(job: Any, worker: Any, form: None) -> int:
    """Copy the numbers of a list that `find_features` found."""
    _walk_values(pointer(job.source, np.uint8), job.start, job.end, job.kind, job.target)
    return 0
