import io

import numpy as np
import pytest
import torch
from torch.utils import dlpack

from dalilite import types
from tests.helpers.support import as_bytes, noise
from tests.peers.oracle import compare, compare_graph, translated

DATA = [noise((4, 3, 8), "int16"), noise((3, 2, 4), "int16")]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("copy", {}),
        ("zeros_like", {}),
        ("ones_like", {"dtype": types.FLOAT}),
        ("reinterpret", {"dtype": types.INT32}),
        ("reinterpret", {"dtype": types.UINT8, "shape": [-1, 4]}),
        ("reinterpret", {"dtype": types.UINT16, "layout_": "XYZ"}),
        ("element_extract", {"element_map": [2, 0]}),
        ("element_extract", {"element_map": 1}),
        ("sequence_rearrange", {"new_order": [2, 2, 0, 1, 0]}),
        ("per_frame", {}),
        ("permute_batch", {"indices": [1, 1]}),
        ("get_property", {"key": "layout"}),
    ],
)
def test_moving(name, options):
    compare(name, DATA, layout="FHW", **options)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("zeros", {}),
        ("ones", {"shape": [2, 3], "dtype": types.FLOAT16, "layout_": "HW"}),
        ("constant", {"fdata": [1.5, 300.0], "dtype": types.UINT8}),
        ("constant", {"idata": [7], "shape": [2, 2], "layout_": "HW"}),
    ],
)
def test_constants(name, options):
    options = {key.rstrip("_"): value for key, value in options.items()}
    compare_graph(
        lambda fn, _: getattr(fn, name)(**{k: translated(fn, v) for k, v in options.items()}), DATA
    )


def test_filling_and_casting():
    values = [np.float32([[1.5], [2.5], [3.5]]), np.float32([[9.0]])]
    compare("full_like", DATA, values, layout="FHW")
    compare("full", values, shape=[2, 3, 5], layout_="DHW")
    compare("full", [np.array(3, "u1")], shape=[4])
    compare("cast_like", values, DATA)


@pytest.mark.parametrize("shape", [(), (1,), (5, 7)])
@pytest.mark.parametrize(
    "options", [{}, {"axis": 0, "on_value": 3, "off_value": -1, "dtype": types.INT8}]
)
def test_one_hot(shape, options):
    labels = [np.asarray(noise(shape, "int32", seed) % 8 - 1) for seed in range(3)]
    compare("one_hot", labels, num_classes=6, **options)
    if len(shape) == 2:
        compare("one_hot", labels, layout="HW", num_classes=6, axis_name="C", **options)


@pytest.mark.parametrize("dtype", [None, types.UINT8])
def test_decoding_arrays(dtype):
    def saved(array):
        np.save(stream := io.BytesIO(), array)
        return as_bytes(stream.getvalue())

    arrays = [noise((3, 4), "f4"), noise((5, 2), "i2" if dtype else "f4")]
    compare("decoders.numpy", list(map(saved, arrays)), dtype=dtype)


def test_reading_named_files(tmp_path):
    paths = [tmp_path / "é.bin", tmp_path / "b"]
    for seed, path in enumerate(paths):
        path.write_bytes(noise(100 + seed))
    compare("io.file.read", [as_bytes(bytes(path)) for path in paths])


@pytest.mark.parametrize("batch_processing", [False, True])
def test_dlpack_functions(batch_processing):
    def doubled(given):
        if isinstance(given, list):
            return list(map(doubled, given))
        return dlpack.to_dlpack(torch.from_dlpack(given) * 2)

    compare("dl_tensor_python_function", DATA, function=doubled, batch_processing=batch_processing)
