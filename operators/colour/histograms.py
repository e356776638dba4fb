"""`fn.equalize` and `clahe`, which give OpenCV's results."""

from collections.abc import Callable
from typing import Literal

from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.rows.builder import RowBuilder, by_row
from dalilite._engine.rows.extents import Extent, channels_of, product, shape_of, total
from dalilite._engine.rows.values import Slot
from dalilite._engine.stages.arguments import Option, layout_of, require_type

from ..tensor.frame_loops import FRAMES_AND_PLANES, Frames, with_default_layout
from . import histogram_kernels as kernels
from . import lab

_MOST_TILES = 256


def _by_image(
    row: RowBuilder, images: Slot, equalize: Callable[[Slot, Slot, Extent], None]
) -> Slot:
    """Call ``equalize(source, target, channels)`` on each frame, or plane, of a sample."""
    frames = Frames(row, [images], letters=FRAMES_AND_PLANES)
    image = frames.item(images)
    require_type(image, "uint8")
    has_channels = layout_of(image, ["HW", "HWC"]) == "HWC"
    channels = shape_of(image)[2] if has_channels else 1
    output = frames.stack(image)
    with frames.each(output) as current:
        equalize(current(images), current(output), channels)
    return output


@operator
def equalize(images: DataNode, /) -> DataNode:
    """Spread the values of each channel of uint8 images, or frames, evenly from 0 to 255."""
    return node(_equalize, images)


@by_row
def _equalize(row: RowBuilder, images: Slot) -> Slot:
    def equalize_image(source: Slot, target: Slot, channels: Extent) -> None:
        job = row.job(
            kernels.equalize, pixels=product(row, shape_of(source)[:2]), channels=channels
        )
        scratch = product(row, [channels, kernels.SCRATCH_PER_CHANNEL])
        row.run(
            job,
            reads={"source": source},
            writes={"target": target},
            scratch=total(row, [scratch, kernels.ALIGNMENT_SLACK]),
            nanoseconds=0.6,
        )

    return _by_image(row, with_default_layout(images), equalize_image)


@operator
def clahe(
    images: DataNode,
    /,
    *,
    tiles_x: int,
    tiles_y: int,
    clip_limit: float,
    luma_only: bool = True,
    bins: Literal[256] = 256,
) -> DataNode:
    """Equalize each tile with a limit on its contrast, and blend between neighbouring tiles.

    Args:
        images: uint8 images, grey or RGB.
        tiles_x: The number of tiles across, up to 256.
        tiles_y: Likewise, down.
        clip_limit: The most that a bin may hold, in multiples of the mean; 0 for no limit.
        luma_only: Whether RGB is equalized in the lightness of CIELAB, and not in each channel.
        bins: Of a histogram.
    """
    if min(tiles_x, tiles_y) < 1 or max(tiles_x, tiles_y) > _MOST_TILES:
        raise ValueError(f"expected 1 to {_MOST_TILES} tiles each way, got {tiles_x} and {tiles_y}")
    options: dict[str, Option] = {"tiles_x": tiles_x, "tiles_y": tiles_y, "clip_limit": clip_limit}
    return node(_clahe, images, seed=None, luma_only=luma_only, **options)


@by_row
def _clahe(
    row: RowBuilder, images: Slot, *, luma_only: bool, tiles_x: int, tiles_y: int, clip_limit: float
) -> Slot:
    images = with_default_layout(images)
    image = Frames(row, [images], letters=FRAMES_AND_PLANES).item(images)
    require_type(image, "uint8")
    has_channels = layout_of(image, ["HW", "HWC"]) == "HWC"
    goes_by_lab = luma_only and has_channels and channels_of(images) != 1

    def equalize_image(source: Slot, target: Slot, channels: Extent) -> None:
        job = row.job(
            kernels.equalize_tiles,
            height=source.shape[0],
            width=source.shape[1],
            channels=channels,
            equalized_channels=1 if goes_by_lab else channels,
            tiles_x=tiles_x,
            tiles_y=tiles_y,
            clip_limit=clip_limit,
        )
        for_columns = product(row, [source.shape[1], kernels.SCRATCH_PER_COLUMN])
        for_tiles = tiles_x * tiles_y * kernels.SCRATCH_PER_TILE
        for_cells = (tiles_x + 1) * kernels.SCRATCH_PER_CELL
        row.run(
            job,
            reads={"source": source},
            writes={"target": target},
            scratch=total(row, [for_columns, for_tiles + for_cells, kernels.ALIGNMENT_SLACK]),
            nanoseconds=1.5,
        )

    if not goes_by_lab:
        return _by_image(row, images, equalize_image)
    return lab.to_rgb(row, _by_image(row, lab.from_rgb(row, images), equalize_image))
