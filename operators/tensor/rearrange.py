"""`fn.transpose`, `cat` and `stack`."""

from collections.abc import Sequence

import numpy as np

from dalilite.arguments import exclusive, find_axes
from dalilite.batch import Batch, strides_of
from dalilite.declare import operator
from dalilite.graph import DataNode, node
from dalilite.stage import Stage
from dalilite.work import Steps, Table

from .strided import Strided, strided_copy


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


def _transpose(
    stage: Stage, data: Batch, *, perm: Sequence[int] | None, layout: str | None, follows: bool
) -> Steps[Batch]:
    order = find_axes(data, range(data.ndim)[::-1] if perm is None else perm, None) or []
    if len(order) != data.ndim:
        raise ValueError(f"expected an order of all {data.ndim} axes, got perm={perm}")
    if not layout:
        reordered = data.layout and "".join(data.layout[axis] for axis in order)
        layout = reordered if follows else data.layout
    return transposed(stage, data, order, layout)


def transposed(stage: Stage, data: Batch, order: Sequence[int], layout: str) -> Steps[Batch]:
    """A copy with the axes of each sample in `order`."""
    output = stage.allocate(data.shapes.take(order, axis=1), data.dtype, layout)
    source = Strided(data, strides_of(data.shapes).take(order, axis=1))
    target = Strided(output, strides_of(output.shapes))
    call = strided_copy(output.shapes, source, target)
    yield Table(call, cost=output.sizes, nanoseconds=0.5 * output.total)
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


def _first_with_layout(inputs: Sequence[Batch]) -> Batch:
    if len({(one.dtype, one.ndim) for one in inputs}) > 1:
        found = ", ".join(f"{one.dtype} with {one.ndim}" for one in inputs)
        raise TypeError(f"expected inputs of one type and one number of axes, got {found}")
    return next((one for one in inputs if one.layout), inputs[0])


def _cat(stage: Stage, *inputs: Batch, axis: int, name: str | None) -> Steps[Batch]:
    model = _first_with_layout(inputs)
    (axis,) = find_axes(model, [axis], name) or []
    return _join(stage, inputs, axis, model.layout)


def _stack(stage: Stage, *inputs: Batch, axis: int, name: str | None) -> Steps[Batch]:
    model = _first_with_layout(inputs)
    if not -model.ndim - 1 <= axis <= model.ndim:
        raise ValueError(f"expected a place among {model.ndim} axes, got axis={axis}")
    axis %= model.ndim + 1
    layout = model.layout[:axis] + name + model.layout[axis:] if name else ""
    widened = [one.reshaped(np.insert(one.shapes, axis, 1, axis=1)) for one in inputs]
    return _join(stage, widened, axis, layout)


def _join(stage: Stage, inputs: Sequence[Batch], axis: int, layout: str) -> Steps[Batch]:
    every = np.stack([one.shapes for one in inputs], axis=1)
    stage.require(
        (every == every[:, :1]) | (np.arange(every.shape[2]) == axis),
        lambda row: f"expected shapes that differ only on axis {axis}, got {every[row].tolist()}",
    )
    shapes, ends = every[:, 0].copy(), every[:, :, axis].cumsum(axis=1)
    shapes[:, axis] = ends[:, -1]
    output = stage.allocate(shapes, inputs[0].dtype, layout)
    strides = strides_of(shapes)
    offsets = (ends - every[:, :, axis]).T * strides[:, axis]
    calls = [
        strided_copy(
            one.shapes, Strided(one, strides_of(one.shapes)), Strided(output, strides, offset)
        )
        for one, offset in zip(inputs, offsets, strict=True)
    ]
    yield Table(*calls, cost=output.sizes, nanoseconds=0.2 * output.total)
    return output
