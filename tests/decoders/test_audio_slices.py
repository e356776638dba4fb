"""A slice of a decoded clip reads and decodes only its part, and equals that of the whole."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dalilite
from dalilite import fn, pipeline_def, types
from tests.helpers.archives import write_tar
from tests.helpers.disk import bytes_read_by, counts_reading
from tests.helpers.guards import guarded
from tests.helpers.sounds import (
    flac_file,
    flac_frames,
    soundfile_values,
    tone,
    without_length,
    write,
)
from tests.helpers.support import run, samples

pytestmark = pytest.mark.usefixtures("guard_pages")

FORMATS = [
    *(("WAV", subtype) for subtype in ("PCM_16", "PCM_24", "FLOAT")),
    *(("FLAC", subtype) for subtype in ("PCM_16", "PCM_24")),
    *(("RF64", None), ("AIFF", None), ("MP3", None)),
]
LONG = 3_000_000


def saved(folder, *contents):
    paths = [folder / f"{number}.wav" for number in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(bytes(content))
    return paths


def from_disk(paths, cut, *, threads=2, pipeline=None, **options):
    """The outputs of ``cut(audio, rate)`` for one batch."""

    def graph():
        return cut(*fn.decoders.audio(fn.readers.file(files=paths)[0], **options))

    settings = {"batch_size": len(paths), "num_threads": threads, "exec_async": False}
    return list(map(samples, pipeline_def(graph, seed=1, **settings, **pipeline or {})().run()))


def random_piece(audio, rate=None, length=3000):
    latest = audio.shape()[0] - length
    start = fn.cast(fn.random.uniform(range=[0, 1]) * latest, dtype=types.INT64)
    return audio[start : start + length], start


def assert_pieces_of(wholes, pieces, starts):
    for whole, piece, start in zip(wholes, pieces, starts, strict=True):
        np.testing.assert_array_equal(piece, whole[start : start + 3000], strict=True)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"downmix": True},
        {"dtype": types.INT16},
        {"sample_rate": 22050},
        {"sample_rate": 9001, "downmix": True, "dtype": types.INT32},
    ],
    ids=str,
)
def test_a_slice_is_that_of_the_whole_clip(tmp_path, options):
    files = [write(tone(40_000, channels), *kind) for kind in FORMATS for channels in (1, 2)]
    wholes = [fn.decoders.audio(file, **options)[0] for file in files]

    def in_memory(fn, encoded):
        return random_piece(*fn.decoders.audio(encoded, **options))

    assert_pieces_of(wholes, *from_disk(saved(tmp_path, *files), random_piece, **options))
    assert_pieces_of(wholes, *map(samples, run(in_memory, list(map(guarded, files)))))
    assert_pieces_of(wholes[:1], *map(samples, run(in_memory, files[:1])))


@pytest.mark.parametrize("kind", ["WAV", "FLAC"])
@pytest.mark.parametrize(
    "key",
    [
        np.s_[:0],
        np.s_[:1],
        np.s_[-1:],
        np.s_[4096:8192],
        np.s_[9000:10],
        np.s_[19_000:99_999],
        np.s_[5:9000:3],
        np.s_[9000:5:-2],
        np.s_[-7],
        np.s_[100:200, 1],
        np.s_[:, 0],
        np.s_[...],
    ],
    ids=str,
)
def test_any_index(tmp_path, kind, key):
    content = write(tone(20_000, 2), kind)
    ((piece,),) = from_disk(saved(tmp_path, content), lambda audio, _: audio[key])
    np.testing.assert_array_equal(piece, soundfile_values(content)[key], strict=True)


@pytest.mark.parametrize("kind", ["WAV", "FLAC"])
def test_slices_of_slices_and_beyond_the_ends(tmp_path, kind):
    content = write(tone(20_000), kind)
    whole = soundfile_values(content)[:, 0]

    def cut(audio, _):
        def beyond(start, policy):
            return fn.slice(audio, start=[start], shape=[99], axes=[0], out_of_bounds_policy=policy)

        inner = fn.slice(audio[5000:], rel_start=[0.5], shape=[10], axes=[0])
        return inner, beyond(-9, "pad"), beyond(19_990, "wrap"), beyond(30_000, "trim_to_shape")

    outputs = from_disk(saved(tmp_path, content), cut, downmix=True)

    wrapped = np.concatenate([whole[-10:], whole[:89]])
    expected = whole[12_500:12_510], np.pad(whole[:90], (9, 0)), wrapped, whole[:0]
    for (actual,), one in zip(outputs, expected, strict=True):
        np.testing.assert_array_equal(actual, one, strict=True)


@settings(max_examples=200)
@given(
    st.sampled_from([8000, 16000, 44100]),
    st.sampled_from([13, 3000, 16000, 17601, 48000]),
    st.sampled_from([0, 50, 100]),
    st.integers(1, 2),
    st.data(),
)
def test_a_slice_of_resampled_audio_has_the_very_same_values(old, new, quality, channels, data):
    content = write(tone(60_000, channels), "WAV", "PCM_24", rate=old)
    whole = fn.decoders.audio(content, sample_rate=new, quality=quality)[0]
    start = data.draw(st.integers(0, len(whole)))
    stop = start + data.draw(st.integers(0, 9000))

    def graph(fn, encoded, starts, stops):
        audio, rate = fn.decoders.audio(encoded)
        afterwards = fn.audio_resample(audio, in_rate=rate, out_rate=new, quality=quality)
        at_once, _ = fn.decoders.audio(encoded, sample_rate=new, quality=quality)
        return afterwards[starts:stops], at_once[starts:stops]

    for piece in run(graph, [content], [np.int64(start)], [np.int64(stop)]):
        np.testing.assert_array_equal(piece.at(0), whole[start:stop], strict=True)


@settings(max_examples=100)
@given(
    st.lists(st.sampled_from([16, 33, 64, 200]), min_size=1, max_size=60),
    st.integers(0, 999),
    st.data(),
)
def test_flac_of_any_blocks_and_bit_rates(tmp_path_factory, blocks, seed, data):
    generator = np.random.default_rng(seed)
    loudness = generator.choice([0, 3, 30_000], len(blocks)).repeat(blocks)[:, None]
    values = (tone(sum(blocks), 1, seed) * loudness).astype(np.int64)
    content = flac_file(*flac_frames(values, 16, blocks, generator))
    start, stop = sorted(data.draw(st.integers(0, len(values))) for _ in range(2))
    paths = saved(tmp_path_factory.mktemp("flac"), content, without_length(content))

    with pytest.MonkeyPatch.context() as patch:
        patch.delattr("dalilite.operators.decoders.waveform.sndfile.read")
        (pieces,) = from_disk(paths, lambda audio, _: audio[start:stop], dtype=types.INT16)

    np.testing.assert_array_equal(pieces, [values[start:stop]] * 2)


@pytest.mark.parametrize("kind", ["WAV", "FLAC"])
def test_threads_share_a_long_slice(tmp_path, kind):
    content = write(tone(LONG), kind)
    whole = fn.decoders.audio(content, sample_rate=17601)[0]
    paths = saved(tmp_path, content)
    ((piece,),) = from_disk(paths, lambda audio, _: audio[12_345:-999], sample_rate=17601)
    np.testing.assert_array_equal(piece, whole[12_345:-999])


def with_picture(content):
    picture = bytes(4) + b"\0\0\0\x09image/png" + bytes(20) + (500_000).to_bytes(4) + bytes(500_000)
    return bytes(content[:42]) + b"\6" + len(picture).to_bytes(3) + picture + bytes(content[42:])


@counts_reading
@pytest.mark.parametrize(
    "cut",
    [
        random_piece,
        lambda audio, _: audio.shape(),
        lambda audio, _: fn.slice(audio, rel_start=[0.7], shape=[3000], axes=[0]),
        lambda audio, _: (audio[-3000:, 0], audio[:3000]),
        lambda audio, rate: random_piece(fn.audio_resample(audio, in_rate=rate, out_rate=8000)),
    ],
)
@pytest.mark.parametrize("rate", [0, 22050])
def test_only_a_small_part_of_a_long_file_is_read(long_files, cut, rate):
    for path in long_files:
        read = bytes_read_by(lambda path=path: from_disk([path], cut, sample_rate=rate))
        assert read < 400_000 < path.stat().st_size / 8


@pytest.fixture(scope="module")
def long_files(tmp_path_factory):
    values = tone(LONG)
    contents = [write(values, *kind) for kind in FORMATS if kind[0] != "MP3"]
    return saved(tmp_path_factory.mktemp("long"), *contents, with_picture(write(values, "FLAC")))


@counts_reading
@pytest.mark.parametrize("number", [0, 3])
def test_a_slice_of_a_manifests_segment(tmp_path, long_files, number):
    path = long_files[number]
    extras = [{"offset": 100, "duration": 60}, {"duration": 150}, {}]
    lines = (json.dumps({"audio_filepath": str(path)} | extra) for extra in extras)
    (tmp_path / "m.json").write_text("\n".join(lines))

    def outputs(cut):
        def graph():
            manifest = tmp_path / "m.json"
            return cut(fn.readers.nemo_asr(manifest_filepaths=manifest, sample_rate=8000)[0])

        return list(map(samples, pipeline_def(graph, batch_size=3, exec_async=False)().run()))

    (wholes,) = outputs(lambda audio: audio)
    assert list(map(len, wholes)) == [480_000, 1_200_000, LONG // 2]
    assert_pieces_of(wholes, *outputs(random_piece))
    assert bytes_read_by(lambda: outputs(random_piece)) < 1_000_000


def test_slices_from_an_archive_and_through_a_compiled_function(tmp_path):
    contents = [write(tone(50_000), kind) for kind in ("WAV", "FLAC")]
    wholes = list(map(soundfile_values, contents))
    members = [(f"{number}.snd", bytes(one)) for number, one in enumerate(contents)]
    archive = write_tar(tmp_path / "a.tar", members)

    @dalilite.compile
    def piece(file):
        return random_piece(*fn.decoders.audio(file))

    def graph():
        return piece(fn.readers.webdataset(paths=[archive], ext=["snd"]))

    assert_pieces_of(wholes, *map(samples, pipeline_def(graph, batch_size=2)().run()))
    assert_pieces_of(wholes, *zip(*piece(saved(tmp_path, *contents)), strict=True))


@pytest.mark.parametrize("kind", [*FORMATS, ("FLAC", "without a length")], ids=str)
@pytest.mark.parametrize("cut", [lambda audio, _: audio[:99], lambda audio, _: audio.shape()])
def test_a_cut_file_is_an_error_whichever_piece_is_taken(tmp_path, kind, cut):
    if kind[1] == "without a length":
        content = without_length(write(tone(50_000), "FLAC"))
    else:
        content = write(tone(50_000), *kind)
    for size in 0, 30, len(content) // 2, len(content) - 3:
        with pytest.raises(ValueError, match=r"0\.wav.*(cut off|cannot decode)"):
            from_disk(saved(tmp_path, content[:size]), cut)


def test_flac_that_is_cut_between_frames_or_damaged_in_the_piece_is_an_error(tmp_path):
    values = (tone(640) * 99).astype(np.int64)
    header, frames = flac_frames(values, 16, [64] * 10, np.random.default_rng(0))
    damaged = flac_file(header, frames).copy()
    damaged[60] ^= 1
    for content in flac_file(header, frames[:-1]), damaged:
        with pytest.raises(ValueError, match=r"cut off|cannot decode"):
            from_disk(saved(tmp_path, content), lambda audio, _: audio[:9])


@pytest.mark.parametrize("kind", ["WAV", "FLAC"])
@pytest.mark.parametrize("copies", [2, 3, 8])
def test_a_slice_of_joined_files_of_one_length(tmp_path, kind, copies):
    parts = [write(tone(200_000, seed=seed) / (1 + seed % 2 * 99), kind) for seed in range(copies)]
    whole = np.concatenate(list(map(soundfile_values, parts)))
    paths = saved(tmp_path, np.concatenate(parts))
    (piece,), (shape,) = from_disk(paths, lambda audio, _: (audio[-999:], audio.shape()))
    assert tuple(shape) == whole.shape
    np.testing.assert_array_equal(piece, whole[-999:])


@pytest.mark.parametrize("cache", [None, "10MB", "200kB"])
def test_slices_with_skipping_the_cache_and_resuming(tmp_path, cache):
    contents = [write(tone(20_000, seed=seed), *kind) for seed, kind in enumerate(FORMATS)]
    paths = saved(tmp_path, *contents, contents[0][:-9], contents[3][:-9])
    paths.append(tmp_path / "missing.wav")
    wholes = list(map(soundfile_values, contents))

    @pipeline_def(batch_size=4, seed=1, on_error="skip", **({"cache": cache} if cache else {}))
    def pipeline():
        files, labels = fn.readers.file(files=paths, random_shuffle=True)
        return *random_piece(*fn.decoders.audio(files)), labels

    def rows(pipe):
        return [row for outputs in pipe for row in zip(*map(samples, outputs), strict=True)]

    pipe, resumed = pipeline(), pipeline()
    first = rows(pipe)
    resumed.load_state_dict(pipe.state_dict())
    second = rows(pipe)

    assert len(pipe.skipped) == 3
    for epoch in first, second:
        pieces, starts, labels = zip(*epoch, strict=True)
        assert sorted(np.concatenate(labels)) == list(range(len(contents)))
        assert_pieces_of([wholes[label] for (label,) in labels], pieces, starts)
    np.testing.assert_equal(rows(resumed), second)


def test_slices_of_remote_files(tmp_path):
    fsspec = pytest.importorskip("fsspec")
    contents = [write(tone(50_000), kind) for kind in ("WAV", "FLAC")]
    urls = [f"memory://{tmp_path.name}/{number}.wav" for number in range(2)]
    fsspec.filesystem("memory").pipe(dict(zip(urls, map(bytes, contents), strict=True)))
    assert_pieces_of(map(soundfile_values, contents), *from_disk(urls, random_piece))
