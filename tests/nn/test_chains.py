"""Layers that run depth first, in bands of rows."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dalilite import fn, pipeline_def
from dalilite.operators.nn.conv import chain
from dalilite.operators.nn.layers import sequence
from tests.helpers.layers import assert_close, convolve, laid_out, normal
from tests.nn.test_convolution import kernels_run


def outputs(network, x, layout="HWC", threads=1):
    """A network's output on an NCHW batch, as NCHW; and the kernels that gave it."""
    batch = laid_out(x, f"N{layout}")

    @pipeline_def(batch_size=len(x), num_threads=threads, exec_async=False, exec_pipelined=False)
    def graph():
        return network(fn.external_source([batch], layout=layout))

    (output,), tables = kernels_run(graph().run)
    output = np.asarray(output)
    return np.moveaxis(output, -1, 1) if layout == "HWC" else output, [name for name, _ in tables]


def layer_by_layer(network, x, layout="HWC"):
    with mock.patch.object(sequence, "_first_chain", return_value=()):
        return outputs(network, x, layout)[0]


EXPAND, DEPTHWISE, PROJECT = normal(100, 20, 1, 1), normal(100, 1, 3, 3), normal(20, 100, 1, 1)


def inverted_residual(x):
    x = fn.nn.relu(x)
    y = fn.nn.relu6(fn.nn.conv2d(x, EXPAND, normal(100)))
    y = fn.nn.relu6(fn.nn.conv2d(y, DEPTHWISE, padding=1, groups=100))
    return fn.nn.conv2d(y, PROJECT) + x


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("shape", [(3, 20, 61, 50), (53, 20, 9, 8)])
def test_an_inverted_residual_is_one_chain(guard_pages, shape, threads):
    x = abs(normal(*shape))
    wide = np.clip(convolve(x, EXPAND) + normal(100)[:, None, None], 0, 6)
    wide = np.clip(convolve(wide, DEPTHWISE, padding=1, groups=100), 0, 6)

    actual, kernels = outputs(inverted_residual, x, threads=threads)

    assert_close(actual, convolve(wide, PROJECT) + x)
    assert kernels.count("chain") == 1
    assert not {"direct", "depthwise"} & set(kernels)


def convolution(weights, **options):
    weight = normal(*weights) / np.sqrt(np.prod(weights[1:]))
    return lambda x: fn.nn.conv2d(x, weight, **options)


LAYERS = {
    "1x1": convolution((24, 24, 1, 1)),
    "1x1 that skips rows": convolution((24, 24, 1, 1), stride=(3, 1)),
    "1x1 with padding": convolution((24, 24, 1, 1), padding=(9, 0)),
    "winograd": convolution((24, 24, 3, 3), padding=1),
    "winograd without padding": convolution((24, 24, 3, 3)),
    "winograd 5x5": convolution((24, 24, 5, 5), padding=2),
    "strided": convolution((24, 24, 3, 3), padding=1, stride=2),
    "dilated": convolution((24, 24, 3, 3), padding=4, dilation=4),
    "depthwise": convolution((24, 1, 3, 3), padding=1, groups=24),
    "small groups": convolution((24, 3, 3, 3), padding=1, groups=8),
    "pooling": lambda x: fn.nn.max_pool2d(x, 3, 2, ceil_mode=True),
}


@pytest.mark.usefixtures("guard_pages")
@settings(max_examples=40)
@given(
    st.lists(st.sampled_from(list(LAYERS)), min_size=2, max_size=4),
    st.sampled_from(["HWC", "CHW"]),
)
def test_a_chain_changes_no_bit(names, layout):
    def network(x):
        for name in names:
            x = fn.nn.relu(LAYERS[name](x)) if name != "pooling" else LAYERS[name](x)
        return x

    x = normal(2, 24, 131, 58)
    with mock.patch.object(sequence, "is_worth_chaining", return_value=True):
        sequence._first_chain.cache_clear()
        actual, kernels = outputs(network, x, layout)
    sequence._first_chain.cache_clear()

    assert kernels.count("chain") == 1
    np.testing.assert_array_equal(actual, layer_by_layer(network, x, layout))


def test_a_large_image_needs_only_small_buffers():
    with mock.patch.object(chain, "Launch", wraps=chain.Launch) as launch:
        outputs(inverted_residual, normal(1, 20, 500, 100))
    assert launch.call_args.kwargs["buffer_bytes"] < 1 << 20  # Each wide map has 20 MB.


def test_nan_in_a_chain_reaches_only_the_pixels_that_see_it():
    def network(x):
        return LAYERS["winograd"](LAYERS["winograd"](x))

    x = normal(2, 24, 80, 80)
    x[1, 3, 40, 41] = np.nan
    actual, kernels = outputs(network, x)
    assert "chain" in kernels
    assert np.isnan(actual).sum() == np.isnan(actual[1, :, 38:43, 39:44]).sum() == 24 * 25
