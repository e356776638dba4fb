"""The command line with splits, mixes, buckets, windows and cut-off shards."""

import os

import numpy as np
import pytest

from tests.helpers.archives import write_tar
from tests.helpers.commands import command, manifest, refusal
from tests.helpers.support import encode

PIPELINES = """from dalilite import fn

def read(data, **options):
    return fn.decoders.image(fn.readers.file(file_root=data, **options)[0])

def first_half(data):
    return read(data, split=(0, 0.5))

def second_half(data):
    return read(data, split=(0.5, 1))

def buckets(data):
    return read(data, bucket_by=range(20), max_padded=40)

def window(data):
    return read(data, shuffle_window=5)

def mix(data, weights=None):
    return fn.readers.mix(first_half(data), second_half(data), weights=weights)

def weighted(data):
    return mix(data, [9, 1])
"""


def grey(level):
    return bytes(encode(np.full((4, 4), level, np.uint8), "PNG"))


@pytest.fixture(autouse=True)
def _among_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(PIPELINES)
    (tmp_path / "data").mkdir()
    for level in range(20):
        (tmp_path / f"data/{level:02}.png").write_bytes(grey(level))


def written(tmp_path, name):
    """The levels in a memmap, which must be those that the manifest names."""
    arguments = "run", f"mine.py:{name}", "data", "-o", name, "--format", "memmap"
    command(*arguments)
    levels = np.load(f"{name}/data.npy")[:, 0, 0, 0].tolist()
    assert [row["input"] for row in manifest(tmp_path / name)] == [f"{n:02}.png" for n in levels]
    assert f"0 written, {len(levels)} up to date" in command(*arguments).stdout
    return levels


@pytest.mark.parametrize("names", ["first_half second_half", "buckets", "window", "mix"])
def test_each_input_is_written_once(tmp_path, names):
    levels = [level for name in names.split() for level in written(tmp_path, name)]
    assert sorted(levels) == list(range(20))


def test_a_mix_that_would_repeat_inputs_is_refused():
    assert "every input once" in refusal("run", "mine.py:weighted", "data", "-o", "out")


@pytest.mark.parametrize("format", ["webdataset", "parquet"])
def test_a_cut_off_shard_fails_alone(tmp_path, format):
    for shard in range(3):
        write_tar(tmp_path / f"{shard}.tar", [("a.png", grey(shard)), ("a.cls", b"%d" % shard)])
    os.truncate("1.tar", 1200)
    command("run", "resize", "*.tar", "-o", "out", "--format", format, status=1)
    rows = manifest(tmp_path / "out")
    assert [row["label"] for row in rows] == ["0", "", "2"]
    assert "cut off" in rows[1]["error"]
