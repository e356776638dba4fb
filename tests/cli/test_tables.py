"""The command line with tables, patterns, matched files, transforms and Parquet output."""

import io
import json
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from dalilite.operators.readers.table import parquet
from tests.helpers.archives import write_tar
from tests.helpers.commands import clips, command, contents, manifest, photos, refusal
from tests.helpers.support import encode, picture, pillow_pixels
from tests.helpers.tables import read

NAMES = [f"{['cat', 'dog', 'dog/old'][index % 3]}/{index:03}.jpg" for index in range(7)]
CAPTIONS = ["=1+2", "007", "a cat", "'quoted", "March 1", "-", "3 dogs"]
DECODE = """from dalilite import compile, fn

def plain(file, flips=0):
    return fn.flip(fn.decoders.image(file), horizontal=flips)

compiled = compile(plain)

def broken(file):
    return fn.flip(fn.decoders.image(file), horizontel=1)

def captioned(data):
    row = fn.readers.table(data, files=["file"])
    image = fn.decoders.image(row["file"])
    return {"caption": row["caption"], "image": image, "grey": image[:, :, 0], "status": row["id"]}

def pair(image, mask):
    return {"image": fn.decoders.image(image), "mask": fn.decoders.mask(mask)}
"""


@pytest.fixture(autouse=True)
def _among_photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    photos(tmp_path / "data")
    (tmp_path / "mine.py").write_text(DECODE)
    rows = (f"{name},{name[:3]},{CAPTIONS[at]},{at}\n" for at, name in enumerate(NAMES))
    (tmp_path / "data/table.csv").write_text("file,label,caption,id\n" + "".join(rows))


def pixels(name):
    return np.asarray(Image.open(f"data/{name}"))


def embedded(path, **more):
    files = [{"bytes": (path.parent / "data" / name).read_bytes(), "path": name} for name in NAMES]
    pq.write_table(pa.table({"image": files, "caption": CAPTIONS} | more), path)


def written(out):
    return pa.concat_tables(map(pq.read_table, sorted(out.glob("*.parquet"))))


@pytest.mark.parametrize(
    ("given", "names", "labels"),
    [
        (["data/table.csv"], NAMES, "0110110"),
        (["data/table.csv", "--label", "id"], NAMES, "0123456"),
        (["data/d*/**/*.jpg"], sorted(name for name in NAMES if "dog" in name), "1111"),
        (["data/cat/000.jpg"], ["000.jpg"], "0"),
        (["data/cat/{000,003}.jpg", "data/dog/001.jpg"], [NAMES[0], NAMES[3], NAMES[1]], "001"),
    ],
)
def test_input_may_be_a_table_a_pattern_or_files(given, names, labels, tmp_path):
    command("run", "mine.py:plain", *given, "-o", "out")
    rows = manifest(tmp_path / "out")
    assert [(row["input"], row["label"]) for row in rows] == list(zip(names, labels, strict=True))
    name = names[0] if "/" in names[0] else NAMES[0]
    np.testing.assert_array_equal(np.load(f"out/{names[0]}.npy"), pixels(name))


def test_a_list_stays_one_whatever_its_suffix(tmp_path):
    (tmp_path / "data/list.tsv").write_text(f"{NAMES[0]}\t5\n{NAMES[1]}\t6\n")
    command("run", "resize", "data/list.tsv", "-o", "out")
    assert [row["label"] for row in manifest(tmp_path / "out")] == ["5", "6"]


def test_a_tables_column_and_root_can_be_chosen(tmp_path):
    (tmp_path / "two.csv").write_text(f"a,b\n{NAMES[0]},{NAMES[1]}\n")
    assert "several, ['a', 'b']; choose one" in refusal("run", "resize", "two.csv", "-o", "out")
    start = "run", "resize", "two.csv", "-o", "out", "--root", "data", "--column"
    command(*start, "b")
    assert manifest(tmp_path / "out")[0]["input"] == NAMES[1]
    assert "another column" in refusal(*start, "a")
    assert "need a table" in refusal("run", "resize", "data", "-o", "other", "--column", "a")


def test_a_run_never_writes_where_its_pattern_looks_nor_over_another_files_results():
    assert "inside the input" in refusal("run", "resize", "data/**/*.jpg", "-o", "data/small")
    command("run", "resize", "data/cat/000.jpg", "-o", "out")
    assert "another input" in refusal("run", "resize", "data/cat/003.jpg", "-o", "out")


def test_a_changed_file_or_table_is_done_again(tmp_path):
    start = "run", "resize", "data/table.csv", "-o", "out", "--batch-size", 2
    command(*start)
    assert " 7 up to date" in command(*start).stdout
    shutil.copy(f"data/{NAMES[1]}", f"data/{NAMES[0]}")
    assert " 2 written" in command(*start).stdout
    table = tmp_path / "data/table.csv"
    table.write_text(table.read_text().replace("6.jpg,cat", "6.jpg,ant"))
    command(*start)
    assert [row["label"] for row in manifest(tmp_path / "out")] == list("1221220")


@pytest.mark.parametrize("name", ["plain", "compiled"])
def test_a_function_of_nodes_is_a_transform(name):
    command("run", f"mine.py:{name}", "data", "-o", "out", "--set", "flips=1")
    np.testing.assert_array_equal(np.load(f"out/{NAMES[0]}.npy"), pixels(NAMES[0])[:, ::-1])


def test_a_mistake_in_a_transform_or_a_pipeline_is_the_one_reported():
    assert "horizontel" in refusal("run", "mine.py:broken", "data", "-o", "out")
    assert "is a folder" in refusal("run", "mine.py:captioned", "data", "-o", "out")


def test_named_outputs_name_files_and_columns_and_text_stays_text(tmp_path):
    command("run", "mine.py:captioned", "data/table.csv", "-o", "out")
    rows = manifest(tmp_path / "out")
    expected = ["'=1+2", "'007", "a cat", "''quoted", "'March 1", "'-", "3 dogs"]
    assert [row["caption"] for row in rows] == expected
    assert (rows[1]["status"], rows[1]["output.status"], rows[0]["shape"]) == ("ok", "1", "40x60x3")
    np.testing.assert_array_equal(np.load(f"out/{NAMES[0]}.grey.npy"), pixels(NAMES[0])[..., 0])
    command("preview", "mine.py:captioned", "data/table.csv", "-o", "sheet.png")


def test_parquet_carries_the_other_columns_along(tmp_path):
    (tmp_path / "data" / NAMES[2]).write_bytes(b"")
    options = "--format", "parquet", "--batch-size", 2, "--shard-size", 4
    command("run", "mine.py:plain", "data/table.csv", "-o", "out", *options, status=1)
    kept = [0, 1, 3, 4, 5, 6]
    assert read(tmp_path / "out/*.parquet") == {
        "input": [NAMES[at] for at in kept],
        "output": [pixels(NAMES[at]).tolist() for at in kept],
        "file": [NAMES[at] for at in kept],
        "label": [NAMES[at][:3] for at in kept],
        "caption": [CAPTIONS[at] for at in kept],
        "id": kept,
    }
    places = [row["output"] for row in manifest(tmp_path / "out")]
    assert places[2:5] == ["", "shard-000000.parquet:2", "shard-000001.parquet:0"]


def test_parquet_replaces_embedded_images_and_keeps_nulls_and_any_type(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "WINDOW_BYTES", 5000)
    monkeypatch.setattr(parquet, "PIECE_BYTES", 2000)
    (tmp_path / "shards").mkdir()
    embedded(tmp_path / "a.parquet", tags=[["x"], None] * 3 + [[]])
    embedded(tmp_path / "b.parquet")
    for name in "a.parquet", "b.parquet":
        shutil.move(name, "shards")
    options = "--format", "parquet", "--quality", 95, "--batch-size", 3, "--shard-size", 3
    command("run", "resize", "shards", "-o", "out", "--set", "size=[20,30]", *options)
    table = written(tmp_path / "out")
    assert table.column_names == ["input", "image", "caption", "tags"]
    assert table["tags"].to_pylist() == [["x"], None] * 3 + [[]] + [None] * 7
    assert table["caption"].to_pylist() == CAPTIONS * 2
    small = pillow_pixels(table["image"][8]["bytes"].as_py())
    expected = Image.open(f"data/{NAMES[1]}").resize((30, 20), Image.Resampling.BILINEAR)
    assert np.abs(small - np.asarray(expected, float)).mean() < 10


def test_parquet_carries_a_tar_samples_other_files_along(tmp_path):
    image = encode(picture(8, 8)).tobytes()
    write_tar(tmp_path / "a.tar", [("0.jpg", image), ("0.txt", "é".encode()), ("1.jpg", image)])
    command("run", "resize", "a.tar", "-o", "out", "--format", "parquet", "--set", "size=4")
    assert written(tmp_path / "out")["txt"].to_pylist() == ["é", None]


def test_parquet_keeps_a_column_that_is_called_input(tmp_path):
    embedded(tmp_path / "a.parquet", input=CAPTIONS)
    command("run", "mine.py:plain", "a.parquet", "-o", "out", "--format", "parquet")
    table = written(tmp_path / "out")
    assert table["input"].to_pylist() == CAPTIONS
    assert table["_input"].to_pylist() == [row["input"] for row in manifest(tmp_path / "out")]


def test_check_finds_the_files_of_a_column_that_starts_empty(tmp_path):
    image = {"bytes": (tmp_path / "data" / NAMES[0]).read_bytes(), "path": None}
    pq.write_table(pa.table({"image": [image] * 41, "mask": [None] * 40 + [image]}), "a.parquet")
    report = json.loads(command("check", "a.parquet", "--json", status=1).stdout)
    assert report["columns"]["mask"]["images"]["count"] == 1


def test_check_reports_on_a_table(tmp_path):
    table = tmp_path / "data/table.csv"
    table.write_text(table.read_text().replace("a cat", "").replace("006.jpg", "gone.jpg"))
    report = json.loads(command("check", table, "--json", status=1).stdout)
    assert (report["rows"], report["classes"]) == (7, {"cat": 3, "dog": 4})
    assert report["columns"]["file"]["images"]["count"] == 6
    assert report["columns"]["id"] == {"type": "int64"}
    assert report["columns"]["caption"]["first_bad_cell"].startswith("row 2 of")
    (bad,) = report["unreadable"]
    assert bad["file"] == f"row 6 of {table} (line 8, cat/gone.jpg)"
    assert "Empty or bad: 1" in command("check", table, status=1).stdout


def test_check_tells_embedded_images_from_audio_and_names_a_cut_shard(tmp_path):
    sounds = [path.read_bytes() for path in sorted(clips(tmp_path / "clips").iterdir())]
    embedded(tmp_path / "a.parquet", sound=(sounds * 3)[:7], digest=[b"abc"] * 7)
    (tmp_path / "b.parquet").write_bytes(b"PAR1")
    report = json.loads(command("check", "*.parquet", "--json", status=1).stdout)
    assert report["columns"]["image"]["images"]["formats"] == {"JPEG": 7}
    assert report["columns"]["sound"]["audio"]["formats"] == {"WAV": 5, "FLAC": 2}
    assert [one["file"] for one in report["unreadable"]] == [str(tmp_path / "b.parquet")]


def test_matched_files_are_checked_and_processed(tmp_path):
    (tmp_path / "masks").mkdir()
    for index, size in (0, (60, 40)), (3, (9, 9)):
        Image.new("P", size, index).save(f"masks/{index:03}.png")
    given = "image=data/cat/*.jpg", "mask=masks/*.png"
    report = json.loads(command("check", *given, "--json", status=1).stdout)
    assert [one["file"] for one in report["unmatched"]] == [f"{tmp_path}/data/cat/006.jpg"]
    assert report["other_sizes"] == [f"{tmp_path}/data/cat/003.jpg with {tmp_path}/masks/003.png"]
    assert "Without a partner: 1" in command("check", *given, status=1).stdout
    (tmp_path / "data/cat/006.jpg").unlink()
    command("check", *given)
    command("run", "mine.py:pair", *given, "-o", "out")
    assert np.load(io.BytesIO(contents(tmp_path / "out")["000.jpg.mask.npy"])).shape == (40, 60, 1)


def test_a_manifests_segments_are_not_taken_for_whole_files(tmp_path):
    clips(tmp_path / "clips")
    entry = {"audio_filepath": "clips/0.wav", "offset": 0.05, "duration": 0.1}
    (tmp_path / "speech.json").write_text(json.dumps(entry))
    assert "fn.readers.nemo_asr" in refusal("run", "logmel", "speech.json", "-o", "out")
    command("run", "logmel", "speech.json", "-o", "out", "--column", "audio_filepath")
    assert [row["shape"] for row in manifest(tmp_path / "out")] == [f"80x{3000 // 160 + 1}"]
