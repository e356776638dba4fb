"""Reading options in a set-up function, where each is a constant or a batch of values."""

import functools
import math
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike

from dalilite._engine.batches.arrays import Array
from dalilite._engine.batches.batch import Batch
from dalilite._engine.batches.enums import DALIDataType, to_numpy_type
from dalilite._engine.stages.context import OpContext
from dalilite._jit import inlined


class Typed(Protocol):
    """A batch, or the sample of a row program, as far as its type goes."""

    dtype: np.dtype[Any]
    layout: str
    ndim: int


Option = Any
"""A number, a tuple of numbers, or a `Batch` or a `Slot` with one of those for each sample."""


MAX_COORDINATE = 2**31 - 1


def count_complaint(name: str, count: int, length: int, *, repeats: bool) -> str:
    """What to say of an option that has `count` values, and should have `length`."""
    expected = "1 value" if length == 1 else f"{'1 or ' * repeats}{length} values"
    return f"expected {expected} of {name}, got {count}"


def require_count(name: str, count: int, length: int | None, *, repeats: bool) -> None:
    """Raise unless an option has `length` values, if that is given; or one, which `repeats`."""
    if length is not None and count != length and not (repeats and count == 1):
        raise ValueError(count_complaint(name, count, length, repeats=repeats))


def _table(values: Array, count: int, name: str, length: int | None, dtype: DTypeLike) -> Array:
    """`count` rows of `length` values. A single row of `values`, or a single column, repeats."""
    require_count(name, values.shape[1], length, repeats=True)
    if values.shape == (count, length or values.shape[1]):
        return values.astype(dtype)
    table = np.empty((count, values.shape[1] if length is None else length), dtype)
    table[:] = values
    return table


def _are_coordinates(values: Array, dtype: DTypeLike) -> Array:
    """Whether each value is below 2**31 in magnitude, and whole unless `dtype` is a float."""
    valid: Array = abs(values.astype(np.float64)) <= MAX_COORDINATE
    if values.dtype.kind == "f" and np.dtype(dtype).kind != "f":
        valid &= values == np.trunc(values)
    return valid


def coordinate_complaint(name: str, values: Array, dtype: DTypeLike) -> str:
    """What to say of values that are no sizes or positions."""
    kind = "numbers" if np.dtype(dtype).kind == "f" else "whole numbers"
    return f"expected {kind} below 2**31, got {name}={values.tolist()}"


@functools.lru_cache(256)
def constant_table(
    value: Option, count: int, name: str, length: int | None, dtype: DTypeLike, bounded: bool
) -> Array:
    """A constant option's values, in a row for each of `count` samples. It must not be changed."""
    values = np.array(value, ndmin=2)
    if bounded and not _are_coordinates(values, dtype).all():
        raise ValueError(coordinate_complaint(name, values[0], dtype))
    return _table(values, count, name, length, dtype)


def reals(
    context: OpContext,
    name: str,
    value: Option,
    length: int | None = None,
    dtype: type = np.float32,
    *,
    bounded: bool = False,
) -> Array:
    """A row of numbers for each sample. With `length`, a single number repeats to fill it.

    The table of a constant is shared between batches, and must not be changed.
    """
    if not isinstance(value, Batch):
        return constant_table(value, len(context), name, length, dtype, bounded)
    if not value.uniform:
        raise ValueError(f"expected equally many values of {name} for every sample")
    values = value.flat().reshape(len(context), -1 if len(context) else length or 1)
    if bounded and not (values.dtype.kind == "i" and values.itemsize <= 4):
        valid = _are_coordinates(values, dtype)
        context.require(valid, lambda row: coordinate_complaint(name, values[row], dtype))
    return _table(values, len(context), name, length, dtype)


def coordinates(
    context: OpContext,
    name: str,
    value: Option,
    length: int | None = None,
    dtype: type = np.float32,
) -> Array:
    """As `reals`, for sizes and positions: they must be finite, and whole for an integer dtype."""
    return reals(context, name, value, length, dtype, bounded=True)


def flags(context: OpContext, name: str, value: Option) -> Array:
    """Whether each sample's value is not zero."""
    return reals(context, name, value, 1, np.bool_)[:, 0]


def ragged(context: OpContext, value: Option, dtype: type = np.float32) -> tuple[Array, Array]:
    """Lists that may differ in length by sample: rows padded with zeros, and their lengths."""
    if not isinstance(value, Batch) or value.uniform:
        table = reals(context, "", value, dtype=dtype)
        return table, np.full(len(context), table.shape[1])
    table = np.zeros((len(context), value.sizes.max()), dtype)
    table[np.arange(table.shape[1]) < value.sizes[:, None]] = value.flat()
    return table, value.sizes


def untyped() -> Batch:
    """The output on no rows, if only a sample would tell its axes. Later stages are left out."""
    return Batch.borrow([])


def output_dtype(dtype: DALIDataType | None, default: DTypeLike) -> np.dtype[Any]:
    """The NumPy dtype that a `dtype` option asks for."""
    if dtype is None or dtype is DALIDataType.NO_TYPE:
        return np.dtype(default)
    return np.dtype(to_numpy_type(dtype))


def same_or_float(dtype: DALIDataType | None, own: np.dtype[Any]) -> np.dtype[Any]:
    """As `output_dtype`, for operators that give only the input's type or float32."""
    if (chosen := output_dtype(dtype, own)) not in (own, np.float32):
        raise TypeError(f"expected dtype to be the input's or FLOAT, got {chosen}")
    return chosen


def saturated(values: Array, dtype: np.dtype[Any]) -> Array:
    """Numbers as another type, exactly as `fn.cast` converts them, but without a kernel."""
    values = np.asarray(values)
    if dtype == np.float16:
        return _as_halves(values)
    if dtype.kind == "f" or values.dtype.kind == "b":
        with np.errstate(over="ignore"):
            return values.astype(dtype)
    if values.dtype.kind == "f":
        fractions, whole = np.modf(values.astype(np.float64))
        values = np.asarray(whole + np.trunc(2 * fractions))  # Halves round away from zero.
    if dtype.kind == "b":
        return values.astype(dtype)
    limits = np.iinfo(dtype)
    # The largest integer may have no float of its own, so it is put in after the conversion.
    too_large, too_small = values >= limits.max + 1, values < limits.min
    result = np.where(too_large | too_small | np.isnan(values), 0, values).astype(dtype)
    result[too_large] = limits.max
    result[too_small] = limits.min
    return result


def _as_halves(values: Array) -> Array:
    """As float16, by way of float32. Unlike in NumPy, ties round away from zero."""
    with np.errstate(over="ignore"):
        singles = values.astype(np.float32).astype(np.float64)
        # Less than a float32's last place, so that this moves nothing but a tie.
        return np.asarray(singles * (1 + 2.0**-30)).astype(np.float16)


def or_default(value: Option, default: Option) -> Option:
    """An option as the user gave it, unless that is None or an empty list."""
    return default if value is None or (isinstance(value, tuple) and not value) else value


def first_given(*options: Option) -> Option:
    """The first option that is not None, if there is one."""
    return next((one for one in options if one is not None), None)


def exclusive(**options: object) -> None:
    """Raise unless at most one of the options was given."""
    given = [name for name, value in options.items() if value is not None]
    if len(given) > 1:
        raise ValueError(f"expected only one of {' and '.join(given)}")


def require_type(samples: Typed, *names: str) -> None:
    """Raise unless the dtype is one of these."""
    if samples.dtype.name not in names:
        raise TypeError(f"expected {' or '.join(names)}, got {samples.dtype}")


def layout_of(samples: Typed, allowed: Sequence[str]) -> str:
    """The input's layout; without one, the first of `allowed` that has its number of axes."""
    for layout in allowed:
        if layout == samples.layout or (not samples.layout and len(layout) == samples.ndim):
            return layout
    got = f"layout {samples.layout!r}" if samples.layout else f"{samples.ndim} axes and no layout"
    raise ValueError(f"expected one of the layouts {', '.join(allowed)}, got {got}")


def find_axes(samples: Typed, axes: Sequence[int] | None, names: str | None) -> list[int] | None:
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


@inlined
def round_away(value: float) -> int:
    """For compiled code: the nearest integer, with halves rounded away from zero."""
    return int(value + math.copysign(0.5, value))
