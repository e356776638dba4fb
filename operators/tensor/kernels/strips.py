"""Strips: `LANES` rows of a matrix held transposed, so that each vector is one of their columns.

Element ``(row, column)`` is at ``column * LANES + row``. Strides count elements. A filter along the
rows is then plain vector arithmetic, whatever its taps or its recurrence.
"""

from dalilite._jit import LANES, FloatPtr, Pointer, Ptr, Value, fragment, inlined
from dalilite._jit.convert import convert, put
from dalilite._jit.machine import CACHE_LINE, copy, prefetch
from dalilite._jit.vector import load, minimum, store, transpose

LINE_FLOATS = CACHE_LINE // 4
"""The float32 values in a cache line."""


@fragment
def transpose_square(
    target: Pointer, source: Pointer, source_stride: Value, target_stride: Value
) -> None:
    """Transpose `LANES` rows of `LANES` elements."""
    columns = transpose([(source + source_stride * row).load(LANES) for row in range(LANES)])
    for index, column in enumerate(columns):
        (target + target_stride * index).store(column)


@fragment
def _write_squares(
    target: Pointer, stride: Value, rows: Value, strip: Pointer, width: int, streams: int
) -> None:
    """Write `width` columns of a strip, whole squares, as its first `rows` rows, `stride` apart."""
    columns = [(strip + index * LANES).load(LANES) for index in range(width)]
    squares = [transpose(columns[left : left + LANES]) for left in range(0, width, LANES)]
    # To need no branch, the lanes past `rows` go to the last real row. They are written first,
    # so that the row's own lane then overwrites them.
    for index in reversed(range(LANES)):
        row = target + minimum(rows - 1, index) * stride
        for square in squares:
            piece = convert(square[index], target.dtype)
            if streams:
                row.stream(piece)
            else:
                row.store(piece)
            row += LANES


@inlined
def write_rows(target: Ptr, stride: int, rows: int, strip: FloatPtr, count: int) -> None:
    """Write the first `rows` rows of a strip of `count` columns, converted to the target's type."""
    if count < LANES:
        for row in range(rows):
            for column in range(count):
                put(target + row * stride + column, strip[column * LANES + row])
    else:
        for left in range(0, count, LANES):
            column = min(left, count - LANES)  # The last square overlaps the one before it.
            _write_squares(target + column, stride, rows, strip + column * LANES, LANES, 0)


@inlined
def stream_rows(target: FloatPtr, stride: int, rows: int, strip: FloatPtr, count: int) -> None:
    """As `write_rows`, but past the caches. Each row must consist of whole, aligned cache lines.

    A line is written at one go, since a CPU sends a line that is half written to memory as it is.
    """
    for column in range(0, count, LINE_FLOATS):
        _write_squares(target + column, stride, rows, strip + column * LANES, LINE_FLOATS, 1)


@inlined
def read_rows(strip: Ptr, source: Ptr, stride: int, rows: int, count: int) -> None:
    """Make a strip of `count` columns from `rows` rows. Its other lanes become 0."""
    if count < LANES or rows < LANES:
        for column in range(count):
            for row in range(LANES):
                strip[column * LANES + row] = source[row * stride + column] if row < rows else 0
    else:
        for left in range(0, count, LANES):
            column = min(left, count - LANES)  # The last square overlaps the one before it.
            transpose_square(strip + column * LANES, source + column, stride, LANES)


@inlined
def write_columns(target: Ptr, stride: int, strip: Ptr, count: int, lanes: int) -> None:
    """Write a strip as it is: the first `lanes` lanes of `count` vectors, `stride` apart."""
    for column in range(count):
        if lanes == LANES:
            # Each column goes to another row of the target: more than the CPU's prefetcher tracks.
            prefetch(target + column * stride + 2 * LANES)
            store(target + column * stride, load(strip + column * LANES, LANES))
        else:
            copy(target + column * stride, strip + column * LANES, lanes)
