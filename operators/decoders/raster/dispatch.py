"""Choosing the reader for an image that our JPEG decoder does not take, by its first bytes."""

from typing import Protocol

from dalilite._engine.batches.arrays import Array

from . import jpeg2000, pillow, png, tiff
from .orientation import Window
from .png_chunks import SIGNATURE as PNG_SIGNATURE


class Reader(Protocol):
    """What the module of a format offers. See `pillow` for the arguments."""

    def inspect(self, content: Array) -> pillow.Facts: ...

    def read(
        self, content: Array, size: tuple[int, int], window: Window, channels: int, deep: bool
    ) -> Array: ...


def reader_of(content: Array) -> Reader:
    """The module that reads a file."""
    start = content[:12].tobytes()
    if start.startswith(PNG_SIGNATURE):
        return png
    if start.startswith(tiff.SIGNATURES):
        return tiff
    if start.startswith(jpeg2000.SIGNATURES):
        return jpeg2000
    return pillow
