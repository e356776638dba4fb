"""Choosing the reader for an image that our JPEG decoder does not take, by its first bytes."""

from typing import Protocol

from dalilite._engine.batches.arrays import Array

from . import as_pillow, jpeg2000, pillow, png, tiff
from .orientation import Window
from .png_chunks import SIGNATURE as PNG_SIGNATURE


class Reader(Protocol):
    """What the module of a format offers. See `pillow` for the arguments."""

    def inspect(self, content: Array) -> pillow.Facts: ...

    def read(
        self, content: Array, size: tuple[int, int], window: Window, channels: int, deep: bool
    ) -> Array: ...


_PNG_BIT_DEPTH_AT = 24


def reader_of(content: Array, *, is_as_pillow: bool = False) -> Reader:
    """The module that reads a file. With `is_as_pillow`, one that gives Pillow's very bytes."""
    start = content[: _PNG_BIT_DEPTH_AT + 1].tobytes()
    if is_as_pillow:
        is_plain_png = start.startswith(PNG_SIGNATURE) and start[_PNG_BIT_DEPTH_AT:] == b"\x08"
        return png if is_plain_png and not as_pillow.takes_cut_files() else as_pillow
    if start.startswith(PNG_SIGNATURE):
        return png
    if start.startswith(tiff.SIGNATURES):
        return tiff
    if start.startswith(jpeg2000.SIGNATURES):
        return jpeg2000
    return pillow
