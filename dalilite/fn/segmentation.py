"""Operators on masks."""

from dalilite.operators.segmentation.masks import random_mask_pixel as random_mask_pixel
from dalilite.operators.segmentation.masks import random_object_bbox as random_object_bbox
from dalilite.operators.segmentation.masks import select_masks as select_masks
