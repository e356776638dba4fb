"""`fn.crop_mirror_normalize`."""

import functools
from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.enums import FLOAT, DALIDataType
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.rows.builder import RowBuilder, by_row
from dalilite._engine.rows.emitter import Failure
from dalilite._engine.rows.options import flag, numbers
from dalilite._engine.rows.values import Cells, SampleSpec, Slot
from dalilite._engine.stages.arguments import Option, layout_of, output_dtype
from dalilite._jit import Record, inlined
from dalilite._jit.batch_helpers import Ints, Reals
from dalilite._jit.row_steps import Out, row_step

from ..tensor.kernels.affine import MAX_CHANNELS, AffineVariant, affine
from ..tensor.windows import Box, Fill, Windowed, fill_values, filling, narrowed
from .crop import Cropping
from .flip import flips_along
from .layouts import IMAGES, SEQUENCES, VOLUMES_FIRST
from .resample_plan import Normalization, Resampling


@operator(hints=["image_type"])
def crop_mirror_normalize(
    images: DataNode,
    /,
    *,
    mean: Sequence[float] | DataNode = (0.0,),
    std: Sequence[float] | DataNode = (1.0,),
    scale: float = 1.0,
    shift: float = 0.0,
    mirror: int | DataNode = 0,
    dtype: DALIDataType = FLOAT,
    output_layout: str = "CHW",
    pad_output: bool = False,
    cropping: Cropping,
    out_of_bounds_policy: Literal["error", "pad", "constant", "trim_to_shape"] = "error",
    fill_values: Sequence[float] = (0.0,),
) -> DataNode:
    """Crop, mirror, compute ``scale * (x - mean) / std + shift`` and reorder axes, in one pass.

    Args:
        images: Images, sequences or volumes of any type.
        mean: One value, or one for each channel.
        std: Likewise; never 0.
        scale: See the formula.
        shift: See the formula.
        mirror: Whether to reverse the cropped window from left to right.
        dtype: The output's type. Integers are rounded and saturate.
        output_layout: Any order of the input's axes; empty to keep theirs.
        pad_output: Whether to add channels up to a power of two.
        out_of_bounds_policy: What a window larger than the image gets; see `slice`.
        fill_values: With the padding policy, what lies outside the image and in added channels:
            one value, or one for each channel. They are not normalized. Added channels are 0
            under any other policy.
    """
    output = node(
        _set_up,
        images,
        absorbs=(Windowed,),
        cropping=cropping.checked(),
        policy=out_of_bounds_policy,
        fill=tuple(fill_values) if out_of_bounds_policy in ("pad", "constant") else (),
        mean=mean,
        std=std,
        scale=scale,
        shift=shift,
        mirror=mirror,
        dtype=dtype,
        output_layout=output_layout,
        pad_output=pad_output,
    )
    if scale and not (isinstance(mean, DataNode) or isinstance(std, DataNode)):
        factor = np.resize(std, MAX_CHANNELS) / scale
        offset = np.resize(mean, MAX_CHANNELS) - shift * factor
        output.node.to_pixels = functools.partial(_denormalized, factor, offset)
    return output


def _denormalized(factor: Array, offset: Array, values: Array) -> Array:
    channels = values.shape[-1]
    return values * factor[:channels] + offset[:channels]


@row_step
def _find_factors(
    means: Reals, deviations: Reals, scale: float, channel_means: Out[Reals], factors: Out[Reals]
) -> int:
    channels = len(factors)
    if len(means) not in (1, channels) or len(deviations) not in (1, channels):
        return 1
    for channel in range(channels):
        deviation = deviations[min(channel, len(deviations) - 1)]
        if deviation == 0:
            return 1
        channel_means[channel] = means[min(channel, len(means) - 1)]
        factors[channel] = scale / deviation
    return 0


def _by_channel(
    row: RowBuilder, images: SampleSpec, axis: int, mean: Option, std: Option, scale: float
) -> tuple[Slot, Slot]:
    """A float32 mean and multiplier for each channel."""
    means = numbers(row, "mean", mean)
    deviations = numbers(row, "std", std)
    channels = slice(axis, axis + 1)
    first, second = (
        row.sample(np.float32, images.extents[channels], "", images.shape[channels])
        for _ in range(2)
    )

    def complaint(at: Failure) -> str:
        return (
            f"expected 1 value or {at(images.shape[axis])}, one a channel, of mean and of std, and "
            f"no 0 in std; got mean={at(means)} and std={at(deviations)}"
        )

    row.step(_find_factors, means, deviations, scale, first, second, fails=complaint)
    return first, second


@row_step
def _permute_shape(shape: Ints, order: Ints, padded_axis: int, permuted: Out[Ints]) -> int:
    """Reorder a shape, and grow one axis of the result, unless that is -1, to a power of two."""
    for place in range(len(order)):
        permuted[place] = shape[order[place]]
    if padded_axis >= 0:
        permuted[padded_axis] = _power_of_two_from(permuted[padded_axis])
    return 0


def _next_power_of_two(count: int) -> int:
    power = 1
    while power < count:
        power *= 2
    return power


_power_of_two_from = inlined(_next_power_of_two)


def _new_output(
    row: RowBuilder,
    box: Box,
    layout: str,
    output_layout: str,
    dtype: DALIDataType,
    pads_channels: bool,
) -> Slot:
    order = [layout.index(letter) for letter in output_layout]
    extents = [box.extents[axis] for axis in order]
    padded_axis = output_layout.index("C") if pads_channels else -1
    if pads_channels and (channels := extents[padded_axis]) is not None:
        extents[padded_axis] = _next_power_of_two(channels)
    output = row.sample(output_dtype(dtype, np.float32), tuple(extents), output_layout)
    row.step(_permute_shape, box.shape, order, padded_axis, output.shape)
    return output


@by_row
def _set_up(
    row: RowBuilder,
    images: Slot | Windowed,
    *,
    cropping: Cropping,
    policy: Literal["error", "pad", "constant", "trim_to_shape"],
    fill: tuple[float, ...],
    mean: Option,
    std: Option,
    scale: float,
    shift: float,
    mirror: Option,
    dtype: DALIDataType,
    output_layout: str,
    pad_output: bool,
) -> Slot:
    layout = layout_of(images, VOLUMES_FIRST)
    output_layout = output_layout or layout
    if sorted(output_layout) != sorted(layout):
        raise ValueError(f"expected an order of {layout!r}, got output_layout={output_layout!r}")
    box = cropping.box(row, images, layout).obeying(row, images, policy)
    output = _new_output(row, box, layout, output_layout, dtype, pad_output)
    channels = images.extents[layout.index("C")]
    if pad_output and len(fill) > 1 and channels in (len(fill), None):
        fill += (0.0,) * (_next_power_of_two(len(fill)) - len(fill))
    outside = fill_values(row, "fill_values", fill, output)
    means, factors = _by_channel(row, images, layout.index("C"), mean, std, scale)
    mirrored = flag(row, "mirror", mirror)
    padded = output.extents[output_layout.index("C")]
    has_few_channels = bool(channels and padded and padded <= MAX_CHANNELS)
    # The kernels put values into added channels before they convert to the output's type.
    # More values than they have room for are too many, which `fill_values` reports.
    fills_channels = has_few_channels and 0 < len(fill) <= MAX_CHANNELS
    added = _as_reals(row, outside) if fills_channels else row.constant([0], np.float32)

    images, box = narrowed(row, images, box, policy)
    is_image = layout == "HWC" and output_layout in IMAGES
    is_clip = isinstance(images, Resampling) and images.goes_by_frame and output_layout in SEQUENCES
    can_fuse = not box.axes and (is_image or is_clip) and has_few_channels
    if can_fuse and isinstance(images, Resampling) and not (images.as_pillow and pad_output):
        assert means.storage.inline and factors.storage.inline  # noqa: PT018
        images = images.cropped(row, box, flips_along(row, layout, {"W": mirrored}))
        images.write(
            row, output, Normalization(means.storage.inline, factors.storage.inline, shift, added)
        )
        return output

    pixels = row.computed(images)
    variant = _variant(pixels, output, layout, has_few_channels)
    job = row.job(affine, shift=shift, fill=added)
    is_covered = row.cells()
    row.step(
        _describe,
        *([layout.index(letter) for letter in output_layout], pixels.shape, output.shape),
        *(box.anchor, box.shape, mirrored, layout.index("W"), layout.index("C")),
        not (variant.source_planar and variant.target_planar),
        *(pixels.dtype.itemsize, output.dtype.itemsize, job, is_covered),
    )
    if pad_output or policy in ("pad", "constant"):
        with row.when(is_covered, 0):
            filling(row, output, outside)
    reads = {"source": pixels, "mean": means, "scale": factors}
    row.run(job, variant, reads=reads, writes={"target": output}, nanoseconds=0.15)
    return output


def _as_reals(row: RowBuilder, fill: Fill) -> Cells:
    """A fill value of any type for each of `MAX_CHANNELS` channels, as float32."""
    values = row.from_cells(fill.values, [len(fill.values)])
    return numbers(row, "fill_values", values, MAX_CHANNELS if len(fill.values) == 1 else None)


def _variant(images: Slot, output: Slot, layout: str, has_few_channels: bool) -> AffineVariant:
    """Treat channels together if they are few, and interleaved on either side."""
    source_planar = layout[-1] != "C"
    target_planar = output.layout[-1] != "C"
    if source_planar and target_planar:
        return AffineVariant(images.dtype, output.dtype)
    if not has_few_channels:
        return AffineVariant(images.dtype, output.dtype, varying=not target_planar)
    channels = images.extents[layout.index("C")] or 1
    padded = output.extents[output.layout.index("C")] or 1
    return AffineVariant(images.dtype, output.dtype, channels, padded, source_planar, target_planar)


@row_step
def _describe(
    order: Ints,
    extents: Ints,
    output_shape: Ints,
    anchor: Ints,
    shape: Ints,
    mirrored: bool,
    width_axis: int,
    channel_axis: int,
    whole_pixels: bool,
    source_itemsize: int,
    target_itemsize: int,
    job: Out[Annotated[Record, affine.fields, 0]],
    is_covered: Out[Ints],
) -> int:
    """Aim a job at the part of the window that lies inside the image.

    `order` has the input's axis for each of the output's. With `whole_pixels`, the channels are no
    axis of the job. `is_covered` tells whether the job writes all of the output.
    """
    ndim = len(extents)
    job_axis = job.ndim = ndim - whole_pixels
    is_covered[0] = True
    target_stride = 1
    for place in range(ndim - 1, -1, -1):
        axis = order[place]
        source_stride = 1
        for inner in range(axis + 1, ndim):
            source_stride *= extents[inner]
        # `count` elements from `first` on are inside, and go to the output from `margin` on.
        first = max(anchor[axis], 0)
        count = max(min(anchor[axis] + shape[axis], extents[axis]) - first, 0)
        margin = first - anchor[axis]
        is_backward = mirrored and axis == width_axis
        if is_backward:
            first += count - 1
            margin = shape[axis] - count - margin
        job.source += first * source_stride * source_itemsize
        job.target += margin * target_stride * target_itemsize
        if axis == channel_axis and whole_pixels:
            job.source_channel = source_stride
            job.target_channel = target_stride
        else:
            job_axis -= 1
            job.shape[job_axis] = count
            job.source_strides[job_axis] = -source_stride if is_backward else source_stride
            job.target_strides[job_axis] = target_stride
            job.parameter_strides[job_axis] = axis == channel_axis
            is_covered[0] &= count == output_shape[place]
        target_stride *= output_shape[place]
    return 0
