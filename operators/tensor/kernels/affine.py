"""The kernel for ``(x - mean) * scale + shift``, with any change of type, layout or direction."""

from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.batches.batch import MAX_AXES
from dalilite._engine.stages.handover import resolve
from dalilite._jit import ADDRESS, LANES, Pointer, Value, fragment, pool_kernel
from dalilite._jit.convert import convert
from dalilite._jit.machine import pointer
from dalilite._jit.vector import deinterleave, interleave, multiply_add, shuffle

MAX_CHANNELS = 8
"""The most channels that are handled together. More are treated as one more axis."""

_AXES = ("i8", MAX_AXES)


class AffineVariant(NamedTuple):
    """What a pixel is, on either side.

    Attributes:
        channels: How many values, each with its own mean and scale, make a pixel.
        padded: How many the target's pixels have; the extra ones get the job's `fill`.
        source_planar: Whether each channel has a row of its own.
        target_planar: The same for the target.
        varying: Whether mean and scale change from pixel to pixel, for one channel.
    """

    source: np.dtype[Any]
    target: np.dtype[Any]
    channels: int = 1
    padded: int = 1
    source_planar: bool = True
    target_planar: bool = True
    varying: bool = False


@fragment
def normalized(value: Value, mean: Value, scale: Value, shift: Value) -> Value:
    """The formula, on float32 vectors."""
    return multiply_add(value - mean, scale, shift)


@fragment
def _transform(
    source: list[Any],
    target: list[Any],
    parameters: list[Any],
    variant: AffineVariant,
    lanes: int,
    backward: int,
) -> None:
    """Do `lanes` pixels. `source` and `target` are each a pointer and a stride between channels."""
    mean, scale, shift, fill = parameters
    start: Pointer = source[0]
    if backward:
        start += (1 - lanes) * (1 if variant.source_planar else variant.channels)
    if variant.source_planar or lanes == 1:
        parts = [(start + source[1] * index).load(lanes) for index in range(variant.channels)]
    else:
        parts = deinterleave(start.load(lanes * variant.channels), variant.channels)
    results = []
    for index, part in enumerate(parts):
        part = convert(shuffle([part], reversed(range(lanes))) if backward else part, np.float32)
        width = lanes if variant.varying else None
        results.append(
            normalized(part, (mean + index).load(width), (scale + index).load(width), shift)
        )
    results += [fill[index].broadcast(lanes) for index in range(variant.channels, variant.padded)]
    results = [convert(result, variant.target) for result in results]
    if variant.target_planar or lanes == 1:
        for index, result in enumerate(results):
            (target[0] + target[1] * index).store(result)
    else:
        target[0].store(interleave(results))


@pool_kernel(
    source=ADDRESS,
    target=ADDRESS,
    mean=ADDRESS,
    scale=ADDRESS,
    ndim="i8",
    shape=_AXES,
    source_strides=_AXES,
    target_strides=_AXES,
    parameter_strides=_AXES,
    source_channel="i8",
    target_channel="i8",
    shift="f4",
    fill=("f4", MAX_CHANNELS),
)
def affine(job: Any, thread: Any, variant: AffineVariant) -> int:
    """Transform a box of pixels; its last axis is the row. Strides count elements.

    `mean` and `scale` are the addresses of float32 values.
    """
    shape, last = pointer(job.shape, np.int64), job.ndim - 1
    source_strides = pointer(job.source_strides, np.int64)
    target_strides = pointer(job.target_strides, np.int64)
    parameter_strides = pointer(job.parameter_strides, np.int64)
    width, source_step, target_step = shape[last], source_strides[last], target_strides[last]
    source_channel, target_channel = job.source_channel, job.target_channel
    shift, fill = job.shift, pointer(job.fill, np.float32)
    vectors = (
        width >= LANES
        and abs(source_step) == (1 if variant.source_planar else variant.channels)
        and target_step == (1 if variant.target_planar else variant.padded)
    )
    height = shape[last - 1] if last else 1
    planes = 1 if width and height else 0
    for axis in range(last - 1):
        planes *= shape[axis]

    for plane in range(planes):
        source = pointer(resolve(job.source, thread), variant.source)
        target = pointer(resolve(job.target, thread), variant.target)
        offset, rest = 0, plane
        for axis in range(last - 2, -1, -1):
            index = rest % shape[axis]
            rest //= shape[axis]
            source += index * source_strides[axis]
            target += index * target_strides[axis]
            offset += index * parameter_strides[axis]
        for _ in range(height):
            for start in range(0, width, LANES if vectors else 1):
                x = min(start, width - LANES) if vectors else start
                at = offset + x if variant.varying else offset
                mean, scale = pointer(job.mean, np.float32), pointer(job.scale, np.float32)
                parameters = mean + at, scale + at, shift, fill
                reading = source + x * source_step, source_channel
                writing = target + x * target_step, target_channel
                if not vectors:
                    _transform(reading, writing, parameters, variant, 1, 0)
                elif source_step > 0:
                    _transform(reading, writing, parameters, variant, LANES, 0)
                else:
                    _transform(reading, writing, parameters, variant, LANES, 1)
            if last:
                source += source_strides[last - 1]
                target += target_strides[last - 1]
                offset += parameter_strides[last - 1]
    return 0
