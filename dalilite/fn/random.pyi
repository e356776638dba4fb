# Written by `make stubs` from the declarations. Do not edit.
# fmt: off
# ruff: noqa
# mypy: disable-error-code="overload-overlap, overload-cannot-match"
# pyright: reportOverlappingOverload=false

from typing import Unpack, overload
from dalilite._stubs.aliases import Array, CommonOptions, DataType, Float, Floats, Form, Input, Int, Ints, Numbers, PerSample, Sample
from dalilite.data_node import DataNode
from dalilite.types import DALIDataType
from dalilite._stubs.options import RandomBetaOptions, RandomChoiceOptions, RandomCoinFlipOptions, RandomNormalOptions, RandomUniformOptions

@overload
def beta(
    shape_like: DataNode | Numbers | None = None,
    /,
    *,
    alpha: Float | PerSample | None = 1.0,
    beta: Float | PerSample | None = 1.0,
    shape: Ints | PerSample | None = None,
    dtype: DataType | None = DALIDataType.FLOAT,
    seed: Int | None = -1,
    **kwargs: Unpack[CommonOptions],
) -> DataNode: ...
@overload
def beta(shape_like: Form, /, **kwargs: Unpack[RandomBetaOptions]) -> Form: ...
@overload
def beta(shape_like: Sample, /, **kwargs: Unpack[RandomBetaOptions]) -> Array: ...

@overload
def choice(
    options: DataNode | Numbers,
    shape_like: Input | None = None,
    /,
    *,
    p: Floats | PerSample | None = None,
    shape: Ints | PerSample | None = None,
    seed: Int | None = -1,
    **kwargs: Unpack[CommonOptions],
) -> DataNode: ...
@overload
def choice(options: Form, shape_like: Input | None = None, /, **kwargs: Unpack[RandomChoiceOptions]) -> Form: ...
@overload
def choice(options: Sample, shape_like: Sample | Numbers | None = None, /, **kwargs: Unpack[RandomChoiceOptions]) -> Array: ...

@overload
def coin_flip(
    shape_like: DataNode | Numbers | None = None,
    /,
    *,
    probability: Float | PerSample | None = 0.5,
    shape: Ints | PerSample | None = None,
    dtype: DataType | None = DALIDataType.INT32,
    seed: Int | None = -1,
    **kwargs: Unpack[CommonOptions],
) -> DataNode: ...
@overload
def coin_flip(shape_like: Form, /, **kwargs: Unpack[RandomCoinFlipOptions]) -> Form: ...
@overload
def coin_flip(shape_like: Sample, /, **kwargs: Unpack[RandomCoinFlipOptions]) -> Array: ...

@overload
def normal(
    shape_like: DataNode | Numbers | None = None,
    /,
    *,
    mean: Float | PerSample | None = 0.0,
    stddev: Float | PerSample | None = 1.0,
    shape: Ints | PerSample | None = None,
    dtype: DataType | None = DALIDataType.FLOAT,
    seed: Int | None = -1,
    **kwargs: Unpack[CommonOptions],
) -> DataNode: ...
@overload
def normal(shape_like: Form, /, **kwargs: Unpack[RandomNormalOptions]) -> Form: ...
@overload
def normal(shape_like: Sample, /, **kwargs: Unpack[RandomNormalOptions]) -> Array: ...

@overload
def uniform(
    shape_like: DataNode | Numbers | None = None,
    /,
    *,
    range: Floats | PerSample | None = None,
    values: Floats | PerSample | None = None,
    shape: Ints | PerSample | None = None,
    dtype: DataType | None = DALIDataType.FLOAT,
    seed: Int | None = -1,
    **kwargs: Unpack[CommonOptions],
) -> DataNode: ...
@overload
def uniform(shape_like: Form, /, **kwargs: Unpack[RandomUniformOptions]) -> Form: ...
@overload
def uniform(shape_like: Sample, /, **kwargs: Unpack[RandomUniformOptions]) -> Array: ...
