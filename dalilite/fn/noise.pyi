# Written by `make stubs` from the declarations. Do not edit.
# fmt: off
# ruff: noqa
# mypy: disable-error-code="overload-overlap, overload-cannot-match"
# pyright: reportOverlappingOverload=false

from typing import Unpack, overload
from dalilite._stubs.aliases import Array, Bool, CommonOptions, Float, Form, Int, Numbers, PerSample, Sample
from dalilite.data_node import DataNode
from dalilite._stubs.options import NoiseGaussianOptions, NoiseSaltAndPepperOptions, NoiseShotOptions

@overload
def gaussian(
    data: DataNode | Numbers,
    /,
    *,
    mean: Float | PerSample | None = 0.0,
    stddev: Float | PerSample | None = 1.0,
    seed: Int | None = -1,
    **kwargs: Unpack[CommonOptions],
) -> DataNode: ...
@overload
def gaussian(data: Form, /, **kwargs: Unpack[NoiseGaussianOptions]) -> Form: ...
@overload
def gaussian(data: Sample, /, **kwargs: Unpack[NoiseGaussianOptions]) -> Array: ...

@overload
def salt_and_pepper(
    data: DataNode | Numbers,
    /,
    *,
    prob: Float | PerSample | None = 0.05,
    salt_vs_pepper: Float | PerSample | None = 0.5,
    salt_val: Float | PerSample | None = None,
    pepper_val: Float | PerSample | None = None,
    per_channel: Bool | None = False,
    seed: Int | None = -1,
    **kwargs: Unpack[CommonOptions],
) -> DataNode: ...
@overload
def salt_and_pepper(data: Form, /, **kwargs: Unpack[NoiseSaltAndPepperOptions]) -> Form: ...
@overload
def salt_and_pepper(data: Sample, /, **kwargs: Unpack[NoiseSaltAndPepperOptions]) -> Array: ...

@overload
def shot(
    data: DataNode | Numbers,
    /,
    *,
    factor: Float | PerSample | None = 12.0,
    seed: Int | None = -1,
    **kwargs: Unpack[CommonOptions],
) -> DataNode: ...
@overload
def shot(data: Form, /, **kwargs: Unpack[NoiseShotOptions]) -> Form: ...
@overload
def shot(data: Sample, /, **kwargs: Unpack[NoiseShotOptions]) -> Array: ...
