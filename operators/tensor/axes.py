"""Options that hold one value for each of some chosen axes."""

from collections.abc import Sequence

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch, BatchSpec
from dalilite._engine.stages.arguments import Option, coordinates, find_axes, reals
from dalilite._engine.stages.context import OpContext


class ChosenAxes:
    """The axes named by `axes`, which may vary by sample, or by `axis_names`, or else `default`.

    Attributes:
        table: Each sample's axes. Where samples have different numbers of them, -1 fills the rest.
    """

    def __init__(
        self,
        context: OpContext,
        data: BatchSpec,
        axes: Option,
        names: str | None,
        default: Sequence[int],
    ) -> None:
        def resolve(numbers: Sequence[int] | None) -> tuple[int, ...]:
            found = find_axes(data, numbers or None, names) or find_axes(data, default, None)
            return tuple(found or ())

        self._context = context
        self._groups: dict[tuple[int, ...], list[int]] = {}
        if not isinstance(axes, Batch):
            self.table = reals(context, "axes", resolve(axes), dtype=np.int64)
            return
        if axes.dtype.kind not in "iu":
            raise TypeError(f"expected integer axes, got {axes.dtype}")
        self.table = np.full((len(context), data.ndim), -1)
        for row in range(len(axes)):
            chosen = resolve(axes[row].ravel().tolist())
            self._groups.setdefault(chosen, []).append(row)
            self.table[row, : len(chosen)] = chosen

    def read(self, name: str, value: Option, dtype: type) -> Array:
        """An option's value for each entry of `table`."""
        if not self._groups:
            return coordinates(self._context, name, value, self.table.shape[1], dtype)
        values: Array = np.ones(self.table.shape, dtype)
        for axes, group in self._groups.items():
            rows = np.array(group)
            part = value.take(rows) if isinstance(value, Batch) else value
            context = self._context.take(rows)
            values[rows, : len(axes)] = coordinates(context, name, part, len(axes), dtype)
        return values
