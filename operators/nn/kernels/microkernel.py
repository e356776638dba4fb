"""The micro-kernel of convolution and pooling: an indirect GEMM.

It computes ``C[m, n] = sum over k of A[m, k] * B[k, n]`` in the way of Goto and van de Geijn. A
register tile of MR rows by a few vectors of columns stays in accumulators while k runs. Each step
of k loads one row of B as vectors, and broadcasts one element of A for each of the MR rows.

The GEMM is *indirect*: no matrix has a fixed stride, and two tables of offsets say where the
elements are. So a convolution needs no im2col copy.

    A[m, k] = a[rows[m].a + steps[k].a]
    B[k, n] = b[steps[k].b + (n // lanes) * b_plane + n % lanes]
    C[m, n] = c[rows[m].c  + (n // lanes) * c_plane + n % lanes]

| In a                | m is               | k is               | n is           |
| convolution         | an output pixel    | a tap of a channel | output channel |
| weights' gradient   | a tap of a channel | an output pixel    | output channel |
| Winograd's product  | a patch            | an input channel   | output channel |
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dalilite._jit import (
    IntPtr,
    Pointer,
    Ptr,
    Record,
    Value,
    Variant,
    align_up,
    ceil_div,
    fragment,
    inlined,
    linked_kernel,
)
from dalilite._jit.machine import barrier, prefetch, read_ahead
from dalilite._jit.target import IS_WIDE
from dalilite._jit.values import constant
from dalilite._jit.vector import multiply_add, where

from .epilogue import add_stored, apply_epilogue, store_tile
from .tiles import NHWC, Vectors, offset_at

DENSE = 0
"""The kind of a true GEMM, whose step adds a broadcast element of A times vectors of B."""
LANEWISE = 1
"""The kind whose step adds a vector of A times a vector of B: each lane is a channel of its own."""
SUM = 2
"""The kind whose step adds a vector of A. There is no B."""
MAXIMUM = 3
"""The kind whose step keeps the larger of the accumulator and a vector of A. There is no B."""

ENTRY = 2
"""The int64 words in an entry of either table: an offset in A, and then one in B or C."""
IN_A = 0
IN_B = IN_C = 1

NO_EPILOGUE = -1

_MOST_VECTORS = 4 if IS_WIDE else 2
"""With MR = 6, the accumulators then take 24 of 32 registers, or 12 of 16."""

_KC = 576
"""The most steps that all rows go through together, so that those rows of B stay in the cache."""


class MicroKernel(NamedTuple):
    """The variant of the micro-kernel.

    Attributes:
        kind: `DENSE`, `LANEWISE`, `SUM` or `MAXIMUM`.
        mr: The rows of a register tile.
        most_vectors: The vectors in each row of the widest register tile.
    """

    dtype: np.dtype[Any]
    lanes: int
    kind: int
    mr: int
    most_vectors: int

    @classmethod
    def of(cls, dtype: np.dtype[Any], kind: int, columns: int = 1) -> "MicroKernel":
        """The variant for a C of `columns` columns."""
        lanes = Vectors.of(dtype).lanes
        if kind == DENSE and columns > lanes:
            return cls(dtype, lanes, kind, mr=6, most_vectors=_MOST_VECTORS)
        # A single vector needs more rows, to have enough independent sums to hide their latency.
        return cls(dtype, lanes, kind, mr=9, most_vectors=1)

    @property
    def nr(self) -> int:
        """The most columns that one call computes."""
        return self.most_vectors * self.lanes

    @property
    def vectors(self) -> Vectors:
        """The variant for the kernels that all kinds share."""
        return Vectors(self.dtype, self.lanes)


class Gemm(NamedTuple):
    """The operands of one call of `multiply`, as the module's formulas name them.

    Attributes:
        rows: A table of `m` entries, which `pad_rows` has padded.
        steps: A table of `k` entries.
        n: The columns; at most the variant's `nr`.
        first_channel: The channel of column 0, for the epilogue; or `NO_EPILOGUE`.
        accumulates: Whether to add to what C holds.
        next_a: The first of `next_a_size` elements that are worth prefetching meanwhile.
        prefetches_b: Whether the rows of B that follow in memory are worth prefetching too.
    """

    a: Ptr
    b: Ptr
    b_plane: int
    c: Ptr
    c_plane: int
    rows: IntPtr
    m: int
    steps: IntPtr
    k: int
    n: int
    first_channel: int
    accumulates: bool
    next_a: Ptr
    next_a_size: int
    prefetches_b: bool


@inlined
def list_pixels(table: IntPtr, size: NHWC, first_strides: NHWC, second_strides: NHWC) -> int:
    """Write an entry for each pixel of a box: its offsets in two operands. Returns how many."""
    count = 0
    for n in range(size.n):
        for y in range(size.h):
            for x in range(size.w):
                entry = table + ENTRY * count
                entry[0] = offset_at(first_strides, n, y, x, 0)
                entry[1] = offset_at(second_strides, n, y, x, 0)
                count += 1
    return count


@inlined
def pad_rows(rows: IntPtr, m: int, variant: Variant) -> None:
    """Repeat the last of `m` entries, up to a whole number of register tiles."""
    for word in range(ENTRY * m, ENTRY * align_up(m, variant.mr)):
        rows[word] = rows[word - ENTRY]


def identity(kind: int) -> float:
    """The value that changes no result: what accumulators start from, and what padding holds."""
    return -math.inf if kind == MAXIMUM else 0


def pool_step(total: Value, value: Value, kind: int) -> Value:
    """One step of a `SUM`, or of a `MAXIMUM`, in which NaN wins."""
    if kind == SUM:
        return total + value
    is_nan = value.differs(value)
    return where(is_nan, value, where(value > total, value, total))


@fragment
def _new_tile(vectors: int, variant: MicroKernel) -> list[Value]:
    start = constant(identity(variant.kind), variant.dtype, variant.lanes)
    # Numba also compiles the widths that a variant never reaches. Those stay small.
    return [start] * (variant.mr * min(vectors, variant.most_vectors))


@fragment
def _row_pointers(start: Pointer, offsets: Pointer, variant: MicroKernel) -> list[Pointer]:
    return [start + offsets[ENTRY * row] for row in range(variant.mr)]


@fragment
def _rank_one_update(
    sums: list[Value],
    a_rows: list[Pointer],
    a_offset: Value,
    b_row: Pointer,
    b_plane: Value,
    variant: MicroKernel,
) -> list[Value]:
    """One step of k, on a whole register tile."""
    if variant.kind in (SUM, MAXIMUM):
        a_vectors = [(a_row + a_offset).load(variant.lanes) for a_row in a_rows]
        return [pool_step(*pair, variant.kind) for pair in zip(sums, a_vectors, strict=True)]
    vectors = len(sums) // variant.mr
    b_vectors = [(b_row + b_plane * index).load(variant.lanes) for index in range(vectors)]
    updated: list[Value] = []
    for row, a_row in enumerate(a_rows):
        a = (a_row + a_offset).load(None if variant.kind == DENSE else variant.lanes)
        row_sums = sums[row * vectors : (row + 1) * vectors]
        row_sums = [multiply_add(b, a, total) for b, total in zip(b_vectors, row_sums, strict=True)]
        # There is one register for broadcasts, so LLVM must not load the next row's early.
        barrier(row_sums if variant.kind == DENSE else [])
        updated += row_sums
    return updated


@fragment
def _prefetch_tile(c_rows: list[Pointer], c_plane: Value, vectors: int) -> None:
    for c_row in c_rows:
        for index in range(vectors):
            prefetch(c_row + c_plane * index)


@inlined
def _prefetch_start(gemm: Gemm, tile_number: int, vectors: int, variant: Variant) -> Ptr:
    """Where a register tile starts prefetching. Each of its steps then prefetches one vector.

    The first tiles take one plane of the following rows of B each, and the others share `next_a`.
    """
    share = gemm.k * variant.lanes
    tiles_for_b = vectors if gemm.prefetches_b else 0
    if tile_number < tiles_for_b:
        first_row = gemm.steps[IN_B] if gemm.k else 0
        return gemm.b + tile_number * gemm.b_plane + first_row + share
    done = (tile_number - tiles_for_b) * share
    if done < gemm.next_a_size:
        return gemm.next_a + done
    return gemm.b  # Nothing is left, and B is in the cache already.


def _loop_over_rows(vectors: int) -> Callable[..., None]:
    """Make the kernel that computes all rows of C, in register tiles `vectors` wide."""

    def multiply_rows(gemm: Gemm, epilogue: Record, variant: Variant) -> None:
        for first_row in range(0, gemm.m, variant.mr):
            entries = gemm.rows + ENTRY * first_row
            upcoming = _prefetch_start(gemm, first_row // variant.mr, vectors, variant)
            _prefetch_tile(_row_pointers(gemm.c, entries + IN_C, variant), gemm.c_plane, vectors)

            a_rows = _row_pointers(gemm.a, entries + IN_A, variant)
            sums = _new_tile(vectors, variant)
            for k in range(gemm.k):
                step = gemm.steps + ENTRY * k
                b_row = gemm.b + step[IN_B]
                sums = _rank_one_update(sums, a_rows, step[IN_A], b_row, gemm.b_plane, variant)
                if variant.kind == DENSE:
                    read_ahead(upcoming + k * variant.lanes)

            # Computed again, so that these pointers hold no registers during the loop over k.
            c_rows = _row_pointers(gemm.c, entries + IN_C, variant)
            if gemm.accumulates:
                sums = add_stored(sums, c_rows, 0, gemm.c_plane, gemm.n)
            if gemm.first_channel != NO_EPILOGUE:
                sums = apply_epilogue(
                    epilogue, sums, c_rows, gemm.c_plane, gemm.first_channel, gemm.n, variant
                )
            store_tile(sums, c_rows, gemm.c_plane, gemm.n)

    return inlined(multiply_rows, suffix=vectors)


_one_vector, _two_vectors, _three_vectors, _four_vectors = map(_loop_over_rows, range(1, 5))


@linked_kernel
def _multiply(operands: tuple[Any, ...], epilogue: Record, variant: Variant) -> None:
    whole = Gemm(*operands)
    # The blocks of k add up in C, which a maximum cannot do.
    blocks = 1 if variant.kind == MAXIMUM else max(ceil_div(whole.k, _KC), 1)
    kc = ceil_div(whole.k, blocks)
    for block in range(blocks):
        gemm = Gemm(
            a=whole.a,
            b=whole.b,
            b_plane=whole.b_plane,
            c=whole.c,
            c_plane=whole.c_plane,
            rows=whole.rows,
            m=whole.m,
            steps=whole.steps + ENTRY * block * kc,
            k=min(kc, whole.k - block * kc),
            n=whole.n,
            first_channel=whole.first_channel if block == blocks - 1 else NO_EPILOGUE,
            accumulates=whole.accumulates or block > 0,
            next_a=whole.next_a,
            next_a_size=whole.next_a_size,
            prefetches_b=whole.prefetches_b,
        )
        if variant.most_vectors == 1 or gemm.n <= variant.lanes:
            _one_vector(gemm, epilogue, variant)
        elif variant.most_vectors == 2 or gemm.n <= 2 * variant.lanes:
            _two_vectors(gemm, epilogue, variant)
        elif gemm.n <= 3 * variant.lanes:
            _three_vectors(gemm, epilogue, variant)
        else:
            _four_vectors(gemm, epilogue, variant)


@inlined
def multiply(gemm: Gemm, epilogue: Record, variant: Variant) -> None:
    """Compute one panel of C. B must hold whole vectors, but C is written only up to column `n`."""
    _multiply(gemm[:], epilogue, variant)  # A linked kernel takes plain tuples.
