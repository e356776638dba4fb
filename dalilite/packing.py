"""Gathering scattered samples into one buffer."""

from typing import Any

import numpy as np

from dalilite.batch import Batch
from dalilite.fusion import Streamed, in_memory, resolve
from dalilite.jit import ADDRESS, entry
from dalilite.jit.machine import copy, pointer
from dalilite.memory import Recycler
from dalilite.work import Call, Steps, Table


@entry(source=ADDRESS, target=ADDRESS, size="i8")
def _copy_bytes(job: Any, worker: Any, form: None) -> int:
    copy(pointer(resolve(job.target, worker), np.uint8), pointer(job.source, np.uint8), job.size)
    return 0


def copying(source: Batch, target: Batch | Streamed) -> Call:
    """The call that copies each sample to a target of the same size."""
    sizes = source.sizes * source.dtype.itemsize
    jobs = _copy_bytes.jobs(
        len(source), source=source.addresses, target=target.addresses, size=sizes
    )
    return Call(_copy_bytes, jobs, holds=(source, in_memory(target)))


def pack(batch: Batch, memory: Recycler) -> Steps[Batch]:
    """`batch` with its samples end to end in memory of its own, copied only if they are not."""
    if batch.packed:
        return batch
    packed = Batch.allocate(memory, batch.shapes, batch.dtype, batch.layout)
    yield Table(copying(batch, packed), cost=batch.sizes, nanoseconds=0.1 * batch.total)
    return packed
