"""`fn.reductions`."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.batches.enums import DALIDataType, to_dali_type
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.pool.work import SetUp
from dalilite._engine.stages.arguments import exclusive, find_axes, output_dtype
from dalilite._engine.stages.context import OpContext

from .cast import cast_batch
from .kernels.moments import (
    EXTREMES,
    MOMENTS,
    WHOLE_SUMS,
    Grouping,
    measure,
    per_position,
    squares_around,
)

_reduction = operator(family="fn.reductions")


class _Over(NamedTuple):
    """What to reduce.

    Args:
        axes: The axes to reduce: by default all, and none for an empty list.
        axis_names: The same, as letters of the layout.
        keep_dims: Whether reduced axes stay, with extent 1.
    """

    axes: Sequence[int] | None = None
    axis_names: str | None = None
    keep_dims: bool = False


class _Job(NamedTuple):
    """What a reduction works on. `counts` has the number of values behind each result."""

    context: OpContext
    data: Batch
    grouping: Grouping
    counts: Array
    kept_shapes: Array


def _record(
    how: Callable[..., SetUp[Array]], over: _Over, *inputs: DataNode, **options: Any
) -> DataNode:
    exclusive(axes=over.axes, axis_names=over.axis_names)
    dtype = options.pop("dtype", None)
    return node(_set_up, *inputs, how=how, over=over, dtype=dtype, options=options)


def _set_up(
    context: OpContext,
    data: Batch,
    *others: Batch,
    how: Callable[..., SetUp[Array]],
    over: _Over,
    dtype: DALIDataType | None,
    options: dict[str, Any],
) -> SetUp[Batch]:
    reduced = find_axes(data, () if over.axis_names == "" else over.axes, over.axis_names)
    reduced = list(range(data.ndim)) if reduced is None else reduced
    grouping, kept_shapes = Grouping(data.shapes, reduced), data.shapes.copy()
    kept_shapes[:, reduced] = 1
    job = _Job(context, data, grouping, grouping.counts.repeat(grouping.kept_sizes), kept_shapes)
    results = yield from how(job, *others, **options)

    kept = [axis for axis in range(data.ndim) if over.keep_dims or axis not in reduced]
    layout = data.layout and "".join(data.layout[axis] for axis in kept)
    inexact = results.dtype == np.float64 and data.dtype != np.float64
    target = output_dtype(dtype, np.float32 if inexact else results.dtype)
    # A sum of integers wraps around in a narrower type. A float is rounded, and saturates.
    stored = results.dtype if results.dtype.kind == "f" and target.kind != "f" else target
    output = context.allocate(kept_shapes.take(kept, axis=1), stored, layout)
    with np.errstate(over="ignore"):
        output.flat()[:] = results
    return (yield from cast_batch(context, output, dtype=to_dali_type(target)))


def _sum(job: _Job) -> SetUp[Array]:
    if job.data.dtype.kind == "f":
        measured = yield from measure(job.data, job.grouping, MOMENTS)
        return measured.first + job.counts * measured.pivots
    measured = yield from measure(job.data, job.grouping, WHOLE_SUMS)
    return measured.first.view(np.uint64 if job.data.dtype.kind == "u" else np.int64)


def _extreme(job: _Job, *, largest: bool) -> SetUp[Array]:
    if not job.counts.all():
        raise ValueError("an empty sample has no smallest or largest value")
    measured = yield from measure(job.data, job.grouping, EXTREMES)
    return measured.second if largest else measured.first


def _mean(job: _Job) -> SetUp[Array]:
    measured = yield from measure(job.data, job.grouping, MOMENTS)
    with np.errstate(invalid="ignore"):
        return measured.pivots + measured.first / job.counts


def _spread(job: _Job, centre: Batch | None = None, *, ddof: int = 0, root: bool) -> SetUp[Array]:
    kept = job.grouping.kept_sizes
    means = (
        0.0 if centre is None else per_position(job.context, "mean", centre, job.kept_shapes, kept)
    )
    measured = yield from measure(job.data, job.grouping, MOMENTS)
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        spread = squares_around(means - measured.pivots, *measured[1:], job.counts)
        spread = np.where(np.isinf(measured.second), np.inf, spread)
        variance = np.where(job.counts > ddof, spread / (job.counts - ddof), np.nan)
    return np.sqrt(variance) if root else variance


@_reduction
def sum(data: DataNode, /, *, over: _Over, dtype: DALIDataType | None = None) -> DataNode:
    """Add up each sample's elements. Floats are added in float64.

    Args:
        data: Samples of any type.
        dtype: The output's type. By default integers widen to 64 bits.
    """
    return _record(_sum, over, data, dtype=dtype)


@_reduction
def min(data: DataNode, /, *, over: _Over) -> DataNode:
    """The smallest element, or NaN if there is one."""
    return _record(_extreme, over, data, largest=False)


@_reduction
def max(data: DataNode, /, *, over: _Over) -> DataNode:
    """The largest element, or NaN if there is one."""
    return _record(_extreme, over, data, largest=True)


@_reduction
def mean(data: DataNode, /, *, over: _Over, dtype: DALIDataType | None = None) -> DataNode:
    """The mean, by default as a float."""
    return _record(_mean, over, data, dtype=dtype)


@_reduction
def mean_square(data: DataNode, /, *, over: _Over, dtype: DALIDataType | None = None) -> DataNode:
    """The mean of the squares, by default as a float."""
    return _record(_spread, over, data, dtype=dtype, root=False)


@_reduction
def rms(data: DataNode, /, *, over: _Over, dtype: DALIDataType | None = None) -> DataNode:
    """The root of the mean square, by default as a float."""
    return _record(_spread, over, data, dtype=dtype, root=True)


@_reduction
def variance(data: DataNode, mean: DataNode, /, *, over: _Over, ddof: int = 0) -> DataNode:
    """``sum((data - mean)**2) / (count - ddof)``, as a float.

    `mean` is one number, or has the shape of the result.
    """
    return _record(_spread, over, data, mean, ddof=ddof, root=False)


@_reduction
def std_dev(data: DataNode, mean: DataNode, /, *, over: _Over, ddof: int = 0) -> DataNode:
    """The square root of `variance`."""
    return _record(_spread, over, data, mean, ddof=ddof, root=True)
