"""Operators that DALI calls experimental."""

from dalilite.operators.geometry.warp_plan import warp_perspective

__all__ = ["warp_perspective"]
