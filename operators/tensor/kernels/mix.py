"""The kernel that multiplies each pixel, or each point, by a small matrix and adds a vector."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from dalilite._engine.rows.builder import RowBuilder
from dalilite._engine.rows.extents import (
    require_equal,
    shape_of,
)
from dalilite._engine.rows.values import Cells, SampleSpec, Slot
from dalilite._jit import (
    ADDRESS,
    LANES,
    JobRecord,
    Pointer,
    Thread,
    ceil_div,
    fragment,
    pool_kernel,
)
from dalilite._jit.byte_vectors import interleave_narrowed, pick_widened
from dalilite._jit.convert import convert
from dalilite._jit.machine import copy, local, pointer
from dalilite._jit.vector import multiply_add, shuffle

MAX_COMPONENTS = 8
_MOST_WEIGHTS = MAX_COMPONENTS * (MAX_COMPONENTS + 1)
_VECTORS_PER_PART = 1 << 12


class _Variant(NamedTuple):
    """The types of the source and the target, and how many components their vectors have."""

    source: np.dtype[Any]
    target: np.dtype[Any]
    inputs: int
    outputs: int

    @property
    def overread(self) -> int:
        """How many elements a SIMD load takes past its own, to fill a register.

        LLVM would take three quarters of one apart, and a masked load is slow on uncached memory.
        """
        return LANES if self.source == np.uint8 and self.inputs == 3 else 0


@fragment
def _mix_vectors(
    target: Pointer, source: Pointer, matrix: Pointer, variant: _Variant, count: int
) -> None:
    """Transform `count` consecutive vectors, with one of them in each SIMD lane."""
    size = count * variant.inputs
    starts = list(range(0, size, variant.inputs))
    if variant.overread and count == 8:
        # AVX2 shuffles bytes only within 16, so each half of the register gets four pixels.
        elements = shuffle([source.load(16), (source + 12).load(16)], range(32))
        starts = [start if start < 12 else start + 4 for start in starts]
    else:
        elements = source.load(size + variant.overread if count > 1 else size)
    components = [
        convert(pick_widened(elements, [start + first for start in starts]), np.float32)
        for first in range(variant.inputs)
    ]
    results = []
    for output in range(variant.outputs):
        weights = matrix + output * (variant.inputs + 1)
        total = weights[variant.inputs].broadcast(count)
        for index, component in enumerate(components):
            total = multiply_add(component, weights[index], total)
        results.append(convert(total, variant.target))
    target.store(interleave_narrowed(results))


@pool_kernel(source=ADDRESS, target=ADDRESS, matrix=ADDRESS, start="i8", stop="i8")
def _mix(job: JobRecord, thread: Thread, variant: _Variant) -> int:
    # `start` and `stop` count the source's elements, and lie between vectors.
    inputs, outputs = variant.inputs, variant.outputs
    source = pointer(job.source, variant.source) + job.start
    target = pointer(job.target, variant.target) + job.start // inputs * outputs
    count = (job.stop - job.start) // inputs
    # No store can alias a local copy, so the compiler keeps the weights in registers.
    matrix = local(np.float32, _MOST_WEIGHTS)
    copy(matrix, pointer(job.matrix, np.float32), outputs * (inputs + 1))
    whole = max(count - ceil_div(variant.overread, inputs), 0) // LANES * LANES
    for index in range(0, whole, LANES):
        _mix_vectors(target + index * outputs, source + index * inputs, matrix, variant, LANES)
    for index in range(whole, count):
        _mix_vectors(target + index * outputs, source + index * inputs, matrix, variant, 1)
    return 0


def mix(row: RowBuilder, source: Slot, target: Slot, matrix: Cells, inputs: int) -> None:
    """Write ``M @ v + T`` for each vector v of `inputs` consecutive elements.

    `matrix` has float32 ``[M T]``, row after row. The caller sees to it that the source has whole
    vectors, and the target as many; `mixed_spec` does so for vectors along the last axis.
    """
    outputs = len(matrix) // (inputs + 1)
    size = row.size(source)
    row.run(
        row.job(_mix, stop=size),
        _Variant(source.dtype, target.dtype, inputs, outputs),
        reads={"source": source, "matrix": matrix},
        writes={"target": target},
        nanoseconds=0.1 + 0.02 * (source.dtype.itemsize + target.dtype.itemsize),
        per=size,
        is_cheap=target.storage.inline is not None,
        grain=_VECTORS_PER_PART * inputs,
    )


def mixed_spec(
    row: RowBuilder, data: SampleSpec, inputs: int, outputs: int, dtype: DTypeLike
) -> SampleSpec:
    """What a matrix makes of vectors along the last axis. One of 1 by 1 applies to each element."""
    if inputs == outputs == 1:
        return SampleSpec(np.dtype(dtype), data.extents, data.layout, data.shape)
    if not data.ndim or min(inputs, outputs) < 1 or max(inputs, outputs) > MAX_COMPONENTS:
        raise ValueError(f"expected 1 to {MAX_COMPONENTS} components, got {inputs}, {outputs}")
    require_equal(
        row,
        [shape_of(data)[-1]],
        [inputs],
        lambda at: f"expected {inputs} values on the last axis, got {at(data.shape)}",
    )
    shape = row.joined([data.shape[:-1], row.constant(outputs)])
    return SampleSpec(np.dtype(dtype), (*data.extents[:-1], outputs), data.layout, shape)


def mixed(row: RowBuilder, data: Slot, matrix: Any, dtype: DTypeLike) -> Slot:
    """`mix` along the last axis, by a constant ``[M T]`` of two axes."""
    outputs, inputs = len(matrix), len(matrix[0]) - 1
    output = row.like(mixed_spec(row, data, inputs, outputs, dtype))
    mix(row, data, output, row.constant(matrix, np.float32), inputs)
    return output
