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

from dalilite._engine.batches.memory import ALIGNMENT
from dalilite._jit import (
    Address,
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
from dalilite._jit.machine import address, barrier, pointer, prefetch, read_ahead
from dalilite._jit.target import IS_WIDE
from dalilite._jit.values import constant
from dalilite._jit.vector import counting, load_first, minimum, multiply_add, where

from .epilogue import add_stored, apply_epilogue, store_tile, stream_tile
from .tiles import NHWC, Box, Vectors, offset_at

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

KC = 576
"""The most steps that all rows go through together, so that those rows of B stay in the cache."""

_LEAST_STEPS_FOR_TURNS = 48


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
        prefetches_b: Whether the rows of B that follow in memory are worth prefetching.
        row_biases: The address of a value to start from for each row, padding included; or 0.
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
    prefetches_b: bool
    row_biases: Address


class Prefetch(NamedTuple):
    """Memory that later work needs. A GEMM prefetches one line of it in each step of k.

    The memory has `stretches`, which the register tiles take in turns. Step ``k`` of the ``t``-th
    tile in a stretch takes the line that is ``t * tile_pitch + k * step_pitch`` into it.

    Attributes:
        tiles: How many register tiles take part.
    """

    start: Ptr
    tiles: int
    tile_pitch: int
    step_pitch: int
    stretches: int
    stretch_pitch: int


class _KBlock(NamedTuple):
    """The steps of k from `first` up to `end`."""

    first: int
    end: int


@inlined
def contiguous_prefetch(start: Ptr, elements: int, k: int, variant: Variant) -> Prefetch:
    """The `Prefetch` of one stretch of memory, for a GEMM of `k` steps."""
    share = max(k, 1) * variant.lanes
    return Prefetch(start, ceil_div(elements, share), share, variant.lanes, 1, 0)


@inlined
def spread_prefetch(
    start: Ptr, stretches: int, stretch_pitch: int, length: int, gemm: Gemm, variant: Variant
) -> Prefetch:
    """The `Prefetch` of stretches of `length` elements, spread evenly over all of a GEMM.

    Memory takes several steps of k to deliver a line. A faster pace would stall the GEMM.
    """
    tiles_per_stretch = max(gemm.m // (variant.mr * stretches), 1)
    steps = max(gemm.k, 1)
    line = ALIGNMENT // variant.dtype.itemsize
    step_pitch = min(ceil_div(length, tiles_per_stretch * steps), line)
    tiles = tiles_per_stretch * stretches
    return Prefetch(start, tiles, steps * step_pitch, step_pitch, stretches, stretch_pitch)


@inlined
def list_pixels(table: IntPtr, box: Box, first_strides: NHWC, second_strides: NHWC) -> int:
    """Write an entry for each pixel of a box: its offsets in two operands. Returns how many."""
    corner, size = box
    count = 0
    for n in range(corner.n, corner.n + size.n):
        for y in range(corner.h, corner.h + size.h):
            for x in range(corner.w, corner.w + size.w):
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
def load_or_identity(source: Pointer, count: Value, lanes: int, kind: int) -> Value:
    """At most `count` elements, and the kind's identity in the other lanes."""
    vector = load_first(source, count, lanes)
    if kind != MAXIMUM:
        return vector
    return where(counting(np.int32, lanes) < minimum(count, lanes), vector, identity(kind))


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
def _prefetch_rows(start: Pointer, offsets: Pointer, rows: int, plane: Value, vectors: int) -> None:
    for row in range(rows):
        for index in range(vectors):
            prefetch(start + offsets[ENTRY * row] + plane * index)


@fragment
def _add_row_biases(sums: list[Value], biases: Pointer, variant: MicroKernel) -> list[Value]:
    vectors = len(sums) // variant.mr
    return [total + biases[index // vectors] for index, total in enumerate(sums)]


@inlined
def _prefetch_share(
    gemm: Gemm, block: _KBlock, later: Prefetch, tile: int, vectors: int, variant: Variant
) -> tuple[Ptr, int]:
    """Where a register tile starts prefetching, and how far it moves in each step.

    The first tiles take one plane of B's next block of k each. The others share `later`.
    """
    tiles_for_b = vectors if gemm.prefetches_b and block.first < block.end else 0
    if tile < tiles_for_b:
        last_row = gemm.steps[ENTRY * (block.end - 1) + IN_B]
        return gemm.b + tile * gemm.b_plane + last_row + variant.lanes, variant.lanes
    tile -= tiles_for_b
    if tile < later.tiles:
        start = later.start
        if later.stretches > 1:
            tile, stretch = divmod(tile, later.stretches)
            start += stretch * later.stretch_pitch
        start += tile * later.tile_pitch
        return start + block.first * later.step_pitch, later.step_pitch
    return gemm.b, 0  # Nothing is left, and this line is in the cache already.


def _loop_over_rows(vectors: int) -> Callable[..., None]:
    """Make the kernel that takes all rows through a block of k, in tiles `vectors` wide."""

    def multiply_rows(
        gemm: Gemm, block: _KBlock, later: Prefetch, epilogue: Record, variant: Variant
    ) -> None:
        accumulates = gemm.accumulates or block.first > 0
        finishes = block.end == gemm.k and gemm.first_channel != NO_EPILOGUE
        streams = finishes and epilogue.streams and not accumulates
        has_addend = finishes and epilogue.addend != 0
        addend = pointer(address(gemm.c) + epilogue.addend - epilogue.target, variant.dtype)
        # A tile's lines of C are prefetched in turns, a row in each. All at once, they would take
        # up the cache's buffers for misses, and the loads of B would wait.
        steps = block.end - block.first
        takes_turns = steps >= _LEAST_STEPS_FOR_TURNS
        words_per_turn = ENTRY * (ceil_div(steps, variant.mr) if takes_turns else steps)
        # Plain counters and `while`: for a short k, the bookkeeping of `range` would show.
        tile = 0
        while tile * variant.mr < gemm.m:
            first_row = tile * variant.mr
            entries = gemm.rows + ENTRY * first_row
            line, line_pitch = _prefetch_share(gemm, block, later, tile, vectors, variant)
            tile += 1
            if not takes_turns:
                if not streams:
                    _prefetch_rows(gemm.c, entries + IN_C, variant.mr, gemm.c_plane, vectors)
                if has_addend:
                    _prefetch_rows(addend, entries + IN_C, variant.mr, gemm.c_plane, vectors)
            a_rows = _row_pointers(gemm.a, entries + IN_A, variant)
            sums = _new_tile(vectors, variant)
            turn_row = entries + IN_C
            step = gemm.steps + ENTRY * block.first
            end = address(gemm.steps + ENTRY * block.end)
            while address(step) < end:
                if takes_turns:
                    if not streams:
                        _prefetch_rows(gemm.c, turn_row, 1, gemm.c_plane, vectors)
                    if has_addend:
                        _prefetch_rows(addend, turn_row, 1, gemm.c_plane, vectors)
                    turn_row += ENTRY
                turn_end = min(address(step + words_per_turn), end)
                while address(step) < turn_end:
                    b_row = gemm.b + step[IN_B]
                    sums = _rank_one_update(sums, a_rows, step[IN_A], b_row, gemm.b_plane, variant)
                    step += ENTRY
                    if variant.kind == DENSE:
                        read_ahead(line)
                        line += line_pitch

            # Computed here, so that these pointers hold no registers during the loop over k.
            c_rows = _row_pointers(gemm.c, entries + IN_C, variant)
            if accumulates:
                sums = add_stored(sums, c_rows, 0, gemm.c_plane, gemm.n)
            elif gemm.row_biases:
                biases = pointer(gemm.row_biases, variant.dtype) + first_row
                sums = _add_row_biases(sums, biases, variant)
            if finishes:
                sums = apply_epilogue(
                    epilogue, sums, c_rows, gemm.c_plane, gemm.first_channel, gemm.n, variant
                )
            if streams:
                stream_tile(sums, c_rows, gemm.c_plane)
            else:
                store_tile(sums, c_rows, gemm.c_plane, gemm.n)

    return inlined(multiply_rows, suffix=vectors)


_one_vector, _two_vectors, _three_vectors, _four_vectors = map(_loop_over_rows, range(1, 5))


@linked_kernel
def _multiply(
    gemm_fields: tuple[Any, ...], later_fields: tuple[Any, ...], epilogue: Record, variant: Variant
) -> None:
    gemm = Gemm(*gemm_fields)
    later = Prefetch(*later_fields)
    # The blocks of k add up in C, which a maximum cannot do.
    blocks = 1 if variant.kind == MAXIMUM else max(ceil_div(gemm.k, KC), 1)
    kc = ceil_div(gemm.k, blocks)
    for number in range(blocks):
        block = _KBlock(number * kc, min((number + 1) * kc, gemm.k))
        if variant.most_vectors == 1 or gemm.n <= variant.lanes:
            _one_vector(gemm, block, later, epilogue, variant)
        elif variant.most_vectors == 2 or gemm.n <= 2 * variant.lanes:
            _two_vectors(gemm, block, later, epilogue, variant)
        elif gemm.n <= 3 * variant.lanes:
            _three_vectors(gemm, block, later, epilogue, variant)
        else:
            _four_vectors(gemm, block, later, epilogue, variant)


@inlined
def multiply(gemm: Gemm, later: Prefetch, epilogue: Record, variant: Variant) -> None:
    """Compute one panel of C. B must hold whole vectors, but C is written only up to column `n`."""
    _multiply(gemm[:], later[:], epilogue, variant)  # A linked kernel takes plain tuples.
