"""Sums of planned batches that have their own way to add, such as a residual block's branches."""

from abc import abstractmethod
from typing import Self

import numpy as np

from dalilite._engine.batches.batch import Batch
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.pool.work import SetUp
from dalilite._engine.rows.bridge import run_by_row
from dalilite._engine.rows.builder import RowBuilder
from dalilite._engine.rows.values import Slot
from dalilite._engine.stages.context import OpContext
from dalilite._engine.stages.deferred import Deferred

from .elementwise import Planned, apply


class Summand(Deferred):
    """A planned batch that has a better way than an `Expression` to add another of its kind.

    A stage that gives one must also absorb its kind: that is how a sum finds it in the graph.
    """

    @abstractmethod
    def plus(self, other: Self) -> SetUp[Deferred]:
        """The sum with a batch of the same shapes, type and layout."""


def may_be_summand(term: DataNode) -> bool:
    """Whether a node is the output of a stage that deals in `Summand`s."""
    return any(issubclass(kind, Summand) for kind in term.node.absorbs)


def record_sum(left: DataNode, right: DataNode) -> DataNode:
    """Record ``left + right`` as a plain stage, since a row program takes no planned batch."""
    return node(_add, left, right, absorbs=(Summand,))


def _add(context: OpContext, *terms: Batch | Summand) -> SetUp[Batch | Deferred]:
    left, right = terms
    if isinstance(left, Summand) and isinstance(right, Summand):
        are_alike = (left.dtype, left.layout) == (right.dtype, right.layout)
        if are_alike and np.array_equal(left.shapes, right.shapes):
            return (yield from left.plus(right))
    batches = []
    for term in terms:
        batches.append((yield from term.compute()) if isinstance(term, Summand) else term)
    (total,) = yield from run_by_row(context, _add_by_row, *batches)
    return total


def _add_by_row(row: RowBuilder, left: Slot, right: Slot) -> Planned:
    return apply(row, "add", left, right)
