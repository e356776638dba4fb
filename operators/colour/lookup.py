"""`fn.lookup_table`, and other ways to read a table."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dalilite.arguments import coordinates, output_dtype, saturated
from dalilite.batch import Array, Batch
from dalilite.declare import operator
from dalilite.fusion import Staged, resolve
from dalilite.graph import DataNode, narrowed, node
from dalilite.jit import ADDRESS, entry
from dalilite.jit.machine import pointer
from dalilite.memory import address_of
from dalilite.stage import Stage
from dalilite.types import FLOAT, DALIDataType
from dalilite.work import Call

_KEYS = 1 << 16


class _Form(NamedTuple):
    key: np.dtype[Any]
    unit: np.dtype[Any]
    is_bounded: bool


@entry(source=ADDRESS, target=ADDRESS, count="i8", table=ADDRESS, last="u8")
def _look_up(job: Any, worker: Any, form: _Form) -> int:
    source, last = pointer(resolve(job.source, worker), form.key), job.last
    target, table = pointer(resolve(job.target, worker), form.unit), pointer(job.table, form.unit)
    for index in range(job.count):
        key = np.uint64(source[index])
        target[index] = table[key if form.is_bounded else min(key, last)]
    return 0


def looked_up(stage: Stage, keys: Batch | Staged, table: Array) -> Staged:
    """Plan ``table[keys]``. A key outside the table gives its last value."""
    if keys.dtype.kind not in "iub":
        raise TypeError(f"expected integers, got {keys.dtype}")
    output = Staged(stage, keys, keys.shapes, table.dtype, keys.layout)
    jobs = _look_up.jobs(
        len(stage),
        source=keys.addresses,
        target=output.addresses,
        count=keys.sizes,
        table=address_of(table),
        last=len(table) - 1,
    )
    is_bounded = keys.dtype.kind == "u" and len(table) >= 256**keys.dtype.itemsize
    form = _Form(keys.dtype, np.dtype(f"i{table.itemsize}"), is_bounded)
    return output.written_by(Call(_look_up, jobs, form, holds=(keys, table)))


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


def _row_of(stage: Stage, *indices: Batch, table: Array) -> Batch:
    numbers = tuple(coordinates(stage, "an index", one, 1, np.int64)[:, 0] for one in indices)
    return Batch.of(table[numbers])
