"""`fn.pad`."""

from collections.abc import Sequence

import numpy as np

from dalilite._engine.batches.batch import Batch
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.stages.arguments import Option, exact, exclusive, or_default
from dalilite._engine.stages.context import OpContext
from dalilite._engine.stages.fusion import Staged
from dalilite._jit.batch_helpers import Ints, IntTable, batch_helper

from .axes import ChosenAxes
from .box import Box
from .kernels.window import copy_window


@operator
def pad(
    data: DataNode,
    /,
    *,
    fill_value: float | DataNode = 0.0,
    axes: Sequence[int] | DataNode | None = None,
    axis_names: str | None = None,
    shape: Sequence[int] | DataNode | None = None,
    align: Sequence[int] | DataNode | None = None,
) -> DataNode:
    """Extend samples at the far end of some axes, by default to the batch's largest extents.

    Args:
        data: Samples of any type.
        fill_value: The value of the new elements.
        axes: The axes to pad; all of them unless this or `axis_names` is given.
        axis_names: The same, as letters of the layout.
        shape: The least extent of each padded axis; -1 for the largest in the batch. Nothing is
            ever cut.
        align: Rounds each padded extent up to a multiple of this, after `shape`.
    """
    exclusive(axes=axes, axis_names=axis_names)
    return node(
        _set_up,
        data,
        absorbs=(Staged,),
        fill_value=fill_value,
        axes=axes,
        axis_names=axis_names,
        shape=or_default(shape, -1),
        align=or_default(align, 1),
    )


@batch_helper
def _extend(
    shapes: IntTable, axes: IntTable, least: IntTable, largest: Ints, steps: IntTable
) -> None:
    for row in range(len(shapes)):
        for index, axis in enumerate(axes[row]):
            if axis >= 0:
                wanted = least[row, index] if least[row, index] > 0 else largest[axis]
                extent = max(shapes[row, axis], wanted)
                shapes[row, axis] = extent + -extent % steps[row, index]


def _set_up(
    context: OpContext,
    data: Batch | Staged,
    *,
    fill_value: Option,
    axes: Option,
    axis_names: str | None,
    shape: Option,
    align: Option,
) -> Batch | Staged:
    chosen = ChosenAxes(context, data, axes, axis_names, range(data.ndim))
    steps = chosen.read("align", align, np.int64)
    context.require(steps > 0, lambda row: f"expected a positive align, got {steps[row].tolist()}")
    padded = data.shapes.copy()
    largest = data.shapes.max(axis=0, initial=0)
    _extend(padded, chosen.table, chosen.read("shape", shape, np.int64), largest, steps)
    fill = exact(context, "fill_value", fill_value, 1)
    return copy_window(context, data, Box.whole(padded), fill=fill) if data.ndim else data
