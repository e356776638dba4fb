# Written by `make stubs` from the declarations. Do not edit.
# fmt: off
# ruff: noqa
# mypy: disable-error-code="overload-overlap, overload-cannot-match"
# pyright: reportOverlappingOverload=false

import dalilite
from typing import Literal, Unpack, overload
from dalilite._stubs.aliases import Array, Bool, CommonOptionsAndSeed, Floats, Form, Input, Numbers, PerSample, Sample
from dalilite.data_node import DataNode
from dalilite.types import DALIInterpType
from dalilite._stubs.options import ExperimentalWarpPerspectiveOptions

@overload
def warp_perspective(
    images: DataNode | Numbers,
    matrices: Input | None = None,
    /,
    *,
    matrix: Floats | PerSample | None = None,
    inverse_map: Bool | None = True,
    pixel_origin: Literal["corner", "center"] | None = "corner",
    size: Floats | PerSample | None = None,
    border_mode: Literal["constant", "replicate", "reflect", "reflect_101", "wrap"] | None = "constant",
    fill_value: Floats | None = (),
    interp_type: DALIInterpType | None = DALIInterpType.INTERP_LINEAR,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def warp_perspective(images: Form, matrices: Input | None = None, /, **kwargs: Unpack[ExperimentalWarpPerspectiveOptions]) -> Form: ...
@overload
def warp_perspective(images: Sample, matrices: Sample | Numbers | None = None, /, **kwargs: Unpack[ExperimentalWarpPerspectiveOptions]) -> Array: ...

decoders = dalilite.fn.decoders
audio_resample = dalilite.fn.audio_resample
debayer = dalilite.fn.debayer
equalize = dalilite.fn.equalize
filter = dalilite.fn.filter
peek_image_shape = dalilite.fn.peek_image_shape
tensor_resize = dalilite.fn.tensor_resize
