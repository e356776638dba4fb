"""The kernel that takes the largest or the smallest value in a rectangle around each pixel.

The filter is separable. For a group of the output's lines, the kernel first combines the source
lines that each window covers, pads the results by the border, and then combines shifted copies.
A tall window takes three passes over a line whatever its height (van Herk, 1992; Gil and Werman,
1993), and a wide one takes a pass for each factor of `_RADIX` in its width.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from dalilite._jit import (
    ADDRESS,
    IntPtr,
    JobRecord,
    Pointer,
    Ptr,
    Record,
    Thread,
    Value,
    align_up,
    ceil_div,
    fragment,
    inlined,
    kernel,
    pool_kernel,
)
from dalilite._jit.batch_helpers import Ints
from dalilite._jit.machine import CACHE_LINE, address, local, pointer, read_ahead, take_scratch
from dalilite._jit.row_steps import Out, row_step
from dalilite._jit.vector import load, maximum, minimum, store

from ..tensor.kernels.window import locate

_BLOCK_BYTES = 128
_VECTOR_BYTES = 32
_GROUP_BYTES = 1 << 13
_RADIX = 4
_MOST_DIRECT_TAPS = 7
"""Up to this extent, a window's taps are all combined in one pass."""

Lines = tuple[Ptr, int]
"""The first of some lines, and the elements from each to the next."""


class MorphologyVariant(NamedTuple):
    """What `extremes` is compiled for."""

    dtype: np.dtype[Any]
    takes_largest: bool

    @property
    def itemsize(self) -> int:
        """The bytes of an element."""
        return self.dtype.itemsize

    @property
    def block(self) -> int:
        """The elements that are combined at once."""
        return _BLOCK_BYTES // self.dtype.itemsize

    @property
    def vector(self) -> int:
        """Likewise, in a line that is shorter than a block."""
        return _VECTOR_BYTES // self.dtype.itemsize


@fragment
def _extreme(left: Value, right: Value, variant: MorphologyVariant) -> Value:
    return maximum(left, right) if variant.takes_largest else minimum(left, right)


@fragment
def _prefetch_block(elements: Pointer) -> None:
    for offset in range(0, _BLOCK_BYTES, CACHE_LINE):
        read_ahead(elements.view(np.uint8) + offset)


@kernel
def _combine(
    targets: Lines,
    sources: Lines,
    offsets: IntPtr,
    tap_count: int,
    line_count: int,
    length: int,
    upcoming: Ptr,
    variant: MorphologyVariant,
) -> None:
    """Write lines of `length` elements, each the extreme of its source at some `offsets`.

    A tap may be the target itself. It may also lie further on in the target's line, if `length` is
    a multiple of a block. Meanwhile, as many elements from `upcoming` on are prefetched.
    """
    target, target_pitch = targets
    source, source_pitch = sources
    for _ in range(line_count):
        if length >= variant.block:
            for start in range(0, length, variant.block):
                index = min(start, length - variant.block)  # The last overlaps the one before.
                _prefetch_block(upcoming + index)
                block = load(source + offsets[0] + index, variant.block)
                for tap in range(1, tap_count):
                    others = load(source + offsets[tap] + index, variant.block)
                    block = _extreme(block, others, variant)
                store(target + index, block)
        elif length >= variant.vector:
            for start in range(0, length, variant.vector):
                index = min(start, length - variant.vector)
                vector = load(source + offsets[0] + index, variant.vector)
                for tap in range(1, tap_count):
                    some = load(source + offsets[tap] + index, variant.vector)
                    vector = _extreme(vector, some, variant)
                store(target + index, vector)
        else:
            for index in range(length):
                element = load(source + offsets[0] + index, 1)
                for tap in range(1, tap_count):
                    element = _extreme(element, load(source + offsets[tap] + index, 1), variant)
                store(target + index, element)
        target += target_pitch
        source += source_pitch
        upcoming += length


@inlined
def _line_offset(job: JobRecord, y: int) -> int:
    """Where the top line of the window of the output's line `y` starts in the source."""
    return locate(y - job.above, job.height, job.border) * job.width * job.channels


@kernel
def _combine_pair(
    target: Ptr, left: Ptr, right: Ptr, upcoming: Ptr, job: JobRecord, variant: MorphologyVariant
) -> None:
    offsets = local(np.int64, 2)
    offsets[0] = 0
    offsets[1] = (address(right) - address(left)) // variant.itemsize
    _combine((target, 0), (left, 0), offsets, 2, 1, job.width * job.channels, upcoming, variant)


@inlined
def _combine_tall(
    target: Ptr, suffixes: Ptr, y: int, job: JobRecord, variant: MorphologyVariant
) -> None:
    """Combine the lines of a tall window. The calls must come for each `y` from `job.start` on.

    Lines are taken in runs of the window's height, so a window is the end of one run and the start
    of the next. `suffixes` has the extremes from each line to the end of its run. Its first line
    would serve only the window that is that whole run, and collects the next run's start instead.
    """
    source = pointer(job.source, variant.dtype)
    taps = job.above + 1 + job.below
    place = (y - job.start) % taps
    newest = source + _line_offset(job, y + taps - 1)
    if place == 0:
        later = newest
        for tap in range(taps - 1, -1, -1):
            suffix = suffixes + tap * job.pitch if tap else target
            _combine_pair(suffix, source + _line_offset(job, y + tap), later, later, job, variant)
            later = suffix
    else:
        prefix = suffixes
        upcoming = newest + 2 * job.width * job.channels
        _combine_pair(prefix, prefix if place > 1 else newest, newest, upcoming, job, variant)
        _combine_pair(target, prefix, suffixes + place * job.pitch, target, job, variant)


@inlined
def _pad(pixels: Ptr, line_count: int, job: JobRecord) -> None:
    """Write the pixels that the window reaches before and after some lines."""
    channels, pitch = job.channels, job.pitch
    for index in range(job.left + job.right):
        x = index - job.left if index < job.left else index - job.left + job.width
        found = locate(x, job.width, job.border)
        for channel in range(channels):
            target, source = pixels + x * channels + channel, pixels + found * channels + channel
            for offset in range(0, line_count * pitch, pitch):
                target[offset] = source[offset]


@pool_kernel(
    source=ADDRESS,
    target=ADDRESS,
    height="i8",
    width="i8",
    channels="i8",
    above="i8",
    below="i8",
    left="i8",
    right="i8",
    border="i8",
    pitch="i8",
    group="i8",
    start="i8",
    stop="i8",
)
def extremes(job: JobRecord, thread: Thread, variant: MorphologyVariant) -> int:
    """Write the output's lines from `start` to `stop`. The border must not be a constant.

    The window reaches so many pixels `above`, `below`, `left` and `right` of the output's own. A
    `group` of padded lines, `pitch` elements apart, fits the first-level cache.
    """
    length = job.width * job.channels
    if length == 0:
        return 0
    height_taps = job.above + 1 + job.below
    width_taps = job.left + 1 + job.right
    is_tall = height_taps > _MOST_DIRECT_TAPS
    pitch = job.pitch
    padded, free = take_scratch(thread.scratch, variant.dtype, (job.group + 1) * pitch)
    suffixes, free = take_scratch(free, variant.dtype, height_taps * pitch if is_tall else 0)
    pixels = padded + job.left * job.channels
    source = pointer(job.source, variant.dtype)
    offsets = local(np.int64, _MOST_DIRECT_TAPS)

    y = job.start
    while y < job.stop:
        count = min(job.group, job.stop - y)
        target = pointer(job.target, variant.dtype) + y * length
        if is_tall:
            for line in range(count):
                _combine_tall(pixels + line * pitch, suffixes, y + line, job, variant)
        else:
            # Only windows that lie within the image can share their offsets.
            count = max(min(count, job.height - job.below - y), 1) if y >= job.above else 1
            for tap in range(height_taps):
                offsets[tap] = _line_offset(job, y + tap)
            _combine(
                (pixels, pitch),
                (source, length),
                offsets,
                height_taps,
                count,
                length,
                target,
                variant,
            )
        _pad(pixels, count, job)

        span = 1  # Each pixel of `padded` is the extreme of so many, from itself on.
        while span * _MOST_DIRECT_TAPS < width_taps:
            for tap in range(_RADIX):
                offsets[tap] = tap * span * job.channels
            size = align_up(count * pitch, variant.block)
            _combine((padded, 0), (padded, 0), offsets, _RADIX, 1, size, padded, variant)
            span *= _RADIX
        taps = ceil_div(width_taps, span)
        for tap in range(taps):
            offsets[tap] = min(tap * span, width_taps - span) * job.channels
        upcoming = target + count * length if is_tall else source + (y + count + job.below) * length
        _combine((target, length), (padded, pitch), offsets, taps, count, length, upcoming, variant)
        y += count
    return 0


@row_step
def fit_window(
    size: Ints,
    anchor: Ints,
    iterations: int,
    itemsize: int,
    job: Out[Annotated[Record, extremes.fields, 0]],
    scratch: Out[Ints],
) -> int:
    """Complete a job that has its image's shape. `size` and `anchor` are (x, y), below 2**31."""
    left = size[0] // 2 if anchor[0] == -1 else anchor[0]
    above = size[1] // 2 if anchor[1] == -1 else anchor[1]
    if not (0 <= left < size[0] and 0 <= above < size[1]):
        return 1
    # Under every border, twice an extent covers all pixels, so a longer reach adds none.
    job.left = min(left * iterations, 2 * job.width)
    job.right = min((size[0] - 1 - left) * iterations, 2 * job.width)
    job.above = min(above * iterations, 2 * job.height)
    job.below = min((size[1] - 1 - above) * iterations, 2 * job.height)
    padded_bytes = (job.left + job.width + job.right) * job.channels * itemsize
    pitch_bytes = align_up(max(padded_bytes, _BLOCK_BYTES), CACHE_LINE)
    job.pitch = pitch_bytes // itemsize
    job.group = max(_GROUP_BYTES // pitch_bytes, 1)
    # A pass along the width takes whole blocks, and so reads into one more line.
    height_taps = job.above + 1 + job.below
    lines = job.group + 1 + (height_taps if height_taps > _MOST_DIRECT_TAPS else 0)
    scratch[0] = lines * pitch_bytes + 2 * CACHE_LINE
    return 0
