"""`dalilite.nn`: the kernels as functions on arrays."""

import inspect
import math
import typing
from collections.abc import Callable, Sequence
from functools import lru_cache, partial, wraps
from typing import Any, Literal, ParamSpec, TypeVar

from numpy.typing import ArrayLike

from dalilite._engine.batches.arrays import Array
from dalilite._engine.execution.eager import execute
from dalilite._engine.graph import schema
from dalilite._engine.pool.work import SetUp
from dalilite._engine.stages.context import Resources
from dalilite._engine.stages.errors import explain

from .conv.algorithms import Filters
from .kernels.channel_maps import biased, map_channels, rectify
from .kernels.channel_sums import channel_totals
from .kernels.epilogue import Epilogue
from .kernels.maps import WITH_HALVES, Maps, floats, parameter
from .kernels.microkernel import MAXIMUM, SUM
from .kernels.window import Padding, Size
from .layers.batch_norm import BatchNorm, updatable
from .layers.convolution import Convolution
from .layers.gradients import Gradients, Wanted
from .layers.linear import fully_connected, fully_connected_backward
from .layers.lrn import Lrn
from .layers.pooling import Pooling

P = ParamSpec("P")
R = TypeVar("R")

Layout = Literal["NCHW", "NHWC"]
Mask = Sequence[bool]
_ALL = True, True, True
_SCALARS = {int, str, bool, float, type(None)}


def _is_cache_key(value: object) -> bool:
    """Whether equal values of this one's type always pass or fail the same checks."""
    if type(value) is tuple:
        return {int, bool}.issuperset(map(type, value))
    return type(value) in _SCALARS


def _function(function: Callable[P, R]) -> Callable[P, R]:
    """Check each option against its annotation, and name the function in errors."""
    hints = typing.get_type_hints(function)
    options = {name for name, hint in hints.items() if hint not in (ArrayLike, ArrayLike | None)}
    names = inspect.signature(function).parameters
    first_option = min(index for index, name in enumerate(names) if name in options)

    def check(name: str, value: Any) -> Any:
        return schema.check(name, hints[name], value) if name in options else value

    check_once = lru_cache(1024, typed=True)(check)

    def checked(name: str, value: Any) -> Any:
        return check_once(name, value) if _is_cache_key(value) else check(name, value)

    @wraps(function)
    def call(*arguments: Any, **keywords: Any) -> R:
        try:
            if len(arguments) > first_option:
                surplus = arguments[len(names) :]  # Passed on, so that Python complains of them.
                arguments = (*map(checked, names, arguments), *surplus)
            for name, value in keywords.items():
                # Most options are scalars. Two calls for each would add a tenth to a small layer.
                is_scalar = type(value) in _SCALARS
                keywords[name] = check_once(name, value) if is_scalar else checked(name, value)
            return function(*arguments, **keywords)
        except Exception as error:
            explain(error, f"nn.{function.__name__}")
            raise

    return call


def _maps(x: ArrayLike, layout: Layout) -> Maps:
    return Maps(floats("x", x), layout == "NCHW")


@_function
def conv2d(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    stride: Size = 1,
    padding: Padding = 0,
    dilation: Size = 1,
    groups: int = 1,
    layout: Layout = "NCHW",
    num_threads: int | None = None,
) -> Array:
    """Cross-correlate a batch of images with filters, as PyTorch does.

    Args:
        x: float32 or float64 images, in `layout`. The other arrays are converted to its type.
        weight: Of shape (out_channels, in_channels / groups, height, width), in either layout.
        bias: A value for each output channel.
        stride: One number, or one for rows and one for columns, as `padding` and `dilation` are.
        padding: The zeros on each side. ``"same"`` keeps the size, and needs a stride of 1.
        dilation: How far apart a filter's taps are.
        groups: How many independent parts the channels form; `in_channels` for depthwise.
        layout: That of `x` and of the result. NHWC is mostly a little faster.
        num_threads: By default, as many as this process has cores. The result is the same.
    """
    maps = _maps(x, layout)
    filters = Filters(parameter("weight", weight, maps.array.dtype))
    layer = Convolution.of(filters.weight.shape, stride, padding, dilation, groups)
    epilogue = Epilogue(shift=_bias(bias, filters.weight))
    set_up = partial(layer.forward, x=maps, filters=filters, epilogue=epilogue, planar=maps.planar)
    return execute(set_up, num_threads).array


def _bias(bias: ArrayLike | None, weight: Array) -> Array | None:
    return None if bias is None else parameter("bias", bias, weight.dtype, weight.shape[:1])


@_function
def conv2d_backward(
    grad: ArrayLike,
    x: ArrayLike,
    weight: ArrayLike,
    *,
    output_mask: Mask = _ALL,
    stride: Size = 1,
    padding: Padding = 0,
    dilation: Size = 1,
    groups: int = 1,
    layout: Layout = "NCHW",
    num_threads: int | None = None,
) -> Gradients:
    """The gradients of `conv2d`'s input, weight and bias, from `grad`, that of its output.

    Those that `output_mask` leaves out are not computed, and are None.
    """
    maps = _maps(x, layout)
    wanted = Wanted.of(output_mask)
    weight = parameter("weight", weight, maps.array.dtype)
    layer = Convolution.of(weight.shape, stride, padding, dilation, groups)
    return execute(
        lambda resources: layer.backward(resources, grad, maps, weight, wanted), num_threads
    )


@_function
def bias_add(
    x: ArrayLike, bias: ArrayLike, *, layout: Layout = "NCHW", num_threads: int | None = None
) -> Array:
    """Add a value to each channel of a float array of two or more axes.

    The channels are axis 1 in NCHW, and the last in NHWC.
    """
    maps = Maps(floats("x", x, WITH_HALVES), layout == "NCHW")
    bias = parameter("bias", bias, maps.array.dtype, (maps.around_channels.channels,))
    return execute(partial(map_channels, formula=biased, x=maps, bias=bias), num_threads).array


@_function
def bias_add_grad(
    grad: ArrayLike, *, layout: Layout = "NCHW", num_threads: int | None = None
) -> Array:
    """The gradient of `bias_add`'s bias: each channel's sum. It is taken in float64."""
    maps = Maps(floats("grad", grad, WITH_HALVES), layout == "NCHW")
    return execute(lambda _: channel_totals(maps), num_threads)


@_function
def max_pool2d(
    x: ArrayLike,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    *,
    layout: Layout = "NCHW",
    num_threads: int | None = None,
) -> Array:
    """The largest value of each window, or NaN if it has one.

    Args:
        x: float32 or float64 images, in `layout`.
        kernel_size: The window's taps: one number, or one for rows and one for columns.
        stride: By default, `kernel_size`.
        padding: At most half of `kernel_size`.
        dilation: How far apart the taps are.
        ceil_mode: Whether to keep a last window that reaches past the padding.
    """
    maps = _maps(x, layout)
    layer = Pooling.of(MAXIMUM, kernel_size, stride, padding, ceil_mode, dilation)
    return execute(lambda resources: layer.forward(resources, maps, maps.planar), num_threads).array


@_function
def max_pool2d_backward(
    grad: ArrayLike,
    x: ArrayLike,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    *,
    layout: Layout = "NCHW",
    num_threads: int | None = None,
) -> Array:
    """The gradient of `max_pool2d`'s input. Of equal values in a window, the first gets it."""
    maps = _maps(x, layout)
    layer = Pooling.of(MAXIMUM, kernel_size, stride, padding, ceil_mode, dilation)
    return execute(lambda resources: layer.backward(resources, grad, maps), num_threads)


@_function
def avg_pool2d(
    x: ArrayLike,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    *,
    layout: Layout = "NCHW",
    num_threads: int | None = None,
) -> Array:
    """The mean of each window. The first options are those of `max_pool2d`.

    Args:
        count_include_pad: Whether the padding's zeros count among the values.
        divisor_override: What to divide each sum by, in place of the number of values.
    """
    maps = _maps(x, layout)
    layer = Pooling.of(
        SUM, kernel_size, stride, padding, ceil_mode, 1, count_include_pad, divisor_override
    )
    return execute(lambda resources: layer.forward(resources, maps, maps.planar), num_threads).array


@_function
def avg_pool2d_backward(
    grad: ArrayLike,
    x: ArrayLike,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    *,
    layout: Layout = "NCHW",
    num_threads: int | None = None,
) -> Array:
    """The gradient of `avg_pool2d`'s input."""
    maps = _maps(x, layout)
    layer = Pooling.of(
        SUM, kernel_size, stride, padding, ceil_mode, 1, count_include_pad, divisor_override
    )
    return execute(lambda resources: layer.backward(resources, grad, maps), num_threads)


@_function
def lrn(
    x: ArrayLike,
    size: int,
    alpha: float = 1e-4,
    beta: float = 0.75,
    k: float = 1.0,
    *,
    layout: Layout = "NCHW",
    num_threads: int | None = None,
) -> Array:
    """``x / (k + alpha / size * s) ** beta``, where ``s`` sums ``x**2`` over `size` channels."""
    maps = _maps(x, layout)
    layer = Lrn(size, alpha, beta, k).checked()
    return execute(lambda resources: layer.apply(resources, maps), num_threads).array


@_function
def lrn_backward(
    grad: ArrayLike,
    x: ArrayLike,
    size: int,
    alpha: float = 1e-4,
    beta: float = 0.75,
    k: float = 1.0,
    *,
    layout: Layout = "NCHW",
    num_threads: int | None = None,
) -> Array:
    """The gradient of `lrn`'s input."""
    maps = _maps(x, layout)
    layer = Lrn(size, alpha, beta, k).checked()
    grad = parameter("grad", grad, maps.array.dtype, maps.array.shape)
    return execute(lambda resources: layer.apply(resources, maps, grad), num_threads).array


@_function
def batch_norm(
    x: ArrayLike,
    running_mean: ArrayLike | None,
    running_var: ArrayLike | None,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
    *,
    layout: Layout = "NCHW",
    num_threads: int | None = None,
) -> Array:
    """``(x - mean) / sqrt(variance + eps) * weight + bias``, with values for each channel.

    Args:
        x: A float32 or float64 array of two or more axes.
        running_mean: The mean, as `running_var` is the variance, unless `training`.
        training: Whether to use the batch's own statistics. The running ones may then be None,
            or are float NumPy arrays, which move toward them in place.
        momentum: The share of the way that they move. The variance that they take is unbiased.
    """
    maps = _maps(x, layout)
    layer = BatchNorm.of(running_mean, running_var, weight, bias, training, eps)
    shape = maps.around_channels
    updates = training and running_mean is not None
    if updates:
        means = updatable(running_mean, shape.channels)
        variances = updatable(running_var, shape.channels)

    def set_up(resources: Resources) -> SetUp[tuple[BatchNorm, Maps]]:
        measured = yield from layer.measured(maps)
        return measured, (yield from measured.forward(resources, maps))

    measured, output = execute(set_up, num_threads)
    if updates and maps.array.size:
        measured.update(means, variances, shape.per_channel, momentum)
    return output.array


@_function
def batch_norm_backward(
    grad: ArrayLike,
    x: ArrayLike,
    running_mean: ArrayLike | None,
    running_var: ArrayLike | None,
    weight: ArrayLike | None = None,
    training: bool = False,
    eps: float = 1e-5,
    *,
    output_mask: Mask = _ALL,
    layout: Layout = "NCHW",
    num_threads: int | None = None,
) -> Gradients:
    """The gradients of `batch_norm`'s input, weight and bias; None where `output_mask` says so."""
    maps = _maps(x, layout)
    wanted = Wanted.of(output_mask)
    layer = BatchNorm.of(running_mean, running_var, weight, None, training, eps)
    return execute(lambda resources: layer.backward(resources, grad, maps, wanted), num_threads)


@_function
def linear(
    x: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    num_threads: int | None = None,
) -> Array:
    """``x @ weight.T + bias``, over the last axis of a float32 or float64 array."""
    x = floats("x", x)
    filters = Filters(parameter("weight", weight, x.dtype))
    bias = _bias(bias, filters.weight)
    return execute(lambda resources: fully_connected(resources, x, filters, bias), num_threads)


@_function
def linear_backward(
    grad: ArrayLike,
    x: ArrayLike,
    weight: ArrayLike,
    *,
    output_mask: Mask = _ALL,
    num_threads: int | None = None,
) -> Gradients:
    """The gradients of `linear`'s input, weight and bias; None where `output_mask` says so."""
    x = floats("x", x)
    wanted = Wanted.of(output_mask)
    weight = parameter("weight", weight, x.dtype)
    return execute(
        lambda resources: fully_connected_backward(resources, grad, x, weight, wanted), num_threads
    )


def _rectified(x: ArrayLike, high: float, num_threads: int | None) -> Array:
    x = floats("x", x, WITH_HALVES)
    return execute(lambda resources: rectify(resources, x, high), num_threads)


def _rectifier_gradient(
    grad: ArrayLike, x: ArrayLike, high: float, num_threads: int | None
) -> Array:
    x = floats("x", x, WITH_HALVES)
    grad = parameter("grad", grad, x.dtype, x.shape)
    return execute(lambda resources: rectify(resources, x, high, grad), num_threads)


@_function
def relu(x: ArrayLike, *, num_threads: int | None = None) -> Array:
    """A float array with 0 for its negative values. NaN stays."""
    return _rectified(x, math.inf, num_threads)


@_function
def relu_backward(grad: ArrayLike, x: ArrayLike, *, num_threads: int | None = None) -> Array:
    """`grad`, with 0 where ``x <= 0``. `x` is `relu`'s input, or its output."""
    return _rectifier_gradient(grad, x, math.inf, num_threads)


@_function
def relu6(x: ArrayLike, *, num_threads: int | None = None) -> Array:
    """A float array limited to ``[0, 6]``. NaN stays."""
    return _rectified(x, 6, num_threads)


@_function
def relu6_backward(grad: ArrayLike, x: ArrayLike, *, num_threads: int | None = None) -> Array:
    """`grad`, with 0 where ``x <= 0`` or ``x >= 6``. `x` is `relu6`'s input, or its output."""
    return _rectifier_gradient(grad, x, 6, num_threads)
