"""Operators that make affine matrices."""

from dalilite.operators.geometry.transforms import (
    combine,
    crop,
    rotation,
    scale,
    shear,
    translation,
)

__all__ = ["combine", "crop", "rotation", "scale", "shear", "translation"]
