import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dalilite import nn
from dalilite.operators.nn.kernels.epilogue import STREAMED_BYTES
from tests.helpers.guards import guarded
from tests.helpers.layers import LAYOUTS, assert_close, laid_out, normal

SHAPES = st.lists(st.sampled_from([1, 2, 3, 7, 16, 33, 50]), min_size=2, max_size=5).filter(
    lambda shape: np.prod(shape) < 400_000
)
DTYPES = st.sampled_from([np.float32, np.float16, np.float64])


@pytest.mark.usefixtures("guard_pages")
@given(SHAPES, LAYOUTS, DTYPES)
def test_bias_kernels_match_numpy(shape, layout, dtype):
    axis = 1 if layout == "NCHW" else len(shape) - 1
    x, bias = guarded(normal(*shape, dtype=dtype)), normal(shape[axis], dtype=dtype)
    others = tuple(set(range(len(shape))) - {axis})

    added, summed = nn.bias_add(x, bias, layout=layout), nn.bias_add_grad(x, layout=layout)

    np.testing.assert_array_equal(added, x + np.expand_dims(bias, others), strict=True)
    expected = x.sum(others, np.float64).astype(dtype)
    np.testing.assert_allclose(summed, expected, rtol=np.finfo(dtype).eps, atol=1e-11, strict=True)


@pytest.mark.parametrize(
    "shape", [(32, 32, 1), (1, 1, 1, 1, 3), (0, 3), (4, 0), (300_001, 3), (3, 9001)]
)
def test_a_bias_gradient_has_one_value_a_channel(guard_pages, shape):
    expected = np.full(shape[-1], np.prod(shape[:-1]), np.float32)
    actual = nn.bias_add_grad(guarded(np.ones(shape, np.float32)), layout="NHWC")
    np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_a_bias_gradient_is_summed_in_a_wider_type(layout):
    grad = np.ones((2, 3, 100, 100), np.float32)
    grad[0, :, 0, 0], grad[1, :, -1, -1] = 1e9, -1e9
    assert nn.bias_add_grad(laid_out(grad, layout), layout=layout).tolist() == [19_998] * 3
    assert nn.bias_add_grad(np.ones((8192, 2), np.float16), layout=layout).tolist() == [8192] * 2


def test_ceil_mode_makes_no_empty_window():
    x = normal(1, 2, 6, 7)
    for pool in nn.max_pool2d, nn.avg_pool2d:
        np.testing.assert_array_equal(pool(x, 1, 2, ceil_mode=True), x[..., ::2, ::2], strict=True)


@pytest.mark.parametrize("size", [6, 30])
@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_max_pooling_keeps_nan_and_ignores_its_padding(guard_pages, size, layout):
    x = -1 - abs(normal(2, 19, size, size))
    x[1, 3, 2, 3] = np.nan
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=-np.inf)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))[:, :, ::2, ::2]

    actual = nn.max_pool2d(guarded(laid_out(x, layout)), 3, 2, 1, layout=layout)

    np.testing.assert_array_equal(actual, laid_out(windows.max((4, 5)), layout))


@pytest.mark.parametrize("shape", [(3, 19, 7, 7), (2, 1, 40, 41), (2, 600, 3, 6), (1, 5, 1, 1)])
@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_global_pooling_matches_numpy(guard_pages, shape, layout):
    x, grad = -1 - abs(normal(*shape)), normal(*shape[:2], 1, 1)
    x[0, 0, -1, -1] = np.nan
    arguments = guarded(laid_out(x, layout)), shape[2:]

    largest = nn.max_pool2d(*arguments, layout=layout)
    mean = nn.avg_pool2d(*arguments, layout=layout)
    dx = nn.avg_pool2d_backward(guarded(laid_out(grad, layout)), *arguments, layout=layout)

    np.testing.assert_array_equal(largest, laid_out(x.max((2, 3), keepdims=True), layout))
    assert_close(mean, laid_out(x.mean((2, 3), float, keepdims=True), layout))
    assert_close(dx, laid_out(np.broadcast_to(grad / x[0, 0].size, shape), layout))


def test_relus_keep_nan_and_infinity():
    x = np.float32([-np.inf, -1, 0, 3, 6, 7, np.inf, np.nan])
    np.testing.assert_array_equal(nn.relu(x), np.maximum(x, 0))
    np.testing.assert_array_equal(nn.relu6(x), np.clip(x, 0, 6))
    assert nn.relu_backward(np.ones(8), x).tolist() == [0, 0, 0, 1, 1, 1, 1, 1]
    assert nn.relu6_backward(np.ones(8), x).tolist() == [0, 0, 0, 1, 0, 0, 0, 1]


def test_batch_norm_stays_accurate_around_a_large_mean():
    x = (1e4 + normal(8, 5, 9, 9)).astype(np.float32)
    running = np.zeros(5, np.float32), np.ones(5, np.float32)
    exact = x.astype(float)
    mean, variance = exact.mean((0, 2, 3), keepdims=True), exact.var((0, 2, 3), keepdims=True)

    actual = nn.batch_norm(x, *running, training=True)

    assert_close(actual, (exact - mean) / np.sqrt(variance + 1e-5))
    assert_close(running[0], 0.1 * mean.ravel())
    assert_close(running[1], 0.9 + 0.1 * exact.var((0, 2, 3), ddof=1))


@pytest.mark.parametrize(
    "shape", [(1, 700), (3, 700), (5, 700), (20, 700), (3, 40, 700), (200, 700), (700,), (0, 700)]
)
def test_linear_matches_numpy(guard_pages, shape):
    x, weight, bias = guarded(normal(*shape)), guarded(normal(37, 700)), normal(37)
    grad, rows = normal(*shape[:-1], 37), x.reshape(-1, 700).astype(float)

    dx, dw, db = nn.linear_backward(grad, x, weight)

    assert_close(nn.linear(x, weight, bias), x.astype(float) @ weight.T + bias)
    assert_close(dx, grad.astype(float) @ weight)
    assert_close(dw, grad.reshape(-1, 37).T @ rows)
    assert_close(db, grad.reshape(-1, 37).sum(0))


def test_streamed_outputs_match_numpy(guard_pages):
    x, grad = normal(2, 2896), normal(2, 2897)
    _, dw, _ = nn.linear_backward(grad, x, np.empty((2897, 2896), "f4"), output_mask=(0, 1, 0))
    assert dw.nbytes > STREAMED_BYTES
    assert abs(dw - grad.T @ x).max() < 1e-5
    assert np.array_equal(nn.bias_add(dw, x[0]), dw + x[0])


RUNNING = np.full(4, 0.3), np.full(4, 1.7)
DIFFERENTIABLE = {
    "conv2d": (
        lambda *arrays: nn.conv2d(*arrays, stride=2, padding=1, groups=2),
        lambda grad, x, weight, _: nn.conv2d_backward(
            grad, x, weight, stride=2, padding=1, groups=2
        ),
        [(6, 2, 3, 3), (6,)],
    ),
    "bias_add": (nn.bias_add, lambda grad, *_: (grad, nn.bias_add_grad(grad)), [(4,)]),
    "linear": (
        nn.linear,
        lambda grad, x, weight, _: nn.linear_backward(grad, x, weight),
        [(3, 6), (3,)],
    ),
    "batch_norm": (
        lambda x, *affine: nn.batch_norm(x, *RUNNING, *affine),
        lambda grad, x, weight, _: nn.batch_norm_backward(grad, x, *RUNNING, weight),
        [(4,), (4,)],
    ),
    "batch_norm in training": (
        lambda x, *affine: nn.batch_norm(x, None, None, *affine, True),
        lambda grad, x, weight, _: nn.batch_norm_backward(grad, x, None, None, weight, True),
        [(4,), (4,)],
    ),
    **{
        name: (
            lambda x, name=name, options=options: getattr(nn, name)(x, *options),
            lambda grad, x, name=name, options=options: [
                getattr(nn, f"{name}_backward")(grad, x, *options)
            ],
            [],
        )
        for name, options in {
            "max_pool2d": (3, 2, 1, 1, True),
            "avg_pool2d": (3, 2, 1, True, False),
            "lrn": (2, 0.7),
            "relu": (),
            "relu6": (),
        }.items()
    },
}


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_gradients_match_finite_differences(guard_pages, name):
    forward, backward, shapes = DIFFERENTIABLE[name]
    arrays = [
        4 * normal(*shape, dtype=float, seed=index)
        for index, shape in enumerate([(2, 4, 5, 6), *shapes])
    ]
    grad = normal(*forward(*arrays).shape, dtype=float, seed=9)

    for array, actual in zip(arrays, backward(grad, *arrays), strict=True):
        expected = np.empty_like(array)
        for index in np.ndindex(array.shape):
            value, sides = array[index], []
            for array[index] in value + 1e-6, value - 1e-6, value:
                sides.append((forward(*arrays) * grad).sum())
            expected[index] = (sides[0] - sides[1]) / 2e-6
        np.testing.assert_allclose(actual, expected, atol=1e-5, strict=True)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: nn.max_pool2d(x, 0), ValueError, "kernel_size=0"),
        (lambda x: nn.avg_pool2d(x, 2, 0), ValueError, "stride=0"),
        (lambda x: nn.max_pool2d(x, 2, padding=2), ValueError, "at most half"),
        (lambda x: nn.avg_pool2d(x, 2, divisor_override=0), ValueError, "not 0"),
        (lambda x: nn.max_pool2d(x, 9), ValueError, "9x9 window"),
        (lambda x: nn.lrn(x, 0), ValueError, "size=0"),
        (lambda x: nn.bias_add(x, np.ones(5)), ValueError, r"shape \(3,\)"),
        (lambda x: nn.bias_add_grad(x.ravel()), ValueError, "one of channels"),
        (lambda x: nn.batch_norm(x, None, None), ValueError, "running_mean and running_var"),
        (lambda x: nn.batch_norm(x, np.ones(2), np.ones(2)), ValueError, "each channel"),
        (lambda x: nn.batch_norm(x, [0] * 3, [1] * 3, training=True), TypeError, "NumPy arrays"),
        (lambda x: nn.batch_norm(x[:1, :, 0, 0], None, None, training=True), ValueError, "several"),
        (lambda x: nn.linear(x, np.ones((2, 4))), ValueError, "in_features"),
        (lambda x: nn.relu_backward(x[0], x), ValueError, "grad of shape"),
        (lambda x: nn.linear_backward(x, x, np.eye(5), output_mask=[1]), ValueError, "three flags"),
    ],
)
def test_mistakes_are_named(call, error, message):
    with pytest.raises(error, match=f"nn.*{message}"):
        call(normal(2, 3, 5, 5))
