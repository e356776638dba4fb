"""The resampling kernel for filters of at most two taps: nearest, or linear without antialiasing.

With so few taps, the transpositions of `resample_kernel` would outweigh the arithmetic. This kernel
blends two source rows into one line of floats, and then picks each output pixel's taps from that
line. The arithmetic and its order are the same, so both kernels give the same values.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.batches.enums import INTERP_LINEAR, INTERP_NN, INTERP_TRIANGULAR
from dalilite._engine.rows.values import Cells, SampleSpec
from dalilite._jit import (
    LANES,
    Address,
    FloatPtr,
    IntPtr,
    JobRecord,
    KernelArray,
    Pointer,
    Ptr,
    Thread,
    Value,
    align_up,
    fragment,
    inlined,
    pool_kernel,
)
from dalilite._jit.convert import convert
from dalilite._jit.fixed import narrow, shuffle_segments
from dalilite._jit.machine import (
    CACHE_LINE,
    address,
    copy,
    local,
    pointer,
    read_ahead,
    take_scratch,
)
from dalilite._jit.target import HAS_WIDE_WORDS
from dalilite._jit.vector import deinterleave, multiply_add, shuffle, store, zeros

from .filters import weigh
from .resample_kernel import JOB_FIELDS, axis_of

_MOST_CHANNELS = 4

_CELL = 2 * _MOST_CHANNELS
"""So many consecutive source elements hold both taps of a pixel."""
_BLOCK = 4 * LANES
_MOST_LAST_ELEMENTS = (2 * LANES + 2) * _MOST_CHANNELS
_ALIGNMENT_SLACK = 1024
_SEGMENT_PIXELS = 4
_SEGMENTS = LANES // _SEGMENT_PIXELS
_ROUNDER = 1.5 * 2**23
"""Adding this to a small float32 leaves the nearest whole number in its low bits; ties to even."""


class TwoTapVariant(NamedTuple):
    """What the kernel is compiled for. `target` is `source`, or float32."""

    source: np.dtype[Any]
    target: np.dtype[Any]
    channels: int

    @property
    def padded(self) -> int:
        """The channels, rounded up to a power of two, so that one load moves a pixel."""
        return 4 if self.channels == 3 else self.channels

    @property
    def is_segmented(self) -> bool:
        """Whether a block's pixels are ordered so that `fixed.narrow` puts them in a row."""
        return self.padded == 4 and self.target == np.uint8 and (LANES == 8 or HAS_WIDE_WORDS)

    @property
    def itemsize(self) -> int:
        """The bytes of a source element."""
        return self.source.itemsize


_Rows = tuple[Ptr, Ptr, float, float]
"""The upper and the lower source row of an output row, and then their weights."""


def variant_for(
    source: SampleSpec, output: SampleSpec, filters: Sequence[Cells], widens: bool
) -> TwoTapVariant | None:
    """None unless the kernel can resample every row, by DALI's `filters`, to `output`'s layout."""
    suitable = [INTERP_NN] if widens else [INTERP_NN, INTERP_LINEAR, INTERP_TRIANGULAR]
    if "D" in output.layout or not all(one.known in suitable for one in filters):
        return None
    channels = 1 if output.layout.endswith("W") else output.extents[-1]
    if channels is None or not 0 < channels <= _MOST_CHANNELS:
        return None
    return TwoTapVariant(source.dtype, output.dtype, channels)


@fragment
def _blend_rows(target: Pointer, rows: list[Any], column: Value, taps: int, lanes: int) -> None:
    upper, lower, upper_weight, lower_weight = rows
    total = zeros(np.float32, lanes)
    for row, weight in [(upper, upper_weight), (lower, lower_weight)][:taps]:
        total = multiply_add(convert((row + column).load(lanes), np.float32), weight, total)
    target.store(total)


@inlined
def _vertical(line: FloatPtr, rows: _Rows, taps: int, start: int, stop: int) -> None:
    """Blend the source columns from `start` to `stop` into the start of `line`."""
    if stop - start < _BLOCK:
        for column in range(start, stop):
            if taps == 1:
                _blend_rows(line + (column - start), rows, column, 1, 1)
            else:
                _blend_rows(line + (column - start), rows, column, 2, 1)
        return
    for step in range(start, stop, _BLOCK):
        column = min(step, stop - _BLOCK)  # The last block overlaps the one before.
        if taps == 1:
            _blend_rows(line + (column - start), rows, column, 1, _BLOCK)
        else:
            _blend_rows(line + (column - start), rows, column, 2, _BLOCK)


@inlined
def _vertical_sparse(line: FloatPtr, rows: _Rows, taps: int, columns: IntPtr, count: int) -> None:
    """Blend one cell from each of `count` source `columns` on, and put them end to end."""
    for x in range(count):
        if taps == 1:
            _blend_rows(line + x * _CELL, rows, columns[x], 1, _CELL)
        else:
            _blend_rows(line + x * _CELL, rows, columns[x], 2, _CELL)


def _joined(vectors: list[Value]) -> Value:
    return shuffle(vectors, range(len(vectors) * (vectors[0].lanes or 1)))


@inlined
def _slot_of(pixel: int, variant: TwoTapVariant) -> int:
    """Where one of a block's pixels lies in the block's vectors."""
    if variant.is_segmented:
        return pixel % _SEGMENT_PIXELS * _SEGMENTS + pixel // _SEGMENT_PIXELS
    return pixel


def _picked(line: Pointer, places: Pointer, taps: int, variant: TwoTapVariant) -> list[Value]:
    """For each tap, a vector of its padded values for a block of pixels."""
    pixels = [line + places[slot] for slot in range(LANES)]
    if variant.channels == 1 and taps == 2:
        pairs = _joined([pixel.view(np.float64).load(1) for pixel in pixels])
        return deinterleave(pairs.view(np.float32), 2)
    return [
        _joined([(pixel + tap * variant.channels).load(variant.padded) for pixel in pixels])
        for tap in range(taps)
    ]


def _store_segments(target: Pointer, total: Value, channels: int) -> None:
    """Write a segmented block as bytes, and up to 4 bytes of garbage after it.

    Segment s of the block's quarter q has pixel ``4 * s + q``, so packing puts the pixels in order.
    """
    wholes = (total + _ROUNDER).view(np.int32) & 0xFF
    quarters = [shuffle([wholes], range(at, at + LANES)) for at in range(0, 4 * LANES, LANES)]
    pixels = narrow(narrow(*quarters[:2]), narrow(*quarters[2:]))
    real_lanes = [lane for lane in range(16) if lane % 4 < channels]
    pixels = shuffle_segments(pixels, pixels, real_lanes + [0] * (16 - len(real_lanes)))
    for segment in range(_SEGMENTS):
        own = shuffle([pixels], range(16 * segment, 16 * segment + 16))
        (target + segment * len(real_lanes)).store(own)


@fragment
def _horizontal(
    target: Pointer,
    line: Pointer,
    places: Pointer,
    weights: Pointer,
    taps: int,
    variant: TwoTapVariant,
) -> None:
    """Write a block of `LANES` pixels, and perhaps garbage over the two pixels after it.

    `weights` has a padded vector for the first taps, and then one for the second.
    """
    lanes = LANES * variant.padded
    values = _picked(line, places, taps, variant)
    total = values[0]
    if taps == 2:
        total = zeros(np.float32, lanes)
        for tap, value in enumerate(values):
            total = multiply_add(value, (weights + tap * lanes).load(lanes), total)
    # The weights are not negative and sum to 1, so the result is within the type's range.
    if variant.is_segmented:
        _store_segments(target, total, variant.channels)
        return
    if variant.target.kind != "f":
        total = (total + _ROUNDER).view(np.int32).astype(variant.target)
    if variant.channels != 3:
        target.store(total)
        return
    for pixel in range(LANES):
        (target + 3 * pixel).store(shuffle([total], range(4 * pixel, 4 * pixel + 4)))


@inlined
def _write_row(
    target: Ptr,
    line: FloatPtr,
    places: Ptr,
    weights: FloatPtr,
    taps: int,
    width: int,
    upcoming: tuple[Address, Address, int],
    variant: TwoTapVariant,
) -> None:
    """`upcoming` is two source rows to prefetch, and how many bytes of them for each block."""
    next_upper, next_lower, share = upcoming
    last_pixels = local(variant.target, _MOST_LAST_ELEMENTS)
    in_place = max(width - 2, 0) // LANES * LANES  # So many pixels have room for garbage after.
    for x in range(0, width, LANES):
        for _ in range(0, share, CACHE_LINE):
            read_ahead(pointer(next_upper, np.uint8))
            read_ahead(pointer(next_lower, np.uint8))
            next_upper += CACHE_LINE
            next_lower += CACHE_LINE
        if x < in_place:
            into = target + x * variant.channels
        else:
            into = last_pixels + (x - in_place) * variant.channels
        own_weights = weights + 2 * x * variant.padded
        if taps == 1:
            _horizontal(into, line, places + x, own_weights, 1, variant)
        else:
            _horizontal(into, line, places + x, own_weights, 2, variant)
    copy(target + in_place * variant.channels, last_pixels, (width - in_place) * variant.channels)


@pool_kernel(*JOB_FIELDS)
def resample_two_taps(job: JobRecord, thread: Thread, variant: TwoTapVariant) -> int:
    """Resample images, not volumes, without normalizing. No filter may be wider than 2."""
    height, width = axis_of(job, 1), axis_of(job, 2)
    count, channels, padded = width.size, variant.channels, variant.padded
    if job.frames * height.size * count == 0:
        return 0
    y_starts, y_weights, y_taps, free = weigh(height, False, thread.scratch)
    x_starts, x_weights, x_taps, free = weigh(width, True, free)
    source_stride = width.held * channels
    target_stride = count * channels
    start = min(x_starts[0], x_starts[count - 1]) * channels
    stop = (max(x_starts[0], x_starts[count - 1]) + x_taps) * channels
    is_sparse = stop - start > count * _CELL  # Most source columns are then unread.

    # For each pixel of whole vectors: where its first tap lies in `line`, and its padded weights.
    room = align_up(count, LANES)
    places, free = take_scratch(free, np.int64, room)
    weights, free = take_scratch(free, np.float32, 2 * room * padded)
    columns, free = take_scratch(free, np.int64, count)
    line, free = take_scratch(free, np.float32, stop - start + 1)  # A padded load takes one more.
    for x in range(room):
        pixel = min(x, count - 1)
        column = x_starts[pixel] * channels
        columns[pixel] = min(column, source_stride - _CELL)
        block = x - x % LANES
        slot = _slot_of(x % LANES, variant)
        place = pixel * _CELL + column - columns[pixel] if is_sparse else column - start
        places[block + slot] = place
        first_weight = weights + (2 * block + slot) * padded
        for tap in range(x_taps):
            spread = zeros(np.float32, variant.padded) + x_weights[pixel * x_taps + tap]
            store(first_weight + tap * LANES * padded, spread)

    share = 0 if is_sparse else (stop - start) * variant.itemsize * LANES // room
    target = pointer(job.target, variant.target)
    for frame in range(job.frames):
        source = pointer(job.source, variant.source) + frame * height.held * source_stride
        for y in range(height.size):
            upper = source + y_starts[y] * source_stride
            row_weights = y_weights + y * y_taps
            rows = upper, upper + source_stride, row_weights[0], row_weights[y_taps - 1]
            if height.width == 0 and y > 0 and y_starts[y] == y_starts[y - 1]:
                copy(target, target - target_stride, target_stride)
            else:
                if is_sparse:
                    _vertical_sparse(line, rows, y_taps, columns, count)
                else:
                    _vertical(line, rows, y_taps, start, stop)
                later = source + y_starts[min(y + 1, height.size - 1)] * source_stride + start
                later_lower = later + (y_taps - 1) * source_stride
                is_new = address(later) != address(upper + start)
                upcoming = address(later), address(later_lower), share if is_new else 0
                _write_row(target, line, places, weights, x_taps, count, upcoming, variant)
            target += target_stride
    return 0


@inlined
def scratch_bytes(axes: KernelArray) -> int:
    """The most scratch that `resample_two_taps` takes for the depth, the height and the width."""
    height, width = axes[1], axes[2]
    for_weigh = (8 + 2 * 4) * (height.size + width.size)  # A start and two weights each.
    pixel_bytes = 8 + 8 + 2 * 4 * _MOST_CHANNELS  # A place, a column, and two padded weights.
    line_bytes = 4 * _MOST_CHANNELS * width.held
    return for_weigh + (width.size + LANES) * pixel_bytes + line_bytes + _ALIGNMENT_SLACK
