# Written by `make stubs` from the declarations. Do not edit.
# fmt: off
# ruff: noqa
# mypy: disable-error-code="overload-overlap, overload-cannot-match"
# pyright: reportOverlappingOverload=false

from typing import Any, Literal, Unpack, overload
from dalilite._stubs.aliases import Array, Bool, CommonOptionsAndSeed, Float, Form, Int, Ints, Numbers, Sample
from dalilite.data_node import DataNode
from dalilite._stubs.options import NnAvgPool2dOptions, NnBatchNormOptions, NnBiasAddOptions, NnConv2dOptions, NnLrnOptions, NnMaxPool2dOptions

@overload
def avg_pool2d(x: DataNode | Numbers, /, kernel_size: Ints, stride: Ints | None = None, padding: Ints | None = 0, ceil_mode: Bool | None = False, count_include_pad: Bool | None = True, divisor_override: Int | None = None, *, layout: Literal["NCHW", "NHWC"] | None = None, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode: ...
@overload
def avg_pool2d(x: Form, /, kernel_size: Ints, stride: Ints | None = None, padding: Ints | None = 0, ceil_mode: Bool | None = False, count_include_pad: Bool | None = True, divisor_override: Int | None = None, **kwargs: Unpack[NnAvgPool2dOptions]) -> Form: ...
@overload
def avg_pool2d(x: Sample, /, kernel_size: Ints, stride: Ints | None = None, padding: Ints | None = 0, ceil_mode: Bool | None = False, count_include_pad: Bool | None = True, divisor_override: Int | None = None, **kwargs: Unpack[NnAvgPool2dOptions]) -> Array: ...

@overload
def batch_norm(
    x: DataNode | Numbers,
    /,
    running_mean: Any = None,
    running_var: Any = None,
    weight: Any = None,
    bias: Any = None,
    training: Bool | None = False,
    *,
    eps: Float | None = 1e-05,
    layout: Literal["NCHW", "NHWC"] | None = None,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def batch_norm(x: Form, /, running_mean: Any = None, running_var: Any = None, weight: Any = None, bias: Any = None, training: Bool | None = False, **kwargs: Unpack[NnBatchNormOptions]) -> Form: ...
@overload
def batch_norm(x: Sample, /, running_mean: Any = None, running_var: Any = None, weight: Any = None, bias: Any = None, training: Bool | None = False, **kwargs: Unpack[NnBatchNormOptions]) -> Array: ...

@overload
def bias_add(x: DataNode | Numbers, /, bias: Any, *, layout: Literal["NCHW", "NHWC"] | None = None, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode: ...
@overload
def bias_add(x: Form, /, bias: Any, **kwargs: Unpack[NnBiasAddOptions]) -> Form: ...
@overload
def bias_add(x: Sample, /, bias: Any, **kwargs: Unpack[NnBiasAddOptions]) -> Array: ...

@overload
def conv2d(
    x: DataNode | Numbers,
    /,
    weight: Any,
    bias: Any = None,
    *,
    stride: Ints | None = 1,
    padding: Ints | Literal["same", "valid"] | None = 0,
    dilation: Ints | None = 1,
    groups: Int | None = 1,
    layout: Literal["NCHW", "NHWC"] | None = None,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def conv2d(x: Form, /, weight: Any, bias: Any = None, **kwargs: Unpack[NnConv2dOptions]) -> Form: ...
@overload
def conv2d(x: Sample, /, weight: Any, bias: Any = None, **kwargs: Unpack[NnConv2dOptions]) -> Array: ...

@overload
def linear(x: DataNode | Numbers, /, weight: Any, bias: Any = None, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode: ...
@overload
def linear(x: Form, /, weight: Any, bias: Any = None, **kwargs: Unpack[CommonOptionsAndSeed]) -> Form: ...
@overload
def linear(x: Sample, /, weight: Any, bias: Any = None, **kwargs: Unpack[CommonOptionsAndSeed]) -> Array: ...

@overload
def lrn(x: DataNode | Numbers, /, size: Int, alpha: Float | None = 0.0001, beta: Float | None = 0.75, k: Float | None = 1.0, *, layout: Literal["NCHW", "NHWC"] | None = None, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode: ...
@overload
def lrn(x: Form, /, size: Int, alpha: Float | None = 0.0001, beta: Float | None = 0.75, k: Float | None = 1.0, **kwargs: Unpack[NnLrnOptions]) -> Form: ...
@overload
def lrn(x: Sample, /, size: Int, alpha: Float | None = 0.0001, beta: Float | None = 0.75, k: Float | None = 1.0, **kwargs: Unpack[NnLrnOptions]) -> Array: ...

@overload
def max_pool2d(x: DataNode | Numbers, /, kernel_size: Ints, stride: Ints | None = None, padding: Ints | None = 0, dilation: Ints | None = 1, ceil_mode: Bool | None = False, *, layout: Literal["NCHW", "NHWC"] | None = None, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode: ...
@overload
def max_pool2d(x: Form, /, kernel_size: Ints, stride: Ints | None = None, padding: Ints | None = 0, dilation: Ints | None = 1, ceil_mode: Bool | None = False, **kwargs: Unpack[NnMaxPool2dOptions]) -> Form: ...
@overload
def max_pool2d(x: Sample, /, kernel_size: Ints, stride: Ints | None = None, padding: Ints | None = 0, dilation: Ints | None = 1, ceil_mode: Bool | None = False, **kwargs: Unpack[NnMaxPool2dOptions]) -> Array: ...

@overload
def relu(x: DataNode | Numbers, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode: ...
@overload
def relu(x: Form, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Form: ...
@overload
def relu(x: Sample, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Array: ...

@overload
def relu6(x: DataNode | Numbers, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode: ...
@overload
def relu6(x: Form, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Form: ...
@overload
def relu6(x: Sample, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Array: ...
