"""Affine and perspective warps: their matrices, and `warped`, through which each is applied."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL.Image import Resampling

from dalilite import fn, math, types
from dalilite._engine.graph.nodes import DataNode

from ._errors import Untranslatable
from ._numbers import Number, real, rounded, single, truncated
from ._picture import TENSORS, Holder, Picture
from ._targets import Masks, Target

Point = tuple[DataNode, DataNode]
"""An x and a y, as float64, from an image's corner."""

_TENSOR_FILTERS = Resampling.NEAREST, Resampling.BILINEAR
_PILLOW_FILTERS = *_TENSOR_FILTERS, Resampling.BICUBIC

_TORCH_TOLERANCE = 1e-4
"""torchvision cuts a turned image's corners to multiples of this, before it fits a canvas."""


class Warp(NamedTuple):
    """Where each point of the output lies in the input.

    Attributes:
        coefficients: The first six or eight entries of that 3x3 matrix.
        size: The output's height and width, if they are not the input's.
    """

    coefficients: Sequence[Number]
    size: DataNode | None = None


def warped(
    picture: Picture, warp: Warp, kind: Resampling, fill: Any, mask_fill: Any = 0
) -> Picture:
    """Resampled as its holder's library does, with its targets.

    Args:
        fill: None, a number or one for each channel.
    """
    picture.require(Holder.PIL, *TENSORS)
    is_tensor = picture.holder in TENSORS
    filters = _TENSOR_FILTERS if is_tensor else _PILLOW_FILTERS
    if kind not in filters or picture.dtype is types.FLOAT16:
        raise Untranslatable(f"it warps {picture.dtype.name} with the filter {kind.name}")
    if warp.size is not None and picture.targets.parts:
        raise Untranslatable("torchvision expands images, masks and boxes each in its own way")
    coefficients = fn.stack(*map(real, warp.coefficients))

    def followed(part: Target) -> Target:
        if isinstance(part, Masks):
            return part.warped(coefficients, mask_fill, fused_grid=_torch_fuses_grids())
        return part.warped(_forward_matrix(warp), picture.size())

    targets = picture.targets.changed(followed)
    picture = picture.settled("HWC")
    resample: Any = kind.name.lower()
    node = fn.pillow.transform(
        picture.node,
        coefficients=coefficients,
        size=warp.size,
        resample=resample,
        fill=_fill_values(fill, picture),
        as_torchvision=is_tensor,
        fused_grid=is_tensor and kind is Resampling.NEAREST and _torch_fuses_grids(),
    )
    least_side = picture.least_side if warp.size is None else 0
    return replace(picture, node=node, least_side=least_side, targets=targets)


def _forward_matrix(warp: Warp) -> list[list[DataNode]]:
    """The rows of the 3x3 matrix from the input to the output, as float32 with 1 in the corner."""
    last_entries = [0, 0, 1] if len(warp.coefficients) == 6 else [1]
    entries = [real(one) for one in [*warp.coefficients, *last_entries]]

    def cofactor(row: int, column: int) -> DataNode:
        def at(down: int, across: int) -> DataNode:
            return entries[3 * ((row + down) % 3) + (column + across) % 3]

        return at(1, 1) * at(2, 2) - at(1, 2) * at(2, 1)

    # The inverse is the transposed matrix of cofactors, up to a factor.
    corner = cofactor(2, 2)
    return [[single(cofactor(column, row) / corner) for column in range(3)] for row in range(3)]


def _fill_values(fill: Any, picture: Picture) -> list[float]:
    if fill is None:
        return []
    values = np.ravel(fill).astype(float)
    if len(values) not in (1, picture.channels):
        raise Untranslatable("its fill does not suit the image")
    values = np.trunc(values) if picture.holder is Holder.PIL else values
    if picture.dtype is types.UINT8 and not np.isin(values, range(256)).all():
        raise Untranslatable("its fill is not a byte")
    return list(values.tolist())


@functools.cache
def _torch_fuses_grids() -> bool:
    """Whether PyTorch's BLAS, on this CPU, makes a warp's grid by fused multiply-adds."""
    generator = np.random.default_rng(0)
    points, matrix = (generator.random(shape, np.float32) for shape in [(4096, 3), (2, 3)])
    points[:, 2] = 1
    grid = torch.from_numpy(points)[None].bmm(torch.from_numpy(matrix)[None].mT)[0].numpy()
    x_terms = points[:, :1] * matrix[:, 0]
    for is_fused in (False, True):
        y_terms = np.multiply(points[:, 1:2], matrix[:, 1], dtype="f8" if is_fused else "f4")
        if np.array_equal(grid, (x_terms + y_terms).astype(np.float32) + matrix[:, 2]):
            return is_fused
    raise Untranslatable("PyTorch rounds a warp's positions in an unknown way on this CPU")


def sides_of(picture: Picture) -> Point:
    """The width and the height."""
    size = real(picture.size())
    return size[1], size[0]


def _centre_of(picture: Picture, given: Sequence[float] | None) -> Point:
    width, height = sides_of(picture)
    return (width / 2, height / 2) if given is None else (real(given[0]), real(given[1]))


def _radians(degrees: Number) -> DataNode:
    return real(degrees) * real(np.pi / 180)


def shear(x: Number = 0, y: Number = 0) -> Warp:
    """Reads `x` pixels further right for each row, and `y` further down for each column."""
    return Warp([1, x, 0, y, 1, 0])


def shift(x: Number = 0, y: Number = 0) -> Warp:
    """Reads `x` pixels further right, and `y` further down."""
    return Warp([1, 0, x, 0, 1, y])


def rotation(picture: Picture, degrees: Number, centre: Sequence[float] | None = None) -> Warp:
    """Counter-clockwise, with the arithmetic of Pillow's `rotate`."""
    angle = -_radians(real(degrees) - math.floor(real(degrees) / 360) * 360)
    # With 15 digits, right angles are exact.
    cosine, sine = (rounded(one(angle) * real(1e15)) / real(1e15) for one in (math.cos, math.sin))
    x, y = _centre_of(picture, centre)
    return Warp(
        [cosine, sine, x - (cosine * x + sine * y), -sine, cosine, y - (cosine * y - sine * x)]
    )


def expanded(picture: Picture, turn: Warp, *, is_transposition: bool) -> Warp:
    """A `rotation` on a canvas that holds the whole image.

    Args:
        is_transposition: Whether the original only moves the pixels, for a multiple of 90 degrees.
    """
    width, height = sides_of(picture)
    corners_x, corners_y = width * real([0, 1, 1, 0]), height * real([0, 0, 1, 1])
    rows = [[real(one) for one in turn.coefficients[first : first + 3]] for first in (0, 3)]
    sides = []
    for per_x, per_y, constant in rows:
        reach = per_x * corners_x + per_y * corners_y + constant
        low, high = fn.reductions.min(reach), fn.reductions.max(reach)
        if is_transposition:
            sides.append(high - low)
            continue
        if picture.holder in TENSORS:
            low, high = (
                truncated(single(one) / _TORCH_TOLERANCE) * _TORCH_TOLERANCE for one in (low, high)
            )
        sides.append(real(math.ceil(high) - math.floor(low)))
    left, top = (width - sides[0]) / 2, (height - sides[1]) / 2
    moved = [
        [per_x, per_y, per_x * left + per_y * top + constant] for per_x, per_y, constant in rows
    ]
    return Warp([*moved[0], *moved[1]], fn.stack(sides[1], sides[0]))


def affine(
    picture: Picture,
    degrees: DataNode,
    offset: Point,
    scale: DataNode,
    shears: Point,
    centre: Sequence[float] | None,
) -> Warp:
    """Shears by some degrees along x and y, scales, turns clockwise about a centre, and moves."""
    angle, shear_x, shear_y = map(_radians, (degrees, *shears))
    # The forward matrix, before scaling. Its determinant is 1, so its adjugate is its inverse.
    top_left = math.cos(angle - shear_y) / math.cos(shear_y)
    bottom_left = math.sin(angle - shear_y) / math.cos(shear_y)
    top_right = -(top_left * math.tan(shear_x) + math.sin(angle))
    bottom_right = math.cos(angle) - bottom_left * math.tan(shear_x)

    pivot = _centre_of(picture, centre)
    x, y = pivot[0] + offset[0], pivot[1] + offset[1]
    coefficients = []
    for own, row in zip(pivot, [(bottom_right, -top_right), (-bottom_left, top_left)], strict=True):
        per_x, per_y = (one / scale for one in row)
        coefficients += [per_x, per_y, own - per_x * x - per_y * y]
    return Warp(coefficients)


def perspective(picture: Picture, corners: Sequence[Point]) -> Warp:
    """Moves the image's corner pixels to four points, clockwise from the top left.

    The coefficients have the precision of float32, as in torchvision.
    """
    top_left, top_right, bottom_right, bottom_left = corners

    def line(start: Point, end: Point) -> DataNode:
        """The linear function of (x, y, 1) that is 0 at both, and 1 at the bottom right."""
        per_x, per_y = start[1] - end[1], end[0] - start[0]
        constant = start[0] * end[1] - end[0] * start[1]
        at_far_corner = per_x * bottom_right[0] + per_y * bottom_right[1] + constant
        return fn.stack(per_x, per_y, constant) / at_far_corner

    # A homography is two linear functions over a third. `from_left` is 0 on the left edge, and
    # `from_top` on the top edge. The denominator equals `from_left` at both right corners, and
    # `from_top` at both bottom corners. So the two quotients map the four points to the unit
    # square.
    from_left, from_top = line(top_left, bottom_left), line(top_left, top_right)
    denominator = from_left + from_top - line(top_right, bottom_left)
    width, height = sides_of(picture)
    matrix = fn.cat(from_left * (width - 1), from_top * (height - 1), denominator)
    coefficients = single(matrix / denominator[2])
    return Warp([coefficients[index] for index in range(8)])
