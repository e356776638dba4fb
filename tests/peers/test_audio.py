import json

import numpy as np
import pytest

from dalilite import types
from tests.helpers.sounds import tone, write
from tests.helpers.support import noise
from tests.peers.oracle import compare, compare_graph, translated

f32 = np.float32


def clips():
    quiet = np.pad(tone(6000)[:, 0], (3000, 5000)) + noise(14000, f32) * 1e-6
    return [quiet, tone(1501, seed=1)[:, 0]]


@pytest.mark.parametrize("dtype", [types.FLOAT, types.INT16, types.INT32])
def test_decoding(dtype):
    kinds = [("WAV", "PCM_U8"), ("WAV", "PCM_16"), ("WAV", "PCM_24"), ("FLAC", "PCM_16")]
    files = [write(tone(3000, channels), *kind) for kind in kinds for channels in (1, 2)]
    compare("decoders.audio", files, dtype=dtype)
    if dtype is not types.INT32:  # Mixing is done in float32, which has fewer bits.
        compare("decoders.audio", files, dtype=dtype, downmix=True, steps=1)
        compare("decoders.audio", files, dtype=dtype, sample_rate=32000.0, steps=1)


@pytest.mark.parametrize("quality", [0.0, 50.0, 100.0])
@pytest.mark.parametrize(
    "options",
    [
        {"scale": 1.0},
        {"scale": 1.1},
        {"in_rate": 16000.0, "out_rate": 44100.0},
        {"out_length": 20001},
        {"varying": {"scale": f32([2, 3.3])}},
    ],
)
def test_raising_the_rate(options, quality):
    """Going down differs on purpose: DALI lets high frequencies alias."""
    # DALI adds up its position in float32, and so strays by a thousandth of a step.
    compare("audio_resample", clips(), quality=quality, steps=1, share=3e-4, **options)


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("u1", None),
        ("u1", types.INT16),
        ("i2", types.FLOAT),
        ("i2", types.UINT8),
        ("u2", types.UINT8),
        ("f4", types.INT16),
        ("f4", types.UINT16),
    ],
)
def test_resampling_between_types(source, target):
    signal = tone(500, 2) if source == "f4" else noise((500, 2), source)
    # From signed to unsigned, DALI pads the signal with the lowest value, and not with silence.
    pads_loudly = source[0] != "u" and target in (types.UINT8, types.UINT16)
    options = {} if target is None else {"dtype": target}
    compare(
        "audio_resample",
        [signal],
        layout="tc",
        scale=1.0 if pads_loudly else 2.0,
        steps=1,
        **options,
    )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"window_length": 512, "cutoff_db": -20.0},
        {"reference_power": 1e-3, "cutoff_db": -10.0},
        {"reference_power": 100.0, "cutoff_db": 0.0},
    ],
)
def test_nonsilent_region(options):
    compare("nonsilent_region", [*clips(), np.zeros(3000, f32)], **options)


@pytest.mark.parametrize("border", ["zero", "clamp", "reflect"])
def test_preemphasis(border):
    compare(
        "preemphasis_filter",
        clips(),
        border=border,
        steps=1,
        varying={"preemph_coeff": f32([0, 0.9])},
    )
    compare("preemphasis_filter", [noise((99, 1), "i2")], border=border, dtype=types.INT16, steps=1)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"nfft": 512, "window_length": 320, "window_step": 160},
        {"window_length": 400, "window_step": 160, "layout_": "tf", "power": 1},
        {"window_length": 301, "window_step": 79, "nfft": 333},
        {"window_length": 1024, "center_windows": False},
        {"window_length": 2048, "reflect_padding": False},
        {"window_length": 5, "nfft": 8, "window_fn": [1.0, 2.0, 3.0, 2.0, 0.0]},
    ],
)
def test_spectrogram(options):
    compare("spectrogram", clips(), steps=1, **options)


@pytest.mark.parametrize(
    "options", [{}, {"nfft": 64, "power": 1}, {"nfft": 16}, {"axis": 0, "nfft": 32}]
)
def test_power_spectrum(options):
    compare(
        "power_spectrum",
        [noise((5, 50), f32), noise((9, 33), f32)],
        layout="ab",
        steps=1,
        **options,
    )


@pytest.mark.parametrize("layout", ["ft", "tf", "cft", None])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"nfilter": 80, "sample_rate": 16000.0},
        {
            "nfilter": 23,
            "mel_formula": "htk",
            "freq_low": 20.0,
            "freq_high": 7600.0,
            "normalize": False,
        },
    ],
)
def test_mel_filter_bank(options, layout):
    spectra = [
        abs(noise([{"f": 257, "c": 2}.get(name, frames) for name in layout or "ft"], f32))
        for frames in (3, 45)
    ]
    compare("mel_filter_bank", spectra, layout=layout, steps=1, **options)


@pytest.mark.parametrize(
    "options", [{}, {"multiplier": 20.0, "reference": 3.0, "cutoff_db": -10.0}]
)
def test_to_decibels(options):
    spectra = [noise((9, 31), f32), np.zeros((2, 2), f32), np.full((1, 1), -1, f32)]
    compare("to_decibels", spectra, layout="ft", steps=1, **options)


@pytest.mark.parametrize("kind", [1, 2, 3, 4])
@pytest.mark.parametrize(
    "options", [{}, {"n_mfcc": 99, "lifter": 22.0}, {"axis": 1, "normalize": True}]
)
def test_mfcc(options, kind):
    options = options | {"normalize": kind > 1 and "axis" in options}
    compare("mfcc", [noise((40, 30), f32)], layout="ft", dct_type=kind, steps=1, **options)


def test_a_speech_pipeline_from_files_to_padded_features():
    def graph(fn, files):
        audio, _ = fn.decoders.audio(files, downmix=True)
        begin, length = fn.nonsilent_region(audio, cutoff_db=-40)
        audio = fn.preemphasis_filter(fn.slice(audio, begin, length, axes=[0]))
        spectra = fn.spectrogram(audio, nfft=512, window_length=320, window_step=160)
        mel = fn.mel_filter_bank(spectra, nfilter=80, sample_rate=16000)
        return fn.pad(fn.normalize(fn.to_decibels(mel, cutoff_db=-80), axes=[1]), axes=[1])

    compare_graph(graph, [write(clips()[0]), write(tone(9000, 2), "FLAC")], steps=1)


@pytest.mark.parametrize(
    "options", [{}, {"min_duration": 0.15, "max_duration": 0.3, "downmix": False}]
)
def test_nemo_asr(tmp_path, options):
    (tmp_path / "a.wav").write_bytes(write(tone(8000)))
    entries = [
        {"duration": 0.5, "text": "hé"},
        {"duration": 0.2},
        {"offset": 0.25, "duration": 0.25},
    ]
    lines = (json.dumps({"audio_filepath": str(tmp_path / "a.wav")} | entry) for entry in entries)
    (tmp_path / "m.json").write_text("\n".join(lines) + "\n")

    def graph(fn, rows):
        given = {
            "manifest_filepaths": [str(tmp_path / "m.json")],
            "dtype": translated(fn, types.INT16),
        }
        return *fn.readers.nemo_asr(read_idxs=True, **given, **options), rows

    compare_graph(graph, np.zeros((5, 1)))
