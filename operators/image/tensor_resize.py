"""`fn.tensor_resize`."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from dalilite._engine.batches.batch import Batch
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.graph.option_types import Numbers
from dalilite._engine.pool.work import SetUp
from dalilite._engine.stages.arguments import Option, coordinates, exclusive, find_axes
from dalilite._engine.stages.context import OpContext

from .resample_plan import HINTS, Filtering, Resampling
from .resize import Mode, Sizing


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


def _set_up(
    context: OpContext,
    data: Batch,
    *,
    sizing: Sizing,
    is_scaled: bool,
    axes: Sequence[int] | None,
    names: str | None,
    rounding: str,
    alignment: Option,
    filtering: Filtering,
) -> SetUp[Batch]:
    chosen = find_axes(data, axes, names) or list(range(data.ndim))
    extents = data.shapes[:, chosen]
    if is_scaled:
        asked = coordinates(context, "scales", sizing.size, len(chosen)) * extents.astype(
            np.float32
        )
        sizing = sizing._replace(size=Batch.of(asked))  # type: ignore[arg-type]
    region, sizes = sizing.resolve(context, extents, rounding, alignment)
    shapes, start, end = (
        data.shapes.copy(),
        np.zeros(data.shapes.shape, "f4"),
        data.shapes.astype("f4"),
    )
    shapes[:, chosen], start[:, chosen], end[:, chosen] = sizes, *region
    changed = np.flatnonzero(((shapes != data.shapes) | (start != 0) | (end != shapes)).any(axis=0))
    first, last = changed[[0, -1]] if len(changed) else (0, 0)
    if last - first > 2 or not data.ndim:
        raise ValueError(
            f"expected up to three neighbouring axes to change, got {changed.tolist()}"
        )
    # As sequences of volumes: axes before those that change are frames, and later ones channels.
    inner, missing = slice(first, last + 1), [(0, 0), (2 - last + first, 0)]
    spatial = np.pad(data.shapes[:, inner], missing, constant_values=1)
    frames, channels = data.shapes[:, :first].prod(axis=1), data.shapes[:, last + 1 :].prod(axis=1)
    volumes = data.reshaped(np.column_stack([frames, spatial, channels]))
    region = np.pad(start[:, inner], missing), np.pad(end[:, inner], missing, constant_values=1)
    sizes = np.pad(shapes[:, inner], missing, constant_values=1)
    resized = yield from Resampling.plan(
        context, volumes, "FDHWC", region, sizes, filtering
    ).compute()
    return resized.reshaped(shapes, data.layout)
