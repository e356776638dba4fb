"""Resampling by a Hann-windowed sinc, at any ratio.

A new frame is the dot product of the source frames around it, its *taps*, with the filter. The
filter is tabulated for `PHASES` positions between two source frames, and interpolated linearly.
"""

import functools
import math

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._jit import (
    LANES,
    FloatPtr,
    JobRecord,
    Pointer,
    Thread,
    Value,
    align_up,
    fragment,
    inlined,
    pool_kernel,
)
from dalilite._jit.machine import local, pointer, take_scratch
from dalilite._jit.vector import counting, load, multiply_add, shuffle, store, zeros

from .stretch import FIELDS, stage_channel, target_at, write_channel

PHASES = 32
"""The filter is tabulated at this many points from one zero to the next, as in DALI."""

FRAMES_IN_A_PART = 1 << 17
"""The grain of a job. A *block* is the frames whose source is staged at once. The grid of blocks
starts anew at each multiple of this, whatever their length."""

# A position in the source is a fixed-point number. The top 5 bits of a fraction choose one of the
# `PHASES`, and the other `_BLEND_BITS` blend that phase with the next.
_FRACTION_BITS = 32
_BLEND_BITS = 27
_ONE = 1 << _FRACTION_BITS

_STAGED_FRAMES = 4096
"""Roughly how many source frames a block reads."""

_GROUP = 4
"""How many frames' sums run side by side."""

_FIRST_TAP, _PHASE_OFFSET, _BLEND = (field * LANES for field in range(3))
_PLACE_WORDS = 3 * LANES
"""The places of `LANES` frames are three vectors, which start at those offsets."""

_GROUP_SUM_WORDS = LANES * LANES // _GROUP


@functools.cache
def prototype(lobes: int) -> Array:
    """The filter from its centre outward, and then zeros."""
    x = np.arange(lobes * PHASES + 1) / PHASES
    hann = 0.5 + 0.5 * np.cos(np.pi * x * 2 * PHASES / (2 * lobes * PHASES + 1))
    return np.pad(np.sinc(x) * hann, (0, 2)).astype(np.float32)


@fragment
def _place(places: Pointer, position: Value, stride: Value, taps: Value) -> None:
    """Find where `LANES` frames read the source and the table, and their blends of two phases."""
    positions = counting(np.int64, LANES) * stride + position
    # Tap number `reach` is the first source frame at or after a position. The staged frames start
    # `reach` early, so that frame's number is also the index of the first tap among them.
    rounded_up = (positions + (_ONE - 1)) >> _FRACTION_BITS
    lag = (0 - positions).astype(np.uint32)  # How far each lies before the next source frame.
    phase = (lag >> _BLEND_BITS).view(np.int32)
    blend = (lag & ((1 << _BLEND_BITS) - 1)).view(np.int32).astype(np.float32) * 2.0**-_BLEND_BITS
    (places + _FIRST_TAP).store(rounded_up.astype(np.int32))
    (places + _PHASE_OFFSET).store(phase * taps * 2)
    (places + _BLEND).view(np.float32).store(blend)


@fragment
def _add_taps(sums: list[Value], source: Pointer, table: Pointer, places: Pointer) -> list[Value]:
    """Add a vector of taps to the sums of each frame of a group."""
    results = []
    for frame, total in enumerate(sums):
        entry = table + places[_PHASE_OFFSET + frame]
        blend = places.view(np.float32)[_BLEND + frame]
        weights = multiply_add((entry + LANES).load(LANES), blend, entry.load(LANES))
        values = (source + places[_FIRST_TAP + frame]).load(LANES)
        results.append(multiply_add(values, weights, total))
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
def _tabulate(table: FloatPtr, job: JobRecord, taps: int) -> None:
    """For each phase and vector of taps, write the weights, and their change to the next phase."""
    shape = pointer(job.weights, np.float32)
    shape_end = job.lobes * PHASES + 1
    # Going down in rate, the filter stretches, so that it cuts off at the new Nyquist frequency.
    bandwidth = min(1 / job.step, 1.0)
    for tap in range(taps):
        entry = table + tap // LANES * 2 * LANES + tap % LANES
        previous = 0.0
        for phase in range(PHASES + 1):
            x = min(abs((tap - job.reach) * PHASES + phase) * bandwidth, shape_end)
            cell = int(x)
            weight = (shape[cell] + (shape[cell + 1] - shape[cell]) * (x - cell)) * bandwidth
            if phase:
                entry[0] = previous
                entry[LANES] = weight - previous
                entry += 2 * taps
            previous = weight


@inlined
def plan(job: JobRecord) -> int:
    """Set a job's reach, and return the bytes of scratch that `resample` takes."""
    job.reach = math.ceil(job.lobes * max(job.step, 1.0))
    taps = align_up(2 * job.reach, LANES)
    staged_frames = _STAGED_FRAMES + 2 * LANES * math.ceil(job.step) + taps
    return 4 * (2 * PHASES * taps + staged_frames) + 256


@pool_kernel(*FIELDS)
def resample(job: JobRecord, thread: Thread, variant: None) -> int:
    """Do a job whose `weights` are the `prototype`.

    Within a block, positions advance by a rounded stride. So that a frame's value does not depend
    on the job that makes it, blocks lie on a fixed grid.
    """
    taps = align_up(2 * job.reach, LANES)
    block_frames = align_up(int(_STAGED_FRAMES / max(job.step, 1.0)) + 1, LANES)
    stride = round(job.step * _ONE)
    table, free = take_scratch(thread.scratch, np.float32, 2 * taps * PHASES)
    staged, _ = take_scratch(free, np.float32, 0)  # All the rest.
    group_sums = local(np.float32, _GROUP_SUM_WORDS)
    places = local(np.int32, _PLACE_WORDS)
    nothing = zeros(np.float32, LANES)
    _tabulate(table, job, taps)

    # Go back to the start of the grid's block that has the job's first frame.
    block = job.start - job.start % FRAMES_IN_A_PART % block_frames
    while max(block, job.start) < job.stop:
        block_stop = min(block + block_frames, align_up(block + 1, FRAMES_IN_A_PART), job.stop)
        centre = block * job.step
        fraction = int((centre - int(centre)) * _ONE)
        # Whole vectors of frames are computed, and 3 more source frames cover rounding.
        staged_frames = int(align_up(block_stop - block, LANES) * job.step) + taps + 3
        for channel in range(job.channels):
            stage_channel(staged, job, channel, int(centre) - job.reach, staged_frames)
            for first in range(max(block, job.start - job.start % LANES), block_stop, LANES):
                _place(places, fraction + (first - block) * stride, stride, taps)
                for group in range(LANES // _GROUP):
                    own_places = places + group * _GROUP
                    sums = nothing, nothing, nothing, nothing
                    for tap in range(0, taps, LANES):
                        sums = _add_taps(sums, staged + tap, table + 2 * tap, own_places)
                    store(group_sums + group * LANES, _sum_pairs(sums))
                # Now the first vector of `group_sums` has a finished frame in each lane.
                store(group_sums, _sum_groups(group_sums))
                if job.channels == 1 and job.start <= first and first + LANES <= job.stop:
                    store(target_at(job, first), load(group_sums, LANES))
                else:
                    write_channel(job, channel, first, group_sums, LANES)
        block = block_stop
    return 0
