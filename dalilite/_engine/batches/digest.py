"""Short digests of options, which are the same in every process and release."""

import zlib
from collections.abc import Callable, Mapping, Sequence, Set
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from typing import Any

import numpy as np


def _described(value: Any, describe_other: Callable[[Any], str]) -> str:
    """A value as text. `describe_other` answers for any part of a type that is not known here."""

    def described(part: Any) -> str:
        return _described(part, describe_other)

    if isinstance(value, Enum):
        return value.name
    if value is None or isinstance(value, str | int | float):
        return str(value)
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
        return f"{value.dtype.name}{value.shape}{zlib.crc32(np.ascontiguousarray(value).data)}"
    if isinstance(value, Mapping):
        return described(sorted((str(name), described(item)) for name, item in value.items()))
    if isinstance(value, tuple | list):
        return f"[{','.join(map(described, value))}]"
    return describe_other(value)


def _unknown(value: Any) -> str:
    return "?"


def _contents(value: Any) -> str:
    """The text for data that `digest` passes over. A function or a node has none that lasts."""
    if isinstance(value, bytes | range | Fraction | Decimal):
        return repr(value)
    if isinstance(value, Set):
        return str(sorted(_described(item, _contents) for item in value))
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        return _described(array if array.dtype.kind in "biuf" else array.tolist(), _contents)
    if isinstance(value, Sequence):
        return _described(list(value), _contents)
    return _unknown(value)


def _checksum(text: str) -> str:
    return f"{zlib.crc32(text.encode(errors='surrogatepass')):08x}"


def digest(value: Any) -> str:
    """Eight digits that depend on numbers, strings, NumPy's arrays and containers of those.

    Stored states and output folders hold these, so the result for a value must never change.
    """
    return _checksum(_described(value, _unknown))


def contents_digest(options: Mapping[str, Any]) -> str:
    """A digest of the data that `digest` passes over, such as tensors. Empty if there is none."""
    found: list[str] = []

    def note(other: Any) -> str:
        found.append(_contents(other))
        return ""

    _described(sorted(options.items()), note)
    known = [text for text in found if text != _unknown(None)]
    return _checksum(",".join(known)) if known else ""
