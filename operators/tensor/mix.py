"""The kernel that multiplies each pixel, or each point, by a small matrix and adds a vector."""

from typing import Any, NamedTuple

import numpy as np

from dalilite.batch import Array, Batch
from dalilite.fusion import Staged, resolve
from dalilite.jit import ADDRESS, LANES, Pointer, entry, fragment
from dalilite.jit.convert import convert
from dalilite.jit.machine import copy, local, pointer
from dalilite.jit.vector import deinterleave, interleave, multiply_add
from dalilite.memory import row_addresses
from dalilite.stage import Stage
from dalilite.work import Call

MAX_COMPONENTS = 8
_MOST_WEIGHTS = MAX_COMPONENTS * (MAX_COMPONENTS + 1)


class _Form(NamedTuple):
    source: np.dtype[Any]
    target: np.dtype[Any]
    inputs: int
    outputs: int


@fragment
def _mix_some(target: Pointer, source: Pointer, weights: Pointer, form: _Form, lanes: int) -> None:
    parts = deinterleave(source.load(lanes * form.inputs), form.inputs)
    parts, results = [convert(part, np.float32) for part in parts], []
    for output in range(form.outputs):
        row = weights + output * (form.inputs + 1)
        total = row[form.inputs].broadcast(lanes)
        for index, part in enumerate(parts):
            total = multiply_add(part, row[index], total)
        results.append(convert(total, form.target))
    target.store(interleave(results))


@entry(source=ADDRESS, target=ADDRESS, count="i8", matrix=ADDRESS)
def _mix(job: Any, worker: Any, form: _Form) -> int:
    source = pointer(resolve(job.source, worker), form.source)
    target, count = pointer(resolve(job.target, worker), form.target), job.count
    # A copy, which the compiler knows that no store can change.
    weights = local(np.float32, _MOST_WEIGHTS)
    copy(weights, pointer(job.matrix, np.float32), form.outputs * (form.inputs + 1))
    whole = count & -LANES
    for at in range(0, whole, LANES):
        _mix_some(target + at * form.outputs, source + at * form.inputs, weights, form, LANES)
    for at in range(whole, count):
        _mix_some(target + at * form.outputs, source + at * form.inputs, weights, form, 1)
    return 0


def mixed(stage: Stage, data: Batch | Staged, matrices: Array, dtype: np.dtype[Any]) -> Staged:
    """Plan ``M @ v + T`` for each vector along the last axis.

    `matrices` holds ``[M T]`` for each sample, or one for all. Of shape (1, 2), it applies to
    every element.
    """
    outputs, inputs = matrices.shape[-2], matrices.shape[-1] - 1
    shapes = data.shapes
    if (outputs, inputs) != (1, 1):
        if not 0 < min(outputs, inputs) <= max(outputs, inputs) <= MAX_COMPONENTS or not data.ndim:
            raise ValueError(f"expected 1 to {MAX_COMPONENTS} components, got {inputs}, {outputs}")
        stage.require(
            shapes[:, -1] == inputs,
            lambda row: f"expected {inputs} values on the last axis, got {data.shapes[row]}",
        )
        shapes = shapes.copy()
        shapes[:, -1] = outputs
    table = np.empty((len(stage), outputs, inputs + 1), np.float32)
    table[:] = matrices
    output = Staged(stage, data, shapes, dtype, data.layout)
    jobs = _mix.jobs(
        len(stage),
        source=data.addresses,
        target=output.addresses,
        count=data.sizes // inputs,
        matrix=row_addresses(table),
    )
    form = _Form(data.dtype, dtype, inputs, outputs)
    return output.written_by(Call(_mix, jobs, form, holds=(data, table)))
