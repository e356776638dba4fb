"""A planned spectrogram, which a filter bank can still join."""

import functools
from typing import Any, NamedTuple, Self

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.batches.memory import address_of
from dalilite._engine.pool.kernel_call import KernelCall
from dalilite._engine.pool.work import PythonWork, SetUp, equal_chunks
from dalilite._engine.stages.context import OpContext
from dalilite._engine.stages.deferred import Deferred
from dalilite._engine.stages.fusion import Staged, run_on
from dalilite._engine.stages.handover import resolve
from dalilite._jit import ADDRESS, LANES, Pointer, Value, fragment, pool_kernel
from dalilite._jit.machine import address, clear, local, pointer, take_scratch
from dalilite._jit.vector import fold, load, maximum, transpose, zeros

from ..tensor.kernels.strips import write_columns, write_rows
from ..tensor.kernels.window import CONSTANT, REFLECT_101, locate
from .bands import Bands, multiply_strip, next_strip
from .fft import plan_for, spectrum

_FRAMES_AT_ONCE = 4096
"""Longer signals are cut into parts, so that even one uses every thread."""


class Framing(NamedTuple):
    """How a signal is cut into frames, and what is taken of each.

    Attributes:
        window: The float32 weights, as bytes, so that this can be a cache's key.
    """

    window: bytes
    step: int
    centred: bool
    reflects: bool
    nfft: int
    power: int
    time_first: bool

    @property
    def length(self) -> int:
        """The number of values in a frame."""
        return len(self.window) // 4

    @property
    def margin(self) -> int:
        """How far the first frame starts before the signal."""
        return self.length // 2 * self.centred


@fragment
def _load_square(strip: Pointer, frames: Pointer, offset: Any, window: Pointer) -> None:
    weights = (window + offset).load(LANES)
    rows = [(pointer(frames[lane], np.float32) + offset).load(LANES) for lane in range(LANES)]
    for index, column in enumerate(transpose([row * weights for row in rows])):
        (strip + (offset + index) * LANES).store(column)


@fragment
def _larger(left: Value, right: Value) -> Value:
    # No value here is negative, so they are ordered as their bits are, with NaN above all.
    return maximum(left.view(np.uint32), right.view(np.uint32)).view(np.float32)


@fragment
def _largest(vector: Value) -> Value:
    return fold(vector, _larger)


@pool_kernel(
    source=ADDRESS,
    size="i8",
    target=ADDRESS,
    frames="i8",
    first="i8",
    count="i8",
    window=ADDRESS,
    length="i8",
    step="i8",
    margin="i8",
    border="i8",
    nfft="i8",
    plan=ADDRESS,
    power="i8",
    bands=ADDRESS,
    rows="i8",
    time_first="?",
    peak="f4",
)
def _transform(job: Any, thread: Any, variant: None) -> int:
    # Does `count` of the sample's `frames`, from `first` on. A frame is at least `LANES` long.
    source, target = (
        pointer(resolve(job.source, thread), np.float32),
        pointer(job.target, np.float32),
    )
    length, nfft, rows, window = job.length, job.nfft, job.rows, pointer(job.window, np.float32)
    strip, free = take_scratch(thread.scratch, np.float32, max(nfft, rows) * LANES)
    bins, free = take_scratch(free, np.float32, (nfft // 2 + 1) * LANES)
    padded, free = take_scratch(free, np.float32, length * LANES)
    frames, peaks = local(np.int64, LANES), zeros(np.float32, LANES)
    for start in range(job.first, job.first + job.count, LANES):
        first, lanes = next_strip(start, job.frames)
        for lane in range(LANES):
            begin = (first + min(lane, lanes - 1)) * job.step - job.margin
            frame = source + begin
            if begin < 0 or begin + length > job.size:
                frame = padded + min(lane, lanes - 1) * length
                for index in range(length if lane < lanes else 0):
                    found = locate(begin + index, job.size, job.border)
                    frame[index] = source[found] if found >= 0 else np.float32(0)
            frames[lane] = address(frame)
        for offset in range(0, length, LANES):
            _load_square(strip, frames, min(offset, length - LANES), window)
        clear(strip + length * LANES, (nfft - length) * LANES)
        spectrum(bins, strip, nfft, job.plan, job.power)
        if job.bands:
            multiply_strip(strip, bins, job.bands, rows)
        result = strip if job.bands else bins
        for row in range(rows):
            peaks = _larger(peaks, load(result + row * LANES, LANES))
        if job.time_first:
            write_rows(target + first * rows, rows, lanes, result, rows, False)
        else:
            write_columns(target + first, job.frames, result, rows, lanes)
    job.peak = _largest(peaks)
    return 0


@functools.lru_cache(32)
def _halved(window: bytes) -> Array:
    return np.frombuffer(window, np.float32) * np.float32(0.5)


def numpy_spectrum(frames: Array, nfft: int, axis: int, power: int) -> Array:
    """The power or the magnitude of each bin, by NumPy's FFT, which takes any size."""
    bins = np.fft.rfft(frames, nfft, axis)
    return np.abs(bins) if power == 1 else bins.real**2 + bins.imag**2


class Spectra(Deferred):
    """The spectrogram of `audio`, or with `bands` its product with those.

    Attributes:
        peaks: Each sample's largest value, if computing them came across it.
    """

    peaks: Array | None = None

    def __init__(
        self,
        context: OpContext,
        audio: Batch | Staged,
        framing: Framing,
        bands: Bands | None = None,
    ) -> None:
        self._context, self._audio, self.framing, self._bands = context, audio, framing, bands
        self._rows = bands.rows if bands else framing.nfft // 2 + 1
        reach = audio.sizes if framing.centred else audio.sizes - framing.length
        self._frames = reach // framing.step + 1
        shapes = np.stack([np.full_like(self._frames, self._rows), self._frames], axis=1)
        layout = "tf" if framing.time_first else "ft"
        super().__init__(shapes[:, ::-1] if framing.time_first else shapes, np.float32, layout)

    @property
    def takes_bands(self) -> bool:
        """Whether `filtered` is possible."""
        return self._bands is None and self._plan is not None

    @property
    def _plan(self) -> Array | None:
        return plan_for(self.framing.nfft) if self.framing.length >= LANES else None

    def filtered(self, bands: Bands) -> Self:
        """The plan with the frequency axis multiplied by `bands`."""
        return type(self)(self._context, self._audio, self.framing, bands)

    def compute(self) -> SetUp[Batch]:
        output = self._context.allocate(self.shapes, np.float32, self.layout)
        framing, audio = self.framing, self._audio
        rows, firsts, counts = equal_chunks(self._frames, _FRAMES_AT_ONCE)
        cost = output.sizes[rows]
        plan = self._plan
        if isinstance(audio, Staged) and (plan is None or len(rows) > len(self)):
            audio = yield from audio.compute()
        if plan is None:
            assert isinstance(audio, Batch)
            parts = list(zip(rows.tolist(), firsts.tolist(), counts.tolist(), strict=True))
            calls = PythonWork(lambda index: self._with_numpy(audio, output, *parts[index]), cost)
            yield calls
            self._context.reject({parts[index][0]: error for index, error in calls.errors.items()})
            return output
        window = _halved(framing.window)
        jobs = _transform.jobs(
            len(rows),
            source=audio.addresses[rows],
            size=audio.sizes[rows],
            target=output.addresses[rows],
            frames=self._frames[rows],
            first=firsts,
            count=counts,
            window=address_of(window),
            length=framing.length,
            step=framing.step,
            margin=framing.margin,
            border=REFLECT_101 if framing.reflects else CONSTANT,
            nfft=framing.nfft,
            plan=address_of(plan),
            power=framing.power,
            bands=address_of(self._bands.words) if self._bands else 0,
            rows=self._rows,
            time_first=framing.time_first,
        )
        columns = max(framing.nfft, self._rows) + framing.nfft // 2 + 1 + framing.length
        holds = audio, output, window, plan, self._bands and self._bands.words
        call = KernelCall(_transform, jobs, scratch=4 * LANES * columns + 256, holds=holds)
        yield from run_on(audio, call, cost=cost, nanoseconds=0.3 * framing.nfft * counts.sum())
        self.peaks = np.maximum.reduceat(jobs["peak"], np.flatnonzero(firsts == 0))
        return output

    def _with_numpy(self, audio: Batch, output: Batch, row: int, first: int, count: int) -> None:
        framing, signal = self.framing, audio[row].reshape(-1)
        result = output[row] if framing.time_first else output[row].T
        window, at_once = np.frombuffer(framing.window, np.float32), max(2**18 // framing.nfft, 1)
        for start in range(first, first + count, at_once):
            numbers = np.arange(start, min(start + at_once, first + count))
            indices = numbers[:, None] * framing.step - framing.margin + np.arange(framing.length)
            period = max(2 * len(signal) - 2, 1)
            frames = signal[np.minimum(indices % period, -indices % period)]
            if not framing.reflects:
                frames[(indices < 0) | (indices >= len(signal))] = 0
            result[numbers] = numpy_spectrum(frames * window, framing.nfft, 1, framing.power)
