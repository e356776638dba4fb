"""Multiplying one axis by a matrix whose rows are each one run of weights: mel bands, or a DCT."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.batches.memory import address_of
from dalilite._engine.pool.kernel_call import KernelCall
from dalilite._engine.pool.work import KernelWork, SetUp, equal_chunks, in_sequence
from dalilite._engine.stages.context import OpContext
from dalilite._jit import ADDRESS, LANES, Pointer, Value, fragment, inlined, kernel, pool_kernel
from dalilite._jit.machine import clear, copy, pointer, take_scratch
from dalilite._jit.vector import multiply_add, store, zeros

from ..tensor.kernels.strips import read_rows, write_columns, write_rows


class Bands(NamedTuple):
    """A matrix as int32 words: for each row its first column, its length, and float32 weights."""

    words: Array
    rows: int

    @classmethod
    def of(cls, matrix: Array) -> "Bands":
        """Drop the zeros at both ends of each row."""
        parts = [np.empty(0, np.int32)]
        for row in matrix.astype(np.float32):
            used = np.flatnonzero(row)
            first, end = (used[0], used[-1] + 1) if len(used) else (0, 0)
            parts += [np.array([first, end - first], np.int32), row[first:end].view(np.int32)]
        return cls(np.concatenate(parts), len(matrix))


@fragment
def _add_product(total: Value, source: Pointer, weight: Pointer) -> Value:
    return multiply_add(source.load(LANES), weight.view(np.float32).load(), total)


@kernel
def multiply_strip(target: Any, strip: Any, bands: int, rows: int) -> None:
    """Make a strip of `rows` columns from another, by the `Bands` at an address."""
    words = pointer(bands, np.int32)
    for row in range(rows):
        source, count = strip + words[0] * LANES, words[1]
        words += 2
        even = odd = zeros(np.float32, LANES)
        for index in range(0, count - 1, 2):
            even = _add_product(even, source + index * LANES, words + index)
            odd = _add_product(odd, source + (index + 1) * LANES, words + index + 1)
        if count & 1:
            even = _add_product(even, source + (count - 1) * LANES, words + count - 1)
        store(target + row * LANES, even + odd)
        words += count


@inlined
def next_strip(start: int, total: int) -> tuple[int, int]:
    """Where the strip at `start` begins, moved back to be full if it can, and its lanes."""
    return max(min(start, total - LANES), 0), min(LANES, total)


@pool_kernel(
    source=ADDRESS,
    target=ADDRESS,
    bands=ADDRESS,
    rows="i8",
    outer="i8",
    length="i8",
    inner="i8",
    first="i8",
    count="i8",
)
def _multiply(job: Any, thread: Any, variant: None) -> int:
    # Does `count` strips of a sample of shape (outer, length, inner), from strip `first` on.
    length, rows, inner = job.length, job.rows, job.inner
    source, target = pointer(job.source, np.float32), pointer(job.target, np.float32)
    strip, free = take_scratch(thread.scratch, np.float32, length * LANES)
    product, free = take_scratch(free, np.float32, rows * LANES)
    clear(strip, length * LANES)
    for number in range(job.first, job.first + job.count):
        if inner == 1:
            top, lanes = next_strip(number * LANES, job.outer)
            read_rows(strip, source + top * length, length, lanes, length)
            multiply_strip(product, strip, job.bands, rows)
            write_rows(target + top * rows, rows, lanes, product, rows, False)
        else:
            block, part = divmod(number, -(-inner // LANES))
            left, lanes = next_strip(part * LANES, inner)
            for index in range(length):
                column = source + (block * length + index) * inner + left
                if lanes == LANES:
                    copy(strip + index * LANES, column, LANES)
                else:
                    copy(strip + index * LANES, column, lanes)
            multiply_strip(product, strip, job.bands, rows)
            write_columns(target + block * rows * inner + left, inner, product, rows, lanes)
    return 0


def multiply(
    context: OpContext, data: Batch, axis: int, bands_for: Callable[[int], Bands]
) -> SetUp[Batch]:
    """Multiply `axis` of float32 samples by the matrix for its length."""
    if data.dtype != np.float32:
        raise TypeError(f"expected float32, got {data.dtype}; use fn.cast first")
    lengths, which = np.unique(data.shapes[:, axis], return_inverse=True)
    matrices = [bands_for(length) for length in lengths.tolist()]
    shapes = data.shapes.copy()
    shapes[:, axis] = np.array([bands.rows for bands in matrices], np.int64)[which]
    output = context.allocate(shapes, np.float32, data.layout)
    outer, inner = shapes[:, :axis].prod(axis=1), shapes[:, axis + 1 :].prod(axis=1)
    strips = np.where(inner == 1, -(-outer // LANES), outer * -(-inner // LANES))
    rows, firsts, counts = equal_chunks(strips, 128)
    jobs = _multiply.jobs(
        len(rows),
        source=data.addresses[rows],
        target=output.addresses[rows],
        bands=np.array([address_of(bands.words) for bands in matrices], np.int64)[which[rows]],
        rows=shapes[rows, axis],
        outer=outer[rows],
        length=data.shapes[rows, axis],
        inner=inner[rows],
        first=firsts,
        count=counts,
    )
    scratch = 4 * LANES * (jobs["rows"] + jobs["length"]).max(initial=0) + 128
    holds = data, output, *(bands.words for bands in matrices)
    call = KernelCall(_multiply, jobs, scratch=scratch, holds=holds)
    yield KernelWork(call, cost=in_sequence(len(rows)), nanoseconds=0.5 * data.total)
    return output
