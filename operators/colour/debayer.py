"""`fn.debayer`."""

from typing import Any, Literal, NamedTuple

import numpy as np

from dalilite._engine.batches.batch import Batch
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.graph.option_types import Wholes
from dalilite._engine.pool.kernel_call import KernelCall
from dalilite._engine.stages.arguments import Option, coordinates, layout_of, require_type
from dalilite._engine.stages.context import OpContext
from dalilite._engine.stages.fusion import Staged
from dalilite._engine.stages.handover import resolve
from dalilite._jit import ADDRESS, LANES, Pointer, Value, fragment, pool_kernel
from dalilite._jit.machine import copy, pointer
from dalilite._jit.vector import counting, interleave, maximum, where

from ..tensor.frames import framewise
from .spaces import LUMA

_STEP = 2 * LANES


class _Form(NamedTuple):
    dtype: np.dtype[Any]
    channels: int
    follows_edges: bool


@fragment
def _interpolate(
    target: Pointer, source: Pointer, width: Value, phases: list[Value], variant: _Form, lanes: int
) -> None:
    """`phases` are whether the first pixel is green, and whether its row has the blue ones."""
    wide = np.uint16 if variant.dtype.itemsize == 1 and variant.channels == 3 else np.uint32

    def at(down: int, right: int) -> Value:
        return (source + width * down + right).load(lanes).astype(wide)

    def gap(one: Value, other: Value) -> Value:
        return maximum(one, other) * 2 - one - other

    # All are four times the mean of their pixels.
    own, across, upright = at(0, 0) * 4, (at(0, -1) + at(0, 1)) * 2, (at(-1, 0) + at(1, 0)) * 2
    corners, cross = at(-1, -1) + at(-1, 1) + at(1, -1) + at(1, 1), across + upright >> 1
    if variant.follows_edges:
        cross = where(gap(at(0, -1), at(0, 1)) > gap(at(-1, 0), at(1, 0)), upright, across)
    is_green = ((counting(wide, lanes) + phases[0]) & 1).differs(0)
    in_row, other = where(is_green, across, own), where(is_green, upright, corners)
    has_blue = phases[1].differs(0)
    colours = [
        where(has_blue, other, in_row),
        where(is_green, own, cross),
        where(has_blue, in_row, other),
    ]
    if variant.channels == 1:
        red, green, blue = (
            one * round(share * 2**14) for one, share in zip(colours, LUMA, strict=True)
        )
        target.store((red + green + blue + 2**15 >> 16).astype(variant.dtype))
    else:
        target.store(interleave([(one + 2 >> 2).astype(variant.dtype) for one in colours]))


@pool_kernel(source=ADDRESS, target=ADDRESS, extent=("i8", 2), blue=("i8", 2))
def _debayer(job: Any, thread: Any, variant: _Form) -> int:
    # The outermost pixels repeat their inner neighbours, so each side must have at least 3.
    source = pointer(resolve(job.source, thread), variant.dtype)
    target = pointer(resolve(job.target, thread), variant.dtype)
    height, width, step = job.extent[0], job.extent[1], variant.channels
    vectors, line = width - 2 >= _STEP, width * step
    for y in range(1, height - 1):
        row, has_blue = target + y * line, (y + job.blue[0]) & 1
        for start in range(1, width - 1, _STEP if vectors else 1):
            x = min(start, width - 1 - _STEP) if vectors else start
            phases = (x + job.blue[1] + has_blue) & 1, has_blue
            if vectors:
                _interpolate(row + x * step, source + y * width + x, width, phases, variant, _STEP)
            else:
                _interpolate(row + x * step, source + y * width + x, width, phases, variant, 1)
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
def _set_up(context: OpContext, mosaics: Batch | Staged, *, blue: Option, algorithm: str) -> Staged:
    require_type(mosaics, "uint8", "uint16")
    layout_of(mosaics, ["HW", "HWC"])
    extents, blue = mosaics.shapes[:, :2], coordinates(context, "blue_position", blue, 2, np.int64)
    context.require(
        (extents > 2) & (extents % 2 == 0) & (mosaics.shapes[:, 2:] == 1).all(axis=1)[:, None],
        lambda row: f"expected one channel and even sides of 4 or more, got {mosaics.shapes[row]}",
    )
    context.require(blue >> 1 == 0, lambda row: f"expected 0 or 1, got blue_position={blue[row]}")
    variant = _Form(
        mosaics.dtype, 1 if algorithm == "gray_ocv" else 3, algorithm == "edgeaware_ocv"
    )
    shapes = np.insert(extents, 2, variant.channels, axis=1)
    output = Staged(context, mosaics, shapes, mosaics.dtype, "HWC")
    jobs = _debayer.jobs(
        len(context), source=mosaics.addresses, target=output.addresses, extent=extents, blue=blue
    )
    return output.written_by(KernelCall(_debayer, jobs, variant, holds=(mosaics,)))
