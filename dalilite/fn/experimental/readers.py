"""Readers that DALI calls experimental."""

from dalilite.operators.readers.video import experimental_video as video

__all__ = ["video"]
