"""Reading a file as ``Image.open(file).convert("RGB")`` does, whatever that makes of it."""

import numpy as np
from PIL import ImageFile

from dalilite._engine.batches.arrays import Array

from .orientation import Window
from .pillow import Facts, opened


def takes_cut_files() -> bool:
    """Whether the user has told Pillow to decode what is left of a cut-off file."""
    return ImageFile.LOAD_TRUNCATED_IMAGES


def inspect(content: Array) -> Facts:
    """Read a file's header."""
    with opened(content, formats=None) as image:
        return Facts(image.height, image.width, channels=3, orientation=1, least_bytes=0)


def read(content: Array, size: tuple[int, int], window: Window, channels: int, deep: bool) -> Array:
    """As `pillow.read`, but always to uint8 RGB."""
    top, left, height, width = window
    with opened(content, formats=None) as image:
        image.load()
        if (image.height, image.width) != size:
            raise ValueError("its headers disagree about its size")
        part = image.crop((left, top, left + width, top + height))
        return np.asarray(part if part.mode == "RGB" else part.convert("RGB"))
