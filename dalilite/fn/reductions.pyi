# Written by `make stubs` from the declarations. Do not edit.
# fmt: off
# ruff: noqa
# mypy: disable-error-code="overload-overlap, overload-cannot-match"
# pyright: reportOverlappingOverload=false

from typing import Unpack, overload
from dalilite._stubs.aliases import Array, Bool, CommonOptionsAndSeed, DataType, Form, Input, Int, Ints, Numbers, Sample
from dalilite.data_node import DataNode
from dalilite._stubs.options import ReductionsMaxOptions, ReductionsMeanOptions, ReductionsMeanSquareOptions, ReductionsMinOptions, ReductionsRMSOptions, ReductionsStdDevOptions, ReductionsSumOptions, ReductionsVarianceOptions

@overload
def max(
    data: DataNode | Numbers,
    /,
    *,
    axes: Ints | None = None,
    axis_names: str | None = None,
    keep_dims: Bool | None = False,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def max(data: Form, /, **kwargs: Unpack[ReductionsMaxOptions]) -> Form: ...
@overload
def max(data: Sample, /, **kwargs: Unpack[ReductionsMaxOptions]) -> Array: ...

@overload
def mean(
    data: DataNode | Numbers,
    /,
    *,
    dtype: DataType | None = None,
    axes: Ints | None = None,
    axis_names: str | None = None,
    keep_dims: Bool | None = False,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def mean(data: Form, /, **kwargs: Unpack[ReductionsMeanOptions]) -> Form: ...
@overload
def mean(data: Sample, /, **kwargs: Unpack[ReductionsMeanOptions]) -> Array: ...

@overload
def mean_square(
    data: DataNode | Numbers,
    /,
    *,
    dtype: DataType | None = None,
    axes: Ints | None = None,
    axis_names: str | None = None,
    keep_dims: Bool | None = False,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def mean_square(data: Form, /, **kwargs: Unpack[ReductionsMeanSquareOptions]) -> Form: ...
@overload
def mean_square(data: Sample, /, **kwargs: Unpack[ReductionsMeanSquareOptions]) -> Array: ...

@overload
def min(
    data: DataNode | Numbers,
    /,
    *,
    axes: Ints | None = None,
    axis_names: str | None = None,
    keep_dims: Bool | None = False,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def min(data: Form, /, **kwargs: Unpack[ReductionsMinOptions]) -> Form: ...
@overload
def min(data: Sample, /, **kwargs: Unpack[ReductionsMinOptions]) -> Array: ...

@overload
def rms(
    data: DataNode | Numbers,
    /,
    *,
    dtype: DataType | None = None,
    axes: Ints | None = None,
    axis_names: str | None = None,
    keep_dims: Bool | None = False,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def rms(data: Form, /, **kwargs: Unpack[ReductionsRMSOptions]) -> Form: ...
@overload
def rms(data: Sample, /, **kwargs: Unpack[ReductionsRMSOptions]) -> Array: ...

@overload
def std_dev(
    data: DataNode,
    mean: Input,
    /,
    *,
    ddof: Int | None = 0,
    axes: Ints | None = None,
    axis_names: str | None = None,
    keep_dims: Bool | None = False,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def std_dev(data: Form, mean: Input, /, **kwargs: Unpack[ReductionsStdDevOptions]) -> Form: ...
@overload
def std_dev(data: Sample | float, mean: Sample | Numbers, /, **kwargs: Unpack[ReductionsStdDevOptions]) -> Array: ...
@overload
def std_dev(data: Input, mean: Input, /, **kwargs: Unpack[ReductionsStdDevOptions]) -> DataNode: ...

@overload
def sum(
    data: DataNode | Numbers,
    /,
    *,
    dtype: DataType | None = None,
    axes: Ints | None = None,
    axis_names: str | None = None,
    keep_dims: Bool | None = False,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def sum(data: Form, /, **kwargs: Unpack[ReductionsSumOptions]) -> Form: ...
@overload
def sum(data: Sample, /, **kwargs: Unpack[ReductionsSumOptions]) -> Array: ...

@overload
def variance(
    data: DataNode,
    mean: Input,
    /,
    *,
    ddof: Int | None = 0,
    axes: Ints | None = None,
    axis_names: str | None = None,
    keep_dims: Bool | None = False,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def variance(data: Form, mean: Input, /, **kwargs: Unpack[ReductionsVarianceOptions]) -> Form: ...
@overload
def variance(data: Sample | float, mean: Sample | Numbers, /, **kwargs: Unpack[ReductionsVarianceOptions]) -> Array: ...
@overload
def variance(data: Input, mean: Input, /, **kwargs: Unpack[ReductionsVarianceOptions]) -> DataNode: ...
