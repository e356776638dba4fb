"""What a program is built for: its inputs' types, and those of their extents that it fixes."""

import functools
import math
from typing import NamedTuple

import numpy as np

from dalilite._engine.batches.batch import Batch
from dalilite._engine.rows.values import Extents

_LARGEST_FIXED_SIZE = 64
_MOST_FIXED_CHANNELS = 8


class Signature(NamedTuple):
    """What a program assumes of one input."""

    dtype: np.dtype
    extents: Extents
    layout: str


def signature_of(batch: Batch, *, is_fixed: bool = False) -> Signature:
    """A batch's type. Extents are fixed for small samples, for channels, and where they are 1.

    With `is_fixed`, all extents are, however large, if the batch's samples have one shape.
    """
    return _signature(batch.dtype, batch.common_extents(), batch.layout, is_fixed)


@functools.lru_cache(256)
def _signature(dtype: np.dtype, common: Extents, layout: str, is_fixed: bool) -> Signature:
    """`common` has the extents that all samples of the batch agree in."""
    known = [extent for extent in common if extent is not None]
    if len(known) == len(common) and (is_fixed or math.prod(known) <= _LARGEST_FIXED_SIZE):
        return Signature(dtype, common, layout)
    if len(common) == 1:
        return Signature(dtype, (None,), layout)

    def if_few(extent: int | None) -> int | None:
        return extent if (extent or 0) <= _MOST_FIXED_CHANNELS else None

    extents = [1 if extent == 1 else None for extent in common]
    # Without a letter for them, the channels or coordinates come last.
    channel_axis = layout.find("C")
    extents[channel_axis] = if_few(common[channel_axis])
    # An option may have a small matrix for each frame.
    if len(common) == 3 and channel_axis < 0 and extents[2]:
        extents[1] = if_few(common[1])
    return Signature(dtype, tuple(extents), layout)
