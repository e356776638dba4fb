"""Operators on masks."""

from dalilite.operators.segmentation.masks import (
    random_mask_pixel,
    random_object_bbox,
    select_masks,
)

__all__ = ["random_mask_pixel", "random_object_bbox", "select_masks"]
