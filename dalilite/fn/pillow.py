"""Operators that give the values of Pillow, or of torchvision on tensors."""

from dalilite.fn import _catalogue

__all__ = _catalogue.export(
    __name__,
    {
        "pillow.colours": ["grayscale", "hue", "saturation"],
        "pillow.filters": ["gaussian_blur", "sharpness"],
        "pillow.tones": [
            "autocontrast",
            "brightness",
            "contrast",
            "equalize",
            "posterize",
            "solarize",
            "solarize_add",
        ],
        "pillow.warps": ["transform"],
    },
)
