"""Expression trees, and the vector code that evaluates one."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from dalilite._jit import Value
from dalilite._jit.convert import convert, nearest_half
from dalilite._jit.values import constant
from dalilite._jit.vector import any_set, where

from .operations import OPERATIONS, DType

Tree = Any
"""An `Apply`, a `Cast`, or a leaf: a `Slot` while it is planned, and its number in a kernel."""


class Apply(NamedTuple):
    """One of `OPERATIONS`, by its name."""

    name: str
    branches: tuple[Tree, ...]


class Cast(NamedTuple):
    """A conversion of a single branch: as `fn.cast` does it if it `saturates`, else as NumPy does.

    Without saturation, a float must not become an integer.
    """

    dtype: DType
    branches: tuple[Tree]
    saturates: bool = True


def leaves_of(tree: Tree) -> Iterator[Tree]:
    """The leaves from left to right, with repetitions."""
    if isinstance(tree, Apply | Cast):
        for branch in tree.branches:
            yield from leaves_of(branch)
    else:
        yield tree


def depth_of(tree: Tree) -> int:
    """The most operations between the root and a leaf."""
    return 1 + max(map(depth_of, tree.branches)) if isinstance(tree, Apply | Cast) else 0


def with_leaves(tree: Tree, replace: Callable[[Tree], Tree]) -> Tree:
    """The same operations, on other leaves."""
    if not isinstance(tree, Apply | Cast):
        return replace(tree)
    branches: Any = tuple(with_leaves(branch, replace) for branch in tree.branches)
    return tree._replace(branches=branches)


def types_in(tree: Tree, leaf_types: Sequence[DType]) -> list[DType]:
    """The type of each leaf and of each intermediate result, with the root's last."""
    if not isinstance(tree, Apply | Cast):
        return [leaf_types[tree]]
    below = [types_in(branch, leaf_types) for branch in tree.branches]
    if isinstance(tree, Cast):
        own = tree.dtype
    else:
        own = OPERATIONS[tree.name].result_type(tree.name, [types[-1] for types in below])
    return [*(dtype for types in below for dtype in types), own]


class Evaluated(NamedTuple):
    """A tree's value, and a scalar that says whether any lane divided an integer by zero."""

    value: Value
    divided_by_zero: Value


def evaluated(tree: Tree, leaves: Sequence[Value]) -> Evaluated:
    """For fragments: emit a tree, on vectors of one length."""
    divided_by_zero = constant(0, np.bool_)

    def emit(tree: Tree) -> Value:
        nonlocal divided_by_zero
        if not isinstance(tree, Apply | Cast):
            return leaves[tree]
        operands = [emit(branch) for branch in tree.branches]
        if isinstance(tree, Cast):
            return (convert if tree.saturates else _as_in_numpy)(operands[0], tree.dtype)
        operation = OPERATIONS[tree.name]
        result = operation.apply(tree.name, operands)
        if operation.divides and result.dtype.kind != "f":
            divided_by_zero = divided_by_zero | any_set(operands[-1].equals(0))
        return result

    value = emit(tree)
    return Evaluated(value, divided_by_zero)


def _as_in_numpy(value: Value, dtype: DType) -> Value:
    """Integers wrap around, and floats round to the nearest, with ties to even."""
    if dtype != np.float16:
        return value.astype(dtype)
    # Rounding to float32 on the way could make a false tie. So that step rounds to odd instead:
    # toward zero, with the last bit set if anything was lost.
    exact = value.astype(np.float64)
    nearest = exact.astype(np.float32)
    widened = nearest.astype(np.float64)
    went_outward = where(exact < 0, widened < exact, widened > exact)
    truncated = nearest.view(np.uint32) - went_outward.astype(np.uint32)
    odd = truncated | widened.differs(exact).astype(np.uint32)
    return nearest_half(odd.view(np.float32))
