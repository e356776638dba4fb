"""Operators that give the values of Pillow, or of torchvision on tensors."""

from dalilite.operators.pillow.colours import grayscale, hue, saturation
from dalilite.operators.pillow.filters import gaussian_blur, sharpness
from dalilite.operators.pillow.tones import (
    autocontrast,
    brightness,
    contrast,
    equalize,
    posterize,
    solarize,
    solarize_add,
)
from dalilite.operators.pillow.warps import transform

__all__ = [
    "autocontrast",
    "brightness",
    "contrast",
    "equalize",
    "gaussian_blur",
    "grayscale",
    "hue",
    "posterize",
    "saturation",
    "sharpness",
    "solarize",
    "solarize_add",
    "transform",
]
