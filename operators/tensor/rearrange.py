"""`fn.transpose`, `cat` and `stack`."""

from collections.abc import Sequence

import numpy as np

from dalilite._engine.batches.batch import Batch, strides_of
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.pool.work import KernelWork, SetUp
from dalilite._engine.stages.arguments import exclusive, find_axes
from dalilite._engine.stages.context import OpContext

from .kernels.strided import Strided, strided_copy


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
    context: OpContext,
    data: Batch,
    *,
    perm: Sequence[int] | None,
    layout: str | None,
    follows: bool,
) -> SetUp[Batch]:
    order = find_axes(data, range(data.ndim)[::-1] if perm is None else perm, None) or []
    if len(order) != data.ndim:
        raise ValueError(f"expected an order of all {data.ndim} axes, got perm={perm}")
    if not layout:
        reordered = data.layout and "".join(data.layout[axis] for axis in order)
        layout = reordered if follows else data.layout
    return transposed(context, data, order, layout)


def transposed(context: OpContext, data: Batch, order: Sequence[int], layout: str) -> SetUp[Batch]:
    """A copy with the axes of each sample in `order`."""
    output = context.allocate(data.shapes.take(order, axis=1), data.dtype, layout)
    source = Strided(data, strides_of(data.shapes).take(order, axis=1))
    target = Strided(output, strides_of(output.shapes))
    call = strided_copy(output.shapes, source, target)
    yield KernelWork(call, cost=output.sizes, nanoseconds=0.5 * output.total)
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


def _cat(context: OpContext, *inputs: Batch, axis: int, name: str | None) -> SetUp[Batch]:
    model = _first_with_layout(inputs)
    (axis,) = find_axes(model, [axis], name) or []
    return _join(context, inputs, axis, model.layout)


def _stack(context: OpContext, *inputs: Batch, axis: int, name: str | None) -> SetUp[Batch]:
    model = _first_with_layout(inputs)
    if not -model.ndim - 1 <= axis <= model.ndim:
        raise ValueError(f"expected a place among {model.ndim} axes, got axis={axis}")
    axis %= model.ndim + 1
    layout = model.layout[:axis] + name + model.layout[axis:] if name else ""
    widened = [one.reshaped(np.insert(one.shapes, axis, 1, axis=1)) for one in inputs]
    return _join(context, widened, axis, layout)


def _join(context: OpContext, inputs: Sequence[Batch], axis: int, layout: str) -> SetUp[Batch]:
    every = np.stack([one.shapes for one in inputs], axis=1)
    context.require(
        (every == every[:, :1]) | (np.arange(every.shape[2]) == axis),
        lambda row: f"expected shapes that differ only on axis {axis}, got {every[row].tolist()}",
    )
    shapes, ends = every[:, 0].copy(), every[:, :, axis].cumsum(axis=1)
    shapes[:, axis] = ends[:, -1]
    output = context.allocate(shapes, inputs[0].dtype, layout)
    strides = strides_of(shapes)
    offsets = (ends - every[:, :, axis]).T * strides[:, axis]
    calls = [
        strided_copy(
            one.shapes, Strided(one, strides_of(one.shapes)), Strided(output, strides, offset)
        )
        for one, offset in zip(inputs, offsets, strict=True)
    ]
    yield KernelWork(*calls, cost=output.sizes, nanoseconds=0.2 * output.total)
    return output
