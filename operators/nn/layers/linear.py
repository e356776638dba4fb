"""Fully connected layers, as 1x1 convolutions over a column of pixels."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.pool.work import SetUp
from dalilite._engine.stages.context import Resources

from ..kernels.channelwise import ADD, map_channels
from ..kernels.maps import Maps, parameter
from .convolution import Convolution, Filters, Finish, Gradients


def _column(matrix: Array) -> Maps:
    return Maps(matrix.reshape(1, 1, -1, matrix.shape[-1]), False)


def _checked(x: Array, weight: Array) -> tuple[int, ...]:
    """The output's shape."""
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
    weight, shape = filters.weight, _checked(x, filters.weight)
    rows = math.prod(shape[:-1])
    if not rows:
        return np.zeros(shape, x.dtype)
    if filters.reused or rows >= len(weight):
        layer, finish = Convolution.of((*weight.shape, 1, 1)), Finish(shift=bias)
        output = yield from layer.forward(resources, _column(x), filters, finish, False)
        return output.array.reshape(shape)
    # Packing the weights would take longer than using them, so the two exchange their roles.
    layer = Convolution.of((rows, x.shape[-1], 1, 1))
    output = yield from layer.forward(resources, _column(weight), Filters(x), Finish(), True)
    output = Maps(output.array.reshape(rows, -1), False)
    if bias is not None:
        output = yield from map_channels(resources, ADD, output, [bias])
    return output.array.reshape(shape)


def fully_connected_backward(
    resources: Resources, grad: Any, x: Array, weight: Array, wanted: Sequence[int]
) -> SetUp[Gradients]:
    """The gradients of the input, the weights and the bias, or None where not `wanted`."""
    dy = parameter("grad", grad, x.dtype, _checked(x, weight))
    layer, images = Convolution.of((*weight.shape, 1, 1)), min(x.size, 1)
    columns = (
        one.reshape(images, 1, max(one.size // one.shape[-1], 1), one.shape[-1]) for one in (dy, x)
    )
    dx, dw, db = yield from layer.backward(
        resources, next(columns), Maps(next(columns), False), weight, wanted
    )
    return None if dx is None else dx.reshape(x.shape), dw, db
