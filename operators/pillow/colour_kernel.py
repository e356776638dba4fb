"""The kernel that recolours RGB pixels one by one.

In HSV, a colour's *value* is its largest channel, and its *chroma* is that minus its smallest. The
hue goes round six *sectors*, starting at red. In each, one channel is at the value, one at the
minimum, and the third rises or falls between those.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from dalilite._jit import ADDRESS, LANES, JobRecord, Pointer, Thread, Value, fragment, pool_kernel
from dalilite._jit.byte_vectors import interleave_narrowed
from dalilite._jit.machine import pointer
from dalilite._jit.vector import floor, maximum, minimum, store_first, where

from .arithmetic import Library, blended, load_rgb, luma, truncated

GREY, SATURATION, HUE = range(3)

_TO_LEVELS = 256 - 1e-3
"""torchvision multiplies a float image by this, and truncates, to get bytes."""


class Recolouring(NamedTuple):
    """The kernel's variant: `GREY`, `SATURATION` or `HUE`, and as in `Library`."""

    kind: int
    is_torchvision: bool


class _Hsv(NamedTuple):
    """Colours as float32. The hue counts in sectors, from -1 to 5."""

    hue: Value
    saturation: Value
    value: Value


def _to_hsv(rgb: list[Value], sum_type: DTypeLike) -> _Hsv:
    """The hue's terms are added up in `sum_type`."""
    red, green, blue = rgb
    value = maximum(maximum(red, green), blue)
    chroma = value - minimum(minimum(red, green), blue)
    is_grey = chroma.equals(0)
    is_red, is_green = red.equals(value), green.equals(value)

    def shortfall(if_red: Value, if_green: Value, if_blue: Value) -> Value:
        """By which channel is largest: how far another lies below it, as a share of the chroma."""
        other = where(is_red, if_red, where(is_green, if_green, if_blue))
        return ((value - other) / where(is_grey, 1, chroma)).astype(sum_type)

    primary = where(is_red, 0, where(is_green, 2, chroma * 0 + 4)).astype(sum_type)
    hue = primary + shortfall(blue, red, green) - shortfall(green, blue, red)
    return _Hsv(hue.astype(np.float32), chroma / where(is_grey, 1, value), value)


def _to_rgb(
    sector: Value, value: Value, least: Value, falling: Value, rising: Value
) -> list[Value]:
    """Put each of a colour's levels into its channel. `sector` is a whole float32, from 0 to 6."""
    channels = []
    # Green runs two sectors behind red, and blue four.
    for lag in (0, 2, 4):
        own = sector - lag
        own = where(own < 0, own + 6, own)
        level = where(own.equals(1), falling, where(own.equals(4), rising, value))
        channels.append(where((own > 1) & (own < 4), least, level))
    return channels


def _fraction(turns: Value) -> Value:
    return turns - floor(turns)


def _turn_as_pillow(rgb: list[Value], shift: Value) -> list[Value]:
    """Go to an HSV of bytes, and back. Where Pillow computes in float64, so does this."""

    def as_byte(share: Value) -> Value:
        return floor(share.astype(np.float64) * 255).astype(np.float32)

    hue, saturation, value = _to_hsv(rgb, np.float64)
    turns = _fraction(hue.astype(np.float64) * (1 / 6) + 1).astype(np.float32)
    # The byte wraps around at 256, although a full turn is 255.
    hue_byte = (as_byte(turns).astype(np.int32) + (shift * 255).astype(np.int32)) & 0xFF
    saturation_byte = as_byte(saturation)

    # From here on, the numbers are whole, and count in 255ths.
    sixfold = (hue_byte * 6).astype(np.float32)
    sector = floor((sixfold + 0.5) * (1 / 255))
    progress = sixfold - sector * 255

    def lowered(share: Value | int) -> Value:
        product = (value * saturation_byte * share).astype(np.int32).view(np.uint32)
        drop = (product + 255**2 // 2) / 255**2
        return value - drop.view(np.int32).astype(np.float32)

    return _to_rgb(sector, value, lowered(255), lowered(progress), lowered(255 - progress))


def _turn_as_torchvision(rgb: list[Value], shift: Value) -> list[Value]:
    hue, saturation, value = _to_hsv([channel * (1 / 255) for channel in rgb], np.float32)
    turns = _fraction(_fraction(hue * (1 / 6) + 1) + shift.astype(np.float32))
    sector = floor(turns * 6)
    change = saturation * (turns * 6 - sector)
    shares = 1 - saturation, 1 - change, change + (1 - saturation)
    levels = [value, *(share * value for share in shares)]
    return _to_rgb(sector, *(level * _TO_LEVELS for level in levels))


@fragment
def _recolour_vector(
    target: Pointer, source: Pointer, pixel: Value, count: Value, amount: Value, change: Recolouring
) -> None:
    """Write a vector of pixels from number `pixel` on, or `count` if that is fewer."""
    library = Library(change.is_torchvision)
    rgb = load_rgb(source + 3 * pixel, count)
    if change.kind == GREY:
        store_first(target + pixel, truncated(luma(rgb, library)), count)
        return
    if change.kind == SATURATION:
        grey = luma(rgb, library)
        channels = [blended(grey, channel, amount, library) for channel in rgb]
    else:
        turn = _turn_as_torchvision if change.is_torchvision else _turn_as_pillow
        channels = list(map(truncated, turn(rgb, amount)))
    store_first(target + 3 * pixel, interleave_narrowed(channels), 3 * count)


@pool_kernel(source=ADDRESS, target=ADDRESS, amount="f8", start="i8", stop="i8")
def recolour(job: JobRecord, thread: Thread, variant: Recolouring) -> int:
    """Write the pixels from `start` to `stop`. Fails for an `amount` that is out of range."""
    amount, stop = job.amount, job.stop
    if not np.isfinite(amount) or (variant.kind == HUE and abs(amount) > 0.5):
        return 1
    source = pointer(job.source, np.uint8)
    target = pointer(job.target, np.uint8)
    for pixel in range(job.start, stop, LANES):
        _recolour_vector(target, source, pixel, stop - pixel, amount, variant)
    return 0
