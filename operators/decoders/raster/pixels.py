"""Bringing decoded pixels to the colour space and the type that were asked for."""

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.enums import ANY_DATA, BGR, GRAY, DALIImageType, YCbCr

from ...colour.spaces import LUMA, YCBCR, white_of

_BAND_VALUES = 1 << 17


def convert_pixels(pixels: Array, space: DALIImageType, target: Array) -> None:
    """Write HWC `pixels` (grey or RGB, perhaps with more bands) to `target`, scaled to its range.

    It goes down in bands, since the float64 values of a whole photo would take gigabytes. Each band
    is read before it is written, so `pixels` may be the last bytes of `target` itself.
    """
    only_copies = pixels.dtype == target.dtype and space not in (GRAY, YCbCr)
    rows = len(target) if only_copies else _BAND_VALUES // max(target[:1].size, 1)
    rows = max(rows, 1)
    for top in range(0, len(target), rows):
        _convert_band(pixels[top : top + rows], space, target[top : top + rows])


def _convert_band(pixels: Array, space: DALIImageType, target: Array) -> None:
    white, offset = white_of(pixels.dtype), np.zeros(1)
    if space is not ANY_DATA:
        pixels = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., :1]
    dtype = pixels.dtype
    if space is BGR:
        pixels = pixels[..., ::-1]
    elif space is GRAY and pixels.shape[2] == 3:
        pixels = pixels @ LUMA[:, None]
    elif space is YCbCr:
        pixels = np.broadcast_to(pixels, target.shape) @ YCBCR
        # DALI's offsets are 1/16 and 1/2 of the range, which for integers counts zero too.
        offset = np.array([1, 8, 8]) / 16 * (white_of(target.dtype) + (target.dtype.kind != "f"))
    if pixels.dtype == dtype == target.dtype and space is not YCbCr:
        _copy(pixels, target)
        return
    scaled = pixels * np.float64(white_of(target.dtype) / white) + offset
    if target.dtype.kind != "f":
        scaled = np.floor(np.nan_to_num(scaled) + 0.5).clip(0, white_of(target.dtype))
    target[...] = scaled


def _copy(pixels: Array, target: Array) -> None:
    """Copy pixels, or repeat their one channel in each of the target's."""
    if pixels.shape == target.shape and pixels[0].flags.c_contiguous:
        target[...] = pixels
        return
    # NumPy would otherwise run its inner loop once for each pixel, which takes five times as long.
    for channel in range(target.shape[2]):
        target[..., channel] = pixels[..., channel % pixels.shape[2]]
