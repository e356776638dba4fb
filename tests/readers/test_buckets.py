import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dalilite import fn, pipeline_def
from tests.helpers.archives import write_tar
from tests.helpers.sounds import tone, write

LENGTHS = np.random.default_rng(0).gamma(4, 3, 2000) + 1


def batches_of(pipe):
    return [np.asarray(batch).tolist() for (batch,) in pipe]


def bucketed(source=None, *, on_error="raise", **options):
    def graph():
        items = range(len(LENGTHS)) if source is None else source
        return fn.readers.dataset(items, **{"bucket_by": LENGTHS} | options)

    return pipeline_def(graph, batch_size=32, on_error=on_error, num_threads=1)()


@pytest.mark.parametrize("max_padded", [None, 200])
def test_ranks_get_each_sample_once_in_new_batches_with_little_padding(max_padded):
    options = {"num_shards": 3, "random_shuffle": True, "max_padded": max_padded}
    ranks = [bucketed(shard_id=rank, **options) for rank in range(3)]
    epochs = []
    for _ in range(2):
        by_rank = list(map(batches_of, ranks))
        assert {len(batches) for batches in by_rank} == {len(ranks[0])}
        batches = [batch for batches in by_rank for batch in batches]
        assert sorted(np.concatenate(batches)) == list(range(len(LENGTHS)))
        padded = [len(batch) * LENGTHS[batch].max() for batch in batches]
        assert max(map(len, batches)) <= 32
        assert max(padded) <= (max_padded or np.inf)
        assert LENGTHS.sum() > 0.9 * sum(padded)
        epochs.append(set(map(frozenset, batches)))
    assert len(epochs[0] & epochs[1]) < len(epochs[0]) / 2


@pytest.mark.parametrize("count", [3, 22, 200, 2000])
def test_batches_are_cut_short_only_where_full_ones_would_pad_a_tenth(count):
    lengths = LENGTHS[:count]
    batches = batches_of(bucketed(range(count), bucket_by=lengths, random_shuffle=True))
    assert lengths.sum() > 0.9 * sum(len(batch) * lengths[batch].max() for batch in batches)
    assert count < 2000 or sum(len(batch) < 32 for batch in batches) == 1


def test_stand_ins_keep_to_max_padded():
    class Holey:
        def __len__(self):
            return len(LENGTHS)

        def __getitem__(self, index):
            return index + 0 // (index % 7 != 3)

    batches = batches_of(bucketed(Holey(), on_error="replace", max_padded=200))
    assert list(map(len, batches)) == list(map(len, batches_of(bucketed(max_padded=200))))
    assert max(len(batch) * LENGTHS[batch].max() for batch in batches) <= 200


FRAMES = [8000, 1600, 8100, 1700, 1650, 8200]
FORMATS = ["FLAC", "WAV", "WAV", "OGG", "FLAC", "FLAC"]


def _clips(folder):
    clips = [bytes(write(tone(n), format)) for n, format in zip(FRAMES, FORMATS, strict=True)]
    for number, clip in enumerate(clips):
        (folder / f"{number}.wav").write_bytes(clip)
        (folder / f"{number}.txt").write_text("words")
    return clips


def _files(folder, **options):
    return fn.readers.file(file_root=folder, **options)[0]


def _matched(folder, **options):
    return fn.readers.matched({"a": f"{folder}/*.txt", "b": f"{folder}/*.wav"}, **options)["b"]


def _tar(folder, **options):
    write_tar(folder / "a.tar", [(one.name, one.read_bytes()) for one in sorted(folder.iterdir())])
    return fn.readers.webdataset(paths=folder / "a.tar", ext=["txt", "wav"], **options)[1]


def _embedded(folder, **options):
    pq.write_table(pa.table({"audio": _clips(folder)}), folder / "a.parquet", row_group_size=2)
    return fn.readers.table(folder / "a.parquet", **options)["audio"]


def _paths(folder, **options):
    table = pa.table({"audio": [f"{number}.wav" for number in range(6)]})
    return fn.readers.table(table, files=["audio"], file_root=folder, **options)["audio"]


def _column(folder, **options):
    lines = (f"{number}.wav,{frames / 16000}\n" for number, frames in enumerate(FRAMES))
    (folder / "a.csv").write_text("audio,seconds\n" + "".join(lines))
    options |= {"files": ["audio"], "columns": [], "bucket_by": "seconds"}
    return fn.readers.table(folder / "a.csv", **options)["audio"]


@pytest.mark.parametrize("reader", [_files, _matched, _tar, _embedded, _paths, _column, None])
def test_readers_know_durations(tmp_path, reader):
    _clips(tmp_path)
    options = {"bucket_by": "duration", "max_padded": 1.1}

    def graph():
        if reader:
            return fn.decoders.audio(reader(tmp_path, **options), downmix=True)[0]
        entries = [{"audio_filepath": f"{number}.wav"} for number in range(6)]
        entries[0]["duration"] = 0.5
        (tmp_path / "a.json").write_text("\n".join(map(json.dumps, entries)))
        return fn.readers.nemo_asr(manifest_filepaths=tmp_path / "a.json", **options)[0]

    batches = [[n for (n,) in batch.shape()] for (batch,) in pipeline_def(graph, batch_size=4)()]
    assert batches == [[8200, 8100], [8000], [1700, 1650, 1600]]


def test_a_bad_clip_is_skipped_in_its_turn(tmp_path):
    _clips(tmp_path)
    (tmp_path / "1.wav").write_bytes(b"bad")
    pipe = pipeline_def(
        lambda: fn.decoders.audio(_files(tmp_path, bucket_by="duration"))[0],
        batch_size=2,
        on_error="skip",
    )()
    assert sum(len(batch) for (batch,) in pipe) == 5
    assert [one.source for one in pipe.skipped] == [str(tmp_path / "1.wav")]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_padded": 20}, "for item .* no batch within max_padded=20"),
        ({"bucket_by": [1, 2]}, "a number for each of 2000"),
        ({"bucket_by": -LENGTHS}, "not negative"),
        ({"bucket_by": "duration"}, "does not know each sample's 'duration'"),
        ({"bucket_by": None, "max_padded": 9}, "max_padded needs bucket_by"),
    ],
)
def test_a_mistake_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        bucketed(**options).run()


def test_an_empty_cell_names_its_row():
    def graph():
        return fn.readers.table(pa.table({"n": [1, None, 3]}), bucket_by="n")

    with pytest.raises(ValueError, match="is empty in row 1 of the table"):
        pipeline_def(graph, batch_size=2)().run()
