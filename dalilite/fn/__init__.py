"""The operators. In a pipeline they record its graph; on arrays, they run at once."""

import sys as _sys

from dalilite.fn import (
    _catalogue,
    decoders,
    experimental,
    io,
    nn,
    noise,
    pillow,
    random,
    readers,
    reductions,
    segmentation,
    transforms,
)

# These give nodes their arithmetic, their indexing, and methods such as `shape`.
from dalilite.operators.expressions import arithmetic as _arithmetic  # noqa: F401
from dalilite.operators.tensor import indexing as _indexing  # noqa: F401
from dalilite.operators.tensor import inspection as _inspection  # noqa: F401
from dalilite.operators.tensor import shapes as _shapes  # noqa: F401

__all__ = _catalogue.export(
    __name__,
    {
        "audio.decibels": ["to_decibels"],
        "audio.kaldi": ["kaldi_fbank"],
        "audio.mel": ["mel_filter_bank", "mfcc"],
        "audio.preemphasis": ["preemphasis_filter"],
        "audio.resample": ["audio_resample"],
        "audio.silence": ["nonsilent_region"],
        "audio.spectrogram": ["power_spectrum", "spectrogram"],
        "boxes.coord_flip": ["coord_flip"],
        "boxes.cropping": ["random_bbox_crop", "roi_random_crop", "ssd_random_crop"],
        "boxes.encoder": ["box_encoder"],
        "boxes.iou_crop": ["random_iou_crop"],
        "boxes.moving": ["bb_flip", "bbox_paste", "bbox_rotate"],
        "colour.debayer": ["debayer"],
        "colour.histograms": ["clahe", "equalize"],
        "colour.lookup": ["lookup_table"],
        "colour.twist": [
            "brightness",
            "brightness_contrast",
            "color_space_conversion",
            "color_twist",
            "contrast",
            "hsv",
            "hue",
            "saturation",
        ],
        "decoders.distortion": ["jpeg_compression_distortion"],
        "decoders.image": ["peek_image_shape"],
        "external.external_source": ["external_source"],
        "external.python_function": ["dl_tensor_python_function", "python_function"],
        "filters.linear": ["filter", "gaussian_blur", "laplacian"],
        "geometry.distortions": ["grid_mask", "jitter", "sphere", "water"],
        "geometry.multi_paste": ["multi_paste"],
        "geometry.paste": ["paste"],
        "geometry.transforms": ["coord_transform"],
        "geometry.warps": ["rotate", "warp_affine"],
        "image.crop": ["crop"],
        "image.crop_mirror_normalize": ["crop_mirror_normalize"],
        "image.flip": ["flip"],
        "image.random_crop": ["random_crop_generator", "random_resized_crop"],
        "image.resize": ["fast_resize_crop_mirror", "resize", "resize_crop_mirror"],
        "image.tensor_resize": ["tensor_resize"],
        "random.batches": ["batch_permutation", "cutmix", "mixup", "permute_batch"],
        "random.erase": ["erase"],
        "tensor.cast": ["cast", "cast_like"],
        "tensor.filled": [
            "constant",
            "full",
            "full_like",
            "ones",
            "ones_like",
            "zeros",
            "zeros_like",
        ],
        "tensor.inspection": ["copy", "dump_image", "get_property"],
        "tensor.normalize": ["normalize"],
        "tensor.one_hot": ["one_hot"],
        "tensor.pad": ["pad"],
        "tensor.rearrange": ["cat", "stack", "transpose"],
        "tensor.sequences": ["element_extract", "per_frame", "sequence_rearrange"],
        "tensor.shapes": ["expand_dims", "reinterpret", "reshape", "shapes", "squeeze"],
        "tensor.slice": ["slice"],
    },
)
__all__ += [
    "decoders",
    "experimental",
    "io",
    "nn",
    "noise",
    "pillow",
    "random",
    "readers",
    "reductions",
    "segmentation",
    "transforms",
]

_catalogue.complete(_sys.modules[__name__])
