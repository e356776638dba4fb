"""`fn.normalize`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.batches.enums import FLOAT, DALIDataType
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.pool.work import SetUp
from dalilite._engine.rows.bridge import run_by_row
from dalilite._engine.rows.builder import RowBuilder, by_row
from dalilite._engine.rows.extents import Extent, contiguous_strides, is_tiny, new_sample, packed
from dalilite._engine.rows.options import number
from dalilite._engine.rows.values import Cells, Slot
from dalilite._engine.stages.arguments import Option, exclusive, find_axes, output_dtype
from dalilite._engine.stages.context import OpContext
from dalilite._jit import JobRecord, Thread, pool_kernel
from dalilite._jit.machine import address, call_kernel

from .kernels.affine import MAX_CHANNELS, AffineVariant, affine
from .kernels.reduction import MOMENTS
from .kernels.statistics import find_factors, squares_around
from .measuring import Grouping, Measured, given_statistic, measure

_FLOAT_BYTES = 4


class _Formula(NamedTuple):
    """The options of `normalize` that say what to do with the statistics."""

    mean: Option
    stddev: Option
    ddof: int
    epsilon: float
    scale: float
    shift: float
    dtype: DALIDataType

    @property
    def needs_moments(self) -> bool:
        return self.mean is None or self.stddev is None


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
    formula = _Formula(mean, stddev, ddof, epsilon, scale, shift, dtype)
    set_up = _over_batch if batch else _over_sample
    return node(set_up, data, axes=axes, axis_names=axis_names, formula=formula)


def _implied_axes(data: Slot, formula: _Formula) -> list[int]:
    """Those on which a given statistic always has extent 1, or else all."""
    for given in formula.mean, formula.stddev:
        if isinstance(given, Slot) and given.ndim == data.ndim:
            return [axis for axis, extent in enumerate(given.extents) if extent == 1]
    return list(range(data.ndim))


@by_row
def _over_sample(
    row: RowBuilder,
    data: Slot,
    *,
    axes: Sequence[int] | None,
    axis_names: str | None,
    formula: _Formula,
) -> Slot:
    reduced = find_axes(data, axes, axis_names) or _implied_axes(data, formula)
    grouping = Grouping(row, data, reduced)
    moments = measure(row, data, grouping, MOMENTS) if formula.needs_moments else None
    return _normalized(row, data, grouping, moments, grouping.count, formula)


def _normalized(
    row: RowBuilder,
    data: Slot,
    grouping: Grouping,
    moments: Measured | None,
    count: Extent,
    formula: _Formula,
) -> Slot:
    """Apply the formula, given moments that were each measured over `count` values."""
    means = new_sample(row, np.float32, grouping.kept_shape)
    factors = row.like(means)
    job = row.job(
        find_factors,
        size=row.size(means),
        count=count,
        ddof=formula.ddof,
        epsilon=formula.epsilon,
        scale=formula.scale,
    )
    reads = moments.as_moments() if moments else {}
    if formula.mean is not None:
        reads["given_means"] = given = given_statistic(row, "mean", formula.mean, grouping)
        row.assign(job.field("given_mean_count"), row.size(given))
    if formula.stddev is not None:
        reads["given_deviations"] = given = given_statistic(row, "stddev", formula.stddev, grouping)
        row.assign(job.field("given_deviation_count"), row.size(given))
    writes = {"means": means, "factors": factors}
    row.run(job, reads=reads, writes=writes, nanoseconds=3, is_cheap=is_tiny(means))

    output = row.like(data, output_dtype(formula.dtype, np.float32))
    _transform(row, data, output, grouping, means, factors, formula.shift)
    return output


@pool_kernel(
    *((name, affine.fields[name]) for name in affine.fields.names or ()),
    start="i8",
    stop="i8",
    affine="i8",
    source_itemsize="i8",
    target_itemsize="i8",
)
def _affine_part(job: JobRecord, thread: Thread, variant: None) -> int:
    """Call the machine code `affine` for the range from `start` to `stop` of the first axis.

    The job begins with that kernel's fields, which are narrowed to the range in place.
    """
    # Changing the job is safe: it serves only once, and each part has a copy of its own.
    start = job.start
    job.shape[0] = job.stop - start
    job.source += start * job.source_strides[0] * job.source_itemsize
    job.target += start * job.target_strides[0] * job.target_itemsize
    parameter_bytes = start * job.parameter_strides[0] * _FLOAT_BYTES
    job.mean += parameter_bytes
    job.scale += parameter_bytes
    return call_kernel(job.affine, address(job), thread)


def _transform(
    row: RowBuilder,
    data: Slot,
    output: Slot,
    grouping: Grouping,
    means: Slot,
    factors: Slot,
    shift: float,
) -> None:
    """Write ``(x - mean) * factor + shift``."""
    shape = grouping.shape
    channels = shape[-1]
    if not isinstance(channels, Cells) and 0 < channels <= MAX_CHANNELS:
        # The last axis makes up pixels, and the one before it, which is reduced, their rows.
        variant = AffineVariant(
            data.dtype, output.dtype, channels, channels, source_planar=False, target_planar=False
        )
        ndim = len(shape) - 1
    else:
        variant = AffineVariant(data.dtype, output.dtype, varying=True)
        ndim = len(shape)
    strides = packed(row, contiguous_strides(row, shape))
    job = row.job(
        _affine_part,
        ndim=ndim,
        shape=packed(row, shape),
        source_strides=strides,
        target_strides=strides,
        parameter_strides=packed(row, grouping.result_strides(row)),
        source_channel=1,
        target_channel=1,
        shift=shift,
        stop=shape[0],
        affine=affine.address(variant),
        source_itemsize=data.dtype.itemsize,
        target_itemsize=output.dtype.itemsize,
    )
    reads = {"source": data, "mean": means, "scale": factors}
    row.run(job, reads=reads, writes={"target": output}, nanoseconds=0.15, grain=1)


def _over_batch(
    context: OpContext,
    data: Batch,
    *,
    axes: Sequence[int] | None,
    axis_names: str | None,
    formula: _Formula,
) -> SetUp[Batch]:
    reduced = tuple(find_axes(data, axes, axis_names) or range(data.ndim))
    kept_extents = np.delete(data.shapes, reduced, axis=1)
    context.require(
        kept_extents == kept_extents[:1],
        lambda row: (
            f"batch=True needs equal extents on the axes that are kept, got shapes "
            f"{data.shapes[0].tolist()} and {data.shapes[row].tolist()}"
        ),
    )
    if not len(data) or not formula.needs_moments:
        (output,) = yield from run_by_row(
            context, _over_sample, data, axes=reduced, axis_names=None, formula=formula
        )
        return output
    moments = yield from run_by_row(context, _moments, data, reduced=reduced)
    counts = data.shapes[:, reduced].prod(axis=1)
    pivots, sums, squares = (one.flat().reshape(len(data), one.largest) for one in moments)
    pooled = _pooled(pivots, sums, squares, counts)
    shared = [*(one[None] for one in pooled), counts.sum(keepdims=True)]
    inputs = [Batch.of(one).take(np.zeros(len(data), np.int64)) for one in shared]
    (output,) = yield from run_by_row(
        context, _with_moments, data, *inputs, reduced=reduced, formula=formula
    )
    return output


def _moments(row: RowBuilder, data: Slot, *, reduced: Sequence[int]) -> Measured:
    return measure(row, data, Grouping(row, data, reduced), MOMENTS)


def _pooled(pivots: Array, sums: Array, squares: Array, counts: Array) -> list[Array]:
    """The whole batch's pivots, sums and squares, from one row of each for every sample.

    A sample's sums are of its values less its own pivots. They are moved to the first sample's
    pivots, and then added up.
    """
    gaps = pivots[0] - pivots
    weights = counts[:, None]
    with np.errstate(invalid="ignore", over="ignore"):  # NaN and infinity just pass through.
        all_sums = (sums - weights * gaps).sum(axis=0)
        all_squares = squares_around(gaps, sums, squares, weights).sum(axis=0)
    return [pivots[0], all_sums, all_squares]


def _with_moments(
    row: RowBuilder,
    data: Slot,
    pivots: Slot,
    sums: Slot,
    squares: Slot,
    count: Slot,
    *,
    reduced: Sequence[int],
    formula: _Formula,
) -> Slot:
    moments = Measured(pivots, sums, squares)
    grouping = Grouping(row, data, reduced)
    return _normalized(row, data, grouping, moments, number(row, "", count, np.int64), formula)
