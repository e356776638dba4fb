"""Operators that make samples of one value, or of one array."""

import math
from collections.abc import Sequence

import numpy as np

from dalilite._engine.batches.batch import Batch, strides_of
from dalilite._engine.batches.enums import INT32, DALIDataType, to_dali_type
from dalilite._engine.declaring.declare import Operator, operator
from dalilite._engine.graph import nodes as graph
from dalilite._engine.graph.nodes import SITE, DataNode, node
from dalilite._engine.graph.option_types import Wholes
from dalilite._engine.pool.work import KernelWork, SetUp
from dalilite._engine.stages.arguments import (
    Option,
    coordinates,
    exclusive,
    first_given,
    lacks_length,
    output_dtype,
    saturated,
    untyped,
)
from dalilite._engine.stages.context import OpContext

from .cast import cast_batch
from .kernels.strided import Strided, strided_copy
from .kernels.window import filling


def _set_up(
    context: OpContext,
    like: Batch | None = None,
    *,
    value: Batch | int,
    shape: Option = None,
    layout: str = "",
    dtype: DALIDataType | None = None,
) -> SetUp[Batch]:
    if lacks_length(context, shape):
        return untyped()
    if isinstance(value, int):
        value = Batch.of(
            np.full(len(context), value, output_dtype(dtype, "i4" if like is None else like.dtype))
        )
    elif like is not None:
        value = yield from cast_batch(context, value, dtype=to_dali_type(like.dtype))
    shapes = (
        like.shapes if like is not None else coordinates(context, "shape", shape, dtype=np.int64)
    )
    output = context.allocate(shapes, value.dtype, layout if like is None else like.layout)
    spare = max(value.ndim - output.ndim, 0)
    extents = np.ones((len(context), output.ndim + spare), np.int64)
    extents[:, extents.shape[1] - value.ndim :] = value.shapes
    context.require(
        ((extents[:, spare:] == 1) | (extents[:, spare:] == shapes)).all(axis=1)
        & (extents[:, :spare] == 1).all(axis=1),
        lambda row: f"cannot broadcast a value of shape {value.shapes[row]} to {shapes[row]}",
    )
    if (value.sizes == 1).all():
        call = filling(output.reshaped(output.sizes[:, None]), value.flat()[:, None], -1)
    else:
        strides = (strides_of(extents) * (extents > 1))[:, spare:]
        call = strided_copy(shapes, Strided(value, strides), Strided(output, strides_of(shapes)))
    yield KernelWork(call, cost=output.sizes, nanoseconds=0.1 * output.total)
    return output


@operator
def full(fill_value: DataNode, /, *, shape: Wholes = (), layout: str = "") -> DataNode:
    """Broadcast each sample of `fill_value` to a `shape`, and give it a `layout`."""
    return node(_set_up, value=fill_value, shape=shape, layout=layout)


@operator
def full_like(data: DataNode, fill_value: DataNode, /) -> DataNode:
    """As `full`, with the shape, the layout and the type of `data`."""
    return node(_set_up, data, value=fill_value)


def _declared(name: str, value: int) -> tuple[Operator, Operator]:
    def plain(*, shape: Wholes = (), dtype: DALIDataType = INT32, layout: str = "") -> DataNode:
        return node(_set_up, value=value, shape=shape, dtype=dtype, layout=layout)

    def like(data: DataNode, /, *, dtype: DALIDataType | None = None) -> DataNode:
        return node(_set_up, data, value=value, dtype=dtype)

    plain.__name__, plain.__doc__ = name, f"Samples of a `shape` that hold only {value}."
    like.__name__ = f"{name}_like"
    like.__doc__ = f"As `{name}`, with the shape, the layout and by default the type of `data`."
    return operator(plain), operator(like)


zeros, zeros_like = _declared("zeros", 0)
ones, ones_like = _declared("ones", 1)


@operator
def constant(
    *,
    fdata: Sequence[float] | None = None,
    idata: Sequence[int] | None = None,
    shape: Sequence[int] | None = None,
    dtype: DALIDataType | None = None,
    layout: str = "",
) -> DataNode:
    """The same sample in every row. `types.Constant` is the easier way to one.

    Args:
        fdata: Its elements as floats; or one for all.
        idata: The same as integers.
        shape: By default, one axis.
        dtype: By default, FLOAT or INT32.
    """
    exclusive(fdata=fdata, idata=idata)
    if (given := first_given(fdata, idata)) is None:
        raise ValueError("expected fdata or idata")
    values = np.array(given)
    target = output_dtype(dtype, np.int32 if fdata is None else np.float32)
    values = saturated(values, target)
    if shape is not None:
        if min(shape, default=0) < 0 or len(values) not in (1, math.prod(shape)):
            raise ValueError(f"cannot give {len(values)} values the shape {list(shape)}")
        values = np.full(shape, values[0]) if len(values) == 1 else values.reshape(shape)
    return graph.constant(values, layout, SITE.get())
