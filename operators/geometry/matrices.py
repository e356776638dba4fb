"""A small matrix for each sample, as an array of shape (sample, row, column)."""

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.stages.arguments import Option, coordinates
from dalilite._engine.stages.context import OpContext


def identities(count: int, size: int) -> Array:
    """New float64 matrices."""
    return np.eye(size)[None].repeat(count, axis=0)


def homogeneous(matrices: Array) -> Array:
    """Square matrices from ``[M T]``."""
    squares = identities(len(matrices), matrices.shape[2])
    squares[:, :-1] = matrices
    return squares


def inverted(context: OpContext, squares: Array) -> Array:
    """Raise for one that has no inverse."""
    context.require(
        abs(np.linalg.det(squares)) > 0,
        lambda row: f"expected a matrix that can be inverted, got {squares[row].tolist()}",
    )
    return np.linalg.inv(squares)


def rotations(context: OpContext, angle: Option, axis: Option) -> Array:
    """By degrees: in the plane, from x toward y, or else right-handed about an axis."""
    # In float32, as in DALI, where that decides the canvas at 45 degrees.
    radians = np.radians(coordinates(context, "angle", angle, 1)).astype(np.float64)[:, :, None]
    cosine, sine = np.cos(radians), np.sin(radians)
    if axis is None:
        return cosine * np.eye(2) + sine * [[0, -1], [1, 0]]
    axes = coordinates(context, "axis", axis, 3, np.float64)
    lengths = np.sqrt((axes**2).sum(axis=1, keepdims=True))
    context.require(lengths > 0, lambda _: "expected an axis that is not all zeros")
    unit = (axes / lengths)[:, None]
    along = unit * unit.swapaxes(1, 2)
    return along + cosine * (np.eye(3) - along) + sine * np.cross(np.eye(3), unit)
