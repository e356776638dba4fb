"""`fn.resize` and `resize_crop_mirror`."""

import typing
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, Node, node
from dalilite._engine.graph.option_types import Number, Numbers, Whole
from dalilite._engine.stages.arguments import Option, coordinates, exclusive, first_given, layout_of
from dalilite._engine.stages.context import OpContext
from dalilite._engine.stages.handover import Streamed
from dalilite._jit.batch_helpers import DoubleTable, Flags, IntTable, RealTable, batch_helper

from .crop import Cropping
from .layouts import SEQUENCES_FIRST
from .resample_plan import HINTS, MAX_REGION, Filtering, Resampling, spatial_axes

Mode = Literal["default", "stretch", "not_larger", "not_smaller"]
_MODES = typing.get_args(Mode)
_DEFAULT, _STRETCH, _, _NOT_SMALLER = range(4)
_BEFORE_TRUNCATING = {"round": 0.5, "truncate": 0.0, "ceil": 1 - 2.0**-26}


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
        self, context: OpContext, extents: Array, rounding: str = "round", alignment: Option = 0.5
    ) -> tuple[tuple[Array, Array], Array]:
        """Each sample's region, as a start and an end, and its size in pixels."""
        ndim = extents.shape[1]
        start, end = self._region(context, extents.astype(np.float32))
        if self.size is not None:
            asked = coordinates(context, "size", self.size, ndim)
        else:
            if ndim == 2 and self.resize_z is not None:
                raise ValueError("resize_z needs volumes, with a D in their layout")
            given = [(name, getattr(self, name)) for name in ("resize_z", "resize_y", "resize_x")]
            asked = np.hstack(
                [coordinates(context, name, 0 if one is None else one, 1) for name, one in given]
            )[:, -ndim:]
        limits = coordinates(context, "max_size", self.max_size or 0, ndim, np.float64)
        fixed, sizes = coordinates(context, "alignment", alignment, ndim), np.empty_like(extents)
        rules = (
            _MODES.index(self.mode or "default"),
            _BEFORE_TRUNCATING[rounding],
            self.subpixel_scale,
        )
        valid = np.empty(len(context), np.bool_)
        _fit(asked, limits, fixed, extents, *rules, start, end, sizes, valid)
        context.require(
            valid, lambda row: f"cannot resize an empty image, of size {extents[row].tolist()}"
        )
        return (start, end), sizes

    def _region(self, context: OpContext, extents: Array) -> tuple[Array, Array]:
        if self.roi_start is None:
            return np.zeros(extents.shape, np.float32), extents
        unit = extents if self.roi_relative else 1
        start = coordinates(context, "roi_start", self.roi_start, extents.shape[1]) * unit
        end = coordinates(context, "roi_end", self.roi_end, extents.shape[1]) * unit
        # A region of no extent becomes a thousandth of a pixel, as in DALI.
        nudge = ((abs(end - start) < 1e-3) & (extents > 0)) * np.float32(5e-4)
        nudge = np.where(start <= end, nudge, -nudge)
        return start - nudge, end + nudge


@batch_helper
def _fit(
    asked: RealTable,
    limits: DoubleTable,
    fixed: RealTable,
    extents: IntTable,
    mode: int,
    bias: float,
    keeps_scale: bool,
    start: RealTable,
    end: RealTable,
    sizes: IntTable,
    valid: Flags,
) -> None:
    """Fill in `sizes` and `valid`, and adjust the regions. 0 is no wish or no limit."""
    for row in range(len(asked)):
        valid[row] = True
        count, product, largest, smallest, cap, least = 0, 1.0, 0.0, np.inf, np.inf, 1
        for axis, wish in enumerate(asked[row]):
            span = abs(end[row, axis] - start[row, axis])
            if wish and not span:
                valid[row] = False
            if wish:
                scale = np.float64(abs(wish) / span)
                count, product = count + 1, product * scale
                largest, smallest = max(largest, scale), min(smallest, scale)
            cap = min(cap, limits[row, axis] / (span or 1)) if limits[row, axis] > 0 else cap
            least = min(least, extents[row, axis])
        if not valid[row]:
            continue
        average = product ** (1 / max(count, 1)) if mode == _DEFAULT else 1.0
        common = min((largest if mode == _NOT_SMALLER else smallest) if count else 1.0, cap)
        for axis, wish in enumerate(asked[row]):
            first, last = start[row, axis], end[row, axis]
            span = abs(last - first)
            if mode <= _STRETCH:
                wanted = abs(wish) if wish else span * average
                wanted = min(wanted, limits[row, axis]) if limits[row, axis] > 0 else wanted
            else:
                wanted = abs(wish) if wish and abs(wish) / span == common else span * common
            exact = np.float64(np.float32(min(wanted, 2 * MAX_REGION)))
            sizes[row, axis] = max(int(exact + bias), least)
            near, far = (
                (np.float64(last), np.float64(first)) if wish < 0 else (first + 0.0, last + 0.0)
            )
            if keeps_scale:  # By growing or shrinking the region around one point.
                growth = min(sizes[row, axis] / max(exact, 1e-30), 10)
                point = near + (far - near) * fixed[row, axis]
                near, far = point + (near - point) * growth, point + (far - point) * growth
            start[row, axis], end[row, axis] = near, far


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


def _cut(
    context: OpContext, images: Resampling, *, cropping: Cropping, mirror: Option
) -> Resampling:
    box, bits = cropping.box(context, images), coordinates(context, "mirror", mirror, 1, np.int64)
    if (box.shape != images.shapes)[:, : spatial_axes(images.layout)[0]].any():
        raise ValueError("a crop's depth needs volumes")
    context.require(
        (images.sizes > 0) | (box.shape == 0).any(axis=1),
        lambda _: "an empty image has no edge to repeat",
    )
    axes = [{"W": 1, "H": 2, "D": 4}.get(letter, 0) for letter in images.layout]
    return images.cropped(box).flipped(bits & axes != 0)


def _set_up(
    context: OpContext,
    images: Batch | Streamed,
    *,
    sizing: Sizing,
    filtering: Filtering,
    save_attrs: bool,
) -> Resampling | tuple[Resampling, Batch]:
    layout = layout_of(images, SEQUENCES_FIRST)
    extents = images.shapes[:, spatial_axes(layout)]
    region, sizes = sizing.resolve(context, extents)
    resized = Resampling.plan(context, images, layout, region, sizes, filtering)
    return (resized, Batch.of(extents.astype(np.int32))) if save_attrs else resized
