"""`fn.normalize`."""

from collections.abc import Sequence

import numpy as np

from dalilite.arguments import Option, exclusive, find_axes, output_dtype
from dalilite.batch import Array, Batch, Samples, strides_of
from dalilite.declare import operator
from dalilite.graph import DataNode, node
from dalilite.memory import address_of
from dalilite.stage import Stage
from dalilite.types import FLOAT, DALIDataType
from dalilite.work import Call, Steps, Table

from .affine import MAX_CHANNELS, AffineForm, affine
from .moments import MOMENTS, Grouping, Measured, measure, per_position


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


def _reduced_axes(data: Batch, given: Sequence[Option]) -> list[int]:
    for value in given:
        if isinstance(value, Batch) and value.ndim == data.ndim:
            return np.flatnonzero((value.shapes == 1).all(axis=0)).tolist()
    return list(range(data.ndim))


def _statistics(
    measured: Measured, counts: Array, mean: Array | None, ddof: int, samples: int | None
) -> tuple[Array, Array]:
    """The mean, and the variance around it. With `samples`, pooled over that many."""

    def pooled(values: Array) -> Array:
        return np.tile(values.reshape(samples, -1).sum(axis=0), samples) if samples else values

    pivots, sums, _ = measured
    total = pooled(counts)
    if mean is None:
        # Pooling around one sample's pivot keeps the mean of a constant batch exact.
        base = np.tile(pivots[: len(pivots) // samples], samples) if samples else pivots
        mean = base + pooled(sums + counts * (pivots - base)) / np.maximum(total, 1)
    spread = pooled(measured.squares_around(mean, counts))
    return mean, np.where(total > ddof, spread, 0) / np.maximum(total - ddof, 1)


def _applying(data: Batch, output: Batch, grouping: Grouping, factors: Array, shift: float) -> Call:
    shapes, kept_strides, counts = grouping
    strides, channels = strides_of(shapes), Samples(shapes, data.dtype).extent(-1)
    if channels and channels <= MAX_CHANNELS:
        form = AffineForm(data.dtype, output.dtype, channels, channels, False, False)
    else:
        form = AffineForm(data.dtype, output.dtype, varying=True)
    means = address_of(factors) + 4 * (counts.cumsum() - counts)
    jobs = affine.jobs(
        len(data),
        source=data.addresses,
        target=output.addresses,
        mean=means,
        scale=means + factors.strides[0],
        ndim=shapes.shape[1] - (not form.varying),
        shape=shapes,
        source_strides=strides,
        target_strides=strides,
        parameter_strides=kept_strides,
        source_channel=1,
        target_channel=1,
        shift=shift,
    )
    return Call(affine, jobs, form)


def _set_up(
    stage: Stage,
    data: Batch,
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
) -> Steps[Batch]:
    reduced = find_axes(data, axes, axis_names) or _reduced_axes(data, [mean, stddev])
    kept_shapes = data.shapes.copy()
    kept_shapes[:, reduced] = 1
    if across:
        stage.require(
            kept_shapes == kept_shapes[:1],
            lambda row: (
                f"batch=True needs equal extents on the axes that are kept, got shapes "
                f"{data.shapes[0].tolist()} and {data.shapes[row].tolist()}"
            ),
        )
    grouping = Grouping.of(data.shapes, reduced)
    kept = grouping.kept_sizes
    means = None if mean is None else per_position(stage, "mean", mean, kept_shapes, kept)
    if means is None or stddev is None:
        measured = yield from measure(data, grouping, MOMENTS)
        counts = grouping.counts(data.sizes)
        with np.errstate(invalid="ignore", over="ignore"):  # NaN and infinity just pass through.
            means, variances = _statistics(measured, counts, means, ddof, across * len(data))
    if stddev is not None:
        variances = per_position(stage, "stddev", stddev, kept_shapes, kept) ** 2
    deviations = np.sqrt(variances + epsilon)
    factors = np.zeros((2, len(means)), np.float32)
    factors[0] = means
    np.divide(scale, deviations, out=factors[1], where=deviations != 0, casting="same_kind")

    output = stage.allocate(data.shapes, output_dtype(dtype, np.float32), data.layout)
    call = _applying(data, output, grouping, factors, shift)
    yield Table(call, cost=data.sizes, nanoseconds=0.2 * data.total)
    return output
