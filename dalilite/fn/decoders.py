"""Operators that turn the bytes of files into samples."""

from dalilite.operators.decoders.image import image, image_crop, image_random_crop, image_slice
