"""8-bit CIELAB, as look-ups and matrices. On the way there it has OpenCV's fixed-point steps."""

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.rows.builder import RowBuilder
from dalilite._engine.rows.values import Slot

from ..tensor.kernels.mix import mixed
from .lookup import looked_up

_XYZ = np.array(
    [[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]]
) / [[0.950456], [1], [1.088754]]
"""From linear sRGB, relative to the white of daylight."""

_LAB = np.array([[0, 2.55 * 116, 0, -2.55 * 16], [500, -500, 0, 128], [0, 200, -200, 128]])
"""``[M T]``, from the cube roots of X, Y and Z."""

_LINEAR = 255 * 8
"""What stands for 1 in linear RGB and in XYZ, on the way to CIELAB."""

_FINE = 1 << 14
"""What stands for 1 in the cube roots and in linear RGB, on the way back."""

_KNEE = 6 / 29
"""Below this root, CIELAB has a straight line in place of the cube root."""


def _linear(encoded: Array) -> Array:
    return np.where(encoded <= 0.04045, encoded / 12.92, ((encoded + 0.055) / 1.055) ** 2.4)


def _encoded(linear: Array) -> Array:
    return np.where(linear <= 0.0031308, linear * 12.92, 1.055 * linear ** (1 / 2.4) - 0.055)


def _root(value: Array) -> Array:
    return np.where(value < _KNEE**3, value / (3 * _KNEE**2) + 4 / 29, np.cbrt(value))


def _cube(root: Array) -> Array:
    return np.where(root < _KNEE, (root - 4 / 29) * 3 * _KNEE**2, root**3)


_TO_LINEAR = np.rint(_linear(np.arange(256) / 255) * _LINEAR).astype(np.uint16)
_TO_ROOTS = np.rint(_root(np.arange(_LINEAR + 8) / _LINEAR) * 2**15).astype(np.uint16)
# Roots are counted from -1, since colours outside sRGB have negative ones.
_TO_CUBES = _cube(np.arange(3 * _FINE) / _FINE - 1).astype(np.float32)
_TO_ENCODED = np.rint(255 * _encoded(np.arange(_FINE + 1) / _FINE)).astype(np.uint8)


def _without_offset(matrix: Array) -> Array:
    return np.pad(matrix, [(0, 0), (0, 1)])


_FIXED_XYZ = _without_offset(np.rint(_XYZ * 4096) / 4096)
_FIXED_LAB = np.hstack([np.rint(_LAB[:, :3]) / 2**15, _LAB[:, 3:]])
_FROM_LAB = (np.linalg.inv(np.vstack([_LAB, [0, 0, 0, 1]]))[:3] + np.eye(4)[3]) * _FINE
_FROM_XYZ = _without_offset(np.linalg.inv(_XYZ) * _FINE)


def from_rgb(row: RowBuilder, images: Slot) -> Slot:
    """Convert from uint8 RGB."""
    linear = looked_up(row, images, _TO_LINEAR)
    xyz = mixed(row, linear, _FIXED_XYZ, np.uint16)
    roots = looked_up(row, xyz, _TO_ROOTS)
    return mixed(row, roots, _FIXED_LAB, np.uint8)


def to_rgb(row: RowBuilder, images: Slot) -> Slot:
    """Convert to uint8 RGB."""
    roots = mixed(row, images, _FROM_LAB, np.uint16)
    xyz = looked_up(row, roots, _TO_CUBES)
    linear = mixed(row, xyz, _FROM_XYZ, np.uint16)
    return looked_up(row, linear, _TO_ENCODED)
