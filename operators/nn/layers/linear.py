"""Fully connected layers, as 1x1 convolutions over one row of pixels.

With few rows of features, the weights are the large operand. Packing them would then take longer
than using them, so each pass has a way that reads or writes them in place.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from dalilite._engine.batches.arrays import Array
from dalilite._engine.pool.work import SetUp
from dalilite._engine.stages.context import Resources

from ..conv.algorithms import Filters
from ..kernels.channel_maps import biased, map_channels
from ..kernels.dot_products import MOST_ROWS, dot_products
from ..kernels.epilogue import Epilogue
from ..kernels.launch import allocate
from ..kernels.maps import Maps, parameter
from ..kernels.matmul import Matmul, matmul
from ..kernels.thin_matmul import THIN, thin_matmul
from .convolution import Convolution
from .gradients import Gradients, Wanted

_FEW_ROWS = 128


def _as_pixels(array: Array) -> Maps:
    """One NHWC image, with a pixel for each vector of features; or no image, if there is none."""
    features = array.shape[-1]
    if not array.size:
        return Maps(array.reshape(0, 1, 1, features), planar=False)
    return Maps(array.reshape(1, 1, -1, features), planar=False)


def _output_shape(x: Array, weight: Array) -> tuple[int, ...]:
    if weight.ndim != 2 or not weight.size or x.shape[-1:] != weight.shape[1:]:
        raise ValueError(
            "expected weight of shape (out_features, in_features), and those in_features on the "
            f"input's last axis, got shapes {weight.shape} and {x.shape}"
        )
    return *x.shape[:-1], len(weight)


def fully_connected(
    resources: Resources, x: Array, filters: Filters, bias: Array | None
) -> SetUp[Array]:
    """``x @ weight.T + bias``."""
    weight = filters.weight
    shape = _output_shape(x, weight)
    rows = math.prod(shape[:-1])
    if not rows:
        return np.zeros(shape, x.dtype)
    if rows <= MOST_ROWS:
        output_array = allocate(resources, shape, x.dtype)
        yield dot_products(x.reshape(rows, -1), filters.converted(x.dtype), bias, output_array)
        return output_array
    if filters.reused or rows >= len(weight):
        layer = Convolution.of((*weight.shape, 1, 1))
        epilogue = Epilogue(shift=bias)
        output = yield from layer.forward(resources, _as_pixels(x), filters, epilogue, planar=False)
        return output.array.reshape(shape)
    # The weights and `x` exchange their roles, so that `x` is the one that is packed.
    layer = Convolution.of((rows, x.shape[-1], 1, 1))
    product = yield from layer.forward(
        resources, _as_pixels(weight), Filters(x), Epilogue(), planar=True
    )
    output = Maps(product.array.reshape(rows, -1), planar=False)
    if bias is not None:
        output = yield from map_channels(resources, biased, output, bias=bias)
    return output.array.reshape(shape)


def _product(resources: Resources, a: Array, b: Array) -> SetUp[Array]:
    m, k = a.shape
    n = b.shape[1]
    c = allocate(resources, (m, n), a.dtype)
    if min(m, k) <= THIN:
        yield thin_matmul(a, b, c, resources.threads)
    else:
        yield matmul(resources, Matmul(a.dtype, matrices=1, m=m, k=k, n=n), a, b, c)
    return c


def _backward_by_matmul(
    resources: Resources, dy: Array, x: Array, weight: Array, wanted: Wanted
) -> SetUp[Gradients]:
    dx = dw = db = None
    if wanted.input:
        dx = (yield from _product(resources, dy, weight)).reshape(x.shape)
    if wanted.weight:
        dw = yield from _product(resources, np.ascontiguousarray(dy.T), x.reshape(len(dy), -1))
    if wanted.bias:
        with np.errstate(invalid="ignore", over="ignore"):  # NaN and infinity just pass through.
            db = dy.sum(axis=0, dtype=np.float64).astype(x.dtype)
    return dx, dw, db


def fully_connected_backward(
    resources: Resources, grad: ArrayLike, x: Array, weight: Array, wanted: Wanted
) -> SetUp[Gradients]:
    """The gradients that are `wanted`, from `grad`, that of the output."""
    dy = parameter("grad", grad, x.dtype, _output_shape(x, weight))
    rows = math.prod(dy.shape[:-1])
    if 0 < rows <= _FEW_ROWS:
        return (yield from _backward_by_matmul(resources, dy.reshape(rows, -1), x, weight, wanted))
    layer = Convolution.of((*weight.shape, 1, 1))
    dx, dw, db = yield from layer.backward(
        resources, _as_pixels(dy).array, _as_pixels(x), weight, wanted
    )
    return None if dx is None else dx.reshape(x.shape), dw, db
