"""Reading options in a set-up function, where each is a constant or a batch of values."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from dalilite.batch import Array, Batch, Samples
from dalilite.stage import Stage
from dalilite.types import DALIDataType, to_numpy_type

Option = Any
"""A number, a list of numbers, or a `Batch` with one of those for each sample."""

MAX_COORDINATE = 2**31 - 1


def _read(stage: Stage, name: str, value: Option, length: int | None) -> Array:
    if isinstance(value, Batch):
        if not len(value):
            return np.zeros((0, length or 1))
        if not value.uniform:
            raise ValueError(f"expected equally many values of {name} for every sample")
        values = value.flat().reshape(len(stage), value.sizes[0])
    else:
        values = np.array(value, ndmin=2)
    if length is not None and values.shape[1] not in (1, length):
        expected = "1 value" if length == 1 else f"1 or {length} values"
        raise ValueError(f"expected {expected} of {name}, got {values.shape[1]}")
    return values


def _spread(stage: Stage, values: Array, dtype: DTypeLike, length: int | None) -> Array:
    table = np.empty((len(stage), values.shape[1] if length is None else length), dtype)
    table[:] = values
    return table


def reals(
    stage: Stage, name: str, value: Option, length: int | None = None, dtype: DTypeLike = np.float32
) -> Array:
    """A row of numbers for each sample. With `length`, a single number is repeated to fill it."""
    return _spread(stage, _read(stage, name, value, length), dtype, length)


def coordinates(
    stage: Stage, name: str, value: Option, length: int | None = None, dtype: DTypeLike = np.float32
) -> Array:
    """As `reals`, for sizes and positions: they must be finite, and whole for an integer dtype."""
    values = _read(stage, name, value, length)
    valid = (values >= -MAX_COORDINATE) & (values <= MAX_COORDINATE)
    if values.dtype.kind == "f" and np.dtype(dtype).kind != "f":
        valid &= values == np.trunc(values)
    kind = "numbers" if np.dtype(dtype).kind == "f" else "whole numbers"
    stage.require(
        valid, lambda row: f"expected {kind} below 2**31, got {name}={values[row].tolist()}"
    )
    return _spread(stage, values, dtype, length)


def flags(stage: Stage, name: str, value: Option) -> Array:
    """Whether each sample's value is not zero."""
    return _spread(stage, _read(stage, name, value, 1), np.bool_, 1)[:, 0]


def ragged(stage: Stage, value: Option, dtype: DTypeLike = np.float32) -> tuple[Array, Array]:
    """Lists that may differ in length by sample: rows padded with zeros, and their lengths."""
    if not isinstance(value, Batch) or value.uniform:
        table = reals(stage, "", value, dtype=dtype)
        return table, np.full(len(stage), table.shape[1])
    table = np.zeros((len(stage), value.sizes.max()), dtype)
    table[np.arange(table.shape[1]) < value.sizes[:, None]] = value.flat()
    return table, value.sizes


def output_dtype(dtype: DALIDataType | None, default: DTypeLike) -> np.dtype[Any]:
    """The NumPy dtype that a `dtype` option asks for."""
    unset = dtype is None or dtype is DALIDataType.NO_TYPE
    return np.dtype(default if unset else to_numpy_type(dtype))  # type: ignore[arg-type]


def exclusive(**options: object) -> None:
    """Raise unless at most one of the options was given."""
    given = [name for name, value in options.items() if value is not None]
    if len(given) > 1:
        raise ValueError(f"expected only one of {' and '.join(given)}")


def layout_of(samples: Samples, allowed: Sequence[str]) -> str:
    """The input's layout; without one, the first of `allowed` that has its number of axes."""
    for layout in allowed:
        if layout == samples.layout or (not samples.layout and len(layout) == samples.ndim):
            return layout
    got = f"layout {samples.layout!r}" if samples.layout else f"{samples.ndim} axes and no layout"
    raise ValueError(f"expected one of the layouts {', '.join(allowed)}, got {got}")


def find_axes(samples: Samples, axes: Sequence[int] | None, names: str | None) -> list[int] | None:
    """The axes chosen by number, negative from the end, or by name; None if by neither."""
    if names:
        # A bare array of two or three axes is taken for an image.
        layout = samples.layout or {2: "HW", 3: "HWC"}.get(samples.ndim, "")
        if not set(names) <= set(layout):
            raise ValueError(f"expected a layout with the axes {names!r}, got {samples.layout!r}")
        found = [layout.index(name) for name in names]
    elif axes is not None:
        if not all(-samples.ndim <= axis < samples.ndim for axis in axes):
            raise ValueError(f"expected axes of a sample with {samples.ndim}, got axes={axes}")
        found = [axis % samples.ndim for axis in axes]
    else:
        return None
    if len(set(found)) < len(found):
        raise ValueError(f"expected each axis once, got {names or axes!r}")
    return found


def round_away(values: Array) -> Array:
    """The nearest integers, with halves rounded away from zero."""
    return (values + np.copysign(0.5, values, dtype=np.float64)).astype(np.int64)
