"""The kernel that takes the median in a rectangle around each pixel. The image's edge repeats.

It copies a tile of the image to scratch, with all that the window reaches around it, filters the
tile in place, a vector of elements at a time, and copies the result out.

* A small window has a selection network of its own, which goes down a strip of the tile, two lines
  a step. Each line's taps are sorted once, each pair of lines is merged once, and the two outputs
  share all of their lines but one (Adams, "Fast median filters using separable sorting networks",
  2021). LLVM drops the comparisons that no median depends on.
* For any other window on bytes, each column of the window has a histogram, and the window's is the
  sum of those, so that the time does not grow with the window (Perreault and Hebert, 2007).
* For any other window on wider types, the median is found bit by bit, by counting the taps below
  a candidate.
"""

import functools
from typing import Annotated, Any, NamedTuple

import numpy as np

from dalilite._jit import (
    ADDRESS,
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
    pool_kernel,
)
from dalilite._jit.batch_helpers import Ints
from dalilite._jit.machine import CACHE_LINE, clear, copy, local, pointer, read_ahead, take_scratch
from dalilite._jit.row_steps import Out, row_step
from dalilite._jit.target import HAS_WIDE_WORDS
from dalilite._jit.values import constant
from dalilite._jit.vector import counting, first_true, load, maximum, minimum, store, where, zeros

MAX_SIDE = 255
"""The taps of a window's line are counted in uint8, and those of all lines in uint16."""
LARGEST_NETWORK = 15
"""The longest side of a window that has a network."""
MOST_TILE_LINES = 128

_TILE_BYTES = 2048
"""The most bytes in a line of a tile, without its padding."""
_BAND_BYTES = 1 << 15
"""What a row of tiles should hold, so that the next one stays cached once it is prefetched."""
_VECTOR_BYTES = 64 if HAS_WIDE_WORDS else 32
_LEVELS = 256
_BINS = 16
_COLUMN_BYTES = (1 + _BINS) * _BINS
"""A column has cumulative histograms: a coarse one of its values' upper four bits, and for each bin
of that a fine one of the lower four."""
_COLUMNS = 256
"""How many outputs of a line get their histograms at once."""

HISTOGRAM_BYTES = (_COLUMNS + MAX_SIDE) * _COLUMN_BYTES

Upcoming = tuple[Ptr, Ptr]
"""Where the source and the target have a tile's worth of elements to prefetch."""

Ascending = list[Value]
"""Vectors that are sorted lane by lane."""


class MedianVariant(NamedTuple):
    """What a kernel is compiled for. Only a network has a `width` and a `height`."""

    dtype: np.dtype[Any]
    width: int = 0
    height: int = 0

    @property
    def lanes(self) -> int:
        """The elements that are filtered at once."""
        return _VECTOR_BYTES // self.dtype.itemsize

    @property
    def key(self) -> np.dtype[Any]:
        """The unsigned type that has as many bits as an element."""
        return np.dtype(f"u{self.dtype.itemsize}")

    @property
    def bits(self) -> int:
        """The bits of an element."""
        return 8 * self.dtype.itemsize


def _merged(left: Ascending, right: Ascending) -> Ascending:
    """Batcher's odd-even merge, for lists of any lengths."""
    if not left or not right:
        return left + right
    if len(left) == len(right) == 1:
        return [minimum(left[0], right[0]), maximum(right[0], left[0])]
    lowest, *evens = _merged(left[::2], right[::2])
    odds = _merged(left[1::2], right[1::2])
    result = [lowest]
    for odd, even in zip(odds, evens, strict=False):
        result += _merged([odd], [even])
    return result + odds[len(evens) :] + evens[len(odds) :]


def _all_merged(lists: list[Ascending]) -> Ascending:
    if len(lists) == 1:
        return lists[0]
    half = len(lists) // 2
    return _merged(_all_merged(lists[:half]), _all_merged(lists[half:]))


def _median_with(shared: Ascending, line: Ascending) -> Value:
    """The median of the taps of one more line, and of those that two outputs share."""
    rank = (len(shared) + len(line)) // 2
    candidates = (maximum(shared[rank - 1 - place], tap) for place, tap in enumerate(line))
    return functools.reduce(minimum, candidates, shared[rank])


def medians_of_three(taps: list[list[Value]]) -> list[Value]:
    """A `three_by_three.Filter`, with the comparisons that `_advance` makes for such a window."""
    lines = [_all_merged([[tap] for tap in line]) for line in taps]
    medians = []
    for top in range(0, len(lines) - 2, 2):
        shared = _merged(lines[top + 1], lines[top + 2])
        medians += [_median_with(shared, lines[top]), _median_with(shared, lines[top + 3])]
    return medians


@fragment
def _no_history(variant: MedianVariant) -> list[list[Ascending]]:
    """What `_advance` starts a strip with."""
    line = [constant(0, variant.dtype, variant.lanes)] * variant.width
    return [[line] * (variant.height - 1), [line * 2] * (variant.height // 2)]


@fragment
def _advance(
    history: list[list[Ascending]],
    top: Pointer,
    pitch: Value,
    channels: Value,
    variant: MedianVariant,
) -> list[list[Ascending]]:
    """Take in two lines, and put in their place the medians of the windows that end on them.

    `history` has the sorted taps of the lines before, and the merged taps of pairs of those.
    """
    lines, pairs = history
    places = top, top + pitch
    for place in places:
        taps = [(place + channels * x).load(variant.lanes) for x in range(variant.width)]
        lines = [*lines, _all_merged([[tap] for tap in taps])]
    pairs = [*pairs[1:], _merged(lines[-3], lines[-2])]
    shared = _all_merged(pairs)
    for place, own_line in zip(places, (lines[0], lines[-1]), strict=True):
        place.store(_median_with(shared, own_line))
    return [lines[2:], pairs]


@inlined
def _filter_by_network(
    tile: Ptr,
    line_count: int,
    length: int,
    upcoming: Upcoming,
    job: JobRecord,
    variant: MedianVariant,
) -> None:
    """Leave each median where its window's bottom left tap was."""
    pitch, channels = job.pitch, job.channels
    source, target = upcoming
    for x in range(0, length, variant.lanes):
        history = _no_history(variant)
        for y in range(0, line_count, 2):
            for offset in range(0, 2 * variant.lanes, CACHE_LINE * 8 // variant.bits):
                read_ahead(source + offset)
                read_ahead(target + offset)
            source += 2 * variant.lanes
            target += 2 * variant.lanes
            history = _advance(history, tile + y * pitch + x, pitch, channels, variant)


def _as_key(value: Value, variant: MedianVariant) -> Value:
    """Unsigned integers that are ordered as the elements are."""
    bits, sign = value.view(variant.key), 1 << (variant.bits - 1)
    if variant.dtype.kind == "f":
        return where(bits < sign, bits ^ sign, bits ^ (2 * sign - 1))
    return bits ^ sign if variant.dtype.kind == "i" else bits


@fragment
def _from_key(key: Value, variant: MedianVariant) -> Value:
    sign = 1 << (variant.bits - 1)
    if variant.dtype.kind == "f":
        return where(key < sign, key ^ (2 * sign - 1), key ^ sign).view(variant.dtype)
    return (key ^ sign if variant.dtype.kind == "i" else key).view(variant.dtype)


@fragment
def _count_if_below(count: Value, tap: Pointer, key: Value, variant: MedianVariant) -> Value:
    return count + (_as_key(tap.load(variant.lanes), variant) < key).astype(variant.key)


@fragment
def _add_count(total: Value, count: Value) -> Value:
    return total + count.astype(total.dtype)


@fragment
def _unless_past(rank: Value, below: Value, candidate: Value, otherwise: Value) -> Value:
    return where(below <= rank, candidate, otherwise)


@inlined
def _filter_by_counting(
    tile: Ptr,
    line_count: int,
    length: int,
    upcoming: Upcoming,
    job: JobRecord,
    variant: MedianVariant,
) -> None:
    """As `_filter_by_network`. It goes upward, so that no later window reads a median."""
    pitch, channels = job.pitch, job.channels
    width, height = job.window[0], job.window[1]
    for bottom in range(line_count - 1, height - 2, -1):
        for x in range(0, length, variant.lanes):
            corner = tile + bottom * pitch + x
            median = zeros(variant.key, variant.lanes)
            for bit in range(variant.bits - 1, -1, -1):
                candidate = median | (1 << bit)
                below = zeros(np.uint16, variant.lanes)
                for dy in range(height):
                    count = zeros(variant.key, variant.lanes)
                    for dx in range(width):
                        tap = corner + (dx * channels - dy * pitch)
                        count = _count_if_below(count, tap, candidate, variant)
                    below = _add_count(below, count)
                median = _unless_past(width * height // 2, below, candidate, median)
            store(corner, _from_key(median, variant))


@fragment
def _tally(column: Pointer, value: Value, change: Value) -> None:
    """Count a value in or out of a column's coarse histogram, and of one of its fine ones."""
    steps = counting(np.int8, _BINS)
    high, low = value >> 4, value & 15
    for histogram, level in (column, high), (column + (high + 1) * _BINS, low):
        histogram.store(histogram.load(_BINS) + (steps >= level).astype(np.uint8) * change)


@fragment
def _counts(histogram: Pointer) -> Value:
    return histogram.load(_BINS).astype(np.uint16)


@fragment
def _level_at(rank: Value, counts: Value) -> Value:
    """The first bin of a cumulative histogram that has more than `rank` values."""
    return first_true(counts > rank)


@inlined
def _sweep(results: Ptr, count: int, columns: Ptr, width: int, rank: int) -> None:
    """The medians of `count` neighbouring windows, from the histograms of their columns.

    A window's fine histograms are brought up to date only when a median lies in them.
    """
    fine = local(np.uint16, _LEVELS)
    updated_at = local(np.int64, _BINS)
    for high in range(_BINS):
        updated_at[high] = -width
    below = local(np.uint16, _LEVELS)
    below[0] = 0
    coarse = zeros(np.uint16, _BINS)
    for x in range(width - 1):
        coarse += _counts(columns + x * _COLUMN_BYTES)
    for x in range(count):
        coarse += _counts(columns + (x + width - 1) * _COLUMN_BYTES)
        store(below + 1, coarse)
        high = _level_at(rank, coarse)
        coarse -= _counts(columns + x * _COLUMN_BYTES)

        own = columns + (high + 1) * _BINS
        if 2 * (x - updated_at[high]) > width:
            counts = zeros(np.uint16, _BINS)
            for column in range(x, x + width):
                counts += _counts(own + column * _COLUMN_BYTES)
        else:
            counts = load(fine + high * _BINS, _BINS)
            for column in range(updated_at[high], x):
                leaving = own + column * _COLUMN_BYTES
                counts += _counts(leaving + width * _COLUMN_BYTES) - _counts(leaving)
        store(fine + high * _BINS, counts)
        updated_at[high] = x
        results[x] = high * _BINS + _level_at(rank - below[high], counts)


@inlined
def _filter_by_histograms(
    tile: Ptr,
    line_count: int,
    length: int,
    upcoming: Upcoming,
    job: JobRecord,
    variant: MedianVariant,
) -> None:
    """As `_filter_by_counting`, for uint8. The columns' histograms lie after the tile."""
    pitch, channels = job.pitch, job.channels
    width, height = job.window[0], job.window[1]
    columns = tile + job.tile_size
    results = local(np.uint8, _COLUMNS)
    for channel in range(channels):
        for left in range(0, length // channels, _COLUMNS):
            count = min(_COLUMNS, length // channels - left)
            clear(columns, (count + width - 1) * _COLUMN_BYTES)
            for top in range(line_count - 1, -1, -1):
                entering = tile + top * pitch + left * channels + channel
                for x in range(count + width - 1):
                    _tally(columns + x * _COLUMN_BYTES, entering[x * channels], 1)
                if top + height > line_count:
                    continue
                _sweep(results, count, columns, width, width * height // 2)
                bottom = entering + (height - 1) * pitch
                for x in range(count + width - 1):
                    _tally(columns + x * _COLUMN_BYTES, bottom[x * channels], -1)
                for x in range(count):
                    bottom[x * channels] = results[x]


@inlined
def _copy_padded(target: Ptr, line: Ptr, first: int, count: int, job: JobRecord) -> None:
    """Copy `count` pixels of a line from `first` on, which may start before it and end past it."""
    channels = job.channels
    start, end = max(first, 0), min(first + count, job.width)
    copy(target + (start - first) * channels, line + start * channels, (end - start) * channels)
    for channel in range(channels):
        for x in range(start - first):
            target[x * channels + channel] = line[channel]
        for x in range(end - first, count):
            target[x * channels + channel] = line[(job.width - 1) * channels + channel]


def _tiled(filter_tile: Any) -> Any:
    """Make the kernel for one way to filter a tile."""

    def medians(job: JobRecord, thread: Thread, variant: MedianVariant) -> int:
        channels = job.channels
        line_length = job.width * channels
        if line_length == 0:
            return 0
        source = pointer(job.source, variant.dtype)
        target = pointer(job.target, variant.dtype)
        window_width, window_height = job.window[0], job.window[1]
        tile, _ = take_scratch(thread.scratch, variant.dtype, job.tile_size)
        results = tile + (window_height - 1) * job.pitch
        for top in range(job.start, job.stop, job.tile_height):
            height = min(job.tile_height, job.stop - top)
            line_count = height + window_height - 1
            for left in range(0, job.width, job.tile_width):
                width = min(job.tile_width, job.width - left)
                first, count = left - window_width // 2, width + window_width - 1
                for y in range(line_count):
                    line = min(max(top + y - window_height // 2, 0), job.height - 1)
                    _copy_padded(
                        tile + y * job.pitch, source + line * line_length, first, count, job
                    )
                share = top * line_length + left * channels * height
                upcoming = source + share + line_count * line_length, target + share
                filter_tile(tile, line_count, width * channels, upcoming, job, variant)
                for y in range(height):
                    place = target + (top + y) * line_length + left * channels
                    copy(place, results + y * job.pitch, width * channels)
        return 0

    medians.__qualname__ += filter_tile.__name__
    return pool_kernel(*_FIELDS)(medians)


_FIELDS = (
    ("source", ADDRESS),
    ("target", ADDRESS),
    ("height", "i8"),
    ("width", "i8"),
    ("channels", "i8"),
    ("window", "i8", 2),  # Its width and its height.
    ("tile_width", "i8"),  # In pixels, without the padding.
    ("tile_height", "i8"),
    ("pitch", "i8"),  # The elements from one line of the tile to the next.
    ("tile_size", "i8"),
    ("start", "i8"),  # With `stop`: the lines of the output to write.
    ("stop", "i8"),
)
medians_by_network = _tiled(_filter_by_network)
"""For a variant that has the job's window, whose height must be at least 3."""
medians_by_histograms = _tiled(_filter_by_histograms)
"""For uint8. It takes `HISTOGRAM_BYTES` more scratch."""
medians_by_counting = _tiled(_filter_by_counting)


@row_step
def fit_tile(
    itemsize: int, job: Out[Annotated[Record, medians_by_counting.fields, 0]], scratch: Out[Ints]
) -> int:
    """Check the window of a job that has its image's shape, complete it, and add to `scratch`."""
    for side in job.window:
        if side % 2 == 0 or not 0 < side <= MAX_SIDE:
            return 1
    pixel_bytes = job.channels * itemsize
    tile_count = max(ceil_div(job.width * pixel_bytes, _TILE_BYTES), 1)
    job.tile_width = ceil_div(job.width, tile_count)
    cached_lines = _BAND_BYTES // max(job.width * pixel_bytes, 1)
    job.tile_height = align_up(
        min(max(cached_lines, 6 * (job.window[1] - 1), 1), MOST_TILE_LINES), 2
    )
    # Whole vectors are filtered. An odd number of cache lines spreads a strip over all sets.
    line_bytes = align_up(job.tile_width * pixel_bytes, _VECTOR_BYTES)
    cache_lines = ceil_div(line_bytes + (job.window[0] - 1) * pixel_bytes, CACHE_LINE) | 1
    job.pitch = cache_lines * CACHE_LINE // itemsize
    # A network takes lines in pairs, and so may take one more.
    job.tile_size = (min(job.height, job.tile_height) + job.window[1]) * job.pitch
    scratch[0] += job.tile_size * itemsize + CACHE_LINE
    return 0
