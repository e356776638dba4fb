"""`fn.mel_filter_bank` and `mfcc`."""

import functools
import math
from typing import Literal, NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.pool.work import SetUp
from dalilite._engine.stages.arguments import find_axes
from dalilite._engine.stages.context import OpContext

from .bands import Bands, multiply
from .stft import Spectra

_MAX_WEIGHTS = 1 << 26
# Slaney's scale is linear up to 1000 Hz, which is 15 mel, and logarithmic above.
_HZ_PER_MEL, _KNEE_HZ, _KNEE_MEL, _LOG_PER_MEL = 200 / 3, 1000, 15, math.log(6.4) / 27


def _require_small(rows: int, columns: int) -> None:
    if rows * columns > _MAX_WEIGHTS:
        raise ValueError(f"expected a matrix of at most 2**26 weights, got {rows} by {columns}")


class _Bank(NamedTuple):
    filters: int
    sample_rate: float
    low: float
    high: float
    htk: bool
    normalize: bool

    def edges(self) -> Array:
        """Where the triangles start, peak and end, in Hz."""
        ends = np.array([self.low, self.high])
        if self.htk:
            first, last = np.log1p(ends / 700)
            return 700 * np.expm1(np.linspace(first, last, self.filters + 2))
        above = _KNEE_MEL + np.log(np.maximum(ends, _KNEE_HZ) / _KNEE_HZ) / _LOG_PER_MEL
        first, last = np.where(ends < _KNEE_HZ, ends / _HZ_PER_MEL, above)
        mels = np.linspace(first, last, self.filters + 2)
        curved = _KNEE_HZ * np.exp((mels - _KNEE_MEL) * _LOG_PER_MEL)
        return np.where(mels < _KNEE_MEL, mels * _HZ_PER_MEL, curved)


@functools.lru_cache(32)
def _mel_bands(bank: _Bank, bins: int) -> Bands:
    if bins < 2:
        raise ValueError(f"expected a spectrum of at least 2 bins, got {bins}")
    _require_small(bank.filters, bins)
    edges, frequencies = bank.edges()[:, None], np.linspace(0, bank.sample_rate / 2, bins)
    start, peak, end = edges[:-2], edges[1:-1], edges[2:]
    sides = (frequencies - start) / (peak - start), (end - frequencies) / (end - peak)
    return Bands.of(
        np.maximum(np.minimum(*sides), 0) * (2 / (end - start) if bank.normalize else 1)
    )


@operator
def mel_filter_bank(
    spectra: DataNode,
    /,
    *,
    nfilter: int = 128,
    sample_rate: float = 44100.0,
    freq_low: float = 0.0,
    freq_high: float = 0.0,
    mel_formula: Literal["slaney", "htk"] = "slaney",
    normalize: bool = True,
) -> DataNode:
    """Sum a spectrum into triangular bands that are evenly spaced in pitch.

    A band so narrow that it catches no bin is 0.

    Args:
        spectra: float32 samples whose ``f`` axis runs from 0 to half the sample rate. Without a
            layout, that is the last axis but one, or the only one.
        nfilter: The number of bands.
        sample_rate: The signal's, in Hz.
        freq_low: Where the first band starts, in Hz.
        freq_high: Where the last band ends; 0 for half the sample rate.
        mel_formula: Slaney's scale, which is librosa's default, or HTK's.
        normalize: Whether each triangle has an area of 1, and not a peak of 1.
    """
    high = freq_high if freq_high > 0 else sample_rate / 2
    if not (nfilter > 0 and 0 <= freq_low < high < math.inf and 0 < sample_rate < math.inf):
        raise ValueError(
            f"expected a positive nfilter and sample_rate, and 0 <= freq_low < freq_high, got "
            f"{nfilter}, {sample_rate}, {freq_low} and {high}"
        )
    bank = _Bank(nfilter, sample_rate, freq_low, high, mel_formula == "htk", normalize)
    return node(_filter, spectra, absorbs=(Spectra,), bank=bank)


def _filter(context: OpContext, spectra: Batch | Spectra, *, bank: _Bank) -> SetUp[Batch | Spectra]:
    if isinstance(spectra, Spectra):
        if spectra.takes_bands:
            return spectra.filtered(_mel_bands(bank, spectra.framing.nfft // 2 + 1))
        spectra = yield from spectra.compute()
    last_but_one = [max(spectra.ndim - 2, 0)]
    (axis,) = find_axes(spectra, last_but_one, spectra.layout and "f") or []
    return (yield from multiply(context, spectra, axis, functools.partial(_mel_bands, bank)))


@functools.lru_cache(32)
def _cosine_bands(kind: int, count: int, normalize: bool, lifter: float, size: int) -> Bands:
    if size < (2 if kind == 1 else 1):
        raise ValueError(f"an axis of {size} is too short for a DCT of type {kind}")
    _require_small(min(count, size), size)
    k, n = np.ogrid[: min(count, size), :size]
    if kind == 1:
        matrix = np.cos(np.pi * k * n / (size - 1))
        matrix[:, [0, -1]] /= 2
    else:
        matrix = np.cos(np.pi / size * (k + 0.5 * (kind > 2)) * (n + 0.5 * (kind != 3)))
    if kind == 3:
        matrix[:, 0] = math.sqrt(0.5) if normalize else 0.5
    if normalize:
        matrix *= math.sqrt(2 / size)
        matrix[0] *= math.sqrt(0.5) if kind == 2 else 1
    return Bands.of(
        matrix * (1 + lifter / 2 * np.sin(np.pi * (k + 1) / lifter)) if lifter else matrix
    )


@operator
def mfcc(
    spectra: DataNode,
    /,
    *,
    n_mfcc: int = 20,
    dct_type: Literal[1, 2, 3, 4] = 2,
    normalize: bool = False,
    lifter: float = 0.0,
    axis: int = 0,
) -> DataNode:
    """The first coefficients of a discrete cosine transform, usually of a log-mel spectrogram.

    Args:
        spectra: float32 samples.
        n_mfcc: How many coefficients; never more than the axis has values.
        dct_type: The kind of transform. Without `normalize`, each is half of SciPy's.
        normalize: Whether the basis is orthonormal; not for type 1.
        lifter: Unless 0, scales coefficient k by ``1 + lifter / 2 * sin(pi * (k + 1) / lifter)``.
        axis: The axis to transform.
    """
    if n_mfcc < 1 or (normalize and dct_type == 1):
        raise ValueError("expected a positive n_mfcc, and no normalize with dct_type=1")
    bands_for = functools.partial(_cosine_bands, dct_type, n_mfcc, normalize, lifter)
    return node(_cepstrum, spectra, axis=axis, bands_for=bands_for)


def _cepstrum(
    context: OpContext, spectra: Batch, *, axis: int, bands_for: "functools.partial[Bands]"
) -> SetUp[Batch]:
    (axis,) = find_axes(spectra, [axis], None) or []
    return multiply(context, spectra, axis, bands_for)
