"""`fn.resize`."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from dalilite.arguments import Option, coordinates, exclusive, layout_of
from dalilite.batch import Array, Batch
from dalilite.declare import operator
from dalilite.fusion import Streamed
from dalilite.graph import DataNode, Node
from dalilite.stage import Stage
from dalilite.types import INTERP_LINEAR, DALIDataType, DALIInterpType

from .layouts import SEQUENCES_FIRST
from .resampling import HINTS, MAX_REGION, Filtering, Resampling, spatial_axes

Mode = Literal["default", "stretch", "not_larger", "not_smaller"]


class Sizing(NamedTuple):
    """The options that choose the output's size, and the region that it shows."""

    size: Option
    resize_z: Option
    resize_y: Option
    resize_x: Option
    mode: Mode
    max_size: Sequence[float] | None
    roi_start: Option
    roi_end: Option
    roi_relative: bool
    subpixel_scale: bool

    def resolve(self, stage: Stage, extents: Array) -> tuple[tuple[Array, Array], Array]:
        """Each sample's region, as a start and an end, and its size in pixels."""
        ndim = extents.shape[1]
        start, end = self._region(stage, extents.astype(np.float32))
        if self.size is not None:
            asked = coordinates(stage, "size", self.size, ndim)
        else:
            if ndim == 2 and self.resize_z is not None:
                raise ValueError("resize_z needs volumes, with a D in their layout")
            given = [(name, getattr(self, name)) for name in ("resize_z", "resize_y", "resize_x")]
            asked = np.hstack(
                [coordinates(stage, name, 0 if one is None else one, 1) for name, one in given]
            )[:, -ndim:]
        spans = abs(end - start)
        stage.require(
            (spans > 0) | (asked == 0),
            lambda row: f"cannot resize an empty image, of size {extents[row].tolist()}",
        )
        limit = np.full(spans.shape, np.inf)
        if self.max_size is not None:
            limit = coordinates(stage, "max_size", self.max_size, ndim, np.float64)
            limit = np.where(limit > 0, limit, np.inf)
        exact = np.minimum(_fit(abs(asked), spans, self.mode, limit), 2 * MAX_REGION)
        exact = exact.astype(np.float32)
        sizes = np.maximum(
            (exact + np.float64(0.5)).astype(np.int64), (extents > 0).all(axis=1, keepdims=True)
        )
        start, end = np.where(asked < 0, [end, start], [start, end])
        if self.subpixel_scale:
            # Keep the exact scale, by growing or shrinking the region around its centre.
            growth = np.minimum(sizes / np.maximum(exact, 1e-30), 10)
            centre = (start + end).astype(np.float64) / 2
            start, end = (centre + ([start, end] - centre) * growth).astype(np.float32)
        return (start, end), sizes

    def _region(self, stage: Stage, extents: Array) -> tuple[Array, Array]:
        if self.roi_start is None:
            return np.zeros_like(extents), extents
        unit = extents if self.roi_relative else 1
        start = coordinates(stage, "roi_start", self.roi_start, extents.shape[1]) * unit
        end = coordinates(stage, "roi_end", self.roi_end, extents.shape[1]) * unit
        # A region of no extent becomes a thousandth of a pixel, as in DALI.
        nudge = ((abs(end - start) < 1e-3) & (extents > 0)) * np.float32(5e-4)
        nudge = np.where(start <= end, nudge, -nudge)
        return start - nudge, end + nudge


def _fit(asked: Array, spans: Array, mode: Mode, limit: Array) -> Array:
    """The fractional output size, given the extents that were `asked` for; 0 where none was."""
    given, spans = asked > 0, spans.astype(np.float64)
    count = given.sum(axis=1, keepdims=True)
    divisors = np.where(spans > 0, spans, 1)
    scales = (asked / divisors.astype(np.float32)).astype(np.float64)
    if mode in ("default", "stretch"):
        product = np.where(given, scales, 1).prod(axis=1, keepdims=True)
        average = product ** (1 / np.maximum(count, 1)) if mode == "default" else 1
        return np.minimum(np.where(given, asked, spans * average), limit)
    if mode == "not_smaller":
        scale = scales.max(axis=1, keepdims=True)
    else:
        scale = np.where(given, scales, np.inf).min(axis=1, keepdims=True)
    scale = np.minimum(np.where(count, scale, 1), (limit / divisors).min(axis=1, keepdims=True))
    return np.where(given & (scales == scale), asked, spans * scale)


@operator(hints=[*HINTS, "image_type"])
def resize(
    images: DataNode,
    /,
    *,
    size: Sequence[float] | DataNode | None = None,
    resize_x: float | DataNode | None = None,
    resize_y: float | DataNode | None = None,
    resize_z: float | DataNode | None = None,
    resize_shorter: float | DataNode | None = None,
    resize_longer: float | DataNode | None = None,
    mode: Mode | None = None,
    max_size: Sequence[float] | None = None,
    roi_start: Sequence[float] | DataNode | None = None,
    roi_end: Sequence[float] | DataNode | None = None,
    roi_relative: bool = False,
    subpixel_scale: bool = True,
    interp_type: DALIInterpType | DataNode = INTERP_LINEAR,
    min_filter: DALIInterpType | DataNode | None = None,
    mag_filter: DALIInterpType | DataNode | None = None,
    antialias: bool = True,
    dtype: DALIDataType | None = None,
    save_attrs: bool = False,
) -> DataNode | list[DataNode]:
    """Resize images, sequences or volumes. Pixel centres are at +0.5, and borders repeat.

    Args:
        images: uint8, int16, uint16 or float32 samples.
        size: The output's (height, width) or (depth, height, width). 0 leaves an extent to
            `mode`, and a negative one flips its axis.
        resize_x: The width, given apart.
        resize_y: The height, given apart.
        resize_z: The depth, given apart.
        resize_shorter: The shorter side, keeping the aspect ratio.
        resize_longer: The longer side, keeping the aspect ratio.
        mode: ``"default"`` scales missing extents by the average of the others, and ``"stretch"``
            leaves them. ``"not_larger"`` and ``"not_smaller"`` keep the aspect ratio, and fit
            inside or around the size.
        max_size: A limit for all extents, or for each.
        roi_start: Where the region to show starts, in the order of `size`.
        roi_end: Where it ends; before the start, it flips the axis.
        roi_relative: Whether the region is in fractions of the image.
        subpixel_scale: Whether rounding the size adjusts the region, and not the scale.
        interp_type: The filter.
        min_filter: The filter for shrinking, if another.
        mag_filter: The filter for enlarging, if another.
        antialias: Whether filters widen when shrinking.
        dtype: FLOAT, or by default the input's type.
        save_attrs: Whether to return a second output: each input's int32 spatial shape.
    """
    apart = next((one for one in (resize_x, resize_y, resize_z) if one is not None), None)
    ways = {"size": size, "resize_shorter": resize_shorter, "resize_longer": resize_longer}
    exclusive(**ways, **{"resize_x, resize_y, resize_z": apart})
    exclusive(mode=mode, resize_shorter=resize_shorter, resize_longer=resize_longer)
    extent = next((one for one in ways.values() if one is not None), None)
    if extent is None and apart is None:
        raise ValueError("expected size, resize_x, resize_y, resize_shorter or resize_longer")
    if (roi_start is None) != (roi_end is None):
        raise ValueError("expected roi_start and roi_end together")
    if resize_shorter is not None or resize_longer is not None:
        mode = "not_smaller" if resize_longer is None else "not_larger"
    options = {
        "sizing": Sizing(
            *(extent, resize_z, resize_y, resize_x, mode or "default", max_size),
            roi_start,
            roi_end,
            roi_relative,
            subpixel_scale,
        ),
        "filtering": Filtering(interp_type, min_filter, mag_filter, antialias, dtype),
        "save_attrs": save_attrs,
    }
    outputs = Node(_set_up, (images,), options, 1 + save_attrs, absorbs=(Streamed,)).outputs()
    return outputs if save_attrs else outputs[0]


def _set_up(
    stage: Stage,
    images: Batch | Streamed,
    *,
    sizing: Sizing,
    filtering: Filtering,
    save_attrs: bool,
) -> Resampling | tuple[Resampling, Batch]:
    layout = layout_of(images, SEQUENCES_FIRST)
    extents = images.shapes[:, spatial_axes(layout)]
    region, sizes = sizing.resolve(stage, extents)
    resized = Resampling.plan(stage, images, layout, region, sizes, filtering)
    return (resized, Batch.of(extents.astype(np.int32))) if save_attrs else resized
