"""One operation on a few numbers, such as the arithmetic on a sample's parameters.

The kernel is compiled once for each type, and holds all that can be done in that type as the cases
of a switch. So a new chain of such operations compiles nothing.
"""

import contextlib
import functools
from typing import NamedTuple

import numpy as np

from dalilite._engine.batches.enums import DALIDataType, to_numpy_type
from dalilite._jit import ADDRESS, JobRecord, Pointer, Thread, Value, fragment, pool_kernel
from dalilite._jit.machine import local, pointer
from dalilite._jit.switch import cases

from .fused_kernel import DIVIDED_BY_ZERO
from .operations import OPERATIONS, DType
from .trees import Apply, Cast, Tree, evaluated

MAX_ARITY = 3
_ALL_TYPES = [np.dtype(to_numpy_type(dtype)) for dtype in list(DALIDataType)[1:]]


class Case(NamedTuple):
    """A tree of one operation, whose leaves are numbered from 0, and the type of each leaf."""

    tree: Tree
    dtypes: tuple[DType, ...]


@functools.cache
def conversions_to(dtype: DType) -> tuple[Case, ...]:
    """A variant of `run_case`: `fn.cast` from each type."""
    return tuple(Case(Cast(dtype, (0,)), (source,)) for source in _ALL_TYPES)


@functools.cache
def operations_in(dtype: DType) -> tuple[Case, ...]:
    """A variant of `run_case`: each operation that can work in a type, on operands of that type."""
    found = []
    for name, operation in OPERATIONS.items():
        dtypes = (dtype,) * operation.arity
        with contextlib.suppress(TypeError):
            if operation.working_type(name, dtypes) == dtype:
                found.append(Case(Apply(name, tuple(range(operation.arity))), dtypes))
    return tuple(found)


class Switch(NamedTuple):
    """What `run_case` is compiled for: `operations_in` a type, or else the `conversions_to` it."""

    dtype: DType
    has_operations: bool

    @property
    def cases(self) -> tuple[Case, ...]:
        """All that a job may choose from."""
        return operations_in(self.dtype) if self.has_operations else conversions_to(self.dtype)


@fragment
def _compute_element(
    chosen: Value, target: Value, index: Value, sources: Pointer, picks: Pointer, switch: Switch
) -> Value:
    """Returns whether an integer was divided by zero."""
    divided_by_zero = local(np.dtype(np.bool_), 1)
    for number in cases(chosen, len(switch.cases)):
        case = switch.cases[number]
        leaves = [
            (pointer(sources[operand], dtype) + picks[operand]).load(1)
            for operand, dtype in enumerate(case.dtypes)
        ]
        result = evaluated(case.tree, leaves)
        (pointer(target, result.value.dtype) + index).store(result.value)
        divided_by_zero.store(result.divided_by_zero)
    return divided_by_zero.load()


@pool_kernel(case="i8", count="i8", target=ADDRESS, picks=ADDRESS, sources=("i8", MAX_ARITY))
def run_case(job: JobRecord, thread: Thread, switch: Switch) -> int:
    """Compute `count` elements, by the one of the switch's cases that has the number `case`.

    `picks` is a uint8 table that does the broadcasting. It has a row of `MAX_ARITY` for each
    element of the target, which says which element of each source goes into it.
    """
    sources = pointer(job.sources, np.int64)
    for index in range(job.count):
        picks = pointer(job.picks, np.uint8) + index * MAX_ARITY
        if _compute_element(job.case, job.target, index, sources, picks, switch):
            return DIVIDED_BY_ZERO
    return 0
