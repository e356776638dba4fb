"""`fn.crop_mirror_normalize`."""

import functools
from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch, BatchSpec
from dalilite._engine.batches.enums import FLOAT, DALIDataType
from dalilite._engine.batches.memory import row_addresses
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.pool.kernel_call import KernelCall
from dalilite._engine.pool.work import SetUp
from dalilite._engine.stages.arguments import Option, flags, layout_of, output_dtype, reals
from dalilite._engine.stages.context import OpContext
from dalilite._engine.stages.fusion import run_on
from dalilite._engine.stages.handover import Streamed
from dalilite._jit.batch_helpers import Flags, Ints, IntTable, RealTable, batch_helper

from ..tensor.box import Box
from ..tensor.kernels.affine import MAX_CHANNELS, AffineVariant, affine
from ..tensor.kernels.window import fill_values, filling
from .crop import Cropping, narrows
from .layouts import IMAGES, VOLUMES_FIRST
from .lazy import LazyImages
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
        absorbs=(LazyImages, Streamed),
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


def _factors(context: OpContext, mean: Option, std: Option, scale: float, channels: Array) -> Array:
    """Each sample's mean and multiplier for each channel, as (sample, 2, channel)."""
    means, deviations = reals(context, "mean", mean), reals(context, "std", std)
    factors = np.empty((len(context), 2, channels.max(initial=1)), np.float32)
    valid = np.empty(len(context), np.bool_)
    _fill_factors(factors, means, deviations, scale, channels, valid)
    context.require(
        valid,
        lambda row: (
            f"expected 1 value or {channels[row]}, one a channel, of mean and of std, and no 0 in "
            f"std; got mean={means[row].tolist()} and std={deviations[row].tolist()}"
        ),
    )
    return factors


@batch_helper
def _fill_factors(
    factors: Annotated[Array, np.float32, 3],
    means: RealTable,
    deviations: RealTable,
    scale: float,
    channels: Ints,
    valid: Flags,
) -> None:
    for row in range(len(factors)):
        lengths = 1, channels[row]
        valid[row] = means.shape[1] in lengths and deviations.shape[1] in lengths
        if not valid[row]:
            continue
        for channel in range(channels[row]):
            deviation = deviations[row, min(channel, deviations.shape[1] - 1)]
            if deviation == 0:
                valid[row] = False
            factors[row, 0, channel] = means[row, min(channel, means.shape[1] - 1)]
            factors[row, 1, channel] = scale / deviation


def _set_up(
    context: OpContext,
    images: Batch | LazyImages | Streamed,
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
) -> SetUp[Batch]:
    layout = layout_of(images, VOLUMES_FIRST)
    output_layout = output_layout or layout
    if sorted(output_layout) != sorted(layout):
        raise ValueError(f"expected an order of {layout!r}, got output_layout={output_layout!r}")
    box = cropping.box(context, images, layout).obeying(context, images.shapes, policy)
    channels = images.shapes[:, layout.index("C")]
    order = tuple(map(layout.index, output_layout))
    shapes = box.shape.take(order, axis=1)
    padded = shapes[:, output_layout.index("C")]
    if pad_output:
        padded[:] = 2 ** np.ceil(np.log2(np.maximum(channels, 1)))
        if len(fill) > 1 and (channels == len(fill)).all():
            fill += (0.0,) * int(padded.max(initial=0) - len(fill))
    output = context.allocate(shapes, output_dtype(dtype, np.float32), output_layout)
    outside = fill_values(context, reals(context, "fill_values", fill, dtype=np.float64), output)
    added = tuple(outside[0][0].tolist() * MAX_CHANNELS if fill and len(context) else ())[
        :MAX_CHANNELS
    ]
    how = Normalization(_factors(context, mean, std, scale, channels), shift, added)
    mirrored = flags(context, "mirror", mirror)

    if isinstance(images, LazyImages) and narrows(images, box):
        images, box = images.cropped(box), Box.whole(box.shape)
        fits = layout == "HWC" and output_layout in IMAGES and (padded <= MAX_CHANNELS).all()
        if isinstance(images, Resampling) and fits:
            yield from images.flipped(mirrored[:, None] & [False, True, False]).into(output, how)
            return output
    if not isinstance(images, Batch | Streamed):
        images = yield from images.compute()

    variant = _form(images, output, layout)
    jobs = affine.jobs(
        len(context),
        source=images.addresses,
        target=output.addresses,
        mean=row_addresses(how.factors),
        scale=row_addresses(how.factors[:, 1]),
        shift=shift,
    )
    if added:
        jobs["fill"] = added
    covered = _describe(
        jobs,
        reals(context, "", order, dtype=np.int64),
        images.shapes,
        output.shapes,
        *box,
        mirrored,
        layout.index("W"),
        layout.index("C"),
        not (variant.source_planar and variant.target_planar),
        images.dtype.itemsize,
        output.dtype.itemsize,
    )
    calls = [] if covered else [filling(output, *outside)]
    calls.append(KernelCall(affine, jobs, variant, holds=(images, output, how.factors)))
    yield from run_on(images, *calls, cost=output.sizes, nanoseconds=0.15 * output.total)
    return output


def _form(images: BatchSpec, output: Batch, layout: str) -> AffineVariant:
    """Treat channels together if they are few, and interleaved on either side."""
    planar = layout[-1] != "C", output.layout[-1] != "C"
    if all(planar):
        return AffineVariant(images.dtype, output.dtype)
    channels, padded = images.extent(layout.index("C")), output.extent(output.layout.index("C"))
    if channels and padded and padded <= MAX_CHANNELS:
        return AffineVariant(images.dtype, output.dtype, channels, padded, *planar)
    return AffineVariant(images.dtype, output.dtype, varying=not planar[1])


@batch_helper
def _describe(
    jobs: Annotated[Array, affine.fields, 1],
    order: IntTable,
    extents: IntTable,
    outputs: IntTable,
    anchor: IntTable,
    shape: IntTable,
    mirrored: Flags,
    width_axis: int,
    channel_axis: int,
    whole_pixels: bool,
    source_itemsize: int,
    target_itemsize: int,
) -> bool:
    """Aim each job at the part of its window that lies inside the image.

    `order` has the input's axis for each of the output's. With `whole_pixels`, channels are no
    axis of the job. Returns whether the jobs write all of the output.
    """
    covered, ndim = True, extents.shape[1]
    for row in range(len(jobs)):
        job, target_stride = jobs[row], 1
        slot = job.ndim = ndim - whole_pixels
        is_empty = False
        for axis in range(ndim):
            is_empty |= extents[row, axis] == 0 or shape[row, axis] == 0
        for place in range(ndim - 1, -1, -1):
            axis, source_stride = order[row, place], 1
            for inner in range(axis + 1, ndim):
                source_stride *= extents[row, inner]
            first = max(anchor[row, axis], 0)
            count = max(min(anchor[row, axis] + shape[row, axis], extents[row, axis]) - first, 0)
            margin = first - anchor[row, axis]
            if axis == width_axis and mirrored[row]:
                first, margin = first + count - 1, shape[row, axis] - count - margin
            if is_empty:
                first = margin = 0
            job.source += first * source_stride * source_itemsize
            job.target += margin * target_stride * target_itemsize
            if axis == channel_axis and whole_pixels:
                job.source_channel, job.target_channel = source_stride, target_stride
            else:
                slot -= 1
                backward = axis == width_axis and mirrored[row]
                job.source_strides[slot] = -source_stride if backward else source_stride
                job.shape[slot], job.target_strides[slot] = count, target_stride
                job.parameter_strides[slot] = axis == channel_axis
                covered &= count == outputs[row, place]
            target_stride *= outputs[row, place]
    return covered
