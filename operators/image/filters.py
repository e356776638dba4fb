"""DALI's resampling filters, and the weights that they give each output position."""

import math

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.memory import address_of
from dalilite._jit import Address, FloatPtr, IntPtr, Record, Scalar, inlined, kernel
from dalilite._jit.machine import clear, pointer, take_scratch


def _tabulate() -> list[Array]:
    # DALI interpolates in tables of these sizes, and matching its floats takes the same ones.
    x = np.abs(np.linspace(-2, 2, 129))
    catmull_rom = np.where(x < 1, (1.5 * x - 2.5) * x * x + 1, ((2.5 - x / 2) * x - 4) * x + 2)
    x = np.linspace(-3, 3, 193)
    lanczos = np.sinc(x) * np.sinc(x / 3)
    gaussian = np.exp(-(np.linspace(-2, 2, 65) ** 2))
    triangle = np.array([0, 1, 0])
    tables = triangle, triangle, catmull_rom, lanczos, triangle, gaussian
    return [np.pad(table.astype(np.float32), (0, 1)) for table in tables]


# All of these are indexed by `DALIInterpType`.
_TABLES = _tabulate()
TABLES = np.array([(address_of(table), len(table) - 1) for table in _TABLES])
"""The address and length of each filter's table. A zero follows each."""
FILTER_COUNT = len(TABLES)
_RADII = np.array([0, 1, 2, 3, 1, 0.5 / math.sqrt(2)])
_DIAMETERS = np.array([2, 2, 2, 2, 2, 4 * math.sqrt(2)], np.float32)


@inlined
def width_of(kind: int, widening: float) -> Scalar:
    """How many source pixels a filter spans; 0 for the nearest neighbour."""
    # The Gaussian goes by way of its float32 deviation, as in DALI. It stops short of zero, so
    # that rounding decides whether a tap at its very edge counts.
    return np.float32(_RADII[kind] * widening) * _DIAMETERS[kind]


AXIS = np.dtype(
    [
        ("size", "i8"),
        ("first", "i8"),
        ("step", "i8"),
        ("held_from", "i8"),
        ("held", "i8"),
        ("table", "i8"),
        ("table_length", "i8"),
        ("filter", "i8"),
        ("resized", "i8"),
        ("goes_first", "i8"),
        ("origin", "f4"),
        ("end", "f4"),
        ("scale", "f4"),
        ("width", "f4"),
    ],
    align=True,
)
"""How one axis is resampled.

The source from `origin` to `end` becomes a resized image of `resized` pixels, whose pixel p is
centred at ``origin + (p + 0.5) * scale``. Output i, of `size`, is that image's pixel
``first + step * i``. Of the source, `held` pixels are in memory, from `held_from` on. The filter
spans `width` source pixels: one of DALI's is given by its `table`, and one of Pillow's by its
number, `filter`. With those, the height is resampled before the width if it `goes_first`.
"""


@kernel
def _find_nearest(axis: Record, summed: bool, starts: IntPtr) -> None:
    # Which pixel wins a near tie depends on rounding, and masks must match DALI's exactly. It
    # multiplies along rows, and adds up float32 steps along the other axes.
    half = np.float32(0.5)
    # With `summed`, the loop starts at pixel 0, so that a window has the whole image's rounding.
    low = min(axis.first, axis.first + axis.step * (axis.size - 1))
    position = np.float32(0)
    for pixel in range(min(low, 0) if summed else low, low + axis.size):
        # A window may start before the resized image. The sum starts at that image's first pixel.
        if not summed or pixel <= 0:
            position = axis.origin + (np.float32(pixel) + half) * axis.scale
        if pixel >= low:
            found = min(max(math.floor(position) - axis.held_from, 0), axis.held - 1)
            starts[(pixel - axis.first) * axis.step] = found
        position += axis.scale


@kernel
def weigh(axis: Record, is_row: bool, free: Address) -> tuple[IntPtr, FloatPtr, int, Address]:
    """Find the source pixels of each output of an `AXIS`.

    Takes at most ``size * (8 + 4 * min(width + 2, held)) + 128`` bytes of scratch from `free`.

    Returns:
        Each output's first source pixel; its weights, which sum to 1; how many each output has;
        and the next free address. No tap lies outside the held pixels.
    """
    starts, free = take_scratch(free, np.int64, axis.size)
    if axis.width == 0:
        weights, free = take_scratch(free, np.float32, axis.size)
        _find_nearest(axis, not is_row, starts)
        for index in range(axis.size):
            weights[index] = 1
        return starts, weights, 1, free

    table = pointer(axis.table, np.float32)
    last_cell = axis.table_length - 1
    half = np.float32(0.5)
    cells_per_pixel = np.float32(last_cell) / axis.width
    support = math.ceil(np.float32(last_cell) / cells_per_pixel)
    taps = min(support, axis.held)
    weights, free = take_scratch(free, np.float32, axis.size * taps)
    clear(weights, axis.size * taps)
    # Where the filter of the resized image's pixel 0 begins, with source pixels at whole numbers.
    first_edge = axis.origin + (
        half * axis.scale - half - np.float32(last_cell) * half / cells_per_pixel
    )
    for index in range(axis.size):
        edge = np.float32(axis.first + axis.step * index) * axis.scale + first_edge
        phase = np.float32(math.ceil(edge)) - edge
        first_pixel = math.ceil(edge) - axis.held_from
        start = starts[index] = min(max(first_pixel, 0), axis.held - taps)
        own_weights = weights + index * taps
        total = np.float32(0)
        for tap in range(support):
            place = (phase + np.float32(tap)) * cells_per_pixel
            if 0 <= place < last_cell + 1:
                cell = int(place)
                weight = table[cell] + (table[cell + 1] - table[cell]) * (place - np.float32(cell))
                # A tap beyond the held pixels adds to the nearest one's weight.
                own_weights[min(max(first_pixel + tap, 0), axis.held - 1) - start] += weight
                total += weight
        gain = np.float32(1) / total if total else total
        for tap in range(taps):
            own_weights[tap] *= gain
    return starts, weights, taps, free
