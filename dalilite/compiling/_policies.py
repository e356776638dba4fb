"""What the automatic augmentations share: each sample draws entries of a table of operations."""

import functools
from collections.abc import Callable, Sequence

from dalilite._engine.graph.nodes import DataNode

from ._numbers import picked, uniform, whole
from ._picture import Picture, one_of

Operation = Callable[[Picture, DataNode], Picture]
"""Changes a picture by a float64 amount. Equal operations share one branch of the graph."""


def unchanged(picture: Picture, amount: DataNode) -> Picture:
    """The operation that does nothing."""
    return picture


def operated_on(
    picture: Picture,
    entry: DataNode,
    operations: Sequence[Operation],
    amount: DataNode,
    chance: DataNode,
) -> Picture:
    """After the operation whose index is `entry`, if that happens by its `chance`."""
    branches = list(dict.fromkeys([unchanged, *operations]))
    # Branch 0 is `unchanged`, which a sample takes when its draw misses the chance.
    branch = picked([branches.index(one) for one in operations], entry) * (uniform(0, 1) < chance)

    def change(operation: Operation, picture: Picture) -> Picture:
        return operation(picture, amount)

    return one_of(whole(branch), [functools.partial(change, one) for one in branches], picture)
