"""The kernel that reads a batch of files into one arena, without the GIL."""

import numpy as np

from dalilite._jit.compiler import ADDRESS, pool_kernel
from dalilite._jit.descriptors import close, is_at_end, open_for_reading, read_at, size_of
from dalilite._jit.machine import copy, fetch_add, pointer
from dalilite._jit.parameter_types import JobRecord, Thread

NO_ROOM, FAILED = 1, 2
"""Statuses of `read_file`. After `FAILED`, Python's `open` can tell why, or may still succeed."""


@pool_kernel(
    folder=ADDRESS,
    folder_size="i8",
    name=ADDRESS,
    name_size="i8",
    offset="i8",
    arena=ADDRESS,
    capacity="i8",
    used=ADDRESS,
    address="i8",
    size="i8",
)
def read_file(job: JobRecord, thread: Thread, variant: None) -> int:
    """Read `size` bytes from `offset` on, or with -1 a whole file, into part of a shared arena.

    The file's path is `folder` and `name` joined, which takes their sizes plus 1 in scratch. `used`
    is the address of the arena's int64 fill level, which threads raise atomically. Sets the job's
    `address` and `size`; after `NO_ROOM`, `size` is still valid.
    """
    path = pointer(thread.scratch, np.uint8)
    copy(path, pointer(job.folder, np.uint8), job.folder_size)
    copy(path + job.folder_size, pointer(job.name, np.uint8), job.name_size)
    path[job.folder_size + job.name_size] = 0
    descriptor = open_for_reading(thread.scratch)
    if descriptor < 0:
        return FAILED

    size = job.size
    is_size_known = size >= 0
    if not is_size_known:
        size = size_of(descriptor)
        # Nothing follows the end of a plain file. Folders, pipes and devices fail this test.
        is_size_known = size >= 0 and is_at_end(descriptor)

    status = FAILED
    if is_size_known:
        job.size = size
        start = fetch_add(pointer(job.used, np.int64), size)
        if start + size > job.capacity:
            status = NO_ROOM
        else:
            job.address = job.arena + start
            status = 0 if read_at(descriptor, job.offset, job.address, size) else FAILED
    close(descriptor)
    return status
