import itertools
import operator

import numpy as np
import pytest

from dalilite import math, types
from tests.helpers.support import noise
from tests.peers.oracle import compare, compare_graph, library_of

f32, i32 = np.float32, np.int32
TYPES = ["?", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8"]
COMPARISONS = [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne]


def numbers(dtype, seed=0):
    values = noise(37, dtype, seed)
    return [np.where(values == 0, np.ones(1, dtype), values)]


@pytest.mark.parametrize(
    ("left", "right"), list(itertools.combinations_with_replacement(TYPES, 2))[1:]
)
def test_promotion(left, right):
    def graph(_, a, b):
        return (a - b) * b, a < b

    compare_graph(graph, numbers(left), numbers(right, 1), steps="f" in left + right)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ("u1", "u1"),
        ("i2", "i1"),
        ("i4", "u4"),
        ("u8", "i8"),
        ("i8", "i8"),
        ("u8", "u1"),
        ("f4", "i2"),
    ],
)
def test_every_operator(left, right):
    def graph(fn, a, b):
        ours = library_of(fn).math
        results = [a + b, a / b, a // b, a % b, -a, +a, abs(a), ours.min(a, b), ours.max(a, b)]
        results += [compare(a, b) for compare in COMPARISONS]
        return *results, *([] if left == "f4" else [a & b, a | b, a ^ b, ~a, a << b, a >> b])

    compare_graph(graph, numbers(left), numbers(right, 1))


def test_booleans_scalars_and_powers():
    def graph(fn, x):
        constant, big = library_of(fn).types.Constant, x > 1
        logic = big * big, big & True, ~big, big ^ (x < 0)
        return *logic, x + True, 2.5 - x, 7 // (x * x + 1), x**x, 2**x, x * constant(3).int64()

    compare_graph(graph, [i32([-3, -1, 0, 1, 2, 5])])


@pytest.mark.parametrize("dtype", ["u1", "f4", "f8"])
@pytest.mark.parametrize(
    "name", [name for name in vars(math) if hasattr(getattr(math, name), "hints")]
)
def test_every_function(name, dtype):
    values = (
        np.linspace(-1.5, 3, 41).astype(dtype) if dtype != "u1" else np.arange(2, 9, dtype=dtype)
    )
    count = {"min": 2, "max": 2, "pow": 2, "fpow": 2, "atan2": 2, "clamp": 3}.get(name, 1)
    inputs = [[np.roll(values, 3 * index)] for index in range(count)]
    compare_graph(
        lambda fn, *x: getattr(library_of(fn).math, name)(*x),
        *inputs,
        steps=name != "pow" or dtype != "u1",
    )


def images(dtype="u1"):
    return [noise((6, 8, 3), dtype), noise((4, 40, 3), dtype, 1)]


def test_broadcasting_indexing_and_their_layouts():
    def graph(fn, x, n):
        new = library_of(fn).newaxis
        indexed = x[0, ::-1], x[None, 2], x[new("F")], x[:, new], x[-9:9:2, 3:1], x[n, n:, -1]
        return *indexed, x + f32([1, 2, 3]), x[0] * x, x[0, 0] + np.ones((2, 1, 3), f32), x.shape()

    compare_graph(graph, images(), i32([1, 2]), layout="HWC")


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4"])
@pytest.mark.parametrize(
    "options", [{}, {"axes": []}, {"axes": [0, -1]}, {"axis_names": "HW", "keep_dims": True}]
)
@pytest.mark.parametrize("name", ["sum", "min", "max", "mean", "mean_square", "rms"])
def test_reductions(name, options, dtype):
    exact = name in ("min", "max") or (name == "sum" and dtype != "f4")
    compare(f"reductions.{name}", images(dtype), layout="HWC", steps=not exact, **options)


@pytest.mark.parametrize("dtype", [types.UINT8, types.FLOAT])
def test_a_sum_in_another_type(dtype):
    compare("reductions.sum", images(), dtype=dtype)


@pytest.mark.parametrize("keep_dims", [False, True])
@pytest.mark.parametrize("name", ["variance", "std_dev"])
def test_spread(name, keep_dims):
    def graph(fn, x):
        over = {"axes": [0, 1], "keep_dims": keep_dims}
        return getattr(fn.reductions, name)(x, fn.reductions.mean(x, **over), ddof=1, **over)

    compare_graph(graph, images(), layout="HWC", steps=1)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("reshape", {"shape": [2, -1]}),
        ("reshape", {"shape": [-1, 2, 3]}),
        ("reshape", {"shape": [-1, 3], "layout_": "PC"}),
        ("reshape", {"layout_": ""}),
        ("reshape", {"rel_shape": [0.5, -1]}),
        ("reshape", {"rel_shape": [1, 1, 1, -1]}),
        ("reshape", {"src_dims": [2, -1, 0, 1], "layout_": "CXHW"}),
        ("reshape", {"rel_shape": [0.5, 1, 1, 2], "src_dims": [0, 1, 2, -1]}),
        ("reshape", {"varying": {"shape": i32([[12, 12], [-1, 5]])}, "layout_": "AB"}),
        ("transpose", {}),
        ("transpose", {"perm": [2, 0, 1]}),
        ("transpose", {"perm": [1, 0, 2], "transpose_layout": False}),
        ("transpose", {"perm": [1, 0, 2], "output_layout": "ABC"}),
        ("expand_dims", {"axes": [4, 0], "new_axis_names": "ZA"}),
        ("expand_dims", {"axes": [1]}),
        ("shapes", {}),
        ("shapes", {"dtype": types.FLOAT}),
    ],
)
def test_shape_operators(name, options):
    compare(name, images(), layout="HWC", **options)


@pytest.mark.parametrize(
    "options",
    [{"axes": [0]}, {"axes": [2, 0]}, {"axis_names": "C"}],
)
def test_squeeze(options):
    compare("squeeze", [noise((1, 4, 1))], layout="HWC", **options)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("cat", {}),
        ("cat", {"axis": -1}),
        ("cat", {"axis_name": "W"}),
        ("stack", {}),
        ("stack", {"axis": -1}),
        ("stack", {"axis": 1, "axis_name": "F"}),
    ],
)
def test_joining(name, options):
    compare(name, images(), [image[::-1].copy() for image in images()], layout="HWC", **options)


@pytest.mark.parametrize(
    ("size", "options"),
    [
        (1, {}),
        (2, {"center_x": 1.0}),
        (3, {"flip_z": 1, "varying": {"flip_x": i32([0, 1]), "center_z": f32([2, 3])}}),
    ],
)
def test_coord_flip(size, options):
    compare("coord_flip", [noise((count, size), f32) for count in (1, 30)], **options)
