# Written by `make stubs` from the declarations. Do not edit.
# fmt: off
# ruff: noqa
# mypy: disable-error-code="overload-overlap, overload-cannot-match"
# pyright: reportOverlappingOverload=false

from typing import Unpack, overload
from dalilite._stubs.aliases import Array, CommonOptionsAndSeed, Form, Numbers, Sample
from dalilite.data_node import DataNode
from dalilite._stubs.options import IoFileReadOptions

@overload
def read(
    paths: DataNode | Numbers,
    /,
    *,
    dont_use_mmap: object = ...,
    use_o_direct: object = ...,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def read(paths: Form, /, **kwargs: Unpack[IoFileReadOptions]) -> Form: ...
@overload
def read(paths: Sample, /, **kwargs: Unpack[IoFileReadOptions]) -> Array: ...
