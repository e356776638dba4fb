"""Descriptions of the features that `fn.readers.tfrecord` reads."""

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array

int64, string, float32 = range(3)


class Feature(NamedTuple):
    """A feature's type and shape. Without a `default`, it has any number of items of that shape."""

    dtype: int
    shape: tuple[int, ...]
    default: Array | None = None


def _feature(dtype: int, shape: Sequence[int]) -> Feature:
    extents = tuple(map(operator.index, shape))
    if dtype not in (int64, string, float32) or min(extents, default=1) < 1:
        raise ValueError(
            "expected tfrecord.int64, string or float32, and positive extents, got "
            f"{dtype!r} and {shape}"
        )
    return Feature(dtype, extents)


def FixedLenFeature(shape: Sequence[int], dtype: int, default_value: Any) -> Feature:
    """Numbers of one shape, or a string. A record without them gives `default_value`."""
    feature = _feature(dtype, shape)
    if dtype == string:
        content = default_value.encode() if isinstance(default_value, str) else default_value
        return feature._replace(default=np.frombuffer(content, np.uint8))
    default = np.array(default_value, np.int64 if dtype == int64 else np.float32)
    return feature._replace(default=np.broadcast_to(default, feature.shape))


def VarLenFeature(*arguments: Any) -> Feature:
    """``([shape,] dtype, default_value)``: any number of numbers, or of items of that shape.

    That number may be 0, so the default has no use.
    """
    if len(arguments) not in (2, 3):
        raise TypeError("expected VarLenFeature([shape,] dtype, default_value)")
    return _feature(arguments[-2], arguments[0] if len(arguments) == 3 else ())
