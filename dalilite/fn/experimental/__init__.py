"""Operators that DALI calls experimental."""

from dalilite.fn.experimental import readers
from dalilite.operators.filters.rank import dilate, erode, median_blur
from dalilite.operators.geometry.distortions import remap
from dalilite.operators.geometry.warps import warp_perspective

__all__ = ["dilate", "erode", "median_blur", "readers", "remap", "warp_perspective"]
