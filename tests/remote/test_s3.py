import threading
from unittest import mock

import fsspec
import numpy as np
import pytest

from dalilite import fn, pipeline_def, tfrecord
from dalilite.operators.readers.io import kept_listings, storage, tar
from tests.engine.test_resume import as_bytes
from tests.helpers.archives import example, tar_bytes, write_records, write_tar
from tests.helpers.support import numbered_files
from tests.remote.proxy import proxy
from tests.remote.server import options_for, s3_server


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    numbered_files(root / "files", 30, classes=3)
    for name in "class000/deep/a [1] é?.jpg", "class001/._litter.jpg", ".hidden/a.jpg":
        (root / "files" / name).parent.mkdir(exist_ok=True)
        (root / "files" / name).write_text(name)
    (root / "list.txt").write_text(
        "files/class000/00001.jpg 5\nfiles/gone.jpg 6\nfiles/class002/00029.jpg 7\n"
    )
    write_tar(
        root / "a.tar", [(f"{n}.{ext}", b"%d" % n * 700 * n) for n in range(40) for ext in "xy"]
    )
    write_records(root / "a.rec", [example(n=[n]) for n in range(40)])
    np.save(root / "a.npy", np.arange(6).reshape(2, 3))
    return root


@pytest.fixture(scope="module")
def port(local):
    with s3_server() as port:
        files = {
            f"data/{file.relative_to(local)}": file.read_bytes()
            for file in local.rglob("*")
            if file.is_file()
        }
        system = fsspec.filesystem("s3", **options_for(port))
        for name, content in files.items():
            system.pipe_file(name, content)
        yield port


NUMBER = {"n": tfrecord.FixedLenFeature([1], tfrecord.int64, 0)}
READERS = {
    "folder": lambda root, **options: fn.readers.file(file_root=f"{root}/files", **options),
    "list": lambda root, **options: fn.readers.file(file_list=f"{root}/list.txt", **options),
    "tar": lambda root, **options: fn.readers.webdataset(
        paths=f"{root}/a.tar", ext=["y", "x"], **options
    ),
    "records": lambda root, **options: fn.readers.tfrecord(
        path=f"{root}/a.rec", features=NUMBER, **options
    )["n"],
    "npy": lambda root, **options: fn.readers.numpy(files=f"{root}/a.npy", **options),
}


def build(name, root, on_error="skip", **options):
    return pipeline_def(
        lambda: READERS[name](root, **options), batch_size=8, seed=1, on_error=on_error
    )()


@pytest.mark.parametrize("shuffles", [False, True])
@pytest.mark.parametrize("name", READERS)
def test_a_bucket_reads_as_a_folder_does(local, port, name, shuffles):
    here = build(name, local, random_shuffle=shuffles)
    there = build(name, "s3://data", random_shuffle=shuffles, storage_options=options_for(port))
    for _ in range(2):
        assert list(map(as_bytes, there)) == list(map(as_bytes, here))
    assert [one.source for one in there.skipped] == ["s3://data/files/gone.jpg"] * (name == "list")
    there.load_state_dict(here.state_dict())


@pytest.mark.parametrize("name", ["folder", "tar"])
def test_a_file_system_that_blocks_is_read_too(local, name):
    assert list(map(as_bytes, build(name, local.as_uri()))) == list(
        map(as_bytes, build(name, local))
    )


def test_answers_that_break_off_are_asked_for_again(local, port):
    with proxy(port, drop_every=7) as flaky:
        there = build("folder", "s3://data", "raise", storage_options=options_for(flaky))
        assert list(map(as_bytes, there)) == list(map(as_bytes, build("folder", local)))


def test_a_wrong_key_is_an_error(port):
    with pytest.raises(PermissionError, match=r"fn.readers.file"):
        build(
            "folder", "s3://data", storage_options=options_for(port) | {"secret": "wrong"}
        ).build()


def test_retries_are_bounded_off_the_pool_and_never_skipped(port):
    threads = []

    def fail(urls, *_, **__):
        threads.append(threading.current_thread().name)
        return [OSError("unreachable")] * len(urls)

    def graph():
        return READERS["npy"]("s3://data", storage_options=options_for(port))

    pipe = pipeline_def(graph, batch_size=1, on_error="skip", exec_async=False)()
    system = pipe._built().plan.epoch_sampler.dataset.storage.remote("s3://data").system
    with (
        mock.patch.object(system, "cat_ranges", fail),
        mock.patch.object(storage, "_PAUSES", (0, 0, 0)),
        pytest.raises(
            ConnectionError, match=r"s3://data/a.npy: gave up after 4 attempts.*unreachable"
        ),
    ):
        pipe.run()
    assert threads == ["dalilite-fetch"] * 4


def test_a_listing_is_kept_until_its_archive_is_replaced(port, tmp_path, monkeypatch):
    monkeypatch.setattr(kept_listings, "_folder", lambda: tmp_path)
    system = fsspec.filesystem("s3", **options_for(port))

    def names():
        def graph():
            options = {"ext": "x", "storage_options": options_for(port)}
            return fn.readers.webdataset(paths="s3://data/kept.tar", **options)

        (batch,) = pipeline_def(graph, batch_size=1)().run()
        return batch[0].source_info()

    for count, key in enumerate("ab", 1):
        system.pipe_file("data/kept.tar", tar_bytes([(f"{key}.x", b"1" * 2**20)]))
        assert names().endswith(f":{key}.x")
        with mock.patch.object(tar, "members", side_effect=AssertionError):
            assert names().endswith(f":{key}.x")
        assert len(list(tmp_path.iterdir())) == count
