"""Resampling by a Hann-windowed sinc, at any ratio."""

import functools
import math
from typing import Any

import numpy as np

from dalilite.batch import Array, Batch
from dalilite.jit import LANES, Pointer, Value, entry, fragment, inlined
from dalilite.jit.machine import carve, clear, copy, local, pointer
from dalilite.jit.vector import load, multiply_add, shuffle, store, zeros
from dalilite.memory import address_of
from dalilite.stage import Stage
from dalilite.work import Call, Steps, Table, equal_chunks, in_sequence

MAX_VALUES = 1 << 30
"""The most values, over all channels, that one decoded or resampled clip may have."""
MAX_RATIO = 4096

_PHASES = 32
"""The filter is tabulated at this many points from one zero to the next, as in DALI."""
_FRACTION = 32
_SPAN = 4096
"""Roughly how many source values are staged at once."""
_SQUARE = LANES * LANES


@functools.lru_cache(8)
def _prototype(lobes: int) -> Array:
    """The filter from its centre outward, and then zeros."""
    x = np.arange(lobes * _PHASES + 1) / _PHASES
    hann = 0.5 + 0.5 * np.cos(np.pi * x * 2 * _PHASES / (2 * lobes * _PHASES + 1))
    return np.pad(np.sinc(x) * hann, (0, 2)).astype(np.float32)


@fragment
def _add_taps(total: Value, source: Pointer, weights: Pointer, between: Value) -> Value:
    blended = multiply_add((weights + LANES).load(LANES), between, weights.load(LANES))
    return multiply_add(source.load(LANES), blended, total)


@fragment
def _sum_each(vectors: Pointer) -> Value:
    """The sums of `LANES` vectors, as one vector."""
    sums = [(vectors + index * LANES).load(LANES) for index in range(LANES)]
    while len(sums) > 1:
        pairs = [sums[index : index + 2] for index in range(0, len(sums), 2)]
        sums = [
            shuffle(pair, range(0, 2 * LANES, 2)) + shuffle(pair, range(1, 2 * LANES, 2))
            for pair in pairs
        ]
    return sums[0]


@inlined
def _tabulate(table: Any, job: Any, reach: int, taps: int) -> None:
    """For each phase and vector of taps: the weights, and their change up to the next phase."""
    prototype, end = pointer(job.prototype, np.float32), job.lobes * _PHASES + 1
    # Going down in rate, the filter stretches, so that it cuts off at the new Nyquist frequency.
    narrowing = min(1 / job.step, 1.0)
    for tap in range(taps):
        place, before = table + tap // LANES * 2 * LANES + tap % LANES, 0.0
        for phase in range(_PHASES + 1):
            x = min(abs((tap - reach) * _PHASES + phase) * narrowing, end)
            cell = int(x)
            weight = (
                prototype[cell] + (prototype[cell + 1] - prototype[cell]) * (x - cell)
            ) * narrowing
            if phase:
                place[0], place[LANES] = before, weight - before
                place += 2 * taps
            before = weight


@entry(
    source="i8",
    size="i8",
    channels="i8",
    target="i8",
    first="i8",
    count="i8",
    step="f8",
    prototype="i8",
    lobes="i8",
)
def _resample(job: Any, worker: Any, form: None) -> int:
    # Makes `count` frames from `first` on. Frame i lies at i * step in the source.
    source, target = pointer(job.source, np.float32), pointer(job.target, np.float32)
    channels, reach = job.channels, math.ceil(job.lobes * max(job.step, 1.0))
    taps, unit = (2 * reach + LANES - 1) & -LANES, 1 << _FRACTION
    at_once, stride = (int(_SPAN / max(job.step, 1.0)) + LANES) & -LANES, round(job.step * unit)
    table, free = carve(worker.scratch, np.float32, 2 * taps * _PHASES)
    staged, totals = carve(free, np.float32, 0)[0], local(np.float32, _SQUARE)
    _tabulate(table, job, reach, taps)
    for start in range(job.first, job.first + job.count, at_once):
        count, exact = min(at_once, job.first + job.count - start), start * job.step
        origin = int(exact) - reach
        span = int(((count + LANES - 1) & -LANES) * job.step) + taps + 3
        low = min(max(-origin, 0), span)
        high = max(min(job.size - origin, span), low)
        for channel in range(channels):
            clear(staged, low)
            clear(staged + high, span - high)
            if channels == 1:
                copy(staged + low, source + origin + low, high - low)
            for index in range(low, high if channels > 1 else low):
                staged[index] = source[(origin + index) * channels + channel]
            position = int((exact - int(exact)) * unit)
            for done in range(0, count, LANES):
                for lane in range(LANES):
                    above, behind = (position + unit - 1) >> _FRACTION, -position & unit - 1
                    phase, rest = divmod(behind * _PHASES, unit)
                    weights, between = (
                        table + phase * 2 * taps,
                        np.float32(rest) * np.float32(1 / unit),
                    )
                    total = zeros(np.float32, LANES)
                    for tap in range(0, taps, LANES):
                        total = _add_taps(total, staged + above + tap, weights + 2 * tap, between)
                    store(totals + lane * LANES, total)
                    position += stride
                store(totals, _sum_each(totals))
                frames = target + (start + done) * channels + channel
                if channels == 1 and done + LANES <= count:
                    store(frames, load(totals, LANES))
                else:
                    for lane in range(min(LANES, count - done)):
                        frames[lane * channels] = totals[lane]
    return 0


def lobes_for(quality: float) -> int:
    """DALI's curve: 3 lobes at quality 0, 16 at 50 and 64 at 100."""
    if not 0 <= quality <= 100:
        raise ValueError(f"expected a number from 0 to 100, got quality={quality}")
    return math.floor(0.007 * quality**2 - 0.09 * quality + 3.5)


def resample(
    stage: Stage, audio: Batch, rates: tuple[Array, Array], lobes: int, lengths: Array | None = None
) -> Steps[Batch]:
    """Resample float32 signals of shape (time,) or (time, channels), which are silent outside.

    Args:
        stage: The operator's.
        audio: The signals.
        rates: Each one's old and new rate, as float64.
        lobes: The filter's zeros on each side.
        lengths: The new lengths, by default rounded up.
    """
    (old, new), sizes = rates, audio.shapes[:, 0]
    stage.require(
        (old > 0) & (old <= new * MAX_RATIO) & (new <= old * MAX_RATIO) & np.isfinite(old),
        lambda row: (
            f"expected positive rates, at most {MAX_RATIO} times apart, got {old[row]:g} and "
            f"{new[row]:g}"
        ),
    )
    shapes, channels = audio.shapes.copy(), audio.shapes[:, 1:].prod(axis=1)
    shapes[:, 0] = np.ceil(sizes * new / old) if lengths is None else lengths
    stage.require(
        shapes[:, 0] * channels <= MAX_VALUES,
        lambda row: f"expected at most 2**30 values, got shape {shapes[row].tolist()}",
    )
    output, prototype = stage.allocate(shapes, np.float32, audio.layout), _prototype(lobes)
    rows, firsts, counts = equal_chunks(shapes[:, 0], 1 << 17)
    jobs = _resample.jobs(
        len(rows),
        source=audio.addresses[rows],
        size=sizes[rows],
        channels=channels[rows],
        target=output.addresses[rows],
        first=firsts,
        count=counts,
        step=(old / new)[rows],
        prototype=address_of(prototype),
        lobes=lobes,
    )
    widest = math.ceil(jobs["step"].max(initial=1))
    taps = 2 * lobes * widest + LANES
    scratch = 4 * ((2 * _PHASES + 1) * taps + _SPAN + 2 * LANES * widest) + 256
    nanoseconds = 0.1 * lobes * (audio.total + output.total)
    yield Table(
        Call(_resample, jobs, scratch=scratch), cost=in_sequence(len(rows)), nanoseconds=nanoseconds
    )
    return output
