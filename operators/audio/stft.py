"""The short-time Fourier transform, planned so that a filter bank can still join it."""

import functools
from typing import NamedTuple, Self

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.rows.builder import Lazy, RowBuilder
from dalilite._engine.rows.values import Cells, Extents, Slot
from dalilite._jit import ADDRESS, LANES, JobRecord, Pointer, Thread, Value, fragment, pool_kernel
from dalilite._jit.machine import clear, local, pointer, take_scratch
from dalilite._jit.values import BUILDER
from dalilite._jit.vector import fold, load, maximum, transpose, zeros

from ..tensor.kernels.strips import write_columns, write_rows
from ..tensor.kernels.window import CONSTANT
from .bands import multiply_strip, strip_at
from .fft import fast_plan_for, spectrum
from .framing import FIELDS, FRAMES_IN_A_PART, Framing, find_frames

_VALUES_AT_ONCE_IN_NUMPY = 1 << 18


class Analysis(NamedTuple):
    """What a spectrogram takes of each frame.

    Attributes:
        window: The float32 weights, as bytes, so that this can be a cache's key.
        power: 2 for each bin's power, or 1 for its magnitude.
    """

    framing: Framing
    window: bytes
    nfft: int
    power: int
    is_time_first: bool


@fragment
def _load_windowed(strip: Pointer, starts: Pointer, offset: Value, window: Pointer) -> None:
    """Weight `LANES` values of each of `LANES` frames, and transpose them into a strip."""
    weights = (window + offset).load(LANES)
    frames = [(pointer(starts[lane], np.float32) + offset).load(LANES) for lane in range(LANES)]
    for index, column in enumerate(transpose([frame * weights for frame in frames])):
        (strip + (offset + index) * LANES).store(column)


@fragment
def _larger(left: Value, right: Value) -> Value:
    # No value here is negative, so they are ordered as their bits are, with NaN above all.
    return maximum(left.view(np.uint32), right.view(np.uint32)).view(np.float32)


@fragment
def _raise_peak(peak: Pointer, values: Value) -> None:
    """Atomically, since several threads may work on one signal."""
    bits = fold(values, _larger).view(np.uint32)
    BUILDER.get().atomic_rmw("umax", peak.view(np.uint32).ir, bits.ir, "monotonic")


@pool_kernel(
    *FIELDS,
    target=ADDRESS,
    window=ADDRESS,
    nfft="i8",
    plan=ADDRESS,
    power="i8",
    bank=ADDRESS,
    features="i8",
    is_time_first="?",
    peak=ADDRESS,
)
def _transform(job: JobRecord, thread: Thread, variant: None) -> int:
    """Write `features` values for each frame: its bins, or their product with a filter `bank`.

    A frame must have at least `LANES` values. The float32 at `peak` rises to the largest result.
    """
    target = pointer(job.target, np.float32)
    window = pointer(job.window, np.float32)
    length, nfft, features = job.length, job.nfft, job.features
    strip, free = take_scratch(thread.scratch, np.float32, max(nfft, features) * LANES)
    bins, free = take_scratch(free, np.float32, (nfft // 2 + 1) * LANES)
    spare, free = take_scratch(free, np.float32, length * LANES)
    starts = local(np.int64, LANES)
    peaks = zeros(np.float32, LANES)
    for start in range(job.start, job.stop, LANES):
        first, lanes = strip_at(start, job.frames)
        find_frames(starts, job, first, lanes, spare)
        for offset in range(0, length, LANES):
            _load_windowed(strip, starts, min(offset, length - LANES), window)
        clear(strip + length * LANES, (nfft - length) * LANES)
        spectrum(bins, strip, nfft, job.plan, job.power)
        result = bins
        if job.bank:
            multiply_strip(strip, bins, job.bank, features)
            result = strip
        for feature in range(features):
            peaks = _larger(peaks, load(result + feature * LANES, LANES))
        if job.is_time_first:
            write_rows(target + first * features, features, lanes, result, features)
        else:
            write_columns(target + first, job.frames, result, features, lanes)
    _raise_peak(pointer(job.peak, np.float32), peaks)
    return 0


def numpy_spectrum(frames: Array, nfft: int, axis: int, power: int) -> Array:
    """The power or the magnitude of each bin, by NumPy's FFT, which takes any size."""
    bins = np.fft.rfft(frames, nfft, axis)
    return np.abs(bins) if power == 1 else bins.real**2 + bins.imag**2


def _transform_with_numpy(analysis: Analysis, audio: Array, output: Array) -> None:
    framing, signal = analysis.framing, audio.reshape(-1)
    spectra = output if analysis.is_time_first else output.T
    window = np.frombuffer(analysis.window, np.float32)
    mirror_period = max(2 * len(signal) - 2, 1)
    at_once = max(_VALUES_AT_ONCE_IN_NUMPY // analysis.nfft, 1)
    for start in range(0, len(spectra), at_once):
        numbers = np.arange(start, min(start + at_once, len(spectra)))
        indices = numbers[:, None] * framing.step - framing.margin + np.arange(framing.length)
        # Mirror the indices into the signal, without repeating its ends.
        frames = signal[np.minimum(indices % mirror_period, -indices % mirror_period)]
        if framing.border == CONSTANT:
            frames[(indices < 0) | (indices >= len(signal))] = 0
        spectra[numbers] = numpy_spectrum(frames * window, analysis.nfft, 1, analysis.power)


class Spectra(Lazy):
    """The spectrogram of a float32 signal, or its product with a filter bank.

    Attributes:
        bins: The number of a spectrum's frequencies.
        peak: Once it is computed, a cell with its largest value; None if NumPy computes it.
    """

    peak: Cells | None = None

    def __init__(self, row: RowBuilder, audio: Slot, analysis: Analysis) -> None:
        self._audio = audio
        self._analysis = analysis
        self._bank: Array | None = None
        self._plan = fast_plan_for(analysis.nfft) if analysis.framing.length >= LANES else None
        self._size = row.size(audio)
        self._frames = row.cells()
        analysis.framing.count_frames(row, self._size, self._frames)
        self.bins = self._features = analysis.nfft // 2 + 1
        extents, shape = self._shape_with(row, self.bins)
        layout = "tf" if analysis.is_time_first else "ft"
        super().__init__(row, audio.dtype, extents, layout, shape)

    def _shape_with(self, row: RowBuilder, features: int) -> tuple[Extents, Cells]:
        extents = (None, features) if self._analysis.is_time_first else (features, None)
        shape = row.shape(extents)
        row.assign(shape[extents.index(None)], self._frames)
        return extents, shape

    @property
    def takes_bank(self) -> bool:
        """Whether `filtered` is possible."""
        return self._bank is None and self._plan is not None

    def filtered(self, row: RowBuilder, bank: Array, filters: int) -> Self:
        """The plan with the frequency axis multiplied by a `banded` matrix of `filters` rows."""
        extents, shape = self._shape_with(row, filters)
        return self.changed(row, _bank=bank, _features=filters, extents=extents, shape=shape)

    def compute(self, row: RowBuilder) -> Slot:
        analysis, framing = self._analysis, self._analysis.framing
        output = row.like(self)
        nanoseconds = 0.3 * analysis.nfft / framing.step
        if self._plan is None:
            row.add_cost(self._size, 20 * nanoseconds)
            transform = functools.partial(_transform_with_numpy, analysis)
            row.python(transform, [self._audio], [output])
            return output

        self.peak = row.cells(dtype=np.float32)
        job = row.job(
            _transform,
            **framing.fields(self._size, self._frames),
            nfft=analysis.nfft,
            power=analysis.power,
            features=self._features,
            is_time_first=analysis.is_time_first,
        )
        halved_window = np.frombuffer(analysis.window, np.float32) * np.float32(0.5)
        tables = {"window": halved_window, "plan": self._plan, "bank": self._bank}
        reads = {name: row.fixed(table) for name, table in tables.items() if table is not None}
        columns = max(analysis.nfft, self._features) + self.bins + framing.length
        row.run(
            job,
            reads={"source": self._audio, **reads},
            writes={"target": output, "peak": self.peak},
            scratch=4 * LANES * columns + 256,
            nanoseconds=nanoseconds,
            per=self._size,
            grain=FRAMES_IN_A_PART,
        )
        return output
