"""Small float64 matrices in the cells of a row, stored row after row.

An affine map of n axes is the matrix ``[M T]``, of n rows and n + 1 columns. Constant arguments
give constant results, which are computed once.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from dalilite._engine.rows.builder import RowBuilder
from dalilite._engine.rows.emitter import Failure
from dalilite._engine.rows.folding import folded
from dalilite._engine.rows.options import number, numbers
from dalilite._engine.rows.values import Cells
from dalilite._engine.stages.arguments import Option
from dalilite._jit.row_steps import Doubles, Out, row_step

_RADIANS_PER_DEGREE = np.radians(np.float32(1))


def as_type(row: RowBuilder, values: Cells, dtype: DTypeLike) -> Cells:
    """The same numbers, as float32 or as float64."""
    if values.dtype == dtype:
        return values
    if values.known is not None:
        with np.errstate(over="ignore"):
            return row.constant(values.known, dtype)
    return numbers(row, "", row.from_cells(values, (len(values),)), dtype=dtype)


def affine(
    row: RowBuilder,
    ndim: int,
    entries: dict[tuple[int, int], Cells],
    dtype: DTypeLike = np.float64,
) -> Cells:
    """The identity of `ndim` axes, but for some entries, by their row and column."""
    identity = row.constant(np.eye(ndim, ndim + 1), dtype)
    parts = [identity[index] for index in range(len(identity))]
    for (i, j), entry in entries.items():
        parts[i * (ndim + 1) + j] = entry
    return row.joined(parts) if parts else identity


@row_step
def _compose(first: Doubles, second: Doubles, ndim: int, result: Out[Doubles]) -> int:
    columns = ndim + 1
    for i in range(ndim):
        for j in range(columns):
            for k in range(ndim):
                result[i * columns + j] += second[i * columns + k] * first[k * columns + j]
        result[i * columns + ndim] += second[i * columns + ndim]
    return 0


def composed(row: RowBuilder, maps: Sequence[Cells], ndim: int) -> Cells:
    """The affine map that applies some others, from the first to the last."""
    result = maps[-1]
    for earlier in reversed(maps[:-1]):
        result = folded(row, _compose, earlier, result, ndim, count=len(result))
    return result


@row_step
def _invert(square: Doubles, size: int, work: Out[Doubles]) -> int:
    """Gauss-Jordan elimination with partial pivoting.

    `work` has two squares, one after the other. The row operations that turn the first from
    `square` into the identity turn the second from the identity into the inverse.
    """
    area = size * size
    for index in range(area):
        work[index] = square[index]
    for i in range(size):
        work[area + i * size + i] = 1
    for column in range(size):
        best = column
        for i in range(column + 1, size):
            if abs(work[i * size + column]) > abs(work[best * size + column]):
                best = i
        pivot = work[best * size + column]
        if not abs(pivot) > 0:
            return 1
        for start in range(0, 2 * area, area):
            for j in range(start, start + size):
                entry = work[best * size + j]
                work[best * size + j] = work[column * size + j]
                work[column * size + j] = entry / pivot
        for i in range(size):
            factor = work[i * size + column]
            if i != column:
                for start in range(0, 2 * area, area):
                    for j in range(start, start + size):
                        work[i * size + j] -= factor * work[column * size + j]
    return 0


def inverted(row: RowBuilder, square: Cells, size: int) -> Cells:
    """The inverse of a square matrix. A row whose matrix has none fails."""

    def complaint(at: Failure) -> str:
        rows = np.reshape(at(square), (size, size)).tolist()
        return f"expected a matrix that can be inverted, got {rows}"

    return folded(row, _invert, square, size, count=2 * size**2, fails=complaint)[size**2 :]


def inverted_affine(row: RowBuilder, matrix: Cells, ndim: int) -> Cells:
    """As `inverted`, for an affine map."""
    last_row = row.constant([0] * ndim + [1], np.float64)
    return inverted(row, row.joined([matrix, last_row]), ndim + 1)[: len(matrix)]


@row_step
def _rotate(degrees: np.float32, axis: Doubles, is_inverse: bool, matrix: Out[Doubles]) -> int:
    # The angle is rounded to float32, as in DALI, where that decides the canvas at 45 degrees.
    radians = np.float64(degrees * _RADIANS_PER_DEGREE)
    cosine = np.cos(radians)
    sine = -np.sin(radians) if is_inverse else np.sin(radians)
    if len(axis) == 0:
        matrix[0], matrix[1] = cosine, -sine
        matrix[3], matrix[4] = sine, cosine
        return 0
    length = np.sqrt(axis[0] ** 2 + axis[1] ** 2 + axis[2] ** 2)
    if not length > 0:
        return 1
    # Rodrigues' formula: the part along the axis stays, and the part across it turns.
    for i in range(3):
        for j in range(3):
            along = (axis[i] / length) * (axis[j] / length)
            matrix[4 * i + j] = along + cosine * (np.float64(i == j) - along)
    for k in range(3):
        i, j = (k + 1) % 3, (k + 2) % 3
        matrix[4 * i + j] -= sine * (axis[k] / length)
        matrix[4 * j + i] += sine * (axis[k] / length)
    return 0


def rotation_matrix(
    row: RowBuilder, angle: Option, axis: Option, *, is_inverse: bool = False
) -> Cells:
    """The affine map that turns by degrees: from x toward y, or else right-handed about an axis."""
    degrees = number(row, "angle", angle, bounded=True)
    ndim = 2 if axis is None else 3
    direction = () if axis is None else numbers(row, "axis", axis, 3, np.float64, bounded=True)
    return folded(
        row,
        _rotate,
        degrees,
        direction,
        is_inverse,
        count=ndim * (ndim + 1),
        fails=lambda _: "expected an axis that is not all zeros",
    )
