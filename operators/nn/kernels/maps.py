"""Batches of feature maps, and checks of the arrays that users give."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from dalilite._engine.batches.arrays import Array, plain
from dalilite._engine.stages.context import Resources

from .launch import allocate
from .tiles import NHWC, NHWC_FIELD

FLOATS = np.dtype(np.float32), np.dtype(np.float64)
WITH_HALVES = np.dtype(np.float16), *FLOATS


class View(NamedTuple):
    """How a kernel finds the elements of a batch.

    The channels have a stride of 1, or else the columns do. Columns that are only packed may also
    have a stride of 2.
    """

    shape: NHWC
    strides: NHWC

    @classmethod
    def of(cls, shape: NHWC, planar: bool) -> "View":
        """A contiguous batch: NCHW if `planar`, and else NHWC."""
        image = shape.h * shape.w * shape.c
        if planar and shape.c > 1:
            return cls(shape, NHWC(n=image, h=shape.w, w=1, c=shape.h * shape.w))
        return cls(shape, NHWC(n=image, h=shape.w * shape.c, w=shape.c, c=1))

    @property
    def is_planar(self) -> bool:
        """Whether a pixel's channels lie apart, as in NCHW."""
        return self.strides.c != 1


VIEW_FIELD = np.dtype([(name, NHWC_FIELD) for name in View._fields])
"""The type of a job's field that holds a `View`."""


class AroundChannels(NamedTuple):
    """A shape as three axes: all that precede the channels, the channels, and all that follow."""

    outer: int
    channels: int
    inner: int

    @property
    def per_channel(self) -> int:
        """How many elements each channel has."""
        return self.outer * self.inner


class Maps(NamedTuple):
    """A contiguous array whose channels are on axis 1 if it is `planar`, and else on the last."""

    array: Array
    planar: bool

    @classmethod
    def allocate(
        cls, resources: Resources, shape: NHWC, dtype: np.dtype[Any], planar: bool
    ) -> "Maps":
        """Uninitialized maps."""
        return cls(allocate(resources, cls.array_shape(shape, planar), dtype), planar)

    @staticmethod
    def array_shape(shape: NHWC, planar: bool) -> tuple[int, ...]:
        """The axes in the order that they have in memory."""
        return (shape.n, shape.c, shape.h, shape.w) if planar else tuple(shape)

    @staticmethod
    def shape_of(array_shape: tuple[int, ...], planar: bool) -> NHWC:
        """The inverse of `array_shape`."""
        if len(array_shape) != 4:
            raise ValueError(f"expected a batch of images, of 4 axes, got shape {array_shape}")
        if not planar:
            return NHWC(*array_shape)
        images, channels, rows, columns = array_shape
        return NHWC(images, rows, columns, channels)

    @property
    def shape(self) -> NHWC:
        """The size of each axis. The array must have four."""
        return self.shape_of(self.array.shape, self.planar)

    @property
    def view(self) -> View:
        """How a kernel reads or writes the array."""
        return View.of(self.shape, self.planar)

    @property
    def around_channels(self) -> AroundChannels:
        """The shape, for an array of two or more axes."""
        shape = self.array.shape
        if len(shape) < 2:
            raise ValueError(f"expected an axis of samples and one of channels, got shape {shape}")
        axis = 1 if self.planar else len(shape) - 1
        return AroundChannels(math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :]))


def floats(name: str, data: ArrayLike, dtypes: tuple[np.dtype[Any], ...] = FLOATS) -> Array:
    """An input as a contiguous array, which must have one of `dtypes`."""
    array = plain(data)
    if array.dtype not in dtypes:
        raise TypeError(f"expected {name} to be {' or '.join(map(str, dtypes))}, got {array.dtype}")
    return array


def parameter(
    name: str, data: ArrayLike, dtype: np.dtype[Any], shape: tuple[int, ...] | None = None
) -> Array:
    """Weights or a gradient as a contiguous array of the input's type, and of `shape` if given."""
    array = np.asarray(data)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"expected {name} to be an array of real numbers, got {data!r:.60}")
    if shape is not None and array.shape != shape:
        raise ValueError(f"expected {name} of shape {shape}, got {array.shape}")
    return np.asarray(array, dtype, order="C")


def output_gradient(grad: ArrayLike, output_shape: NHWC, x: Maps) -> Maps:
    """The user's gradient of a layer's output, in the type and the layout of its input `x`."""
    shape = Maps.array_shape(output_shape, x.planar)
    return Maps(parameter("grad", grad, x.array.dtype, shape), x.planar)
