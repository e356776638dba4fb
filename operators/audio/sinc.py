"""Resampling by a Hann-windowed sinc, at any ratio."""

import functools
import math
from typing import Any

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.memory import address_of
from dalilite._engine.pool.kernel_call import KernelCall
from dalilite._jit import ADDRESS, LANES, Pointer, Value, fragment, inlined, pool_kernel
from dalilite._jit.machine import clear, copy, local, pointer, take_scratch
from dalilite._jit.vector import counting, load, multiply_add, shuffle, store, zeros

PHASES = 32
"""The filter is tabulated at this many points from one zero to the next, as in DALI."""
_FRACTION, _BETWEEN = 32, 27
"""The fractional bits of a position, and how many of them lie between two phases."""
_SPAN = 4096
"""Roughly how many source values are staged at once."""
_GROUP, _PLACE_WORDS = 4, 3 * LANES
_TOTALS = LANES * LANES // _GROUP


@functools.cache
def prototype(lobes: int) -> Array:
    """The filter from its centre outward, and then zeros."""
    x = np.arange(lobes * PHASES + 1) / PHASES
    hann = 0.5 + 0.5 * np.cos(np.pi * x * 2 * PHASES / (2 * lobes * PHASES + 1))
    return np.pad(np.sinc(x) * hann, (0, 2)).astype(np.float32)


@fragment
def _place(places: Pointer, position: Value, stride: Value, taps: Value) -> None:
    """For `LANES` frames: each one's first tap, its phase's weights, and how far to the next."""
    positions = counting(np.int64, LANES) * stride + position
    behind = (0 - positions).astype(np.uint32)  # How far each lies before the next source value.
    places.store((positions + ((1 << _FRACTION) - 1) >> _FRACTION).astype(np.int32))
    (places + LANES).store((behind >> _BETWEEN).view(np.int32) * taps * 2)
    between = (behind & (1 << _BETWEEN) - 1).view(np.int32).astype(np.float32) * 2.0**-_BETWEEN
    (places + 2 * LANES).view(np.float32).store(between)


@fragment
def _add_taps(totals: list[Value], source: Pointer, table: Pointer, places: Pointer) -> list[Value]:
    """A vector of taps for each of a group of frames, whose sums do not wait for each other."""
    results = []
    for frame, total in enumerate(totals):
        weights, between = table + places[LANES + frame], places.view(np.float32)[2 * LANES + frame]
        blended = multiply_add((weights + LANES).load(LANES), between, weights.load(LANES))
        results.append(multiply_add((source + places[frame]).load(LANES), blended, total))
    return results


@fragment
def _sum_pairs(vectors: list[Value]) -> Value:
    """Add neighbouring lanes until the vectors have become one, in which they keep their order."""
    while len(vectors) > 1:
        pairs = [vectors[index : index + 2] for index in range(0, len(vectors), 2)]
        vectors = [
            shuffle(pair, range(0, 2 * LANES, 2)) + shuffle(pair, range(1, 2 * LANES, 2))
            for pair in pairs
        ]
    return vectors[0]


@fragment
def _sum_groups(groups: Pointer) -> Value:
    return _sum_pairs([(groups + index * LANES).load(LANES) for index in range(LANES // _GROUP)])


@inlined
def _tabulate(table: Any, job: Any, reach: int, taps: int) -> None:
    """For each phase and vector of taps: the weights, and their change up to the next phase."""
    shape, end = pointer(job.prototype, np.float32), job.lobes * PHASES + 1
    # Going down in rate, the filter stretches, so that it cuts off at the new Nyquist frequency.
    narrowing = min(1 / job.step, 1.0)
    for tap in range(taps):
        place, before = table + tap // LANES * 2 * LANES + tap % LANES, 0.0
        for phase in range(PHASES + 1):
            x = min(abs((tap - reach) * PHASES + phase) * narrowing, end)
            cell = int(x)
            weight = (shape[cell] + (shape[cell + 1] - shape[cell]) * (x - cell)) * narrowing
            if phase:
                place[0], place[LANES] = before, weight - before
                place += 2 * taps
            before = weight


@inlined
def stage_channel(staged: Any, job: Any, channel: int, origin: int, span: int) -> None:
    """Copy one channel of a job's source, from frame `origin` on, with silence outside it."""
    source, low = pointer(job.source, np.float32), min(max(-origin, 0), span)
    high, channels = max(min(job.size - origin, span), low), job.channels
    clear(staged, low)
    clear(staged + high, span - high)
    if channels == 1:
        copy(staged + low, source + origin + low, high - low)
    else:
        for index in range(low, high):
            staged[index] = source[(origin + index) * channels + channel]


@inlined
def scatter(target: Any, values: Any, count: int, channels: int) -> None:
    """Write one channel of interleaved frames."""
    for index in range(count):
        target[index * channels] = values[index]


@pool_kernel(
    source=ADDRESS,
    size="i8",
    channels="i8",
    target=ADDRESS,
    first="i8",
    count="i8",
    step="f8",
    prototype=ADDRESS,
    lobes="i8",
)
def _resample(job: Any, thread: Any, variant: None) -> int:
    # Makes `count` frames from `first` on. Frame i lies at i * step in the source.
    target = pointer(job.target, np.float32)
    channels, reach = job.channels, math.ceil(job.lobes * max(job.step, 1.0))
    taps, unit = (2 * reach + LANES - 1) & -LANES, 1 << _FRACTION
    at_once, stride = (int(_SPAN / max(job.step, 1.0)) + LANES) & -LANES, round(job.step * unit)
    table, free = take_scratch(thread.scratch, np.float32, 2 * taps * PHASES)
    staged, totals = take_scratch(free, np.float32, 0)[0], local(np.float32, _TOTALS)
    places, nothing = local(np.int32, _PLACE_WORDS), zeros(np.float32, LANES)
    _tabulate(table, job, reach, taps)
    for start in range(job.first, job.first + job.count, at_once):
        count, exact = min(at_once, job.first + job.count - start), start * job.step
        origin = int(exact) - reach
        span = int(((count + LANES - 1) & -LANES) * job.step) + taps + 3
        for channel in range(channels):
            stage_channel(staged, job, channel, origin, span)
            position = int((exact - int(exact)) * unit)
            for done in range(0, count, LANES):
                _place(places, position + done * stride, stride, taps)
                for group in range(LANES // _GROUP):
                    sums = nothing, nothing, nothing, nothing
                    for tap in range(0, taps, LANES):
                        sums = _add_taps(
                            sums, staged + tap, table + 2 * tap, places + group * _GROUP
                        )
                    store(totals + group * LANES, _sum_pairs(sums))
                store(totals, _sum_groups(totals))
                frames = target + (start + done) * channels + channel
                if channels == 1 and done + LANES <= count:
                    store(frames, load(totals, LANES))
                else:
                    scatter(frames, totals, min(LANES, count - done), channels)
    return 0


def resampling(steps: Array, lobes: int, **columns: Array) -> KernelCall:
    """The call for chunks whose frames are `steps` source frames apart."""
    table = prototype(lobes)
    jobs = _resample.jobs(
        len(steps), step=steps, prototype=address_of(table), lobes=lobes, **columns
    )
    widest = math.ceil(steps.max(initial=1))
    taps = 2 * lobes * widest + LANES
    scratch = 4 * ((2 * PHASES + 1) * taps + _SPAN + 2 * LANES * widest) + 256
    return KernelCall(_resample, jobs, scratch=scratch, holds=(table,))
