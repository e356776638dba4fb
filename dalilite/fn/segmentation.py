"""Operators on masks."""

from dalilite.operators.segmentation.objects import random_object_bbox
from dalilite.operators.segmentation.pixels import random_mask_pixel
from dalilite.operators.segmentation.polygons import select_masks

__all__ = ["random_mask_pixel", "random_object_bbox", "select_masks"]
