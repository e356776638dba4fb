"""Parquet files that are larger than what the reader keeps, damaged, or changed."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from dalilite.operators.readers.table import footers, parquet
from tests.helpers.tables import epoch, over, read, values

BLOB_BYTES = 2000


def blob(number):
    return np.random.default_rng(number).bytes(BLOB_BYTES)


def write(path, numbers, **options):
    pq.write_table(pa.table({"id": numbers, "blob": list(map(blob, numbers))}), path, **options)
    return path


@pytest.fixture
def small_pieces(monkeypatch):
    """Pieces of about 5 rows, a window of about 50, and room for one footer."""
    monkeypatch.setattr(parquet, "PIECE_BYTES", 5 * BLOB_BYTES)
    monkeypatch.setattr(parquet, "WINDOW_BYTES", 50 * BLOB_BYTES)
    monkeypatch.setattr(footers, "_MOST_KEPT_CHUNKS", 1)


@pytest.fixture
def opened(monkeypatch):
    """The block and the column of each cursor that is opened."""
    calls = []
    slices = parquet.ParquetShards.slices

    def noting(self, block, name, rows):
        calls.append((block, name))
        return slices(self, block, name, rows)

    monkeypatch.setattr(parquet.ParquetShards, "slices", noting)
    return calls


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("use_dictionary", [False, True])
@pytest.mark.parametrize("shuffles", [False, True])
@pytest.mark.parametrize("step", [1, 3, 40])
def test_row_groups_are_read_piece_by_piece(step, shuffles, use_dictionary, tmp_path):
    for start in 0, 150:
        numbers = range(start, start + 150)
        write(
            tmp_path / f"{start}.parquet", numbers, row_group_size=70, use_dictionary=use_dictionary
        )
    kept = list(range(0, 300, step))
    where = pc.field("id").isin(kept) if step > 1 else None
    pipe = over(tmp_path / "*.parquet", where=where, random_shuffle=shuffles, batch_size=7)
    for _ in range(2):
        got = epoch(pipe)
        assert (sorted(got["id"]) if shuffles else got["id"]) == kept
        assert list(map(bytes, got["blob"])) == list(map(blob, got["id"]))


@pytest.mark.usefixtures("small_pieces")
def test_a_large_row_group_is_read_once_and_in_bounded_memory(opened, tmp_path):
    path = write(tmp_path / "a.parquet", range(6000), use_dictionary=False, write_batch_size=16)
    before = pa.total_allocated_bytes()
    pipe = over(path, lambda row: row["blob"], batch_size=4)
    steps = zip(range(1400), pipe, strict=False)
    assert max(pa.total_allocated_bytes() for _ in steps) - before < 3000 * BLOB_BYTES
    assert opened == [(0, "blob")]


def test_a_repeated_value_is_in_memory_once(tmp_path):
    column = pa.DictionaryArray.from_arrays(np.zeros(50_000, np.int32), [blob(0)])
    pq.write_table(pa.table({"blob": column}), tmp_path / "a.parquet", store_schema=False)
    before = pa.total_allocated_bytes()
    pipe = over(tmp_path / "a.parquet", random_shuffle=True)
    assert pipe.run()["blob"].at(0).tobytes() == blob(0)
    assert pa.total_allocated_bytes() - before < 5000 * BLOB_BYTES


def test_building_reads_no_row_group(opened, tmp_path):
    pipe = over(write(tmp_path / "a.parquet", range(9)), categories={"id": range(9)})
    assert (len(pipe), opened) == (3, [])


def test_a_cut_off_shard_is_an_error_or_one_bad_sample(tmp_path):
    for number in range(3):
        write(tmp_path / f"{number}.parquet", [number])
    (tmp_path / "0.parquet").write_bytes((tmp_path / "0.parquet").read_bytes()[:-9])
    with pytest.raises(ValueError, match=r"0\.parquet: it is cut off"):
        read(tmp_path / "*.parquet")
    pipe = over(tmp_path / "*.parquet", on_error="skip", where=pc.field("id") >= 0)
    assert epoch(pipe)["id"] == [1, 2]
    assert [one.source for one in pipe.skipped] == [str(tmp_path / "0.parquet")]


def test_the_rows_of_a_damaged_row_group_are_bad_samples(tmp_path):
    path = write(tmp_path / "a.parquet", range(6), row_group_size=2, write_page_checksum=True)
    path.write_bytes(path.read_bytes().replace(blob(3)[500:508], bytes(8), 1))
    pipe = over(path, on_error="skip")
    assert epoch(pipe)["id"] == [0, 1, 4, 5]
    assert f"row 2 of {path}: column 'blob' is damaged" in pipe.skipped[0].reason


def test_text_that_is_not_utf8_is_a_bad_sample(tmp_path):
    texts = pa.array([b"fine", b"caf\xe9", "é".encode()]).view(pa.string())
    pq.write_table(pa.table({"text": texts}), tmp_path / "a.parquet", write_statistics=False)
    assert read(tmp_path / "a.parquet", on_error="skip") == {"text": ["fine", "é"]}


def test_a_file_that_is_rewritten_meanwhile_is_an_error_also_when_skipping(tmp_path):
    pipe = over(write(tmp_path / "a.parquet", range(6)), on_error="skip")
    pipe.build()
    write(tmp_path / "a.parquet", range(1, 8))
    with pytest.raises(ValueError, match="has changed since it was listed"):
        values(pipe.run()["id"])


@pytest.mark.usefixtures("small_pieces")
def test_drawing_by_weight_needs_a_table_that_fits_in_memory(tmp_path):
    path = write(tmp_path / "a.parquet", range(200))
    with pytest.raises(ValueError, match="too large to keep in memory"):
        read(path, sample_weights=np.ones(200))
    assert len(read(path, sample_weights=np.ones(200), columns=["id"])["id"]) == 200
