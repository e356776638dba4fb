"""The numbers that an image file stores for its pixels, with no palette or scaling applied."""

import numpy as np

from dalilite._engine.batches.arrays import Array

from .. import whole
from . import pillow, png, tiff
from .dispatch import reader_of
from .orientation import upright


def stored_numbers(content: Array, *, turns: bool) -> Array:
    """A mask as HWC with one channel. Colour is taken only if it is all grey.

    Args:
        turns: Whether to turn it upright.
    """
    reader = reader_of(content)
    facts = reader.inspect(content)
    pixels = facts.height * facts.width
    least_bytes = min(facts.least_bytes, whole.ENDLESS)
    whole.require(whole.Claim(least_bytes, pixels, pixels * facts.channels), len(content))
    if reader is png:
        values = png.stored_values(content)
    elif reader is tiff:
        values = tiff.stored_values(content)
    else:
        values = pillow.stored_values(content)
    if values.shape[:2] != (facts.height, facts.width):
        raise ValueError("its headers disagree about its size")
    if values.shape[2] >= 3 and (values[..., 1:3] != values[..., :1]).any():
        raise ValueError(
            "expected a mask with a palette or in grey, got one in colour, which stores no class "
            "numbers; decode it with fn.decoders.image, and map its colours"
        )
    return np.ascontiguousarray(upright(values[..., :1], facts.orientation if turns else 1))
