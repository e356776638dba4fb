"""Operators that make affine matrices."""

from dalilite.fn import _catalogue

__all__ = _catalogue.export(
    __name__,
    {
        "geometry.transforms": ["combine", "crop", "rotation", "scale", "shear", "translation"],
    },
)
