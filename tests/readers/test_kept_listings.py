"""Many archives: listings that are kept on disk, and shards that cannot be listed."""

import os
import re
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from dalilite import fn, pipeline_def
from dalilite.operators.readers.io import kept_listings, tar
from dalilite.operators.readers.io.packed_numbers import PackedNumbers, packed
from tests.helpers.archives import tar_index, write_tar
from tests.helpers.support import numbers


def write_shard(folder, shard, first=None):
    first = 100 * shard if first is None else first
    members = [(f"{n}.{ext}", b"%d" % n) for n in range(first, first + 5) for ext in ("a", "b")]
    return write_tar(folder / f"{shard}.tar", members)


def over(folder, on_error="raise", ext="a", **options):
    def graph():
        return fn.readers.webdataset(paths=f"{folder}/*.tar", ext=ext, **options)

    return pipeline_def(graph, batch_size=4, on_error=on_error)()


def epoch(pipe):
    return [number for outputs in pipe for number in numbers(outputs[0])]


@pytest.fixture
def listings(tmp_path, monkeypatch):
    monkeypatch.setattr(kept_listings, "_folder", lambda: tmp_path / "listings")
    monkeypatch.setattr(kept_listings, "SMALLEST_KEPT_BYTES", 0)
    monkeypatch.setattr(kept_listings, "SETTLING_SECONDS", 0)
    for shard in range(3):
        write_shard(tmp_path, shard)
    return tmp_path / "listings"


def scans_and_epoch(folder, **options):
    with mock.patch.object(tar, "members", wraps=tar.members) as members:
        read = epoch(over(folder, **options))
    return members.call_count, read


ALL = [*range(5), *range(100, 105), *range(200, 205)]


def test_only_a_changed_archive_is_listed_again(tmp_path, listings):
    assert scans_and_epoch(tmp_path) == (3, ALL)
    state = over(tmp_path).state_dict()
    assert scans_and_epoch(tmp_path) == (0, ALL)
    assert scans_and_epoch(tmp_path, ext=["b", "a"]) == (3, ALL)
    with mock.patch.object(kept_listings, "place_for", return_value=None):
        over(tmp_path).load_state_dict(state)

    before = (tmp_path / "2.tar").stat()
    write_shard(tmp_path, 2, first=700)
    os.utime(tmp_path / "2.tar", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (tmp_path / "2.tar").stat().st_size == before.st_size
    assert scans_and_epoch(tmp_path) == (1, ALL[:10] + list(range(700, 705)))


@pytest.mark.parametrize(
    "damage",
    [
        lambda old: old[:200],
        lambda old: b"",
        lambda old: old.replace(b"100101", b"101100"),
        lambda old: re.sub(rb"(?s)(PK\x01\x02....).", lambda found: found[1] + b"\x01", old),
    ],
)
def test_a_damaged_listing_is_made_again(tmp_path, listings, damage):
    over(tmp_path).build()
    for path in listings.iterdir():
        path.write_bytes(damage(path.read_bytes()))
    scans, read = scans_and_epoch(tmp_path)
    assert scans > 0
    assert read == ALL
    assert scans_and_epoch(tmp_path) == (0, ALL)


def test_a_folder_that_cannot_be_written_only_costs_time(tmp_path, listings):
    listings.touch()
    assert scans_and_epoch(tmp_path) == scans_and_epoch(tmp_path) == (3, ALL)


def test_an_archive_that_may_still_change_unnoticed_is_not_kept(tmp_path, listings, monkeypatch):
    monkeypatch.setattr(kept_listings, "SETTLING_SECONDS", 1000)
    assert scans_and_epoch(tmp_path) == scans_and_epoch(tmp_path) == (3, ALL)


@pytest.mark.parametrize("has_index", [False, True])
@pytest.mark.parametrize("shard", [0, 1, 2])
def test_a_cut_off_shard_is_one_bad_sample(tmp_path, shard, has_index):
    for path in [write_shard(tmp_path, number) for number in range(3)]:
        path.with_suffix(".idx").write_text(tar_index(path.read_bytes()))
    os.truncate(tmp_path / f"{shard}.tar", 3000)
    options = {"ext": ["a", "b"], "index_paths": f"{tmp_path}/*.idx" if has_index else None}
    with pytest.raises(ValueError, match=f"cannot read .*{shard}.tar.* cut off"):
        over(tmp_path, **options).build()
    pipe = over(tmp_path, "skip", **options)
    assert epoch(pipe) == [number for number in ALL if number // 100 != shard]
    assert [Path(one.source) for one in pipe.skipped] == [tmp_path / f"{shard}.tar"]


def test_a_shard_that_does_not_fit_the_options_is_never_skipped(tmp_path):
    write_shard(tmp_path, 0)
    write_tar(tmp_path / "1.tar", [("x.b", b"1")])
    with pytest.raises(ValueError, match="sample x has no 'a'"):
        over(tmp_path, "skip", missing_component_behavior="error").build()


def test_packed_numbers_widen_as_they_grow():
    rows = np.array([[-1, 254], [255, 3], [2**32 - 1, 0], [2**50, 7], [1, 2]])
    column = PackedNumbers()
    for row in rows:
        column.append(packed(row[None]))
    np.testing.assert_array_equal(column[:], rows, strict=True)
