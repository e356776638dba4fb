"""Evaluating an expression over a chunk of its output, with no temporary beyond a tile.

One kernel lines up the operands, whatever their shapes. Only the small loop that it calls is
compiled for each expression.
"""

from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.batches.batch import MAX_AXES
from dalilite._engine.stages.handover import resolve
from dalilite._jit import ADDRESS, LANES, Pointer, Value, fragment, inlined, kernel, pool_kernel
from dalilite._jit.convert import convert
from dalilite._jit.machine import address, call_kernel, copy, local, pointer
from dalilite._jit.values import constant
from dalilite._jit.vector import any_set

from .operations import OPERATIONS

MAX_OPERANDS = 12
TILE = 2048
SCRATCH_BYTES = MAX_OPERANDS * 2 * TILE * 8

Tree = int | tuple[Any, ...]
"""An operand's number; or an operation's name, or a dtype to convert to, and then its operands."""


class Program(NamedTuple):
    """An expression, each operand's type, and whether it is a single value for each sample."""

    tree: Tree
    dtypes: tuple[np.dtype[Any], ...]
    single: tuple[bool, ...]


@fragment
def _step(target: Value, sources: Pointer, index: Value, program: Program, lanes: int) -> Value:
    """Compute `lanes` elements. Returns whether an integer was divided by zero."""
    failed = constant(0, np.bool_)

    def emit(tree: Tree) -> Value:
        nonlocal failed
        if isinstance(tree, int):
            source = pointer(sources[tree], program.dtypes[tree])
            single = program.single[tree]
            return source.load().broadcast(lanes) if single else (source + index).load(lanes)
        name, operands = tree[0], [emit(branch) for branch in tree[1:]]
        if not isinstance(name, str):
            return convert(operands[0], name)
        result = OPERATIONS[name].apply(name, operands)
        if OPERATIONS[name].divides and result.dtype.kind != "f":
            failed = failed | any_set(operands[-1].equals(0))
        return result

    result = emit(program.tree)
    (pointer(target, result.dtype) + index).store(result)
    return failed


@pool_kernel(count="i8", target=ADDRESS, sources=("i8", MAX_OPERANDS))
def run_program(job: Any, thread: Any, program: Program) -> int:
    """Compute `count` elements from contiguous or single operands. 1 means division by zero."""
    count, target, sources, failed = job.count, job.target, pointer(job.sources, np.int64), False
    whole = count & -LANES
    for index in range(0, whole, LANES):
        failed |= _step(target, sources, index, program, LANES)
    for index in range(whole, count):
        failed |= _step(target, sources, index, program, 1)
    return int(failed)


@inlined
def _copy_run(target: Any, source: Any, count: int, step: int) -> None:
    for index in range(count):
        target[index] = source[index * step]


@kernel
def _gather(
    target: int,
    source: int,
    itemsize: int,
    extents: Any,
    shape: Any,
    ndim: int,
    start: int,
    count: int,
) -> None:
    """Write out `count` elements, from `start` on, of an operand as it is broadcast to `shape`."""
    position, strides = local(np.int64, MAX_AXES), local(np.int64, MAX_AXES)
    offset, stride, last = 0, itemsize, ndim - 1
    for axis in range(last, -1, -1):
        start, position[axis] = divmod(start, shape[axis])
        strides[axis] = stride if extents[axis] > 1 else 0
        offset += position[axis] * strides[axis]
        stride *= extents[axis]
    while count:
        run, step = min(count, shape[last] - position[last]), strides[last] // itemsize
        if step and run > 16:
            copy(pointer(target, np.uint8), pointer(source + offset, np.uint8), run * itemsize)
        elif itemsize == 4:
            _copy_run(pointer(target, np.int32), pointer(source + offset, np.int32), run, step)
        elif itemsize == 1:
            _copy_run(pointer(target, np.uint8), pointer(source + offset, np.uint8), run, step)
        elif itemsize == 2:
            _copy_run(pointer(target, np.int16), pointer(source + offset, np.int16), run, step)
        else:
            _copy_run(pointer(target, np.int64), pointer(source + offset, np.int64), run, step)
        target += run * itemsize
        count -= run
        axis = last
        position[axis] += run
        offset += run * strides[axis]
        while axis and position[axis] == shape[axis]:
            position[axis] = 0
            offset += strides[axis - 1] - shape[axis] * strides[axis]
            axis -= 1
            position[axis] += 1


_CALL_WORDS = 2 + MAX_OPERANDS


@pool_kernel(
    program="i8",
    target=ADDRESS,
    itemsize="i8",
    start="i8",
    count="i8",
    ndim="i8",
    operands="i8",
    itemsizes=ADDRESS,
    described=ADDRESS,
)
def evaluate(job: Any, thread: Any, variant: None) -> int:
    """Compute `count` elements of a sample, from `start` on, by the compiled `program`.

    `described` is the address of int64 rows of an address and `ndim` extents: the output's, then
    each operand's. An operand whose item size in `itemsizes` is 0 is a single value.
    """
    ndim, itemsizes = job.ndim, pointer(job.itemsizes, np.int64)
    shape = pointer(job.described, np.int64) + 1
    call, periods = local(np.int64, _CALL_WORDS), local(np.int64, MAX_OPERANDS)
    for done in range(0, job.count, TILE):
        start, count = job.start + done, min(TILE, job.count - done)
        for index in range(job.operands):
            extents, itemsize = shape + (index + 1) * (ndim + 1), itemsizes[index]
            source, tile = extents[-1], thread.scratch + index * 2 * TILE * 8
            if done == 0:
                # An operand that matches the output's last axes simply repeats. Others have no
                # period, and are gathered for each tile.
                period, matching = 1, True
                for axis in range(ndim - 1, -1, -1):
                    matching &= extents[axis] == shape[axis]
                    period *= extents[axis] if matching else int(extents[axis] == 1)
                periods[index] = period
                if itemsize and 0 < period <= TILE and start % period + job.count > period:
                    size = min(period + TILE, start % period + job.count)
                    _gather(tile, source, itemsize, extents, shape, ndim, np.int64(0), size)
            period = periods[index]
            if itemsize == 0:
                call[2 + index] = source
            elif period and start % period + count <= period:
                call[2 + index] = source + start % period * itemsize
            elif 0 < period <= TILE:
                call[2 + index] = tile + start % period * itemsize
            else:
                _gather(tile, source, itemsize, extents, shape, ndim, start, count)
                call[2 + index] = tile
        call[0], call[1] = count, resolve(job.target, thread) + done * job.itemsize
        if call_kernel(job.program, address(call), thread):
            return 1
    return 0
