"""Max and average pooling, as depthwise problems that have no weights."""

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from dalilite._engine.batches.arrays import Array
from dalilite._engine.pool.work import SetUp
from dalilite._engine.stages.context import Resources

from ..conv.algorithms import pool
from ..conv.global_pooling import plan_global_pooling
from ..conv.max_gradient import plan_max_gradient
from ..conv.problem import ConvProblem
from ..kernels.maps import Maps, View, output_gradient
from ..kernels.microkernel import MAXIMUM, SUM, MicroKernel
from ..kernels.tiles import NHWC, Vectors
from ..kernels.window import Axis, Size, Window


class _ShortLine(NamedTuple):
    """A row or a column of the output whose windows average fewer pixels than they have taps.

    The kernels divide each sum by the number of taps, and `factor` makes up for that.

    Attributes:
        axis: 1 for a row and 2 for a column, as in NHWC.
    """

    axis: int
    position: int
    factor: float


class Pooling(NamedTuple):
    """A pooling's options. `kind` is `MAXIMUM`, or `SUM` for an average."""

    kind: int
    window: Window
    counts_padding: bool
    divisor: int | None

    @classmethod
    @functools.lru_cache(256)
    def of(
        cls,
        kind: int,
        kernel: Size,
        stride: Size | None,
        padding: Size,
        ceil_mode: bool,
        dilation: Size = 1,
        counts_padding: bool = True,
        divisor: int | None = None,
    ) -> "Pooling":
        """Check the options."""
        stride = kernel if stride is None else stride
        window = Window.of(kernel, stride, padding, dilation, ceil_mode)
        if any(axis.before > axis.taps // 2 for axis in window):
            raise ValueError(
                f"expected a padding of at most half of kernel_size={kernel}, got padding={padding}"
            )
        if divisor == 0:
            raise ValueError("expected a divisor_override that is not 0")
        return cls(kind, window, counts_padding, divisor)

    def output_shape(self, shape: NHWC) -> NHWC:
        """The output's shape, after checking the input's `shape`."""
        return self.window.output_shape(shape, shape.c)

    def is_global(self, shape: NHWC) -> bool:
        """Whether a single window sees each pixel of an input of `shape`, and no padding."""
        h, w = self.window
        is_plain = h.before == w.before == 0 and h.dilation == w.dilation == 1
        return is_plain and (h.taps, w.taps) == (shape.h, shape.w)

    def problem(
        self, dtype: np.dtype[Any], source: View, target: View, transposed: bool = False
    ) -> ConvProblem:
        """The forward pass or, if `transposed`, an average's gradient."""
        microkernel = MicroKernel.of(dtype, self.kind)
        return ConvProblem(microkernel, source, target, self.window, source.shape.c, transposed)

    def forward(self, resources: Resources, x: Maps, planar: bool) -> SetUp[Maps]:
        """The output, as NCHW if `planar`."""
        output = Maps.allocate(resources, self.output_shape(x.shape), x.array.dtype, planar)
        if len(output.array):
            yield from self._pool(resources, x, output, transposed=False)
            _rescale(output, self._short_lines(x.shape))
        return output

    def backward(self, resources: Resources, grad: ArrayLike, x: Maps) -> SetUp[Array]:
        """The gradient of the input, from `grad`, that of the output."""
        dy = output_gradient(grad, self.output_shape(x.shape), x)
        dx = Maps.allocate(resources, x.shape, x.array.dtype, x.planar)
        if not len(dx.array):
            return dx.array
        if self.kind == MAXIMUM:
            variant = Vectors.of(x.array.dtype)
            launch = plan_max_gradient(variant, x.view, dy.view, self.window, resources.threads)
            yield launch.on(x=x.array, dy=dy.array, dx=dx.array)
            return dx.array
        if short_lines := self._short_lines(x.shape):
            dy = Maps(dy.array.copy(), dy.planar)
            _rescale(dy, short_lines)
        yield from self._pool(resources, dy, dx, transposed=True)
        return dx.array

    def _pool(
        self, resources: Resources, source: Maps, target: Maps, transposed: bool
    ) -> SetUp[None]:
        dtype = source.array.dtype
        divisor = (self.divisor or self.window.taps) if self.kind == SUM else 1
        images, pooled = (target, source) if transposed else (source, target)
        if self.is_global(images.shape):
            launch = plan_global_pooling(dtype, self.kind, images.view, divisor, transposed)
            yield launch.on(images=images.array, pooled=pooled.array)
            return
        scale = np.full(source.shape.c, 1 / divisor, dtype) if self.kind == SUM else None
        problem = self.problem(dtype, source.view, target.view, transposed)
        yield pool(resources, problem, source.array, target.array, scale)

    def _short_lines(self, shape: NHWC) -> list[_ShortLine]:
        if self.kind != SUM or self.divisor:
            return []
        rows = _short_lines_along(1, self.window.h, shape.h, self.counts_padding)
        columns = _short_lines_along(2, self.window.w, shape.w, self.counts_padding)
        return rows + columns


@functools.lru_cache(256)
def _short_lines_along(
    axis: int, window: Axis, size: int, counts_padding: bool
) -> list[_ShortLine]:
    first_counted = -window.before if counts_padding else 0
    end_counted = size + window.after if counts_padding else size
    starts = np.arange(window.outputs(size)) * window.stride - window.before
    counts = np.minimum(starts + window.taps, end_counted) - np.maximum(starts, first_counted)
    return [
        _ShortLine(axis, position, window.taps / int(counts[position]))
        for position in np.flatnonzero(counts < window.taps).tolist()
    ]


def _rescale(maps: Maps, lines: list[_ShortLine]) -> None:
    as_nhwc = maps.array.transpose(0, 2, 3, 1) if maps.planar else maps.array
    for line in lines:
        as_nhwc.swapaxes(0, line.axis)[line.position] *= line.factor
