"""What all warps share: frames, channels, the output's size and the border."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.batches.enums import INTERP_LINEAR, INTERP_NN, DALIDataType, DALIInterpType
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.rows.builder import RowBuilder
from dalilite._engine.rows.emitter import Failure
from dalilite._engine.rows.extents import channels_of, product, unpacked
from dalilite._engine.rows.folding import folded
from dalilite._engine.rows.options import numbers
from dalilite._engine.rows.values import Cells, Extents, SampleSpec, Slot
from dalilite._engine.stages.arguments import (
    Option,
    layout_of,
    or_default,
    output_dtype,
    require_count,
    saturated,
)
from dalilite._jit.batch_helpers import Ints, Reals
from dalilite._jit.row_steps import Out, row_step

from ..tensor.frame_loops import FRAMES_AND_PLANES, Frames, shared_by_frames
from ..tensor.kernels import window
from ..tensor.rearrange import transposed_slot
from .warp_kernel import MAX_CHANNELS, MAX_SIDE, PLAIN, SCRATCH, WarpVariant, warp

IMAGES = "HWC", "HW"
IMAGES_AND_VOLUMES = "HWC", "DHWC", "HW", "DHW"
_LINES_PER_PART = 16


class Size(NamedTuple):
    """An image's (height, width), or a volume's (depth, height, width).

    Attributes:
        extents: As far as it is constant.
    """

    cells: Cells
    extents: Extents

    @property
    def ndim(self) -> int:
        """2 or 3."""
        return len(self.extents)


def size_of(row: RowBuilder, images: Slot, layouts: tuple[str, ...]) -> Size:
    """That of each frame or plane of a sample, which must have one of `layouts`."""
    image = Frames(row, [images], letters=FRAMES_AND_PLANES).item(images)
    layout_of(image, IMAGES_AND_VOLUMES)
    ndim = len(layout_of(image, layouts).removesuffix("C"))
    return Size(image.shape[:ndim], image.extents[:ndim])


@row_step
def _round_size(asked: Reals, size: Out[Ints]) -> int:
    for axis in range(len(size)):
        if not 0 < asked[axis] <= MAX_SIDE:
            return 1
        size[axis] = max(np.int64(asked[axis] + np.float32(0.5)), 1)
    return 0


def asked_size(row: RowBuilder, option: Option, ndim: int) -> Size | None:
    """What a ``size`` option gives, if anything."""
    if or_default(option, None) is None:
        return None
    asked = numbers(row, "size", shared_by_frames(row, "size", option), ndim, bounded=True)
    size = folded(
        row,
        _round_size,
        asked,
        count=ndim,
        fails=lambda at: f"expected a positive size, with sides up to 2**24, got {at(asked)}",
    )
    return Size(size, (None,) * ndim if size.known is None else tuple(size.known.tolist()))


class Sampling(NamedTuple):
    """How a warp reads its source, and what it makes of that.

    Attributes:
        fill: For a constant border, a constant: one value, or a sample with one for each channel.
            With None, the edge repeats, whatever `border` says.
        dtype: The output's, if not the input's.
        is_cubic: Whether a cubic takes the place of linear interpolation.
        style: As the kernel describes them.
    """

    is_linear: bool
    fill: Option
    border: int = window.CONSTANT
    dtype: DALIDataType | None = None
    is_cubic: bool = False
    style: int = PLAIN

    @property
    def taps_per_axis(self) -> int:
        """How many neighbours an output pixel reads along each axis."""
        return 4 if self.is_cubic else 2 if self.is_linear else 1


def record(
    set_up: Callable[..., Slot], images: DataNode, interp_type: DALIInterpType, /, **options: Any
) -> DataNode:
    """A warp's node. Its set-up gets `is_linear`, for its `Sampling`, besides `options`."""
    if interp_type not in (INTERP_NN, INTERP_LINEAR):
        raise ValueError(f"expected INTERP_NN or INTERP_LINEAR, got interp_type={interp_type.name}")
    return node(set_up, images, is_linear=interp_type is INTERP_LINEAR, **options)


class Parameters(NamedTuple):
    """What a mapping reads for one frame, in float32: up to 12 numbers, and up to two tables."""

    values: Cells
    tables: tuple[Slot, ...] = ()


def warped(
    row: RowBuilder,
    images: Slot,
    size: Size,
    sampling: Sampling,
    mapping: str,
    parameters_for: Callable[..., Parameters],
    **options: Option,
) -> Slot:
    """Warp each frame, or each plane, of a sample that `size_of` has accepted.

    Args:
        size: The output's.
        mapping: One of `mappings`.
        parameters_for: Gets a frame's own items of `options`.
    """
    frames = Frames(row, [images], options.values(), FRAMES_AND_PLANES)
    image, ndim = frames.item(images), size.ndim
    channels = channels_of(images) if image.ndim > ndim else 1
    if channels is None or not 0 < channels <= MAX_CHANNELS:
        return _by_planes(
            row,
            images,
            image,
            lambda planes: warped(row, planes, size, sampling, mapping, parameters_for, **options),
        )

    dtype = output_dtype(sampling.dtype, images.dtype)
    shape = row.joined([size.cells, image.shape[ndim:]])
    output = frames.stack(
        SampleSpec(dtype, size.extents + image.extents[ndim:], image.layout, shape)
    )
    border = window.EDGE if sampling.fill is None else sampling.border
    fill = _fill_pixel(row, sampling.fill, images.dtype, channels, "C" in frames.letters)
    taps, style = sampling.taps_per_axis, sampling.style
    variant = WarpVariant(mapping, images.dtype, dtype, ndim, channels, taps, border, style)
    depth = row.constant([1] * (3 - ndim))

    def complaint(at: Failure) -> str:
        return (
            "expected an image that is not empty, with sides up to 2**24 and fewer than 2**31 "
            f"pixels, got {at(image.shape[:ndim])} for a size of {at(size.cells)}"
        )

    with frames.each(output) as current:
        values, tables = parameters_for(**{name: current(one) for name, one in options.items()})
        job = row.job(
            warp,
            source_shape=row.joined([depth, image.shape[:ndim]]),
            target_shape=row.joined([depth, size.cells]),
            parameters=values,
            stop=product(row, unpacked(size.cells)[:-1]),
        )
        reads = {"source": current(images), "fill": current(fill)}
        row.run(
            job,
            variant,
            reads=reads | dict(zip(["table", "second_table"], tables, strict=False)),
            writes={"target": current(output)},
            scratch=SCRATCH,
            nanoseconds=0.3 + 0.7 / channels,
            grain=_LINES_PER_PART,
            fails=complaint,
        )
    return output


def _fill_pixel(
    row: RowBuilder, fill: Option, dtype: np.dtype[Any], channels: int, has_planes: bool
) -> Slot:
    """The fill value as the kernel reads it; or, for planes that each have their own, all those."""
    given = fill.known if isinstance(fill, Slot) else [fill or 0]
    values = saturated(np.array(given, np.float64), dtype)
    if has_planes and len(values) > 1:
        return row.fixed(values, "C")
    require_count("fill_value", len(values), channels, repeats=True)
    return row.fixed(np.resize(values, MAX_CHANNELS))


def _by_planes(
    row: RowBuilder, images: Slot, image: SampleSpec, warp_planes: Callable[[Slot], Slot]
) -> Slot:
    """Warp one channel at a time, for frames like `image` that the kernel does not take whole."""
    first, last = images.ndim - image.ndim, images.ndim - 1
    spatial = layout_of(image, IMAGES_AND_VOLUMES).removesuffix("C")
    order = [*range(first), last, *range(first, last)]
    planar = f"{images.layout[:first]}C{spatial}"
    planes = warp_planes(transposed_slot(row, images, order=order, layout=planar))
    # Options that vary by frame may have added an axis.
    leading = planes.layout[:first] + planes.layout[first + 1 : -len(spatial)]
    layout = leading + (image.layout or "*" * image.ndim) if leading else image.layout
    order = [*range(first), *range(first + 1, planes.ndim), first]
    return transposed_slot(row, planes, order=order, layout=layout)
