"""The kernels that correlate a sample with a filter along up to three axes, in float32.

A *line* is a run of pixels along the last filtered axis, with all of their channels. For each line
of the output, both kernels first make some float32 lines, padded on either side by the border, and
then add up shifted copies of those, one for each tap along the width:

* a separable filter is a sum of *terms*, each the outer product of one window for each axis. It has
  a padded line for each term, which blends source lines by the term's other two windows;
* a dense filter has a padded line for each of its own lines, which is a copy of a source line.

Samples of fewer axes have an extent of 1 on the first ones.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from dalilite._engine.rows.builder import RowBuilder
from dalilite._engine.rows.emitter import Failure
from dalilite._engine.rows.extents import as_cell, product, shape_of
from dalilite._engine.rows.values import Cells, Job, Slot
from dalilite._jit import (
    ADDRESS,
    LANES,
    FloatPtr,
    IntPtr,
    JobRecord,
    Pointer,
    Ptr,
    Record,
    Thread,
    Value,
    Variant,
    align_up,
    fragment,
    inlined,
    pool_kernel,
)
from dalilite._jit.batch_helpers import Ints
from dalilite._jit.convert import convert
from dalilite._jit.machine import CACHE_LINE, address, pointer, read_ahead, take_scratch
from dalilite._jit.row_steps import Out, row_step
from dalilite._jit.vector import load, load_first, multiply_add, store, store_first, zeros

from ..tensor.kernels.window import REFLECT_101, locate

AXES = 3
_DEPTH, _HEIGHT, _WIDTH = range(AXES)
_BLOCK = 64
"""The elements that are summed at once: several vectors, so that the additions overlap."""

_LINES_PER_PART = 32


class _Variant(NamedTuple):
    source: np.dtype[Any]
    target: np.dtype[Any]


_FIELDS = (
    ("source", ADDRESS),
    ("target", ADDRESS),
    ("weights", ADDRESS),
    ("source_shape", "i8", AXES),
    ("target_shape", "i8", AXES),
    ("channels", "i8"),
    ("taps", "i8", AXES),  # The filter's extents.
    ("anchor", "i8", AXES),  # The tap that lies on the output's own position.
    ("line_count", "i8"),  # How many padded lines there are.
    ("pitch", "i8"),  # The elements from one padded line to the next.
    ("border", "i8"),
    ("fill", "f4"),
    ("start", "i8"),  # With `stop`: the lines of the output to write.
    ("stop", "i8"),
)


@fragment
def _add_tap(total: Value, values: Value, weight: Value) -> Value:
    return multiply_add(convert(values, np.float32), weight, total)


@fragment
def _prefetch_block(elements: Pointer) -> None:
    for offset in range(0, _BLOCK * elements.dtype.itemsize, CACHE_LINE):
        read_ahead(elements.view(np.uint8) + offset)


@inlined
def _weighted_sum(
    target: Ptr,
    target_type: Variant,
    length: int,
    sources: IntPtr,
    source_type: Variant,
    weights: FloatPtr,
    count: int,
    upcoming: Ptr,
) -> None:
    """Write the weighted sum of the `count` arrays whose addresses are `sources`.

    `target` must overlap none of them. Meanwhile, `length` elements at `upcoming` are prefetched,
    and as many after `target`.
    """
    if length >= _BLOCK:
        for start in range(0, length, _BLOCK):
            index = min(start, length - _BLOCK)  # The last block overlaps the one before it.
            _prefetch_block(upcoming + index)
            _prefetch_block(target + length + index)
            block = zeros(np.float32, _BLOCK)
            for tap in range(count):
                values = load(pointer(sources[tap], source_type) + index, _BLOCK)
                block = _add_tap(block, values, weights[tap])
            store(target + index, convert(block, target_type))
        return
    for index in range(0, length, LANES):
        vector = zeros(np.float32, LANES)
        for tap in range(count):
            some = load_first(pointer(sources[tap], source_type) + index, length - index, LANES)
            vector = _add_tap(vector, some, weights[tap])
        store_first(target + index, convert(vector, target_type), length - index)


@inlined
def _pad(pixels: FloatPtr, job: JobRecord) -> None:
    """Write the pixels that taps reach before and after a line, whose own start at `pixels`."""
    width, channels = job.source_shape[_WIDTH], job.channels
    before = job.anchor[_WIDTH]
    padding = job.target_shape[_WIDTH] + job.taps[_WIDTH] - 1 - width
    for index in range(padding):
        x = index - before if index < before else index - before + width
        found = locate(x, width, job.border)
        for channel in range(channels):
            value = pixels[found * channels + channel] if found >= 0 else job.fill
            pixels[x * channels + channel] = value


@inlined
def _source_line(job: JobRecord, z: int, y: int) -> int:
    """The source's line for an output's z and y plus a tap's, or -1 if it is the fill value."""
    plane = locate(z - job.anchor[_DEPTH], job.source_shape[_DEPTH], job.border)
    line = locate(y - job.anchor[_HEIGHT], job.source_shape[_HEIGHT], job.border)
    return plane * job.source_shape[_HEIGHT] + line if min(plane, line) >= 0 else -1


@inlined
def _upcoming_line(job: JobRecord, source: Ptr, z: int, y: int) -> Ptr:
    """The source line that the next line of the output adds. It may lie outside the source."""
    plane = z + job.taps[_DEPTH] - 1 - job.anchor[_DEPTH]
    line = plane * job.source_shape[_HEIGHT] + y + job.taps[_HEIGHT] - job.anchor[_HEIGHT]
    return source + line * job.source_shape[_WIDTH] * job.channels


@pool_kernel(*_FIELDS)
def _separable(job: JobRecord, thread: Thread, variant: _Variant) -> int:
    # `weights` has each term's windows along the depth, the height and the width, end to end.
    # The border must not be a constant.
    depth_taps, height_taps, width_taps = job.taps[_DEPTH], job.taps[_HEIGHT], job.taps[_WIDTH]
    terms, channels = job.line_count, job.channels
    term_size = depth_taps + height_taps + width_taps
    length = job.source_shape[_WIDTH] * channels
    if length == 0:
        return 0
    source = pointer(job.source, variant.source)
    padded, free = take_scratch(thread.scratch, np.float32, terms * job.pitch)
    lines, free = take_scratch(free, np.int64, depth_taps * height_taps)
    line_weights, free = take_scratch(free, np.float32, depth_taps * height_taps)
    shifts, free = take_scratch(free, np.int64, terms * width_taps)
    shift_weights, free = take_scratch(free, np.float32, terms * width_taps)

    shift_count = 0
    for term in range(terms):
        width_window = pointer(job.weights, np.float32) + (term + 1) * term_size - width_taps
        for dx in range(width_taps):
            if width_window[dx] != 0:
                shifts[shift_count] = address(padded + term * job.pitch + dx * channels)
                shift_weights[shift_count] = width_window[dx]
                shift_count += 1

    for output_line in range(job.start, job.stop):
        z, y = divmod(output_line, job.target_shape[_HEIGHT])
        upcoming = _upcoming_line(job, source, z, y)
        for term in range(terms):
            depth_window = pointer(job.weights, np.float32) + term * term_size
            height_window = depth_window + depth_taps
            count = 0
            for dz in range(depth_taps):
                for dy in range(height_taps):
                    line_weights[count] = depth_window[dz] * height_window[dy]
                    if line_weights[count] != 0:
                        lines[count] = address(source + _source_line(job, z + dz, y + dy) * length)
                        count += 1
            pixels = padded + term * job.pitch + job.anchor[_WIDTH] * channels
            _weighted_sum(
                pixels, np.float32, length, lines, variant.source, line_weights, count, upcoming
            )
            _pad(pixels, job)
        target = pointer(job.target, variant.target) + output_line * length
        _weighted_sum(
            target, variant.target, length, shifts, np.float32, shift_weights, shift_count, upcoming
        )
    return 0


@inlined
def _copy_padded(padded: FloatPtr, source: Ptr, line: int, job: JobRecord) -> None:
    """Make a padded line of what `_source_line` gave."""
    length = job.source_shape[_WIDTH] * job.channels
    pixels = padded + job.anchor[_WIDTH] * job.channels
    # Whole vectors are stored, which `pitch` leaves room for.
    for index in range(0, length, LANES):
        if line < 0:
            store(pixels + index, zeros(np.float32, LANES) + job.fill)
        else:
            values = load_first(source + line * length + index, length - index, LANES)
            store(pixels + index, convert(values, np.float32))
    _pad(pixels, job)


@pool_kernel(*_FIELDS)
def _dense(job: JobRecord, thread: Thread, variant: _Variant) -> int:
    # `weights` has one for each tap, in C order. For each depth, the padded lines form a ring: the
    # next line of the output shares all of them but one, which takes the place of the oldest.
    depth_taps, height_taps, width_taps = job.taps[_DEPTH], job.taps[_HEIGHT], job.taps[_WIDTH]
    length = job.target_shape[_WIDTH] * job.channels
    if length == 0:
        return 0
    source = pointer(job.source, variant.source)
    padded, free = take_scratch(thread.scratch, np.float32, job.line_count * job.pitch)
    shifts, free = take_scratch(free, np.int64, job.line_count * width_taps)
    shift_weights, free = take_scratch(free, np.float32, job.line_count * width_taps)

    for output_line in range(job.start, job.stop):
        z, y = divmod(output_line, job.target_shape[_HEIGHT])
        upcoming = _upcoming_line(job, source, z, y)
        is_ring_empty = output_line == job.start or y == 0
        weights = pointer(job.weights, np.float32)
        count = 0
        for dz in range(depth_taps):
            for dy in range(height_taps):
                line = padded + (dz * height_taps + (y + dy) % height_taps) * job.pitch
                if is_ring_empty or dy == height_taps - 1:
                    _copy_padded(line, source, _source_line(job, z + dz, y + dy), job)
                for dx in range(width_taps):
                    if weights[dx] != 0:
                        shifts[count] = address(line + dx * job.channels)
                        shift_weights[count] = weights[dx]
                        count += 1
                weights += width_taps
        target = pointer(job.target, variant.target) + output_line * length
        _weighted_sum(
            target, variant.target, length, shifts, np.float32, shift_weights, count, upcoming
        )
    return 0


MAX_WINDOW = 1 << 14
MIDDLE = -1
"""As an anchor: the tap at half the filter's extent."""


@row_step
def _complete(job: Out[Annotated[Record, _dense.fields, 0]], scratch: Out[Ints]) -> int:
    """Check the anchor and the taps, and work out the rest of a job and the scratch that it takes.

    A `line_count` of 0 stands for that of a dense filter.
    """
    for axis in range(AXES):
        if job.anchor[axis] == MIDDLE:
            job.anchor[axis] = job.taps[axis] // 2
        if not 0 <= job.anchor[axis] < job.taps[axis] <= MAX_WINDOW:
            return 1
    outer_taps = job.taps[_DEPTH] * job.taps[_HEIGHT]
    if job.line_count == 0:
        job.line_count = outer_taps
    padded_length = (job.source_shape[_WIDTH] + job.taps[_WIDTH]) * job.channels
    job.pitch = align_up(padded_length, LANES) + LANES
    job.stop = job.target_shape[_DEPTH] * job.target_shape[_HEIGHT]
    # A listed tap has an address and a weight. Each of five areas may lose 64 bytes to alignment.
    listed_taps = outer_taps + job.line_count * job.taps[_WIDTH]
    scratch[0] = 4 * job.line_count * job.pitch + 12 * listed_taps + 5 * 64
    return 0


def on_three_axes(row: RowBuilder, values: Cells, missing: float) -> Cells:
    """One value for each filtered axis, padded in front with `missing` to three values."""
    return row.joined([row.constant([missing] * (AXES - len(values)), values.dtype), values])


def _run(
    row: RowBuilder,
    job: Job,
    source: Slot,
    target: Slot,
    weights: Cells | Slot,
    ndim: int,
) -> None:
    """Filter along the first `ndim` axes. The others are channels."""
    row.assign(job.field("source_shape"), on_three_axes(row, source.shape[:ndim], 1))
    row.assign(job.field("target_shape"), on_three_axes(row, target.shape[:ndim], 1))
    row.assign(job.field("channels"), as_cell(row, product(row, shape_of(source)[ndim:])))

    def complaint(at: Failure) -> str:
        taps, anchor = (at(job.field(name))[-ndim:] for name in ("taps", "anchor"))
        return misfit(taps, anchor, at(source.shape))

    scratch = row.cells()
    row.step(_complete, job, scratch, fails=complaint)
    row.run(
        job,
        _Variant(source.dtype, target.dtype),
        reads={"source": source, "weights": weights},
        writes={"target": target},
        scratch=scratch,
        nanoseconds=0.6,
        grain=_LINES_PER_PART,
    )


def misfit(taps: list[int], anchor: list[int], shape: list[int]) -> str:
    """What to say of a filter that cannot be applied."""
    return f"a filter of shape {taps} at anchor {anchor} does not fit a sample of shape {shape}"


def correlate_separable(
    row: RowBuilder,
    source: Slot,
    target: Slot,
    ndim: int,
    windows: Cells | Slot,
    taps: Cells,
    terms: int = 1,
) -> None:
    """Filter the first `ndim` axes about the middle tap. The border mirrors about the edge pixel.

    Args:
        windows: float32: for each term, a window for each of three axes, end to end.
        taps: The lengths of those three.
    """
    anchor = [MIDDLE] * AXES
    job = row.job(_separable, taps=taps, anchor=anchor, line_count=terms, border=REFLECT_101)
    _run(row, job, source, target, windows, ndim)


def correlate_dense(
    row: RowBuilder,
    source: Slot,
    target: Slot,
    weights: Cells | Slot,
    taps: Cells,
    *,
    anchor: Cells,
    border: int,
    fill: Cells,
) -> None:
    """Filter as many of the first axes as `taps` has.

    `target` has the source's shape; or, with an anchor of 0, only the positions where no tap lies
    outside the source.

    Args:
        weights: float32, of shape `taps`.
        anchor: For each axis, the tap that lies on the output's position, or `MIDDLE`.
        fill: A float32, for a constant `border`.
    """
    job = row.job(
        _dense,
        taps=on_three_axes(row, taps, 1),
        anchor=on_three_axes(row, anchor, 0),
        border=border,
        fill=fill,
    )
    _run(row, job, source, target, weights, len(taps))
