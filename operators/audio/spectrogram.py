"""`fn.spectrogram` and `power_spectrum`."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from dalilite._engine.batches.batch import Batch
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.pool.work import PythonWork, SetUp
from dalilite._engine.rows.bridge import run_by_row
from dalilite._engine.rows.builder import RowBuilder, by_row
from dalilite._engine.rows.values import Slot
from dalilite._engine.stages.arguments import Typed, find_axes
from dalilite._engine.stages.context import OpContext
from dalilite._engine.stages.packing import pack

from ..tensor.kernels.window import CONSTANT, REFLECT_101
from .fft import fast_plan_for
from .framing import Framing
from .mono import require_mono
from .stft import Analysis, Spectra, numpy_spectrum

MAX_NFFT = 1 << 28


def _require_float(data: Typed) -> None:
    if data.dtype != np.float32:
        raise TypeError(f"expected float32, got {data.dtype}; decode it as FLOAT, or use fn.cast")


@operator
def spectrogram(
    audio: DataNode,
    /,
    *,
    window_length: int = 512,
    window_step: int = 256,
    nfft: int | None = None,
    window_fn: Sequence[float] | None = None,
    power: Literal[1, 2] = 2,
    center_windows: bool = True,
    reflect_padding: bool = True,
    layout: Literal["ft", "tf"] = "ft",
) -> DataNode:
    """The spectrum of each overlapping frame of a signal, in ``nfft // 2 + 1`` bins.

    It is fastest for an even `nfft` up to 8192 with no prime factor beyond 5.

    Args:
        audio: float32 mono signals, with at most one axis longer than 1.
        window_length: The number of values in a frame.
        window_step: How far apart frames start.
        nfft: The size that frames are padded to with zeros; by default, `window_length`.
        window_fn: The weights of a frame. The default is DALI's Hann window,
            ``0.5 - 0.5 * cos(2 * pi * (n + 0.5) / window_length)``.
        power: 2 for the power of each bin, or 1 for its magnitude.
        center_windows: Whether frames are centred on multiples of the step, which gives
            ``length // window_step + 1`` of them. Otherwise they lie wholly inside the signal.
        reflect_padding: Whether centred frames see the signal mirrored at its ends, and not zeros.
        layout: Frequency first, or time first.
    """
    nfft = window_length if nfft is None else nfft
    if not (0 < window_length <= nfft <= MAX_NFFT and 0 < window_step <= MAX_NFFT):
        raise ValueError(
            "expected 0 < window_length <= nfft <= 2**28 and such a window_step, got "
            f"{window_length}, {nfft} and {window_step}"
        )
    hann = 0.5 - 0.5 * np.cos(2 * np.pi * (np.arange(window_length) + 0.5) / window_length)
    window = np.array(window_fn or hann, np.float32)
    if len(window) != window_length:
        raise ValueError(f"expected {window_length} values of window_fn, got {len(window)}")
    if center_windows:
        border = REFLECT_101 if reflect_padding else CONSTANT
        framing = Framing.centred(window_length, window_step, border)
    else:
        framing = Framing.inside(window_length, window_step)
    analysis = Analysis(framing, window.tobytes(), nfft, power, is_time_first=layout == "tf")
    return node(_plan, audio, analysis=analysis)


@by_row
def _plan(row: RowBuilder, audio: Slot, *, analysis: Analysis) -> Spectra:
    _require_float(audio)
    require_mono(row, audio)
    return Spectra(row, audio, analysis)


@operator
def power_spectrum(
    data: DataNode, /, *, axis: int = -1, nfft: int | None = None, power: Literal[1, 2] = 2
) -> DataNode:
    """The spectrum along one axis, in ``nfft // 2 + 1`` bins, with no window.

    Args:
        data: float32 samples.
        axis: The axis to transform.
        nfft: The size that it is cut to, or padded to with zeros; by default, its own.
        power: 2 for the power of each bin, or 1 for its magnitude.
    """
    if nfft is not None and not 0 < nfft <= MAX_NFFT:
        raise ValueError(f"expected a size from 1 to 2**28, got nfft={nfft}")
    return node(_whole_spectrum, data, axis=axis, nfft=nfft, power=power)


def _whole_spectrum(
    context: OpContext, data: Batch, *, axis: int, nfft: int | None, power: int
) -> SetUp[Batch]:
    """A plain set-up, since the FFT needs many signals to fill its lanes, and a row may be one."""
    _require_float(data)
    (axis,) = find_axes(data, [axis], None) or []
    if nfft is None:
        context.require(data.shapes[:, axis] > 0, lambda _: "an empty signal needs an nfft")
    sizes = np.full(len(context), nfft or data.shapes[:, axis])
    shapes = data.shapes.copy()
    shapes[:, axis] = sizes // 2 + 1
    length = data.extent(axis) if axis == data.ndim - 1 else None
    if length and data.total and fast_plan_for(size := nfft or length) is not None:
        # All signals, end to end, are the frames of one.
        window = np.ones(min(length, size), np.float32)
        framing = Framing.inside(len(window), length)
        analysis = Analysis(framing, window.tobytes(), size, power, is_time_first=True)
        joined = Batch.of((yield from pack(data, context.memory)).flat()[None])
        one_row = context.take(np.zeros(1, np.int64))
        (spectra,) = yield from run_by_row(one_row, _plan, joined, analysis=analysis)
        return Batch.cut_from(spectra.flat(), shapes, data.layout)
    output = context.allocate(shapes, np.float32, data.layout)

    def transform(row: int) -> None:
        output[row][...] = numpy_spectrum(data[row], int(sizes[row]), axis, power)

    jobs = PythonWork(transform, output.sizes)
    yield jobs
    context.reject(jobs.errors)
    return output
