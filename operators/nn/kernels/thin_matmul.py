"""``C = A @ B`` where A has only a few rows or a few columns, with all matrices in place.

These are the gradients of a linear layer on a few rows. The large matrix is then B or C, and the
work is to stream it from or to memory. A GEMM would copy it, and walk it in narrow columns. Here
each row of C is a weighted sum of B's rows, so that both are walked along their rows.
"""

import functools
from typing import Any

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.pool.work import KernelWork
from dalilite._jit import ADDRESS, JobRecord, Pointer, Thread, Value, fragment, pool_kernel
from dalilite._jit.machine import pointer
from dalilite._jit.vector import load_first, multiply_add, store_first, zeros

from .blocks import prefetch_elements
from .epilogue import should_stream, stream
from .launch import Launch
from .tiles import NHWC, TILING_FIELD, Tiling, Vectors, even_part, stretch_elements, tile_at

THIN = 4
"""If A has more rows and more columns than this, a GEMM is faster."""

_MOST_COLUMNS = 2048
"""A tile's rows of C then stay in the first cache."""


@fragment
def _add_multiple(total: Value, factor: Value, source: Pointer, count: Value) -> Value:
    return multiply_add(load_first(source, count, total.lanes or 1), factor, total)


@pool_kernel(
    a=ADDRESS,
    b=ADDRESS,
    c=ADDRESS,
    k="i8",
    streams="?",
    tiling=TILING_FIELD,  # Of C: h counts rows, and c columns.
)
def _multiply_tile(job: JobRecord, thread: Thread, variant: Vectors) -> int:
    corner, size = tile_at(job.tiling, thread.row)
    n = job.tiling.whole.c
    streams = job.streams
    for first_step in range(0, job.k, THIN):
        steps = min(THIN, job.k - first_step)
        b = pointer(job.b, variant.dtype) + first_step * n + corner.c
        for row in range(corner.h, corner.h + size.h):
            a = pointer(job.a, variant.dtype) + row * job.k + first_step
            c = pointer(job.c, variant.dtype) + row * n + corner.c
            for column in range(0, size.c, variant.lanes):
                count = size.c - column
                total = zeros(variant.dtype, variant.lanes)
                if first_step > 0:
                    total = load_first(c + column, count, variant.lanes)
                for step in range(steps):
                    source = b + step * n + column
                    total = _add_multiple(total, a[step], source, count)
                    if job.k > THIN:
                        prefetch_elements(source + THIN * n, variant.lanes)
                if streams and count >= variant.lanes:
                    stream(c + column, total)
                else:
                    store_first(c + column, total, count)
    return 0


@functools.lru_cache(256)
def _plan(dtype: np.dtype[Any], m: int, k: int, n: int, threads: int) -> Launch:
    lanes = 4 * Vectors.of(dtype).lanes
    # Where B is the large matrix, only cutting the columns gives each thread a part of it.
    most_columns = min(_MOST_COLUMNS, n // threads) if m <= THIN else _MOST_COLUMNS
    columns = even_part(n, most_columns, unit=lanes)
    rows = even_part(m, max(stretch_elements(m * n) // columns, THIN))
    tiling = Tiling(NHWC(1, m, 1, n), NHWC(1, rows, 1, columns))
    return Launch(
        _multiply_tile,
        Vectors(dtype, lanes),
        jobs=tiling.tiles,
        nanoseconds=0.08 * m * k * n,
        k=k,
        tiling=tiling,
    )


def thin_matmul(a: Array, b: Array, c: Array, threads: int) -> KernelWork:
    """The work that fills `c`, for contiguous matrices that are not empty."""
    m, k = a.shape
    n = b.shape[1]
    streams = k <= THIN and should_stream(c, n)
    return _plan(a.dtype, m, k, n, threads).on(a=a, b=b, c=c, streams=streams)
