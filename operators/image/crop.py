"""`fn.crop`, and the options that every cropping operator has."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from dalilite._engine.batches.batch import Batch, BatchSpec
from dalilite._engine.batches.enums import DALIDataType
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.graph.option_types import Number, Numbers
from dalilite._engine.pool.work import SetUp
from dalilite._engine.stages.arguments import (
    coordinates,
    exclusive,
    layout_of,
    output_dtype,
    reals,
    round_away,
)
from dalilite._engine.stages.context import OpContext
from dalilite._engine.stages.deferred import Deferred
from dalilite._jit.batch_helpers import IntTable, Reals, RealTable, batch_helper

from ..tensor.box import Box
from ..tensor.slice import Policy, cut
from .layouts import VOLUMES_FIRST
from .lazy import LazyImages

_POSITIONS = "crop_pos_x", "crop_pos_y", "crop_pos_z"


@batch_helper
def _place(
    sizes: Reals, places: RealTable, axis: int, rounds: bool, anchor: IntTable, shape: IntTable
) -> bool:
    """Narrow a box of whole samples along one axis. Returns False if any place is not in 0 to 1."""
    for row in range(len(sizes)):
        if not 0 <= places[row, 0] <= 1:
            return False
        if sizes[row] >= 1:
            start = np.float64(places[row, 0]) * (shape[row, axis] - int(sizes[row]))
            anchor[row, axis] = round_away(start) if rounds else int(start)
            shape[row, axis] = int(sizes[row])
    return True


class Cropping(NamedTuple):
    """The options that place a crop window.

    Args:
        crop: The window's (height, width) or (depth, height, width). 0 keeps a whole axis.
        crop_d: Its depth, given apart; for a sequence, its number of frames.
        crop_h: Its height, given apart.
        crop_w: Its width, given apart.
        crop_pos_z: Where it lies in depth: it starts at ``crop_pos_z * (depth - crop_d)``.
        crop_pos_y: Likewise, from the top.
        crop_pos_x: Likewise, from the left.
        rounding: How that start becomes whole: halves away from zero, or toward zero.
    """

    crop: Numbers | None = None
    crop_d: Number | None = None
    crop_h: Number | None = None
    crop_w: Number | None = None
    crop_pos_z: Number = 0.5
    crop_pos_y: Number = 0.5
    crop_pos_x: Number = 0.5
    rounding: Literal["round", "truncate"] = "round"

    def checked(self) -> "Cropping":
        """Raise if the options contradict each other."""
        for name in ("crop_d", "crop_h", "crop_w"):
            exclusive(crop=self.crop, **{name: getattr(self, name)})
        sizes = [size is not None for size in (self.crop_d, self.crop_h, self.crop_w)]
        if any(sizes) and not all(sizes[1:]):
            raise ValueError("expected crop_h and crop_w together, and crop_d only with both")
        return self

    def box(self, context: OpContext, data: BatchSpec, layout: str = "") -> Box:
        """The window in each sample. `layout` stands in for a missing one."""
        layout = data.layout or layout
        box = Box.whole(data.shapes)
        if self.crop is not None:
            sizes = coordinates(context, "crop", self.crop)
            if len(context) and sizes.shape[1] not in (2, 3):
                raise ValueError(f"expected 2 or 3 values of crop, got {sizes.shape[1]}")
            columns = list(sizes.T[::-1])
        else:
            apart = {"crop_w": self.crop_w, "crop_h": self.crop_h, "crop_d": self.crop_d}
            given = {name: size for name, size in apart.items() if size is not None}
            columns = [coordinates(context, name, size, 1)[:, 0] for name, size in given.items()]
        # A third size cuts the depth, or the frames of a sequence that has none.
        letters = "WH" + ("D" if "D" in layout else "F")
        for letter, name, sizes in zip(letters, _POSITIONS, columns, strict=False):
            if letter in layout:
                places, axis = reals(context, name, getattr(self, name), 1), layout.index(letter)
                if not _place(sizes, places, axis, self.rounding == "round", *box):
                    context.require(
                        (places >= 0) & (places <= 1),
                        lambda row: f"expected {', '.join(_POSITIONS)} to be from 0 to 1",
                    )
            elif (sizes > 1).any():
                raise ValueError(
                    f"a crop's depth needs volumes or sequences, got layout {layout!r}"
                )
        return box


@operator(hints=["image_type"])
def crop(
    images: DataNode,
    /,
    *,
    cropping: Cropping,
    out_of_bounds_policy: Policy = "error",
    fill_values: Sequence[float] = (0.0,),
    dtype: DALIDataType | None = None,
) -> DataNode:
    """Cut a window of a given size out of each image, sequence or volume.

    Args:
        images: Samples of any type.
        out_of_bounds_policy: What a window larger than the image gets; see `slice`.
        fill_values: For padding: one value, or one for each channel.
        dtype: The output's type, if not the input's.
    """
    return node(
        _set_up,
        images,
        absorbs=(LazyImages,),
        cropping=cropping.checked(),
        policy=out_of_bounds_policy,
        fill=fill_values,
        dtype=dtype,
    )


def narrows(images: LazyImages, box: Box) -> bool:
    """Whether `images.cropped` can take the box."""
    return images.ndim == 3 and box.inside(images.shapes) and bool(box.shape.all())


def _set_up(
    context: OpContext,
    images: Batch | LazyImages,
    *,
    cropping: Cropping,
    policy: Policy,
    fill: Sequence[float],
    dtype: DALIDataType | None,
) -> SetUp[Batch | Deferred]:
    layout = layout_of(images, VOLUMES_FIRST)
    box = cropping.box(context, images, layout).obeying(context, images.shapes, policy)
    if isinstance(images, LazyImages):
        if narrows(images, box) and output_dtype(dtype, images.dtype) == images.dtype:
            return images.cropped(box)
        images = yield from images.compute()
    return (yield from cut(context, images, box, policy, fill, dtype, layout))
