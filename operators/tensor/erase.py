"""`fn.erase`."""

from collections.abc import Sequence

import numpy as np

from dalilite._engine.batches.batch import Batch
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.stages.arguments import (
    Option,
    all_valid,
    exact,
    exclusive,
    find_axes,
    ragged,
    reals,
)
from dalilite._engine.stages.context import OpContext
from dalilite._engine.stages.fusion import Staged
from dalilite._engine.stages.packing import copying
from dalilite._jit.batch_helpers import Flags, IntTable, RealTable, batch_helper

from .kernels.window import WindowJobs, fill_values, filling


@operator
def erase(
    data: DataNode,
    /,
    *,
    anchor: Sequence[float] | DataNode = (),
    shape: Sequence[float] | DataNode = (),
    axes: Sequence[int] | None = None,
    axis_names: str | None = None,
    fill_value: Sequence[float] | DataNode = (0.0,),
    centered_anchor: bool = False,
    normalized: bool | None = None,
    normalized_anchor: bool | None = None,
    normalized_shape: bool | None = None,
) -> DataNode:
    """Overwrite boxes in each sample. Their starts and ends are truncated to whole elements.

    Args:
        data: Samples of any type.
        anchor: Where each box starts: a number for each of the axes, box after box.
        shape: The size of each box, likewise. A box spans all of every other axis.
        axes: The axes that the numbers refer to; by default, all but the channels.
        axis_names: The same, as letters of the layout. This wins over `axes`.
        fill_value: One value, or one for each channel.
        centered_anchor: Whether `anchor` is each box's centre.
        normalized: Sets both of the next two.
        normalized_anchor: Whether `anchor` is in fractions of the sample.
        normalized_shape: The same for `shape`.
    """
    exclusive(normalized=normalized, normalized_anchor=normalized_anchor)
    exclusive(normalized=normalized, normalized_shape=normalized_shape)
    return node(
        _set_up,
        data,
        absorbs=(Staged,),
        anchor=anchor,
        shape=shape,
        axes=axes,
        axis_names=axis_names,
        fill_value=fill_value,
        centered=centered_anchor,
        relative_anchor=bool(normalized or normalized_anchor),
        relative_shape=bool(normalized or normalized_shape),
    )


@batch_helper
def _narrow(
    jobs: WindowJobs,
    axes: IntTable,
    starts: RealTable,
    sizes: RealTable,
    relative_start: bool,
    relative_size: bool,
    centered: bool,
    valid: Flags,
) -> None:
    """Narrow jobs that fill whole samples to one box, and clear `valid` for a bad one."""
    for row in range(len(jobs)):
        job = jobs[row]
        target_offset = fill_offset = 0
        is_empty = False
        for axis in range(job.ndim):
            is_empty |= job.shape[axis] == 0
        for index, axis in enumerate(axes[row]):
            extent, start, size = job.shape[axis], starts[row, index], sizes[row, index]
            start = start * np.float32(extent) if relative_start else start
            size = size * np.float32(extent) if relative_size else size
            start = start - size * np.float32(0.5) if centered else start
            if not abs(start) + abs(size) < 2.0**60:
                valid[row] = False
                break
            first = min(max(int(start), 0), extent)
            job.shape[axis] = min(int(start + size), extent) - first
            step = job.itemsize
            for inner in range(axis + 1, job.ndim):
                step *= job.target_shape[inner]
            target_offset += first * step
            fill_offset += first * job.itemsize if axis == job.channel_axis else 0
            is_empty |= job.shape[axis] <= 0
        if not is_empty:  # The corner of an empty box may lie outside the sample.
            job.target += target_offset
            job.fill += fill_offset


def _set_up(
    context: OpContext,
    data: Batch | Staged,
    *,
    anchor: Option,
    shape: Option,
    axes: Sequence[int] | None,
    axis_names: str | None,
    fill_value: Option,
    centered: bool,
    relative_anchor: bool,
    relative_shape: bool,
) -> Staged:
    layout = data.layout or ("HWC" if data.ndim == 3 else "?" * data.ndim)
    chosen = find_axes(data, axes, axis_names) or [
        i for i, name in enumerate(layout) if name != "C"
    ]
    if not chosen:
        raise ValueError("expected an axis to erase along besides the channels; name it with axes")
    # A sample with fewer boxes than the others gets empty ones.
    (starts, lengths), (sizes, size_lengths) = ragged(context, anchor), ragged(context, shape)
    if starts.shape[1] == 0:
        starts, lengths = np.zeros_like(sizes), size_lengths
    context.require(
        (lengths == size_lengths) & (lengths % len(chosen) == 0),
        lambda row: (
            f"expected {len(chosen)} numbers a box in both anchor and shape, got {lengths[row]} "
            f"and {size_lengths[row]}; name the axes with axis_names"
        ),
    )
    if isinstance(data, Staged):
        output = data
    else:
        output = Staged(context, data, data.shapes, data.dtype, data.layout)
        output.calls.append(copying(data, output))
    fill = fill_values(context, exact(context, "fill_value", fill_value), output)
    table = reals(context, "axes", tuple(chosen), dtype=np.int64)
    valid = all_valid(context)
    for first in range(0, sizes.shape[1] if len(context) else 0, len(chosen)):
        output.calls.append(call := filling(output, *fill))
        box = starts[:, first:], sizes[:, first:]
        _narrow(call.jobs, table, *box, relative_anchor, relative_shape, centered, valid)
    context.require(
        valid, lambda row: f"expected finite boxes, got anchor={starts[row]} and shape={sizes[row]}"
    )
    return output
