import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dalilite import Pipeline, fn, math, newaxis, types
from dalilite.tensors import TensorCPU
from tests.helpers.guards import guarded
from tests.helpers.support import noise, run, samples

pytestmark = pytest.mark.usefixtures("guard_pages")
shapes = st.lists(st.sampled_from([0, 1, 1, 2, 3, 3, 17, 40, 700]), max_size=4).filter(
    lambda s: np.prod(s) < 3e5
)


@st.composite
def broadcastable(draw):
    shape = draw(shapes)

    def operand():
        kept = shape[draw(st.integers(0, len(shape))) :]
        return [draw(st.sampled_from([extent, extent, 1])) for extent in kept]

    return draw(st.permutations([shape, operand(), operand()]))


@settings(max_examples=400)
@given(broadcastable(), st.sampled_from([("u1", "i2", "i8"), ("f4", "f4", "f4")]))
def test_broadcasting_is_numpys(three, dtypes):
    arrays = [
        guarded(noise(*pair, seed)) for seed, pair in enumerate(zip(three, dtypes, strict=True))
    ]
    np.testing.assert_array_equal(math.clamp(*arrays), np.clip(*arrays), strict=True)


def test_a_chain_on_ragged_samples_with_every_kind_of_operand():
    images, gains = [noise((9, 40, 3)), noise((70, 500, 3))], np.float32([2, 3])

    def graph(fn, x, gain):
        return (x - np.float32([1, 2, 3])) * gain + types.Constant(2), 10 - x > x // 7

    values, flags = run(graph, images, gains, layout="HWC")

    assert values.layout() == "HWC"
    for x, gain, value, flag in zip(images, gains, samples(values), samples(flags), strict=True):
        np.testing.assert_array_equal(value, (x - np.float32([1, 2, 3])) * gain + 2, strict=True)
        np.testing.assert_array_equal(flag, 10 - x.astype(int) > x // 7, strict=True)


def test_a_chain_of_any_length():
    def graph(fn, x):
        return sum(x * weight for weight in range(40))

    assert run(graph, np.int32([[1, 2]]))[0].at(0).tolist() == [780, 1560]


def test_a_chain_makes_no_full_size_temporary(monkeypatch):
    monkeypatch.setattr(
        "dalilite._engine.batches.memory.Recycler.take", lambda _, size: np.empty(size, np.uint8)
    )
    data = np.ones((1, 4_000_000), np.float32)
    with Pipeline(1, exec_async=False) as pipe:
        pipe.set_outputs((fn.external_source([data], cycle=True, no_copy=True) - 2) * 3 + 4)
    pipe.run()
    tracemalloc.start()
    try:
        assert pipe.run()[0].at(0)[-1] == 1
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 1.1 * data.nbytes


@pytest.mark.parametrize("name", ["log", "log2", "log10", "exp"])
def test_our_own_functions_are_accurate_everywhere(name):
    values = np.arange(0, 2**32, 9973, dtype=np.uint32).view(np.float32)
    values = np.concatenate([values, np.float32([0, -0.0, 1, np.inf, -np.inf])])
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(values.astype(np.float64)).astype(np.float32)
    np.testing.assert_allclose(getattr(math, name)(values), expected, 4e-7, 2e-45)


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64])
def test_integer_division_never_traps(dtype):
    lowest = np.full((1, 20), np.iinfo(dtype).min, dtype)
    quotient, remainder = run(lambda _, x, y: (x // y, x % y), lowest, np.full((1, 1), -1, dtype))
    assert (quotient.at(0).tolist(), remainder.at(0).tolist()) == (lowest[0].tolist(), [0] * 20)
    with pytest.raises(ZeroDivisionError, match=r"operator // at .*test_expressions.py"):
        run(lambda _, x: x // (x - x), lowest)


@pytest.mark.parametrize(
    ("graph", "error", "message"),
    [
        (
            lambda x: x + np.zeros(2),
            ValueError,
            r"operator \+.*cannot broadcast shapes \[3\] and \[2\]",
        ),
        (lambda x: (x > 1) + (x > 2), TypeError, "booleans alone"),
        (lambda x: x & 1, TypeError, "integers and booleans"),
        (lambda x: x + "1", TypeError, "expected a node or an array, got .1."),
        (lambda x: x + 1j, TypeError, "integers, floats or booleans"),
        (lambda x: fn.cast(x, dtype=types.FLOAT16) * x, TypeError, "float16"),
        (lambda x: x[3], IndexError, "index 3 is out of range for an extent of 3"),
        (lambda x: x[0, 0], IndexError, "at most 1 indices"),
        (lambda x: x[::0], ValueError, "step cannot be 0"),
        (lambda x: x[[0, 1]], TypeError, "integers, slices and nodes"),
        (lambda x: x[x[0]], TypeError, "integers as indices"),
        (list, TypeError, "not iterable"),
        (lambda x: fn.reshape(x, shape=[2, -1]), ValueError, r"cannot reshape \[3\] to \[2, -1\]"),
        (lambda x: fn.reshape(x, shape=[-1, -1]), ValueError, "cannot reshape"),
        (lambda x: fn.squeeze(x, axes=[0]), ValueError, "extents of 1"),
        (lambda x: fn.transpose(x, perm=[0, 0]), ValueError, "each axis once"),
        (lambda x: fn.stack(x, x[1:]), ValueError, "differ only on axis 0"),
        (lambda x: fn.cat(x, x > 0), TypeError, "one type"),
        (lambda x: fn.reductions.max(x[:0]), ValueError, "empty sample"),
    ],
)
def test_mistakes(graph, error, message):
    with pytest.raises(error, match=message):
        run(lambda _, x: graph(x), np.float32([[1, 2, 3]]))


bounds = st.one_of(st.none(), st.integers(-45, 45))
items = st.one_of(
    st.integers(-1, 0), st.builds(slice, bounds, bounds, bounds.filter(lambda step: step != 0))
)


@settings(max_examples=300)
@given(shapes.filter(all), st.sampled_from(["u1", "f4"]), st.data())
def test_indexing_is_numpys(shape, dtype, data):
    array, key = noise(shape, dtype), data.draw(st.lists(items, max_size=len(shape)))
    for extra in data.draw(st.sets(st.sampled_from([..., None]))):
        key.insert(data.draw(st.integers(0, len(key))), extra)
    ours = tuple(newaxis if item is None else item for item in key)
    np.testing.assert_array_equal(
        run(lambda _, x: x[ours], [array])[0].at(0), array[tuple(key)], strict=True
    )


def test_nodes_as_indices_and_shapes():
    def graph(_, x, n):
        return x[n], x[:n:-1], x[: x.shape()[0] // 2]

    outputs = run(graph, [np.arange(4), np.arange(3)], np.uint8([1, 0]))
    assert [[one.tolist() for one in samples(batch)] for batch in outputs] == [
        [1, 0],
        [[3, 2], [2, 1]],
        [[0, 1], [0]],
    ]


def test_outputs_that_are_views_of_each_other_are_separate():
    flat, same = run(lambda fn, x: (fn.reshape(x, shape=[-1]), x), np.zeros((1, 2, 2)))
    flat.as_array()[:] = 1
    assert not same.as_array().any()


@settings(max_examples=300)
@given(shapes, st.sampled_from(["u1", "f2", "i4", "f8"]), st.data())
def test_transposing_and_joining_are_numpys(shape, dtype, data):
    array, other = guarded(noise(shape, dtype)), guarded(noise(shape, dtype, 1))
    order, axis = (
        data.draw(st.permutations(range(len(shape)))),
        data.draw(st.integers(0, len(shape))),
    )

    np.testing.assert_array_equal(
        fn.transpose(array, perm=order), array.transpose(order), strict=True
    )
    np.testing.assert_array_equal(
        fn.stack(array, other, axis=axis), np.stack([array, other], axis), strict=True
    )
    if axis < len(shape):
        pieces = array, other.take(range(shape[axis] // 2), axis), array
        np.testing.assert_array_equal(
            fn.cat(*pieces, axis=axis), np.concatenate(pieces, axis), strict=True
        )


@settings(max_examples=300)
@given(shapes.filter(all), st.sampled_from(["u1", "i8", "f4"]), st.booleans(), st.data())
def test_reductions_are_numpys(shape, dtype, keep, data):
    array = guarded(noise(shape, dtype))
    axes = tuple(axis for axis in range(len(shape)) if data.draw(st.booleans()))
    ours, theirs, exact = (
        {"axes": axes, "keep_dims": keep},
        {"axis": axes, "keepdims": keep},
        array.astype(float),
    )

    for name in ["min", "max"] + ["sum"] * (dtype != "f4"):
        np.testing.assert_array_equal(
            getattr(fn.reductions, name)(array, **ours),
            getattr(np, name)(array, **theirs),
            strict=True,
        )
    tolerances = {"rtol": 1e-6, "atol": 1e-6 * abs(exact).max()}
    np.testing.assert_allclose(
        fn.reductions.mean(array, **ours), exact.mean(**theirs), **tolerances
    )
    np.testing.assert_allclose(
        fn.reductions.rms(array, **ours), np.mean(exact**2, **theirs) ** 0.5, **tolerances
    )
    deviation = fn.reductions.std_dev(array, exact.mean(**theirs), **ours)
    np.testing.assert_allclose(deviation, exact.std(**theirs), **tolerances)


@pytest.mark.parametrize("place", [0, 50, 99])
@pytest.mark.parametrize("special", [np.nan, np.inf])
def test_reductions_pass_on_nan_and_infinity(special, place):
    values = np.ones(100, np.float32)
    values[place] = special
    for name in "sum", "mean", "max", "rms":
        np.testing.assert_array_equal(getattr(fn.reductions, name)(values), special)


def test_coord_flip_in_another_order():
    assert fn.coord_flip(np.float32([[0.25, 0.125]]), layout="yx").tolist() == [[0.25, 0.875]]


def test_constants():
    def graph(_, x):
        table = types.Constant([1, 2, 3, 4], types.INT64, shape=[2, 2], layout="HW")
        return x + types.Constant(3).uint8(), x + np.uint8(3), table, types.Constant(0.5, shape=[2])

    outputs = run(graph, np.uint8([254]))
    assert [batch.at(0).tolist() for batch in outputs] == [1, 1, [[1, 2], [3, 4]], [0.5, 0.5]]
    assert [batch.dtype for batch in outputs] == [
        types.UINT8,
        types.UINT8,
        types.INT64,
        types.FLOAT,
    ]
    assert (outputs[2].layout(), fn.squeeze(TensorCPU([[1]], "HW"), axes=[-2]).layout()) == (
        "HW",
        "W",
    )
