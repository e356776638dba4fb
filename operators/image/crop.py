"""`fn.crop`, and the options that every cropping operator has."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from dalilite._engine.batches.enums import DALIDataType
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.graph.option_types import Number, Numbers
from dalilite._engine.rows.builder import Lazy, RowBuilder, by_row
from dalilite._engine.rows.emitter import Failure
from dalilite._engine.rows.options import number, numbers
from dalilite._engine.rows.values import SampleSpec, Slot
from dalilite._engine.stages.arguments import (
    exclusive,
    layout_of,
    round_away,
)
from dalilite._jit.batch_helpers import Ints, Reals
from dalilite._jit.row_steps import Out, row_step

from ..tensor.slice import Policy, cut
from ..tensor.windows import Box, Windowed
from .layouts import VOLUMES_FIRST

_POSITIONS = "crop_pos_z", "crop_pos_y", "crop_pos_x"


_BAD_POSITION, _NO_DEPTH = 1, 2


@row_step
def _place(
    axes: Ints, sizes: Reals, places: Reals, rounds: bool, anchor: Out[Ints], shape: Out[Ints]
) -> int:
    """Narrow a box of the whole sample along some axes. An axis that the sample lacks is -1."""
    for index in range(len(axes)):
        axis, size = axes[index], sizes[index]
        if axis < 0:
            if size > 1:
                return _NO_DEPTH
        elif not 0 <= places[index] <= 1:
            return _BAD_POSITION
        elif size >= 1:
            start = np.float64(places[index]) * (shape[axis] - int(size))
            anchor[axis] = round_away(start) if rounds else int(start)
            shape[axis] = int(size)
    return 0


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

    def box(self, row: RowBuilder, data: SampleSpec, layout: str) -> Box:
        """The window in a sample of some layout."""
        if self.crop is not None:
            sizes = numbers(row, "crop", self.crop, bounded=True)
            if len(sizes) not in (2, 3):
                raise ValueError(f"expected 2 or 3 values of crop, got {len(sizes)}")
        elif self.crop_w is not None:
            names = ["crop_h", "crop_w"] if self.crop_d is None else ["crop_d", "crop_h", "crop_w"]
            sizes = row.joined(
                [number(row, name, getattr(self, name), bounded=True) for name in names]
            )
        else:
            return Box.whole(row, data)
        # A third size cuts the depth, or the frames of a sequence that has none.
        letters = ("DHW" if "D" in layout else "FHW")[-len(sizes) :]
        axes = [layout.find(letter) for letter in letters]
        places = [number(row, name, getattr(self, name)) for name in _POSITIONS[-len(sizes) :]]
        known = [0] * len(axes) if sizes.known is None else sizes.known.tolist()
        lengths = {
            axis: int(size) if size >= 1 else None
            for axis, size in zip(axes, known, strict=True)
            if axis >= 0
        }
        box = Box.along(row, data, lengths)

        def complaint(at: Failure) -> str:
            if at.status == _NO_DEPTH:
                return f"a crop's depth needs volumes or sequences, got layout {layout!r}"
            return f"expected {', '.join(reversed(_POSITIONS))} to be from 0 to 1"

        rounds = self.rounding == "round"
        row.step(
            _place, axes, sizes, row.joined(places), rounds, box.anchor, box.shape, fails=complaint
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
        absorbs=(Windowed,),
        cropping=cropping.checked(),
        policy=out_of_bounds_policy,
        fill=fill_values,
        dtype=dtype,
    )


@by_row
def _set_up(
    row: RowBuilder,
    images: Slot | Windowed,
    *,
    cropping: Cropping,
    policy: Policy,
    fill: Sequence[float],
    dtype: DALIDataType | None,
) -> Slot | Lazy:
    layout = layout_of(images, VOLUMES_FIRST)
    box = cropping.box(row, images, layout).obeying(row, images, policy)
    return cut(row, images, box, policy, fill, dtype, layout)
