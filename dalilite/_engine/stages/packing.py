"""Gathering scattered samples into one buffer."""

import numpy as np

from dalilite._engine.batches.batch import Batch
from dalilite._engine.batches.memory import Recycler, address_of
from dalilite._engine.pool.kernel_call import KernelCall
from dalilite._engine.pool.work import KernelWork, SetUp
from dalilite._jit import ADDRESS, JobRecord, Thread, pool_kernel
from dalilite._jit.machine import copy, pointer

_NANOSECONDS_PER_BYTE = 0.08
_LONGEST_BRIEF_NANOSECONDS = 60_000
"""A copy that takes less is made at once, since setting up work would hold the GIL as long."""


@pool_kernel(source=ADDRESS, target=ADDRESS, count="i8", itemsize="i8")
def copy_bytes(job: JobRecord, thread: Thread, variant: None) -> int:
    """Copy `count` elements of `itemsize` bytes."""
    target = pointer(job.target, np.uint8)
    copy(target, pointer(job.source, np.uint8), job.count * job.itemsize)
    return 0


def copying(source: Batch, target: Batch) -> KernelCall:
    """The call that copies each sample to a target of the same size."""
    jobs = copy_bytes.jobs(
        len(source),
        source=source.addresses,
        target=target.addresses,
        count=source.sizes,
        itemsize=source.dtype.itemsize,
    )
    return KernelCall(copy_bytes, jobs, holds=(source, target))


def pack(batch: Batch, memory: Recycler) -> SetUp[Batch]:
    """`batch` with its samples end to end in memory of its own, copied only if they are not."""
    return batch if batch.packed else (yield from copied(batch, memory))


def copied(batch: Batch, memory: Recycler) -> SetUp[Batch]:
    """A copy of `batch`, with its samples end to end."""
    packed = Batch.allocate_like(memory, batch)
    packed.is_text = batch.is_text
    nanoseconds = _NANOSECONDS_PER_BYTE * batch.total * batch.dtype.itemsize
    if nanoseconds > _LONGEST_BRIEF_NANOSECONDS:
        yield KernelWork(copying(batch, packed), cost=batch.sizes, nanoseconds=nanoseconds)
    else:
        batch.gather_to(address_of(packed.flat()))
    return packed
