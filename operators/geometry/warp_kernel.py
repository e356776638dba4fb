"""The kernel that samples an image, or a volume, at positions that a mapping computes.

A *tap* is a source pixel that an output pixel reads: 1, 2 or 4 along each axis, for the nearest
neighbour, linear or cubic interpolation. The kernel takes a *run* of output pixels in three loops:

1. `_locate` computes the positions, as vectors, and splits them into indices and weights;
2. `_gather` copies each pixel's taps into arrays in the output's order, by scalar loads and stores,
   which are faster than any gather instruction;
3. `_blend` interpolates between those arrays, as vectors.

Separate loops give the small stores of one time to retire before the next loads them as vectors.
Positions are (x, y) or (x, y, z), and count from the corner of the first pixel.
"""

import functools
import itertools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dalilite._jit import (
    ADDRESS,
    LANES,
    JobRecord,
    Pointer,
    Thread,
    Value,
    ceil_div,
    fragment,
    pool_kernel,
)
from dalilite._jit.byte_vectors import interleave_narrowed, pick_widened
from dalilite._jit.convert import convert
from dalilite._jit.machine import (
    CACHE_LINE,
    address,
    barrier,
    copy,
    local,
    pointer,
    prefetch,
    read_ahead,
    take_scratch,
)
from dalilite._jit.values import constant
from dalilite._jit.vector import (
    clip,
    counting,
    deinterleave,
    first_true,
    floor,
    maximum,
    minimum,
    multiply_add,
    round_to_even,
    shuffle,
    store_first,
    where,
)

from ..tensor.kernels import window

MAX_CHANNELS = 4
MAX_SIDE = 1 << 24
"""Positions are float32, which counts whole pixels only this far."""

MAX_PIXELS = 2**31 - 1
"""Pixels are numbered in int32."""

_MOST_PARAMETERS = 12
_MOST_TAPS = 8
_LINES_AHEAD = 3

_INSIDE, _OUTSIDE, _ANYWHERE = range(3)
"""Where a vector of pixels has its taps: well inside the source, on a constant border, or else."""

PLAIN, PILLOW, TORCH, FADING = range(4)
"""Styles: whose conventions the kernel follows. All but `PLAIN` need a constant border.

* `PILLOW` fills each pixel whose position is outside the source. The others repeat the edge for
  their taps. Results are rounded down.
* `TORCH` has positions that count from the first pixel's centre, and rounds ties to even.
* `FADING` is `TORCH` with a fill, as torchvision has it: an edge is interpolated with black, and
  that result is then interpolated with the fill.
"""

_VECTORS_PER_RUN = 16
_RUN = _VECTORS_PER_RUN * LANES

SCRATCH = _RUN * (7 * 4 + _MOST_TAPS * MAX_CHANNELS * 8) + 4 * 64
"""For each pixel of a run: its number, three indices, three weights, and its taps."""


class OutputPixels(NamedTuple):
    """A vector of neighbours along x: their float32 centres, and the first one's int64 indices."""

    centres: list[Value]
    first: list[Value]


Mapping = Callable[[OutputPixels, Pointer, list[Pointer]], list[Value]]
"""Emits the positions in the source for some output pixels, by a job's parameters and tables."""

Elements = list[tuple[int, int]]
"""For each lane of a vector, its pixel among `LANES` neighbours, and its channel."""

_MAPPINGS: dict[str, Mapping] = {}


def mapping(function: Mapping) -> str:
    """Declare a `Mapping`. It becomes its name, since a variant must be the same in any process."""
    _MAPPINGS[function.__name__] = function
    return function.__name__


class WarpVariant(NamedTuple):
    """What `warp` is compiled for.

    Attributes:
        mapping: As the decorator of that name gave it.
        channels: From 1 to `MAX_CHANNELS`.
        taps_per_axis: 1, 2 or 4. With 4, the source must be an image of bytes.
        border: What lies outside the source: one of `window.BORDERS`.
    """

    mapping: str
    source: np.dtype[Any]
    target: np.dtype[Any]
    ndim: int
    channels: int
    taps_per_axis: int
    border: int
    style: int

    @property
    def padded_channels(self) -> int:
        """The channels, rounded up to a power of two, so that one load moves a pixel."""
        return 4 if self.channels == 3 else self.channels

    @property
    def tap_lines(self) -> int:
        """How many lines of the source an output pixel reads. Each has an array of taps."""
        return int(self.taps_per_axis ** (self.ndim - 1))

    @property
    def cell(self) -> int:
        """The elements that an output pixel has in each array: its taps end to end, and padding."""
        return self.taps_per_axis * self.padded_channels

    @property
    def blends_planes(self) -> bool:
        """Whether each channel is blended apart. Shifts take bytes out of words fastest."""
        return self.source == np.uint8 and self.channels > 1


def _all(mask: Value) -> Value:
    return first_true(mask ^ 1).equals(LANES)


def _tap_position(position: Value, extent: Value, variant: WarpVariant) -> Value:
    """From a mapping's position to one whose floor is the nearest tap, or the tap just before."""
    interpolates = variant.taps_per_axis > 1
    if variant.style in (TORCH, FADING):
        return position if interpolates else round_to_even(position)
    if variant.style == PILLOW:
        position = where((position >= 0) & (position < extent), position, -MAX_SIDE)
    return position - 0.5 if interpolates else position  # Between the pixels' centres.


@fragment
def _locate(
    results: list[Pointer],
    first: list[Value],
    parameters: Pointer,
    tables: list[Pointer],
    extents: Pointer,
    variant: WarpVariant,
) -> Value:
    """Store where a vector of pixels reads, and return `_INSIDE`, `_OUTSIDE` or `_ANYWHERE`.

    Args:
        results: Arrays for the number of each pixel's first tap in the source; for that tap's index
            on each axis, as a float; and for how far the position lies past a tap on each axis.
        first: The (x, y, z) of the first output pixel.
        extents: The source's, from x on.
    """
    numbers, indices, weights = results
    first = first[: variant.ndim]
    centres = [(index.astype(np.float32) + 0.5).broadcast(LANES) for index in first]
    centres[0] += counting(np.int32, LANES).astype(np.float32)
    positions = _MAPPINGS[variant.mapping](OutputPixels(centres, first), parameters, tables)

    number = constant(0, np.int32, LANES)
    is_inside = constant(True, np.bool_, LANES)
    is_outside = constant(False, np.bool_, LANES)
    stride = constant(1, np.int32)
    for axis, position in enumerate(positions):
        extent = extents[axis].astype(np.int32)
        position = clip(_tap_position(position, extent, variant), -2 * MAX_SIDE, 2 * MAX_SIDE)
        lower = floor(position)
        (weights + axis * _RUN).store((position - lower).astype(np.float32))
        first_tap = lower.astype(np.float32) - (variant.taps_per_axis - 1) // 2
        (indices + axis * _RUN).store(first_tap)
        # All taps must exist. Along x, so must the pixels that a cell's padding is loaded from.
        span = ceil_div(variant.cell, variant.channels) if axis == 0 else variant.taps_per_axis
        limit = maximum(extent - (span - 1), 0)
        index = first_tap.astype(np.int32)
        is_inside &= index.view(np.uint32) < limit  # Unsigned, so that a negative index fails.
        if variant.border == window.CONSTANT:
            is_outside |= (index <= -variant.taps_per_axis) | (index >= extent)
        number += index * stride
        stride *= extent
    numbers.store(number)
    otherwise = where(_all(is_outside), constant(_OUTSIDE, np.int64), _ANYWHERE)
    return where(_all(is_inside), _INSIDE, otherwise)


def _move(target: Pointer, source: Pointer, count: int) -> None:
    """Copy a power of two of elements, by one load and one store."""
    size = count * source.dtype.itemsize
    unit = np.dtype(f"i{min(size, 8)}")
    lanes = size // 8 if size > 8 else None
    target.view(unit).store(source.view(unit).load(lanes))


@fragment
def _gather_inside(
    taps: Pointer, numbers: Pointer, source: Pointer, extents: Pointer, variant: WarpVariant
) -> None:
    """Fetch a vector of pixels' taps, which all lie well inside. One load gets those of a line."""
    line_size = extents[0] * variant.channels
    plane_size = line_size * extents[1]
    offsets = (divmod(array, variant.taps_per_axis) for array in range(variant.tap_lines))
    lines = [source + plane_size * z + line_size * y for z, y in offsets]
    pixels_per_prefetch = CACHE_LINE // (variant.padded_channels * variant.source.itemsize)
    for pixel in range(LANES):
        offset = numbers[pixel] * variant.channels
        if pixel % pixels_per_prefetch == 0:
            # Unless the warp turns far, a later line of the output will read there.
            read_ahead(source + offset + line_size * _LINES_AHEAD)
        for array, line in enumerate(lines):
            _move(taps + (array * _RUN + pixel) * variant.cell, line + offset, variant.cell)


@fragment
def _prefetch_target(target: Pointer, variant: WarpVariant) -> None:
    size = LANES * variant.channels * variant.target.itemsize
    for offset in range(0, size, CACHE_LINE):
        prefetch(target.view(np.uint8) + offset)


def _bordered(index: Value, extent: Value, border: int) -> Value:
    """As `window.locate`, on whole floats. For a constant border, it gives the nearest edge."""
    if border not in (window.CONSTANT, window.EDGE):
        repeats_edge = border == window.REFLECT
        period = extent if border == window.WRAP else (extent - int(not repeats_edge)) * 2
        index = index - floor(index / period) * period
        index = where(index < extent, index, period - int(repeats_edge) - index)
    return minimum(where(index > 0, index, 0), extent - 1)


class _Tap(NamedTuple):
    """On one axis: what a vector of taps adds to their pixels' numbers, and which lie inside."""

    offset: Value
    is_inside: Value


@fragment
def _gather_anywhere(
    taps: Pointer,
    indices: Pointer,
    sources: list[Pointer],
    extents: Pointer,
    addresses: Pointer,
    variant: WarpVariant,
) -> None:
    """As `_gather_inside`, one tap at a time, for pixels that may read the border.

    Args:
        sources: The source; a padded copy of its last pixel, since a load of that one would reach
            past the source's end; and the padded fill value.
        addresses: Room for a vector of int64.
    """
    source, last_pixel, fill = map(address, sources)
    taps_by_axis = []
    stride = constant(1, np.int32)
    for axis in range(variant.ndim):
        lower = (indices + axis * _RUN).load(LANES)
        axis_taps = []
        for index in (lower + tap for tap in range(variant.taps_per_axis)):
            found = _bordered(index, extents[axis].astype(np.float32), variant.border)
            # `_tap_position` has moved the pixels that Pillow fills far before the source.
            is_read = (
                lower > -variant.taps_per_axis if variant.style == PILLOW else found.equals(index)
            )
            axis_taps.append(_Tap(found.astype(np.int32) * stride, is_read))
        taps_by_axis.append(axis_taps)
        stride *= extents[axis].astype(np.int32)

    pixel_bytes = variant.channels * variant.source.itemsize
    # From one corner to the next, x changes fastest.
    for corner, axis_taps in enumerate(map(list, itertools.product(*reversed(taps_by_axis)))):
        number = functools.reduce(operator.add, (tap.offset for tap in axis_taps))
        found = number.astype(np.int64) * pixel_bytes + source
        if variant.padded_channels > variant.channels:
            found = where(number.equals(stride - 1), last_pixel.broadcast(LANES), found)
        if variant.border == window.CONSTANT:
            is_inside = functools.reduce(operator.and_, (tap.is_inside for tap in axis_taps))
            found = where(is_inside, found, fill)
        addresses.store(found)
        barrier([])  # Without it, LLVM would pick the addresses out of their vector one by one.
        array, along_x = divmod(corner, variant.taps_per_axis)
        for pixel in range(LANES):
            # Each tap of a cell overwrites the padding of the one before it.
            target = taps + (array * _RUN + pixel) * variant.cell + along_x * variant.channels
            _move(target, pointer(addresses[pixel], variant.source), variant.padded_channels)


def _interpolated(values: list[Value], fraction: Value) -> Value:
    """The value at `fraction` of the way between the middle two of 2 or 4 taps.

    The cubic is Keys's with a = -1, in Hermite's form, in which equal taps stay exact.
    """
    if len(values) == 2:
        return multiply_add(values[1] - values[0], fraction, values[0])
    before, lower, upper, after = values
    rest = 1 - fraction
    bend = fraction * rest
    result = multiply_add(upper - lower, fraction * fraction * (3 - 2 * fraction), lower)
    result = multiply_add(upper - before, bend * rest, result)
    return multiply_add(lower - after, bend * fraction, result)


def _coverage(indices: Pointer, weights: Pointer, extents: Pointer) -> Value:
    """For a vector of pixels, the total weight of those linear taps that lie inside the image."""
    shares = []
    for axis in range(2):
        position = (indices + axis * _RUN).load(LANES) + (weights + axis * _RUN).load(LANES)
        to_end = extents[axis].astype(np.float32) - position
        shares.append(clip(minimum(position + 1, to_end), 0, 1))
    return shares[0] * shares[1]


def _rounded(result: Value, variant: WarpVariant) -> Value:
    """An interpolated float32 in the target's type."""
    if variant.style == PILLOW:
        return clip(result, 0, 255).astype(np.int32).astype(np.uint8)
    if variant.style != PLAIN and variant.target.kind != "f":
        result = round_to_even(result)
    return convert(result, variant.target)


@fragment
def _write_fill(target: Pointer, fill: Pointer, count: Value, variant: WarpVariant) -> None:
    """Store at most `count` of a vector of pixels whose taps are all the fill value."""
    pixel = fill.load(variant.padded_channels)
    if variant.taps_per_axis > 1:
        pixel = _rounded(convert(pixel, np.float32), variant)
    pixels = shuffle([convert(pixel, variant.target)], [*range(variant.channels)] * LANES)
    store_first(target, pixels, count * variant.channels)


def _tap_values(cells: Value, first: int, elements: Elements, variant: WarpVariant) -> Value:
    """Some elements of the tap that starts at `first` in each of a vector of cells, as float32."""
    if not variant.blends_planes:
        lanes = [pixel * variant.cell + first + channel for pixel, channel in elements]
        return convert(pick_widened(cells, lanes), np.float32)
    _, channel = elements[0]
    word, byte = divmod(first + channel, 4)
    words = deinterleave(cells.view(np.int32), variant.cell // 4)[word]
    return ((words >> (8 * byte)) & 0xFF).astype(np.float32)


@fragment
def _blend(
    target: Pointer,
    taps: Pointer,
    located: list[Pointer],
    fill: Pointer,
    extents: Pointer,
    count: Value,
    variant: WarpVariant,
) -> None:
    """Interpolate a vector of pixels, along x first, and store at most `count` of them.

    `located` are the pixels' indices and weights, from `_locate`.
    """
    indices, weights = located
    per_axis = variant.taps_per_axis
    arrays = (taps + array * _RUN * variant.cell for array in range(variant.tap_lines))
    lines = [array.load(LANES * variant.cell) for array in arrays]

    def interpolated(elements: Elements) -> Value:
        pixels, channels = zip(*elements, strict=True)
        values = [
            _tap_values(cells, along_x * variant.channels, elements, variant)
            for cells in lines
            for along_x in range(per_axis)
        ]
        for axis in range(variant.ndim):
            fraction = shuffle([(weights + axis * _RUN).load(LANES)], pixels)
            groups = (values[first : first + per_axis] for first in range(0, len(values), per_axis))
            values = [_interpolated(group, fraction) for group in groups]
        (result,) = values
        if variant.style == FADING:
            coverage = shuffle([_coverage(indices, weights, extents)], pixels)
            fills = convert(shuffle([fill.load(variant.padded_channels)], channels), np.float32)
            filled = fills * (1 - coverage)
            result = (result - filled) * coverage + filled
        return _rounded(result, variant)

    elements = list(itertools.product(range(LANES), range(variant.channels)))
    if per_axis == 1:
        lanes = [pixel * variant.cell + channel for pixel, channel in elements]
        result = convert(shuffle(lines, lanes), variant.target)
    elif variant.blends_planes:
        planes = (elements[channel :: variant.channels] for channel in range(variant.channels))
        result = interleave_narrowed(list(map(interpolated, planes)))
    else:
        result = interpolated(elements)
    store_first(target, result, count * variant.channels)


@pool_kernel(
    source=ADDRESS,
    target=ADDRESS,
    fill=ADDRESS,
    table=ADDRESS,
    second_table=ADDRESS,
    source_shape=("i8", 3),
    target_shape=("i8", 3),
    parameters=("f4", _MOST_PARAMETERS),
    start="i8",
    stop="i8",
)
def warp(job: JobRecord, thread: Thread, variant: WarpVariant) -> int:
    """Write the output's lines from `start` to `stop`. Fails for a source that it cannot read.

    The shapes are (depth, height, width), with a depth of 1 for images. `fill` is a padded pixel.
    """
    height, width = job.target_shape[1], job.target_shape[2]
    # Local copies, which no store can alias, stay in registers.
    extents = local(np.int64, 3)
    pixel_count = 1.0
    for axis in range(3):
        extents[axis] = job.source_shape[2 - axis]
        pixel_count *= extents[axis]
        if max(extents[axis], job.target_shape[axis]) > MAX_SIDE or pixel_count > MAX_PIXELS:
            return 1
    if job.target_shape[0] * height * width == 0:
        return 0
    source = pointer(job.source, variant.source)
    if pixel_count == 0:
        if variant.border != window.CONSTANT:
            return 1
        # All of the output lies outside, as it would for a source of one pixel of the fill.
        source = pointer(job.fill, variant.source)
        pixel_count = 1.0
        for axis in range(3):
            extents[axis] = 1
    parameters = local(np.float32, _MOST_PARAMETERS)
    copy(parameters, pointer(job.parameters, np.float32), _MOST_PARAMETERS)
    tables = pointer(job.table, np.float32), pointer(job.second_table, np.float32)

    channels, cell = variant.channels, variant.cell
    last_pixel = local(variant.source, MAX_CHANNELS)
    copy(last_pixel, source + (int(pixel_count) - 1) * channels, channels)
    fill = pointer(job.fill, variant.source)
    sources = source, last_pixel, fill

    numbers, free = take_scratch(thread.scratch, np.int32, _RUN)
    indices, free = take_scratch(free, np.float32, 3 * _RUN)
    weights, free = take_scratch(free, np.float32, 3 * _RUN)
    taps, free = take_scratch(free, variant.source, variant.tap_lines * _RUN * cell)
    addresses = local(np.int64, LANES)
    regions = local(np.int64, _VECTORS_PER_RUN)

    for line in range(job.start, job.stop):
        z, y = divmod(line, height)
        for left in range(0, width, _RUN):
            count = min(_RUN, width - left)
            for x in range(0, count, LANES):
                results = numbers + x, indices + x, weights + x
                first = left + x, y, z
                regions[x // LANES] = _locate(results, first, parameters, tables, extents, variant)
            target = pointer(job.target, variant.target) + (line * width + left) * channels
            for x in range(0, count, LANES):
                _prefetch_target(target + (width + x) * channels, variant)
                cells = taps + x * cell
                if regions[x // LANES] == _INSIDE:
                    _gather_inside(cells, numbers + x, source, extents, variant)
                elif regions[x // LANES] == _ANYWHERE:
                    _gather_anywhere(cells, indices + x, sources, extents, addresses, variant)
            for x in range(0, count, LANES):
                pixels = target + x * channels
                if regions[x // LANES] == _OUTSIDE:
                    _write_fill(pixels, fill, count - x, variant)
                else:
                    located = indices + x, weights + x
                    _blend(pixels, taps + x * cell, located, fill, extents, count - x, variant)
    return 0
