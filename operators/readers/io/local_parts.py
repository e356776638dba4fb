"""Reading the parts of a batch from archives on this machine, each straight into its output."""

import os
from typing import NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.batches.memory import address_of
from dalilite._engine.pool.kernel_call import KernelCall
from dalilite._engine.pool.work import KernelWork, SetUp, in_sequence
from dalilite._engine.stages.context import OpContext
from dalilite._jit import (
    ADDRESS,
    JobRecord,
    Thread,
    Value,
    ceil_div,
    fragment,
    inlined,
    pool_kernel,
)
from dalilite._jit.c_library import C_INT, C_INT64, C_POINTER, c_function
from dalilite._jit.descriptors import close, open_for_reading, read_at
from dalilite._jit.machine import address, local, pointer
from dalilite._jit.values import constant

_JOBS_PER_THREAD = 4
_MOST_ROWS_PER_JOB = 16


class ReadParts(NamedTuple):
    """A batch of bytes for each part of a sample.

    Attributes:
        headers: By row and part, the address of the bytes that precede the part in its archive.
        owner: What keeps the headers alive.
    """

    contents: list[Batch]
    headers: Array
    owner: object


_preadv = (
    c_function("preadv", "", C_INT64, C_INT, C_POINTER, C_INT, C_INT64)
    if hasattr(os, "preadv")
    else None
)


@fragment
def _read_scattered(descriptor: Value, offset: Value, areas: list[Value]) -> Value:
    """Fill two areas, each an address and a size, by one system call in place of four.

    Returns False if that gave fewer bytes, or if the platform has no such call.
    """
    if _preadv is None:
        return constant(False, np.bool_)
    vectors = local(np.int64, len(areas))  # Two of C's ``struct iovec``.
    for index, word in enumerate(areas):
        vectors[index] = word
    count = _preadv(descriptor, address(vectors), constant(2, C_INT), offset)
    return count.equals(areas[1] + areas[3])


@inlined
def _read_row(job: JobRecord, descriptor: int, row: int) -> bool:
    """Read each part of a row, and its header. Returns whether the archive has all those bytes."""
    header_size = job.header_size
    for column in range(job.part_count):
        number = row * job.part_count + column
        part = pointer(job.parts, np.int64) + 2 * number
        offset, size = part[0], part[1]
        if offset + size == 0:  # The sample lacks this part.
            continue
        header = job.headers + number * header_size
        start = offset - header_size
        target = pointer(job.targets, np.int64)[number]
        if _read_scattered(descriptor, start, (header, header_size, target, size)):
            continue
        if not (
            read_at(descriptor, start, header, header_size)
            and read_at(descriptor, offset, target, size)
        ):
            return False
    return True


@pool_kernel(
    paths=ADDRESS,
    order=ADDRESS,
    parts=ADDRESS,
    targets=ADDRESS,
    headers=ADDRESS,
    row_count="i8",
    part_count="i8",
    header_size="i8",
    rows_per_job="i8",
)
def _read_rows(job: JobRecord, thread: Thread, variant: None) -> int:
    # All jobs share one record. Each reads a run of `order`, and opens each archive there once.
    start = thread.row * job.rows_per_job
    open_path = 0
    descriptor = -1
    is_read = True
    for place in range(start, min(start + job.rows_per_job, job.row_count)):
        row = pointer(job.order, np.int64)[place]
        path = pointer(job.paths, np.int64)[row]
        if path != open_path:
            if descriptor >= 0:
                close(descriptor)
            descriptor = open_for_reading(path)
            open_path = path
        is_read &= descriptor >= 0 and _read_row(job, descriptor, row)
    if descriptor >= 0:
        close(descriptor)
    return 0 if is_read else 1


def read_local_parts(
    context: OpContext, archives: Batch, files: Array, parts: Array, header_size: int
) -> SetUp[ReadParts | None]:
    """Read all parts, or give None if any cannot be read. `read_files` can then tell why.

    Args:
        archives: Their paths, each with a final zero.
        files: For each row, the number of its archive.
        parts: For each part of each row, its offset and its size; zeros if it is missing.
        header_size: How many bytes before each part to read too.
    """
    row_count, part_count, _ = parts.shape
    contents = [context.allocate(parts[:, at, 1:].copy(), np.uint8) for at in range(part_count)]
    targets = np.empty((row_count, part_count), np.int64)
    for column, content in enumerate(contents):
        targets[:, column] = content.addresses
    headers = context.memory.take(targets.size * header_size + 1)
    paths = archives.addresses[files]
    order = files.argsort(kind="stable")
    even_share = row_count // (_JOBS_PER_THREAD * context.resources.threads)
    rows_per_job = min(max(even_share, 1), _MOST_ROWS_PER_JOB)
    job = _read_rows.jobs(
        1,
        paths=address_of(paths),
        order=address_of(order),
        parts=address_of(parts),
        targets=address_of(targets),
        headers=address_of(headers),
        row_count=row_count,
        part_count=part_count,
        header_size=header_size,
        rows_per_job=rows_per_job,
    )
    holds = archives, paths, order, parts, targets, headers, *contents
    work = KernelWork(
        KernelCall(_read_rows, job, holds=holds),
        cost=in_sequence(ceil_div(row_count, rows_per_job)),
        nanoseconds=2e4 * row_count,
        ahead=True,
    )
    yield work
    if np.count_nonzero(work.status):
        return None
    numbers = np.arange(targets.size).reshape(targets.shape)
    return ReadParts(contents, address_of(headers) + header_size * numbers, headers)
