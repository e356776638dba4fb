"""Where each kind of warp reads its source. Each function here is a `warp_kernel.Mapping`."""

import numpy as np

from dalilite._jit import LANES, Pointer, Value
from dalilite._jit.vector import (
    counting,
    floor,
    intrinsic,
    load_first,
    maximum,
    minimum,
    multiply_add,
    where,
)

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
def affine(pixels: OutputPixels, matrix: Pointer, tables: list[Pointer]) -> list[Value]:
    """The parameters are ``[M T]``."""
    return _product(matrix, pixels.centres, len(pixels.centres))


@mapping
def projective(pixels: OutputPixels, matrix: Pointer, tables: list[Pointer]) -> list[Value]:
    """The parameters are a 3x3 homography. A point at infinity reads the first pixel."""
    x, y, w = _product(matrix, pixels.centres, 3)
    return [where(w.equals(0), 0.5, one / w) for one in (x, y)]


@mapping
def waves(pixels: OutputPixels, parameters: Pointer, tables: list[Pointer]) -> list[Value]:
    """Shift x by a table's entry for the row, and y by another's for the column.

    The two tables lie end to end, and have room for whole vectors. The parameters are the length of
    each, and whether to shift at all. As in DALI, shifts count from a pixel's corner.
    """
    first_x, y = pixels.first
    table = tables[0]
    x_shifts = table[y].broadcast(LANES)
    y_shifts = (table + parameters[0].astype(np.int64) + first_x).load(LANES)
    is_applied = parameters[1].differs(0)
    return [
        where(is_applied, centre - 0.5 + shifts, centre)
        for centre, shifts in zip(pixels.centres, [x_shifts, y_shifts], strict=True)
    ]


@mapping
def radial(pixels: OutputPixels, parameters: Pointer, tables: list[Pointer]) -> list[Value]:
    """Scale the distance r from a centre by ``r / radius + base``.

    The parameters are the centre's x and y, the radius and the base.
    """
    centre_x, centre_y, radius, base = (parameters[index] for index in range(4))
    x = pixels.centres[0] - centre_x
    y = pixels.centres[1] - centre_y
    scale = intrinsic("sqrt", x * x + y * y) / radius + base
    return [scale * x + centre_x, scale * y + centre_y]


@mapping
def grid(pixels: OutputPixels, parameters: Pointer, tables: list[Pointer]) -> list[Value]:
    """Read each pixel itself, but read outside the source within a square in each tile's corner.

    The parameters are ``[M T]`` from pixels to tiles, and then the side of the squares in tiles.
    """
    corners = [centre - 0.5 for centre in pixels.centres]
    x, y = (one - floor(one) for one in _product(parameters, corners, 2))
    side = parameters[6]
    is_masked = (x < side) & (y < side)
    return [where(is_masked, -1, pixels.centres[0]), pixels.centres[1]]


@mapping
def looked_up(pixels: OutputPixels, size: Pointer, tables: list[Pointer]) -> list[Value]:
    """The tables have an x and a y for each pixel. The parameters are their height and width."""
    first_x, y = pixels.first
    width = size[1].astype(np.int64)
    return [load_first(table + y * width + first_x, width - first_x, LANES) for table in tables]


def _scrambled(bits: Value) -> Value:
    """A hash of uint32 lanes: MurmurHash3's finalizer."""
    bits = (bits ^ (bits >> 16)) * 0x85EBCA6B
    bits = (bits ^ (bits >> 13)) * 0xC2B2AE35
    return bits ^ (bits >> 16)


@mapping
def jittered(pixels: OutputPixels, parameters: Pointer, tables: list[Pointer]) -> list[Value]:
    """Read a random neighbour within the image, whose height and width the parameters start with.

    Then comes the number of shifts to choose among. The table is a random uint64.
    """
    height, width, count = (parameters[index] for index in range(3))
    first_x, y = pixels.first
    columns = counting(np.uint32, LANES) + first_x
    positions = []
    for axis, (centre, extent) in enumerate(zip(pixels.centres, [width, height], strict=True)):
        line_key = _scrambled((tables[0].view(np.uint32) + axis).load() + y.astype(np.uint32))
        top_24_bits = (_scrambled(columns + line_key) >> 8).view(np.int32)
        shift = floor(top_24_bits.astype(np.float32) * (count * 2.0**-24)) - floor(count * 0.5)
        positions.append(minimum(maximum(centre + shift, 0), extent - 1))
    return positions
