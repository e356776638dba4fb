# Written by `make stubs` from the declarations. Do not edit.
# fmt: off
# ruff: noqa
# mypy: disable-error-code="overload-overlap, overload-cannot-match"
# pyright: reportOverlappingOverload=false

from typing import Any, Unpack, overload
from dalilite._stubs.aliases import Array, Form, Numbers, Sample
from dalilite.data_node import DataNode
from dalilite.ops._classes import OperatorClass
from dalilite._stubs.options import NoiseGaussianOptions, NoiseSaltAndPepperOptions, NoiseShotOptions

class Gaussian(OperatorClass):
    """The class for `fn.noise.gaussian`, which describes the options."""
    def __init__(self, device: Any = ..., /, **kwargs: Unpack[NoiseGaussianOptions]) -> None: ...
    @overload
    def __call__(self, data: DataNode | Numbers, /, **kwargs: Unpack[NoiseGaussianOptions]) -> DataNode: ...
    @overload
    def __call__(self, data: Form, /, **kwargs: Unpack[NoiseGaussianOptions]) -> Form: ...
    @overload
    def __call__(self, data: Sample, /, **kwargs: Unpack[NoiseGaussianOptions]) -> Array: ...

class SaltAndPepper(OperatorClass):
    """The class for `fn.noise.salt_and_pepper`, which describes the options."""
    def __init__(self, device: Any = ..., /, **kwargs: Unpack[NoiseSaltAndPepperOptions]) -> None: ...
    @overload
    def __call__(self, data: DataNode | Numbers, /, **kwargs: Unpack[NoiseSaltAndPepperOptions]) -> DataNode: ...
    @overload
    def __call__(self, data: Form, /, **kwargs: Unpack[NoiseSaltAndPepperOptions]) -> Form: ...
    @overload
    def __call__(self, data: Sample, /, **kwargs: Unpack[NoiseSaltAndPepperOptions]) -> Array: ...

class Shot(OperatorClass):
    """The class for `fn.noise.shot`, which describes the options."""
    def __init__(self, device: Any = ..., /, **kwargs: Unpack[NoiseShotOptions]) -> None: ...
    @overload
    def __call__(self, data: DataNode | Numbers, /, **kwargs: Unpack[NoiseShotOptions]) -> DataNode: ...
    @overload
    def __call__(self, data: Form, /, **kwargs: Unpack[NoiseShotOptions]) -> Form: ...
    @overload
    def __call__(self, data: Sample, /, **kwargs: Unpack[NoiseShotOptions]) -> Array: ...
