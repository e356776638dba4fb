"""Options that hold one value for each of some chosen axes."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from dalilite.arguments import Option, coordinates, find_axes
from dalilite.batch import Array, Batch, Samples
from dalilite.stage import Stage


class ChosenAxes:
    """The axes named by `axes`, which may vary by sample, or by `axis_names`, or else `default`."""

    def __init__(
        self, stage: Stage, data: Samples, axes: Option, names: str | None, default: Sequence[int]
    ) -> None:
        def resolve(numbers: Sequence[int] | None) -> list[int]:
            return find_axes(data, numbers or None, names) or find_axes(data, default, None) or []

        self._stage = stage
        self._groups: list[tuple[Array | slice, list[int]]]
        if isinstance(axes, Batch):
            if axes.dtype.kind not in "iu":
                raise TypeError(f"expected integer axes, got {axes.dtype}")
            rows: dict[tuple[int, ...], list[int]] = {}
            for row in range(len(axes)):
                rows.setdefault(tuple(axes[row].ravel().tolist()), []).append(row)
            self._groups = [(np.array(group), resolve(key)) for key, group in rows.items()]
        else:
            self._groups = [(slice(None), resolve(axes))]

    def spread(
        self, name: str, value: Option, elsewhere: Array | float, shape: Array, dtype: DTypeLike
    ) -> Array:
        """A table like `shape` with the option's values on the chosen axes."""
        table = np.empty(shape.shape, dtype)
        table[:] = elsewhere
        for rows, axes in self._groups:
            if isinstance(rows, slice):
                table[:, axes] = coordinates(self._stage, name, value, len(axes), dtype)
            else:
                part = value.take(rows) if isinstance(value, Batch) else value
                stage = self._stage.take(rows)
                table[rows[:, None], axes] = coordinates(stage, name, part, len(axes), dtype)
        return table
