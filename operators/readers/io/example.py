"""Checking a TFRecord, and finding features in the protocol buffer that it holds.

An Example's field 1 is Features, whose field 1 is repeated: a name (1) and a Feature (2). That has
a list of bytes (1), floats (2) or integers (3), whose field 1 holds the values, packed or not.

A message that occurs twice is merged, as when two Examples are joined: of two entries with one name
the last counts, lists of one kind are joined, and a list of another kind replaces those before it.
"""

import numpy as np

from dalilite._jit import (
    ADDRESS,
    Address,
    BytePtr,
    JobRecord,
    Record,
    Thread,
    inlined,
    kernel,
    pool_kernel,
)
from dalilite._jit.batch_helpers import Ints, batch_helper
from dalilite._jit.checksum import crc32c
from dalilite._jit.machine import local, pointer, record_at

from .archives import UNCHECKED
from .protobuf import BYTES, FLOATS, INTEGERS, SIZED, WIRE_BITS, WIRE_MASK, next_field, walk_values

BAD_CHECKSUM, MALFORMED, NOT_AS_LISTED = 1, 2, 3
"""The statuses of `find_features`."""
HEADER = 12
"""The bytes before a record's data: its length as uint64, and the checksum of that length."""
FOOTER = 4
"""The bytes after a record's data: the data's checksum."""

FOUND = np.dtype([(name, "i8") for name in ("kind", "count", "start", "end", "since")])
"""A feature's kind, or 0 if there is none, and its number of values.

For `BYTES`, `start` and `end` are those of the last string in the record. For numbers they are
those of the feature's entry, in which the lists from `since` on count.
"""
_FOUND_BYTES = FOUND.itemsize
_found_at = record_at(FOUND)

_FEATURES_TAG = (1 << WIRE_BITS) | SIZED  # In an Example.
_ENTRY_TAG = (1 << WIRE_BITS) | SIZED  # In Features.
_FEATURE_TAG = (2 << WIRE_BITS) | SIZED  # In an entry.
_CRC_MASK_DELTA = 0xA282EAD8


@kernel
def _last_first_field(data: BytePtr, start: int, end: int) -> tuple[bool, int, int]:
    """Whether a message is well formed, and where the last of its sized fields number 1 lies."""
    first = last = 0
    while start < end:
        tag, payload, start = next_field(data, start, end)
        if (tag & WIRE_MASK) == SIZED and (tag >> WIRE_BITS) == 1:
            first, last = payload, start
    return start == end, first, last


@inlined
def _has_checksum(data: BytePtr, size: int) -> bool:
    """Whether `size` bytes are followed by their CRC, masked as TensorFlow does it."""
    crc = crc32c(data, size)
    rotated = (crc >> 15) | (crc << 17)
    masked = (rotated + _CRC_MASK_DELTA) & 0xFFFFFFFF
    return masked == pointer(data + size, np.uint32)[0]


@inlined
def _is_name(data: BytePtr, start: int, end: int, name: BytePtr, length: int) -> bool:
    equal = end - start == length
    for index in range(length if equal else 0):
        equal &= data[start + index] == name[index]
    return equal


@inlined
def _is_header(data: BytePtr) -> bool:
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
def _merge_lists(
    data: BytePtr, start: int, end: int, since: int, target: Address, found: Record
) -> bool:
    """Fill in the `FOUND` of the entry from `start` to `end`. Returns whether that is well formed.

    Lists that start before `since` are passed over. Unless `target` is 0, the numbers go there, so
    the other lists must be of one kind.
    """
    kind = 0
    count = 0
    first, last = start, end
    position = start
    while position < end:
        # The entry's next field runs up to `position`. If it is a Feature, go through its lists.
        tag, list_end, position = next_field(data, position, end)
        while tag == _FEATURE_TAG and list_end < position <= end:
            list_tag, list_start, list_end = next_field(data, list_end, position)
            if list_end > position:
                return False
            list_kind = list_tag >> WIRE_BITS
            is_list = (list_tag & WIRE_MASK) == SIZED and BYTES <= list_kind <= INTEGERS
            if not is_list or list_start < since:
                continue
            if list_kind != kind:  # It replaces the lists so far.
                kind = list_kind
                count = 0
                since = list_start
                first, last = start, end
            itemsize = 4 if kind == FLOATS else 8
            list_target = target + itemsize * count if target else 0
            length = walk_values(data, list_start, list_end, 1, kind, list_target)
            if length < 0:
                return False
            if kind == BYTES and length:
                _, first, last = _last_first_field(data, list_start, list_end)
            count += length
    found.kind = kind
    found.count = count
    found.start = first
    found.end = last
    found.since = since
    return position == end


@inlined
def _find_in_features(job: JobRecord, data: BytePtr, position: int, end: int) -> bool:
    """Fill in `found` from the entries of one Features. Returns whether that is well formed."""
    names = pointer(job.names, np.uint8)
    name_ends = pointer(job.name_ends, np.int64)
    is_sound = True
    while is_sound and position < end:
        tag, start, position = next_field(data, position, end)
        if position > end or tag != _ENTRY_TAG:
            continue
        is_sound, name_start, name_end = _last_first_field(data, start, position)
        for index in range(job.count if is_sound else 0):
            name = names + name_ends[index]
            length = name_ends[index + 1] - name_ends[index]
            if _is_name(data, name_start, name_end, name, length):
                found = _found_at(job.found + index * _FOUND_BYTES)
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
def find_features(job: JobRecord, thread: Thread, variant: None) -> int:
    """Fill in a `FOUND`, which must be zeros, for each of `count` names.

    `checksum` is the one that the record had when it was listed, or `UNCHECKED`.
    """
    data = pointer(job.source, np.uint8)
    end = job.size - FOOTER
    if end < HEADER or pointer(data, np.int64)[0] != end - HEADER or not _is_header(data):
        return NOT_AS_LISTED
    if job.checksum != UNCHECKED and job.checksum != pointer(data + end, np.uint32)[0]:
        return NOT_AS_LISTED
    if not _has_checksum(data + HEADER, end - HEADER):
        return BAD_CHECKSUM
    position = HEADER
    while position < end:
        tag, start, position = next_field(data, position, end)
        is_features = position <= end and tag == _FEATURES_TAG
        if is_features and not _find_in_features(job, data, start, position):
            return MALFORMED
    return 0 if position == end else MALFORMED


@pool_kernel(source=ADDRESS, start="i8", end="i8", since="i8", target=ADDRESS)
def read_numbers(job: JobRecord, thread: Thread, variant: None) -> int:
    """Copy the numbers of a feature that `find_features` found."""
    data = pointer(job.source, np.uint8)
    unused = _found_at(local(np.uint8, _FOUND_BYTES))
    _merge_lists(data, job.start, job.end, job.since, job.target, unused)
    return 0
