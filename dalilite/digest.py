"""Short digests of options, which are the same in every process and release."""

import zlib
from collections.abc import Mapping
from enum import Enum
from typing import Any

import numpy as np


def _described(value: Any) -> str:
    if isinstance(value, Enum):
        return value.name
    if value is None or isinstance(value, str | int | float):
        return str(value)
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
        return f"{value.dtype.name}{value.shape}{zlib.crc32(np.ascontiguousarray(value).data)}"
    if isinstance(value, Mapping):
        return _described(sorted((str(name), _described(item)) for name, item in value.items()))
    if isinstance(value, tuple | list):
        return f"[{','.join(map(_described, value))}]"
    return "?"  # Nothing lasting can be said of a function or another object.


def digest(value: Any) -> str:
    """Eight digits that depend on numbers, strings, arrays and containers of those."""
    return f"{zlib.crc32(_described(value).encode(errors='surrogatepass')):08x}"
