"""Conditionals: stages that run on some rows of a batch, and the merging of their results."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.declaring.declare import calling_site
from dalilite._engine.graph.nodes import BRANCH, Branch, DataNode, Node, constant
from dalilite._engine.stages.context import OpContext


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
    return [Branch(choice, number, BRANCH.get()) for number in range(len(cases))]


def _choose(context: OpContext, selector: Batch, *, cases: tuple[int, ...]) -> Batch:
    context.require(
        selector.sizes == 1,
        lambda row: f"expected one value a sample, got shape {selector.shapes[row].tolist()}",
    )
    values = selector.flat()
    numbers = values == 0 if cases[0] is True else np.nan_to_num(values).clip(0, len(cases) - 1)
    return Batch.of(numbers.astype(np.int64))


def merged(branches: Sequence[Branch], values: Sequence[Any], name: str) -> Any:
    """Each row's value from its own branch. Lists, tuples and dicts merge item by item."""
    first, merge = values[0], functools.partial(merged, branches, name=name)
    if all(one is first for one in values):
        return first
    if len({type(one) for one in values}) == 1:
        if isinstance(first, Mapping) and all(one.keys() == first.keys() for one in values):
            return {key: merge([one[key] for one in values]) for key in first}
        if isinstance(first, list | tuple) and all(len(one) == len(first) for one in values):
            return getattr(first, "_make", type(first))(map(merge, zip(*values, strict=True)))
        if isinstance(first, str) and len(set(values)) == 1:
            return first
    site = calling_site("a conditional")
    if not all(
        isinstance(one, DataNode | int | float) or hasattr(one, "__array__") for one in values
    ):
        raise TypeError(f"{site}: every branch must give {name} nodes or numbers, got {values}")
    inputs = tuple(one if isinstance(one, DataNode) else constant(one) for one in values)
    site = site._replace(device="gpu" if any(one.device == "gpu" for one in inputs) else "cpu")
    options = {"choice": branches[0].choice, "name": name}
    return Node(_merge, inputs, options, sides=tuple(branches), site=site).outputs()[0]


def _merge(context: OpContext, *parts: Batch | None, choice: Batch, name: str) -> Batch:
    taken = {number: part for number, part in enumerate(parts) if part is not None}
    first, *others = taken.values()
    if not others:
        return first
    kinds = {(part.dtype.name, part.ndim) for part in taken.values()}
    layouts = {part.layout for part in taken.values()}
    if len(kinds) > 1 or len(layouts - {""}) > 1:
        raise TypeError(
            f"expected one type, number of axes and layout for {name} from every branch, got "
            f"{sorted(kinds)} and {sorted(layouts)}"
        )
    places: Array = choice.flat().argsort(kind="stable").argsort()
    shapes = np.concatenate([part.shapes for part in taken.values()])[places]
    addresses = np.concatenate([part.addresses for part in taken.values()])[places]
    return Batch(shapes, first.dtype, max(layouts), addresses, parts)


def select(selector: DataNode, cases: Mapping[int, Callable[[], Any]]) -> Any:
    """Record each case for the rows that choose it, and merge what they return."""
    if len(cases) == 1:
        return cases[0]()
    branches, values = split(selector, list(cases)), []
    for branch, case in zip(branches, cases.values(), strict=True):
        with inside(branch):
            values.append(case())
    return merged(branches, values, "the result")
