import json
import struct
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dalilite import fn, pipeline_def, types
from dalilite.operators.decoders.waveform import sndfile
from tests.helpers.fuzzing import assert_survives
from tests.helpers.guards import guarded
from tests.helpers.sounds import (
    flac_file,
    flac_frames,
    soundfile_values,
    tone,
    without_length,
    write,
)
from tests.helpers.support import as_bytes, run, samples

pytestmark = pytest.mark.usefixtures("guard_pages")
DTYPES = ["float32", "int16", "int32"]


def ours_alone():
    return mock.patch.object(sndfile, "read", side_effect=AssertionError("soundfile was asked"))


def decoded(content, **options):
    return fn.decoders.audio(guarded(content), **options)[0]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("channels", [1, 2, 6])
@pytest.mark.parametrize(
    ("kind", "subtype"),
    [
        *(("WAV", subtype) for subtype in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32")),
        ("WAVEX", "PCM_24"),
        *(("FLAC", subtype) for subtype in ("PCM_S8", "PCM_16", "PCM_24")),
    ],
)
def test_pcm_and_flac_are_exactly_soundfiles(kind, subtype, channels, dtype):
    for frames in 1, 17, 9001:
        content = write(tone(frames, channels), kind, subtype)
        with ours_alone():
            values, mixed = decoded(content, dtype=np.dtype(dtype)), decoded(content, downmix=True)
        np.testing.assert_array_equal(values, soundfile_values(content, dtype), strict=True)
        np.testing.assert_allclose(mixed, soundfile_values(content).mean(axis=1), atol=1e-7)


@settings(max_examples=150)
@given(
    st.sampled_from([8, 16, 24]),
    st.integers(1, 3),
    st.lists(st.sampled_from([16, 33, 64, 200]), min_size=1, max_size=20),
    st.integers(0, 3),
    st.integers(0, 999),
)
def test_every_feature_of_flac(depth, channels, blocks, wasted, seed):
    values = (tone(sum(blocks), channels, seed) * 1.3 * 2.0 ** (depth - 1)).astype(np.int64)
    values = values >> wasted << wasted
    values[:16] = values[0] * (seed % 2) + values[:16] * (1 - seed % 2)
    content = flac_file(*flac_frames(values, depth, blocks, np.random.default_rng(seed)))
    np.testing.assert_array_equal(soundfile_values(content, "int32"), values << 32 - depth)

    with ours_alone():
        for one in content, without_length(content):
            np.testing.assert_array_equal(decoded(one, dtype=types.INT32), values << 32 - depth)


@pytest.mark.parametrize("kind", ["WAV", "FLAC"])
def test_a_long_file_is_decoded_in_parts(kind):
    content = write(tone(900_001, 2), kind)
    with ours_alone():
        np.testing.assert_array_equal(decoded(content), soundfile_values(content))


@pytest.mark.parametrize(
    ("kind", "subtype"),
    [
        ("WAV", "FLOAT"),
        ("WAV", "DOUBLE"),
        ("WAV", "ULAW"),
        ("RF64", None),
        ("AIFF", None),
        ("OGG", "VORBIS"),
        ("OGG", "OPUS"),
        ("MP3", None),
    ],
)
def test_other_formats_are_soundfiles_and_fill_the_integer_range(kind, subtype):
    content = write(tone(8000, 2), kind, subtype)
    expected = soundfile_values(content)

    np.testing.assert_array_equal(decoded(content), expected, strict=True)
    np.testing.assert_allclose(decoded(content, dtype=types.INT16), expected * 32767, atol=1.2)


def test_one_batch_may_mix_formats_rates_and_channels():
    files = [
        write(tone(3000), rate=8000),
        write(tone(500), "FLAC"),
        write(tone(700, 2), "WAV", "FLOAT"),
        write(tone(0)),
        write(tone(900, 2), "FLAC", rate=44100),
    ]
    options = {"downmix": True, "sample_rate": 16000, "dtype": types.INT16}

    audio, rates = run(lambda fn, files: fn.decoders.audio(files, **options), files)

    assert (audio.shape(), rates.as_array().tolist()) == (
        [(6000,), (500,), (700,), (0,), (327,)],
        [16000] * 5,
    )
    np.testing.assert_array_equal(audio.at(1), soundfile_values(files[1], "int16")[:, 0])
    np.testing.assert_allclose(audio.at(0)[::2], soundfile_values(files[0], "int16")[:, 0], atol=1)
    np.testing.assert_allclose(audio.at(2), tone(700, 2).mean(axis=1) * 32767, atol=1)


def test_extra_chunks_and_tags_are_skipped():
    wav, flac = bytes(write(tone(99))), bytes(write(tone(99), "FLAC"))
    chunks = wav[:36] + b"bext\3\0\0\0abc\0" + wav[36:] + b"LIST\4\0\0\0INFO"
    tags = b"ID3\3\0\0\0\0\1\2" + bytes(130) + flac + b"TAG" + bytes(125)
    with ours_alone():
        for content, clean in (chunks, wav), (tags, flac):
            np.testing.assert_array_equal(decoded(as_bytes(content)), soundfile_values(clean))


@pytest.mark.parametrize("subtype", ["PCM_16", "FLOAT"])
@pytest.mark.parametrize("placeholder", [0, 0x7FFFF000, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF])
def test_a_streaming_writers_size_means_to_the_end(placeholder, subtype):
    clean = write(tone(99, 2), "WAV", subtype)
    data, at = bytearray(clean), bytes(clean).index(b"data") + 4
    data[4:8] = data[at : at + 4] = struct.pack("<I", placeholder)
    np.testing.assert_array_equal(decoded(as_bytes(data)), soundfile_values(clean))


def test_flac_without_a_length_that_only_soundfile_decodes():
    clean = bytes(write(tone(9000, 6), "FLAC"))
    application = clean[:42] + b"\2\0\0\4test" + clean[42:]
    np.testing.assert_array_equal(decoded(without_length(application)), soundfile_values(clean))


@pytest.mark.parametrize(
    "content",
    [
        write(tone(5000)),
        write(tone(5000), "WAV", "FLOAT"),
        write(tone(5000), "WAV", endian="BIG"),
        write(tone(5000), "RF64"),
        write(tone(9000), "FLAC"),
        without_length(write(tone(9000), "FLAC")),
    ],
    ids=["PCM", "float", "RIFX", "RF64", "FLAC", "FLAC without a length"],
)
def test_a_cut_file_is_an_error(content):
    for size in [0, 5, 30, *range(200, len(content), 397), len(content) - 1]:
        with pytest.raises(ValueError, match=r"cut off|cannot decode"):
            decoded(content[:size])


def test_flac_that_is_cut_between_frames_or_damaged_is_an_error():
    values = (tone(96) * 99).astype(np.int64)
    header, frames = flac_frames(values, 16, [32] * 3, np.random.default_rng(0))
    damaged = flac_file(header, frames).copy()
    damaged[60] ^= 1
    for content in flac_file(header, frames[:2]), flac_file(header, frames[::2]), damaged:
        with pytest.raises(ValueError, match=r"cut off|cannot decode"):
            decoded(content)


def test_a_lying_length_is_refused_before_allocating():
    data = bytearray(write(tone(99), "FLAC"))
    data[21] |= 15
    with pytest.raises(ValueError, match=r"at most 2\*\*30 values"):
        decoded(as_bytes(data))


def test_mutated_files_never_crash_hang_or_differ_from_soundfile():
    assert_survives("tests.decoders.fuzz_audio", 4000)


def manifest(folder, *entries, text=None, **options):
    (folder / "a.wav").write_bytes(write(np.arange(40, dtype=np.int16), rate=10))
    (folder / "a.flac").write_bytes(write(np.arange(40, dtype=np.int16), "FLAC", rate=10))
    lines = "\n".join(json.dumps(entry, ensure_ascii=False) for entry in entries)
    (folder / "m.json").write_bytes((lines if text is None else text).encode())
    options = {"manifest_filepaths": folder / "m.json", "dtype": types.INT16, **options}
    (outputs,) = pipeline_def(lambda: fn.readers.nemo_asr(**options), batch_size=9)()
    return [[sample.tolist() for sample in samples(batch)] for batch in outputs]


@pytest.mark.parametrize("name", ["a.wav", "a.flac"])
def test_a_manifests_segments(tmp_path, name):
    extras = [
        {"text": "hé"},
        {"duration": 0.5},
        {"offset": 1, "duration": 0.3},
        {"offset": 3.8, "duration": 9},
    ]
    entries = [{"audio_filepath": name} | extra for extra in extras]

    audio, rates, texts, indices = manifest(tmp_path, *entries, read_idxs=True)

    assert audio == [list(range(40)), [0, 1, 2, 3, 4], [10, 11, 12], [38, 39]]
    assert (rates, texts, indices) == (
        [10] * 4,
        [list("hé".encode()), [], [], []],
        [[0], [1], [2], [3]],
    )


def test_a_manifest_as_windows_saves_it(tmp_path):
    short, long = (f'{{"audio_filepath": "a.wav", "duration": {time}}}' for time in (0.2, 3))
    text = f"\ufeff{short}\r\n\r\n{long}\r\n"
    assert manifest(tmp_path, text=text, max_duration=1, read_text=False) == [[[0, 1]], [10]]


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        ('\n{"audio_filepath": "a.wav"', ValueError, "line 2 of .*m.json"),
        ('{"path": "a.wav"}', ValueError, "line 1 of .*m.json"),
        ('{"audio_filepath": "a.wav", "offset": NaN}', ValueError, "line 1"),
        ('{"audio_filepath": "a.wav", "offset": 4}', ValueError, "a.wav.*past the end"),
        ('{"audio_filepath": "b.wav", "offset": 1}', FileNotFoundError, "b.wav"),
        ('{"audio_filepath": "m.json"}', ValueError, "nemo_asr.*m.json.*cannot decode"),
        ("", ValueError, "no entries"),
    ],
)
def test_a_bad_manifest_names_its_fault(tmp_path, text, error, message):
    with pytest.raises(error, match=message):
        manifest(tmp_path, text=text)
