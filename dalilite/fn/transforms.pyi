# Written by `make stubs` from the declarations. Do not edit.
# fmt: off
# ruff: noqa
# mypy: disable-error-code="overload-overlap, overload-cannot-match"
# pyright: reportOverlappingOverload=false

from typing import Unpack, overload
from dalilite._stubs.aliases import Array, Bool, CommonOptionsAndSeed, Float, Floats, Form, Input, Int, Numbers, PerSample, Sample
from dalilite.data_node import DataNode
from dalilite._stubs.options import TransformsCombineOptions, TransformsCropOptions, TransformsRotationOptions, TransformsScaleOptions, TransformsShearOptions, TransformsTranslationOptions

@overload
def combine(*matrices: DataNode, reverse_order: Bool | None = False, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode: ...
@overload
def combine(first: Form, /, *matrices: Input, **kwargs: Unpack[TransformsCombineOptions]) -> Form: ...
@overload
def combine(first: Sample | float, /, *matrices: Sample | Numbers, **kwargs: Unpack[TransformsCombineOptions]) -> Array: ...
@overload
def combine(first: Input, /, *matrices: Input, **kwargs: Unpack[TransformsCombineOptions]) -> DataNode: ...

@overload
def crop(
    before: DataNode | Numbers | None = None,
    /,
    *,
    from_start: Floats | PerSample | None = (0.0,),
    from_end: Floats | PerSample | None = (1.0,),
    to_start: Floats | PerSample | None = (0.0,),
    to_end: Floats | PerSample | None = (1.0,),
    absolute: Bool | None = False,
    reverse_order: Bool | None = False,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def crop(before: Form, /, **kwargs: Unpack[TransformsCropOptions]) -> Form: ...
@overload
def crop(before: Sample, /, **kwargs: Unpack[TransformsCropOptions]) -> Array: ...

@overload
def rotation(
    before: DataNode | Numbers | None = None,
    /,
    *,
    angle: Float | PerSample,
    axis: Floats | PerSample | None = None,
    center: Floats | PerSample | None = None,
    reverse_order: Bool | None = False,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def rotation(before: Form, /, **kwargs: Unpack[TransformsRotationOptions]) -> Form: ...
@overload
def rotation(before: Sample, /, **kwargs: Unpack[TransformsRotationOptions]) -> Array: ...

@overload
def scale(
    before: DataNode | Numbers | None = None,
    /,
    *,
    scale: Floats | PerSample,
    center: Floats | PerSample | None = None,
    ndim: Int | None = None,
    reverse_order: Bool | None = False,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def scale(before: Form, /, **kwargs: Unpack[TransformsScaleOptions]) -> Form: ...
@overload
def scale(before: Sample, /, **kwargs: Unpack[TransformsScaleOptions]) -> Array: ...

@overload
def shear(
    before: DataNode | Numbers | None = None,
    /,
    *,
    shear: Floats | PerSample | None = None,
    angles: Floats | PerSample | None = None,
    center: Floats | PerSample | None = None,
    reverse_order: Bool | None = False,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def shear(before: Form, /, **kwargs: Unpack[TransformsShearOptions]) -> Form: ...
@overload
def shear(before: Sample, /, **kwargs: Unpack[TransformsShearOptions]) -> Array: ...

@overload
def translation(
    before: DataNode | Numbers | None = None,
    /,
    *,
    offset: Floats | PerSample,
    reverse_order: Bool | None = False,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def translation(before: Form, /, **kwargs: Unpack[TransformsTranslationOptions]) -> Form: ...
@overload
def translation(before: Sample, /, **kwargs: Unpack[TransformsTranslationOptions]) -> Array: ...
