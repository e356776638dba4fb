"""`fn.mel_filter_bank` and `mfcc`."""

import functools
import math
from typing import Literal, NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.rows.builder import RowBuilder, by_row
from dalilite._engine.rows.values import Slot
from dalilite._engine.stages.arguments import find_axes

from .bands import Matrices, banded, multiply, require_small
from .stft import Spectra

# Slaney's scale is linear up to a knee, and logarithmic above.
_HZ_PER_MEL = 200 / 3
_KNEE_HZ, _KNEE_MEL = 1000, 15
_LOG_PER_MEL = math.log(6.4) / 27
_HTK_KNEE_HZ = 700


class _Bank(NamedTuple):
    """Triangular filters from `low` to `high` Hz, of which each peaks where the next one starts."""

    filters: int
    sample_rate: float
    low: float
    high: float
    is_htk: bool
    has_unit_area: bool

    def edges(self) -> Array:
        """Where the triangles start, peak and end, in Hz."""
        ends = np.array([self.low, self.high])
        if self.is_htk:
            first, last = np.log1p(ends / _HTK_KNEE_HZ)
            return _HTK_KNEE_HZ * np.expm1(np.linspace(first, last, self.filters + 2))
        mels_above_knee = _KNEE_MEL + np.log(np.maximum(ends, _KNEE_HZ) / _KNEE_HZ) / _LOG_PER_MEL
        first, last = np.where(ends < _KNEE_HZ, ends / _HZ_PER_MEL, mels_above_knee)
        mels = np.linspace(first, last, self.filters + 2)
        hertz_above_knee = _KNEE_HZ * np.exp((mels - _KNEE_MEL) * _LOG_PER_MEL)
        return np.where(mels < _KNEE_MEL, mels * _HZ_PER_MEL, hertz_above_knee)


def triangles(edges: Array, positions: Array) -> Array:
    """For each three neighbouring `edges`, the height at `positions` of a triangle of height 1."""
    start, peak, end = edges[:-2, None], edges[1:-1, None], edges[2:, None]
    rising = (positions - start) / (peak - start)
    falling = (end - positions) / (end - peak)
    return np.maximum(np.minimum(rising, falling), 0)


@functools.lru_cache(32)
def _mel_matrix(bank: _Bank, bins: int) -> Array:
    if bins < 2:
        raise ValueError(f"expected a spectrum of at least 2 bins, got {bins}")
    require_small(bank.filters, bins)
    edges = bank.edges()
    weights = triangles(edges, np.linspace(0, bank.sample_rate / 2, bins))
    if bank.has_unit_area:
        weights *= 2 / (edges[2:, None] - edges[:-2, None])
    return banded(weights)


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


@by_row
def _filter(row: RowBuilder, spectra: Slot | Spectra, *, bank: _Bank) -> Slot | Spectra:
    if isinstance(spectra, Spectra) and spectra.takes_bank:
        return spectra.filtered(row, _mel_matrix(bank, spectra.bins), bank.filters)
    last_but_one = [max(spectra.ndim - 2, 0)]
    (axis,) = find_axes(spectra, last_but_one, spectra.layout and "f") or []
    matrices = Matrices(functools.partial(_mel_matrix, bank), bank.filters)
    return multiply(row, row.computed(spectra), axis, matrices)


@functools.lru_cache(32)
def _cosine_matrix(dct_type: int, count: int, normalize: bool, lifter: float, size: int) -> Array:
    """The first `count` basis functions of a DCT of `size` values."""
    if size < (2 if dct_type == 1 else 1):
        raise ValueError(f"an axis of {size} is too short for a DCT of type {dct_type}")
    require_small(min(count, size), size)
    k, n = np.ogrid[: min(count, size), :size]
    if dct_type == 1:
        matrix = np.cos(np.pi * k * n / (size - 1))
        matrix[:, [0, -1]] /= 2
    else:
        frequency_shift = 0.5 if dct_type in (3, 4) else 0.0
        time_shift = 0.5 if dct_type in (2, 4) else 0.0
        matrix = np.cos(np.pi / size * (k + frequency_shift) * (n + time_shift))
    if dct_type == 3:
        matrix[:, 0] = math.sqrt(0.5) if normalize else 0.5
    if normalize:
        matrix *= math.sqrt(2 / size)
    if normalize and dct_type == 2:
        matrix[0] *= math.sqrt(0.5)
    if lifter:
        matrix *= 1 + lifter / 2 * np.sin(np.pi * (k + 1) / lifter)
    return banded(matrix)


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
    make = functools.partial(_cosine_matrix, dct_type, n_mfcc, normalize, lifter)
    return node(_cepstrum, spectra, axis=axis, matrices=Matrices(make, n_mfcc, is_truncated=True))


@by_row
def _cepstrum(row: RowBuilder, spectra: Slot, *, axis: int, matrices: Matrices) -> Slot:
    (axis,) = find_axes(spectra, [axis], None) or []
    return multiply(row, spectra, axis, matrices)
