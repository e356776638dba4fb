"""The three transforms of Winograd's F(m x m, r x r) with m + r = 7, on vectors of channels.

In the notation of Lavin and Gray (2016), an m x m square of the output is

    Y = At [(G g Gt) * (Bt d B)] A

for an r x r filter g and a 6x6 patch d of the input, where * is element by element. Along one axis,
the six *points* are a polynomial's values at 0, 1, -1, 2, -2 and infinity. B is the same for each
r. The point at infinity adds to the square's last pixel alone.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from dalilite._jit import Pointer, Value, fragment
from dalilite._jit.machine import prefetch
from dalilite._jit.vector import multiply_add, where

from ..kernels.microkernel import MicroKernel
from ..kernels.tiles import Vectors

PATCH = 6
POINTS = PATCH * PATCH

_Square = list[list[Value]]


class WinogradVariant(NamedTuple):
    """The variant for filters of `taps` by `taps`."""

    microkernel: MicroKernel
    taps: int

    @property
    def square(self) -> int:
        """The side of the square that a patch gives: m."""
        return PATCH + 1 - self.taps

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of all elements."""
        return self.microkernel.dtype

    @property
    def lanes(self) -> int:
        """The elements of a vector."""
        return self.microkernel.lanes

    @property
    def vectors(self) -> Vectors:
        """The variant for the kernels that all algorithms share."""
        return self.microkernel.vectors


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


def _at_two(coefficients: Sequence[Value]) -> Value:
    """``c0 + c1 * 2**2 + c2 * 2**4 ...``: the even part of a polynomial at 2, by Horner's rule."""
    return functools.reduce(lambda total, one: multiply_add(total, 4, one), reversed(coefficients))


def _filter_points(*g: Value) -> list[Value]:
    """G g: the polynomial with the coefficients g at each point, over Lagrange's denominators."""
    even_at_1 = functools.reduce(operator.add, g[0::2]) * (-1 / 6)
    odd_at_1 = functools.reduce(operator.add, g[1::2])
    even_at_2 = _at_two(g[0::2]) * (1 / 24)
    half_odd_at_2 = _at_two(g[1::2])
    return [
        g[0] * (1 / 4),
        multiply_add(odd_at_1, -1 / 6, even_at_1),
        multiply_add(odd_at_1, 1 / 6, even_at_1),
        multiply_add(half_odd_at_2, 1 / 12, even_at_2),
        multiply_add(half_odd_at_2, -1 / 12, even_at_2),
        g[-1],
    ]


def _output_pixels(count: int, *m: Value) -> list[Value]:
    """At m: pixel i is the sum of each product times the i-th power of its point."""
    at_1 = m[1] + m[2], m[1] - m[2]  # For even i, and for odd i.
    at_2 = m[3] + m[4], m[3] - m[4]
    pixels = [multiply_add(at_2[i % 2], 2**i, at_1[i % 2]) for i in range(count)]
    pixels[0] += m[0]
    pixels[-1] += m[5]
    return pixels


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
        # 36 streams are too many for the hardware's prefetcher.
        prefetch(target + 2 * (point.lanes or 1))
        target += point_pitch


@fragment
def transform_filter(
    target: Pointer, point_pitch: Value, taps: Pointer, tap_pitch: Value, variant: WinogradVariant
) -> None:
    """Write the points of one vector of filters."""
    square = _load_square(taps, tap_pitch * variant.taps, tap_pitch, variant.taps, variant.lanes)
    _store_points(target, point_pitch, _along_both_axes(_filter_points, square))


@fragment
def transform_patch(
    target: Pointer, point_pitch: Value, patch: Pointer, row_pitch: Value, variant: WinogradVariant
) -> None:
    """Write the points of a patch in one plane of blocks."""
    square = _load_square(patch, row_pitch, variant.lanes, PATCH, variant.lanes)
    _store_points(target, point_pitch, _along_both_axes(_input_points, square))


@fragment
def transform_products(
    points: Pointer, point_pitch: Value, rows: Value, columns: Value, variant: WinogradVariant
) -> tuple[list[Value], Value]:
    """A square of the output, row by row; and a vector that is 0 unless a pixel is not finite.

    If fewer `rows` or `columns` exist than a square has, the products at infinity along that axis
    may hold anything, and so may the square's last row or column.
    """
    side = variant.square
    products = _load_square(points, point_pitch * PATCH, point_pitch, PATCH, variant.lanes)
    for point in range(POINTS):
        prefetch(points + point_pitch * point + variant.lanes)
    pixels = _along_both_axes(functools.partial(_output_pixels, side), products)

    def total(values: list[Value], count: Value) -> Value:
        return functools.reduce(operator.add, values[:-1]) + where(count >= side, values[-1], 0)

    whole = total([total(pixels[y * side : (y + 1) * side], columns) for y in range(side)], rows)
    return pixels, whole - whole
