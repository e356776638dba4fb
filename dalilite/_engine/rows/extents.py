"""Shapes as Python lists, for row set-ups that reorder, insert, multiply or add up extents.

Whatever is constant is worked out at set-up time, and the rest by the machine's own instructions,
so none of this but `require_equal` costs a compilation.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from dalilite._engine.batches.batch import MAX_AXES
from dalilite._engine.rows.builder import RowBuilder
from dalilite._engine.rows.emitter import Complaint
from dalilite._engine.rows.options import UnknownLength, numbers
from dalilite._engine.rows.values import Cells, Extents, SampleSpec, Slot
from dalilite._engine.stages.arguments import Option
from dalilite._jit.batch_helpers import Ints
from dalilite._jit.row_steps import row_step

Extent = int | Cells
"""A length, a stride or an offset: a constant, or an int64 cell that has been written."""

_LARGEST_EARLY_SIZE = 16


def shape_of(sample: SampleSpec) -> list[Extent]:
    """A sample's extents, each as a constant if it is one."""
    return [
        sample.shape[axis] if extent is None else extent
        for axis, extent in enumerate(sample.extents)
    ]


def channels_of(images: Slot) -> int | None:
    """The extent of the last axis, or None if it is large or differs between the rows of a batch.

    If an earlier stage of the program leaves it open, the program is cut there to find out.
    """
    if images.extents[-1] is None and images.storage.content.is_late:
        raise UnknownLength(images, "expected equally many channels in every sample")
    return images.extents[-1]


def unpacked(cells: Cells) -> list[Extent]:
    """The numbers in some int64 cells."""
    if cells.known is not None:
        return list(cells.known.reshape(-1).tolist())
    return [cells[index] for index in range(len(cells))]


def shape_option(row: RowBuilder, name: str, value: Option) -> list[Extent]:
    """The extents that an option lists. They may be negative."""
    return unpacked(numbers(row, name, value, dtype=np.int64, bounded=True))


def constants_in(shape: Sequence[Extent]) -> Extents:
    """A shape as far as it is constant."""
    return tuple(None if isinstance(extent, Cells) else extent for extent in shape)


def as_cell(row: RowBuilder, extent: Extent) -> Cells:
    """A read-only cell that holds an extent."""
    return extent if isinstance(extent, Cells) else row.constant(extent)


def packed(row: RowBuilder, shape: Sequence[Extent]) -> Cells:
    """Read-only cells that hold some extents side by side."""
    constants = constants_in(shape)
    if None not in constants:
        return row.constant(np.array(constants, np.int64))
    cells = row.variable([extent or 0 for extent in constants], np.int64)
    for axis, extent in enumerate(shape):
        if isinstance(extent, Cells):
            row.assign(cells[axis], extent)
    return cells


def product(row: RowBuilder, factors: Sequence[Extent]) -> Extent:
    """The product of some extents. If it is negative or absurd, the row fails."""
    constant = math.prod(factor for factor in factors if not isinstance(factor, Cells))
    varying: list[Extent] = [factor for factor in factors if isinstance(factor, Cells)]
    if not varying or not constant:
        return constant
    if len(varying) == 1 and constant == 1:
        return varying[0]
    factors = [*varying, constant]
    return row.size(SampleSpec(np.dtype(np.uint8), constants_in(factors), "", packed(row, factors)))


def total(row: RowBuilder, terms: Sequence[Extent]) -> Extent:
    """The sum of some extents or offsets."""
    constant = sum(term for term in terms if not isinstance(term, Cells))
    varying = [term for term in terms if isinstance(term, Cells)]
    if not varying:
        return constant
    if len(varying) == 1 and not constant:
        return varying[0]
    cell = row.variable(constant, np.int64)
    for term in varying:
        row.add(cell, term)
    return cell


def contiguous_strides(row: RowBuilder, shape: Sequence[Extent]) -> list[Extent]:
    """The strides of a shape in C order, in elements."""
    return [product(row, shape[axis + 1 :]) for axis in range(len(shape))]


def described(
    row: RowBuilder, dtype: DTypeLike, shape: Sequence[Extent], layout: str = ""
) -> SampleSpec:
    """The type of a sample that has no memory yet."""
    constants = constants_in(shape)
    if len(shape) > MAX_AXES:
        raise ValueError(f"expected samples of at most {MAX_AXES} axes, got {len(shape)}")
    if any(extent is not None and extent < 0 for extent in constants):
        raise ValueError(f"expected no negative extent, got shape {list(constants)}")
    return SampleSpec(np.dtype(dtype), constants, layout, packed(row, shape))


def new_sample(
    row: RowBuilder, dtype: DTypeLike, shape: Sequence[Extent], layout: str = ""
) -> Slot:
    """As `RowBuilder.sample`, for a shape that is a list."""
    return row.like(described(row, dtype, shape, layout))


def in_shape(
    row: RowBuilder,
    slot: Slot,
    shape: Sequence[Extent],
    layout: str = "",
    dtype: DTypeLike | None = None,
) -> Slot:
    """As `RowBuilder.reshaped`, for a shape that is a list. It must hold as many bytes."""
    result = described(row, slot.dtype if dtype is None else dtype, shape, layout)
    return row.reshaped(slot, result.extents, layout, result.shape, result.dtype)


def is_tiny(sample: SampleSpec) -> bool:
    """Whether a sample always has so few elements that any kernel on it is as cheap as a step."""
    return sample.fixed_size is not None and sample.fixed_size <= _LARGEST_EARLY_SIZE


def are_same(left: Sequence[Extent], right: Sequence[Extent]) -> bool:
    """Whether two shapes are sure to be equal: each extent is the same constant, or cell."""

    def identity(extent: Extent) -> tuple[str, int]:
        return ("cell", extent.offset) if isinstance(extent, Cells) else ("constant", extent)

    return list(map(identity, left)) == list(map(identity, right))


@row_step
def _compare(left: Ints, right: Ints) -> int:
    for index in range(len(left)):
        if left[index] != right[index]:
            return 1
    return 0


def require_equal(
    row: RowBuilder, left: Sequence[Extent], right: Sequence[Extent], fails: Complaint
) -> None:
    """Fail the rows in which two lists of equally many extents differ."""
    assert len(left) == len(right)
    if not are_same(left, right):
        row.step(_compare, packed(row, left), packed(row, right), fails=fails)
