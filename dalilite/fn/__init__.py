"""The operators. In a pipeline they record its graph; on arrays, they run at once."""

import sys as _sys

from dalilite.fn import _catalogue as _catalogue
from dalilite.fn import decoders as decoders
from dalilite.fn import experimental as experimental
from dalilite.fn import io as io
from dalilite.fn import nn as nn
from dalilite.fn import noise as noise
from dalilite.fn import random as random
from dalilite.fn import readers as readers
from dalilite.fn import reductions as reductions
from dalilite.fn import segmentation as segmentation
from dalilite.fn import transforms as transforms
from dalilite.operators.audio.decibels import to_decibels as to_decibels
from dalilite.operators.audio.mel import mel_filter_bank as mel_filter_bank
from dalilite.operators.audio.mel import mfcc as mfcc
from dalilite.operators.audio.preemphasis import preemphasis_filter as preemphasis_filter
from dalilite.operators.audio.resample import audio_resample as audio_resample
from dalilite.operators.audio.silence import nonsilent_region as nonsilent_region
from dalilite.operators.audio.spectrogram import power_spectrum as power_spectrum
from dalilite.operators.audio.spectrogram import spectrogram as spectrogram
from dalilite.operators.boxes.coord_flip import coord_flip as coord_flip
from dalilite.operators.boxes.cropping import random_bbox_crop as random_bbox_crop
from dalilite.operators.boxes.cropping import roi_random_crop as roi_random_crop
from dalilite.operators.boxes.cropping import ssd_random_crop as ssd_random_crop
from dalilite.operators.boxes.encoder import box_encoder as box_encoder
from dalilite.operators.boxes.moving import bb_flip as bb_flip
from dalilite.operators.boxes.moving import bbox_paste as bbox_paste
from dalilite.operators.boxes.moving import bbox_rotate as bbox_rotate
from dalilite.operators.colour.debayer import debayer as debayer
from dalilite.operators.colour.histograms import clahe as clahe
from dalilite.operators.colour.histograms import equalize as equalize
from dalilite.operators.colour.lookup import lookup_table as lookup_table
from dalilite.operators.colour.twist import brightness as brightness
from dalilite.operators.colour.twist import brightness_contrast as brightness_contrast
from dalilite.operators.colour.twist import color_space_conversion as color_space_conversion
from dalilite.operators.colour.twist import color_twist as color_twist
from dalilite.operators.colour.twist import contrast as contrast
from dalilite.operators.colour.twist import hsv as hsv
from dalilite.operators.colour.twist import hue as hue
from dalilite.operators.colour.twist import saturation as saturation
from dalilite.operators.decoders.distortion import (
    jpeg_compression_distortion as jpeg_compression_distortion,
)
from dalilite.operators.decoders.image import peek_image_shape as peek_image_shape
from dalilite.operators.expressions import arithmetic as _arithmetic  # noqa: F401  (+, < and so on)
from dalilite.operators.external.external_source import external_source as external_source
from dalilite.operators.external.python_function import (
    dl_tensor_python_function as dl_tensor_python_function,
)
from dalilite.operators.external.python_function import python_function as python_function
from dalilite.operators.filters.linear import filter as filter
from dalilite.operators.filters.linear import gaussian_blur as gaussian_blur
from dalilite.operators.filters.linear import laplacian as laplacian
from dalilite.operators.geometry.paste import multi_paste as multi_paste
from dalilite.operators.geometry.paste import paste as paste
from dalilite.operators.geometry.transforms import coord_transform as coord_transform
from dalilite.operators.geometry.warp_plan import grid_mask as grid_mask
from dalilite.operators.geometry.warp_plan import rotate as rotate
from dalilite.operators.geometry.warp_plan import sphere as sphere
from dalilite.operators.geometry.warp_plan import warp_affine as warp_affine
from dalilite.operators.geometry.warp_plan import water as water
from dalilite.operators.image.crop import crop as crop
from dalilite.operators.image.crop_mirror_normalize import (
    crop_mirror_normalize as crop_mirror_normalize,
)
from dalilite.operators.image.flip import flip as flip
from dalilite.operators.image.random_crop import random_crop_generator as random_crop_generator
from dalilite.operators.image.random_crop import random_resized_crop as random_resized_crop
from dalilite.operators.image.resize import resize as resize
from dalilite.operators.image.resize import resize_crop_mirror as resize_crop_mirror
from dalilite.operators.image.tensor_resize import tensor_resize as tensor_resize
from dalilite.operators.random.batches import batch_permutation as batch_permutation
from dalilite.operators.random.batches import cutmix as cutmix
from dalilite.operators.random.batches import mixup as mixup
from dalilite.operators.random.batches import permute_batch as permute_batch
from dalilite.operators.tensor import indexing as _indexing  # noqa: F401  (node[...])
from dalilite.operators.tensor.cast import cast as cast
from dalilite.operators.tensor.cast import cast_like as cast_like
from dalilite.operators.tensor.erase import erase as erase
from dalilite.operators.tensor.filled import constant as constant
from dalilite.operators.tensor.filled import full as full
from dalilite.operators.tensor.filled import full_like as full_like
from dalilite.operators.tensor.filled import ones as ones
from dalilite.operators.tensor.filled import ones_like as ones_like
from dalilite.operators.tensor.filled import zeros as zeros
from dalilite.operators.tensor.filled import zeros_like as zeros_like
from dalilite.operators.tensor.inspection import copy as copy
from dalilite.operators.tensor.inspection import dump_image as dump_image
from dalilite.operators.tensor.inspection import get_property as get_property
from dalilite.operators.tensor.normalize import normalize as normalize
from dalilite.operators.tensor.one_hot import one_hot as one_hot
from dalilite.operators.tensor.pad import pad as pad
from dalilite.operators.tensor.rearrange import cat as cat
from dalilite.operators.tensor.rearrange import stack as stack
from dalilite.operators.tensor.rearrange import transpose as transpose
from dalilite.operators.tensor.sequences import element_extract as element_extract
from dalilite.operators.tensor.sequences import per_frame as per_frame
from dalilite.operators.tensor.sequences import sequence_rearrange as sequence_rearrange
from dalilite.operators.tensor.shapes import expand_dims as expand_dims
from dalilite.operators.tensor.shapes import reinterpret as reinterpret
from dalilite.operators.tensor.shapes import reshape as reshape
from dalilite.operators.tensor.shapes import shapes as shapes
from dalilite.operators.tensor.shapes import squeeze as squeeze
from dalilite.operators.tensor.slice import slice as slice

_catalogue.complete(_sys.modules[__name__])
