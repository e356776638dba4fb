"""`fn.kaldi_fbank` against torchaudio."""

import inspect

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torchaudio.compliance import kaldi

import dalilite
from dalilite import fn
from tests.helpers.guards import guarded
from tests.helpers.sounds import tone, write
from tests.helpers.support import run, samples

pytestmark = pytest.mark.usefixtures("guard_pages")


def expected_for(audio, **options):
    return kaldi.fbank(torch.from_numpy(np.array(audio, np.float32, ndmin=2)), **options).numpy()


def assert_close(actual, expected):
    assert (actual.shape, actual.dtype) == (expected.shape, np.float32)
    np.testing.assert_allclose(actual, expected, 0, 1e-4 * abs(expected).max(initial=0))


def test_the_options_and_their_defaults_are_torchaudios():
    ours, theirs = (
        {name: one.default for name, one in list(inspect.signature(f).parameters.items())[1:]}
        for f in (fn.kaldi_fbank, kaldi.fbank)
    )
    assert ours == theirs | {"seed": -1}


@pytest.mark.parametrize("size", [400, 559, 560, 2960, 48_017])
@pytest.mark.parametrize("scale", [1, 32768])
def test_the_defaults(size, scale):
    audio = guarded(tone(size)[:, 0] * scale)
    assert_close(fn.kaldi_fbank(audio), expected_for(audio))
    assert_close(fn.kaldi_fbank(audio, num_mel_bins=80), expected_for(audio, num_mel_bins=80))


_FLAGS = "htk_compat raw_energy remove_dc_offset snip_edges use_energy use_log_fbank use_power"
_OPTIONS = {
    **dict.fromkeys(_FLAGS.split(), st.booleans()),
    "blackman_coeff": st.just(0.4),
    "energy_floor": st.sampled_from([0.0, 1e9]),
    "frame_length": st.sampled_from([1.0, 10.0, 32.0]),
    "frame_shift": st.sampled_from([2.5, 12.5, 40.0]),
    "high_freq": st.sampled_from([-400.0, 3800.0]),
    "low_freq": st.sampled_from([0.0, 64.0]),
    "num_mel_bins": st.sampled_from([4, 13, 40]),
    "preemphasis_coefficient": st.sampled_from([0.0, 0.5]),
    "sample_frequency": st.sampled_from([8000.0, 22050.0, 48000.0]),
    "window_type": st.sampled_from(kaldi.WINDOWS),
}


@settings(max_examples=300)
@given(st.fixed_dictionaries({}, optional=_OPTIONS), st.integers(2000, 9000))
def test_any_options(options, size):
    audio = guarded((tone(size)[:, 0] + 0.1) * 9000)
    assert_close(fn.kaldi_fbank(audio, **options), expected_for(audio, **options))


@pytest.mark.parametrize("length", [2, 14, 154, 400, 1102, 2018, 9800])
def test_any_even_length_needs_no_padding(length):
    audio = guarded(tone(30_000)[:, 0] * 9000)
    options = {"sample_frequency": 1000, "frame_length": length + 0.5, "frame_shift": 701.5}
    options |= {"round_to_power_of_two": False, "use_log_fbank": False}
    assert_close(fn.kaldi_fbank(audio, **options), expected_for(audio, **options))


@pytest.mark.parametrize("warp", [0.85, 1.2])
def test_vocal_tract_length_normalization(warp):
    audio = tone(4000)[:, 0] * 9000
    assert_close(fn.kaldi_fbank(audio, vtln_warp=warp), expected_for(audio, vtln_warp=warp))


def test_the_mean_is_subtracted():
    audio = tone(9000)[:, 0] * np.linspace(1, 9000, 9000, dtype=np.float32)
    options = {"subtract_mean": True, "use_energy": True}
    assert_close(fn.kaldi_fbank(audio, **options), expected_for(audio, **options))


def test_channels_and_integers():
    stereo = (tone(4000, 2) * 30_000).astype(np.int16)
    assert_close(fn.kaldi_fbank(stereo, channel=1), expected_for(stereo.T, channel=1))
    assert_close(fn.kaldi_fbank(stereo[:, :1]), expected_for(stereo.T))


def test_silence_and_a_signal_below_min_duration():
    silence = np.zeros(999, np.float32)
    assert_close(fn.kaldi_fbank(silence, use_energy=True), expected_for(silence, use_energy=True))
    options = {"min_duration": 0.1, "subtract_mean": True}
    (features,) = run(lambda fn, x: fn.kaldi_fbank(x, **options), [tone(1599), tone(1600)])
    assert features.shape() == [(0, 23), (8, 23)]


def test_dither_has_torchaudios_distribution_and_depends_only_on_the_seed():
    silence = np.zeros(1_600_000, np.float32)
    options = {"dither": 3.0, "use_energy": True}
    torch.manual_seed(0)
    expected = expected_for(silence, **options)

    def features(threads):
        rows = [silence, silence[:9000]]
        return samples(run(lambda fn, x: fn.kaldi_fbank(x, **options), rows, threads=threads)[0])

    long, short = features(threads=2)

    np.testing.assert_allclose(long.mean(axis=0), expected.mean(axis=0), atol=0.04)
    np.testing.assert_allclose(long.std(axis=0), expected.std(axis=0), rtol=0.05)
    assert abs(np.corrcoef(long[1:, 0], long[:-1, 0])[0, 1]) < 0.05  # Though the frames overlap.
    assert (short != long[: len(short)]).all()
    np.testing.assert_array_equal(features(threads=1)[0], long)


def test_from_a_files_bytes():
    audio = (tone(9000)[:, 0] * 30_000).astype(np.int16)

    @dalilite.compile
    def features(file):
        return fn.kaldi_fbank(fn.decoders.audio(file, downmix=True)[0] * 32768, num_mel_bins=80)

    assert_close(features(bytes(write(audio, "FLAC"))), expected_for(audio, num_mel_bins=80))


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        (399, {}, "at least 400 audio samples, got 399"),
        (399, {"snip_edges": False}, "at least 400 audio samples"),
        ((999, 2), {}, "downmix=True"),
        ((999, 2), {"channel": 2}, "out of bounds"),
        (999, {"channel": 1}, r"\(time, channels\)"),
        (999, {"frame_length": 0.1}, "frames of 2 to 65536 samples"),
        (999, {"frame_shift": 0}, "shift of at least 1"),
        (999, {"sample_frequency": np.nan}, "sample_frequency=nan"),
        (999, {"frame_length": 25.07, "round_to_power_of_two": False}, "even frame length"),
        (999, {"num_mel_bins": 3}, "at least 4 bands"),
        (999, {"high_freq": 8001}, "high_freq <= 8000"),
        (999, {"preemphasis_coefficient": 2}, "from 0 to 1"),
        (999, {"vtln_warp": 1.1, "vtln_low": 10}, "low_freq < vtln_low"),
        (999, {"vtln_warp": 100}, "leaves nothing"),
    ],
)
def test_bad_arguments(shape, options, message):
    with pytest.raises(ValueError, match=message):
        fn.kaldi_fbank(np.ones(shape, np.float32), **options)
