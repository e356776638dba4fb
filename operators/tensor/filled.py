"""Operators that make samples of one value, or of one array."""

import math
from collections.abc import Sequence

import numpy as np

from dalilite._engine.batches.enums import INT32, DALIDataType
from dalilite._engine.declaring.declare import Operator, operator
from dalilite._engine.graph import nodes as graph
from dalilite._engine.graph.nodes import SITE, DataNode, node
from dalilite._engine.graph.option_types import Wholes
from dalilite._engine.rows.builder import RowBuilder, by_row
from dalilite._engine.rows.emitter import Failure
from dalilite._engine.rows.extents import (
    are_same,
    described,
    in_shape,
    packed,
    shape_option,
)
from dalilite._engine.rows.values import SampleSpec, Slot
from dalilite._engine.stages.arguments import (
    Option,
    exclusive,
    first_given,
    output_dtype,
    saturated,
)
from dalilite._jit.batch_helpers import Ints
from dalilite._jit.row_steps import row_step

from ..expressions.broadcasting import aligned_shape
from ..expressions.elementwise import Planned, broadcast, cast_slot


@row_step
def _check_broadcast(own: Ints, shape: Ints) -> int:
    for axis in range(len(shape)):
        if own[axis] != 1 and own[axis] != shape[axis]:
            return 1
    return 0


def _filled(row: RowBuilder, value: Slot, model: SampleSpec) -> Planned:
    """A sample of a model's shape and layout. `value` may have more axes, if they have extent 1."""
    ndim = max(value.ndim, model.ndim)
    own = aligned_shape(value, ndim)
    shape = aligned_shape(model, ndim)

    def complaint(at: Failure) -> str:
        return f"cannot broadcast a value of shape {at(value.shape)} to {at(model.shape)}"

    pairs = zip(own, shape, strict=True)
    if not all(extent == 1 or are_same([extent], [wanted]) for extent, wanted in pairs):
        row.step(_check_broadcast, packed(row, own), packed(row, shape), fails=complaint)
    if value.ndim > model.ndim:
        value = in_shape(row, value, own[ndim - model.ndim :])
    return broadcast(row, value, SampleSpec(value.dtype, model.extents, model.layout, model.shape))


@by_row
def _set_up(
    row: RowBuilder,
    like: Slot | None = None,
    *,
    value: Slot | int,
    shape: Option = None,
    layout: str = "",
    dtype: DALIDataType | None = None,
) -> Planned:
    if isinstance(value, int):
        default = np.int32 if like is None else like.dtype
        value = row.fixed(np.array(value, output_dtype(dtype, default)))
    elif like is not None:
        value = cast_slot(row, value, like.dtype)
    model = like or described(row, value.dtype, shape_option(row, "shape", shape), layout)
    return _filled(row, value, model)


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

    plain.__name__ = name
    plain.__doc__ = f"Samples of a `shape` that hold only {value}."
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
