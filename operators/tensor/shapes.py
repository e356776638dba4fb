"""`fn.reshape`, `reinterpret`, `squeeze`, `expand_dims` and `shapes`, which copy no sample."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.batches.batch import Batch
from dalilite._engine.batches.enums import INT64, DALIDataType
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.graph.option_types import Numbers, Wholes
from dalilite._engine.graph.syntax import MEANINGS
from dalilite._engine.rows.builder import Lazy, RowBuilder, ShapeOnly, by_row
from dalilite._engine.rows.emitter import Complaint, Failure
from dalilite._engine.rows.extents import (
    Extent,
    are_same,
    in_shape,
    packed,
    shape_of,
    shape_option,
    unpacked,
)
from dalilite._engine.rows.folding import evaluated, folded
from dalilite._engine.rows.options import numbers
from dalilite._engine.rows.values import Cells, SampleSpec, Slot
from dalilite._engine.stages.arguments import (
    Typed,
    exclusive,
    find_axes,
    first_given,
    output_dtype,
    untyped,
)
from dalilite._engine.stages.context import OpContext
from dalilite._jit.batch_helpers import Ints, Reals
from dalilite._jit.row_steps import Out, row_step

from ..expressions.elementwise import cast_slot


class _Reshaping(NamedTuple):
    """The options that choose a new shape.

    Args:
        shape: The new shape. One extent may be negative, and takes what is left.
        rel_shape: The same, as multiples of the old extents.
        src_dims: The old axis whose extent each new one takes, or multiplies; -1 for an extent of
            1. The elements keep their order.
        layout: The new layout. By default the old one stays if the number of axes does.
    """

    shape: Wholes | None = None
    rel_shape: Numbers | None = None
    src_dims: Wholes | None = None
    layout: str | None = None

    def given(self, new_shape: DataNode | None) -> "_Reshaping":
        """With the shape that came as an input."""
        exclusive(**{"a shape input": new_shape}, shape=self.shape, rel_shape=self.rel_shape)
        return self._replace(shape=first_given(new_shape, self.shape))


@operator
def reshape(data: DataNode, new_shape: DataNode | None = None, /, *, how: _Reshaping) -> DataNode:
    """Give each sample's elements another shape or layout. `new_shape` is the same as `shape`."""
    if first_given(new_shape, *how) is None:
        raise ValueError("expected shape, rel_shape, src_dims or layout")
    return node(_reshape, data, how=how.given(new_shape), dtype=None)


@operator
def reinterpret(
    data: DataNode,
    new_shape: DataNode | None = None,
    /,
    *,
    dtype: DALIDataType | None = None,
    how: _Reshaping,
) -> DataNode:
    """As `reshape`, with the bytes read as another `dtype`. By default the last extent adapts."""
    return node(_reshape, data, how=how.given(new_shape), dtype=dtype)


_FREE = -1
"""An extent that takes what the others leave; and in `src_dims`, a new axis."""

_FAR = 2.0**62


@row_step
def _derive_extents(
    shape: Ints, sources: Ints, factors: Reals, rounding: float, asked: Out[Ints]
) -> int:
    """Multiply the extents of the axes `sources`."""
    for axis in range(len(asked)):
        source = sources[axis]
        if not _FREE <= source < len(shape):
            return 1
        extent = 1 if source == _FREE else shape[source]
        if factors[axis] < 0:
            asked[axis] = _FREE
        else:
            asked[axis] = int(min(float(factors[axis]) * extent + rounding, _FAR))
    return 0


def _derived(row: RowBuilder, data: Slot, how: _Reshaping, size_ratio: float) -> list[Extent]:
    """The extents that `rel_shape` and `src_dims` ask for.

    Without `rel_shape`, the last one is multiplied by `size_ratio`, and rounded down.
    """
    sources = factors = None
    if how.src_dims is not None:
        sources = numbers(row, "src_dims", how.src_dims, dtype=np.int64, bounded=True)
    if how.rel_shape is not None:
        length = None if sources is None else len(sources)
        factors = numbers(row, "rel_shape", how.rel_shape, length, bounded=True)
    if sources is None:
        ndim = data.ndim if factors is None else len(factors)
        if ndim > data.ndim + 1:
            raise ValueError(
                f"expected at most one new axis in rel_shape; name the {data.ndim} by src_dims"
            )
        sources = row.constant([*range(data.ndim), _FREE][:ndim])
    if factors is None:
        ratios = np.ones(len(sources), np.float32)
        ratios[-1:] = size_ratio
        factors = row.constant(ratios, np.float32)
    rounding = 0.0 if how.rel_shape is None else 0.5

    # An extent needs no step if it is free, or comes from a constant one, or is just copied.
    without_step: list[Extent | None] = [None] * len(sources)
    # An extent that varies goes in as 0, and the results that come from it are not used.
    constant_extents = [extent or 0 for extent in data.extents]
    constant_results = evaluated(
        _derive_extents, constant_extents, sources, factors, rounding, count=len(sources)
    )
    if constant_results is not None and sources.known is not None and factors.known is not None:
        # The source `_FREE` is -1, and so finds the 1 at the end.
        old_shape = [*shape_of(data), 1]
        for axis, (source, factor) in enumerate(zip(sources.known, factors.known, strict=True)):
            if factor < 0 or not isinstance(old_shape[source], Cells):
                without_step[axis] = int(constant_results[axis])
            elif factor == 1:
                without_step[axis] = old_shape[source]

    def complaint(at: Failure) -> str:
        return f"expected axes below {data.ndim}, or -1, got src_dims={at(sources)}"

    cells = row.cells(len(sources))
    if None in without_step:
        row.step(_derive_extents, data.shape, sources, factors, rounding, cells, fails=complaint)
    return [cells[axis] if extent is None else extent for axis, extent in enumerate(without_step)]


@row_step
def _fit_extents(old_shape: Ints, size_ratio: float, asked: Ints, shape: Out[Ints]) -> int:
    """Fill in a negative extent, and fail unless the size is the old one times `size_ratio`.

    Sizes are floats, which cannot wrap around.
    """
    size = size_ratio
    for axis in range(len(old_shape)):
        size *= old_shape[axis]
    given_size = 1.0
    free_count = 0
    for axis in range(len(asked)):
        if asked[axis] < 0:
            free_count += 1
        else:
            given_size *= asked[axis]
    free_extent = int(size / max(given_size, 1.0)) if free_count else 1
    for axis in range(len(asked)):
        shape[axis] = free_extent if asked[axis] < 0 else asked[axis]
    return 0 if free_count <= 1 and given_size * free_extent == size else 1


def _fitted(
    row: RowBuilder,
    data: Slot,
    asked: list[Extent],
    dtype: np.dtype[Any],
    fails: Complaint | None = None,
) -> list[Extent]:
    """The `asked` shape, with its negative extent filled in, for a sample's bytes as `dtype`.

    A row fails if that shape does not hold just its bytes.
    """
    size_ratio = data.dtype.itemsize / dtype.itemsize
    if size_ratio == 1 and are_same(_without_ones(asked), _without_ones(shape_of(data))):
        return asked
    old_cells = packed(row, shape_of(data))
    asked_cells = packed(row, asked)

    def complaint(at: Failure) -> str:
        return f"cannot reshape {at(old_cells)} to {at(asked_cells)} of {dtype}"

    arguments = old_cells, size_ratio, asked_cells
    cells = folded(row, _fit_extents, *arguments, count=len(asked), fails=fails or complaint)
    # An extent that was asked for as a constant stays one, since a row that it does not fit fails
    # the step before a kernel relies on it. That is not so if the step is late and an early
    # instruction may read the sample, or if the sample lies in the frame, which is laid out by
    # constants. Then all extents are the step's cells, so that whatever reads them waits for it.
    may_be_read_early = cells.timing.is_late and not data.storage.content.is_late
    if cells.known is not None or may_be_read_early or data.storage.inline is not None:
        return unpacked(cells)
    return [
        extent if isinstance(extent, int) and extent >= 0 else cells[axis]
        for axis, extent in enumerate(asked)
    ]


def _without_ones(shape: list[Extent]) -> list[Extent]:
    return [extent for extent in shape if extent != 1]


@by_row
def _reshape(row: RowBuilder, data: Slot, *, how: _Reshaping, dtype: DALIDataType | None) -> Slot:
    target = output_dtype(dtype, data.dtype)
    if how.shape is not None:
        asked = shape_option(row, "shape", how.shape)
    else:
        asked = _derived(row, data, how, data.dtype.itemsize / target.itemsize)
    shape = _fitted(row, data, asked, target)
    kept_layout = data.layout if len(shape) == data.ndim else ""
    return in_shape(row, data, shape, first_given(how.layout, kept_layout), target)


@operator
def squeeze(
    data: DataNode,
    /,
    *,
    axes: Sequence[int] | DataNode | None = None,
    axis_names: str | None = None,
) -> DataNode:
    """Remove axes of extent 1.

    Args:
        data: Samples of any type.
        axes: The axes to remove.
        axis_names: The same, as letters of the layout.
    """
    exclusive(axes=axes, axis_names=axis_names)
    if axes is None and axis_names is None:
        raise ValueError("expected axes or axis_names")
    if isinstance(axes, DataNode):
        return node(_squeeze_each, data, axes=axes)
    return node(_squeeze, data, axes=axes, names=axis_names)


def _kept_axes(data: Typed, axes: Sequence[int] | None, names: str | None) -> list[int]:
    removed = find_axes(data, axes, names) or []
    return [axis for axis in range(data.ndim) if axis not in removed]


def _letters(data: Typed, axes: Sequence[int]) -> str:
    return data.layout and "".join(data.layout[axis] for axis in axes)


def _not_ones(kept: Sequence[int], shape: list[int]) -> str:
    removed = [axis for axis in range(len(shape)) if axis not in kept]
    return f"expected extents of 1 on axes {removed} of {shape}"


@by_row
def _squeeze(row: RowBuilder, data: Slot, *, axes: Sequence[int] | None, names: str | None) -> Slot:
    kept = _kept_axes(data, axes, names)
    asked = [shape_of(data)[axis] for axis in kept]
    shape = _fitted(row, data, asked, data.dtype, lambda at: _not_ones(kept, at(data.shape)))
    return in_shape(row, data, shape, _letters(data, kept))


def _squeeze_each(context: OpContext, data: Batch, *, axes: Batch) -> Batch:
    """With axes by sample, only the whole batch tells whether a layout remains."""
    if not len(context):
        return untyped()
    if axes.dtype.kind not in "iu":
        raise TypeError(f"expected integer axes, got {axes.dtype}")
    kept = [_kept_axes(data, axes[row].ravel().tolist(), None) for row in range(len(axes))]
    counts = np.array(list(map(len, kept)))
    context.require(counts == counts[0], lambda _: "expected equally many axes for every sample")
    shapes = np.take_along_axis(data.shapes, np.array(kept, np.int64), axis=1)
    context.require(
        shapes.prod(axis=1) == data.sizes,
        lambda row: _not_ones(kept[row], data.shapes[row].tolist()),
    )
    are_alike = all(one == kept[0] for one in kept)
    return data.reshaped(shapes, _letters(data, kept[0]) if are_alike else "")


@operator
def expand_dims(data: DataNode, /, *, axes: Sequence[int], new_axis_names: str = "") -> DataNode:
    """Insert axes of extent 1.

    Args:
        data: Samples of any type.
        axes: Where the new axes are in the output.
        new_axis_names: A letter for each. Without them, the output has no layout.
    """
    if new_axis_names and len(new_axis_names) != len(axes):
        raise ValueError(f"expected {len(axes)} letters, got new_axis_names={new_axis_names!r}")
    return node(_expand, data, axes=axes, names=new_axis_names)


@by_row
def _expand(row: RowBuilder, data: Slot, *, axes: Sequence[int], names: str) -> Slot:
    ndim = data.ndim + len(axes)
    ones = (1,) * ndim
    new = find_axes(SampleSpec(data.dtype, ones, "", row.shape(ones)), axes, None) or []
    old = [axis for axis in range(ndim) if axis not in new]
    extents = dict(zip(old, shape_of(data), strict=True))
    if names and len(data.layout) < data.ndim:
        raise ValueError("new_axis_names needs an input with a layout")
    letters = dict(zip(old + new, data.layout + names, strict=False))
    layout = "".join(letters[axis] for axis in range(ndim)) if len(letters) == ndim else ""
    return in_shape(row, data, [extents.get(axis, 1) for axis in range(ndim)], layout)


@operator
def shapes(data: DataNode, /, *, dtype: DALIDataType = INT64) -> DataNode:
    """Each sample's shape. ``node.shape()`` is the same.

    Args:
        data: Samples of any type.
        dtype: The output's type.
    """
    return node(_shapes, data, absorbs=(ShapeOnly,), dtype=dtype)


@by_row
def _shapes(row: RowBuilder, data: Slot | Lazy, *, dtype: DALIDataType) -> Slot:
    # A sample's own cells cost no instruction, but constants are known to the next set-up.
    cells = data.shape if None in data.extents else packed(row, shape_of(data))
    extents = row.from_cells(cells, (data.ndim,))
    return cast_slot(row, extents, output_dtype(dtype, np.int64))


MEANINGS["shape"] = lambda data, dtype=None, device="cpu": shapes(data, dtype=dtype, device=device)
