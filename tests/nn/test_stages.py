from unittest import mock

import numpy as np
import pytest

from dalilite import fn, pipeline_def
from dalilite._engine.execution.eager import execute
from dalilite._engine.execution.interpreter import BatchRequest, Interpreter
from dalilite._engine.execution.plan import Plan
from dalilite._engine.graph.nodes import constant
from dalilite._engine.sampling.feeding import Cursor
from dalilite.operators.nn import features
from tests.helpers.layers import assert_close, convolve, laid_out, normal
from tests.helpers.support import run
from tests.nn.test_convolution import kernels_run

X, FIRST, SECOND, BIAS = (
    normal(3, 24, 16, 17),
    normal(24, 24, 3, 3) / 9,
    normal(24, 1, 3, 3),
    normal(24),
)
NORM = normal(24, seed=1), 1 + normal(24, seed=2) ** 2, normal(24, seed=3), normal(24, seed=4)


def by_channel(values):
    return values[:, None, None]


def normalized(x):
    mean, variance, weight, bias = map(by_channel, NORM)
    return (x - mean) / np.sqrt(variance + 1e-5) * weight + bias


def first(x):
    return fn.nn.conv2d(x, FIRST, BIAS, padding=1)


def second(x):
    return fn.nn.conv2d(x, SECOND, padding=1, groups=24)


Y = convolve(X, FIRST, padding=1) + by_channel(BIAS)
Z = convolve(Y, SECOND, padding=1, groups=24)


def residual_block(x):
    x = fn.nn.relu(fn.nn.batch_norm(fn.nn.bias_add(first(x), BIAS), *NORM))
    return fn.nn.relu6(fn.nn.batch_norm(second(x), *NORM) + x)


def residual_reference():
    x = np.maximum(normalized(Y + by_channel(BIAS)), 0)
    return np.clip(normalized(convolve(x, SECOND, padding=1, groups=24)) + x, 0, 6)


CHAINS = {
    "residual block": (residual_block, residual_reference()),
    "norm after relu": (
        lambda x: fn.nn.batch_norm(fn.nn.relu(first(x)), *NORM),
        normalized(np.maximum(Y, 0)),
    ),
    "relu after relu6": (lambda x: fn.nn.relu(fn.nn.relu6(first(x))), np.clip(Y, 0, 6)),
    "norm after a sum": (
        lambda x: fn.nn.batch_norm(second(y := first(x)) + y, *NORM),
        normalized(Z + Y),
    ),
    "sum of two relus": (
        lambda x: fn.nn.relu(first(x)) + fn.nn.relu(x),
        np.maximum(Y, 0) + np.maximum(X, 0),
    ),
    "sum with the input": (lambda x: first(x) + x, Y + X),
    "sum with itself": (lambda x: (y := first(x)) + y, 2 * Y),
    "sum that broadcasts": (
        lambda x: fn.nn.avg_pool2d(y := first(x), (16, 17)) + y,
        Y + Y.mean((2, 3), keepdims=True),
    ),
    "arithmetic between": (lambda x: second(first(x) * 2), 2 * Z),
    "pooling": (
        lambda x: fn.nn.max_pool2d(first(x), (2, 1)),
        np.maximum(Y[:, :, ::2], Y[:, :, 1::2]),
    ),
    "lrn": (lambda x: fn.nn.lrn(first(x), 1, 0.5, 1), Y / (1 + 0.5 * Y**2)),
    "no convolution": (
        lambda x: fn.nn.batch_norm(fn.nn.bias_add(x, BIAS), *NORM),
        normalized(X + by_channel(BIAS)),
    ),
    "the batch's statistics": (
        lambda x: fn.nn.batch_norm(first(x), training=True),
        (Y - Y.mean((0, 2, 3), keepdims=True)) / np.sqrt(Y.var((0, 2, 3), keepdims=True) + 1e-5),
    ),
}


@pytest.mark.parametrize("layout", ["CHW", "HWC"])
@pytest.mark.parametrize("name", CHAINS)
def test_chains_match_numpy(guard_pages, name, layout):
    chain, expected = CHAINS[name]
    (output,) = run(lambda _, x: chain(x), list(laid_out(X, f"N{layout}")), layout=layout)
    assert output.layout() == layout
    assert_close(np.asarray(output), laid_out(expected, f"N{layout}"))


def test_a_stage_can_feed_both_an_output_and_another_stage():
    outputs = run(lambda _, x: (y := first(x), fn.nn.relu(y), second(y)), X)
    for output, expected in zip(outputs, [Y, np.maximum(Y, 0), Z], strict=True):
        assert_close(np.asarray(output), expected)


def test_a_block_is_two_kernels_and_one_change_of_layout_once_its_weights_are_packed():
    @pipeline_def(batch_size=3, exec_async=False)
    def block():
        return residual_block(fn.external_source(lambda: X, layout="CHW"))

    pipe = block()
    pipe.run()
    with mock.patch.object(features, "transposed", wraps=features.transposed) as transposed:
        _, tables = kernels_run(pipe.run)
    assert [name for name, _ in tables if name != "packing"] == ["winograd", "depthwise"]
    assert transposed.call_count == 1


def test_linear_follows_a_flattened_image():
    weight = normal(10, Y[0].size)
    (output,) = run(
        lambda _, x: fn.nn.linear(fn.reshape(first(x), shape=[-1]), weight, BIAS[:10]), X
    )
    assert_close(np.asarray(output), Y.reshape(3, -1) @ weight.T + BIAS[:10])


def test_batches_may_differ_in_size_and_shape():
    batches = [X, X[:1, :, :4, :5], X[:2]]
    pipe = pipeline_def(lambda: first(fn.external_source(batches)), batch_size=3)()
    for batch, (output,) in zip(batches, pipe, strict=True):
        assert len(output) == len(batch)
        for sample, expected in zip(output, convolve(batch, FIRST, padding=1), strict=True):
            assert_close(np.asarray(sample), expected + by_channel(BIAS))


def test_a_chain_takes_a_batch_of_no_rows():
    x = constant(X[0], "CHW")
    plan = Plan([fn.nn.linear(residual_block(x), normal(2, 17))], [], 4, 0)
    (output,) = execute(
        lambda resources: Interpreter(plan).run(BatchRequest(Cursor(), 0, {}), resources)
    ).outputs
    assert (len(output), output.ndim()) == (0, 3)


def test_a_stage_keeps_the_weights_that_it_was_written_with():
    weight = FIRST.copy()
    pipe = pipeline_def(
        lambda: fn.nn.conv2d(fn.external_source([X]), weight, BIAS, padding=1), batch_size=3
    )()
    weight[...] = 0
    assert_close(np.asarray(pipe.run()[0]), Y)


def test_an_eager_call_takes_one_sample():
    actual = fn.nn.conv2d(laid_out(X, "NHWC")[0], weight=FIRST, bias=BIAS, padding=1, layout="NHWC")
    assert_close(actual, laid_out(Y, "NHWC")[0])


@pytest.mark.parametrize(
    ("batch", "chain", "error", "message"),
    [
        ([X[0], X[1, :, :9]], first, ValueError, "fn.nn.conv2d at .*use pad or resize"),
        (X.astype(np.uint8), fn.nn.relu, TypeError, "got uint8; use fn.cast"),
        (
            X[:, :5],
            lambda x: fn.nn.relu(first(x)),
            ValueError,
            "fn.nn.conv2d at .*24 input channels",
        ),
        (X, lambda x: fn.nn.bias_add(first(x), BIAS[:5]), ValueError, r"bias_add.*shape \(24,\)"),
        (X, lambda x: fn.nn.lrn(x, 3, layout="NHWC"), ValueError, "fit NHWC, got layout 'CHW'"),
        (X, lambda x: fn.nn.conv2d(x, x), TypeError, "weight cannot vary by sample"),
        (X, lambda x: fn.nn.batch_norm(x, *NORM, True), ValueError, "does not update"),
        (X, lambda x: fn.nn.max_pool2d(x, 2, kernel_size=2), TypeError, "kernel_size twice"),
    ],
)
def test_mistakes_are_named(batch, chain, error, message):
    with pytest.raises(error, match=message):
        run(lambda _, x: chain(x), batch, layout="CHW")
