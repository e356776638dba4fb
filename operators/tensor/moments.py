"""Sums and sums of squares over any axes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dalilite.batch import MAX_AXES, Array, Batch, strides_of
from dalilite.jit import Pointer, Value, entry, fragment, kernel
from dalilite.jit.convert import convert
from dalilite.jit.machine import local, pointer
from dalilite.jit.vector import load, multiply_add, store, zeros
from dalilite.memory import address_of
from dalilite.work import Call, Steps, Table

_WIDTH = 32
_ROWS_AT_ONCE = 128


class Grouping(NamedTuple):
    """Samples with neighbouring axes merged where both are reduced or both are kept.

    The last axis is a kept one and the one before it a reduced one, of extent 1 if need be.

    Attributes:
        kept_strides: Strides in the array of results; 0 on reduced axes.
        kept_sizes: The number of results for each sample.
    """

    shapes: Array
    kept_strides: Array
    kept_sizes: Array

    @classmethod
    def of(cls, shapes: Array, reduced: Sequence[int]) -> "Grouping":
        """Group the axes of `shapes`."""
        # Even places are kept, counting from the last axis.
        groups = [np.ones(len(shapes), np.int64)]
        for axis in reversed(range(shapes.shape[1])):
            if (axis in reduced) == (len(groups) % 2 == 0):
                groups[-1] = groups[-1] * shapes[:, axis]
            else:
                groups.append(shapes[:, axis])
        if len(groups) > MAX_AXES:
            raise ValueError("expected fewer alternations of reduced and kept axes")
        groups += [np.ones_like(groups[0])] * (len(groups) == 1)
        merged = np.stack(groups[::-1], axis=1)
        is_kept = np.arange(len(groups))[::-1] % 2 == 0
        kept = np.where(is_kept, merged, 1)
        return cls(merged, strides_of(kept) * is_kept, kept.prod(axis=1))


class Moments(NamedTuple):
    """For every kept position of every sample, end to end: sums of ``x - pivot`` and its square.

    The pivot is one of the summed values. That keeps the variance accurate when the mean is
    large, and makes it exactly 0 for a constant.
    """

    pivots: Array
    sums: Array
    squares: Array


class _Form(NamedTuple):
    source: np.dtype[Any]


@fragment
def _accumulate(source: Pointer, pivot: Value, sums: Value, squares: Value) -> tuple[Value, Value]:
    offset = convert(source.load(sums.lanes), np.float64) - pivot
    return sums + offset, multiply_add(offset, offset, squares)


@kernel
def _add_block(source: Any, rows: int, kept: int, pivots: Any, sums: Any, squares: Any) -> None:
    """Add up the columns of a contiguous block of `rows` by `kept` values."""
    # Narrow rows are folded into wide ones, whose column j belongs to result j % kept.
    fold = _WIDTH if kept < _WIDTH else 1
    width, tall = kept * fold, rows // fold
    whole = width - width % _WIDTH
    lanes, square_lanes = local(np.float64, _WIDTH), local(np.float64, _WIDTH)
    for top in range(0, tall, _ROWS_AT_ONCE):
        for left in range(0, whole, _WIDTH):
            result = first = left % kept
            for lane in range(_WIDTH):
                lanes[lane] = pivots[result]
                result = result + 1 if result + 1 < kept else 0
            pivot = load(lanes, _WIDTH)
            total = square = zeros(np.float64, _WIDTH)
            for row in range(top, min(top + _ROWS_AT_ONCE, tall)):
                total, square = _accumulate(source + row * width + left, pivot, total, square)
            store(lanes, total)
            store(square_lanes, square)
            result = first
            for lane in range(_WIDTH):
                sums[result] += lanes[lane]
                squares[result] += square_lanes[lane]
                result = result + 1 if result + 1 < kept else 0
    for row in range(tall * fold if fold > 1 else 0, rows):
        for column in range(0 if fold > 1 else whole, kept):
            at = source + row * kept + column
            sums[column], squares[column] = _accumulate(
                at, pivots[column], sums[column], squares[column]
            )


@entry(
    source="i8",
    pivots="i8",
    stride="i8",
    ndim="i8",
    shape=("i8", MAX_AXES),
    kept_strides=("i8", MAX_AXES),
)
def _measure(job: Any, worker: Any, form: _Form) -> int:
    # The sums, and then the squares, lie `stride` values after the pivots, and start at zero.
    rows, kept = job.shape[job.ndim - 2], job.shape[job.ndim - 1]
    blocks = 1 if rows and kept else 0
    for axis in range(job.ndim - 2):
        blocks *= job.shape[axis]
    for block in range(blocks):
        source = pointer(job.source, form.source) + block * rows * kept
        pivots, rest, is_first = pointer(job.pivots, np.float64), block, True
        for axis in range(job.ndim - 3, -1, -1):
            index = rest % job.shape[axis]
            rest //= job.shape[axis]
            pivots += index * job.kept_strides[axis]
            is_first &= index == 0 or job.kept_strides[axis] > 0
        if is_first:
            for column in range(kept):
                store(pivots + column, convert(load(source + column, 1), np.float64))
        _add_block(source, rows, kept, pivots, pivots + job.stride, pivots + 2 * job.stride)
    return 0


def moments(data: Batch, grouping: Grouping) -> Steps[Moments]:
    """Measure each sample, in float64."""
    counts = grouping.kept_sizes
    results = np.zeros((3, counts.sum()))
    jobs = _measure.jobs(
        len(data),
        source=data.addresses,
        pivots=address_of(results) + 8 * (counts.cumsum() - counts),
        stride=results.shape[1],
        ndim=grouping.shapes.shape[1],
        shape=grouping.shapes,
        kept_strides=grouping.kept_strides,
    )
    yield Table(
        Call(_measure, jobs, _Form(data.dtype)), cost=data.sizes, nanoseconds=0.1 * data.total
    )
    return Moments(*results)
