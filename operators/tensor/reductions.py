"""`fn.reductions`."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.batches.enums import DALIDataType
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.rows.builder import RowBuilder, by_row
from dalilite._engine.rows.extents import as_cell, in_shape, is_tiny, product, require_equal
from dalilite._engine.rows.values import Cells, Slot
from dalilite._engine.stages.arguments import exclusive, find_axes, output_dtype

from ..expressions.elementwise import cast_slot, converted
from .kernels.reduction import EXTREMES, MOMENTS, WHOLE_SUMS
from .kernels.statistics import MEAN, STANDARD_DEVIATION, SUM, VARIANCE, summarize
from .measuring import Grouping, given_statistic, measure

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


def _record(how: Callable[..., Slot], over: _Over, *inputs: DataNode, **options: Any) -> DataNode:
    exclusive(axes=over.axes, axis_names=over.axis_names)
    return node(_set_up, *inputs, how=how, over=over, options=options)


@by_row
def _set_up(
    row: RowBuilder,
    data: Slot,
    *others: Slot,
    how: Callable[..., Slot],
    over: _Over,
    options: dict[str, Any],
) -> Slot:
    """`how` gives the results, with the reduced axes still there."""
    reduced = find_axes(data, () if over.axis_names == "" else over.axes, over.axis_names)
    grouping = Grouping(row, data, range(data.ndim) if reduced is None else reduced)
    results = how(row, data, grouping, *others, **options)
    kept = [axis for axis in range(data.ndim) if over.keep_dims or axis not in grouping.reduced]
    layout = data.layout and "".join(data.layout[axis] for axis in kept)
    return in_shape(row, results, [grouping.kept_shape[axis] for axis in kept], layout)


def _statistic(
    row: RowBuilder,
    data: Slot,
    grouping: Grouping,
    centre: Slot | None = None,
    *,
    statistic: int,
    dtype: DALIDataType | None = None,
    ddof: int = 0,
) -> Slot:
    """A statistic that follows from the moments.

    A variance is taken around `centre`, or else around 0, which makes it the mean square.
    """
    target = output_dtype(dtype, np.float64 if data.dtype == np.float64 else np.float32)
    moments = measure(row, data, grouping, MOMENTS)
    results = row.like(moments.first, np.float32 if target == np.float32 else np.float64)
    job = row.job(
        summarize, size=row.size(results), count=grouping.count, statistic=statistic, ddof=ddof
    )
    reads = moments.as_moments()
    if centre is not None:
        reads["given_means"] = given_statistic(row, "mean", centre, grouping)
        row.assign(job.field("given_mean_count"), row.size(centre))
    row.run(
        job,
        results.dtype,
        reads=reads,
        writes={"target": results},
        nanoseconds=2,
        is_cheap=is_tiny(results),
    )
    # Integers are rounded and saturate, as in a cast. float16 rounds its ties to even.
    return row.computed(converted(row, results, target, saturates=target != np.float16))


def _sum(row: RowBuilder, data: Slot, grouping: Grouping, *, dtype: DALIDataType | None) -> Slot:
    if data.dtype.kind == "f":
        return _statistic(row, data, grouping, statistic=SUM, dtype=dtype)
    sums = measure(row, data, grouping, WHOLE_SUMS).first
    if data.dtype.kind == "u":
        sums = in_shape(row, sums, grouping.kept_shape, dtype=np.uint64)
    # A sum of integers wraps around in a narrower type.
    return row.computed(converted(row, sums, output_dtype(dtype, sums.dtype), saturates=False))


def _extreme(row: RowBuilder, data: Slot, grouping: Grouping, *, largest: bool) -> Slot:
    if isinstance(grouping.count, Cells) or grouping.count == 0:
        # A sample with no results needs no values either.
        with row.when(as_cell(row, grouping.count), 0), row.on_demand():
            complaint = "an empty sample has no smallest or largest value"
            require_equal(row, [product(row, grouping.kept_shape)], [0], lambda _: complaint)
    extremes = measure(row, data, grouping, EXTREMES)
    return cast_slot(row, extremes.second if largest else extremes.first, data.dtype)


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
    return _record(_statistic, over, data, statistic=MEAN, dtype=dtype)


@_reduction
def mean_square(data: DataNode, /, *, over: _Over, dtype: DALIDataType | None = None) -> DataNode:
    """The mean of the squares, by default as a float."""
    return _record(_statistic, over, data, dtype=dtype, statistic=VARIANCE)


@_reduction
def rms(data: DataNode, /, *, over: _Over, dtype: DALIDataType | None = None) -> DataNode:
    """The root of the mean square, by default as a float."""
    return _record(_statistic, over, data, dtype=dtype, statistic=STANDARD_DEVIATION)


@_reduction
def variance(data: DataNode, mean: DataNode, /, *, over: _Over, ddof: int = 0) -> DataNode:
    """``sum((data - mean)**2) / (count - ddof)``, as a float.

    `mean` is one number, or has the shape of the result.
    """
    return _record(_statistic, over, data, mean, ddof=ddof, statistic=VARIANCE)


@_reduction
def std_dev(data: DataNode, mean: DataNode, /, *, over: _Over, ddof: int = 0) -> DataNode:
    """The square root of `variance`."""
    return _record(_statistic, over, data, mean, ddof=ddof, statistic=STANDARD_DEVIATION)
