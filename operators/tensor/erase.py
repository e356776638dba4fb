"""`fn.erase`."""

from collections.abc import Sequence

import numpy as np

from dalilite.arguments import MAX_COORDINATE, Option, exclusive, find_axes, ragged, reals
from dalilite.batch import Array, Batch, strides_of
from dalilite.declare import operator
from dalilite.graph import DataNode, node
from dalilite.packing import copying
from dalilite.stage import Stage
from dalilite.work import Steps, Table

from .window import Fill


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
        anchor=anchor,
        shape=shape,
        axes=axes,
        axis_names=axis_names,
        fill_value=fill_value,
        centered=centered_anchor,
        relative_anchor=bool(normalized or normalized_anchor),
        relative_shape=bool(normalized or normalized_shape),
    )


def _boxes(stage: Stage, anchor: Option, shape: Option, per_box: int) -> tuple[Array, Array]:
    """Starts and sizes as (box, sample, axis). A sample with fewer boxes gets empty ones."""
    (starts, lengths), (sizes, size_lengths) = ragged(stage, anchor), ragged(stage, shape)
    if starts.shape[1] == 0:
        starts, lengths = np.zeros_like(sizes), size_lengths
    stage.require(
        (lengths == size_lengths) & (lengths % per_box == 0),
        lambda row: (
            f"expected {per_box} numbers a box in both anchor and shape, got {lengths[row]} and "
            f"{size_lengths[row]}; name the axes with axis_names"
        ),
    )
    stage.require(
        (abs(starts) <= MAX_COORDINATE) & (abs(sizes) <= MAX_COORDINATE),
        lambda row: f"expected finite boxes, got anchor={starts[row]} and shape={sizes[row]}",
    )
    table = len(stage), sizes.shape[1] // per_box, per_box
    return starts.reshape(table).swapaxes(0, 1), sizes.reshape(table).swapaxes(0, 1)


def _set_up(
    stage: Stage,
    data: Batch,
    *,
    anchor: Option,
    shape: Option,
    axes: Sequence[int] | None,
    axis_names: str | None,
    fill_value: Option,
    centered: bool,
    relative_anchor: bool,
    relative_shape: bool,
) -> Steps[Batch]:
    layout = data.layout or ("HWC" if data.ndim == 3 else "?" * data.ndim)
    chosen = find_axes(data, axes, axis_names) or [i for i, name in enumerate(layout) if name != "C"]
    if not chosen:
        raise ValueError("expected an axis to erase along besides the channels; name it with axes")
    starts, sizes = _boxes(stage, anchor, shape, len(chosen))
    extents = data.shapes[:, chosen].astype(np.float32)
    starts = starts * extents if relative_anchor else starts
    sizes = sizes * extents if relative_shape else sizes
    starts = starts - sizes / 2 if centered else starts

    corners = np.zeros((2, len(starts), *data.shapes.shape), np.int64)
    corners[1] = data.shapes
    corners[..., chosen] = np.maximum([starts, starts + sizes], 0).clip(max=2.0**62)
    first, end = np.minimum(corners, data.shapes)
    offsets = (first * strides_of(data.shapes)).sum(axis=2) * data.dtype.itemsize

    output = stage.allocate(data.shapes, data.dtype, data.layout)
    fill = Fill(stage, reals(stage, "fill_value", fill_value, dtype=np.float64), output)
    calls = [
        fill.boxes(output, output.addresses + offset, box, start[:, fill.axis] * (fill.axis >= 0))
        for offset, start, box in zip(offsets, first, end - first, strict=True)
    ]
    yield Table(copying(data, output), *calls, cost=output.sizes)
    return output
