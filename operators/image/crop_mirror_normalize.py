"""`fn.crop_mirror_normalize`."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from dalilite.arguments import Option, flags, layout_of, output_dtype, reals
from dalilite.batch import Array, Batch, strides_of
from dalilite.declare import operator
from dalilite.graph import DataNode, node
from dalilite.memory import address_of
from dalilite.stage import Stage
from dalilite.types import FLOAT, DALIDataType
from dalilite.work import Call, Steps, Table

from ..tensor.affine import MAX_CHANNELS, AffineForm, affine
from ..tensor.slice import Box
from ..tensor.window import Fill
from .crop import Cropping, Rounding, narrows
from .layouts import IMAGES, VOLUMES_FIRST
from .lazy import LazyImages
from .resampling import Normalization, Resampling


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
    crop: Sequence[float] | DataNode | None = None,
    crop_d: float | DataNode | None = None,
    crop_h: float | DataNode | None = None,
    crop_w: float | DataNode | None = None,
    crop_pos_z: float | DataNode = 0.5,
    crop_pos_y: float | DataNode = 0.5,
    crop_pos_x: float | DataNode = 0.5,
    rounding: Rounding = "round",
    out_of_bounds_policy: Literal["error", "pad", "constant", "trim_to_shape"] = "error",
    fill_values: Sequence[float] = (0.0,),
) -> DataNode:
    """Crop, mirror, compute ``scale * (x - mean) / std + shift`` and change the layout, in one pass.

    The options from `crop` to `out_of_bounds_policy` are those of `fn.crop`.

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
        fill_values: With the padding policy, what lies outside the image and in added channels:
            one value, or one for each channel. They are not normalized. Added channels are 0
            under any other policy.
    """
    cropping = Cropping(crop, crop_d, crop_h, crop_w, crop_pos_z, crop_pos_y, crop_pos_x, rounding)
    return node(
        _set_up,
        images,
        absorbs=(LazyImages,),
        cropping=cropping.checked(),
        policy=out_of_bounds_policy,
        fill=list(fill_values if out_of_bounds_policy in ("pad", "constant") else []) or [0.0],
        mean=mean,
        std=std,
        scale=scale,
        shift=shift,
        mirror=mirror,
        dtype=dtype,
        output_layout=output_layout,
        pad_output=pad_output,
    )


def _factors(stage: Stage, mean: Option, std: Option, scale: float, channels: Array) -> Array:
    """Means and multipliers, as (2, sample, channel)."""
    means, deviations = reals(stage, "mean", mean), reals(stage, "std", std)
    for name, values in ("mean", means), ("std", deviations):
        if (count := values.shape[1]) != 1:
            stage.require(
                channels == count,
                lambda row, name=name, count=count: (  # type: ignore[misc]
                    f"expected 1 value of {name} or {channels[row]}, one a channel, got {count}"
                ),
            )
    stage.require(deviations != 0, lambda row: f"expected no 0 in std, got {deviations[row]}")
    factors = np.empty((2, len(stage), channels.max(initial=1)), np.float32)
    if len(stage):
        factors[0], factors[1] = means, scale / deviations
    return factors


def _set_up(
    stage: Stage,
    images: Batch | LazyImages,
    *,
    cropping: Cropping,
    policy: Literal["error", "pad", "constant", "trim_to_shape"],
    fill: list[float],
    mean: Option,
    std: Option,
    scale: float,
    shift: float,
    mirror: Option,
    dtype: DALIDataType,
    output_layout: str,
    pad_output: bool,
) -> Steps[Batch]:
    layout = layout_of(images, VOLUMES_FIRST)
    output_layout = output_layout or layout
    if sorted(output_layout) != sorted(layout):
        raise ValueError(f"expected an order of {layout!r}, got output_layout={output_layout!r}")
    box = cropping.box(stage, images, layout).obeying(stage, images.shapes, policy)
    channels = images.shapes[:, layout.index("C")]
    shapes = box.shape[:, [layout.index(letter) for letter in output_layout]]
    padded = shapes[:, output_layout.index("C")]
    if pad_output:
        padded[:] = 2 ** np.ceil(np.log2(np.maximum(channels, 1)))
    output = stage.allocate(shapes, output_dtype(dtype, np.float32), output_layout)
    if len(fill) > 1 and (channels == len(fill)).all():
        fill = fill + [0.0] * (padded.max(initial=0) - len(fill))
    outside = Fill(stage, fill, output)
    factors = _factors(stage, mean, std, scale, channels)
    how = Normalization(factors, shift, outside.values[0])
    reverse = np.zeros(box.shape.shape, np.bool_)
    reverse[:, layout.index("W")] = flags(stage, "mirror", mirror)

    if isinstance(images, LazyImages) and narrows(images, box):
        images, box = images.cropped(box), Box(np.zeros_like(box.anchor), box.shape)
        fits = layout == "HWC" and output_layout in IMAGES and (padded <= MAX_CHANNELS).all()
        if isinstance(images, Resampling) and fits:
            yield from images.flipped(reverse).into(output, how)
            return output
    if isinstance(images, LazyImages):
        images = yield from images.compute()

    kept = box.trimmed(images.shapes)
    call = _transforming(images, layout, box, kept, reverse, output, how)
    written = kept.shape.prod(axis=1) // np.maximum(channels, 1)
    written *= padded if call.form.padded > 1 else channels  # type: ignore[attr-defined]
    calls = [call]
    if (partial := written < output.sizes).any():
        calls.insert(0, outside.boxes(output, output.addresses, shapes * partial[:, None]))
    yield Table(*calls, cost=output.sizes, nanoseconds=0.2 * output.sizes.sum())
    return output


def _form(images: Batch, layout: str, output: Batch) -> AffineForm:
    """Treat channels together if they are few and interleaved on either side."""
    channels = images.shapes[:, layout.index("C")]
    padded = output.shapes[:, output.layout.index("C")]
    planar = layout[-1] != "C", output.layout[-1] != "C"
    if all(planar) or not len(images):
        return AffineForm(images.dtype, output.dtype)
    if 0 < channels[0] <= MAX_CHANNELS and (channels == channels[0]).all():
        return AffineForm(images.dtype, output.dtype, int(channels[0]), int(padded[0]), *planar)
    return AffineForm(images.dtype, output.dtype, varying=not planar[1])


def _transforming(
    images: Batch,
    layout: str,
    box: Box,
    kept: Box,
    reverse: Array,
    output: Batch,
    how: Normalization,
) -> Call:
    """The call that writes `kept`, the part of `box` that lies inside the image."""
    form, channel = _form(images, layout, output), layout.index("C")
    source_strides = strides_of(images.shapes)
    target_strides = strides_of(output.shapes)[:, [output.layout.index(name) for name in layout]]
    margin = kept.anchor - box.anchor
    source_start = kept.anchor + reverse * (kept.shape - 1)
    target_start = np.where(reverse, box.shape - kept.shape - margin, margin)
    axes = [layout.index(letter) for letter in output.layout]
    if not (form.source_planar and form.target_planar):
        axes.remove(channel)
    means = address_of(how.factors) + how.factors.strides[1] * np.arange(len(images))
    jobs = affine.jobs(
        len(images),
        source=images.addresses + (source_start * source_strides).sum(1) * images.dtype.itemsize,
        target=output.addresses + (target_start * target_strides).sum(1) * output.dtype.itemsize,
        mean=means,
        scale=means + how.factors.strides[0],
        ndim=len(axes),
        shape=kept.shape[:, axes],
        source_strides=np.where(reverse, -source_strides, source_strides)[:, axes],
        target_strides=target_strides[:, axes],
        parameter_strides=[axis == channel for axis in axes],
        source_channel=source_strides[:, channel],
        target_channel=target_strides[:, channel],
        shift=how.shift,
        fill=np.resize(how.fill, MAX_CHANNELS),
    )
    return Call(affine, jobs, form)
