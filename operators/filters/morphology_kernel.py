"""The kernel that takes the largest or the smallest value in a rectangle around each pixel.

The filter is separable. For each line of the output, the kernel first combines the source lines
that the window covers, pads the result by the border, and then combines shifted copies of it.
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
from dalilite._jit.machine import address, local, pointer, read_ahead, take_scratch
from dalilite._jit.row_steps import Out, row_step
from dalilite._jit.vector import load, maximum, minimum, store

from ..tensor.kernels.window import locate

_BLOCK_BYTES = 128
_VECTOR_BYTES = 16
_CACHE_LINE = 64
_RADIX = 4
_MOST_DIRECT_TAPS = 7
"""Up to this extent, a window's taps are all combined in one pass."""


class MorphologyVariant(NamedTuple):
    """What `extremes` is compiled for."""

    dtype: np.dtype[Any]
    takes_largest: bool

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
    for offset in range(0, _BLOCK_BYTES, _CACHE_LINE):
        read_ahead(elements.view(np.uint8) + offset)


@kernel
def _combine(
    target: Ptr, sources: IntPtr, count: int, length: int, upcoming: Ptr, variant: MorphologyVariant
) -> None:
    """Write the extremes of the `count` arrays whose addresses are `sources`.

    A source may be `target` itself. It may also start later in `target`, if `length` is a multiple
    of a block. Meanwhile, `length` elements at `upcoming` are prefetched.
    """
    first = pointer(sources[0], variant.dtype)
    if length >= variant.block:
        for start in range(0, length, variant.block):
            index = min(start, length - variant.block)  # The last block overlaps the one before.
            _prefetch_block(upcoming + index)
            block = load(first + index, variant.block)
            for tap in range(1, count):
                others = load(pointer(sources[tap], variant.dtype) + index, variant.block)
                block = _extreme(block, others, variant)
            store(target + index, block)
    elif length >= variant.vector:
        for start in range(0, length, variant.vector):
            index = min(start, length - variant.vector)
            vector = load(first + index, variant.vector)
            for tap in range(1, count):
                some = load(pointer(sources[tap], variant.dtype) + index, variant.vector)
                vector = _extreme(vector, some, variant)
            store(target + index, vector)
    else:
        for index in range(length):
            element = load(first + index, 1)
            for tap in range(1, count):
                other = load(pointer(sources[tap], variant.dtype) + index, 1)
                element = _extreme(element, other, variant)
            store(target + index, element)


@inlined
def _source_line(job: JobRecord, y: int, variant: MorphologyVariant) -> Ptr:
    """The top line of the window of the output's line `y`."""
    line = locate(y - job.above, job.height, job.border)
    return pointer(job.source, variant.dtype) + line * job.width * job.channels


@inlined
def _combine_pair(
    target: Ptr, left: Ptr, right: Ptr, upcoming: Ptr, job: JobRecord, variant: MorphologyVariant
) -> None:
    pair = local(np.int64, 2)
    pair[0] = address(left)
    pair[1] = address(right)
    _combine(target, pair, 2, job.width * job.channels, upcoming, variant)


@inlined
def _combine_tall(
    target: Ptr, suffixes: Ptr, y: int, job: JobRecord, variant: MorphologyVariant
) -> None:
    """Combine the lines of a tall window. The calls must come for each `y` from `job.start` on.

    Lines are taken in groups of the window's height, so a window is the end of one group and the
    start of the next. `suffixes` has the extremes from each line to the end of its group. Its first
    line serves only the window that is that whole group, and then collects the next group's start.
    """
    taps = job.above + 1 + job.below
    place = (y - job.start) % taps
    newest = _source_line(job, y + taps - 1, variant)
    length = job.width * job.channels
    if place == 0:
        later = newest
        for offset in range(taps - 1, -1, -1):
            suffix = suffixes + offset * job.pitch if offset else target
            _combine_pair(
                suffix, _source_line(job, y + offset, variant), later, later, job, variant
            )
            later = suffix
    else:
        prefix = suffixes
        _combine_pair(
            prefix, prefix if place > 1 else newest, newest, newest + length, job, variant
        )
        _combine_pair(target, prefix, suffixes + place * job.pitch, target, job, variant)


@inlined
def _pad(pixels: Ptr, job: JobRecord) -> None:
    """Write the pixels that the window reaches before and after a line."""
    for index in range(job.left + job.right):
        x = index - job.left if index < job.left else index - job.left + job.width
        found = locate(x, job.width, job.border)
        for channel in range(job.channels):
            pixels[x * job.channels + channel] = pixels[found * job.channels + channel]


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
    start="i8",
    stop="i8",
)
def extremes(job: JobRecord, thread: Thread, variant: MorphologyVariant) -> int:
    """Write the output's lines from `start` to `stop`. The border must not be a constant.

    The window reaches so many pixels `above`, `below`, `left` and `right` of the output's own.
    """
    length = job.width * job.channels
    if length == 0:
        return 0
    height_taps = job.above + 1 + job.below
    width_taps = job.left + 1 + job.right
    is_tall = height_taps > _MOST_DIRECT_TAPS
    padded, free = take_scratch(thread.scratch, variant.dtype, job.pitch)
    suffixes, free = take_scratch(free, variant.dtype, height_taps * job.pitch if is_tall else 0)
    pixels = padded + job.left * job.channels
    padded_length = align_up((job.width + width_taps - 1) * job.channels, variant.block)
    sources = local(np.int64, _MOST_DIRECT_TAPS)

    for y in range(job.start, job.stop):
        if is_tall:
            _combine_tall(pixels, suffixes, y, job, variant)
        else:
            for tap in range(height_taps):
                sources[tap] = address(_source_line(job, y + tap, variant))
            upcoming = pointer(sources[height_taps - 1], variant.dtype) + length
            _combine(pixels, sources, height_taps, length, upcoming, variant)
        _pad(pixels, job)

        span = 1  # Each pixel of `padded` is the extreme of so many, from itself on.
        while span * _MOST_DIRECT_TAPS < width_taps:
            for tap in range(_RADIX):
                sources[tap] = address(padded + tap * span * job.channels)
            _combine(padded, sources, _RADIX, padded_length, padded, variant)
            span *= _RADIX
        count = ceil_div(width_taps, span)
        for tap in range(count):
            sources[tap] = address(padded + min(tap * span, width_taps - span) * job.channels)
        target = pointer(job.target, variant.dtype) + y * length
        _combine(target, sources, count, length, target + length, variant)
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
    # A pass along the width takes whole blocks, and reads up to one more window past them.
    padded_width = job.width + 2 * (job.left + job.right)
    line_bytes = align_up(padded_width * job.channels * itemsize, _BLOCK_BYTES)
    pitch_bytes = line_bytes + _BLOCK_BYTES + _CACHE_LINE
    job.pitch = pitch_bytes // itemsize
    height_taps = job.above + 1 + job.below
    lines = 1 + height_taps if height_taps > _MOST_DIRECT_TAPS else 1
    scratch[0] = lines * pitch_bytes + 2 * _CACHE_LINE
    return 0
