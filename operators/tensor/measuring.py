"""Reducing a sample over some of its axes, in a row program."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from dalilite._engine.batches.batch import MAX_AXES
from dalilite._engine.rows.builder import RowBuilder
from dalilite._engine.rows.emitter import Failure
from dalilite._engine.rows.extents import (
    Extent,
    are_same,
    is_tiny,
    new_sample,
    packed,
    product,
    shape_of,
)
from dalilite._engine.rows.values import SampleSpec, Slot
from dalilite._engine.stages.arguments import Option
from dalilite._jit.batch_helpers import Ints
from dalilite._jit.row_steps import row_step

from ..expressions.elementwise import cast_slot
from .kernels.reduction import Reduction, reduce_sample


class Grouping:
    """A sample's shape, with neighbouring axes merged where both are reduced or both are kept.

    Attributes:
        reduced: The sample's own reduced axes.
        shape: The merged extents. Counted from the end, they are kept and reduced by turns, the
            last one kept. There are at least two, of extent 1 if need be.
        kept_shape: The sample's own shape, with extent 1 on the reduced axes.
        count: The number of values that go into each result.
    """

    def __init__(self, row: RowBuilder, sample: SampleSpec, reduced: Collection[int]) -> None:
        self.reduced = reduced
        shape = shape_of(sample)
        groups: list[list[Extent]] = [[]]  # From the last axis backwards.
        for axis in reversed(range(sample.ndim)):
            is_reduced_group = len(groups) % 2 == 0
            if (axis in reduced) != is_reduced_group:
                groups.append([])
            groups[-1].append(shape[axis])
        if len(groups) > MAX_AXES:
            raise ValueError("expected fewer alternations of reduced and kept axes")
        if len(groups) == 1:
            groups.append([])
        self.shape = [product(row, group) for group in reversed(groups)]
        self.kept_shape = [1 if axis in reduced else extent for axis, extent in enumerate(shape)]
        self.count = product(row, self.shape[-2::-2])

    def result_strides(self, row: RowBuilder) -> list[Extent]:
        """For each axis of `shape`, its stride among the results, which is 0 if it is reduced."""
        ndim = len(self.shape)
        return [
            product(row, self.shape[axis + 2 :: 2]) if (ndim - axis) % 2 else 0
            for axis in range(ndim)
        ]


class Measured(NamedTuple):
    """Samples of a grouping's `kept_shape`. `kernels.reduction` says what each kind has in them."""

    pivots: Slot
    first: Slot
    second: Slot

    def as_moments(self) -> dict[str, Slot]:
        """By the names of the fields through which `kernels.statistics` reads them."""
        return {"pivots": self.pivots, "sums": self.first, "squares": self.second}


def measure(row: RowBuilder, data: Slot, grouping: Grouping, kind: int) -> Measured:
    """Reduce a sample. If its first axis is kept, threads can share the work along it."""
    variant = Reduction(data.dtype, kind)
    pivots = new_sample(row, variant.working, grouping.kept_shape)
    measured = Measured(pivots, row.like(pivots), row.like(pivots))
    starts_kept = len(grouping.shape) % 2 == 1
    items, *item_shape = grouping.shape if starts_kept else [1, *grouping.shape]
    row.run(
        row.job(reduce_sample, stop=items, ndim=len(item_shape), shape=packed(row, item_shape)),
        variant,
        reads={"source": data},
        writes=dict(zip(("pivots", "firsts", "seconds"), measured, strict=True)),
        nanoseconds=0.1,
        per=row.size(data),
        is_cheap=is_tiny(data) and is_tiny(pivots),
        grain=int(starts_kept),
    )
    return measured


@row_step
def _check_statistic(given: Ints, kept_shape: Ints) -> int:
    size = 1
    for axis in range(len(given)):
        size *= given[axis]
    if size == 1:
        return 0
    # Walk along both shapes. If they differ in length, pass over their extents of 1.
    skips_ones = len(given) != len(kept_shape)
    own = 0
    kept = 0
    while own < len(given) or kept < len(kept_shape):
        if skips_ones and own < len(given) and given[own] == 1:
            own += 1
        elif skips_ones and kept < len(kept_shape) and kept_shape[kept] == 1:
            kept += 1
        elif own < len(given) and kept < len(kept_shape) and given[own] == kept_shape[kept]:
            own += 1
            kept += 1
        else:
            return 1
    return 0


def given_statistic(row: RowBuilder, name: str, value: Option, grouping: Grouping) -> Slot:
    """A statistic from the user, as float64: a single number, or else one for each result.

    The latter has the grouping's `kept_shape`, with or without its axes of extent 1.
    """
    if not isinstance(value, Slot):
        return row.fixed(np.float64(value))
    without_ones = [extent for extent in grouping.kept_shape if extent != 1]
    surely_fits = any(are_same(shape_of(value), one) for one in (grouping.kept_shape, without_ones))
    if value.fixed_size != 1 and not surely_fits:
        kept_shape = packed(row, grouping.kept_shape)

        def complaint(at: Failure) -> str:
            return (
                f"expected a single {name}, or one of shape {tuple(at(kept_shape))}, "
                f"got shape {tuple(at(value.shape))}"
            )

        row.step(_check_statistic, value.shape, kept_shape, fails=complaint)
    return cast_slot(row, value, np.float64)
