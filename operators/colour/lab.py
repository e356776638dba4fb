"""8-bit CIELAB, as look-ups and matrices. On the way there it has OpenCV's fixed-point steps."""

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.stages.context import OpContext
from dalilite._engine.stages.fusion import Staged

from ..tensor.kernels.mix import mixed
from .lookup import looked_up

_XYZ = np.array(
    [[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]]
) / [[0.950456], [1], [1.088754]]
"""From linear sRGB, relative to the white of daylight."""

_LAB = np.array([[0, 2.55 * 116, 0, -2.55 * 16], [500, -500, 0, 128], [0, 200, -200, 128]])
"""From the cube roots of those."""

_LINEAR, _FINE, _KNEE = 255 * 8, 1 << 14, 6 / 29
_SHORT, _BYTE = np.dtype(np.uint16), np.dtype(np.uint8)


def _linear(encoded: Array) -> Array:
    return np.where(encoded <= 0.04045, encoded / 12.92, ((encoded + 0.055) / 1.055) ** 2.4)


def _encoded(linear: Array) -> Array:
    return np.where(linear <= 0.0031308, linear * 12.92, 1.055 * linear ** (1 / 2.4) - 0.055)


def _root(value: Array) -> Array:
    return np.where(value < _KNEE**3, value / (3 * _KNEE**2) + 4 / 29, np.cbrt(value))


def _cube(root: Array) -> Array:
    return np.where(root < _KNEE, (root - 4 / 29) * 3 * _KNEE**2, root**3)


_TO_LINEAR = np.rint(_linear(np.arange(256) / 255) * _LINEAR).astype(_SHORT)
_TO_ROOTS = np.rint(_root(np.arange(_LINEAR + 8) / _LINEAR) * 2**15).astype(_SHORT)
# Roots are counted from -1, since colours outside sRGB have negative ones.
_TO_CUBES = _cube(np.arange(3 * _FINE) / _FINE - 1).astype(np.float32)
_TO_ENCODED = np.rint(255 * _encoded(np.arange(_FINE + 1) / _FINE)).astype(_BYTE)


def _without_offset(matrix: Array) -> Array:
    return np.pad(matrix, [(0, 0), (0, 1)])


_FIXED_XYZ = _without_offset(np.rint(_XYZ * 4096) / 4096)
_FIXED_LAB = np.hstack([np.rint(_LAB[:, :3]) / 2**15, _LAB[:, 3:]])
_FROM_LAB = (np.linalg.inv(np.vstack([_LAB, [0, 0, 0, 1]]))[:3] + np.eye(4)[3]) * _FINE
_FROM_XYZ = _without_offset(np.linalg.inv(_XYZ) * _FINE)


def from_rgb(context: OpContext, images: Batch | Staged) -> Staged:
    """Plan the conversion of uint8 RGB."""
    xyz = mixed(context, looked_up(context, images, _TO_LINEAR), _FIXED_XYZ, _SHORT)
    return mixed(context, looked_up(context, xyz, _TO_ROOTS), _FIXED_LAB, _BYTE)


def to_rgb(context: OpContext, images: Staged) -> Staged:
    """Plan the way back."""
    xyz = looked_up(context, mixed(context, images, _FROM_LAB, _SHORT), _TO_CUBES)
    return looked_up(context, mixed(context, xyz, _FROM_XYZ, _SHORT), _TO_ENCODED)
