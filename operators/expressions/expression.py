"""A planned element-wise computation, which further operations join until it is needed."""

import functools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch, BatchSpec
from dalilite._engine.batches.memory import address_of, row_addresses
from dalilite._engine.pool.kernel_call import KernelCall
from dalilite._engine.pool.work import KernelWork, SetUp, equal_chunks, in_sequence
from dalilite._engine.stages.arguments import all_valid
from dalilite._engine.stages.context import OpContext
from dalilite._engine.stages.deferred import Deferred
from dalilite._engine.stages.fusion import SHORT, Staged
from dalilite._engine.stages.handover import in_memory
from dalilite._jit.batch_helpers import Flags, IntTable, batch_helper

from .kernels import MAX_OPERANDS, SCRATCH_BYTES, Program, Tree, evaluate, run_program
from .operations import OPERATIONS, DType
from .summand import Summand as Summand

Operand = Batch | np.generic
"""A batch, or one number for all samples. A batch of one row stands for every row."""

_MAX_DEPTH = 32
"""A deeper tree is computed before more joins it, which bounds recursion and compile time."""


def _renumbered(tree: Tree, shift: int) -> Tree:
    if isinstance(tree, int):
        return tree + shift
    return tree[0], *(_renumbered(branch, shift) for branch in tree[1:])


def _divides(tree: Tree) -> bool:
    if isinstance(tree, int):
        return False
    name, *branches = tree
    return (isinstance(name, str) and OPERATIONS[name].divides) or any(map(_divides, branches))


@batch_helper
def _broadcast(shapes: IntTable, extents: IntTable, valid: Flags) -> None:
    """Grow `shapes` by one operand's, aligned at the end. Clears `valid` where they conflict."""
    missing = shapes.shape[1] - extents.shape[1]
    for row in range(len(shapes)):
        for axis, extent in enumerate(extents[min(row, len(extents) - 1)]):
            if shapes[row, missing + axis] == 1:
                shapes[row, missing + axis] = extent
            elif extent not in (1, shapes[row, missing + axis]):
                valid[row] = False


@functools.cache
def _result_type(name: str, *dtypes: DType) -> DType:
    return OPERATIONS[name].result_type(name, dtypes)


class Expression(Deferred):
    """The value of `tree` over `operands`."""

    _depth = 0

    def __init__(
        self,
        context: OpContext,
        tree: Tree,
        operands: list[Batch],
        shapes: Array,
        dtype: DType,
        layout: str,
    ) -> None:
        super().__init__(shapes, dtype, layout)
        self._context, self._tree, self._operands = context, tree, operands

    @classmethod
    def of(cls, context: OpContext, data: "Batch | Expression") -> "Expression":
        """`data` itself, as an expression to build on."""
        if isinstance(data, Expression):
            return data
        return cls(context, 0, [data], data.shapes, data.dtype, data.layout)

    def converted(self, dtype: DType) -> Self:
        """The plan for this value as another type, as `fn.cast` converts it."""
        tree = dtype, self._tree
        result = type(self)(self._context, tree, self._operands, self.shapes, dtype, self.layout)
        result._depth = self._depth + 1
        return result

    @property
    def is_full(self) -> bool:
        """Whether it should be computed before another operation joins it."""
        return self._depth >= _MAX_DEPTH

    def compute(self) -> SetUp[Batch]:
        output = self._context.allocate(self.shapes, self.dtype, self.layout)
        rows, starts, counts = equal_chunks(self.sizes)
        call = self._evaluating(output, rows, starts, counts)
        table = KernelWork(call, cost=in_sequence(len(rows)), nanoseconds=0.2 * self.total)
        yield table
        if np.count_nonzero(table.status):
            failed = np.unique(rows[table.status != 0]).tolist()
            self._context.reject(
                {row: ZeroDivisionError("integer division by zero") for row in failed}
            )
        return output

    def staged(self) -> SetUp[Batch | Staged]:
        """The value, left for the next kernel to make if its samples are short and cannot fail."""
        if self.largest > SHORT or _divides(self._tree):
            return (yield from self.compute())
        output = Staged(self._context, self, self.shapes, self.dtype, self.layout)
        return output.written_by(self._evaluating(output, np.arange(len(self)), 0, self.sizes))

    def _evaluating(
        self, output: Batch | Staged, rows: Array, starts: Array | int, counts: Array
    ) -> KernelCall:
        """The call that computes some chunks."""
        operands = self._operands
        single = tuple(one.total == len(one) == one.largest * len(one) for one in operands)
        program = Program(self._tree, tuple(one.dtype for one in operands), single)
        itemsizes = np.array([one.dtype.itemsize for one in operands]) * np.logical_not(single)
        described = np.ones((len(self), 1 + len(operands), 1 + self.ndim), np.int64)
        listed: list[Batch | Staged] = [output, *operands]
        for index, one in enumerate(listed):
            described[:, index, 0] = one.addresses
            described[:, index, 1 + self.ndim - one.ndim :] = one.shapes
        jobs = evaluate.jobs(
            len(rows),
            program=run_program.address(program),
            target=output.addresses[rows] + starts * self.dtype.itemsize,
            itemsize=self.dtype.itemsize,
            start=starts,
            count=counts,
            ndim=self.ndim,
            operands=len(operands),
            itemsizes=address_of(itemsizes),
            described=row_addresses(described)[rows],
        )
        holds = in_memory(output), itemsizes, described, *operands
        return KernelCall(evaluate, jobs, scratch=SCRATCH_BYTES, holds=holds)


def _common_layout(operands: Sequence[BatchSpec], ndim: int) -> str:
    layouts = [operand.layout for operand in operands]
    longest = max(layouts, key=len)
    if not all(map(longest.endswith, layouts)):
        raise ValueError(f"expected layouts that are equal or end alike, got {layouts}")
    return longest if len(longest) == ndim else ""


def apply(context: OpContext, name: str, *given: Operand | Expression) -> SetUp[Expression]:
    """Plan one of `OPERATIONS`. Operands broadcast as in NumPy, within each sample."""
    operands = [Batch.of(np.array([one])) if isinstance(one, np.generic) else one for one in given]
    dtype = _result_type(name, *(operand.dtype for operand in operands))
    shapes = np.ones((len(context), max(operand.ndim for operand in operands)), np.int64)
    valid = all_valid(context)
    for operand in operands:
        _broadcast(shapes, operand.shapes, valid)
    context.require(
        valid,
        lambda row: (
            "cannot broadcast shapes "
            + " and ".join(str(one.shapes[min(row, len(one) - 1)].tolist()) for one in operands)
        ),
    )
    leaves: list[Batch] = []
    result = Expression(
        context, 0, leaves, shapes, dtype, _common_layout(operands, shapes.shape[1])
    )
    branches: list[Any] = []
    for index, operand in enumerate(operands):
        if isinstance(operand, Expression):
            # What is broadcast would be computed again for each element that it meets.
            room = MAX_OPERANDS - len(leaves) - (len(operands) - index - 1)
            fits = len(operand._operands) <= room and not operand.is_full
            if operand.total == result.total and fits:
                result._depth = max(result._depth, operand._depth)
                branches.append(_renumbered(operand._tree, len(leaves)))
                leaves += operand._operands
                continue
            operand = yield from operand.compute()
        branches.append(len(leaves))
        leaves.append(operand)
    result._tree = name, *branches
    result._depth += 1
    return result
