"""`fn.normalize`."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch, BatchSpec
from dalilite._engine.batches.enums import FLOAT, DALIDataType
from dalilite._engine.batches.memory import address_of
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.pool.kernel_call import KernelCall
from dalilite._engine.pool.work import KernelWork, SetUp
from dalilite._engine.stages.arguments import Option, exclusive, find_axes, output_dtype
from dalilite._engine.stages.context import OpContext
from dalilite._engine.stages.fusion import Staged
from dalilite._jit import ADDRESS, inlined, pool_kernel
from dalilite._jit.machine import pointer

from ..expressions.expression import Expression
from .kernels.affine import MAX_CHANNELS, AffineVariant, affine
from .kernels.moments import MOMENTS, Grouping, measuring, per_position, squares_around


@operator
def normalize(
    data: DataNode,
    /,
    *,
    axes: Sequence[int] | None = None,
    axis_names: str | None = None,
    mean: float | DataNode | None = None,
    stddev: float | DataNode | None = None,
    batch: bool = False,
    ddof: int = 0,
    epsilon: float = 0.0,
    scale: float = 1.0,
    shift: float = 0.0,
    dtype: DALIDataType = FLOAT,
) -> DataNode:
    """``scale * (x - mean) / sqrt(stddev**2 + epsilon) + shift``, in float32.

    Where the divisor is 0, as for a constant sample, the result is `shift`.

    Args:
        data: Samples of any type.
        axes: The axes to take the statistics over. By default these are the axes on which a
            given `mean` or `stddev` has extent 1, or else all.
        axis_names: The same, as letters of the layout.
        mean: Used in place of the measured mean. One number, or the sample's shape with extent 1
            on the reduced axes.
        stddev: Likewise for the standard deviation.
        batch: Whether to measure over the whole batch, whose other axes must then agree.
        ddof: Subtracted from the count when measuring the variance.
        epsilon: Added to the variance.
        scale: See the formula.
        shift: See the formula.
        dtype: The output's type. Integers are rounded and saturate.
    """
    exclusive(axes=axes, axis_names=axis_names)
    if axes == () or axis_names == "":
        raise ValueError("expected at least one axis to normalize over")
    if not (epsilon >= 0 and ddof >= 0):
        raise ValueError(f"expected no negative values, got epsilon={epsilon} and ddof={ddof}")
    if batch and any(isinstance(given, DataNode) for given in (mean, stddev)):
        raise ValueError("batch=True needs a mean and a stddev that are single numbers, or none")
    return node(
        _set_up,
        data,
        absorbs=() if batch else (Staged, Expression),
        axes=axes,
        axis_names=axis_names,
        mean=mean,
        stddev=stddev,
        across=batch,
        ddof=ddof,
        epsilon=epsilon,
        scale=scale,
        shift=shift,
        dtype=dtype,
    )


def _reduced_axes(data: BatchSpec, given: Sequence[Option]) -> list[int]:
    for value in given:
        if isinstance(value, Batch) and value.ndim == data.ndim:
            return np.flatnonzero((value.shapes == 1).all(axis=0)).tolist()
    return list(range(data.ndim))


_squares_around = inlined(squares_around)


@pool_kernel(
    statistics=ADDRESS,
    stride="i8",
    size="i8",
    count="i8",
    means=ADDRESS,
    deviations=ADDRESS,
    factors=ADDRESS,
    ddof="i8",
    epsilon="f8",
    scale="f8",
)
def _find_factors(job: Any, thread: Any, variant: None) -> int:
    # Turns a sample's `size` moments into float32 means and multipliers. Rows are `stride` apart.
    # `means` and `deviations` are the addresses of the user's, or 0.
    moments, factors = pointer(job.statistics, np.float64), pointer(job.factors, np.float32)
    count, freedom = job.count, job.count - job.ddof
    for index in range(job.size):
        pivot, sums, squares = (
            moments[index],
            moments[job.stride + index],
            moments[2 * job.stride + index],
        )
        mean = pointer(job.means, np.float64)[index] if job.means else pivot + sums / max(count, 1)
        variance = (
            _squares_around(mean - pivot, sums, squares, count) / freedom if freedom > 0 else 0.0
        )
        if job.deviations:
            variance = pointer(job.deviations, np.float64)[index] ** 2
        divisor = math.sqrt(variance + job.epsilon)
        factors[index], factors[job.stride + index] = mean, job.scale / divisor if divisor else 0.0
    return 0


def _pool(moments: Array, counts: Array) -> None:
    """Give every sample the moments of the whole batch, around the first one's pivots."""
    pivots, sums, squares = rows = moments.reshape(3, len(counts), -1)
    gaps, weights = pivots[0] - pivots, counts[:, None]
    with np.errstate(invalid="ignore", over="ignore"):  # NaN and infinity just pass through.
        pooled = (sums - weights * gaps).sum(0), squares_around(gaps, sums, squares, weights).sum(0)
    rows[:] = np.array([pivots[0], *pooled])[:, None]


def _applying(
    data: Batch | Staged, output: Staged, grouping: Grouping, factors: Array, shift: float
) -> KernelCall:
    channels = BatchSpec(grouping.shapes, data.dtype).extent(-1)
    if channels and channels <= MAX_CHANNELS:
        variant = AffineVariant(data.dtype, output.dtype, channels, channels, False, False)
    else:
        variant = AffineVariant(data.dtype, output.dtype, varying=True)
    means = address_of(factors) + 4 * grouping.offsets
    jobs = affine.jobs(
        len(data),
        source=data.addresses,
        target=output.addresses,
        mean=means,
        scale=means + 4 * grouping.total,
        ndim=grouping.shapes.shape[1] - (not variant.varying),
        shape=grouping.shapes,
        source_strides=grouping.strides,
        target_strides=grouping.strides,
        parameter_strides=grouping.kept_strides,
        source_channel=1,
        target_channel=1,
        shift=shift,
    )
    return KernelCall(affine, jobs, variant, holds=(data, factors))


def _set_up(
    context: OpContext,
    data: Batch | Staged | Expression,
    *,
    axes: Sequence[int] | None,
    axis_names: str | None,
    mean: Option,
    stddev: Option,
    across: bool,
    ddof: int,
    epsilon: float,
    scale: float,
    shift: float,
    dtype: DALIDataType,
) -> SetUp[Staged]:
    if isinstance(data, Expression):
        data = yield from data.staged()
    reduced = find_axes(data, axes, axis_names) or _reduced_axes(data, [mean, stddev])
    kept_shapes = data.shapes.copy()
    kept_shapes[:, reduced] = 1
    if across:
        context.require(
            kept_shapes == kept_shapes[:1],
            lambda row: (
                f"batch=True needs equal extents on the axes that are kept, got shapes "
                f"{data.shapes[0].tolist()} and {data.shapes[row].tolist()}"
            ),
        )
    grouping = Grouping(data.shapes, reduced)
    factors = np.empty((2, grouping.total), np.float32)
    measurement, moments = measuring(data, grouping, MOMENTS)
    jobs = _find_factors.jobs(
        len(context),
        statistics=measurement.jobs["pivots"],
        stride=grouping.total,
        size=grouping.kept_sizes,
        count=grouping.counts.sum() if across else grouping.counts,
        factors=address_of(factors) + 4 * grouping.offsets,
        ddof=ddof,
        epsilon=epsilon,
        scale=scale,
    )
    output = Staged(context, data, data.shapes, output_dtype(dtype, np.float32), data.layout)
    finding = KernelCall(_find_factors, jobs, holds=(moments, factors))
    for field, name, value in ("means", "mean", mean), ("deviations", "stddev", stddev):
        if value is not None:
            given = per_position(context, name, value, kept_shapes, grouping.kept_sizes)
            jobs[field] = address_of(given) + 8 * grouping.offsets
            finding = finding.holding(given)
    if mean is None or stddev is None:
        if across and grouping.total:
            yield KernelWork(measurement, cost=data.sizes, nanoseconds=0.1 * data.total)
            _pool(moments, grouping.counts)
        else:
            output.calls.append(measurement)
    output.calls += [finding, _applying(data, output, grouping, factors, shift)]
    return output
