# Written by `make stubs` from the declarations. Do not edit.
# fmt: off
# ruff: noqa
# mypy: disable-error-code="overload-overlap, overload-cannot-match"
# pyright: reportOverlappingOverload=false

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal
from dalilite._stubs.aliases import Bool, CommonOptions, CommonOptionsAndSeed, DataType, Float, Floats, Int, Ints, Path, PerSample
from dalilite.tfrecord import Feature
from dalilite.types import DALIImageType, DALIInterpType

class AudioResampleOptions(CommonOptionsAndSeed, total=False):
    in_rate: Float | PerSample | None
    out_rate: Float | PerSample | None
    scale: Float | PerSample | None
    out_length: Int | PerSample | None
    quality: Float | None
    dtype: DataType | None

class BatchPermutationOptions(CommonOptions, total=False):
    allow_repetitions: Bool | None
    no_fixed_points: Bool | None
    seed: Int | None

class BbFlipOptions(CommonOptionsAndSeed, total=False):
    horizontal: Int | PerSample | None
    vertical: Int | PerSample | None
    ltrb: Bool | None

class BBoxPasteOptions(CommonOptionsAndSeed, total=False):
    ratio: Float | PerSample
    paste_x: Float | PerSample | None
    paste_y: Float | PerSample | None
    ltrb: Bool | None

class BBoxRotateOptions(CommonOptionsAndSeed, total=False):
    angle: Float | PerSample
    input_shape: Ints | PerSample
    shape_layout: str | None
    bbox_layout: Literal["xyXY", "xyWH"] | None
    bbox_normalized: Bool | None
    keep_size: Bool | None
    size: Floats | PerSample | None
    mode: Literal["expand", "fixed", "halfway"] | None
    remove_threshold: Float | None

class BoxEncoderOptions(CommonOptionsAndSeed, total=False):
    anchors: Floats
    criteria: Float | None
    offset: Bool | None
    scale: Float | None
    means: Floats | None
    stds: Floats | None

class BrightnessOptions(CommonOptionsAndSeed, total=False):
    brightness: Float | PerSample | None
    brightness_shift: Float | PerSample | None
    dtype: DataType | None

class BrightnessContrastOptions(CommonOptionsAndSeed, total=False):
    brightness: Float | PerSample | None
    brightness_shift: Float | PerSample | None
    contrast: Float | PerSample | None
    contrast_center: Float | PerSample | None
    dtype: DataType | None

class CastOptions(CommonOptionsAndSeed, total=False):
    dtype: DataType

class CatOptions(CommonOptionsAndSeed, total=False):
    axis: Int | None
    axis_name: str | None

class ClaheOptions(CommonOptionsAndSeed, total=False):
    tiles_x: Int
    tiles_y: Int
    clip_limit: Float
    luma_only: Bool | None
    bins: Literal[256] | None

class ColorSpaceConversionOptions(CommonOptionsAndSeed, total=False):
    image_type: DALIImageType
    output_type: DALIImageType

class ColorTwistOptions(CommonOptionsAndSeed, total=False):
    hue: Float | PerSample | None
    saturation: Float | PerSample | None
    brightness: Float | PerSample | None
    contrast: Float | PerSample | None
    dtype: DataType | None
    image_type: object

class ConstantOptions(CommonOptionsAndSeed, total=False):
    fdata: Floats | None
    idata: Ints | None
    shape: Ints | None
    dtype: DataType | None
    layout: str | None

class ContrastOptions(CommonOptionsAndSeed, total=False):
    contrast: Float | PerSample | None
    contrast_center: Float | PerSample | None
    dtype: DataType | None

class CoordFlipOptions(CommonOptionsAndSeed, total=False):
    flip_x: Int | PerSample | None
    flip_y: Int | PerSample | None
    flip_z: Int | PerSample | None
    center_x: Float | PerSample | None
    center_y: Float | PerSample | None
    center_z: Float | PerSample | None
    layout: str | None

class CoordTransformOptions(CommonOptionsAndSeed, total=False):
    M: Floats | PerSample | None
    T: Floats | PerSample | None
    MT: Floats | PerSample | None
    dtype: DataType | None

class CropOptions(CommonOptionsAndSeed, total=False):
    out_of_bounds_policy: Literal["error", "pad", "constant", "trim_to_shape", "edge", "clamp", "reflect", "reflect_1001", "reflect_101", "wrap"] | None
    fill_values: Floats | None
    dtype: DataType | None
    crop: Floats | PerSample | None
    crop_d: Float | PerSample | None
    crop_h: Float | PerSample | None
    crop_w: Float | PerSample | None
    crop_pos_z: Float | PerSample | None
    crop_pos_y: Float | PerSample | None
    crop_pos_x: Float | PerSample | None
    rounding: Literal["round", "truncate"] | None
    image_type: object

class CropMirrorNormalizeOptions(CommonOptionsAndSeed, total=False):
    mean: Floats | PerSample | None
    std: Floats | PerSample | None
    scale: Float | None
    shift: Float | None
    mirror: Int | PerSample | None
    dtype: DataType | None
    output_layout: str | None
    pad_output: Bool | None
    out_of_bounds_policy: Literal["error", "pad", "constant", "trim_to_shape"] | None
    fill_values: Floats | None
    crop: Floats | PerSample | None
    crop_d: Float | PerSample | None
    crop_h: Float | PerSample | None
    crop_w: Float | PerSample | None
    crop_pos_z: Float | PerSample | None
    crop_pos_y: Float | PerSample | None
    crop_pos_x: Float | PerSample | None
    rounding: Literal["round", "truncate"] | None
    image_type: object

class CutmixOptions(CommonOptions, total=False):
    alpha: Float | None
    num_classes: Int | None
    label_smoothing: Float | None
    prob: Float | None
    seed: Int | None

class DebayerOptions(CommonOptionsAndSeed, total=False):
    blue_position: Ints | PerSample
    algorithm: Literal["bilinear_ocv", "edgeaware_ocv", "gray_ocv"] | None

class DecodersAudioOptions(CommonOptionsAndSeed, total=False):
    downmix: Bool | None
    sample_rate: Float | PerSample | None
    quality: Float | None
    dtype: DataType | None

class DecodersImageOptions(CommonOptionsAndSeed, total=False):
    output_type: DALIImageType | None
    dtype: DataType | None
    adjust_orientation: Bool | None
    as_pillow: Bool | None
    draft_shorter: Int | None
    draft_longer: Int | None
    affine: object
    cache_batch_copy: object
    cache_debug: object
    cache_size: object
    cache_threshold: object
    cache_type: object
    device_memory_padding: object
    device_memory_padding_jpeg2k: object
    host_memory_padding: object
    host_memory_padding_jpeg2k: object
    hw_decoder_load: object
    hybrid_huffman_threshold: object
    jpeg_fancy_upsampling: object
    memory_stats: object
    preallocate_height_hint: object
    preallocate_width_hint: object
    split_stages: object
    use_chunk_allocator: object
    use_fast_idct: object

class DecodersImageCropOptions(CommonOptionsAndSeed, total=False):
    crop: Floats | PerSample | None
    crop_d: Float | PerSample | None
    crop_h: Float | PerSample | None
    crop_w: Float | PerSample | None
    crop_pos_z: Float | PerSample | None
    crop_pos_y: Float | PerSample | None
    crop_pos_x: Float | PerSample | None
    rounding: Literal["round", "truncate"] | None
    output_type: DALIImageType | None
    dtype: DataType | None
    adjust_orientation: Bool | None
    as_pillow: Bool | None
    draft_shorter: Int | None
    draft_longer: Int | None
    affine: object
    cache_batch_copy: object
    cache_debug: object
    cache_size: object
    cache_threshold: object
    cache_type: object
    device_memory_padding: object
    device_memory_padding_jpeg2k: object
    host_memory_padding: object
    host_memory_padding_jpeg2k: object
    hw_decoder_load: object
    hybrid_huffman_threshold: object
    jpeg_fancy_upsampling: object
    memory_stats: object
    preallocate_height_hint: object
    preallocate_width_hint: object
    split_stages: object
    use_chunk_allocator: object
    use_fast_idct: object

class DecodersImageRandomCropOptions(CommonOptions, total=False):
    seed: Int | None
    random_area: Floats | None
    random_aspect_ratio: Floats | None
    num_attempts: Int | None
    output_type: DALIImageType | None
    dtype: DataType | None
    adjust_orientation: Bool | None
    as_pillow: Bool | None
    draft_shorter: Int | None
    draft_longer: Int | None
    affine: object
    cache_batch_copy: object
    cache_debug: object
    cache_size: object
    cache_threshold: object
    cache_type: object
    device_memory_padding: object
    device_memory_padding_jpeg2k: object
    host_memory_padding: object
    host_memory_padding_jpeg2k: object
    hw_decoder_load: object
    hybrid_huffman_threshold: object
    jpeg_fancy_upsampling: object
    memory_stats: object
    preallocate_height_hint: object
    preallocate_width_hint: object
    split_stages: object
    use_chunk_allocator: object
    use_fast_idct: object

class DecodersImageSliceOptions(CommonOptionsAndSeed, total=False):
    start: Ints | PerSample | None
    rel_start: Floats | PerSample | None
    end: Ints | PerSample | None
    rel_end: Floats | PerSample | None
    shape: Ints | PerSample | None
    rel_shape: Floats | PerSample | None
    axes: Ints | PerSample | None
    axis_names: str | None
    normalized_anchor: Bool | None
    normalized_shape: Bool | None
    output_type: DALIImageType | None
    dtype: DataType | None
    adjust_orientation: Bool | None
    as_pillow: Bool | None
    draft_shorter: Int | None
    draft_longer: Int | None
    affine: object
    cache_batch_copy: object
    cache_debug: object
    cache_size: object
    cache_threshold: object
    cache_type: object
    device_memory_padding: object
    device_memory_padding_jpeg2k: object
    host_memory_padding: object
    host_memory_padding_jpeg2k: object
    hw_decoder_load: object
    hybrid_huffman_threshold: object
    jpeg_fancy_upsampling: object
    memory_stats: object
    preallocate_height_hint: object
    preallocate_width_hint: object
    split_stages: object
    use_chunk_allocator: object
    use_fast_idct: object

class DecodersInflateOptions(CommonOptionsAndSeed, total=False):
    shape: Ints | PerSample
    dtype: DataType | None
    layout: str | None
    chunk_offsets: Ints | PerSample | None
    chunk_sizes: Ints | PerSample | None
    sequence_axis_name: str | None
    algorithm: Literal["LZ4", "lz4"] | None
    check_output_size: object

class DecodersMaskOptions(CommonOptionsAndSeed, total=False):
    dtype: DataType | None
    adjust_orientation: Bool | None

class DecodersNumpyOptions(CommonOptionsAndSeed, total=False):
    dtype: DataType | None

class DecodersVideoOptions(CommonOptionsAndSeed, total=False):
    frames: Ints | PerSample | None
    start_frame: Int | PerSample | None
    end_frame: Int | PerSample | None
    sequence_length: Int | PerSample | None
    stride: Int | PerSample | None
    pad_mode: Literal["none", "constant", "edge", "repeat", "reflect_1001", "symmetric", "reflect_101", "reflect"] | None
    fill_value: Ints | None
    affine: object
    build_index: object

class DecodersVideoRandomClipOptions(CommonOptions, total=False):
    sequence_length: Int | PerSample
    stride: Int | PerSample | None
    pad_mode: Literal["none", "constant", "edge", "repeat", "reflect_1001", "symmetric", "reflect_101", "reflect"] | None
    seed: Int | None
    fill_value: Ints | None
    affine: object
    build_index: object

class DLTensorPythonFunctionOptions(CommonOptionsAndSeed, total=False):
    batch_processing: Bool | None
    function: Callable[..., Any]
    output_layouts: str | Sequence[str] | None
    synchronize_stream: object

class DumpImageOptions(CommonOptionsAndSeed, total=False):
    suffix: str | None
    input_layout: Literal["HWC"] | None

class ElementExtractOptions(CommonOptionsAndSeed, total=False):
    element_map: Ints

class EraseOptions(CommonOptions, total=False):
    anchor: Floats | PerSample | None
    shape: Floats | PerSample | None
    axes: Ints | None
    axis_names: str | None
    fill_value: Floats | PerSample | None
    centered_anchor: Bool | None
    normalized: Bool | None
    normalized_anchor: Bool | None
    normalized_shape: Bool | None
    noise_stddev: Float | PerSample | None
    seed: Int | None

class ExpandDimsOptions(CommonOptionsAndSeed, total=False):
    axes: Ints
    new_axis_names: str | None

class ExperimentalDilateOptions(CommonOptionsAndSeed, total=False):
    mask_size: Ints | PerSample | None
    anchor: Ints | PerSample | None
    iterations: Int | None
    border_mode: Literal["constant", "replicate", "reflect", "reflect_101", "wrap"] | None

class ExperimentalErodeOptions(CommonOptionsAndSeed, total=False):
    mask_size: Ints | PerSample | None
    anchor: Ints | PerSample | None
    iterations: Int | None
    border_mode: Literal["constant", "replicate", "reflect", "reflect_101", "wrap"] | None

class ExperimentalMedianBlurOptions(CommonOptionsAndSeed, total=False):
    window_size: Ints | PerSample | None

class ExperimentalReadersFitsOptions(CommonOptions, total=False):
    file_root: Path | None
    file_list: Path | None
    files: Path | Sequence[Path] | None
    file_filter: str | None
    hdu_indices: Ints | None
    dtypes: DataType | Sequence[DataType] | None
    storage_options: Mapping[str, Any] | None
    random_shuffle: Bool | None
    shuffle_after_epoch: Bool | None
    shuffle_after_epoch_seed: Int | None
    shuffle_window: Int | None
    shard_id: Int | None
    num_shards: Int | None
    stick_to_shard: Bool | None
    pad_last_batch: Bool | None
    split: Floats | None
    sample_weights: Any
    class_balanced: Bool | None
    bucket_by: Any
    max_padded: Float | None
    seed: Int | None
    dont_use_mmap: object
    initial_fill: object
    lazy_init: object
    prefetch_queue_depth: object
    read_ahead: object
    skip_cached_images: object
    tensor_init_bytes: object

class ExperimentalReadersVideoOptions(CommonOptions, total=False):
    uniform_sample: Bool | None
    pad_mode: Literal["none", "constant", "edge", "repeat", "reflect_1001", "symmetric", "reflect_101", "reflect"] | None
    fill_value: Ints | None
    file_list_format: Literal["timestamps", "frames"] | None
    file_list_rounding: Literal["start_down_end_up", "start_up_end_down", "all_up", "all_down"] | None
    file_list_include_end: Bool | None
    filenames: Path | Sequence[Path] | None
    file_root: Path | None
    file_list: Path | None
    labels: Ints | None
    storage_options: Mapping[str, Any] | None
    sequence_length: Int
    stride: Int | None
    step: Int | None
    image_type: DALIImageType | None
    enable_frame_num: Literal["none", "scalar", "sequence"] | Bool | None
    enable_timestamps: Bool | None
    random_shuffle: Bool | None
    shuffle_after_epoch: Bool | None
    shuffle_after_epoch_seed: Int | None
    shuffle_window: Int | None
    shard_id: Int | None
    num_shards: Int | None
    stick_to_shard: Bool | None
    pad_last_batch: Bool | None
    split: Floats | None
    sample_weights: Any
    class_balanced: Bool | None
    bucket_by: Any
    max_padded: Float | None
    seed: Int | None
    dont_use_mmap: object
    initial_fill: object
    lazy_init: object
    prefetch_queue_depth: object
    read_ahead: object
    skip_cached_images: object
    tensor_init_bytes: object

class ExperimentalRemapOptions(CommonOptionsAndSeed, total=False):
    interp: DALIInterpType | None
    pixel_origin: Literal["corner", "center"] | None

class ExperimentalWarpPerspectiveOptions(CommonOptionsAndSeed, total=False):
    matrix: Floats | PerSample | None
    inverse_map: Bool | None
    pixel_origin: Literal["corner", "center"] | None
    size: Floats | PerSample | None
    border_mode: Literal["constant", "replicate", "reflect", "reflect_101", "wrap"] | None
    fill_value: Floats | None
    interp_type: DALIInterpType | None

class ExternalSourceOptions(CommonOptionsAndSeed, total=False):
    batch: Bool | None
    batch_info: Bool | None
    cycle: Bool | Literal["no", "quiet", "raise"] | None
    layout: str | Sequence[str | None] | None
    dtype: DataType | Sequence[DataType | None] | None
    ndim: Int | Sequence[Int | None] | None
    no_copy: Bool | None
    repeat_last: Bool | None
    blocking: Bool | None
    parallel: Bool | None
    prefetch_queue_depth: Int | None
    cuda_stream: object
    use_copy_kernel: object

class FilterOptions(CommonOptionsAndSeed, total=False):
    anchor: Ints | PerSample | None
    border: Literal["reflect_101", "reflect_1001", "wrap", "clamp", "constant"] | None
    mode: Literal["same", "valid"] | None
    dtype: DataType | None

class FlipOptions(CommonOptionsAndSeed, total=False):
    horizontal: Int | PerSample | None
    vertical: Int | PerSample | None
    depthwise: Int | PerSample | None

class FullOptions(CommonOptionsAndSeed, total=False):
    shape: Ints | PerSample | None
    layout: str | None

class GaussianBlurOptions(CommonOptionsAndSeed, total=False):
    sigma: Floats | PerSample | None
    window_size: Ints | PerSample | None
    dtype: DataType | None

class GetPropertyOptions(CommonOptionsAndSeed, total=False):
    key: Literal["source_info", "layout"]

class GridMaskOptions(CommonOptionsAndSeed, total=False):
    tile: Int | PerSample | None
    ratio: Float | PerSample | None
    angle: Float | PerSample | None
    shift_x: Float | PerSample | None
    shift_y: Float | PerSample | None

class HsvOptions(CommonOptionsAndSeed, total=False):
    hue: Float | PerSample | None
    saturation: Float | PerSample | None
    value: Float | PerSample | None
    dtype: DataType | None

class HueOptions(CommonOptionsAndSeed, total=False):
    hue: Float | PerSample | None
    dtype: DataType | None
    image_type: object

class IoFileReadOptions(CommonOptionsAndSeed, total=False):
    dont_use_mmap: object
    use_o_direct: object

class JitterOptions(CommonOptions, total=False):
    nDegree: Int | None
    mask: Int | PerSample | None
    seed: Int | None
    fill_value: object
    interp_type: object

class JpegCompressionDistortionOptions(CommonOptionsAndSeed, total=False):
    quality: Int | PerSample | None

class KaldiFbankOptions(CommonOptions, total=False):
    blackman_coeff: Float | None
    channel: Int | None
    dither: Float | None
    energy_floor: Float | None
    frame_length: Float | None
    frame_shift: Float | None
    high_freq: Float | None
    htk_compat: Bool | None
    low_freq: Float | None
    min_duration: Float | None
    num_mel_bins: Int | None
    preemphasis_coefficient: Float | None
    raw_energy: Bool | None
    remove_dc_offset: Bool | None
    round_to_power_of_two: Bool | None
    sample_frequency: Float | None
    snip_edges: Bool | None
    subtract_mean: Bool | None
    use_energy: Bool | None
    use_log_fbank: Bool | None
    use_power: Bool | None
    vtln_high: Float | None
    vtln_low: Float | None
    vtln_warp: Float | None
    window_type: Literal["povey", "hamming", "hanning", "rectangular", "blackman"] | None
    seed: Int | None

class LaplacianOptions(CommonOptionsAndSeed, total=False):
    window_size: Ints | PerSample | None
    smoothing_size: Ints | PerSample | None
    scale: Floats | PerSample | None
    normalized_kernel: Bool | None
    dtype: DataType | None

class LookupTableOptions(CommonOptionsAndSeed, total=False):
    keys: Ints | None
    values: Floats | None
    default_value: Float | None
    dtype: DataType | None

class MelFilterBankOptions(CommonOptionsAndSeed, total=False):
    nfilter: Int | None
    sample_rate: Float | None
    freq_low: Float | None
    freq_high: Float | None
    mel_formula: Literal["slaney", "htk"] | None
    normalize: Bool | None

class MFCCOptions(CommonOptionsAndSeed, total=False):
    n_mfcc: Int | None
    dct_type: Literal[1, 2, 3, 4] | None
    normalize: Bool | None
    lifter: Float | None
    axis: Int | None

class MixupOptions(CommonOptions, total=False):
    alpha: Float | None
    num_classes: Int | None
    label_smoothing: Float | None
    prob: Float | None
    cutmix_alpha: Float | None
    switch_prob: Float | None
    seed: Int | None

class MultiPasteOptions(CommonOptionsAndSeed, total=False):
    in_ids: Ints | PerSample | None
    in_anchors: Ints | PerSample | None
    in_anchors_rel: Floats | PerSample | None
    out_anchors: Ints | PerSample | None
    out_anchors_rel: Floats | PerSample | None
    shapes: Ints | PerSample | None
    shapes_rel: Floats | PerSample | None
    output_size: Ints | PerSample | None
    dtype: DataType | None

class NnAvgPool2dOptions(CommonOptionsAndSeed, total=False):
    layout: Literal["NCHW", "NHWC"] | None

class NnBatchNormOptions(CommonOptionsAndSeed, total=False):
    eps: Float | None
    layout: Literal["NCHW", "NHWC"] | None

class NnBiasAddOptions(CommonOptionsAndSeed, total=False):
    layout: Literal["NCHW", "NHWC"] | None

class NnConv2dOptions(CommonOptionsAndSeed, total=False):
    stride: Ints | None
    padding: Ints | Literal["same", "valid"] | None
    dilation: Ints | None
    groups: Int | None
    layout: Literal["NCHW", "NHWC"] | None

class NnLrnOptions(CommonOptionsAndSeed, total=False):
    layout: Literal["NCHW", "NHWC"] | None

class NnMaxPool2dOptions(CommonOptionsAndSeed, total=False):
    layout: Literal["NCHW", "NHWC"] | None

class NoiseGaussianOptions(CommonOptions, total=False):
    mean: Float | PerSample | None
    stddev: Float | PerSample | None
    seed: Int | None

class NoiseSaltAndPepperOptions(CommonOptions, total=False):
    prob: Float | PerSample | None
    salt_vs_pepper: Float | PerSample | None
    salt_val: Float | PerSample | None
    pepper_val: Float | PerSample | None
    per_channel: Bool | None
    seed: Int | None

class NoiseShotOptions(CommonOptions, total=False):
    factor: Float | PerSample | None
    seed: Int | None

class NonsilentRegionOptions(CommonOptionsAndSeed, total=False):
    cutoff_db: Float | None
    window_length: Int | None
    reference_power: Float | None
    reset_interval: object

class NormalizeOptions(CommonOptionsAndSeed, total=False):
    axes: Ints | None
    axis_names: str | None
    mean: Float | PerSample | None
    stddev: Float | PerSample | None
    batch: Bool | None
    ddof: Int | None
    epsilon: Float | None
    scale: Float | None
    shift: Float | None
    dtype: DataType | None

class OneHotOptions(CommonOptionsAndSeed, total=False):
    num_classes: Int
    axis: Int | None
    axis_name: str | None
    on_value: Float | None
    off_value: Float | None
    dtype: DataType | None

class OnesOptions(CommonOptionsAndSeed, total=False):
    shape: Ints | PerSample | None
    dtype: DataType | None
    layout: str | None

class OnesLikeOptions(CommonOptionsAndSeed, total=False):
    dtype: DataType | None

class PadOptions(CommonOptionsAndSeed, total=False):
    fill_value: Float | PerSample | None
    axes: Ints | PerSample | None
    axis_names: str | None
    shape: Ints | PerSample | None
    align: Ints | PerSample | None

class PasteOptions(CommonOptionsAndSeed, total=False):
    ratio: Float | PerSample
    fill_value: Ints
    paste_x: Float | PerSample | None
    paste_y: Float | PerSample | None
    min_canvas_size: Float | PerSample | None
    n_channels: Int | None

class PeekImageShapeOptions(CommonOptionsAndSeed, total=False):
    image_type: DALIImageType | None
    dtype: DataType | None
    adjust_orientation: Bool | None

class PerFrameOptions(CommonOptionsAndSeed, total=False):
    replace: Bool | None

class PermuteBatchOptions(CommonOptionsAndSeed, total=False):
    indices: Ints | PerSample

class PillowAutocontrastOptions(CommonOptionsAndSeed, total=False):
    as_torchvision: Bool | None

class PillowBrightnessOptions(CommonOptionsAndSeed, total=False):
    factor: Float | PerSample
    as_torchvision: Bool | None

class PillowContrastOptions(CommonOptionsAndSeed, total=False):
    factor: Float | PerSample
    as_torchvision: Bool | None

class PillowGaussianBlurOptions(CommonOptionsAndSeed, total=False):
    radius: Float | PerSample

class PillowGrayscaleOptions(CommonOptionsAndSeed, total=False):
    as_torchvision: Bool | None

class PillowHueOptions(CommonOptionsAndSeed, total=False):
    shift: Float | PerSample
    as_torchvision: Bool | None

class PillowPosterizeOptions(CommonOptionsAndSeed, total=False):
    bits: Int | PerSample

class PillowSaturationOptions(CommonOptionsAndSeed, total=False):
    factor: Float | PerSample
    as_torchvision: Bool | None

class PillowSharpnessOptions(CommonOptionsAndSeed, total=False):
    factor: Float | PerSample
    as_torchvision: Bool | None

class PillowSolarizeOptions(CommonOptionsAndSeed, total=False):
    threshold: Float | PerSample | None

class PillowSolarizeAddOptions(CommonOptionsAndSeed, total=False):
    addend: Int | PerSample

class PillowTransformOptions(CommonOptionsAndSeed, total=False):
    coefficients: Floats | PerSample
    size: Floats | PerSample | None
    resample: Literal["nearest", "bilinear", "bicubic"] | None
    fill: Floats | None
    as_torchvision: Bool | None
    fused_grid: Bool | None

class PowerSpectrumOptions(CommonOptionsAndSeed, total=False):
    axis: Int | None
    nfft: Int | None
    power: Literal[1, 2] | None

class PreemphasisFilterOptions(CommonOptionsAndSeed, total=False):
    preemph_coeff: Float | PerSample | None
    border: Literal["clamp", "zero", "reflect"] | None
    dtype: DataType | None

class PythonFunctionOptions(CommonOptionsAndSeed, total=False):
    function: Callable[..., Any]
    batch_processing: Bool | None
    output_layouts: str | Sequence[str] | None

class RandomBetaOptions(CommonOptions, total=False):
    alpha: Float | PerSample | None
    beta: Float | PerSample | None
    shape: Ints | PerSample | None
    dtype: DataType | None
    seed: Int | None

class RandomChoiceOptions(CommonOptions, total=False):
    p: Floats | PerSample | None
    shape: Ints | PerSample | None
    seed: Int | None

class RandomCoinFlipOptions(CommonOptions, total=False):
    probability: Float | PerSample | None
    shape: Ints | PerSample | None
    dtype: DataType | None
    seed: Int | None

class RandomNormalOptions(CommonOptions, total=False):
    mean: Float | PerSample | None
    stddev: Float | PerSample | None
    shape: Ints | PerSample | None
    dtype: DataType | None
    seed: Int | None

class RandomUniformOptions(CommonOptions, total=False):
    range: Floats | PerSample | None
    values: Floats | PerSample | None
    shape: Ints | PerSample | None
    dtype: DataType | None
    seed: Int | None

class RandomBBoxCropOptions(CommonOptions, total=False):
    thresholds: Floats | None
    threshold_type: Literal["iou", "overlap"] | None
    all_boxes_above_threshold: Bool | None
    allow_no_crop: Bool | None
    scaling: Floats | None
    aspect_ratio: Floats | None
    crop_shape: Ints | PerSample | None
    input_shape: Ints | PerSample | None
    shape_layout: str | None
    bbox_layout: str | None
    ltrb: Bool | None
    bbox_prune_threshold: Float | None
    num_attempts: Int | None
    total_num_attempts: Int | None
    quiet: Bool | None
    output_bbox_indices: Bool | None
    seed: Int | None

class RandomCropGeneratorOptions(CommonOptions, total=False):
    seed: Int | None
    random_area: Floats | None
    random_aspect_ratio: Floats | None
    num_attempts: Int | None

class RandomIouCropOptions(CommonOptions, total=False):
    thresholds: Floats | None
    scaling: Floats | None
    aspect_ratio: Floats | None
    num_attempts: Int | None
    seed: Int | None

class RandomResizedCropOptions(CommonOptions, total=False):
    size: Ints
    seed: Int | None
    random_area: Floats | None
    random_aspect_ratio: Floats | None
    num_attempts: Int | None
    interp_type: DALIInterpType | PerSample | None
    min_filter: DALIInterpType | PerSample | None
    mag_filter: DALIInterpType | PerSample | None
    antialias: Bool | None
    dtype: DataType | None
    pillow_filter: Int | PerSample | None
    torch_filter: Literal["nearest", 'nearest-exact', "bilinear", "bicubic", "lanczos"] | None
    minibatch_size: object
    temp_buffer_hint: object

class ReadersCaffeOptions(CommonOptions, total=False):
    path: Path | Sequence[Path]
    image_available: Bool | None
    label_available: Bool | None
    storage_options: Mapping[str, Any] | None
    random_shuffle: Bool | None
    shuffle_after_epoch: Bool | None
    shuffle_after_epoch_seed: Int | None
    shuffle_window: Int | None
    shard_id: Int | None
    num_shards: Int | None
    stick_to_shard: Bool | None
    pad_last_batch: Bool | None
    split: Floats | None
    sample_weights: Any
    class_balanced: Bool | None
    bucket_by: Any
    max_padded: Float | None
    seed: Int | None
    dont_use_mmap: object
    initial_fill: object
    lazy_init: object
    prefetch_queue_depth: object
    read_ahead: object
    skip_cached_images: object
    tensor_init_bytes: object

class ReadersCaffe2Options(CommonOptions, total=False):
    path: Path | Sequence[Path]
    image_available: Bool | None
    label_type: Int | None
    num_labels: Int | None
    additional_inputs: Int | None
    bbox: Bool | None
    storage_options: Mapping[str, Any] | None
    random_shuffle: Bool | None
    shuffle_after_epoch: Bool | None
    shuffle_after_epoch_seed: Int | None
    shuffle_window: Int | None
    shard_id: Int | None
    num_shards: Int | None
    stick_to_shard: Bool | None
    pad_last_batch: Bool | None
    split: Floats | None
    sample_weights: Any
    class_balanced: Bool | None
    bucket_by: Any
    max_padded: Float | None
    seed: Int | None
    dont_use_mmap: object
    initial_fill: object
    lazy_init: object
    prefetch_queue_depth: object
    read_ahead: object
    skip_cached_images: object
    tensor_init_bytes: object

class ReadersCOCOOptions(CommonOptions, total=False):
    file_root: Path
    annotations_file: Path | None
    polygon_masks: Bool | None
    pixelwise_masks: Bool | None
    masks: Bool | None
    image_ids: Bool | None
    preprocessed_annotations: Path | None
    save_preprocessed_annotations: Bool | None
    save_preprocessed_annotations_dir: Path | None
    storage_options: Mapping[str, Any] | None
    ltrb: Bool | None
    ratio: Bool | None
    size_threshold: Float | None
    include_iscrowd: Bool | None
    skip_empty: Bool | None
    avoid_class_remapping: Bool | None
    images: str | Sequence[str] | None
    random_shuffle: Bool | None
    shuffle_after_epoch: Bool | None
    shuffle_after_epoch_seed: Int | None
    shuffle_window: Int | None
    shard_id: Int | None
    num_shards: Int | None
    stick_to_shard: Bool | None
    pad_last_batch: Bool | None
    split: Floats | None
    sample_weights: Any
    class_balanced: Bool | None
    bucket_by: Any
    max_padded: Float | None
    seed: Int | None
    dont_use_mmap: object
    initial_fill: object
    lazy_init: object
    prefetch_queue_depth: object
    read_ahead: object
    skip_cached_images: object
    tensor_init_bytes: object

class ReadersDatasetOptions(CommonOptions, total=False):
    fields: str | Int | Sequence[str | Int] | None
    layout: str | Sequence[str | None] | None
    labels: Any
    parallel: Bool | None
    random_shuffle: Bool | None
    shuffle_after_epoch: Bool | None
    shuffle_after_epoch_seed: Int | None
    shuffle_window: Int | None
    shard_id: Int | None
    num_shards: Int | None
    stick_to_shard: Bool | None
    pad_last_batch: Bool | None
    split: Floats | None
    sample_weights: Any
    class_balanced: Bool | None
    bucket_by: Any
    max_padded: Float | None
    seed: Int | None

class ReadersFileOptions(CommonOptions, total=False):
    file_root: Path | None
    file_list: Path | None
    files: Path | Sequence[Path] | None
    labels: Ints | None
    classes: str | Sequence[str] | None
    file_filters: str | Sequence[str] | None
    dir_filters: str | Sequence[str] | None
    case_sensitive_filter: Bool | None
    storage_options: Mapping[str, Any] | None
    random_shuffle: Bool | None
    shuffle_after_epoch: Bool | None
    shuffle_after_epoch_seed: Int | None
    shuffle_window: Int | None
    shard_id: Int | None
    num_shards: Int | None
    stick_to_shard: Bool | None
    pad_last_batch: Bool | None
    split: Floats | None
    sample_weights: Any
    class_balanced: Bool | None
    bucket_by: Any
    max_padded: Float | None
    seed: Int | None
    dont_use_mmap: object
    initial_fill: object
    lazy_init: object
    prefetch_queue_depth: object
    read_ahead: object
    skip_cached_images: object
    tensor_init_bytes: object

class ReadersMatchedOptions(CommonOptions, total=False):
    storage_options: Mapping[str, Any] | None
    random_shuffle: Bool | None
    shuffle_after_epoch: Bool | None
    shuffle_after_epoch_seed: Int | None
    shuffle_window: Int | None
    shard_id: Int | None
    num_shards: Int | None
    stick_to_shard: Bool | None
    pad_last_batch: Bool | None
    split: Floats | None
    sample_weights: Any
    class_balanced: Bool | None
    bucket_by: Any
    max_padded: Float | None
    seed: Int | None

class ReadersMixOptions(CommonOptions, total=False):
    weights: Floats | None
    samples: Int | None
    seed: Int | None

class ReadersMXNetOptions(CommonOptions, total=False):
    path: Path | Sequence[Path]
    index_path: Path | Sequence[Path] | None
    storage_options: Mapping[str, Any] | None
    random_shuffle: Bool | None
    shuffle_after_epoch: Bool | None
    shuffle_after_epoch_seed: Int | None
    shuffle_window: Int | None
    shard_id: Int | None
    num_shards: Int | None
    stick_to_shard: Bool | None
    pad_last_batch: Bool | None
    split: Floats | None
    sample_weights: Any
    class_balanced: Bool | None
    bucket_by: Any
    max_padded: Float | None
    seed: Int | None
    dont_use_mmap: object
    initial_fill: object
    lazy_init: object
    prefetch_queue_depth: object
    read_ahead: object
    skip_cached_images: object
    tensor_init_bytes: object

class ReadersNemoAsrOptions(CommonOptions, total=False):
    manifest_filepaths: Path | Sequence[Path]
    min_duration: Float | None
    max_duration: Float | None
    read_sample_rate: Bool | None
    read_text: Bool | None
    read_idxs: Bool | None
    downmix: Bool | None
    sample_rate: Float | None
    quality: Float | None
    dtype: DataType | None
    random_shuffle: Bool | None
    shuffle_after_epoch: Bool | None
    shuffle_after_epoch_seed: Int | None
    shuffle_window: Int | None
    shard_id: Int | None
    num_shards: Int | None
    stick_to_shard: Bool | None
    pad_last_batch: Bool | None
    split: Floats | None
    sample_weights: Any
    class_balanced: Bool | None
    bucket_by: Any
    max_padded: Float | None
    seed: Int | None
    dont_use_mmap: object
    initial_fill: object
    lazy_init: object
    normalize_text: object
    prefetch_queue_depth: object
    read_ahead: object
    skip_cached_images: object
    tensor_init_bytes: object

class ReadersNumpyOptions(CommonOptions, total=False):
    file_root: Path | None
    file_list: Path | None
    files: Path | Sequence[Path] | None
    file_filter: str | None
    roi_start: Ints | PerSample | None
    rel_roi_start: Floats | PerSample | None
    roi_end: Ints | PerSample | None
    rel_roi_end: Floats | PerSample | None
    roi_shape: Ints | PerSample | None
    rel_roi_shape: Floats | PerSample | None
    roi_axes: Ints | None
    out_of_bounds_policy: Literal["error", "pad", "trim_to_shape"] | None
    fill_value: Float | None
    storage_options: Mapping[str, Any] | None
    random_shuffle: Bool | None
    shuffle_after_epoch: Bool | None
    shuffle_after_epoch_seed: Int | None
    shuffle_window: Int | None
    shard_id: Int | None
    num_shards: Int | None
    stick_to_shard: Bool | None
    pad_last_batch: Bool | None
    split: Floats | None
    sample_weights: Any
    class_balanced: Bool | None
    bucket_by: Any
    max_padded: Float | None
    seed: Int | None
    cache_header_information: object
    dont_use_mmap: object
    initial_fill: object
    lazy_init: object
    prefetch_queue_depth: object
    read_ahead: object
    register_buffers: object
    skip_cached_images: object
    tensor_init_bytes: object
    use_o_direct: object

class ReadersSequenceOptions(CommonOptions, total=False):
    file_root: Path
    sequence_length: Int
    step: Int | None
    stride: Int | None
    image_type: DALIImageType | None
    random_shuffle: Bool | None
    shuffle_after_epoch: Bool | None
    shuffle_after_epoch_seed: Int | None
    shuffle_window: Int | None
    shard_id: Int | None
    num_shards: Int | None
    stick_to_shard: Bool | None
    pad_last_batch: Bool | None
    split: Floats | None
    sample_weights: Any
    class_balanced: Bool | None
    bucket_by: Any
    max_padded: Float | None
    seed: Int | None
    dont_use_mmap: object
    initial_fill: object
    lazy_init: object
    prefetch_queue_depth: object
    read_ahead: object
    skip_cached_images: object
    tensor_init_bytes: object

class ReadersTableOptions(CommonOptions, total=False):
    columns: str | Sequence[str] | None
    files: str | Sequence[str] | None
    file_root: Path | None
    categories: Mapping[str, Any] | str | Sequence[str] | None
    where: Any
    storage_options: Mapping[str, Any] | None
    random_shuffle: Bool | None
    shuffle_after_epoch: Bool | None
    shuffle_after_epoch_seed: Int | None
    shuffle_window: Int | None
    shard_id: Int | None
    num_shards: Int | None
    stick_to_shard: Bool | None
    pad_last_batch: Bool | None
    split: Floats | None
    sample_weights: Any
    class_balanced: Bool | None
    bucket_by: Any
    max_padded: Float | None
    seed: Int | None

class ReadersTFRecordOptions(CommonOptions, total=False):
    path: Path | Sequence[Path]
    features: Mapping[str, Feature]
    index_path: Path | Sequence[Path] | None
    storage_options: Mapping[str, Any] | None
    random_shuffle: Bool | None
    shuffle_after_epoch: Bool | None
    shuffle_after_epoch_seed: Int | None
    shuffle_window: Int | None
    shard_id: Int | None
    num_shards: Int | None
    stick_to_shard: Bool | None
    pad_last_batch: Bool | None
    split: Floats | None
    sample_weights: Any
    class_balanced: Bool | None
    bucket_by: Any
    max_padded: Float | None
    seed: Int | None
    dont_use_mmap: object
    initial_fill: object
    lazy_init: object
    prefetch_queue_depth: object
    read_ahead: object
    skip_cached_images: object
    tensor_init_bytes: object
    use_o_direct: object

class ReadersVideoOptions(CommonOptions, total=False):
    filenames: Path | Sequence[Path] | None
    file_root: Path | None
    file_list: Path | None
    labels: Ints | None
    storage_options: Mapping[str, Any] | None
    sequence_length: Int
    stride: Int | None
    step: Int | None
    image_type: DALIImageType | None
    enable_frame_num: Literal["none", "scalar", "sequence"] | Bool | None
    enable_timestamps: Bool | None
    pad_sequences: Bool | None
    dtype: DataType | None
    normalized: Bool | None
    channels: Int | None
    file_list_frame_num: Bool | None
    file_list_include_preceding_frame: Bool | None
    random_shuffle: Bool | None
    shuffle_after_epoch: Bool | None
    shuffle_after_epoch_seed: Int | None
    shuffle_window: Int | None
    shard_id: Int | None
    num_shards: Int | None
    stick_to_shard: Bool | None
    pad_last_batch: Bool | None
    split: Floats | None
    sample_weights: Any
    class_balanced: Bool | None
    bucket_by: Any
    max_padded: Float | None
    seed: Int | None
    additional_decode_surfaces: object
    dont_use_mmap: object
    initial_fill: object
    lazy_init: object
    prefetch_queue_depth: object
    read_ahead: object
    skip_cached_images: object
    skip_vfr_check: object
    tensor_init_bytes: object

class ReadersVideoResizeOptions(CommonOptions, total=False):
    dtype: DataType | None
    filenames: Path | Sequence[Path] | None
    file_root: Path | None
    file_list: Path | None
    labels: Ints | None
    storage_options: Mapping[str, Any] | None
    sequence_length: Int
    stride: Int | None
    step: Int | None
    image_type: DALIImageType | None
    enable_frame_num: Literal["none", "scalar", "sequence"] | Bool | None
    enable_timestamps: Bool | None
    pad_sequences: Bool | None
    normalized: Bool | None
    channels: Int | None
    file_list_frame_num: Bool | None
    file_list_include_preceding_frame: Bool | None
    size: Floats | PerSample | None
    resize_x: Float | PerSample | None
    resize_y: Float | PerSample | None
    resize_z: Float | PerSample | None
    resize_shorter: Float | PerSample | None
    resize_longer: Float | PerSample | None
    mode: Literal["default", "stretch", "not_larger", "not_smaller"] | None
    max_size: Floats | None
    roi_start: Floats | PerSample | None
    roi_end: Floats | PerSample | None
    roi_relative: Bool | None
    subpixel_scale: Bool | None
    interp_type: DALIInterpType | PerSample | None
    min_filter: DALIInterpType | PerSample | None
    mag_filter: DALIInterpType | PerSample | None
    antialias: Bool | None
    pillow_filter: Int | PerSample | None
    torch_filter: Literal["nearest", 'nearest-exact', "bilinear", "bicubic", "lanczos"] | None
    random_shuffle: Bool | None
    shuffle_after_epoch: Bool | None
    shuffle_after_epoch_seed: Int | None
    shuffle_window: Int | None
    shard_id: Int | None
    num_shards: Int | None
    stick_to_shard: Bool | None
    pad_last_batch: Bool | None
    split: Floats | None
    sample_weights: Any
    class_balanced: Bool | None
    bucket_by: Any
    max_padded: Float | None
    seed: Int | None
    additional_decode_surfaces: object
    dont_use_mmap: object
    initial_fill: object
    lazy_init: object
    minibatch_size: object
    prefetch_queue_depth: object
    read_ahead: object
    skip_cached_images: object
    skip_vfr_check: object
    temp_buffer_hint: object
    tensor_init_bytes: object

class ReadersWebdatasetOptions(CommonOptions, total=False):
    paths: Path | Sequence[Path]
    ext: str | Sequence[str]
    index_paths: Path | Sequence[Path] | None
    missing_component_behavior: Literal['', "empty", "skip", "error"] | None
    case_sensitive_extensions: Bool | None
    dtypes: DataType | Sequence[DataType] | None
    storage_options: Mapping[str, Any] | None
    random_shuffle: Bool | None
    shuffle_after_epoch: Bool | None
    shuffle_after_epoch_seed: Int | None
    shuffle_window: Int | None
    shard_id: Int | None
    num_shards: Int | None
    stick_to_shard: Bool | None
    pad_last_batch: Bool | None
    split: Floats | None
    sample_weights: Any
    class_balanced: Bool | None
    bucket_by: Any
    max_padded: Float | None
    seed: Int | None
    dont_use_mmap: object
    initial_fill: object
    lazy_init: object
    prefetch_queue_depth: object
    read_ahead: object
    skip_cached_images: object
    tensor_init_bytes: object

class ReductionsMaxOptions(CommonOptionsAndSeed, total=False):
    axes: Ints | None
    axis_names: str | None
    keep_dims: Bool | None

class ReductionsMeanOptions(CommonOptionsAndSeed, total=False):
    dtype: DataType | None
    axes: Ints | None
    axis_names: str | None
    keep_dims: Bool | None

class ReductionsMeanSquareOptions(CommonOptionsAndSeed, total=False):
    dtype: DataType | None
    axes: Ints | None
    axis_names: str | None
    keep_dims: Bool | None

class ReductionsMinOptions(CommonOptionsAndSeed, total=False):
    axes: Ints | None
    axis_names: str | None
    keep_dims: Bool | None

class ReductionsRMSOptions(CommonOptionsAndSeed, total=False):
    dtype: DataType | None
    axes: Ints | None
    axis_names: str | None
    keep_dims: Bool | None

class ReductionsStdDevOptions(CommonOptionsAndSeed, total=False):
    ddof: Int | None
    axes: Ints | None
    axis_names: str | None
    keep_dims: Bool | None

class ReductionsSumOptions(CommonOptionsAndSeed, total=False):
    dtype: DataType | None
    axes: Ints | None
    axis_names: str | None
    keep_dims: Bool | None

class ReductionsVarianceOptions(CommonOptionsAndSeed, total=False):
    ddof: Int | None
    axes: Ints | None
    axis_names: str | None
    keep_dims: Bool | None

class ReinterpretOptions(CommonOptionsAndSeed, total=False):
    dtype: DataType | None
    shape: Ints | PerSample | None
    rel_shape: Floats | PerSample | None
    src_dims: Ints | PerSample | None
    layout: str | None

class ReshapeOptions(CommonOptionsAndSeed, total=False):
    shape: Ints | PerSample | None
    rel_shape: Floats | PerSample | None
    src_dims: Ints | PerSample | None
    layout: str | None

class ResizeOptions(CommonOptionsAndSeed, total=False):
    size: Floats | PerSample | None
    resize_x: Float | PerSample | None
    resize_y: Float | PerSample | None
    resize_z: Float | PerSample | None
    resize_shorter: Float | PerSample | None
    resize_longer: Float | PerSample | None
    mode: Literal["default", "stretch", "not_larger", "not_smaller"] | None
    max_size: Floats | None
    roi_start: Floats | PerSample | None
    roi_end: Floats | PerSample | None
    roi_relative: Bool | None
    subpixel_scale: Bool | None
    interp_type: DALIInterpType | PerSample | None
    min_filter: DALIInterpType | PerSample | None
    mag_filter: DALIInterpType | PerSample | None
    antialias: Bool | None
    dtype: DataType | None
    pillow_filter: Int | PerSample | None
    torch_filter: Literal["nearest", 'nearest-exact', "bilinear", "bicubic", "lanczos"] | None
    image_type: object
    minibatch_size: object
    temp_buffer_hint: object

class ResizeCropMirrorOptions(CommonOptionsAndSeed, total=False):
    mirror: Int | PerSample | None
    size: Floats | PerSample | None
    resize_x: Float | PerSample | None
    resize_y: Float | PerSample | None
    resize_z: Float | PerSample | None
    resize_shorter: Float | PerSample | None
    resize_longer: Float | PerSample | None
    mode: Literal["default", "stretch", "not_larger", "not_smaller"] | None
    max_size: Floats | None
    roi_start: Floats | PerSample | None
    roi_end: Floats | PerSample | None
    roi_relative: Bool | None
    subpixel_scale: Bool | None
    crop: Floats | PerSample | None
    crop_d: Float | PerSample | None
    crop_h: Float | PerSample | None
    crop_w: Float | PerSample | None
    crop_pos_z: Float | PerSample | None
    crop_pos_y: Float | PerSample | None
    crop_pos_x: Float | PerSample | None
    rounding: Literal["round", "truncate"] | None
    interp_type: DALIInterpType | PerSample | None
    min_filter: DALIInterpType | PerSample | None
    mag_filter: DALIInterpType | PerSample | None
    antialias: Bool | None
    dtype: DataType | None
    pillow_filter: Int | PerSample | None
    torch_filter: Literal["nearest", 'nearest-exact', "bilinear", "bicubic", "lanczos"] | None
    minibatch_size: object
    temp_buffer_hint: object

class ROIRandomCropOptions(CommonOptions, total=False):
    crop_shape: Ints | PerSample
    roi_start: Ints | PerSample
    roi_end: Ints | PerSample | None
    roi_shape: Ints | PerSample | None
    in_shape: Ints | PerSample | None
    seed: Int | None

class RotateOptions(CommonOptionsAndSeed, total=False):
    angle: Float | PerSample
    axis: Floats | PerSample | None
    keep_size: Bool | None
    size: Floats | PerSample | None
    fill_value: Float | None
    interp_type: DALIInterpType | None
    dtype: DataType | None

class SaturationOptions(CommonOptionsAndSeed, total=False):
    saturation: Float | PerSample | None
    dtype: DataType | None
    image_type: object

class SegmentationRandomMaskPixelOptions(CommonOptions, total=False):
    foreground: Int | PerSample | None
    threshold: Float | PerSample | None
    value: Int | PerSample | None
    seed: Int | None

class SegmentationRandomObjectBBoxOptions(CommonOptions, total=False):
    foreground_prob: Float | PerSample | None
    background: Int | PerSample | None
    classes: Ints | PerSample | None
    class_weights: Floats | PerSample | None
    ignore_class: Bool | None
    threshold: Ints | PerSample | None
    k_largest: Int | None
    format: Literal["anchor_shape", "start_end", "box"] | None
    output_class: Bool | None
    seed: Int | None
    cache_objects: object

class SegmentationSelectMasksOptions(CommonOptionsAndSeed, total=False):
    reindex_masks: Bool | None

class SequenceRearrangeOptions(CommonOptionsAndSeed, total=False):
    new_order: Ints | PerSample

class ShapesOptions(CommonOptionsAndSeed, total=False):
    dtype: DataType | None

class SliceOptions(CommonOptionsAndSeed, total=False):
    out_of_bounds_policy: Literal["error", "pad", "constant", "trim_to_shape", "edge", "clamp", "reflect", "reflect_1001", "reflect_101", "wrap"] | None
    fill_values: Floats | None
    dtype: DataType | None
    start: Ints | PerSample | None
    rel_start: Floats | PerSample | None
    end: Ints | PerSample | None
    rel_end: Floats | PerSample | None
    shape: Ints | PerSample | None
    rel_shape: Floats | PerSample | None
    axes: Ints | PerSample | None
    axis_names: str | None
    normalized_anchor: Bool | None
    normalized_shape: Bool | None
    image_type: object

class SpectrogramOptions(CommonOptionsAndSeed, total=False):
    window_length: Int | None
    window_step: Int | None
    nfft: Int | None
    window_fn: Floats | None
    power: Literal[1, 2] | None
    center_windows: Bool | None
    reflect_padding: Bool | None
    layout: Literal["ft", "tf"] | None

class SphereOptions(CommonOptionsAndSeed, total=False):
    mask: Int | PerSample | None
    fill_value: Float | None
    interp_type: DALIInterpType | None

class SqueezeOptions(CommonOptionsAndSeed, total=False):
    axes: Ints | PerSample | None
    axis_names: str | None

class SSDRandomCropOptions(CommonOptions, total=False):
    num_attempts: Int | None
    seed: Int | None

class StackOptions(CommonOptionsAndSeed, total=False):
    axis: Int | None
    axis_name: str | None

class TensorResizeOptions(CommonOptionsAndSeed, total=False):
    sizes: Floats | PerSample | None
    scales: Floats | PerSample | None
    axes: Ints | None
    axis_names: str | None
    size_rounding: Literal["round", "truncate", "ceil"] | None
    alignment: Floats | PerSample | None
    mode: Literal["default", "stretch", "not_larger", "not_smaller"] | None
    max_size: Floats | None
    roi_start: Floats | PerSample | None
    roi_end: Floats | PerSample | None
    roi_relative: Bool | None
    subpixel_scale: Bool | None
    interp_type: DALIInterpType | PerSample | None
    min_filter: DALIInterpType | PerSample | None
    mag_filter: DALIInterpType | PerSample | None
    antialias: Bool | None
    dtype: DataType | None
    pillow_filter: Int | PerSample | None
    torch_filter: Literal["nearest", 'nearest-exact', "bilinear", "bicubic", "lanczos"] | None
    minibatch_size: object
    temp_buffer_hint: object

class ToDecibelsOptions(CommonOptionsAndSeed, total=False):
    multiplier: Float | None
    reference: Float | None
    cutoff_db: Float | None

class TransformsCombineOptions(CommonOptionsAndSeed, total=False):
    reverse_order: Bool | None

class TransformsCropOptions(CommonOptionsAndSeed, total=False):
    from_start: Floats | PerSample | None
    from_end: Floats | PerSample | None
    to_start: Floats | PerSample | None
    to_end: Floats | PerSample | None
    absolute: Bool | None
    reverse_order: Bool | None

class TransformsRotationOptions(CommonOptionsAndSeed, total=False):
    angle: Float | PerSample
    axis: Floats | PerSample | None
    center: Floats | PerSample | None
    reverse_order: Bool | None

class TransformsScaleOptions(CommonOptionsAndSeed, total=False):
    scale: Floats | PerSample
    center: Floats | PerSample | None
    ndim: Int | None
    reverse_order: Bool | None

class TransformsShearOptions(CommonOptionsAndSeed, total=False):
    shear: Floats | PerSample | None
    angles: Floats | PerSample | None
    center: Floats | PerSample | None
    reverse_order: Bool | None

class TransformsTranslationOptions(CommonOptionsAndSeed, total=False):
    offset: Floats | PerSample
    reverse_order: Bool | None

class TransposeOptions(CommonOptionsAndSeed, total=False):
    perm: Ints | None
    output_layout: str | None
    transpose_layout: Bool | None

class WarpAffineOptions(CommonOptionsAndSeed, total=False):
    matrix: Floats | PerSample | None
    inverse_map: Bool | None
    size: Floats | PerSample | None
    fill_value: Float | None
    interp_type: DALIInterpType | None
    dtype: DataType | None

class WaterOptions(CommonOptionsAndSeed, total=False):
    ampl_x: Float | None
    ampl_y: Float | None
    freq_x: Float | None
    freq_y: Float | None
    phase_x: Float | None
    phase_y: Float | None
    mask: Int | PerSample | None
    fill_value: Float | None
    interp_type: DALIInterpType | None

class ZerosOptions(CommonOptionsAndSeed, total=False):
    shape: Ints | PerSample | None
    dtype: DataType | None
    layout: str | None

class ZerosLikeOptions(CommonOptionsAndSeed, total=False):
    dtype: DataType | None
