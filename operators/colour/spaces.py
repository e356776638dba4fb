"""The definitions of colour spaces."""

from typing import Any

import numpy as np

LUMA = np.array([0.299, 0.587, 0.114])
_BLUE, _RED = np.eye(3)[2] - LUMA, np.eye(3)[0] - LUMA
YCBCR = np.array([LUMA * 219, _BLUE * 224 / 1.772, _RED * 224 / 1.402]).T / 255
"""ITU-R BT.601 at studio range: what a row of RGB values is multiplied by."""

YIQ = np.array([LUMA, [0.596, -0.274, -0.321], [0.211, -0.523, 0.311]])
"""What a column of RGB values is multiplied by."""


def white_of(dtype: np.dtype[Any]) -> float:
    """The value of full intensity."""
    return 1.0 if dtype.kind in "fb" else float(np.iinfo(dtype).max)
