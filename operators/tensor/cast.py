"""`fn.cast` and `cast_like`."""

from dalilite._engine.batches.batch import Batch
from dalilite._engine.batches.enums import DALIDataType, to_dali_type
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.pool.work import SetUp
from dalilite._engine.stages.arguments import output_dtype
from dalilite._engine.stages.context import OpContext

from ..expressions.expression import Expression


@operator
def cast(data: DataNode, /, *, dtype: DALIDataType) -> DataNode:
    """Convert to another type. Integers saturate, halves round away from zero, and NaN gives 0.

    Args:
        data: Samples of any type.
        dtype: The type to convert to.
    """
    return node(_set_up, data, absorbs=(Expression,), dtype=dtype)


@operator
def cast_like(data: DataNode, model: DataNode, /) -> DataNode:
    """As `cast`, to the type of `model`."""
    return node(_like, data, absorbs=(Expression,), model=model)


def _like(
    context: OpContext, data: Batch | Expression, *, model: Batch
) -> SetUp[Batch | Expression]:
    return _set_up(context, data, dtype=to_dali_type(model.dtype))


def _set_up(
    context: OpContext, data: Batch | Expression, *, dtype: DALIDataType
) -> SetUp[Batch | Expression]:
    target = output_dtype(dtype, data.dtype)
    if target == data.dtype:
        return data
    if isinstance(data, Expression) and data.is_full:
        data = yield from data.compute()
    return Expression.of(context, data).converted(target)


def cast_batch(context: OpContext, data: Batch, *, dtype: DALIDataType | None) -> SetUp[Batch]:
    """Convert `data`, unless `dtype` is None or already its type."""
    target = output_dtype(dtype, data.dtype)
    if target == data.dtype or not data.has_type:
        return data
    return (yield from Expression.of(context, data).converted(target).compute())
