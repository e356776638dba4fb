"""`fn.random`."""

from typing import Any

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.batches.enums import FLOAT, FLOAT64, INT32, DALIDataType
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.graph.option_types import Number, Numbers, Wholes
from dalilite._engine.pool.work import SetUp
from dalilite._engine.stages.arguments import (
    Option,
    coordinates,
    exclusive,
    lacks_length,
    output_dtype,
    ragged,
    reals,
    untyped,
)
from dalilite._engine.stages.context import OpContext

from ..tensor.frames import items
from .laws import BETA, CHOICE, COIN, NORMAL, RANGE, drawn


def parameters(context: OpContext, **options: Option) -> Array:
    """A float64 column for each option."""
    return np.hstack([reals(context, name, one, 1, np.float64) for name, one in options.items()])


def _set_up(
    context: OpContext,
    like: Batch | None = None,
    *,
    law: int,
    shape: Option,
    dtype: np.dtype[Any],
    **options: Option,
) -> SetUp[Batch]:
    if lacks_length(context, shape):
        return untyped()
    shapes = coordinates(context, "shape", shape, dtype=np.int64) if like is None else like.shapes
    output = context.allocate(shapes, dtype)
    if law == CHOICE:
        values, counts = ragged(context, options["values"], np.float64)
        return (yield from drawn(context, law, output, counts[:, None], Batch.of(values)))
    if law == RANGE:
        return (
            yield from drawn(
                context, law, output, reals(context, "range", options["range"], 2, float)
            )
        )
    return (yield from drawn(context, law, output, parameters(context, **options)))


def _random(
    like: DataNode | None, shape: Option, dtype: np.dtype[Any], seed: int, **options: Any
) -> DataNode:
    exclusive(**{"an input": like}, shape=shape)
    inputs = [] if like is None else [like]
    shape = () if shape is None else shape
    return node(_set_up, *inputs, absorbs=(), seed=seed, shape=shape, dtype=dtype, **options)


@operator(family="fn.random")
def uniform(
    shape_like: DataNode | None = None,
    /,
    *,
    range: Numbers | None = None,
    values: Numbers | None = None,
    shape: Wholes | None = None,
    dtype: DALIDataType = FLOAT,
    seed: int = -1,
) -> DataNode:
    """Draw uniformly from a range, or from a list of values.

    Args:
        shape_like: Gives each sample's shape.
        range: ``[low, high)``; by default ``[-1, 1)``.
        values: The values to choose from, in place of a range.
        shape: Each sample's shape; a scalar without this or `shape_like`.
        dtype: The output's type. Integers are rounded, so they can reach `high`, and both ends
            come half as often as the rest.
        seed: Operators with one seed draw alike. -1 derives it from the pipeline's.
    """
    exclusive(range=range, values=values)
    common = shape_like, shape, output_dtype(dtype, np.float32), seed
    if values is not None:
        return _random(*common, law=CHOICE, values=values)
    return _random(*common, law=RANGE, range=(-1, 1) if range is None else range)


@operator(family="fn.random")
def normal(
    shape_like: DataNode | None = None,
    /,
    *,
    mean: Number = 0.0,
    stddev: Number = 1.0,
    shape: Wholes | None = None,
    dtype: DALIDataType = FLOAT,
    seed: int = -1,
) -> DataNode:
    """Draw from a normal distribution. The other arguments are those of `uniform`.

    Args:
        mean: Its centre.
        stddev: Its standard deviation.
    """
    target = output_dtype(dtype, np.float32)
    return _random(shape_like, shape, target, seed, law=NORMAL, mean=mean, stddev=stddev)


@operator(family="fn.random")
def coin_flip(
    shape_like: DataNode | None = None,
    /,
    *,
    probability: Number = 0.5,
    shape: Wholes | None = None,
    dtype: DALIDataType = INT32,
    seed: int = -1,
) -> DataNode:
    """Draw ones and zeros. The other arguments are those of `uniform`.

    Args:
        probability: The chance of a one.
    """
    target = output_dtype(dtype, np.int32)
    return _random(shape_like, shape, target, seed, law=COIN, probability=probability)


@operator(family="fn.random")
def beta(
    shape_like: DataNode | None = None,
    /,
    *,
    alpha: Number = 1.0,
    beta: Number = 1.0,
    shape: Wholes | None = None,
    dtype: DALIDataType = FLOAT,
    seed: int = -1,
) -> DataNode:
    """Draw from 0 to 1 with a density that follows ``x**(alpha - 1) * (1 - x)**(beta - 1)``.

    The other arguments are those of `uniform`.
    """
    if dtype not in (FLOAT, FLOAT64):
        raise TypeError(f"expected FLOAT or FLOAT64, got dtype={dtype.name}")
    return _random(
        shape_like, shape, output_dtype(dtype, "f4"), seed, law=BETA, alpha=alpha, beta=beta
    )


@operator(family="fn.random")
def choice(
    options: DataNode,
    shape_like: DataNode | None = None,
    /,
    *,
    p: Numbers | None = None,
    shape: Wholes | None = None,
    seed: int = -1,
) -> DataNode:
    """Draw items of an array, with repetition. The other arguments are those of `uniform`.

    Args:
        options: The items along its first axis. A whole number stands for all from 0 below it.
        p: The chance of each item; by default, all alike.
    """
    units = _random(shape_like, shape, np.dtype(np.float64), seed, law=RANGE, range=(0, 1))
    return node(_choose, options, units, chances=p)


def _choose(context: OpContext, options: Batch, units: Batch, *, chances: Option) -> Batch:
    if not options.ndim and options.dtype.kind not in "iu":
        raise TypeError(f"expected an array, or a whole number, got a scalar of {options.dtype}")
    counts = options.shapes[:, 0] if options.ndim else options.flat().astype(np.int64)
    context.require(counts > 0, lambda _: "expected at least one item to choose from")
    rows = np.arange(len(context)).repeat(units.sizes)
    if chances is None:
        numbers = (units.flat() * counts[rows]).astype(np.int64)
    else:
        shares, lengths = ragged(context, chances, np.float64)
        sums = shares.cumsum(axis=1)
        context.require(
            (lengths == counts) & (shares >= 0).all(axis=1) & (abs(shares.sum(axis=1) - 1) < 1e-3),
            lambda row: f"expected {counts[row]} chances that add up to 1, got p={shares[row]}",
        )
        # Each row's sums lie above all of the row before, so one search serves them all.
        ladder = (sums / sums[:, -1:] + 2 * np.arange(len(context))[:, None]).ravel()
        numbers = ladder.searchsorted(units.flat() + 2 * rows, "right") - rows * shares.shape[1]
        numbers = np.minimum(numbers, counts[rows] - 1)
    if not options.ndim:
        return Batch.cut_from(numbers.astype(options.dtype), units.shapes)
    shapes = np.hstack([units.shapes, options.shapes[:, 1:]])
    return Batch.cut_from(items(options, rows, numbers).flat(), shapes)
