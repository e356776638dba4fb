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

from .features import Features, Maker
from .kernels.channelwise import ADD, limited, map_channels
from .kernels.maps import FLOATS, WITH_HALVES, Maps, parameter
from .kernels.microkernel import MAXIMUM, SUM
from .kernels.window import Padding, Size
from .layers.batch_norm import BatchNorm
from .layers.convolution import Convolution, Filters, Finish
from .layers.linear import fully_connected
from .layers.lrn import Lrn
from .layers.pooling import Pooling

Layout = Literal["NCHW", "NHWC"] | None
_Layer = Callable[[OpContext, Features], SetUp[Features | Batch]]
_stage = operator(family="fn.nn")


def _record(
    x: DataNode,
    layer: _Layer,
    layout: Layout | Literal["any"],
    dtypes: tuple[np.dtype[Any], ...] = FLOATS,
) -> DataNode:
    return node(_set_up, x, absorbs=(Features,), layer=layer, layout=layout, dtypes=dtypes)


def _is_planar(own: str, given: Layout) -> bool:
    """Whether a sample's channels come first."""
    if not own:
        return given != "NHWC"
    fitting = {"NCHW": own[0] == "C", "NHWC": own[-1] == "C"}
    if not (fitting[given] if given else any(fitting.values())):
        raise ValueError(f"expected samples that fit {given or 'NCHW or NHWC'}, got layout {own!r}")
    return fitting["NCHW"] and given != "NHWC"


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
    return (yield from layer(context, x))


def _constant(name: str, values: Any) -> Array:
    """A copy, so that packing it later gives what the user saw when the stage was written."""
    kind = np.float64 if np.asarray(values).dtype == np.float64 else np.float32
    return parameter(name, values, np.dtype(kind)).copy()


def _windowed(
    context: OpContext, x: Features, shape: tuple[int, ...], maker: Maker, finish: Finish | None
) -> Features:
    sample = Maps.ordered((0, shape[1], shape[2], shape[3]), x.planar)[1:]
    return Features(context, sample, x.like, maker, finish)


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
    shifts = {
        dtype: None
        if bias is None
        else parameter("bias", bias, dtype, convolution.weights[:1]).copy()
        for dtype in FLOATS
    }

    def layer(context: OpContext, x: Features) -> SetUp[Features]:
        maps = yield from x.maps()
        maker = functools.partial(convolution.forward, context.resources, maps, filters)
        return _windowed(
            context, x, convolution.output_shape(maps.shape), maker, Finish(shift=shifts[x.dtype])
        )

    return _record(x, layer, layout)


def _pool(pooling: Pooling, context: OpContext, x: Features) -> SetUp[Features]:
    maps = yield from x.maps()

    def maker(_: Finish, planar: bool) -> SetUp[Maps]:
        return pooling.forward(context.resources, maps, planar)

    return _windowed(context, x, pooling.output_shape(maps.shape), maker, None)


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
        if (folded := x.scaled(None, shift)) is not None:
            return folded
        maps = yield from x.maps()
        return x.holding((yield from map_channels(context.resources, ADD, maps, [shift])))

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
    norm = BatchNorm.of((running_mean, running_var), weight, bias, training, eps)
    affine = None if training else norm.affine()

    def layer(context: OpContext, x: Features) -> SetUp[Features]:
        norm.require_channels(x.channels)
        if affine and (folded := x.scaled(*affine)) is not None:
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
    shifts = {
        dtype: None
        if bias is None
        else parameter("bias", bias, dtype, filters.weight.shape[:1]).copy()
        for dtype in FLOATS
    }

    def layer(context: OpContext, x: Features) -> SetUp[Batch]:
        if not x.shape:
            raise ValueError("expected samples with an axis of features, got scalars")
        array = (yield from x.compute()).array()
        output = yield from fully_connected(context.resources, array, filters, shifts[x.dtype])
        return Batch.of(output, x.layout)

    return _record(x, layer, "any")


def _limit(high: float, context: OpContext, x: Features) -> SetUp[Features]:
    if (folded := x.limited(high)) is not None:
        return folded
    maps = yield from x.maps()
    return x.holding(Maps((yield from limited(context.resources, maps.array, high)), maps.planar))


@_stage
def relu(x: DataNode, /) -> DataNode:
    """0 in place of negative values. NaN stays."""
    return _record(x, functools.partial(_limit, math.inf), "any", WITH_HALVES)


@_stage
def relu6(x: DataNode, /) -> DataNode:
    """Values limited to ``[0, 6]``. NaN stays."""
    return _record(x, functools.partial(_limit, 6), "any", WITH_HALVES)
