"""`fn.transpose`, `cat` and `stack`."""

from collections.abc import Sequence

import numpy as np

from dalilite._engine.batches.batch import Batch
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.pool.work import SetUp
from dalilite._engine.rows.bridge import run_by_row
from dalilite._engine.rows.builder import RowBuilder, by_row
from dalilite._engine.rows.emitter import Failure
from dalilite._engine.rows.extents import (
    Extent,
    contiguous_strides,
    in_shape,
    is_tiny,
    new_sample,
    product,
    require_equal,
    shape_of,
    total,
)
from dalilite._engine.rows.values import Cells, Slot
from dalilite._engine.stages.arguments import exclusive, find_axes
from dalilite._engine.stages.context import OpContext

from .copying import View, copy_strided
from .kernels.strided import Channels, move_channels

_MOST_SHUFFLED_CHANNELS = 4


@operator
def transpose(
    data: DataNode,
    /,
    *,
    perm: Sequence[int] | None = None,
    output_layout: str | None = None,
    transpose_layout: bool = True,
) -> DataNode:
    """Reorder the axes of each sample.

    Args:
        data: Samples of any type.
        perm: The input's axis for each of the output's; by default, all in reverse.
        output_layout: The output's layout.
        transpose_layout: Without that, whether the layout is reordered too, and not kept as it is.
    """
    return node(_transpose, data, perm=perm, layout=output_layout, follows=transpose_layout)


@by_row
def _transpose(
    row: RowBuilder, data: Slot, *, perm: Sequence[int] | None, layout: str | None, follows: bool
) -> Slot:
    order = find_axes(data, range(data.ndim)[::-1] if perm is None else perm, None) or []
    if len(order) != data.ndim:
        raise ValueError(f"expected an order of all {data.ndim} axes, got perm={perm}")
    if not layout:
        reordered = data.layout and "".join(data.layout[axis] for axis in order)
        layout = reordered if follows else data.layout
    return transposed_slot(row, data, order=order, layout=layout)


def transposed_slot(row: RowBuilder, data: Slot, *, order: Sequence[int], layout: str) -> Slot:
    """A sample with its axes in `order`. It is a view if that moves no element."""
    old_shape = shape_of(data)
    shape = [old_shape[axis] for axis in order]
    moving = [axis for axis in order if old_shape[axis] != 1]
    if moving == sorted(moving):
        return in_shape(row, data, shape, layout)
    output = new_sample(row, data.dtype, shape, layout)
    if is_tiny(data) or not _moved_channels(row, data, output, list(order)):
        strides = contiguous_strides(row, old_shape)
        source = View(data, [strides[axis] for axis in order])
        copy_strided(row, shape, source, View.at(row, output))
    return output


def _moved_channels(row: RowBuilder, data: Slot, output: Slot, order: list[int]) -> bool:
    """Emit a transposition such as HWC to CHW, or back, for a few channels. False for any other."""
    last = data.ndim - 1
    first = next(axis for axis in range(data.ndim) if order[axis] != axis)
    if order[first:] == [last, *range(first, last)]:
        makes_planes = True
        interleaved = shape_of(data)
    elif order[first:] == [*range(first + 1, data.ndim), first]:
        makes_planes = False
        interleaved = shape_of(output)
    else:
        return False
    channels = interleaved[-1]
    if isinstance(channels, Cells) or not 1 < channels <= _MOST_SHUFFLED_CHANNELS:
        return False
    pixels = product(row, interleaved[first:-1])
    row.run(
        row.job(
            move_channels, stop=pixels, pixels=pixels, images=product(row, interleaved[:first])
        ),
        Channels(np.dtype(f"i{data.dtype.itemsize}"), channels, makes_planes),
        reads={"source": data},
        writes={"target": output},
        nanoseconds=0.05 + 0.05 * data.dtype.itemsize,
        grain=1024,
    )
    return True


def transposed(context: OpContext, data: Batch, order: Sequence[int], layout: str) -> SetUp[Batch]:
    """For plain set-ups: as `transposed_slot`."""
    (output,) = yield from run_by_row(
        context, transposed_slot, data, order=tuple(order), layout=layout
    )
    return output


@operator
def cat(*inputs: DataNode, axis: int | None = None, axis_name: str | None = None) -> DataNode:
    """Join samples along one of their axes. They must agree in type, and on all other axes.

    Args:
        inputs: What to join.
        axis: The axis, by default the first.
        axis_name: The same, as a letter of the layout.
    """
    exclusive(axis=axis, axis_name=axis_name)
    return node(_cat, *_some(inputs), axis=axis or 0, name=axis_name)


@operator
def stack(*inputs: DataNode, axis: int = 0, axis_name: str | None = None) -> DataNode:
    """Join samples of one shape and type along a new axis.

    Args:
        inputs: What to join.
        axis: Where the new axis is in the output.
        axis_name: Its letter. Without one, the output has no layout.
    """
    return node(_stack, *_some(inputs), axis=axis, name=axis_name)


def _some(inputs: Sequence[DataNode]) -> Sequence[DataNode]:
    if not inputs:
        raise TypeError("expected at least one input")
    return inputs


def _first_with_layout(inputs: Sequence[Slot]) -> Slot:
    if len({(one.dtype, one.ndim) for one in inputs}) > 1:
        found = ", ".join(f"{one.dtype} with {one.ndim}" for one in inputs)
        raise TypeError(f"expected inputs of one type and one number of axes, got {found}")
    return next((one for one in inputs if one.layout), inputs[0])


@by_row
def _cat(row: RowBuilder, *inputs: Slot, axis: int, name: str | None) -> Slot:
    model = _first_with_layout(inputs)
    (axis,) = find_axes(model, [axis], name) or []
    return _join(row, inputs, axis, model.layout)


@by_row
def _stack(row: RowBuilder, *inputs: Slot, axis: int, name: str | None) -> Slot:
    model = _first_with_layout(inputs)
    if not -model.ndim - 1 <= axis <= model.ndim:
        raise ValueError(f"expected a place among {model.ndim} axes, got axis={axis}")
    axis %= model.ndim + 1
    layout = model.layout[:axis] + name + model.layout[axis:] if name else ""
    widened = [
        in_shape(row, one, [*shape_of(one)[:axis], 1, *shape_of(one)[axis:]]) for one in inputs
    ]
    return _join(row, widened, axis, layout)


def _join(row: RowBuilder, inputs: Sequence[Slot], axis: int, layout: str) -> Slot:
    def complaint(at: Failure) -> str:
        given = [at(one.shape) for one in inputs]
        return f"expected shapes that differ only on axis {axis}, got {given}"

    shapes = list(map(shape_of, inputs))
    before = shapes[0][:axis]
    after = shapes[0][axis + 1 :]
    for shape in shapes[1:]:
        require_equal(row, shape[:axis] + shape[axis + 1 :], before + after, complaint)
    length = total(row, [shape[axis] for shape in shapes])
    output = new_sample(row, inputs[0].dtype, [*before, length, *after], layout)

    # Seen as a matrix with a line for each index before `axis`, each input is a block of columns.
    lines = product(row, before)
    line_size = product(row, [length, *after])
    offset: Extent = 0
    for one, shape in zip(inputs, shapes, strict=True):
        width = product(row, shape[axis:])
        source = View(one, [width, 1])
        copy_strided(row, [lines, width], source, View(output, [line_size, 1], offset))
        offset = total(row, [offset, width])
    return output
