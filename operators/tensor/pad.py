"""`fn.pad`."""

from collections.abc import Sequence

import numpy as np

from dalilite._engine.batches.batch import Batch
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, Node, node
from dalilite._engine.rows.builder import RowBuilder, by_row
from dalilite._engine.rows.emitter import Failure
from dalilite._engine.rows.options import number
from dalilite._engine.rows.values import Slot
from dalilite._engine.stages.arguments import Option, exclusive, or_default
from dalilite._engine.stages.context import OpContext
from dalilite._jit import align_up
from dalilite._jit.batch_helpers import Ints
from dalilite._jit.row_steps import Doubles, Out, row_step

from .chosen_axes import ChosenAxes
from .windows import Box, copy_window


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
    shape = or_default(shape, -1)
    inputs = [data]
    if isinstance(shape, DataNode) or np.min(shape) <= 0:
        inputs += Node(_largest_extents, (data,), is_auxiliary=True).outputs()
    return node(
        _set_up,
        *inputs,
        fill_value=fill_value,
        axes=axes,
        axis_names=axis_names,
        shape=shape,
        align=or_default(align, 1),
    )


def _largest_extents(context: OpContext, data: Batch) -> Batch:
    largest = np.empty_like(data.shapes)
    largest[:] = data.shapes.max(axis=0, initial=0)
    return Batch.of(largest)


@row_step
def _extend(axes: Ints, least: Doubles, largest: Ints, multiples: Doubles, shape: Out[Ints]) -> int:
    for index in range(len(axes)):
        axis = axes[index]
        if axis < 0:
            continue
        if multiples[index] <= 0:
            return 1
        wanted = int(least[index]) if least[index] > 0 else largest[axis]
        shape[axis] = align_up(max(shape[axis], wanted), int(multiples[index]))
    return 0


@by_row
def _set_up(
    row: RowBuilder,
    data: Slot,
    largest: Slot | None = None,
    *,
    fill_value: Option,
    axes: Option,
    axis_names: str | None,
    shape: Option,
    align: Option,
) -> Slot:
    chosen = ChosenAxes(row, data, axes, axis_names, range(data.ndim))
    multiples = chosen.read("align", align, if_empty=1, is_whole=True)
    least = chosen.read("shape", shape, if_empty=-1, is_whole=True)
    padded = Box.along(row, data, dict.fromkeys(chosen.possible))

    def complaint(at: Failure) -> str:
        return f"expected a positive align, got {list(map(int, at(multiples)))}"

    row.step(
        _extend,
        chosen.table,
        least,
        largest or data.shape,
        multiples,
        padded.shape,
        fails=complaint,
    )
    if isinstance(fill_value, Slot) and fill_value.fixed_size != 1:
        fill_value = row.from_cells(number(row, "fill_value", fill_value, np.float64), ())
    return copy_window(row, data, padded, fill=fill_value) if data.ndim else data
