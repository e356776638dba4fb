"""Bringing decoded pixels to the colour space and the type that were asked for."""

from typing import Any

import numpy as np

from dalilite.batch import Array
from dalilite.types import ANY_DATA, BGR, GRAY, DALIImageType, YCbCr

_LUMA = np.array([0.299, 0.587, 0.114])
_YCBCR = (
    np.array(
        [_LUMA * 219, (np.eye(3)[2] - _LUMA) * 224 / 1.772, (np.eye(3)[0] - _LUMA) * 224 / 1.402]
    ).T
    / 255
)
"""ITU-R BT.601 at studio range, from values of 0 to 1."""


def _white(dtype: np.dtype[Any]) -> float:
    return 1.0 if dtype.kind == "f" else float(np.iinfo(dtype).max)


def convert_pixels(pixels: Array, space: DALIImageType, target: Array) -> None:
    """Write HWC `pixels` (grey or RGB, perhaps with alpha) to `target`, scaled to its range."""
    white, offset = _white(pixels.dtype), np.zeros(1)
    if space is not ANY_DATA:
        pixels = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., :1]
    dtype = pixels.dtype
    if space is BGR:
        pixels = pixels[..., ::-1]
    elif space is GRAY and pixels.shape[2] == 3:
        pixels = pixels @ _LUMA[:, None]
    elif space is YCbCr:
        pixels = np.broadcast_to(pixels, target.shape) @ _YCBCR
        # DALI's offsets are 1/16 and 1/2 of the range, which for integers counts zero too.
        offset = np.array([1, 8, 8]) / 16 * (_white(target.dtype) + (target.dtype.kind != "f"))
    if pixels.dtype == dtype == target.dtype and space is not YCbCr:
        target[...] = pixels
        return
    scaled = pixels * np.float64(_white(target.dtype) / white) + offset
    if target.dtype.kind != "f":
        scaled = np.floor(np.nan_to_num(scaled) + 0.5).clip(0, _white(target.dtype))
    target[...] = scaled
