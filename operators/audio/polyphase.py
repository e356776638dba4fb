"""Resampling between rates in a simple ratio, as most are.

The filter's weights then repeat: each *period* of `period_in` source frames gives `period_out` new
ones by the same banded matrix. A strip holds `LANES` periods, each in its own lane. That is several
times as fast as finding each frame's weights.
"""

import functools
import math

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._jit import LANES, JobRecord, Thread, ceil_div, inlined, pool_kernel
from dalilite._jit.machine import take_scratch

from ..tensor.kernels.strips import read_rows, write_rows
from .bands import banded, multiply_strip
from .sinc import PHASES, prototype
from .stretch import FIELDS, stage_channel, target_at, write_channel

_SHORTEST_PERIOD, _LONGEST_PERIOD = 128, 1280
"""In frames at the higher rate. A shorter period is taken several times over."""

_MOST_DECIMATION = 16
_KEY_BASE = 1 << 16
"""A matrix's key has three digits in this base: `period_in`, `period_out` and `reach`."""


@inlined
def plan(job: JobRecord, old_rate: float, new_rate: float) -> int:
    """Set a job's period and reach. Returns the key of its `matrix`; 0 if it has no period."""
    # Euclid's algorithm is exact on floats.
    divisor, remainder = old_rate, new_rate
    while remainder:
        divisor, remainder = remainder, divisor % remainder
    higher = max(old_rate, new_rate) / divisor
    if higher > _LONGEST_PERIOD or old_rate > _MOST_DECIMATION * new_rate:
        return 0
    repeats = ceil_div(_SHORTEST_PERIOD, int(higher))
    job.period_in = int(old_rate / divisor) * repeats
    job.period_out = int(new_rate / divisor) * repeats
    job.reach = math.ceil(job.lobes / min(job.period_out / job.period_in, 1.0))
    return (job.period_in * _KEY_BASE + job.period_out) * _KEY_BASE + job.reach


@functools.lru_cache(64)
def matrix(lobes: int, key: int) -> Array:
    """The `banded` matrix from a period and its reach on both sides, to the period's new frames."""
    periods, reach = divmod(key, _KEY_BASE)
    period_in, period_out = divmod(periods, _KEY_BASE)
    bandwidth = min(period_out / period_in, 1)
    centres = np.arange(period_out)[:, None] * period_in / period_out
    distances = abs(np.arange(-reach, period_in + reach) - centres)
    table = prototype(lobes)
    weights = np.interp(distances * bandwidth * PHASES, np.arange(len(table)), table)
    return banded(weights * bandwidth)


@inlined
def scratch_bytes(job: JobRecord) -> int:
    """What `resample` takes."""
    width = job.period_in + 2 * job.reach
    return 4 * LANES * (max(width, job.period_out) + width + job.period_out) + 256


@pool_kernel(*FIELDS)
def resample(job: JobRecord, thread: Thread, variant: None) -> int:
    """Do a job that `plan` found a period for. Its `weights` are that period's `matrix`."""
    period_in, period_out = job.period_in, job.period_out
    width = period_in + 2 * job.reach
    staged, free = take_scratch(thread.scratch, np.float32, LANES * max(width, period_out))
    strip, free = take_scratch(free, np.float32, LANES * width)
    product, free = take_scratch(free, np.float32, LANES * period_out)
    at_once = LANES * period_out
    for first in range(job.start - job.start % period_out, job.stop, at_once):
        source_first = first // period_out * period_in - job.reach
        is_direct = job.channels == 1 and job.start <= first and first + at_once <= job.stop
        for channel in range(job.channels):
            stage_channel(staged, job, channel, source_first, (LANES - 1) * period_in + width)
            read_rows(strip, staged, period_in, LANES, width)
            multiply_strip(product, strip, job.weights, period_out)
            frames = target_at(job, first) if is_direct else staged
            write_rows(frames, period_out, LANES, product, period_out)
            if not is_direct:
                write_channel(job, channel, first, staged, at_once)
    return 0
