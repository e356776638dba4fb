"""The vector loop of one expression. It is the only code that is compiled for each expression."""

from typing import NamedTuple

import numpy as np

from dalilite._jit import (
    ADDRESS,
    LANES,
    Address,
    JobRecord,
    Pointer,
    Thread,
    Value,
    fragment,
    inlined,
    pool_kernel,
)
from dalilite._jit.machine import pointer, set_bytes
from dalilite._jit.vector import shuffle

from .operations import DType
from .trees import Tree, evaluated, types_in

MAX_OPERANDS = 12
DIVIDED_BY_ZERO = 1


class Loop(NamedTuple):
    """What `run_loop` is compiled for.

    Attributes:
        tree: Its leaves are the numbers of operands.
        dtypes: Each operand's type.
        is_scalar: For each operand, whether it is one value, which stands for every element.
    """

    tree: Tree
    dtypes: tuple[DType, ...]
    is_scalar: tuple[bool, ...]

    @property
    def lanes(self) -> int:
        """The elements of one step: at least `LANES`, and enough to fill a register."""
        widest = max(dtype.itemsize for dtype in types_in(self.tree, self.dtypes))
        return LANES * max(4 // widest, 1)

    @property
    def fill_bytes(self) -> int:
        """The size of an element, if the loop only repeats one scalar; and otherwise 0."""
        return self.dtypes[0].itemsize if self.tree == 0 and self.is_scalar[0] else 0


@inlined
def _has_equal_bytes(element: Address, size: int) -> bool:
    content = pointer(element, np.uint8)
    are_equal = True
    for index in range(1, size):
        are_equal &= content[index] == content[0]
    return are_equal


@fragment
def _operands(addresses: Pointer, loop: Loop) -> list[Pointer | Value]:
    """A pointer for each array, and a vector of one lane for each scalar.

    They are read ahead of the loop, since LLVM cannot know that its stores leave them alone.
    """
    sources = [pointer(addresses[number], dtype) for number, dtype in enumerate(loop.dtypes)]
    return [
        source.load(1) if is_scalar else source
        for source, is_scalar in zip(sources, loop.is_scalar, strict=True)
    ]


@fragment
def _step(
    target: Value, operands: list[Pointer | Value], index: Value, loop: Loop, lanes: int
) -> Value:
    """Compute `lanes` elements from `index` on. Returns whether an integer was divided by zero."""
    leaves = [
        (operand + index).load(lanes)
        if isinstance(operand, Pointer)
        else shuffle([operand], [0] * lanes)
        for operand in operands
    ]
    result = evaluated(loop.tree, leaves)
    (pointer(target, result.value.dtype) + index).store(result.value)
    return result.divided_by_zero


@pool_kernel(start="i8", stop="i8", target=ADDRESS, sources=("i8", MAX_OPERANDS))
def run_loop(job: JobRecord, thread: Thread, loop: Loop) -> int:
    """Compute the elements from `start` to `stop`.

    `sources` has each operand's address. An operand that is no scalar is indexed like the target,
    and must not overlap it.
    """
    start, stop = job.start, job.stop
    target = job.target
    sources = pointer(job.sources, np.int64)
    if loop.fill_bytes and _has_equal_bytes(sources[0], loop.fill_bytes):
        # Unlike vector stores, memset does not read the lines that it overwrites.
        first = pointer(target + start * loop.fill_bytes, np.uint8)
        set_bytes(first, pointer(sources[0], np.uint8)[0], (stop - start) * loop.fill_bytes)
        return 0
    operands = _operands(sources, loop)
    divided_by_zero = False
    if stop - start < loop.lanes:
        for index in range(start, stop):
            divided_by_zero |= _step(target, operands, index, loop, 1)
    else:
        # The last vector is moved back to end at `stop`, so it computes some elements again.
        last = stop - loop.lanes
        for index in range(start, stop, loop.lanes):
            divided_by_zero |= _step(target, operands, min(index, last), loop, loop.lanes)
    return DIVIDED_BY_ZERO if divided_by_zero else 0
