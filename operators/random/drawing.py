"""Filling a sample with random numbers, in a row program. The stage must have a seed."""

from collections.abc import Mapping

import numpy as np

from dalilite._engine.rows.builder import RowBuilder
from dalilite._engine.rows.emitter import Failure
from dalilite._engine.rows.extents import is_tiny
from dalilite._engine.rows.options import number, numbers
from dalilite._engine.rows.values import Cells, Slot
from dalilite._engine.stages.arguments import Option
from dalilite._jit import PoolKernel

from ..expressions.elementwise import cast_slot
from . import kernels
from .kernels import Drawing


def as_doubles(row: RowBuilder, values: Option) -> Slot:
    """An option that is a list of any length, as a float64 sample."""
    if isinstance(values, Slot):
        return cast_slot(row, values, np.float64)
    return row.fixed(np.array(values, np.float64))


def _draw(
    row: RowBuilder,
    kernel: PoolKernel,
    output: Slot,
    parameters: Mapping[str, Cells],
    *,
    domain: str = "",
    reads: Mapping[str, Slot] | None = None,
    nanoseconds: float = 0.6,
) -> Slot:
    """Run one of `kernels`, with `parameters` as its own fields. `domain` says which are valid."""

    def complaint(at: Failure) -> str:
        return f"expected {domain}, got {[at(cell) for cell in parameters.values()]}"

    reads = reads or {}
    row.run(
        row.job(kernel, key=row.key(), stop=row.size(output), **parameters),
        Drawing(output.dtype, has_source="source" in reads),
        reads=reads,
        writes={"target": output},
        nanoseconds=nanoseconds,
        is_cheap=is_tiny(output),
        grain=0 if output.storage.inline else kernels.GRAIN,
        fails=complaint,
    )
    return output


def _doubles(row: RowBuilder, **options: Option) -> dict[str, Cells]:
    """Some options that are single numbers, each as a float64 cell."""
    return {name: number(row, name, value, np.float64) for name, value in options.items()}


def draw_uniform(row: RowBuilder, output: Slot, *, bounds: Option) -> Slot:
    """Fill `output` from ``[low, high)``. For ``(0, 1)``, element i is ``seeds.unit(key, i)``."""
    pair = numbers(row, "range", bounds, 2, np.float64)
    domain = "a finite range [low, high) with low < high"
    return _draw(row, kernels.uniform, output, {"low": pair[0], "high": pair[1]}, domain=domain)


def draw_one_of(row: RowBuilder, output: Slot, *, values: Option) -> Slot:
    """Fill `output` from a list of values."""
    listed = as_doubles(row, values)
    return _draw(
        row,
        kernels.one_of,
        output,
        {"value_count": row.size(listed)},
        domain="at least one of values",
        reads={"values": listed},
    )


def draw_bernoulli(row: RowBuilder, output: Slot, *, probability: Option) -> Slot:
    """Fill `output` with ones and zeros."""
    parameters = _doubles(row, probability=probability)
    return _draw(row, kernels.bernoulli, output, parameters, domain="a probability from 0 to 1")


def draw_normal(row: RowBuilder, output: Slot, *, mean: Option, stddev: Option) -> Slot:
    """Fill `output` from a normal distribution."""
    return _draw(row, kernels.normal, output, _doubles(row, mean=mean, stddev=stddev))


def draw_beta(row: RowBuilder, output: Slot, *, alpha: Option, beta: Option) -> Slot:
    """Fill `output` from a beta distribution."""
    parameters = _doubles(row, alpha=alpha, beta=beta)
    domain = "a positive and finite alpha and beta"
    return _draw(row, kernels.beta, output, parameters, domain=domain, nanoseconds=100)


def with_normal_noise(row: RowBuilder, data: Slot, *, mean: Option, stddev: Option) -> Slot:
    """A sample with normal noise added."""
    parameters = _doubles(row, mean=mean, stddev=stddev)
    return _draw(row, kernels.normal, row.like(data), parameters, reads={"source": data})


def with_shot_noise(row: RowBuilder, data: Slot, *, factor: Option) -> Slot:
    """A sample with Poisson noise."""
    parameters = _doubles(row, factor=factor)
    reads = {"source": data}
    return _draw(row, kernels.shot, row.like(data), parameters, reads=reads, nanoseconds=30)
