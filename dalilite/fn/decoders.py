"""Operators that turn the bytes of files into samples."""

from dalilite.operators.decoders.audio import audio
from dalilite.operators.decoders.image import image, image_crop, image_random_crop, image_slice
from dalilite.operators.decoders.inflate import inflate
from dalilite.operators.decoders.mask import mask
from dalilite.operators.decoders.numpy import numpy
from dalilite.operators.decoders.text import text
from dalilite.operators.decoders.video.decoder import video, video_random_clip

__all__ = [
    "audio",
    "image",
    "image_crop",
    "image_random_crop",
    "image_slice",
    "inflate",
    "mask",
    "numpy",
    "text",
    "video",
    "video_random_clip",
]
