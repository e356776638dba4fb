# Written by `make stubs` from the declarations. Do not edit.
# fmt: off
# ruff: noqa
# mypy: disable-error-code="overload-overlap, overload-cannot-match"
# pyright: reportOverlappingOverload=false

from typing import Literal, Unpack, overload
from dalilite._stubs.aliases import Array, Bool, CommonOptionsAndSeed, Float, Floats, Form, Int, Numbers, PerSample, Sample
from dalilite.data_node import DataNode
from dalilite._stubs.options import PillowAutocontrastOptions, PillowBrightnessOptions, PillowContrastOptions, PillowGaussianBlurOptions, PillowGrayscaleOptions, PillowHueOptions, PillowPosterizeOptions, PillowSaturationOptions, PillowSharpnessOptions, PillowSolarizeOptions, PillowSolarizeAddOptions, PillowTransformOptions

@overload
def autocontrast(images: DataNode | Numbers, /, *, as_torchvision: Bool | None = False, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode: ...
@overload
def autocontrast(images: Form, /, **kwargs: Unpack[PillowAutocontrastOptions]) -> Form: ...
@overload
def autocontrast(images: Sample, /, **kwargs: Unpack[PillowAutocontrastOptions]) -> Array: ...

@overload
def brightness(
    images: DataNode | Numbers,
    /,
    *,
    factor: Float | PerSample,
    as_torchvision: Bool | None = False,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def brightness(images: Form, /, **kwargs: Unpack[PillowBrightnessOptions]) -> Form: ...
@overload
def brightness(images: Sample, /, **kwargs: Unpack[PillowBrightnessOptions]) -> Array: ...

@overload
def contrast(
    images: DataNode | Numbers,
    /,
    *,
    factor: Float | PerSample,
    as_torchvision: Bool | None = False,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def contrast(images: Form, /, **kwargs: Unpack[PillowContrastOptions]) -> Form: ...
@overload
def contrast(images: Sample, /, **kwargs: Unpack[PillowContrastOptions]) -> Array: ...

@overload
def equalize(images: DataNode | Numbers, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode: ...
@overload
def equalize(images: Form, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Form: ...
@overload
def equalize(images: Sample, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Array: ...

@overload
def gaussian_blur(images: DataNode | Numbers, /, *, radius: Float | PerSample, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode: ...
@overload
def gaussian_blur(images: Form, /, **kwargs: Unpack[PillowGaussianBlurOptions]) -> Form: ...
@overload
def gaussian_blur(images: Sample, /, **kwargs: Unpack[PillowGaussianBlurOptions]) -> Array: ...

@overload
def grayscale(images: DataNode | Numbers, /, *, as_torchvision: Bool | None = False, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode: ...
@overload
def grayscale(images: Form, /, **kwargs: Unpack[PillowGrayscaleOptions]) -> Form: ...
@overload
def grayscale(images: Sample, /, **kwargs: Unpack[PillowGrayscaleOptions]) -> Array: ...

@overload
def hue(
    images: DataNode | Numbers,
    /,
    *,
    shift: Float | PerSample,
    as_torchvision: Bool | None = False,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def hue(images: Form, /, **kwargs: Unpack[PillowHueOptions]) -> Form: ...
@overload
def hue(images: Sample, /, **kwargs: Unpack[PillowHueOptions]) -> Array: ...

@overload
def posterize(images: DataNode | Numbers, /, *, bits: Int | PerSample, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode: ...
@overload
def posterize(images: Form, /, **kwargs: Unpack[PillowPosterizeOptions]) -> Form: ...
@overload
def posterize(images: Sample, /, **kwargs: Unpack[PillowPosterizeOptions]) -> Array: ...

@overload
def saturation(
    images: DataNode | Numbers,
    /,
    *,
    factor: Float | PerSample,
    as_torchvision: Bool | None = False,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def saturation(images: Form, /, **kwargs: Unpack[PillowSaturationOptions]) -> Form: ...
@overload
def saturation(images: Sample, /, **kwargs: Unpack[PillowSaturationOptions]) -> Array: ...

@overload
def sharpness(
    images: DataNode | Numbers,
    /,
    *,
    factor: Float | PerSample,
    as_torchvision: Bool | None = False,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def sharpness(images: Form, /, **kwargs: Unpack[PillowSharpnessOptions]) -> Form: ...
@overload
def sharpness(images: Sample, /, **kwargs: Unpack[PillowSharpnessOptions]) -> Array: ...

@overload
def solarize(images: DataNode | Numbers, /, *, threshold: Float | PerSample | None = 128, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode: ...
@overload
def solarize(images: Form, /, **kwargs: Unpack[PillowSolarizeOptions]) -> Form: ...
@overload
def solarize(images: Sample, /, **kwargs: Unpack[PillowSolarizeOptions]) -> Array: ...

@overload
def solarize_add(images: DataNode | Numbers, /, *, addend: Int | PerSample, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode: ...
@overload
def solarize_add(images: Form, /, **kwargs: Unpack[PillowSolarizeAddOptions]) -> Form: ...
@overload
def solarize_add(images: Sample, /, **kwargs: Unpack[PillowSolarizeAddOptions]) -> Array: ...

@overload
def transform(
    images: DataNode | Numbers,
    /,
    *,
    coefficients: Floats | PerSample,
    size: Floats | PerSample | None = None,
    resample: Literal["nearest", "bilinear", "bicubic"] | None = "nearest",
    fill: Floats | None = (),
    as_torchvision: Bool | None = False,
    fused_grid: Bool | None = False,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def transform(images: Form, /, **kwargs: Unpack[PillowTransformOptions]) -> Form: ...
@overload
def transform(images: Sample, /, **kwargs: Unpack[PillowTransformOptions]) -> Array: ...
