import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dalilite import types
from tests.helpers.support import noise
from tests.peers.oracle import compare

f32, i32 = np.float32, np.int32
ALL_TYPES = [kind for kind in types.DALIDataType if kind is not types.NO_TYPE]
NUMBERS = ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"]


def images(dtype="u1"):
    return [
        noise(shape, dtype, seed) for seed, shape in enumerate([(9, 70, 3), (21, 6, 3), (5, 5, 3)])
    ]


@pytest.mark.parametrize("dtype", NUMBERS[:-1])  # DALI refuses float64.
def test_pad_every_type(dtype):
    compare("pad", images(dtype), layout="HWC", fill_value=7.9)


@pytest.mark.parametrize(
    "options",
    [
        {"axes": [0]},
        {"axes": [-2, 0], "shape": [30, -1]},
        {"axis_names": "C", "shape": [4]},
        {"axis_names": "WH", "align": [8, 3]},
        {"axes": [0, 1], "shape": [1, 1], "align": [4]},
        {"axes": [0, 1], "shape": [10, 10], "align": [3, 7], "fill_value": -1.0},
        {"varying": {"fill_value": f32([1, 2, 3])}},
        {"axes": [1], "varying": {"shape": i32([[80], [-1], [2]]), "align": i32([[3], [4], [2]])}},
        {"varying": {"axes": [i32([0]), i32([1, 0]), i32([-1])]}},
    ],
)
def test_pad_options(options):
    compare("pad", images(), layout="HWC", **options)


def test_pad_empty_samples():
    compare("pad", [noise((0, 3)), noise((2, 0)), noise((1, 1))], fill_value=9.0)


@pytest.mark.parametrize("source", [*NUMBERS, "?"])
@pytest.mark.parametrize("target", ALL_TYPES)
def test_cast_every_pair(source, target):
    edges = np.array([0, 1, 0.5, 1.5, 2.5, -0.5, -2.5, 0.49999997, 127.5, 255.5, 3e4, -3e4, 6e-8])
    extra = edges.astype(source) if source[0] == "f" else np.arange(3).astype(source)
    compare("cast", [noise(37, source), extra], dtype=target)


@pytest.mark.parametrize(
    "options",
    [
        {"start": [1, 2], "shape": [3, 2]},
        {"start": [1], "end": [3], "axis_names": "C"},
        {"rel_start": [0.3, 0.1], "rel_shape": [0.5, 0.5], "axes": [0, -2]},
        {"rel_start": [0.5, 0.1], "shape": [1, 2]},
        {"start": [1, 1], "rel_end": [0.7, 0.9]},
        {"rel_end": [0.5, 0.3]},
        {"start": [2, 2]},
        {"start": [2, 2], "shape": [0, 1]},
        {"start": [1, 2], "shape": [3, 2], "dtype": types.FLOAT},
        {"varying": {"start": i32([[0, 1], [2, 3], [1, 1]]), "rel_shape": f32([[0.5, 0.3]] * 3)}},
        {
            "varying": {
                "axes": [i32([0]), i32([1, 0]), i32([2])],
                "start": [i32([3]), i32([1, 2]), i32([1])],
            }
        },
    ],
)
def test_slice_options(options):
    compare("slice", images(), layout="HWC", **options)


@pytest.mark.parametrize(
    ("anchor", "shape", "options"),
    [
        (f32([0.1, 0.3]), f32([0.5, 0.5]), {}),
        (i32([1, 2]), i32([3, 2]), {}),
        (np.int64([1, 2]), np.int64([3, 2]), {"axis_names": "HW"}),
        (f32([1.5, 0.4]), f32([2.7, 3]), {"normalized_anchor": False, "normalized_shape": False}),
        (f32([1, 1]), f32([0.5, 0.5]), {"normalized_anchor": False}),
    ],
)
def test_slice_inputs(anchor, shape, options):
    compare("slice", images(), [anchor] * 3, [shape] * 3, layout="HWC", **options)


@given(
    st.sampled_from(["HWC", "CHW", "DHWC", "FCHW", "WC", "W"]),
    st.sampled_from(["pad", "trim_to_shape", "edge", "reflect", "reflect_101", "wrap"]),
    st.sampled_from(["u1", "i2", "f4", "f8"]),
    st.booleans(),
    st.data(),
)
def test_slice_out_of_bounds(layout, policy, dtype, colourful, data):
    extents = [
        3 if name == "C" else data.draw(st.integers(2, 70 if name == "W" else 5)) for name in layout
    ]
    axes = [axis for axis, name in enumerate(layout) if name != "C"]
    start = [data.draw(st.integers(-12, extents[axis] - 1)) for axis in axes]
    shape = [
        data.draw(st.integers(max(1 - first, 1), 2 * extents[axis] + 13))
        for first, axis in zip(start, axes, strict=True)
    ]
    fill = [5.0, 6.0, 7.0] if colourful and "C" in layout else [9.0]
    options = {"start": start, "shape": shape, "axes": axes, "out_of_bounds_policy": policy}
    compare("slice", [noise(extents, dtype)], layout=layout, fill_values=fill, **options)


def test_slice_fills_in_the_output_type():
    options = {"out_of_bounds_policy": "pad", "fill_values": [-0.5], "dtype": types.FLOAT}
    compare("slice", images(), layout="HWC", start=[-2, 3], shape=[12, 12], **options)


@pytest.mark.parametrize("dtype", ["u1", "i2", "f2", "f4", "i8"])
@pytest.mark.parametrize(
    "options",
    [
        {"anchor": [2.7, 1], "shape": [1.6, 3]},
        {"anchor": [5, 5], "shape": [3, 3], "centered_anchor": True},
        {"anchor": [0, 1, 4, -2], "shape": [2, 2, 90, 4], "fill_value": [1.0, 2.0, 3.0]},
        {"anchor": [1, 3], "shape": [1, 80], "axis_names": "W", "fill_value": 4.0},
        {"anchor": [1, 1], "shape": [2, 2], "axis_names": "CH", "fill_value": [1.0, 2.0, 3.0]},
        {"anchor": [0.2, 0.3], "shape": [0.5, 0.5], "normalized": True, "axes": [1, 0]},
        {"anchor": [0.2, 0.3], "shape": [2, 3], "normalized_anchor": True},
        {"anchor": [1, 1], "shape": [0.3, 0.9], "normalized_shape": True},
        {"anchor": [100, 100], "shape": [2, 2]},
        {
            "varying": {
                "anchor": [f32([1, 1]), f32([0, 0, 3, 3]), f32([2, 2])],
                "shape": [f32([2, 2]), f32([1, 4, 5, 1]), f32([9, 1])],
                "fill_value": f32([[1, 2, 3], [4, 5, 6], [7, 8, 9]]),
            }
        },
    ],
)
def test_erase_options(options, dtype):
    compare("erase", images(dtype), layout="HWC", **options)


@pytest.mark.parametrize("layout", ["CHW", "FHWC", "CDHW"])
def test_erase_layouts(layout):
    count = len(layout) - 1
    sample = noise([3 if name == "C" else 6 for name in layout])
    options = {"anchor": [1] * count, "shape": [3] * count, "fill_value": [7.0, 8.0, 9.0]}
    compare("erase", [sample], layout=layout, **options)


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "f4"])
def test_normalize_every_type(dtype):
    compare("normalize", images(dtype), layout="HWC", axis_names="HW", steps=1)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"axes": [0]},
        {"axes": [1]},
        {"axes": [0, 2], "ddof": 1},
        {"axis_names": "WC", "epsilon": 100.0},
        {"axis_names": "HW", "batch": True},
        {"batch": True, "ddof": 2, "mean": 100.0},
        {"mean": 3.0},
        {"stddev": 4.0, "epsilon": 9.0, "axes": [0, 1]},
        {"mean": 1.0, "stddev": 2.0, "scale": 3.0, "shift": 4.0},
        {"scale": 64.0, "shift": 128.0, "dtype": types.UINT8},
        {"scale": 100.0, "dtype": types.INT8},
        {
            "varying": {
                "mean": f32([1, 2, 3]).reshape(3, 1, 1, 1),
                "stddev": f32([4, 5, 6]).reshape(3, 1, 1, 1),
            }
        },
        {"varying": {"mean": f32([[[[1, 2, 3]]]] * 3)}},
        {"varying": {"stddev": [np.full((1, width, 1), 2, f32) for width in (70, 6, 5)]}},
    ],
)
def test_normalize_options(options):
    compare("normalize", images(), layout="HWC", steps=1, **options)
