# Written by `make stubs` from the declarations. Do not edit.
# fmt: off
# ruff: noqa
# mypy: disable-error-code="overload-overlap, overload-cannot-match"
# pyright: reportOverlappingOverload=false

import dalilite
from typing import Literal, Unpack, overload
from dalilite._stubs.aliases import Array, Bool, CommonOptionsAndSeed, Floats, Form, Input, Int, Ints, Numbers, PerSample, Sample
from dalilite.data_node import DataNode
from dalilite.types import DALIInterpType
from dalilite._stubs.options import ExperimentalDilateOptions, ExperimentalErodeOptions, ExperimentalMedianBlurOptions, ExperimentalRemapOptions, ExperimentalWarpPerspectiveOptions
from dalilite.fn.experimental import readers as readers

@overload
def dilate(
    images: DataNode | Numbers,
    /,
    *,
    mask_size: Ints | PerSample | None = (3, 3),
    anchor: Ints | PerSample | None = (-1, -1),
    iterations: Int | None = 1,
    border_mode: Literal["constant", "replicate", "reflect", "reflect_101", "wrap"] | None = "constant",
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def dilate(images: Form, /, **kwargs: Unpack[ExperimentalDilateOptions]) -> Form: ...
@overload
def dilate(images: Sample, /, **kwargs: Unpack[ExperimentalDilateOptions]) -> Array: ...

@overload
def erode(
    images: DataNode | Numbers,
    /,
    *,
    mask_size: Ints | PerSample | None = (3, 3),
    anchor: Ints | PerSample | None = (-1, -1),
    iterations: Int | None = 1,
    border_mode: Literal["constant", "replicate", "reflect", "reflect_101", "wrap"] | None = "constant",
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def erode(images: Form, /, **kwargs: Unpack[ExperimentalErodeOptions]) -> Form: ...
@overload
def erode(images: Sample, /, **kwargs: Unpack[ExperimentalErodeOptions]) -> Array: ...

@overload
def median_blur(images: DataNode | Numbers, /, *, window_size: Ints | PerSample | None = (3, 3), **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode: ...
@overload
def median_blur(images: Form, /, **kwargs: Unpack[ExperimentalMedianBlurOptions]) -> Form: ...
@overload
def median_blur(images: Sample, /, **kwargs: Unpack[ExperimentalMedianBlurOptions]) -> Array: ...

@overload
def remap(
    images: DataNode,
    mapx: Input,
    mapy: Input,
    /,
    *,
    interp: DALIInterpType | None = DALIInterpType.INTERP_LINEAR,
    pixel_origin: Literal["corner", "center"] | None = "corner",
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def remap(images: Form, mapx: Input, mapy: Input, /, **kwargs: Unpack[ExperimentalRemapOptions]) -> Form: ...
@overload
def remap(images: Sample | float, mapx: Sample | Numbers, mapy: Sample | Numbers, /, **kwargs: Unpack[ExperimentalRemapOptions]) -> Array: ...
@overload
def remap(images: Input, mapx: Input, mapy: Input, /, **kwargs: Unpack[ExperimentalRemapOptions]) -> DataNode: ...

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

inflate = dalilite.fn.decoders.inflate
resize = dalilite.fn.resize
decoders = dalilite.fn.decoders
audio_resample = dalilite.fn.audio_resample
debayer = dalilite.fn.debayer
equalize = dalilite.fn.equalize
filter = dalilite.fn.filter
peek_image_shape = dalilite.fn.peek_image_shape
tensor_resize = dalilite.fn.tensor_resize
