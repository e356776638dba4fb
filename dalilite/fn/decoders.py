"""Operators that turn the bytes of files into samples."""

from dalilite.operators.decoders.audio import audio as audio
from dalilite.operators.decoders.image import image as image
from dalilite.operators.decoders.image import image_crop as image_crop
from dalilite.operators.decoders.image import image_random_crop as image_random_crop
from dalilite.operators.decoders.image import image_slice as image_slice
from dalilite.operators.decoders.numpy import numpy as numpy
