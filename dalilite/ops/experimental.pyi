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
from dalilite._stubs.options import ExperimentalWarpPerspectiveOptions

class WarpPerspective(OperatorClass):
    """The class for `fn.experimental.warp_perspective`, which describes the options."""
    def __init__(self, device: Any = ..., /, **kwargs: Unpack[ExperimentalWarpPerspectiveOptions]) -> None: ...
    @overload
    def __call__(self, images: DataNode | Numbers, matrices: Input | None = None, /, **kwargs: Unpack[ExperimentalWarpPerspectiveOptions]) -> DataNode: ...
    @overload
    def __call__(self, images: Form, matrices: Input | None = None, /, **kwargs: Unpack[ExperimentalWarpPerspectiveOptions]) -> Form: ...
    @overload
    def __call__(self, images: Sample, matrices: Sample | Numbers | None = None, /, **kwargs: Unpack[ExperimentalWarpPerspectiveOptions]) -> Array: ...

decoders = dalilite.ops.decoders
AudioResample = dalilite.ops.AudioResample
Debayer = dalilite.ops.Debayer
Equalize = dalilite.ops.Equalize
Filter = dalilite.ops.Filter
PeekImageShape = dalilite.ops.PeekImageShape
TensorResize = dalilite.ops.TensorResize
