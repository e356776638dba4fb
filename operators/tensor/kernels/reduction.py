"""The kernel that reduces a sample over any axes."""

from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.batches.batch import MAX_AXES
from dalilite._jit import (
    ADDRESS,
    JobRecord,
    Pointer,
    Ptr,
    Thread,
    Value,
    Variant,
    fragment,
    kernel,
    pool_kernel,
)
from dalilite._jit.convert import convert
from dalilite._jit.machine import clear, local, pointer
from dalilite._jit.values import constant
from dalilite._jit.vector import load, multiply_add, shuffle, store, where

MOMENTS, WHOLE_SUMS, EXTREMES = range(3)
"""What to measure. Each kind has a *pair* of results for each position that is kept:

* `MOMENTS`: the float64 sums of ``x - pivot`` and of its square. The pivot is the first of the
  summed values, if that is finite. That keeps the variance accurate when the mean is large, and
  makes it exactly 0 for a constant.
* `WHOLE_SUMS`: the int64 sum of integers, modulo 2**64, twice.
* `EXTREMES`: the smallest and the largest value, or NaN if there is one.
"""

_WIDTH = 32
"""The columns that are reduced at once, as one vector."""

_ROWS_AT_ONCE = 256
"""The rows whose results stay in registers. They must fit the cache, and `Reduction.partial`."""

Pair = list[Value]


class Reduction(NamedTuple):
    """What `reduce_sample` is compiled for: the sample's type, and the kind of results."""

    source: np.dtype[Any]
    kind: int

    @property
    def working(self) -> np.dtype[Any]:
        """The type of the pivots and of the results."""
        if self.kind != EXTREMES:
            return np.dtype(np.float64 if self.kind == MOMENTS else np.int64)
        if self.source == np.float16:
            return np.dtype(np.float32)
        return np.dtype(np.uint8) if self.source == np.bool_ else self.source

    @property
    def partial(self) -> np.dtype[Any]:
        """The type in which `_ROWS_AT_ONCE` values are reduced. int32 is faster, where exact."""
        widest = {MOMENTS: 1, WHOLE_SUMS: 2, EXTREMES: 0}[self.kind]
        fits_int32 = self.source.kind != "f" and self.source.itemsize <= widest
        return np.dtype(np.int32) if fits_int32 else self.working


@fragment
def _pivot(source: Pointer, variant: Reduction) -> Value:
    """A position's pivot, given its first value. For `EXTREMES` it is that value itself."""
    value = convert(source.load(), variant.working)
    if variant.kind == MOMENTS:
        is_finite = (value - value).equals(0)
        return where(is_finite, value, 0)
    return value if variant.kind == EXTREMES else constant(0, variant.working)


@fragment
def _neutral(pivot: Value, variant: Reduction) -> Value:
    """What results start from, in the type of `pivot`: merging with it changes nothing."""
    return pivot if variant.kind == EXTREMES else constant(0, pivot.dtype, pivot.lanes)


@fragment
def _as_partial(pivots: Value, variant: Reduction) -> Value:
    return pivots.astype(variant.partial)


@fragment
def _as_working(pair: Pair, variant: Reduction) -> Pair:
    return [result.astype(variant.working) for result in pair]


def _merged(left: Pair, right: Pair, variant: Reduction) -> Pair:
    """The results of two sets of values as those of their union, lane by lane."""
    if variant.kind != EXTREMES:
        return [left[0] + right[0], left[1] + right[1]]
    smallest = where((right[0] < left[0]) | right[0].differs(right[0]), right[0], left[0])
    largest = where((right[1] > left[1]) | right[1].differs(right[1]), right[1], left[1])
    return [smallest, largest]


@fragment
def _accumulate(source: Pointer, pivots: Value, pair: Pair, variant: Reduction) -> Pair:
    """The results after one more value for each lane of `pivots`, and in its type."""
    loaded = source.load(pivots.lanes)
    if variant.kind == WHOLE_SUMS:
        value = loaded.astype(pivots.dtype)  # A uint64 must wrap around, and not saturate.
    else:
        value = convert(loaded, pivots.dtype)
    if variant.kind != MOMENTS:
        return _merged(pair, [value, value], variant)
    offset = value - pivots
    if offset.dtype.kind == "f":
        return [pair[0] + offset, multiply_add(offset, offset, pair[1])]
    return [pair[0] + offset, pair[1] + offset * offset]


@fragment
def _merge_into(firsts: Pointer, seconds: Pointer, pair: Pair, variant: Reduction) -> None:
    """Merge each lane of a pair into consecutive results in memory."""
    lanes = pair[0].lanes
    merged = _merged([firsts.load(lanes), seconds.load(lanes)], pair, variant)
    firsts.store(merged[0])
    seconds.store(merged[1])


@fragment
def _collapsed(pair: Pair, variant: Reduction) -> Pair:
    """All lanes merged into one, by halves."""
    while (half := (pair[0].lanes or 1) // 2) > 0:
        lower = [shuffle([result], range(half)) for result in pair]
        upper = [shuffle([result], range(half, 2 * half)) for result in pair]
        pair = _merged(lower, upper, variant)
    return pair


@kernel
def _reduce_columns(
    source: Ptr,
    rows: int,
    columns: int,
    pivots: Ptr,
    firsts: Ptr,
    seconds: Ptr,
    variant: Variant,
) -> None:
    """Reduce each column of a contiguous matrix, and merge that into the column's results.

    Vectors run along the rows. If those are shorter than a vector, as the pixels of an image are,
    each `_WIDTH` of them count as one *wide row*, whose element j is of column ``j % columns``.
    """
    fold = _WIDTH if columns < _WIDTH else 1
    wide_columns = columns * fold
    wide_rows = rows // fold
    vector_columns = wide_columns - wide_columns % _WIDTH
    lanes = local(variant.working, _WIDTH)
    second_lanes = local(variant.working, _WIDTH)
    for top in range(0, wide_rows, _ROWS_AT_ONCE):
        for left in range(0, vector_columns, _WIDTH):
            column = left % columns
            for lane in range(_WIDTH):
                store(lanes + lane, load(pivots + column, 1))
                column = column + 1 if column + 1 < columns else 0
            lane_pivots = _as_partial(load(lanes, _WIDTH), variant)

            partial = _neutral(lane_pivots, variant), _neutral(lane_pivots, variant)
            for row in range(top, min(top + _ROWS_AT_ONCE, wide_rows)):
                partial = _accumulate(
                    source + row * wide_columns + left, lane_pivots, partial, variant
                )
            pair = _as_working(partial, variant)

            if columns == 1:
                _merge_into(firsts, seconds, _collapsed(pair, variant), variant)
            elif fold == 1:
                _merge_into(firsts + left, seconds + left, pair, variant)
            else:
                store(lanes, pair[0])
                store(second_lanes, pair[1])
                column = left % columns
                for lane in range(_WIDTH):
                    single = load(lanes + lane, 1), load(second_lanes + lane, 1)
                    _merge_into(firsts + column, seconds + column, single, variant)
                    column = column + 1 if column + 1 < columns else 0

    # What the vectors left: the rows after the last wide row, or else the last few columns.
    first_row = wide_rows * fold if fold > 1 else 0
    first_column = 0 if fold > 1 else vector_columns
    for column in range(first_column, columns):
        pivot = load(pivots + column, 1)
        single = _neutral(pivot, variant), _neutral(pivot, variant)
        for row in range(first_row, rows):
            single = _accumulate(source + row * columns + column, pivot, single, variant)
        _merge_into(firsts + column, seconds + column, single, variant)


@pool_kernel(
    start="i8",
    stop="i8",
    source=ADDRESS,
    pivots=ADDRESS,
    firsts=ADDRESS,
    seconds=ADDRESS,
    ndim="i8",
    shape=("i8", MAX_AXES),
)
def reduce_sample(job: JobRecord, thread: Thread, variant: Reduction) -> int:
    """Reduce the items from `start` to `stop` of a sample's first axis, each by itself.

    An item has `shape`, of an even `ndim`. Its even axes are reduced and its odd ones kept, so it
    is a stack of matrices whose columns are reduced. Where there are no values, results are 0.
    """
    ndim = job.ndim
    rows = job.shape[ndim - 2]
    columns = job.shape[ndim - 1]
    matrices = 1
    result_count = columns
    for axis in range(ndim - 2):
        matrices *= job.shape[axis]
        if axis % 2:
            result_count *= job.shape[axis]

    for item in range(job.start, job.stop):
        pivots = pointer(job.pivots, variant.working) + item * result_count
        firsts = pointer(job.firsts, variant.working) + item * result_count
        seconds = pointer(job.seconds, variant.working) + item * result_count
        if matrices * rows * columns == 0:
            clear(pivots, result_count)
            clear(firsts, result_count)
            clear(seconds, result_count)
            continue
        for matrix in range(matrices):
            # The matrix's indices on the kept axes tell where its results are. It is the first
            # one for those results if its indices on the reduced axes are all 0.
            offset = 0
            stride = columns
            is_first = True
            rest = matrix
            for axis in range(ndim - 3, -1, -1):
                index = rest % job.shape[axis]
                rest //= job.shape[axis]
                if axis % 2:
                    offset += index * stride
                    stride *= job.shape[axis]
                elif index:
                    is_first = False

            first_element = (item * matrices + matrix) * rows * columns
            source = pointer(job.source, variant.source) + first_element
            if is_first:
                for column in range(columns):
                    pivot = _pivot(source + column, variant)
                    store(pivots + offset + column, pivot)
                    store(firsts + offset + column, _neutral(pivot, variant))
                    store(seconds + offset + column, _neutral(pivot, variant))
            _reduce_columns(
                source, rows, columns, pivots + offset, firsts + offset, seconds + offset, variant
            )
    return 0
