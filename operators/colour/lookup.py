"""`fn.lookup_table`, and other ways to read a table."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.enums import FLOAT, DALIDataType
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, narrowed, node
from dalilite._engine.rows.builder import RowBuilder, by_row
from dalilite._engine.rows.emitter import Failure
from dalilite._engine.rows.folding import evaluated
from dalilite._engine.rows.options import number
from dalilite._engine.rows.values import Slot
from dalilite._engine.stages.arguments import output_dtype, saturated
from dalilite._jit import ADDRESS, JobRecord, Thread, pool_kernel
from dalilite._jit.batch_helpers import Ints
from dalilite._jit.machine import pointer
from dalilite._jit.row_steps import Bytes, Out, row_step

from .byte_tables import look_up_channels

_KEYS = 1 << 16
_KEYS_PER_PART = 1 << 14


class _Variant(NamedTuple):
    """The keys' type, an integer as wide as the values, and whether the table has every key."""

    key: np.dtype[Any]
    value: np.dtype[Any]
    has_every_key: bool


@pool_kernel(source=ADDRESS, target=ADDRESS, table=ADDRESS, last_key="u8", start="i8", stop="i8")
def _look_up(job: JobRecord, thread: Thread, variant: _Variant) -> int:
    source = pointer(job.source, variant.key) + job.start
    target = pointer(job.target, variant.value) + job.start
    table = pointer(job.table, variant.value)
    last_key = job.last_key
    for index in range(job.stop - job.start):
        key = np.uint64(source[index])  # A negative key becomes a huge one.
        target[index] = table[key if variant.has_every_key else min(key, last_key)]
    return 0


@pool_kernel(source=ADDRESS, target=ADDRESS, table=ADDRESS, start="i8", stop="i8")
def _look_up_bytes(job: JobRecord, thread: Thread, variant: None) -> int:
    source = pointer(job.source, np.uint8) + job.start
    target = pointer(job.target, np.uint8) + job.start
    look_up_channels(target, source, job.stop - job.start, pointer(job.table, np.uint8), 1)
    return 0


@by_row
def looked_up(row: RowBuilder, keys: Slot, table: Array) -> Slot:
    """``table[keys]``. A key outside the table gives its last value."""
    if keys.dtype.kind not in "iub":
        raise TypeError(f"expected integers, got {keys.dtype}")
    output = row.like(keys, table.dtype)
    has_every_key = keys.dtype.kind == "u" and len(table) >= 256**keys.dtype.itemsize
    if has_every_key and keys.dtype.itemsize == table.itemsize == 1:
        job, variant = row.job(_look_up_bytes, stop=row.size(keys)), None
    else:
        job = row.job(_look_up, last_key=len(table) - 1, stop=row.size(keys))
        variant = _Variant(keys.dtype, np.dtype(f"i{table.itemsize}"), has_every_key)
    row.run(
        job,
        variant,
        reads={"source": keys, "table": row.fixed(table)},
        writes={"target": output},
        nanoseconds=0.3,
        is_cheap=output.storage.inline is not None,
        grain=_KEYS_PER_PART,
    )
    return output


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
    return node(looked_up, data, table=saturated(table, output_dtype(dtype, np.float32)))


@operator(family="auto_aug")
def row_of(*indices: DataNode, table: Any) -> DataNode:
    """Index an array, from its first axis on, by one integer a sample from each input."""
    return node(_row_of, *indices, table=narrowed(table))


@row_step
def _copy_item(table: Bytes, extents: Ints, indices: Ints, item: Out[Bytes]) -> int:
    """Copy ``table[indices]``, where `extents` are those of the indexed axes."""
    position = 0
    for axis in range(len(indices)):
        if not -extents[axis] <= indices[axis] < extents[axis]:
            return 1
        position = position * extents[axis] + indices[axis] % extents[axis]
    for byte in range(len(item)):
        item[byte] = table[position * len(item) + byte]
    return 0


@by_row
def _row_of(row: RowBuilder, *indices: Slot, table: Array) -> Slot:
    extents, item_shape = table.shape[: len(indices)], table.shape[len(indices) :]
    chosen = row.joined([number(row, "an index", one, np.int64, bounded=True) for one in indices])
    content = np.frombuffer(table.tobytes(), np.uint8)
    item_bytes = math.prod(item_shape) * table.itemsize
    if (item := evaluated(_copy_item, content, extents, chosen, count=item_bytes)) is not None:
        return row.fixed(item.view(table.dtype).reshape(item_shape))

    def complaint(at: Failure) -> Exception:
        return IndexError(f"expected indices below {list(extents)}, got {at(chosen)}")

    output = row.sample(table.dtype, item_shape)
    as_bytes = row.reshaped(output, (item_bytes,), dtype=np.uint8)
    row.step(_copy_item, row.fixed(content), extents, chosen, as_bytes, fails=complaint)
    return output
