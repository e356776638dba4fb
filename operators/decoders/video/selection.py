"""Which frames make up a clip."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array

from .index import MAX_PACKETS

FILL = -1
"""In place of a frame's number: a frame of the fill value."""

PadMode = Literal[
    "none", "constant", "edge", "repeat", "reflect_1001", "symmetric", "reflect_101", "reflect"
]


class Padding(NamedTuple):
    """The options that say what follows a video's last frame.

    Args:
        pad_mode: For the frames A, B and C, ``"none"`` gives ABC; ``"constant"`` ABC and frames of
            `fill_value`; ``"edge"`` or ``"repeat"`` ABCCC; ``"symmetric"`` or ``"reflect_1001"``
            ABCCB; and ``"reflect"`` or ``"reflect_101"`` ABCBA.
        fill_value: From 0 to 255: one value, or one for each channel.
    """

    pad_mode: PadMode = "constant"
    fill_value: Sequence[int] = (0,)

    def checked(self) -> "Padding":
        """Raise for a fill value that is no colour."""
        if len(self.fill_value) not in (1, 3) or not all(0 <= one < 256 for one in self.fill_value):
            raise ValueError(
                f"expected 1 or 3 values from 0 to 255, got fill_value={list(self.fill_value)}"
            )
        return self

    def applied(self, numbers: Array, count: int) -> Array:
        """The frames that stand for some numbers, in a video of `count`."""
        match self.pad_mode:
            case "none":
                return numbers[numbers < count]
            case "constant":
                return np.where(numbers < count, numbers, FILL)
            case "edge" | "repeat":
                return np.minimum(numbers, count - 1)
            case "symmetric" | "reflect_1001":
                period = 2 * count
                return np.minimum(numbers % period, period - 1 - numbers % period)
        period = max(2 * count - 2, 1)
        return np.minimum(numbers % period, period - numbers % period)


def require_clip_length(length: int) -> None:
    """Raise unless a clip can have so many frames."""
    if not 0 <= length <= MAX_PACKETS:
        raise ValueError(f"expected a clip of 0 to {MAX_PACKETS:,} frames, got {length:,}")


def too_short(count: int, needed: int, remedy: str) -> ValueError:
    """The verdict on a video that holds no whole clip."""
    return ValueError(
        f"it has {count:,} frames, and a clip spans {needed:,}; pad it with {remedy}, or leave it "
        'out with on_error="skip"'
    )


def spread(length: int, count: int) -> Array:
    """`length` frames at equal distances, from the first of `count` to the last."""
    gaps = max(length - 1, 1)
    return (2 * np.arange(length) * (count - 1) + gaps) // (2 * gaps)
