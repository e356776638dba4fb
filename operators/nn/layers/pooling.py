"""Max and average pooling, as sweeps that have no weights."""

import functools
from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.pool.work import SetUp
from dalilite._engine.stages.context import Resources

from ..conv.depthwise import plan_exact
from ..conv.problem import Sweep
from ..kernels.maps import Maps
from ..kernels.microkernel import MAXIMUM, SUM, Product
from ..kernels.tiles import Four, Vectors
from ..kernels.window import Axis, Size, Window
from .convolution import gradient_of
from .max_gradient import plan_max_gradient


class Pooling(NamedTuple):
    """A pooling's options. `kind` is `MAXIMUM` or `SUM`."""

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
        window = Window.of(
            kernel, kernel if stride is None else stride, padding, dilation, ceil_mode
        )
        if any(axis.before > axis.taps // 2 for axis in window):
            raise ValueError(
                f"expected a padding of at most half of kernel_size={kernel}, got padding={padding}"
            )
        if divisor == 0:
            raise ValueError("expected a divisor_override that is not 0")
        return cls(kind, window, counts_padding, divisor)

    def output_shape(self, shape: Four) -> Four:
        """For an input of so many images, rows, columns and channels, which this checks."""
        return shape[0], *self.window.outputs(*shape[1:]), shape[3]

    def _run(
        self, resources: Resources, source: Maps, target: Maps, transposed: bool
    ) -> SetUp[None]:
        scale = None
        if self.kind == SUM:
            share = 1 / (self.divisor or self.window.taps)
            scale = np.full(source.shape[3], share, source.array.dtype)
        variant = Product.of(source.array.dtype, self.kind)
        sweep = Sweep(variant, source.view, target.view, self.window, source.shape[3], transposed)
        launch = plan_exact(sweep, resources.threads)
        yield launch.on(source=source.array, target=target.array, scale=scale)

    def _short_windows(self, shape: Four) -> list[tuple[int, Array, Array]]:
        """For an axis, the outputs that average fewer than all taps, and what makes up for that."""
        if self.kind != SUM or self.divisor:
            return []
        found = [
            _shortfall(axis, size, self.counts_padding)
            for axis, size in zip(self.window, shape[1:3], strict=True)
        ]
        return [(index, *one) for index, one in enumerate(found) if len(one[0])]

    def forward(self, resources: Resources, x: Maps, planar: bool) -> SetUp[Maps]:
        """The output, in either layout."""
        output = Maps.allocate(resources, self.output_shape(x.shape), x.array.dtype, planar)
        if len(output.array):
            yield from self._run(resources, x, output, False)
            _make_up(output, self._short_windows(x.shape))
        return output

    def backward(self, resources: Resources, grad: Any, x: Maps) -> SetUp[Array]:
        """The gradient of the input."""
        dy = gradient_of(grad, self.output_shape(x.shape), x)
        dx = Maps.allocate(resources, x.shape, x.array.dtype, x.planar)
        if len(dx.array) and self.kind == MAXIMUM:
            variant = Vectors.of(x.array.dtype)
            launch = plan_max_gradient(variant, x.view, dy.view, self.window, resources.threads)
            yield launch.on(source=x.array, gradient=dy.array, target=dx.array)
        elif len(dx.array):
            if short := self._short_windows(x.shape):
                dy = Maps(dy.array.copy(), dy.planar)
                _make_up(dy, short)
            yield from self._run(resources, dy, dx, True)
        return dx.array


@functools.lru_cache(256)
def _shortfall(axis: Axis, size: int, counts_padding: bool) -> tuple[Array, Array]:
    starts = np.arange(axis.outputs(size)) * axis.stride - axis.before
    low, high = (-axis.before, size + axis.after) if counts_padding else (0, size)
    counts = np.minimum(starts + axis.taps, high) - np.maximum(starts, low)
    places = np.flatnonzero(counts < axis.taps)
    return places, axis.taps / counts[places]


def _make_up(maps: Maps, short: list[tuple[int, Array, Array]]) -> None:
    for index, places, factors in short:
        lines = np.moveaxis(maps.array, 1 + index + maps.planar, 0)
        for place, factor in zip(places.tolist(), factors.tolist(), strict=True):
            lines[place] *= factor
