"""`fn.lookup_table`, and other ways to read a table."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.batches.enums import FLOAT, DALIDataType
from dalilite._engine.batches.memory import address_of
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, narrowed, node
from dalilite._engine.pool.kernel_call import KernelCall
from dalilite._engine.stages.arguments import coordinates, output_dtype, saturated
from dalilite._engine.stages.context import OpContext
from dalilite._engine.stages.fusion import Staged
from dalilite._engine.stages.handover import resolve
from dalilite._jit import ADDRESS, pool_kernel
from dalilite._jit.machine import pointer

_KEYS = 1 << 16


class _Form(NamedTuple):
    key: np.dtype[Any]
    unit: np.dtype[Any]
    is_bounded: bool


@pool_kernel(source=ADDRESS, target=ADDRESS, count="i8", table=ADDRESS, last="u8")
def _look_up(job: Any, thread: Any, variant: _Form) -> int:
    source, last = pointer(resolve(job.source, thread), variant.key), job.last
    target, table = (
        pointer(resolve(job.target, thread), variant.unit),
        pointer(job.table, variant.unit),
    )
    for index in range(job.count):
        key = np.uint64(source[index])
        target[index] = table[key if variant.is_bounded else min(key, last)]
    return 0


def looked_up(context: OpContext, keys: Batch | Staged, table: Array) -> Staged:
    """Plan ``table[keys]``. A key outside the table gives its last value."""
    if keys.dtype.kind not in "iub":
        raise TypeError(f"expected integers, got {keys.dtype}")
    output = Staged(context, keys, keys.shapes, table.dtype, keys.layout)
    jobs = _look_up.jobs(
        len(context),
        source=keys.addresses,
        target=output.addresses,
        count=keys.sizes,
        table=address_of(table),
        last=len(table) - 1,
    )
    is_bounded = keys.dtype.kind == "u" and len(table) >= 256**keys.dtype.itemsize
    variant = _Form(keys.dtype, np.dtype(f"i{table.itemsize}"), is_bounded)
    return output.written_by(KernelCall(_look_up, jobs, variant, holds=(keys, table)))


@operator
def lookup_table(
    data: DataNode,
    /,
    *,
    keys: Sequence[int] = (),
    values: Sequence[float] = (),
    default_value: float = 0.0,
    dtype: DALIDataType = FLOAT,
) -> DataNode:
    """Replace each integer by its value in a table.

    Args:
        data: Integers.
        keys: From 0 to 65535. Of equal ones, the last counts.
        values: One for each key.
        default_value: For integers that are not among the keys.
        dtype: The output's type.
    """
    if len(keys) != len(values) or not all(0 <= key < _KEYS for key in keys):
        raise ValueError(f"expected as many values as keys, and keys from 0 to {_KEYS - 1}")
    table = np.full(max(256, *keys, 0) + 2, default_value)
    table[list(keys)] = values
    return node(
        looked_up, data, absorbs=(Staged,), table=saturated(table, output_dtype(dtype, "f4"))
    )


@operator(family="auto_aug")
def row_of(*indices: DataNode, table: Any) -> DataNode:
    """Index an array, from its first axis on, by one integer a sample from each input."""
    return node(_row_of, *indices, table=narrowed(table))


def _row_of(context: OpContext, *indices: Batch, table: Array) -> Batch:
    numbers = tuple(coordinates(context, "an index", one, 1, np.int64)[:, 0] for one in indices)
    return Batch.of(table[numbers])
