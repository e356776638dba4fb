"""Where Pillow's and torchvision's warps read, with each library's own rounding errors.

Positions often fall exactly between two pixels, as under a shear of 0.3. Those errors then decide
which is the nearest. Each `matrix` here is 3x3, from the output to the source.
"""

import numpy as np

from dalilite._engine.rows.builder import RowBuilder
from dalilite._engine.rows.extents import new_sample, total, unpacked
from dalilite._engine.rows.values import Cells
from dalilite._jit import LANES, Pointer, Value, inlined
from dalilite._jit.batch_helpers import Ints, Reals
from dalilite._jit.row_steps import Doubles, Out, row_step
from dalilite._jit.vector import where

from ..geometry.warp_kernel import OutputPixels, mapping
from ..geometry.warp_plan import Parameters

_FIXED_ONE = 2.0**16
_FIXED_LIMIT = 2.0**15
"""Pillow's fixed-point positions have 16 bits after the point, and must stay below this."""


@inlined
def _fixed(value: float) -> float:
    return np.floor(value * _FIXED_ONE + 0.5) / _FIXED_ONE


@inlined
def _fits_fixed_point(matrix: Doubles, height: int, width: int) -> bool:
    for first in (0, 3):
        for x in (0, width):
            for y in (0, height):
                position = x * matrix[first] + y * matrix[first + 1] + matrix[first + 2]
                if not abs(position) < _FIXED_LIMIT:
                    return False
    return True


@row_step
def _tabulate_terms(
    matrix: Doubles, size: Ints, steps: bool, parameters: Out[Reals], terms: Out[Doubles]
) -> int:
    """For each row of the matrix: a constant, a term for each y, and one for each x and beyond.

    Pillow `steps` from pixel to pixel in an affine warp by nearest neighbours: in float64 if that
    only scales and shifts, and else in fixed point. Otherwise it multiplies.
    """
    height, width = size[0], size[1]
    pitch = len(terms) // 3
    parameters[0], parameters[1] = height, width
    only_scales = steps and matrix[1] == 0 and matrix[3] == 0
    is_fixed = steps and not only_scales and _fits_fixed_point(matrix, height, width)
    for coordinate in range(3):
        per_x, per_y = matrix[3 * coordinate], matrix[3 * coordinate + 1]
        constant = matrix[3 * coordinate + 2]
        x_term = y_term = 0.0
        if is_fixed:
            constant = _fixed(constant + per_x * 0.5 + per_y * 0.5)
            per_x, per_y = _fixed(per_x), _fixed(per_y)
        elif only_scales and coordinate == 0:
            x_term, constant = constant + per_x * 0.5, 0.0
        elif only_scales:
            y_term, constant = constant + per_y * 0.5, 0.0

        first = coordinate * pitch
        terms[first] = constant
        for y in range(height):
            terms[first + 1 + y] = y_term if is_fixed or only_scales else per_y * (y + 0.5)
            y_term += per_y
        for x in range(width + LANES):
            terms[first + 1 + height + x] = x_term if is_fixed or only_scales else per_x * (x + 0.5)
            x_term += per_x
    return 0


def pillow_terms(row: RowBuilder, matrix: Cells, size: Cells, steps: bool) -> Parameters:
    """What Pillow's mappings read, for an output of `size`. See `_tabulate_terms`."""
    terms = new_sample(row, np.float64, [3, total(row, [1, *unpacked(size), LANES])])
    row.step(_tabulate_terms, matrix, size, steps, sides := row.cells(2, np.float32), terms)
    return Parameters(sides, (terms,))


def _summed_terms(
    pixels: OutputPixels, sides: Pointer, tables: list[Pointer], count: int
) -> list[Value]:
    x, y = pixels.first
    height, width = (sides[axis].astype(np.int64) for axis in range(2))
    sums = []
    for coordinate in range(count):
        terms = tables[0].view(np.float64) + (1 + height + width + LANES) * coordinate
        sums.append((terms + 1 + height + x).load(LANES) + terms[1 + y] + terms[0])
    return sums


@mapping
def pillow_affine(pixels: OutputPixels, sides: Pointer, tables: list[Pointer]) -> list[Value]:
    """On `pillow_terms`."""
    return _summed_terms(pixels, sides, tables, 2)


@mapping
def pillow_projective(pixels: OutputPixels, sides: Pointer, tables: list[Pointer]) -> list[Value]:
    """On `pillow_terms`."""
    x, y, w = _summed_terms(pixels, sides, tables, 3)
    return [x / w, y / w]


# The parameters of torchvision's mappings start with the matrix's first two rows. Next is the last
# row for a perspective, without its 1, or else the output's centre.
_LAST_ROW = _CENTRE = 6
_HALF_SIDES = 8
_IS_FUSED = 10


@row_step
def _normalize(
    matrix: Doubles, size: Ints, canvas: Ints, is_affine: bool, is_fused: bool, grid: Out[Reals]
) -> int:
    """Scale a matrix to a grid in which the source is 2 wide and high.

    An affine one then goes from the output's centre to the source's.
    """
    for axis in range(2):
        per_x, per_y, constant = matrix[3 * axis], matrix[3 * axis + 1], matrix[3 * axis + 2]
        half_side = np.float32(size[1 - axis] / 2)
        if is_affine:
            constant += (per_x * canvas[1] + per_y * canvas[0] - size[1 - axis]) / 2
        grid[3 * axis] = np.float32(per_x) / half_side
        grid[3 * axis + 1] = np.float32(per_y) / half_side
        grid[3 * axis + 2] = np.float32(constant) / half_side
        grid[_CENTRE + axis] = canvas[1 - axis] / 2 if is_affine else matrix[6 + axis]
        grid[_HALF_SIDES + axis] = half_side
    grid[_IS_FUSED] = is_fused
    return 0


def torch_grid(
    row: RowBuilder, matrix: Cells, size: Cells, canvas: Cells, is_affine: bool, is_fused: bool
) -> Parameters:
    """What torchvision's mappings read, for a source of `size` and an output of `canvas`."""
    grid = row.cells(_IS_FUSED + 1, np.float32)
    row.step(_normalize, matrix, size, canvas, is_affine, is_fused, grid)
    return Parameters(grid)


def _dot(point: list[Value], grid: Pointer, first: int) -> Value:
    """A point times the two weights from `first` on."""
    x, y = point
    x_term = x * grid[first]
    # In float64 the product is exact, as in a fused multiply-add, on any CPU.
    fused = (y.astype(np.float64) * grid[first + 1] + x_term.astype(np.float64)).astype(np.float32)
    return where(grid[_IS_FUSED].differs(0), fused, x_term + y * grid[first + 1])


def _in_pixels(positions: list[Value], grid: Pointer) -> list[Value]:
    """From positions between -1 and 1 to those that count from the first pixel's centre."""
    return [(one + 1) * grid[_HALF_SIDES + axis] - 0.5 for axis, one in enumerate(positions)]


@mapping
def torch_affine(pixels: OutputPixels, grid: Pointer, tables: list[Pointer]) -> list[Value]:
    """On `torch_grid`."""
    point = [one - grid[_CENTRE + axis] for axis, one in enumerate(pixels.centres)]
    return _in_pixels([_dot(point, grid, first) + grid[first + 2] for first in (0, 3)], grid)


@mapping
def torch_projective(pixels: OutputPixels, grid: Pointer, tables: list[Pointer]) -> list[Value]:
    """On `torch_grid`."""
    x, y = (_dot(pixels.centres, grid, first) + grid[first + 2] for first in (0, 3))
    w = _dot(pixels.centres, grid, _LAST_ROW) + 1
    return _in_pixels([x / w - 1, y / w - 1], grid)
