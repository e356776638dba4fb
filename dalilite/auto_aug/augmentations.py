"""The usual augmentations, which give about what Pillow's do."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dalilite import fn
from dalilite._engine.batches.arrays import Array
from dalilite._engine.graph.nodes import DataNode
from dalilite.auto_aug.core import Augmentation, augmentation
from dalilite.operators.colour.spaces import LUMA
from dalilite.types import DALIInterpType

_Filter = DALIInterpType | None
_SMOOTH = np.array([[1, 1, 1], [1, 5, 1], [1, 1, 1]], np.float32) / 13
_IDENTITY = np.pad(np.ones((1, 1), np.float32), 1)


def warp_x_param(magnitude: float) -> list[float]:
    """A vector along x."""
    return [magnitude, 0]


def warp_y_param(magnitude: float) -> list[float]:
    """A vector along y."""
    return [0, magnitude]


def _sheared(
    data: DataNode, shear: DataNode, fill_value: float | None = 128, interp_type: _Filter = None
) -> DataNode:
    matrix = fn.transforms.shear(shear=shear)
    return fn.warp_affine(
        data, matrix=matrix, inverse_map=False, fill_value=fill_value, interp_type=interp_type
    )


def _moved(
    data: DataNode, offset: DataNode, fill_value: float | None = 128, interp_type: _Filter = None
) -> DataNode:
    matrix = fn.transforms.translation(offset=-offset)
    return fn.warp_affine(data, matrix=matrix, fill_value=fill_value, interp_type=interp_type)


def _moved_by_share(
    data: DataNode,
    share: DataNode,
    shape: Any,
    fill_value: float | None = 128,
    interp_type: _Filter = None,
) -> DataNode:
    width_and_height = shape[1::-1]
    return _moved(data, share * width_and_height, fill_value, interp_type)


def _both_ways(function: Callable[..., DataNode], name: str, most: float) -> list[Augmentation]:
    """An augmentation along x and one along y, with magnitudes up to `most`."""
    common = augmentation(function, mag_range=(0, most), randomly_negate=True)
    ways = {"x": warp_x_param, "y": warp_y_param}
    return [
        common.augmentation(mag_to_param=way, name=f"{name}_{axis}") for axis, way in ways.items()
    ]


shear_x, shear_y = _both_ways(_sheared, "shear", 0.3)
translate_x, translate_y = _both_ways(_moved_by_share, "translate", 1.0)
translate_x_no_shape, translate_y_no_shape = _both_ways(_moved, "translate", 250)


@augmentation(mag_range=(0, 30), randomly_negate=True)
def rotate(
    data: DataNode,
    angle: DataNode,
    fill_value: float | None = 128,
    interp_type: _Filter = None,
    rotate_keep_size: bool = True,
) -> DataNode:
    """Turn by degrees."""
    return fn.rotate(
        data,
        angle=angle,
        keep_size=rotate_keep_size,
        fill_value=fill_value,
        interp_type=interp_type,
    )


def shift_enhance_range(magnitude: float) -> float:
    """The factor for a magnitude of which 0 changes nothing."""
    return magnitude + 1


_enhancing = augmentation(
    mag_range=(0, 0.9), randomly_negate=True, mag_to_param=shift_enhance_range
)


@_enhancing
def brightness(data: DataNode, factor: DataNode) -> DataNode:
    """Scale the distance from black."""
    return fn.brightness(data, brightness=factor)


@_enhancing
def color(data: DataNode, factor: DataNode) -> DataNode:
    """Scale each pixel's distance from its own grey."""
    return fn.saturation(data, saturation=factor)


@_enhancing
def contrast(data: DataNode, factor: DataNode) -> DataNode:
    """Scale the distance from the image's mean grey."""
    means = fn.reductions.mean(data, axis_names="HW", keep_dims=True)
    grey = fn.coord_transform(means, M=LUMA)
    return fn.cast_like((data - grey) * factor + grey, data)


def sharpness_kernel(magnitude: float) -> Array:
    """The filter that moves an image away from a smoothed one by this share of their distance."""
    return _IDENTITY + np.float32(magnitude) * (_IDENTITY - _SMOOTH)


def sharpness_kernel_shifted(magnitude: float) -> Array:
    """As `sharpness_kernel`, for a magnitude of which 1 changes nothing."""
    return sharpness_kernel(magnitude - 1)


@augmentation(mag_range=(0, 0.9), randomly_negate=True, mag_to_param=sharpness_kernel)
def sharpness(data: DataNode, weights: DataNode) -> DataNode:
    """Sharpen, or smooth."""
    return fn.filter(data, weights)


def poster_mask_uint8(magnitude: float) -> np.uint8:
    """A byte whose leading `magnitude` bits are set: at least 1, and at most 8."""
    bits = min(max(round(magnitude), 1), 8)
    return np.uint8((0xFF00 >> bits) & 0xFF)


@augmentation(mag_range=(0, 4), mag_to_param=poster_mask_uint8)
def posterize(data: DataNode, mask: DataNode) -> DataNode:
    """Keep only the leading bits."""
    return mask & data


@augmentation(mag_range=(256, 0))
def solarize(data: DataNode, threshold: DataNode) -> DataNode:
    """Invert the values from a threshold on."""
    return data ^ ((data >= threshold) * np.uint8(255))


def solarize_add_shift(shift: float) -> np.uint8:
    """A shift that cannot overflow."""
    if not 0 <= shift < 128:
        raise ValueError(f"expected a shift from 0 to 127 for solarize_add, got {shift}")
    return np.uint8(shift)


@augmentation(mag_range=(0, 110), mag_to_param=solarize_add_shift)
def solarize_add(data: DataNode, shift: DataNode) -> DataNode:
    """Raise the values below 128."""
    return data + (data < np.uint8(128)) * shift


@augmentation
def invert(data: DataNode, _: None) -> DataNode:
    """The negative."""
    return ~data


@augmentation
def equalize(data: DataNode, _: None) -> DataNode:
    """As `fn.equalize`."""
    return fn.equalize(data)


@augmentation
def auto_contrast(data: DataNode, _: None) -> DataNode:
    """Stretch each channel that is not constant from 0 to 255."""
    low = fn.reductions.min(data, axis_names="HW", keep_dims=True)
    span = fn.reductions.max(data, axis_names="HW", keep_dims=True) - low
    # A constant channel is shifted by 0 and scaled by 1.
    shifted = data - low * (span != 0)
    scale = 255 / (span + (span == 0) * 255)
    return fn.cast_like(shifted * scale, data)


@augmentation
def identity(data: DataNode, _: None) -> DataNode:
    """No change."""
    return data
