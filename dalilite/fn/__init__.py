"""The operators. In a pipeline they record its graph; on arrays, they run at once."""

from dalilite.fn import decoders as decoders
from dalilite.fn import nn as nn
from dalilite.fn import random as random
from dalilite.fn import readers as readers
from dalilite.fn import reductions as reductions
from dalilite.operators.audio.decibels import to_decibels as to_decibels
from dalilite.operators.audio.mel import mel_filter_bank as mel_filter_bank
from dalilite.operators.audio.mel import mfcc as mfcc
from dalilite.operators.audio.preemphasis import preemphasis_filter as preemphasis_filter
from dalilite.operators.audio.resample import audio_resample as audio_resample
from dalilite.operators.audio.silence import nonsilent_region as nonsilent_region
from dalilite.operators.audio.spectrogram import power_spectrum as power_spectrum
from dalilite.operators.audio.spectrogram import spectrogram as spectrogram
from dalilite.operators.boxes.coord_flip import coord_flip as coord_flip
from dalilite.operators.decoders.image import peek_image_shape as peek_image_shape
from dalilite.operators.expressions import arithmetic as _arithmetic  # noqa: F401  (+, < and so on)
from dalilite.operators.external.external_source import external_source as external_source
from dalilite.operators.external.python_function import python_function as python_function
from dalilite.operators.image.crop import crop as crop
from dalilite.operators.image.crop_mirror_normalize import (
    crop_mirror_normalize as crop_mirror_normalize,
)
from dalilite.operators.image.flip import flip as flip
from dalilite.operators.image.random_crop import random_resized_crop as random_resized_crop
from dalilite.operators.image.resize import resize as resize
from dalilite.operators.tensor import indexing as _indexing  # noqa: F401  (node[...])
from dalilite.operators.tensor.cast import cast as cast
from dalilite.operators.tensor.erase import erase as erase
from dalilite.operators.tensor.normalize import normalize as normalize
from dalilite.operators.tensor.pad import pad as pad
from dalilite.operators.tensor.rearrange import cat as cat
from dalilite.operators.tensor.rearrange import stack as stack
from dalilite.operators.tensor.rearrange import transpose as transpose
from dalilite.operators.tensor.shapes import expand_dims as expand_dims
from dalilite.operators.tensor.shapes import reshape as reshape
from dalilite.operators.tensor.shapes import shapes as shapes
from dalilite.operators.tensor.shapes import squeeze as squeeze
from dalilite.operators.tensor.slice import slice as slice
