"""Operators that DALI calls experimental."""

from dalilite.operators.geometry.warping import warp_perspective as warp_perspective
