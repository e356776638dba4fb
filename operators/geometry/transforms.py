"""`fn.transforms`, which make affine matrices, and `fn.coord_transform`, which applies them."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.batches.enums import FLOAT, DALIDataType
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.graph.option_types import Number, Numbers
from dalilite._engine.stages.arguments import Option, exclusive, first_given, output_dtype, reals
from dalilite._engine.stages.context import OpContext
from dalilite._engine.stages.fusion import Staged

from ..tensor.frames import framewise
from ..tensor.kernels.mix import mixed
from .matrices import homogeneous, identities, rotations

_transform = operator(family="fn.transforms")


def _record(
    build: Callable[..., Array], before: DataNode | None, reverse: bool, /, **options: Any
) -> DataNode:
    inputs = [] if before is None else [before]
    return node(_set_up, *inputs, build=build, reverse=reverse, **options)


def _squares(context: OpContext, matrices: Batch) -> Array:
    size = matrices.extent(1) if matrices.ndim == 2 else None
    if not size or matrices.extent(0) != size - 1:
        raise ValueError(
            f"expected matrices of shape (n, n + 1), got {matrices.shapes[:1].tolist()}"
        )
    return homogeneous(matrices.array())


@framewise
def _set_up(
    context: OpContext,
    *inputs: Batch,
    build: Callable[..., Array] | None,
    reverse: bool,
    **options: Any,
) -> Batch:
    if not len(context):
        return Batch.of(np.empty((0, 2, 3), np.float32), "**")
    steps = [_squares(context, one) for one in inputs]
    if build:
        steps.append(build(context, steps[0].shape[1] - 1 if steps else None, **options))
    if len(sizes := {step.shape[1] - 1 for step in steps}) > 1:
        raise ValueError(f"expected transforms of one number of axes, got {sorted(sizes)}")
    product = functools.reduce(np.matmul, steps if reverse else steps[::-1])
    return Batch.of(product[:, :-1].astype(np.float32), "**")


def _about(context: OpContext, linear: Array, center: Option) -> Array:
    squares = identities(len(context), linear.shape[1] + 1)
    squares[:, :-1, :-1] = linear
    if center is not None:
        fixed = reals(context, "center", center, linear.shape[1])
        squares[:, :-1, -1] = fixed - (linear * fixed[:, None]).sum(axis=2)
    return squares


@_transform
def translation(
    before: DataNode | None = None, /, *, offset: Numbers, reverse_order: bool = False
) -> DataNode:
    """The float32 matrix ``[M T]`` that moves points, for `warp_affine` or `coord_transform`.

    Args:
        before: A transform that comes first.
        offset: How far, along (x, y) or (x, y, z).
        reverse_order: Whether `before` comes last instead.
    """
    return _record(_translating, before, reverse_order, offset=offset)


def _translating(context: OpContext, _: int | None, *, offset: Option) -> Array:
    offsets = reals(context, "offset", offset)
    squares = identities(len(context), offsets.shape[1] + 1)
    squares[:, :-1, -1] = offsets
    return squares


@_transform
def scale(
    before: DataNode | None = None,
    /,
    *,
    scale: Numbers,
    center: Numbers | None = None,
    ndim: int | None = None,
    reverse_order: bool = False,
) -> DataNode:
    """The matrix that scales. The other arguments are those of `translation`.

    Args:
        scale: A factor for all axes, or for each.
        center: The point that stays; by default the origin.
        ndim: The number of axes, if nothing else tells it.
    """
    return _record(_scaling, before, reverse_order, scale=scale, center=center, ndim=ndim)


def _scaling(
    context: OpContext, known: int | None, *, scale: Option, center: Option, ndim: int | None
) -> Array:
    factors = reals(context, "scale", scale, ndim or known)
    return _about(context, factors[:, None] * np.eye(factors.shape[1]), center)


@_transform
def rotation(
    before: DataNode | None = None,
    /,
    *,
    angle: Number,
    axis: Numbers | None = None,
    center: Numbers | None = None,
    reverse_order: bool = False,
) -> DataNode:
    """The matrix that turns. The other arguments are those of `scale`.

    Args:
        angle: In degrees; in the plane, from x toward y.
        axis: In space, the (x, y, z) to turn about.
    """
    return _record(_turning, before, reverse_order, angle=angle, axis=axis, center=center)


def _turning(
    context: OpContext, _: int | None, *, angle: Option, axis: Option, center: Option
) -> Array:
    return _about(context, rotations(context, angle, axis), center)


@_transform
def shear(
    before: DataNode | None = None,
    /,
    *,
    shear: Numbers | None = None,
    angles: Numbers | None = None,
    center: Numbers | None = None,
    reverse_order: bool = False,
) -> DataNode:
    """The matrix that shears. The other arguments are those of `scale`.

    Args:
        shear: Its entries off the diagonal, row by row: 2 in the plane, or 6 in space.
        angles: The degrees whose tangents those are.
    """
    exclusive(shear=shear, angles=angles)
    if (given := first_given(shear, angles)) is None:
        raise ValueError("expected shear or angles")
    options = {"given": given, "are_angles": shear is None, "center": center}
    return _record(_shearing, before, reverse_order, **options)


def _shearing(
    context: OpContext, _: int | None, *, given: Option, are_angles: bool, center: Option
) -> Array:
    values = reals(context, "shear", given, dtype=np.float64)
    if not (ndim := {2: 2, 6: 3}.get(values.shape[1])):
        raise ValueError(f"expected 2 or 6 values of shear or angles, got {values.shape[1]}")
    if are_angles:
        context.require(
            abs(values) < 90, lambda row: f"expected angles below 90, got {values[row]}"
        )
    linear = identities(len(context), ndim)
    linear[:, np.eye(ndim) == 0] = np.tan(np.radians(values)) if are_angles else values
    return _about(context, linear, center)


@_transform
def crop(
    before: DataNode | None = None,
    /,
    *,
    from_start: Numbers = (0.0,),
    from_end: Numbers = (1.0,),
    to_start: Numbers = (0.0,),
    to_end: Numbers = (1.0,),
    absolute: bool = False,
    reverse_order: bool = False,
) -> DataNode:
    """The matrix that maps the box `from_start` to `from_end` onto `to_start` to `to_end`.

    Args:
        absolute: Whether a start that lies past its end is swapped with it, so that nothing flips.
    """
    corners = {"from_start": from_start, "from_end": from_end, "to_start": to_start}
    return _record(_cropping, before, reverse_order, absolute=absolute, **corners, to_end=to_end)


def _cropping(context: OpContext, known: int | None, *, absolute: bool, **corners: Option) -> Array:
    ndim = known or max(reals(context, *one).shape[1] for one in corners.items())
    boxes = np.array([reals(context, *one, ndim) for one in corners.items()])
    boxes = boxes.reshape(2, 2, len(context), ndim)
    (start, end), (to_start, to_end) = np.sort(boxes, axis=1) if absolute else boxes
    context.require(start != end, lambda row: f"from_start and from_end are both {start[row]}")
    factors = (to_end - to_start) / (end - start)
    squares = _about(context, factors[:, None] * np.eye(ndim), None)
    squares[:, :-1, -1] = to_start - factors * start
    return squares


@_transform
def combine(*matrices: DataNode, reverse_order: bool = False) -> DataNode:
    """The matrix that applies some in a row: from the first, or else from the last."""
    if len(matrices) < 2:
        raise TypeError(f"expected at least two transforms, got {len(matrices)}")
    return node(_set_up, *matrices, build=None, reverse=reverse_order)


@operator
def coord_transform(
    points: DataNode,
    /,
    *,
    M: Numbers | None = None,
    T: Numbers | None = None,
    MT: Numbers | None = None,
    dtype: DALIDataType = FLOAT,
) -> DataNode:
    """``M @ point + T``, for points of up to 8 coordinates on the last axis.

    Args:
        M: A matrix with any number of rows, or one factor. By default, the identity.
        T: A vector, or one number for all coordinates.
        MT: Both, side by side.
        dtype: The output's type. Integers are rounded and saturate.
    """
    exclusive(M=M, MT=MT)
    exclusive(T=T, MT=MT)
    options = {"matrix": first_given(M, MT, 1.0), "shift": first_given(T, 0.0)}
    return node(_apply, points, absorbs=(Staged,), is_joint=MT is not None, dtype=dtype, **options)


@framewise
def _apply(
    context: OpContext,
    points: Batch | Staged,
    *,
    matrix: Option,
    shift: Option,
    is_joint: bool,
    dtype: DALIDataType,
) -> Staged:
    if not len(context):
        return Staged(
            context, points, points.shapes, output_dtype(dtype, np.float32), points.layout
        )
    if not points.ndim or not (ndim := points.extent(-1)):
        raise ValueError("expected points with equally many coordinates, on the last axis")
    values, width = reals(context, "M", matrix), ndim + is_joint
    if values.shape[1] == 1:
        values = values[:, None] * np.eye(ndim, width)
    elif values.shape[1] % width:
        raise ValueError(f"expected a matrix of {width} columns, got {values.shape[1]} values")
    values = values.reshape(len(context), -1, width)
    if not is_joint:
        values = np.dstack([values, reals(context, "T", shift, values.shape[1])])
    return mixed(context, points, values, output_dtype(dtype, np.float32))
