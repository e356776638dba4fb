"""The kernel that decompresses blocks of LZ4, by its Block Format Description.

A block is a row of *sequences*. Each has a token, some literal bytes, and a *match*, which repeats
earlier output from some distance back. The last sequence ends after its literals.
"""

import numpy as np

from dalilite._jit import ADDRESS, BytePtr, JobRecord, Thread, inlined, kernel, pool_kernel
from dalilite._jit.machine import clear, copy, pointer
from dalilite._jit.vector import load, store

DAMAGED, TOO_LONG, OUTSIDE = 1, 2, 3
"""The statuses of `decompress`."""

_CONTINUED = 15
"""A token's half has this value if further bytes add to its length."""
_SHORTEST_MATCH = 4
_SHORT = 16
"""Copies move so many bytes at once, past their end, where the buffers have room."""
_WORD = 8
_LONGEST_BY_WORDS = 256

# These are indexed by a match's distance, up to a word.
_PERIODS = 1, *range(1, _WORD + 1)
_PERIOD_MASKS = np.array([256**size - 1 for size in _PERIODS], np.uint64).view(np.int64)
_REPEATERS = np.array([sum(256**at for at in range(0, _WORD, size)) for size in _PERIODS])
_WHOLE_PERIODS = np.array([_WORD // size * size for size in _PERIODS])


@inlined
def _continued(source: BytePtr, read: int, end: int) -> tuple[int, int]:
    """What the bytes from `read` on add to a length, and where they end; past `end` if never."""
    length = 0
    for position in range(read, end):
        length += source[position]
        if source[position] < 255:
            return length, position + 1
    return 0, end + 1


@inlined
def _repeat(target: BytePtr, distance: int, length: int, room: int) -> None:
    """Write a match, which may overlap its own source. `room` bytes may be overwritten."""
    source = target - distance
    if length > _LONGEST_BY_WORDS or length + _SHORT > room:
        done = 0
        while done < length:  # Each copy doubles what the next may take.
            count = min(done + distance, length - done)
            copy(target + done, source, count)
            done += count
    elif distance >= _SHORT:
        for offset in range(0, length, _SHORT):
            store(target + offset, load(source + offset, _SHORT))
    elif distance > _WORD:
        period = load(source, _SHORT)
        offset = 0
        while offset < length:
            store(target + offset, period)
            offset += distance
    else:
        # Multiplying repeats the period through a word, with no load that waits for a store.
        word = (pointer(source, np.int64)[0] & _PERIOD_MASKS[distance]) * _REPEATERS[distance]
        offset = 0
        while offset < length:
            pointer(target + offset, np.int64)[0] = word
            offset += _WHOLE_PERIODS[distance]


@kernel
def _decompress_block(target: BytePtr, size: int, source: BytePtr, end: int) -> int:
    """Fill `size` bytes from a block of `end` bytes, and then with zeros. Returns a status."""
    read = written = 0
    while read < end:
        token = source[read]
        read += 1
        literals = token >> 4
        if literals < _CONTINUED and read + _SHORT <= end and written + _SHORT <= size:
            store(target + written, load(source + read, _SHORT))
        else:
            if literals == _CONTINUED:
                more, read = _continued(source, read, end)
                literals += more
            if literals > end - read:
                return DAMAGED
            if literals > size - written:
                return TOO_LONG
            copy(target + written, source + read, literals)
            if read + literals == end:
                clear(target + written + literals, size - written - literals)
                return 0
            if read + literals + 2 > end:
                return DAMAGED
        read += literals
        written += literals

        distance = pointer(source + read, np.uint16)[0]
        read += 2
        length = token & _CONTINUED
        if length == _CONTINUED:
            more, read = _continued(source, read, end)
            length += more
        length += _SHORTEST_MATCH
        if not 0 < distance <= written:
            return DAMAGED
        if length <= min(distance, _SHORT) and written + _SHORT <= size:
            store(target + written, load(target + (written - distance), _SHORT))
        elif length > size - written:
            return TOO_LONG
        else:
            _repeat(target + written, distance, length, size - written)
        written += length
    return DAMAGED


@pool_kernel(
    source=ADDRESS,
    source_size="i8",
    target=ADDRESS,
    block_size="i8",
    block_count="i8",
    offsets=ADDRESS,
    sizes=ADDRESS,
    failed="i8",
)
def decompress(job: JobRecord, thread: Thread, variant: None) -> int:
    """Write `block_count` blocks end to end. After a failure, `failed` is that block's number.

    `offsets` and `sizes` have an int64 for each block. If either is 0, the blocks are adjacent.
    """
    offsets, sizes = pointer(job.offsets, np.int64), pointer(job.sizes, np.int64)
    end = 0
    for number in range(job.block_count):
        job.failed = number
        start = offsets[number] if job.offsets else end
        if job.sizes:
            end = start + sizes[number]
        else:
            is_last = number == job.block_count - 1
            end = job.source_size if is_last else offsets[number + 1]
        if not 0 <= start < end <= job.source_size:
            return OUTSIDE
        target = pointer(job.target, np.uint8) + number * job.block_size
        source = pointer(job.source, np.uint8) + start
        status = _decompress_block(target, job.block_size, source, end - start)
        if status:
            return status
    return 0
