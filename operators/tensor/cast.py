"""`fn.cast` and `cast_like`."""

from dalilite.arguments import output_dtype
from dalilite.batch import Batch
from dalilite.declare import operator
from dalilite.graph import DataNode, node
from dalilite.stage import Stage
from dalilite.types import DALIDataType, to_dali_type
from dalilite.work import Steps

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


def _like(stage: Stage, data: Batch | Expression, *, model: Batch) -> Steps[Batch | Expression]:
    return _set_up(stage, data, dtype=to_dali_type(model.dtype))


def _set_up(
    stage: Stage, data: Batch | Expression, *, dtype: DALIDataType
) -> Steps[Batch | Expression]:
    target = output_dtype(dtype, data.dtype)
    if target == data.dtype:
        return data
    if isinstance(data, Expression) and data.is_full:
        data = yield from data.compute()
    return Expression.of(stage, data).converted(target)


def cast_batch(stage: Stage, data: Batch, *, dtype: DALIDataType | None) -> Steps[Batch]:
    """Convert `data`, unless `dtype` is None or already its type."""
    target = output_dtype(dtype, data.dtype)
    if target == data.dtype or not data.has_type:
        return data
    return (yield from Expression.of(stage, data).converted(target).compute())
