"""`fn.pad`."""

from collections.abc import Sequence

import numpy as np

from dalilite.arguments import Option, exclusive, reals
from dalilite.batch import Batch
from dalilite.declare import operator
from dalilite.graph import DataNode, node
from dalilite.stage import Stage
from dalilite.work import Steps

from .axes import ChosenAxes
from .window import copy_window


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
        fill_value=fill_value,
        axes=axes,
        axis_names=axis_names,
        shape=-1 if shape in (None, []) else shape,
        align=align or None,
    )


def _set_up(
    stage: Stage,
    data: Batch,
    *,
    fill_value: Option,
    axes: Option,
    axis_names: str | None,
    shape: Option,
    align: Option,
) -> Steps[Batch]:
    chosen = ChosenAxes(stage, data, axes, axis_names, range(data.ndim))
    least = chosen.spread("shape", shape, 1, data.shapes, np.int64)
    padded = np.maximum(data.shapes, np.where(least > 0, least, data.shapes.max(0, initial=0)))
    padded = np.where(chosen.spread("", 1, 0, data.shapes, np.bool_), padded, data.shapes)
    if align is not None:
        steps = chosen.spread("align", align, 1, data.shapes, np.int64)
        stage.require(steps > 0, lambda row: f"expected a positive align, got {steps[row].min()}")
        padded += -padded % steps
    fill = reals(stage, "fill_value", fill_value, 1, np.float64)
    return (yield from copy_window(stage, data, np.zeros_like(padded), padded, fill=fill))
