"""The kernel of `fn.kaldi_fbank`, which takes a strip of `LANES` frames through all its steps."""

from typing import NamedTuple

import numpy as np

from dalilite._jit import (
    ADDRESS,
    LANES,
    FloatPtr,
    IntPtr,
    JobRecord,
    Pointer,
    Thread,
    Value,
    Vector,
    align_up,
    fragment,
    inlined,
    pool_kernel,
)
from dalilite._jit.functions import logarithm
from dalilite._jit.machine import address, clear, local, pointer, take_scratch
from dalilite._jit.vector import load, load_first, multiply_add, store, transpose, where, zeros

from ..random.kernels import _NORMALS_AT_ONCE, _standard_normals
from ..tensor.kernels.strips import write_rows
from .bands import multiply_strip, strip_at
from .fft import slow_passes, spectrum
from .framing import FIELDS, find_frames

EPSILON = float(np.finfo(np.float32).eps)
"""The least that a logarithm is taken of."""

_COLUMNS_AT_ONCE = 4


class Steps(NamedTuple):
    """The kernel's variant: which of the steps that are rare, and slow to compile, it has."""

    dithers: bool
    has_slow_passes: bool


@fragment
def _add_noise(
    target: Pointer, source: Pointer, count: Value, key: Value, index: Value, deviation: Value
) -> None:
    values = load_first(source, count, _NORMALS_AT_ONCE)
    target.store(multiply_add(_standard_normals(key, index), deviation, values))


@inlined
def _dither(starts: IntPtr, job: JobRecord, first: int, noisy: FloatPtr) -> None:
    """Copy the frames at `starts` to `noisy`, each with noise of its own, and point there."""
    stride = align_up(job.length, _NORMALS_AT_ONCE)
    for lane in range(LANES):
        source = pointer(starts[lane], np.float32)
        target = noisy + lane * stride
        for offset in range(0, job.length, _NORMALS_AT_ONCE):
            index = (first + lane) * stride + offset
            count = job.length - offset
            _add_noise(target + offset, source + offset, count, job.key, index, job.dither)
        starts[lane] = address(target)


@fragment
def _load_columns(strip: Pointer, starts: Pointer, offset: Value) -> None:
    """Transpose `LANES` values of each of `LANES` frames into a strip."""
    frames = [(pointer(starts[lane], np.float32) + offset).load(LANES) for lane in range(LANES)]
    for index, column in enumerate(transpose(frames)):
        (strip + (offset + index) * LANES).store(column)


@fragment
def _add_columns(total: Value, columns: Pointer) -> Value:
    a, b, c, d = ((columns + index * LANES).load(LANES) for index in range(_COLUMNS_AT_ONCE))
    return total + ((a + b) + (c + d))


@fragment
def _divide(total: Value, count: Value) -> Value:
    return total / count


@inlined
def _mean(strip: FloatPtr, length: int) -> Vector:
    """That of each frame. Zeros must follow the strip's `length` columns."""
    total = zeros(np.float32, LANES)
    for column in range(0, length, _COLUMNS_AT_ONCE):
        total = _add_columns(total, strip + column * LANES)
    return _divide(total, length)


@inlined
def _energy(strip: FloatPtr, length: int, offset: Vector) -> Vector:
    total = zeros(np.float32, LANES)
    for column in range(length):
        values = load(strip + column * LANES, LANES) - offset
        total += values * values
    return total


@fragment
def _floored_logarithm(values: Value, floor: Value) -> Value:
    return logarithm(where(values < floor, floor, values))  # NaN stays.


@pool_kernel(
    *FIELDS,
    target=ADDRESS,
    key="u8",
    dither="f4",
    removes_dc="?",
    preemphasis="f4",
    window=ADDRESS,
    nfft="i8",
    plan=ADDRESS,
    power="i8",
    bank=ADDRESS,
    filters="i8",
    takes_logarithm="?",
    has_energy="?",
    is_energy_raw="?",
    is_energy_last="?",
    energy_floor="f4",
)
def compute_features(job: JobRecord, thread: Thread, variant: Steps) -> int:
    """Write a row of features for each frame. `window` is halved, as `fft.spectrum` needs."""
    length, nfft = job.length, job.nfft
    features = job.filters + job.has_energy
    window, preemphasis = pointer(job.window, np.float32), job.preemphasis
    columns = align_up(nfft, _NORMALS_AT_ONCE)
    strip, free = take_scratch(thread.scratch, np.float32, columns * LANES)
    spare, free = take_scratch(free, np.float32, columns * LANES)
    noisy, free = take_scratch(free, np.float32, columns * LANES if variant.dithers else 0)
    results, free = take_scratch(free, np.float32, features * LANES)
    energies = results + (job.filters * LANES if job.is_energy_last else 0)
    bands = results + (LANES if job.has_energy and not job.is_energy_last else 0)
    starts = local(np.int64, LANES)
    nothing = zeros(np.float32, LANES)

    for start in range(job.start, job.stop, LANES):
        first, lanes = strip_at(start, job.frames)
        find_frames(starts, job, first, lanes, spare)
        if variant.dithers:
            _dither(starts, job, first, noisy)
        for offset in range(0, length, LANES):
            _load_columns(strip, starts, max(min(offset, length - LANES), 0))
        clear(strip + length * LANES, (columns - length) * LANES)

        dc_offset = _mean(strip, length) if job.removes_dc else nothing
        energy = nothing
        if job.has_energy and job.is_energy_raw:
            energy = _energy(strip, length, dc_offset)
        previous = load(strip, LANES) - dc_offset  # The first value stands in for the one before.
        for column in range(length):
            values = load(strip + column * LANES, LANES) - dc_offset
            store(strip + column * LANES, (values - previous * preemphasis) * window[column])
            previous = values
        if job.has_energy and not job.is_energy_raw:
            energy = _energy(strip, length, nothing) * np.float32(4)  # The window is halved.

        plan = slow_passes(strip, nfft, job.plan, spare) if variant.has_slow_passes else job.plan
        spectrum(spare, strip, nfft, plan, job.power)
        multiply_strip(bands, spare, job.bank, job.filters)
        if job.takes_logarithm:
            for band in range(job.filters):
                sums = bands + band * LANES
                store(sums, _floored_logarithm(load(sums, LANES), EPSILON))
        if job.has_energy:
            store(energies, _floored_logarithm(energy, job.energy_floor))
        target = pointer(job.target, np.float32) + first * features
        write_rows(target, features, lanes, results, features)
    return 0


def scratch_bytes(nfft: int, features: int, steps: Steps) -> int:
    """What `compute_features` takes."""
    strips = 3 if steps.dithers else 2
    return 4 * LANES * (strips * align_up(nfft, _NORMALS_AT_ONCE) + features) + 256
