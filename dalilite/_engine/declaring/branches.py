"""Conditionals: stages that run on some rows of a batch, and the merging of their results."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from dalilite._engine.declaring.call_sites import calling_site
from dalilite._engine.graph.nodes import BRANCH, Branch, DataNode, Node, constant_or_text
from dalilite._engine.rows.builder import RowBuilder, by_row
from dalilite._engine.rows.options import number
from dalilite._engine.rows.values import Cells, Slot
from dalilite._jit.batch_helpers import Ints
from dalilite._jit.row_steps import Out, row_step


@contextmanager
def inside(branch: Branch) -> Iterator[None]:
    """Record the operators of the block for the rows of `branch` alone."""
    token = BRANCH.set(branch)
    try:
        yield
    finally:
        BRANCH.reset(token)


def split(selector: DataNode, cases: Sequence[int]) -> list[Branch]:
    """A branch for each of `cases`, which are True and False, or else count from 0."""
    site = calling_site("a conditional")
    choice = Node(_choose, (selector,), {"cases": tuple(cases)}, site=site).outputs()[0]
    return [Branch(choice, case, BRANCH.get()) for case in range(len(cases))]


@row_step
def _number_case(value: float, is_condition: bool, count: int, case: Out[Ints]) -> int:
    if is_condition:
        case[0] = value == 0  # True comes first.
    else:
        case[0] = min(value, count - 1) if value > 0 else 0
    return 0


@by_row
def _choose(row: RowBuilder, selector: Slot, *, cases: tuple[int, ...]) -> Slot:
    case = row.cells()
    value = number(row, "a condition", selector, np.float64)
    row.step(_number_case, value, cases[0] is True, len(cases), case)
    return row.from_cells(case, ())


def merged(
    branches: Sequence[Branch], values: Sequence[Any], name: str, label: str = "a conditional"
) -> Any:
    """Each row's value from its own branch. Lists, tuples and dicts merge item by item."""
    first = values[0]
    merge = functools.partial(merged, branches, name=name, label=label)
    if all(one is first for one in values):
        return first
    if len({type(one) for one in values}) == 1:
        if isinstance(first, Mapping) and all(one.keys() == first.keys() for one in values):
            return {key: merge([one[key] for one in values]) for key in first}
        if isinstance(first, list | tuple) and all(len(one) == len(first) for one in values):
            make = getattr(first, "_make", type(first))  # A named tuple has its own way.
            return make(map(merge, zip(*values, strict=True)))
        if isinstance(first, str) and len(set(values)) == 1:
            return first
    site = calling_site(label)
    # Text can stand beside a node. Two different strings are more likely options, such as layouts.
    has_node = any(isinstance(one, DataNode) for one in values)
    kinds = DataNode | int | float | str if has_node else int | float
    if not all(isinstance(one, kinds) or hasattr(one, "__array__") for one in values):
        raise TypeError(f"{site}: every branch must give {name} nodes or numbers, got {values}")
    inputs = tuple(map(constant_or_text, values))
    site = site._replace(device="gpu" if any(one.device == "gpu" for one in inputs) else "cpu")
    options = {"choice": branches[0].choice, "name": name}
    return Node(_merge, inputs, options, sides=tuple(branches), site=site).outputs()[0]


@by_row
def _merge(row: RowBuilder, *sides: tuple[Cells, Slot], choice: Slot, name: str) -> Slot:
    kinds = {(slot.dtype.name, slot.ndim) for _, slot in sides}
    layouts = {slot.layout for _, slot in sides}
    if len(kinds) > 1 or len(layouts - {""}) > 1:
        raise TypeError(
            f"expected one type, number of axes and layout for {name} from every branch, got "
            f"{sorted(kinds)} and {sorted(layouts)}"
        )
    return row.merged(sides, max(layouts))


def select(selector: DataNode, cases: Mapping[int, Callable[[], Any]]) -> Any:
    """Record each case for the rows that choose it, and merge what they return."""
    if len(cases) == 1:
        return cases[0]()
    branches = split(selector, list(cases))
    values = []
    for branch, case in zip(branches, cases.values(), strict=True):
        with inside(branch):
            values.append(case())
    return merged(branches, values, "the result")
