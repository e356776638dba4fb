"""``node[...]``: indexing as in NumPy, with nodes as indices too."""

import operator as python_operator
from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch, strides_of
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.graph.syntax import MEANINGS, NewAxis
from dalilite._engine.pool.work import KernelWork, SetUp
from dalilite._engine.stages.arguments import reals
from dalilite._engine.stages.context import OpContext

from .kernels.strided import Strided, strided_copy

_FAR = 1 << 62


class _Input(NamedTuple):
    """An index that varies by sample: which of the stage's further inputs holds it."""

    number: int


def _index(data: DataNode, key: Any) -> DataNode:
    nodes: list[DataNode] = []

    def bound(value: Any) -> int | _Input | None:
        if isinstance(value, DataNode):
            nodes.append(value)
            return _Input(len(nodes) - 1)
        if value is not None and not isinstance(value, bool) and hasattr(value, "__index__"):
            return max(min(python_operator.index(value), _FAR), -_FAR)
        if value is not None:
            raise TypeError(f"expected integers, slices and nodes as indices, got {value!r}")
        return None

    items: list[Any] = []
    for item in key if isinstance(key, tuple) else [key]:
        if item is None:  # As in DALI, and unlike in NumPy.
            items.append(slice(None))
        elif isinstance(item, slice):
            items.append(slice(bound(item.start), bound(item.stop), bound(item.step)))
        else:
            items.append(item if item is ... or isinstance(item, NewAxis) else bound(item))
    return indexing(data, *nodes, items=items)


@operator(family="")
def indexing(*inputs: DataNode, items: Any) -> DataNode:
    """Index the first input by `items`, which refer to the others."""
    return node(_set_up, *inputs, items=items)


def _range(
    context: OpContext, extents: Array, start: Any, stop: Any, step: Any
) -> tuple[Array, ...]:
    """The first index, the count and the step of a slice, by Python's rules."""
    step = np.ones_like(extents) * (1 if step is None else step)
    context.require(step != 0, lambda _: "a slice's step cannot be 0")
    back = (step < 0).astype(np.int64)

    def placed(bound: Any, default: Array) -> Array:
        if bound is None:
            return default
        return np.clip(np.where(bound < 0, bound + extents, bound), -back, extents - back)

    first, end = placed(start, back * (extents - 1)), placed(stop, np.where(back, -1, extents))
    count = np.maximum(-((first - end) // step), 0)
    return first * (count > 0), count, np.where(count > 1, step, 1)


def _set_up(context: OpContext, data: Batch, *indices: Batch, items: list[Any]) -> SetUp[Batch]:
    def value(bound: int | _Input | None) -> Any:
        if not isinstance(bound, _Input):
            return bound
        if (given := indices[bound.number]).dtype.kind not in "iu":
            raise TypeError(f"expected integers as indices, got {given.dtype}")
        return (
            reals(context, "an index", given, 1, np.float64)[:, 0]
            .clip(-_FAR, _FAR)
            .astype(np.int64)
        )

    consumed = sum(item is not ... and not isinstance(item, NewAxis) for item in items)
    if consumed > data.ndim or items.count(...) > 1:
        raise IndexError(f"expected at most {data.ndim} indices and one ellipsis, got {consumed}")
    gap = items.index(...) if ... in items else len(items)
    items = [*items[:gap], *[slice(None)] * (data.ndim - consumed), *items[gap + 1 :]]

    axes = zip(
        data.shapes.T, strides_of(data.shapes).T, data.layout or [""] * data.ndim, strict=True
    )
    offsets, ones = np.zeros(len(context), np.int64), np.ones(len(context), np.int64)
    kept: list[tuple[Array, Array, str]] = []
    for item in items:
        if isinstance(item, NewAxis):
            kept.append((ones, ones, item.name))
            continue
        extents, strides, letter = next(axes)
        if isinstance(item, slice):
            bounds = map(value, (item.start, item.stop, item.step))
            first, count, step = _range(context, extents, *bounds)
            kept.append((count, strides * step, letter))
        else:
            first = ones * value(item)
            errors = {
                row: IndexError(
                    f"index {first[row]} is out of range for an extent of {extents[row]}"
                )
                for row in np.flatnonzero((first < -extents) | (first >= extents)).tolist()
            }
            context.reject(errors)
            first = first % np.maximum(extents, 1)
        offsets += first * strides

    shapes, steps = (
        np.array([axis[part] for axis in kept], np.int64).reshape(len(kept), len(context)).T
        for part in (0, 1)
    )
    layout = "".join(letter for *_, letter in kept)
    layout = layout if len(layout) == len(kept) else ""
    addresses, packed = data.addresses + offsets * data.dtype.itemsize, strides_of(shapes)
    if ((steps == packed) | (shapes == 1)).all():
        return Batch(shapes, data.dtype, layout, addresses, data.owner)
    output = context.allocate(shapes, data.dtype, layout)
    call = strided_copy(shapes, Strided(data, steps, offsets), Strided(output, packed))
    yield KernelWork(call, cost=output.sizes, nanoseconds=0.3 * output.total)
    return output


MEANINGS["getitem"] = _index
