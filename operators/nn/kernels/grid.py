"""A batch as a matrix with long rows, for the passes that treat each channel on its own.

Vectors run along the rows. Where each channel has long stretches of memory, as in NCHW, a row is
one stretch, and has one channel. Otherwise a row is a few whole pixels or samples, and each column
has one channel.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from dalilite._engine.batches.arrays import Array
from dalilite._jit import ADDRESS, Pointer, Value, align_up, ceil_div, fragment
from dalilite._jit.convert import convert
from dalilite._jit.vector import load_first

from .blocks import prefetch_elements
from .maps import AroundChannels
from .tiles import NHWC, TILING_FIELD, Tiling

PREFETCH_DISTANCE = 2048
"""In elements."""

_SHORTEST_STRETCH = 32
_SHORTEST_ROW = 256
_LONGEST_ALIGNED_ROW = 1024

GRID_FIELDS = [
    ("x", ADDRESS),
    ("y", ADDRESS),  # A second input of the same shape, or 0.
    ("parameters", ADDRESS),  # A table from `Grid.spread`.
    ("target", ADDRESS),
    ("elements", "i8"),  # Of the whole batch. The last row ends there, and may be short.
    ("channels", "i8"),
    ("tiling", TILING_FIELD),  # Its h counts the grid's rows, and its w the columns.
]


class Grid(NamedTuple):
    """The matrix for one shape.

    Attributes:
        column_channels: The channel of each column; None if each row has one channel.
    """

    rows: int
    columns: int
    column_channels: Array | None

    @classmethod
    def of(cls, shape: AroundChannels) -> "Grid":
        """For an array that is not empty."""
        if shape.channels == 1:
            return cls(1, shape.per_channel, None)
        if shape.inner >= _SHORTEST_STRETCH:
            return cls(shape.outer * shape.channels, shape.inner, None)
        # A row holds whole periods of the channels and, unless it gets too long, whole vectors.
        period = shape.channels * shape.inner
        aligned = (math.lcm(period, lanes) for lanes in (64, 16))
        unit = next((length for length in aligned if length <= _LONGEST_ALIGNED_ROW), period)
        columns = align_up(_SHORTEST_ROW, unit)
        rows = ceil_div(shape.outer * period, columns)
        return cls(rows, columns, np.arange(columns) // shape.inner % shape.channels)

    @property
    def is_by_row(self) -> bool:
        """Whether each row has one channel."""
        return self.column_channels is None

    def tiling(self, rows: int, columns: int) -> Tiling:
        """The grid, cut into tiles of this size."""
        return Tiling(NHWC(1, self.rows, self.columns, 1), NHWC(1, rows, columns, 1))

    def spread(self, parameters: Sequence[ArrayLike], dtype: np.dtype[Any]) -> Array:
        """A row for each parameter, with its value for each channel, or else for each column."""
        table = np.array(parameters, dtype)
        return table if self.column_channels is None else table.take(self.column_channels, axis=1)


class GridVariant(NamedTuple):
    """The variant of a pass over a grid.

    Attributes:
        working_dtype: The type of the arithmetic, and of the parameters.
        formula: A function of vectors, which the kernel describes.
        inputs: 1 if the pass reads only `x`, and 2 if it reads `y` too.
    """

    dtype: np.dtype[Any]
    working_dtype: np.dtype[Any]
    lanes: int
    is_by_row: bool
    formula: Any
    inputs: int


def load_inputs(
    arrays: list[Pointer], offset: Value, count: Value, variant: GridVariant
) -> list[Value]:
    """A vector of at most `count` elements from each input, in the working type."""
    vectors = [load_first(one + offset, count, variant.lanes) for one in arrays[: variant.inputs]]
    return [convert(vector, variant.working_dtype) for vector in vectors]


@fragment
def prefetch_inputs(arrays: list[Pointer], offset: Value, variant: GridVariant) -> None:
    """Prefetch the cache lines of one vector of each input."""
    for array in arrays[: variant.inputs]:
        prefetch_elements(array + offset, variant.lanes)


@fragment
def load_parameter(start: Pointer, count: Value, variant: GridVariant) -> Value:
    """A parameter as a vector: the row's one value in all lanes, or `count` columns' values."""
    if variant.is_by_row:
        return start.load().broadcast(variant.lanes)
    return load_first(start, count, variant.lanes)
