"""`fn.kaldi_fbank`."""

import math
from typing import Literal, NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.rows.builder import RowBuilder, by_row
from dalilite._engine.rows.values import Slot

from ..expressions.elementwise import cast_slot
from ..tensor.kernels.window import REFLECT
from ..tensor.normalize import normalize
from ..tensor.windows import Box, copy_window
from .bands import banded, require_small
from .fft import has_slow_passes, plan_for
from .framing import FRAMES_IN_A_PART, Framing
from .kaldi_kernel import EPSILON, Steps, compute_features, scratch_bytes
from .mel import triangles
from .mono import require_mono

_LONGEST_FRAME = 1 << 16
_LONGEST_SIGNAL = 1 << 60
_SECONDS_PER_MILLISECOND = 0.001

WindowType = Literal["povey", "hamming", "hanning", "rectangular", "blackman"]


def _window(window_type: WindowType, length: int, blackman_coeff: float) -> Array:
    angles = 2 * np.pi * np.arange(length) / (length - 1)
    if window_type == "rectangular":
        return np.ones(length)
    if window_type == "hamming":
        return 0.54 - 0.46 * np.cos(angles)
    if window_type == "blackman":
        return blackman_coeff - 0.5 * np.cos(angles) + (0.5 - blackman_coeff) * np.cos(2 * angles)
    hann = 0.5 - 0.5 * np.cos(angles)
    return hann**0.85 if window_type == "povey" else hann


def _to_mel(hertz: Array | float) -> Array:
    return 1127 * np.log1p(np.divide(hertz, 700))


def _to_hertz(mels: Array) -> Array:
    return 700 * np.expm1(mels / 1127)


class _Bank(NamedTuple):
    """Triangles that are evenly spaced from `low` to `high` Hz, and straight, on the mel scale."""

    filters: int
    low: float
    high: float
    vtln_low: float
    vtln_high: float
    vtln_warp: float

    def _warped(self, hertz: Array) -> Array:
        """Divide by the factor between two knees. Straight lines join those to the fixed ends."""
        lower_knee = self.vtln_low * max(self.vtln_warp, 1)
        upper_knee = self.vtln_high * min(self.vtln_warp, 1)
        if not (self.vtln_warp > 0 and self.low < self.vtln_low and self.vtln_high < self.high):
            raise ValueError(
                "expected a positive vtln_warp, low_freq < vtln_low and vtln_high < high_freq, got "
                f"{self.vtln_warp}, {self.low}, {self.vtln_low}, {self.vtln_high} and {self.high}"
            )
        if not lower_knee < upper_knee:
            raise ValueError(
                f"vtln_warp={self.vtln_warp} leaves nothing between vtln_low={self.vtln_low} and "
                f"vtln_high={self.vtln_high}"
            )
        knees = np.array([lower_knee, upper_knee])
        before = self.low, *knees, self.high
        after = self.low, *knees / self.vtln_warp, self.high
        return np.interp(hertz, before, after)

    def matrix(self, nfft: int, rate: float) -> Array:
        """As a `banded` matrix. The bin at the Nyquist frequency has no weight."""
        require_small(self.filters, nfft // 2)
        edges = np.linspace(_to_mel(self.low), _to_mel(self.high), self.filters + 2)
        if self.vtln_warp != 1:
            edges = _to_mel(self._warped(_to_hertz(edges)))
        return banded(triangles(edges, _to_mel(np.arange(nfft // 2) * rate / nfft)))


@operator
def kaldi_fbank(
    audio: DataNode,
    /,
    *,
    blackman_coeff: float = 0.42,
    channel: int = -1,
    dither: float = 0.0,
    energy_floor: float = 1.0,
    frame_length: float = 25.0,
    frame_shift: float = 10.0,
    high_freq: float = 0.0,
    htk_compat: bool = False,
    low_freq: float = 20.0,
    min_duration: float = 0.0,
    num_mel_bins: int = 23,
    preemphasis_coefficient: float = 0.97,
    raw_energy: bool = True,
    remove_dc_offset: bool = True,
    round_to_power_of_two: bool = True,
    sample_frequency: float = 16000.0,
    snip_edges: bool = True,
    subtract_mean: bool = False,
    use_energy: bool = False,
    use_log_fbank: bool = True,
    use_power: bool = True,
    vtln_high: float = -500.0,
    vtln_low: float = 100.0,
    vtln_warp: float = 1.0,
    window_type: WindowType = "povey",
    seed: int = -1,
) -> DataNode:
    """Kaldi's log-mel filter bank features, as `torchaudio.compliance.kaldi.fbank` gives them.

    Each frame is dithered, freed of its mean, pre-emphasized and windowed. Its spectrum is summed
    into triangular bands, whose logarithms are floored at that of float32's epsilon.

    Args:
        audio: Mono signals of shape (time,), at least one frame long. Their values are taken as
            they are, so decode as INT16, or multiply by 32768, for a model that was trained so.
        blackman_coeff: The constant term of the Blackman window.
        channel: Which channel to take of signals of shape (time, channels); -1 expects mono.
        dither: The standard deviation of Gaussian noise that is added to each frame.
        energy_floor: The least energy, before its logarithm is taken.
        frame_length: In milliseconds. It is rounded down to whole samples, 2 to 65536 of them.
        frame_shift: How far apart frames start, likewise.
        high_freq: Where the last band ends, in Hz; if not positive, from the Nyquist frequency.
        htk_compat: Whether the energy is the last feature, and not the first.
        low_freq: Where the first band starts, in Hz.
        min_duration: A signal of fewer seconds has no frames.
        num_mel_bins: The number of bands, at least 4.
        preemphasis_coefficient: From 0 to 1, as for `fn.preemphasis_filter`.
        raw_energy: Whether the energy is measured before pre-emphasis and the window.
        remove_dc_offset: Whether each frame's mean is subtracted from it.
        round_to_power_of_two: Whether frames are padded with zeros to such a length. Otherwise
            their own must be even.
        sample_frequency: The signals' rate, in Hz.
        snip_edges: Whether frames lie wholly inside the signal. Otherwise there is one for each
            shift, rounded to the nearest count, and the signal is mirrored at its ends.
        subtract_mean: Whether each feature's mean over the signal is subtracted.
        use_energy: Whether the logarithm of each frame's energy is one more feature.
        use_log_fbank: Whether to take the bands' logarithms.
        use_power: Whether bands sum the spectrum's power, and not its magnitude.
        vtln_high: The upper knee of the warp, in Hz; if negative, from the Nyquist frequency.
        vtln_low: Its lower knee.
        vtln_warp: For vocal tract length normalization, what the bands' frequencies between the
            knees are divided by.
        window_type: ``"povey"`` is the symmetric Hann window to the power of 0.85.
        seed: For the dither.

    Returns:
        float32 features of shape (frames, `num_mel_bins`), or one more with `use_energy`.
    """
    length, step = (
        sample_frequency * milliseconds * _SECONDS_PER_MILLISECOND
        for milliseconds in (frame_length, frame_shift)
    )
    if not (sample_frequency > 0 and 2 <= length < _LONGEST_FRAME + 1 and 1 <= step < 2**31):
        raise ValueError(
            f"expected frames of 2 to {_LONGEST_FRAME} samples and a shift of at least 1, got "
            f"frame_length={frame_length} and frame_shift={frame_shift} at "
            f"sample_frequency={sample_frequency}"
        )
    framing = _framing(int(length), int(step), snip_edges, min_duration * sample_frequency)
    nfft = 1 << (framing.length - 1).bit_length() if round_to_power_of_two else framing.length
    if nfft % 2:
        raise ValueError(f"expected an even frame length, got {nfft}; use round_to_power_of_two")

    nyquist = sample_frequency / 2
    high = high_freq if high_freq > 0 else nyquist + high_freq
    if not (num_mel_bins >= 4 and 0 <= low_freq < high <= nyquist):
        raise ValueError(
            f"expected at least 4 bands, and 0 <= low_freq < high_freq <= {nyquist:g}, got "
            f"num_mel_bins={num_mel_bins}, {low_freq} and {high}"
        )
    if not (0 <= preemphasis_coefficient <= 1 and energy_floor >= 0 and math.isfinite(dither)):
        raise ValueError(
            "expected a preemphasis_coefficient from 0 to 1, no negative energy_floor and a finite "
            f"dither, got {preemphasis_coefficient}, {energy_floor} and {dither}"
        )
    upper_knee = vtln_high if vtln_high >= 0 else nyquist + vtln_high
    bank = _Bank(num_mel_bins, low_freq, high, vtln_low, upper_knee, vtln_warp)

    features = node(
        _set_up,
        audio,
        seed=seed if dither else None,
        channel=channel,
        framing=framing,
        window=_window(window_type, framing.length, blackman_coeff),
        bank=bank.matrix(nfft, sample_frequency),
        nfft=nfft,
        filters=num_mel_bins,
        has_energy=use_energy,
        dither=dither,
        removes_dc=remove_dc_offset,
        preemphasis=preemphasis_coefficient,
        power=2 if use_power else 1,
        takes_logarithm=use_log_fbank,
        is_energy_raw=raw_energy,
        is_energy_last=htk_compat,
        energy_floor=max(energy_floor, EPSILON),
    )
    return normalize(features, axes=[0], stddev=1.0) if subtract_mean else features


def _framing(length: int, step: int, snips_edges: bool, least_used_size: float) -> Framing:
    if math.isnan(least_used_size):
        raise ValueError("expected a number of seconds, got min_duration=nan")
    framing = Framing.inside(length, step)
    if not snips_edges:  # Frame i is centred on the middle of shift i.
        margin = length // 2 - step // 2
        framing = framing._replace(margin=margin, border=REFLECT, surplus=step // 2)
    return framing._replace(least_used_size=math.ceil(np.clip(least_used_size, 0, _LONGEST_SIGNAL)))


def _one_channel(row: RowBuilder, audio: Slot, channel: int) -> Slot:
    if channel < 0 or (channel == 0 and audio.ndim == 1):
        require_mono(row, audio)
        return audio
    if audio.ndim != 2:
        raise ValueError(
            f"expected shape (time, channels) for channel={channel}, got {audio.ndim} axes"
        )
    box = Box.along(row, audio, {1: 1})
    row.assign(box.anchor[1], row.constant(channel))
    row.assign(box.shape[1], row.constant(1))
    return copy_window(row, audio, box.obeying(row, audio, "error"))


@by_row
def _set_up(
    row: RowBuilder,
    audio: Slot,
    *,
    channel: int,
    framing: Framing,
    window: Array,
    bank: Array,
    nfft: int,
    filters: int,
    has_energy: bool,
    dither: float,
    **fields: float,
) -> Slot:
    """`fields` are further ones of the kernel's job."""
    signal = cast_slot(row, _one_channel(row, audio, channel), np.float32)
    features = filters + has_energy
    output = row.sample(np.float32, (None, features), "tf")
    size, frames = row.size(signal), output.shape[0]
    framing.count_frames(row, size, frames)
    job = row.job(
        compute_features,
        **framing.fields(size, frames),
        **fields,
        nfft=nfft,
        filters=filters,
        has_energy=has_energy,
        dither=dither,
        key=row.key() if dither else 0,
    )
    steps = Steps(dithers=dither != 0, has_slow_passes=has_slow_passes(nfft))
    tables = {
        "window": (window / 2).astype(np.float32),
        "plan": plan_for(nfft),
        "bank": bank,
    }
    row.run(
        job,
        steps,
        reads={"source": signal} | {name: row.fixed(table) for name, table in tables.items()},
        writes={"target": output},
        scratch=scratch_bytes(nfft, features, steps),
        nanoseconds=0.5 * nfft / framing.step,
        per=size,
        grain=FRAMES_IN_A_PART,
    )
    return output
