"""Plain products of matrices whose B and C are row-major, with no transposition of either.

    C[i] = A[i % groups] @ B[i] + biases[i % groups][:, None]

This is a 1x1 convolution in NCHW, where i counts the groups of each image, A is the weights, and a
row of B or C is one channel's pixels. It is also both gradients of a linear layer with few rows.

The micro-kernel reads A in place. A job copies B in *blocks* of some rows and columns, which aligns
them, and prefetches each block while it multiplies by the one before.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.memory import ALIGNMENT
from dalilite._engine.pool.work import KernelWork
from dalilite._engine.stages.context import Resources
from dalilite._jit import (
    ADDRESS,
    JobRecord,
    Ptr,
    Thread,
    Variant,
    align_up,
    ceil_div,
    inlined,
    pool_kernel,
)
from dalilite._jit.machine import address, pointer, take_scratch

from .blocks import Blocks, blocked_channel_offsets, pack_box, pitches_for
from .epilogue import EPILOGUE_FIELDS, epilogue_of, should_stream
from .launch import Launch
from .maps import VIEW_FIELD, View
from .microkernel import DENSE, ENTRY, KC, NO_EPILOGUE, Gemm, MicroKernel, multiply, spread_prefetch
from .tiles import (
    NHWC,
    NHWC_FIELD,
    TILING_FIELD,
    Box,
    Tiling,
    even_part,
    nhwc,
    offset_of,
    tile_at,
)

_JOB_PRODUCTS = 1 << 24
"""About how many multiplications make a job."""

_BLOCK_ELEMENTS = 1 << 15
"""Two blocks, the packed one and the prefetched one, then take about half of the second cache."""

_LEAST_BLOCK_COLUMNS = 128
"""Fewer would leave only short stretches of memory."""

_LEAST_TILE_ROWS = 64


class Matmul(NamedTuple):
    """The shapes of the products, `matrices` of them, of an `m` by `k` matrix and a `k` by `n` one.

    Attributes:
        groups: How many different A there are.
        a_plane_pitch: 0 if A is row-major. Otherwise it is in the blocked layout, with its rows as
            the channels and its columns as the pixels, and this leads from plane to plane.
    """

    dtype: np.dtype[Any]
    matrices: int
    m: int
    k: int
    n: int
    groups: int = 1
    a_plane_pitch: int = 0


@inlined
def _block_at(job: JobRecord, tile: Box, number: int) -> Box:
    """A tile's block of B: n is the matrix, w the rows and c the columns."""
    rest, row_block = divmod(number, ceil_div(job.k, job.block_rows))
    matrix, column_block = divmod(rest, ceil_div(tile.size.c, job.block_columns))
    row = row_block * job.block_rows
    column = column_block * job.block_columns
    corner = NHWC(tile.corner.n + matrix, 0, row, tile.corner.c + column)
    rows = min(job.block_rows, job.k - row)
    return Box(corner, NHWC(1, 1, rows, min(job.block_columns, tile.size.c - column)))


@inlined
def _multiply_by_block(
    job: JobRecord, tile: Box, block: Box, packed: Blocks, next_block: Ptr, variant: Variant
) -> None:
    group = block.corner.n % job.groups
    first_row = tile.corner.h
    first_step = block.corner.w
    a = pointer(job.a, variant.dtype) + group * job.a_group_pitch + first_step * job.a_step_pitch
    c = pointer(job.target, variant.dtype) + block.corner.n * job.m * job.n + block.corner.c
    biases = pointer(job.biases, variant.dtype) + group * job.m + first_row
    # Each panel prefetches some rows of the next block. An unaligned row takes one more line.
    upcoming_rows = ceil_div(job.block_rows, ceil_div(block.size.c, variant.nr))
    upcoming_length = min(job.block_columns + ALIGNMENT // variant.dtype.itemsize, job.n)
    for column in range(0, block.size.c, variant.nr):
        gemm = Gemm(
            a=a,
            b=packed.start + column // variant.lanes * packed.pitches.c,
            b_plane=packed.pitches.c,
            c=c + column,
            c_plane=variant.lanes,
            rows=pointer(job.rows, np.int64) + ENTRY * first_row,
            m=tile.size.h,
            steps=pointer(job.steps, np.int64),
            k=block.size.w,
            n=min(variant.nr, block.size.c - column),
            first_channel=0 if first_step + block.size.w == job.k else NO_EPILOGUE,
            accumulates=first_step > 0,
            prefetches_b=False,
            row_biases=address(biases) if job.biases else 0,
        )
        first_upcoming = column // variant.nr * upcoming_rows
        start = next_block + first_upcoming * job.n
        later = spread_prefetch(start, upcoming_rows, job.n, upcoming_length, gemm, variant)
        multiply(gemm, later, epilogue_of(job), variant)


@pool_kernel(
    *EPILOGUE_FIELDS,  # Only `target` and `streams` are set.
    a=ADDRESS,
    b=ADDRESS,
    biases=ADDRESS,
    m="i8",
    k="i8",
    n="i8",
    groups="i8",
    a_group_pitch="i8",
    a_step_pitch="i8",
    b_view=VIEW_FIELD,
    rows=ADDRESS,  # An entry for each row of A and C, padded.
    steps=ADDRESS,  # An entry for each row of a block.
    tiling=TILING_FIELD,  # Of C: n counts matrices, h rows and c columns.
    block_rows="i8",
    block_columns="i8",
    block_pitches=NHWC_FIELD,
)
def _multiply_tile(job: JobRecord, thread: Thread, variant: MicroKernel) -> int:
    pitches = nhwc(job.block_pitches)
    elements = job.block_columns // variant.lanes * pitches.c
    buffer, _ = take_scratch(thread.scratch, variant.dtype, elements)
    packed = Blocks(buffer, pitches)
    b = pointer(job.b, variant.dtype)
    tile = tile_at(job.tiling, thread.row)
    blocks_of_matrix = ceil_div(job.k, job.block_rows) * ceil_div(tile.size.c, job.block_columns)
    blocks = tile.size.n * blocks_of_matrix
    for number in range(blocks):
        block = _block_at(job, tile, number)
        pack_box(b, job.b_view, block, packed, variant.vectors)
        following = _block_at(job, tile, min(number + 1, blocks - 1))
        next_block = b + offset_of(nhwc(job.b_view.strides), following.corner)
        _multiply_by_block(job, tile, block, packed, next_block, variant)
    return 0


def _block_size(shapes: Matmul, microkernel: MicroKernel) -> NHWC:
    """A block so wide that it takes as many register tiles as it has rows, which they prefetch."""
    tiles_per_panel = ceil_div(shapes.m, microkernel.mr)
    most_rows = math.isqrt(_BLOCK_ELEMENTS * tiles_per_panel // microkernel.nr)
    rows = even_part(shapes.k, min(most_rows, KC))
    columns = ceil_div(rows, tiles_per_panel) * microkernel.nr
    columns = max(columns, min(_LEAST_BLOCK_COLUMNS, _BLOCK_ELEMENTS // rows))
    return NHWC(1, 1, rows, align_up(min(columns, shapes.n), microkernel.nr))


def _tiling(shapes: Matmul, microkernel: MicroKernel, block_columns: int, threads: int) -> Tiling:
    """Tiles of whole matrices, or else of whole columns, or else of parts of those."""
    whole = NHWC(shapes.matrices, shapes.m, 1, shapes.n)
    products = shapes.matrices * shapes.m * shapes.k * shapes.n
    columns = max(min(_JOB_PRODUCTS, products // (4 * threads)) // (shapes.m * shapes.k), 1)
    tile = NHWC(
        n=even_part(shapes.matrices, columns // shapes.n),
        h=shapes.m,
        w=1,
        c=even_part(shapes.n, columns, unit=block_columns),
    )
    # Tiles that share their columns each copy the same blocks, so the rows are cut last.
    row_parts = ceil_div(4 * threads, Tiling(whole, tile).tiles) if threads > 1 else 1
    rows = even_part(shapes.m, max(shapes.m // row_parts, _LEAST_TILE_ROWS), unit=microkernel.mr)
    return Tiling(whole, tile._replace(h=rows))


@functools.lru_cache(256)
def _plan(shapes: Matmul, threads: int) -> Launch:
    dtype, matrices, m, k, n, groups, a_plane_pitch = shapes
    microkernel = MicroKernel.of(dtype, DENSE, n)
    lanes = microkernel.lanes
    block = _block_size(shapes, microkernel)
    pitches = pitches_for(block, lanes)
    tiling = _tiling(shapes, microkernel, block.c, threads)

    if a_plane_pitch:
        rows_in_a = blocked_channel_offsets(m, a_plane_pitch, lanes)
        a_step_pitch = lanes
        a_group_pitch = ceil_div(m, lanes) * a_plane_pitch
    else:
        rows_in_a = np.arange(m) * k
        a_step_pitch = 1
        a_group_pitch = m * k
    rows = np.column_stack([rows_in_a, np.arange(m) * n])
    padding = align_up(m, microkernel.mr) - m
    return Launch(
        _multiply_tile,
        microkernel,
        jobs=tiling.tiles,
        nanoseconds=matrices * n * (0.01 * m * k + 0.1 * (m + k)),
        scratch=[block.c // lanes * pitches.c * dtype.itemsize],
        m=m,
        k=k,
        n=n,
        groups=groups,
        a_group_pitch=a_group_pitch,
        a_step_pitch=a_step_pitch,
        b_view=View.of(NHWC(matrices, 1, k, n), planar=False),
        rows=np.pad(rows, [(0, padding), (0, 0)], mode="edge"),
        steps=np.outer(np.arange(block.w), [a_step_pitch, lanes]),
        tiling=tiling,
        block_rows=block.w,
        block_columns=block.c,
        block_pitches=pitches,
    )


def matmul(
    resources: Resources, shapes: Matmul, a: Array, b: Array, c: Array, biases: Array | None = None
) -> KernelWork:
    """The work that fills `c`. No matrix may be empty."""
    if biases is not None:  # The last register tile reads a bias for each of its spare rows.
        spare_rows = MicroKernel.of(shapes.dtype, DENSE, shapes.n).mr
        biases = np.concatenate([biases, np.zeros(spare_rows, biases.dtype)])
    launch = _plan(shapes, resources.threads)
    return launch.on(a=a, b=b, target=c, biases=biases, streams=should_stream(c, shapes.n))
