"""Where each kind of warp reads its source. Each function here is a `warp_kernel.Mapping`."""

import numpy as np

from dalilite._jit import LANES, Pointer, Value
from dalilite._jit.vector import floor, intrinsic, multiply_add, where

from .warp_kernel import OutputPixels, mapping


def _product(matrix: Pointer, point: list[Value], rows: int) -> list[Value]:
    """``M @ point + T``, where `matrix` has so many rows of ``[M T]``."""
    results = []
    for row in range(rows):
        weights = matrix + row * (len(point) + 1)
        total = weights[len(point)].broadcast(LANES)
        for axis in reversed(range(len(point))):
            total = multiply_add(point[axis], weights[axis], total)
        results.append(total)
    return results


@mapping
def affine(pixels: OutputPixels, matrix: Pointer, table: Pointer) -> list[Value]:
    """The parameters are ``[M T]``."""
    return _product(matrix, pixels.centres, len(pixels.centres))


@mapping
def projective(pixels: OutputPixels, matrix: Pointer, table: Pointer) -> list[Value]:
    """The parameters are a 3x3 homography. A point at infinity reads the first pixel."""
    x, y, w = _product(matrix, pixels.centres, 3)
    return [where(w.equals(0), 0.5, one / w) for one in (x, y)]


@mapping
def waves(pixels: OutputPixels, parameters: Pointer, table: Pointer) -> list[Value]:
    """Shift x by a table's entry for the row, and y by another's for the column.

    The two tables lie end to end, and have room for whole vectors. The parameters are the length of
    each, and whether to shift at all. As in DALI, shifts count from a pixel's corner.
    """
    first_x, y = pixels.first
    x_shifts = table[y].broadcast(LANES)
    y_shifts = (table + parameters[0].astype(np.int64) + first_x).load(LANES)
    is_applied = parameters[1].differs(0)
    return [
        where(is_applied, centre - 0.5 + shifts, centre)
        for centre, shifts in zip(pixels.centres, [x_shifts, y_shifts], strict=True)
    ]


@mapping
def radial(pixels: OutputPixels, parameters: Pointer, table: Pointer) -> list[Value]:
    """Scale the distance r from a centre by ``r / radius + base``.

    The parameters are the centre's x and y, the radius and the base.
    """
    centre_x, centre_y, radius, base = (parameters[index] for index in range(4))
    x = pixels.centres[0] - centre_x
    y = pixels.centres[1] - centre_y
    scale = intrinsic("sqrt", x * x + y * y) / radius + base
    return [scale * x + centre_x, scale * y + centre_y]


@mapping
def grid(pixels: OutputPixels, parameters: Pointer, table: Pointer) -> list[Value]:
    """Read each pixel itself, but read outside the source within a square in each tile's corner.

    The parameters are ``[M T]`` from pixels to tiles, and then the side of the squares in tiles.
    """
    corners = [centre - 0.5 for centre in pixels.centres]
    x, y = (one - floor(one) for one in _product(parameters, corners, 2))
    side = parameters[6]
    is_masked = (x < side) & (y < side)
    return [where(is_masked, -1, pixels.centres[0]), pixels.centres[1]]
