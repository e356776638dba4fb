"""Operators that DALI calls experimental."""

from dalilite.fn import _catalogue
from dalilite.fn.experimental import readers

__all__ = _catalogue.export(
    __name__,
    {
        "filters.rank": ["dilate", "erode", "median_blur"],
        "geometry.distortions": ["remap"],
        "geometry.warps": ["warp_perspective"],
    },
)
__all__ += ["readers"]
