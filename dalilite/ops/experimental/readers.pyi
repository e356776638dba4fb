# Written by `make stubs` from the declarations. Do not edit.
# fmt: off
# ruff: noqa
# mypy: disable-error-code="overload-overlap, overload-cannot-match"
# pyright: reportOverlappingOverload=false

from typing import Any, Unpack
from dalilite.ops._classes import OperatorClass
from dalilite._stubs.options import ExperimentalReadersFitsOptions, ExperimentalReadersVideoOptions

class Fits(OperatorClass):
    """The class for `fn.experimental.readers.fits`, which describes the options."""
    def __init__(self, device: Any = ..., /, **kwargs: Unpack[ExperimentalReadersFitsOptions]) -> None: ...
    def __call__(self, **kwargs: Unpack[ExperimentalReadersFitsOptions]) -> Any: ...

class Video(OperatorClass):
    """The class for `fn.experimental.readers.video`, which describes the options."""
    def __init__(self, device: Any = ..., /, **kwargs: Unpack[ExperimentalReadersVideoOptions]) -> None: ...
    def __call__(self, **kwargs: Unpack[ExperimentalReadersVideoOptions]) -> Any: ...
