"""Multiplying one axis by a banded matrix, whose rows are each one run of weights.

Mel filter banks, cosine transforms and polyphase filters are such matrices. The product is taken on
a strip of `LANES` signals at once, each in its own lane (see `tensor.kernels.strips`).
"""

from collections.abc import Callable
from typing import Annotated, NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.rows.builder import RowBuilder
from dalilite._engine.rows.values import Slot
from dalilite._jit import (
    ADDRESS,
    LANES,
    Address,
    FloatPtr,
    JobRecord,
    Pointer,
    Record,
    Thread,
    Value,
    ceil_div,
    fragment,
    inlined,
    kernel,
    pool_kernel,
)
from dalilite._jit.batch_helpers import Ints
from dalilite._jit.machine import clear, copy, pointer, take_scratch
from dalilite._jit.row_steps import Out, row_step
from dalilite._jit.vector import multiply_add, store, zeros

from ..tensor.kernels.strips import read_rows, write_columns, write_rows
from .tables import table_for

_MAX_WEIGHTS = 1 << 26
_STRIPS_IN_A_PART = 32


def require_small(rows: int, columns: int) -> None:
    """Raise before an absurd matrix is made."""
    if rows * columns > _MAX_WEIGHTS:
        raise ValueError(f"expected a matrix of at most 2**26 weights, got {rows} by {columns}")


def banded(matrix: Array) -> Array:
    """A matrix as int32 words, without the zeros at both ends of each row.

    Each row has its first column, its number of weights, and then those weights as float32.
    """
    parts = [np.empty(0, np.int32)]
    for weights in matrix.astype(np.float32):
        used = np.flatnonzero(weights)
        first, stop = (used[0], used[-1] + 1) if len(used) else (0, 0)
        parts.append(np.array([first, stop - first], np.int32))
        parts.append(weights[first:stop].view(np.int32))
    return np.concatenate(parts)


@fragment
def _add_product(total: Value, column: Pointer, weight: Pointer) -> Value:
    return multiply_add(column.load(LANES), weight.view(np.float32).load(), total)


@kernel
def multiply_strip(product: FloatPtr, strip: FloatPtr, matrix: Address, rows: int) -> None:
    """Multiply each lane of `strip` by a `banded` matrix of `rows` rows."""
    words = pointer(matrix, np.int32)
    for row in range(rows):
        columns = strip + words[0] * LANES
        count = words[1]
        weights = words + 2
        # With two sums, a multiply-add does not wait for the one just before it.
        even = odd = zeros(np.float32, LANES)
        for index in range(0, count - 1, 2):
            even = _add_product(even, columns + index * LANES, weights + index)
            odd = _add_product(odd, columns + (index + 1) * LANES, weights + index + 1)
        if count % 2:
            even = _add_product(even, columns + (count - 1) * LANES, weights + count - 1)
        store(product + row * LANES, even + odd)
        words = weights + count


@inlined
def strip_at(start: int, total: int) -> tuple[int, int]:
    """The first signal and the number of lanes of the strip at `start`, of `total` signals.

    The last strip moves back so that it is full, and repeats some work of the one before it.
    """
    return max(min(start, total - LANES), 0), min(LANES, total)


@pool_kernel(
    source=ADDRESS,
    target=ADDRESS,
    matrix="i8",
    rows="i8",
    outer="i8",
    columns="i8",
    inner="i8",
    start="i8",
    stop="i8",
)
def _multiply(job: JobRecord, thread: Thread, variant: None) -> int:
    """Turn shape (outer, columns, inner) into (outer, rows, inner), strips `start` to `stop`."""
    source = pointer(job.source, np.float32)
    target = pointer(job.target, np.float32)
    rows, columns, inner = job.rows, job.columns, job.inner
    strip, free = take_scratch(thread.scratch, np.float32, columns * LANES)
    product, free = take_scratch(free, np.float32, rows * LANES)
    clear(strip, columns * LANES)
    for number in range(job.start, job.stop):
        if inner == 1:
            # The lanes run along the outer axis, so the strip is transposed in and out.
            top, lanes = strip_at(number * LANES, job.outer)
            read_rows(strip, source + top * columns, columns, lanes, columns)
            multiply_strip(product, strip, job.matrix, rows)
            write_rows(target + top * rows, rows, lanes, product, rows)
            continue
        plane, strip_in_plane = divmod(number, ceil_div(inner, LANES))
        left, lanes = strip_at(strip_in_plane * LANES, inner)
        for column in range(columns):
            values = source + (plane * columns + column) * inner + left
            if lanes == LANES:  # A constant count makes this one vector move.
                copy(strip + column * LANES, values, LANES)
            else:
                copy(strip + column * LANES, values, lanes)
        multiply_strip(product, strip, job.matrix, rows)
        write_columns(target + plane * rows * inner + left, inner, product, rows, lanes)
    return 0


class Matrices(NamedTuple):
    """A `banded` matrix for each number of columns.

    Attributes:
        make: Makes one, or raises ValueError.
        rows: How many rows each has.
        is_truncated: Whether one with fewer columns than that is square instead.
    """

    make: Callable[[int], Array]
    rows: int
    is_truncated: bool = False


@row_step
def _plan_product(
    shape: Ints,
    axis: int,
    rows: int,
    is_truncated: bool,
    new_extent: Out[Ints],
    job: Out[Annotated[Record, _multiply.fields, 0]],
    scratch: Out[Ints],
) -> int:
    job.columns = shape[axis]
    job.rows = new_extent[0] = min(rows, job.columns) if is_truncated else rows
    job.outer = job.inner = 1
    for other in range(len(shape)):
        if other < axis:
            job.outer *= shape[other]
        elif other > axis:
            job.inner *= shape[other]
    if job.inner == 1:
        job.stop = ceil_div(job.outer, LANES)
    else:
        job.stop = job.outer * ceil_div(job.inner, LANES)
    scratch[0] = 4 * LANES * (job.rows + job.columns) + 128
    return 0


def multiply(row: RowBuilder, data: Slot, axis: int, matrices: Matrices) -> Slot:
    """Multiply `axis` of a float32 sample by the matrix for its length."""
    if data.dtype != np.float32:
        raise TypeError(f"expected float32, got {data.dtype}; use fn.cast first")
    columns = data.extents[axis]
    extents = list(data.extents)
    if matrices.is_truncated:
        extents[axis] = columns and min(columns, matrices.rows)
    else:
        extents[axis] = matrices.rows
    key = data.shape[axis] if columns is None else row.constant(columns)
    matrix = table_for(row, key, matrices.make)

    shape, job, scratch = row.copy_of(data.shape), row.job(_multiply), row.cells()
    size_rule = matrices.rows, matrices.is_truncated
    row.step(_plan_product, data.shape, axis, *size_rule, shape[axis], job, scratch)
    row.assign(job.field("matrix"), matrix)
    output = row.sample(np.float32, tuple(extents), data.layout, shape)
    row.run(
        job,
        reads={"source": data},
        writes={"target": output},
        scratch=scratch,
        nanoseconds=0.5,
        per=row.size(data),
        grain=_STRIPS_IN_A_PART,
    )
    return output
