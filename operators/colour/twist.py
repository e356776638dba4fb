"""The colour operators that are a matrix and an offset."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.enums import (
    ANY_DATA,
    BGR,
    GRAY,
    RGB,
    UINT8,
    DALIDataType,
    DALIImageType,
    YCbCr,
)
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.graph.option_types import Number
from dalilite._engine.rows.builder import RowBuilder, by_row
from dalilite._engine.rows.folding import folded
from dalilite._engine.rows.options import number
from dalilite._engine.rows.values import Cells, Slot
from dalilite._engine.stages.arguments import Option, output_dtype, require_type
from dalilite._jit.batch_helpers import Reals
from dalilite._jit.row_steps import Out, row_step

from ..tensor.frame_loops import Frames, with_default_layout
from ..tensor.kernels.mix import mix, mixed, mixed_spec
from .spaces import LUMA, YCBCR, YIQ, white_of

_LAYOUTS = "HWC", "FHWC", "FDHWC"
_NUMBERS = "uint8", "int8", "uint16", "int16", "int32", "float16", "float32"
_twisting = operator(hints=["image_type"])


def _in_rgb(matrix: Any) -> Array:
    """The matrix that does to RGB what another does to YIQ."""
    return np.linalg.inv(YIQ) @ matrix @ YIQ


# Turning the chroma plane by an angle is _GREY + cos(angle) * _COSINE + sin(angle) * _SINE.
_GREY = _in_rgb(np.diag([1, 0, 0]))
_COSINE = _in_rgb(np.diag([0, 1, 1]))
_SINE = _in_rgb([[0, 0, 0], [0, 0, 1], [0, -1, 0]])
_RADIANS_PER_DEGREE = np.radians(np.float32(1))


def _mixed_by_frame(
    row: RowBuilder,
    images: Slot,
    channels: int,
    dtype: np.dtype[Any],
    matrix_for: Callable[..., Cells],
    **options: Option,
) -> Slot:
    """Apply the ``[M T]`` that `matrix_for` makes of the options' numbers, in their order."""
    images = with_default_layout(images, _LAYOUTS)
    frames = Frames.if_varying(row, images, options.values())
    output = frames.stack(mixed_spec(row, frames.item(images), channels, channels, dtype))
    with frames.each(output) as current:
        values = [number(row, name, current(option)) for name, option in options.items()]
        mix(row, current(images), current(output), matrix_for(*values), channels)
    return output


@operator
def brightness_contrast(
    images: DataNode,
    /,
    *,
    brightness: Number = 1.0,
    brightness_shift: Number = 0.0,
    contrast: Number = 1.0,
    contrast_center: Number | None = None,
    dtype: DALIDataType | None = None,
) -> DataNode:
    """``shift * white + brightness * (center + contrast * (x - center))``.

    Args:
        images: Samples of any shape.
        brightness: See the formula.
        brightness_shift: As a share of white: the output type's largest value, or 1 for floats.
        contrast: 0 leaves only the centre.
        contrast_center: By default, half of the input's white.
        dtype: The output's type, if not the input's. Values are not rescaled to it.
    """
    options: dict[str, Option] = {
        "gain": brightness,
        "shift": brightness_shift,
        "center": contrast_center,
    }
    return node(_levels, images, contrast=contrast, dtype=dtype, **options)


@operator
def brightness(
    images: DataNode,
    /,
    *,
    brightness: Number = 1.0,
    brightness_shift: Number = 0.0,
    dtype: DALIDataType | None = None,
) -> DataNode:
    """`brightness_contrast` without a change of contrast."""
    return node(_levels, images, gain=brightness, shift=brightness_shift, dtype=dtype)


@operator
def contrast(
    images: DataNode,
    /,
    *,
    contrast: Number = 1.0,
    contrast_center: Number | None = None,
    dtype: DALIDataType | None = None,
) -> DataNode:
    """`brightness_contrast` without a change of brightness."""
    return node(_levels, images, contrast=contrast, center=contrast_center, dtype=dtype)


@row_step
def _weigh_levels(
    white: np.float32,
    gain: np.float32,
    shift: np.float32,
    contrast: np.float32,
    center: np.float32,
    matrix: Out[Reals],
) -> int:
    matrix[0] = gain * contrast
    matrix[1] = shift * white + gain * (center - contrast * center)
    return 0


@by_row
def _levels(
    row: RowBuilder,
    images: Slot,
    *,
    dtype: DALIDataType | None,
    gain: Option = 1.0,
    shift: Option = 0.0,
    contrast: Option = 1.0,
    center: Option = None,
) -> Slot:
    require_type(images, *_NUMBERS)
    target = output_dtype(dtype, images.dtype)
    if center is None:
        center = 0.5 if images.dtype.kind == "f" else (white_of(images.dtype) + 1) / 2
    return _mixed_by_frame(
        row,
        images,
        1,
        target,
        lambda *values: folded(row, _weigh_levels, white_of(target), *values, count=2),
        brightness=gain,
        brightness_shift=shift,
        contrast=contrast,
        contrast_center=center,
    )


@_twisting
def color_twist(
    images: DataNode,
    /,
    *,
    hue: Number = 0.0,
    saturation: Number = 1.0,
    brightness: Number = 1.0,
    contrast: Number = 1.0,
    dtype: DALIDataType | None = None,
) -> DataNode:
    """Turn and scale the chroma of RGB images in YIQ space, then change contrast and brightness.

    Args:
        images: Samples with 3 channels on the last axis.
        hue: The angle, in degrees.
        saturation: A factor; 0 gives grey.
        brightness: A factor; 0 gives black.
        contrast: A factor; 0 gives half of white.
        dtype: The output's type, if not the input's.
    """
    options: dict[str, Option] = {"gain": brightness, "contrast": contrast, "dtype": dtype}
    return node(_twist, images, hue=hue, saturation=saturation, **options)


@operator
def hsv(
    images: DataNode,
    /,
    *,
    hue: Number = 0.0,
    saturation: Number = 1.0,
    value: Number = 1.0,
    dtype: DALIDataType = UINT8,
) -> DataNode:
    """`color_twist` with `value` as its brightness. As in DALI, the default type is UINT8."""
    return node(_twist, images, hue=hue, saturation=saturation, gain=value, dtype=dtype)


@_twisting
def hue(images: DataNode, /, *, hue: Number = 0.0, dtype: DALIDataType | None = None) -> DataNode:
    """`color_twist` with only a change of hue."""
    return node(_twist, images, hue=hue, dtype=dtype)


@_twisting
def saturation(
    images: DataNode, /, *, saturation: Number = 1.0, dtype: DALIDataType | None = None
) -> DataNode:
    """`color_twist` with only a change of saturation."""
    return node(_twist, images, saturation=saturation, dtype=dtype)


@row_step
def _weigh_twist(
    middle: np.float32,
    hue: np.float32,
    saturation: np.float32,
    gain: np.float32,
    contrast: np.float32,
    matrix: Out[Reals],
) -> int:
    """The 3x4 matrix ``[M T]``. Contrast scales the distance from the grey of value `middle`."""
    angle = np.float64(hue * _RADIANS_PER_DEGREE)
    luma_scale = gain * contrast
    chroma_scale = luma_scale * saturation
    cosine = chroma_scale * np.float32(np.cos(angle))
    sine = chroma_scale * np.float32(np.sin(angle))
    for i in range(3):
        for j in range(3):
            matrix[4 * i + j] = (
                luma_scale * _GREY[i, j] + cosine * _COSINE[i, j] + sine * _SINE[i, j]
            )
        matrix[4 * i + 3] = middle * (gain - luma_scale)
    return 0


@by_row
def _twist(
    row: RowBuilder,
    images: Slot,
    *,
    dtype: DALIDataType | None,
    hue: Option = 0.0,
    saturation: Option = 1.0,
    gain: Option = 1.0,
    contrast: Option = 1.0,
) -> Slot:
    require_type(images, *_NUMBERS)
    _require_channels_last(images)
    middle = 0.5 if images.dtype.kind == "f" else 128
    return _mixed_by_frame(
        row,
        images,
        3,
        output_dtype(dtype, images.dtype),
        lambda *values: folded(row, _weigh_twist, middle, *values, count=12),
        hue=hue,
        saturation=saturation,
        brightness=gain,
        contrast=contrast,
    )


def _require_channels_last(images: Slot) -> None:
    if "C" in images.layout[:-1]:
        raise ValueError(f"expected the channels last, got layout {images.layout!r}")


def _affine(matrix: Any, offset: Any = 0) -> Array:
    """``[M T]`` in homogeneous coordinates, so that matrix products compose such maps."""
    rows, columns = np.shape(matrix)
    whole = np.zeros((rows + 1, columns + 1))
    whole[:-1, :-1] = matrix
    whole[:-1, -1] = offset
    whole[-1, -1] = 1
    return whole


_FROM_RGB = {
    RGB: np.eye(4),
    BGR: _affine(np.eye(3)[::-1]),
    GRAY: _affine([LUMA]),
    YCbCr: _affine(YCBCR.T, [16, 128, 128]),
}


@operator
def color_space_conversion(
    images: DataNode, /, *, image_type: DALIImageType, output_type: DALIImageType
) -> DataNode:
    """Convert between RGB, BGR, GRAY and YCbCr, which has the studio range of 16 to 235.

    Args:
        images: uint8 samples, with the channels last.
        image_type: Their colour space.
        output_type: The one to convert to.
    """
    if ANY_DATA in (image_type, output_type):
        raise ValueError("expected RGB, BGR, GRAY or YCbCr, got ANY_DATA")
    is_grey = image_type is GRAY
    to_rgb = _affine(np.ones((3, 1))) if is_grey else np.linalg.inv(_FROM_RGB[image_type])
    return node(_convert, images, matrix=(_FROM_RGB[output_type] @ to_rgb)[:-1])


@by_row
def _convert(row: RowBuilder, images: Slot, *, matrix: Array) -> Slot:
    require_type(images, "uint8")
    _require_channels_last(images)
    return mixed(row, with_default_layout(images, _LAYOUTS), matrix, images.dtype)
