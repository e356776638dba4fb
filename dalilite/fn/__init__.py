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
from dalilite.operators.audio.decibels import to_decibels
from dalilite.operators.audio.kaldi import kaldi_fbank
from dalilite.operators.audio.mel import mel_filter_bank, mfcc
from dalilite.operators.audio.preemphasis import preemphasis_filter
from dalilite.operators.audio.resample import audio_resample
from dalilite.operators.audio.silence import nonsilent_region
from dalilite.operators.audio.spectrogram import power_spectrum, spectrogram
from dalilite.operators.boxes.coord_flip import coord_flip
from dalilite.operators.boxes.cropping import random_bbox_crop, roi_random_crop, ssd_random_crop
from dalilite.operators.boxes.encoder import box_encoder
from dalilite.operators.boxes.iou_crop import random_iou_crop
from dalilite.operators.boxes.moving import bb_flip, bbox_paste, bbox_rotate
from dalilite.operators.colour.debayer import debayer
from dalilite.operators.colour.histograms import clahe, equalize
from dalilite.operators.colour.lookup import lookup_table
from dalilite.operators.colour.twist import (
    brightness,
    brightness_contrast,
    color_space_conversion,
    color_twist,
    contrast,
    hsv,
    hue,
    saturation,
)
from dalilite.operators.decoders.distortion import (
    jpeg_compression_distortion,
)
from dalilite.operators.decoders.image import peek_image_shape
from dalilite.operators.expressions import arithmetic as _arithmetic  # noqa: F401  (+, < and so on)
from dalilite.operators.external.external_source import external_source
from dalilite.operators.external.python_function import (
    dl_tensor_python_function,
    python_function,
)
from dalilite.operators.filters.linear import filter, gaussian_blur, laplacian
from dalilite.operators.geometry.distortions import grid_mask, jitter, sphere, water
from dalilite.operators.geometry.multi_paste import multi_paste
from dalilite.operators.geometry.paste import paste
from dalilite.operators.geometry.transforms import coord_transform
from dalilite.operators.geometry.warps import rotate, warp_affine
from dalilite.operators.image.crop import crop
from dalilite.operators.image.crop_mirror_normalize import (
    crop_mirror_normalize,
)
from dalilite.operators.image.flip import flip
from dalilite.operators.image.random_crop import random_crop_generator, random_resized_crop
from dalilite.operators.image.resize import fast_resize_crop_mirror, resize, resize_crop_mirror
from dalilite.operators.image.tensor_resize import tensor_resize
from dalilite.operators.random.batches import batch_permutation, cutmix, mixup, permute_batch
from dalilite.operators.random.erase import erase
from dalilite.operators.tensor import indexing as _indexing  # noqa: F401  (node[...])
from dalilite.operators.tensor.cast import cast, cast_like
from dalilite.operators.tensor.filled import (
    constant,
    full,
    full_like,
    ones,
    ones_like,
    zeros,
    zeros_like,
)
from dalilite.operators.tensor.inspection import copy, dump_image, get_property
from dalilite.operators.tensor.normalize import normalize
from dalilite.operators.tensor.one_hot import one_hot
from dalilite.operators.tensor.pad import pad
from dalilite.operators.tensor.rearrange import cat, stack, transpose
from dalilite.operators.tensor.sequences import element_extract, per_frame, sequence_rearrange
from dalilite.operators.tensor.shapes import expand_dims, reinterpret, reshape, shapes, squeeze
from dalilite.operators.tensor.slice import slice

__all__ = [
    "audio_resample",
    "batch_permutation",
    "bb_flip",
    "bbox_paste",
    "bbox_rotate",
    "box_encoder",
    "brightness",
    "brightness_contrast",
    "cast",
    "cast_like",
    "cat",
    "clahe",
    "color_space_conversion",
    "color_twist",
    "constant",
    "contrast",
    "coord_flip",
    "coord_transform",
    "copy",
    "crop",
    "crop_mirror_normalize",
    "cutmix",
    "debayer",
    "decoders",
    "dl_tensor_python_function",
    "dump_image",
    "element_extract",
    "equalize",
    "erase",
    "expand_dims",
    "experimental",
    "external_source",
    "fast_resize_crop_mirror",
    "filter",
    "flip",
    "full",
    "full_like",
    "gaussian_blur",
    "get_property",
    "grid_mask",
    "hsv",
    "hue",
    "io",
    "jitter",
    "jpeg_compression_distortion",
    "kaldi_fbank",
    "laplacian",
    "lookup_table",
    "mel_filter_bank",
    "mfcc",
    "mixup",
    "multi_paste",
    "nn",
    "noise",
    "nonsilent_region",
    "normalize",
    "one_hot",
    "ones",
    "ones_like",
    "pad",
    "paste",
    "peek_image_shape",
    "per_frame",
    "permute_batch",
    "pillow",
    "power_spectrum",
    "preemphasis_filter",
    "python_function",
    "random",
    "random_bbox_crop",
    "random_crop_generator",
    "random_iou_crop",
    "random_resized_crop",
    "readers",
    "reductions",
    "reinterpret",
    "reshape",
    "resize",
    "resize_crop_mirror",
    "roi_random_crop",
    "rotate",
    "saturation",
    "segmentation",
    "sequence_rearrange",
    "shapes",
    "slice",
    "spectrogram",
    "sphere",
    "squeeze",
    "ssd_random_crop",
    "stack",
    "tensor_resize",
    "to_decibels",
    "transforms",
    "transpose",
    "warp_affine",
    "water",
    "zeros",
    "zeros_like",
]

_catalogue.complete(_sys.modules[__name__])
