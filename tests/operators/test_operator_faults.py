"""Operators at their edges: windows outside, long chains, large filters, and odd values."""

import functools
import tracemalloc
from unittest import mock

import numpy as np
import pytest
import scipy.ndimage
from hypothesis import given
from hypothesis import strategies as st

from dalilite import fn, math, types
from dalilite._engine.batches.batch import Batch
from dalilite._engine.batches.memory import Recycler
from dalilite._engine.execution import interpreter
from dalilite._engine.execution.interpreter import BatchRequest, Interpreter
from dalilite._engine.execution.plan import Plan
from dalilite._engine.graph.nodes import node
from dalilite._engine.pool.task import Task
from dalilite._engine.sampling.feeding import Cursor
from dalilite._engine.stages.arguments import saturated
from dalilite._engine.stages.context import Resources
from tests.helpers.support import encode, noise, run, samples

pytestmark = pytest.mark.usefixtures("guard_pages")


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize("is_decoded", [False, True])
@given(st.integers(1, 40), st.integers(1, 40), st.sampled_from([0, 0.5, 1]), st.integers(0, 3))
def test_a_nearest_window_past_the_edge_repeats_it(is_decoded, height, width, place, mirror):
    image = noise((7, 9, 3))
    padded = np.pad(image.repeat(2, 0).repeat(2, 1), [(40, 40), (40, 40), (0, 0)], "edge")
    top, left = 40 + int(place * (14 - height)), 40 + int(place * (18 - width))
    expected = padded[top : top + height, left : left + width]

    def graph(fn, data):
        return fn.resize_crop_mirror(
            fn.decoders.image(data) if is_decoded else data,
            size=[14, 18],
            crop=[height, width],
            crop_pos_x=place,
            crop_pos_y=place,
            rounding="truncate",
            mirror=mirror,
            interp_type=types.INTERP_NN,
        )

    (actual,) = run(graph, [encode(image, "PNG") if is_decoded else image])
    assert_same(actual.at(0), expected[:: -1 if mirror & 2 else 1, :: -1 if mirror & 1 else 1])


def test_an_empty_image_has_no_edge_for_a_window_to_repeat():
    with pytest.raises(ValueError, match="no edge to repeat"):
        fn.resize_crop_mirror(noise((0, 5, 3)), size=[0, 0], crop=[4, 4])


@pytest.mark.parametrize("shape", [(), (1,), (1, 1)])
def test_float16_samples_of_one_element_are_cast(shape):
    halves = [np.full(shape, value, np.float16) for value in (1, -2.5, 300)]
    assert_same(np.ravel(fn.cast(halves, dtype=types.FLOAT)), np.float32([1, -2.5, 300]))
    assert_same(np.ravel(fn.cast(halves, dtype=types.INT8)), np.int8([1, -3, 127]))


def there_and_back(data):
    return fn.cast(fn.cast(data, dtype=types.FLOAT64), dtype=types.FLOAT)


@pytest.mark.parametrize(
    ("step", "expected"),
    [(math.abs, [1, 2]), (there_and_back, [1, -2]), (lambda x: -x + 1, [1, -2])],
)
def test_a_thousand_functions_in_a_row(step, expected):
    def graph(fn, data):
        return functools.reduce(lambda value, _: step(value), range(1000), data)

    assert_same(run(graph, [np.float32([1, -2])])[0].at(0), np.float32(expected))


def test_a_long_chain_of_kernels_needs_the_memory_of_a_few_samples():
    image = noise((300, 50, 3), np.float32)

    def graph(fn, data):
        for step in range(300):
            data = fn.pad(data, axes=[0], shape=301 + step // 10) if step % 2 else fn.flip(data)
        return data

    run(graph, [image])  # Compiles.
    tracemalloc.start()
    (actual,) = run(graph, [image], threads=1, exec_async=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_same(actual.at(0), np.pad(image, [(0, 30), (0, 0), (0, 0)]))
    assert peak < 50 * image.nbytes


@pytest.mark.parametrize("shapes", [[(2001, 1)], [(2001, 1), (1, 2001), (3, 4)], [(45, 45, 1)]])
def test_a_filter_takes_memory_in_proportion_to_its_taps(shapes):
    image = noise((3, 9, 11)[-len(shapes[0]) :], np.float32)
    filters = [noise(shape, np.float32) for shape in shapes]
    fn.filter(image, filters[0])  # Compiling takes memory too.

    tracemalloc.start()
    try:
        results = fn.filter([image] * len(shapes), filters, border="constant")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert peak < 1 << 20  # A weight for each pair of taps would take 16 MB.
    for actual, weights in zip(results, filters, strict=True):
        expected = scipy.ndimage.correlate(image.astype(float), weights, mode="constant")
        np.testing.assert_allclose(actual, expected, atol=1e-4 * abs(expected).max())


IMAGE = noise((4, 4, 3))
ONE, ZERO, NAN = np.float32(1), np.float32(0), np.float32("nan")


@pytest.mark.parametrize(
    ("apply", "good", "bad"),
    [
        (lambda x: 1 // x, np.int32([1]), np.int32([0])),
        (lambda x: x + np.float32([1, 2]), np.float32([1, 2]), np.float32([1, 2, 3])),
        (lambda x: fn.crop(x, crop=[3, 3]), IMAGE, IMAGE[:2]),
        (lambda x: fn.crop(IMAGE, crop=[3, 3], crop_pos_x=x), ONE, NAN),
        (lambda x: fn.slice(x, start=3, axes=[0]), IMAGE, IMAGE[:2]),
        (lambda x: fn.erase(IMAGE, anchor=x, shape=[1, 1]), ONE.repeat(2), NAN.repeat(2)),
        (lambda x: fn.rotate(x, angle=9, size=[3, 3]), IMAGE, IMAGE[:0]),
        (lambda x: fn.random_resized_crop(x, size=[3, 3]), IMAGE, IMAGE[:0]),
        (lambda x: fn.crop_mirror_normalize(IMAGE, std=x), ONE, ZERO),
    ],
)
def test_one_attempt_finds_all_the_bad_rows_of_a_stage(apply, good, bad):
    rows = [np.array(one) for one in [good, bad, bad] * 5]
    source = node(lambda stage: Batch.borrow(rows).take(stage.members))
    plan = Plan([apply(source)], [], len(rows), 0)
    with mock.patch.object(interpreter, "_Attempt", wraps=interpreter._Attempt) as attempt:
        resources = Resources(Recycler(), 1, skips=True, skips_misfits=True)
        task = Task(Interpreter(plan).run(BatchRequest(Cursor(), len(rows), {}), resources), None)
        task.advance()
    assert list(task.result().skipped) == [row for row in range(15) if row % 3]
    assert attempt.call_count == 2


def test_an_index_out_of_range_names_every_such_sample():
    with pytest.raises(IndexError, match="extent of 2") as caught:
        run(lambda fn, data: data[2], [noise(2), noise(3), noise(1)])
    assert ["extent of 1" in str(other) for other in caught.value.others] == [True]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"idata": [300, -1, 7], "dtype": types.UINT8}, np.uint8([255, 0, 7])),
        ({"idata": [70000, -70000], "dtype": types.INT16}, np.int16([32767, -32768])),
        ({"idata": [-1, 2**62 + 1], "dtype": types.UINT64}, np.uint64([0, 2**62 + 1])),
        ({"idata": [2**40 + 1]}, np.int32([2**31 - 1])),
        ({"idata": [2049], "dtype": types.FLOAT16}, np.float16([2050])),
        ({"fdata": [0.4, -0.5], "dtype": types.BOOL}, np.array([False, True])),
        ({"fdata": [1e30, -2.5, np.nan], "dtype": types.INT64}, np.int64([2**63 - 1, -3, 0])),
    ],
)
def test_a_constant_saturates(options, expected):
    assert_same(run(lambda fn, _: fn.constant(**options), [np.zeros(1)])[0].at(0), expected)


@pytest.mark.parametrize("target", ["?", "u1", "i4", "u8", "i8", "f2"])
def test_constants_are_converted_as_cast_converts_samples(target):
    values = np.array([0.49999999999999994, 0.5, -0.5, 2049, 65520, 2**-25, 2.0**63, 1e300, np.nan])
    for source in np.concatenate([values, -values]), noise(99, np.int64) >> np.arange(99) % 64:
        assert_same(saturated(source, np.dtype(target)), fn.cast(source, dtype=np.dtype(target)))


@pytest.mark.parametrize(
    ("dtype", "value", "expected"),
    [
        ("u1", -1, 255),  # As in DALI, small values wrap, and fractions are dropped.
        ("i2", -2.6, -2),
        ("u4", 2**32 - 1, 2**32 - 1),
        ("i4", -1e10, -(2**31)),
        ("i2", 1e10, 2**15 - 1),
        ("i8", 2**63 - 1, 2**63 - 1),
    ],
)
def test_a_fill_value_beyond_32_bits_saturates(dtype, value, expected):
    actual = fn.pad(np.zeros(1, dtype), shape=2, fill_value=value)
    assert_same(actual, np.array([0, expected], dtype))


def test_an_int64_fill_value_from_a_node_keeps_all_its_bits():
    def graph(fn, data, value):
        return fn.pad(data, shape=2, fill_value=value), fn.erase(data, shape=1, fill_value=value)

    padded, erased = run(graph, [np.int64([5])], [np.array(2**60 + 1)])
    assert (samples(padded)[0].tolist(), erased.at(0).tolist()) == ([5, 2**60 + 1], [2**60 + 1])


@pytest.mark.parametrize(
    "call",
    [
        lambda big: fn.box_encoder(np.float32([[0, 0, 1, 1]]), big, anchors=[0, 0, 1, 1]),
        lambda big: fn.segmentation.random_object_bbox(big, output_class=True),
        lambda big: fn.segmentation.select_masks(big, np.int32([[0, 0, 1]]), np.ones((1, 2))),
    ],
)
def test_a_label_that_would_wrap_is_refused(call):
    with pytest.raises(ValueError, match="that int32 can hold, got 4294967296"):
        call(np.int64([2**32]))


@pytest.mark.parametrize("count", [2, 13])
def test_fill_values_for_other_channels_are_refused(count):
    with pytest.raises(ValueError, match=f"expected 1 fill value or 3, one a channel, got {count}"):
        fn.crop_mirror_normalize(
            noise((4, 5, 3)), crop=[6, 6], out_of_bounds_policy="pad", fill_values=[1] * count
        )
