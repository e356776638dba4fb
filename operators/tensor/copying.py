"""Copying between strided views of samples, in a row program."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dalilite._engine.rows.builder import RowBuilder
from dalilite._engine.rows.extents import (
    Extent,
    as_cell,
    constants_in,
    contiguous_strides,
    is_tiny,
    packed,
    product,
    shape_of,
    total,
)
from dalilite._engine.rows.values import Cells, Slot
from dalilite._jit import LANES

from .kernels.strided import Unit, copy_view

_LARGEST_UNIT_BYTES = 32


class View(NamedTuple):
    """Some of a sample's elements: a stride for each axis, and where they start, in elements."""

    slot: Slot
    strides: Sequence[Extent]
    offset: Extent = 0

    @classmethod
    def at(cls, row: RowBuilder, slot: Slot, corner: Sequence[Extent] = ()) -> "View":
        """A box along the sample's own axes, from a corner inside it; by default from its start."""
        strides = contiguous_strides(row, shape_of(slot))
        steps = [product(row, pair) for pair in zip(corner, strides, strict=False)]
        return cls(slot, strides, total(row, steps))

    @property
    def is_constant(self) -> bool:
        """Whether it has the same elements in every row."""
        return None not in constants_in([*self.strides, self.offset])


def copy_strided(row: RowBuilder, shape: Sequence[Extent], source: View, target: View) -> None:
    """Copy between views of one shape and type, which lie inside their samples or are empty."""
    is_constant = None not in constants_in(shape) and source.is_constant and target.is_constant
    if is_constant and is_tiny(source.slot) and is_tiny(target.slot) and target.slot.storage.inline:
        _copy_one_by_one(row, shape, source, target)
        return
    count = as_cell(row, product(row, shape))
    itemsize = source.slot.dtype.itemsize
    ndim = len(shape)
    unit = Unit(itemsize)
    is_last_dense = ndim > 0 and source.strides[-1] == target.strides[-1] == 1
    # A short last axis that is dense on both sides, such as a pixel's channels, moves as one.
    if is_last_dense and isinstance(shape[-1], int):
        is_whole = all(view.slot.extents[-1:] == (shape[-1],) for view in (source, target))
        if is_whole and 0 < shape[-1] * itemsize <= _LARGEST_UNIT_BYTES:
            unit = Unit(shape[-1] * itemsize)
            ndim -= 1
    # Copying long runs is bound by the memory, so a sample's threads would gain nothing.
    is_memcpy = is_last_dense and ndim == len(shape)
    # Threads split the first axis that varies, or that has at least `LANES` elements.
    long_axes = (axis for axis in range(ndim) if constants_in(shape)[axis] not in range(LANES))
    split_axis = next(long_axes, 0)
    job = row.job(
        copy_view,
        stop=shape[split_axis] if ndim else 1,
        split_axis=split_axis,
        source_offset=source.offset,
        target_offset=target.offset,
        itemsize=itemsize,
        ndim=ndim,
        shape=packed(row, shape),
        source_strides=packed(row, source.strides),
        target_strides=packed(row, target.strides),
    )
    row.run(
        job,
        unit,
        reads={"source": source.slot},
        writes={"target": target.slot},
        nanoseconds=0.05 * itemsize + (0 if is_memcpy else 0.1),
        per=count,
        is_cheap=is_tiny(target.slot),
        grain=0 if is_memcpy else LANES,
    )


def _copy_one_by_one(row: RowBuilder, shape: Sequence[Extent], source: View, target: View) -> None:
    """Copy a few elements within the frame, which takes no kernel, and so no compilation."""
    slot = source.slot
    if slot.storage.inline is None:
        row.copy_sample(slot := row.like(slot), source.slot)
    for index in np.ndindex(*map(_constant, shape)):
        row.assign(_element(target, index), _element(source._replace(slot=slot), index))


def _constant(extent: Extent) -> int:
    assert not isinstance(extent, Cells)
    return extent


def _element(view: View, index: Sequence[int]) -> Cells:
    """The bytes of one element of a constant view, whose sample lies in the frame."""
    assert view.slot.storage.inline is not None
    steps = (at * _constant(stride) for at, stride in zip(index, view.strides, strict=True))
    itemsize = view.slot.dtype.itemsize
    first = (_constant(view.offset) + sum(steps)) * itemsize
    return view.slot.storage.inline.as_bytes()[first : first + itemsize]
