"""The operators that warp images and volumes."""

import functools
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch, BatchSpec
from dalilite._engine.batches.enums import INTERP_LINEAR, INTERP_NN, DALIDataType, DALIInterpType
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, constant, node
from dalilite._engine.graph.option_types import Number, Numbers, Whole
from dalilite._engine.pool.work import SetUp
from dalilite._engine.stages.arguments import (
    Option,
    coordinates,
    exclusive,
    first_given,
    flags,
    layout_of,
    or_default,
    output_dtype,
    reals,
)
from dalilite._engine.stages.context import OpContext
from dalilite._engine.stages.fusion import Staged
from dalilite._jit import LANES

from ..tensor.frames import SetUpFunction, computed, planewise
from ..tensor.kernels import window
from ..tensor.rearrange import transposed
from . import mappings
from .matrices import homogeneous, inverted, rotations
from .warp_kernel import MAX_CHANNELS, Sampling, warped

Images = Batch | Staged
_FLAT, _ANY = ["HWC", "HW"], ["HWC", "DHWC", "HW", "DHW"]


def _of_any_channels(set_up: SetUpFunction) -> SetUpFunction:
    """Images whose channels the kernel does not take together are warped plane by plane."""

    def by_plane(context: OpContext, images: Images, options: dict[str, Any]) -> SetUp[Batch]:
        layout, last = layout_of(images, _ANY), images.ndim - 1
        whole = yield from computed(images)
        planes = yield from transposed(context, whole, [last, *range(last)], f"C{layout[:-1]}")
        planes = yield from computed(warp(context, planes, **options))
        return (yield from transposed(context, planes, [*range(1, last + 1), 0], images.layout))

    @planewise
    @functools.wraps(set_up)
    def warp(context: OpContext, images: Images, **options: Any) -> Any:
        has_channels = layout_of(images, _ANY).endswith("C") and len(images)
        if has_channels and not 0 < (images.extent(-1) or 0) <= MAX_CHANNELS:
            return by_plane(context, images, options)
        return set_up(context, images, **options)

    return warp


def _record(
    set_up: SetUpFunction, images: DataNode, filter: DALIInterpType, /, **options: Any
) -> DataNode:
    if filter not in (INTERP_NN, INTERP_LINEAR):
        raise ValueError(f"expected INTERP_NN or INTERP_LINEAR, got interp_type={filter.name}")
    return node(set_up, images, absorbs=(Staged,), is_linear=filter is INTERP_LINEAR, **options)


def _sampling(
    context: OpContext,
    images: BatchSpec,
    *,
    is_linear: bool,
    fill: Option,
    border: int = window.CONSTANT,
    dtype: DALIDataType | None = None,
) -> Sampling:
    channels = images.extent(-1) if layout_of(images, _ANY).endswith("C") else 1
    values = reals(context, "fill_value", first_given(fill, 0), channels or 1, np.float64)
    border = window.EDGE if fill is None else border
    return Sampling(is_linear, border, values, output_dtype(dtype, images.dtype))


def _extents(images: BatchSpec, layouts: list[str]) -> Array:
    return images.shapes[:, : len(layout_of(images, layouts).removesuffix("C"))]


def _sizes(context: OpContext, size: Option, default: Array) -> Array:
    if or_default(size, None) is None:
        return default
    asked = coordinates(context, "size", size, default.shape[1])
    context.require(asked > 0, lambda row: f"expected a positive size, got {asked[row].tolist()}")
    return np.maximum(asked + 0.5, 1).astype(np.int64)


def _matrix(given: DataNode | None, option: Option) -> Option:
    exclusive(**{"a matrix input": given}, matrix=option)
    if (matrix := first_given(given, option)) is None:
        raise ValueError("expected a matrix")
    return matrix


def _flattened(matrices: Array) -> Array:
    return matrices.reshape(len(matrices), matrices.shape[1] * matrices.shape[2])


@operator
def warp_affine(
    images: DataNode,
    matrices: DataNode | None = None,
    /,
    *,
    matrix: Numbers | None = None,
    inverse_map: bool = True,
    size: Numbers | None = None,
    fill_value: float | None = None,
    interp_type: DALIInterpType = INTERP_LINEAR,
    dtype: DALIDataType | None = None,
) -> DataNode:
    """``output(p) = input(M @ p + T)``, where p is (x, y) or (x, y, z) from the corner.

    Args:
        images: Images, volumes or sequences.
        matrices: The same as `matrix`.
        matrix: ``[M T]``, 2x3 or 3x4.
        inverse_map: False if the matrix maps the input to the output.
        size: The output's (height, width) or (depth, height, width); by default the input's.
        fill_value: What lies outside the input; by default, its nearest pixel.
        interp_type: INTERP_NN or INTERP_LINEAR.
        dtype: The output's type, if not the input's.
    """
    options = {"matrix": _matrix(matrices, matrix), "is_inverse": inverse_map, "size": size}
    return _record(_affine, images, interp_type, fill=fill_value, dtype=dtype, **options)


@_of_any_channels
def _affine(
    context: OpContext,
    images: Images,
    *,
    matrix: Option,
    is_inverse: bool,
    size: Option,
    **how: Any,
) -> Staged:
    ndim = (extents := _extents(images, _ANY)).shape[1]
    numbers = reals(context, "matrix", matrix, ndim * (ndim + 1), repeats=False)
    if not is_inverse:
        squares = homogeneous(numbers.reshape(-1, ndim, ndim + 1))
        numbers = _flattened(inverted(context, squares)[:, :ndim])
    sizes = _sizes(context, size, extents)
    return warped(
        context, images, mappings.AFFINE, numbers, sizes, _sampling(context, images, **how)
    )


@operator
def rotate(
    images: DataNode,
    /,
    *,
    angle: Number,
    axis: Numbers | None = None,
    keep_size: bool = False,
    size: Numbers | None = None,
    fill_value: float | None = None,
    interp_type: DALIInterpType = INTERP_LINEAR,
    dtype: DALIDataType | None = None,
) -> DataNode:
    """Turn images or volumes about their centre. The other options are those of `warp_affine`.

    Args:
        angle: In degrees; for an image, counter-clockwise.
        axis: For a volume, the (x, y, z) to turn about.
        keep_size: Whether the output has the input's size. By default it holds all of the input.
    """
    exclusive(keep_size=keep_size or None, size=size)
    options = {"angle": angle, "axis": axis, "keeps": keep_size, "size": size}
    return _record(_rotate, images, interp_type, fill=fill_value, dtype=dtype, **options)


def canvas_for(context: OpContext, turns: Array, extents: Array) -> Array:
    """The size that holds each turned image. The frames of a sample share theirs.

    Each side is odd or even as that of the input which it is closest to, so that centres align.
    """
    reach = abs(turns[:, ::-1, ::-1])
    own = np.ceil((reach * extents[:, None]).sum(axis=2) - 0.01).astype(np.int64)
    odd = np.take_along_axis(extents, reach.argmax(axis=2), axis=1) % 2
    sizes, votes = np.zeros((2, context.members.max(initial=0) + 1, extents.shape[1]), np.int64)
    np.maximum.at(sizes, context.members, own)
    np.add.at(votes, context.members, 2 * odd - 1)
    return (sizes + (sizes + (votes > 0)) % 2)[context.members]


@_of_any_channels
def _rotate(
    context: OpContext,
    images: Images,
    *,
    angle: Option,
    axis: Option,
    keeps: bool,
    size: Option,
    **how: Any,
) -> Staged:
    extents = _extents(images, _ANY)
    if (axis is None) != (extents.shape[1] == 2):
        raise ValueError("expected an axis for volumes, and none for images")
    turns = rotations(context, angle, axis)
    turns = turns.swapaxes(1, 2) if axis is None else turns  # y points down.
    sizes = _sizes(context, size, extents if keeps else canvas_for(context, turns, extents))
    back = turns.swapaxes(1, 2)
    shift = (extents[:, ::-1] - (back * sizes[:, None, ::-1]).sum(axis=2)) / 2
    numbers = _flattened(np.dstack([back, shift]))
    return warped(
        context, images, mappings.AFFINE, numbers, sizes, _sampling(context, images, **how)
    )


@operator(family="fn.experimental")
def warp_perspective(
    images: DataNode,
    matrices: DataNode | None = None,
    /,
    *,
    matrix: Numbers | None = None,
    inverse_map: bool = True,
    pixel_origin: Literal["corner", "center"] = "corner",
    size: Numbers | None = None,
    border_mode: Literal["constant", "replicate", "reflect", "reflect_101", "wrap"] = "constant",
    fill_value: Sequence[float] = (),
    interp_type: DALIInterpType = INTERP_LINEAR,
) -> DataNode:
    """As `warp_affine` on images, with a 3x3 matrix.

    Args:
        pixel_origin: Whether (0, 0) is the first pixel's corner or its centre.
        border_mode: What lies outside; see `slice`, where ``"replicate"`` is ``"edge"``.
        fill_value: For a constant border, one value or one for each channel; by default 0.
    """
    options = {"matrix": _matrix(matrices, matrix), "is_inverse": inverse_map, "size": size}
    # As a batch along C, the values follow their planes.
    fill = constant(np.array(fill_value), "C") if len(fill_value) > 1 else (*fill_value, 0)[0]
    border = window.BORDERS[border_mode.replace("replicate", "edge")]
    origin = 0.5 * (pixel_origin == "center")
    return _record(
        _project, images, interp_type, fill=fill, border=border, origin=origin, **options
    )


@_of_any_channels
def _project(
    context: OpContext,
    images: Images,
    *,
    matrix: Option,
    is_inverse: bool,
    origin: float,
    size: Option,
    **how: Any,
) -> Staged:
    squares = reals(context, "matrix", matrix, 9, np.float64, repeats=False).reshape(-1, 3, 3)
    squares = squares.copy() if is_inverse else inverted(context, squares)
    squares[:, :, 2] -= origin * squares[:, :, :2].sum(axis=2)
    squares[:, :2] += origin * squares[:, 2:]
    sizes, sampling = (
        _sizes(context, size, _extents(images, _FLAT)),
        _sampling(context, images, **how),
    )
    return warped(context, images, mappings.PROJECTIVE, _flattened(squares), sizes, sampling)


@operator
def water(
    images: DataNode,
    /,
    *,
    ampl_x: float = 10.0,
    ampl_y: float = 10.0,
    freq_x: float = 2 * np.pi / 128,
    freq_y: float = 2 * np.pi / 128,
    phase_x: float = 0.0,
    phase_y: float = 0.0,
    mask: Whole = 1,
    fill_value: float = 0.0,
    interp_type: DALIInterpType = INTERP_NN,
) -> DataNode:
    """Shift x by ``ampl_x * sin(freq_x * y + phase_x)``, and y likewise by a cosine of x.

    Args:
        mask: 0 leaves an image as it is.
        fill_value: What lies outside the image.
        interp_type: INTERP_NN or INTERP_LINEAR.
    """
    waves = (np.sin, ampl_x, freq_x, phase_x), (np.cos, ampl_y, freq_y, phase_y)
    return _record(_water, images, interp_type, waves=waves, mask=mask, fill=fill_value)


@_of_any_channels
def _water(context: OpContext, images: Images, *, waves: Any, mask: Option, **how: Any) -> Staged:
    extents = _extents(images, _FLAT)
    rows, columns = extents.max(axis=0, initial=0)
    counts = rows, columns + LANES
    shifts = [
        amplitude * wave(frequency * np.arange(count, dtype=np.float32) + phase)
        for (wave, amplitude, frequency, phase), count in zip(waves, counts, strict=True)
    ]
    numbers = np.where(flags(context, "mask", mask)[:, None], np.concatenate([[0], *shifts]), 0.5)
    numbers[:, 0] = rows
    return warped(
        context, images, mappings.WAVES, numbers, extents, _sampling(context, images, **how)
    )


@operator
def sphere(
    images: DataNode,
    /,
    *,
    mask: Whole = 1,
    fill_value: float = 0.0,
    interp_type: DALIInterpType = INTERP_NN,
) -> DataNode:
    """Magnify the centre: radius r shows what lay at ``r**2 / half_side``. Options as `water`."""
    return _record(_sphere, images, interp_type, mask=mask, fill=fill_value)


@_of_any_channels
def _sphere(context: OpContext, images: Images, *, mask: Option, **how: Any) -> Staged:
    extents, chosen = _extents(images, _FLAT), flags(context, "mask", mask)
    radii = np.where(chosen, np.maximum(extents.max(axis=1) // 2, 1), np.inf)
    numbers = np.column_stack([extents[:, ::-1] / 2, radii, ~chosen])
    return warped(
        context, images, mappings.SPHERE, numbers, extents, _sampling(context, images, **how)
    )


@operator
def grid_mask(
    images: DataNode,
    /,
    *,
    tile: Whole = 100,
    ratio: Number = 0.5,
    angle: Number = 0.0,
    shift_x: Number = 0.0,
    shift_y: Number = 0.0,
) -> DataNode:
    """Set a grid of squares to zero (Chen et al., 2020).

    Args:
        tile: The grid's period, in pixels.
        ratio: A square's side, as a share of that.
        angle: How far the grid is turned about the origin, in radians.
        shift_x: How far it is then moved; and likewise `shift_y`.
    """
    options = {"ratio": ratio, "angle": angle, "shift_x": shift_x, "shift_y": shift_y}
    return node(_grid, images, absorbs=(Staged,), seed=None, tile=tile, **options)


@_of_any_channels
def _grid(context: OpContext, images: Images, **options: Option) -> Staged:
    tile, ratio, angle, x, y = (coordinates(context, *one, 1) for one in options.items())
    context.require(tile > 0, lambda row: f"expected a positive tile, got {tile[row, 0]}")
    cosine, sine = np.cos(angle) / tile, np.sin(angle) / tile
    numbers = np.hstack([cosine, -sine, -x / tile, sine, cosine, -y / tile, ratio])
    how = _sampling(context, images, is_linear=False, fill=0)
    return warped(context, images, mappings.GRID, numbers, _extents(images, _FLAT), how)
