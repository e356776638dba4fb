"""Files from the formats' own writers, read beside DALI; and other libraries' datasets."""

import pickle
import subprocess
import sys
from pathlib import Path

import datasets
import numpy as np
import nvidia.dali
import nvidia.dali.tfrecord
import pytest
import torch
import webdataset
from PIL import Image

import dalilite
from dalilite import fn, pipeline_def
from tests.helpers.support import encode, noise, picture, run, samples
from tests.peers.oracle import compare_graph, library_of, translated
from tests.readers.fuzz_tfrecord import EXAMPLES, features_of

THREE = [np.zeros(1)] * 3
"""An input that only gives the batch its size."""


def dali_tool(name, *arguments):
    subprocess.run([sys.executable, Path(sys.executable).with_name(name), *arguments], check=True)


@pytest.mark.parametrize("indexed", [False, True])
def test_tar_shards_from_webdataset(tmp_path, indexed):
    path, index = str(tmp_path / "a.tar"), str(tmp_path / "a.idx")
    images = [encode(picture(20, 30, seed=seed)).tobytes() for seed in range(3)]
    with webdataset.TarWriter(path) as writer:
        for number, image in enumerate(images):
            extra = {"x.bin": np.int16([number, 7]).tobytes()} if number else {}
            writer.write({"__key__": f"set/{number}", "jpg": image, "cls": number} | extra)
    dali_tool("wds2idx", path, index)

    def graph(fn, *_):
        dtypes = [
            translated(fn, one) for one in (dalilite.types.UINT8,) * 2 + (dalilite.types.INT16,)
        ]
        options = {"index_paths": [index]} if indexed else {}
        parts = fn.readers.webdataset(
            paths=[path], ext=["png;jpg", "cls", "x.bin"], dtypes=dtypes, **options
        )
        return *parts, *(fn.get_property(one, key="source_info") for one in parts[:2])

    compare_graph(graph, THREE)
    ours, theirs = (run(graph, THREE, library=one)[:3] for one in (dalilite, nvidia.dali))
    for actual, expected in zip(ours, theirs, strict=True):
        assert [one.source_info() for one in actual] == [one.source_info() for one in expected]
    read = ours[0]
    assert [one.tobytes() for one in samples(read)] == images


WRITER = """
import sys, tensorflow as tf
with tf.io.TFRecordWriter(sys.argv[1]) as writer:
    for n in range(3):
        record = tf.train.Example()
        feature = record.features.feature
        feature["image"].bytes_list.value.append(bytes(range(n, 200 + n)) * 9)
        feature["label"].int64_list.value.append(-n)
        feature["grid"].int64_list.value.extend(2**40 + n + k for k in range(6))
        feature["boxes"].float_list.value.extend(k / 2 for k in range(4 * n))
        feature["one"].int64_list.value.append(n)
        writer.write(record.SerializeToString())
"""


def test_records_from_tensorflow(tmp_path):
    path, index = str(tmp_path / "a.tfrecord"), str(tmp_path / "a.idx")
    subprocess.run([sys.executable, "-c", WRITER, path], check=True, capture_output=True)
    dali_tool("tfrecord2idx", path, index)

    def graph(fn, _, indexed):
        kinds = library_of(fn).tfrecord
        features = {
            "image": kinds.FixedLenFeature((), kinds.string, ""),
            "label": kinds.FixedLenFeature([], kinds.int64, -1),
            "grid": kinds.FixedLenFeature([2, 3], kinds.int64, -1),
            "one": kinds.FixedLenFeature([1], kinds.int64, -1),
            "boxes": kinds.VarLenFeature([4], kinds.float32, 0.0),
        }
        options = {"index_path": index} if indexed or fn is nvidia.dali.fn else {}
        read = fn.readers.tfrecord(path=path, features=features, **options)
        return tuple(read[name] for name in features)

    for indexed in False, True:
        compare_graph(lambda *given, indexed=indexed: graph(*given, indexed), THREE)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {
            "roi_start": [1, 2],
            "roi_shape": [2, 9],
            "roi_axes": [2, 0],
            "out_of_bounds_policy": "pad",
            "fill_value": 7,
        },
        {
            "rel_roi_start": [0.2, 0, 0.5],
            "rel_roi_end": [0.7, 1.5, 1],
            "out_of_bounds_policy": "trim_to_shape",
        },
    ],
)
def test_npy_files(tmp_path, options):
    for index in range(3):
        array = noise((5 + index, 4, 3), np.int16, index)
        np.save(tmp_path / f"{index}.npy", np.asfortranarray(array) if index == 1 else array)
    compare_graph(lambda fn, _: fn.readers.numpy(file_root=str(tmp_path), **options), THREE)


@pytest.mark.parametrize("parallel", [False, True])
def test_datasets_of_pytorch_and_hugging_face(parallel):
    images = noise((5, 4, 6, 3))
    theirs = torch.utils.data.TensorDataset(torch.from_numpy(images), torch.arange(5))
    table = datasets.Dataset.from_dict(
        {"image": list(map(Image.fromarray, images)), "label": range(5)}
    )

    @pipeline_def(batch_size=5)
    def pipeline():
        options = {"random_shuffle": True, "parallel": parallel}
        return *fn.readers.dataset(theirs, **options), *fn.readers.dataset(
            table, **options
        ).values()

    first, order, second, same_order = map(np.asarray, pipeline().run())
    assert sorted(order) == list(range(5))
    np.testing.assert_array_equal(order, same_order)
    np.testing.assert_array_equal([first, second], [images[order]] * 2)


PARSER = """
import pickle, sys
from tensorflow.core.example.example_pb2 import Example
def values(record):
    feature = Example.FromString(record).features.feature
    kinds = {name: feature[name].WhichOneof("kind") or "bytes_list" for name in "sfi"}
    return {name: list(getattr(feature[name], kind).value) for name, kind in kinds.items()}
sys.stdout.buffer.write(pickle.dumps(list(map(values, pickle.load(sys.stdin.buffer)))))
"""


def test_the_fuzzers_reference_merges_examples_as_protobuf_does():
    records = [first + second for first in EXAMPLES for second in [b"", *EXAMPLES]]
    parsed = subprocess.run(
        [sys.executable, "-c", PARSER], input=pickle.dumps(records), capture_output=True, check=True
    )
    assert list(map(features_of, records)) == pickle.loads(parsed.stdout)
