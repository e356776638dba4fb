"""URLs of other kinds than a healthy bucket's: web servers, chains, hosts and refusals."""

import ntpath
import shutil
import tarfile
import threading
from unittest import mock

import fsspec
import pytest
from fsspec.implementations.dirfs import DirFileSystem
from fsspec.implementations.local import LocalFileSystem

from dalilite import fn, pipeline_def, tfrecord
from dalilite.operators.readers.io import storage, urls
from tests.helpers.archives import example, write_records, write_tar
from tests.helpers.support import numbered_files, numbers, samples
from tests.helpers.videos import encoded, numbered, numbers_in
from tests.remote.server import options_for
from tests.remote.web import web_server

NAMES = [f"class000/{number:05}.jpg" for number in range(20)]
EXPECTED = [(number, number // 20) for number in range(60)]


@pytest.fixture(autouse=True)
def _quick_and_on_loopback(monkeypatch):
    monkeypatch.setattr(storage, "_PAUSES", (0, 0, 0))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


@pytest.fixture
def server(tmp_path):
    numbered_files(tmp_path / "data", 60, classes=3)
    with web_server(tmp_path) as server:
        yield server


def reader(on_error="raise", batch_size=8, **options):
    define = pipeline_def(batch_size=batch_size, on_error=on_error)
    return define(lambda: fn.readers.file(**options))()


def labelled(pipe):
    return [
        pair
        for files, labels in pipe
        for pair in zip(numbers(files), labels.as_array().ravel().tolist(), strict=True)
    ]


def archive_reader(folder, url, kind):
    if kind == "tar":
        write_tar(folder / "a.tar", [(f"{number}.txt", b"%d" % number) for number in range(30)])
        return lambda: fn.readers.webdataset(paths=f"{url}/a.tar", ext="txt", random_shuffle=True)
    write_records(folder / "a.rec", [example(n=b"%d" % number) for number in range(30)])
    options = {"features": {"n": tfrecord.FixedLenFeature((), tfrecord.string, "")}}
    return lambda: fn.readers.tfrecord(path=f"{url}/a.rec", random_shuffle=True, **options)["n"]


def all_numbers(graph):
    pipe = pipeline_def(graph, batch_size=4, on_error="skip")()
    return sorted(number for (batch,) in pipe for number in numbers(batch))


@pytest.mark.parametrize("kind", ["tar", "record"])
def test_a_server_that_ignores_range_is_an_error_with_a_remedy(tmp_path, server, kind):
    assert all_numbers(archive_reader(tmp_path, server.url, kind)) == list(range(30))
    server.knows_ranges = False
    with pytest.raises(ConnectionError, match=r"ignores Range.*simplecache::"):
        all_numbers(archive_reader(tmp_path, server.url, kind))
    cached = archive_reader(tmp_path, f"simplecache::{server.url}", kind)
    assert all_numbers(cached) == list(range(30))


@pytest.mark.parametrize("batch_size", [1, 8])
@pytest.mark.parametrize("status", [403, 404, 410])
def test_a_file_that_is_refused_alone_is_skipped_at_once(server, status, batch_size):
    server.override = lambda path: (status, b"") if path.endswith(NAMES[0]) else None
    options = {"file_root": f"{server.url}/data", "files": NAMES, "batch_size": batch_size}
    pipe = reader("skip", **options)
    assert [number for files, _ in pipe for number in numbers(files)] == list(range(1, 20))
    assert [one.source for one in pipe.skipped] == [f"{server.url}/data/{NAMES[0]}"]
    with pytest.raises(OSError, match=NAMES[0]):
        list(reader(**options))


def test_a_forbidden_file_is_asked_for_once(server):
    server.override = lambda path: (403, b"") if path.endswith(NAMES[3]) else None
    answers = storage.Storage(None).read(
        [storage.Request(f"{server.url}/data/{name}") for name in NAMES[2:4]]
    )
    assert (answers[0], type(answers[1])) == (b"2", PermissionError)
    assert server.requests.count(f"/data/{NAMES[3]}") == 1


@pytest.mark.parametrize("good_answers", [0, 10])
@pytest.mark.parametrize(
    ("status", "error"), [(401, PermissionError), (403, PermissionError), (503, ConnectionError)]
)
def test_a_server_that_refuses_everything_is_never_skipped(server, status, error, good_answers):
    server.override = lambda _: (status, b"") if len(server.requests) > good_answers else None
    with pytest.raises(error, match=str(status)):
        list(reader("skip", file_root=f"{server.url}/data", files=NAMES))


def s3_error(status, code):
    return status, f"<Error><Code>{code}</Code><Message>{code}</Message></Error>".encode()


@pytest.mark.parametrize(
    ("status", "code"),
    [
        (400, "ExpiredToken"),
        (403, "InvalidAccessKeyId"),
        (403, "RequestTimeTooSkewed"),
        (403, "AccessDenied"),
        (404, "NoSuchBucket"),
    ],
)
def test_a_bucket_that_closes_in_mid_epoch_is_never_skipped(server, status, code):
    server.override = lambda _: s3_error(status, code) if len(server.requests) > 10 else None
    options = options_for(server.server_port)
    with pytest.raises(PermissionError, match=f"no file can be read.*{code}"):
        list(reader("skip", file_root="s3://data", files=NAMES, storage_options=options))


@pytest.mark.parametrize(
    ("status", "code"), [(403, "AccessDenied"), (403, "InvalidObjectState"), (404, "NoSuchKey")]
)
def test_one_objects_own_fault_is_skipped(server, status, code):
    server.override = lambda path: s3_error(status, code) if path.endswith(NAMES[9]) else None
    options = options_for(server.server_port)
    pipe = reader("skip", file_root="s3://data", files=NAMES, storage_options=options)
    assert [number for number, _ in labelled(pipe)] == [*range(9), *range(10, 20)]


def test_a_web_folder_has_the_labels_of_the_folder_itself(tmp_path, server):
    (tmp_path / "data/class002").rename(tmp_path / "data/é")
    (tmp_path / "data/@eaDir").mkdir()
    assert labelled(reader(file_root=f"{server.url}/data")) == EXPECTED


@pytest.mark.parametrize("status", [403, 404, 500])
def test_a_folder_that_cannot_be_listed_is_an_error(server, status):
    server.override = lambda path: (status, b"") if "class001" in path else None
    with pytest.raises(OSError, match="class001"):
        reader("skip", file_root=f"{server.url}/data").build()


@pytest.mark.parametrize("start", ["file://", "simplecache::file://", "hosted://"])
def test_linked_class_folders_are_read(tmp_path, hosted, start):
    root = numbered_files(tmp_path / "one/data", 60, classes=3)
    (root / "class001").rename(tmp_path / "elsewhere")
    (root / "class001").symlink_to(tmp_path / "elsewhere")
    url = start + ("one/data" if start == "hosted://" else str(root))
    assert labelled(reader(file_root=url)) == EXPECTED


@pytest.fixture
def hosted(tmp_path):
    """A file system that takes its host from the URL, as FTP's does. A host is a folder."""

    class Hosted(fsspec.AbstractFileSystem):
        protocol = "hosted"

        def __init__(self, host, **options):
            super().__init__(**options)
            self._disk = DirFileSystem(str(tmp_path / host), LocalFileSystem())

        @staticmethod
        def _get_kwargs_from_urls(url):
            return {"host": fsspec.utils.infer_storage_options(url)["host"]}

        @classmethod
        def _strip_protocol(cls, url):
            return fsspec.utils.infer_storage_options(url)["path"].strip("/")

        def ls(self, path, detail=True, **_):
            return self._disk.ls(path, detail)

        def info(self, path, **_):
            return self._disk.info(path)

        def _open(self, path, mode="rb", **_):
            return self._disk.open(path, mode)

    fsspec.register_implementation("hosted", Hosted, clobber=True)


def test_each_file_comes_from_its_own_host(tmp_path, hosted, server):
    for number, host in enumerate(["one", "two"]):
        (tmp_path / host).mkdir()
        (tmp_path / host / "a.jpg").write_text(str(number))
    files = [tmp_path / "data" / NAMES[7], "hosted://one/a.jpg", "hosted://two/a.jpg"]
    files.append(f"{server.url}/data/{NAMES[9]}")
    assert [number for number, _ in labelled(reader(files=files))] == [7, 0, 1, 9]


@pytest.mark.parametrize(
    "url",
    [
        "simplecache::{web}/data",
        "filecache::{web}/data",
        "zip://data::{disk}/all.zip",
        "zip://data/::{web}/all.zip",
        "zip://::file://{disk}/classes.zip",
        "zip://data::simplecache::{web}/all.zip",
        "tar://data::{web}/all.tar",
    ],
)
def test_a_chain_reads_as_the_folder_does(tmp_path, server, url):
    shutil.make_archive(tmp_path / "classes", "zip", tmp_path / "data")
    shutil.make_archive(tmp_path / "all", "zip", tmp_path, "data")
    with tarfile.open(tmp_path / "all.tar", "w") as archive:
        archive.add(tmp_path / "data", "data")
    assert labelled(reader(file_root=url.format(web=server.url, disk=tmp_path))) == EXPECTED


def test_a_list_inside_an_archive_names_its_neighbours(tmp_path, server):
    (tmp_path / "data/list.txt").write_text(f"./{NAMES[4]} 7\ngone.jpg 8\n{NAMES[5]} 9\n")
    shutil.make_archive(tmp_path / "all", "zip", tmp_path, "data")
    pipe = reader("skip", file_list=f"zip://data/list.txt::{server.url}/all.zip")
    assert labelled(pipe) == [(4, 7), (5, 9)]


@pytest.mark.parametrize("cache", ["simplecache", "filecache"])
def test_a_cache_keeps_no_download_that_broke_off(server, cache):
    def break_off(path):
        # A cache first asks whether the file exists.
        if path.endswith(NAMES[12]) and server.requests.count(path) <= 2:
            return 200, b"1", 1
        return None

    server.override = break_off
    pipe = reader(file_root=f"{cache}::{server.url}/data", files=NAMES)
    assert [number for number, _ in labelled(pipe)] == list(range(20))


def test_a_cache_does_not_take_a_failing_server_for_missing_files(server):
    server.override = lambda _: (500, b"") if len(server.requests) > 20 else None
    with pytest.raises(ConnectionError, match="500"):
        list(reader("skip", file_root=f"simplecache::{server.url}/data", files=NAMES))


def test_urls_are_joined_with_slashes_on_windows(monkeypatch):
    monkeypatch.setattr(urls, "os", mock.Mock(path=ntpath))
    assert urls.join("s3://data/train", "cat/a.jpg") == "s3://data/train/cat/a.jpg"
    assert urls.join("zip://train::C:\\a.zip", "a.jpg") == "zip://train/a.jpg::C:\\a.zip"
    assert urls.parent("s3://data/train/list.txt") == "s3://data/train"
    assert urls.join("C:\\data", "a.jpg") == "C:\\data\\a.jpg"


def test_two_colons_in_a_name_are_no_chain(tmp_path, server):
    (tmp_path / "std::vector").mkdir()
    (tmp_path / "std::vector/a::b.jpg").write_text("5")
    for root in tmp_path, server.url:
        assert labelled(reader(file_root=root, files=["std::vector/a::b.jpg"])) == [(5, 0)]


def test_a_window_takes_long_reads_and_outlasts_a_failed_one(server, tmp_path):
    for shard in range(3):
        keys = range(700 * shard, 700 * shard + 700)
        members = [(f"{n}.{ext}", b"%d" % n) for n in keys for ext in "ab" if ext == "a" or n % 5]
        write_tar(tmp_path / f"{shard}.tar", members)

    def define(root):
        options = {"paths": f"{root}/{{0..2}}.tar", "ext": ["a", "b"], "shuffle_window": 640}
        return pipeline_def(lambda: fn.readers.webdataset(**options), batch_size=50, seed=1)()

    def epoch(pipe):
        return [[[one.tobytes() for one in samples(part)] for part in step] for step in pipe]

    pipe, expected = define(server.url), epoch(define(tmp_path))
    state = pipe.state_dict()
    server.override = lambda path: (503, b"")
    with pytest.raises(ConnectionError):
        epoch(pipe)
    pipe.load_state_dict(state)
    pipe._built().schedule._pool.queue.wait_until_idle()
    for thread in threading.enumerate():  # The requests of the batches that were dropped.
        if thread.name == "dalilite-fetch":
            thread.join()
    server.override = lambda path: None
    server.requests.clear()
    assert epoch(pipe) == expected
    assert len(server.requests) < 2100 / 10


def test_videos_are_read_in_parts(server, tmp_path):
    encoded(numbered(24)).tofile(tmp_path / "a.mp4")
    encoded(numbered(24), container="mpegts").tofile(tmp_path / "b.ts")
    names = [f"{server.url}/{name}" for name in ("a.mp4", "gone.mp4", "b.ts")]
    define = pipeline_def(batch_size=2, on_error="skip")
    pipe = define(lambda: fn.readers.video(filenames=names, sequence_length=2, step=20))()
    clips = [numbers_in(clip) for (batch,) in pipe for clip in samples(batch)]
    assert clips == [[0, 1], [20, 21]] * 2
