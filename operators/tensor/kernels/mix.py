"""The kernel that multiplies each pixel, or each point, by a small matrix and adds a vector."""

from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.batches.memory import row_addresses
from dalilite._engine.pool.kernel_call import KernelCall
from dalilite._engine.stages.context import OpContext
from dalilite._engine.stages.fusion import Staged
from dalilite._engine.stages.handover import resolve
from dalilite._jit import ADDRESS, LANES, Pointer, fragment, pool_kernel
from dalilite._jit.convert import convert
from dalilite._jit.machine import copy, local, pointer
from dalilite._jit.vector import deinterleave, interleave, multiply_add

MAX_COMPONENTS = 8
_MOST_WEIGHTS = MAX_COMPONENTS * (MAX_COMPONENTS + 1)


class _Form(NamedTuple):
    source: np.dtype[Any]
    target: np.dtype[Any]
    inputs: int
    outputs: int


@fragment
def _mix_some(
    target: Pointer, source: Pointer, weights: Pointer, variant: _Form, lanes: int
) -> None:
    parts = deinterleave(source.load(lanes * variant.inputs), variant.inputs)
    parts, results = [convert(part, np.float32) for part in parts], []
    for output in range(variant.outputs):
        row = weights + output * (variant.inputs + 1)
        total = row[variant.inputs].broadcast(lanes)
        for index, part in enumerate(parts):
            total = multiply_add(part, row[index], total)
        results.append(convert(total, variant.target))
    target.store(interleave(results))


@pool_kernel(source=ADDRESS, target=ADDRESS, count="i8", matrix=ADDRESS)
def _mix(job: Any, thread: Any, variant: _Form) -> int:
    source = pointer(resolve(job.source, thread), variant.source)
    target, count = pointer(resolve(job.target, thread), variant.target), job.count
    # A copy, which the compiler knows that no store can change.
    weights = local(np.float32, _MOST_WEIGHTS)
    copy(weights, pointer(job.matrix, np.float32), variant.outputs * (variant.inputs + 1))
    whole = count & -LANES
    for at in range(0, whole, LANES):
        _mix_some(
            target + at * variant.outputs, source + at * variant.inputs, weights, variant, LANES
        )
    for at in range(whole, count):
        _mix_some(target + at * variant.outputs, source + at * variant.inputs, weights, variant, 1)
    return 0


def mixed(
    context: OpContext, data: Batch | Staged, matrices: Array, dtype: np.dtype[Any]
) -> Staged:
    """Plan ``M @ v + T`` for each vector along the last axis.

    `matrices` holds ``[M T]`` for each sample, or one for all. Of shape (1, 2), it applies to
    every element.
    """
    outputs, inputs = matrices.shape[-2], matrices.shape[-1] - 1
    shapes = data.shapes
    if (outputs, inputs) != (1, 1):
        if not 0 < min(outputs, inputs) <= max(outputs, inputs) <= MAX_COMPONENTS or not data.ndim:
            raise ValueError(f"expected 1 to {MAX_COMPONENTS} components, got {inputs}, {outputs}")
        context.require(
            shapes[:, -1] == inputs,
            lambda row: f"expected {inputs} values on the last axis, got {data.shapes[row]}",
        )
        shapes = shapes.copy()
        shapes[:, -1] = outputs
    table = np.empty((len(context), outputs, inputs + 1), np.float32)
    table[:] = matrices
    output = Staged(context, data, shapes, dtype, data.layout)
    jobs = _mix.jobs(
        len(context),
        source=data.addresses,
        target=output.addresses,
        count=data.sizes // inputs,
        matrix=row_addresses(table),
    )
    variant = _Form(data.dtype, dtype, inputs, outputs)
    return output.written_by(KernelCall(_mix, jobs, variant, holds=(data, table)))
