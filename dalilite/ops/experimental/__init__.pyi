# Written by `make stubs` from the declarations. Do not edit.
# fmt: off
# ruff: noqa
# mypy: disable-error-code="overload-overlap, overload-cannot-match"
# pyright: reportOverlappingOverload=false

import dalilite
from typing import Any, Unpack, overload
from dalilite._stubs.aliases import Array, Form, Input, Numbers, Sample
from dalilite.data_node import DataNode
from dalilite.ops._classes import OperatorClass
from dalilite._stubs.options import ExperimentalDilateOptions, ExperimentalErodeOptions, ExperimentalMedianBlurOptions, ExperimentalRemapOptions, ExperimentalWarpPerspectiveOptions
from dalilite.ops.experimental import readers as readers

class Dilate(OperatorClass):
    """The class for `fn.experimental.dilate`, which describes the options."""
    def __init__(self, device: Any = ..., /, **kwargs: Unpack[ExperimentalDilateOptions]) -> None: ...
    @overload
    def __call__(self, images: DataNode | Numbers, /, **kwargs: Unpack[ExperimentalDilateOptions]) -> DataNode: ...
    @overload
    def __call__(self, images: Form, /, **kwargs: Unpack[ExperimentalDilateOptions]) -> Form: ...
    @overload
    def __call__(self, images: Sample, /, **kwargs: Unpack[ExperimentalDilateOptions]) -> Array: ...

class Erode(OperatorClass):
    """The class for `fn.experimental.erode`, which describes the options."""
    def __init__(self, device: Any = ..., /, **kwargs: Unpack[ExperimentalErodeOptions]) -> None: ...
    @overload
    def __call__(self, images: DataNode | Numbers, /, **kwargs: Unpack[ExperimentalErodeOptions]) -> DataNode: ...
    @overload
    def __call__(self, images: Form, /, **kwargs: Unpack[ExperimentalErodeOptions]) -> Form: ...
    @overload
    def __call__(self, images: Sample, /, **kwargs: Unpack[ExperimentalErodeOptions]) -> Array: ...

class MedianBlur(OperatorClass):
    """The class for `fn.experimental.median_blur`, which describes the options."""
    def __init__(self, device: Any = ..., /, **kwargs: Unpack[ExperimentalMedianBlurOptions]) -> None: ...
    @overload
    def __call__(self, images: DataNode | Numbers, /, **kwargs: Unpack[ExperimentalMedianBlurOptions]) -> DataNode: ...
    @overload
    def __call__(self, images: Form, /, **kwargs: Unpack[ExperimentalMedianBlurOptions]) -> Form: ...
    @overload
    def __call__(self, images: Sample, /, **kwargs: Unpack[ExperimentalMedianBlurOptions]) -> Array: ...

class Remap(OperatorClass):
    """The class for `fn.experimental.remap`, which describes the options."""
    def __init__(self, device: Any = ..., /, **kwargs: Unpack[ExperimentalRemapOptions]) -> None: ...
    @overload
    def __call__(self, images: DataNode, mapx: Input, mapy: Input, /, **kwargs: Unpack[ExperimentalRemapOptions]) -> DataNode: ...
    @overload
    def __call__(self, images: Form, mapx: Input, mapy: Input, /, **kwargs: Unpack[ExperimentalRemapOptions]) -> Form: ...
    @overload
    def __call__(self, images: Sample | float, mapx: Sample | Numbers, mapy: Sample | Numbers, /, **kwargs: Unpack[ExperimentalRemapOptions]) -> Array: ...
    @overload
    def __call__(self, images: Input, mapx: Input, mapy: Input, /, **kwargs: Unpack[ExperimentalRemapOptions]) -> DataNode: ...

class WarpPerspective(OperatorClass):
    """The class for `fn.experimental.warp_perspective`, which describes the options."""
    def __init__(self, device: Any = ..., /, **kwargs: Unpack[ExperimentalWarpPerspectiveOptions]) -> None: ...
    @overload
    def __call__(self, images: DataNode | Numbers, matrices: Input | None = None, /, **kwargs: Unpack[ExperimentalWarpPerspectiveOptions]) -> DataNode: ...
    @overload
    def __call__(self, images: Form, matrices: Input | None = None, /, **kwargs: Unpack[ExperimentalWarpPerspectiveOptions]) -> Form: ...
    @overload
    def __call__(self, images: Sample, matrices: Sample | Numbers | None = None, /, **kwargs: Unpack[ExperimentalWarpPerspectiveOptions]) -> Array: ...

Inflate = dalilite.ops.decoders.Inflate
Resize = dalilite.ops.Resize
decoders = dalilite.ops.decoders
AudioResample = dalilite.ops.AudioResample
Debayer = dalilite.ops.Debayer
Equalize = dalilite.ops.Equalize
Filter = dalilite.ops.Filter
PeekImageShape = dalilite.ops.PeekImageShape
TensorResize = dalilite.ops.TensorResize
