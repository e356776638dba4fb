# Written by `make stubs` from the declarations. Do not edit.
# fmt: off
# ruff: noqa
# mypy: disable-error-code="overload-overlap, overload-cannot-match"
# pyright: reportOverlappingOverload=false

import dalilite
from collections.abc import Callable, Sequence
from typing import Any, Literal, Unpack, overload
from dalilite._stubs.aliases import Array, Bool, CommonOptions, CommonOptionsAndSeed, DataType, Float, Floats, Form, Input, Int, Ints, Numbers, PerSample, Sample
from dalilite.data_node import DataNode
from dalilite.types import DALIDataType, DALIImageType, DALIInterpType
from dalilite._stubs.options import AudioResampleOptions, BbFlipOptions, BBoxPasteOptions, BBoxRotateOptions, BoxEncoderOptions, BrightnessOptions, BrightnessContrastOptions, CastOptions, CatOptions, ClaheOptions, ColorSpaceConversionOptions, ColorTwistOptions, ContrastOptions, CoordFlipOptions, CoordTransformOptions, CropOptions, CropMirrorNormalizeOptions, CutmixOptions, DebayerOptions, DLTensorPythonFunctionOptions, DumpImageOptions, ElementExtractOptions, EraseOptions, ExpandDimsOptions, ExternalSourceOptions, FilterOptions, FlipOptions, FullOptions, GaussianBlurOptions, GetPropertyOptions, GridMaskOptions, HsvOptions, HueOptions, JitterOptions, JpegCompressionDistortionOptions, KaldiFbankOptions, LaplacianOptions, LookupTableOptions, MelFilterBankOptions, MFCCOptions, MixupOptions, MultiPasteOptions, NonsilentRegionOptions, NormalizeOptions, OneHotOptions, OnesLikeOptions, PadOptions, PasteOptions, PeekImageShapeOptions, PerFrameOptions, PermuteBatchOptions, PowerSpectrumOptions, PreemphasisFilterOptions, PythonFunctionOptions, RandomBBoxCropOptions, RandomCropGeneratorOptions, RandomIouCropOptions, RandomResizedCropOptions, ReinterpretOptions, ReshapeOptions, ResizeOptions, ResizeCropMirrorOptions, ROIRandomCropOptions, RotateOptions, SaturationOptions, SequenceRearrangeOptions, ShapesOptions, SliceOptions, SpectrogramOptions, SphereOptions, SqueezeOptions, SSDRandomCropOptions, StackOptions, TensorResizeOptions, ToDecibelsOptions, TransposeOptions, WarpAffineOptions, WaterOptions, ZerosLikeOptions
from dalilite.fn import decoders as decoders
from dalilite.fn import experimental as experimental
from dalilite.fn import io as io
from dalilite.fn import nn as nn
from dalilite.fn import noise as noise
from dalilite.fn import pillow as pillow
from dalilite.fn import random as random
from dalilite.fn import readers as readers
from dalilite.fn import reductions as reductions
from dalilite.fn import segmentation as segmentation
from dalilite.fn import transforms as transforms

@overload
def audio_resample(
    audio: DataNode | Numbers,
    /,
    *,
    in_rate: Float | PerSample | None = None,
    out_rate: Float | PerSample | None = None,
    scale: Float | PerSample | None = None,
    out_length: Int | PerSample | None = None,
    quality: Float | None = 50.0,
    dtype: DataType | None = None,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def audio_resample(audio: Form, /, **kwargs: Unpack[AudioResampleOptions]) -> Form: ...
@overload
def audio_resample(audio: Sample, /, **kwargs: Unpack[AudioResampleOptions]) -> Array: ...

def batch_permutation(
    *,
    allow_repetitions: Bool | None = False,
    no_fixed_points: Bool | None = False,
    seed: Int | None = -1,
    **kwargs: Unpack[CommonOptions],
) -> DataNode: ...

@overload
def bb_flip(
    boxes: DataNode | Numbers,
    /,
    *,
    horizontal: Int | PerSample | None = 1,
    vertical: Int | PerSample | None = 0,
    ltrb: Bool | None = False,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def bb_flip(boxes: Form, /, **kwargs: Unpack[BbFlipOptions]) -> Form: ...
@overload
def bb_flip(boxes: Sample, /, **kwargs: Unpack[BbFlipOptions]) -> Array: ...

@overload
def bbox_paste(
    boxes: DataNode | Numbers,
    /,
    *,
    ratio: Float | PerSample,
    paste_x: Float | PerSample | None = 0.5,
    paste_y: Float | PerSample | None = 0.5,
    ltrb: Bool | None = False,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def bbox_paste(boxes: Form, /, **kwargs: Unpack[BBoxPasteOptions]) -> Form: ...
@overload
def bbox_paste(boxes: Sample, /, **kwargs: Unpack[BBoxPasteOptions]) -> Array: ...

@overload
def bbox_rotate(
    boxes: DataNode | Numbers,
    labels: Input | None = None,
    /,
    *,
    angle: Float | PerSample,
    input_shape: Ints | PerSample,
    shape_layout: str | None = "HW",
    bbox_layout: Literal["xyXY", "xyWH"] | None = "xyXY",
    bbox_normalized: Bool | None = True,
    keep_size: Bool | None = False,
    size: Floats | PerSample | None = None,
    mode: Literal["expand", "fixed", "halfway"] | None = "expand",
    remove_threshold: Float | None = 0.1,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> Any: ...
@overload
def bbox_rotate(boxes: Form, labels: Input | None = None, /, **kwargs: Unpack[BBoxRotateOptions]) -> Any: ...
@overload
def bbox_rotate(boxes: Sample, labels: Sample | Numbers | None = None, /, **kwargs: Unpack[BBoxRotateOptions]) -> Any: ...

@overload
def box_encoder(
    boxes: DataNode,
    labels: Input,
    /,
    *,
    anchors: Floats,
    criteria: Float | None = 0.5,
    offset: Bool | None = False,
    scale: Float | None = 1.0,
    means: Floats | None = (0.0, 0.0, 0.0, 0.0),
    stds: Floats | None = (1.0, 1.0, 1.0, 1.0),
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> list[DataNode]: ...
@overload
def box_encoder(boxes: Form, labels: Input, /, **kwargs: Unpack[BoxEncoderOptions]) -> list[Form]: ...
@overload
def box_encoder(boxes: Sample | float, labels: Sample | Numbers, /, **kwargs: Unpack[BoxEncoderOptions]) -> list[Array]: ...
@overload
def box_encoder(boxes: Input, labels: Input, /, **kwargs: Unpack[BoxEncoderOptions]) -> list[DataNode]: ...

@overload
def brightness(
    images: DataNode | Numbers,
    /,
    *,
    brightness: Float | PerSample | None = 1.0,
    brightness_shift: Float | PerSample | None = 0.0,
    dtype: DataType | None = None,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def brightness(images: Form, /, **kwargs: Unpack[BrightnessOptions]) -> Form: ...
@overload
def brightness(images: Sample, /, **kwargs: Unpack[BrightnessOptions]) -> Array: ...

@overload
def brightness_contrast(
    images: DataNode | Numbers,
    /,
    *,
    brightness: Float | PerSample | None = 1.0,
    brightness_shift: Float | PerSample | None = 0.0,
    contrast: Float | PerSample | None = 1.0,
    contrast_center: Float | PerSample | None = None,
    dtype: DataType | None = None,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def brightness_contrast(images: Form, /, **kwargs: Unpack[BrightnessContrastOptions]) -> Form: ...
@overload
def brightness_contrast(images: Sample, /, **kwargs: Unpack[BrightnessContrastOptions]) -> Array: ...

@overload
def cast(data: DataNode | Numbers, /, *, dtype: DataType, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode: ...
@overload
def cast(data: Form, /, **kwargs: Unpack[CastOptions]) -> Form: ...
@overload
def cast(data: Sample, /, **kwargs: Unpack[CastOptions]) -> Array: ...

@overload
def cast_like(data: DataNode, model: Input, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode: ...
@overload
def cast_like(data: Form, model: Input, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Form: ...
@overload
def cast_like(data: Sample | float, model: Sample | Numbers, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Array: ...
@overload
def cast_like(data: Input, model: Input, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode: ...

@overload
def cat(
    *inputs: DataNode,
    axis: Int | None = None,
    axis_name: str | None = None,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def cat(first: Form, /, *inputs: Input, **kwargs: Unpack[CatOptions]) -> Form: ...
@overload
def cat(first: Sample | float, /, *inputs: Sample | Numbers, **kwargs: Unpack[CatOptions]) -> Array: ...
@overload
def cat(first: Input, /, *inputs: Input, **kwargs: Unpack[CatOptions]) -> DataNode: ...

@overload
def clahe(
    images: DataNode | Numbers,
    /,
    *,
    tiles_x: Int,
    tiles_y: Int,
    clip_limit: Float,
    luma_only: Bool | None = True,
    bins: Literal[256] | None = 256,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def clahe(images: Form, /, **kwargs: Unpack[ClaheOptions]) -> Form: ...
@overload
def clahe(images: Sample, /, **kwargs: Unpack[ClaheOptions]) -> Array: ...

@overload
def color_space_conversion(
    images: DataNode | Numbers,
    /,
    *,
    image_type: DALIImageType,
    output_type: DALIImageType,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def color_space_conversion(images: Form, /, **kwargs: Unpack[ColorSpaceConversionOptions]) -> Form: ...
@overload
def color_space_conversion(images: Sample, /, **kwargs: Unpack[ColorSpaceConversionOptions]) -> Array: ...

@overload
def color_twist(
    images: DataNode | Numbers,
    /,
    *,
    hue: Float | PerSample | None = 0.0,
    saturation: Float | PerSample | None = 1.0,
    brightness: Float | PerSample | None = 1.0,
    contrast: Float | PerSample | None = 1.0,
    dtype: DataType | None = None,
    image_type: object = ...,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def color_twist(images: Form, /, **kwargs: Unpack[ColorTwistOptions]) -> Form: ...
@overload
def color_twist(images: Sample, /, **kwargs: Unpack[ColorTwistOptions]) -> Array: ...

def constant(
    *,
    fdata: Floats | None = None,
    idata: Ints | None = None,
    shape: Ints | None = None,
    dtype: DataType | None = None,
    layout: str | None = '',
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...

@overload
def contrast(
    images: DataNode | Numbers,
    /,
    *,
    contrast: Float | PerSample | None = 1.0,
    contrast_center: Float | PerSample | None = None,
    dtype: DataType | None = None,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def contrast(images: Form, /, **kwargs: Unpack[ContrastOptions]) -> Form: ...
@overload
def contrast(images: Sample, /, **kwargs: Unpack[ContrastOptions]) -> Array: ...

@overload
def coord_flip(
    points: DataNode | Numbers,
    /,
    *,
    flip_x: Int | PerSample | None = 1,
    flip_y: Int | PerSample | None = 0,
    flip_z: Int | PerSample | None = 0,
    center_x: Float | PerSample | None = 0.5,
    center_y: Float | PerSample | None = 0.5,
    center_z: Float | PerSample | None = 0.5,
    layout: str | None = '',
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def coord_flip(points: Form, /, **kwargs: Unpack[CoordFlipOptions]) -> Form: ...
@overload
def coord_flip(points: Sample, /, **kwargs: Unpack[CoordFlipOptions]) -> Array: ...

@overload
def coord_transform(
    points: DataNode | Numbers,
    /,
    *,
    M: Floats | PerSample | None = None,
    T: Floats | PerSample | None = None,
    MT: Floats | PerSample | None = None,
    dtype: DataType | None = DALIDataType.FLOAT,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def coord_transform(points: Form, /, **kwargs: Unpack[CoordTransformOptions]) -> Form: ...
@overload
def coord_transform(points: Sample, /, **kwargs: Unpack[CoordTransformOptions]) -> Array: ...

@overload
def copy(data: DataNode | Numbers, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode: ...
@overload
def copy(data: Form, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Form: ...
@overload
def copy(data: Sample, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Array: ...

@overload
def crop(
    images: DataNode | Numbers,
    /,
    *,
    out_of_bounds_policy: Literal["error", "pad", "constant", "trim_to_shape", "edge", "clamp", "reflect", "reflect_1001", "reflect_101", "wrap"] | None = "error",
    fill_values: Floats | None = (0.0,),
    dtype: DataType | None = None,
    crop: Floats | PerSample | None = None,
    crop_d: Float | PerSample | None = None,
    crop_h: Float | PerSample | None = None,
    crop_w: Float | PerSample | None = None,
    crop_pos_z: Float | PerSample | None = 0.5,
    crop_pos_y: Float | PerSample | None = 0.5,
    crop_pos_x: Float | PerSample | None = 0.5,
    rounding: Literal["round", "truncate"] | None = "round",
    image_type: object = ...,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def crop(images: Form, /, **kwargs: Unpack[CropOptions]) -> Form: ...
@overload
def crop(images: Sample, /, **kwargs: Unpack[CropOptions]) -> Array: ...

@overload
def crop_mirror_normalize(
    images: DataNode | Numbers,
    /,
    *,
    mean: Floats | PerSample | None = (0.0,),
    std: Floats | PerSample | None = (1.0,),
    scale: Float | None = 1.0,
    shift: Float | None = 0.0,
    mirror: Int | PerSample | None = 0,
    dtype: DataType | None = DALIDataType.FLOAT,
    output_layout: str | None = "CHW",
    pad_output: Bool | None = False,
    out_of_bounds_policy: Literal["error", "pad", "constant", "trim_to_shape"] | None = "error",
    fill_values: Floats | None = (0.0,),
    crop: Floats | PerSample | None = None,
    crop_d: Float | PerSample | None = None,
    crop_h: Float | PerSample | None = None,
    crop_w: Float | PerSample | None = None,
    crop_pos_z: Float | PerSample | None = 0.5,
    crop_pos_y: Float | PerSample | None = 0.5,
    crop_pos_x: Float | PerSample | None = 0.5,
    rounding: Literal["round", "truncate"] | None = "round",
    image_type: object = ...,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def crop_mirror_normalize(images: Form, /, **kwargs: Unpack[CropMirrorNormalizeOptions]) -> Form: ...
@overload
def crop_mirror_normalize(images: Sample, /, **kwargs: Unpack[CropMirrorNormalizeOptions]) -> Array: ...

@overload
def cutmix(
    images: DataNode,
    labels: Input,
    /,
    *,
    alpha: Float | None = 1.0,
    num_classes: Int | None = None,
    label_smoothing: Float | None = 0.0,
    prob: Float | None = 1.0,
    seed: Int | None = -1,
    **kwargs: Unpack[CommonOptions],
) -> list[DataNode]: ...
@overload
def cutmix(images: Form, labels: Input, /, **kwargs: Unpack[CutmixOptions]) -> list[Form]: ...
@overload
def cutmix(images: Sample | float, labels: Sample | Numbers, /, **kwargs: Unpack[CutmixOptions]) -> list[Array]: ...
@overload
def cutmix(images: Input, labels: Input, /, **kwargs: Unpack[CutmixOptions]) -> list[DataNode]: ...

@overload
def debayer(
    mosaics: DataNode | Numbers,
    /,
    *,
    blue_position: Ints | PerSample,
    algorithm: Literal["bilinear_ocv", "edgeaware_ocv", "gray_ocv"] | None = "bilinear_ocv",
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def debayer(mosaics: Form, /, **kwargs: Unpack[DebayerOptions]) -> Form: ...
@overload
def debayer(mosaics: Sample, /, **kwargs: Unpack[DebayerOptions]) -> Array: ...

@overload
def dl_tensor_python_function(
    *inputs: DataNode,
    batch_processing: Bool | None = True,
    function: Callable[..., Any],
    num_outputs: Literal[1] | None = 1,
    output_layouts: str | Sequence[str] | None = (),
    synchronize_stream: object = ...,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def dl_tensor_python_function(*inputs: DataNode, num_outputs: Int, **kwargs: Unpack[DLTensorPythonFunctionOptions]) -> list[DataNode]: ...
@overload
def dl_tensor_python_function(first: Form, /, *inputs: Input, num_outputs: Literal[1] | None = 1, **kwargs: Unpack[DLTensorPythonFunctionOptions]) -> Form: ...
@overload
def dl_tensor_python_function(first: Form, /, *inputs: Input, num_outputs: Int, **kwargs: Unpack[DLTensorPythonFunctionOptions]) -> list[Form]: ...
@overload
def dl_tensor_python_function(first: Sample | float, /, *inputs: Sample | Numbers, num_outputs: Literal[1] | None = 1, **kwargs: Unpack[DLTensorPythonFunctionOptions]) -> Array: ...
@overload
def dl_tensor_python_function(first: Sample | float, /, *inputs: Sample | Numbers, num_outputs: Int, **kwargs: Unpack[DLTensorPythonFunctionOptions]) -> list[Array]: ...
@overload
def dl_tensor_python_function(first: Input, /, *inputs: Input, num_outputs: Literal[1] | None = 1, **kwargs: Unpack[DLTensorPythonFunctionOptions]) -> DataNode: ...
@overload
def dl_tensor_python_function(first: Input, /, *inputs: Input, num_outputs: Int, **kwargs: Unpack[DLTensorPythonFunctionOptions]) -> list[DataNode]: ...

@overload
def dump_image(
    images: DataNode | Numbers,
    /,
    *,
    suffix: str | None = '',
    input_layout: Literal["HWC"] | None = "HWC",
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def dump_image(images: Form, /, **kwargs: Unpack[DumpImageOptions]) -> Form: ...
@overload
def dump_image(images: Sample, /, **kwargs: Unpack[DumpImageOptions]) -> Array: ...

@overload
def element_extract(data: DataNode | Numbers, /, *, element_map: Ints, **kwargs: Unpack[CommonOptionsAndSeed]) -> Any: ...
@overload
def element_extract(data: Form, /, **kwargs: Unpack[ElementExtractOptions]) -> Any: ...
@overload
def element_extract(data: Sample, /, **kwargs: Unpack[ElementExtractOptions]) -> Any: ...

@overload
def equalize(images: DataNode | Numbers, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode: ...
@overload
def equalize(images: Form, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Form: ...
@overload
def equalize(images: Sample, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Array: ...

@overload
def erase(
    data: DataNode | Numbers,
    /,
    *,
    anchor: Floats | PerSample | None = (),
    shape: Floats | PerSample | None = (),
    axes: Ints | None = None,
    axis_names: str | None = None,
    fill_value: Floats | PerSample | None = (0.0,),
    centered_anchor: Bool | None = False,
    normalized: Bool | None = None,
    normalized_anchor: Bool | None = None,
    normalized_shape: Bool | None = None,
    noise_stddev: Float | PerSample | None = None,
    seed: Int | None = -1,
    **kwargs: Unpack[CommonOptions],
) -> DataNode: ...
@overload
def erase(data: Form, /, **kwargs: Unpack[EraseOptions]) -> Form: ...
@overload
def erase(data: Sample, /, **kwargs: Unpack[EraseOptions]) -> Array: ...

@overload
def expand_dims(
    data: DataNode | Numbers,
    /,
    *,
    axes: Ints,
    new_axis_names: str | None = '',
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def expand_dims(data: Form, /, **kwargs: Unpack[ExpandDimsOptions]) -> Form: ...
@overload
def expand_dims(data: Sample, /, **kwargs: Unpack[ExpandDimsOptions]) -> Array: ...

@overload
def external_source(
    source: Any = None,
    num_outputs: None = None,
    *,
    batch: Bool | None = True,
    batch_info: Bool | None = False,
    cycle: Bool | Literal["no", "quiet", "raise"] | None = False,
    layout: str | Sequence[str | None] | None = (),
    dtype: DataType | Sequence[DataType | None] | None = (),
    ndim: Int | Sequence[Int | None] | None = (),
    no_copy: Bool | None = False,
    repeat_last: Bool | None = False,
    blocking: Bool | None = False,
    parallel: Bool | None = False,
    prefetch_queue_depth: Int | None = 1,
    cuda_stream: object = ...,
    use_copy_kernel: object = ...,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def external_source(source: Any = None, num_outputs: Int = ..., **kwargs: Unpack[ExternalSourceOptions]) -> list[DataNode]: ...

@overload
def filter(
    data: DataNode,
    weights: Input,
    fill_value: Input | None = None,
    /,
    *,
    anchor: Ints | PerSample | None = (-1,),
    border: Literal["reflect_101", "reflect_1001", "wrap", "clamp", "constant"] | None = "reflect_101",
    mode: Literal["same", "valid"] | None = "same",
    dtype: DataType | None = None,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def filter(data: Form, weights: Input, fill_value: Input | None = None, /, **kwargs: Unpack[FilterOptions]) -> Form: ...
@overload
def filter(data: Sample | float, weights: Sample | Numbers, fill_value: Sample | Numbers | None = None, /, **kwargs: Unpack[FilterOptions]) -> Array: ...
@overload
def filter(data: Input, weights: Input, fill_value: Input | None = None, /, **kwargs: Unpack[FilterOptions]) -> DataNode: ...

@overload
def flip(
    images: DataNode | Numbers,
    /,
    *,
    horizontal: Int | PerSample | None = 1,
    vertical: Int | PerSample | None = 0,
    depthwise: Int | PerSample | None = 0,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def flip(images: Form, /, **kwargs: Unpack[FlipOptions]) -> Form: ...
@overload
def flip(images: Sample, /, **kwargs: Unpack[FlipOptions]) -> Array: ...

@overload
def full(
    fill_value: DataNode | Numbers,
    /,
    *,
    shape: Ints | PerSample | None = (),
    layout: str | None = '',
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def full(fill_value: Form, /, **kwargs: Unpack[FullOptions]) -> Form: ...
@overload
def full(fill_value: Sample, /, **kwargs: Unpack[FullOptions]) -> Array: ...

@overload
def full_like(data: DataNode, fill_value: Input, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode: ...
@overload
def full_like(data: Form, fill_value: Input, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Form: ...
@overload
def full_like(data: Sample | float, fill_value: Sample | Numbers, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> Array: ...
@overload
def full_like(data: Input, fill_value: Input, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode: ...

@overload
def gaussian_blur(
    data: DataNode | Numbers,
    /,
    *,
    sigma: Floats | PerSample | None = (0.0,),
    window_size: Ints | PerSample | None = (0,),
    dtype: DataType | None = None,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def gaussian_blur(data: Form, /, **kwargs: Unpack[GaussianBlurOptions]) -> Form: ...
@overload
def gaussian_blur(data: Sample, /, **kwargs: Unpack[GaussianBlurOptions]) -> Array: ...

@overload
def get_property(data: DataNode | Numbers, /, *, key: Literal["source_info", "layout"], **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode: ...
@overload
def get_property(data: Form, /, **kwargs: Unpack[GetPropertyOptions]) -> Form: ...
@overload
def get_property(data: Sample, /, **kwargs: Unpack[GetPropertyOptions]) -> Array: ...

@overload
def grid_mask(
    images: DataNode | Numbers,
    /,
    *,
    tile: Int | PerSample | None = 100,
    ratio: Float | PerSample | None = 0.5,
    angle: Float | PerSample | None = 0.0,
    shift_x: Float | PerSample | None = 0.0,
    shift_y: Float | PerSample | None = 0.0,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def grid_mask(images: Form, /, **kwargs: Unpack[GridMaskOptions]) -> Form: ...
@overload
def grid_mask(images: Sample, /, **kwargs: Unpack[GridMaskOptions]) -> Array: ...

@overload
def hsv(
    images: DataNode | Numbers,
    /,
    *,
    hue: Float | PerSample | None = 0.0,
    saturation: Float | PerSample | None = 1.0,
    value: Float | PerSample | None = 1.0,
    dtype: DataType | None = DALIDataType.UINT8,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def hsv(images: Form, /, **kwargs: Unpack[HsvOptions]) -> Form: ...
@overload
def hsv(images: Sample, /, **kwargs: Unpack[HsvOptions]) -> Array: ...

@overload
def hue(
    images: DataNode | Numbers,
    /,
    *,
    hue: Float | PerSample | None = 0.0,
    dtype: DataType | None = None,
    image_type: object = ...,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def hue(images: Form, /, **kwargs: Unpack[HueOptions]) -> Form: ...
@overload
def hue(images: Sample, /, **kwargs: Unpack[HueOptions]) -> Array: ...

@overload
def jitter(
    images: DataNode | Numbers,
    /,
    *,
    nDegree: Int | None = 2,
    mask: Int | PerSample | None = 1,
    seed: Int | None = -1,
    fill_value: object = ...,
    interp_type: object = ...,
    **kwargs: Unpack[CommonOptions],
) -> DataNode: ...
@overload
def jitter(images: Form, /, **kwargs: Unpack[JitterOptions]) -> Form: ...
@overload
def jitter(images: Sample, /, **kwargs: Unpack[JitterOptions]) -> Array: ...

@overload
def jpeg_compression_distortion(images: DataNode | Numbers, /, *, quality: Int | PerSample | None = 50, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode: ...
@overload
def jpeg_compression_distortion(images: Form, /, **kwargs: Unpack[JpegCompressionDistortionOptions]) -> Form: ...
@overload
def jpeg_compression_distortion(images: Sample, /, **kwargs: Unpack[JpegCompressionDistortionOptions]) -> Array: ...

@overload
def kaldi_fbank(
    audio: DataNode | Numbers,
    /,
    *,
    blackman_coeff: Float | None = 0.42,
    channel: Int | None = -1,
    dither: Float | None = 0.0,
    energy_floor: Float | None = 1.0,
    frame_length: Float | None = 25.0,
    frame_shift: Float | None = 10.0,
    high_freq: Float | None = 0.0,
    htk_compat: Bool | None = False,
    low_freq: Float | None = 20.0,
    min_duration: Float | None = 0.0,
    num_mel_bins: Int | None = 23,
    preemphasis_coefficient: Float | None = 0.97,
    raw_energy: Bool | None = True,
    remove_dc_offset: Bool | None = True,
    round_to_power_of_two: Bool | None = True,
    sample_frequency: Float | None = 16000.0,
    snip_edges: Bool | None = True,
    subtract_mean: Bool | None = False,
    use_energy: Bool | None = False,
    use_log_fbank: Bool | None = True,
    use_power: Bool | None = True,
    vtln_high: Float | None = -500.0,
    vtln_low: Float | None = 100.0,
    vtln_warp: Float | None = 1.0,
    window_type: Literal["povey", "hamming", "hanning", "rectangular", "blackman"] | None = "povey",
    seed: Int | None = -1,
    **kwargs: Unpack[CommonOptions],
) -> DataNode: ...
@overload
def kaldi_fbank(audio: Form, /, **kwargs: Unpack[KaldiFbankOptions]) -> Form: ...
@overload
def kaldi_fbank(audio: Sample, /, **kwargs: Unpack[KaldiFbankOptions]) -> Array: ...

@overload
def laplacian(
    data: DataNode | Numbers,
    /,
    *,
    window_size: Ints | PerSample | None = (3,),
    smoothing_size: Ints | PerSample | None = None,
    scale: Floats | PerSample | None = None,
    normalized_kernel: Bool | None = False,
    dtype: DataType | None = None,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def laplacian(data: Form, /, **kwargs: Unpack[LaplacianOptions]) -> Form: ...
@overload
def laplacian(data: Sample, /, **kwargs: Unpack[LaplacianOptions]) -> Array: ...

@overload
def lookup_table(
    data: DataNode | Numbers,
    /,
    *,
    keys: Ints | None = (),
    values: Floats | None = (),
    default_value: Float | None = 0.0,
    dtype: DataType | None = DALIDataType.FLOAT,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def lookup_table(data: Form, /, **kwargs: Unpack[LookupTableOptions]) -> Form: ...
@overload
def lookup_table(data: Sample, /, **kwargs: Unpack[LookupTableOptions]) -> Array: ...

@overload
def mel_filter_bank(
    spectra: DataNode | Numbers,
    /,
    *,
    nfilter: Int | None = 128,
    sample_rate: Float | None = 44100.0,
    freq_low: Float | None = 0.0,
    freq_high: Float | None = 0.0,
    mel_formula: Literal["slaney", "htk"] | None = "slaney",
    normalize: Bool | None = True,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def mel_filter_bank(spectra: Form, /, **kwargs: Unpack[MelFilterBankOptions]) -> Form: ...
@overload
def mel_filter_bank(spectra: Sample, /, **kwargs: Unpack[MelFilterBankOptions]) -> Array: ...

@overload
def mfcc(
    spectra: DataNode | Numbers,
    /,
    *,
    n_mfcc: Int | None = 20,
    dct_type: Literal[1, 2, 3, 4] | None = 2,
    normalize: Bool | None = False,
    lifter: Float | None = 0.0,
    axis: Int | None = 0,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def mfcc(spectra: Form, /, **kwargs: Unpack[MFCCOptions]) -> Form: ...
@overload
def mfcc(spectra: Sample, /, **kwargs: Unpack[MFCCOptions]) -> Array: ...

@overload
def mixup(
    data: DataNode,
    labels: Input,
    /,
    *,
    alpha: Float | None = 1.0,
    num_classes: Int | None = None,
    label_smoothing: Float | None = 0.0,
    prob: Float | None = 1.0,
    cutmix_alpha: Float | None = None,
    switch_prob: Float | None = None,
    seed: Int | None = -1,
    **kwargs: Unpack[CommonOptions],
) -> list[DataNode]: ...
@overload
def mixup(data: Form, labels: Input, /, **kwargs: Unpack[MixupOptions]) -> list[Form]: ...
@overload
def mixup(data: Sample | float, labels: Sample | Numbers, /, **kwargs: Unpack[MixupOptions]) -> list[Array]: ...
@overload
def mixup(data: Input, labels: Input, /, **kwargs: Unpack[MixupOptions]) -> list[DataNode]: ...

@overload
def multi_paste(
    *images: DataNode,
    in_ids: Ints | PerSample | None = None,
    in_anchors: Ints | PerSample | None = None,
    in_anchors_rel: Floats | PerSample | None = None,
    out_anchors: Ints | PerSample | None = None,
    out_anchors_rel: Floats | PerSample | None = None,
    shapes: Ints | PerSample | None = None,
    shapes_rel: Floats | PerSample | None = None,
    output_size: Ints | PerSample | None = None,
    dtype: DataType | None = None,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def multi_paste(first: Form, /, *images: Input, **kwargs: Unpack[MultiPasteOptions]) -> Form: ...
@overload
def multi_paste(first: Sample | float, /, *images: Sample | Numbers, **kwargs: Unpack[MultiPasteOptions]) -> Array: ...
@overload
def multi_paste(first: Input, /, *images: Input, **kwargs: Unpack[MultiPasteOptions]) -> DataNode: ...

@overload
def nonsilent_region(
    audio: DataNode | Numbers,
    /,
    *,
    cutoff_db: Float | None = -60.0,
    window_length: Int | None = 2048,
    reference_power: Float | None = None,
    reset_interval: object = ...,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> list[DataNode]: ...
@overload
def nonsilent_region(audio: Form, /, **kwargs: Unpack[NonsilentRegionOptions]) -> list[Form]: ...
@overload
def nonsilent_region(audio: Sample, /, **kwargs: Unpack[NonsilentRegionOptions]) -> list[Array]: ...

@overload
def normalize(
    data: DataNode | Numbers,
    /,
    *,
    axes: Ints | None = None,
    axis_names: str | None = None,
    mean: Float | PerSample | None = None,
    stddev: Float | PerSample | None = None,
    batch: Bool | None = False,
    ddof: Int | None = 0,
    epsilon: Float | None = 0.0,
    scale: Float | None = 1.0,
    shift: Float | None = 0.0,
    dtype: DataType | None = DALIDataType.FLOAT,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def normalize(data: Form, /, **kwargs: Unpack[NormalizeOptions]) -> Form: ...
@overload
def normalize(data: Sample, /, **kwargs: Unpack[NormalizeOptions]) -> Array: ...

@overload
def one_hot(
    labels: DataNode | Numbers,
    /,
    *,
    num_classes: Int,
    axis: Int | None = None,
    axis_name: str | None = '',
    on_value: Float | None = 1.0,
    off_value: Float | None = 0.0,
    dtype: DataType | None = DALIDataType.FLOAT,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def one_hot(labels: Form, /, **kwargs: Unpack[OneHotOptions]) -> Form: ...
@overload
def one_hot(labels: Sample, /, **kwargs: Unpack[OneHotOptions]) -> Array: ...

def ones(
    *,
    shape: Ints | PerSample | None = (),
    dtype: DataType | None = DALIDataType.INT32,
    layout: str | None = '',
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...

@overload
def ones_like(data: DataNode | Numbers, /, *, dtype: DataType | None = None, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode: ...
@overload
def ones_like(data: Form, /, **kwargs: Unpack[OnesLikeOptions]) -> Form: ...
@overload
def ones_like(data: Sample, /, **kwargs: Unpack[OnesLikeOptions]) -> Array: ...

@overload
def pad(
    data: DataNode | Numbers,
    /,
    *,
    fill_value: Float | PerSample | None = 0.0,
    axes: Ints | PerSample | None = None,
    axis_names: str | None = None,
    shape: Ints | PerSample | None = None,
    align: Ints | PerSample | None = None,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def pad(data: Form, /, **kwargs: Unpack[PadOptions]) -> Form: ...
@overload
def pad(data: Sample, /, **kwargs: Unpack[PadOptions]) -> Array: ...

@overload
def paste(
    images: DataNode | Numbers,
    /,
    *,
    ratio: Float | PerSample,
    fill_value: Ints,
    paste_x: Float | PerSample | None = 0.5,
    paste_y: Float | PerSample | None = 0.5,
    min_canvas_size: Float | PerSample | None = 0.0,
    n_channels: Int | None = None,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def paste(images: Form, /, **kwargs: Unpack[PasteOptions]) -> Form: ...
@overload
def paste(images: Sample, /, **kwargs: Unpack[PasteOptions]) -> Array: ...

@overload
def peek_image_shape(
    encoded: DataNode | Numbers,
    /,
    *,
    image_type: DALIImageType | None = DALIImageType.RGB,
    dtype: DataType | None = DALIDataType.INT64,
    adjust_orientation: Bool | None = True,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def peek_image_shape(encoded: Form, /, **kwargs: Unpack[PeekImageShapeOptions]) -> Form: ...
@overload
def peek_image_shape(encoded: Sample, /, **kwargs: Unpack[PeekImageShapeOptions]) -> Array: ...

@overload
def per_frame(data: DataNode | Numbers, /, *, replace: Bool | None = False, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode: ...
@overload
def per_frame(data: Form, /, **kwargs: Unpack[PerFrameOptions]) -> Form: ...
@overload
def per_frame(data: Sample, /, **kwargs: Unpack[PerFrameOptions]) -> Array: ...

@overload
def permute_batch(data: DataNode | Numbers, /, *, indices: Ints | PerSample, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode: ...
@overload
def permute_batch(data: Form, /, **kwargs: Unpack[PermuteBatchOptions]) -> Form: ...
@overload
def permute_batch(data: Sample, /, **kwargs: Unpack[PermuteBatchOptions]) -> Array: ...

@overload
def power_spectrum(
    data: DataNode | Numbers,
    /,
    *,
    axis: Int | None = -1,
    nfft: Int | None = None,
    power: Literal[1, 2] | None = 2,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def power_spectrum(data: Form, /, **kwargs: Unpack[PowerSpectrumOptions]) -> Form: ...
@overload
def power_spectrum(data: Sample, /, **kwargs: Unpack[PowerSpectrumOptions]) -> Array: ...

@overload
def preemphasis_filter(
    audio: DataNode | Numbers,
    /,
    *,
    preemph_coeff: Float | PerSample | None = 0.97,
    border: Literal["clamp", "zero", "reflect"] | None = "clamp",
    dtype: DataType | None = DALIDataType.FLOAT,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def preemphasis_filter(audio: Form, /, **kwargs: Unpack[PreemphasisFilterOptions]) -> Form: ...
@overload
def preemphasis_filter(audio: Sample, /, **kwargs: Unpack[PreemphasisFilterOptions]) -> Array: ...

@overload
def python_function(
    *inputs: DataNode,
    function: Callable[..., Any],
    num_outputs: Literal[1] | None = 1,
    batch_processing: Bool | None = False,
    output_layouts: str | Sequence[str] | None = (),
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def python_function(*inputs: DataNode, num_outputs: Int, **kwargs: Unpack[PythonFunctionOptions]) -> list[DataNode]: ...
@overload
def python_function(first: Form, /, *inputs: Input, num_outputs: Literal[1] | None = 1, **kwargs: Unpack[PythonFunctionOptions]) -> Form: ...
@overload
def python_function(first: Form, /, *inputs: Input, num_outputs: Int, **kwargs: Unpack[PythonFunctionOptions]) -> list[Form]: ...
@overload
def python_function(first: Sample | float, /, *inputs: Sample | Numbers, num_outputs: Literal[1] | None = 1, **kwargs: Unpack[PythonFunctionOptions]) -> Array: ...
@overload
def python_function(first: Sample | float, /, *inputs: Sample | Numbers, num_outputs: Int, **kwargs: Unpack[PythonFunctionOptions]) -> list[Array]: ...
@overload
def python_function(first: Input, /, *inputs: Input, num_outputs: Literal[1] | None = 1, **kwargs: Unpack[PythonFunctionOptions]) -> DataNode: ...
@overload
def python_function(first: Input, /, *inputs: Input, num_outputs: Int, **kwargs: Unpack[PythonFunctionOptions]) -> list[DataNode]: ...

@overload
def random_bbox_crop(
    boxes: DataNode | Numbers,
    labels: Input | None = None,
    /,
    *,
    thresholds: Floats | None = (0.0,),
    threshold_type: Literal["iou", "overlap"] | None = "iou",
    all_boxes_above_threshold: Bool | None = True,
    allow_no_crop: Bool | None = True,
    scaling: Floats | None = None,
    aspect_ratio: Floats | None = None,
    crop_shape: Ints | PerSample | None = None,
    input_shape: Ints | PerSample | None = None,
    shape_layout: str | None = '',
    bbox_layout: str | None = None,
    ltrb: Bool | None = None,
    bbox_prune_threshold: Float | None = None,
    num_attempts: Int | None = 1,
    total_num_attempts: Int | None = -1,
    quiet: Bool | None = False,
    output_bbox_indices: Bool | None = False,
    seed: Int | None = -1,
    **kwargs: Unpack[CommonOptions],
) -> list[DataNode]: ...
@overload
def random_bbox_crop(boxes: Form, labels: Input | None = None, /, **kwargs: Unpack[RandomBBoxCropOptions]) -> list[Form]: ...
@overload
def random_bbox_crop(boxes: Sample, labels: Sample | Numbers | None = None, /, **kwargs: Unpack[RandomBBoxCropOptions]) -> list[Array]: ...

@overload
def random_crop_generator(
    shapes: DataNode | Numbers,
    /,
    *,
    seed: Int | None = -1,
    random_area: Floats | None = (0.08, 1.0),
    random_aspect_ratio: Floats | None = (0.75, 1.3333333333333333),
    num_attempts: Int | None = 10,
    **kwargs: Unpack[CommonOptions],
) -> list[DataNode]: ...
@overload
def random_crop_generator(shapes: Form, /, **kwargs: Unpack[RandomCropGeneratorOptions]) -> list[Form]: ...
@overload
def random_crop_generator(shapes: Sample, /, **kwargs: Unpack[RandomCropGeneratorOptions]) -> list[Array]: ...

@overload
def random_iou_crop(
    boxes: DataNode,
    size: Input,
    /,
    *,
    thresholds: Floats | None = (0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0),
    scaling: Floats | None = (0.3, 1.0),
    aspect_ratio: Floats | None = (0.5, 2.0),
    num_attempts: Int | None = 40,
    seed: Int | None = -1,
    **kwargs: Unpack[CommonOptions],
) -> list[DataNode]: ...
@overload
def random_iou_crop(boxes: Form, size: Input, /, **kwargs: Unpack[RandomIouCropOptions]) -> list[Form]: ...
@overload
def random_iou_crop(boxes: Sample | float, size: Sample | Numbers, /, **kwargs: Unpack[RandomIouCropOptions]) -> list[Array]: ...
@overload
def random_iou_crop(boxes: Input, size: Input, /, **kwargs: Unpack[RandomIouCropOptions]) -> list[DataNode]: ...

@overload
def random_resized_crop(
    images: DataNode | Numbers,
    /,
    *,
    size: Ints,
    seed: Int | None = -1,
    random_area: Floats | None = (0.08, 1.0),
    random_aspect_ratio: Floats | None = (0.75, 1.3333333333333333),
    num_attempts: Int | None = 10,
    interp_type: DALIInterpType | PerSample | None = DALIInterpType.INTERP_LINEAR,
    min_filter: DALIInterpType | PerSample | None = None,
    mag_filter: DALIInterpType | PerSample | None = None,
    antialias: Bool | None = True,
    dtype: DataType | None = None,
    pillow_filter: Int | PerSample | None = None,
    torch_filter: Literal["nearest", 'nearest-exact', "bilinear", "bicubic", "lanczos"] | None = None,
    minibatch_size: object = ...,
    temp_buffer_hint: object = ...,
    **kwargs: Unpack[CommonOptions],
) -> DataNode: ...
@overload
def random_resized_crop(images: Form, /, **kwargs: Unpack[RandomResizedCropOptions]) -> Form: ...
@overload
def random_resized_crop(images: Sample, /, **kwargs: Unpack[RandomResizedCropOptions]) -> Array: ...

@overload
def reinterpret(
    data: DataNode | Numbers,
    new_shape: Input | None = None,
    /,
    *,
    dtype: DataType | None = None,
    shape: Ints | PerSample | None = None,
    rel_shape: Floats | PerSample | None = None,
    src_dims: Ints | PerSample | None = None,
    layout: str | None = None,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def reinterpret(data: Form, new_shape: Input | None = None, /, **kwargs: Unpack[ReinterpretOptions]) -> Form: ...
@overload
def reinterpret(data: Sample, new_shape: Sample | Numbers | None = None, /, **kwargs: Unpack[ReinterpretOptions]) -> Array: ...

@overload
def reshape(
    data: DataNode | Numbers,
    new_shape: Input | None = None,
    /,
    *,
    shape: Ints | PerSample | None = None,
    rel_shape: Floats | PerSample | None = None,
    src_dims: Ints | PerSample | None = None,
    layout: str | None = None,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def reshape(data: Form, new_shape: Input | None = None, /, **kwargs: Unpack[ReshapeOptions]) -> Form: ...
@overload
def reshape(data: Sample, new_shape: Sample | Numbers | None = None, /, **kwargs: Unpack[ReshapeOptions]) -> Array: ...

@overload
def resize(
    images: DataNode | Numbers,
    /,
    *,
    save_attrs: Literal[False] | None = False,
    size: Floats | PerSample | None = None,
    resize_x: Float | PerSample | None = None,
    resize_y: Float | PerSample | None = None,
    resize_z: Float | PerSample | None = None,
    resize_shorter: Float | PerSample | None = None,
    resize_longer: Float | PerSample | None = None,
    mode: Literal["default", "stretch", "not_larger", "not_smaller"] | None = None,
    max_size: Floats | None = None,
    roi_start: Floats | PerSample | None = None,
    roi_end: Floats | PerSample | None = None,
    roi_relative: Bool | None = False,
    subpixel_scale: Bool | None = True,
    interp_type: DALIInterpType | PerSample | None = DALIInterpType.INTERP_LINEAR,
    min_filter: DALIInterpType | PerSample | None = None,
    mag_filter: DALIInterpType | PerSample | None = None,
    antialias: Bool | None = True,
    dtype: DataType | None = None,
    pillow_filter: Int | PerSample | None = None,
    torch_filter: Literal["nearest", 'nearest-exact', "bilinear", "bicubic", "lanczos"] | None = None,
    image_type: object = ...,
    minibatch_size: object = ...,
    temp_buffer_hint: object = ...,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def resize(images: DataNode | Numbers, /, *, save_attrs: Bool, **kwargs: Unpack[ResizeOptions]) -> list[DataNode]: ...
@overload
def resize(images: Form, /, *, save_attrs: Literal[False] | None = False, **kwargs: Unpack[ResizeOptions]) -> Form: ...
@overload
def resize(images: Form, /, *, save_attrs: Bool, **kwargs: Unpack[ResizeOptions]) -> list[Form]: ...
@overload
def resize(images: Sample, /, *, save_attrs: Literal[False] | None = False, **kwargs: Unpack[ResizeOptions]) -> Array: ...
@overload
def resize(images: Sample, /, *, save_attrs: Bool, **kwargs: Unpack[ResizeOptions]) -> list[Array]: ...

@overload
def resize_crop_mirror(
    images: DataNode | Numbers,
    /,
    *,
    mirror: Int | PerSample | None = 0,
    size: Floats | PerSample | None = None,
    resize_x: Float | PerSample | None = None,
    resize_y: Float | PerSample | None = None,
    resize_z: Float | PerSample | None = None,
    resize_shorter: Float | PerSample | None = None,
    resize_longer: Float | PerSample | None = None,
    mode: Literal["default", "stretch", "not_larger", "not_smaller"] | None = None,
    max_size: Floats | None = None,
    roi_start: Floats | PerSample | None = None,
    roi_end: Floats | PerSample | None = None,
    roi_relative: Bool | None = False,
    subpixel_scale: Bool | None = True,
    crop: Floats | PerSample | None = None,
    crop_d: Float | PerSample | None = None,
    crop_h: Float | PerSample | None = None,
    crop_w: Float | PerSample | None = None,
    crop_pos_z: Float | PerSample | None = 0.5,
    crop_pos_y: Float | PerSample | None = 0.5,
    crop_pos_x: Float | PerSample | None = 0.5,
    rounding: Literal["round", "truncate"] | None = "round",
    interp_type: DALIInterpType | PerSample | None = DALIInterpType.INTERP_LINEAR,
    min_filter: DALIInterpType | PerSample | None = None,
    mag_filter: DALIInterpType | PerSample | None = None,
    antialias: Bool | None = True,
    dtype: DataType | None = None,
    pillow_filter: Int | PerSample | None = None,
    torch_filter: Literal["nearest", 'nearest-exact', "bilinear", "bicubic", "lanczos"] | None = None,
    minibatch_size: object = ...,
    temp_buffer_hint: object = ...,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def resize_crop_mirror(images: Form, /, **kwargs: Unpack[ResizeCropMirrorOptions]) -> Form: ...
@overload
def resize_crop_mirror(images: Sample, /, **kwargs: Unpack[ResizeCropMirrorOptions]) -> Array: ...

@overload
def roi_random_crop(
    data: DataNode | Numbers | None = None,
    /,
    *,
    crop_shape: Ints | PerSample,
    roi_start: Ints | PerSample,
    roi_end: Ints | PerSample | None = None,
    roi_shape: Ints | PerSample | None = None,
    in_shape: Ints | PerSample | None = None,
    seed: Int | None = -1,
    **kwargs: Unpack[CommonOptions],
) -> DataNode: ...
@overload
def roi_random_crop(data: Form, /, **kwargs: Unpack[ROIRandomCropOptions]) -> Form: ...
@overload
def roi_random_crop(data: Sample, /, **kwargs: Unpack[ROIRandomCropOptions]) -> Array: ...

@overload
def rotate(
    images: DataNode | Numbers,
    /,
    *,
    angle: Float | PerSample,
    axis: Floats | PerSample | None = None,
    keep_size: Bool | None = False,
    size: Floats | PerSample | None = None,
    fill_value: Float | None = None,
    interp_type: DALIInterpType | None = DALIInterpType.INTERP_LINEAR,
    dtype: DataType | None = None,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def rotate(images: Form, /, **kwargs: Unpack[RotateOptions]) -> Form: ...
@overload
def rotate(images: Sample, /, **kwargs: Unpack[RotateOptions]) -> Array: ...

@overload
def saturation(
    images: DataNode | Numbers,
    /,
    *,
    saturation: Float | PerSample | None = 1.0,
    dtype: DataType | None = None,
    image_type: object = ...,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def saturation(images: Form, /, **kwargs: Unpack[SaturationOptions]) -> Form: ...
@overload
def saturation(images: Sample, /, **kwargs: Unpack[SaturationOptions]) -> Array: ...

@overload
def sequence_rearrange(data: DataNode | Numbers, /, *, new_order: Ints | PerSample, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode: ...
@overload
def sequence_rearrange(data: Form, /, **kwargs: Unpack[SequenceRearrangeOptions]) -> Form: ...
@overload
def sequence_rearrange(data: Sample, /, **kwargs: Unpack[SequenceRearrangeOptions]) -> Array: ...

@overload
def shapes(data: DataNode | Numbers, /, *, dtype: DataType | None = DALIDataType.INT64, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode: ...
@overload
def shapes(data: Form, /, **kwargs: Unpack[ShapesOptions]) -> Form: ...
@overload
def shapes(data: Sample, /, **kwargs: Unpack[ShapesOptions]) -> Array: ...

@overload
def slice(
    data: DataNode | Numbers,
    anchor: Input | None = None,
    extent: Input | None = None,
    /,
    *,
    out_of_bounds_policy: Literal["error", "pad", "constant", "trim_to_shape", "edge", "clamp", "reflect", "reflect_1001", "reflect_101", "wrap"] | None = "error",
    fill_values: Floats | None = (0.0,),
    dtype: DataType | None = None,
    start: Ints | PerSample | None = None,
    rel_start: Floats | PerSample | None = None,
    end: Ints | PerSample | None = None,
    rel_end: Floats | PerSample | None = None,
    shape: Ints | PerSample | None = None,
    rel_shape: Floats | PerSample | None = None,
    axes: Ints | PerSample | None = None,
    axis_names: str | None = None,
    normalized_anchor: Bool | None = True,
    normalized_shape: Bool | None = True,
    image_type: object = ...,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def slice(data: Form, anchor: Input | None = None, extent: Input | None = None, /, **kwargs: Unpack[SliceOptions]) -> Form: ...
@overload
def slice(data: Sample, anchor: Sample | Numbers | None = None, extent: Sample | Numbers | None = None, /, **kwargs: Unpack[SliceOptions]) -> Array: ...

@overload
def spectrogram(
    audio: DataNode | Numbers,
    /,
    *,
    window_length: Int | None = 512,
    window_step: Int | None = 256,
    nfft: Int | None = None,
    window_fn: Floats | None = None,
    power: Literal[1, 2] | None = 2,
    center_windows: Bool | None = True,
    reflect_padding: Bool | None = True,
    layout: Literal["ft", "tf"] | None = "ft",
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def spectrogram(audio: Form, /, **kwargs: Unpack[SpectrogramOptions]) -> Form: ...
@overload
def spectrogram(audio: Sample, /, **kwargs: Unpack[SpectrogramOptions]) -> Array: ...

@overload
def sphere(
    images: DataNode | Numbers,
    /,
    *,
    mask: Int | PerSample | None = 1,
    fill_value: Float | None = 0.0,
    interp_type: DALIInterpType | None = DALIInterpType.INTERP_NN,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def sphere(images: Form, /, **kwargs: Unpack[SphereOptions]) -> Form: ...
@overload
def sphere(images: Sample, /, **kwargs: Unpack[SphereOptions]) -> Array: ...

@overload
def squeeze(
    data: DataNode | Numbers,
    /,
    *,
    axes: Ints | PerSample | None = None,
    axis_names: str | None = None,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def squeeze(data: Form, /, **kwargs: Unpack[SqueezeOptions]) -> Form: ...
@overload
def squeeze(data: Sample, /, **kwargs: Unpack[SqueezeOptions]) -> Array: ...

@overload
def ssd_random_crop(
    images: DataNode,
    boxes: Input,
    labels: Input,
    /,
    *,
    num_attempts: Int | None = 1,
    seed: Int | None = -1,
    **kwargs: Unpack[CommonOptions],
) -> list[DataNode]: ...
@overload
def ssd_random_crop(images: Form, boxes: Input, labels: Input, /, **kwargs: Unpack[SSDRandomCropOptions]) -> list[Form]: ...
@overload
def ssd_random_crop(images: Sample | float, boxes: Sample | Numbers, labels: Sample | Numbers, /, **kwargs: Unpack[SSDRandomCropOptions]) -> list[Array]: ...
@overload
def ssd_random_crop(images: Input, boxes: Input, labels: Input, /, **kwargs: Unpack[SSDRandomCropOptions]) -> list[DataNode]: ...

@overload
def stack(
    *inputs: DataNode,
    axis: Int | None = 0,
    axis_name: str | None = None,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def stack(first: Form, /, *inputs: Input, **kwargs: Unpack[StackOptions]) -> Form: ...
@overload
def stack(first: Sample | float, /, *inputs: Sample | Numbers, **kwargs: Unpack[StackOptions]) -> Array: ...
@overload
def stack(first: Input, /, *inputs: Input, **kwargs: Unpack[StackOptions]) -> DataNode: ...

@overload
def tensor_resize(
    data: DataNode | Numbers,
    /,
    *,
    sizes: Floats | PerSample | None = None,
    scales: Floats | PerSample | None = None,
    axes: Ints | None = None,
    axis_names: str | None = None,
    size_rounding: Literal["round", "truncate", "ceil"] | None = "round",
    alignment: Floats | PerSample | None = (0.5,),
    mode: Literal["default", "stretch", "not_larger", "not_smaller"] | None = "default",
    max_size: Floats | None = None,
    roi_start: Floats | PerSample | None = None,
    roi_end: Floats | PerSample | None = None,
    roi_relative: Bool | None = False,
    subpixel_scale: Bool | None = True,
    interp_type: DALIInterpType | PerSample | None = DALIInterpType.INTERP_LINEAR,
    min_filter: DALIInterpType | PerSample | None = None,
    mag_filter: DALIInterpType | PerSample | None = None,
    antialias: Bool | None = True,
    dtype: DataType | None = None,
    pillow_filter: Int | PerSample | None = None,
    torch_filter: Literal["nearest", 'nearest-exact', "bilinear", "bicubic", "lanczos"] | None = None,
    minibatch_size: object = ...,
    temp_buffer_hint: object = ...,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def tensor_resize(data: Form, /, **kwargs: Unpack[TensorResizeOptions]) -> Form: ...
@overload
def tensor_resize(data: Sample, /, **kwargs: Unpack[TensorResizeOptions]) -> Array: ...

@overload
def to_decibels(
    magnitudes: DataNode | Numbers,
    /,
    *,
    multiplier: Float | None = 10.0,
    reference: Float | None = None,
    cutoff_db: Float | None = -200.0,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def to_decibels(magnitudes: Form, /, **kwargs: Unpack[ToDecibelsOptions]) -> Form: ...
@overload
def to_decibels(magnitudes: Sample, /, **kwargs: Unpack[ToDecibelsOptions]) -> Array: ...

@overload
def transpose(
    data: DataNode | Numbers,
    /,
    *,
    perm: Ints | None = None,
    output_layout: str | None = None,
    transpose_layout: Bool | None = True,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def transpose(data: Form, /, **kwargs: Unpack[TransposeOptions]) -> Form: ...
@overload
def transpose(data: Sample, /, **kwargs: Unpack[TransposeOptions]) -> Array: ...

@overload
def warp_affine(
    images: DataNode | Numbers,
    matrices: Input | None = None,
    /,
    *,
    matrix: Floats | PerSample | None = None,
    inverse_map: Bool | None = True,
    size: Floats | PerSample | None = None,
    fill_value: Float | None = None,
    interp_type: DALIInterpType | None = DALIInterpType.INTERP_LINEAR,
    dtype: DataType | None = None,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def warp_affine(images: Form, matrices: Input | None = None, /, **kwargs: Unpack[WarpAffineOptions]) -> Form: ...
@overload
def warp_affine(images: Sample, matrices: Sample | Numbers | None = None, /, **kwargs: Unpack[WarpAffineOptions]) -> Array: ...

@overload
def water(
    images: DataNode | Numbers,
    /,
    *,
    ampl_x: Float | None = 10.0,
    ampl_y: Float | None = 10.0,
    freq_x: Float | None = 0.04908738521234052,
    freq_y: Float | None = 0.04908738521234052,
    phase_x: Float | None = 0.0,
    phase_y: Float | None = 0.0,
    mask: Int | PerSample | None = 1,
    fill_value: Float | None = 0.0,
    interp_type: DALIInterpType | None = DALIInterpType.INTERP_NN,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def water(images: Form, /, **kwargs: Unpack[WaterOptions]) -> Form: ...
@overload
def water(images: Sample, /, **kwargs: Unpack[WaterOptions]) -> Array: ...

def zeros(
    *,
    shape: Ints | PerSample | None = (),
    dtype: DataType | None = DALIDataType.INT32,
    layout: str | None = '',
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...

@overload
def zeros_like(data: DataNode | Numbers, /, *, dtype: DataType | None = None, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode: ...
@overload
def zeros_like(data: Form, /, **kwargs: Unpack[ZerosLikeOptions]) -> Form: ...
@overload
def zeros_like(data: Sample, /, **kwargs: Unpack[ZerosLikeOptions]) -> Array: ...

audio_decoder = dalilite.fn.decoders.audio
coin_flip = dalilite.fn.random.coin_flip
fast_resize_crop_mirror = dalilite.fn.resize_crop_mirror
normal_distribution = dalilite.fn.random.normal
transform_translation = dalilite.fn.transforms.translation
uniform = dalilite.fn.random.uniform
video_reader_resize = dalilite.fn.readers.video_resize
image_decoder = dalilite.fn.decoders.image
image_decoder_crop = dalilite.fn.decoders.image_crop
image_decoder_random_crop = dalilite.fn.decoders.image_random_crop
image_decoder_slice = dalilite.fn.decoders.image_slice
coco_reader = dalilite.fn.readers.coco
file_reader = dalilite.fn.readers.file
nemo_asr_reader = dalilite.fn.readers.nemo_asr
numpy_reader = dalilite.fn.readers.numpy
sequence_reader = dalilite.fn.readers.sequence
tfrecord_reader = dalilite.fn.readers.tfrecord
video_reader = dalilite.fn.readers.video
caffe_reader = dalilite.fn.readers.caffe
caffe2_reader = dalilite.fn.readers.caffe2
mxnet_reader = dalilite.fn.readers.mxnet
