"""What `fn.readers.table` makes of columns, in every format."""

import datetime
import decimal
import gzip
import json
import pickle
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dalilite import fn
from tests.engine.test_resume import assert_resumes
from tests.helpers.sounds import tone, write
from tests.helpers.support import encode, picture, pillow_pixels
from tests.helpers.tables import epoch, over, read, values

ROWS = {
    "id": list(range(7)),
    "name": ["007", "NA", "None", "café", 'say "hi", twice', "two\nlines", "2024-01-02"],
    "weight": [0.5, 1.0, -2.25, 1e-7, 3.0, 1234.5, 0.0],
    "flag": [True, False] * 3 + [True],
}


def _json_lines(table, path):
    text = "".join(json.dumps(row) + "\n" for row in table.to_pylist()).encode()
    path.write_bytes(gzip.compress(text) if path.suffix == ".gz" else text)


def _stream(table, path):
    with pa.ipc.new_stream(str(path), table.schema) as writer:
        writer.write_table(table, max_chunksize=2)


WRITERS = {
    "parquet": lambda table, path: pq.write_table(table, path, row_group_size=2),
    "feather": pyarrow.feather.write_feather,
    "arrow": _stream,
    "csv": pyarrow.csv.write_csv,
    "tsv": lambda *to: pyarrow.csv.write_csv(*to, pyarrow.csv.WriteOptions(delimiter="\t")),
    "jsonl": _json_lines,
    "jsonl.gz": _json_lines,
}
MAIN_FORMATS = "parquet", "arrow", "csv", "jsonl"


def saved(folder, suffix, *shards):
    """The pattern of some shards, each given as a dict of columns."""
    for number, columns in enumerate(shards):
        WRITERS[suffix](pa.table(columns), folder / f"part-{number}.{suffix}")
    return folder / f"part-*.{suffix}"


def halves(columns):
    return [{name: cells[part] for name, cells in columns.items()} for part in np.s_[:4, 4:]]


@pytest.mark.parametrize("suffix", WRITERS)
def test_every_format_gives_the_same_rows(suffix, tmp_path):
    pipe = over(saved(tmp_path, suffix, *halves(ROWS)))
    assert epoch(pipe) == ROWS == epoch(pickle.loads(pickle.dumps(pipe)))
    step = pipe.run()
    dtypes = [step[name].as_array().dtype for name in ("id", "weight", "flag")]
    assert dtypes == [np.int64, np.float64, np.bool_]


@pytest.mark.parametrize("suffix", MAIN_FORMATS)
def test_a_table_shuffles_shards_and_resumes(suffix, tmp_path):
    source = saved(tmp_path, suffix, *halves(ROWS))
    options = {"random_shuffle": True, "num_shards": 2, "batch_size": 2}
    ranks = [read(source, shard_id=rank, **options) for rank in range(2)]
    pairs = [pair for rank in ranks for pair in zip(rank["id"], rank["name"], strict=True)]
    assert sorted(pairs) == list(enumerate(ROWS["name"])) != pairs
    assert_resumes(lambda: over(source, lambda row: row["id"], **options))


@pytest.mark.parametrize("suffix", [*MAIN_FORMATS, "in memory"])
def test_a_state_fits_a_moved_table_and_no_changed_one(suffix, tmp_path):
    def source(folder, columns):
        (tmp_path / folder).mkdir()
        in_memory = suffix == "in memory"
        return pa.table(columns) if in_memory else saved(tmp_path / folder, suffix, columns)

    pipe = over(source("first", ROWS))
    pipe.run()
    state = pipe.state_dict()
    moved = over(source("moved", ROWS))
    moved.load_state_dict(state)
    assert values(moved.run()["id"]) == [3, 4, 5]
    for other in (
        over(source("changed", ROWS | {"id": [1, 0, 2, 3, 4, 5, 6]})),
        over(source("filtered", ROWS), where=pc.field("id") != 3),
    ):
        with pytest.raises(ValueError, match=r"dataset of fn\.readers\.table .* has changed"):
            other.load_state_dict(state)


@pytest.mark.parametrize("suffix", MAIN_FORMATS)
def test_categories_are_numbered_over_all_rows_whatever_where_keeps(suffix, tmp_path):
    columns = {"kind": ["é", "NA", "b", "e\u0301", "b ", "A", "b"], "size": [10, 2, 10, 2, 2, 9, 2]}
    source = saved(tmp_path, suffix, *halves(columns))
    pipe = over(source, categories=["kind", "size"], where=pc.field("size") < 9)
    assert epoch(pipe) == {"kind": [1, 3, 2, 2], "size": [0, 0, 0, 0]}
    assert pipe.classes == ["A", "NA", "b", "é"]
    assert over(source, categories=["size"]).classes == ["2", "9", "10"]
    assert read(source, categories={"size": [10, 9, 2]})["size"] == [0, 2, 0, 2, 2, 1, 2]


def test_a_value_outside_the_given_categories_is_a_bad_sample():
    table = pa.table({"kind": ["cat", "cow", "dog"], "tags": [["dog", "cat"], [], ["cat"]]})
    names = {"kind": ["dog", "cat"], "tags": ["dog", "cat"]}
    pipe = over(table, categories=names, on_error="skip")
    assert epoch(pipe) == {"kind": [1, 0], "tags": [[0, 1], [1]]}
    assert "row 1 of the table: column 'kind' has 'cow', which is not" in pipe.skipped[0].reason


def test_class_balanced_draws_by_the_first_categories(tmp_path):
    source = saved(tmp_path, "parquet", {"kind": ["rare"] + ["usual"] * 399})
    drawn = read(source, categories=["kind"], class_balanced=True, batch_size=400)["kind"]
    assert 160 < drawn.count(0) < 240


@pytest.mark.parametrize("suffix", MAIN_FORMATS)
def test_a_null_or_a_lacking_column_is_a_bad_sample_only_where_it_is_used(suffix, tmp_path):
    source = saved(tmp_path, suffix, {"id": [0, 1, 2], "size": [5, None, 7]}, {"id": [3]})
    assert read(source, graph=lambda row: {"id": row["id"]}) == {"id": [0, 1, 2, 3]}
    with pytest.raises(ValueError, match=rf"row 1 of .*part-0\.{suffix}.*'size' is empty or null"):
        read(source)
    pipe = over(source, on_error="skip")
    assert epoch(pipe) == {"id": [0, 2], "size": [5, 7]}
    assert pipe.skipped[1].reason.endswith("this file has no column 'size'")
    with pytest.raises(ValueError, match=r"part-1.* has no column 'size', which where needs"):
        read(source, where=pc.field("size") > 0)


@pytest.mark.parametrize("suffix", MAIN_FORMATS)
def test_shards_of_whole_numbers_and_of_fractions_give_one_type(suffix, tmp_path):
    step = over(saved(tmp_path, suffix, {"x": [1, 2]}, {"x": [0.5]})).run()
    assert step["x"].as_array().tolist() == [1.0, 2.0, 0.5]


def test_shards_of_other_kinds_are_refused(tmp_path):
    with pytest.raises(TypeError, match=r"'x' is int64 in .*part-0.*string in .*part-1"):
        read(saved(tmp_path, "parquet", {"x": [1]}, {"x": ["1"]}))


@pytest.mark.parametrize("cache", [None, "1MB"])
@pytest.mark.parametrize("suffix", MAIN_FORMATS)
def test_paths_give_their_files_from_each_shards_folder(suffix, cache, tmp_path):
    contents = [encode(picture(9, 8, seed=seed), "PNG") for seed in range(2)]
    for content, folder in zip(contents, [tmp_path / "a", tmp_path / "b"], strict=True):
        folder.mkdir()
        (folder / "007").write_bytes(content)
        saved(folder, suffix, {"image": ["007", "gone.png"]})

    def decoded(row):
        return {"image": fn.decoders.image(row["image"])}

    options = {"files": ["image"], "on_error": "skip", "cache": cache}
    pipe = over(tmp_path / "*" / f"part-0.{suffix}", decoded, **options)
    for _ in range(2):
        assert epoch(pipe)["image"] == [pillow_pixels(one).tolist() for one in contents]
    assert pipe.run()["image"].source_info(0) == "007"
    assert pipe.skipped[0].source.startswith(f"row 1 of {tmp_path}/a/part-0.{suffix} (")
    assert "gone.png" in pipe.skipped[0].source
    rooted = over(tmp_path / "a" / f"part-0.{suffix}", decoded, file_root=tmp_path / "b", **options)
    assert epoch(rooted)["image"] == [pillow_pixels(contents[1]).tolist()]


@pytest.mark.parametrize("cache", [None, "1MB"])
def test_embedded_files_are_their_bytes_or_else_their_paths(cache, tmp_path):
    clips = [write(tone(length), "FLAC") for length in (500, 700)]
    (tmp_path / "second.flac").write_bytes(clips[1])
    cells = [{"bytes": bytes(clips[0]), "path": "x"}, {"bytes": None, "path": "second.flac"}, None]
    source = saved(tmp_path, "parquet", {"audio": cells})

    def length(row):
        return {"length": fn.decoders.audio(row["audio"], downmix=True)[0].shape()}

    assert read(source, graph=length, on_error="skip", cache=cache) == {"length": [[500], [700]]}


def test_structs_give_dicts_and_lists_give_arrays(tmp_path):
    boxes = [[[1.0, 2.0], [3.0, 4.0]], [], [[5.0, 6.0]]]
    kinds = [["dog", "cat"], [], ["dog"]]
    pairs = zip(boxes, kinds, strict=True)
    columns = {
        "objects": [{"box": box, "kind": kind} for box, kind in pairs],
        "items": [[{"box": box} for box in some] for some in boxes],
    }
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    step = over(tmp_path / "a.parquet", categories=["objects.kind"]).run()
    assert values(step["objects"]["box"]) == values(step["items"]["box"]) == boxes
    assert step["items"]["box"].shape() == [(2, 2), (0, 2), (1, 2)]
    assert values(step["objects"]["kind"]) == [[1, 0], [], [1]]


def _is_array(cell):
    rows = cell is not None and None not in cell and len(set(map(len, cell))) < 2
    return rows and all(None not in row for row in cell)


_MATRICES = st.lists(st.none() | st.lists(st.none() | st.integers(0, 9), max_size=2), max_size=3)


@given(st.lists(st.none() | _MATRICES, max_size=6), st.integers(0, 2))
def test_a_nested_cell_is_its_array_or_a_bad_sample(cells, start):
    cells = [*cells, *[[[1]]] * 3]
    column = pa.array(cells, pa.list_(pa.list_(pa.int16())))[start:]
    got = read(pa.table({"x": column}), on_error="skip", batch_size=9)["x"]
    assert got == list(filter(_is_array, cells[start:]))


def test_arrows_other_types():
    tensors = np.arange(12, dtype=np.float16).reshape(2, 2, 3)
    columns = {
        "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(tensors),
        "price": [decimal.Decimal("1.50"), decimal.Decimal("2.25")],
        "day": [datetime.date(2024, 1, 2)] * 2,
        "coded": pa.array(["b", "a"]).dictionary_encode(),
        "view": pa.array(["a rather long string", ""], pa.string_view()),
        "digest": pa.array([b"ab", b"cd"], pa.binary(2)),
    }
    assert read(pa.table(columns)) == {
        "tensor": tensors.tolist(),
        "price": [1.5, 2.25],
        "day": ["2024-01-02"] * 2,
        "coded": ["b", "a"],
        "view": ["a rather long string", ""],
        "digest": [[97, 98], [99, 100]],
    }


def test_changing_a_batch_leaves_the_table_as_it_was():
    pipe = over(pa.table({"x": [[1, 2]], "y": [3]}), batch_size=1)
    for batch in pipe.run().values():
        batch.as_array()[:] = 0
    assert epoch(pipe) == {"x": [[1, 2]], "y": [3]}


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"files": ["nmae"]}, "has no column 'nmae'.*'name'"),
        ({"files": ["name"], "categories": ["name"]}, "among both"),
        ({"files": ["weight"]}, "expected a path in each row of column 'weight'"),
        ({"categories": {"name": ["a", "a"]}}, "expected distinct names"),
        ({"where": "id > 3"}, "expected an Arrow expression"),
        ({"where": pc.field("size") > 3}, "does not fit the table"),
        ({"where": pc.field("id") > 9}, "no row for which where holds"),
    ],
)
def test_options_that_do_not_fit_are_refused(options, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        read(pa.table(ROWS), **options)


def test_without_pyarrow_the_error_names_the_extra():
    program = (
        "import sys; sys.modules['pyarrow'] = None; import dalilite.fn as f; f.readers.table('')"
    )
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "needs the extra dalilite[tables]" in result.stderr
