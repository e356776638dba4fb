"""Running an expression's loop on operands of different shapes, a tile of the output at a time.

For each tile, every operand is presented as a contiguous run of as many elements: in place if it
has such a run, and else as a copy in scratch. One compiled kernel serves all expressions.
"""

import numpy as np

from dalilite._engine.batches.batch import MAX_AXES
from dalilite._jit import (
    ADDRESS,
    Address,
    IntPtr,
    JobRecord,
    Thread,
    Variant,
    inlined,
    kernel,
    pool_kernel,
)
from dalilite._jit.machine import address, call_kernel, copy, local, pointer, record_at

from .fused_kernel import MAX_OPERANDS, run_loop

TILE = 2048
SCRATCH_BYTES_PER_OPERAND = 2 * TILE * 8
"""Room for a tile that may start anywhere in a period of up to `TILE`, in the widest type."""

OPERAND = np.dtype([("address", "i8"), ("itemsize", "i8"), ("shape", "i8", MAX_AXES)])
"""An operand, with ones put before its shape to give it the output's number of axes.

A scalar that the loop reads as one has the `itemsize` 0.
"""

_OPERAND_BYTES = OPERAND.itemsize
_LOOP_JOB_BYTES = run_loop.fields.itemsize
_operand_at = record_at(OPERAND)
_loop_job_at = record_at(run_loop.fields)


@inlined
def _fill(target: Address, source: Address, count: int, dtype: Variant) -> None:
    value = pointer(source, dtype)[0]
    for index in range(count):
        pointer(target, dtype)[index] = value


@inlined
def _copy_run(target: Address, source: Address, count: int, itemsize: int, repeats: bool) -> None:
    """Copy `count` elements; or, if it `repeats`, one element `count` times."""
    if not repeats:
        copy(pointer(target, np.uint8), pointer(source, np.uint8), count * itemsize)
    elif itemsize == 4:
        _fill(target, source, count, np.int32)
    elif itemsize == 1:
        _fill(target, source, count, np.uint8)
    elif itemsize == 2:
        _fill(target, source, count, np.int16)
    else:
        _fill(target, source, count, np.int64)


@kernel
def _expand(
    target: Address, described: Address, shape: IntPtr, ndim: int, start: int, count: int
) -> None:
    """Write out `count` elements, from `start` on, of an `OPERAND` that is broadcast to `shape`."""
    operand = _operand_at(described)
    itemsize = operand.itemsize
    last = ndim - 1

    # The multi-index of `start` in the output, and the operand's byte strides: 0 where it repeats.
    position = local(np.int64, MAX_AXES)
    strides = local(np.int64, MAX_AXES)
    source = operand.address
    stride = itemsize
    for axis in range(last, -1, -1):
        position[axis] = start % shape[axis]
        start //= shape[axis]
        strides[axis] = stride if operand.shape[axis] > 1 else 0
        source += position[axis] * strides[axis]
        stride *= operand.shape[axis]

    while count:
        run = min(count, shape[last] - position[last])
        _copy_run(target, source, run, itemsize, strides[last] == 0)
        target += run * itemsize
        count -= run

        # Advance the multi-index by the run, carrying into outer axes like an odometer.
        axis = last
        position[axis] += run
        source += run * strides[axis]
        while axis and position[axis] == shape[axis]:
            position[axis] = 0
            source += strides[axis - 1] - shape[axis] * strides[axis]
            axis -= 1
            position[axis] += 1


@inlined
def _period(own_shape: IntPtr, shape: IntPtr, ndim: int) -> int:
    """An operand's size, if broadcasting it only repeats the whole of it; otherwise 0.

    That is so if its last axes are the output's, and all of its axes before those have extent 1.
    """
    period = 1
    axis = ndim - 1
    while axis >= 0 and own_shape[axis] == shape[axis]:
        period *= shape[axis]
        axis -= 1
    while axis >= 0 and own_shape[axis] == 1:
        axis -= 1
    return period if axis < 0 else 0


@inlined
def _repeat_bytes(target: Address, source: Address, size: int, total: int) -> None:
    """Fill `total` bytes with the `size` at `source`, again and again. Each copy doubles them."""
    copy(pointer(target, np.uint8), pointer(source, np.uint8), size)
    while size < total:
        copy(pointer(target + size, np.uint8), pointer(target, np.uint8), min(size, total - size))
        size *= 2


@pool_kernel(
    start="i8",
    stop="i8",
    loop="i8",
    target=ADDRESS,
    itemsize="i8",
    ndim="i8",
    shape=("i8", MAX_AXES),
    operands=ADDRESS,
    operand_count="i8",
)
def run_broadcast(job: JobRecord, thread: Thread, variant: None) -> int:
    """Compute the elements from `start` to `stop` of an output of `shape`.

    `loop` is the machine code of a `run_loop`, and `operands` an array of `OPERAND` records, whose
    shapes must broadcast to `shape`. Each takes `SCRATCH_BYTES_PER_OPERAND`.
    """
    shape = pointer(job.shape, np.int64)
    periods = local(np.int64, MAX_OPERANDS)
    loop_job_address = address(local(np.uint8, _LOOP_JOB_BYTES))
    loop_job = _loop_job_at(loop_job_address)
    loop_job.start = 0

    for start in range(job.start, job.stop, TILE):
        count = min(TILE, job.stop - start)
        for number in range(job.operand_count):
            described = job.operands + number * _OPERAND_BYTES
            operand = _operand_at(described)
            itemsize = operand.itemsize
            scratch = thread.scratch + number * SCRATCH_BYTES_PER_OPERAND
            if start == job.start:
                period = _period(pointer(operand.shape, np.int64), shape, job.ndim)
                periods[number] = period
                if itemsize and 0 < period <= TILE:
                    # Laid out once, a short period serves every tile, at whatever phase.
                    needed = period + count
                    _repeat_bytes(scratch, operand.address, period * itemsize, needed * itemsize)

            period = periods[number]
            phase = start % period if period else 0
            if itemsize == 0:
                source = operand.address
            elif phase + count <= period:
                source = operand.address + phase * itemsize
            elif 0 < period <= TILE:
                source = scratch + phase * itemsize
            else:
                _expand(scratch, described, shape, job.ndim, start, count)
                source = scratch
            loop_job.sources[number] = source

        loop_job.stop = count
        loop_job.target = job.target + start * job.itemsize
        status = call_kernel(job.loop, loop_job_address, thread)
        if status:
            return status
    return 0
