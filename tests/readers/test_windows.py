import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dalilite import fn, pipeline_def
from dalilite.operators.readers.table import parquet


def epoch(pipe):
    return np.concatenate([np.asarray(batch) for (batch,) in pipe])


def test_a_batch_draws_on_many_blocks_and_few_are_open_at_a_time():
    window, block = 640, 20
    pipe = pipeline_def(
        lambda: fn.readers.table(pa.table({"n": range(8000)}), shuffle_window=window)["n"],
        batch_size=1000,
    )()
    order = epoch(pipe)
    assert sorted(order) == list(range(8000))
    assert np.count_nonzero(order == epoch(pipe)) < 20
    assert min(len(set(batch // block)) for batch in order.reshape(-1, 64)) >= 12
    turns = np.argsort(order).reshape(-1, block)
    assert np.ptp(turns, axis=1).max() < 2 * window


@pytest.mark.parametrize("group_rows", [50, 3000])
@pytest.mark.parametrize("options", [{}, {"shuffle_window": 300}, {"bucket_by": "n"}])
def test_a_large_shuffled_table_is_read_about_once(tmp_path, monkeypatch, group_rows, options):
    monkeypatch.setattr(parquet, "WINDOW_BYTES", 24_000)
    monkeypatch.setattr(parquet, "PIECE_BYTES", 1200)
    table = pa.table({"n": np.arange(12_000)})
    pq.write_table(table, tmp_path / "a.parquet", row_group_size=group_rows, use_dictionary=False)
    read = []
    slices = parquet.ParquetShards.slices

    def counted(*arguments):
        for values in slices(*arguments):
            read.append(len(values))
            yield values

    monkeypatch.setattr(parquet.ParquetShards, "slices", counted)
    pipe = pipeline_def(
        lambda: fn.readers.table(tmp_path / "a.parquet", random_shuffle=True, **options)["n"],
        batch_size=50,
        exec_async=False,
    )()
    assert sorted(epoch(pipe)) == list(range(12_000))
    assert 12_000 <= sum(read) < 14_000
