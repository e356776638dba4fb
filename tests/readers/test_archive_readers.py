import gzip
import os
import tarfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dalilite import fn, pipeline_def, tfrecord, types
from tests.helpers.archives import example, write_records, write_tar
from tests.helpers.archives import read_epoch as read
from tests.helpers.support import noise, numbers


def texts(path, ext=("jpg", "cls"), **options):
    outputs = read(lambda: fn.readers.webdataset(paths=path, ext=ext, **options))
    return [
        tuple(part.tobytes().decode() for part in parts) for parts in zip(*outputs, strict=True)
    ]


def named(*names):
    return [(name, name.encode()) for name in names]


@pytest.mark.parametrize("format", [tarfile.PAX_FORMAT, tarfile.GNU_FORMAT, tarfile.USTAR_FORMAT])
def test_members_are_grouped_by_webdatasets_rule(tmp_path, format):
    deep = "v1.2/" + "long" * 24 + "/é"
    names = ["./a.jpg", "./._a.jpg", "a.cls", "__MACOSX/b.jpg", ".DS_Store", "README"]
    names += [f"{deep}.jpg", "b.seg.jpg", "b.jpg", f"{deep}.cls", "b.cls", "b.jpg"]
    path = write_tar(tmp_path / "a.tar", named(*names), format)
    assert texts(path) == [
        ("./a.jpg", "a.cls"),
        (f"{deep}.jpg", f"{deep}.cls"),
        ("b.jpg", "b.cls"),
        ("b.jpg", ""),
    ]


def test_an_archive_of_a_folder_keeps_its_hard_links(tmp_path):
    (tmp_path / "d").mkdir()
    (tmp_path / "d/a.jpg").write_text("same")
    os.link(tmp_path / "d/a.jpg", tmp_path / "d/b.jpg")
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        archive.add(tmp_path / "d", "d")
    assert texts(tmp_path / "a.tar", ["jpg"]) == [("same",), ("same",)]


def test_missing_and_alternative_extensions(tmp_path):
    path = write_tar(tmp_path / "a.tar", named("a.JPG", "a.cls", "b.png", "b.cls", "c.png"))
    ext = ["jpg;png", "cls"]
    assert texts(path, ext) == [("", "a.cls"), ("b.png", "b.cls"), ("c.png", "")]
    options = {"missing_component_behavior": "skip", "case_sensitive_extensions": False}
    assert texts(path, ext, **options) == [("a.JPG", "a.cls"), ("b.png", "b.cls")]
    with pytest.raises(ValueError, match=r"a.tar: sample a has no 'jpg;png'"):
        texts(path, ext, missing_component_behavior="error")


def test_bytes_are_taken_as_the_given_types(tmp_path):
    path = write_tar(tmp_path / "a.tar", [("a.x", np.float32([1.5, 2]).tobytes()), ("b.x", b"123")])

    def graph():
        return fn.readers.webdataset(paths=path, ext="x", dtypes=types.FLOAT)

    np.testing.assert_array_equal(read(graph, on_error="skip"), [[[1.5, 2]]])
    with pytest.raises(ValueError, match=r"a.tar:b: 3 bytes are no whole number of float32"):
        read(graph)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda content: content[:1024], "cut off"),
        (lambda content: content[:1539], "cut off"),
        (lambda content: content[:1030] + b"?" + content[1031:], "no tar header at byte 1024"),
        (gzip.compress, "compressed with gzip"),
        (lambda content: b"", "cut off"),
    ],
)
def test_a_damaged_archive_is_an_error_and_not_a_shorter_dataset(tmp_path, spoil, message):
    path = write_tar(tmp_path / "a.tar", named("a.jpg", "b.jpg"))
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(ValueError, match=f"fn.readers.webdataset.*a.tar.*{message}"):
        texts(path)


def test_an_index_must_belong_to_its_archive(tmp_path):
    path, index = write_tar(tmp_path / "a.tar", named("a.jpg")), tmp_path / "a.idx"
    index.write_text("v1.1 1\r\njpg 512 5\r\n")
    assert texts(path, ["jpg"], index_paths=index) == [("a.jpg",)]
    for content, message in (
        ("v1.2 1\njpg 512 50000 a.jpg", "does not belong"),
        ("v1.2 2\n", "lines"),
    ):
        index.write_text(content)
        with pytest.raises(ValueError, match=message):
            texts(path, index_paths=index)


def number_reader(kind, folder, sizes):
    """A reader of files of so many samples, each of which is its own number as text."""
    starts = np.cumsum([0, *sizes]).tolist()
    runs = [range(*pair) for pair in zip(starts, starts[1:], strict=False)]  # noqa: RUF007
    if kind == "tar":
        paths = [
            write_tar(folder / f"{i}.tar", [(f"{n}.txt", b"%d" % n) for n in run])
            for i, run in enumerate(runs)
        ]
        return lambda **options: fn.readers.webdataset(paths=paths, ext="txt", **options)
    paths = [
        write_records(folder / f"{i}.rec", [example(n=b"%d" % n) for n in run])
        for i, run in enumerate(runs)
    ]
    features = {"n": tfrecord.FixedLenFeature((), tfrecord.string, "")}
    return lambda **options: fn.readers.tfrecord(path=paths, features=features, **options)["n"]


@given(
    st.sampled_from(["tar", "record"]), st.lists(st.integers(0, 9), max_size=2), st.integers(1, 5)
)
def test_few_files_are_split_by_sample_among_many_ranks(tmp_path_factory, kind, sizes, ranks):
    reader, seen = number_reader(kind, tmp_path_factory.mktemp("shards"), [*sizes, 5]), []
    for rank in range(ranks):
        graph = lambda rank=rank: reader(shard_id=rank, num_shards=ranks, random_shuffle=True)  # noqa: E731
        seen.append([numbers(batch) for (batch,) in pipeline_def(graph, batch_size=3)()])
    assert sorted(n for rank in seen for batch in rank for n in batch) == list(
        range(sum(sizes) + 5)
    )
    assert len(set(map(len, seen))) == 1


@pytest.mark.parametrize("kind", ["tar", "record"])
def test_shuffling_goes_over_the_whole_set(tmp_path, kind):
    reader = number_reader(kind, tmp_path, [1500, 1500])
    first = numbers(
        pipeline_def(
            lambda: reader(random_shuffle=True, initial_fill=8), batch_size=99, seed=1
        )().run()[0]
    )
    assert set(np.array(first) // 500) == set(range(6))


FEATURES = {
    "text": tfrecord.FixedLenFeature((), tfrecord.string, ""),
    "label": tfrecord.FixedLenFeature([1], tfrecord.int64, -1),
    "scalar": tfrecord.FixedLenFeature([], tfrecord.float32, 0.0),
    "ids": tfrecord.VarLenFeature(tfrecord.int64, 0),
    "boxes": tfrecord.VarLenFeature([2], tfrecord.float32, 0.0),
}
FULL = {
    "other": b"?",
    "text": b"abc",
    "label": [-7],
    "scalar": [0.5],
    "ids": [1, 2**40, -1],
    "boxes": [1.0, 2, 3, 4],
}


def records(path, **options):
    return read(
        lambda: tuple(fn.readers.tfrecord(path=path, features=FEATURES).values()), **options
    )


@pytest.mark.parametrize("packed", [True, False])
def test_features_have_their_types_and_shapes(guard_pages, tmp_path, packed):
    path = write_records(tmp_path / "a.rec", [example(packed, **FULL), example(scalar=[2.0])])
    expected = [
        [np.uint8(list(b"abc")), np.uint8([])],
        [np.int64([-7]), np.int64([-1])],
        [np.float32(0.5), np.float32(2)],
        [np.int64([1, 2**40, -1]), np.int64([])],
        [np.float32([[1, 2], [3, 4]]), np.empty((0, 2), np.float32)],
    ]
    for ours, theirs in zip(records(path), expected, strict=True):
        for pair in zip(ours, theirs, strict=True):
            np.testing.assert_array_equal(*pair, strict=True)


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (example(**FULL | {"label": [1, 2]}), "'label' to be 1 integers, got 2 integers"),
        (example(**FULL | {"label": [1.0]}), "got 1 floats"),
        (example(**FULL | {"boxes": [1.0]}), "a multiple of 2 floats"),
        (b"\x0a\x7fshort", "no tf.train.Example"),
    ],
)
def test_a_wrong_record_is_named_or_skipped(tmp_path, record, message):
    path = write_records(tmp_path / "a.rec", [example(**FULL), record])
    with pytest.raises(ValueError, match=f"a.rec:1: .*{message}"):
        records(path)
    assert len(records(path, on_error="skip")[0]) == 1


def test_damage_to_a_record_file_is_noticed(tmp_path):
    path = write_records(tmp_path / "a.rec", [example(**FULL)] * 2)
    content = path.read_bytes()
    for spoilt, message in (
        (content.replace(b"abc", b"abd", 1), "checksum"),
        (content[:-3], "cut off"),
    ):
        path.write_bytes(spoilt)
        with pytest.raises(ValueError, match=f"a.rec.*{message}"):
            records(path)


def test_mutated_examples_with_a_valid_checksum_never_crash(guard_pages, tmp_path):
    generator, mutants = np.random.default_rng(0), []
    for index in range(1500):
        record = bytearray(example(index % 2, **FULL))
        record[generator.integers(len(record))] = generator.integers(256)
        mutants.append(bytes(record))
    kept = records(write_records(tmp_path / "a.rec", mutants), batch_size=3, on_error="skip")[0]
    assert 300 < len(kept) < 1200


@pytest.mark.parametrize(
    "array",
    [
        noise((3, 4, 2)),
        np.asfortranarray(noise((3, 4), np.float32)),
        noise(5, np.int16).astype(">i2"),
        noise((2, 0), np.float16),
        np.array(True),
    ],
)
def test_npy_files_are_read_as_numpy_reads_them(tmp_path, array):
    (tmp_path / "deep").mkdir()
    np.save(tmp_path / "a.npy", array)
    with open(tmp_path / "deep/b.NPY", "wb") as file:
        np.lib.format.write_array(file, array, (2, 0))
    (arrays,) = read(lambda: fn.readers.numpy(file_root=tmp_path))
    native = array.astype(array.dtype.newbyteorder("="))
    np.testing.assert_array_equal(np.array(arrays), np.array([native, native]), strict=True)


def test_a_box_of_listed_npy_files(tmp_path):
    np.save(tmp_path / "a 1.npy", array := noise((4, 5, 6)))
    (tmp_path / "list.txt").write_bytes("\ufeffa 1.npy\r\n\r\n".encode())
    options = {"roi_start": [1, 0, 2], "rel_roi_end": [1, 0.4, 0.5]}
    np.testing.assert_array_equal(
        read(lambda: fn.readers.numpy(file_list=tmp_path / "list.txt", **options))[0],
        [array[1:, :2, 2:3]],
    )


def test_nothing_is_unpickled_and_a_cut_array_is_an_error(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    np.save(tmp_path / "a.npy", np.array([Trap()]))
    np.save(tmp_path / "b.npy", np.ones(9))
    (tmp_path / "c.npy").write_bytes((tmp_path / "b.npy").read_bytes()[:-1])
    (tmp_path / "d.npy").write_text("<html>")
    with pytest.raises(ValueError, match=r"a.npy: expected a .npy file of plain numbers") as caught:
        read(lambda: fn.readers.numpy(file_root=tmp_path))
    assert ["cut off" in str(other) for other in caught.value.others] == [True, False]
    assert not (tmp_path / "sprung").exists()


def test_a_key_that_comes_again_with_other_extensions_is_a_sample_of_its_own(tmp_path):
    path = write_tar(
        tmp_path / "a.tar", named("a.jpg", "a.cls", "b.jpg", "b.cls", "a.png", "a.cls")
    )
    assert texts(path, ["jpg;png", "cls"]) == [
        ("a.jpg", "a.cls"),
        ("b.jpg", "b.cls"),
        ("a.png", "a.cls"),
    ]


def test_records_have_no_names_to_pair_them_by(tmp_path):
    paths = [write_records(tmp_path / f"{count}", [example(n=[1])] * count) for count in (5, 6)]
    features = {"n": tfrecord.FixedLenFeature([1], tfrecord.int64, 0)}
    graph = pipeline_def(
        lambda: [fn.readers.tfrecord(path=one, features=features)["n"] for one in paths]
    )
    assert len(graph(batch_size=2).run()[1]) == 2
