"""Convolution and its gradients: the checks, and the choice of an algorithm."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dalilite._engine.batches.arrays import Array
from dalilite._engine.pool.work import SetUp
from dalilite._engine.stages.context import Resources

from ..conv import winograd
from ..conv.depthwise import plan_exact
from ..conv.filters import pack_filters
from ..conv.problem import Sweep, kind_for
from ..conv.weight_gradient import weight_gradient
from ..kernels.blocks import View
from ..kernels.channelwise import channel_sums
from ..kernels.maps import Maps, parameter
from ..kernels.microkernel import Product
from ..kernels.tiles import Four, Vectors, allocate
from ..kernels.window import Padding, Size, Window

Gradients = tuple[Array | None, Array | None, Array | None]


class Finish(NamedTuple):
    """What is done to results on their way out: see `product.FINISH`. Equal limits mean none."""

    scale: Array | None = None
    shift: Array | None = None
    addend: Array | None = None
    low: float = 0
    high: float = 0


class Filters:
    """Contiguous weights of PyTorch's shape. If they are `reused`, each packing is kept."""

    def __init__(self, weight: Array, *, reused: bool = False) -> None:
        self.weight, self.reused = weight, reused
        self._packed: dict[object, Array] = {}

    def apply(
        self, resources: Resources, sweep: Sweep, source: Array, target: Array, finish: Finish
    ) -> SetUp[None]:
        """Fill `target`, which is not empty."""
        fast = winograd.suits(sweep, self.reused)
        for pack, plan in _ALGORITHMS[not fast :]:
            if (packed := self._packed.get((pack, sweep.variant))) is None:
                weight = self.weight.astype(sweep.variant.dtype, copy=False)
                packed = self._packed[pack, sweep.variant] = yield from pack(
                    resources, sweep, weight
                )
            launch = plan(sweep, resources.threads)
            table = launch.on(source=source, target=target, weights=packed, **finish._asdict())
            yield table
            if not np.count_nonzero(table.status):
                return


_ALGORITHMS = (winograd.transform_filters, winograd.plan_winograd), (pack_filters, plan_exact)


class Convolution(NamedTuple):
    """A convolution's options, with the shape of its weights."""

    weights: tuple[int, ...]
    window: Window
    groups: int

    @classmethod
    @functools.lru_cache(512)
    def of(
        cls,
        weights: tuple[int, ...],
        stride: Size = 1,
        padding: Padding = 0,
        dilation: Size = 1,
        groups: int = 1,
    ) -> "Convolution":
        """Check the options."""
        if len(weights) != 4 or 0 in weights:
            raise ValueError(
                "expected weight of shape (out_channels, in_channels / groups, height, width), "
                f"none of them 0, got {weights}"
            )
        if groups < 1 or weights[0] % groups:
            raise ValueError(
                f"expected groups that divide the {weights[0]} output channels, got groups={groups}"
            )
        return cls(weights, Window.of(weights[2:], stride, padding, dilation), groups)

    def output_shape(self, shape: Four) -> Four:
        """For an input of so many images, rows, columns and channels, which this checks."""
        if shape[3] != self.weights[1] * self.groups:
            raise ValueError(
                f"expected {self.weights[1] * self.groups} input channels for weight of shape "
                f"{self.weights} and groups={self.groups}, got {shape[3]}; is the layout right?"
            )
        return shape[0], *self.window.outputs(*shape[1:]), self.weights[0]

    @functools.lru_cache(1024)  # noqa: B019  (It is a small tuple of numbers.)
    def sweep(
        self, dtype: np.dtype[Any], source: View, target: View, transposed: bool = False
    ) -> Sweep:
        """The way from `source` to `target`."""
        sizes = source.shape[3] // self.groups, target.shape[3] // self.groups
        variant = Product.of(
            dtype, kind_for(self.groups, *sizes, Vectors.of(dtype).lanes), sizes[1]
        )
        return Sweep(variant, source, target, self.window, self.groups, transposed)

    def forward(
        self, resources: Resources, x: Maps, filters: Filters, finish: Finish, planar: bool
    ) -> SetUp[Maps]:
        """The output, in either layout. With an addend, that must be NHWC."""
        dtype = x.array.dtype
        output = Maps.allocate(resources, self.output_shape(x.shape), dtype, planar)
        if len(output.array):
            sweep = self.sweep(dtype, x.view, output.view)
            yield from filters.apply(resources, sweep, x.array, output.array, finish)
        return output

    def backward(
        self, resources: Resources, grad: Any, x: Maps, weight: Array, wanted: Sequence[int]
    ) -> SetUp[Gradients]:
        """The gradients of the input, the weights and the bias, or None where not `wanted`."""
        dtype, dx, dw, db = x.array.dtype, None, None, None
        dy = gradient_of(grad, self.output_shape(x.shape), x)
        if wanted[0]:
            dx = allocate(resources, x.array.shape, dtype)
            if len(dx):
                sweep = self.sweep(dtype, dy.view, x.view, True)
                yield from Filters(weight).apply(resources, sweep, dy.array, dx, Finish())
        if wanted[1] and len(x.array):
            dw = allocate(resources, weight.shape, dtype)
            sweep = self.sweep(dtype, x.view, dy.view)
            yield from weight_gradient(resources, sweep, x.array, dy.array, dw)
        elif wanted[1]:
            dw = np.zeros_like(weight)
        if wanted[2]:
            db = (yield from channel_sums(dy))[0].astype(dtype)
        return dx, dw, db


def gradient_of(grad: Any, shape: Four, x: Maps) -> Maps:
    """The user's gradient of an output of `shape`, in the type and the layout of `x`."""
    return Maps(parameter("grad", grad, x.array.dtype, Maps.ordered(shape, x.planar)), x.planar)
