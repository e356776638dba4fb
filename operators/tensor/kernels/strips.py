"""Strips: `LANES` rows held transposed, so that each vector is one column of all of them.

A filter along the rows is then plain vector arithmetic, whatever its taps or its recurrence.
"""

from typing import Any

from dalilite._jit import LANES, Pointer, Value, fragment, inlined
from dalilite._jit.convert import convert, put
from dalilite._jit.machine import address, copy, prefetch
from dalilite._jit.vector import load, minimum, store, transpose


@fragment
def transpose_square(
    target: Pointer, source: Pointer, source_stride: Value, target_stride: Value
) -> None:
    """Transpose `LANES` rows of `LANES` elements."""
    columns = transpose([(source + source_stride * row).load(LANES) for row in range(LANES)])
    for index, column in enumerate(columns):
        (target + target_stride * index).store(column)


@fragment
def _write_square(
    target: Pointer, stride: Value, rows: Value, strip: Pointer, streams: int
) -> None:
    # From the last lane up, so that those past a short strip are overwritten by its last row.
    lines = transpose([(strip + index * LANES).load(LANES) for index in range(LANES)])
    for index in reversed(range(LANES)):
        row = target + minimum(rows - 1, index) * stride
        (row.stream if streams else row.store)(convert(lines[index], target.dtype))


@inlined
def write_rows(target: Any, stride: int, rows: int, strip: Any, count: int, streams: bool) -> None:
    """Write the first `rows` rows of a strip of `count` columns, converted to the target's type.

    With `streams`, which is only for float32, aligned rows are written past the caches.
    """
    if count < LANES:
        for row in range(rows):
            for column in range(count):
                put(target + row * stride + column, strip[column * LANES + row])
    elif streams and (address(target) // 4 | stride | count) % LANES == 0:
        for column in range(0, count, LANES):
            _write_square(target + column, stride, rows, strip + column * LANES, 1)
    else:
        for step in range(0, count, LANES):
            column = min(step, count - LANES)
            _write_square(target + column, stride, rows, strip + column * LANES, 0)


@inlined
def read_rows(strip: Any, source: Any, stride: int, rows: int, count: int) -> None:
    """Make a strip of `count` columns from `rows` rows. Its other lanes become 0."""
    if count < LANES or rows < LANES:
        for column in range(count):
            for row in range(LANES):
                strip[column * LANES + row] = source[row * stride + column] if row < rows else 0
    else:
        for step in range(0, count, LANES):
            column = min(step, count - LANES)
            transpose_square(strip + column * LANES, source + column, stride, LANES)


@inlined
def write_columns(target: Any, stride: int, strip: Any, count: int, lanes: int) -> None:
    """Write a strip as it is: the first `lanes` lanes of `count` vectors, `stride` apart."""
    for column in range(count):
        if lanes == LANES:
            # These are too many streams for the CPU to see coming.
            prefetch(target + column * stride + 2 * LANES)
            store(target + column * stride, load(strip + column * LANES, LANES))
        else:
            copy(target + column * stride, strip + column * LANES, lanes)
