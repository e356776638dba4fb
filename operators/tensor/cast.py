"""`fn.cast`."""

from typing import Any, NamedTuple

import numpy as np

from dalilite.arguments import output_dtype
from dalilite.batch import Batch
from dalilite.declare import operator
from dalilite.graph import DataNode, node
from dalilite.jit import LANES, entry
from dalilite.jit.convert import convert
from dalilite.jit.machine import pointer
from dalilite.jit.vector import load, store
from dalilite.stage import Stage
from dalilite.types import DALIDataType
from dalilite.work import Call, Steps, Table, equal_chunks, in_sequence


class _Form(NamedTuple):
    source: np.dtype[Any]
    target: np.dtype[Any]


@entry(source="i8", target="i8", count="i8")
def _convert(job: Any, worker: Any, form: _Form) -> int:
    source, target = pointer(job.source, form.source), pointer(job.target, form.target)
    whole = job.count - job.count % LANES
    for index in range(0, whole, LANES):
        store(target + index, convert(load(source + index, LANES), form.target))
    for index in range(whole, job.count):
        store(target + index, convert(load(source + index, 1), form.target))
    return 0


@operator
def cast(data: DataNode, /, *, dtype: DALIDataType) -> DataNode:
    """Convert to another type. Integers saturate, halves round away from zero, and NaN gives 0.

    Args:
        data: Samples of any type.
        dtype: The type to convert to.
    """
    return node(cast_batch, data, dtype=dtype)


def cast_batch(stage: Stage, data: Batch, *, dtype: DALIDataType | None) -> Steps[Batch]:
    """Convert `data`, unless `dtype` is None or already its type."""
    form = _Form(data.dtype, output_dtype(dtype, data.dtype))
    if form.source == form.target:
        return data
    output = stage.allocate(data.shapes, form.target, data.layout)
    rows, starts, counts = equal_chunks(data.sizes)
    jobs = _convert.jobs(
        len(rows),
        source=data.addresses[rows] + starts * data.dtype.itemsize,
        target=output.addresses[rows] + starts * output.dtype.itemsize,
        count=counts,
    )
    call = Call(_convert, jobs, form)
    yield Table(call, cost=in_sequence(len(rows)), nanoseconds=0.1 * data.total)
    return output
