"""`fn.random`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dalilite._engine.batches.enums import FLOAT, FLOAT64, INT32, DALIDataType
from dalilite._engine.declaring.declare import operator
from dalilite._engine.graph.nodes import DataNode, node
from dalilite._engine.graph.option_types import Number, Numbers, Wholes
from dalilite._engine.rows.builder import RowBuilder, by_row
from dalilite._engine.rows.extents import new_sample, shape_option
from dalilite._engine.rows.values import Slot
from dalilite._engine.stages.arguments import Option, exclusive, or_default, output_dtype

from .choosing import choose
from .drawing import draw_bernoulli, draw_beta, draw_normal, draw_one_of, draw_uniform


@by_row
def _set_up(
    row: RowBuilder,
    like: Slot | None = None,
    *,
    draw: Callable[..., Slot],
    shape: Option,
    dtype: np.dtype[Any],
    **parameters: Option,
) -> Slot:
    if like is None:
        output = new_sample(row, dtype, shape_option(row, "shape", shape))
    else:
        output = row.like(like, dtype, layout="")
    return draw(row, output, **parameters)


def _random(
    like: DataNode | None, shape: Option, dtype: np.dtype[Any], seed: int, **options: Any
) -> DataNode:
    exclusive(**{"an input": like}, shape=shape)
    inputs = [] if like is None else [like]
    shape = () if shape is None else shape
    return node(_set_up, *inputs, seed=seed, shape=shape, dtype=dtype, **options)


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
    range = or_default(range, None)
    exclusive(range=range, values=values)
    common = shape_like, shape, output_dtype(dtype, np.float32), seed
    if values is not None:
        return _random(*common, draw=draw_one_of, values=values)
    return _random(*common, draw=draw_uniform, bounds=(-1, 1) if range is None else range)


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
    return _random(shape_like, shape, target, seed, draw=draw_normal, mean=mean, stddev=stddev)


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
    return _random(shape_like, shape, target, seed, draw=draw_bernoulli, probability=probability)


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
        shape_like, shape, output_dtype(dtype, "f4"), seed, draw=draw_beta, alpha=alpha, beta=beta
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
    uniforms = _random(
        shape_like, shape, np.dtype(np.float64), seed, draw=draw_uniform, bounds=(0, 1)
    )
    return node(choose, options, uniforms, chances=p)
