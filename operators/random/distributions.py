"""`fn.random.uniform`, `normal` and `coin_flip`."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dalilite.arguments import Option, coordinates, exclusive, output_dtype, ragged, reals
from dalilite.batch import Batch
from dalilite.declare import operator
from dalilite.graph import DataNode, node
from dalilite.jit import Pointer, Value, entry, fragment
from dalilite.jit.convert import convert
from dalilite.jit.machine import pointer
from dalilite.memory import row_addresses
from dalilite.seeds import unit
from dalilite.stage import Stage
from dalilite.types import FLOAT, INT32, DALIDataType
from dalilite.work import Call, Steps, Table

_RANGE, _CHOICE, _NORMAL, _COIN = range(4)
_VALID = {
    _RANGE: "a finite range [low, high) with low < high",
    _CHOICE: "at least one of values",
    _COIN: "a probability from 0 to 1",
}


class _Form(NamedTuple):
    target: np.dtype[Any]


@fragment
def _put(target: Pointer, value: Value) -> None:
    target.store(convert(value, target.dtype))


@fragment
def _rounds_up_to(value: Value, limit: Value, dtype: np.dtype[Any]) -> Value:
    stored: Value = convert(convert(value, dtype if dtype.kind == "f" else np.float64), np.float64)
    return stored >= limit


@entry(key="u8", target="i8", count="i8", law="i8", first="f8", second="f8", values="i8")
def _generate(job: Any, worker: Any, form: _Form) -> int:
    # Returns 1 if the law's parameters, `first` and `second`, are not valid.
    target, key, first, second = pointer(job.target, form.target), job.key, job.first, job.second
    if job.law == _NORMAL:
        # The Box-Muller transform makes two values from two uniform ones.
        for index in range(0, job.count, 2):
            radius = second * math.sqrt(-2 * math.log(1 - unit(key, index)))
            angle = 2 * math.pi * unit(key, index + 1)
            _put(target + index, first + radius * math.cos(angle))
            if index + 1 < job.count:
                _put(target + index + 1, first + radius * math.sin(angle))
    elif job.law == _RANGE and -math.inf < first < second < math.inf:
        for index in range(job.count):
            value = first + (second - first) * unit(key, index)
            _put(target + index, first if _rounds_up_to(value, second, form.target) else value)
    elif job.law == _CHOICE and first >= 1:
        for index in range(job.count):
            _put(target + index, pointer(job.values, np.float64)[int(unit(key, index) * first)])
    elif job.law == _COIN and 0 <= first <= 1:
        for index in range(job.count):
            _put(target + index, 1.0 if unit(key, index) < first else 0.0)
    else:
        return 1
    return 0


def _set_up(
    stage: Stage,
    like: Batch | None = None,
    *,
    law: int,
    shape: Option,
    dtype: np.dtype[Any],
    **parameters: Option,
) -> Steps[Batch]:
    shapes = coordinates(stage, "shape", shape, dtype=np.int64) if like is None else like.shapes
    output = stage.allocate(shapes, dtype)
    jobs = _generate.jobs(
        len(stage), key=stage.random_keys(), target=output.addresses, count=output.sizes, law=law
    )
    if law == _CHOICE:
        given, jobs["first"] = ragged(stage, parameters["values"], np.float64)
        jobs["values"] = row_addresses(given)
    elif law == _NORMAL:
        given = reals(stage, "mean", parameters["mean"], 1, np.float64)
        deviations = reals(stage, "stddev", parameters["stddev"], 1, np.float64)
        jobs["first"], jobs["second"] = given[:, 0], deviations[:, 0]
    else:
        ((name, value),) = parameters.items()
        given = reals(stage, name, value, 2 if law == _RANGE else 1, np.float64)
        jobs["first"], jobs["second"] = given[:, 0], given[:, -1]
    call = Call(_generate, jobs, _Form(dtype))
    table = Table(call, cost=output.sizes, nanoseconds=10 * output.total)
    yield table
    stage.require(
        table.status == 0, lambda row: f"expected {_VALID[law]}, got {given[row].tolist()}"
    )
    return output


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
        return _random(*common, law=_CHOICE, values=values)
    return _random(*common, law=_RANGE, range=(-1, 1) if range is None else range)


@operator(family="fn.random")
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
    return _random(shape_like, shape, target, seed, law=_NORMAL, mean=mean, stddev=stddev)


@operator(family="fn.random")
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
    return _random(shape_like, shape, target, seed, law=_COIN, probability=probability)
