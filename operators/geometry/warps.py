"""The warps that are a matrix: `fn.warp_affine`, `rotate` and `warp_perspective`."""

import functools
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from dalilite._engine.batches.enums import INTERP_LINEAR, DALIDataType, DALIInterpType
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, constant
from dalilite._engine.graph.option_types import Number, Numbers
from dalilite._engine.rows.builder import RowBuilder, by_row
from dalilite._engine.rows.folding import folded
from dalilite._engine.rows.options import numbers
from dalilite._engine.rows.values import Cells, SampleSpec, Slot
from dalilite._engine.stages.arguments import Option, exclusive, first_given, or_default
from dalilite._jit.batch_helpers import Ints, Reals
from dalilite._jit.row_steps import Doubles, Out, row_step

from ..tensor.frame_loops import Frames, count_per_frame, with_default_layout
from ..tensor.kernels import window
from . import mappings
from .matrices import as_type, inverted, inverted_affine, rotation_matrix
from .warp_plan import (
    IMAGES,
    IMAGES_AND_VOLUMES,
    Parameters,
    Sampling,
    Size,
    asked_size,
    record,
    size_of,
    warped,
)


def _matrix(given: DataNode | None, option: Option) -> Option:
    exclusive(**{"a matrix input": given}, matrix=option)
    if (matrix := first_given(given, option)) is None:
        raise ValueError("expected a matrix")
    return matrix


def _labelled(images: Slot, *, is_volume: bool) -> Slot:
    """Without a layout, four axes are a sequence, unless the options are those for a volume."""
    return with_default_layout(images, ("HW", "HWC", "DHWC" if is_volume else "FHWC", "FDHWC"))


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
    return record(_affine, images, interp_type, fill=fill_value, dtype=dtype, **options)


@by_row
def _affine(
    row: RowBuilder,
    images: Slot,
    *,
    matrix: Option,
    is_inverse: bool,
    size: Option,
    **sampling: Any,
) -> Slot:
    is_ambiguous = images.ndim == 4 and not images.layout
    images = _labelled(images, is_volume=is_ambiguous and count_per_frame("matrix", matrix) == 12)
    own_size = size_of(row, images, IMAGES_AND_VOLUMES)
    ndim = own_size.ndim

    def parameters(matrix: Option) -> Parameters:
        given = numbers(row, "matrix", matrix, ndim * (ndim + 1), repeats=False)
        if is_inverse:
            return Parameters(given)
        inverse = inverted_affine(row, as_type(row, given, np.float64), ndim)
        return Parameters(as_type(row, inverse, np.float32))

    canvas = asked_size(row, size, ndim) or own_size
    how = Sampling(**sampling)
    return warped(row, images, canvas, how, mappings.affine, parameters, matrix=matrix)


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
    options = {"angle": angle, "axis": axis, "keeps_size": keep_size, "size": size}
    return record(_rotate, images, interp_type, fill=fill_value, dtype=dtype, **options)


@row_step
def _fit_canvas(matrices: Doubles, size: Ints, canvas: Out[Ints]) -> int:
    ndim = len(size)
    columns = ndim + 1
    for side in range(ndim):
        votes_for_odd = 0
        for first in range(0, len(matrices), ndim * columns):
            reach = 0.0
            largest_share = -1.0
            closest = 0
            for axis in range(ndim):
                # Sizes end with the width, but matrices start with x.
                share = abs(matrices[first + (ndim - 1 - axis) * columns + (ndim - 1 - side)])
                reach += share * size[axis]
                if share > largest_share:
                    largest_share, closest = share, axis
            canvas[side] = max(canvas[side], np.int64(np.ceil(reach - 0.01)))
            votes_for_odd += 1 if size[closest] % 2 else -1
        if canvas[side] % 2 != (votes_for_odd > 0):
            canvas[side] += 1
    return 0


def canvas_for(row: RowBuilder, matrices: Cells | Slot, size: Cells) -> Cells:
    """The size that holds a turned image, or all turned frames of a sequence.

    Each side is odd or even as that of the input which it is closest to, so that centres align.

    Args:
        matrices: One `rotation_matrix` or more, from the canvas to the image.
    """
    return folded(row, _fit_canvas, matrices, size, count=len(size))


@row_step
def _align_centres(rotation: Doubles, size: Ints, canvas: Ints, matrix: Out[Reals]) -> int:
    """Give a rotation the translation with which the canvas's centre reads the image's."""
    ndim = len(size)
    for i in range(ndim):
        first = i * (ndim + 1)
        turned_corner = 0.0
        for j in range(ndim):
            matrix[first + j] = rotation[first + j]
            turned_corner += rotation[first + j] * canvas[ndim - 1 - j]
        matrix[first + ndim] = (size[ndim - 1 - i] - turned_corner) / 2
    return 0


def _rotations(row: RowBuilder, angle: Option, axis: Option, ndim: int) -> Slot:
    """The matrix from the canvas to the image; or one for each frame, if the options vary so."""
    # In an image y points down, so there the matrix is its own way back.
    rotation = functools.partial(rotation_matrix, row, is_inverse=ndim == 3)
    shape = (ndim * (ndim + 1),)
    frames = Frames(row, [], [angle, axis])
    if not frames.letters:
        return row.from_cells(rotation(angle, axis), shape)
    matrices = frames.stack(SampleSpec(np.dtype(np.float64), shape, "", row.constant(shape)))
    with frames.each(matrices) as current:
        matrix = row.from_cells(rotation(current(angle), current(axis)), shape)
        row.copy_sample(current(matrices), matrix)
    return matrices


@by_row
def _rotate(
    row: RowBuilder,
    images: Slot,
    *,
    angle: Option,
    axis: Option,
    keeps_size: bool,
    size: Option,
    **sampling: Any,
) -> Slot:
    axis = or_default(axis, None)
    if isinstance(axis, Slot) and axis.fixed_size == 0:
        axis = None
    images = _labelled(images, is_volume=axis is not None)
    own_size = size_of(row, images, IMAGES_AND_VOLUMES)
    ndim = own_size.ndim
    if (axis is None) != (ndim == 2):
        raise ValueError("expected an axis for volumes, and none for images")
    rotations = _rotations(row, angle, axis, ndim)
    canvas = own_size if keeps_size else asked_size(row, size, ndim)
    canvas = canvas or Size(canvas_for(row, rotations, own_size.cells), (None,) * ndim)

    def parameters(rotation: Slot) -> Parameters:
        sizes = own_size.cells, canvas.cells
        return Parameters(folded(row, _align_centres, rotation, *sizes, count=ndim * (ndim + 1)))

    how = Sampling(**sampling)
    return warped(row, images, canvas, how, mappings.affine, parameters, rotation=rotations)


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
    fill = constant(np.array(fill_value), "C") if len(fill_value) > 1 else (*fill_value, 0)[0]
    border = window.BORDERS[border_mode.replace("replicate", "edge")]
    options["is_from_centres"] = pixel_origin == "center"
    return record(_project, images, interp_type, fill=fill, border=border, **options)


@row_step
def _from_centres(given: Doubles, matrix: Out[Doubles]) -> int:
    """Turn a homography between pixels' indices into one between positions from the corner."""
    for index in range(9):
        matrix[index] = given[index]
    for first in range(0, 9, 3):
        matrix[first + 2] -= 0.5 * (matrix[first] + matrix[first + 1])
    for index in range(6):
        matrix[index] += 0.5 * matrix[6 + index % 3]
    return 0


@by_row
def _project(
    row: RowBuilder,
    images: Slot,
    *,
    matrix: Option,
    is_inverse: bool,
    is_from_centres: bool,
    size: Option,
    **sampling: Any,
) -> Slot:
    def parameters(matrix: Option) -> Parameters:
        homography = numbers(row, "matrix", matrix, 9, np.float64, repeats=False)
        if not is_inverse:
            homography = inverted(row, homography, 3)
        if is_from_centres:
            homography = folded(row, _from_centres, homography, count=9)
        return Parameters(as_type(row, homography, np.float32))

    images = with_default_layout(images)
    own_size = size_of(row, images, IMAGES)
    canvas = asked_size(row, size, 2) or own_size
    how = Sampling(**sampling)
    return warped(row, images, canvas, how, mappings.projective, parameters, matrix=matrix)
