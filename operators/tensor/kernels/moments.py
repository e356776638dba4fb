"""The kernel that reduces samples over any axes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import MAX_AXES, Batch
from dalilite._engine.batches.memory import address_of
from dalilite._engine.pool.kernel_call import KernelCall
from dalilite._engine.pool.work import KernelWork, SetUp
from dalilite._engine.stages.arguments import Option
from dalilite._engine.stages.context import OpContext
from dalilite._engine.stages.fusion import Staged
from dalilite._engine.stages.handover import resolve
from dalilite._jit import ADDRESS, Pointer, Value, fragment, kernel, pool_kernel
from dalilite._jit.batch_helpers import Ints, IntTable, batch_helper
from dalilite._jit.convert import convert
from dalilite._jit.machine import local, pointer
from dalilite._jit.values import constant
from dalilite._jit.vector import load, multiply_add, shuffle, store, where

MOMENTS, WHOLE_SUMS, EXTREMES = range(3)
"""What to measure: see `Measured`; the sum of integers, modulo 2**64; or both extremes."""

_WIDTH = 32
_ROWS_AT_ONCE = 256


@batch_helper
def _group(
    shapes: IntTable,
    groups: Ints,
    merged: IntTable,
    strides: IntTable,
    kept_strides: IntTable,
    totals: IntTable,
) -> int:
    """Fill in a `Grouping`, given each axis's group. Returns the number of results."""
    last, offset = merged.shape[1] - 1, 0
    for row in range(len(shapes)):
        for axis, group in enumerate(groups):
            merged[row, last - group] *= shapes[row, axis]
        size = kept = count = 1
        for axis in range(last, -1, -1):
            is_kept = (last - axis) % 2 == 0
            strides[row, axis], kept_strides[row, axis] = size, kept * is_kept
            size *= merged[row, axis]
            kept *= merged[row, axis] if is_kept else 1
            count *= 1 if is_kept else merged[row, axis]
        totals[0, row], totals[1, row], totals[2, row] = kept, count, offset
        offset += kept
    return offset


class Grouping:
    """Samples with neighbouring axes merged where both are reduced or both are kept.

    The last axis is a kept one and the one before it a reduced one, of extent 1 if need be.

    Attributes:
        shapes: The merged shapes, and `strides` their strides.
        kept_strides: Strides in the array of results; 0 on reduced axes.
        kept_sizes: The number of results for each sample, and `total` for all.
        counts: For each sample, the number of values that go into each result.
        offsets: Where each sample's results start.
    """

    def __init__(self, shapes: Array, reduced: Sequence[int]) -> None:
        # Counting from the last axis, even groups are kept.
        groups, group = np.empty(shapes.shape[1], np.int64), 0
        for axis in reversed(range(len(groups))):
            group = groups[axis] = group + ((axis in reduced) != group % 2)
        if group >= MAX_AXES:
            raise ValueError("expected fewer alternations of reduced and kept axes")
        tables = np.ones((3, len(shapes), max(group + 1, 2)), np.int64)
        totals = np.empty((3, len(shapes)), np.int64)
        self.shapes, self.strides, self.kept_strides = tables
        self.kept_sizes, self.counts, self.offsets = totals
        self.total = _group(shapes, groups, self.shapes, self.strides, self.kept_strides, totals)


class Measured(NamedTuple):
    """Two results for every kept position of every sample, end to end.

    For `MOMENTS` they are the sums of ``x - pivot`` and of its square. The pivot is one of the
    summed values: that keeps the variance accurate when the mean is large, and makes it exactly 0
    for a constant.
    """

    pivots: Array
    first: Array
    second: Array


def squares_around(gap: Any, sums: Any, squares: Any, count: Any) -> Any:
    """From `MOMENTS`, the sum of ``(x - pivot - gap)**2``. It takes numbers or arrays."""
    return np.maximum(squares - gap * (2 * sums - count * gap), 0.0)


class _Form(NamedTuple):
    source: np.dtype[Any]
    working: np.dtype[Any]
    kind: int


@fragment
def _start(source: Pointer, variant: _Form) -> tuple[Value, Value]:
    """A position's pivot, and the value that its results start from."""
    value, zero = convert(source.load(), variant.working), constant(0, variant.working)
    if variant.kind == MOMENTS:
        return where((value - value).equals(0), value, 0), zero
    return (value, value) if variant.kind == EXTREMES else (zero, zero)


@fragment
def _initial(pivot: Value, variant: _Form) -> Value:
    return pivot if variant.kind == EXTREMES else constant(0, pivot.dtype, pivot.lanes)


@fragment
def _merged(left: list[Value], right: list[Value], variant: _Form) -> tuple[Value, Value]:
    if variant.kind != EXTREMES:
        return left[0] + right[0], left[1] + right[1]
    smaller = where((right[0] < left[0]) | right[0].differs(right[0]), right[0], left[0])
    return smaller, where((right[1] > left[1]) | right[1].differs(right[1]), right[1], left[1])


@fragment
def _accumulate(source: Pointer, pivot: Value, results: list[Value], variant: _Form) -> Any:
    value = source.load(pivot.lanes)
    value = (
        value.astype(variant.working)
        if variant.kind == WHOLE_SUMS
        else convert(value, variant.working)
    )
    if variant.kind == MOMENTS:
        offset = value - pivot
        return results[0] + offset, multiply_add(offset, offset, results[1])
    return _merged(results, [value, value], variant)


@fragment
def _add_lanes(firsts: Pointer, seconds: Pointer, results: list[Value], variant: _Form) -> None:
    merged = _merged(
        [firsts.load(results[0].lanes), seconds.load(results[0].lanes)], results, variant
    )
    firsts.store(merged[0])
    seconds.store(merged[1])


@fragment
def _collapsed(results: list[Value], variant: _Form) -> list[Value]:
    """All lanes of both results merged into one."""
    while (half := (results[0].lanes or 1) // 2) > 0:
        halves = [[shuffle([one], range(at, at + half)) for one in results] for at in (0, half)]
        results = _merged(*halves, variant)
    return results


@kernel
def _add_block(source: Any, rows: int, kept: int, pivots: Any, stride: int, variant: Any) -> None:
    """Reduce the columns of a contiguous block of `rows` by `kept` values."""
    firsts, seconds = pivots + stride, pivots + 2 * stride
    # Narrow rows are folded into wide ones, whose column j belongs to result j % kept.
    fold = _WIDTH if kept < _WIDTH else 1
    width, tall = kept * fold, rows // fold
    whole = width - width % _WIDTH
    lanes, second_lanes = local(variant.working, _WIDTH), local(variant.working, _WIDTH)
    for top in range(0, tall, _ROWS_AT_ONCE):
        for left in range(0, whole, _WIDTH):
            result = first = left % kept
            for lane in range(_WIDTH):
                store(lanes + lane, load(pivots + result, 1))
                result = result + 1 if result + 1 < kept else 0
            pivot = load(lanes, _WIDTH)
            results = _initial(pivot, variant), _initial(pivot, variant)
            for row in range(top, min(top + _ROWS_AT_ONCE, tall)):
                results = _accumulate(source + row * width + left, pivot, results, variant)
            if kept == 1:
                _add_lanes(firsts, seconds, _collapsed(results, variant), variant)
            elif fold == 1:
                _add_lanes(firsts + left, seconds + left, results, variant)
            else:
                store(lanes, results[0])
                store(second_lanes, results[1])
                for lane in range(_WIDTH):
                    pair = load(lanes + lane, 1), load(second_lanes + lane, 1)
                    _add_lanes(firsts + first, seconds + first, pair, variant)
                    first = first + 1 if first + 1 < kept else 0
    for column in range(0 if fold > 1 else whole, kept):
        single = load(pivots + column, 1)
        pair = _initial(single, variant), _initial(single, variant)
        for row in range(tall * fold if fold > 1 else 0, rows):
            pair = _accumulate(source + row * kept + column, single, pair, variant)
        _add_lanes(firsts + column, seconds + column, pair, variant)


@pool_kernel(
    source=ADDRESS,
    pivots=ADDRESS,
    stride="i8",
    ndim="i8",
    shape=("i8", MAX_AXES),
    kept_strides=("i8", MAX_AXES),
)
def _measure(job: Any, thread: Any, variant: _Form) -> int:
    # The first results, and then the second, lie `stride` values after the pivots.
    rows, kept = job.shape[job.ndim - 2], job.shape[job.ndim - 1]
    blocks = 1 if rows and kept else 0
    for axis in range(job.ndim - 2):
        blocks *= job.shape[axis]
    for block in range(blocks):
        source = pointer(resolve(job.source, thread), variant.source) + block * rows * kept
        pivots, rest, is_first = pointer(job.pivots, variant.working), block, True
        for axis in range(job.ndim - 3, -1, -1):
            index = rest % job.shape[axis]
            rest //= job.shape[axis]
            pivots += index * job.kept_strides[axis]
            is_first &= index == 0 or job.kept_strides[axis] > 0
        if is_first:
            for column in range(kept):
                pivot, start = _start(source + column, variant)
                store(pivots + column, pivot)
                store(pivots + job.stride + column, start)
                store(pivots + 2 * job.stride + column, start)
        _add_block(source, rows, kept, pivots, job.stride, variant)
    return 0


def measuring(data: Batch | Staged, grouping: Grouping, kind: int) -> tuple[KernelCall, Array]:
    """The call that reduces each sample, and where it will put the three rows of `Measured`."""
    exact = np.dtype(np.float32) if data.dtype == np.float16 else data.dtype
    extremes = np.dtype(np.uint8) if data.dtype == np.bool_ else exact
    working = np.dtype({MOMENTS: np.float64, WHOLE_SUMS: np.int64, EXTREMES: extremes}[kind])
    results = np.zeros((3, grouping.total), working)
    jobs = _measure.jobs(
        len(data),
        source=data.addresses,
        pivots=address_of(results) + working.itemsize * grouping.offsets,
        stride=grouping.total,
        ndim=grouping.shapes.shape[1],
        shape=grouping.shapes,
        kept_strides=grouping.kept_strides,
    )
    return KernelCall(
        _measure, jobs, _Form(data.dtype, working, kind), holds=(data, results)
    ), results


def measure(data: Batch, grouping: Grouping, kind: int) -> SetUp[Measured]:
    """Reduce each sample."""
    call, results = measuring(data, grouping, kind)
    yield KernelWork(call, cost=data.sizes, nanoseconds=0.1 * data.total)
    return Measured(*(results.astype(data.dtype) if kind == EXTREMES else results))


def per_position(
    context: OpContext, name: str, value: Option, shapes: Array, counts: Array
) -> Array:
    """A statistic from the user, with a value for each kept position of each sample.

    It is one number, or has the `shapes` of the results, with or without their axes of extent 1.
    """
    if not isinstance(value, Batch):
        return np.full(counts.sum(), value, np.float64)
    if (value.sizes == 1).all():
        return value.flat().astype(np.float64).repeat(counts)
    fits = value.sizes == counts
    if value.ndim == shapes.shape[1]:
        fits &= (value.shapes == shapes).all(axis=1)
    elif fits.all():
        fits &= np.array_equal(value.shapes[value.shapes != 1], shapes[shapes != 1])
    context.require(
        fits,
        lambda row: (
            f"expected a single {name}, or one of shape {tuple(shapes[row].tolist())}, "
            f"got shape {tuple(value.shapes[row].tolist())}"
        ),
    )
    return value.flat().astype(np.float64)
