import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from dalilite import nn
from dalilite.plugin.pytorch import conv2d
from tests.helpers.guards import guarded
from tests.helpers.layers import LAYOUTS, assert_close, convolutions, laid_out, normal, pairs

pytestmark = pytest.mark.usefixtures("guard_pages")
CHANNELS = st.sampled_from([3, 1, 6, 16, 35])


def theirs(function, *arrays):
    """PyTorch's float64 output, a gradient for it, and from that the gradient of each array."""
    tensors = [torch.tensor(array, dtype=torch.float64, requires_grad=True) for array in arrays]
    output = function(*tensors)
    grad = normal(*output.shape, seed=1)
    output.backward(torch.from_numpy(grad).double())
    return output.detach().numpy(), grad, *(tensor.grad.numpy() for tensor in tensors)


def placed(array, layout):
    return guarded(laid_out(array, layout))


def check_unary(name, reference, x, layout, *options):
    output, grad, dx = theirs(lambda x: reference(x, *options), x)
    x, grad = placed(x, layout), placed(grad, layout)
    assert_close(getattr(nn, name)(x, *options, layout=layout), laid_out(output, layout))
    assert_close(
        getattr(nn, f"{name}_backward")(grad, x, *options, layout=layout), laid_out(dx, layout)
    )


@given(convolutions(), LAYOUTS, st.sampled_from([None, None, "same"]))
@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_convolution(layer, layout, padding):
    shape, weights, options = layer
    options = options | {"padding": padding, "stride": 1} if padding else options
    x, weight, bias = normal(*shape), normal(*weights), normal(weights[0])
    output, grad, dx, dw, db = theirs(
        lambda *arrays: functional.conv2d(*arrays, **options), x, weight, bias
    )

    x, options = placed(x, layout), options | {"layout": layout}
    ours = (
        nn.conv2d(x, weight, bias, **options),
        *nn.conv2d_backward(placed(grad, layout), x, weight, **options),
    )

    for pair in zip(ours, [laid_out(output, layout), laid_out(dx, layout), dw, db], strict=True):
        assert_close(*pair)


@st.composite
def poolings(draw, dilations):
    kernel, dilation = np.array(draw(pairs(3, 2, 1, 8))), draw(dilations)
    padding = np.minimum(draw(pairs(1, 0, 4)), kernel // 2)
    size = np.maximum((kernel - 1) * dilation + 1 - 2 * padding, dilation) + draw(
        pairs(0, 1, 5, 16, 70)
    )
    x = normal(draw(st.sampled_from([2, 1])), draw(CHANNELS), *size)
    return x, kernel.tolist(), draw(pairs(2, 1, 3)), padding.tolist(), dilation, draw(st.booleans())


@given(poolings(pairs(1, 1, 2)), LAYOUTS, st.sampled_from([None, np.nan, -np.inf, 0]))
def test_max_pooling(layer, layout, common):
    x, *options = layer
    if common is not None:
        x[x < 0.5] = common
    check_unary("max_pool2d", functional.max_pool2d, x, layout, *options)


@given(poolings(st.just(1)), LAYOUTS, st.booleans(), st.sampled_from([None, None, 5]))
def test_average_pooling(layer, layout, counts_padding, divisor):
    x, *geometry, _, ceil_mode = layer
    check_unary(
        "avg_pool2d",
        functional.avg_pool2d,
        x,
        layout,
        *geometry,
        ceil_mode,
        counts_padding,
        divisor,
    )


@given(CHANNELS, pairs(1, 5, 23), LAYOUTS, st.integers(1, 8), st.sampled_from([0.75, 0.5, 1.3]))
def test_lrn(channels, size, layout, window, beta):
    x = 5 * normal(2, channels, *size)
    check_unary("lrn", functional.local_response_norm, x, layout, window, 0.1, beta, 2.0)


@given(CHANNELS, st.lists(st.sampled_from([1, 5, 23]), max_size=3), LAYOUTS, st.booleans())
def test_batch_norm(channels, size, layout, training):
    x, weight, bias = 3 + normal(4, channels, *size), normal(channels), normal(channels, seed=1)
    ours = [normal(channels, seed=2), 1 + normal(channels, seed=3) ** 2]
    running = [torch.tensor(one, dtype=torch.float64) for one in ours]
    output, grad, dx, dw, db = theirs(
        lambda x, *affine: functional.batch_norm(x, *running, *affine, training, 0.3),
        x,
        weight,
        bias,
    )

    x, grad = placed(x, layout), placed(grad, layout)
    actual = [
        nn.batch_norm(x, *ours, weight, bias, training, 0.3, layout=layout),
        *nn.batch_norm_backward(grad, x, *ours, weight, training, layout=layout),
    ]

    expected = [
        laid_out(output, layout),
        laid_out(dx, layout),
        dw,
        db,
        *(one.numpy() for one in running),
    ]
    for pair in zip(actual + ours, expected, strict=True):
        assert_close(*pair)


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("groups", [1, 4])
def test_the_autograd_function_passes_gradcheck(groups, memory_format):
    x = torch.from_numpy(normal(2, 4, 5, 6, dtype=float)).contiguous(memory_format=memory_format)
    others = (
        torch.from_numpy(normal(*shape, dtype=float)) for shape in [(8, 4 // groups, 3, 2), (8,)]
    )
    inputs = [tensor.requires_grad_() for tensor in (x, *others)]

    output = conv2d(*inputs, 2, 1, 1, groups)

    assert output.is_contiguous(memory_format=memory_format)
    torch.testing.assert_close(output, functional.conv2d(*inputs, 2, 1, 1, groups))
    assert torch.autograd.gradcheck(
        lambda *tensors: conv2d(*tensors, 2, 1, 1, groups).relu_(), inputs
    )
