"""Batches of feature maps, and checks of the arrays that users give."""

import math
from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array, plain
from dalilite._engine.stages.context import Resources

from .blocks import View
from .tiles import Four, allocate

FLOATS = np.dtype(np.float32), np.dtype(np.float64)
WITH_HALVES = np.dtype(np.float16), *FLOATS


class Maps(NamedTuple):
    """A contiguous array whose channels are on axis 1 if it is `planar`, and else on the last."""

    array: Array
    planar: bool

    @classmethod
    def allocate(
        cls, resources: Resources, shape: Four, dtype: np.dtype[Any], planar: bool
    ) -> "Maps":
        """Uninitialized maps of so many images, rows, columns and channels."""
        return cls(allocate(resources, cls.ordered(shape, planar), dtype), planar)

    @staticmethod
    def ordered(shape: Four, planar: bool) -> Four:
        """The shape of the array for so many images, rows, columns and channels."""
        return (shape[0], shape[3], shape[1], shape[2]) if planar else shape

    @property
    def shape(self) -> Four:
        """The images, rows, columns and channels, for an array of four axes."""
        if self.array.ndim != 4:
            raise ValueError(f"expected a batch of images, of 4 axes, got shape {self.array.shape}")
        images, first, second, third = self.array.shape
        return (images, second, third, first) if self.planar else (images, first, second, third)

    @property
    def view(self) -> View:
        """How a kernel reads or writes it."""
        return View.of(self.shape, self.planar)

    @property
    def around_channels(self) -> tuple[int, int, int]:
        """The array as three axes, of which the channels are the middle one."""
        shape = self.array.shape
        if len(shape) < 2:
            raise ValueError(f"expected an axis of samples and one of channels, got shape {shape}")
        axis = 1 if self.planar else len(shape) - 1
        return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])


def floats(name: str, data: Any, dtypes: tuple[np.dtype[Any], ...] = FLOATS) -> Array:
    """An input as a contiguous array, which must have one of `dtypes`."""
    array = plain(data)
    if array.dtype not in dtypes:
        raise TypeError(f"expected {name} to be {' or '.join(map(str, dtypes))}, got {array.dtype}")
    return array


def parameter(
    name: str, data: Any, dtype: np.dtype[Any], shape: tuple[int, ...] | None = None
) -> Array:
    """Weights or a gradient as a contiguous array of the input's type, and of `shape` if given."""
    array = np.asarray(data)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"expected {name} to be an array of real numbers, got {data!r:.60}")
    if shape is not None and array.shape != shape:
        raise ValueError(f"expected {name} of shape {shape}, got {array.shape}")
    return np.asarray(array, dtype, order="C")
