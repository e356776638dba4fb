"""`fn.resize` and `resize_crop_mirror`."""

import numpy as np

from dalilite._engine.declaring.declare import DECLARATIONS, operator
from dalilite._engine.graph.nodes import DataNode, Node, node
from dalilite._engine.graph.option_types import Whole
from dalilite._engine.rows.builder import Lazy, RowBuilder, by_row
from dalilite._engine.rows.options import number
from dalilite._engine.rows.values import Slot
from dalilite._engine.stages.arguments import Option, layout_of
from dalilite._jit.batch_helpers import Flags, Ints
from dalilite._jit.row_steps import Out, row_step

from ..expressions.elementwise import cast_slot
from ..tensor.windows import Windowed, require_edge
from .crop import Cropping
from .layouts import SEQUENCES_FIRST
from .resample_plan import HINTS, Filtering, Resampling, spatial_axes
from .sizing import Sizing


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
    outputs = Node(_set_up, (images,), options, 1 + save_attrs, absorbs=(Windowed,)).outputs()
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
    resized = Node(_set_up, (images,), options, absorbs=(Windowed,)).outputs()[0]
    return node(_cut, resized, absorbs=(Resampling,), cropping=cropping.checked(), mirror=mirror)


def _without_antialias(
    images: DataNode,
    /,
    *,
    mirror: Whole = 0,
    antialias: bool = False,
    sizing: Sizing,
    cropping: Cropping,
    filtering: Filtering,
) -> DataNode:
    """DALI's older form of `resize_crop_mirror`, which by default does not `antialias`."""
    filtering = filtering._replace(antialias=antialias)
    body = DECLARATIONS[resize_crop_mirror].function
    return body(images, mirror=mirror, sizing=sizing, cropping=cropping, filtering=filtering)


# Saved states know it by the newer form's name, and with that one's default.
_without_antialias.__name__ = resize_crop_mirror.__name__
fast_resize_crop_mirror = operator(
    _without_antialias, hints=HINTS, stored_defaults={"antialias": True}
)


@row_step
def _unpack_mirror(bits: int, masks: Ints, reverse: Out[Flags]) -> int:
    for axis in range(len(masks)):
        reverse[axis] = bits & masks[axis] != 0
    return 0


@row_step
def _require_all_frames(shape: Ints, kept: Ints) -> int:
    return int(shape[0] != kept[0])


@by_row
def _cut(row: RowBuilder, images: Resampling, *, cropping: Cropping, mirror: Option) -> Resampling:
    box = cropping.box(row, images, images.layout)
    for axis in box.axes - images.window_axes:
        frames = images.shape[axis], box.shape[axis]
        row.step(_require_all_frames, *frames, fails=lambda _: "a crop's depth needs volumes")
    masks = [{"W": 1, "H": 2, "D": 4}.get(letter, 0) for letter in images.layout]
    reverse = row.cells(images.ndim, np.bool_)
    row.step(_unpack_mirror, number(row, "mirror", mirror, np.int64, bounded=True), masks, reverse)
    window = images.cropped(row, box, reverse)
    require_edge(row, images, window)
    return window


@by_row
def _set_up(
    row: RowBuilder,
    images: Slot | Windowed,
    *,
    sizing: Sizing,
    filtering: Filtering,
    save_attrs: bool,
) -> list[Slot | Lazy]:
    layout = layout_of(images, SEQUENCES_FIRST)
    extents = images.shape[spatial_axes(layout)]
    if filtering.as_pillow:
        sizing = sizing._replace(subpixel_scale=False)
    resized = Resampling(row, images, layout, sizing.region(row, extents), filtering)
    if not save_attrs:
        return [resized]
    return [resized, cast_slot(row, row.from_cells(extents, [len(extents)]), np.dtype(np.int32))]
