"""`fn.one_hot`."""

from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.batches.enums import FLOAT, DALIDataType
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.rows.builder import RowBuilder, by_row
from dalilite._engine.rows.extents import (
    is_tiny,
    new_sample,
    product,
    shape_of,
)
from dalilite._engine.rows.options import UnknownLength
from dalilite._engine.rows.values import Slot
from dalilite._engine.stages.arguments import output_dtype, saturated
from dalilite._jit import ADDRESS, JobRecord, Pointer, Thread, Value, fragment, pool_kernel
from dalilite._jit.convert import convert
from dalilite._jit.machine import pointer

_CACHED_ELEMENTS = 1 << 12


class _Types(NamedTuple):
    """The labels' type, and an integer of the size of the output's."""

    source: np.dtype[Any]
    target: np.dtype[Any]


@fragment
def _class_at(source: Pointer) -> Value:
    return convert(source.load(), np.float64)


@pool_kernel(
    start="i8",
    stop="i8",
    source=ADDRESS,
    target=ADDRESS,
    inner="i8",
    classes="i8",
    on_bits="i8",
    off_bits="i8",
)
def _encode(job: JobRecord, thread: Thread, types: _Types) -> int:
    """Encode the blocks from `start` to `stop`. Each turns `inner` labels into `classes` rows.

    A few blocks at a time are filled, and then marked while they are still in the cache.
    """
    inner = job.inner
    classes = job.classes
    on_bits, off_bits = job.on_bits, job.off_bits
    block_size = classes * inner
    source = pointer(job.source, types.source) + job.start * inner
    target = pointer(job.target, types.target) + job.start * block_size
    blocks_at_once = max(_CACHED_ELEMENTS // max(block_size, 1), 1)
    for first in range(job.start, job.stop, blocks_at_once):
        blocks = min(blocks_at_once, job.stop - first)
        for index in range(blocks * block_size):
            target[index] = off_bits
        for _ in range(blocks):
            for index in range(inner):
                label = _class_at(source + index)
                if -1 < label < classes:
                    target[int(label) * inner + index] = on_bits
            source += inner
            target += block_size
    return 0


@operator
def one_hot(
    labels: DataNode,
    /,
    *,
    num_classes: int,
    axis: int | None = None,
    axis_name: str = "",
    on_value: float = 1.0,
    off_value: float = 0.0,
    dtype: DALIDataType = FLOAT,
) -> DataNode:
    """Add an axis on which only each label's own place is marked. Other labels mark none.

    Args:
        labels: Classes. Without `axis`, a sample of one element counts as a scalar.
        num_classes: The new axis's extent.
        axis: Where it goes; by default, last.
        axis_name: Its letter. Without one, the output has no layout.
        on_value: The mark.
        off_value: All other elements.
        dtype: The output's type.
    """
    if num_classes < 0 or len(axis_name) > 1:
        raise ValueError(f"expected a count and one letter, got {num_classes} and {axis_name!r}")
    options = {"axis": axis, "name": axis_name, "values": (on_value, off_value), "dtype": dtype}
    return node(encoded, labels, absorbs=(), seed=None, classes=num_classes, **options)


@by_row
def encoded(
    row: RowBuilder,
    labels: Slot,
    *,
    classes: int,
    axis: int | None = None,
    name: str = "",
    values: tuple[float, float] = (1, 0),
    dtype: DALIDataType = FLOAT,
) -> Slot:
    """The row set-up of `one_hot`. `values` are the mark and the background."""
    if axis is None and labels.fixed_size is None and not row.has_rows:
        raise UnknownLength(labels, "only a sample would tell whether it counts as a scalar")
    if axis is None and labels.fixed_size == 1:
        labels = row.reshaped(labels, ())
    axis = -1 if axis is None else axis
    if not -labels.ndim - 1 <= axis <= labels.ndim:
        raise ValueError(f"expected a place among {labels.ndim} axes, got axis={axis}")
    axis %= labels.ndim + 1
    layout = name and labels.layout[:axis] + name + labels.layout[axis:]
    before = shape_of(labels)[:axis]
    after = shape_of(labels)[axis:]
    output = new_sample(row, output_dtype(dtype, np.float32), [*before, classes, *after], layout)
    on_bits, off_bits = saturated(np.array(values), output.dtype).view(f"i{output.dtype.itemsize}")
    job = row.job(
        _encode,
        stop=product(row, before),
        inner=product(row, after),
        classes=classes,
        on_bits=on_bits,
        off_bits=off_bits,
    )
    row.run(
        job,
        _Types(labels.dtype, on_bits.dtype),
        reads={"source": labels},
        writes={"target": output},
        is_cheap=is_tiny(output),
        grain=1,
    )
    return output
