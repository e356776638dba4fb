"""The bytes within a scan's data that are no part of its bits (T.81 B.1.1.5).

A 0 is stuffed after each 0xFF, so that the data cannot be mistaken for a marker. Restart markers
divide the data into *intervals*, each of which is padded with ones to a whole byte (F.1.2.3).
"""

from typing import TypeAlias

import numpy as np

from dalilite._jit import Address, BytePtr, Pointer, Record, Value, fragment, inlined, kernel
from dalilite._jit.bit_sets import trailing_zeros
from dalilite._jit.machine import address, copy, pointer, record_at, set_bytes, take_scratch
from dalilite._jit.vector import as_bits, first_true

from .huffman import MOST_BLOCK_BYTES
from .markers import NO_MARKER, PREFIX, RST0

COPY_BYTES = 64
"""Bytes are copied and searched this many at a time."""

SEPARATOR_BITS = 16
_SEPARATOR = 0xFF, 0xFE
"""What `unstuff` puts between intervals: 15 ones and a zero, which no usual DC code starts."""

MOST_UNUSED_BITS = 7 + 16
"""What may follow the last block of a file without an end marker: padding, and a damaged marker."""

_TRAILING_ONES = MOST_BLOCK_BYTES + COPY_BYTES
"""The bytes of ones after the last interval. A decoder may check its position once a block."""

ScanData: TypeAlias = Record
SCAN_DATA = np.dtype(
    [(name, "i8") for name in ("bits", "starts", "intervals", "end", "marker", "marker_offset")]
)
"""A scan's data, unstuffed.

`bits` is its address. `starts` is the address of the bit position of each of its `intervals`, and
of where one more would start. The last interval ends at the bit position `end`. `marker` is what
ended the data in the file, at `marker_offset`, or `NO_MARKER` if the file ended first.
"""
SCAN_DATA_BYTES = SCAN_DATA.itemsize
scan_data_at = record_at(SCAN_DATA)


@fragment
def _copy_up_to_prefix(target: Pointer, source: Pointer) -> Value:
    """Copy `COPY_BYTES` bytes, and tell how many of them come before the first 0xFF."""
    some_bytes = source.load(COPY_BYTES)
    target.store(some_bytes)
    return first_true(some_bytes.equals(PREFIX))


@kernel
def stuff(source: BytePtr, size: int, target: BytePtr) -> int:
    """Put a 0 after each 0xFF, and return the new size. Both sides need `COPY_BYTES` to spare."""
    read = written = 0
    while read < size:
        plain = min(_copy_up_to_prefix(target + written, source + read), size - read)
        read += plain
        written += plain
        if plain < COPY_BYTES and read < size:
            target[written + 1] = 0
            read += 1
            written += 2
    return written


@fragment
def _bytes_after_prefix(source: Pointer) -> tuple[Value, Value]:
    """Of `COPY_BYTES` bytes, the sets of those that follow a 0xFF, and of those that are not 0."""
    return as_bits((source - 1).load(COPY_BYTES).equals(PREFIX)), as_bits(
        source.load(COPY_BYTES).differs(0)
    )


@inlined
def _unstuff_plain(source: BytePtr, size: int, target: BytePtr) -> tuple[int, int]:
    """Unstuff `COPY_BYTES` at a time, while they have no marker.

    The byte before `source` must exist, and not be 0xFF. Returns the bytes read and written.
    """
    read = written = 0
    while read + 2 * COPY_BYTES < size:
        stuffed, nonzero = _bytes_after_prefix(source + read)
        if stuffed & nonzero:
            break
        copy(target + written, source + read, COPY_BYTES)
        # Copy what follows each stuffed byte over that byte. Doing this once even if there is none
        # is harmless, and spares a branch that could not be predicted.
        while True:
            at = trailing_zeros(stuffed)
            copy(target + written + at, source + read + at + 1, COPY_BYTES)
            written -= stuffed != 0
            stuffed &= stuffed - 1
            if stuffed == 0:
                break
        read += COPY_BYTES
        written += COPY_BYTES
    is_unfinished = source[read - 1] == PREFIX
    return read - is_unfinished, written - is_unfinished


@inlined
def unstuffed_bytes(size: int, intervals: int) -> int:
    """The most scratch that `unstuff` takes in a file of `size` bytes, for so many `intervals`."""
    return size + _TRAILING_ONES + 8 * (min(intervals, size) + 1) + 128


@kernel
def unstuff(
    scan_data: ScanData, data: BytePtr, size: int, offset: int, intervals: int, free: Address
) -> Address:
    """Copy the scan data at an offset into a file, up to the first marker that does not belong.

    The restart markers of so many `intervals` belong, in their order. Returns the next free address
    of scratch.
    """
    starts, free = take_scratch(free, np.int64, min(intervals, size) + 1)
    bits, free = take_scratch(free, np.uint8, size - offset + _TRAILING_ONES)
    starts[0] = 0
    found = 1
    written = 0
    scan_data.marker = NO_MARKER
    scan_data.marker_offset = size
    while offset < size:
        if offset + COPY_BYTES < size:
            read, kept = _unstuff_plain(data + offset, size - offset, bits + written)
            offset += read
            written += kept
            plain = _copy_up_to_prefix(bits + written, data + offset)
            offset += plain
            written += plain
        bits[written] = data[offset]
        if data[offset] != PREFIX:
            offset += 1
            written += 1
            continue
        if offset + 1 < size and data[offset + 1] == 0:
            offset += 2
            written += 1
            continue

        while offset < size and data[offset] == PREFIX:  # Any marker may follow fill bytes.
            offset += 1
        if offset == size:
            break
        if found == intervals or data[offset] != RST0 + (found - 1) % 8:
            scan_data.marker = data[offset] or PREFIX  # Fill bytes and then 0 are no valid marker.
            scan_data.marker_offset = offset - 1
            break
        bits[written], bits[written + 1] = _SEPARATOR
        offset += 1
        written += 2
        starts[found] = 8 * written
        found += 1

    set_bytes(bits + written, PREFIX, _TRAILING_ONES)
    starts[found] = 8 * written + SEPARATOR_BITS
    scan_data.bits = address(bits)
    scan_data.starts = address(starts)
    scan_data.intervals = found
    scan_data.end = 8 * written
    return free


@inlined
def interval_start(scan_data: ScanData, interval: int) -> int:
    """The bit position at which an interval starts."""
    return pointer(scan_data.starts, np.int64)[interval]


@inlined
def interval_end(scan_data: ScanData, interval: int) -> int:
    """The bit position at which an interval ends, with its padding."""
    return interval_start(scan_data, interval + 1) - SEPARATOR_BITS
