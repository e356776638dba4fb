import json
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dalilite import fn, pipeline_def
from tests.helpers.archives import write_tar
from tests.helpers.support import numbered_files, numbers


def _files(folder, count, **options):
    numbered_files(folder, count)
    return fn.readers.file(file_root=folder, **options)[0]


def _full_paths(folder, count, **options):
    return fn.readers.file(files=sorted(numbered_files(folder, count).glob("*/*")), **options)[0]


def _matched(folder, count, **options):
    return fn.readers.matched({"a": f"{numbered_files(folder, count)}/*/*.jpg"}, **options)["a"]


def _tar(folder, count, **options):
    members = [(f"{number}.txt", b"%d" % number) for number in reversed(range(count))]
    return fn.readers.webdataset(paths=write_tar(folder / "a.tar", members), ext="txt", **options)


def _paths_in_a_table(folder, count, **options):
    paths = [str(one.relative_to(folder)) for one in numbered_files(folder, count).glob("*/*")]
    (folder / "a.jsonl").write_text("\n".join(json.dumps({"file": path}) for path in paths))
    return fn.readers.table(folder / "a.jsonl", files=["file"], **options)["file"]


def _parquet(folder, count, **options):
    pq.write_table(pa.table({"n": [b"%d" % n for n in range(count)]}), folder / "a.parquet")
    return fn.readers.table(folder / "a.parquet", **options)["n"]


def read(graph, *arguments, **options):
    pipe = pipeline_def(lambda: graph(*arguments, **options), batch_size=64)()
    return sorted(number for (batch,) in pipe for number in numbers(batch))


@pytest.mark.parametrize(
    "graph", [_files, _full_paths, _matched, _tar, _paths_in_a_table, _parquet]
)
def test_splits_part_the_samples_and_stay_when_those_grow_and_move(tmp_path, graph):
    (here := tmp_path / "here").mkdir()
    training = read(graph, here, 200, split=(0, 0.8), random_shuffle=True)
    validation = read(graph, here, 200, split=(0.8, 1))
    assert sorted(training + validation) == list(range(200))
    assert abs(len(validation) - 40) < 3 * (200 * 0.2 * 0.8) ** 0.5
    grown = read(graph, shutil.move(here, tmp_path / "there"), 260, split=(0.8, 1))
    assert [number for number in grown if number < 200] == validation


def _hash(name):
    """FNV-1a, and then SplitMix64's output for that counter."""
    bits = 0xCBF29CE484222325
    for byte in name.encode():
        bits = (bits ^ byte) * 0x100000001B3 % 2**64
    bits = (bits + 1) * 0x9E3779B97F4A7C15 % 2**64
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9 % 2**64
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB % 2**64
    return bits ^ (bits >> 31)


@pytest.mark.parametrize("graph", [_files, _full_paths, _paths_in_a_table])
def test_the_hash_of_a_name_never_changes(tmp_path, graph):
    expected = [n for n in range(50) if _hash(f"class000/{n:05}.jpg") < 2**63]
    assert read(graph, tmp_path, 50, split=(0, 0.5)) == expected


def test_paired_readers_keep_the_same_samples(tmp_path):
    def graph(**other):
        options = {"split": (0, 0.5), "random_shuffle": True}
        return _files(tmp_path, 40, **options), fn.readers.dataset(range(40), **options | other)

    files, indices = pipeline_def(graph, batch_size=30)().run()
    assert numbers(files) == np.asarray(indices).tolist()
    with pytest.raises(ValueError, match="differ in split"):
        pipeline_def(graph, batch_size=30)(split=None).run()


def test_the_rows_of_one_file_stay_together(tmp_path):
    paths = sorted(numbered_files(tmp_path, 10).glob("*/*"))
    table = pa.table({"file": list(map(str, paths)) * 100})
    kept = read(lambda: fn.readers.table(table, files=["file"], split=(0, 0.5))["file"])
    assert 0 < len(kept) < 1000
    assert kept == sorted([*set(kept)] * 100)


def test_names_that_cannot_be_told_apart_are_refused():
    paths = [f"/data/{case}/scans/image.png" for case in range(100)]
    with pytest.raises(ValueError, match="give paths from a file_root"):
        read(lambda: fn.readers.file(files=paths, split=(0, 0.8))[0])


@pytest.mark.parametrize("split", [(0.8, 0.2), (0, 80), (0.5,), (0, 1e-9)])
def test_a_split_of_no_samples_is_refused(tmp_path, split):
    with pytest.raises(ValueError, match="split="):
        read(_files, tmp_path, 5, split=split)
