"""`fn.random.uniform`, `normal` and `coin_flip`."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from dalilite.arguments import Option, coordinates, exclusive, output_dtype, ragged, reals
from dalilite.batch import Array, Batch
from dalilite.declare import operator
from dalilite.graph import DataNode, node
from dalilite.jit import Pointer, Value, entry, fragment
from dalilite.jit.convert import convert
from dalilite.jit.machine import pointer
from dalilite.memory import address_of
from dalilite.seeds import unit
from dalilite.stage import Stage
from dalilite.types import FLOAT, INT32, DALIDataType
from dalilite.work import Call, Steps, Table

_RANGE, _CHOICE, _NORMAL, _COIN = range(4)


class _Form(NamedTuple):
    target: np.dtype[Any]


@fragment
def _put(target: Pointer, value: Value) -> None:
    target.store(convert(value, target.dtype))


@entry(key="u8", target="i8", count="i8", law="i8", parameters="i8", choices="i8")
def _generate(job: Any, worker: Any, form: _Form) -> int:
    target, key = pointer(job.target, form.target), job.key
    parameters = pointer(job.parameters, np.float64)
    if job.law == _NORMAL:
        # The Box-Muller transform makes two values from two uniform ones.
        for index in range(0, job.count, 2):
            radius = parameters[1] * math.sqrt(-2 * math.log(1 - unit(key, index)))
            angle = 2 * math.pi * unit(key, index + 1)
            _put(target + index, parameters[0] + radius * math.cos(angle))
            if index + 1 < job.count:
                _put(target + index + 1, parameters[0] + radius * math.sin(angle))
    elif job.law == _RANGE:
        low, high, largest = parameters[0], parameters[1], parameters[2]
        for index in range(job.count):
            _put(target + index, min(low + (high - low) * unit(key, index), largest))
    elif job.law == _CHOICE:
        for index in range(job.count):
            _put(target + index, parameters[int(unit(key, index) * job.choices)])
    else:
        for index in range(job.count):
            _put(target + index, 1.0 if unit(key, index) < parameters[0] else 0.0)
    return 0


class _Law(NamedTuple):
    """Which distribution, a row of float64 parameters for each sample, and how many count."""

    kind: int
    parameters: Array
    choices: Array | int = 0


def _set_up(
    stage: Stage,
    like: Batch | None = None,
    *,
    law: Callable[..., _Law],
    shape: Option,
    dtype: np.dtype[Any],
    **parameters: Option,
) -> Steps[Batch]:
    shapes = coordinates(stage, "shape", shape, dtype=np.int64) if like is None else like.shapes
    stage.require(shapes >= 0, lambda row: f"expected no negative extent, got shape={shapes[row]}")
    output = stage.allocate(shapes, dtype)
    kind, table, choices = law(stage, dtype, **parameters)
    jobs = _generate.jobs(
        len(stage),
        key=stage.random_keys(),
        target=output.addresses,
        count=output.sizes,
        law=kind,
        parameters=address_of(table) + table.strides[0] * np.arange(len(stage)),
        choices=choices,
    )
    call = Call(_generate, jobs, _Form(dtype))
    yield Table(call, cost=output.sizes, nanoseconds=10 * output.sizes.sum())
    return output


def _random(
    like: DataNode | None, shape: Option, dtype: np.dtype[Any], seed: int, **options: Any
) -> DataNode:
    exclusive(**{"an input": like}, shape=shape)
    inputs = [] if like is None else [like]
    shape = [] if shape is None else shape
    return node(_set_up, *inputs, absorbs=(), seed=seed, shape=shape, dtype=dtype, **options)


def _range(stage: Stage, dtype: np.dtype[Any], *, span: Option) -> _Law:
    ends = reals(stage, "range", span, 2, np.float64)
    stage.require(
        np.isfinite(ends) & (ends[:, :1] < ends[:, 1:]),
        lambda row: f"expected a finite [low, high) with low < high, got range={ends[row].tolist()}",
    )
    # Rounding to the output's precision must not reach the open end.
    largest = high = ends[:, 1:]
    if dtype.kind == "f":
        largest = np.nextafter(high.astype(dtype), -np.inf)
    return _Law(_RANGE, np.hstack([ends, largest]))


def _choice(stage: Stage, dtype: np.dtype[Any], *, values: Option) -> _Law:
    table, counts = ragged(stage, values, np.float64)
    stage.require(counts > 0, lambda _: "expected at least one value to choose from")
    return _Law(_CHOICE, table, counts)


def _normal(stage: Stage, dtype: np.dtype[Any], *, mean: Option, stddev: Option) -> _Law:
    means = reals(stage, "mean", mean, 1, np.float64)
    return _Law(_NORMAL, np.hstack([means, reals(stage, "stddev", stddev, 1, np.float64)]))


def _coin(stage: Stage, dtype: np.dtype[Any], *, probability: Option) -> _Law:
    chances = reals(stage, "probability", probability, 1, np.float64)
    stage.require(
        (chances >= 0) & (chances <= 1),
        lambda row: f"expected a number from 0 to 1, got probability={chances[row, 0]}",
    )
    return _Law(_COIN, chances)


@operator(family="random")
def uniform(
    shape_like: DataNode | None = None,
    /,
    *,
    range: Sequence[float] | DataNode | None = None,
    values: Sequence[float] | DataNode | None = None,
    shape: Sequence[int] | DataNode | None = None,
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
        return _random(*common, law=_choice, values=values)
    return _random(*common, law=_range, span=(-1, 1) if range is None else range)


@operator(family="random")
def normal(
    shape_like: DataNode | None = None,
    /,
    *,
    mean: float | DataNode = 0.0,
    stddev: float | DataNode = 1.0,
    shape: Sequence[int] | DataNode | None = None,
    dtype: DALIDataType = FLOAT,
    seed: int = -1,
) -> DataNode:
    """Draw from a normal distribution. The other arguments are those of `uniform`.

    Args:
        mean: Its centre.
        stddev: Its standard deviation.
    """
    target = output_dtype(dtype, np.float32)
    return _random(shape_like, shape, target, seed, law=_normal, mean=mean, stddev=stddev)


@operator(family="random")
def coin_flip(
    shape_like: DataNode | None = None,
    /,
    *,
    probability: float | DataNode = 0.5,
    shape: Sequence[int] | DataNode | None = None,
    dtype: DALIDataType = INT32,
    seed: int = -1,
) -> DataNode:
    """Draw ones and zeros. The other arguments are those of `uniform`.

    Args:
        probability: The chance of a one.
    """
    target = output_dtype(dtype, np.int32)
    return _random(shape_like, shape, target, seed, law=_coin, probability=probability)
