import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dalilite.operators.readers.io import storage
from tests.helpers.support import numbered_files
from tests.helpers.tables import epoch, over, read
from tests.remote.web import web_server


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "_PAUSES", (0, 0, 0))
    for number in range(3):
        ids = range(4 * number, 4 * number + 4)
        pq.write_table(pa.table({"id": ids}), tmp_path / f"{number}.parquet", row_group_size=2)
    with web_server(tmp_path) as server:
        yield server


@pytest.mark.parametrize(
    "pattern", ["{}/*.parquet", "{}/{{0..2}}.parquet", "simplecache::{}/*.parquet"]
)
def test_shards_on_a_server_are_those_on_disk(pattern, server, tmp_path):
    pipe = over(pattern.format(server.url))
    pipe.load_state_dict(over(tmp_path / "*.parquet").state_dict())
    assert epoch(pipe) == {"id": list(range(12))}


def test_paths_in_a_remote_table_start_at_its_folder(server, tmp_path):
    numbered_files(tmp_path, 2)
    (tmp_path / "a.csv").write_text("file\nclass000/00001.jpg\nclass000/00000.jpg\n")
    assert read(f"{server.url}/a.csv", files=["file"]) == {"file": [list(b"1"), list(b"0")]}


def test_a_failing_server_is_not_skipped_and_the_next_epoch_is_whole(server):
    pipe = over(f"{server.url}/*.parquet", on_error="skip")
    pipe.build()
    server.override = lambda path: (503, b"")
    with pytest.raises(ConnectionError):
        epoch(pipe)
    server.override = lambda path: None
    assert (epoch(pipe), pipe.skipped) == ({"id": list(range(12))}, [])
