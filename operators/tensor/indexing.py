"""``node[...]``: indexing as in NumPy, with nodes as indices too."""

import math
import operator as python_operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.graph.syntax import MEANINGS, NewAxis
from dalilite._engine.rows.builder import RowBuilder, by_row
from dalilite._engine.rows.emitter import Failure
from dalilite._engine.rows.extents import (
    Extent,
    as_cell,
    constants_in,
    contiguous_strides,
    described,
    is_tiny,
    new_sample,
    packed,
    product,
    shape_of,
    total,
    unpacked,
)
from dalilite._engine.rows.folding import evaluated, folded
from dalilite._engine.rows.options import number
from dalilite._engine.rows.values import Cells, Slot
from dalilite._jit import ceil_div
from dalilite._jit.batch_helpers import Ints
from dalilite._jit.row_steps import Out, row_step

from .copying import View, copy_strided
from .windows import Box, Windowed

_FAR = 1 << 62
"""Indices are limited to this, which no extent reaches."""


class _Input(NamedTuple):
    """An index that varies by sample: which of the stage's further inputs holds it."""

    number: int


def _index(data: DataNode, key: Any) -> DataNode:
    nodes: list[DataNode] = []

    def bound(value: Any) -> int | _Input | None:
        if isinstance(value, DataNode):
            nodes.append(value)
            return _Input(len(nodes) - 1)
        if value is not None and not isinstance(value, bool) and hasattr(value, "__index__"):
            return max(min(python_operator.index(value), _FAR), -_FAR)
        if value is not None:
            raise TypeError(f"expected integers, slices and nodes as indices, got {value!r}")
        return None

    items: list[Any] = []
    for item in key if isinstance(key, tuple) else [key]:
        if item is None:  # As in DALI, and unlike in NumPy.
            items.append(slice(None))
        elif isinstance(item, slice):
            items.append(slice(bound(item.start), bound(item.stop), bound(item.step)))
        else:
            items.append(item if item is ... or isinstance(item, NewAxis) else bound(item))
    return indexing(data, *nodes, items=items)


@operator(family="")
def indexing(*inputs: DataNode, items: Any) -> DataNode:
    """Index the first input by `items`, which refer to the others."""
    return node(_set_up, *inputs, absorbs=(Windowed,), items=items)


_Bound = float | Cells
"""An index, or a part of a slice, as float64. NaN stands for None."""


class _Selection(NamedTuple):
    """What a slice takes of one axis. `offset` and `stride` count the sample's elements."""

    offset: Extent
    length: Extent
    stride: Extent


@row_step
def _slice_axis(
    extent: int, stride: int, start: float, stop: float, step: float, selection: Out[Ints]
) -> int:
    """Find a `_Selection` by Python's rules."""
    if step == 0:
        return 1
    # Clipped, a step that exceeds the extent still takes one element.
    whole_step = int(min(max(step, -extent - 1), extent + 1))
    # Bounds are clipped to where a walk can begin or end: backwards, that is one place earlier.
    lowest = -1 if step < 0 else 0
    highest = extent + lowest
    if math.isnan(start):
        first = highest if step < 0 else lowest
    else:
        first = int(min(max(start + extent if start < 0 else start, lowest), highest))
    if math.isnan(stop):
        end = lowest if step < 0 else highest
    else:
        end = int(min(max(stop + extent if stop < 0 else stop, lowest), highest))
    length = max(ceil_div(end - first, whole_step), 0)
    selection[0] = first * stride if length else 0
    selection[1] = length
    selection[2] = whole_step * stride if length > 1 else stride
    return 0


def _sliced(row: RowBuilder, extent: Extent, stride: Extent, bounds: list[_Bound]) -> _Selection:
    """`bounds` are the slice's start, stop and step."""
    count = len(_Selection._fields)
    cells = folded(row, _slice_axis, extent, stride, *bounds, count=count, fails=_zero_step)
    selection = _Selection(*unpacked(cells))
    # The length is constant whenever the extent and the bounds are, whatever the stride.
    constant = evaluated(_slice_axis, extent, 0, *bounds, count=count)
    return selection if constant is None else selection._replace(length=int(constant[1]))


def _zero_step(at: Failure) -> str:
    return "a slice's step cannot be 0"


@row_step
def _index_axis(extent: int, stride: int, index: float, offset: Out[Ints]) -> int:
    if not -extent <= index < extent:
        return 1
    offset[0] = int(index + extent if index < 0 else index) * stride
    return 0


def _offset_of(row: RowBuilder, extent: Extent, stride: Extent, index: _Bound) -> Extent:
    """Where the item at an index starts, in elements. A row that has no such item is bad."""
    if (position := evaluated(_index_axis, extent, 1, index, count=1)) is not None:
        return product(row, [int(position[0]), stride])

    def complaint(at: Failure) -> Exception:
        given = at(index) if isinstance(index, Cells) else index
        length = at(extent) if isinstance(extent, Cells) else extent
        return IndexError(f"index {int(given)} is out of range for an extent of {length}")

    offset = row.cells()
    row.step(_index_axis, extent, stride, index, offset, fails=complaint)
    return offset


def _spelled_out(items: list[Any], ndim: int) -> list[Any]:
    """The items, with whole slices for the ellipsis, or for the axes that they leave out."""
    consumed = sum(item is not ... and not isinstance(item, NewAxis) for item in items)
    if consumed > ndim or items.count(...) > 1:
        raise IndexError(f"expected at most {ndim} indices and one ellipsis, got {consumed}")
    gap = items.index(...) if ... in items else len(items)
    return [*items[:gap], *[slice(None)] * (ndim - consumed), *items[gap + 1 :]]


def _is_whole(item: Any) -> bool:
    is_slice = isinstance(item, slice)
    return is_slice and item.start in (None, 0) and item.stop is None and item.step in (None, 1)


def _narrowed(
    row: RowBuilder, data: Windowed, items: list[Any], read: Callable[..., _Bound]
) -> tuple[Windowed, list[Any]]:
    """Crop a planned sample to its items' bounds, so that nothing outside them is computed.

    Returns:
        The cropped plan, and the items to apply to it: an index has become 0, and a slice has only
        its step left.
    """
    anchor: list[Extent] = [0] * data.ndim
    shape = shape_of(data)
    narrowed_axes = set()
    remaining = list(items)
    item_of_axis = [place for place, item in enumerate(items) if not isinstance(item, NewAxis)]
    for axis in data.window_axes:
        item = items[item_of_axis[axis]]
        if not isinstance(item, slice):
            anchor[axis] = _offset_of(row, shape[axis], 1, read(item))
            shape[axis] = 1
            remaining[item_of_axis[axis]] = 0
            narrowed_axes.add(axis)
            continue
        goes_forward = item.step is None or (isinstance(item.step, int) and item.step > 0)
        if goes_forward and not _is_whole(slice(item.start, item.stop)):
            bounds = [read(item.start), read(item.stop), 1.0]
            anchor[axis], shape[axis], _ = _sliced(row, shape[axis], 1, bounds)
            remaining[item_of_axis[axis]] = slice(None, None, item.step)
            narrowed_axes.add(axis)
    box = Box(
        packed(row, anchor), packed(row, shape), constants_in(shape), frozenset(narrowed_axes)
    )
    return data.cropped(row, box) if narrowed_axes else data, remaining


@by_row
def _set_up(
    row: RowBuilder, given_data: Slot | Windowed, *indices: Slot | Windowed, items: list[Any]
) -> Slot | Windowed:
    def read(bound: int | _Input | None, default: float = math.nan) -> _Bound:
        if not isinstance(bound, _Input):
            return default if bound is None else float(bound)
        given = row.computed(indices[bound.number])
        if given.dtype.kind not in "iu":
            raise TypeError(f"expected integers as indices, got {given.dtype}")
        cell = number(row, "an index", given, np.float64)
        return cell if cell.known is None else float(cell.known)

    items = _spelled_out(items, given_data.ndim)
    if isinstance(given_data, Windowed):
        given_data, items = _narrowed(row, given_data, items, read)
        if all(map(_is_whole, items)):
            return given_data
    data = row.computed(given_data)
    old_shape = shape_of(data)
    old_strides = contiguous_strides(row, old_shape)
    old_axes = zip(old_shape, old_strides, data.layout or [""] * data.ndim, strict=True)
    selections: list[_Selection] = []  # One for each axis of the output.
    offsets: list[Extent] = []
    layout = ""
    # The result is one run of elements, and so can be a view, if the first axis that takes several
    # elements has no gaps, and every later axis is whole.
    is_one_run = True
    takes_several = False
    for item in items:
        if isinstance(item, NewAxis):
            selections.append(_Selection(0, 1, 1))
            layout += item.name
            continue
        extent, stride, letter = next(old_axes)
        if not isinstance(item, slice):
            offsets.append(_offset_of(row, extent, stride, read(item)))
            is_one_run &= not takes_several or extent == 1
            continue
        if _is_whole(item):
            selection = _Selection(0, extent, stride)
        else:
            bounds = [read(item.start), read(item.stop), read(item.step, default=1.0)]
            selection = _sliced(row, extent, stride, bounds)
            is_one_run &= not takes_several and (bounds[2] == 1 or selection.length == 1)
        takes_several |= selection.length != 1
        selections.append(selection)
        offsets.append(selection.offset)
        layout += letter

    shape = [selection.length for selection in selections]
    layout = layout if len(layout) == len(shape) else ""
    source = View(data, [selection.stride for selection in selections], total(row, offsets))
    # A few numbers are better copied, since options read those in the frame without a kernel.
    if is_one_run and not (is_tiny(data) and source.is_constant):
        first_byte = as_cell(row, product(row, [source.offset, data.dtype.itemsize]))
        result = described(row, data.dtype, shape, layout)
        return row.view(data, first_byte, result.extents, layout, result.shape)
    output = new_sample(row, data.dtype, shape, layout)
    copy_strided(row, shape, source, View.at(row, output))
    return output


MEANINGS["getitem"] = _index
