"""Operators that DALI calls experimental."""

from dalilite.operators.geometry.warps import warp_perspective

__all__ = ["warp_perspective"]
