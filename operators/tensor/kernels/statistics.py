"""The kernels that turn a sample's `MOMENTS` into statistics, or into factors that normalize it.

Their jobs have `size` results, each measured over `count` values. A statistic that the user gave
is an array of float64, with a count: 0 if there is none, 1 if it holds for all results, or `size`.
"""

import math
from typing import Any

import numpy as np

from dalilite._jit import ADDRESS, Address, JobRecord, Thread, inlined, pool_kernel
from dalilite._jit.convert import put
from dalilite._jit.machine import pointer

SUM, MEAN, VARIANCE, STANDARD_DEVIATION = range(4)

_MOMENTS = (
    ("size", "i8"),
    ("count", "i8"),
    ("pivots", ADDRESS),
    ("sums", ADDRESS),
    ("squares", ADDRESS),
    ("given_means", ADDRESS),
    ("given_mean_count", "i8"),
    ("ddof", "i8"),
)


def squares_around(gap: Any, sums: Any, squares: Any, count: Any) -> Any:
    """From `MOMENTS`, the sum of ``(x - pivot - gap)**2``. It takes numbers or arrays."""
    return np.maximum(squares - gap * (2 * sums - count * gap), 0.0)


_squares_around = inlined(squares_around)


@inlined
def _given(values: Address, count: int, index: int) -> float:
    return pointer(values, np.float64)[index if count > 1 else 0]


@pool_kernel(*_MOMENTS, statistic="i8", target=ADDRESS)
def summarize(job: JobRecord, thread: Thread, dtype: np.dtype[Any]) -> int:
    """Write one `statistic`. A variance is taken around the given mean, or else around 0."""
    count = job.count
    for index in range(job.size):
        pivot = pointer(job.pivots, np.float64)[index]
        sums = pointer(job.sums, np.float64)[index]
        squares = pointer(job.squares, np.float64)[index]
        if job.statistic == SUM:
            result = sums + count * pivot
        elif job.statistic == MEAN:
            result = pivot + sums / count
        elif count <= job.ddof:
            result = math.nan
        elif squares == math.inf:
            result = math.inf  # The formula would subtract one infinity from another.
        else:
            centre = 0.0
            if job.given_mean_count:
                centre = _given(job.given_means, job.given_mean_count, index)
            result = _squares_around(centre - pivot, sums, squares, count) / (count - job.ddof)
        if job.statistic == STANDARD_DEVIATION:
            result = math.sqrt(result)
        put(pointer(job.target, dtype) + index, result)
    return 0


@pool_kernel(
    *_MOMENTS,
    given_deviations=ADDRESS,
    given_deviation_count="i8",
    epsilon="f8",
    scale="f8",
    means=ADDRESS,
    factors=ADDRESS,
)
def find_factors(job: JobRecord, thread: Thread, variant: None) -> int:
    """Write float32 `means`, and `factors` of ``scale / sqrt(variance + epsilon)``, or of 0.

    If both the means and the deviations are given, the moments are not read.
    """
    count = job.count
    for index in range(job.size):
        if job.given_mean_count:
            mean = _given(job.given_means, job.given_mean_count, index)
        else:
            mean_offset = pointer(job.sums, np.float64)[index] / max(count, 1)
            mean = pointer(job.pivots, np.float64)[index] + mean_offset

        if job.given_deviation_count:
            variance = _given(job.given_deviations, job.given_deviation_count, index) ** 2
        elif count > job.ddof:
            gap = mean - pointer(job.pivots, np.float64)[index]
            sums = pointer(job.sums, np.float64)[index]
            squares = pointer(job.squares, np.float64)[index]
            variance = _squares_around(gap, sums, squares, count) / (count - job.ddof)
        else:
            variance = 0.0

        divisor = math.sqrt(variance + job.epsilon)
        pointer(job.means, np.float32)[index] = mean
        pointer(job.factors, np.float32)[index] = job.scale / divisor if divisor else 0.0
    return 0
