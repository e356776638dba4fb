"""`fn.resize` and `resize_crop_mirror`."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from dalilite.arguments import (
    Number,
    Numbers,
    Option,
    Whole,
    coordinates,
    exclusive,
    first_given,
    layout_of,
)
from dalilite.batch import Array, Batch
from dalilite.declare import operator
from dalilite.fusion import Streamed
from dalilite.graph import DataNode, Node, node
from dalilite.stage import Stage

from .crop import Cropping
from .layouts import SEQUENCES_FIRST
from .resampling import HINTS, MAX_REGION, Filtering, Resampling, spatial_axes

Mode = Literal["default", "stretch", "not_larger", "not_smaller"]


class Sizing(NamedTuple):
    """The options that choose the output's size, and the region that it shows.

    Args:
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
    """

    size: Numbers | None = None
    resize_x: Number | None = None
    resize_y: Number | None = None
    resize_z: Number | None = None
    resize_shorter: Number | None = None
    resize_longer: Number | None = None
    mode: Mode | None = None
    max_size: Sequence[float] | None = None
    roi_start: Numbers | None = None
    roi_end: Numbers | None = None
    roi_relative: bool = False
    subpixel_scale: bool = True

    def checked(self) -> "Sizing":
        """Raise if the options contradict each other. A side becomes a `size` and a `mode`."""
        sides = {"resize_shorter": self.resize_shorter, "resize_longer": self.resize_longer}
        apart = first_given(self.resize_x, self.resize_y, self.resize_z)
        exclusive(size=self.size, **sides, **{"resize_x, resize_y, resize_z": apart})
        exclusive(mode=self.mode, **sides)
        if first_given(self.size, apart, side := first_given(*sides.values())) is None:
            raise ValueError("expected size, resize_x, resize_y, resize_shorter or resize_longer")
        if (self.roi_start is None) != (self.roi_end is None):
            raise ValueError("expected roi_start and roi_end together")
        if side is None:
            return self
        mode: Mode = "not_smaller" if self.resize_longer is None else "not_larger"
        return self._replace(size=side, mode=mode, resize_shorter=None, resize_longer=None)

    def resolve(
        self,
        stage: Stage,
        extents: Array,
        rounded: Callable[[Array], Array] = lambda sizes: sizes + 0.5,
        alignment: Array | float = 0.5,
    ) -> tuple[tuple[Array, Array], Array]:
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
        exact = np.minimum(_fit(abs(asked), spans, self.mode or "default", limit), 2 * MAX_REGION)
        exact = exact.astype(np.float32)
        sizes = np.maximum(
            rounded(exact.astype(np.float64)).astype(np.int64),
            (extents > 0).all(axis=1, keepdims=True),
        )
        start, end = np.where(asked < 0, [end, start], [start, end])
        if self.subpixel_scale:
            # Keep the exact scale, by growing or shrinking the region around one point.
            growth = np.minimum(sizes / np.maximum(exact, 1e-30), 10)
            centre = start + (end.astype(np.float64) - start) * alignment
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
    images: DataNode, /, *, sizing: Sizing, filtering: Filtering, save_attrs: bool = False
) -> DataNode | list[DataNode]:
    """Resize images, sequences or volumes. Pixel centres are at +0.5, and borders repeat.

    Args:
        images: uint8, int16, uint16 or float32 samples.
        save_attrs: Whether to return a second output: each input's int32 spatial shape.
    """
    options = {"sizing": sizing.checked(), "filtering": filtering, "save_attrs": save_attrs}
    outputs = Node(_set_up, (images,), options, 1 + save_attrs, absorbs=(Streamed,)).outputs()
    return outputs if save_attrs else outputs[0]


@operator(hints=HINTS)
def resize_crop_mirror(
    images: DataNode,
    /,
    *,
    mirror: Whole = 0,
    sizing: Sizing,
    cropping: Cropping,
    filtering: Filtering,
) -> DataNode:
    """`resize`, `crop` and `flip` in a row. The window may reach past the image's edge.

    Args:
        mirror: The sum of 1 to reverse the width, 2 the height and 4 the depth.
    """
    options = {"sizing": sizing.checked(), "filtering": filtering, "save_attrs": False}
    resized = Node(_set_up, (images,), options, absorbs=(Streamed,)).outputs()[0]
    return node(_cut, resized, absorbs=(Resampling,), cropping=cropping.checked(), mirror=mirror)


def _cut(stage: Stage, images: Resampling, *, cropping: Cropping, mirror: Option) -> Resampling:
    box, bits = cropping.box(stage, images), coordinates(stage, "mirror", mirror, 1, np.int64)
    if (box.shape != images.shapes)[:, : spatial_axes(images.layout)[0]].any():
        raise ValueError("a crop's depth needs volumes")
    axes = [{"W": 1, "H": 2, "D": 4}.get(letter, 0) for letter in images.layout]
    return images.cropped(box).flipped(bits & axes != 0)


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
