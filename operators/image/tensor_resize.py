"""`fn.tensor_resize`."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.graph.option_types import Numbers
from dalilite._engine.rows.builder import RowBuilder, by_row
from dalilite._engine.rows.emitter import Failure
from dalilite._engine.rows.values import Slot
from dalilite._engine.stages.arguments import Option, exclusive, find_axes
from dalilite._jit.batch_helpers import Ints, Reals
from dalilite._jit.row_steps import Out, row_step

from .resample_plan import HINTS, Filtering, Region, Resampling
from .sizing import Mode, Sizing

_FRAMES, _DEPTH, _CHANNELS = 0, 1, 4
"""Axes of FDHWC."""


@operator(hints=HINTS)
def tensor_resize(
    data: DataNode,
    /,
    *,
    sizes: Numbers | None = None,
    scales: Numbers | None = None,
    axes: Sequence[int] | None = None,
    axis_names: str | None = None,
    size_rounding: Literal["round", "truncate", "ceil"] = "round",
    alignment: Numbers = (0.5,),
    mode: Mode = "default",
    max_size: Sequence[float] | None = None,
    roi_start: Numbers | None = None,
    roi_end: Numbers | None = None,
    roi_relative: bool = False,
    subpixel_scale: bool = True,
    filtering: Filtering,
) -> DataNode:
    """Resize samples of any layout, along up to three neighbouring axes.

    The options from `mode` on are those of `resize`.

    Args:
        sizes: The new extent of each chosen axis.
        scales: The same, as factors.
        axes: The chosen axes; by default, all.
        axis_names: The same, as letters of the layout.
        size_rounding: How an extent becomes whole.
        alignment: The point of each axis, from 0 to 1, that stays in place when it does.
    """
    exclusive(sizes=sizes, scales=scales)
    exclusive(axes=axes, axis_names=axis_names)
    if filtering.pillow_filter is not None:
        raise ValueError("pillow_filter is for images; use resize")
    sizing = Sizing(
        size=scales if sizes is None else sizes,
        mode=mode,
        max_size=max_size,
        roi_start=roi_start,
        roi_end=roi_end,
        roi_relative=roi_relative,
        subpixel_scale=subpixel_scale,
    )
    if sizing.size is None:
        raise ValueError("expected sizes or scales")
    return node(
        _set_up,
        data,
        sizing=sizing.checked(),
        is_scaled=sizes is None,
        axes=axes,
        names=axis_names,
        rounding=size_rounding,
        alignment=alignment,
        filtering=filtering,
    )


@row_step
def _as_volumes(
    shape: Ints,
    chosen: Ints,
    chosen_start: Reals,
    chosen_end: Reals,
    chosen_sizes: Ints,
    resized: Out[Ints],
    volumes: Out[Ints],
    start: Out[Reals],
    end: Out[Reals],
    sizes: Out[Ints],
) -> int:
    """See a sample as FDHWC: axes before those that change are frames, and later ones channels."""
    # Find the first and the last axis that change. The last becomes W, and those before H and D.
    first = len(shape)
    last = -1
    for index in range(len(chosen)):
        axis, size = chosen[index], chosen_sizes[index]
        resized[axis] = size
        if size != shape[axis] or chosen_start[index] != 0 or chosen_end[index] != size:
            first = min(first, axis)
            last = max(last, axis)
    if last < 0:
        first = last = 0
    if last - first > 2:
        return 1
    for axis in range(len(shape)):
        if axis < first:
            volumes[_FRAMES] *= shape[axis]
        elif axis > last:
            volumes[_CHANNELS] *= shape[axis]
        else:
            place = axis - last + 2
            volumes[_DEPTH + place] = shape[axis]
            end[place] = shape[axis]
            sizes[place] = resized[axis]
    for index in range(len(chosen)):
        if first <= chosen[index] <= last:
            start[chosen[index] - last + 2] = chosen_start[index]
            end[chosen[index] - last + 2] = chosen_end[index]
    return 0


@by_row
def _set_up(
    row: RowBuilder,
    data: Slot,
    *,
    sizing: Sizing,
    is_scaled: bool,
    axes: Sequence[int] | None,
    names: str | None,
    rounding: str,
    alignment: Option,
    filtering: Filtering,
) -> Slot:
    if not data.ndim:
        raise ValueError("expected samples with at least one axis, got scalars")
    chosen = find_axes(data, axes, names) or list(range(data.ndim))
    extents = row.joined([data.shape[axis] for axis in chosen])
    asked = sizing.region(row, extents, rounding, alignment, is_scaled=is_scaled)
    shape = row.copy_of(data.shape)
    volumes = row.variable([1] * 5, np.int64)
    region = Region(
        row.cells(3, np.float32), row.variable([1] * 3, np.float32), row.variable([1] * 3, np.int64)
    )

    def complaint(at: Failure) -> str:
        return (
            f"expected up to three neighbouring axes to change, got {at(data.shape)} to {at(shape)}"
        )

    row.step(_as_volumes, data.shape, chosen, *asked, shape, volumes, *region, fails=complaint)
    source = row.reshaped(data, (None,) * 5, "FDHWC", volumes)
    resized = row.computed(Resampling(row, source, "FDHWC", region, filtering))
    kept = tuple(None if axis in chosen else extent for axis, extent in enumerate(data.extents))
    return row.reshaped(resized, kept, data.layout, shape)
