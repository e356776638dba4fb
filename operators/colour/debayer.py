"""`fn.debayer`."""

from typing import Any, Literal, NamedTuple

import numpy as np

from dalilite.arguments import Option, Wholes, coordinates, layout_of, require_type
from dalilite.batch import Batch
from dalilite.declare import operator
from dalilite.fusion import Staged, resolve
from dalilite.graph import DataNode, node
from dalilite.jit import ADDRESS, LANES, Pointer, Value, entry, fragment
from dalilite.jit.machine import copy, pointer
from dalilite.jit.vector import counting, interleave, maximum, where
from dalilite.stage import Stage
from dalilite.work import Call

from ..tensor.frames import framewise
from .spaces import LUMA

_STEP = 2 * LANES


class _Form(NamedTuple):
    dtype: np.dtype[Any]
    channels: int
    follows_edges: bool


@fragment
def _interpolate(
    target: Pointer, source: Pointer, width: Value, phases: list[Value], form: _Form, lanes: int
) -> None:
    """`phases` are whether the first pixel is green, and whether its row has the blue ones."""
    wide = np.uint16 if form.dtype.itemsize == 1 and form.channels == 3 else np.uint32

    def at(down: int, right: int) -> Value:
        return (source + width * down + right).load(lanes).astype(wide)

    def gap(one: Value, other: Value) -> Value:
        return maximum(one, other) * 2 - one - other

    # All are four times the mean of their pixels.
    own, across, upright = at(0, 0) * 4, (at(0, -1) + at(0, 1)) * 2, (at(-1, 0) + at(1, 0)) * 2
    corners, cross = at(-1, -1) + at(-1, 1) + at(1, -1) + at(1, 1), across + upright >> 1
    if form.follows_edges:
        cross = where(gap(at(0, -1), at(0, 1)) > gap(at(-1, 0), at(1, 0)), upright, across)
    is_green = ((counting(wide, lanes) + phases[0]) & 1).differs(0)
    in_row, other = where(is_green, across, own), where(is_green, upright, corners)
    has_blue = phases[1].differs(0)
    colours = [
        where(has_blue, other, in_row),
        where(is_green, own, cross),
        where(has_blue, in_row, other),
    ]
    if form.channels == 1:
        red, green, blue = (
            one * round(share * 2**14) for one, share in zip(colours, LUMA, strict=True)
        )
        target.store((red + green + blue + 2**15 >> 16).astype(form.dtype))
    else:
        target.store(interleave([(one + 2 >> 2).astype(form.dtype) for one in colours]))


@entry(source=ADDRESS, target=ADDRESS, extent=("i8", 2), blue=("i8", 2))
def _debayer(job: Any, worker: Any, form: _Form) -> int:
    # The outermost pixels repeat their inner neighbours, so each side must have at least 3.
    source = pointer(resolve(job.source, worker), form.dtype)
    target = pointer(resolve(job.target, worker), form.dtype)
    height, width, step = job.extent[0], job.extent[1], form.channels
    vectors, line = width - 2 >= _STEP, width * step
    for y in range(1, height - 1):
        row, has_blue = target + y * line, (y + job.blue[0]) & 1
        for start in range(1, width - 1, _STEP if vectors else 1):
            x = min(start, width - 1 - _STEP) if vectors else start
            phases = (x + job.blue[1] + has_blue) & 1, has_blue
            if vectors:
                _interpolate(row + x * step, source + y * width + x, width, phases, form, _STEP)
            else:
                _interpolate(row + x * step, source + y * width + x, width, phases, form, 1)
        copy(row, row + step, step)
        copy(row + line - step, row + line - 2 * step, step)
    copy(target, target + line, line)
    copy(target + (height - 1) * line, target + (height - 2) * line, line)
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
    return node(_set_up, mosaics, absorbs=(Staged,), blue=blue_position, algorithm=algorithm)


@framewise
def _set_up(stage: Stage, mosaics: Batch | Staged, *, blue: Option, algorithm: str) -> Staged:
    require_type(mosaics, "uint8", "uint16")
    layout_of(mosaics, ["HW", "HWC"])
    extents, blue = mosaics.shapes[:, :2], coordinates(stage, "blue_position", blue, 2, np.int64)
    stage.require(
        (extents > 2) & (extents % 2 == 0) & (mosaics.shapes[:, 2:] == 1).all(axis=1)[:, None],
        lambda row: f"expected one channel and even sides of 4 or more, got {mosaics.shapes[row]}",
    )
    stage.require(blue >> 1 == 0, lambda row: f"expected 0 or 1, got blue_position={blue[row]}")
    form = _Form(mosaics.dtype, 1 if algorithm == "gray_ocv" else 3, algorithm == "edgeaware_ocv")
    shapes = np.insert(extents, 2, form.channels, axis=1)
    output = Staged(stage, mosaics, shapes, mosaics.dtype, "HWC")
    jobs = _debayer.jobs(
        len(stage), source=mosaics.addresses, target=output.addresses, extent=extents, blue=blue
    )
    return output.written_by(Call(_debayer, jobs, form, holds=(mosaics,)))
