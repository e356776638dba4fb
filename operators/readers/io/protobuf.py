"""The wire format of protocol buffers, read in place."""

from typing import NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.stages.context import OpContext
from dalilite._jit import Address, BytePtr, inlined, kernel
from dalilite._jit.batch_helpers import Ints, IntTable, batch_helper
from dalilite._jit.machine import copy, pointer

BYTES, FLOATS, INTEGERS = 1, 2, 3
"""The kinds of a repeated field, numbered as the lists of a ``tf.train.Feature`` are."""
LAST = -1
"""As an occurrence of a field: the last one, which counts unless the field is repeated."""

# A field starts with a tag: its number, and then three bits for its wire type.
WIRE_BITS = 3
WIRE_MASK = 7
_VARINT, _FIXED64, SIZED, _FIXED32 = 0, 1, 2, 5
_LONGEST_VARINT = 10


@inlined
def _varint(data: BytePtr, position: int, end: int) -> tuple[int, int]:
    """A number and the position after it, which is past `end` if it is malformed."""
    value = 0
    for index in range(min(_LONGEST_VARINT, end - position)):
        byte = data[position + index]
        value |= (byte & 0x7F) << (7 * index)
        if byte < 0x80:
            return value, position + index + 1
    return 0, end + 1


@kernel
def next_field(data: BytePtr, position: int, end: int) -> tuple[int, int, int]:
    """A field's tag, and where its payload starts and ends; past `end` if it is malformed."""
    tag, start = _varint(data, position, end)
    wire = tag & WIRE_MASK
    stop = end + 1
    if wire == _VARINT:
        _, stop = _varint(data, start, end)
    elif wire == SIZED:
        length, start = _varint(data, start, end)
        stop = start + length if 0 <= length <= end else end + 1
    elif wire in (_FIXED32, _FIXED64):
        stop = start + (4 if wire == _FIXED32 else 8)
    return tag, start, stop


@kernel
def walk_values(
    data: BytePtr, position: int, end: int, number: int, kind: int, target: Address
) -> int:
    """How many values a repeated field has, or -1 if the message is malformed.

    Numbers go to `target`, as float32 or int64, unless that is 0.
    """
    count = 0
    while position < end:
        tag, payload, position = next_field(data, position, end)
        if position > end:
            return -1
        if (tag >> WIRE_BITS) != number:
            continue
        # A sized field is a string, or packed numbers. Any other field is a single number.
        wire = tag & WIRE_MASK
        is_number = (kind == INTEGERS and wire == _VARINT) or (kind == FLOATS and wire == _FIXED32)
        if wire != SIZED and not is_number:
            return -1
        if kind == BYTES:
            count += 1
        elif kind == FLOATS:
            size = position - payload
            if size % 4:
                return -1
            if target:
                copy(pointer(target + 4 * count, np.uint8), data + payload, size)
            count += size // 4
        else:
            while payload < position:
                value, payload = _varint(data, payload, position)
                if payload > position:
                    return -1
                if target:
                    pointer(target, np.int64)[count] = value
                count += 1
    return count


@batch_helper
def _find(addresses: Ints, sizes: Ints, number: int, occurrence: int, found: IntTable) -> bool:
    """Fill in the rows of a `Field`. Returns whether all messages are well formed."""
    are_sound = True
    for row, end in enumerate(sizes):
        data = pointer(addresses[row], np.uint8)
        count = position = start = size = value = 0
        while position < end:
            tag, payload, position = next_field(data, position, end)
            if tag >> WIRE_BITS == 0:  # No field has this number, but a run of zeros does.
                position = end + 1
            elif tag >> WIRE_BITS == number and position <= end:
                if occurrence in (count, LAST):
                    start, size = payload, position - payload
                    value = _varint(data, payload, position)[0]
                count += 1
        are_sound &= position == end
        found[0, row] = count if position == end else -1
        found[1, row] = addresses[row] + start
        found[2, row] = size
        found[3, row] = value
    return are_sound


@batch_helper
def _read_numbers(
    addresses: Ints, sizes: Ints, number: int, kind: int, targets: Ints, counts: Ints
) -> None:
    for row, size in enumerate(sizes):
        data = pointer(addresses[row], np.uint8)
        counts[row] = walk_values(data, 0, size, number, kind, targets[row])


class Field(NamedTuple):
    """One occurrence of a field in each of a batch of messages. A missing one is empty, and 0.

    Attributes:
        counts: How often the field occurs.
        values: The payloads as integers.
        owner: What keeps the payloads alive.
    """

    counts: Array
    addresses: Array
    sizes: Array
    values: Array
    owner: object

    def payloads(self) -> Batch:
        """The bytes of a string, or of a nested message."""
        return Batch(self.sizes[:, None], np.uint8, "", self.addresses, self.owner)


def _reject_malformed(context: OpContext, counts: Array) -> None:
    complaint = "the record is no protocol buffer: it is damaged, or of another format"
    context.reject({row: ValueError(complaint) for row in np.flatnonzero(counts < 0).tolist()})


def field_of(context: OpContext, messages: Batch, number: int, occurrence: int = LAST) -> Field:
    """Find a field in each message. This rejects the rows that are malformed."""
    found = np.empty((4, len(messages)), np.int64)
    if not _find(messages.addresses, messages.sizes, number, occurrence, found):
        _reject_malformed(context, found[0])
    counts, addresses, sizes, values = found
    return Field(counts, addresses, sizes, values, messages)


def numbers_of(context: OpContext, messages: Batch, number: int, kind: int) -> Batch:
    """The values of a repeated field, packed or not, as float32 or int64."""
    nowhere, counts = np.zeros((2, len(messages)), np.int64)
    _read_numbers(messages.addresses, messages.sizes, number, kind, nowhere, counts)
    _reject_malformed(context, counts)
    output = context.allocate(counts[:, None], np.float32 if kind == FLOATS else np.int64)
    _read_numbers(messages.addresses, messages.sizes, number, kind, output.addresses, nowhere)
    return output
