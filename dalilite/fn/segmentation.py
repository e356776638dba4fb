"""Operators on masks."""

from dalilite.fn import _catalogue

__all__ = _catalogue.export(
    __name__,
    {
        "segmentation.objects": ["random_object_bbox"],
        "segmentation.pixels": ["random_mask_pixel"],
        "segmentation.polygons": ["select_masks"],
    },
)
