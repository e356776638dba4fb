"""States that a release wrote open, and go on with the batches that it would have given."""

import json
from pathlib import Path

import pytest

from dalilite.pipeline import give_shard
from tests.helpers.stored_states import checksums, make, make_files

RECORDS = json.loads((Path(__file__).parents[1] / "stored/states-1.json").read_text())


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    make_files(folder := tmp_path_factory.mktemp("stored"))
    return folder


def members(batches):
    return sorted(checksum for batch in batches for checksum in batch)


@pytest.mark.parametrize("saved_again", [False, True])
@pytest.mark.parametrize("record", RECORDS, ids=[record["graph"] for record in RECORDS])
def test_a_state_of_version_1_goes_on(root, record, saved_again):
    assert record["state"]["version"] == 1
    pipe = make(record["graph"], root, checkpoint=json.dumps(record["state"]))
    if saved_again:
        pipe = make(record["graph"], root, checkpoint=pipe.checkpoint())

    assert list(map(checksums, pipe)) == record["rest"]
    following = list(map(checksums, pipe))
    if record["graph"].startswith("shuffle_after_epoch"):  # Later epochs' orders ignore the seed.
        assert members(following) == members(record["following"])
        fresh = make(record["graph"], root)
        assert following == [list(map(checksums, fresh)) for _ in range(3)][-1]
    else:
        assert following == record["following"]


@pytest.mark.parametrize(
    "record", [one for one in RECORDS if one["graph"] in ("training", "shuffle_after_epoch")]
)
def test_a_state_of_version_1_goes_on_with_more_ranks(root, record):
    pipes = [make(record["graph"], root, batch_size=2) for _ in range(2)]
    for rank, pipe in enumerate(pipes):
        give_shard(pipe, rank, 2)
        pipe.load_state_dict(record["state"])
    rest = [checksums(outputs) for step in zip(*pipes, strict=True) for outputs in step]
    assert members(rest) == members(record["rest"])
