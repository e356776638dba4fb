"""`fn.cast` and `cast_like`."""

from dalilite._engine.batches.batch import Batch
from dalilite._engine.batches.enums import DALIDataType
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.pool.work import SetUp
from dalilite._engine.rows.bridge import run_by_row
from dalilite._engine.rows.builder import RowBuilder, by_row
from dalilite._engine.rows.values import Slot
from dalilite._engine.stages.arguments import output_dtype
from dalilite._engine.stages.context import OpContext

from ..expressions.elementwise import Expression, Planned, converted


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


@by_row
def _like(row: RowBuilder, data: Planned, *, model: Slot) -> Planned:
    return converted(row, data, model.dtype)


@by_row
def _set_up(row: RowBuilder, data: Planned, *, dtype: DALIDataType) -> Planned:
    return converted(row, data, output_dtype(dtype, data.dtype))


def cast_batch(context: OpContext, data: Batch, *, dtype: DALIDataType | None) -> SetUp[Batch]:
    """For plain set-ups: convert `data`, unless `dtype` is None or already its type."""
    if output_dtype(dtype, data.dtype) == data.dtype or not data.has_type:
        return data
    (output,) = yield from run_by_row(context, _set_up, data, dtype=dtype)
    return output
