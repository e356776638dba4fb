import tracemalloc
from unittest import mock

import numpy as np
import pytest
import scipy.fft
import scipy.signal
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

import dalilite
from dalilite import fn, types
from dalilite._engine.rows.program import Program
from dalilite.tensors import TensorCPU
from tests.helpers.guards import guarded
from tests.helpers.sounds import tone, write
from tests.helpers.support import noise, run, samples

pytestmark = pytest.mark.usefixtures("guard_pages")


def assert_close(actual, expected, share=1e-5):
    assert (actual.shape, actual.dtype) == (expected.shape, np.float32)
    np.testing.assert_allclose(actual, expected, 0, share * np.abs(expected).max(initial=0))


@pytest.mark.parametrize("length", [1, 2, 4001, 70_001])
def test_preemphasis_with_a_zero_border_is_a_fir_filter(length):
    audio = guarded(noise(length, np.float32))
    expected = scipy.signal.lfilter([1, -0.9], 1, audio)
    assert_close(fn.preemphasis_filter(audio, preemph_coeff=0.9, border="zero"), expected)


def test_one_value_reflects_itself():
    assert fn.preemphasis_filter(guarded(np.float32([4])), preemph_coeff=0.5, border="reflect") == [
        2
    ]


@settings(max_examples=300)
@given(
    st.one_of(st.sampled_from([256, 400, 480, 512, 1024, 2048, 8192, 10000]), st.integers(1, 200)),
    st.integers(1, 3000),
    st.sampled_from(["reflect", "constant", None]),
    st.sampled_from(["ft", "tf"]),
    st.sampled_from([1, 2]),
    st.data(),
)
def test_spectrogram_is_scipys_fft_of_each_frame(nfft, size, border, layout, power, data):
    length = data.draw(st.one_of(st.just(nfft), st.integers(1, nfft)))
    step, window = data.draw(st.integers(1 + nfft // 40, nfft + 9)), noise(length, np.float32, 1)
    audio = guarded(noise(size + (0 if border else length - 1), np.float32))
    padded = np.pad(audio, (length // 2, length - length // 2), border) if border else audio
    frames = sliding_window_view(padded.astype(float), length)[::step] * window
    expected = abs(scipy.fft.rfft(frames, nfft)) ** power

    actual = fn.spectrogram(
        audio, nfft=nfft, window_length=length, window_step=step, window_fn=window, power=power,
        center_windows=bool(border), reflect_padding=border == "reflect", layout=layout,
    )  # fmt: skip

    assert_close(actual, expected.T if layout == "ft" else expected)


@pytest.mark.parametrize("layout", ["ft", "tf"])
@pytest.mark.parametrize(("nfft", "size"), [(512, 400_000), (400, 3000), (32, 9), (49, 500)])
def test_a_fused_filter_bank_equals_a_separate_one(nfft, size, layout):
    def graph(fn, audio):
        def spectra():
            return fn.spectrogram(audio, window_length=nfft, window_step=160, layout=layout)

        apart = spectra()
        return *(fn.mel_filter_bank(one, nfilter=40) for one in (spectra(), apart)), apart

    fused, separate, _ = run(graph, [tone(size)])
    np.testing.assert_array_equal(fused.at(0), separate.at(0))


@given(
    st.lists(st.integers(2, 40), min_size=1, max_size=3),
    st.integers(1, 4),
    st.booleans(),
    st.data(),
)
def test_mfcc_is_scipys_dct_along_any_axis(shape, kind, normalize, data):
    axis, values = data.draw(st.integers(0, len(shape) - 1)), guarded(noise(shape, np.float32))
    normalize &= kind > 1
    whole = scipy.fft.dct(
        values.astype(float), kind, axis=axis, norm="ortho" if normalize else None
    )
    expected = whole.take(range(min(20, shape[axis])), axis) / (1 if normalize else 2)
    assert_close(fn.mfcc(values, dct_type=kind, normalize=normalize, axis=axis), expected)


@settings(max_examples=300)
@given(
    st.lists(st.tuples(st.integers(0, 400), st.sampled_from([0, 1, 30, 3000])), max_size=5),
    st.integers(1, 300),
)
def test_nonsilent_region_is_that_of_a_plain_moving_sum(stretches, window):
    parts = [noise(size, np.int8, size) % 3 * np.int16(level) for size, level in stretches]
    audio = guarded(np.concatenate([np.zeros(0, np.int16), *parts]))
    width, expected = min(window, len(audio)), [0, 0]
    if len(audio):
        energy = np.convolve(audio.astype(float) ** 2, np.ones(width))[: len(audio)]
        loud = np.flatnonzero(energy >= energy.max() * 10**-3.3)
        begin = max(loud[0] - width + 1, 0)
        expected = [begin, loud[-1] + 1 - begin]

    assert fn.nonsilent_region(audio, window_length=window, cutoff_db=-33) == expected


@given(
    st.sampled_from([8000, 11025, 16000, 44100, 48000]),
    st.sampled_from([3000, 16000, 17601, 44100]),
    st.integers(1, 3),
)
def test_resampling_keeps_a_tone_below_both_nyquist_frequencies(old, new, channels):
    def wave(rate, count):
        return np.sin(
            2 * np.pi * np.arange(count)[:, None] * (700 + 100 * np.arange(channels)) / rate
        )

    actual = fn.audio_resample(
        guarded(wave(old, 9001).astype(np.float32)), in_rate=old, out_rate=new
    )

    assert actual.shape == (-(-9001 * new // old), channels)
    # The filter's own ripple is a thousandth.
    np.testing.assert_allclose(actual[100:-100], wave(new, len(actual))[100:-100], atol=2e-3)


@pytest.mark.parametrize(
    ("old", "new", "pitch"), [(16000, 8000, 5000), (44100, 16000, 10000), (48000, 8001, 20000)]
)
def test_a_tone_above_the_new_nyquist_frequency_is_filtered_out(old, new, pitch):
    audio = np.sin(2 * np.pi * pitch / old * np.arange(old)).astype(np.float32)
    assert abs(fn.audio_resample(audio, in_rate=old, out_rate=new)[100:-100]).max() < 1e-3


@given(
    st.integers(0, 300),
    st.one_of(st.floats(1 / 4096, 4096), st.sampled_from([1 / 16, 0.75, 1, 1280])),
    st.sampled_from([0, 50, 100]),
)
def test_any_ratio_stays_within_its_memory(size, scale, quality):
    actual = fn.audio_resample(guarded(np.ones(size, np.float32)), scale=scale, quality=quality)
    assert len(actual) == np.ceil(size * float(np.float32(scale)))
    assert abs(actual).max(initial=0) < 1.3


def test_a_long_signal_does_not_drift():
    times = np.arange(3_000_000)
    actual = fn.audio_resample(np.sin(times / 2).astype(np.float32), in_rate=10, out_rate=11)
    np.testing.assert_allclose(
        actual[-999:-99], np.sin(np.arange(3_300_000)[-999:-99] / 2.2), atol=2e-3
    )


def log_mel(fn, audio):
    audio = fn.preemphasis_filter(fn.slice(audio, *fn.nonsilent_region(audio), axes=[0]))
    mel = fn.mel_filter_bank(fn.spectrogram(audio, window_length=64, window_step=16), nfilter=80)
    return fn.pad(fn.normalize(fn.to_decibels(mel), axes=[1]), axes=[1]), fn.mfcc(mel)


def test_silence_short_clips_and_empty_bands_are_never_nan():
    clips = [np.zeros(999, np.float32), np.float32([0.5]), tone(9)[:, 0], tone(999)[:, 0]]
    features, cepstra = run(log_mel, clips)
    assert all(np.isfinite(one).all() for one in samples(features) + samples(cepstra))
    assert not features.at(0).any()


def test_memory_is_in_proportion_to_a_long_signal():
    audio = tone(8_000_000)[:, 0]
    fn.spectrogram(audio[:999])
    tracemalloc.start()
    try:
        spectra = fn.spectrogram(audio, window_length=509, window_step=256)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 2 * spectra.nbytes


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: fn.spectrogram(x[:0]), "at least 1 audio samples"),
        (lambda x: fn.spectrogram(x, center_windows=False), "at least 512 audio samples, got 40"),
        (lambda x: fn.spectrogram(x.reshape(20, 2)), "downmix=True"),
        (lambda x: fn.preemphasis_filter(x.reshape(20, 2)), "downmix=True"),
        (lambda x: fn.spectrogram(x, nfft=256), "window_length <= nfft"),
        (lambda x: fn.spectrogram(x, window_fn=[1, 1]), "512 values of window_fn"),
        (lambda x: fn.spectrogram(x, window_step=0), "window_step"),
        (lambda x: fn.mel_filter_bank(x, freq_low=30000), "freq_low < freq_high"),
        (lambda x: fn.mel_filter_bank(TensorCPU(x, "t")), "axes 'f'"),
        (lambda x: fn.audio_resample(x, scale=0), "positive rates"),
        (lambda x: fn.audio_resample(x, scale=np.nan), "positive rates"),
        (lambda x: fn.audio_resample(x, scale=1e6), "4096 times apart"),
        (lambda x: fn.audio_resample(x[:0], out_length=4), "cannot resample 0"),
        (lambda x: fn.audio_resample(x, in_rate=3), "in_rate with out_rate"),
        (lambda x: fn.to_decibels(x, reference=0), "positive"),
        (lambda x: fn.decoders.audio(fn.cast(x, dtype=types.UINT8), quality=101), "quality=101"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call(np.ones(40, np.float32))


@pytest.mark.parametrize("kind", ["WAV", "FLAC", "OGG"])
def test_the_speech_recipe_is_one_program_from_bytes_or_a_path(tmp_path, kind):
    def recipe(audio):
        audio = fn.preemphasis_filter(fn.slice(audio, *fn.nonsilent_region(audio), axes=[0]))
        mel = fn.mel_filter_bank(fn.spectrogram(audio), nfilter=40, sample_rate=16000)
        return fn.normalize(fn.to_decibels(mel), axes=[1])

    content = write(np.pad(tone(20_000), [(9000, 9000), (0, 0)]), kind, rate=22050)
    (tmp_path / "clip").write_bytes(content)
    options = {"downmix": True, "sample_rate": 16000}
    compiled = dalilite.compile(lambda file: recipe(fn.decoders.audio(file, **options)[0]))
    step_by_step = recipe(fn.decoders.audio(content, **options)[0])
    compiled(bytes(content))

    for file in bytes(content), tmp_path / "clip":
        with mock.patch.object(Program, "run", autospec=True, side_effect=Program.run) as runs:
            np.testing.assert_array_equal(compiled(file), step_by_step, strict=True)
        assert runs.call_count == 1


def test_rows_may_have_more_sizes_than_a_program_lists_tables_for():
    rows = [noise((size, 9), np.float32) for size in range(2, 150)]
    (cepstra,) = run(lambda fn, x: fn.mfcc(x, normalize=True), rows)
    for actual, values in zip(samples(cepstra), rows, strict=True):
        assert_close(actual, scipy.fft.dct(values.astype(float), axis=0, norm="ortho")[:20])
