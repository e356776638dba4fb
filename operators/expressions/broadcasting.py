"""The shape and the layout of an element-wise result. Operands broadcast as in NumPy."""

from collections.abc import Sequence

import numpy as np

from dalilite._engine.rows.builder import RowBuilder
from dalilite._engine.rows.emitter import Failure
from dalilite._engine.rows.extents import Extent, are_same, constants_in, packed, shape_of
from dalilite._engine.rows.values import Cells, Extents, SampleSpec
from dalilite._jit.batch_helpers import Ints
from dalilite._jit.row_steps import Out, row_step


def aligned_shape(operand: SampleSpec, ndim: int) -> list[Extent]:
    """An operand's shape, with ones before it to make `ndim` axes."""
    return [*[1] * (ndim - operand.ndim), *shape_of(operand)]


def common_layout(operands: Sequence[SampleSpec], ndim: int) -> str:
    """The operands' longest layout, if it names all of the result's axes."""
    layouts = [operand.layout for operand in operands]
    longest = max(layouts, key=len)
    if not all(map(longest.endswith, layouts)):
        raise ValueError(f"expected layouts that are equal or end alike, got {layouts}")
    return longest if len(longest) == ndim else ""


@row_step
def _grow(operand_shape: Ints, shape: Out[Ints]) -> int:
    """Broadcast `shape` with an operand's, aligned at their ends. Fails where they conflict."""
    missing = len(shape) - len(operand_shape)
    for axis in range(len(operand_shape)):
        extent = operand_shape[axis]
        if shape[missing + axis] == 1:
            shape[missing + axis] = extent
        elif extent != 1 and extent != shape[missing + axis]:
            return 1
    return 0


def common_shape(row: RowBuilder, operands: Sequence[SampleSpec]) -> tuple[Extents, Cells]:
    """The shape that some operands broadcast to. The rows in which they conflict fail."""
    ndim = max(operand.ndim for operand in operands)
    shapes = [aligned_shape(operand, ndim) for operand in operands]
    shape: list[Extent] = []
    may_conflict = False
    for column in zip(*shapes, strict=True):
        candidates = [extent for extent in column if isinstance(extent, Cells) or extent != 1]
        constants = [extent for extent in candidates if not isinstance(extent, Cells)]
        # Unless the row fails, a constant other than 1 is the result's extent.
        shape.append([*constants, *candidates, 1][0])
        may_conflict |= not all(are_same([extent], shape[-1:]) for extent in candidates)

    extents = constants_in(shape)
    if not may_conflict:
        # Sharing an operand's cells lets later operations see that the shapes are equal.
        models = (one.shape for one in operands if are_same(shape_of(one), shape))
        return extents, next(models, None) or packed(row, shape)

    def complaint(at: Failure) -> str:
        return "cannot broadcast shapes " + " and ".join(str(at(one.shape)) for one in operands)

    cells = row.variable(np.ones(ndim), np.int64)
    for operand in operands:
        row.step(_grow, operand.shape, cells, fails=complaint)
    return extents, cells
