"""The colour operators that are a matrix and an offset."""

from typing import Any

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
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
from dalilite._engine.stages.arguments import Option, output_dtype, reals, require_type
from dalilite._engine.stages.context import OpContext
from dalilite._engine.stages.fusion import Staged

from ..tensor.frames import framewise
from ..tensor.kernels.mix import mixed
from .spaces import LUMA, YCBCR, YIQ, white_of

_NUMBERS = "uint8", "int8", "uint16", "int16", "int32", "float16", "float32"
_twisting = operator(hints=["image_type"])

# Turning the two chroma axes of YIQ is this grey part, plus the cosine and the sine times these.
_GREY, _COSINE, _SINE = (
    np.linalg.inv(YIQ)
    @ [
        np.diag([1, 0, 0]),
        np.diag([0, 1, 1]),
        [[0, 0, 0], [0, 0, 1], [0, -1, 0]],
    ]
    @ YIQ
)
_PARTS = np.pad([_GREY, _COSINE, _SINE], [(0, 0), (0, 0), (0, 1)]).reshape(3, -1)


def _columns(context: OpContext, **options: Option) -> list[Array]:
    return [reals(context, name, value, 1) for name, value in options.items()]


def _middle(dtype: np.dtype[Any]) -> float:
    return (white_of(dtype) + (dtype.kind != "f")) / 2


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
    options = {"gain": brightness, "shift": brightness_shift, "center": contrast_center}
    return _recorded(_levels, images, contrast=contrast, dtype=dtype, **options)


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
    return _recorded(_levels, images, gain=brightness, shift=brightness_shift, dtype=dtype)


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
    return _recorded(_levels, images, contrast=contrast, center=contrast_center, dtype=dtype)


def _recorded(set_up: Any, images: DataNode, /, **options: Any) -> DataNode:
    return node(set_up, images, absorbs=(Staged,), **options)


@framewise
def _levels(
    context: OpContext,
    images: Batch | Staged,
    *,
    dtype: DALIDataType | None,
    gain: Option = 1.0,
    shift: Option = 0.0,
    contrast: Option = 1.0,
    center: Option = None,
) -> Staged:
    require_type(images, *_NUMBERS)
    target = output_dtype(dtype, images.dtype)
    center = _middle(images.dtype) if center is None else center
    gain, shift, contrast, center = _columns(
        context, brightness=gain, brightness_shift=shift, contrast=contrast, contrast_center=center
    )
    offset = shift * white_of(target) + gain * (center - contrast * center)
    return mixed(context, images, np.hstack([gain * contrast, offset])[:, None], target)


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
    options = {"gain": brightness, "contrast": contrast, "dtype": dtype}
    return _recorded(_twist, images, hue=hue, saturation=saturation, **options)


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
    return _recorded(_twist, images, hue=hue, saturation=saturation, gain=value, dtype=dtype)


@_twisting
def hue(images: DataNode, /, *, hue: Number = 0.0, dtype: DALIDataType | None = None) -> DataNode:
    """`color_twist` with only a change of hue."""
    return _recorded(_twist, images, hue=hue, dtype=dtype)


@_twisting
def saturation(
    images: DataNode, /, *, saturation: Number = 1.0, dtype: DALIDataType | None = None
) -> DataNode:
    """`color_twist` with only a change of saturation."""
    return _recorded(_twist, images, saturation=saturation, dtype=dtype)


@framewise
def _twist(
    context: OpContext,
    images: Batch | Staged,
    *,
    dtype: DALIDataType | None,
    hue: Option = 0.0,
    saturation: Option = 1.0,
    gain: Option = 1.0,
    contrast: Option = 1.0,
) -> Staged:
    require_type(images, *_NUMBERS)
    _require_channels_last(images)
    hue, saturation, gain, contrast = _columns(
        context, hue=hue, saturation=saturation, brightness=gain, contrast=contrast
    )
    angle, scale = np.radians(hue), gain * contrast
    chroma = scale * saturation
    shares = np.hstack([scale, chroma * np.cos(angle), chroma * np.sin(angle)])
    matrices = np.einsum("ij,jk->ik", shares, _PARTS).reshape(-1, 3, 4)
    matrices[:, :, 3] = (0.5 if images.dtype.kind == "f" else 128) * (gain - scale)
    return mixed(context, images, matrices, output_dtype(dtype, images.dtype))


def _require_channels_last(images: Batch | Staged) -> None:
    if "C" in images.layout[:-1]:
        raise ValueError(f"expected the channels last, got layout {images.layout!r}")


def _affine(matrix: Any, offset: Any = 0) -> Array:
    rows, columns = np.shape(matrix)
    whole = np.zeros((rows + 1, columns + 1))
    whole[:-1, :-1], whole[:-1, -1], whole[-1, -1] = matrix, offset, 1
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
    return _recorded(_convert, images, matrix=(_FROM_RGB[output_type] @ to_rgb)[:-1])


def _convert(context: OpContext, images: Batch | Staged, *, matrix: Array) -> Staged:
    require_type(images, "uint8")
    _require_channels_last(images)
    return mixed(context, images, matrix, images.dtype)
