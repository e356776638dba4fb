"""`types.Constant`."""

from typing import Any

import numpy as np

from dalilite._engine.batches.arrays import Array, plain
from dalilite._engine.batches.enums import DALIDataType, to_dali_type, to_numpy_type
from dalilite._engine.declaring.call_sites import SITE_OPTIONS, operator_site
from dalilite._engine.graph.nodes import constant, narrowed
from dalilite._engine.graph.spelling import did_you_mean
from dalilite._engine.stages.arguments import saturated


def _retyped(dtype: DALIDataType) -> Any:
    return lambda self: ScalarConstant(self.value, dtype)


class ScalarConstant:
    """A number with a type of its own, where a bare one would count as int32 or float32."""

    def __init__(self, value: Any, dtype: DALIDataType | None = None) -> None:
        self._array = narrowed(value) if dtype is None else np.array(value, to_numpy_type(dtype))
        self.value = self._array.item()
        self.dtype = to_dali_type(self._array.dtype)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._array, dtype)

    def __bool__(self) -> bool:
        return bool(self.value)

    def __int__(self) -> int:
        return int(self.value)

    def __float__(self) -> float:
        return float(self.value)

    def __repr__(self) -> str:
        return f"{self.value}:{self.dtype.name}"


for _dtype in list(DALIDataType)[1:]:  # As in DALI: Constant(3).uint8(), .float32() and so on.
    setattr(ScalarConstant, np.dtype(to_numpy_type(_dtype)).name, _retyped(_dtype))


def Constant(
    value: Any,
    dtype: DALIDataType | None = None,
    shape: Any = None,
    layout: str | None = None,
    device: str | None = None,
    **options: Any,
) -> Any:
    """The same value for every sample: a `ScalarConstant` for a bare number, or else a node.

    Args:
        value: A number, a list or an array. 64-bit numbers narrow to 32 bits without a `dtype`.
        dtype: The type to convert it to, as `fn.cast` does.
        shape: The shape to give it, or to fill with it.
        layout: A letter for each axis.
        device: As for an operator, as are `options`.
    """
    is_described = shape is not None or layout is not None or device is not None or options
    if isinstance(value, int | float | np.generic) and not is_described:
        return ScalarConstant(value, dtype)
    if dtype is None:
        array = narrowed(value)
    else:
        array = saturated(plain(value), np.dtype(to_numpy_type(dtype)))
    if shape is not None and array.size == 1:
        array = np.full(shape, array.item(), array.dtype)
    elif shape is not None:
        array = array.reshape(shape)
    options["device"] = device or "cpu"
    site = operator_site("types.Constant", (), options)
    if options:
        suggestion = did_you_mean(min(options), ["dtype", "shape", "layout", *SITE_OPTIONS])
        raise TypeError(f"{site}: got unexpected options {sorted(options)}{suggestion}")
    return constant(array, layout or "", site)
