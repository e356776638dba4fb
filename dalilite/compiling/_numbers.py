"""Arithmetic on a sample's parameters, and random draws, with Python's precision and rounding."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dalilite import fn, math, types
from dalilite._engine.graph.nodes import DataNode, constant
from dalilite._engine.stages.errors import CallSite

Number = float | DataNode
Pair = Sequence[int] | DataNode
"""Two whole numbers: for the height, and then for the width."""

_WITHOUT_FRACTIONS = 1.5 * 2**52
"""Float64 numbers of about this size have no bits after the point.

So adding it to a smaller number, of either sign, rounds that to a whole one, with ties to even.
"""


def real(value: Any) -> DataNode:
    """Numbers or a node as float64. In a graph, a bare Python float would count as float32."""
    if isinstance(value, DataNode):
        return fn.cast(value, dtype=types.FLOAT64)
    return constant(np.asarray(value, np.float64), site=CallSite("a constant"))


def whole(value: Any) -> DataNode:
    """Whole numbers, or a node of them, as int64."""
    if isinstance(value, DataNode):
        return fn.cast(value, dtype=types.INT64)
    return constant(np.asarray(value, np.int64), site=CallSite("a constant"))


def rounded(value: DataNode) -> DataNode:
    """Float64 values as int64, with halves going to the even side, as by Python's `round`."""
    return whole(value + real(_WITHOUT_FRACTIONS)) - whole(_WITHOUT_FRACTIONS)


def where(condition: DataNode, chosen: Any, otherwise: Any) -> DataNode:
    """Choose between finite numbers, element by element."""
    return condition * chosen + (condition == 0) * otherwise


def uniform(low: float, high: float, *shape: int) -> DataNode:
    """Float64 draws. The bounds may be equal, or in either order."""
    units = fn.random.uniform(range=[0, 1], shape=shape or None, dtype=types.FLOAT64)
    return units if (low, high) == (0, 1) else real(low) + units * real(high - low)


def log_uniform(low: float, high: float, *shape: int) -> DataNode:
    """Float64 draws whose logarithms are uniform."""
    return math.exp(uniform(np.log(low), np.log(high), *shape))


def below(counts: Any, *shape: int) -> DataNode:
    """Int64 draws from 0 up to, but not including, each of `counts`."""
    return whole(math.floor(uniform(0, 1, *shape) * counts))


def coin(probability: float) -> DataNode:
    """Whether something with this probability happens."""
    return fn.random.coin_flip(probability=min(max(probability, 0), 1), dtype=types.BOOL)


def weighted(weights: Sequence[float]) -> DataNode:
    """The index of one weight, drawn with its share of their sum."""
    return fn.random.choice(len(weights), p=np.divide(weights, np.sum(weights)))


def permutation(count: int) -> list[DataNode]:
    """The numbers below `count` in a random order, by way of its Lehmer code."""
    # Each digit picks among the numbers that are still unused. Going backwards, every later number
    # steps over the one that was picked before it.
    digits = [below(count - place) for place in range(count)]
    for place in reversed(range(count)):
        for later in range(place + 1, count):
            digits[later] = digits[later] + (digits[later] >= digits[place])
    return digits


def single(value: Any) -> DataNode:
    """Numbers or a node as float32."""
    return fn.cast(real(value), dtype=types.FLOAT)


def truncated(value: DataNode) -> DataNode:
    """Floats without their fractions, as by Python's `int`."""
    return math.floor(math.max(value, 0)) + math.ceil(math.min(value, 0))


def picked(values: Sequence[float], index: DataNode) -> DataNode:
    """``values[index]``, as float64."""
    return real(values[0]) if len(set(values)) == 1 else real(values)[index]


def distinct(weights: Sequence[float], count: int) -> list[DataNode]:
    """As `weighted`, `count` times without replacement."""
    remaining, total = real(weights), real(np.sum(weights))
    drawn = []
    for _ in range(count):
        drawn.append(index := fn.random.choice(len(weights), p=remaining / total))
        total = total - remaining[index]
        remaining = remaining * (whole(np.arange(len(weights))) != index)
    return drawn


def dirichlet(alpha: float, count: int) -> list[DataNode]:
    """Float32 shares that add up to 1, from the symmetric Dirichlet distribution."""
    # Stick-breaking: each share is a beta-distributed part of what is left.
    shares, rest = [], single(1)
    for later in range(count - 1, 0, -1):
        shares.append(rest * fn.random.beta(alpha=alpha, beta=alpha * later))
        rest = rest - shares[-1]
    return [*shares, rest]
