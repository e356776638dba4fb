# Written by `make stubs` from the declarations. Do not edit.
# fmt: off
# ruff: noqa
# mypy: disable-error-code="overload-overlap, overload-cannot-match"
# pyright: reportOverlappingOverload=false

from typing import Literal, Unpack, overload
from dalilite._stubs.aliases import Array, Bool, CommonOptions, CommonOptionsAndSeed, DataType, Float, Floats, Form, Input, Int, Ints, Numbers, PerSample, Sample
from dalilite.data_node import DataNode
from dalilite.types import DALIDataType, DALIImageType
from dalilite._stubs.options import DecodersAudioOptions, DecodersImageOptions, DecodersImageCropOptions, DecodersImageRandomCropOptions, DecodersImageSliceOptions, DecodersInflateOptions, DecodersMaskOptions, DecodersNumpyOptions, DecodersVideoOptions, DecodersVideoRandomClipOptions

@overload
def audio(
    encoded: DataNode | Numbers,
    /,
    *,
    downmix: Bool | None = False,
    sample_rate: Float | PerSample | None = 0.0,
    quality: Float | None = 50.0,
    dtype: DataType | None = DALIDataType.FLOAT,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> list[DataNode]: ...
@overload
def audio(encoded: Form, /, **kwargs: Unpack[DecodersAudioOptions]) -> list[Form]: ...
@overload
def audio(encoded: Sample, /, **kwargs: Unpack[DecodersAudioOptions]) -> list[Array]: ...

@overload
def image(
    encoded: DataNode | Numbers,
    /,
    *,
    output_type: DALIImageType | None = DALIImageType.RGB,
    dtype: DataType | None = DALIDataType.UINT8,
    adjust_orientation: Bool | None = True,
    as_pillow: Bool | None = False,
    draft_shorter: Int | None = None,
    draft_longer: Int | None = None,
    affine: object = ...,
    cache_batch_copy: object = ...,
    cache_debug: object = ...,
    cache_size: object = ...,
    cache_threshold: object = ...,
    cache_type: object = ...,
    device_memory_padding: object = ...,
    device_memory_padding_jpeg2k: object = ...,
    host_memory_padding: object = ...,
    host_memory_padding_jpeg2k: object = ...,
    hw_decoder_load: object = ...,
    hybrid_huffman_threshold: object = ...,
    jpeg_fancy_upsampling: object = ...,
    memory_stats: object = ...,
    preallocate_height_hint: object = ...,
    preallocate_width_hint: object = ...,
    split_stages: object = ...,
    use_chunk_allocator: object = ...,
    use_fast_idct: object = ...,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def image(encoded: Form, /, **kwargs: Unpack[DecodersImageOptions]) -> Form: ...
@overload
def image(encoded: Sample, /, **kwargs: Unpack[DecodersImageOptions]) -> Array: ...

@overload
def image_crop(
    encoded: DataNode | Numbers,
    /,
    *,
    crop: Floats | PerSample | None = None,
    crop_d: Float | PerSample | None = None,
    crop_h: Float | PerSample | None = None,
    crop_w: Float | PerSample | None = None,
    crop_pos_z: Float | PerSample | None = 0.5,
    crop_pos_y: Float | PerSample | None = 0.5,
    crop_pos_x: Float | PerSample | None = 0.5,
    rounding: Literal["round", "truncate"] | None = "round",
    output_type: DALIImageType | None = DALIImageType.RGB,
    dtype: DataType | None = DALIDataType.UINT8,
    adjust_orientation: Bool | None = True,
    as_pillow: Bool | None = False,
    draft_shorter: Int | None = None,
    draft_longer: Int | None = None,
    affine: object = ...,
    cache_batch_copy: object = ...,
    cache_debug: object = ...,
    cache_size: object = ...,
    cache_threshold: object = ...,
    cache_type: object = ...,
    device_memory_padding: object = ...,
    device_memory_padding_jpeg2k: object = ...,
    host_memory_padding: object = ...,
    host_memory_padding_jpeg2k: object = ...,
    hw_decoder_load: object = ...,
    hybrid_huffman_threshold: object = ...,
    jpeg_fancy_upsampling: object = ...,
    memory_stats: object = ...,
    preallocate_height_hint: object = ...,
    preallocate_width_hint: object = ...,
    split_stages: object = ...,
    use_chunk_allocator: object = ...,
    use_fast_idct: object = ...,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def image_crop(encoded: Form, /, **kwargs: Unpack[DecodersImageCropOptions]) -> Form: ...
@overload
def image_crop(encoded: Sample, /, **kwargs: Unpack[DecodersImageCropOptions]) -> Array: ...

@overload
def image_random_crop(
    encoded: DataNode | Numbers,
    /,
    *,
    seed: Int | None = -1,
    random_area: Floats | None = (0.08, 1.0),
    random_aspect_ratio: Floats | None = (0.75, 1.3333333333333333),
    num_attempts: Int | None = 10,
    output_type: DALIImageType | None = DALIImageType.RGB,
    dtype: DataType | None = DALIDataType.UINT8,
    adjust_orientation: Bool | None = True,
    as_pillow: Bool | None = False,
    draft_shorter: Int | None = None,
    draft_longer: Int | None = None,
    affine: object = ...,
    cache_batch_copy: object = ...,
    cache_debug: object = ...,
    cache_size: object = ...,
    cache_threshold: object = ...,
    cache_type: object = ...,
    device_memory_padding: object = ...,
    device_memory_padding_jpeg2k: object = ...,
    host_memory_padding: object = ...,
    host_memory_padding_jpeg2k: object = ...,
    hw_decoder_load: object = ...,
    hybrid_huffman_threshold: object = ...,
    jpeg_fancy_upsampling: object = ...,
    memory_stats: object = ...,
    preallocate_height_hint: object = ...,
    preallocate_width_hint: object = ...,
    split_stages: object = ...,
    use_chunk_allocator: object = ...,
    use_fast_idct: object = ...,
    **kwargs: Unpack[CommonOptions],
) -> DataNode: ...
@overload
def image_random_crop(encoded: Form, /, **kwargs: Unpack[DecodersImageRandomCropOptions]) -> Form: ...
@overload
def image_random_crop(encoded: Sample, /, **kwargs: Unpack[DecodersImageRandomCropOptions]) -> Array: ...

@overload
def image_slice(
    encoded: DataNode | Numbers,
    anchor: Input | None = None,
    extent: Input | None = None,
    /,
    *,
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
    output_type: DALIImageType | None = DALIImageType.RGB,
    dtype: DataType | None = DALIDataType.UINT8,
    adjust_orientation: Bool | None = True,
    as_pillow: Bool | None = False,
    draft_shorter: Int | None = None,
    draft_longer: Int | None = None,
    affine: object = ...,
    cache_batch_copy: object = ...,
    cache_debug: object = ...,
    cache_size: object = ...,
    cache_threshold: object = ...,
    cache_type: object = ...,
    device_memory_padding: object = ...,
    device_memory_padding_jpeg2k: object = ...,
    host_memory_padding: object = ...,
    host_memory_padding_jpeg2k: object = ...,
    hw_decoder_load: object = ...,
    hybrid_huffman_threshold: object = ...,
    jpeg_fancy_upsampling: object = ...,
    memory_stats: object = ...,
    preallocate_height_hint: object = ...,
    preallocate_width_hint: object = ...,
    split_stages: object = ...,
    use_chunk_allocator: object = ...,
    use_fast_idct: object = ...,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def image_slice(encoded: Form, anchor: Input | None = None, extent: Input | None = None, /, **kwargs: Unpack[DecodersImageSliceOptions]) -> Form: ...
@overload
def image_slice(encoded: Sample, anchor: Sample | Numbers | None = None, extent: Sample | Numbers | None = None, /, **kwargs: Unpack[DecodersImageSliceOptions]) -> Array: ...

@overload
def inflate(
    compressed: DataNode | Numbers,
    /,
    *,
    shape: Ints | PerSample,
    dtype: DataType | None = DALIDataType.UINT8,
    layout: str | None = '',
    chunk_offsets: Ints | PerSample | None = None,
    chunk_sizes: Ints | PerSample | None = None,
    sequence_axis_name: str | None = "F",
    algorithm: Literal["LZ4", "lz4"] | None = "LZ4",
    check_output_size: object = ...,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def inflate(compressed: Form, /, **kwargs: Unpack[DecodersInflateOptions]) -> Form: ...
@overload
def inflate(compressed: Sample, /, **kwargs: Unpack[DecodersInflateOptions]) -> Array: ...

@overload
def mask(
    encoded: DataNode | Numbers,
    /,
    *,
    dtype: DataType | None = None,
    adjust_orientation: Bool | None = True,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def mask(encoded: Form, /, **kwargs: Unpack[DecodersMaskOptions]) -> Form: ...
@overload
def mask(encoded: Sample, /, **kwargs: Unpack[DecodersMaskOptions]) -> Array: ...

@overload
def numpy(encoded: DataNode | Numbers, /, *, dtype: DataType | None = None, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode: ...
@overload
def numpy(encoded: Form, /, **kwargs: Unpack[DecodersNumpyOptions]) -> Form: ...
@overload
def numpy(encoded: Sample, /, **kwargs: Unpack[DecodersNumpyOptions]) -> Array: ...

@overload
def text(encoded: DataNode | Numbers, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> DataNode: ...
@overload
def text(encoded: Form, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> list[str]: ...
@overload
def text(encoded: Sample, /, **kwargs: Unpack[CommonOptionsAndSeed]) -> str: ...

@overload
def video(
    encoded: DataNode | Numbers,
    /,
    *,
    frames: Ints | PerSample | None = None,
    start_frame: Int | PerSample | None = None,
    end_frame: Int | PerSample | None = None,
    sequence_length: Int | PerSample | None = None,
    stride: Int | PerSample | None = None,
    pad_mode: Literal["none", "constant", "edge", "repeat", "reflect_1001", "symmetric", "reflect_101", "reflect"] | None = "constant",
    fill_value: Ints | None = (0,),
    affine: object = ...,
    build_index: object = ...,
    **kwargs: Unpack[CommonOptionsAndSeed],
) -> DataNode: ...
@overload
def video(encoded: Form, /, **kwargs: Unpack[DecodersVideoOptions]) -> Form: ...
@overload
def video(encoded: Sample, /, **kwargs: Unpack[DecodersVideoOptions]) -> Array: ...

@overload
def video_random_clip(
    encoded: DataNode | Numbers,
    /,
    *,
    sequence_length: Int | PerSample,
    stride: Int | PerSample | None = 1,
    pad_mode: Literal["none", "constant", "edge", "repeat", "reflect_1001", "symmetric", "reflect_101", "reflect"] | None = "none",
    seed: Int | None = -1,
    fill_value: Ints | None = (0,),
    affine: object = ...,
    build_index: object = ...,
    **kwargs: Unpack[CommonOptions],
) -> DataNode: ...
@overload
def video_random_clip(encoded: Form, /, **kwargs: Unpack[DecodersVideoRandomClipOptions]) -> Form: ...
@overload
def video_random_clip(encoded: Sample, /, **kwargs: Unpack[DecodersVideoRandomClipOptions]) -> Array: ...
