"""`fn.debayer`."""

from typing import Any, Literal, NamedTuple

import numpy as np

from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.graph.option_types import Wholes
from dalilite._engine.rows.builder import RowBuilder, by_row
from dalilite._engine.rows.emitter import Failure
from dalilite._engine.rows.options import numbers
from dalilite._engine.rows.values import SampleSpec, Slot
from dalilite._engine.stages.arguments import Option, layout_of, require_type
from dalilite._jit import ADDRESS, LANES, JobRecord, Pointer, Thread, Value, fragment, pool_kernel
from dalilite._jit.machine import copy, pointer
from dalilite._jit.vector import counting, interleave, maximum, where

from ..tensor.frame_loops import Frames, with_default_layout
from .spaces import LUMA

_STEP = 4 * LANES
_LUMA_BITS = 14
_BAD_SHAPE, _BAD_POSITION = 1, 2


class _Variant(NamedTuple):
    """The pixels' type, the output's channels, and whether green is interpolated along edges."""

    dtype: np.dtype[Any]
    channels: int
    follows_edges: bool


@fragment
def _interpolate(
    target: Pointer,
    source: Pointer,
    width: Value,
    starts_green: Value,
    row_has_blue: Value,
    variant: _Variant,
    count: int,
) -> None:
    """Demosaic `count` pixels of one row, all eight of whose neighbours must exist."""
    wide = np.uint16 if variant.dtype.itemsize == 1 and variant.channels == 3 else np.uint32

    def at(down: int, right: int) -> Value:
        return (source + width * down + right).load(count).astype(wide)

    def distance(one: Value, other: Value) -> Value:
        return maximum(one, other) * 2 - one - other

    # Each of these is four times the mean of its pixels.
    own = at(0, 0) * 4
    horizontal = (at(0, -1) + at(0, 1)) * 2
    vertical = (at(-1, 0) + at(1, 0)) * 2
    diagonal = at(-1, -1) + at(-1, 1) + at(1, -1) + at(1, 1)
    if variant.follows_edges:
        is_vertical_edge = distance(at(0, -1), at(0, 1)) > distance(at(-1, 0), at(1, 0))
        cross = where(is_vertical_edge, vertical, horizontal)
    else:
        cross = (horizontal + vertical) >> 1

    # Green alternates with red in one row, and with blue in the next.
    is_green = ((counting(wide, count) + starts_green) & 1).differs(0)
    colour_of_this_row = where(is_green, horizontal, own)
    colour_of_next_row = where(is_green, vertical, diagonal)
    has_blue = row_has_blue.differs(0)
    colours = [
        where(has_blue, colour_of_next_row, colour_of_this_row),
        where(is_green, own, cross),
        where(has_blue, colour_of_this_row, colour_of_next_row),
    ]
    if variant.channels == 1:
        weights = [round(share * 2**_LUMA_BITS) for share in LUMA]
        red, green, blue = (one * weight for one, weight in zip(colours, weights, strict=True))
        shift = _LUMA_BITS + 2
        target.store(((red + green + blue + 2 ** (shift - 1)) >> shift).astype(variant.dtype))
    else:
        target.store(interleave([((one + 2) >> 2).astype(variant.dtype) for one in colours]))


@pool_kernel(source=ADDRESS, target=ADDRESS, shape=("i8", 3), blue=("i8", 2))
def _debayer(job: JobRecord, thread: Thread, variant: _Variant) -> int:
    height, width = job.shape[0], job.shape[1]
    blue_y, blue_x = job.blue[0], job.blue[1]
    if min(height, width) < 4 or height % 2 or width % 2 or job.shape[2] != 1:
        return _BAD_SHAPE
    if not (0 <= blue_y <= 1 and 0 <= blue_x <= 1):
        return _BAD_POSITION
    source = pointer(job.source, variant.dtype)
    target = pointer(job.target, variant.dtype)
    channels = variant.channels
    pitch = width * channels
    step = _STEP if width - 2 >= _STEP else 1
    for y in range(1, height - 1):
        line = target + y * pitch
        has_blue = (y + blue_y) & 1
        for start in range(1, width - 1, step):
            x = min(start, width - 1 - step)  # The last vector overlaps the one before it.
            is_green = (x + blue_x + has_blue) & 1
            into, centre = line + x * channels, source + y * width + x
            if step == _STEP:
                _interpolate(into, centre, width, is_green, has_blue, variant, _STEP)
            else:
                _interpolate(into, centre, width, is_green, has_blue, variant, 1)
        # The outermost pixels repeat their inner neighbours.
        copy(line, line + channels, channels)
        copy(line + pitch - channels, line + pitch - 2 * channels, channels)
    copy(target, target + pitch, pitch)
    copy(target + (height - 1) * pitch, target + (height - 2) * pitch, pitch)
    return 0


@operator
def debayer(
    mosaics: DataNode,
    /,
    *,
    blue_position: Wholes,
    algorithm: Literal["bilinear_ocv", "edgeaware_ocv", "gray_ocv"] = "bilinear_ocv",
) -> DataNode:
    """Turn a sensor's mosaic of colour filters into an RGB image.

    Args:
        mosaics: uint8 or uint16 images or sequences of one channel, with even sides.
        blue_position: The (y, x) of blue in the 2x2 tile that starts at the second row and column.
        algorithm: Missing colours are their neighbours' mean. ``"edgeaware_ocv"`` takes green only
            along the smoother direction, and ``"gray_ocv"`` gives one grey channel.
    """
    return node(_set_up, mosaics, blue=blue_position, algorithm=algorithm)


@by_row
def _set_up(row: RowBuilder, mosaics: Slot, *, blue: Option, algorithm: str) -> Slot:
    mosaics = with_default_layout(mosaics)
    frames = Frames(row, [mosaics], [blue])
    mosaic = frames.item(mosaics)
    require_type(mosaic, "uint8", "uint16")
    layout_of(mosaic, ["HW", "HWC"])
    channels = 1 if algorithm == "gray_ocv" else 3
    shape = row.joined([mosaic.shape[:2], row.constant(channels)])
    output = frames.stack(SampleSpec(mosaic.dtype, (*mosaic.extents[:2], channels), "HWC", shape))

    def complaint(at: Failure) -> str:
        if at.status == _BAD_POSITION:
            return f"expected 0 or 1, got blue_position={at(position)}"
        return f"expected one channel and even sides of 4 or more, got {at(mosaic.shape)}"

    with frames.each(output) as current:
        position = numbers(row, "blue_position", current(blue), 2, np.int64, bounded=True)
        job = row.job(_debayer, shape=[1, 1, 1], blue=position)
        row.assign(job.field("shape"), mosaic.shape)
        row.run(
            job,
            _Variant(mosaic.dtype, channels, follows_edges=algorithm == "edgeaware_ocv"),
            reads={"source": current(mosaics)},
            writes={"target": current(output)},
            fails=complaint,
        )
    return output
