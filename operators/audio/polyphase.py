"""Resampling between rates in a simple ratio, as most are.

The filter's weights then repeat, so the work is a product with a banded matrix, on a strip of
periods at once. That is several times as fast as finding each frame's weights.
"""

import functools
import math
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.memory import address_of
from dalilite._engine.pool.kernel_call import KernelCall
from dalilite._jit import ADDRESS, LANES, pool_kernel
from dalilite._jit.machine import pointer, take_scratch

from ..tensor.kernels.strips import read_rows, write_rows
from .bands import Bands, multiply_strip
from .sinc import PHASES, prototype, scatter, stage_channel

_LONGEST, _SHORTEST = 1280, 128
"""Limits on a period, in frames at the higher rate. A short one is taken several times over."""


class Period(NamedTuple):
    """`old` source frames give `bands.rows` new ones, which also read `reach` more on each side."""

    old: int
    reach: int
    bands: Bands


@functools.lru_cache(64)
def period_for(old_rate: float, new_rate: float, lobes: int) -> Period | None:
    """The matrix for two rates, or None if their ratio is not simple."""
    old, new = (Fraction(old_rate) / Fraction(new_rate)).as_integer_ratio()
    if max(old, new) > _LONGEST or old > 16 * new:
        return None
    repeats = -(-_SHORTEST // max(old, new))
    old, new, narrowing = old * repeats, new * repeats, min(new / old, 1)
    reach, table = math.ceil(lobes / narrowing), prototype(lobes)
    distances = np.arange(-reach, old + reach) - np.arange(new)[:, None] * old / new
    matrix = np.interp(abs(distances) * narrowing * PHASES, np.arange(len(table)), table)
    return Period(old, reach, Bands.of(matrix * narrowing))


@pool_kernel(
    source=ADDRESS,
    size="i8",
    channels="i8",
    target=ADDRESS,
    first="i8",
    count="i8",
    old="i8",
    new="i8",
    reach="i8",
    bands=ADDRESS,
)
def _resample(job: Any, thread: Any, variant: None) -> int:
    # Makes `count` frames from `first` on, which starts a period.
    old, new, channels, end = job.old, job.new, job.channels, job.first + job.count
    width, target = old + 2 * job.reach, pointer(job.target, np.float32)
    staged, free = take_scratch(thread.scratch, np.float32, LANES * max(width, new))
    strip, free = take_scratch(free, np.float32, LANES * width)
    product, free = take_scratch(free, np.float32, LANES * new)
    for start in range(job.first, end, LANES * new):
        count = min(LANES * new, end - start)
        for channel in range(channels):
            origin = start // new * old - job.reach
            stage_channel(staged, job, channel, origin, (LANES - 1) * old + width)
            read_rows(strip, staged, old, LANES, width)
            multiply_strip(product, strip, job.bands, new)
            direct = channels == 1 and count == LANES * new
            write_rows(target + start if direct else staged, new, LANES, product, new, False)
            if not direct:
                scatter(target + start * channels + channel, staged, count, channels)
    return 0


def resampling(period: Period, **columns: Array) -> KernelCall:
    """The call for chunks that each start a period."""
    width, new = period.old + 2 * period.reach, period.bands.rows
    jobs = _resample.jobs(
        len(columns["first"]),
        old=period.old,
        new=new,
        reach=period.reach,
        bands=address_of(period.bands.words),
        **columns,
    )
    scratch = 4 * LANES * (max(width, new) + width + new) + 256
    return KernelCall(_resample, jobs, scratch=scratch, holds=(period.bands.words,))
