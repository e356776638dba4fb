# Written by `make stubs` from the declarations. Do not edit.
# fmt: off
# ruff: noqa
# mypy: disable-error-code="overload-overlap, overload-cannot-match"
# pyright: reportOverlappingOverload=false

from typing import Any, Unpack, overload
from dalilite._stubs.aliases import Array, Form, Numbers, Sample
from dalilite.data_node import DataNode
from dalilite.ops._classes import OperatorClass
from dalilite._stubs.options import IoFileReadOptions

class Read(OperatorClass):
    """The class for `fn.io.file.read`, which describes the options."""
    def __init__(self, device: Any = ..., /, **kwargs: Unpack[IoFileReadOptions]) -> None: ...
    @overload
    def __call__(self, paths: DataNode | Numbers, /, **kwargs: Unpack[IoFileReadOptions]) -> DataNode: ...
    @overload
    def __call__(self, paths: Form, /, **kwargs: Unpack[IoFileReadOptions]) -> Form: ...
    @overload
    def __call__(self, paths: Sample, /, **kwargs: Unpack[IoFileReadOptions]) -> Array: ...
