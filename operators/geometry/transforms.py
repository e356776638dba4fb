"""`fn.transforms`, which make affine matrices, and `fn.coord_transform`, which applies them."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.batches.enums import FLOAT, DALIDataType
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.graph.option_types import Number, Numbers
from dalilite._engine.rows.builder import RowBuilder, by_row
from dalilite._engine.rows.folding import folded
from dalilite._engine.rows.options import UnknownLength, numbers
from dalilite._engine.rows.values import Cells, SampleSpec, Slot
from dalilite._engine.stages.arguments import Option, exclusive, first_given, output_dtype
from dalilite._jit.batch_helpers import Reals
from dalilite._jit.row_steps import Doubles, Out, row_step

from ..tensor.frame_loops import Frames, count_per_frame
from ..tensor.kernels.mix import MAX_COMPONENTS, mix, mixed_spec
from .matrices import affine, as_type, composed, rotation_matrix

_transform = operator(family="fn.transforms")


class _Kind(NamedTuple):
    """How one of `fn.transforms` makes its affine map. Both functions also get its options.

    Attributes:
        count_axes: Of the map. It gets those of the input, or None without one.
        build: Gets the builder and the number of axes, and returns the map.
    """

    count_axes: Callable[..., int]
    build: Callable[..., Cells]


def _record(kind: _Kind, before: DataNode | None, reverse: bool, /, **options: Any) -> DataNode:
    inputs = [] if before is None else [before]
    return node(_set_up, *inputs, kind=kind, reverse=reverse, **options)


def _axes_of(matrices: Slot, item: SampleSpec) -> int:
    """The n of an input whose matrices have the shape (n, n + 1)."""
    complaint = "expected matrices of shape (n, n + 1)"
    if item.ndim == 2 and None in item.extents:
        raise UnknownLength(matrices, f"{complaint}, with one n for all samples")
    match item.extents:
        case (int(rows), int(columns)) if columns == rows + 1:
            return rows
    raise ValueError(f"{complaint}, got {list(item.extents)}")


@by_row
def _set_up(
    row: RowBuilder, *inputs: Slot, kind: _Kind | None, reverse: bool, **options: Option
) -> Slot:
    frames = Frames(row, inputs, options.values())
    axis_counts = [_axes_of(one, frames.item(one)) for one in inputs]
    if kind:
        axis_counts.append(kind.count_axes(axis_counts[0] if inputs else None, **options))
    if len(set(axis_counts)) > 1:
        raise ValueError(f"expected transforms of one number of axes, got {sorted({*axis_counts})}")
    ndim = axis_counts[0]
    shape = ndim, ndim + 1

    def matrix_for(current: Callable[[Any], Any]) -> Slot:
        maps = [numbers(row, "a matrix", current(one), dtype=np.float64) for one in inputs]
        if kind:
            maps.append(kind.build(row, ndim, **{name: current(options[name]) for name in options}))
        whole = composed(row, maps[::-1] if reverse else maps, ndim)
        return row.from_cells(as_type(row, whole, np.float32), shape, "**")

    if not frames.letters:
        return matrix_for(lambda value: value)
    output = frames.stack(SampleSpec(np.dtype(np.float32), shape, "**", row.constant(shape)))
    with frames.each(output) as current:
        row.copy_sample(current(output), matrix_for(current))
    return output


def _singles(row: RowBuilder, name: str, option: Option, count: int) -> Cells:
    """An option's values, rounded to float32 as DALI has them, in float64 cells."""
    return as_type(row, numbers(row, name, option, count), np.float64)


@row_step
def _fix_point(matrix: Doubles, point: Reals, result: Out[Doubles]) -> int:
    ndim = len(point)
    for i in range(ndim):
        moved = 0.0
        for j in range(i * (ndim + 1), i * (ndim + 1) + ndim):
            result[j] = matrix[j]
            moved += matrix[j] * point[j % (ndim + 1)]
        result[i * (ndim + 1) + ndim] = point[i] - moved
    return 0


def _about(row: RowBuilder, matrix: Cells, ndim: int, center: Option) -> Cells:
    """A linear map, with the translation that leaves `center` in its place."""
    if center is None:
        return matrix
    return folded(row, _fix_point, matrix, numbers(row, "center", center, ndim), count=len(matrix))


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
    return _record(_Kind(_translation_axes, _translating), before, reverse_order, offset=offset)


def _translation_axes(_: int | None, *, offset: Option) -> int:
    return count_per_frame("offset", offset)


def _translating(row: RowBuilder, ndim: int, *, offset: Option) -> Cells:
    offsets = _singles(row, "offset", offset, ndim)
    return affine(row, ndim, {(axis, ndim): offsets[axis] for axis in range(ndim)})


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
    options = {"scale": scale, "center": center, "axes": ndim}
    return _record(_Kind(_scale_axes, _scaling), before, reverse_order, **options)


def _scale_axes(known: int | None, *, scale: Option, axes: int | None, **_: Option) -> int:
    return axes or known or count_per_frame("scale", scale)


def _scaling(row: RowBuilder, ndim: int, *, scale: Option, center: Option, **_: Option) -> Cells:
    factors = _singles(row, "scale", scale, ndim)
    matrix = affine(row, ndim, {(axis, axis): factors[axis] for axis in range(ndim)})
    return _about(row, matrix, ndim, center)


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
    options = {"angle": angle, "axis": axis, "center": center}
    return _record(_Kind(_rotation_axes, _rotating), before, reverse_order, **options)


def _rotation_axes(known: int | None, *, axis: Option, **_: Option) -> int:
    return 2 if axis is None else 3


def _rotating(row: RowBuilder, ndim: int, *, angle: Option, axis: Option, center: Option) -> Cells:
    return _about(row, rotation_matrix(row, angle, axis), ndim, center)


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
    return _record(_Kind(_shear_axes, _shearing), before, reverse_order, **options)


def _shear_axes(known: int | None, *, given: Option, **_: Option) -> int:
    count = count_per_frame("shear", given)
    if count not in (2, 6):
        raise ValueError(f"expected 2 or 6 values of shear or angles, got {count}")
    return 2 if count == 2 else 3


@row_step
def _tangents(degrees: Doubles, tangents: Out[Doubles]) -> int:
    for index in range(len(degrees)):
        if not abs(degrees[index]) < 90:
            return 1
        tangents[index] = np.tan(np.radians(degrees[index]))
    return 0


def _shearing(
    row: RowBuilder, ndim: int, *, given: Option, are_angles: bool, center: Option
) -> Cells:
    off_diagonal = [(i, j) for i, j in itertools.product(range(ndim), repeat=2) if i != j]
    factors = values = numbers(row, "shear", given, len(off_diagonal), np.float64)
    if are_angles:
        factors = folded(
            row,
            _tangents,
            values,
            count=len(values),
            fails=lambda at: f"expected angles below 90, got {at(values)}",
        )
    matrix = affine(row, ndim, {place: factors[index] for index, place in enumerate(off_diagonal)})
    return _about(row, matrix, ndim, center)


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
    corners = {
        "from_start": from_start,
        "from_end": from_end,
        "to_start": to_start,
        "to_end": to_end,
    }
    kind = _Kind(_crop_axes, _cropping)
    return _record(kind, before, reverse_order, absolute=absolute, **corners)


def _crop_axes(known: int | None, *, absolute: bool, **corners: Option) -> int:
    return known or max(count_per_frame(name, option) for name, option in corners.items())


@row_step
def _map_box(
    from_start: Reals,
    from_end: Reals,
    to_start: Reals,
    to_end: Reals,
    absolute: bool,
    matrix: Out[Doubles],
) -> int:
    ndim = len(from_start)
    for axis in range(ndim):
        start, end = from_start[axis], from_end[axis]
        new_start, new_end = to_start[axis], to_end[axis]
        if start == end:
            return 1
        if absolute and start > end:
            start, end = end, start
        if absolute and new_start > new_end:
            new_start, new_end = new_end, new_start
        factor = (new_end - new_start) / (end - start)
        matrix[axis * (ndim + 1) + axis] = factor
        matrix[axis * (ndim + 1) + ndim] = new_start - factor * start
    return 0


def _cropping(row: RowBuilder, ndim: int, *, absolute: bool, **corners: Option) -> Cells:
    points = [numbers(row, name, option, ndim) for name, option in corners.items()]
    return folded(
        row,
        _map_box,
        *points,
        absolute,
        count=ndim * (ndim + 1),
        fails=lambda at: f"from_start and from_end are both {at(points[0])}",
    )


@_transform
def combine(*matrices: DataNode, reverse_order: bool = False) -> DataNode:
    """The matrix that applies some in a row: from the first, or else from the last."""
    if len(matrices) < 2:
        raise TypeError(f"expected at least two transforms, got {len(matrices)}")
    return node(_set_up, *matrices, kind=None, reverse=reverse_order)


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
    return node(_apply, points, is_joint=MT is not None, dtype=dtype, **options)


def _matrix_rows(row: RowBuilder, matrix: Option, outputs: int, columns: int) -> list[Cells]:
    """The rows of an option's matrix. A single number is a multiple of the identity."""
    values = numbers(row, "M", matrix)
    if len(values) > 1:
        return [values[i * columns : (i + 1) * columns] for i in range(outputs)]
    zero = row.constant(0, np.float32)
    rows = ([values if i == j else zero for j in range(columns)] for i in range(outputs))
    return list(map(row.joined, rows))


@by_row
def _apply(
    row: RowBuilder,
    points: Slot,
    *,
    matrix: Option,
    shift: Option,
    is_joint: bool,
    dtype: DALIDataType,
) -> Slot:
    frames = Frames.if_varying(row, points, [matrix, shift])
    item = frames.item(points)
    complaint = "expected points with equally many coordinates, on the last axis"
    if not item.ndim or item.extents[-1] == 0:
        raise ValueError(complaint)
    if (inputs := item.extents[-1]) is None:
        raise UnknownLength(points, f"{complaint}, and at most {MAX_COMPONENTS}")
    columns = inputs + is_joint
    count = count_per_frame("M", matrix)
    if count != 1 and count % columns:
        raise ValueError(f"expected a matrix of {columns} columns, got {count} values")
    outputs = inputs if count == 1 else count // columns
    output = frames.stack(mixed_spec(row, item, inputs, outputs, output_dtype(dtype, np.float32)))
    with frames.each(output) as current:
        rows = _matrix_rows(row, current(matrix), outputs, columns)
        if not is_joint:
            shifts = numbers(row, "T", current(shift), outputs)
            rows = [row.joined([weights, shifts[i]]) for i, weights in enumerate(rows)]
        mix(row, current(points), current(output), row.joined(rows), inputs)
    return output
