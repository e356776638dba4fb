import threading
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dalilite import nn
from dalilite._engine.pool import work
from dalilite._engine.pool.relay import Relay
from dalilite.operators.nn.kernels.epilogue import STREAMED_BYTES
from tests.helpers.guards import guarded
from tests.helpers.layers import (
    LAYOUTS,
    assert_close,
    convolutions,
    convolve,
    convolve_backward,
    laid_out,
    normal,
)

LAYERS = {
    "winograd": ((3, 40, 18, 21), (70, 40, 3, 3), {"padding": 1}),
    "winograd in groups": ((2, 96, 21, 18), (80, 48, 3, 3), {"groups": 2}),
    "winograd 5x5": ((2, 40, 19, 22), (50, 40, 5, 5), {"padding": 2}),
    "winograd 4x4": ((2, 40, 22, 21), (50, 40, 4, 4), {"padding": 1}),
    "dilated past the edges": ((7, 20, 12, 13), (24, 20, 3, 3), {"padding": 5, "dilation": 5}),
    "1x1 in groups": ((3, 40, 8, 10), (26, 20, 1, 1), {"groups": 2}),
    "deep 1x1": ((2, 700, 8, 16), (9, 700, 1, 1), {}),
    "deep": ((1, 150, 9, 8), (20, 150, 5, 3), {"padding": 2, "stride": 2}),
    "1x1": ((2, 70, 30, 31), (130, 70, 1, 1), {}),
    "1x1 with a stride": ((2, 24, 9, 12), (40, 24, 1, 1), {"stride": 2}),
    "1x1 with a stride on long rows": ((1, 19, 3, 1101), (10, 19, 1, 1), {"stride": 2}),
    "1x1 with a stride on a few channels": ((2, 3, 9, 21), (20, 3, 1, 1), {"stride": 2}),
    "wide 1x1 on a few pixels": ((1, 600, 5, 7), (300, 600, 1, 1), {}),
    "stem": ((2, 3, 61, 60), (64, 3, 7, 7), {"padding": 3, "stride": 2}),
    "patches": ((2, 3, 37, 50), (24, 3, 8, 8), {"stride": 8}),
    "stem with uneven strides": ((1, 1, 29, 30), (9, 1, 5, 4), {"padding": 4, "stride": (3, 1)}),
    "depthwise": ((3, 40, 61, 23), (40, 1, 3, 3), {"padding": 1, "groups": 40}),
    "depthwise with a stride": (
        (3, 40, 29, 31),
        (40, 1, 5, 5),
        {"padding": 2, "stride": 2, "groups": 40},
    ),
    "depth multiplier": ((2, 20, 15, 15), (60, 1, 3, 3), {"padding": 1, "groups": 20}),
    "one long row": ((1, 6, 1, 40_000), (6, 2, 1, 9), {"groups": 3}),
    "window as large as the padded input": ((1, 3, 3, 4), (6, 3, 5, 6), {"padding": 1}),
    "no images": ((0, 3, 5, 5), (6, 3, 3, 3), {}),
}


def both_ways(x, weight, options, layout, place=lambda array: array, **common):
    """Our output and three gradients, and the gradient of the output, as NCHW."""
    bias, x = normal(len(weight), dtype=x.dtype), place(laid_out(x, layout))
    output = nn.conv2d(x, place(weight), place(bias), layout=layout, **options, **common)
    grad = normal(*output.shape, dtype=x.dtype, seed=1)
    gradients = nn.conv2d_backward(
        place(grad), x, place(weight), layout=layout, **options, **common
    )
    return output, *gradients, np.moveaxis(grad, -1, 1) if layout == "NHWC" else grad


def check(shape, weights, options, layout, dtype=np.float32, place=guarded):
    x, weight = normal(*shape, dtype=dtype), normal(*weights, dtype=dtype)
    *actual, grad = both_ways(x, weight, options, layout, place)
    output = convolve(x, weight, **options) + normal(len(weight), dtype=dtype)[:, None, None]
    dx, dw, db = convolve_backward(grad, x, weight, **options)
    for ours, expected in zip(
        actual, [laid_out(output, layout), laid_out(dx, layout), dw, db], strict=True
    ):
        assert_close(ours, expected, dtype)


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize("name", LAYERS)
def test_each_algorithm_matches_numpy(guard_pages, name, layout):
    check(*LAYERS[name], layout)


@pytest.mark.parametrize("name", ["deep", "depthwise", "depth multiplier"])
def test_float64_is_computed_in_float64(guard_pages, name):
    check(*LAYERS[name], "NCHW", np.float64)


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize(
    ("inputs", "weights"), [(2, (32, 2, 1, 1)), (32, (32, 1, 3, 3)), (32, (32, 32, 3, 3))]
)
def test_a_streamed_output_equals_that_of_each_image_alone(guard_pages, inputs, weights, layout):
    x, weight = laid_out(normal(8, inputs, 176, 176), layout), normal(*weights)
    options = {"padding": "same", "groups": inputs // weights[1], "layout": layout}
    output = nn.conv2d(x, weight, normal(32), **options)
    assert output[:1].nbytes < STREAMED_BYTES < output.nbytes
    for index in range(len(x)):
        assert_close(output[index], nn.conv2d(x[index, None], weight, normal(32), **options)[0])


@pytest.mark.usefixtures("guard_pages")
@given(convolutions(), LAYOUTS)
def test_any_layer_matches_numpy(layer, layout):
    check(*layer, layout)


@pytest.mark.usefixtures("guard_pages")
@given(
    st.sampled_from(["depthwise", "depthwise with a stride"]),
    st.sampled_from([2, 5, 37]),
    st.sampled_from([(14, 14), (13, 15), (1, 97), (90, 1), (41, 3), (2, 1700), (75, 64), (61, 49)]),
)
def test_depthwise_in_nchw_matches_numpy_on_maps_of_any_shape(name, channels, size):
    _, (*_, side), options = LAYERS[name]
    check((2, channels, *size), (channels, 1, side, side), options | {"groups": channels}, "NCHW")


def test_a_flaw_at_the_end_of_a_row_does_not_reach_the_next_row():
    shape, weights, options = LAYERS["depthwise"]
    x, weight = normal(*shape), normal(*weights)
    x[1, 5, 7, -1] = x[2, 6, 9, 0] = x[0, 0, -1, -1] = np.nan
    assert_close(nn.conv2d(x, weight, **options), convolve(x, weight, **options))


def unaligned(array):
    copy = np.empty(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


@pytest.mark.parametrize(
    "place",
    [
        unaligned,
        np.asfortranarray,
        lambda array: np.repeat(array, 2, axis=-1)[..., ::2],
        lambda array: np.broadcast_to(array, array.shape),
        lambda array: array.astype(">f4"),
    ],
)
@pytest.mark.parametrize("name", ["winograd", "depthwise"])
def test_any_kind_of_array_is_taken(name, place):
    shape, weights, options = LAYERS[name]
    x, weight = normal(*shape), normal(*weights)
    plain = both_ways(x, weight, options, "NHWC")
    for actual, expected in zip(both_ways(x, weight, options, "NHWC", place), plain, strict=True):
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize("name", LAYERS)
def test_threads_do_not_change_a_bit(name, layout):
    shape, weights, options = LAYERS[name]
    x, weight = normal(*shape), normal(*weights)
    one, *others = (both_ways(x, weight, options, layout, num_threads=count) for count in (1, 2, 7))
    for other in others:
        assert [array.tobytes() for array in other] == [array.tobytes() for array in one]


@pytest.mark.parametrize("flaw", [np.nan, np.inf])
@pytest.mark.parametrize("pixel", [(6, 6), (-1, -1)])
@pytest.mark.parametrize("name", ["winograd", "winograd 5x5"])
def test_a_flaw_reaches_only_the_outputs_that_see_it(name, pixel, flaw):
    shape, weights, options = LAYERS[name]
    x, weight = normal(*shape), normal(*weights)
    x[1, 5, *pixel] = flaw
    assert_close(nn.conv2d(x, weight, **options), convolve(x, weight, **options))


@pytest.mark.parametrize("flaw", [np.nan, np.inf])
def test_a_flaw_in_a_gradient_reaches_only_the_inputs_of_its_window(flaw):
    shape, weights, options = LAYERS["stem"]
    x, weight = normal(*shape), normal(*weights)
    grad = normal(2, 64, 31, 30)
    grad[1, 5, 10, 10] = flaw
    expected = np.zeros(shape, bool)
    expected[1, :, 17:24, 17:24] = True

    dx, _, _ = nn.conv2d_backward(grad, x, weight, **options)

    np.testing.assert_array_equal(~np.isfinite(dx), expected)


def test_weights_that_change_in_place_are_seen():
    x, weight = normal(1, 3, 8, 8), normal(4, 3, 3, 3)
    before = nn.conv2d(x, weight)
    weight *= 2
    np.testing.assert_array_equal(nn.conv2d(x, weight), 2 * before)


def test_same_padding_puts_the_odd_pixel_last():
    x, weight = normal(1, 2, 6, 7), normal(3, 2, 4, 3)
    padded = np.pad(x, [(0, 0), (0, 0), (1, 2), (2, 2)])
    expected = convolve(padded, weight, dilation=(1, 2))
    assert_close(nn.conv2d(x, weight, padding="same", dilation=[1, 2]), expected)
    assert_close(nn.conv2d(x, weight, padding="valid"), convolve(x, weight))


def kernels_run(function):
    """The module of each table's kernel, and its number of jobs."""
    found, create = [], work.KernelWork.__init__

    def record(table, *calls, **options):
        create(table, *calls, **options)
        found.append((calls[0].kernel.function.__module__.split(".")[-1], len(table.order)))

    with mock.patch.object(work.KernelWork, "__init__", record):
        return function(), found


@pytest.mark.parametrize(
    ("mask", "kernels"),
    [
        ((1, 0, 0), {"direct"}),
        ((0, 1, 0), {"weight_gradient"}),
        ((0, 0, 1), {"channel_sums"}),
    ],
)
def test_only_the_gradients_asked_for_are_computed(mask, kernels):
    arrays = normal(1, 4, 6, 6), normal(1, 3, 8, 8), normal(4, 3, 3, 3)
    gradients, tables = kernels_run(lambda: nn.conv2d_backward(*arrays, output_mask=mask))
    assert [gradient is not None for gradient in gradients] == list(mask)
    assert {name for name, _ in tables} == kernels


@pytest.mark.parametrize(
    ("shape", "weights", "groups", "algorithm"),
    [
        ((1, 64, 56, 56), (64, 64, 3, 3), 1, "winograd"),
        ((1, 64, 56, 56), (64, 64, 5, 5), 1, "winograd"),
        ((1, 512, 7, 7), (512, 512, 3, 3), 1, "direct"),
        ((1, 96, 56, 56), (96, 1, 3, 3), 96, "planar"),
    ],
)
def test_one_image_has_work_for_every_thread(shape, weights, groups, algorithm):
    x, weight = normal(*shape), normal(*weights)
    _, tables = kernels_run(lambda: nn.conv2d(x, weight, padding=1, groups=groups, num_threads=8))
    assert tables[-1][0] == algorithm
    assert tables[-1][1] >= 8


def test_small_work_stays_on_the_calling_thread():
    with mock.patch("dalilite._engine.pool.work_queue.WorkQueue.put", side_effect=AssertionError):
        output = nn.conv2d(np.ones((1, 2, 4, 4), np.float32), np.ones((1, 2, 4, 4)), num_threads=3)
    assert output.item() == 32


def test_callers_on_several_threads_do_not_disturb_each_other():
    weight, failures, shared = normal(32, 32, 3, 3), [], []

    def call(seed):
        x = normal(1, 32, 20 + seed, 40, seed=seed)
        expected = nn.conv2d(x, weight, num_threads=1)
        for _ in range(100):
            if not np.array_equal(nn.conv2d(x, weight, num_threads=3), expected):
                failures.append(seed)

    run = Relay.run
    with mock.patch.object(Relay, "run", lambda *given: shared.append(run(*given)) or shared[-1]):
        threads = [threading.Thread(target=call, args=[seed]) for seed in range(3)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert any(shared)
    assert not failures


@pytest.mark.parametrize(
    ("shape", "weights", "options", "error", "message"),
    [
        ((1, 4, 5, 5), (4, 4, 3, 3), {"stride": 0}, ValueError, "stride=0"),
        ((1, 4, 5, 5), (4, 4, 3, 3), {"dilation": [1, 0]}, ValueError, "dilation"),
        ((1, 4, 5, 5), (4, 4, 3, 3), {"padding": -1}, ValueError, "padding=-1"),
        ((1, 4, 5, 5), (4, 4, 3, 3), {"padding": 10**6}, ValueError, "at most 2"),
        ((1, 4, 5, 5), (4, 4, 3, 3), {"padding": "same", "stride": 2}, ValueError, "stride of 1"),
        ((1, 4, 5, 5), (4, 4, 3, 3), {"stride": 1.5}, TypeError, "stride=1.5"),
        ((1, 4, 5, 5), (4, 4, 3, 3), {"layout": "nhwc"}, ValueError, "'NCHW', 'NHWC'"),
        ((1, 4, 5, 5), (4, 4, 3, 3), {"bias": np.ones(3)}, ValueError, r"bias of shape \(4,\)"),
        ((1, 4, 5, 5), (4, 4, 3, 3), {"num_threads": 0}, ValueError, "num_threads=0"),
        ((1, 4, 5, 5), (4, 4, 0, 3), {}, ValueError, "none of them 0"),
        ((1, 4, 5, 5), (4, 1, 3, 3), {"groups": 3}, ValueError, "groups that divide"),
        ((1, 5, 5, 5), (4, 2, 3, 3), {"groups": 2}, ValueError, "4 input channels"),
        ((1, 4, 2, 5), (4, 4, 3, 3), {}, ValueError, "as large as the 3x3 window"),
        ((1, 4, 0, 5), (4, 4, 1, 1), {"padding": 1}, ValueError, "not empty"),
        ((4, 5, 5), (4, 4, 3, 3), {}, ValueError, "of 4 axes"),
    ],
)
def test_mistakes_are_named(shape, weights, options, error, message):
    with pytest.raises(error, match=f"nn.conv2d: .*{message}"):
        nn.conv2d(normal(*shape), normal(*weights), **options)


def test_a_gradient_of_another_shape_or_an_integer_input_is_refused():
    x, weight = normal(1, 3, 8, 8), normal(4, 3, 3, 3)
    with pytest.raises(ValueError, match=r"grad of shape \(1, 4, 6, 6\)"):
        nn.conv2d_backward(normal(1, 4, 6, 5), x, weight)
    with pytest.raises(TypeError, match="float32 or float64, got uint8"):
        nn.conv2d(x.astype(np.uint8), weight)
