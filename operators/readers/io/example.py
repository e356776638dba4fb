"""Checking a TFRecord, and finding features in the protocol buffer that it holds.

An Example's field 1 is Features, whose field 1 is repeated: a name (1) and a Feature (2). That has
a list of bytes (1), floats (2) or integers (3), whose field 1 holds the values, packed or not.

A message that occurs twice is merged, as when two Examples are joined: of two entries with one name
the last counts, lists of one kind are joined, and a list of another kind replaces those before it.
"""

from typing import Any

import numpy as np

from dalilite._jit import ADDRESS, inlined, kernel, pool_kernel
from dalilite._jit.batch_helpers import Ints, batch_helper
from dalilite._jit.checksum import crc32c
from dalilite._jit.machine import copy, local, pointer

from .archives import UNCHECKED

BYTES, FLOATS, INTEGERS = 1, 2, 3
BAD_CHECKSUM, MALFORMED, NOT_AS_LISTED = 1, 2, 3
HEADER, FOOTER = 12, 4
_FOUND_NAMES = "kind", "count", "start", "end", "since"
FOUND = np.dtype([(name, "i8") for name in _FOUND_NAMES])
"""A feature's kind, or 0 if there is none, and its number of values.

For `BYTES`, `start` and `end` are those of the last string in the record. For numbers they are
those of the feature's entry, in which the lists from `since` on count.
"""
_FOUND_FIELDS = len(_FOUND_NAMES)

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


@inlined
def _is_header(data: Any) -> bool:
    """Whether a record's length is followed by its own checksum."""
    return _has_checksum(data, 8)


@batch_helper
def first_bad_header(addresses: Ints) -> int:
    """The number of the first of some records' headers that is damaged, or -1."""
    for number, address in enumerate(addresses):
        if not _is_header(pointer(address, np.uint8)):
            return number
    return -1


@kernel
def _merge_lists(data: Any, start: int, end: int, since: int, target: int, found: Any) -> bool:
    """Fill in the `FOUND` of the entry from `start` to `end`. Returns whether that is well formed.

    Lists that start before `since` are passed over. Unless `target` is 0, the numbers go there, so
    the other lists must be of one kind.
    """
    kind = count = 0
    first, last, position = start, end, start
    while position < end:
        tag, place, position = _field(data, position, end)
        while tag == 2 << 3 | _SIZED and place < position <= end:
            list_tag, list_start, place = _field(data, place, position)
            number = list_tag >> 3
            if place > position:
                return False
            if list_tag & 7 != _SIZED or not BYTES <= number <= INTEGERS or list_start < since:
                continue
            if number != kind:
                kind, count, since = number, 0, list_start
                first, last = start, end
            width = 4 if kind == FLOATS else 8
            list_target = target + width * count if target else 0
            more = _walk_values(data, list_start, place, kind, list_target)
            if more < 0:
                return False
            if kind == BYTES and more:
                _, first, last = _child(data, list_start, place, 1, 1)
            count += more
    found[0], found[1], found[2], found[3], found[4] = kind, count, first, last, since
    return position == end


@inlined
def _find_in_features(job: Any, data: Any, position: int, end: int) -> bool:
    """Fill in `found` from the entries of one Features. Returns whether that is well formed."""
    names, ends = pointer(job.names, np.uint8), pointer(job.name_ends, np.int64)
    is_sound = True
    while is_sound and position < end:
        tag, start, position = _field(data, position, end)
        if position > end or tag != 1 << 3 | _SIZED:
            continue
        number, name_start, name_end = _child(data, start, position, 1, 1)
        is_sound = number >= 0
        for index in range(job.count if is_sound else 0):
            name, length = names + ends[index], ends[index + 1] - ends[index]
            if _is_name(data, name_start, name_end, name, length):
                found = pointer(job.found, np.int64) + _FOUND_FIELDS * index
                is_sound = _merge_lists(data, start, position, 0, 0, found)
    return is_sound and position == end


@pool_kernel(
    source=ADDRESS,
    size="i8",
    checksum="i8",
    names=ADDRESS,
    name_ends=ADDRESS,
    count="i8",
    found=ADDRESS,
)
def find_features(job: Any, thread: Any, variant: None) -> int:
    """Fill in a `FOUND`, which must be zeros, for each of `count` names.

    `checksum` is the one that the record had when it was listed, or `UNCHECKED`.
    """
    data, end = pointer(job.source, np.uint8), job.size - FOOTER
    if end < HEADER or pointer(data, np.int64)[0] != end - HEADER or not _is_header(data):
        return NOT_AS_LISTED
    if job.checksum != UNCHECKED and job.checksum != pointer(data + end, np.uint32)[0]:
        return NOT_AS_LISTED
    if not _has_checksum(data + HEADER, end - HEADER):
        return BAD_CHECKSUM
    position = HEADER
    while position < end:
        tag, start, position = _field(data, position, end)
        is_features = position <= end and tag == 1 << 3 | _SIZED
        if is_features and not _find_in_features(job, data, start, position):
            return MALFORMED
    return 0 if position == end else MALFORMED


@pool_kernel(source=ADDRESS, start="i8", end="i8", since="i8", target=ADDRESS)
def read_numbers(job: Any, thread: Any, variant: None) -> int:
    """Copy the numbers of a feature that `find_features` found."""
    data, unused = pointer(job.source, np.uint8), local(np.int64, _FOUND_FIELDS)
    _merge_lists(data, job.start, job.end, job.since, job.target, unused)
    return 0
