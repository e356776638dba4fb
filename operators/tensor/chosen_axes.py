"""Options that hold one value for each of some chosen axes."""

from collections.abc import Sequence

import numpy as np

from dalilite._engine.rows.builder import RowBuilder
from dalilite._engine.rows.emitter import Failure
from dalilite._engine.rows.options import listed, numbers
from dalilite._engine.rows.values import Cells, SampleSpec, Slot
from dalilite._engine.stages.arguments import (
    MAX_COORDINATE,
    Option,
    coordinate_complaint,
    count_complaint,
    find_axes,
)
from dalilite._jit.batch_helpers import Ints
from dalilite._jit.row_steps import Doubles, Out, row_step

_OUT_OF_RANGE, _REPEATED, _WRONG_COUNT, _NO_COORDINATE = range(1, 5)


@row_step
def _list_axes(given: Ints, table: Out[Ints], count: Out[Ints]) -> int:
    ndim = len(table)
    count[0] = len(given) if len(given) else ndim
    if count[0] > ndim:
        return _REPEATED
    for index in range(count[0]):
        axis = given[index] if len(given) else index
        if not -ndim <= axis < ndim:
            return _OUT_OF_RANGE
        table[index] = axis % ndim
        for earlier in range(index):
            if table[earlier] == table[index]:
                return _REPEATED
    return 0


@row_step
def _spread(
    given: Doubles, count: int, is_whole: bool, values: Out[Doubles], found: Out[Ints]
) -> int:
    """An empty list leaves `values` as they are."""
    found[0] = len(given)
    if not len(given):
        return 0
    if len(given) not in (1, count):
        return _WRONG_COUNT
    for index in range(count):
        value = values[index] = given[min(index, len(given) - 1)]
        if not abs(value) <= MAX_COORDINATE or (is_whole and value != int(value)):
            return _NO_COORDINATE
    return 0


class ChosenAxes:
    """The axes named by `axes`, which may vary by sample, or by `axis_names`, or else `default`.

    An empty list, or no names, stands for all axes.

    Attributes:
        table: The axes, as int64 cells. Where samples may have different numbers of them, -1 fills
            the rest.
        possible: Every axis that any sample may choose.
    """

    def __init__(
        self,
        row: RowBuilder,
        data: SampleSpec,
        axes: Option,
        names: str | None,
        default: Sequence[int],
    ) -> None:
        self._row = row
        self._count: Cells | None = None
        if isinstance(axes, Slot) and axes.dtype.kind not in "iu":
            raise TypeError(f"expected integer axes, got {axes.dtype}")
        if isinstance(axes, Slot) and axes.known is not None:
            axes = axes.known.ravel().tolist()
        if not isinstance(axes, Slot):
            if axes is None and names is None:
                axes = default
            self.possible = find_axes(data, axes, names) or list(range(data.ndim))
            self.table = row.constant(self.possible)
            return

        def complaint(at: Failure) -> str:
            return f"expected axes of a sample with {data.ndim}, and each axis once"

        self.possible = list(range(data.ndim))
        self.table = row.variable([-1] * data.ndim, np.int64)
        self._count = row.cells()
        given = listed(row, "axes", axes, np.int64)
        row.step(_list_axes, given, self.table, self._count, fails=complaint)

    def read(self, name: str, value: Option, *, if_empty: float, is_whole: bool = False) -> Cells:
        """An option's size or position for each entry of `table`, as float64."""
        if not isinstance(value, Slot) and not np.size(value):
            return self._row.constant([if_empty] * len(self.table), np.float64)
        row = self._row
        count = self._count
        kind = np.int64 if is_whole else np.float64
        if count is None and not isinstance(value, Slot):
            known = numbers(row, name, value, len(self.table), kind, bounded=True).known
            return row.constant(known, np.float64)  # type: ignore[arg-type]
        count = count or row.constant(len(self.table))
        values = row.variable([if_empty] * len(self.table), np.float64)
        found = row.cells()

        def complaint(at: Failure) -> str:
            if at.status == _WRONG_COUNT:
                return count_complaint(name, at(found), at(count), repeats=True)
            return coordinate_complaint(name, np.array(at(values)), kind)

        given = listed(row, name, value, np.float64)
        row.step(_spread, given, count, is_whole, values, found, fails=complaint)
        return values
