"""``x @ weight.T + bias`` for a few rows of `x`, as dot products with both operands in place.

Each weight is used only a few times, so the work is to stream the weights from memory. Packing
them, as a GEMM would, takes longer than that. Vectors run along the rows of both operands here, and
the lanes of each accumulator are added up at the end.
"""

import functools
import operator
from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.pool.work import KernelWork
from dalilite._jit import ADDRESS, JobRecord, Pointer, Thread, Value, fragment, pool_kernel
from dalilite._jit.machine import local, pointer, read_ahead
from dalilite._jit.target import IS_WIDE
from dalilite._jit.values import constant
from dalilite._jit.vector import fold, load_first, minimum, multiply_add

from .launch import Launch
from .tiles import NHWC, TILING_FIELD, Tiling, Vectors, even_part, stretch_elements, tile_at

MOST_ROWS = 8
"""With more rows of `x`, a GEMM is faster."""


class _Variant(NamedTuple):
    """A register tile has an accumulator for each of `x_rows` by `weight_rows` dot products."""

    dtype: np.dtype[Any]
    lanes: int
    x_rows: int
    weight_rows: int

    @property
    def products(self) -> int:
        return self.x_rows * self.weight_rows


@fragment
def _row_pointers(start: Pointer, length: Value, existing: Value, count: int) -> list[Pointer]:
    """`count` rows, of which those past the `existing` ones repeat the last."""
    return [start + minimum(existing - 1, row) * length for row in range(count)]


@fragment
def _zero_sums(variant: _Variant) -> list[Value]:
    return [constant(0, variant.dtype, variant.lanes)] * variant.products


@fragment
def _add_products(
    sums: list[Value],
    x_rows: list[Pointer],
    weight_rows: list[Pointer],
    offset: Value,
    count: Value,
    variant: _Variant,
) -> list[Value]:
    """Add the products of at most `count` elements from `offset` on."""
    x_vectors = [load_first(row + offset, count, variant.lanes) for row in x_rows]
    weights = [load_first(row + offset, count, variant.lanes) for row in weight_rows]
    pairs = [(x, weight) for x in x_vectors for weight in weights]
    return [multiply_add(x, weight, total) for (x, weight), total in zip(pairs, sums, strict=True)]


@fragment
def _prefetch_rows(rows: list[Pointer], offset: Value) -> None:
    for row in rows:
        read_ahead(row + offset)


@fragment
def _store_totals(totals: Pointer, sums: list[Value]) -> None:
    for index, vector in enumerate(sums):
        totals[index] = fold(vector, operator.add)


@pool_kernel(
    x=ADDRESS,
    weight=ADDRESS,
    bias=ADDRESS,
    target=ADDRESS,
    length="i8",
    tiling=TILING_FIELD,  # Of the target: n counts the rows of `x`, and c those of `weight`.
)
def _multiply_tile(job: JobRecord, thread: Thread, variant: _Variant) -> int:
    corner, size = tile_at(job.tiling, thread.row)
    length = job.length
    leftover = length % variant.lanes
    totals = local(variant.dtype, variant.products)
    for first_output in range(corner.c, corner.c + size.c, variant.weight_rows):
        outputs = min(variant.weight_rows, corner.c + size.c - first_output)
        weight = pointer(job.weight, variant.dtype) + first_output * length
        weight_rows = _row_pointers(weight, length, outputs, variant.weight_rows)
        for first_row in range(0, size.n, variant.x_rows):
            rows = min(variant.x_rows, size.n - first_row)
            x = pointer(job.x, variant.dtype) + first_row * length
            x_rows = _row_pointers(x, length, rows, variant.x_rows)

            sums = _zero_sums(variant)
            for offset in range(0, length - leftover, variant.lanes):
                _prefetch_rows(weight_rows, offset + variant.weight_rows * length)
                sums = _add_products(sums, x_rows, weight_rows, offset, variant.lanes, variant)
            sums = _add_products(sums, x_rows, weight_rows, length - leftover, leftover, variant)
            _store_totals(totals, sums)

            for row in range(rows):
                target = pointer(job.target, variant.dtype) + (first_row + row) * job.tiling.whole.c
                for output in range(outputs):
                    total = totals[row * variant.weight_rows + output]
                    if job.bias:
                        total += pointer(job.bias, variant.dtype)[first_output + output]
                    target[first_output + output] = total
    return 0


@functools.lru_cache(256)
def _plan(dtype: np.dtype[Any], rows: int, outputs: int, length: int) -> Launch:
    x_rows = 1 if rows == 1 else 4 if IS_WIDE else 2
    variant = _Variant(*Vectors.of(dtype), x_rows, weight_rows=4)
    tile_outputs = even_part(
        outputs, stretch_elements(outputs * length) // length, unit=variant.weight_rows
    )
    tiling = Tiling(NHWC(rows, 1, 1, outputs), NHWC(rows, 1, 1, tile_outputs))
    return Launch(
        _multiply_tile,
        variant,
        jobs=tiling.tiles,
        nanoseconds=outputs * length * (0.05 + 0.01 * rows),
        length=length,
        tiling=tiling,
    )


def dot_products(x: Array, weight: Array, bias: Array | None, target: Array) -> KernelWork:
    """The work that fills `target`, for two matrices that are not empty."""
    launch = _plan(x.dtype, len(x), *weight.shape)
    return launch.on(x=x, weight=weight, bias=bias, target=target)
