"""Convolution and its gradients: the checks, and the problems that they come down to."""

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from dalilite._engine.batches.arrays import Array
from dalilite._engine.pool.work import SetUp
from dalilite._engine.stages.context import Resources

from ..conv.algorithms import Filters, convolve
from ..conv.input_gradient import input_gradient
from ..conv.problem import ConvProblem, kind_for
from ..conv.weight_gradient import weight_gradient
from ..kernels.channel_sums import channel_totals
from ..kernels.epilogue import Epilogue
from ..kernels.launch import allocate
from ..kernels.maps import Maps, View, output_gradient
from ..kernels.microkernel import MicroKernel
from ..kernels.tiles import NHWC, Vectors
from ..kernels.window import Padding, Size, Window
from .gradients import Gradients, Wanted


class Convolution(NamedTuple):
    """A convolution's options, with the shape of its weights."""

    weight_shape: tuple[int, ...]
    window: Window
    groups: int

    @classmethod
    @functools.lru_cache(512)
    def of(
        cls,
        weight_shape: tuple[int, ...],
        stride: Size = 1,
        padding: Padding = 0,
        dilation: Size = 1,
        groups: int = 1,
    ) -> "Convolution":
        """Check the options."""
        if len(weight_shape) != 4 or 0 in weight_shape:
            raise ValueError(
                "expected weight of shape (out_channels, in_channels / groups, height, width), "
                f"none of them 0, got {weight_shape}"
            )
        out_channels, _, *kernel = weight_shape
        if groups < 1 or out_channels % groups:
            raise ValueError(
                f"expected groups that divide the {out_channels} output channels, got "
                f"groups={groups}"
            )
        return cls(weight_shape, Window.of(tuple(kernel), stride, padding, dilation), groups)

    def output_shape(self, shape: NHWC) -> NHWC:
        """The output's shape, after checking the input's `shape`."""
        out_channels, group_inputs, _, _ = self.weight_shape
        if shape.c != group_inputs * self.groups:
            raise ValueError(
                f"expected {group_inputs * self.groups} input channels for weight of shape "
                f"{self.weight_shape} and groups={self.groups}, got {shape.c}; is the layout right?"
            )
        return self.window.output_shape(shape, out_channels)

    @functools.lru_cache(1024)  # noqa: B019  (It keeps only a small tuple of numbers alive.)
    def problem(
        self, dtype: np.dtype[Any], source: View, target: View, transposed: bool = False
    ) -> ConvProblem:
        """The forward pass or, if `transposed`, the input's gradient."""
        inputs = source.shape.c // self.groups
        outputs = target.shape.c // self.groups
        kind = kind_for(self.groups, inputs, outputs, Vectors.of(dtype).lanes)
        microkernel = MicroKernel.of(dtype, kind, outputs)
        return ConvProblem(microkernel, source, target, self.window, self.groups, transposed)

    @functools.lru_cache(1024)  # noqa: B019
    def _forward_problem(
        self, dtype: np.dtype[Any], array_shape: tuple[int, ...], planar: bool, gives_planar: bool
    ) -> ConvProblem:
        """The forward pass on an input's array, after checking its shape."""
        shape = Maps.shape_of(array_shape, planar)
        target = View.of(self.output_shape(shape), gives_planar)
        return self.problem(dtype, View.of(shape, planar), target)

    def forward(
        self, resources: Resources, x: Maps, filters: Filters, epilogue: Epilogue, planar: bool
    ) -> SetUp[Maps]:
        """The output, as NCHW if `planar`. An epilogue with an addend needs NHWC."""
        dtype = x.array.dtype
        problem = self._forward_problem(dtype, x.array.shape, x.planar, planar)
        output = Maps.allocate(resources, problem.target.shape, dtype, planar)
        if len(output.array):
            yield from convolve(resources, problem, x.array, filters, output.array, epilogue)
        return output

    def backward(
        self, resources: Resources, grad: ArrayLike, x: Maps, weight: Array, wanted: Wanted
    ) -> SetUp[Gradients]:
        """The gradients that are `wanted`, from `grad`, that of the output."""
        dtype = x.array.dtype
        has_images = len(x.array) > 0
        forward = self._forward_problem(dtype, x.array.shape, x.planar, x.planar)
        dy = output_gradient(grad, forward.target.shape, x)
        dx = dw = db = None
        if wanted.input:
            dx = allocate(resources, x.array.shape, dtype)
            if has_images:
                problem = self.problem(dtype, forward.target, forward.source, transposed=True)
                yield from input_gradient(resources, problem, dy.array, weight, dx)
        if wanted.weight and has_images:
            dw = allocate(resources, weight.shape, dtype)
            yield from weight_gradient(resources, forward, x.array, dy.array, dw)
        elif wanted.weight:
            dw = np.zeros_like(weight)
        if wanted.bias:
            db = yield from channel_totals(dy)
        return dx, dw, db
