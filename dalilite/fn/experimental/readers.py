"""Readers that DALI calls experimental."""

from dalilite.operators.readers.fits import fits
from dalilite.operators.readers.video import experimental_video as video

__all__ = ["fits", "video"]
