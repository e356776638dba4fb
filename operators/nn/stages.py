"""`fn.nn`: the kernels as stages that work on a whole batch."""

import functools
import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.pool.work import SetUp
from dalilite._engine.stages.context import OpContext

from .conv.algorithms import Filters
from .features import Features
from .kernels.channel_maps import biased, map_channels, rectify
from .kernels.epilogue import Epilogue
from .kernels.maps import FLOATS, WITH_HALVES, Maps, parameter
from .kernels.microkernel import MAXIMUM, SUM
from .kernels.window import Padding, Size
from .layers.batch_norm import BatchNorm
from .layers.convolution import Convolution
from .layers.linear import fully_connected
from .layers.lrn import Lrn
from .layers.pooling import Pooling
from .layers.sequence import Layer

Layout = Literal["NCHW", "NHWC"] | None
_Layer = Callable[[OpContext, Features], Features | SetUp[Features | Batch]]
_stage = operator(family="fn.nn")


def _record(
    x: DataNode,
    layer: _Layer,
    layout: Layout | Literal["any"],
    dtypes: tuple[np.dtype[Any], ...] = FLOATS,
) -> DataNode:
    """Add a stage to the graph. Its layout is "any" if it does not look at the channels."""
    return node(_set_up, x, absorbs=(Features,), layer=layer, layout=layout, dtypes=dtypes)


def _is_planar(sample_layout: str, option: Layout) -> bool:
    """Whether a sample's channels come first."""
    if not sample_layout:
        return option != "NHWC"
    if sample_layout.startswith("C") and option != "NHWC":
        return True
    if sample_layout.endswith("C") and option != "NCHW":
        return False
    raise ValueError(
        f"expected samples that fit {option or 'NCHW or NHWC'}, got layout {sample_layout!r}"
    )


def _set_up(
    context: OpContext,
    x: Batch | Features,
    *,
    layer: _Layer,
    layout: Layout | Literal["any"],
    dtypes: tuple[np.dtype[Any], ...],
) -> SetUp[Features | Batch]:
    if x.dtype not in dtypes:
        raise TypeError(
            f"expected {' or '.join(map(str, dtypes))}, got {x.dtype}; use fn.cast or "
            "fn.crop_mirror_normalize first"
        )
    if not len(context):
        return context.allocate(x.shapes, x.dtype, x.layout)
    if layout == "any":
        planar = x.planar if isinstance(x, Features) else not x.layout.endswith("C")
    else:
        planar = _is_planar(x.layout, layout)
    if isinstance(x, Features) and x.planar != planar:
        x = yield from x.compute()
    if isinstance(x, Batch):
        x = yield from Features.of(context, x, planar)
    output = layer(context, x)
    return output if isinstance(output, Features) else (yield from output)


def _constant(name: str, values: Any) -> Array:
    """A copy, so that packing it later gives what the user saw when the stage was written."""
    dtype = np.float64 if np.asarray(values).dtype == np.float64 else np.float32
    return parameter(name, values, np.dtype(dtype)).copy()


def _bias_by_dtype(bias: Any, weight: Array) -> dict[np.dtype[Any], Array | None]:
    """A copy of the bias for each type that the input may turn out to have."""
    if bias is None:
        return dict.fromkeys(FLOATS)
    return {dtype: parameter("bias", bias, dtype, weight.shape[:1]).copy() for dtype in FLOATS}


@_stage
def conv2d(
    x: DataNode,
    /,
    weight: Any,
    bias: Any = None,
    *,
    stride: Size = 1,
    padding: Padding = 0,
    dilation: Size = 1,
    groups: int = 1,
    layout: Layout = None,
) -> DataNode:
    """Convolve each image with constant filters. `dalilite.nn.conv2d` describes the options.

    As in all of `fn.nn`, the samples must be floats of one shape, and arrays are copied when the
    stage is written. A later `bias_add`, `batch_norm`, ``+``, `relu` or `relu6` costs nothing.

    Args:
        x: CHW or HWC images.
        layout: Only needed for samples that have none, which are otherwise taken as CHW.
    """
    filters = Filters(_constant("weight", weight), reused=True)
    convolution = Convolution.of(filters.weight.shape, stride, padding, dilation, groups)
    biases = _bias_by_dtype(bias, filters.weight)

    def layer(context: OpContext, x: Features) -> Features:
        return x.then(Layer(convolution, filters, Epilogue(shift=biases[x.dtype])))

    return _record(x, layer, layout)


def _pool(pooling: Pooling, context: OpContext, x: Features) -> Features:
    return x.then(Layer(pooling))


@_stage
def max_pool2d(
    x: DataNode,
    /,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    *,
    layout: Layout = None,
) -> DataNode:
    """The largest value of each window, as `dalilite.nn.max_pool2d` gives it."""
    pooling = Pooling.of(MAXIMUM, kernel_size, stride, padding, ceil_mode, dilation)
    return _record(x, functools.partial(_pool, pooling), layout)


@_stage
def avg_pool2d(
    x: DataNode,
    /,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    *,
    layout: Layout = None,
) -> DataNode:
    """The mean of each window, as `dalilite.nn.avg_pool2d` gives it."""
    pooling = Pooling.of(
        SUM, kernel_size, stride, padding, ceil_mode, 1, count_include_pad, divisor_override
    )
    return _record(x, functools.partial(_pool, pooling), layout)


@_stage
def bias_add(x: DataNode, /, bias: Any, *, layout: Layout = None) -> DataNode:
    """Add a constant to each channel, as `dalilite.nn.bias_add` does."""
    values = _constant("bias", bias)

    def layer(context: OpContext, x: Features) -> SetUp[Features]:
        shift = parameter("bias", values, x.dtype, (x.channels,))
        if (folded := x.fold_affine(None, shift)) is not None:
            return folded
        maps = yield from x.maps()
        return x.holding((yield from map_channels(context.resources, biased, maps, bias=shift)))

    return _record(x, layer, layout, WITH_HALVES)


@_stage
def batch_norm(
    x: DataNode,
    /,
    running_mean: Any = None,
    running_var: Any = None,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    *,
    eps: float = 1e-5,
    layout: Layout = None,
) -> DataNode:
    """Normalize each channel, as `dalilite.nn.batch_norm` does.

    With `training`, it uses each batch's own statistics, and takes no running ones: batches are
    computed ahead, so those would not match the batches that were taken.
    """
    if training and not (running_mean is None and running_var is None):
        raise ValueError(
            "a stage does not update running statistics; leave them out with training=True"
        )
    norm = BatchNorm.of(running_mean, running_var, weight, bias, training, eps)
    affines = {} if training else {dtype: norm.affine(dtype) for dtype in FLOATS}

    def layer(context: OpContext, x: Features) -> SetUp[Features]:
        norm.require_channels(x.channels)
        if affines and (folded := x.fold_affine(*affines[x.dtype])) is not None:
            return folded
        maps = yield from x.maps()
        measured = yield from norm.measured(maps)
        return x.holding((yield from measured.forward(context.resources, maps)))

    return _record(x, layer, layout)


@_stage
def lrn(
    x: DataNode,
    /,
    size: int,
    alpha: float = 1e-4,
    beta: float = 0.75,
    k: float = 1.0,
    *,
    layout: Layout = None,
) -> DataNode:
    """Local response normalization across the channels, as `dalilite.nn.lrn` does it."""
    options = Lrn(size, alpha, beta, k).checked()

    def layer(context: OpContext, x: Features) -> SetUp[Features]:
        maps = yield from x.maps()
        return x.holding((yield from options.apply(context.resources, maps)))

    return _record(x, layer, layout)


@_stage
def linear(x: DataNode, /, weight: Any, bias: Any = None) -> DataNode:
    """``x @ weight.T + bias``, over each sample's last axis. `fn.reshape` flattens an image."""
    filters = Filters(_constant("weight", weight), reused=True)
    biases = _bias_by_dtype(bias, filters.weight)

    def layer(context: OpContext, x: Features) -> SetUp[Batch]:
        if not x.shape:
            raise ValueError("expected samples with an axis of features, got scalars")
        array = (yield from x.compute()).array()
        output = yield from fully_connected(context.resources, array, filters, biases[x.dtype])
        return Batch.of(output, x.layout)

    return _record(x, layer, "any")


def _rectify(high: float, context: OpContext, x: Features) -> SetUp[Features]:
    if (folded := x.fold_rectifier(high)) is not None:
        return folded
    maps = yield from x.maps()
    output = yield from rectify(context.resources, maps.array, high)
    return x.holding(Maps(output, maps.planar))


@_stage
def relu(x: DataNode, /) -> DataNode:
    """0 in place of negative values. NaN stays."""
    return _record(x, functools.partial(_rectify, math.inf), "any", WITH_HALVES)


@_stage
def relu6(x: DataNode, /) -> DataNode:
    """Values limited to ``[0, 6]``. NaN stays."""
    return _record(x, functools.partial(_rectify, 6), "any", WITH_HALVES)
