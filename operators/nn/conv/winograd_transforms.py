"""The three transforms of Winograd's F(4x4, 3x3), on vectors of channels.

In the notation of Lavin and Gray (2016), a 4x4 square of the output is

    Y = At [(G g Gt) * (Bt d B)] A

for a 3x3 filter g and a 6x6 patch d of the input, where * is element by element. Along one axis,
the six *points* are a polynomial's values at 0, 1, -1, 2, -2 and infinity.
"""

import functools
import operator
from collections.abc import Callable

from dalilite._jit import Pointer, Value, fragment
from dalilite._jit.vector import multiply_add

from ..kernels.microkernel import MicroKernel

TAPS = 3
OUTPUTS = 4
PATCH = OUTPUTS + TAPS - 1
POINTS = PATCH * PATCH

_Square = list[list[Value]]


def _input_points(d0: Value, d1: Value, d2: Value, d3: Value, d4: Value, d5: Value) -> list[Value]:
    """Bt d. The points x and -x share an even part and an odd part."""
    even_at_1 = multiply_add(d2, -4, d4)
    odd_at_1 = multiply_add(d1, -4, d3)
    even_at_2 = d4 - d2
    half_odd_at_2 = d3 - d1
    return [
        multiply_add(d0 - d2, 4, even_at_2),
        even_at_1 + odd_at_1,
        even_at_1 - odd_at_1,
        multiply_add(half_odd_at_2, 2, even_at_2),
        multiply_add(half_odd_at_2, -2, even_at_2),
        multiply_add(half_odd_at_2, -4, d5 - d3),
    ]


def _filter_points(g0: Value, g1: Value, g2: Value) -> list[Value]:
    """G g."""
    even_at_1 = (g0 + g2) * (-1 / 6)
    even_at_2 = multiply_add(g0, 1 / 24, g2 * (1 / 6))
    return [
        g0 * (1 / 4),
        multiply_add(g1, -1 / 6, even_at_1),
        multiply_add(g1, 1 / 6, even_at_1),
        multiply_add(g1, 1 / 12, even_at_2),
        multiply_add(g1, -1 / 12, even_at_2),
        g2,
    ]


def _output_pixels(m0: Value, m1: Value, m2: Value, m3: Value, m4: Value, m5: Value) -> list[Value]:
    """At m."""
    even_at_1 = m1 + m2
    odd_at_1 = m1 - m2
    even_at_2 = m3 + m4
    odd_at_2 = m3 - m4
    return [
        m0 + even_at_1 + even_at_2,
        multiply_add(odd_at_2, 2, odd_at_1),
        multiply_add(even_at_2, 4, even_at_1),
        multiply_add(odd_at_2, 8, odd_at_1) + m5,
    ]


def _along_both_axes(transform: Callable[..., list[Value]], square: _Square) -> list[Value]:
    """Apply a transform to the rows of a square, and then to its columns. Returns it row by row."""
    rows = [transform(*row) for row in square]
    columns = [transform(*column) for column in zip(*rows, strict=True)]
    return [value for row in zip(*columns, strict=True) for value in row]


def _load_square(
    start: Pointer, row_pitch: Value, column_pitch: Value | int, size: int, lanes: int
) -> _Square:
    return [
        [(start + row_pitch * y + column_pitch * x).load(lanes) for x in range(size)]
        for y in range(size)
    ]


def _store_points(target: Pointer, point_pitch: Value, points: list[Value]) -> None:
    for point in points:
        target.store(point)
        target += point_pitch


@fragment
def transform_filter(
    target: Pointer, point_pitch: Value, taps: Pointer, tap_pitch: Value, variant: MicroKernel
) -> None:
    """Write the points of one vector of filters."""
    square = _load_square(taps, tap_pitch * TAPS, tap_pitch, TAPS, variant.lanes)
    _store_points(target, point_pitch, _along_both_axes(_filter_points, square))


@fragment
def transform_patch(
    target: Pointer, point_pitch: Value, patch: Pointer, row_pitch: Value, variant: MicroKernel
) -> None:
    """Write the points of a patch in one plane of blocks."""
    square = _load_square(patch, row_pitch, variant.lanes, PATCH, variant.lanes)
    _store_points(target, point_pitch, _along_both_axes(_input_points, square))


@fragment
def transform_products(
    points: Pointer, point_pitch: Value, variant: MicroKernel
) -> tuple[list[Value], Value]:
    """A square of the output, row by row; and a vector that is 0 unless a pixel is not finite."""
    square = _load_square(points, point_pitch * PATCH, point_pitch, PATCH, variant.lanes)
    pixels = _along_both_axes(_output_pixels, square)
    total = functools.reduce(operator.add, pixels)
    return pixels, total - total
