"""Where each kind of warp reads an output pixel. Each is a `warp.Mapping`."""

import numpy as np

from dalilite._jit import LANES, Pointer, Value
from dalilite._jit.vector import floor, intrinsic, multiply_add, where

from .warp_kernel import MAPPINGS, Mapping


def _named(mapping: Mapping) -> str:
    MAPPINGS[mapping.__name__] = mapping
    return mapping.__name__


def _product(matrix: Pointer, point: list[Value], rows: int) -> list[Value]:
    results = []
    for row in range(rows):
        weights = matrix + row * (len(point) + 1)
        total = weights[len(point)].broadcast(LANES)
        for axis in reversed(range(len(point))):
            total = multiply_add(point[axis], weights[axis], total)
        results.append(total)
    return results


def _affine(matrix: Pointer, _: Pointer, centres: list[Value], first: list[Value]) -> list[Value]:
    return _product(matrix, centres, len(centres))


def _projective(
    matrix: Pointer, _: Pointer, centres: list[Value], first: list[Value]
) -> list[Value]:
    *point, depth = _product(matrix, centres, 3)
    return [where(depth.equals(0), 0.5, one / depth) for one in point]


def _waves(head: Pointer, table: Pointer, centres: list[Value], first: list[Value]) -> list[Value]:
    """After the number of rows come each row's shift in x, and each column's in y, from corners."""
    shifts = table + 1 + head[0].astype(np.int64) + first[0]
    return [centres[0] - 0.5 + table[first[1] + 1], centres[1] - 0.5 + shifts.load(LANES)]


def _sphere(head: Pointer, _: Pointer, centres: list[Value], first: list[Value]) -> list[Value]:
    """The numbers are the centre, then the scale per pixel of radius, and a constant scale."""
    x, y = (centres[axis] - head[axis] for axis in (0, 1))
    scale = intrinsic("sqrt", x * x + y * y) / head[2] + head[3]
    return [scale * x + head[0], scale * y + head[1]]


def _grid(matrix: Pointer, _: Pointer, centres: list[Value], first: list[Value]) -> list[Value]:
    """A matrix maps to tiles, and where both fractions are below the next number is outside."""
    x, y = (one - floor(one) for one in _product(matrix, [one - 0.5 for one in centres], 2))
    return [where((x < matrix[6]) & (y < matrix[6]), -1, centres[0]), centres[1]]


AFFINE, PROJECTIVE, WAVES, SPHERE, GRID = map(
    _named, [_affine, _projective, _waves, _sphere, _grid]
)
