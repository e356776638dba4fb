"""`readers.mxnet`, `caffe`, `caffe2` and `fits` on sound and on damaged files."""

import contextlib
import gzip
import sys
from pathlib import Path

import lmdb
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dalilite import fn, pipeline_def, types
from tests.helpers import formats
from tests.helpers.archives import read_epoch
from tests.helpers.formats import MAGIC, datum, fits_hdu, image_record, write_lmdb, write_recordio
from tests.helpers.support import noise, samples

CONTENTS = [noise(1 + 97 * number % 5000, seed=number).tobytes() for number in range(60)]
RECORDS = [image_record(content, number) for number, content in enumerate(CONTENTS)]


def mxnet_options(folder, bad=None):
    records = [b"short" if number == bad else one for number, one in enumerate(RECORDS)]
    path, index = write_recordio(folder / "all.rec", records)
    return {"path": path, "index_path": index}


def lmdb_options(make):
    def options(folder, bad=None):
        values = [make(one, at)[: -9 if at == bad else None] for at, one in enumerate(CONTENTS)]
        return {"path": write_lmdb(folder / "db", values)}

    return options


def fits_options(folder, bad=None):
    for number, content in enumerate(CONTENTS):
        label = fits_hdu(np.int32([number]), ("XTENSION", "'IMAGE   '"), PCOUNT=0, GCOUNT=1)
        whole = fits_hdu(np.frombuffer(content, np.uint8)) + label
        (folder / f"{number:08}.fits").write_bytes(whole[: -2880 if number == bad else None])
    return {"file_root": folder, "hdu_indices": [1, 2]}


READERS = {
    "mxnet": (fn.readers.mxnet, mxnet_options),
    "caffe": (fn.readers.caffe, lmdb_options(datum)),
    "caffe2": (
        fn.readers.caffe2,
        lmdb_options(lambda content, label: formats.tensor_protos(content, np.int32([label]))),
    ),
    "fits": (fn.experimental.readers.fits, fits_options),
}
each_reader = pytest.mark.parametrize(("reader", "write"), READERS.values(), ids=READERS)


def labels_of(reader, on_error="raise", **options):
    """One epoch's labels, each of which must come with its own content."""
    contents, labels = read_epoch(lambda: tuple(reader(**options)), 7, on_error=on_error)
    numbers = [int(label[0]) for label in labels]
    assert [one.tobytes() for one in contents] == [CONTENTS[number] for number in numbers]
    return numbers


@each_reader
def test_shards_and_splits_give_each_sample_once(tmp_path, reader, write):
    options = write(tmp_path)
    assert labels_of(reader, **options) == list(range(60))
    shards = [{"shard_id": shard, "num_shards": 3, "random_shuffle": True} for shard in range(3)]
    splits = [{"split": (0, 0.5), "shuffle_window": 8}, {"split": (0.5, 1)}]
    for parts in shards, splits:
        found = [label for part in parts for label in labels_of(reader, **options, **part)]
        assert sorted(found) == list(range(60))


@each_reader
def test_a_saved_state_resumes(tmp_path, reader, write):
    options = write(tmp_path)
    make = pipeline_def(lambda: reader(random_shuffle=True, **options)[1], batch_size=7, seed=1)
    first, second = make(), make()
    first.run()
    second.load_state_dict(first.state_dict())
    np.testing.assert_array_equal(second.run()[0].as_array(), first.run()[0].as_array())


@each_reader
def test_a_bad_sample_is_named_or_skipped(tmp_path, reader, write):
    options = write(tmp_path, bad=41)
    with pytest.raises(ValueError, match=r"all.rec:41|data.mdb:00000041|00000041.fits"):
        labels_of(reader, **options)
    assert labels_of(reader, "skip", **options) == [*range(41), *range(42, 60)]


@pytest.mark.parametrize("is_indexed", [False, True])
def test_a_record_that_holds_the_magic_number_is_joined(tmp_path, is_indexed):
    contents = [MAGIC, b"abcd" + MAGIC * 2 + b"e", b"a" + MAGIC, b"", MAGIC + b"xyz"]
    path, index = write_recordio(
        tmp_path / "a.rec", [image_record(one, [1, 2]) for one in contents]
    )
    index = index if is_indexed else None

    images, labels = read_epoch(lambda: tuple(fn.readers.mxnet(path=path, index_path=index)))

    assert [image.tobytes() for image in images] == contents
    np.testing.assert_array_equal(labels, np.float32([[1, 2]] * 5), strict=True)


def test_several_files_have_an_index_each_or_one_for_all(tmp_path):
    parts = [write_recordio(tmp_path / f"{at}.rec", RECORDS[at : at + 30]) for at in (0, 30)]
    paths, indices = map(list, zip(*parts, strict=True))
    (joint := tmp_path / "joint.idx").write_text(formats.recordio_index(RECORDS))
    for index in indices, joint:
        assert labels_of(fn.readers.mxnet, path=paths, index_path=index) == list(range(60))


@pytest.mark.parametrize("chosen", [[59, 3, 0], [7, 30]])
def test_an_index_with_gaps_chooses_records(tmp_path, chosen):
    options = mxnet_options(tmp_path)
    lines = formats.recordio_index(RECORDS).splitlines()
    Path(options["index_path"]).write_bytes("\r\n".join(lines[at] for at in chosen).encode())
    assert labels_of(fn.readers.mxnet, **options) == sorted(chosen)


@pytest.mark.parametrize(
    "records", [RECORDS[:-1], RECORDS + RECORDS[:1], [RECORDS[1], RECORDS[0], *RECORDS[2:]]]
)
def test_a_stale_index_is_an_error_even_when_skipping(tmp_path, records):
    options = mxnet_options(tmp_path)
    Path(options["index_path"]).write_text(formats.recordio_index(records))
    with pytest.raises(ValueError, match="does not belong"):
        labels_of(fn.readers.mxnet, "skip", **options)


@pytest.mark.parametrize("name", ["mxnet", "caffe"])
@pytest.mark.parametrize("kept", [0, 30, 9000, -4096, -1])
def test_a_file_that_is_cut_off_is_an_error(tmp_path, name, kept):
    reader, write = READERS[name]
    path = Path(write(tmp_path)["path"])
    file = path / "data.mdb" if path.is_dir() else path
    file.write_bytes(file.read_bytes()[:kept])
    with pytest.raises(ValueError, match=r"cut off|damaged|no samples"):
        labels_of(reader, path=path)


def test_a_database_is_read_in_the_order_of_its_keys_after_many_changes(tmp_path):
    generator = np.random.default_rng(0)
    with lmdb.open(str(tmp_path), 1 << 26, sync=False) as database:
        for _ in range(3):
            with database.begin(write=True) as txn:
                for number in generator.integers(0, 3000, 1500).tolist():
                    key = number.to_bytes(2) * 60
                    txn.put(key, datum(CONTENTS[number % 60], number % 60))
                    txn.delete((number + 1).to_bytes(2) * 60)
        assert database.stat()["depth"] == 3
        with database.begin() as txn:
            expected = [int.from_bytes(key[:2]) % 60 for key, _ in txn.cursor()]
    assert labels_of(fn.readers.caffe, path=tmp_path) == expected


def test_a_database_that_is_rewritten_after_its_listing_is_an_error(tmp_path):
    path = write_lmdb(tmp_path / "db", [datum(one, 0) for one in CONTENTS])
    make = pipeline_def(lambda: fn.readers.caffe(path=path)[1], exec_pipelined=False)
    pipe = make(batch_size=30, on_error="skip")
    pipe.run()
    write_lmdb(tmp_path / "db", [datum(one, 0) for one in CONTENTS[::-1] * 2])
    with pytest.raises(ValueError, match="has changed"):
        pipe.run()


@pytest.mark.parametrize("name", READERS)
@given(st.lists(st.tuples(st.integers(0, 999), st.integers(0, 255)), min_size=1, max_size=4))
def test_a_damaged_structure_is_read_or_refused(tmp_path_factory, name, changes):
    folder = tmp_path_factory.mktemp("damaged")
    reader, options = READERS[name][0], {"path": folder / "file"}
    if name == "fits":
        content, options = fits_hdu(noise((3, 4), "i2"), BZERO=5), {"files": [folder / "file"]}
        options["hdu_indices"] = [1]
    elif name == "mxnet":
        content = b"".join(formats.framed(image_record(MAGIC * at, [1, 2])) for at in range(3))
    else:
        value = datum(noise((2, 3, 1)), 1)
        value = value if name == "caffe" else formats.tensor_protos(noise((2, 3)), np.int32([1]))
        content = Path(write_lmdb(folder / "db", [value] * 3), "data.mdb").read_bytes()
    damaged = np.frombuffer(content, np.uint8).copy()
    places = np.flatnonzero((damaged != 0) & (damaged != ord(" ")))
    for place, value in changes:
        damaged[places[place % len(places)]] = value
    damaged.tofile(folder / "file")
    with contextlib.suppress(ValueError):
        pipeline_def(lambda: tuple(np.atleast_1d(reader(**options))), batch_size=3)().run()


@pytest.mark.parametrize(
    ("tensors", "options", "message"),
    [
        ([b"a"], {}, "has no label"),
        ([b"a", np.int32([1, 2])], {}, "wrong number of values: 2"),
        ([b"a", np.int64([1])], {}, "INT32 or FLOAT, got INT64"),
        ([b"a", np.int32([1, 5])], {"label_type": 1, "num_labels": 5}, "labels below 5"),
        ([b"a", np.int32([-1])], {"label_type": 1, "num_labels": 5}, "labels below 5"),
        ([b"a", np.int32([1])], {"bbox": True}, "has no box"),
    ],
)
def test_tensors_that_do_not_fit_the_options_are_refused(tmp_path, tensors, options, message):
    path = write_lmdb(tmp_path / "db", [formats.tensor_protos(*tensors)])
    with pytest.raises(ValueError, match=message):
        read_epoch(lambda: tuple(fn.readers.caffe2(path=path, **options)))


@pytest.mark.parametrize(
    ("label_type", "weights", "vector"), [(1, [], [1, 0, 1]), (3, [np.float32([4, 5])], [5, 0, 4])]
)
def test_other_tensors_follow_sparse_labels(tmp_path, label_type, weights, vector):
    value = formats.tensor_protos(np.int32([2, 0]), *weights, np.int64([7, 8]))
    options = {"path": write_lmdb(tmp_path / "db", [value]), "label_type": label_type}
    options |= {"image_available": False, "num_labels": 3, "additional_inputs": 1}
    outputs = read_epoch(lambda: tuple(fn.readers.caffe2(**options)))
    assert np.concatenate(outputs, axis=1).tolist() == [[*vector, 7, 8]]


def read_fits(folder, content, **options):
    (folder / "a.fits").write_bytes(content)
    reader = fn.experimental.readers.fits
    pipe = pipeline_def(lambda: reader(file_root=folder, **options), batch_size=1)()
    return samples(pipe.run()[0])[0]


def test_a_fits_file_may_be_gzipped_and_converted(tmp_path):
    image = noise((3, 5), np.int16)
    actual = read_fits(tmp_path, gzip.compress(fits_hdu(image)), hdu_indices=1, dtypes=types.FLOAT)
    np.testing.assert_array_equal(actual, np.float32(image), strict=True)


def test_fits_errors_say_what_to_do(tmp_path, monkeypatch):
    primary = fits_hdu(np.uint8(0))
    table = fits_hdu(noise((2, 8)), ("XTENSION", "'BINTABLE'"))
    with pytest.raises(ValueError, match=r"the file has 1; in hdu_indices, the primary one is 1"):
        read_fits(tmp_path, primary)
    with pytest.raises(ValueError, match=r"HDU 2 to be an image.*got BINTABLE"):
        read_fits(tmp_path, primary + table)
    monkeypatch.setitem(sys.modules, "astropy.io", None)
    with pytest.raises(ImportError, match=r"dalilite\[fits\]"):
        read_fits(
            tmp_path, primary + fits_hdu(noise((2, 8)), ("XTENSION", "'BINTABLE'"), ZIMAGE="T")
        )
