"""`fn.reshape`, `reinterpret`, `squeeze`, `expand_dims` and `shapes`, which copy no sample."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch, BatchSpec
from dalilite._engine.batches.enums import INT64, DALIDataType
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.graph.option_types import Numbers, Wholes
from dalilite._engine.graph.syntax import MEANINGS
from dalilite._engine.pool.work import SetUp
from dalilite._engine.stages.arguments import (
    Option,
    coordinates,
    exclusive,
    find_axes,
    first_given,
    lacks_length,
    output_dtype,
    untyped,
)
from dalilite._engine.stages.context import OpContext

from .axes import ChosenAxes
from .cast import cast_batch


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


def _scaled(context: OpContext, data: Batch, factors: Option, sources: Option) -> Array:
    """The extents that `rel_shape` and `src_dims` ask for; -1 where one is to be inferred."""
    extents = np.pad(data.shapes, [(0, 0), (0, 1)], constant_values=1)
    if sources is not None:
        axes = coordinates(context, "src_dims", sources, dtype=np.int64)
        context.require(
            (axes >= -1) & (axes < data.ndim),
            lambda row: (
                f"expected axes below {data.ndim}, or -1, got src_dims={axes[row].tolist()}"
            ),
        )
        extents = np.take_along_axis(extents, axes, axis=1)
    if factors is None:
        return data.shapes if sources is None else extents
    relative = coordinates(
        context, "rel_shape", factors, None if sources is None else axes.shape[1]
    )
    if relative.shape[1] > extents.shape[1]:
        raise ValueError(
            f"expected at most one new axis in rel_shape; name the {data.ndim} by src_dims"
        )
    scaled = np.floor(relative * extents[:, : relative.shape[1]] + 0.5).clip(max=2.0**62)
    return np.where(relative < 0, -1, scaled.astype(np.int64))


def _reshape(
    context: OpContext, data: Batch, *, how: _Reshaping, dtype: DALIDataType | None
) -> Batch:
    shape, factors, sources, layout = how
    if lacks_length(context, shape, factors, sources):
        return untyped()
    target = output_dtype(dtype, data.dtype)
    sizes = data.sizes * data.dtype.itemsize / target.itemsize
    if shape is not None:
        asked = coordinates(context, "shape", shape, dtype=np.int64)
    else:
        asked = _scaled(context, data, factors, sources).copy()
        if factors is None and target.itemsize != data.dtype.itemsize:
            asked[:, -1:] = asked[:, -1:] * data.dtype.itemsize // target.itemsize
    free = asked < 0
    known = np.where(free, 1.0, asked).prod(axis=1)
    shapes = np.where(free, (sizes // np.maximum(known, 1)).astype(np.int64)[:, None], asked)
    context.require(
        (free.sum(axis=1) <= 1) & (shapes.prod(axis=1, dtype=np.float64) == sizes),
        lambda row: (
            f"cannot reshape {data.shapes[row].tolist()} to {asked[row].tolist()} of {target}"
        ),
    )
    kept = data.layout if shapes.shape[1] == data.ndim else ""
    layout = kept if layout is None else layout
    if target == data.dtype:
        return data.reshaped(shapes, layout)
    return Batch(shapes, target, layout, data.addresses, data.owner)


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
    return node(_squeeze, data, axes=axes, names=axis_names)


def _squeeze(context: OpContext, data: Batch, *, axes: Option, names: str | None) -> Batch:
    if lacks_length(context, axes):
        return untyped()
    chosen = ChosenAxes(context, data, axes, names, ())
    kept = ~(chosen.table[:, :, None] == np.arange(data.ndim)).any(axis=1)
    ndim = (
        data.ndim - (chosen.table[:1] >= 0).sum()
        if len(context)
        else data.ndim - chosen.table.shape[1]
    )
    context.require(
        kept.sum(axis=1) == ndim, lambda _: "expected equally many axes for every sample"
    )
    shapes = data.shapes[kept].reshape(len(context), ndim)
    context.require(
        shapes.prod(axis=1) == data.sizes,
        lambda row: (
            f"expected extents of 1 on axes {chosen.table[row]} of {data.shapes[row].tolist()}"
        ),
    )
    if not len(context):  # The axes are a constant, so any one row would tell which letters stay.
        removed = find_axes(data, axes or None, names) or []
        kept = ~np.isin(np.arange(data.ndim), removed)[None]
    same = (kept == kept[0]).all()
    return data.reshaped(shapes, "".join(itertools.compress(data.layout, kept[0])) if same else "")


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


def _expand(context: OpContext, data: Batch, *, axes: Sequence[int], names: str) -> Batch:
    shapes = np.ones((len(context), data.ndim + len(axes)), np.int64)
    new = find_axes(BatchSpec(shapes, data.dtype), axes, None) or []
    old = [axis for axis in range(shapes.shape[1]) if axis not in new]
    shapes[:, old] = data.shapes
    if names and len(data.layout) < data.ndim:
        raise ValueError("new_axis_names needs an input with a layout")
    letters = sorted(zip(old + new, data.layout + names, strict=False)) if names or not new else []
    return data.reshaped(shapes, "".join(letter for _, letter in letters))


@operator
def shapes(data: DataNode, /, *, dtype: DALIDataType = INT64) -> DataNode:
    """Each sample's shape. ``node.shape()`` is the same.

    Args:
        data: Samples of any type.
        dtype: The output's type.
    """
    return node(_shapes, data, dtype=dtype)


def _shapes(context: OpContext, data: Batch, *, dtype: DALIDataType) -> SetUp[Batch]:
    return cast_batch(context, Batch.of(data.shapes.copy()), dtype=dtype)


MEANINGS["shape"] = lambda data, dtype=None, device="cpu": shapes(data, dtype=dtype, device=device)
