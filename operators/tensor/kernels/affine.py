"""The kernel for ``(x - mean) * scale + shift``, with any change of type, layout or direction."""

from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.batches.batch import MAX_AXES
from dalilite._jit import ADDRESS, LANES, JobRecord, Pointer, Thread, Value, fragment, pool_kernel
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
    source_side: tuple[Pointer, Value],
    target_side: tuple[Pointer, Value],
    parameters: tuple[Pointer, Pointer, Value, Pointer],
    variant: AffineVariant,
    lanes: int,
    is_backward: int,
) -> None:
    """Do `lanes` pixels. Each side is its first pixel, and the stride between its channels."""
    source, source_channel_stride = source_side
    target, target_channel_stride = target_side
    mean, scale, shift, fill = parameters
    if is_backward:
        source += (1 - lanes) * (1 if variant.source_planar else variant.channels)
    if variant.source_planar or lanes == 1:
        offsets = [source_channel_stride * channel for channel in range(variant.channels)]
        channels = [(source + offset).load(lanes) for offset in offsets]
    else:
        channels = deinterleave(source.load(lanes * variant.channels), variant.channels)

    results = []
    parameter_lanes = lanes if variant.varying else None
    for channel, values in enumerate(channels):
        if is_backward:
            values = shuffle([values], reversed(range(lanes)))
        own_mean = (mean + channel).load(parameter_lanes)
        own_scale = (scale + channel).load(parameter_lanes)
        results.append(normalized(convert(values, np.float32), own_mean, own_scale, shift))
    results += [fill[added].broadcast(lanes) for added in range(variant.channels, variant.padded)]
    results = [convert(result, variant.target) for result in results]

    if variant.target_planar or lanes == 1:
        for channel, result in enumerate(results):
            (target + target_channel_stride * channel).store(result)
    else:
        target.store(interleave(results))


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
def affine(job: JobRecord, thread: Thread, variant: AffineVariant) -> int:
    """Transform a box of pixels. Its last axis is a row, and its last two are a plane.

    `mean` and `scale` are float32. All strides count elements, and `source_channel` and
    `target_channel` are those between a pixel's channels.
    """
    x_axis, y_axis = job.ndim - 1, job.ndim - 2
    width = job.shape[x_axis]
    height = job.shape[y_axis] if x_axis else 1
    source_step, target_step = job.source_strides[x_axis], job.target_strides[x_axis]
    source_channel, target_channel = job.source_channel, job.target_channel
    means, scales = pointer(job.mean, np.float32), pointer(job.scale, np.float32)
    shift, fill = job.shift, pointer(job.fill, np.float32)
    is_vectorized = (
        width >= LANES
        and abs(source_step) == (1 if variant.source_planar else variant.channels)
        and target_step == (1 if variant.target_planar else variant.padded)
    )
    plane_count = 1 if width and height else 0
    for axis in range(y_axis):
        plane_count *= job.shape[axis]

    for plane in range(plane_count):
        source = pointer(job.source, variant.source)
        target = pointer(job.target, variant.target)
        row_parameter = 0
        outer_indices = plane
        for axis in range(y_axis - 1, -1, -1):
            outer_indices, index = divmod(outer_indices, job.shape[axis])
            source += index * job.source_strides[axis]
            target += index * job.target_strides[axis]
            row_parameter += index * job.parameter_strides[axis]
        for _ in range(height):
            for start in range(0, width, LANES if is_vectorized else 1):
                # The last vector overlaps the one before.
                x = min(start, width - LANES) if is_vectorized else start
                parameter = row_parameter + x if variant.varying else row_parameter
                parameters = means + parameter, scales + parameter, shift, fill
                source_side = source + x * source_step, source_channel
                target_side = target + x * target_step, target_channel
                if not is_vectorized:
                    _transform(source_side, target_side, parameters, variant, 1, 0)
                elif source_step > 0:
                    _transform(source_side, target_side, parameters, variant, LANES, 0)
                else:
                    _transform(source_side, target_side, parameters, variant, LANES, 1)
            if x_axis:
                source += job.source_strides[y_axis]
                target += job.target_strides[y_axis]
                row_parameter += job.parameter_strides[y_axis]
    return 0
